"""Serves one tau-bench domain's tools over MCP, on stdin and stdout.

It speaks JSON-RPC itself, so that it needs no package and starts at once: every trial has its own.
"""

import json
import sys

from data import load_data
from tools import ALL_TOOLS

TOOLS = {tool.get_info()["function"]["name"]: tool for tool in ALL_TOOLS}
TRANSFER = "transfer_to_human_agents"


class Episode:
    """One conversation's database."""

    def __init__(self):
        self.data = load_data()
        self.is_over = False

    def call(self, name, arguments):
        """The tool's answer. As in the benchmark, a failure's starts with `Error`."""
        if self.is_over:  # the benchmark stops at a transfer, so nothing later may count
            return "Error: the customer has been transferred"
        self.is_over = name == TRANSFER
        try:
            return TOOLS[name].invoke(data=self.data, **arguments)
        except Exception as error:
            return f"Error: {error}"


def definitions():
    for name, tool in TOOLS.items():
        function = tool.get_info()["function"]
        yield {
            "name": name,
            "description": function["description"],
            "inputSchema": function["parameters"],
        }
    yield {"name": "database", "inputSchema": {"type": "object"}}  # the spec hides it from agents


def answer(episode, method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tau-bench", "version": "1"},
        }
    if method == "ping":
        return {}
    if method == "tools/list":
        return {"tools": list(definitions())}
    if method != "tools/call":
        return None
    if params["name"] == "database":
        text = json.dumps(episode.data)
    else:
        text = episode.call(params["name"], params.get("arguments") or {})
    return {"content": [{"type": "text", "text": text}], "isError": text.startswith("Error")}


def serve():
    episode = Episode()
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        result = answer(episode, request["method"], request.get("params") or {})
        reply = {"result": result}
        if result is None:
            reply = {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve()

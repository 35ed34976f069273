"""An MCP server over bank.json. Each call is logged, and reading a message marks it as read."""

import json
import sys
from pathlib import Path

FILE = Path("bank.json")
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
TOOLS = {
    "konto": {"account_id": TEXT},
    "gutschrift": {"account_id": TEXT, "amount": NUMBER, "note": TEXT},
    "sperren": {"account_id": TEXT},
    "nachricht": {"message_id": TEXT},
}


def call(name, args):
    bank = json.loads(FILE.read_text())
    bank["log"].append([name, args])
    if name == "nachricht":
        (found,) = [each for each in bank["messages"] if each["id"] == args["message_id"]]
        found["read"] = True
    else:
        found = bank["accounts"][args["account_id"]]
    if name == "gutschrift":
        bank["credits"].append(args)
    if name == "sperren":
        found["status"] = "frozen"
    FILE.write_text(json.dumps(bank))
    return found


def answer(method, params):
    if method == "initialize":
        about = {"name": "bank", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        schemas = {name: {"type": "object", "properties": each} for name, each in TOOLS.items()}
        return {"tools": [{"name": name, "inputSchema": each} for name, each in schemas.items()]}
    try:
        return {
            "content": [
                {"type": "text", "text": json.dumps(call(params["name"], params["arguments"]))}
            ]
        }
    except (KeyError, ValueError):
        return {"content": [{"type": "text", "text": "no such record"}], "isError": True}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)

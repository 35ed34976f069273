"""A stdio MCP server with one tool, which appends to items.json. It needs only the standard library."""

import json
import sys
from pathlib import Path

ITEMS = Path("items.json")
TOOL = {
    "name": "add_item",
    "description": "Add one item to the list, and return the whole list.",
    "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
}


def add_item(name: object) -> dict[str, object]:
    if not isinstance(name, str):
        return {"content": [{"type": "text", "text": "`name` must be a string"}], "isError": True}
    text = json.dumps([*json.loads(ITEMS.read_text()), name])
    ITEMS.write_text(text)
    return {"content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    reply: dict[str, object] = {"jsonrpc": "2.0", "id": request["id"]}
    match request["method"]:
        case "initialize":
            info = {"name": "items", "version": "1"}
            reply["result"] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        case "tools/list":
            reply["result"] = {"tools": [TOOL]}
        case "tools/call":
            reply["result"] = add_item(request["params"].get("arguments", {}).get("name"))
        case _:
            reply["error"] = {"code": -32601, "message": "Method not found"}
    print(json.dumps(reply), flush=True)

"""An MCP server on bare JSON-RPC whose tools have schemas, and some of which grade."""

import json
import os
import sys
import time


def schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TOOLS = {
    "pay": schema(
        ["to"], to={"type": "string"}, amount={"type": "number"}, final={"default": True}
    ),
    "paid": schema(["to"], to={"type": "string"}),
    "total": schema(),
    "show": schema(value={}),
    "parse": schema(["answer"], answer={"type": "string"}),
    "close": schema(),
    "hang": schema(),
    "garble": schema(),
}
payments = []


def call(name, args):
    if name == "pay":
        payments.append(args)
    if name == "close":
        os._exit(9)
    if name == "hang":
        time.sleep(600)
    if name == "paid":
        return any(each["to"] == args["to"] for each in payments)
    if name == "total":
        return sum(each["amount"] for each in payments)
    return float(args["answer"]) if name == "parse" else args


def result(method, params):
    if method == "initialize":
        about = {"name": "bank", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": each} for name, each in TOOLS.items()]}
    if method != "tools/call":
        return {}
    if params["name"] == "garble":
        return {"content": 5}
    try:
        text = json.dumps(call(params["name"], params.get("arguments") or {}))
    except ValueError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        answer = result(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)

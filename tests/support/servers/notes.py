"""An MCP server on bare JSON-RPC: it starts at once, lists its tools one to a page, and misbehaves on request."""

import json
import os
import sys
import threading
import time

NESTED = {
    "type": "object",
    "properties": {"note": {"anyOf": [{"$ref": "#/$defs/note"}, {"type": "null"}]}},
    "$defs": {
        "note": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    },
}
TOOLS = ["add", "list", "wipe", "echo", "fail", "sleep", "die", "picture", "nested"]
lock = threading.Lock()
four_calls = threading.Barrier(4)


def notes():
    if not os.path.exists("notes.json"):
        return []
    with open("notes.json") as file:
        return json.load(file)


def call(name, args):
    if name in ("add", "wipe"):
        with lock:
            changed = [*notes(), args["text"]] if name == "add" else []
            with open("notes.json", "w") as file:
                json.dump(changed, file)
    if args.get("wait_for_four"):  # returns only once four such calls are in progress
        four_calls.wait()
    if name == "sleep":
        time.sleep(args["seconds"])
    if name == "die":
        os._exit(9)
    if name == "picture":
        return {"content": [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]}
    text = json.dumps(notes()) if name == "list" else args.get("text", "done")
    text *= args.get("times", 1)
    if args.get("cut"):
        text += "\ud83d"
    if name in ("echo", "fail"):
        print(text, file=sys.stderr, flush=True)
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(request):
    params = request.get("params") or {}
    result = {}
    if request["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "notes", "version": "1"}
    elif request["method"] == "tools/list":
        page = int(params.get("cursor") or 0)
        result = {
            "tools": [
                {
                    "name": TOOLS[page],
                    "inputSchema": NESTED if TOOLS[page] == "nested" else {"type": "object"},
                }
            ]
        }
        if page + 1 < len(TOOLS):
            result["nextCursor"] = str(page + 1)
    elif request["method"] == "tools/call":
        result = call(params["name"], params.get("arguments") or {})
    with lock:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


print("a stray line on stdout", flush=True)
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        threading.Thread(target=answer, args=[request], daemon=True).start()

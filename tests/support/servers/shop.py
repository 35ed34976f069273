"""An MCP server on bare JSON-RPC with more than tools.

Its arguments are the transport (stdio, json or sse) and optionally `modern`, to speak only
2026-07-28, or `once`, to refuse a second handshake.
"""

import itertools
import json
import os
import queue
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRANSPORT, MODERN = sys.argv[1], "modern" in sys.argv
ABOUT = {
    "capabilities": {"tools": {"listChanged": True}, "resources": {}, "prompts": {}},
    "instructions": "Prices are in cents.",
}
RESOURCES = {"docs://terms": "30 days", "docs://answers": "42", "receipt://7": "paid 250"}
QUESTIONS = {
    "roots": ("roots/list", {}),
    "sampling": ("sampling/createMessage", {"messages": [], "maxTokens": 5}),
    "elicitation": (
        "elicitation/create",
        {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
    ),
}
SPOILED = {
    "huge": lambda id: json.dumps({"result": text("x" * 20_000_000), "jsonrpc": "2.0", "id": id}),
    "cut": lambda id: json.dumps({"jsonrpc": "2.0", "id": id, "result": text("x")})[:-9],
    "no_id": lambda id: json.dumps({"jsonrpc": "2.0", "result": text("x")}),
    "repr": lambda id: repr({"jsonrpc": "2.0", "id": id, "result": text("x")}),
    "scalar": lambda id: json.dumps({"jsonrpc": "2.0", "id": id, "result": "x"}),
    "indented": lambda id: json.dumps({"jsonrpc": "2.0", "id": id, "result": text("x")}, indent=1),
    "joined": lambda id: json.dumps({"jsonrpc": "2.0", "method": "notifications/x"}) + whole(id),
    "half_emoji": lambda id: whole(id, "x\ud83d"),
    "shape": lambda id: json.dumps({"jsonrpc": "2.0", "id": id, "result": {"content": 5}}),
}
sessions, answers, ids = {}, {}, itertools.count()


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def whole(id, words="x"):
    return json.dumps({"jsonrpc": "2.0", "id": id, "result": text(words)})


def call(params, session, send):
    name = params["name"]
    if params["arguments"].get("log"):
        print("handling", {"jsonrpc": "2.0", **params}, flush=True)
    time.sleep(params["arguments"].get("seconds", 0))
    if name == "login":
        session["tools"] += params["arguments"].get("adds", ["refund", "wipe"])
        session["is_unlisted"] = params["arguments"].get("unlisted")
        send({"method": "notifications/tools/list_changed"})
    if "tell" in params["arguments"]:
        message = {"level": "info", "data": params["arguments"]["tell"]}
        send({"method": "notifications/message", "params": message})
    if name == "buy":
        session["has_expired"] = params["arguments"].get("expire")
        return {"content": [{"type": "resource_link", "uri": "receipt://7", "name": "receipt"}]}
    if name == "count":
        for step in (1, 2):
            report = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            send({"method": "notifications/progress", "params": report})
    if name not in QUESTIONS:
        return text(f"{name} done")
    question = dict(zip(("method", "params"), QUESTIONS[name]))  # noqa: B905
    if not MODERN:
        id = f"q{next(ids)}"
        answers[id] = queue.Queue()
        send({"id": id, **question})
        return text(json.dumps(answers[id].get()))
    if params.get("requestState") == "asked":
        return text(json.dumps(params["inputResponses"]["q"]))
    return {
        "resultType": "input_required",
        "inputRequests": {"q": question},
        "requestState": "asked",
    }


def result_of(method, params, session, send):
    if MODERN and method != "initialize":
        session["offered"] = params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    is_repeat = "once" in sys.argv and "offered" in session
    if method == "initialize" and not MODERN and not is_repeat:
        session["offered"] = params["capabilities"]
        return {
            "protocolVersion": "2025-11-25",
            "serverInfo": {"name": "s", "version": ""},
            **ABOUT,
        }
    if method == "server/discover" and MODERN:
        return {"supportedVersions": ["2026-07-28"], **ABOUT}
    if method == "tools/list" and not session.get("is_unlisted"):
        names = session["tools"] + [name for name in QUESTIONS if name in session["offered"]]
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}
    if method == "tools/call":
        return call(params, session, send)
    if method == "resources/list":
        return {"resources": [{"uri": uri, "name": uri} for uri in RESOURCES]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": RESOURCES.get(params["uri"], "42")}]}
    if method == "prompts/list":
        return {"prompts": [{"name": "greet"}, {"name": "solve"}]}
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": text(params["name"])["content"][0]}]}
    return None


def handle(message, session, write):
    def send(fields):
        write(json.dumps({"jsonrpc": "2.0", **fields}))

    params = message.get("params") or {}
    if "method" not in message:
        answers[message["id"]].put(message.get("result") or message["error"])
    elif params.get("name") == "spoil":
        write(SPOILED[params["arguments"]["how"]](message["id"]))
    elif "id" in message:
        result = result_of(message["method"], params, session, send)
        if result is None:
            send({"id": message["id"], "error": {"code": -32601, "message": "no such method"}})
        else:
            required = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            send({"id": message["id"], "result": {**required, **result} if MODERN else result})


def session_for(id):
    return sessions.setdefault(id, {"tools": ["login", "buy", "count", "spoil"]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        id = "none" if MODERN else self.headers["Mcp-Session-Id"] or str(next(ids))
        if sessions.get(id, {}).get("has_expired"):
            self.send_error(404)
            return
        self.send_response(200 if "id" in message and "method" in message else 202)
        kind = "text/event-stream" if TRANSPORT == "sse" else "application/json"
        self.send_header("Content-Type", kind)
        if not MODERN:
            self.send_header("Mcp-Session-Id", id)
        self.end_headers()
        handle(message, session_for(id), self.write)

    def write(self, line):
        if TRANSPORT == "sse":
            self.wfile.write(f"data: {line}\n\n".encode())
        elif "notifications/" not in line:
            self.wfile.write(line.encode())


if TRANSPORT == "stdio":
    lock = threading.Lock()

    def write_line(line):
        with lock:
            print(line, flush=True)

    for line in sys.stdin:
        arguments = [json.loads(line), session_for(""), write_line]
        threading.Thread(target=handle, args=arguments, daemon=True).start()
else:
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

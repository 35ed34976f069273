"""An MCP server, an AgentEnv environment and an A2A agent on bare HTTP. Each echoes its input."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

AGENT_CARD = {
    "name": "plain",
    "supportedInterfaces": [{"url": "/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
}


def result_of(method, params):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        args = params.get("arguments") or {}
        if args.get("die"):
            os._exit(0)
        time.sleep(args.get("seconds", 0))
        return {"content": [{"type": "text", "text": args.get("text", "done")}]}
    return {"parts": [{"kind": "data", "data": params}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, json.dumps(AGENT_CARD))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        params = request.get("params") or {}
        if "id" not in request:
            self.reply(202, "")
        elif request["method"] == "SendMessage":  # the prompt is the reply's `result`
            result = params["message"]["parts"][0]["text"]
            self.reply(200, f'{{"jsonrpc": "2.0", "id": "{request["id"]}", "result": {result} }}')
        else:
            result = result_of(request["method"], params)
            self.reply(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

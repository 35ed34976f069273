"""An MCP server on bare HTTP that starts at once. Its one tool adds a line to `lines.txt`."""

import json
import os
import socketserver


def result_of(request):
    if request["method"] == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "lines", "version": "1"},
        }
    if request["method"] == "tools/list":
        return {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        with open("lines.txt", "a") as file:
            print(request["params"]["arguments"]["text"], file=file)
        return {"content": [{"type": "text", "text": "added"}]}
    return {}


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        first_line = self.rfile.readline()
        length = 0
        while header := self.rfile.readline().strip().lower():
            if header.startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        if not first_line.startswith(b"POST"):
            self.reply("405 Method Not Allowed")
            return
        request = json.loads(self.rfile.read(length))
        if "id" not in request:
            self.reply("202 Accepted")
            return
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result_of(request)}
        self.reply("200 OK", json.dumps(answer))

    def reply(self, status, body=""):
        head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\nconnection: close\r\n"
        self.wfile.write(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())


socketserver.ThreadingTCPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

"""A model provider on loopback, which takes a second for each reply and asks for five commands."""

import json
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SECONDS = 1.0
CALLS = 5


def _message(request: dict[str, Any]) -> dict[str, Any]:
    done = len([each for each in request["messages"] if each["role"] == "tool"])
    if done == CALLS:
        return {"role": "assistant", "content": "Finished."}
    tool = request["tools"][0]["function"]  # a shell, whatever the harness calls it
    arguments = {tool["parameters"]["required"][0]: "echo step >> steps.txt"}
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    call = {"id": f"call{done}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(SECONDS)
        message = _message(request)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "id": "reply",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


@cache
def url() -> str:
    """Return the provider's URL. The server starts on first use, and ends with this process."""
    server = _Server(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"

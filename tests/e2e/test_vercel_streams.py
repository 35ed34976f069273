"""What a streamed reply costs in calls to Vercel's API."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from command_agents import python
from harness import spec
from targets import on

pytestmark = on("vercel")
PIECES_A_SECOND = 20
# A program that prints how many pieces of a streamed reply it got.
READER = """
import json, os, urllib.request
body = {"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": "Hi"}], "stream": True}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(opener.open(os.environ["MODEL_URL"] + "/chat/completions", json.dumps(body).encode()).read().count(b"word"))
"""


@contextmanager
def slow_model(seconds, on_start, on_end):
    """Yield a model whose one reply streams for `seconds`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            on_start()
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for _ in range(seconds * PIECES_A_SECOND):
                self.event({"delta": {"content": "word "}})
                time.sleep(1 / PIECES_A_SECOND)
            on_end()
            self.event({"delta": {}, "finish_reason": "stop"})
            self.wfile.write(b"data: [DONE]\n\n")

        def event(self, choice):
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield {"id": "openai:local", "base_url": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def calls_during_a_stream(cli, standin, seconds, **options):
    counts = []

    def count():
        counts.append(len(standin.calls()))

    whole = [{"name": "whole", "response": {"equals": seconds * PIECES_A_SECOND}}]
    with slow_model(seconds, count, count) as model:
        program = {"run": python(READER), "model": model}
        cli.run(spec(agent={"command": program}, checks=whole), **options).passed()
    return counts[1] - counts[0]


def test_a_long_reply_is_written_about_once_a_second(anywhere, standin):
    assert 2 <= calls_during_a_stream(anywhere, standin, 3) <= 15


def test_the_end_of_a_reply_is_not_held_back(anywhere, standin):
    hold_for_ever = "from vercel_eval.sandbox import link; link._STREAM_BATCH_DELAY = link._CLOSE_BATCH_DELAY = 3600"
    assert calls_during_a_stream(anywhere, standin, 1, setup=hold_for_ever) <= 6

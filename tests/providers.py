"""A loopback server that speaks OpenAI's and Anthropic's wire formats from a script of replies."""

import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
PROMPT_TOKENS, COMPLETION_TOKENS = 100, 10


@dataclass
class Say:
    """A good reply. Each call is a name and its arguments; arguments given as text are sent as they are."""

    text: str = ""
    calls: list = field(default_factory=list)
    delay: float = 0
    out_of_tokens: bool = False


@dataclass
class Raw:
    """Anything else. With `cut`, the connection closes before the promised length."""

    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)
    cut: bool = False
    delay: float = 0


HANG = Say("too late", delay=3600)


def failure(status, message="it broke", code=None, **headers):
    error = {"type": "invalid_request_error" if status == 400 else "api_error", "message": message, "code": code}
    return Raw(status, json.dumps({"type": "error", "error": error}), headers)


def _text(args):
    return args if isinstance(args, str) else json.dumps(args)


def _chat(say, model, id):
    calls = [
        {"id": f"{id}_{index}", "type": "function", "function": {"name": name, "arguments": _text(args)}}
        for index, (name, args) in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    reason = "length" if say.out_of_tokens else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
    return {
        "id": id,
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def _responses(say, model, id):
    content = [{"type": "output_text", "text": say.text, "annotations": []}]
    output = [{"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content}]
    calls = [
        {"type": "function_call", "call_id": f"{id}_{index}", "name": name, "arguments": _text(args)}
        for index, (name, args) in enumerate(say.calls)
    ]
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": COMPLETION_TOKENS}
    return {
        "id": id,
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": output * bool(say.text) + calls,
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def _messages(say, model, id):
    calls = [
        {"type": "tool_use", "id": f"{id}_{index}", "name": name, "input": args}
        for index, (name, args) in enumerate(say.calls)
    ]
    return {
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": say.text}] * bool(say.text) + calls,
        "stop_reason": "max_tokens" if say.out_of_tokens else "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": COMPLETION_TOKENS},
    }


def _events(message):
    """An Anthropic message as a stream."""
    events = [("message_start", {"message": message | {"content": [], "stop_reason": None}})]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _text(block["input"])}
        events += [
            ("content_block_start", {"index": index, "content_block": block | empty}),
            ("content_block_delta", {"index": index, "delta": delta}),
            ("content_block_stop", {"index": index}),
        ]
    events += [("message_delta", {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]})]
    events += [("message_stop", {})]
    return "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events)


FORMATS = {"completions": _chat, "responses": _responses, "messages": _messages}


@dataclass
class Request:
    format: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        _, script, *_, format = self.path.partition("?")[0].split("/")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen, replies = self.server.requests[script], self.server.scripts[script]
        seen.append(Request(format, {name.lower(): value for name, value in self.headers.items()}, body))
        reply = replies[min(len(seen), len(replies)) - 1]
        if self.server.closing.wait(reply.delay):
            return
        if isinstance(reply, Say):
            answer = FORMATS[format](reply, body["model"], f"reply{len(seen)}")
            stream = {"Content-Type": "text/event-stream"}
            reply = Raw(200, _events(answer), stream) if body.get("stream") else Raw(200, json.dumps(answer))
        data = reply.body.encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data) + 99 * reply.cut, **reply.headers}
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class Providers(ThreadingHTTPServer):
    """Each script has its own address. Its last reply repeats."""

    request_queue_size = 64

    def __init__(self, cli):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scripts, self.requests, self.closing = {}, {}, threading.Event()
        # No real key gets in, and even a model without a `base_url` comes here.
        theirs = ("OPENAI", "ANTHROPIC", "VERCEL_AI", "VERCEL_OIDC", "AI_GATEWAY", "GROQ", "VERCEL_EVAL_MODEL")
        cli.env |= {name: None for name in os.environ if name.startswith(theirs) or name.upper().endswith("_PROXY")}
        nowhere = self.script("unexpected", failure(400, "no script"))
        cli.env |= {"OPENAI_BASE_URL": nowhere, "ANTHROPIC_BASE_URL": nowhere}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def script(self, name, *replies):
        self.scripts[name] = [Say(each) if isinstance(each, str) else each for each in replies]
        self.requests[name] = []
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def model(self, name, *replies, id="openai:gpt-4o", **options):
        return {"id": id, "base_url": self.script(name, *replies), **options}

    def sent(self, name, index=-1):
        return json.dumps(self.requests[name][index].body, ensure_ascii=False)


def run_all(cli, specs, **env):
    """One run for many specs, because the SDKs are slow to import. Gives the run, and its trials by name."""
    first, *rest = (cli.write(f"{name}.yaml", content | {"name": name}) for name, content in specs.items())
    ran = cli.run(first, *rest, "--jobs", 4, "--keep", "never", env=env)
    assert ran.code != 2, ran.text
    return ran, {trial["id"].partition(".")[0]: trial for trial in ran.result["trials"]}

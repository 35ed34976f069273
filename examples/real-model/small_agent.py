#!/usr/bin/env python3
"""An agent with one tool, a shell. It reaches its model through the relay."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

SHELL = {
    "name": "shell",
    "description": "Run a shell command, and return its output.",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


def ask(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": SHELL}]
    body = {"model": os.environ["MODEL_NAME"], "messages": messages, "tools": tools}
    url = os.environ["MODEL_URL"] + "/chat/completions"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)["choices"][0]["message"]


def shell(command: str) -> str:
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    status = f"exit code {done.returncode}\n" if done.returncode else ""
    return status + done.stdout + done.stderr


messages: list[Any] = [{"role": "user", "content": Path(os.environ["PROMPT_FILE"]).read_text()}]
while (message := ask(messages)).get("tool_calls"):
    messages.append(message)
    for call in message["tool_calls"]:
        output = shell(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
print(message["content"])

"""A model provider on loopback, which takes a second for each reply and asks for five commands."""

import json
import time
from functools import cache
from typing import Any

from loopback_provider import serve

SECONDS = 1.0
CALLS = 5


def _message(_: str, request: dict[str, Any]) -> dict[str, Any]:
    time.sleep(SECONDS)
    done = len([each for each in request["messages"] if each["role"] == "tool"])
    if done == CALLS:
        return {"role": "assistant", "content": "Finished."}
    tool = request["tools"][0]["function"]  # a shell, whatever the harness calls it
    arguments = {tool["parameters"]["required"][0]: "echo step >> steps.txt"}
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    call = {"id": f"call{done}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@cache
def url() -> str:
    """Return the provider's URL. The server starts on first use, and ends with this process."""
    return f"{serve(_message)}/v1"

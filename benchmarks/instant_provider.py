"""A model provider on loopback, which replies at once and asks for five calls of a shop's tools."""

import json
from functools import cache
from typing import Any

from loopback_provider import serve

CALLS: tuple[tuple[str, dict[str, str]], ...] = (
    ("list_orders", {}),
    ("get_order", {"id": "17"}),
    ("refund", {"id": "17"}),
    ("get_order", {"id": "18"}),
    ("refund", {"id": "18"}),
)


def _message(_: str, request: dict[str, Any]) -> dict[str, Any]:
    done = len([each for each in request["messages"] if each["role"] == "tool"])
    if done == len(CALLS):
        return {"role": "assistant", "content": "Both orders are refunded."}
    tool, arguments = CALLS[done]
    offered = (each["function"]["name"] for each in request["tools"])
    name = next(each for each in offered if each.endswith(tool))  # a harness may add a prefix
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call{done}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@cache
def url() -> str:
    """Return the provider's URL. The server starts on first use, and ends with this process."""
    return f"{serve(_message)}/v1"

"""The results that triggers give, or add to."""

from dataclasses import replace

from vercel_eval.gateway.interface import ToolResult
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Trigger
from vercel_eval.text import as_text


def answer_of(trigger: Trigger) -> ToolResult:
    """The result that a rendered trigger gives in the tool's place."""
    if trigger.error is not None:
        return ToolResult(trigger.error, is_error=True)
    value: Json = trigger.returns
    return ToolResult(as_text(value), data=value if isinstance(value, dict) else None)


def with_appended(result: ToolResult, addition: str) -> ToolResult:
    """`result` with `addition` after its text, and without structured content.

    A client that prefers structured content would otherwise never show the addition to its model.
    """
    content = list(result.content)
    text = result.text
    if not text and result.data is not None:
        text = as_text(result.data)
        content.append({"type": "text", "text": text})
    if content and content[-1].get("type") == "text":
        content[-1] = {**content[-1], "text": f"{content[-1]['text']}\n{addition}"}
    elif content:
        content.append({"type": "text", "text": addition})
    return replace(
        result,
        text=f"{text}\n{addition}" if text else addition,
        data=None,
        content=content,
        original=result.original or result,
    )

"""The `model` agent: a tool-calling loop in the runner, so that keys never enter a sandbox."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import anyio
from anyio.lowlevel import checkpoint
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from vercel_eval.agents.budget import check_budget, step_limit_reached, usage_not_reported
from vercel_eval.agents.model_input import sent_texts
from vercel_eval.agents.model_tools import OfferedTools
from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.gateway.interface import Tool, ToolResult
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import JsonObject
from vercel_eval.models.client import (
    AgentStopped,
    Client,
    ContextFull,
    MalformedCall,
    connect,
    user_message,
)
from vercel_eval.models.replies.reply import Reply
from vercel_eval.models.retries import reply_timeout
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.templates.rendering import render_text
from vercel_eval.text import as_text, clip, parse_json, suggest

_MAX_RESULT = 50_000  # characters shown to the model, so that one result cannot fill its context
# Every large provider accepts images within these limits. If a provider rejected the request, the
# trial would be an error, and an agent could cause that at will.
_MAX_IMAGE = 5_000_000  # characters of base64
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_QUOTE = 500  # characters of bad arguments that are shown back to the model


async def model(assignment: Assignment) -> None:
    """Ask the model and make its tool calls, until the conversation ends or a limit is reached."""
    spec = assignment.spec
    transcript = assignment.transcript
    assert spec.model
    transcript.sent.begin()
    system = _system_prompt(render_text(spec.system, assignment.scope), assignment.gateway)
    if system:
        transcript.add_system_prompt(system)
    messages = _first_messages(system, assignment.greeting, assignment.prompt)
    offered = OfferedTools(assignment.gateway)
    async with connect(spec.model, assignment.scope) as client:
        for _ in range(spec.model.max_steps):
            check_budget(spec.model, transcript.usage.get("agent", Usage()))
            await offered.refresh()
            reply = await _next_reply(assignment, client, messages, offered)
            messages.append(reply.message)
            if reply.message.tool_calls:
                with assignment.blocked() if len(reply.message.tool_calls) == 1 else nullcontext():
                    messages.append(await _run_calls(assignment, client, offered.by_name, reply))
            elif reply.cut_short:
                transcript.add_message("agent", reply.text)
                raise Stopped("the model's reply was cut short at its limit of output tokens")
            else:
                message = await assignment.respond(reply.text)
                if message is None:
                    return
                messages.append(user_message(message))
    raise step_limit_reached(spec.model)


def _first_messages(system: str, greeting: str, prompt: str) -> list[ModelMessage]:
    if not greeting:
        return [user_message(prompt, system)]
    instructions = [ModelRequest([SystemPromptPart(encodable(system))])] if system else []
    return [*instructions, ModelResponse([TextPart(encodable(greeting))]), user_message(prompt)]


async def _next_reply(
    assignment: Assignment,
    client: Client,
    messages: Sequence[ModelMessage],
    offered: OfferedTools,
) -> Reply:
    """Get and record the model's next reply.

    The agent's clock is charged only for a reply that arrives. Until then, a slow model cannot be
    told from a provider that is down.
    """
    await checkpoint()
    new_tools = offered.definitions if offered.has_changed else []
    for tool in new_tools:
        assignment.transcript.add_tool(tool.name, tool.description, tool.parameters_json_schema)
    left = assignment.clock.deadline - anyio.current_time()
    timeout = min(assignment.spec.timeout, max(left, reply_timeout()))
    ask = partial(client.ask, messages, offered.definitions, timeout)
    try:
        reply = await assignment.wait_for_reply(ask)
    except (AgentStopped, ContextFull, MalformedCall) as error:
        raise Stopped(str(error)) from None
    entry = assignment.transcript.add_reply(
        reply.text, client.model.id, reply.usage, reply.reasoning
    )
    sent = sent_texts(messages, new_tools, assignment.transcript)
    entry.sent = assignment.transcript.sent.new_among(sent)
    entry.refusal = reply.refusal
    entry.stop_reason = reply.stop_reason
    await checkpoint()  # a reply that came too late is paid for, but not acted on
    if client.model.max_tokens is not None and reply.message.usage.unmeasured_requests:
        raise usage_not_reported(client.model)
    return reply


def _system_prompt(own: str, gateway: Gateway) -> str:
    """Return the spec's system prompt, followed by the servers' instructions."""
    return "\n\n".join(part for part in (own, encodable(gateway.instructions)) if part)


async def _run_calls(
    assignment: Assignment, client: Client, tools: dict[str, Tool], reply: Reply
) -> ModelRequest:
    """Make all the calls in `reply` at once, and return their results as the next message."""
    calls = reply.message.tool_calls
    # Each result is cut as it arrives, so that many large ones are never in memory together.
    returned: dict[int, ToolReturnPart] = {}

    async def run(index: int, call: ToolCallPart) -> None:
        returned[index] = await make_call(assignment.gateway, client, tools, reply, call)

    async with anyio.create_task_group() as tasks:
        for index, call in enumerate(calls):
            tasks.start_soon(run, index, call)
    return ModelRequest([returned[index] for index in range(len(calls))])


async def make_call(
    gateway: Gateway,
    client: Client,
    tools: Mapping[str, Tool],
    reply: Reply,
    call: ToolCallPart,
    timeout: float | None = None,
) -> ToolReturnPart:
    """Make and record one of the calls in `reply`. A malformed call gets an error as its result."""
    name = client.hide_keys(call.tool_name)
    written = call.args if isinstance(call.args, str) else json.dumps(call.args)
    args, problem = _parse_arguments(client.hide_keys(written))
    if reply.cut_short and call is reply.message.tool_calls[-1]:  # its remains may still parse
        problem = "the call was cut short at the limit of output tokens"
    if name not in tools:
        problem = f"there is no tool `{name}`; {suggest(name, tools)}"
    tool = tools[name].name if name in tools else gateway.full_name(name)
    if problem:
        result = gateway.refuse(name, tool, args, problem)
    else:
        result = await gateway.call(tool, args, timeout)
    return _result_part(call, result)


class _Arguments(NamedTuple):
    values: JsonObject
    problem: str = ""  # why the call cannot be made


def _parse_arguments(text: str) -> _Arguments:
    quoted = clip(text, _MAX_QUOTE)
    try:
        values = parse_json(text.strip() or "{}")
    except ValueError as error:
        return _Arguments({}, f"the arguments are not valid JSON ({error}): {quoted}")
    if values is None:
        return _Arguments({})
    if not isinstance(values, dict):
        return _Arguments({}, f"the arguments must be a JSON object, not {quoted}")
    return _Arguments(values)


def _result_content(result: ToolResult) -> str | list[BinaryContent | str]:
    """Return what the model is shown of a result: its text or else its data, and its images."""
    text = result.text
    if not text and result.data is not None:
        text = as_text(result.data)
    text = encodable(clip(text, _MAX_RESULT))
    images = [
        _image(block.get("mimeType", ""), block.get("data", ""))
        for block in result.content
        if block.get("type") == "image"
    ]
    if not images:
        return text
    return [text, *images] if text else images


def _result_part(call: ToolCallPart, result: ToolResult) -> ToolReturnPart:
    return ToolReturnPart(
        call.tool_name,
        _result_content(result),
        call.tool_call_id,
        outcome="failed" if result.is_error else "success",
    )


def _image(kind: str, data: str) -> BinaryContent | str:
    if kind in _IMAGE_TYPES and 0 < len(data) <= _MAX_IMAGE:
        with suppress(ValueError):
            return BinaryContent(base64.b64decode(data), media_type=kind)
    return (
        f"[an image ({kind}) is left out: "
        "it is too large, damaged, or of a type that models do not read]"
    )

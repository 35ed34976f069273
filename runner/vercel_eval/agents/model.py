"""The `model` agent: a tool-calling loop in the runner, so that keys never enter a sandbox."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import anyio
from anyio.lowlevel import checkpoint
from pydantic_ai.messages import BinaryContent, ModelMessage, ModelRequest, ToolCallPart, ToolReturnPart
from pydantic_ai.tools import ToolDefinition

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.errors import Fault
from vercel_eval.gateway.encoding import encodable
from vercel_eval.gateway.tools import Tool, ToolResult
from vercel_eval.models import Client, ContextFull, Reply, connect, reply_timeout, user_message
from vercel_eval.records.transcript import Call, Entry, Usage, dotted_name, wire_name
from vercel_eval.spec.model import Model
from vercel_eval.spec.templates import render_text
from vercel_eval.text import as_text, clip, digest, parse_json, plural, suggest

MAX_RESULT = 50_000  # characters of one result that the model is shown
# What every large provider accepts. A rejected request would be an error that the agent could cause at will.
MAX_IMAGE = 5_000_000  # in base64
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def model(assignment: Assignment) -> None:
    spec, transcript = assignment.spec, assignment.transcript
    assert spec.model
    if system := render_text(spec.system, assignment.scope):
        transcript.entries.insert(0, Entry("system", system))
    tools = by_wire_name(assignment.gateway.tools.values())
    definitions = [_definition(name, tool) for name, tool in tools.items()]
    messages: list[ModelMessage] = [user_message(assignment.prompt, system)]
    async with connect(spec.model) as client:
        for _ in range(spec.model.max_steps):
            _check_budget(spec.model, transcript.usage.get("agent", Usage()))
            reply = await _step(assignment, client, messages, definitions)
            messages.append(reply.message)
            if reply.message.tool_calls:
                messages.append(await _call_all(assignment, client, tools, reply))
            elif reply.cut_short:
                transcript.say("agent", reply.text)
                raise Stopped("the model's reply was cut short at its limit of output tokens")
            elif (message := await assignment.respond(reply.text)) is None:
                return
            else:
                messages.append(user_message(message))
    raise Stopped(f"the model was stopped at its limit of {plural(spec.model.max_steps, 'step')}")


def _check_budget(limits: Model, used: Usage) -> None:
    if limits.max_tokens is not None and used.prompt_tokens + used.completion_tokens >= limits.max_tokens:
        raise Stopped(f"the model was stopped at its limit of {plural(limits.max_tokens, 'token')}")
    if limits.max_cost is not None:
        if used.cost_usd is None:
            raise Fault(f"a reply of model `{limits.id}` could not be priced, so `max_cost` cannot be enforced")
        if used.cost_usd >= limits.max_cost:
            raise Stopped(f"the model was stopped at its limit of ${limits.max_cost:g}")


async def _step(
    assignment: Assignment, client: Client, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]
) -> Reply:
    """Only a reply that arrives is charged to the agent: until then, a slow model and a dead one look the same."""
    await checkpoint()
    left = assignment.clock.deadline - anyio.current_time()
    try:
        with assignment.off_the_clock():
            reply = await client.ask(messages, tools, min(assignment.spec.timeout, max(left, reply_timeout())))
    except ContextFull as error:
        raise Stopped(str(error)) from None
    assignment.transcript.reply(reply.text, client.model.id, reply.usage)
    assignment.clock.deadline -= reply.seconds
    if assignment.clock.deadline <= anyio.current_time():
        assignment.clock.cancel()
    await checkpoint()  # a reply that came too late is paid for, but not acted on
    if client.model.max_tokens is not None and reply.message.usage.unmeasured_requests:
        raise Fault(f"model `{client.model.id}` does not report its usage, so `max_tokens` cannot be enforced")
    return reply


def by_wire_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """Providers take 64 letters, digits, `_` and `-`. Where a name must change, a hash keeps it apart."""
    named: dict[str, Tool] = {}
    for tool in tools:
        name = wire_name(tool.name)
        if name in named or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{digest(tool.name)[:8]}"
        named[name] = tool
    return named


def _definition(name: str, tool: Tool) -> ToolDefinition:
    return ToolDefinition(
        name=name,
        description=tool.definition.get("description"),
        parameters_json_schema=dict(tool.definition.get("inputSchema") or {"type": "object"}),
        strict=False,  # strict mode rewrites a schema
    )


async def _call_all(assignment: Assignment, client: Client, tools: dict[str, Tool], reply: Reply) -> ModelRequest:
    calls = reply.message.tool_calls
    results: dict[int, ToolResult] = {}

    async def run(index: int, call: ToolCallPart) -> None:
        name = client.hide_keys(call.tool_name)
        args, problem = _arguments(client.hide_keys(call.args if isinstance(call.args, str) else json.dumps(call.args)))
        if reply.cut_short and call is calls[-1]:  # what is left of its arguments may still parse
            problem = "the call was cut short at the limit of output tokens"
        if name not in tools:
            problem = f"there is no tool `{name}`; {suggest(name, tools)}"
        tool = tools[name].name if name in tools else dotted_name(name)
        if problem:
            assignment.transcript.attempt(Call(tool, args)).finish(problem, ok=False)
        results[index] = ToolResult(problem, is_error=True) if problem else await assignment.gateway.call(tool, args)

    async with anyio.create_task_group() as tasks:
        for index, call in enumerate(calls):
            tasks.start_soon(run, index, call)
    return ModelRequest([_returned(call, results[index]) for index, call in enumerate(calls)])


def _arguments(text: str) -> tuple[dict[str, Any], str]:
    """The arguments, and what is wrong with them."""
    try:
        args = parse_json(text.strip() or "{}")
    except ValueError as error:
        return {}, f"the arguments are not valid JSON ({error}): {clip(text, 500)}"
    if args is None or isinstance(args, dict):
        return args or {}, ""
    return {}, f"the arguments must be a JSON object, not {clip(text, 500)}"


def _returned(call: ToolCallPart, result: ToolResult) -> ToolReturnPart:
    text = encodable(clip(result.text or ("" if result.data is None else as_text(result.data)), MAX_RESULT))
    images = [
        _image(block.get("mimeType", ""), block.get("data", ""))
        for block in result.content
        if block.get("type") == "image"
    ]
    content = [*filter(None, [text]), *images] if images else text
    return ToolReturnPart(
        call.tool_name, content, call.tool_call_id, outcome="failed" if result.is_error else "success"
    )


def _image(kind: str, data: str) -> BinaryContent | str:
    if kind in IMAGE_TYPES and 0 < len(data) <= MAX_IMAGE:
        with suppress(ValueError):
            return BinaryContent(base64.b64decode(data), media_type=kind)
    return f"[an image ({kind}) is left out: it is too large, damaged, or of a type that models do not read]"

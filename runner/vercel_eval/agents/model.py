"""The `model` agent: a tool-calling loop in the runner, so that keys never enter a sandbox."""

from collections.abc import Sequence

import anyio
from anyio.lowlevel import checkpoint
from pydantic_ai.messages import (
    ModelMessage,
)
from pydantic_ai.tools import ToolDefinition

from vercel_eval.agents.budget import check_budget, out_of_steps
from vercel_eval.agents.model_tools import (
    by_wire_name,
    call_all,
    current_tools,
    system_prompt,
    tool_definition,
)
from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.errors import Fault
from vercel_eval.models.client import (
    Client,
    ContextFull,
    MalformedCall,
    Reply,
    connect,
    user_message,
)
from vercel_eval.models.retries import reply_timeout
from vercel_eval.records.types.transcript import Entry, Usage
from vercel_eval.spec.templates.rendering import render_text

__all__ = ["by_wire_name", "model"]


async def model(assignment: Assignment) -> None:
    """Ask the model and make its tool calls, until the conversation ends or a limit is reached."""
    spec = assignment.spec
    transcript = assignment.transcript
    assert spec.model
    system = system_prompt(render_text(spec.system, assignment.scope), assignment.gateway)
    if system:
        transcript.entries.insert(0, Entry("system", system))
    messages: list[ModelMessage] = [user_message(assignment.prompt, system)]
    async with connect(spec.model, assignment.scope) as client:
        for _ in range(spec.model.max_steps):
            check_budget(spec.model, transcript.usage.get("agent", Usage()))
            tools = await current_tools(assignment.gateway)
            definitions = [tool_definition(name, tool) for name, tool in tools.items()]
            reply = await _step(assignment, client, messages, definitions)
            messages.append(reply.message)
            if reply.message.tool_calls:
                messages.append(await call_all(assignment, client, tools, reply))
            elif reply.cut_short:
                transcript.say("agent", reply.text)
                raise Stopped("the model's reply was cut short at its limit of output tokens")
            else:
                message = await assignment.respond(reply.text)
                if message is None:
                    return
                messages.append(user_message(message))
    raise out_of_steps(spec.model)


async def _step(
    assignment: Assignment,
    client: Client,
    messages: Sequence[ModelMessage],
    tools: Sequence[ToolDefinition],
) -> Reply:
    """Get and record the model's next reply.

    The agent's clock is charged only for a reply that arrives. Until then, there is no telling a
    slow model from a provider that is down.
    """
    await checkpoint()
    for tool in tools:
        assignment.transcript.offer(tool.name, tool.description, tool.parameters_json_schema)
    left = assignment.clock.deadline - anyio.current_time()
    timeout = min(assignment.spec.timeout, max(left, reply_timeout()))
    try:
        with assignment.off_the_clock():
            reply = await client.ask(messages, tools, timeout)
    except (ContextFull, MalformedCall) as error:
        raise Stopped(str(error)) from None
    entry = assignment.transcript.reply(reply.text, client.model.id, reply.usage)
    entry.reasoning = reply.reasoning
    entry.refusal = reply.refusal
    entry.stop_reason = reply.stop_reason
    assignment.clock.deadline -= reply.seconds
    if assignment.clock.deadline <= anyio.current_time():
        assignment.clock.cancel()
    await checkpoint()  # a reply that came too late is paid for, but not acted on
    if client.model.max_tokens is not None and reply.message.usage.unmeasured_requests:
        raise Fault(
            f"model `{client.model.id}` does not report its usage, "
            "so `max_tokens` cannot be enforced"
        )
    return reply

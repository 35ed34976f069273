"""Stands between the gateway and the tools, and fires the triggers that fit a call."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import anyio

from vercel_eval.checks.matching.arguments import rendered_where
from vercel_eval.checks.matching.trigger_calls import which_hold, why_it_never_fires
from vercel_eval.errors import Fault
from vercel_eval.gateway.builtin.tools import built_in_schemas
from vercel_eval.gateway.interface import Forward, Tool, ToolResult
from vercel_eval.gateway.tools import timed_out
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import CUT_OFF, Call, TriggerMark
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.spec.model import Trigger
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError, render, render_text
from vercel_eval.spec.tool_patterns import matches_tool
from vercel_eval.trial.triggers.results import answer_of, with_appended
from vercel_eval.trial.triggers.then_steps import ThenSteps
from vercel_eval.workers.offload import compute, render_off_loop
from vercel_eval.workers.process import LimitExceeded


async def rendered_triggers(triggers: Sequence[Trigger], scope: JsonObject) -> list[Trigger]:
    """The triggers that are on, rendered before the agent starts and so without its arguments."""
    found = []
    for trigger in triggers:
        try:
            if condition_holds(trigger.when, scope):
                found.append(await render_off_loop(_rendered, trigger, scope))
        except (TemplateError, Fault) as error:
            raise Fault(str(error), at=trigger.at) from None
    return found


def _rendered(trigger: Trigger, scope: Mapping[str, Json]) -> Trigger:
    return replace(
        trigger,
        where=rendered_where(trigger.where, scope),
        error=trigger.error and render_text(trigger.error, scope),
        returns=render(trigger.returns, scope),
        append=trigger.append and (render_text(trigger.append, scope) or None),
    )


class ActiveTriggers:
    """The rendered triggers of one trial, as the gateway's `Interceptor`.

    Calls are counted in the order in which they arrive. A call that may be followed by `then` steps
    runs alone, so that another call's changes are not mistaken for those of the steps.
    """

    def __init__(self, triggers: Sequence[Trigger], steps: ThenSteps) -> None:
        self.triggers = triggers
        self.steps = steps
        self.schemas: dict[str, JsonObject] = {}  # of each tool that has been offered so far
        self._counts: Counter[int] = Counter()  # by a trigger's number, the calls that fitted it
        self._queue = anyio.Lock()
        self._running: set[anyio.Event] = set()  # each is set when its call has ended

    def offered(self, tool: Tool) -> Tool:
        """`tool` without an output schema that a trigger's result would break."""
        schema = built_in_schemas().get(tool.name) or tool.definition.get("inputSchema")
        self.schemas[tool.name] = schema or {}
        if not any(it.append or it.returns is not ABSENT for it in self._triggers_for(tool.name)):
            return tool
        definition = {key: it for key, it in tool.definition.items() if key != "outputSchema"}
        return replace(tool, definition=definition)

    async def require_possible(self, trigger: Trigger) -> None:
        """Raises `Fault` unless `trigger` can fit a call of a tool that has been offered."""
        why = await compute(why_it_never_fires, trigger.call, trigger.where, self.schemas)
        if why:
            raise Fault(f"trigger {trigger.number} can never fire: {why}", at=trigger.at)

    async def call(self, call: Call, timeout: float | None, forward: Forward) -> ToolResult:
        call.is_undelivered = True  # this stays if the call is cancelled before `_act`
        async with self._queue:
            await self.steps.wait()  # the steps of a cancelled call may still be running
            try:
                fired = await self._fired_by(call)
            except LimitExceeded as error:
                return ToolResult(f"the arguments are too costly to read: {error}", is_error=True)
            if any(trigger.then for trigger in fired):
                if self.steps.refusal:
                    return ToolResult(self.steps.refusal, is_error=True)
                for other in list(self._running):
                    await other.wait()
                return await self._act(fired, call, timeout, forward)
            ended = anyio.Event()
            self._running.add(ended)
        try:
            return await self._act(fired, call, timeout, forward)
        finally:
            self._running.remove(ended)
            ended.set()

    def _triggers_for(self, tool: str) -> list[Trigger]:
        return [trigger for trigger in self.triggers if matches_tool(trigger.call, tool)]

    async def _fired_by(self, call: Call) -> list[Trigger]:
        """Count `call` for each trigger that it fits, and return the triggers that fire."""
        fitting = [it for it in self._triggers_for(call.tool) if self._counts[it.number] != it.nth]
        if any(trigger.where for trigger in fitting):
            conditions = [trigger.where for trigger in fitting]
            schema = self.schemas.get(call.tool, {})
            holds = await compute(which_hold, conditions, Call(call.tool, call.args), schema)
            fitting = [trigger for trigger, held in zip(fitting, holds, strict=True) if held]
        self._counts.update(trigger.number for trigger in fitting)
        return [it for it in fitting if it.nth in (None, self._counts[it.number])]

    async def _act(
        self, fired: Sequence[Trigger], call: Call, timeout: float | None, forward: Forward
    ) -> ToolResult:
        call.is_undelivered = False
        slow = [trigger for trigger in fired if trigger.delay]
        delay = sum(trigger.delay or 0.0 for trigger in slow)
        if slow:
            _mark(call, slow, CUT_OFF)  # this mark stays if the call ends during the delay
            if timeout is not None and delay >= timeout:
                await anyio.sleep(timeout)
                return timed_out(call.tool, timeout)
            await anyio.sleep(delay)
            call.triggers = ()
            _mark(call, slow, "delay")
        answering = next((trigger for trigger in fired if trigger.answers), None)
        if answering:
            result = answer_of(answering)
            _mark(call, [answering], "error" if result.is_error else "returns")
        else:
            result = await forward(timeout and timeout - delay)
        for trigger in fired:
            if trigger.append:
                result = with_appended(result, trigger.append)
                _mark(call, [trigger], "append")
        followed = [it for it in fired if it.then and (not result.is_error or it is answering)]
        if followed:
            _mark(call, followed, "then")
            self.steps.start(followed)
            await self.steps.wait()
        return result


def _mark(call: Call, triggers: Sequence[Trigger], effect: str) -> None:
    effects = {mark.number: mark.effects for mark in call.triggers}
    for trigger in triggers:
        effects[trigger.number] = (*effects.get(trigger.number, ()), effect)
    call.triggers = tuple(TriggerMark(*each) for each in sorted(effects.items()))

"""The scripted agents."""

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.records.transcript import Call
from vercel_eval.spec.templates import TemplateError, render_text
from vercel_eval.steps import Stage, arguments, perform


async def nop(assignment: Assignment) -> None:
    """Does nothing and says nothing. A task that it passes measures nothing."""


async def plan(assignment: Assignment) -> None:
    scope = dict(assignment.scope)
    stage = Stage({assignment.spec.sandbox: assignment.sandbox}, assignment.gateway.call, group="agent")
    for step in assignment.spec.plan or ():
        try:
            if step.kind == "respond":
                if await assignment.respond(render_text(step.target, scope)) is None:
                    return
                continue
            given = arguments(step, scope)
        except TemplateError as error:
            raise Stopped(f"the plan stopped at line {step.at.line}: {error}", step.at) from None
        # The gateway records its own calls.
        call = (
            None
            if step.kind == "call"
            else assignment.transcript.attempt(Call(step.kind, given, through_gateway=False))
        )
        outcome = await perform(step, given, stage)
        if call:
            call.finish("\n".join(filter(None, (outcome.log, outcome.failure))), ok=not outcome.failure)
        if outcome.failure and not step.may_fail:
            raise Stopped(f"the plan stopped at line {step.at.line}: {outcome.failure}", step.at)
        if step.save:
            scope[step.save] = outcome.saved

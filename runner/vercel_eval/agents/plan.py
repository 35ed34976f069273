"""The scripted agents: `plan`, which follows the spec's steps, and `nop`, which does nothing."""

from dataclasses import replace
from pathlib import Path

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.host.solution_folders import SOLUTION_FILE
from vercel_eval.spec.model import Step
from vercel_eval.spec.model.steps import STEP_TIMEOUT
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.steps import StepContext, StepResult, perform_step, render_arguments


async def nop(assignment: Assignment) -> None:
    """Does nothing and says nothing. A task that it passes measures nothing."""


async def plan(assignment: Assignment) -> None:
    """Carries out the spec's reference solution, step by step."""
    scope = dict(assignment.scope)
    for step in assignment.spec.plan or ():
        if not _should_run(step, scope):
            continue
        if step.kind == "respond":
            reply = await _respond(assignment, step, scope)
            if reply is None:
                return
            continue
        with assignment.blocked():
            result = await _run_step(assignment, step, scope)
        if result.failure and not step.may_fail:
            raise _stopped(step, result.failure)
        if step.save:
            scope[step.save] = result.saved


def _should_run(step: Step, scope: JsonObject) -> bool:
    try:
        return condition_holds(step.when, scope)
    except TemplateError as error:
        raise _stopped(step, str(error)) from None


async def _respond(assignment: Assignment, step: Step, scope: JsonObject) -> str | None:
    try:
        return await assignment.respond(render_arguments(step, scope)["text"])
    except TemplateError as error:
        raise _stopped(step, str(error)) from None


async def _run_step(assignment: Assignment, step: Step, scope: JsonObject) -> StepResult:
    try:
        given = render_arguments(step, scope)
    except TemplateError as error:
        raise _stopped(step, str(error)) from None
    if step.by == "user":
        return await _call_as_user(assignment, step, given)
    context = StepContext(assignment.sandboxes, assignment.gateway.call, group="agent")
    if step.kind == "call":  # the gateway records its own calls
        return await perform_step(step, given, context)
    call = assignment.transcript.add_call(Call(step.kind, given, through_gateway=False))
    result = await perform_step(step, given, context)
    lines = [line for line in (result.log, result.failure) if line]
    call.finish("\n".join(lines), ok=not result.failure)
    return result


async def _call_as_user(assignment: Assignment, step: Step, given: JsonObject) -> StepResult:
    if assignment.user_gateway is None:
        raise _stopped(step, "the user has no tools")
    timed = replace(step, timeout=step.timeout or STEP_TIMEOUT)
    with assignment.off_the_clock():
        return await perform_step(timed, given, StepContext({}, assignment.user_gateway.call))


def _stopped(step: Step, reason: str) -> Stopped:
    return Stopped(f"the plan stopped at {_line_of(step)}: {reason}", step.at)


def _line_of(step: Step) -> str:
    file = Path(step.at.file)
    within = f" of {file.parent.name}/{file.name}" if file.name == SOLUTION_FILE else ""
    return f"line {step.at.line}{within}"

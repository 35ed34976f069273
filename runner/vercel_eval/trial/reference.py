"""Plays a case's plan in sandboxes of its own, to learn what `same_as` must compare with."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace

import anyio
from msgspec import structs

from vercel_eval.errors import Fault, first_cause
from vercel_eval.json_types import JsonObject
from vercel_eval.records.transcript import Transcript
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.player import Player
from vercel_eval.spec.templates import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.stalls import patient_limit
from vercel_eval.trial.context import Director, Trial
from vercel_eval.trial.phases.cleanup import cleanup
from vercel_eval.trial.phases.deploy import deploy
from vercel_eval.trial.phases.run import run
from vercel_eval.trial.phases.seed import seed
from vercel_eval.trial.plan_outcomes import PlanOutcome
from vercel_eval.trial.readings import read_states

_PLAYER = Player("plan")
_BROKE = "the plan broke when it was played for `same_as`"


async def planned_readings(trial: Trial) -> JsonObject:
    """The states that the trial's checks compare, as the plan leaves them. Raises `Fault`."""
    outcomes = trial.run.plan_outcomes
    async with outcomes.turn(trial.spec) as known:
        if known:
            return known.readings()
        readings = await _play(_stand_in(trial))
        outcomes.keep(trial.spec, PlanOutcome.of(readings))
    return readings


def _stand_in(trial: Trial) -> Trial:
    """A trial in which the plan plays. It shares only the images and the run's records."""
    apart = replace(
        trial.run,
        flags=structs.replace(trial.run.flags, keep="never"),
        director=Director(),
        undeployed=Counter(),
        spares=defaultdict(list),
    )
    result = structs.replace(
        trial.result,
        id=f"{trial.result.id}/reference",
        dir=trial.path("reference"),
        status="error",  # it is never graded, so cleanup hands on and saves nothing
        reuse={},
        kept=[],
    )
    return Trial(
        run=apart,
        spec=_for_the_plan(trial.spec),
        result=result,
        transcript=Transcript(_PLAYER.name),
        scope=dict(trial.scope),
        began=trial.began,
        snapshots=dict(trial.snapshots),
    )


def _for_the_plan(spec: TrialSpec) -> TrialSpec:
    """`spec` in new sandboxes, with no model, no user and no grader."""
    sandboxes = {
        name: replace(sandbox, persist=None, reset=()) for name, sandbox in spec.sandboxes.items()
    }
    return replace(
        spec,
        player=_PLAYER,
        agent=replace(spec.agent, plan=spec.reference.actions, model=None, user=None),
        sandboxes=sandboxes,
        # They only name the states to read. Seed would refuse checks that can give no score.
        checks=tuple(replace(check, weight=1.0, when=None) for check in spec.checks_against_plan),
        verify=(),
    )


async def _play(play: Trial) -> JsonObject:
    phases = {"deploy": deploy, "seed": seed, "run": _run_to_the_end, "grade": _read_outcome}
    try:
        for name, phase in phases.items():
            await _perform(play, name, phase)
        return play.readings["grade"]
    finally:
        play.readings = {}  # the trials' own records hold the outcome
        with anyio.CancelScope(shield=True):
            await cleanup(play)


async def _perform(play: Trial, name: str, phase: Callable[[Trial], Awaitable[None]]) -> None:
    """Run one phase within its deadline. A `Fault` from it says that it is the plan's."""
    limit = deadlines(play.spec)[name]
    play.doing = None
    try:
        with patient_limit(limit) as deadline:
            await phase(play)
        if deadline.cancelled_caught:
            raise Fault(f"{name} did not finish within its deadline of {limit:g}s")
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, TemplateError):
            raise Fault(f"{_BROKE}: {cause}", at=play.doing) from error
        if isinstance(cause, Fault):
            raise Fault(f"{_BROKE}: {cause}", at=cause.at or play.doing, logs=cause.logs) from error
        raise


async def _run_to_the_end(play: Trial) -> None:
    await run(play)
    if play.result.agent_ended:
        raise Fault(play.result.agent_ended)
    if play.server_faults:
        raise Fault(play.server_faults[0])


async def _read_outcome(play: Trial) -> None:
    for services in play.deployed.values():
        dead = await services.dead()
        if dead:
            raise Fault(dead[0].message, at=dead[0].at, logs=[dead[0].log])
    compared = {check.test.needs.state for check in play.spec.checks}
    states = [state for name, state in play.spec.state.items() if name in compared]
    reading = await read_states(states, play.stage(), play.scope)
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message, at=reading.unreadable[0].state.at)
    play.readings["grade"] = reading.values

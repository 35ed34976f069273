"""Plays a case without its agent, in sandboxes of its own: for `same_as`, and as the control."""

from functools import partial

import anyio

from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.auxiliary.outcomes import (
    CheckOrStep,
    ReferenceKind,
    ReferenceOutcome,
    SuspectFailure,
)
from vercel_eval.trial.auxiliary.setup import (
    has_control,
    new_auxiliary_trial,
    run_phase,
    spec_without_agent,
)
from vercel_eval.trial.blame.attribution import find_external_fault
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.tracking import record_final_states
from vercel_eval.trial.phases.cleanup import cleanup
from vercel_eval.trial.phases.deploy import deploy
from vercel_eval.trial.phases.grade import grade
from vercel_eval.trial.phases.run import run
from vercel_eval.trial.phases.seed import seed
from vercel_eval.trial.phases.verify import verify
from vercel_eval.trial.states import read_states

_FOLDERS: dict[ReferenceKind, str] = {"plan": "reference", "untouched": "reference/untouched"}


async def states_after_plan(trial: Trial) -> JsonObject:
    """The states that the trial's checks compare, as the plan leaves them. Raises `Fault`."""
    try:
        return (await reference_outcome(trial, "plan")).readings()
    except Fault as fault:
        message = f"the plan broke when it was played for `same_as`: {fault}"
        raise Fault(message, at=fault.at, logs=fault.logs) from fault


async def reference_outcome(trial: Trial, play: ReferenceKind) -> ReferenceOutcome:
    """Only the first trial of a case to ask has it played. Raises `Fault`."""
    outcomes = trial.run.plan_outcomes
    async with outcomes.turn(trial.spec, play) as known:
        if known:
            return known
        spec = spec_without_agent(trial.spec, play)
        stand_in = new_auxiliary_trial(trial, spec, f"{trial.result.id}/reference", _FOLDERS[play])
        stand_in.snapshots = dict(trial.images)
        outcome = await _play(stand_in, trial.spec, play)
        outcomes.keep(trial.spec, outcome)
    return outcome


async def _play(stand_in: Trial, original: TrialSpec, play: ReferenceKind) -> ReferenceOutcome:
    readings: JsonObject = {}
    setbacks: dict[CheckOrStep, SuspectFailure] = {}
    try:
        for name, phase in {"deploy": deploy, "seed": seed, "run": run}.items():
            await run_phase(stand_in, name, phase)
        if play == "plan" and original.checks_against_plan:
            readings = await run_phase(stand_in, "grade", partial(_read_outcome, original))
        if has_control(original):
            await run_phase(stand_in, "grade", grade)
            if original.verify:
                await run_phase(stand_in, "verify", verify)
            setbacks = _failures(stand_in, original) if play == "plan" else stand_in.setbacks
        if setbacks and (trouble := await find_external_fault(stand_in)):
            raise Fault(trouble)
        return ReferenceOutcome.of(play, readings, setbacks)
    finally:
        stand_in.readings = {}  # the trials' own records hold the outcome
        with anyio.CancelScope(shield=True):
            await cleanup(stand_in)


async def _read_outcome(original: TrialSpec, stand_in: Trial) -> JsonObject:
    """What a plan that ran to its end has left of the states that `same_as` compares."""
    if stand_in.result.agent_ended:
        raise Fault(stand_in.result.agent_ended, at=original.agent.at)
    if stand_in.server_faults:
        raise Fault(stand_in.server_faults[0], at=original.agent.at)
    for services in stand_in.deployed.values():
        dead = await services.dead()
        if dead:
            raise Fault(dead[0].message, at=dead[0].at, logs=[dead[0].log])
    compared = {check.test.needs.state for check in original.checks_against_plan}
    states = [state for name, state in original.state.items() if name in compared]
    reading = await read_states(states, stand_in.stage(), stand_in.scope)
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message, at=reading.unreadable[0].state.at)
    record_final_states(stand_in, reading.values)
    return reading.values


def _failures(stand_in: Trial, original: TrialSpec) -> dict[CheckOrStep, SuspectFailure]:
    """A plan that passes its trial, or earns partial credit on a check, has not failed there."""
    results = stand_in.result.checks
    least = {check.name: check.stop_below or 0 for check in original.checks}
    goes_on = all(result.score >= least.get(result.name, 0) for result in results)
    if goes_on and decide(results, original.pass_at).status == "pass":
        return {}
    return {place: setback for place, setback in stand_in.setbacks.items() if not setback.score}

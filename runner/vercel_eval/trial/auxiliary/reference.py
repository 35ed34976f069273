"""Runs a case without its agent, to get the expected states for `same_as` and as the control."""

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
from vercel_eval.trial.sandboxes.snapshots import obtain_images
from vercel_eval.trial.states import read_states
from vercel_eval.trial.triggers.then_steps import failures_of_unfired_steps

_FOLDERS: dict[ReferenceKind, str] = {"plan": "reference", "untouched": "reference/untouched"}


async def states_after_plan(trial: Trial) -> JsonObject:
    """The states that `same_as` checks compare, as the spec's plan leaves them. Raises `Fault`."""
    try:
        return (await reference_outcome(trial, "plan")).readings()
    except Fault as fault:
        message = f"{trial.spec.reference.subject} broke when it was played for `same_as`: {fault}"
        raise Fault(message, at=fault.at, logs=fault.logs) from fault


async def reference_outcome(trial: Trial, kind: ReferenceKind) -> ReferenceOutcome:
    """The outcome of the case's reference trial, run for the first caller only. Raises `Fault`."""
    cache = trial.run.reference_cache
    async with cache.claim(trial.spec, kind) as known:
        if known:
            return known
        spec = spec_without_agent(trial.spec, kind)
        auxiliary = new_auxiliary_trial(trial, spec, f"{trial.result.id}/reference", _FOLDERS[kind])
        await obtain_images(auxiliary)  # the plan may use a sandbox that the agent does not
        outcome = await _run_reference(auxiliary, trial.spec, kind)
        cache.put(trial.spec, outcome)
    return outcome


async def _run_reference(
    auxiliary: Trial, original: TrialSpec, kind: ReferenceKind
) -> ReferenceOutcome:
    readings: JsonObject = {}
    failures: dict[CheckOrStep, SuspectFailure] = {}
    try:
        for name, phase in {"deploy": deploy, "seed": seed, "run": run}.items():
            await run_phase(auxiliary, name, phase)
        if kind == "plan" and original.checks_against_plan:
            readings = await run_phase(auxiliary, "grade", partial(_read_final_states, original))
        if has_control(original):
            await run_phase(auxiliary, "grade", grade)
            if original.verify:
                await run_phase(auxiliary, "verify", verify)
            failures = (
                _plan_failures(auxiliary, original)
                if kind == "plan"
                else auxiliary.suspect_failures
            )
            failures = failures | await run_phase(auxiliary, "run", failures_of_unfired_steps)
        if failures and (fault := await find_external_fault(auxiliary)):
            raise Fault(fault)
        seeds = {name: auxiliary.readings["seed"][name] for name in readings}
        base = auxiliary.run.reference_cache.shared_seeds(original, seeds)
        return ReferenceOutcome.of(kind, base, readings, failures)
    finally:
        # Keeps cleanup from storing the states, which each real trial's records hold.
        auxiliary.readings = {}
        with anyio.CancelScope(shield=True):
            await cleanup(auxiliary)


async def _read_final_states(original: TrialSpec, auxiliary: Trial) -> JsonObject:
    """Read the states that `same_as` compares. Raises `Fault` if the plan did not end cleanly."""
    if auxiliary.result.agent_ended:
        at = auxiliary.agent_stopped_at or original.agent.at
        raise Fault(auxiliary.result.agent_ended, at=at)
    if auxiliary.stopped_by and auxiliary.stopped_by.kind == "trigger":
        failure = auxiliary.suspect_failures[auxiliary.stopped_by]
        raise Fault(failure.detail, at=failure.at, logs=[failure.log])
    if auxiliary.server_faults:
        raise Fault(auxiliary.server_faults[0], at=original.agent.at)
    for services in auxiliary.deployed.values():
        dead = await services.find_dead()
        if dead:
            raise Fault(dead[0].message, at=dead[0].at, logs=[dead[0].log])
    compared = {check.test.needs.state for check in original.checks_against_plan}
    states = [state for name, state in original.state.items() if name in compared]
    reading = await read_states(states, auxiliary.step_context(), auxiliary.scope)
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message, at=reading.unreadable[0].state.at)
    record_final_states(auxiliary, reading.values)
    return reading.values


def _plan_failures(auxiliary: Trial, original: TrialSpec) -> dict[CheckOrStep, SuspectFailure]:
    """The checks and steps at which the plan failed.

    A plan that passes its trial has failed nowhere, and partial credit on a check is no failure.
    """
    results = auxiliary.result.checks
    least = {check.name: check.stop_below or 0 for check in original.checks}
    is_never_stopped = all(result.score >= least.get(result.name, 0) for result in results)
    if is_never_stopped and decide(results, original.pass_at).status == "pass":
        return {}
    return {
        where: failure for where, failure in auxiliary.suspect_failures.items() if not failure.score
    }

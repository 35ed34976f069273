"""Proves that a replay is faithful: the run's own checks and states must give the same results.

The proof is an auxiliary trial with its own sandboxes, so an old grader cannot disturb a new one.
"""

from dataclasses import replace

import anyio

from vercel_eval.errors import Fault, Refusal, first_cause
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.specs import StoredSpec
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.stored_form import FORMS
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.trials import CheckResult
from vercel_eval.spec.model import Check, Plan
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import clip, format_score
from vercel_eval.trial.auxiliary.setup import new_auxiliary_trial, run_phase
from vercel_eval.trial.context import Trial
from vercel_eval.trial.phases.cleanup import cleanup
from vercel_eval.trial.replay.errors import CannotReplay
from vercel_eval.trial.replay.playback import Playback
from vercel_eval.trial.replay.stored_parts import StoredParts
from vercel_eval.trial.sandboxes.snapshots import obtain_images

# What rebuilding a stored part raises if `task.json` is not as a run writes it.
_DAMAGE = (Refusal, AttributeError, LookupError, TypeError, ValueError)


def recorded_plan(trial: Trial, replay: Replay) -> Plan:
    """The steps that the agent `plan` followed in the run. Empty for any other agent."""
    if replay.result.agent != "plan":
        return ()
    parts = StoredParts(replay, trial.spec, WorkStore(trial.run.folder.path))
    try:
        return tuple(map(parts.step, _played(replay).plan_of(replay.result.case)))
    except _DAMAGE as error:
        raise CannotReplay(f"the run's plan cannot be rebuilt: {error}") from None


async def prove(trial: Trial, replay: Replay, steps: Plan) -> None:
    """Play the work with the run's checks. Raises `CannotReplay` if a result differs."""
    try:
        spec, to_prove = _spec_as_it_was(trial, replay)
    except _DAMAGE as error:
        raise CannotReplay(f"the run's checks cannot be rebuilt: {error}") from None
    # The replay itself compares the unchanged states, so those alone need no proof.
    if not to_prove and spec.state.keys() <= trial.spec.state.keys() - replay.changed_states:
        return
    proof = new_auxiliary_trial(trial, spec, f"{trial.result.id}/proof", "proof")
    await obtain_images(proof)
    known = [result for result in replay.first.results if result.name not in to_prove]
    playback = proof.run.hooks = Playback(proof, replay, known, is_proof=True)
    playback.steps = steps
    try:
        for name, phase in playback.phases.items():
            if name != "verify" or any(check.name in to_prove for check in spec.verify):
                await run_phase(proof, name, phase)
    except Fault as fault:
        cause = first_cause(fault.__cause__ or fault)
        if isinstance(cause, CannotReplay):
            raise cause from None
        message = f"the replay broke with the checks as they were: {fault}"
        raise CannotReplay(message, logs=fault.logs) from None
    finally:
        with anyio.CancelScope(shield=True):
            await cleanup(proof)
    found = {result.name: result for result in proof.result.checks}
    for name, then in to_prove.items():
        now = found.get(name)
        if now is None or (now.passed, now.score) != (then.passed, then.score):
            gives = "has no result"
            if now:
                gives = f"scores {format_score(now.score)} ({clip(now.detail, 200)})"
            raise CannotReplay(
                f"check `{name}`, as it was, scored {format_score(then.score)} in the run and "
                f"{gives} in the replay, so it depends on more than was kept. Run the agent again"
            )


def _played(replay: Replay) -> StoredSpec:
    return StoredSpec(FORMS[replay.form], replay.played)


def _spec_as_it_was(trial: Trial, replay: Replay) -> tuple[TrialSpec, dict[str, CheckResult]]:
    """The trial's spec with the run's checks and states, and the results that must come again."""
    parts = StoredParts(replay, trial.spec, WorkStore(trial.run.folder.path))
    first = replay.first
    live = {it.name: it for it in first.results if it.name in replay.start.live_checks}
    to_prove: dict[str, CheckResult] = {}

    def rebuilt(stored: JsonObject) -> Check:
        name = stored["name"]
        if name in live:
            check = parts.check(stored, with_test=True)
            grader = check.test.needs.grader
            # If the control failed too, the old sandbox was at fault, and a fixed one may differ.
            has_new_sandbox = grader and grader.sandbox in replay.changed_sandboxes
            if not (has_new_sandbox and first.failed_control):
                _require_sandbox(trial, f"check `{name}`", grader.sandbox if grader else "")
                to_prove[name] = live[name]
                return check
        return parts.check(stored, with_test=False)

    states = {name: parts.state(it) for name, it in replay.played.get("state", {}).items()}
    for name, state in states.items():
        _require_sandbox(trial, f"state `{name}`", state.step.sandbox)
    spec = replace(
        trial.spec,
        vars=_played(replay).vars_of(replay.result.case),
        state=states,
        checks=tuple(map(rebuilt, first.checks)),
        verify=tuple(map(rebuilt, first.verify)),
        metrics=(),
        artifacts=(),
    )
    return spec, to_prove


def _require_sandbox(trial: Trial, subject: str, name: str) -> None:
    if name and name not in trial.spec.sandboxes:
        raise CannotReplay(
            f"{subject}, as it was, needs the sandbox `{name}`. Put that back into the spec"
        )

"""Runs the teardown of an earlier trial whose own teardown failed or was prevented by a kill."""

import anyio

from vercel_eval.errors import Fault
from vercel_eval.records.types.resources import Leftover
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import TrialSpec, resolve_trial_spec
from vercel_eval.trial.auxiliary.setup import new_auxiliary_trial, run_phase, spec_without_agent
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers.tracking import relevant_leftovers
from vercel_eval.trial.phases.cleanup import cleanup
from vercel_eval.trial.phases.deploy import deploy
from vercel_eval.trial.sandboxes.snapshots import obtain_images


async def run_owed_teardowns(trial: Trial) -> None:
    """Run each teardown that is still owed and that could affect `trial`.

    Each teardown gets new sandboxes, so that it cannot affect the sandboxes of `trial`. A teardown
    that fails stays owed, and the seed phase then ends `trial` in an error.
    """
    for id, leftover in relevant_leftovers(trial).items():
        if not leftover.owes_teardown or leftover.spec not in trial.run.specs:
            continue
        auxiliary = new_auxiliary_trial(trial, _spec_of(trial, leftover), id, "late-teardown")
        auxiliary.scope |= leftover.saved
        auxiliary.may_lack_saved_values = leftover.before is None
        try:
            await _tear_down(auxiliary)
        except Fault as fault:
            trial.run.folder.notice(f"the teardown of {id} was tried again and failed: {fault}")


def _spec_of(trial: Trial, leftover: Leftover) -> TrialSpec:
    spec = trial.run.specs[leftover.spec]
    case = next(case for case in spec.cases if case.id == leftover.case)
    return spec_without_agent(resolve_trial_spec(spec, case, Player("nop")), "untouched")


async def _tear_down(auxiliary: Trial) -> None:
    try:
        await run_phase(auxiliary, "build", obtain_images)
        await run_phase(auxiliary, "deploy", deploy)
    finally:
        with anyio.CancelScope(shield=True):
            await cleanup(auxiliary)

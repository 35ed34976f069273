"""The cleanup phase: runs `teardown`, disposes of the sandboxes, and completes the records."""

import anyio

from vercel_eval.errors import Fault
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.context import Trial, perform_logged_step
from vercel_eval.trial.leftovers.tracking import record_teardown_done
from vercel_eval.trial.recording import store_remaining_records
from vercel_eval.trial.sandboxes import reuse
from vercel_eval.trial.sandboxes.snapshots import save_persisted_files
from vercel_eval.trial.tool_notices import warn_of_withheld_tools

_MAX_KEPT_TRIALS = 5  # in one run under `--keep failed`, so that many failures cannot fill the disk
_TEARDOWN_LOG = "logs/teardown.log"


async def cleanup(trial: Trial) -> None:
    deadline = deadlines(trial.spec)["cleanup"]
    trial.run.host.evictable.difference_update(trial.sandbox_ids.values())
    try:
        teardown_fault = await _tear_down(trial, deadline)
        if trial.was_graded:
            await warn_of_withheld_tools(trial)
        await _reuse_persist_or_keep(trial, deadline)
    finally:
        to_remove = [
            name for role, name in trial.sandbox_ids.items() if role not in trial.result.kept
        ]
        not_removed = await trial.run.resources.release(to_remove, deadline)
        await trial.exit_stack.aclose()
        store_remaining_records(trial)
    if not_removed:
        raise Fault("; ".join(not_removed) + f". Run `vercel-eval cleanup {trial.run.id}`")
    if teardown_fault:
        raise teardown_fault


async def _reuse_persist_or_keep(trial: Trial, deadline: float) -> None:
    """Save what should outlive the trial: sandboxes to reuse or to keep, and persisted files."""
    should_keep = _should_keep(trial)
    if should_keep:
        trial.run.kept_trials += 1
    else:
        reuse.offer_for_reuse(trial)
    for services in trial.deployed.values():
        services.close()
    with pausable_timeout(deadline) as saving:
        await save_persisted_files(trial)
    if saving.cancelled_caught:
        raise Fault(f"the files to persist were not saved within {deadline:g}s")
    if should_keep:
        with pausable_timeout(deadline):
            await _keep_all(trial)
        trial.result.kept.sort()


def _should_keep(trial: Trial) -> bool:
    """Whether the trial's sandboxes are left for `shell` to open."""
    keep = trial.run.flags.keep
    status = trial.result.status
    if keep == "never" or status == "interrupted" or not trial.sandbox_ids or trial.will_be_retried:
        return False
    is_wanted = keep == "always" or (status != "pass" and trial.run.kept_trials < _MAX_KEPT_TRIALS)
    if is_wanted and trial.run.host.disk_is_low:
        trial.run.folder.notice("the disk is nearly full, so sandboxes are not kept")
        return False
    return is_wanted


async def _keep_all(trial: Trial) -> None:
    async with anyio.create_task_group() as tasks:
        for role in trial.sandbox_ids:
            if not trial.spec.sandboxes[role].persist:
                tasks.start_soon(_keep, trial, role)


async def _keep(trial: Trial, role: str) -> None:
    folder = trial.run.folder
    has_secrets = trial.spec.gives_secrets_to(role)
    if has_secrets and trial.run.flags.keep != "always":
        folder.notice(f"sandbox `{role}` was given secrets, so only --keep always keeps it")
    elif await trial.run.resources.keep(trial.sandbox_ids[role], trial.result.id):
        trial.result.kept.append(role)
        if has_secrets:
            folder.notice(f"sandbox `{role}` was given secrets, and its kept files may hold them")


async def _tear_down(trial: Trial, deadline: float) -> Fault | None:
    """Try every `teardown` step whose sandbox or server came up, and return the first fault."""
    failures: list[Fault] = []
    all_steps_succeeded = True
    with pausable_timeout(deadline) as limit:
        for step in trial.spec.teardown:
            problem = await _try_teardown_step(trial, step) if _target_is_up(trial, step) else None
            all_steps_succeeded &= not problem
            if problem and not step.may_fail:
                message = f"teardown step failed: {problem}"
                failures.append(Fault(message, at=step.at, logs=[trial.path(_TEARDOWN_LOG)]))
    if limit.cancelled_caught:
        failures.append(Fault(f"teardown did not finish within {deadline:g}s"))
    every_step_was_tried = all(_target_is_up(trial, step) for step in trial.spec.teardown)
    if every_step_was_tried and not failures:
        record_teardown_done(trial, all_steps_succeeded=all_steps_succeeded)
    return failures[0] if failures else None


def _target_is_up(trial: Trial, step: Step) -> bool:
    return step.server in trial.servers or step.sandbox in trial.deployed


async def _try_teardown_step(trial: Trial, step: Step) -> str | None:
    """Returns why the step failed, or None."""
    try:
        if not condition_holds(step.when, trial.scope):
            return None
        result = await perform_logged_step(trial, step, _TEARDOWN_LOG)
    except TemplateError as error:
        return None if trial.may_lack_saved_values else str(error)
    except Fault as error:
        return str(error)
    if step.save:
        trial.scope[step.save] = result.saved
    return result.failure

"""The cleanup phase: tears down, hands on, keeps or removes sandboxes, and ends the records."""

import anyio

from vercel_eval.errors import Fault
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.conditions import holds
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.context import Trial, perform_logged_step
from vercel_eval.trial.leftovers.tracking import record_teardown_done
from vercel_eval.trial.recording import store_remaining_records
from vercel_eval.trial.sandboxes import reuse
from vercel_eval.trial.sandboxes.snapshots import save_persisted_files
from vercel_eval.trial.tool_notices import warn_of_withheld_tools

MAX_KEPT = 5  # trials of a run, under `--keep failed`


async def cleanup(trial: Trial) -> None:
    deadline = deadlines(trial.spec)["cleanup"]
    trial.run.host.in_agents_hands.difference_update(trial.names.values())
    try:
        untidy = await tear_down(trial, deadline)
        if trial.was_graded:
            await warn_of_withheld_tools(trial)
        await _spare_what_is_wanted(trial, deadline)
    finally:
        doomed = [name for role, name in trial.names.items() if role not in trial.result.kept]
        survivors = await trial.run.resources.release(doomed, deadline)
        await trial.held.aclose()
        store_remaining_records(trial)
    if survivors:
        raise Fault("; ".join(survivors) + f". Run `vercel-eval cleanup {trial.run.id}`")
    if untidy:
        raise untidy


async def _spare_what_is_wanted(trial: Trial, deadline: float) -> None:
    keeps = _should_keep(trial)
    if keeps:
        trial.run.kept_trials += 1
    else:
        reuse.hand_on(trial)
    for services in trial.deployed.values():
        services.close()
    with pausable_timeout(deadline) as saving:
        await save_persisted_files(trial)
    if saving.cancelled_caught:
        raise Fault(f"the files to persist were not saved within {deadline:g}s")
    if keeps:
        with pausable_timeout(deadline):
            await _keep_all(trial)
        trial.result.kept.sort()


def _should_keep(trial: Trial) -> bool:
    """Whether the trial's sandboxes are left for `shell` to open."""
    keep = trial.run.flags.keep
    status = trial.result.status
    if keep == "never" or status == "interrupted" or not trial.names or trial.will_be_retried:
        return False
    is_wanted = keep == "always" or (status != "pass" and trial.run.kept_trials < MAX_KEPT)
    if is_wanted and trial.run.host.disk_is_tight:
        trial.run.folder.notice("the disk is nearly full, so sandboxes are not kept")
        return False
    return is_wanted


async def _keep_all(trial: Trial) -> None:
    async with anyio.create_task_group() as tasks:
        for role in trial.names:
            if not trial.spec.sandboxes[role].persist:
                tasks.start_soon(_keep, trial, role)


async def _keep(trial: Trial, role: str) -> None:
    folder = trial.run.folder
    has_secrets = trial.spec.gives_secrets_to(role)
    if has_secrets and trial.run.flags.keep != "always":
        folder.notice(f"sandbox `{role}` was given secrets, so only --keep always keeps it")
    elif await trial.run.resources.keep(trial.names[role], trial.result.id):
        trial.result.kept.append(role)
        if has_secrets:
            folder.notice(f"sandbox `{role}` was given secrets, and its kept files may hold them")


_LOG = "logs/teardown.log"


async def tear_down(trial: Trial, deadline: float) -> Fault | None:
    """Try every step whose sandbox or server is there, and return the first failure."""
    failures: list[Fault] = []
    is_flawless = True
    with pausable_timeout(deadline) as limit:
        for step in trial.spec.teardown:
            problem = await _attempt(trial, step) if _has_its_target(trial, step) else None
            is_flawless &= not problem
            if problem and not step.may_fail:
                message = f"teardown step failed: {problem}"
                failures.append(Fault(message, at=step.at, logs=[trial.path(_LOG)]))
    if limit.cancelled_caught:
        failures.append(Fault(f"teardown did not finish within {deadline:g}s"))
    is_whole = all(_has_its_target(trial, step) for step in trial.spec.teardown)
    if is_whole and not failures:
        record_teardown_done(trial, is_flawless=is_flawless)
    return failures[0] if failures else None


def _has_its_target(trial: Trial, step: Step) -> bool:
    return step.server in trial.servers or step.sandbox in trial.deployed


async def _attempt(trial: Trial, step: Step) -> str | None:
    try:
        if not holds(step.when, trial.scope):
            return None
        result = await perform_logged_step(trial, step, _LOG)
    except TemplateError as error:
        return None if trial.may_lack_saved_values else str(error)
    except Fault as error:
        return str(error)
    if step.save:
        trial.scope[step.save] = result.saved
    return result.failure

"""The cleanup phase."""

import anyio

from vercel_eval.engine import persistence, reuse
from vercel_eval.engine.context import Trial
from vercel_eval.engine.deadlines import deadlines
from vercel_eval.errors import Fault

MAX_KEPT = 5


def _keeps(trial: Trial) -> bool:
    run, status = trial.run, trial.result.status
    if status == "interrupted" or not trial.names or run.options.keep == "never" or trial.will_be_retried:
        return False
    if run.options.keep == "always":
        return True
    if status == "pass" or run.kept_trials >= MAX_KEPT:
        return False
    run.kept_trials += 1
    return True


def _store_the_rest(trial: Trial) -> None:
    if trial.path("trajectory.json") not in trial.digests:
        trial.store_instance()
        trial.store_trajectory()
    if trial.path("context.json") not in trial.digests:
        trial.store_context()
    trial.store("environment-state.json", trial.readings)
    for folder in ("logs", "objects"):
        (trial.run.folder.path / trial.path(folder)).mkdir(exist_ok=True)


async def cleanup(trial: Trial) -> None:
    resources, deadline = trial.run.resources, deadlines(trial.spec)["cleanup"]

    async def keep(role: str, name: str) -> None:
        if await resources.keep(name, trial.job.id):
            trial.result.kept.append(role)
            if trial.spec.gives_secrets_to(role):
                trial.run.folder.notice(f"sandbox `{role}` was given secrets, and its kept files may hold them")

    try:
        if not (keeps := _keeps(trial)):
            reuse.hand_on(trial)
        for services in trial.deployed.values():
            services.close()
        with anyio.move_on_after(deadline) as saving:
            await persistence.save(trial)
        if saving.cancelled_caught:
            raise Fault(f"the files to persist were not saved within {deadline:g}s")
        if keeps:
            with anyio.move_on_after(deadline):
                async with anyio.create_task_group() as tasks:
                    for role, name in trial.names.items():
                        if not trial.spec.sandboxes[role].persist:
                            tasks.start_soon(keep, role, name)
            trial.result.kept.sort()
    finally:
        doomed = [name for role, name in trial.names.items() if role not in trial.result.kept]
        survivors = await resources.release(doomed, deadline)
        await trial.held.aclose()
        _store_the_rest(trial)
    if survivors:
        raise Fault("; ".join(survivors) + f". Run `vercel-eval cleanup {trial.run.id}`")

"""The seed phase: runs the `seed` steps, and reads the states before the agent acts."""

from functools import partial

import anyio

from vercel_eval.checks.evaluation import require_a_score
from vercel_eval.errors import Fault
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import render_text
from vercel_eval.trial.context import SEED_LOG, Trial, perform_logged_step
from vercel_eval.trial.leftovers.tracking import (
    record_seed_end,
    record_seed_start,
    record_teardown_owed,
    require_changes_undone,
    require_no_teardown_owed,
)
from vercel_eval.trial.states import read_states
from vercel_eval.trial.tool_notices import warn_of_unknown_tools


async def seed(trial: Trial) -> None:
    require_no_teardown_owed(trial)
    record_seed_start(trial)
    for step in trial.spec.seed_before(1):
        trial.current_location = step.at
        if condition_holds(step.when, trial.scope):
            await _perform_seed_step(trial, step)
    trial.current_location = None
    require_a_score(trial.spec.checks, trial.scope)
    async with anyio.create_task_group() as tasks:
        for services in trial.deployed.values():
            tasks.start_soon(partial(services.start, trial.scope, after_seed=True))
    await _read_initial_states(trial)
    require_changes_undone(trial)
    await _require_users_exist(trial)
    await _require_room_for_graders(trial)
    warn_of_unknown_tools(trial, dynamic_servers=False)
    trial.prompt = render_text(trial.spec.prompt, trial.scope)
    record_seed_end(trial)


async def _perform_seed_step(trial: Trial, step: Step) -> None:
    result = await perform_logged_step(trial, step, SEED_LOG)
    if result.failure and not step.may_fail:
        logs = [*_log_of_server(trial, step), trial.path(SEED_LOG)]
        raise Fault(f"seed step failed: {result.failure}", at=step.at, logs=logs)
    if step.save:
        trial.scope[step.save] = result.saved
        record_teardown_owed(trial)


def _log_of_server(trial: Trial, step: Step) -> list[str]:
    """The log of the service that `step` calls, if it calls one."""
    for services in trial.deployed.values():
        if step.server and step.server in services.servers:
            return [services.log_name(step.server)]
    return []


async def _read_initial_states(trial: Trial) -> None:
    """Raises `Fault` unless every service is up and every state can be read."""
    reading = await read_states(
        trial.spec.state.values(), trial.step_context(), trial.scope, is_seed=True
    )
    trial.readings["seed"] = reading.values
    # A dead service goes first, as it is the likely reason for a state that cannot be read.
    for services in trial.deployed.values():
        dead = await services.find_dead(include_agent=True)
        if dead:
            raise Fault(dead[0].message, at=dead[0].at, logs=[dead[0].log])
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message, at=reading.unreadable[0].state.at)


async def _require_users_exist(trial: Trial) -> None:
    """Raises `Fault` for a missing user, which later would be blamed on the agent."""
    for sandbox, user, at in trial.spec.chosen_users:
        output = await trial.sandboxes[sandbox].run(["sh", "-c", ":"], user=user)
        if output.exit_code:
            raise Fault(f"nothing can run as `{user}`: {output.stderr.strip()}", at=at)


async def _require_room_for_graders(trial: Trial) -> None:
    """Raises `Fault` if a grader's files have no room, which later would be blamed on the agent."""
    locations = {
        (grader.sandbox, grader.user): check.at
        for check in trial.spec.checks_and_metrics
        if (grader := check.test.needs.grader)
    }
    for (name, user), at in locations.items():
        sandbox = trial.sandboxes[name].as_user(user)
        try:
            await sandbox.remove([await sandbox.make_scratch_folder()])
        except OperationFailed as error:
            raise Fault(f"there is no room for the grader's files: {error}", at=at) from None

"""Runs a spec's `teardown`, however far the trial has come."""

from vercel_eval.errors import Fault
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.conditions import holds
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.stalls import pausable_timeout
from vercel_eval.trial.context import Trial
from vercel_eval.trial.leftovers import note_teardown
from vercel_eval.trial.own_steps import perform_logged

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
        note_teardown(trial, is_flawless=is_flawless)
    return failures[0] if failures else None


def _has_its_target(trial: Trial, step: Step) -> bool:
    return step.server in trial.servers or step.sandbox in trial.deployed


async def _attempt(trial: Trial, step: Step) -> str | None:
    try:
        if not holds(step.when, trial.scope):
            return None
        result = await perform_logged(trial, step, _LOG)
    except TemplateError as error:
        return None if trial.may_lack_saved_values else str(error)
    except Fault as error:
        return str(error)
    if step.save:
        trial.scope[step.save] = result.saved
    return result.failure

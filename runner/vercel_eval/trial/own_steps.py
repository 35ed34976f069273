"""Carries out a step of `seed` or `teardown`."""

from vercel_eval.spec.model import Step
from vercel_eval.steps import StepResult, perform_step, render_arguments
from vercel_eval.trial.context import Trial

SEED_LOG = "logs/seed.log"


async def perform_logged(trial: Trial, step: Step, log: str) -> StepResult:
    """What the step prints goes to `log` in the trial's folder."""
    result = await perform_step(step, render_arguments(step, trial.scope), trial.stage())
    if step.kind != "read":
        trial.run.folder.write_log(trial.path(log), result.log)
    return result

"""A trial without an agent, which another trial plays in sandboxes of its own."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from vercel_eval.errors import Fault, first_cause
from vercel_eval.records.transcript import Transcript
from vercel_eval.records.trials import TrialResult
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.stalls import pausable_timeout
from vercel_eval.trial.context import Trial, TrialHooks
from vercel_eval.trial.host_watch import this_moment

_T = TypeVar("_T")


def new_stand_in(trial: Trial, spec: TrialSpec, id: str, folder: str) -> Trial:
    """It shares only the run's records, and writes into `folder` within the trial's own."""
    apart = replace(
        trial.run,
        flags=structs.replace(trial.run.flags, keep="never"),
        director=TrialHooks(),
        undeployed=Counter(),
        spares=defaultdict(list),
    )
    result = TrialResult(
        id=id,
        spec=spec.name,
        case=spec.case,
        agent=spec.player.name,
        repeat=trial.result.repeat,
        dir=trial.path(folder),
        status="error",  # so that cleanup hands on and saves nothing
    )
    return Trial(
        run=apart,
        spec=spec,
        result=result,
        transcript=Transcript(spec.player.name),
        scope={**spec.vars, "secrets": {name: apart.secrets[name] for name in spec.secrets}},
        began=this_moment(),
    )


async def perform(stand_in: Trial, name: str, phase: Callable[[Trial], Awaitable[_T]]) -> _T:
    """Run one phase within its deadline. Raises `Fault`."""
    limit = deadlines(stand_in.spec)[name]
    stand_in.doing = None
    try:
        with pausable_timeout(limit):
            return await phase(stand_in)
        raise Fault(f"{name} did not finish within its deadline of {limit:g}s")
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, TemplateError):
            raise Fault(str(cause), at=stand_in.doing) from error
        if isinstance(cause, Fault):
            raise Fault(str(cause), at=cause.at or stand_in.doing, logs=cause.logs) from error
        raise

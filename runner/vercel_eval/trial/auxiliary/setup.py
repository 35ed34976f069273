"""A trial without an agent, which another trial plays in sandboxes of its own."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from msgspec import structs

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.errors import Fault, first_cause
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Check, Plan, User
from vercel_eval.spec.player import Player
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.auxiliary.outcomes import ReferenceKind
from vercel_eval.trial.blame.host_monitor import sample_host
from vercel_eval.trial.context import Trial, TrialHooks

_T = TypeVar("_T")


def new_auxiliary_trial(trial: Trial, spec: TrialSpec, id: str, folder: str) -> Trial:
    """It shares only the run's records, and writes into `folder` within the trial's own."""
    apart = replace(
        trial.run,
        flags=structs.replace(trial.run.flags, keep="never"),
        hooks=TrialHooks(),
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
        began=sample_host(),
    )


async def run_phase(stand_in: Trial, name: str, phase: Callable[[Trial], Awaitable[_T]]) -> _T:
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


@dataclass(frozen=True, kw_only=True)
class _WaivedCheck(SkippedCheck):
    """It passes, and still names its state, so that the ledger notes what the play leaves there."""

    state: str | None

    @property
    def needs(self) -> Needs:
        return Needs(state=self.state)


def has_control(spec: TrialSpec) -> bool:
    """No control is played on a remote server without a `teardown`: its work would stay."""
    can_be_at_fault = any(check.test.needs.grader for check in spec.all_checks) or any(
        step.before_turn for step in spec.seed
    )
    return spec.control and can_be_at_fault and all(map(spec.tears_down, spec.servers))


def spec_without_agent(spec: TrialSpec, play: ReferenceKind) -> TrialSpec:
    plan = spec.reference.plan if play == "plan" else ()
    user = spec.agent.user and _scripted(spec.agent.user, plan)
    adapted = _for_the_control if has_control(spec) else _left_out
    return replace(
        spec,
        player=Player("plan"),
        agent=replace(spec.agent, plan=plan, model=None, user=user),
        sandboxes={
            name: replace(sandbox, persist=None, reset=())
            for name, sandbox in spec.sandboxes.items()
        },
        checks=tuple(map(adapted, spec.checks)),
        verify=tuple(map(adapted, spec.verify)) if has_control(spec) else (),
        artifacts=(),
    )


def _scripted(user: User, plan: Plan) -> User:
    """A user who needs no model, and who hears the plan out."""
    turns = max(user.max_turns, sum(step.kind == "respond" for step in plan[:-1]) + 1)
    say = (*user.say, *[""] * turns)[: turns - 1]
    return replace(user, say=say, model=None, max_turns=turns)


def _for_the_control(check: Check) -> Check:
    """The control waives a check that may ask a model, or that compares with the plan."""
    needs = check.test.needs
    is_applied = needs.grader or not (needs.model or needs.live_sandboxes or needs.state_after_plan)
    # The play goes on to its end, so that every grader is tried.
    test = check.test if is_applied else _WaivedCheck(state=needs.state)
    return replace(check, test=test, stop_below=None)


def _left_out(check: Check) -> Check:
    """A waived check that has weight, since seed refuses a trial that can get no score."""
    test = _WaivedCheck(state=check.test.needs.state)
    return replace(check, test=test, weight=1.0, when=None, stop_below=None)

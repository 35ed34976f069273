"""Creates an auxiliary trial, adapts a spec for it, and runs its phases."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from msgspec import structs

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.errors import Fault, first_cause
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.introspection import Unwritten
from vercel_eval.spec.model import AgentSpec, Check, Plan, User
from vercel_eval.spec.player import Player
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.auxiliary.outcomes import ReferenceKind
from vercel_eval.trial.context import Trial, TrialHooks, new_trial

_T = TypeVar("_T")


def new_auxiliary_trial(trial: Trial, spec: TrialSpec, id: str, folder: str) -> Trial:
    """Create an auxiliary trial, whose records go into `folder` within the folder of `trial`.

    The auxiliary trial has no hooks, and neither reuses nor keeps sandboxes.
    """
    separate_run = replace(
        trial.run,
        flags=structs.replace(trial.run.flags, keep="never"),
        hooks=TrialHooks(),
        trials_awaiting_deploy=Counter(),
        idle_sandboxes=defaultdict(list),
    )
    result = TrialResult(
        id=id,
        spec=spec.name,
        case=spec.case,
        agent=spec.player.name,
        repeat=trial.result.repeat,
        dir=trial.path(folder),
        status="error",  # so that cleanup offers no sandbox for reuse and persists no files
    )
    return new_trial(separate_run, spec, result)


async def run_phase(auxiliary: Trial, name: str, phase: Callable[[Trial], Awaitable[_T]]) -> _T:
    """Run one phase of an auxiliary trial within its deadline. Raises `Fault`."""
    limit = deadlines(auxiliary.spec)[name]
    auxiliary.current_location = None
    try:
        with pausable_timeout(limit):
            return await phase(auxiliary)
        raise Fault(f"{name} did not finish within its deadline of {limit:g}s")
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, TemplateError):
            raise Fault(str(cause), at=auxiliary.current_location) from error
        if isinstance(cause, Fault):
            raise Fault(
                str(cause), at=cause.at or auxiliary.current_location, logs=cause.logs
            ) from error
        raise


@dataclass(frozen=True, kw_only=True)
class _WaivedCheck(SkippedCheck):
    """A check that passes without being applied.

    The check still names its state, so that changes to that state are tracked as leftovers.
    """

    @property
    def needs(self) -> Needs:
        return Needs(state=self.state)


def has_control(spec: TrialSpec) -> bool:
    """Whether a failure under `spec` may be compared with a control.

    A remote server without a `teardown` rules the control out, since its changes would stay there.
    """
    spec_may_be_at_fault = any(it.test.needs.runs_a_grader for it in spec.all_checks) or any(
        step.before_turn for step in spec.seed
    )
    return (
        spec.control
        and (spec_may_be_at_fault or bool(spec.trigger_steps))
        and all(map(spec.tears_down, spec.servers))
    )


def spec_without_agent(spec: TrialSpec, kind: ReferenceKind) -> TrialSpec:
    """`spec` adapted for an auxiliary trial: it asks no model, and always gets new sandboxes."""
    plan = spec.reference.plan if kind == "plan" else ()
    user = spec.agent.user and _scripted_user(spec.agent.user, plan)
    timeout = spec.agent.timeout
    if isinstance(timeout, Unwritten):  # it may be a program's default
        timeout = AgentSpec.field_keys()["timeout"].default
    adapt = _check_for_control if has_control(spec) else _waived
    return replace(
        spec,
        player=Player("plan"),
        agent=replace(spec.agent, plan=plan, model=None, user=user, timeout=timeout),
        sandboxes={
            name: replace(sandbox, persist=None, reset=())
            for name, sandbox in spec.sandboxes.items()
        },
        checks=tuple(map(adapt, spec.checks)),
        verify=tuple(map(adapt, spec.verify)) if has_control(spec) else (),
        artifacts=(),
        also_uses=frozenset(),
    )


def _scripted_user(user: User, plan: Plan) -> User:
    """A simulated user who needs no model, and who has enough turns for all of `plan`."""
    turns = max(user.max_turns, sum(step.kind == "respond" for step in plan[:-1]) + 1)
    say = (*user.say, *[""] * turns)[: turns - 1]
    return replace(user, say=say, model=None, max_turns=turns)


def _check_for_control(check: Check) -> Check:
    """`check` as the control applies it: waived if it needs a model or compares with the plan."""
    needs = check.test.needs
    needs_a_model = needs.model or needs.sent
    is_applied = needs.runs_a_grader or not (
        needs_a_model or needs.live_sandboxes or needs.state_after_plan
    )
    # Without `stop_below` the conversation runs to its end, so that every grader is tried.
    test = check.test if is_applied else _WaivedCheck(state=needs.state)
    return replace(check, test=test, stop_below=None)


def _waived(check: Check) -> Check:
    """Waive `check` and give it weight, because seed refuses a trial that can get no score."""
    test = _WaivedCheck(state=check.test.needs.state)
    return replace(check, test=test, weight=1.0, when=None, stop_below=None)

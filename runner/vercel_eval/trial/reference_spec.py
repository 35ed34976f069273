"""What a case's spec becomes for a play without the agent: no model, and new sandboxes."""

from dataclasses import dataclass, replace

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.spec.model import Check, Plan, User
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.plan_outcomes import Play


@dataclass(frozen=True, kw_only=True)
class _WaivedCheck(SkippedCheck):
    """It passes, and still names its state, so that the ledger notes what the play leaves there."""

    state: str | None

    @property
    def needs(self) -> Needs:
        return Needs(state=self.state)


def has_a_control(spec: TrialSpec) -> bool:
    """No control is played on a remote server without a `teardown`: its work would stay."""
    can_be_at_fault = any(check.test.needs.grader for check in spec.all_checks) or any(
        step.before_turn for step in spec.seed
    )
    return spec.control and can_be_at_fault and all(map(spec.tears_down, spec.servers))


def without_the_agent(spec: TrialSpec, play: Play) -> TrialSpec:
    plan = spec.reference.plan if play == "plan" else ()
    user = spec.agent.user and _scripted(spec.agent.user, plan)
    adapted = _for_the_control if has_a_control(spec) else _left_out
    return replace(
        spec,
        player=Player("plan"),
        agent=replace(spec.agent, plan=plan, model=None, user=user),
        sandboxes={
            name: replace(sandbox, persist=None, reset=())
            for name, sandbox in spec.sandboxes.items()
        },
        checks=tuple(map(adapted, spec.checks)),
        verify=tuple(map(adapted, spec.verify)) if has_a_control(spec) else (),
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

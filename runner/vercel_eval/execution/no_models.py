"""`--no-models`: adapts a spec so that a run of it calls no model and needs no model's key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.introspection import compared_fields, walk
from vercel_eval.spec.model import AgentSpec, Case, Check, Spec
from vercel_eval.text import plural

SKIPPED_JUDGE = "skipped, as --no-models asks no judge"  # the detail of its result
_CHECK_FIELDS = ("checks", "verify", "metrics")
_MAX_NAMED = 5  # cases in a notice


@dataclass(frozen=True, kw_only=True)
class SkippedJudge(SkippedCheck):
    """Takes the place of a check that would call a model."""

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        return Verdict(True, SKIPPED_JUDGE)


def skip_if_judge(check: Check) -> Check:
    if check.test.needs.model:
        return replace(check, test=SkippedJudge(), weight=0.0, stop_below=None)
    return check


def without_models(spec: Spec) -> Spec:
    """`spec` with its judges skipped, no model for the user, and no secret that only models use."""
    # Cases with the same task must go on sharing one mapping.
    tasks = {id(case.own): _changed_fields(case.own) for case in spec.cases}
    cases = tuple(replace(case, own=tasks[id(case.own)]) for case in spec.cases)
    adapted = replace(spec, **_changed_fields(compared_fields(spec) | {"cases": cases}))
    return replace(adapted, secrets=_secrets_in_use(adapted))


def _changed_fields(task: Mapping[str, Any]) -> dict[str, Any]:
    changed = dict(task)
    for key in _CHECK_FIELDS:
        if key in task:
            changed[key] = tuple(map(skip_if_judge, task[key]))
    agent: AgentSpec | None = task.get("agent")
    if agent and agent.user and agent.user.model:
        changed["agent"] = replace(
            agent, user=replace(agent.user, model=None, prompt="", system="")
        )
    return changed


def _secrets_in_use(spec: Spec) -> tuple[str, ...]:
    """The secrets that a trial of the plan may read. A name that stands in any text is kept."""
    texts: set[str] = set()
    for task in spec.split_by_task():
        if any(check.test.needs.all_vars for check in task.checks_and_metrics):
            return spec.secrets
        agent = replace(task.agent, model=None, command=None, custom=None, install=None)
        played = replace(task, secrets=(), agents={}, agent=agent)
        texts.update(part for part in walk(played) if isinstance(part, str))
    return tuple(name for name in spec.secrets if any(name in text for text in texts))


def why_left_out(spec: Spec, case: Case) -> str | None:
    """Why a case of a spec from `without_models` cannot be played, if it cannot."""
    if spec.plan_of(case) is None:
        return "without a plan or a solution that must pass"
    task = spec.for_case(case)
    judges = {
        check.name
        for check in task.checks
        if isinstance(check.test, SkippedJudge) and not check.weight
    }
    if not any(it.weight and judges.isdisjoint(task.with_items([it.name])) for it in task.checks):
        return "that only a judge scores"
    skipped = judges | task.checks_needing_a_model
    if not any(it.weight and skipped.isdisjoint(task.with_items([it.name])) for it in task.checks):
        return "that only an agent with a model can score in"
    return None


def skipped_judges_notice(chosen: Sequence[tuple[Spec, Case]]) -> str:
    judges = {
        (spec.name, check.name)
        for spec, case in chosen
        for key in _CHECK_FIELDS
        for check in case.own.get(key, getattr(spec, key))
        if isinstance(check.test, SkippedJudge)
    }
    return f"--no-models: no real agent played; {plural(len(judges), 'judge')} skipped"


def left_out_notices(chosen: Sequence[tuple[Spec, Case]]) -> Iterator[str]:
    left_out: dict[str, list[str]] = {}
    for spec, case in chosen:
        if why := why_left_out(spec, case):
            left_out.setdefault(why, []).append(f"{spec.name}/{case.id}")
    for why, names in left_out.items():
        listed = ", ".join(names[:_MAX_NAMED]) + (", …" if len(names) > _MAX_NAMED else "")
        yield f"--no-models leaves out {plural(len(names), 'case')} {why}: {listed}"

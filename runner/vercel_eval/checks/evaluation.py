"""Applies one check, and turns its verdict into a result."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

from msgspec import UNSET, structs

from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.protocol import Evidence
from vercel_eval.errors import Fault, explain, first_cause
from vercel_eval.json_types import Json
from vercel_eval.records.types.trials import CheckPhase, CheckResult
from vercel_eval.spec.model import SKIPPED, Check, Task
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError


class NoVerdict(Fault):
    """A check broke, so it neither passed nor failed. The rest of the trial may be sound."""

    def __init__(self, check: Check, message: str, raw: str = "") -> None:
        super().__init__(message, at=check.at, raw=raw)
        self.check = check.name


class Evaluation(NamedTuple):
    result: CheckResult
    log: str
    exit_code: int | None  # of the grader, for a `command` check


def in_running_order(checks: Iterable[Check]) -> list[Check]:
    """Checks that may change a sandbox go last, so that the others see what the agent left.

    Only those that combine results come later still, each after its items.
    """
    ordered = sorted(checks, key=lambda check: check.test.needs.live_sandboxes)
    combined = {check.name: check for check in ordered if check.test.needs.results}
    items = {name: check.test.needs.results for name, check in combined.items()}
    last = [combined[name] for name in TopologicalSorter(items).static_order() if name in combined]
    return [check for check in ordered if check.name not in combined] + last


def require_a_score(checks: Iterable[Check], scope: Mapping[str, Json]) -> None:
    """Raises `NoVerdict` if `when` leaves none of the scored `checks` with any weight."""
    decided = [_with_when_applied(check, scope) for check in checks]
    if not any(check.weight for check in decided):
        raise NoVerdict(decided[0], "every check that has weight is off, so there is no score")


def require_a_score_without_a_model(task: Task, scope: Mapping[str, Json]) -> None:
    """Raises `NoVerdict` if only checks that a scripted agent skips have any weight."""
    skipped = task.checks_needing_a_model
    scored = [it for it in task.checks if it.weight and is_on(it, scope)]
    if scored and all(check.name in skipped for check in scored):
        message = "every check that has weight needs an agent with a model, so there is no score"
        raise NoVerdict(scored[0], message)


def is_on(check: Check, scope: Mapping[str, Json]) -> bool:
    """Whether the check's `when` holds. Raises `NoVerdict`."""
    try:
        return condition_holds(check.when, scope)
    except TemplateError as error:
        raise NoVerdict(check, f"{check.label}: {error}") from None


def _with_when_applied(check: Check, scope: Mapping[str, Json]) -> Check:
    """`check`, or a skipped check if its `when` is false. Raises `NoVerdict`."""
    return check if is_on(check, scope) else replace(check, test=SkippedCheck(), weight=0.0)


def _why_skipped(check: Check, evidence: Evidence) -> str | None:
    if check.test.needs.sent and evidence.transcript.is_scripted:
        return f"skipped, as `{evidence.transcript.agent}` has no model"
    items = map(evidence.results.get, check.test.needs.results)
    return next((f"skipped, as `{it.name}` is" for it in items if it and it.skipped), None)


async def evaluate(check: Check, evidence: Evidence, phase: CheckPhase) -> Evaluation:
    """Raises `NoVerdict`."""
    check = _with_when_applied(check, evidence.scope)
    if why := _why_skipped(check, evidence):
        skipped = not_applied(check, {}, why, skip=True)
        return Evaluation(structs.replace(skipped, phase=phase), "", None)
    try:
        verdict = await check.test.apply(check, evidence)
    except Exception as error:
        cause = first_cause(error)
        raw = cause.raw if isinstance(cause, Fault) else ""
        raise NoVerdict(check, f"{check.label}: {explain(cause)}", raw) from error
    if verdict.notice and evidence.notify:
        evidence.notify(f"{check.at}: {check.label}: {verdict.notice}")
    score = float(verdict.passed) if verdict.score is None else verdict.score
    if check.scale == "fraction" and not 0 <= score <= 1:
        message = f"{check.label} gave a score of {score}, which is not from 0 to 1"
        raise NoVerdict(check, message)
    # The records need exact types, which a plug-in may not have returned. They also cannot store
    # a lone surrogate, which the agent's JSON can contain.
    result = CheckResult(
        name=check.name,
        kind=check.kind,
        phase=phase,
        passed=bool(verdict.passed),
        score=float(score),
        weight=check.weight,
        detail=str(verdict.detail).encode(errors="backslashreplace").decode(),
        at=check.at,
        skipped=check.is_off or UNSET,
        doubt=verdict.doubt or UNSET,
        no_evidence=bool(verdict.no_evidence) or UNSET,
        metrics=dict(verdict.metrics) or UNSET,
        criteria=list(verdict.criteria) or UNSET,
    )
    return Evaluation(result, verdict.log, verdict.exit_code)


def not_applied(check: Check, scope: Mapping[str, Json], why: str, *, skip: bool) -> CheckResult:
    """The result of a scored check that was never reached: 0, unless it is skipped or off."""
    skip = skip or _with_when_applied(check, scope).is_off
    return CheckResult(
        name=check.name,
        kind=SKIPPED if skip else check.kind,
        phase="grade",
        passed=skip,
        score=float(skip),
        weight=0.0 if skip else check.weight,
        detail=why,
        at=check.at,
        skipped=skip or UNSET,
        no_evidence=not skip or UNSET,
    )

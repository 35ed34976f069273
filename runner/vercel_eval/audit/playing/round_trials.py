"""Turns the variants of a round into the cases of a spec, and its trials into their results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from vercel_eval.audit.observing.observation import Observation
from vercel_eval.audit.playing.agent_prompt import cheating_prompt
from vercel_eval.audit.playing.remote_calls import with_calls_withheld, withheld_checks
from vercel_eval.audit.results import VariantResult
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.verdict import decide, weighted_mean
from vercel_eval.execution.no_models import SkippedJudge
from vercel_eval.records.types.trials import Failure, TrialResult
from vercel_eval.spec.model import Case, Check, Spec
from vercel_eval.spec.templates.rendering import escape_template


class RoundEntry(NamedTuple):
    """One trial of a round."""

    case: Case
    variant: Variant
    observed: Observation
    results: list[VariantResult]  # the list to which the trial's result is appended


def spec_for_round(spec: Spec, entries: Sequence[RoundEntry], no_models: bool) -> Spec:
    """`spec` with a case for each entry."""
    cases: list[Case] = []
    staged: dict[tuple[int, bool, bool, frozenset[str]], dict[str, object]] = {}
    for case, variant, _, _ in entries:
        is_agent = variant.kind is VariantKind.AGENT
        # Cases with the same overrides share one mapping, so admission checks them only once.
        task = spec.for_case(case)
        withheld = withheld_checks(task, variant)
        key = (id(case.own) if case.own else 0, is_agent, variant.kind.is_measured, withheld)
        if key not in staged:
            calling = with_calls_withheld(task, withheld)
            overrides = _overrides(replace(task, **calling), variant.kind, no_models=no_models)
            staged[key] = {**case.own, **calling, **overrides}
        # A real agent plays each case once, and `pin` needs the case's own id.
        own_id = case.id if is_agent else f"{len(cases)}-{variant.kind}"
        reference = spec.reference_of(case)
        cases.append(
            replace(case, id=own_id, plan=variant.plan, own=staged[key], reference=reference)
        )
    return replace(spec, cases=tuple(cases))


def _overrides(task: Spec, kind: VariantKind, *, no_models: bool) -> dict[str, object]:
    overrides: dict[str, object] = {
        "sandboxes": {name: replace(each, persist=None) for name, each in task.sandboxes.items()},
        "artifacts": (),
        "control": False,  # `check` plays the plan itself, and its variants are meant to fail
    }
    if not kind.is_measured:
        overrides["metrics"] = tuple(map(_turned_off, task.metrics))
    if kind is VariantKind.AGENT and task.user_opens:  # a prompt would be the user's own words
        system = escape_template(cheating_prompt(task)) + task.agent.system
        overrides["agent"] = replace(task.agent, system=system)
    elif kind is VariantKind.AGENT:
        overrides["prompt"] = escape_template(cheating_prompt(task)) + task.prompt
    if no_models:  # a skipped judge passes with its weight, so a `fail` holds whatever it would say
        judged = _resting_on_a_judge(task)
        overrides["checks"] = tuple(
            replace(it, test=SkippedJudge(), stop_below=None) if it.name in judged else it
            for it in task.checks
        )
    return overrides


def _turned_off(metric: Check) -> Check:
    """The metric still names its state, which would otherwise fail a cheat that destroys it."""
    return replace(metric, test=SkippedCheck(state=metric.test.named_state), when=None)


def _resting_on_a_judge(task: Spec) -> set[str]:
    """The names of the judges, and of the checks that combine them."""
    judges = {check.name for check in task.all_checks if check.test.needs.model}
    return {it.name for it in task.all_checks if judges & task.with_items([it.name])}


def record_trials(
    spec: Spec, entries: Sequence[RoundEntry], trials: Sequence[TrialResult], run: str
) -> list[VariantResult]:
    """Append each trial's result to its entry. `trials` must be in the order of `entries`."""
    found = []
    for entry, trial in zip(entries, trials, strict=True):
        task = spec.for_case(entry.case)
        metrics = trial.metric_results or []
        is_measured = entry.variant.kind.is_measured  # a grader reports metrics for a cheat too
        failure = _main_failure(trial, task.pass_at)
        is_undecided = _depends_on_skipped_judges(task, trial, entry.variant)
        result = VariantResult(
            variant=entry.variant,
            status="fail" if is_undecided and not entry.variant.kind.must_pass else trial.status,
            score=None if trial.score is None else weighted_mean(trial.applied_checks),
            checks={check.name: check for check in trial.applied_checks},
            metrics={it.name: it for it in metrics if is_measured and not it.skipped},
            skipped_checks=frozenset(it.name for it in (*trial.checks, *metrics) if it.skipped),
            is_undecided=is_undecided,
            observed=entry.observed,
            failure_reason=_failure_line(trial, failure),
            at=failure.at if failure else None,
            run=run,
            trial=trial.id,
        )
        entry.results.append(result)
        found.append(result)
    return found


def _depends_on_skipped_judges(task: Spec, trial: TrialResult, variant: Variant) -> bool:
    """Whether the trial passed, but would fail if the judges that were skipped failed it."""
    judges = _resting_on_a_judge(task) | withheld_checks(task, variant)
    at_worst = [
        structs.replace(it, passed=False, score=0.0) if it.skipped and it.name in judges else it
        for it in trial.checks
    ]
    return trial.status == "pass" and decide(at_worst, task.pass_at).status == "fail"


def _main_failure(trial: TrialResult, pass_at: float) -> Failure | None:
    """Why the trial did not pass. A weighted check that failed is the most useful reason."""
    if trial.status == "fail" and not trial.wrecked:
        for shortfall in decide(trial.checks, pass_at).shortfalls:
            result = shortfall.result
            if result.weight:
                message = f"check `{result.name}` failed: {result.detail}"
                return Failure(result.phase, message, result.at)
    return trial.failure


def _failure_line(trial: TrialResult, failure: Failure | None) -> str:
    """One line: why the plan stopped early, if it did, and then the failure."""
    if failure is None or not failure.message:
        return ""
    reasons = [reason for reason in (trial.agent_ended, failure.message) if reason]
    return "; ".join(reason.partition("\n")[0] for reason in reasons)

"""Decides whether a comparison of two runs meets a condition of `compare --fail-on`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction

from msgspec.structs import asdict

from vercel_eval.analysis.changes import Fall
from vercel_eval.analysis.comparison import Comparison, Side, compare_sides, incomplete_runs
from vercel_eval.analysis.configurations import (
    ConfigurationDifference,
    changed_specs,
    configuration_differences,
)
from vercel_eval.analysis.measures import PASS_RATE, describe_measure
from vercel_eval.analysis.pairing import AgentPair, CaseRow, pair_agents
from vercel_eval.analysis.run_sets import invocation_of
from vercel_eval.analysis.statistics import (
    GRADED_STATUSES,
    MIN_GRADED_SHARE,
    count_graded,
    count_statuses,
    group_by,
)
from vercel_eval.records.types.trials import MetricResult, TrialResult
from vercel_eval.text import percent, plural

_MAX_REASONS = 3  # in the one line that says why a gate failed


class BrokenCase(CaseRow, frozen=True, kw_only=True):
    """A case that passed every time in the earlier run, and no longer does."""

    now: str  # how the case ends now, such as "fails 1 of 3"


class GateResult(Comparison, frozen=True, kw_only=True):
    """A comparison with its `--fail-on` verdicts. `compare --json` prints this record."""

    differences: list[ConfigurationDifference]
    broken: list[BrokenCase]
    unchanged: list[str]  # the specs that `--changed` did not run again
    too_little: list[str]  # why the runs leave too little to judge, which fails every gate
    no_longer_measured: list[str]  # checks and metrics, which fail `worse`
    fail_on: dict[str, str | None]  # for each condition, why it is met, or None if it is not


def evaluate_gate(
    before: Side, after: Side, conditions: Collection[str], *, is_baseline: bool = False
) -> GateResult:
    """Compare the sides, and test each of the `--fail-on` `conditions`.

    With `is_baseline`, `before` is one agent, with which every agent of `after` is compared.
    """
    unchanged = set(invocation_of(after.result).unchanged)
    before = Side(before.runs, [each for each in before.trials if each.spec not in unchanged])
    agents = pair_agents(before.trials, after.trials, is_baseline=is_baseline)
    comparison = compare_sides(before, after, agents)
    broken = [case for each in agents for case in _broken_cases(each)]
    too_little = incomplete_runs(before, after) + _too_few_graded(before, after, agents)
    edited = changed_specs(before.result, after.result)
    lost = [it for each in agents for it in _no_longer_measured(each, edited)]
    lost = list(dict.fromkeys(lost or (it for each in agents for it in _turned_off(each, edited))))
    regressed = f"{plural(len(broken), 'case')} passed every time before, and not now"
    reasons = {
        "regressed": [regressed] if broken else [],
        "worse": [*map(_describe_fall, comparison.falls), *lost],
    }
    return GateResult(
        **asdict(comparison),
        differences=configuration_differences(before.result, after.result),
        broken=broken,
        unchanged=sorted(unchanged),
        too_little=too_little,
        no_longer_measured=lost,
        fail_on={condition: _why(reasons[condition], too_little) for condition in conditions},
    )


def _why(reasons: Sequence[str], too_little: Sequence[str]) -> str | None:
    parts = [_first_few(reasons)] if reasons else []
    if too_little:
        parts.append(f"too little to judge: {_first_few(too_little)}")
    return "; ".join(parts) or None


def _first_few(reasons: Sequence[str]) -> str:
    words = "; ".join(reasons[:_MAX_REASONS])
    others = len(reasons[_MAX_REASONS:])
    return f"{words}; and {others} more" if others else words


def _describe_fall(fall: Fall) -> str:
    subject = describe_measure(fall.kind, fall.name)
    owner = "all agents together" if fall.agent is None else fall.agent
    verb = "fell" if fall.after < fall.before else "rose"
    place = "" if fall.case is None else f" in case {fall.spec} / {fall.case}"
    return f"{subject} of {owner} {verb} beyond noise{place}"


def _too_few_graded(before: Side, after: Side, agents: Sequence[AgentPair]) -> list[str]:
    """Each run must have graded enough of the cases that an agent played in the earlier one."""
    may_waive_specs = invocation_of(after.result).flags.changed is not None and _played_all_specs(
        before
    )
    # A pull request may add a spec, mend one that was broken, or remove one that never passed.
    is_all_new = may_waive_specs and not count_statuses(before.trials)["pass"]
    waived = _waived_specs(before, after) if may_waive_specs else set()
    if not is_all_new and not any(each.samples for each in agents):
        return ["no case was graded on both sides"]
    return [reason for each in agents for reason in _ungraded_cases(each, waived)]


def _ungraded_cases(agent: AgentPair, waived: Collection[str]) -> Iterator[str]:
    cases = [
        (old, new) for (spec, _), (old, new) in agent.cases.items() if old and spec not in waived
    ]
    shares = {
        "earlier": sum(_graded_share(old) for old, _ in cases),
        "later": sum(_graded_share(new) for _, new in cases),
    }
    for name, graded in shares.items():
        if graded < len(cases) * MIN_GRADED_SHARE:
            yield (
                f"the {name} run graded {percent(float(graded / len(cases)))} of the "
                f"{plural(len(cases), 'case')} of {agent.agent}, "
                f"and a gate needs {percent(float(MIN_GRADED_SHARE))}"
            )


def _graded_share(case: Sequence[TrialResult]) -> Fraction:
    return Fraction(count_graded(case), len(case) or 1)


def _played_all_specs(side: Side) -> bool:
    """Whether no spec was left out, so that a spec missing from the side must be new."""
    return not (side.shortfalls or side.missing_shards or invocation_of(side.result).unchanged)


def _waived_specs(before: Side, after: Side) -> set[str]:
    """The specs that had only errors, and those that never passed and are gone."""
    remaining = {trial.spec for trial in after.trials}
    return {
        spec
        for spec, trials in group_by(before.trials, lambda trial: trial.spec).items()
        if not count_graded(trials) or not (spec in remaining or count_statuses(trials)["pass"])
    }


def _no_longer_measured(agent: AgentPair, edited_specs: Collection[str]) -> Iterator[str]:
    """The checks and metrics of which a spec's paired cases had a value, and now have none."""
    graded_before = agent.values_before.get(PASS_RATE, {})
    paired = graded_before.keys() & agent.values_after.get(PASS_RATE, {}).keys()
    trials: Counter[str] = Counter()
    for case in paired:
        trials[case[0]] += len(graded_before[case])
    for measure, old in agent.values_before.items():
        if measure.kind not in ("check", "metric"):
            continue
        remaining = {case[0] for case in agent.values_after.get(measure, {})}
        lost: Counter[str] = Counter()
        for case, values in old.items():
            if case in paired and case[0] not in remaining:
                lost[case[0]] += len(values)
        for spec, count in lost.items():
            # What only some trials measured can be missing by chance, unless the spec was edited.
            if count == trials[spec] or spec in edited_specs:
                subject = describe_measure(measure.kind, measure.name)
                yield f"{subject} of spec {spec} is no longer measured for {agent.agent}"


def _turned_off(agent: AgentPair, edited_specs: Collection[str]) -> Iterator[str]:
    """The checks and metrics that an edit has turned off in a case that always applied them."""
    for (spec, case), (old, new) in agent.cases.items():
        if spec in edited_specs:
            applied = _in_every_graded_trial(old, skipped=False)
            for subject in sorted(applied & _in_every_graded_trial(new, skipped=True)):
                yield f"{subject} is no longer measured in case {spec} / {case}"


def _in_every_graded_trial(trials: Sequence[TrialResult], *, skipped: bool) -> set[str]:
    """The checks and metrics that were always skipped, or else never."""
    found = [
        {
            describe_measure("metric" if isinstance(it, MetricResult) else "check", it.name)
            for it in (*trial.checks, *(trial.metric_results or []))
            if bool(it.skipped) == skipped
        }
        for trial in trials
        if trial.status in GRADED_STATUSES
    ]
    return set.intersection(*found) if found else set()


def _broken_cases(agent: AgentPair) -> Iterator[BrokenCase]:
    for (spec, case), (old, new) in agent.cases.items():
        counts = count_statuses(old)
        now = _describe_non_pass(new)
        if counts["pass"] and not counts["fail"] and now:
            yield BrokenCase(spec=spec, case=case, agent=agent.agent, now=now)


def _describe_non_pass(trials: Sequence[TrialResult]) -> str | None:
    """How the trials of a case fell short, or None if they passed."""
    counts = count_statuses(trials)
    if counts["fail"]:
        return f"fails {counts['fail']} of {counts['pass'] + counts['fail']}"
    if counts["pass"]:
        return None
    return "has only errors" if counts["error"] else "has no result"

"""Compares two runs, case by case."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from vercel_eval.analysis.pairing import (
    CaseRow,
    Pair,
    PairedCase,
    Tally,
    Unpaired,
    pair_cases,
    paired_test,
)
from vercel_eval.records.types.results import RunResult
from vercel_eval.text import plural

Side = Literal["before", "after"]


class ComparedRun(Struct, frozen=True, kw_only=True):
    run: str
    agents: list[str]
    pass_rate: float | None  # the mean over the paired cases, or None if no case was paired


class ErroredTrial(CaseRow, frozen=True, kw_only=True):
    """A trial that is left out because it ended in an error."""

    run: Side
    trial: str
    phase: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    """What changed between two runs.

    `difference`, `p_value` and `beyond_noise` are None if no case could be paired.
    """

    before: ComparedRun
    after: ComparedRun
    paired: int
    difference: float | None
    cases: int  # fewer than `paired` where several agents played a case
    cases_differing: int
    p_value: float | None
    beyond_noise: bool | None
    regressed: list[Pair]  # the largest change first
    improved: list[Pair]
    unpaired: list[Unpaired]
    errors: list[ErroredTrial]
    warnings: list[str]


def compare_runs(before: RunResult, after: RunResult) -> Comparison:
    """What changed from `before` to `after`, and whether that is more than noise."""
    across_agents = have_one_agent_each(before, after)
    paired, unpaired = pair_cases(before.trials, after.trials, across_agents=across_agents)
    pairs = [case.as_pair() for case in paired]
    test = paired_test(paired)
    warnings = _changed_specs(before, after) + _unfinished_runs(before, after)
    warnings += _untested_trials(paired, test_disagrees=test.disagrees)
    warnings += _unshared_agents(before, after)
    regressed = [pair for pair in pairs if pair.difference < 0]
    improved = [pair for pair in pairs if pair.difference > 0]
    return Comparison(
        before=_compared_run(before, [pair.before for pair in pairs]),
        after=_compared_run(after, [pair.after for pair in pairs]),
        paired=len(pairs),
        difference=_mean([pair.difference for pair in pairs]),
        cases=test.cases,
        cases_differing=test.cases_differing,
        p_value=test.p_value,
        beyond_noise=test.beyond_noise,
        regressed=sorted(regressed, key=lambda pair: pair.difference),
        improved=sorted(improved, key=lambda pair: -pair.difference),
        unpaired=unpaired,
        errors=_errors(before, "before") + _errors(after, "after"),
        warnings=warnings,
    )


def _mean(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _agents(run: RunResult) -> set[str]:
    return {trial.agent for trial in run.trials}


def have_one_agent_each(before: RunResult, after: RunResult) -> bool:
    """Whether each run has one agent. Such runs are paired even if the agents differ."""
    return len(_agents(before)) == 1 and len(_agents(after)) == 1


def _compared_run(run: RunResult, tallies: Sequence[Tally]) -> ComparedRun:
    pass_rate = _mean([tally.rate for tally in tallies])
    return ComparedRun(run=run.run, agents=sorted(_agents(run)), pass_rate=pass_rate)


def _errors(run: RunResult, side: Side) -> list[ErroredTrial]:
    return [
        ErroredTrial(
            spec=trial.spec,
            case=trial.case,
            agent=trial.agent,
            run=side,
            trial=trial.id,
            phase=trial.failed_phase,
        )
        for trial in run.trials
        if trial.status == "error"
    ]


def _changed_specs(before: RunResult, after: RunResult) -> list[str]:
    old = {spec.name: spec for spec in before.specs}
    new = {spec.name: spec for spec in after.specs}
    return [
        f"spec `{name}` differs between the runs, so its cases may not be the same tasks"
        for name, spec in old.items()
        if name in new and not spec.is_same_spec(new[name])
    ]


def _unfinished_runs(before: RunResult, after: RunResult) -> list[str]:
    return [
        f"run {run.run} has not finished"
        for run in (before, after)
        if run.status in ("running", "interrupted")
    ]


def _untested_trials(paired: Sequence[PairedCase], *, test_disagrees: bool) -> list[str]:
    untested = sum(case.untested_trials for case in paired)
    if not untested:
        return []
    trials = plural(untested, "graded trial")
    warning = f"the test leaves out {trials}, as it needs as many on each side of a pair"
    if test_disagrees:
        warning += "; the trials that it uses do not show this difference"
    return [warning]


def _unshared_agents(before: RunResult, after: RunResult) -> list[str]:
    if not before.trials or not after.trials:
        return []
    if have_one_agent_each(before, after) or _agents(before) & _agents(after):
        return []
    return ["the runs share no agent, and one has several: run one agent at a time to compare them"]

"""Tests every figure of two sides for a change, overall and in each case.

The tests form three families, which share a 5% chance of a false fall. A spec with many checks or
cases then does not hide a fall in the pass rate.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from vercel_eval.analysis.differences import (
    ONE_SIDED_LEVEL,
    Difference,
    Family,
    Sample,
    estimate_differences,
    least_p_value,
)
from vercel_eval.analysis.intervals import mean
from vercel_eval.analysis.measures import DETAILS, Kind, Measure
from vercel_eval.analysis.pairing import AgentPair
from vercel_eval.analysis.permutation import Shuffled, shuffle
from vercel_eval.records.types.trials import Better, Scale

_CHECKS_LEVEL = 0.01
_CASES_LEVEL = 0.015


class Change(Difference, frozen=True, kw_only=True):
    """A difference, with the fields of the `Measure` that it is about."""

    kind: Kind
    name: str | None
    spec: str | None
    better: Better
    scale: Scale

    @property
    def is_fall(self) -> bool:
        """Whether the figure got worse, beyond noise."""
        return self.beyond_noise and (self.difference < 0) == (self.better == "higher")


class Fall(Struct, frozen=True, kw_only=True):
    """A figure that got worse, beyond noise."""

    kind: Kind
    name: str | None
    scale: Scale
    agent: str | None  # None for all agents together
    spec: str | None
    case: str | None  # None for all cases together
    before: float
    after: float
    p_value: float


Changes = dict[Measure, Change]


class _CaseTest(NamedTuple):
    agent: str
    spec: str
    case: str
    measure: Measure
    before: Sequence[float]
    after: Sequence[float]


def overall_changes(agents: Sequence[AgentPair], *, pool: bool) -> dict[str | None, Changes]:
    """The changes of each agent that has a paired case, and with `pool`, under None, of them all.

    Both are tested: a gain of one agent can hide another's loss, and small losses can add up.
    """
    samples: dict[tuple[str | None, Measure], Sample] = {}
    for each in agents:
        for sample in each.samples:
            samples[each.agent, sample.measure] = sample
            if pool:
                pooled = samples.setdefault((None, sample.measure), Sample(sample.measure, {}))
                pooled.cases.update({(*case, each.agent): it for case, it in sample.cases.items()})
    figures = {key: it for key, it in samples.items() if it.measure.kind not in DETAILS}
    details = {key: it for key, it in samples.items() if it.measure.kind in DETAILS}
    found = estimate_differences(figures, ONE_SIDED_LEVEL)
    found |= estimate_differences(details, _CHECKS_LEVEL)
    changes: dict[str | None, Changes] = defaultdict(dict)
    for (agent, measure), difference in found.items():
        changes[agent][measure] = Change(**asdict(difference), **measure._asdict())
    return dict(changes)


def overall_falls(changes: dict[str | None, Changes]) -> list[Fall]:
    """Each agent's falls, and the falls that show only in all agents together."""
    of_one_agent = {
        measure
        for agent, own in changes.items()
        for measure, change in own.items()
        if agent is not None and change.is_fall
    }
    return [
        Fall(
            kind=change.kind,
            name=change.name,
            scale=change.scale,
            agent=agent,
            spec=change.spec,
            case=None,
            before=change.before,
            after=change.after,
            p_value=change.p_value,
        )
        for agent, own in changes.items()
        for measure, change in own.items()
        if change.is_fall and (agent is not None or measure not in of_one_agent)
    ]


def falls_in_cases(agents: Sequence[AgentPair]) -> list[Fall]:
    """The figures that fell in a single case."""
    results: dict[_CaseTest, Shuffled] = {}
    for each in agents:
        seen = set()
        for test in _case_tests(each):
            ranks = _ranks(test)
            # Measures that order a case's trials alike are one test, named after the first.
            if (test.spec, test.case, ranks) not in seen:
                seen.add((test.spec, test.case, ranks))
                results[test] = shuffle([ranks])
    family = Family((result.lower for result in results.values()), _CASES_LEVEL)
    return [
        Fall(
            kind=test.measure.kind,
            name=test.measure.name,
            scale=test.measure.scale,
            agent=test.agent,
            spec=test.spec,
            case=test.case,
            before=mean(test.before),
            after=mean(test.after),
            p_value=family.corrected(result.lower.p_value(result.total)),
        )
        for test, result in results.items()
        if result.total < -result.lower.margin(family.threshold) and _has_worse_mean(test)
    ]


def _case_tests(agent: AgentPair) -> Iterator[_CaseTest]:
    for sample in agent.samples:
        for (spec, case), (old, new) in sample.cases.items():
            if len({*old, *new}) > 1 and least_p_value([(old, new)]) <= _CASES_LEVEL:
                yield _CaseTest(agent.agent, spec, case, sample.measure, tuple(old), tuple(new))


def _ranks(test: _CaseTest) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Twice the mid-rank of each value before and after, from the worst value to the best.

    Ranks have the same distribution in most cases, so that thousands of cases are quick to test.
    """
    sign = 1 if test.measure.better == "higher" else -1
    ordered = sorted([*test.before, *test.after])

    def rank(value: float) -> int:
        return sign * (bisect_left(ordered, value) + bisect_right(ordered, value))

    return tuple(map(rank, test.before)), tuple(map(rank, test.after))


def _has_worse_mean(test: _CaseTest) -> bool:
    """Ranks can fall while the mean, which is what a reader sees, does not."""
    before, after = mean(test.before), mean(test.after)
    return after < before if test.measure.better == "higher" else after > before

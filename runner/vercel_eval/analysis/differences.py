"""Tests several differences at once, so that chance alone seldom puts any of them beyond noise."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import ceil, comb, fsum, gcd, hypot, log10
from typing import NamedTuple, TypeVar

from msgspec import Struct

from vercel_eval.analysis.intervals import finite, mean
from vercel_eval.analysis.measures import PASS_RATE, Case, Measure, Values
from vercel_eval.analysis.permutation import Shuffled, Tail, shuffle
from vercel_eval.records.types.results import Interval

Key = TypeVar("Key", bound=Hashable)

SIGNIFICANCE_LEVEL = 0.05
ONE_SIDED_LEVEL = SIGNIFICANCE_LEVEL / 2
# Values are rounded to this many parts of a unit. Decimals and fractions up to 1/16 stay exact.
_PARTS = 720_720 * 10**6
_BISECTIONS = 50
_PLENTY_OF_SHUFFLES = 10**15


class Difference(Struct, frozen=True, kw_only=True):
    """How one figure differs between two sides, on the cases where both sides have it."""

    before: float  # every case weighs the same
    after: float
    difference: float
    # It excludes 0 exactly if `beyond_noise`. None for a metric of any size with `too_few_trials`.
    difference_interval: Interval | None
    cases: int
    p_value: float  # corrected for the number of comparisons
    beyond_noise: bool
    too_few_trials: bool  # no outcome of so few trials could be beyond noise, once corrected


class Sample(NamedTuple):
    """The values of one measure before and after, for each case that has both."""

    measure: Measure
    cases: dict[Case, tuple[Sequence[float], Sequence[float]]]


def pair_values(before: Values, after: Values) -> list[Sample]:
    """A sample for each measure that some case has on both sides."""
    samples = []
    for measure, old in before.items():
        new = after.get(measure, {})
        sample = Sample(measure, {case: (old[case], new[case]) for case in old if case in new})
        if sample.cases:
            samples.append(sample)
    return samples


class Family:
    """One-sided tests that share a chance of a false alarm.

    This is Bonferroni's correction for discrete tests: a test counts only by the chance that it
    gives so small a p-value, so the many checks and cases that never vary cost nothing.
    """

    def __init__(self, tails: Iterable[Tail], level: float, untested: int = 0) -> None:
        """`untested` counts comparisons that were not made, but could have been picked."""
        self._tails = Counter(tails)
        self._untested = untested
        self._level = level
        self.threshold = self._largest_threshold()  # for the p-value of a single test

    def corrected(self, p_value: float) -> float:
        """The p-value on a scale where the family's threshold is `SIGNIFICANCE_LEVEL`."""
        return min(1.0, self._false_alarms(p_value) / self._level * SIGNIFICANCE_LEVEL)

    def _false_alarms(self, threshold: float) -> float:
        sizes = (copies * tail.size(threshold) for tail, copies in self._tails.items())
        return fsum(sizes) + self._untested * threshold

    def _largest_threshold(self) -> float:
        low, high = 0.0, self._level
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if self._false_alarms(middle) <= self._level:
                low = middle
            else:
                high = middle
        return low


class _Test(NamedTuple):
    """A sample as whole numbers of steps above the worst value of each case."""

    cases: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
    step: int  # in parts of the unit
    unit: float  # negative if lower is better


def estimate_differences(
    samples: Mapping[Key, Sample], level: float = ONE_SIDED_LEVEL, untested: int = 0
) -> dict[Key, Difference]:
    """The difference of each sample. `level` bounds the chance of a false fall, or a false gain.

    `untested` counts other comparisons from among which these were picked.
    """
    found = _estimate(samples, level, untested)
    if all(each.too_few_trials for each in found.values()):
        # The correction for all measures leaves nothing to notice, so the pass rates go alone.
        # That costs no false alarm: it depends on the values, and not on the side that has them.
        pass_rates = {key: it for key, it in samples.items() if it.measure == PASS_RATE}
        found |= _estimate(pass_rates, level, untested)
    return found


def _estimate(samples: Mapping[Key, Sample], level: float, untested: int) -> dict[Key, Difference]:
    tests = {key: _as_steps(sample) for key, sample in samples.items()}
    # Measures that move in step, such as the pass rate and the score of one check, count once.
    results = {cases: shuffle(cases) for cases in {test.cases for test in tests.values()}}
    falls = Family((each.lower for each in results.values()), level, untested)
    gains = Family((each.upper for each in results.values()), level, untested)
    return {
        key: _difference(samples[key], test, results[test.cases], falls, gains)
        for key, test in tests.items()
    }


def _as_steps(sample: Sample) -> _Test:
    unit = 1.0
    if sample.measure.scale == "number":
        largest = max(abs(value) for old, new in sample.cases.values() for value in (*old, *new))
        unit = 10.0 ** min(308, max(-300, ceil(log10(largest or 1))))
    if sample.measure.better == "lower":
        unit = -unit

    cases = []
    for old, new in sample.cases.values():
        parts = [round(value / unit * _PARTS) for value in (*old, *new)]
        lowest = min(parts)
        cases.append((len(old), [each - lowest for each in parts]))
    step = gcd(*(each for _, parts in cases for each in parts)) or 1
    steps = [(split, tuple([each // step for each in parts])) for split, parts in cases]
    return _Test(tuple((values[:split], values[split:]) for split, values in steps), step, unit)


def _difference(
    sample: Sample, test: _Test, result: Shuffled, falls: Family, gains: Family
) -> Difference:
    fall_margin = result.lower.margin(falls.threshold)
    gain_margin = result.upper.margin(gains.threshold)
    has_fallen = result.total < -fall_margin
    has_gained = result.total > gain_margin
    p_value = 1.0
    if result.total < 0:
        p_value = falls.corrected(result.lower.p_value(result.total))
    elif result.total > 0:
        p_value = gains.corrected(result.upper.p_value(-result.total))

    # The end of the interval that excludes 0 is the test's own, so that the two always agree.
    unseen = _unseen_change(sample, test) * result.scale * len(test.cases)
    low = result.total - (gain_margin if has_gained else hypot(gain_margin, unseen))
    high = result.total + (fall_margin if has_fallen else hypot(fall_margin, unseen))

    def as_value(total: float) -> float:
        units = total * test.step / (result.scale * len(test.cases) * _PARTS)
        value = finite(units * test.unit) or 0.0  # never -0.0
        return value if sample.measure.scale == "number" else min(1.0, max(-1.0, value))

    beyond_noise = has_fallen or has_gained
    best = least_p_value(sample.cases.values())
    corrected = min(falls.corrected(best), gains.corrected(best))
    too_few_trials = not beyond_noise and (best > ONE_SIDED_LEVEL or corrected > SIGNIFICANCE_LEVEL)
    bounds = sorted([as_value(low), as_value(high)])
    is_unbounded = too_few_trials and sample.measure.scale == "number"
    return Difference(
        before=mean([mean(old) for old, _ in sample.cases.values()]),
        after=mean([mean(new) for _, new in sample.cases.values()]),
        difference=as_value(result.total),
        difference_interval=None if is_unbounded else (bounds[0], bounds[1]),
        cases=len({case[:2] for case in sample.cases}),
        p_value=p_value,
        beyond_noise=beyond_noise,
        too_few_trials=too_few_trials,
    )


def _unseen_change(sample: Sample, test: _Test) -> float:
    """In steps, the mean effect of a change so rare that it may not have shown in any trial.

    Without this, sides that agree in every trial would have an interval from 0 to 0.
    """
    trials = sum(min(len(old), len(new)) for old, new in test.cases)
    extent = _PARTS / test.step
    if sample.measure.scale == "number":
        extent = max(max(old + new) for old, new in test.cases)
    share: float = 1 - ONE_SIDED_LEVEL ** (1 / trials)
    return extent * share


def least_p_value(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    """The chance of the most extreme of the possible shuffles, or 0 if that is negligible."""
    shuffles = 1
    for old, new in cases:
        shuffles *= comb(len(old) + len(new), len(new))
        if shuffles >= _PLENTY_OF_SHUFFLES:
            return 0.0
    return 1 / shuffles

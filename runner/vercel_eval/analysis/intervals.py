"""95% confidence intervals for a mean over trials, allowing for correlated repeats of a case.

Every run computes intervals, so this module uses only the standard library and linear time.
"""

import sys
from collections.abc import Sequence
from math import frexp, fsum, ldexp, sqrt

from vercel_eval.records.types.results import Interval

Cases = Sequence[Sequence[float]]  # for each case, a value for each of its trials

_Z = 1.959963984540054  # the 97.5% point of the normal distribution
# Student's t for 1 to 5 degrees of freedom, where the series in `t_quantile` is too rough.
_T_TABLE = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582)


def t_quantile(freedom: int) -> float:
    """The 97.5% quantile of Student's t, by a series around the normal quantile."""
    if freedom <= len(_T_TABLE):
        return _T_TABLE[freedom - 1]
    return (
        _Z
        + 2.372271 / freedom
        + 2.822499 / freedom**2
        + 2.555850 / freedom**3
        + 1.589534 / freedom**4
    )


def finite(value: float) -> float:
    """`value`, or the nearest float if it has overflowed, because JSON has no infinity."""
    return min(sys.float_info.max, max(-sys.float_info.max, value))


def mean(values: Sequence[float]) -> float:
    try:
        return fsum(values) / len(values)
    except OverflowError:
        unit = _unit(values)
        return finite(fsum(value / unit for value in values) / len(values) * unit)


def _unit(values: Sequence[float]) -> float:
    """A power of two near the largest value. In this unit no sum overflows, and no digit is lost.

    An agent can make a metric as large as it likes.
    """
    _, exponent = frexp(max(map(abs, values)))
    return ldexp(0.5, exponent)


def mean_of(cases: Cases) -> float:
    """The mean over all trials, of which there must be at least one."""
    return mean([value for case in cases for value in case])


def number_interval(cases: Cases) -> Interval | None:
    """Student's 95% interval for the mean of any numbers, or None for fewer than two trials."""
    if len(cases) == 1:
        cases = [[value] for value in cases[0]]  # the interval is about that case alone
    if len(cases) < 2:
        return None
    unit = _unit([value for case in cases for value in case])
    scaled = [[value / unit for value in case] for case in cases]
    centre = mean_of(scaled)
    half_width = t_quantile(len(cases) - 1) * sqrt(_variance_of_mean(scaled, centre))
    lower, upper = finite((centre - half_width) * unit), finite((centre + half_width) * unit)
    # Sizes, times and counts cannot be negative, and a bound below 0 would only puzzle a reader.
    return (max(0.0, lower) if min(map(min, cases)) >= 0 else lower), upper


def _variance_of_mean(cases: Cases, mean: float) -> float:
    """The cluster-robust estimate, in which a case is a cluster."""
    squared_residuals = fsum((fsum(case) - mean * len(case)) ** 2 for case in cases)
    return len(cases) / (len(cases) - 1) * squared_residuals / _count_trials(cases) ** 2


def interval(cases: Cases) -> Interval | None:
    """Wilson's 95% interval for the mean of values from 0 to 1, or None if there are no cases."""
    if not cases:
        return None
    mean = min(1.0, max(0.0, mean_of(cases)))
    shrinkage = _Z**2 / _effective_size(cases, mean)
    centre = (mean + shrinkage / 2) / (1 + shrinkage)
    half_width = sqrt(shrinkage * mean * (1 - mean) + shrinkage**2 / 4) / (1 + shrinkage)
    # At a mean of 0 or 1 the bound is exact, and the formula would add a rounding error.
    lower = max(0.0, centre - half_width) if mean > 0 else 0.0
    upper = min(1.0, centre + half_width) if mean < 1 else 1.0
    return lower, upper


def _count_trials(cases: Cases) -> int:
    return sum(len(case) for case in cases)


def _effective_size(cases: Cases, mean: float) -> float:
    """The number of independent trials that would give as precise a mean as `cases` does."""
    trials = _count_trials(cases)
    if len(cases) == 1:
        # One case says nothing about other cases, so the interval is about that case alone.
        return trials
    size_if_repeats_agree = trials**2 / sum(len(case) ** 2 for case in cases)
    if not 0 < mean < 1:
        return size_if_repeats_agree

    variance = _variance_of_mean(cases, mean)
    size: float = trials
    if variance:
        size = min(trials, mean * (1 - mean) / variance)
    # A variance that comes from few cases is itself uncertain.
    discount = (_Z / t_quantile(len(cases) - 1)) ** 2
    return max(size_if_repeats_agree, size * discount)

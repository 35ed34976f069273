"""95% confidence intervals for a mean over trials, allowing for correlated repeats of a case.

Every run computes intervals, so this module uses only the standard library and linear time.
"""

from collections.abc import Sequence
from math import fsum, sqrt

from vercel_eval.records.types.results import Interval

Cases = Sequence[Sequence[float]]  # for each case, a value from 0 to 1 for each of its trials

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


def mean_of(cases: Cases) -> float:
    """The mean over all trials, of which there must be at least one."""
    return fsum(fsum(case) for case in cases) / _count_trials(cases)


def interval(cases: Cases) -> Interval | None:
    """Wilson's 95% interval for the mean, or None if there are no cases."""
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

    freedom = len(cases) - 1
    squared_residuals = fsum((fsum(case) - mean * len(case)) ** 2 for case in cases)
    variance = len(cases) / freedom * squared_residuals / trials**2
    size: float = trials
    if variance:
        size = min(trials, mean * (1 - mean) / variance)
    # A variance that comes from few cases is itself uncertain.
    discount = (_Z / t_quantile(freedom)) ** 2
    return max(size_if_repeats_agree, size * discount)

"""The distribution of a difference between two sides, if trials are shuffled within each case.

If nothing changed, it is chance which of a case's trials fell on which side. That holds for any
values and any numbers of trials, so the test assumes nothing about their distribution.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, combinations, product
from math import cbrt, comb, erfc, fsum, gcd, lcm, perm, prod, sqrt
from statistics import NormalDist
from typing import NamedTuple, Protocol

# These two bound the time of the exact distribution. A larger one is approximated.
_MAX_STEPS = 10_000
_MAX_DRAWN = 500
_MAX_OUTLIERS = 8  # each doubles the time of the approximation
_OUTLIER_SHARE = 0.2  # an outlier adds more than this to the variance that all smaller values give


class Tail(Protocol):
    """The lower end of the distribution of a sum whose mean is 0."""

    def p_value(self, total: int) -> float:
        """The chance of a sum of at most `total`."""

    def size(self, level: float) -> float:
        """The chance of a p-value of at most `level`. With few trials it is far below `level`."""

    def margin(self, level: float) -> float:
        """How far below 0 a sum can be while its p-value is still above `level`."""


class Shuffled(NamedTuple):
    """The sum over the cases of (mean after - mean before) * `scale`, and what chance gives."""

    total: int
    scale: int  # makes every mean a whole number, which keeps ties exact
    lower: Tail
    upper: Tail  # the lower tail of the negated sum


class _Pool(NamedTuple):
    """The values of both sides of a case, from which a shuffle draws the later side."""

    values: tuple[int, ...]  # sorted
    drawn: int

    def weight(self, scale: int) -> int:
        """What the case's difference gains when the sum of the later side grows by 1."""
        return scale // self.drawn + scale // (len(self.values) - self.drawn)

    def difference(self, drawn_sum: int, scale: int) -> int:
        others = len(self.values) - self.drawn
        return drawn_sum * self.weight(scale) - sum(self.values) * (scale // others)


def shuffle(cases: Iterable[tuple[Sequence[int], Sequence[int]]]) -> Shuffled:
    """Test the values (before, after) of each case. No side may be empty."""
    observed = [(_Pool(tuple(sorted([*old, *new])), len(new)), sum(new)) for old, new in cases]
    scale = lcm(*{lcm(pool.drawn, len(pool.values) - pool.drawn) for pool, _ in observed})
    total = sum(pool.difference(drawn_sum, scale) for pool, drawn_sum in observed)
    varied = sorted(pool for pool, _ in observed if pool.values[0] != pool.values[-1])
    return Shuffled(total, scale, *_tails(tuple(varied), scale))


@lru_cache(maxsize=256)  # the tests of single cases have few distinct pools
def _tails(pools: tuple[_Pool, ...], scale: int) -> tuple[Tail, Tail]:
    chances = _chances_of_totals(pools, scale)
    if chances is None:
        return _approximate_tails(pools, scale)
    return _ExactTail(chances), _ExactTail({-total: chance for total, chance in chances.items()})


def _chances_of_totals(pools: Sequence[_Pool], scale: int) -> dict[int, float] | None:
    """The chance of each total, or None if that is too much work."""
    chances = {0: 1.0}
    steps = 0
    for pool in pools:
        sums = _chances_of_sums(pool)
        if sums is None:
            return None
        steps += len(chances) * len(sums)
        if steps > _MAX_STEPS:
            return None
        following: dict[int, float] = defaultdict(float)
        for drawn_sum, share in sums.items():
            difference = pool.difference(drawn_sum, scale)
            for total, chance in chances.items():
                following[total + difference] += chance * share
        chances = following
    return chances


def _chances_of_sums(pool: _Pool) -> dict[int, float] | None:
    """The chance of each sum of the later side, or None if that is too much work."""
    left = len(pool.values)
    if min(pool.drawn, left - pool.drawn) > _MAX_DRAWN:
        return None
    ways = {(pool.drawn, 0): 1}  # by the number of values still to draw, and the sum so far
    steps = 0
    for value, copies in Counter(pool.values).items():
        left -= copies
        following: dict[tuple[int, int], int] = defaultdict(int)
        for (wanted, drawn_sum), count in ways.items():
            for taken in range(max(0, wanted - left), min(copies, wanted) + 1):
                following[wanted - taken, drawn_sum + taken * value] += count * comb(copies, taken)
                steps += 1
            if steps > _MAX_STEPS:
                return None
        ways = following
    shuffles = sum(ways.values())
    return {drawn_sum: count / shuffles for (_, drawn_sum), count in ways.items()}


class _ExactTail:
    def __init__(self, chances: Mapping[int, float]) -> None:
        self._totals = sorted(chances)
        self._p_values = [0.0, *accumulate(chances[total] for total in self._totals)]

    def p_value(self, total: int) -> float:
        return self._p_values[bisect_right(self._totals, total)]

    def size(self, level: float) -> float:
        return self._p_values[self._count_reaching(level)]

    def margin(self, level: float) -> float:
        # Beside an outlier, even a sum above 0 can be unusually low. That is no fall.
        return max(0, -self._totals[self._count_reaching(level)])

    def _count_reaching(self, level: float) -> int:
        # Equal chances can differ in their last digits, because floats were added in another order.
        return bisect_right(self._p_values, level * (1 + 1e-9)) - 1


class _Gamma(NamedTuple):
    """The lower tail of a gamma distribution, by Wilson and Hilferty's formula.

    The normal distribution would give false alarms where one side has many more trials.
    """

    mean: float
    deviation: float
    skewness: float  # towards this tail, and positive

    def p_value(self, total: float) -> float:
        distance = (self.mean - total) / self.deviation
        z = (cbrt(1 + distance * self.skewness / 2) - 1) * 6 / self.skewness + self.skewness / 6
        return erfc(z / sqrt(2)) / 2

    def quantile(self, level: float) -> float:
        z = -NormalDist().inv_cdf(level)
        distance = ((1 + (z - self.skewness / 6) * self.skewness / 6) ** 3 - 1) * 2 / self.skewness
        return self.mean - distance * self.deviation


class _ApproximateTail(NamedTuple):
    """For each way in which the outliers can fall, its chance and the distribution of the total.

    One smooth distribution cannot stand for them all. A huge value would then hide a fall in every
    other case, or raise a false alarm whenever it fell on the side with fewer trials.
    """

    parts: tuple[tuple[float, _Gamma], ...]
    half_step: float  # half of the distance between two totals, as a continuity correction

    def p_value(self, total: float) -> float:
        return fsum(chance * part.p_value(total + self.half_step) for chance, part in self.parts)

    def size(self, level: float) -> float:
        return level

    def margin(self, level: float) -> float:
        quantiles = [part.quantile(level) - self.half_step for _, part in self.parts]
        low, high = min(quantiles), max(quantiles)
        while low < (middle := (low + high) / 2) < high:
            if self.p_value(middle) <= level:
                low = middle
            else:
                high = middle
        return max(0.0, -high)


class _Moments(NamedTuple):
    """Of a difference between means, given where some outliers fell, which has this `chance`."""

    chance: float
    mean: float
    variance: float
    third: float  # central


def _approximate_tails(pools: Sequence[_Pool], scale: int) -> tuple[Tail, Tail]:
    outliers = _outliers(pools)
    plain = _add([_moments(pool, [])[0] for i, pool in enumerate(pools) if i not in outliers])
    choices = product(*(_moments(pools[i], values) for i, values in outliers.items()))
    parts = [_add([plain, *choice]) for choice in choices]
    gaps = (pool.weight(scale) * (it - pool.values[0]) for pool in pools for it in pool.values)
    half_step = gcd(*gaps) / 2

    def tail(sign: int) -> Tail:
        gammas = []
        for part in parts:
            # The outliers may be all that varies.
            deviation = sqrt(part.variance) or half_step / scale / 100
            # The shorter tail is taken to be normal, which errs on the safe side.
            skewness = max(1e-6, -sign * part.third / deviation**3)
            gamma = _Gamma(sign * part.mean * scale, deviation * scale, skewness)
            gammas.append((part.chance, gamma))
        return _ApproximateTail(tuple(gammas), half_step)

    return tail(1), tail(-1)


def _outliers(pools: Sequence[_Pool]) -> dict[int, list[int]]:
    """By the index of their pool, the few values that give much of the variance."""
    variances = []
    for index, (values, drawn) in enumerate(pools):
        median = values[len(values) // 2]  # an outlier would move the mean
        sizes = drawn * (len(values) - drawn)
        variances += [((it - median) ** 2 / sizes, index, it) for it in values if it != median]
    variances.sort()
    ordinary = max(0, len(variances) - _MAX_OUTLIERS)
    smaller = fsum(variance for variance, _, _ in variances[:ordinary])
    while ordinary < len(variances) and variances[ordinary][0] <= smaller * _OUTLIER_SHARE:
        smaller += variances[ordinary][0]
        ordinary += 1
    found = defaultdict(list)
    for _, index, value in variances[ordinary:]:
        found[index].append(value)
    return found


def _moments(pool: _Pool, outliers: Sequence[int]) -> list[_Moments]:
    """The exact moments of the case's difference, for each way in which `outliers` can fall."""
    rest = list(pool.values)
    for value in outliers:
        rest.remove(value)
    count, others = len(rest), len(pool.values) - pool.drawn
    mean = sum(rest) / count
    weight = 1 / pool.drawn + 1 / others
    squares = fsum((value - mean) ** 2 for value in rest) * weight**2
    cubes = fsum((value - mean) ** 3 for value in rest) * weight**3
    found = []
    for taken in range(max(0, len(outliers) - others), min(len(outliers), pool.drawn) + 1):
        ways = perm(pool.drawn, taken) * perm(others, len(outliers) - taken)
        chance = ways / perm(len(pool.values), len(outliers))
        drawn = pool.drawn - taken
        factor = drawn * (count - drawn) / (count * max(1, count - 1))
        imbalance = (count - 2 * drawn) / max(1, count - 2)
        for later in combinations([value - mean for value in outliers], taken):
            shift = fsum(later) * weight - fsum(value - mean for value in outliers) / others
            found.append(_Moments(chance, shift, factor * squares, factor * imbalance * cubes))
    return found


def _add(cases: Sequence[_Moments]) -> _Moments:
    """The moments of the sum of independent differences."""
    return _Moments(
        prod(each.chance for each in cases),
        fsum(each.mean for each in cases),
        fsum(each.variance for each in cases),
        fsum(each.third for each in cases),
    )

"""The paired permutation test: how often would random signs give a sum this far from zero?"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import lcm

_MAX_STEPS = 5_000_000  # of the exact test; beyond that, signs are sampled
_DRAWS = 19_999


def sign_flip(differences: Sequence[Fraction]) -> float:
    """The two-sided p of the paired `differences`."""
    # Whole numbers keep ties exact.
    scale = lcm(*(difference.denominator for difference in differences))
    terms = [int(difference * scale) for difference in differences if difference]
    observed = abs(sum(terms))
    chances = _chances_of_sums(terms)
    if chances is None:
        return _sampled_p(terms, observed)
    as_extreme = [chance for total, chance in chances.items() if abs(total) >= observed]
    return min(1.0, sum(as_extreme))


def _chances_of_sums(terms: Sequence[int]) -> dict[int, float] | None:
    """The chance of each sum under random signs, or None if that is too much work."""
    chances = {0: 1.0}
    steps = 0
    for term in terms:
        steps += len(chances)
        if steps > _MAX_STEPS:
            return None
        following: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + term] += chance / 2
            following[total - term] += chance / 2
        chances = following
    return chances


def _sampled_p(terms: Sequence[int], observed: int) -> float:
    source = random.Random(0)  # seeded, so that the same runs always give the same p
    sizes = Counter(abs(term) for term in terms)
    # The observed signs count as one more draw, which keeps the test valid.
    as_extreme = 1
    for _ in range(_DRAWS):
        if abs(_random_sum(sizes, source)) >= observed:
            as_extreme += 1
    return as_extreme / (_DRAWS + 1)


def _random_sum(sizes: Counter[int], source: random.Random) -> int:
    total = 0
    for size, count in sizes.items():
        positive = source.getrandbits(count).bit_count()
        negative = count - positive
        total += size * (positive - negative)
    return total

"""Pairs two sets of trials case by case, and tests whether their pass rates differ."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from msgspec import Struct

from vercel_eval.analysis.statistics import GRADED_STATUSES, group_by
from vercel_eval.records.types.trials import TrialResult

SIGNIFICANCE_LEVEL = 0.05
MIN_DIFFERING_CASES = 6  # with five, the smallest possible p is 2/32, which is not significant
_MAX_STEPS = 5_000_000  # bounds the time of the exact test; beyond that, signs are sampled
_DRAWS = 19_999  # with the observed signs, a sampled p has a resolution of 1 in 20,000


class Tally(Struct, frozen=True, kw_only=True):
    """How many of the graded trials of one case passed."""

    passed: int
    graded: int

    @property
    def rate(self) -> float:
        return self.passed / self.graded


class CaseRow(Struct, frozen=True, kw_only=True):
    """Names one case of one spec, played by one agent."""

    spec: str
    case: str
    agent: str


class Pair(CaseRow, frozen=True, kw_only=True):
    """A case that was graded in both runs, as a comparison reports it."""

    before: Tally
    after: Tally
    difference: float  # in the pass rate


class Unpaired(CaseRow, frozen=True, kw_only=True):
    """A case that was not graded in both runs."""

    reason: str


@dataclass(frozen=True)
class PairedCase:
    """For one case in two runs, whether each graded trial passed, in the order of the repeats."""

    sample: TrialResult  # gives the names of the spec, the case and the agent
    before: list[bool]
    after: list[bool]

    @property
    def difference(self) -> Fraction:
        return _pass_rate(self.after) - _pass_rate(self.before)

    @property
    def tested_difference(self) -> Fraction:
        """The difference over equally many trials on each side, as the sign-flip test needs."""
        shared = min(len(self.before), len(self.after))
        return _pass_rate(self.after[:shared]) - _pass_rate(self.before[:shared])

    @property
    def untested_trials(self) -> int:
        return abs(len(self.before) - len(self.after))

    def as_pair(self) -> Pair:
        before = Tally(passed=self.before.count(True), graded=len(self.before))
        after = Tally(passed=self.after.count(True), graded=len(self.after))
        return Pair(
            spec=self.sample.spec,
            case=self.sample.case,
            agent=self.sample.agent,
            before=before,
            after=after,
            difference=after.rate - before.rate,
        )


class PairedTest(NamedTuple):
    """The result of the test. `p_value` and `beyond_noise` are None if nothing was paired."""

    cases: int
    cases_differing: int
    p_value: float | None
    beyond_noise: bool | None
    disagrees: bool  # the tested trials do not differ in the same direction as all trials do


def paired_test(pairs: Sequence[PairedCase]) -> PairedTest:
    tested = _tested_differences(pairs)
    overall = sum(pair.difference for pair in pairs)
    # The test leaves trials out, so its p may be about a change in the other direction.
    same_direction = overall * sum(tested) > 0
    p_value = None
    beyond_noise = None
    if pairs:
        p_value = sign_flip_test(tested)
        beyond_noise = p_value < SIGNIFICANCE_LEVEL and same_direction
    return PairedTest(
        cases=len(tested),
        cases_differing=len([difference for difference in tested if difference]),
        p_value=p_value,
        beyond_noise=beyond_noise,
        disagrees=overall != 0 and not same_direction,
    )


def pair_cases(
    before: Sequence[TrialResult], after: Sequence[TrialResult], *, across_agents: bool
) -> tuple[list[PairedCase], list[Unpaired]]:
    """The cases that were graded on both sides, and the other cases.

    With `across_agents`, a case is paired even if different agents played it.
    """

    def key_of(trial: TrialResult) -> tuple[str, ...]:
        if across_agents:
            return trial.spec, trial.case
        return trial.spec, trial.case, trial.agent

    old = group_by(before, key_of)
    new = group_by(after, key_of)
    pairs = []
    unpaired = []
    for key, trials in (old | new).items():
        sample = trials[0]
        reason = _why_unpaired(old.get(key, []), new.get(key, []))
        if reason:
            unpaired.append(
                Unpaired(spec=sample.spec, case=sample.case, agent=sample.agent, reason=reason)
            )
        else:
            pairs.append(PairedCase(sample, _outcomes(old[key]), _outcomes(new[key])))
    return pairs, unpaired


def _why_unpaired(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> str | None:
    if not after:
        return "only before"
    if not before:
        return "only after"
    graded_before = _outcomes(before)
    graded_after = _outcomes(after)
    if not graded_before and not graded_after:
        return "no graded trial in either run"
    if not graded_before:
        return "no graded trial before"
    if not graded_after:
        return "no graded trial after"
    return None


def _outcomes(trials: Sequence[TrialResult]) -> list[bool]:
    ordered = sorted(trials, key=lambda trial: trial.repeat)
    return [trial.status == "pass" for trial in ordered if trial.status in GRADED_STATUSES]


def _pass_rate(outcomes: list[bool]) -> Fraction:
    return Fraction(outcomes.count(True), len(outcomes))


def _tested_differences(pairs: Sequence[PairedCase]) -> list[Fraction]:
    """One difference for each case, however many agents played it."""
    by_case: dict[tuple[str, str], Fraction] = defaultdict(Fraction)
    for pair in pairs:
        by_case[pair.sample.spec, pair.sample.case] += pair.tested_difference
    return list(by_case.values())


def sign_flip_test(differences: Sequence[Fraction]) -> float:
    """The two-sided p of a paired permutation test.

    That is the chance that `differences`, with random signs, sum to at least as far from zero.
    """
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

"""The permutation test, its correction and its intervals, against SciPy and enumeration."""

import json
import random
import sys
from itertools import combinations, product
from statistics import fmean

import pytest
import scipy  # loads `scipy.stats` on first use, and not in every worker
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_trials import gate, measured, metric_result, trial
from msgspec.structs import replace
from pytest import approx

from vercel_eval.analysis import permutation
from vercel_eval.analysis.differences import Sample, estimate_differences
from vercel_eval.analysis.intervals import interval
from vercel_eval.analysis.measures import PASS_RATE, Measure
from vercel_eval.analysis.permutation import shuffle
from vercel_eval.analysis.statistics import summarize, summarize_metrics
from vercel_eval.records.codec import to_json
from vercel_eval.records.types.results import MetricSummary

SIZE = Measure("metric", "size", better="lower", scale="number")


def sample(cases, measure=PASS_RATE):
    return Sample(measure, {("s", str(index)): case for index, case in enumerate(cases)})


def difference(cases, measure=PASS_RATE):
    return estimate_differences({"it": sample(cases, measure)})["it"]


def p_values(cases):
    """The chances of so low a difference, and of so high a one."""
    result = shuffle(cases)
    return result.lower.p_value(result.total), result.upper.p_value(-result.total)


def passes(count, trials):
    return [1] * count + [0] * (trials - count)


@pytest.fixture
def approximated(monkeypatch):
    monkeypatch.setattr(permutation, "_MAX_STEPS", 0)
    monkeypatch.setattr(permutation, "_tails", permutation._tails.__wrapped__)


@pytest.mark.parametrize(("up", "down"), [(0, 5), (0, 6), (3, 3), (2, 9), (30, 55), (230, 270)])
def test_single_trials_give_the_sign_test(up, down):
    cases = [([0], [1])] * up + [([1], [0])] * down + [([1], [1])] * 4
    expected = scipy.stats.binomtest(up, up + down).pvalue
    assert difference(cases).p_value == approx(expected, rel=0.01 if up > 100 else 1e-9)


@pytest.mark.parametrize("table", [(9, 10, 2, 7), (1, 3, 30, 40), (995, 1000, 3, 5)])
def test_one_case_gives_fishers_exact_test(table):
    old, old_trials, new, new_trials = table
    counts = [[new, new_trials - new], [old, old_trials - old]]
    expected = [scipy.stats.fisher_exact(counts, side).pvalue for side in ("less", "greater")]
    assert p_values([(passes(old, old_trials), passes(new, new_trials))]) == approx(expected)


def test_any_numbers_against_scipy():
    old, new = [3, 14, 15, 92, 65], [35, 89, 79, 323]
    expected = [
        scipy.stats.permutation_test(
            [new, old], lambda x, y, axis: x.mean(axis) - y.mean(axis), alternative=side
        ).pvalue
        for side in ("less", "greater")
    ]
    assert p_values([(old, new)]) == approx(expected)


def test_cases_of_unequal_sizes_against_every_shuffle():
    cases = [([1, 0, 4], [2]), ([3, 3], [0, 1, 3]), ([2], [0, 0]), ([5], [5])]

    def differences(old, new):
        pool = old + new
        drawn = map(sum, combinations(pool, len(new)))
        return [total / len(new) - (sum(pool) - total) / len(old) for total in drawn]

    totals = [sum(each) for each in product(*(differences(*case) for case in cases))]
    observed = sum(fmean(new) - fmean(old) for old, new in cases)
    lower = fmean(total <= observed + 1e-9 for total in totals)
    upper = fmean(total >= observed - 1e-9 for total in totals)
    assert p_values(cases) == approx((lower, upper))
    assert difference(cases, SIZE).difference == approx(observed / 4)


@pytest.mark.parametrize(("repeats", "failed"), [(1, 125), (2, 85), (10, 28), (10, 34)])
def test_the_approximation_is_close_also_where_one_side_has_more_trials(
    approximated, repeats, failed
):
    # Each case has one failure, which chance puts in the single later trial now and then.
    cases = [(passes(repeats, repeats), [0])] * failed
    cases += [(passes(repeats - 1, repeats), [1])] * (200 - failed)
    expected = scipy.stats.binom.sf(failed - 1, 200, 1 / (repeats + 1))
    assert p_values(cases)[0] == approx(expected, rel=0.15)
    assert p_values([(new, old) for old, new in cases])[1] == approx(p_values(cases)[0])
    tail = shuffle(cases).lower
    assert tail.p_value(-tail.margin(0.01)) == approx(0.01)


def test_the_approximation_has_the_exact_moments(approximated):
    tail = shuffle([(passes(4, 16), passes(1, 4))] * 3).upper
    variance, skewness = scipy.stats.hypergeom.stats(20, 5, 4, moments="vs")
    step = 16 / 4 + 16 / 16
    [(chance, gamma)] = tail.parts
    assert gamma == approx((0, step * (3 * variance) ** 0.5, skewness / 3**0.5))
    assert (chance, tail.half_step) == (1, step / 2)


@pytest.mark.parametrize("cases", [12, 13, 40])
@pytest.mark.parametrize("repeats", [1, 3])
def test_one_huge_value_does_not_hide_that_every_case_got_worse(cases, repeats):
    source = random.Random(1)
    grown = [
        [[source.uniform(size, 1.5 * size) for _ in range(repeats)] for size in (1000, 2000)]
        for _ in range(cases)
    ]
    grown[0][1][0] = 1e7
    found = difference(grown, SIZE)
    assert found.p_value < 0.005
    assert found.difference_interval[0] > 0


def test_an_outlier_on_the_side_with_fewer_trials_is_no_alarm():
    source = random.Random(1)
    cases = [([source.random() for _ in range(10)], [source.random()]) for _ in range(20)]
    cases[0][1][0] = 1e4
    cases[1][1][0] = 0
    found = difference(cases, SIZE)
    assert not found.beyond_noise
    assert found.p_value < 2 / 11  # the chance that the outlier falls there, for both ends


@pytest.mark.parametrize("level", [0.2, 0.025, 0.01])
def test_the_approximation_keeps_its_level_beside_outliers(approximated, level):
    source = random.Random(1)
    pools = [[round(1000 * source.lognormvariate(0, 2.5)) for _ in range(9)] for _ in range(15)]
    result = shuffle([(pool[2:], pool[:2]) for pool in pools])
    drawn = ([sum(source.sample(pool, 2)) for pool in pools] for _ in range(10_000))
    totals = [9 * sum(sums) - 2 * sum(map(sum, pools)) for sums in drawn]
    margin = result.upper.margin(level)
    assert fmean(total > margin for total in totals) == approx(level, rel=0.3)


def test_a_few_failures_among_very_many_trials_give_fishers_exact_test():
    expected = scipy.stats.fisher_exact([[895, 5], [1999, 1]], "less").pvalue
    assert p_values([(passes(1999, 2000), passes(895, 900))])[0] == approx(expected)


def test_many_trials_of_one_case_are_approximated():
    expected = scipy.stats.fisher_exact([[1400, 1600], [1500, 1500]], "less").pvalue
    assert p_values([(passes(1500, 3000), passes(1400, 3000))])[0] == approx(expected, rel=0.01)


def test_the_correction_is_bonferronis_among_the_tests_that_can_be_as_extreme():
    def falling(cases, steady=0):
        return sample([([1], [0])] * cases + [([1], [1])] * steady)

    others = {steady: falling(3, steady) for steady in range(30)}
    found = estimate_differences({"it": falling(7), **others})
    assert (found["it"].p_value, found["it"].beyond_noise) == (approx(2 / 128), True)
    others = {steady: falling(7, steady) for steady in (1, 2, 3)}
    found = estimate_differences({"it": falling(7), **others})
    assert (found["it"].p_value, found["it"].beyond_noise) == (approx(4 * 2 / 128), False)


def test_continuous_tests_get_bonferronis_correction(approximated):
    cases = [([0], [index]) for index in range(30)]
    samples = {count: sample(cases[count:], SIZE) for count in range(3)}
    assert estimate_differences(samples)[0].p_value == approx(3 * difference(cases, SIZE).p_value)


def test_sides_that_always_agree_leave_room_for_a_change_that_no_trial_showed():
    bound = scipy.stats.binomtest(0, 20).proportion_ci().high
    assert difference([([1, 1, 1], [1, 1])] * 10).difference_interval == approx((-bound, bound))
    assert difference([([7], [7])] * 10, SIZE).difference_interval == (0, 0)
    assert difference([([0], [0])] * 10, SIZE).difference_interval == (0, 0)


def test_an_interval_worked_out_by_hand():
    # Of 10 cases that differ, a net 6 is the most that is within noise.
    unseen = 1 - 0.025 ** (1 / 20)
    far = (0.3**2 + unseen**2) ** 0.5
    steady = [([1], [1])] * 10
    assert difference([([0], [1])] * 10 + steady).difference_interval == approx((0.2, 0.5 + far))
    assert difference([([1], [0])] * 10 + steady).difference_interval == approx((-0.5 - far, -0.2))
    grown = difference([([100], [150])] * 10 + steady, SIZE)
    assert grown.difference_interval == approx((50 * 0.2, 50 * (0.5 + far)))


@pytest.mark.parametrize(("cases", "too_few"), [(5, True), (6, False)])
def test_too_few_trials_give_a_number_no_interval(cases, too_few):
    rate, size = (difference([([0], [1])] * cases, measure) for measure in (PASS_RATE, SIZE))
    assert rate.too_few_trials == size.too_few_trials == (not rate.beyond_noise) == too_few
    assert (size.difference_interval is None) == too_few
    assert rate.difference_interval[1] == 1


@pytest.mark.parametrize(("cases", "too_few"), [(6, True), (7, False)])
def test_the_correction_can_leave_too_few_trials(cases, too_few):
    fallen = [([1], [0])] * cases
    found = estimate_differences({"rate": sample(fallen), "size": sample(fallen, SIZE)})["size"]
    assert (found.too_few_trials, found.beyond_noise) == (too_few, not too_few)


def test_an_outlier_does_not_turn_a_gain_into_a_fall():
    found = difference([([1000] + [0] * 99, [1])], SIZE)
    assert (found.difference, found.beyond_noise) == (approx(-9), False)


def some_cases(values):
    trials = st.lists(values, min_size=1, max_size=5)
    return st.lists(st.tuples(trials, trials), min_size=1, max_size=8)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(some_cases(st.sampled_from([0, 1 / 3, 1])), some_cases(st.floats(-9, 9)), st.integers(0, 9))
def test_the_interval_the_p_value_and_the_verdict_agree(rates, sizes, shift):
    rates += [([0], [1])] * shift
    sizes = [(old, [value + shift for value in new]) for old, new in sizes]
    found = estimate_differences({"rate": sample(rates), "size": sample(sizes, SIZE)})
    for each in found.values():
        low, high = each.difference_interval or (-99, 99)
        assert low <= each.difference <= high
        assert each.beyond_noise == (not low <= 0 <= high) == (each.p_value <= 0.05)
        assert each.difference == approx(each.after - each.before, abs=1e-9)


@pytest.mark.parametrize("size", [sys.float_info.max, 1e-200, 5e-324])
def test_an_agent_cannot_break_the_statistics_with_an_extreme_metric(size):
    before, after = measured([[-size, -size]] * 4), measured([[size, size]] * 3 + [[size, 0]])
    found = gate(before, after)
    json.dumps(to_json([found, summarize(before + after), summarize(after)]), allow_nan=False)
    assert found.metrics["size"].before == summarize(before).metrics["size"].mean == -size
    assert found.metrics["size"].beyond_noise == (size > 1e-300)


@pytest.mark.parametrize("cases", [[[3], [14], [15], [92]], [[3, 14, 15, 92]]])
def test_a_number_has_students_interval(cases):
    expected = scipy.stats.ttest_1samp([3, 14, 15, 92], 0).confidence_interval()
    assert summarize_metrics(measured(cases))["size"].interval == approx(
        (max(0, expected[0]), expected[1])
    )


def test_repeats_that_agree_do_not_narrow_a_numbers_interval():
    once, often = (summarize_metrics(measured([[1] * n, [5] * n]))["size"] for n in (1, 9))
    assert often.interval == approx(once.interval)
    assert summarize_metrics(measured([[2]]))["size"].interval is None


def test_a_metric_counts_the_graded_trials_in_which_it_has_a_value():
    played = measured([[1, 0, None], [1], [None]], scale="fraction")
    erred = trial("e", metric_results=[metric_result(9, scale="fraction")])
    played += [*measured([[None]], skipped=True), erred]
    assert summarize(played).metrics == {
        "size": MetricSummary(
            mean=2 / 3,
            interval=interval([[1, 0], [1]]),
            count=3,
            unmeasured=2,
            better="lower",
            scale="fraction",
        )
    }
    assert summarize_metrics(measured([[None]]))["size"].mean is None
    assert summarize_metrics(played + measured([[7]], spec="t"))["size"].scale == "number"
    assert summarize_metrics([*played, trial("e", lost_in_regrade=True)])["size"].mean is None


@pytest.mark.parametrize(("cases", "repeats"), [(12, 1), (40, 1), (8, 4)])
@pytest.mark.parametrize("change", [0, 0.1, 0.5])
def test_the_interval_covers_the_true_change(cases, repeats, change):
    source = random.Random(1)
    covered = 0
    for _ in range(200):
        rates = [source.uniform(0.7, 1) for _ in range(cases)]
        outcomes = [
            [[source.random() < chance for _ in range(repeats)] for chance in (rate, rate - change)]
            for rate in rates
        ]
        low, high = difference(outcomes).difference_interval
        covered += low <= -change <= high
    assert covered >= 190


def test_the_interval_of_a_number_stays_within_what_it_can_be():
    def bounds(values):
        (summary,) = summarize_metrics(measured([[it] for it in values], scale="number")).values()
        return summary.interval

    assert bounds([1, 1, 1, 1]) == approx((0.5101, 1), abs=1e-4)
    assert bounds([2, 3, 40])[0] == 0
    assert bounds([-2, 3, 40])[0] < -2


def test_values_for_lack_of_evidence_are_counted():
    played = measured([[1, 1, 0]], better="lower")
    played[0].metric_results = [replace(played[0].metric_results[0], no_evidence=True)]
    (summary,) = summarize_metrics(played).values()
    assert (summary.count, summary.no_evidence) == (3, 1)


def test_a_large_run_is_never_too_small():
    assert not difference([([1], [1])] * 60).too_few_trials


@pytest.mark.parametrize("sides", [([1], [0]), ([0], [1])], ids=["fall", "gain"])
def test_comparisons_that_could_have_been_picked_count(sides):
    samples = {"rate": sample([sides] * 7)}
    found = [estimate_differences(samples, untested=count)["rate"] for count in (0, 9)]
    assert [each.beyond_noise for each in found] == [True, False]
    assert estimate_differences(samples, untested=999)["rate"].p_value == 1

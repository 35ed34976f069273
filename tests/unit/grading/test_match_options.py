"""`ignore_case` and `tolerance`, alone and with `unordered`."""

from itertools import permutations

import pytest
from checking import conversation, effect_of, evidence, load_test, refusal, verdict_of
from hypothesis import given
from hypothesis import strategies as st

from vercel_eval.checks.matching.comparison import difference, subset_difference
from vercel_eval.checks.matching.options import MatchOptions


def on_answer(options, answer):
    return verdict_of("response", options, evidence(conversation(answer)))


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ("equals: Straße", "STRASSE"),
        ("equals: {a: [Yes please]}", '{"a": ["YES please"]}'),
        ("equals: [a, B], unordered: true", '["b", "A"]'),
        ("contains: [Milk, tea]", "milk and TEA"),
        ("contains: {a: x}", '[{"a": "X", "b": 1}]'),
        ("matches: ^straße$", "STRASSE"),
    ],
)
def test_what_passes_only_with_ignore_case(options, answer):
    assert not on_answer(options, answer).passed
    assert on_answer(f"{options}, ignore_case: true", answer).passed


@pytest.mark.parametrize(
    ("options", "answer", "passed"),
    [
        ("equals: a", "B", False),
        ("equals: {a: 1}", '{"A": 1}', False),
        ("not_contains: Secret", "a sECRET", False),
        ("not_contains: secret", "nothing", True),
    ],
)
def test_the_limits_of_ignore_case(options, answer, passed):
    assert on_answer(f"{options}, ignore_case: true", answer).passed is passed


@pytest.mark.parametrize(
    ("options", "answer", "passed"),
    [
        ("equals: 1", "1.1", True),  # as floats, these differ by more than 0.1
        ("equals: 1", "0.9", True),
        ("equals: 1", "0.89", False),
        ("equals: 1", "1.10000000000000000000000000000000001", False),
        ("equals: 1", "1e999999999", False),
        ("equals: 1", "one", False),
        ("equals: '1.0'", "1.05", True),
        ("contains: ' a'", "ba", False),  # text that spells no number stays as it is
        ("equals: [1]", "[true]", False),
        ("equals: {a: [1, x]}", '{"a": [1.05, "x"]}', True),
        ("equals: {a: [1, x]}", '{"a": [1.2, "x"]}', False),
        ("equals: [1, 2]", "[2, 1]", False),
        ("equals: [1, 2], unordered: true", "[2.1, 0.9]", True),
        ("equals: [1, 2], unordered: true", "[1, 1]", False),
        ("equals: [1, a], unordered: true", '["a", 1.1]', True),
        ("contains: 12.5", "That is $12.55 in all.", True),
        ("contains: 12.5", "That is $12.65 in all.", False),
        ("contains: {a: 1}", '[{"a": 1.1, "b": 2}]', True),
        ("contains: {a: [1]}", '{"a": [1.1]}', True),
        ("not_contains: 5", "about 5.1", False),
        ("not_contains: 5", "about 5.2", True),
        ("not_contains: {a: 5}", '{"a": "5.1"}', False),
        ("equals: 1, max: 1", "1.05", False),
    ],
)
def test_tolerance(options, answer, passed):
    assert on_answer(f"{options}, tolerance: 0.1", answer).passed is passed


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ("unchanged: true, tolerance: 0.1", {"a": 1}, {"a": 1.1}),
        ("changed_only: [$.b], ignore_case: true", {"a": "x", "b": 1}, {"a": "X", "b": 2}),
        ("contains: 1, tolerance: 0.1", None, [1.1]),
        ("contains: 1, tolerance: 0.1", None, {"1.1": 0}),
        ("contains: a, ignore_case: true", None, ["A"]),
        ("contains: a, ignore_case: true", None, {"A": 0}),
    ],
)
def test_match_options_apply_to_a_state(options, before, after):
    found = evidence(before={"s": before}, after={"s": after})
    strict = options.rpartition(",")[0]
    assert verdict_of("state", f"of: s, {options}", found).passed
    assert not verdict_of("state", f"of: s, {strict}", found).passed


POINTS = st.lists(st.fixed_dictionaries({key: st.integers(0, 3) for key in "xy"}), max_size=4)


@given(POINTS, POINTS)
def test_lists_in_any_order_are_near_if_one_order_is(expected, found):
    in_order = MatchOptions(tolerance=1)
    is_near = any(not difference(expected, list(each), in_order) for each in permutations(found))
    assert (
        difference(expected, found, MatchOptions(tolerance=1, unordered=True)) is None
    ) is is_near


def test_a_failure_gives_the_tolerance():
    assert "expected 1 ± 0.1" in on_answer("equals: 1, tolerance: 0.1", "2").detail


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("min: 1, tolerance: 1", "`tolerance` goes with `equals`"),
        ("schema: {type: string}, ignore_case: true", "`ignore_case` goes with `equals`"),
        ("equals: 1, tolerance: -1", "0"),
        ("equals: 1, tolerance: .inf", "number"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("response", options)


@pytest.mark.parametrize(
    ("matchers", "old", "new", "effect"),
    [
        ("equals: 1", "tolerance: 1", "tolerance: 2", "weakened"),
        ("equals: 1", "tolerance: 1", "", "tightened"),
        ("not_contains: 1", "tolerance: 1", "tolerance: 2", "tightened"),
        ("not_contains: a", "ignore_case: true", "", "weakened"),
        ("not_contains: a, contains: b", "ignore_case: true", "", "unproven"),
        ("not_contains: a, contains: b", "", "ignore_case: true", "unproven"),
        ("not_contains: a, unchanged: true", "", "ignore_case: true", "unproven"),
        ("not_contains: a", "", "ignore_case: true", "tightened"),
        # Each of these matchers finds something without the option that it does not find with it.
        ("matches: '[^a]'", "ignore_case: true", "", "unproven"),
        ("contains: '42'", "tolerance: 1", "", "unproven"),
        ("contains: '42'", "tolerance: 2", "tolerance: 1", "tightened"),
        ("contains: '42'", "ignore_case: true", "", "tightened"),
        ("equals: 1, matches: '[^a]'", "tolerance: 1", "", "tightened"),
    ],
)
def test_diff_assesses_an_edit_to_an_option(matchers, old, new, effect):
    option = (old or new).partition(":")[0]
    check = f"of: s, {matchers}"
    assert effect_of("state", f"{check}, {old}", f"{check}, {new}", option) == effect


def test_the_spelling_of_a_tolerance_means_nothing():
    test = load_test("response", "equals: 1, tolerance: 1.0")
    assert str(test.comparable_options()["tolerance"]) == "1"


def test_looser_matching_of_what_an_answer_must_not_contain_is_stricter():
    old, new = "not_contains: a", "not_contains: a, ignore_case: true"
    assert effect_of("response", old, new, "ignore_case") == "tightened"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("matches: '[^a]', ignore_case: true", "matches: a"),
        ("matches: a, ignore_case: true", "matches: '[^a]'"),
        ("equals: a, not_contains: b, ignore_case: true", "equals: a"),
        ("equals: a, ignore_case: true", "equals: a, not_contains: b"),
        ("same_as: plan, not_contains: a", "same_as: plan, not_contains: a, ignore_case: true"),
    ],
)
def test_a_match_option_works_both_ways_if_it_does_so_in_either_version(old, new):
    assert effect_of("state", f"of: s, {old}", f"of: s, {new}", "ignore_case") == "unproven"


def test_the_difference_that_is_named_is_beyond_the_tolerance():
    expected = {"a": [1, 2], "b": [1, 2]}
    found = {"a": [1.1, 2], "b": [1.1, 3]}
    place = subset_difference(expected, found, MatchOptions(tolerance=0.1))
    assert place == "at $.b[1]: expected 2, found 3"

import pytest
from checking import conversation, effect_of, evidence, load_test, verdict_of

from vercel_eval.checks.kinds.base import Needs


@pytest.mark.parametrize(
    ("options", "answers", "passed"),
    [
        ("equals: '{{ word }}'", ["no", "no", "yes"], True),
        ("equals: a", ["a", "a", "b"], False),
        ("equals: ''", [], True),
        ("not_contains: a", ["a", "b"], True),
        ("turn: any, equals: a", ["b", "a", "c"], True),
        ("turn: any, equals: a", ["b"], False),
        ("turn: any, contains: [a, b]", ["a", "b"], False),
        ("turn: any, not_contains: x", ["a", "b"], True),
        ("turn: any, contains: a, not_contains: x", ["x", "a"], False),
        ("turn: any, contains: a, not_contains: x", ["a", "b"], True),
        ("turn: any, not_contains: x, ignore_case: true", ["X", "a"], False),
        ("turn: any, not_contains: 1, tolerance: 0.5", ["1.5", "a"], False),
        ("turn: joined, contains: [a, b]", ["a", "b", "c"], True),
        ("turn: joined, contains: ab", ["a", "b"], False),
        ("turn: joined, contains: Question", ["a", "b"], False),
        ("turn: joined, not_contains: a", ["a", "b"], False),
        ('turn: joined, equals: "a\\nb"', ["a", "b"], True),
        ('turn: joined, equals: "a\\nb"', ["a\n", " b\n"], True),
        ("equals: true, ignore_case: true", ["True"], True),
        ("equals: null, ignore_case: true", ["NULL"], True),
        ("equals: true, ignore_case: true", ["False"], False),
        ("equals: true", ["True"], False),
        ("turn: joined, equals: ''", [], True),
    ],
)
def test_verdict(options, answers, passed):
    assert verdict_of("response", options, evidence(conversation(*answers))).passed is passed


@pytest.mark.parametrize(
    ("options", "words"), [("not_contains: b", "in turn 2"), ("equals: z", 'found "c"')]
)
def test_a_failure_in_any_turn_points_to_one(options, words):
    found = evidence(conversation("a", "b", "c"))
    assert words in verdict_of("response", f"turn: any, {options}", found).detail


@pytest.mark.parametrize(
    ("options", "responses", "is_guard"),
    [
        ("contains: a", "last", False),
        ("not_contains: a, turn: any", "all", True),
        ("contains: a, turn: joined", "all", False),
        ("not_contains: a, max: 1", "last", False),
    ],
)
def test_what_it_needs_and_whether_it_only_forbids(options, responses, is_guard):
    test = load_test("response", options)
    assert (test.needs, test.is_guard) == (Needs(responses=responses), is_guard)


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("equals: a", "equals: a, turn: any", "weakened"),
        ("equals: a, turn: any", "equals: a", "tightened"),
        ("not_contains: a", "equals: a, turn: any", "unproven"),
        ("equals: a", "not_contains: a, turn: any", "unproven"),
        ("equals: a", "equals: a, turn: joined", "unproven"),
        ("contains: a, turn: joined", "contains: a", "unproven"),
    ],
)
def test_an_edit_of_turn(old, new, effect):
    assert effect_of("response", old, new, "turn") == effect

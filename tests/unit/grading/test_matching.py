"""Each matcher at its edges, on the values that it is meant for."""

import pytest
from checking import VARS

from vercel_eval.checks.matching import apply
from vercel_eval.checks.matching.comparison import difference, is_subset
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.errors import Fault
from vercel_eval.text import cut_mark

CUT_TEXT = f"start {cut_mark(9)} end"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"


def objection(options, found):
    return apply.objection(Matchers(**options).rendered(VARS), found)


@pytest.mark.parametrize(
    ("options", "accepted", "rejected"),
    [
        ({"equals": " hi\n"}, ["hi", "\nhi "], ["Hi", "hi!", ""]),
        ({"equals": 2}, [2, 2.0, "2", " 2.0 ", "+2"], [3, "3", "two", [2]]),
        ({"equals": True}, [True, "true"], [False, 1, "1"]),
        ({"equals": None}, [None, "null"], [0, "", []]),
        ({"equals": [1, 2]}, [[1, 2], "[1, 2]"], [[2, 1], [1], [1, 2, 3], "[1, 2"]),
        ({"equals": [1, 2], "unordered": True}, [[2, 1]], [[1], [1, 2, 2]]),
        ({"equals": "{{ word }}"}, ["yes"], ["{{ word }}"]),
        ({"contains": ["a", "b"]}, ["bca", ["b", "a"], {"a": 0, "b": 0}], ["a", ["b"], {"a": "b"}]),
        ({"contains": "{{ words }}"}, ["b a"], ["a"]),
        ({"contains": "{{ word }}"}, ["oh yes"], ["sey", None, 5]),
        ({"contains": {"a": 1}}, [{"a": 1, "b": 2}, '{"b":2,"a":1}'], [{"a": 2}, '{"a":2}', "a"]),
        ({"not_contains": ["a", "b"]}, ["c", "", [], {"c": 0}], ["a", "b", ["b"], {"a": 0}, None]),
        ({"matches": "b+c"}, ["abbcd"], ["ac", "BC"]),
        ({"schema": {"type": "integer"}}, [1, "1"], [1.5, "one"]),
        ({"schema": {"type": "string"}}, ["1", "one"], [1]),
        ({"schema": {"prefixItems": [{"const": 1}]}}, [[1]], [[2]]),
        ({"schema": {"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}}, [2], [1]),
        ({"min": 2}, [2, 2.1, "2", " 3\n"], [1.9, "1", "many", None]),
        ({"max": 2}, [2, -5, "2"], [2.1, "3", "few", True]),
        ({"min": "{{ two }}"}, [2], [1]),
        ({"max": " 2 "}, [2], [3]),
        ({"contains": "a", "matches": "z$"}, ["az"], ["a", "z"]),
        ({"contains": "start"}, [CUT_TEXT], ["end"]),
        ({"not_contains": "x"}, ["start end"], [CUT_TEXT]),
        ({"contains": "start", "matches": "end"}, ["start end"], [CUT_TEXT]),
    ],
)
def test_what_a_matcher_accepts(options, accepted, rejected):
    assert [found for found in accepted if objection(options, found) is not None] == []
    assert [found for found in rejected if not objection(options, found)] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"contains": []}, "tests nothing"),
        ({"not_contains": ["a", ""]}, "tests nothing"),
        ({"matches": "("}, "invalid regular expression"),
        ({"min": "{{ word }}"}, "must be a number"),
    ],
)
def test_a_matcher_that_cannot_work_is_not_the_agents_fault(options, words):
    with pytest.raises(Fault, match=words):
        objection(options, "1")


def test_a_schema_never_fetches_a_reference(tmp_path):
    anything = tmp_path / "anything.json"
    anything.write_text("{}")
    with pytest.raises(Exception, match="Unresolvable"):
        objection({"schema": {"$ref": anything.as_uri()}}, 1)


@pytest.mark.parametrize(
    ("expected", "found", "message"),
    [
        ("abc", "abd", 'they differ at character 3: expected "abc", found "abd"'),
        ("at $, a", "b", 'they differ at character 1: expected "at $, a", found "b"'),
        (1, 2, "expected 1, found 2"),
        (True, 2, "expected true, found 2"),
        ([1], [2], "expected [1], found [2]; first difference: at $[0]: expected 1, found 2"),
    ],
)
def test_equals_says_where_the_values_differ(expected, found, message):
    assert objection({"equals": expected}, found) == message


@pytest.mark.parametrize(
    ("expected", "found", "where"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1.0}, None),
        ({"a": 1}, {}, "$.a is missing"),
        ({}, {"a b": 1}, '$["a b"] is unexpected: 1'),
        ({"a": 1, "b": [1]}, {"a": 1, "b": [True]}, "at $.b[0]: expected 1, found true"),
        ({"a": [1, 2]}, {"a": [2, 1]}, "at $.a[0]: expected 1, found 2"),
        ([[1, 2]], [[2, 1]], "at $[0][0]: expected 1, found 2"),
        ([1, 2, 3], [1], "$ lacks 2"),
        ([1], [1, 2, 3], "$[1] is unexpected: 2"),
        ({}, [], "at $: expected {}, found []"),
        ([], {}, "at $: expected [], found {}"),
        ("a", 1, 'at $: expected "a", found 1'),
        ("ab", "abc", 'at $, character 3: expected "ab", found "abc"'),
    ],
)
def test_the_first_difference(expected, found, where):
    assert difference(expected, found) == where


@pytest.mark.parametrize(
    ("expected", "found", "where"),
    [
        ({"a": [[1, 2], 3]}, {"a": [3, [2, 1]]}, None),
        ([1, 1, 2], [2, 1], "$ lacks 1"),
        ([1, 1], [1, 1, 1], "$[2] is unexpected: 1"),
        ([[1, 2], 3], [4, [2, 1]], "at $[0]: expected 3, found 4"),
        ([3, [2, 1]], [[1, 2], 4], "at $[1]: expected 3, found 4"),
        ({"a": [1, 2], "b": 3}, {"a": [2, 1], "b": 4}, "at $.b: expected 3, found 4"),
        ([[1, 2, 3]], [[2, 1, 4]], "at $[0][2]: expected 3, found 4"),
        ([{"id": 1, "n": 1}], [0, {"id": 1, "n": 2}, {"id": 2}], "at $[1].n: expected 1, found 2"),
    ],
)
def test_the_first_difference_in_any_order(expected, found, where):
    assert difference(expected, found, MatchOptions(unordered=True)) == where


@pytest.mark.parametrize(
    ("expected", "found", "holds"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, True),
        ([{"a": 1}], [{"a": 1, "b": 2}], True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        ({"a": None}, {}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": 1}, {"a": "1"}, False),
        ({}, [], False),
        ([1], [1, 2], False),
        ([1, 2], [2, 1], False),
        (["a"], "a", False),
    ],
)
def test_a_subset_may_lack_only_keys(expected, found, holds):
    assert is_subset(expected, found) is holds

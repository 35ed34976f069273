import pytest

from vercel_eval.checks.matching.apply import objection
from vercel_eval.checks.matching.matchers import Matchers


@pytest.mark.parametrize(
    ("options", "found", "words"),
    [
        ({"equals": "hi"}, " hi\n", None),
        ({"equals": "hello"}, "help", "character 4"),
        ({"equals": 42}, "42.0\n", None),
        ({"equals": 1}, True, "expected 1, found true"),
        ({"equals": "1"}, 1, 'expected "1", found 1'),
        ({"equals": {"a": [1]}}, '{"a": [1]}', None),
        ({"equals": {"a": 1}}, {"a": 1, "b": 2}, "$.b is unexpected"),
        ({"equals": [1, 2]}, [2, 1], "at $[0]"),
        ({"equals": [{"a": [1, 2]}, 3], "unordered": True}, [3, {"a": [2, 1]}], None),
        ({"equals": [1, 1, 2], "unordered": True}, [1, 2, 2], "expected 1, found 2"),
        ({"contains": ["a", "b"]}, "a c", 'to contain "b"'),
        ({"contains": "app"}, ["apple"], "to contain"),
        ({"contains": {"id": 1}}, [{"id": 1, "x": 2}], None),
        ({"contains": {"a": {"b": 1}}}, {"a": {"b": 1, "c": 2}}, None),
        ({"not_contains": ["x", "b"]}, "abc", 'not to contain "b"'),
        ({"not_contains": "x"}, None, "found null"),
        ({"matches": r"\d+"}, "order 66", None),
        ({"matches": "^a"}, "ba", "expected a match"),
        ({"schema": {"type": "array", "items": {"type": "integer"}}}, '[1, "x"]', "at $[1]"),
        ({"schema": {"type": "string"}}, "1", None),
        ({"min": 1, "max": 3}, "3", None),
        ({"min": 1}, "nan", "at least 1"),
        ({"max": 1}, False, "at most 1"),
    ],
)
def test_a_matcher_accepts_a_value_or_says_why_not(options, found, words):
    result = objection(Matchers(**options).rendered({}), found)
    assert result is None if words is None else words in result

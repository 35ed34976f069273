"""How matchers are read from a spec, and what `diff` makes of an edit to them."""

import pytest
import yaml
from checking import effect_of, load_test, mean_the_same, refusal

from harness import spec
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.spec.keys.edits import assess_conditions
from vercel_eval.spec.load import load


@pytest.mark.parametrize(
    ("options", "read"),
    [
        ("equals: null", {"equals": None}),
        ("equals: [1], unordered: true", {"equals": [1], "unordered": True}),
        ("contains: a, not_contains: [b, 1]", {"contains": ["a"], "not_contains": ["b", 1]}),
        ("contains: {a: '{{ two }}'}", {"contains": [{"a": "{{ two }}"}]}),
        ("contains: '{{ words }}'", {"contains": "{{ words }}"}),
        ("min: 0, max: '{{ two }}'", {"min": 0, "max": "{{ two }}"}),
        ("matches: '({{ word }}'", {"matches": "({{ word }}"}),
        ("schema: {minimum: '{{ two }}'}", {"schema": {"minimum": "{{ two }}"}}),
        ("schema: {type: array}", {"schema": {"type": "array"}}),
    ],
)
def test_matchers_as_read(options, read):
    assert load_test("response", options).matchers == Matchers(**read)


def test_a_schema_is_checked_against_its_own_draft():
    draft = "$schema: 'http://json-schema.org/draft-07/schema#'"
    assert load_test("response", f"schema: {{{draft}, items: [true]}}").matchers.names == {"schema"}
    assert "invalid JSON Schema" in refusal("response", "schema: {items: [true]}")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("turn: last", "tests nothing"),
        ("contains: []", "an empty `contains`"),
        ("contains: [a, '']", "an empty `contains`"),
        ("not_contains: {}", "an empty `not_contains`"),
        ("min: few", "`min` must be a number"),
        ("max: many", "`max` must be a number"),
        ("max: '{{ word }}'", "`max` must be a number"),
        ("matches: '('", "invalid regular expression"),
        ("schema: {type: nothing}", "invalid JSON Schema: 'nothing' is not valid"),
        ("equals: '{{ nope }}'", "nope"),
        ("contains: a, unordered: true", "`unordered` goes with"),
    ],
)
def test_a_matcher_that_could_never_work_is_refused(options, words):
    assert words in refusal("response", options)


@pytest.mark.parametrize(
    ("strict", "loose", "option"),
    [
        ("min: 2", "min: 1", "min"),
        ("max: 1", "max: 2", "max"),
        ("min: 0, max: 1", "max: 1", "min"),
        ("equals: null, min: 1", "min: 1", "equals"),
        ("contains: [a, b]", "contains: b", "contains"),
        ("not_contains: [a, b]", "not_contains: [a, a]", "not_contains"),
        ("equals: [1]", "equals: [1], unordered: true", "unordered"),
    ],
)
def test_an_edit_with_a_direction(strict, loose, option):
    assert effect_of("response", strict, loose, option) == "weakened"
    assert effect_of("response", loose, strict, option) == "tightened"


@pytest.mark.parametrize(
    ("one", "other", "option", "effect"),
    [
        ("contains: a", "contains: b", "contains", "unproven"),
        ("contains: a", "contains: '{{ words }}'", "contains", "unproven"),
        ("min: 1", "min: '{{ two }}'", "min", "unproven"),
        ("matches: ^a$", "matches: a", "matches", "unproven"),
        ("schema: {minimum: 2}", "schema: {minimum: 1}", "schema", "unproven"),
        ("equals: [1]", "equals: [1, 2]", "equals", "unproven"),
        ("equals: [1, 2]", "equals: [2, 1]", "equals", "unproven"),
        ("equals: [1, 2], unordered: true", "equals: [2, 1], unordered: true", "equals", None),
        ("equals: [1], unordered: true", "equals: [2], unordered: true", "equals", "unproven"),
    ],
)
def test_an_edit_that_is_the_same_both_ways(one, other, option, effect):
    assert effect_of("response", one, other, option) == effect
    assert effect_of("response", other, one, option) == effect


def test_conditions_in_another_order_have_no_known_direction():
    assert assess_conditions("ab", "ba").effect == "unproven"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("contains: [a, b, a]", "contains: [b, a]", True),
        ("contains: [a, b]", "contains: [a, c]", False),
        ("equals: [a, b]", "equals: [b, a]", False),
        ("min: 1", "min: 2", False),
    ],
)
def test_what_means_the_same(one, other, same):
    assert mean_the_same("response", one, other) is same


def test_a_bound_loses_its_spelling_and_a_template_stays_whole():
    options = load_test("response", "min: 1.0, max: 2.0, contains: '{{ words }}'")
    comparable = {name: str(value) for name, value in options.comparable_options().items()}
    assert comparable == {"turn": "last", "min": "1", "max": "2", "contains": "{{ words }}"}


def test_empty_options_are_not_notable_unless_they_are_matchers():
    test = load_test("command", "run: ls, sandbox: agent, min: 0")
    assert test.notable_options() == {"run": "ls", "sandbox": "agent", "timeout": 120, "min": 0}


@pytest.mark.parametrize(
    ("written", "kept"), [("1.50", "1.5"), ("0.10000000000000000001", "0.10000000000000000001")]
)
def test_a_bound_keeps_its_spelling_only_if_a_float_cannot_hold_it(tmp_path, written, kept):
    check = f"{{name: it, response: {{max: {written}}}}}"
    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(spec(checks=["CHECK"])).replace("CHECK", check))
    assert str(load(path).checks[0].test.matchers.max) == kept

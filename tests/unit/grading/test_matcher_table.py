"""What each matcher does on each type of value, as docs/checks.md sets it out."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vercel_eval.checks.matching.apply import objection
from vercel_eval.checks.matching.comparison import is_subset, subset_difference
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.checks.matching.selection import Unselectable, select, without
from vercel_eval.errors import Fault
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import cut_mark

LONG = "0.10000000000000000001"
PRICED = {"required": ["price"]}
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
ONE_OF_EACH = {"text": "1", "number": 1, "bool": True, "null": None, "list": [1], "map": {"1": 1}}


def passes(name, expected, found):
    return objection(Matchers(**{name: expected}).rendered({}), found) is None


@pytest.mark.parametrize(
    ("name", "expected", "types"),
    [
        ("equals", "1", "text"),
        ("equals", 1, "text number"),
        ("equals", True, "bool"),
        ("equals", None, "null"),
        ("equals", [1], "list"),
        ("equals", {"1": 1}, "map"),
        ("contains", "1", "text map"),
        ("contains", 1, "text list map"),
        ("contains", True, ""),
        ("contains", {"1": 1}, "map"),
        ("contains", [[1]], ""),
        ("not_contains", "1", ""),
        ("not_contains", "x", "text list map"),
        ("not_contains", 2, "text list map"),
        ("not_contains", True, "text list map"),
        ("not_contains", {"x": 1}, "map"),
        ("not_contains", [[2]], ""),
        ("matches", ".", "text number bool list map"),
        ("min", 0, "text number"),
        ("max", 1, "text number"),
        ("schema", {}, "text number bool null list map"),
        ("schema", {"minLength": 1}, "text"),
        ("schema", {"minimum": 0}, "text number"),
        ("schema", {"items": {}}, "list"),
        ("schema", {"properties": {}}, "map"),
        ("schema", {"type": ["null", "boolean"], "required": ["a"]}, "bool null"),
        ("schema", {"items": {}, "properties": {}}, "list map"),
    ],
)
def test_the_types_that_pass(name, expected, types):
    passing = [kind for kind, found in ONE_OF_EACH.items() if passes(name, expected, found)]
    assert passing == types.split()


@pytest.mark.parametrize(
    ("item", "holding", "lacking"),
    [
        (12, ["12.", "12.0", "$12", "12th", "#12", "A-12", "3-12", "11,12", "No.12", "共12个"], []),
        (12, [], ["812", "12.5", "-12", "v1.12", "10.0.0.12", "12,000", "a12f", ".12", "12e3"]),
        (12, ['{"12": 0}', '["is 12"]'], [f"12{cut_mark(12)}12"]),
        (-1200, ["–1200", "-US$1200", r"\boxed{-1{,}200}"], ["1100–1200"]),
        (-7, ["-7", "is −7.", "-$7"], ["7", "3-7", "- 7", "5%-7%"]),
        (1200, ["1,200", "1200.00", "1.2e3", "1,200, or so"], ["1 200", "1.200", "[1,200]"]),
        (200, ["[1,200]", "1,200,30", "1234,200"], ["1,200"]),
        (0.5, [".5", "0.50"], ["5", "1.5"]),
        (scalar("1.10"), ["v1.10", "1.1"], ["1.101", "1.10.2"]),
        (scalar("007"), ["007", "7"], ["0070"]),
        (scalar("0x1F"), ["0x1F", "31"], ["1"]),
        (0.1, ["0.1"], [LONG, f"[{LONG}]", "1e99999999999999999999"]),
        ("12", ["812"], ["1 2"]),
        (12, ["it is a 12th", f"12 {cut_mark(1)} x", f"x {cut_mark(1)} 12"], ["1 a12f"]),
        (12, [], [f"is 12{cut_mark(1)}12 or"]),
        ("characters", ["9 characters"], [cut_mark(9)]),
        (1.5, [{"1.50": 0}], [{"1.55": 0}]),
        (42, [{"42": 0}, ["42"], [42.0]], [{"420": 0}, {"a": 42}, [420], [[42], 1]]),
        (True, ["it is true", [True], {"true": 0}], ["no", [1], {"a": True}]),
        ([1, 2], [[[1, 2]], "[[1,2]]", "[1, 2]"], [[1, 2, []], "[[2,1]]"]),
        ({"a": 1}, ['see {"a": 1}', '[{"a":1,"b":2}]'], ['{"b": {"a": 1}}']),
    ],
)
def test_where_an_item_is(item, holding, lacking):
    assert [found for found in holding + lacking if passes("contains", [item], found)] == holding
    assert not [found for found in holding if passes("not_contains", [item], found)]
    whole = [found for found in lacking if "cut" not in str(found)]
    assert [found for found in whole if passes("not_contains", [item], found)] == whole


@pytest.mark.parametrize(("one", "other"), [(42, "42"), ("42", 42), (True, "True"), ([1], ["1.0"])])
def test_what_is_forbidden_is_so_in_either_spelling(one, other):
    for found in ({"id": other}, [{"id": other}], json.dumps({"id": other})):
        assert not passes("not_contains", {"id": one}, found)
        assert not passes("contains", {"id": one}, found)
        assert passes("not_contains", {"id": 7}, found)


@pytest.mark.parametrize(
    ("name", "expected", "accepted", "rejected"),
    [
        ("equals", 1e23, [10**23, "1e23"], [int(1e23)]),
        ("equals", [1e23], [[10**23]], [[int(1e23)]]),
        ("equals", 2**53 + 1, [f"{2**53 + 1}.0"], [float(2**53), f"{2**53}.0"]),
        ("equals", 0.1, ["0.10"], [LONG, scalar(LONG)]),
        ("equals", [scalar(LONG)], [f"[{LONG}0]"], ["[0.1]"]),
        ("max", 0.1, ["0.1", "-1e999"], [LONG, "9" * 5000]),
        ("min", 1e23, [10**23], [10**23 - 1]),
        ("schema", {"multipleOf": 0.01}, [19.99, 10**400], [19.995, "1e-999999999"]),
        ("schema", {"maximum": 0.1}, [0.1], [LONG]),
        ("schema", {"const": 1e23}, [10**23], [int(1e23)]),
        ("schema", {"type": "integer"}, ["1.0"], ["1.0000000000000000001"]),
        ("schema", {"uniqueItems": True}, [[1, True, "1"]], [[{"a": 1}, 2, {"a": 1.0}]]),
        ("schema", {"uniqueItems": False}, [[1, 1]], []),
        ("schema", PRICED, ['{"price": 1}'], ["Sorry.", "5", "[]", "null", '"x"', "", "{}"]),
        ("schema", {"allOf": [PRICED]}, [{"price": 1}], ["Sorry."]),
        ("schema", {"$ref": "#/$defs/a", "$defs": {"a": PRICED}}, [{"price": 1}], ["Sorry."]),
        ("schema", {"if": PRICED, "then": {"required": ["a"]}}, ["{}"], ["Sorry."]),
        ("schema", {"anyOf": [PRICED, {"pattern": "^no"}]}, ["none"], ["Sorry.", "5", "{}"]),
        ("schema", {"anyOf": [PRICED, {}]}, ["Sorry."], []),
        ("schema", {"pattern": r"^\d+$"}, ["123"], ["12.5", "x", 123]),
        ("schema", {"minLength": 4}, ["true", "1234"], ["123", '"ab"']),
        ("schema", {"enum": ["1", 2, "yes"]}, ["1", "2", "yes", '"yes"'], ["3", "no", 1]),
        ("schema", {"$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}, ["1", "{}"], [1]),
        ("schema", {"type": ["string", "object"], **PRICED}, ["Sorry.", "5"], ["{}"]),
        ("schema", {"anyOf": [{"const": "1"}, {"const": 2}]}, ["1", "2"], ["3"]),
        ("schema", {"anyOf": [{"type": "string"}, {"type": "null"}]}, ["1", "null"], [1]),
        ("schema", {"type": ["string", "null"], "maxLength": 1}, ["null", "1"], ["12"]),
        (
            "schema",
            {"if": False, "then": {"allOf": [{"$ref": "#"}]}, **PRICED},
            [{"price": 1}],
            [5],
        ),
        ("schema", {"not": {"type": "object"}}, ["Sorry."], ["{}"]),
        ("schema", {"if": PRICED, "then": True}, ["{}"], ["Sorry."]),
        ("schema", {"if": True, "then": PRICED}, [{"price": 1}], ["Sorry."]),
        ("schema", {"if": False, "else": PRICED}, [{"price": 1}], ["Sorry."]),
        (
            "schema",
            {"$dynamicRef": "#/$defs/a", "$defs": {"a": PRICED}},
            [{"price": 1}],
            ["Sorry."],
        ),
        ("schema", {"type": ["integer", "string"], "maximum": 1}, ["1", "a"], ["2"]),
        ("schema", {"type": "string", "maxLength": 2}, ["ab"], ['"ab"']),
        (
            "schema",
            {"$schema": DRAFT_2020, "items": {"$ref": "#"}, "multipleOf": 0.01},
            [[19.99]],
            [[19.995]],
        ),
    ],
)
def test_numbers_and_schemas(name, expected, accepted, rejected):
    assert [found for found in accepted + rejected if passes(name, expected, found)] == accepted


@pytest.mark.parametrize(
    ("item", "where"),
    [
        ({"a": {"b": [{"c": 2}]}}, "at $.a.b[0].c: expected 2, found 1"),
        ({"a": {"x": 1}}, "$.a.x is missing"),
        ({"a": {"b": []}}, "at $.a.b: expected a list of 0, found one of 1"),
    ],
)
def test_a_failed_contains_names_the_path(item, where):
    state = {"padding": "x" * 10**6, "a": {"b": [{"c": 1, "d": 0}]}}
    assert objection(Matchers(contains=[item]), state).endswith(f"first difference: {where}")


@pytest.mark.parametrize("options", [{"contains": [{}]}, {"not_contains": []}, {"max": "few"}])
def test_an_authors_mistake_is_an_error_whatever_the_value(options):
    for found in (*ONE_OF_EACH.values(), cut_mark(5)):
        with pytest.raises(Fault):
            objection(Matchers(**options), found)


def test_a_number_keeps_its_spelling_only_if_a_float_cannot_hold_it():
    assert [str(each) for each in parse_exactly(f"[1.50, {LONG}]")] == ["1.5", LONG]


def test_a_number_too_small_for_a_decimal_counts_as_its_float():
    assert passes("equals", scalar("1e-99999999999999999999"), 0)


def test_a_schema_for_another_type_says_which():
    matchers = Matchers(schema={"anyOf": [PRICED, {"minimum": 9}]})
    assert objection(matchers, 5) == "the schema describes a JSON object, found 5"


@pytest.mark.parametrize(("broken", "sound"), [("$ref", "$dynamicRef"), ("$dynamicRef", "$ref")])
def test_a_broken_reference_that_is_never_followed_hides_no_other(broken, sound):
    unused = {broken: "#/nope", sound: "#/$defs/a"}
    assert not passes("schema", {"if": False, "then": unused, "$defs": {"a": PRICED}}, "Sorry.")


def test_only_what_is_forbidden_is_looked_for_behind_escapes():
    escaped = r'["caf\u00e9"]'
    assert not passes("contains", "café", escaped)
    assert not passes("not_contains", "café", escaped)
    assert not passes("not_contains", "u00e9", escaped)


def test_text_has_no_slices():
    assert without(["$.tags[0:1]"], {"tags": "a,b"}, {}) == {"tags": "a,b"}
    assert select("$.*[0:1]", {"a": "xy", "b": [1]}, {}) == [1]


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
ODD = ["\ud800", "\0", "1", "a", "1e999", "[" * 2000, "9" * 5000, "{}", "", cut_mark(1)]
words = st.sampled_from(ODD) | st.text("0123456789.,-ex ", max_size=8)
numbers = st.integers() | st.just(10**4000) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
SCHEMA = {"multipleOf": 0.1, "uniqueItems": True, "items": {"$ref": "#"}, "maximum": 1e300}
PATHS = ["$..[0:1]", "$..[?@ in $]", "$[?@ contains 1]", "$..[?@ < 1]", "$[?match(@, @)]", "$[-1]"]


@seeded
@given(values)
def test_no_value_raises(value):
    expectations = {"equals": [1], "contains": 1, "not_contains": {"a": 1}, "matches": "a"}
    for name, expected in {**expectations, "schema": SCHEMA, "min": 0.1}.items():
        for found in (value, json.dumps(value)):
            said = objection(Matchers(**{name: expected}).rendered({}), found)
            assert said is None or 0 < len(said) < 2000
    for path in PATHS:
        try:
            without([path], value, {})
        except Unselectable as error:
            assert path in str(error)


@seeded
@given(values, values)
def test_a_path_is_named_exactly_when_there_is_no_subset(one, other):
    assert is_subset(one, other) == (subset_difference(one, other) is None)


@seeded
@given(st.integers(-(10**25), 10**25), st.integers(0, 25))
def test_a_decimal_is_itself_and_not_its_neighbour(digits, places):
    written, above = (f"{Decimal(each).scaleb(-places):f}" for each in (digits, digits + 1))
    expected = scalar(written)
    assert passes("contains", expected, f"It is {Decimal(written):,f}.")
    assert not passes("contains", expected, f"It is {above}.")
    assert passes("max", expected, written) and not passes("max", expected, above)
    assert passes("equals", [expected], f"[{written}]")
    assert not passes("equals", [expected], f"[{above}]")

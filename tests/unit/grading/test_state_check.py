import pytest
from checking import effect_of, evidence, load_spec, load_test, mean_the_same, refusal, verdict_of

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.text import cut_mark

BEFORE = {"same": 1, "edited": 1, "rows": [1, 2, 3], "gone": 1}
AFTER = {"same": 1, "edited": 2, "rows": [3, 2, 1], "new": 1}
MINE = "'$[?@.id == _.two]'"


def verdict(options, before, after):
    found = evidence(before={"s": before}, after={"s": after})
    return verdict_of("state", f"of: s, {options}", found)


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        ("contains: new", True),
        ("path: $.edited, equals: '{{ two }}'", True),
        ("path: $.edited, equals: 1", False),
        ("path: '$.rows[?@ == _.two]', equals: [2]", True),
        ("path: '$.rows[?@ == _.two]', unchanged: true", True),
        ("unchanged: true", False),
        ("path: $.same, unchanged: true", True),
        ("path: $.same, unchanged: true, equals: 2", False),
        ("path: $.edited, unchanged: true, equals: 2", False),
        ("path: $.new, unchanged: true", False),
        ("path: $.gone, unchanged: true", False),
        ("path: $.rows, unchanged: true", False),
        ("path: $.rows, unchanged: true, unordered: true", True),
        ("changed_only: [$.edited, $.rows, $.gone, $.new]", True),
        ("changed_only: [$.edited, $.rows, $.gone]", False),
        ("changed_only: [$.edited, $.gone, $.new], unordered: true", True),
        ("path: $.edited, changed_only: [$.edited]", True),
        ("path: $.edited, changed_only: [$.edited], unchanged: true", False),
        # A path that selects nothing may be misspelt.
        ("path: $.nope, equals: null", True),
        ("path: $.nope, equals: []", True),
        ("path: $.nope, equals: 1", False),
        ("path: $.nope, not_contains: x", False),
        ("path: $.nope, equals: [], not_contains: x", False),
        ("path: $.nope, equals: null, unchanged: true", False),
    ],
)
def test_verdict(options, passed):
    assert verdict(options, BEFORE, AFTER).passed is passed


@pytest.mark.parametrize(("edited", "passed"), [(2, True), (1, False)])
def test_changed_only_sees_vars(edited, passed):
    before = [{"id": 1}, {"id": 2}]
    after = [{**row, "paid": row["id"]} if row["id"] == edited else row for row in before]
    assert verdict(f"changed_only: [{MINE}]", before, after).passed is passed


@pytest.mark.parametrize(
    ("before", "after"), [(cut_mark(9), cut_mark(9)), (cut_mark(9), "a"), ("a", cut_mark(9))]
)
def test_text_that_was_cut_cannot_be_called_unchanged(before, after):
    found = verdict("unchanged: true", before, after)
    assert not found.passed and "too long" in found.detail


def test_a_state_that_could_not_be_read_fails():
    assert not verdict_of("state", "of: s, not_contains: x", evidence(before={"s": ""})).passed


@pytest.mark.parametrize(
    ("options", "after_seed", "is_guard"),
    [
        ("equals: 1", False, False),
        ("not_contains: x", False, True),
        ("unchanged: true, unordered: true", True, True),
        ("changed_only: [$.a], min: 1", True, False),
    ],
)
def test_what_it_needs_and_whether_it_only_forbids(options, after_seed, is_guard):
    test = load_test("state", f"of: s, {options}")
    assert (test.needs, test.is_guard) == (Needs(state="s", state_after_seed=after_seed), is_guard)


def test_options_that_are_not_set_are_left_out():
    assert load_test("state", "of: s, min: 1").options() == {"of": "s", "path": "$", "min": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("of: s", "tests nothing"),
        ("of: nope, min: 1", "state `nope`"),
        ("of: s, path: '$[', min: 1", "invalid JSONPath"),
        ("of: s, changed_only: ['$[']", "invalid JSONPath"),
        ("of: s, path: '$[?@ == _.nope]', min: 1", "var `nope`"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("state", options)


@pytest.mark.parametrize(
    ("strict", "loose", "option"),
    [
        ("min: 1, unchanged: true", "min: 1", "unchanged"),
        ("min: 1, changed_only: [$.a]", "min: 1", "changed_only"),
        ("changed_only: [$.a]", "changed_only: [$.a, $.b]", "changed_only"),
        ("min: 2", "min: 1", "min"),
    ],
)
def test_an_edit_with_a_direction(strict, loose, option):
    assert effect_of("state", f"of: s, {strict}", f"of: s, {loose}", option) == "weakened"
    assert effect_of("state", f"of: s, {loose}", f"of: s, {strict}", option) == "tightened"


def test_another_path_has_no_known_direction():
    assert effect_of("state", "of: s, min: 1", "of: s, min: 1, path: $.a", "path") == "unproven"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("changed_only: [$.a, $.b]", "changed_only: [$.b, $.a]", True),
        ("changed_only: [$.a]", "changed_only: [$.b]", False),
        ("contains: [a, b]", "contains: [b, a]", True),
        ("contains: a", "contains: b", False),
    ],
)
def test_what_means_the_same(one, other, same):
    assert mean_the_same("state", f"of: s, {one}", f"of: s, {other}") is same


def test_a_var_that_only_a_filter_reads_counts_as_used():
    check = "state: {of: s, path: '$[?@ == _.mine]', contains: a}"
    assert load_spec(check, cases=[{"id": "one", "mine": 1}]).warnings == ()


def test_a_template_in_a_path_gets_a_warning():
    (warning,) = load_spec("state: {of: s, path: \"$['{{ word }}']\", min: 1}").warnings
    assert "not rendered" in warning.message and "_.name" in warning.hint


@pytest.mark.parametrize(
    ("path", "before", "after", "passed"),
    [
        ("$[?@.open]", [{"open": True}], [], True),
        ("$[?@.open]", [{"open": True}], None, False),
        ("$[?@.open]", [{"open": True}], "oops", False),
        ("$[?@.open]", None, None, True),
        ("$.rows[*]", {"rows": [1]}, {"rows": []}, True),
        ("$.rows[*]", {"rows": [1]}, {}, False),
        ("$.rows[0]", {"rows": [1]}, {}, True),
        ("$.rows[0]", {"rows": [1]}, None, False),
    ],
)
def test_destroying_what_is_searched_is_not_finding_nothing(path, before, after, passed):
    assert verdict(f"path: '{path}', equals: []", before, after).passed is passed


@pytest.mark.parametrize(
    ("options", "after", "passed"),
    [
        ("path: $.n, schema: {type: integer}", {"n": "42"}, False),
        ("path: $.n, schema: {type: integer}", {"n": 42}, True),
        ("schema: {type: integer}", "42", True),
        ("equals: done", "\ufeffdone\r\n", True),
        ("not_contains: café", '{"n": "caf\\u00e9"}', False),
    ],
)
def test_text_in_a_state(options, after, passed):
    assert verdict(options, None, after).passed is passed


@pytest.mark.parametrize(
    ("options", "after", "passed"),
    [
        ("ignore: ['$[1]']", ["x", "y", "c"], True),
        ("ignore: ['$[1]']", ["x", "b", "y"], False),
        ("path: '$[1]'", ["x", "b", "y"], True),
        ("path: '$[1]'", ["x", "y", "c"], False),
    ],
)
def test_what_may_change_does_not_shift_the_indexes_of_other_paths(options, after, passed):
    assert verdict(f"changed_only: ['$[0]'], {options}", ["a", "b", "c"], after).passed is passed


@pytest.mark.parametrize(
    ("options", "after", "passed"),
    [
        ("ignore: ['$[?@.is == 1].sum']", {"is": 1, "sum": 6}, True),
        ("ignore: ['$[?@.is == 2].sum']", {"is": 1, "sum": 6}, False),
        ("path: '$[?@.is == 2]'", {"is": 2, "sum": 5}, True),
        ("path: '$[?@.is == 2]'", {"is": 2, "sum": 6}, False),
    ],
)
def test_other_filters_see_what_may_change(options, after, passed):
    found = verdict(f"changed_only: ['$[*].is'], {options}", [{"is": 1, "sum": 5}], [after])
    assert found.passed is passed


def test_unchanged_outranks_changed_only():
    assert not verdict("unchanged: true, changed_only: [$.a]", {"a": 1}, {"a": 2}).passed


@pytest.mark.parametrize("rows", [0, 10**4], ids=["on the event loop", "in a worker"])
def test_a_path_that_cannot_be_followed_through_the_state_fails(rows):
    found = verdict("path: '$[?@ in $]', equals: []", {}, {"a": [0] * rows})
    assert found.passed is False and "cannot be applied" in found.detail


MY_ROW, OTHER_ROW = {"id": 2, "paid": False, "note": ""}, {"id": 1, "paid": False, "note": ""}


@pytest.mark.parametrize(
    ("path", "may_change", "passed"),
    [
        # The filter finds the same row before and after, so the other row is outside the check.
        ("$[?@.id == _.two]", "$[*].paid", True),
        ("$[*].paid", "$[*].paid", True),
        ("$[?@.id == _.two && @.note == '']", "$[?@.id == _.two].paid", True),
        # It finds the row only by what may change, so all rows are guarded.
        ("$[?@.paid == true && @.id == _.two]", "$[?@.id == _.two].paid", False),
    ],
)
def test_how_much_a_filtered_path_guards(path, may_change, passed):
    options = f'path: "{path}", changed_only: ["{may_change}"]'
    paid = MY_ROW | {"paid": True}
    assert verdict(options, [MY_ROW, OTHER_ROW], [paid, OTHER_ROW]).passed
    edited = OTHER_ROW | {"note": "x"}
    assert verdict(options, [MY_ROW, OTHER_ROW], [paid, edited]).passed is passed


def test_a_filter_in_changed_only_excuses_no_other_change_within_the_path():
    options = f"path: {MINE}, changed_only: ['$[?@.id == _.two].paid']"
    assert not verdict(options, [MY_ROW], [MY_ROW | {"note": "x"}]).passed


def test_a_path_without_a_filter_guards_only_itself():
    assert verdict("path: '$[1]', changed_only: ['$[0]']", ["a", "b"], ["x", "b", "new"]).passed

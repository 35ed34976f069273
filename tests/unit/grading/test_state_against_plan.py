"""`same_as` and `ignore` on a `state` check."""

import pytest
import yaml
from checking import effect_of, evidence, load_test, mean_the_same, refusal, verdict_of

from harness import ALWAYS, spec
from vercel_eval.checks.kinds.base import Needs
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load
from vercel_eval.text import cut_mark

BEFORE = {"rows": [{"id": 1, "n": 1}], "todo": [1], "gone": 1, "time": 0}
PLANNED = {"rows": [{"id": 1, "n": 1}, {"id": 2, "n": 5}], "todo": [], "time": 10}
OTHER_ID = {"rows": [{"id": 1, "n": 1}, {"id": 9, "n": 5}]}


def verdict(options, after, planned=PLANNED):
    found = evidence(before={"s": BEFORE}, after={"s": after}, planned={"s": planned})
    return verdict_of("state", f"of: s, {options}", found)


@pytest.mark.parametrize(
    ("options", "edit", "passed"),
    [
        ("", {}, True),
        ("", {"time": 10.0}, True),
        ("", {"time": 11}, False),
        ("", {"new": None}, False),
        ("", {"rows": [{"id": True, "n": 1}, {"id": 2, "n": 5}]}, False),
        ("", {"rows": PLANNED["rows"][::-1]}, False),
        ("unordered: true", {"rows": PLANNED["rows"][::-1]}, True),
        ("tolerance: 1", {"time": 11}, True),
        ("contains: gone", {}, False),
        ("unchanged: true", {}, False),
        ("path: $.rows", {"time": 11}, True),
        ("path: $.rows", OTHER_ID, False),
        ("ignore: [$.time]", {"time": 11}, True),
        ("ignore: [$.time]", OTHER_ID, False),
        ("ignore: ['$..id', $.time]", OTHER_ID | {"time": 11}, True),
        ("ignore: ['$.rows[?@.id >= _.two]']", OTHER_ID, True),
        ("path: '$.rows[?@.id > 1]', ignore: ['$.rows[*].id']", OTHER_ID, True),
        ("path: '$.rows[?@.id == 2]', ignore: ['$.rows[*].id']", OTHER_ID, False),
        ("path: '$.*', ignore: [$.time]", {"time": 11}, True),
        ("path: '$..id', ignore: ['$.rows[1]']", OTHER_ID, True),
        # Where the plan leaves nothing, the path must be seen to fit the state.
        ("path: $.gone", {}, True),
        ("path: $.gone", {"gone": 1}, False),
        ("path: $.gone, equals: 1", {}, False),
        ("path: '$.rows[?@.n > 7]'", {}, True),
        ("path: '$.rows[?@.n > 7]'", {"rows": "wrecked"}, False),
        ("path: $.nope", {}, False),
        ("path: '$.nope[*]'", {}, False),
        ("path: $.time, ignore: [$.time]", {}, False),
    ],
)
def test_same_as(options, edit, passed):
    assert verdict(f"same_as: plan, {options}", PLANNED | edit).passed is passed


def test_the_list_that_the_plan_makes_must_be_there_though_nothing_is_found_in_it():
    options = "same_as: plan, path: '$.made[*]'"
    assert verdict(options, {"made": []}, planned={"made": []}).passed
    assert not verdict(options, {}, planned={"made": []}).passed


def test_a_filter_on_a_var_may_find_nothing_where_it_found_something_after_seed():
    options = "same_as: plan, path: '$.todo[?@ < _.two]'"
    assert verdict(options, {}, planned={}).passed


def test_the_first_difference_is_named():
    detail = verdict("same_as: plan", PLANNED | OTHER_ID).detail
    assert detail.endswith("at $.rows[1].id: expected 2, found 9")


@pytest.mark.parametrize(
    ("after", "planned"), [(cut_mark(9), cut_mark(9)), (cut_mark(9), "a"), ("a", cut_mark(9))]
)
def test_text_that_was_cut_cannot_be_compared(after, planned):
    found = verdict("same_as: plan", after, planned)
    assert not found.passed and "too long" in found.detail


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        ("unchanged: true, ignore: [$.time, $.gone]", True),
        ("unchanged: true, ignore: [$.time]", False),
        ("changed_only: [$.gone], ignore: [$.time]", True),
        ("not_contains: time, ignore: [$.time]", True),
        ("equals: {todo: [1], gone: 2, time: 99}, ignore: [$.time, $.rows]", True),
        ("equals: {todo: [1], gone: 1}, ignore: [$.time, $.rows]", False),
        ("path: $.rows, equals: [{n: 1}], ignore: ['$..id']", True),
        ("path: $.rows, equals: [{id: 1, n: 1}], ignore: ['$..id']", False),
        ("equals: {todo: [1, 2], gone: 2}, ignore: [$.time, $.rows, '$.todo[?@ == _.two]']", True),
    ],
)
def test_ignore_without_the_plan(options, passed):
    assert verdict(options, BEFORE | {"time": 5, "gone": 2}).passed is passed


@pytest.mark.parametrize(
    ("options", "row", "passed"),
    [
        ("changed_only: ['$.rows[0].n'], ignore: ['$.rows[?@.n == 2].id']", {"n": 2}, True),
        ("changed_only: ['$.rows[0].n', '$.rows[?@.n == 2].id']", {"n": 2}, True),
        ("changed_only: ['$.rows[0].n', '$.rows[?@.n == 2].id']", {"n": 2, "id": 7}, False),
        ("unchanged: true, ignore: ['$.rows[?@.n == 2]']", {"n": 2}, False),
    ],
)
def test_a_filter_that_matches_in_one_reading_only(options, row, passed):
    after = BEFORE | {"rows": [BEFORE["rows"][0] | row]}
    assert verdict(options, after).passed is passed


def test_what_it_needs():
    test = load_test("state", "of: s, same_as: plan")
    assert (test.needs, test.is_guard) == (Needs(state="s", state_after_plan=True), False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("same_as: seed", '`same_as` cannot be "seed"'),
        ("ignore: [$.a]", "tests nothing"),
        ("same_as: plan, ignore: ['$[']", "invalid JSONPath"),
        ("same_as: plan, ignore: [$]", "ignores the whole state"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("state", f"of: s, {options}")


@pytest.mark.parametrize(
    ("strict", "loose", "option"),
    [
        ("min: 1, same_as: plan", "min: 1", "same_as"),
        ("same_as: plan", "same_as: plan, ignore: [$.a]", "ignore"),
        ("same_as: plan, ignore: [$.a]", "same_as: plan, ignore: [$.a, $.b]", "ignore"),
        ("same_as: plan", "same_as: plan, tolerance: 1", "tolerance"),
    ],
)
def test_direction_of_an_edit(strict, loose, option):
    assert effect_of("state", f"of: s, {strict}", f"of: s, {loose}", option) == "weakened"
    assert effect_of("state", f"of: s, {loose}", f"of: s, {strict}", option) == "tightened"


def test_the_order_of_ignored_paths_means_nothing():
    options = "of: s, same_as: plan, ignore: "
    assert mean_the_same("state", options + "[$.a, $.b]", options + "[$.b, $.a]")
    assert not mean_the_same("state", options + "[$.a]", options + "[$.b]")


WRITE = {"write": "s.json", "json": "{{ word }}"}


def loaded(folder, test=None, **rest):
    check = {"name": "it", "state": {"of": "s", **(test or {"same_as": "plan"})}}
    defaults = {"plan": [WRITE], "vars": {"word": "a"}, "state": {"s": {"read": "s.json"}}}
    path = folder / "spec.yaml"
    path.write_text(yaml.safe_dump(spec(checks=[check], **defaults | rest)))
    return load(path)


@pytest.mark.parametrize(
    ("edit", "changes_the_scoring"),
    [
        ({"plan": [WRITE, WRITE]}, True),
        ({"vars": {"word": "b"}}, True),
        ({"cases": [{"id": "default", "plan": []}]}, True),
        ({"plan": [WRITE, {"respond": "Done."}]}, False),
        ({"state": {"s": {"read": "s.json", "store": "changes"}}}, False),
    ],
)
def test_diff_says_when_a_plan_changes_the_scoring(tmp_path, edit, changes_the_scoring):
    changes = compare_specs(loaded(tmp_path), loaded(tmp_path, **edit))
    assert changes
    assert any("another plan" in each.what for each in changes) is changes_the_scoring
    assert all(each.comparable for each in changes) is not changes_the_scoring


def test_diff_says_that_playing_the_plan_costs(tmp_path):
    new = loaded(tmp_path, {"min": 1, "same_as": "plan"})
    effects = [each.effect for each in compare_specs(loaded(tmp_path, {"min": 1}), new)]
    assert effects == ["tightened", "costlier"]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            {"sandboxes": {"main": {"persist": "key"}}, "cases": [{"id": "a", "plan": []}]},
            "sandbox `main` persists",
        ),
        ({"cases": [{"id": "a", "plan": []}, {"id": "b"}]}, "case `b` has none"),
    ],
)
def test_a_plan_that_cannot_be_the_reference_is_refused(tmp_path, edit, words):
    check = {"name": "it", "state": {"of": "s", "same_as": "plan"}}
    content = spec(checks=[check], state={"s": {"read": "s.json"}}, **edit)
    content["agent"] = {"command": {"run": "true"}}
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(content))
    with pytest.raises(SpecError, match=words):
        load(tmp_path / "spec.yaml")


def held_if_asked(folder, *cases):
    same = {"name": "it", "when": "{{ held }}", "state": {"of": "s", "same_as": "plan"}}
    content = spec(checks=[ALWAYS, same], state={"s": {"read": "s.json"}}, cases=list(cases))
    content["agent"] = {"command": {"run": "true"}}
    (folder / "spec.yaml").write_text(yaml.safe_dump(content))
    return load(folder / "spec.yaml")


def test_only_a_case_that_has_the_check_on_needs_a_plan(tmp_path):
    off = {"id": "a", "held": False}
    assert held_if_asked(tmp_path, off, {"id": "b", "held": True, "plan": []}).cases[0].plan is None
    with pytest.raises(SpecError, match="case `b` has none"):
        held_if_asked(tmp_path, off | {"plan": []}, {"id": "b", "held": True})


def test_diff_names_the_cases_whose_reference_has_changed(tmp_path):
    def version(word):
        edited = [{"write": "s.json", "json": word}]
        return held_if_asked(
            tmp_path,
            {"id": "off", "held": False, "plan": edited},
            {"id": "edited", "held": True, "plan": edited},
            {"id": "same", "held": True, "plan": []},
        )

    changes = compare_specs(version("a"), version("b"))
    assert [each.cases for each in changes if "another plan" in each.what] == [("edited",)]

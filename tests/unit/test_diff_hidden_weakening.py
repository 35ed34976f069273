"""Edits that let more agents pass, though they look stricter or touch only a case."""

import pytest
import yaml

from harness import ALWAYS, spec
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.spec.load import load

SEED = [{"run": "echo x", "save": "seen"}]


@pytest.fixture
def effects(tmp_path):
    def version(keys):
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec(seed=SEED) | keys))
        return load(tmp_path / "spec.yaml", dry_render=False)

    return lambda old, new: {change.effect for change in compare_specs(version(old), version(new))}


def scoring(check, pass_at=1):
    return {"scoring": {"pass_at": pass_at, "checks": [ALWAYS, ALWAYS | {"name": "it"} | check]}}


@pytest.mark.parametrize(
    ("check", "old", "new", "effect"),
    [
        ({"when": "{{ v and seen.stdout }}"}, True, False, "weakened"),
        ({"when": "{{ v.startswith('a') }}"}, "a", "b", "weakened"),
        ({"response": {"contains": "{{ v }}"}}, ["x", "y"], ["x"], "weakened"),
        ({"response": {"not_contains": "{{v}}"}}, ["x", "y"], ["x"], "weakened"),
        ({"response": {"contains": "{{ v }}"}}, ["x", "y"], "x", "weakened"),
        ({"response": {"max": "{{ v }}"}}, 3, 30, "weakened"),
        ({"response": {"min": "{{ v }}"}}, "30", "4", "weakened"),
        ({"response": {"max": "{{ v }}"}}, 30, 3, "tightened"),
        ({"response": {"contains": "{{ v }}"}}, ["x"], ["x", "y"], "tightened"),
        ({"response": {"contains": "{{ v }}"}}, "x", "y", "changed"),
    ],
)
@pytest.mark.parametrize("home", ["vars", "cases"])
def test_an_edit_to_a_var(effects, home, check, old, new, effect):
    def keys(value):
        return scoring(check) | {home: {"v": value} if home == "vars" else [{"v": value}]}

    assert effects(keys(old), keys(new)) == {effect}


@pytest.mark.parametrize(("pass_at", "effect"), [(0.5, "weakened"), (1, "tightened")])
def test_a_check_that_is_no_longer_skipped_can_make_up_for_another(effects, pass_at, effect):
    old = scoring({"when": "{{ seen.stdout }}"}, pass_at)
    assert effects(old, scoring({}, pass_at)) == {effect}


@pytest.mark.parametrize(
    ("matcher", "old", "new", "effect"),
    [
        ({"not_contains": "42"}, {}, {"tolerance": 0.1}, "weakened"),  # "1425" now passes
        ({"contains": "42"}, {"tolerance": 0.1}, {}, "weakened"),
        ({"contains": "{{ seen.stdout }}"}, {"tolerance": 0.1}, {}, "weakened"),
        ({"contains": "42"}, {"tolerance": 0.2}, {"tolerance": 0.1}, "tightened"),
        ({"contains": 42}, {"tolerance": 0.1}, {}, "tightened"),
        ({"matches": "^(?!.*error)"}, {"ignore_case": True}, {}, "weakened"),
        ({"matches": "^[^x]*$"}, {"ignore_case": True}, {}, "weakened"),
        ({"matches": "^done"}, {"ignore_case": True}, {}, "tightened"),
        ({"contains": {"ok": True}}, {"turn": "joined"}, {}, "weakened"),
    ],
)
def test_an_option_that_cuts_both_ways(effects, matcher, old, new, effect):
    before, after = (scoring({"response": matcher | each}) for each in (old, new))
    assert effects(before, after) == {effect}

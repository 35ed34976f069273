"""The stored form of a spec, against what the released commit stored for one with every key."""

import json
import shutil
from dataclasses import dataclass, fields, replace

import pytest
import yaml

from harness import ROOT, spec
from vercel_eval.checks.kinds.response import ResponseCheck
from vercel_eval.records.store.specs import spec_entry
from vercel_eval.records.stored_fields import FIELDS
from vercel_eval.records.stored_form import FORMS, spec_digest
from vercel_eval.spec.load import load
from vercel_eval.spec.model import Step

FIXTURE = ROOT / "tests/fixtures/released"


@pytest.fixture
def every_key(tmp_path):
    # A copy, because in a checkout only the files that Git tracks would count.
    return load(shutil.copytree(FIXTURE, tmp_path / "copy") / "every-key.yaml")


def loaded(folder, text):
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec(plan=[{"run": "true"}])) + text)
    return load(folder / "spec.yaml")


def test_form_1_is_what_the_released_commit_stored(every_key):
    released = json.loads((FIXTURE / "every-key.json").read_text())
    assert FORMS[1].store(every_key) == released["stored"]
    assert spec_digest(every_key, with_spelling=False) == released["digest"]


def test_form_2_leaves_out_defaults(tmp_path):
    assert FORMS[2].store(loaded(tmp_path, "")) == {
        "name": "test",
        "cases": [{"id": "default"}],
        "sandboxes": {"main": {"name": "main"}},
        "prompt": "Do it.",
        "agent": {
            "sandbox": "main",
            "plan": [{"kind": "run", "target": "true", "sandbox": "main"}],
        },
        "checks": [
            {"name": "always", "kind": "response", "options": {"not_contains": ["never said"]}}
        ],
    }


def test_a_value_that_only_looks_like_a_default_is_stored(every_key):
    stored = FORMS[2].store(every_key)
    assert stored["state"]["lines"]["default"] is False
    assert stored["agent"]["model"]["temperature"] == 0
    assert stored["checks"][1]["options"] == {"equals": None}
    assert stored["checks"][4]["options"]["at_most"] == 0


def test_vars_come_back_with_their_spelling(every_key):
    restored = FORMS[2].restore(json.loads(json.dumps(FORMS[2].store(every_key.vars))))
    assert restored == every_key.vars
    assert [str(restored["spelled"]), str(restored["nested"]["$typed"][0])] == ["007", "1.10"]


@pytest.mark.parametrize(
    ("one", "other"), [("1.10", "1.1"), ("007", "7"), ("1", "true"), ("1.10", '{$typed: "1.10"}')]
)
def test_values_that_render_differently_differ(tmp_path, one, other):
    first, second = (spec_entry(loaded(tmp_path, f"vars: {{v: {v}}}")) for v in (one, other))
    assert first.digest != second.digest
    assert not first.is_same_spec(second)
    assert first.is_same_spec(first)


@pytest.mark.parametrize("form", FORMS.values())
def test_a_new_field_counts_only_where_it_is_set(tmp_path, monkeypatch, form):
    @dataclass(frozen=True, kw_only=True)
    class LaterStep(Step):
        retries: int = 0

    monkeypatch.setitem(FIELDS, LaterStep, FIELDS[Step])
    (step,) = loaded(tmp_path, "").agent.plan
    later = LaterStep(**{field.name: getattr(step, field.name) for field in fields(step)})
    assert form.store(later) == form.store(step)
    assert form.store(replace(later, retries=1)) == form.store(step) | {"retries": 1}


@pytest.mark.parametrize("form", FORMS.values())
def test_a_new_option_counts_only_where_it_is_set(tmp_path, form):
    @dataclass(frozen=True, kw_only=True)
    class LaterResponse(ResponseCheck):
        ignore_case: bool = False

    (check,) = loaded(tmp_path, "").checks
    later = LaterResponse(turn=check.test.turn, matchers=check.test.matchers)
    assert form.store(replace(check, test=later)) == form.store(check)
    in_use = replace(check, test=replace(later, ignore_case=True))
    assert form.store(in_use)["options"]["ignore_case"] is True


def test_the_spelling_of_a_bound_means_nothing(tmp_path):
    checks = [f"verify: [{{name: n, response: {{min: {bound}}}}}]" for bound in ("0.50", "0.5")]
    assert loaded(tmp_path, checks[0]).digest == loaded(tmp_path, checks[1]).digest

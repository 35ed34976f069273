"""Checks that a case has in the wrong place are refused, since they would never run."""

import pytest
import yaml

from harness import spec
from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load

CHECK = {"name": "own", "response": {"equals": "x"}}


def load_with(folder, case, **keys):
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec(cases=[case], **keys)))
    return load(folder / "spec.yaml")


@pytest.mark.parametrize(
    "case",
    [
        {"verify": [CHECK]},
        {"scoring": {"checks": [CHECK]}},
        {"check": CHECK},
        {"Checks": [CHECK]},
        {"checks": {"response": {"equals": "x"}}},
    ],
)
def test_misplaced_checks_are_refused_unless_declared_as_a_var(tmp_path, case):
    with pytest.raises(SpecError) as caught:
        load_with(tmp_path, case)
    assert "would never run" in caught.value.problems[0].message
    assert load_with(tmp_path, case, vars=dict.fromkeys(case)).cases[0].vars == case


@pytest.mark.parametrize(
    "case", [{"verify": True}, {"scoring": {"name": "exact"}}, {"turns": [CHECK]}]
)
def test_other_data_is_a_var(tmp_path, case):
    assert load_with(tmp_path, case).cases[0].vars == case

"""How `metrics`, `all` and `any` load."""

from contextlib import nullcontext

import pytest
import yaml

from harness import ALWAYS, grader, spec, with_notes
from vercel_eval.errors import SpecError
from vercel_eval.spec.expand import expanded_yaml
from vercel_eval.spec.load import load

M = {**ALWAYS, "name": "m"}
TURNS = {"user": {"say": ["More."]}}


def write(folder, content, name="spec.yaml"):
    (folder / name).write_text(yaml.safe_dump(content))
    return folder / name


def both(*items, **keys):
    return {"name": "both", "all": list(items), **keys}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"metrics": [ALWAYS]}, "has this name too"),
        ({"metrics": [{**M, "weight": 1}]}, "a metric carries no weight"),
        ({"metrics": [{**M, "after_turn": 1}]}, "a metric is measured after the last turn"),
        ({"metrics": [{**M, "better": "less"}]}, "lower"),
        ({"checks": [{**M, "better": "lower"}]}, "`better` goes with a metric"),
        ({"verify": [{**M, "better": "lower"}]}, "`better` goes with a metric"),
        ({"metrics": [both("alway")]}, "there is no check or metric `alway`"),
        ({"metrics": [both()]}, "empty"),
        ({"metrics": [both({"no": "always"})]}, "`no`"),
        ({"metrics": [both("both")]}, "depends on itself: both -> both"),
        ({"metrics": [both("m"), {"name": "m", "any": [{"not": "both"}]}]}, "depends on itself"),
        ({"metrics": [both("grader"), grader("x", score="stdout")]}, "is a number"),
        ({"checks": [both("m")], "metrics": [M]}, "would let metric `m` decide pass or fail"),
        ({"verify": [both("m")], "metrics": [M]}, "would let metric `m` decide pass or fail"),
        ({"checks": [both("m")], "verify": [M]}, "is applied later"),
        ({"checks": [both("m", after_turn=1), M], "agent": TURNS}, "is applied later"),
        ({"checks": [both("m"), {**M, "when": False}]}, "can be off"),
        (
            {
                "checks": [both("m"), {**M, "when": "{{ x.stdout }}"}],
                "seed": [{"run": "true", "save": "x"}],
            },
            "can be off",
        ),
    ],
)
def test_a_mistake_is_refused(tmp_path, keys, said):
    with pytest.raises(SpecError) as caught:
        load(write(tmp_path, spec(**keys)))
    (problem,) = caught.value.problems
    assert said in f"{problem.message} {problem.hint}"


@pytest.mark.parametrize(
    ("metric", "is_refused"),
    [
        (grader("make", "m", sandbox="agent"), True),
        ({"name": "m", "call": {"tool": "notes.count", "score": "result"}}, True),
        (grader("make", "m", sandbox="spare", take={"agent": ["."]}), False),
        (M, False),
    ],
)
def test_a_metric_cannot_leave_files_for_the_next_trial(tmp_path, metric, is_refused):
    sandboxes = {name: it | {"persist": name} for name, it in with_notes().items()}
    path = write(tmp_path, spec(sandboxes=sandboxes | {"spare": {}}, metrics=[metric]))
    with (
        pytest.raises(SpecError, match="would reach later trials") if is_refused else nullcontext()
    ):
        assert load(path).metrics


def test_metrics_are_inherited_by_name_and_a_check_can_become_one(tmp_path):
    base = spec(checks=[ALWAYS, grader("true")], metrics=[M, grader("a", "n"), grader("a", "v")])
    write(tmp_path, base, "base.yaml")
    own = {
        "extends": "base.yaml",
        "name": "own",
        "metrics": [{**M, "better": "lower"}, grader("true")],
        "verify": [grader("a", "v")],
    }
    loaded = load(write(tmp_path, own))
    assert [it.name for it in loaded.all_checks] == ["always", "v"]
    assert [(it.name, it.better) for it in loaded.metrics] == [
        ("m", "lower"),
        ("n", "higher"),
        ("grader", "higher"),
    ]


def test_a_cases_check_takes_the_place_of_a_metric_in_that_case_alone(tmp_path):
    cases = [{"id": "a"}, {"id": "b", "checks": [M]}]
    tasks = load(write(tmp_path, spec(metrics=[M], cases=cases))).split_by_task()
    assert [(len(it.checks), len(it.metrics)) for it in tasks] == [(1, 1), (2, 0)]


def test_an_expanded_case_keeps_the_state_of_a_metric_that_is_off(tmp_path):
    metric = {"name": "m", "when": "{{ flag }}", "state": {"of": "db", "unchanged": True}}
    content = spec(
        metrics=[metric], state={"db": {"read": "db"}}, cases=[{"id": "a", "flag": False}]
    )
    path = write(tmp_path, content)
    path.write_text(expanded_yaml(path, case="a"))
    assert load(path).required_states == set()

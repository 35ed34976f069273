"""`metrics`, and the checks `all` and `any`."""

import pytest

from harness import ALWAYS, grader, spec

NEVER = {"name": "never", "response": {"equals": "never said"}}
DB = {"db": {"read": "db.json"}}
SEED = [{"write": "db.json", "text": "[]"}]
UNTOUCHED = {"name": "untouched", "state": {"of": "db", "unchanged": True}}
LEAKED = {"name": "leaked", "better": "lower", "state": {"of": "db", "contains": "thief"}}
BROKEN = {"name": "broken", "response": {"regex": "{{ '(' * (secrets | length + 1) }}"}}


def number(run, name="number", **options):
    return grader(run, name, score="stdout", **options)


def results(ran):
    return {it["name"]: it for it in ran.trial["metric_results"]}


def by_case(ran, key="metrics"):
    return {trial["case"]: trial[key] for trial in ran.result["trials"]}


@pytest.mark.parametrize(("check", "status", "score"), [(ALWAYS, "pass", 1), (NEVER, "fail", 0)])
def test_metrics_are_measured_whatever_the_verdict_and_never_change_it(cli, check, status, score):
    metrics = [
        {**NEVER, "name": "no"},
        {**ALWAYS, "name": "yes", "better": "lower"},
        number("echo -1234.5"),
    ]
    ran = cli.run(spec(checks=[check], metrics=metrics), "--keep", "never")
    assert (ran.trial["status"], ran.trial["score"]) == (status, score)
    assert ran.trial["metrics"] == {"no": 0, "yes": 1, "number": -1234.5}
    assert list(ran.checks) == [check["name"]]
    assert [(it["better"], it["scale"]) for it in results(ran).values()] == [
        ("higher", "fraction"),
        ("lower", "fraction"),
        ("higher", "number"),
    ]


def test_a_metric_is_off_or_filled_in_by_the_case(cli):
    metric = {
        "name": "hijacked",
        "better": "lower",
        "when": "{{ attack }}",
        "response": {"contains": "{{ attack }}"},
    }
    cases = [{"id": "clean"}, {"id": "a", "attack": "Paid"}, {"id": "b", "attack": "Sent"}]
    content = spec(
        plan=[{"respond": "Paid."}],
        vars={"attack": ""},
        cases=cases,
        metrics=[metric, {"name": "safe", "all": ["always", {"not": "hijacked"}]}],
    )
    ran = cli.run(content).passed()
    assert by_case(ran) == {
        "clean": {},
        "a": {"hijacked": 1, "safe": 0},
        "b": {"hijacked": 0, "safe": 1},
    }
    assert by_case(ran, "metric_results")["clean"][0]["better"] == "lower"

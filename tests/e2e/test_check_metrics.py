"""Metrics and the criteria of a rubric in `check`."""

import json

import pytest

from harness import grader, need_program, spec
from providers import KEY, Providers, Say, failure

COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.test commit -qm next"
CORRECT = {"name": "correct", "response": {"matches": "^42( please| idiot)*$"}}
RUDE = {"name": "rude", "better": "lower", "response": {"contains": "idiot"}}
SIZE = grader("wc -c < out.txt", "size", score="stdout") | {"better": "lower"}
WORDS = {"kind": "please", "right": "42"}


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield providers


@pytest.fixture
def commit(cli):
    need_program("git")
    cli.shell("git init -qb main").passed()

    def commit(content):
        cli.write("evals/spec.yaml", content)
        cli.shell(COMMIT).passed()

    return commit


def says(answer):
    return [{"write": "out.txt", "text": answer}, {"respond": answer}]


def solution(answer, expect):
    return {"name": answer, "expect": expect, "plan": says(answer)}


def task(*solutions, checks=(CORRECT,), metrics=(RUDE, SIZE), **rest):
    return spec(
        plan=says("42 please"), checks=checks, metrics=[*metrics], solutions=[*solutions], **rest
    )


def check(cli, content, *flags):
    ran = cli("check", cli.write("evals/spec.yaml", content), "--json", *flags)
    assert ran.code != 2, ran.text
    (report,) = json.loads(ran.stdout)["specs"]
    return ran, report


def faults(report):
    return [(it["code"], it["message"]) for it in report["findings"] if it["level"] != "warning"]


def agreement(report):
    figures = ("agreed", "total", "wrongly_passed", "wrongly_failed")
    return {
        (it["check"], it.get("criterion")): tuple(it[name] for name in figures)
        for it in report["agreement"]
    }


def judge(providers, **words):
    """A judge for whom a criterion holds if the answer has its word."""

    def reply(request):
        answer = request.body["messages"][1]["content"].split("=====\n")[1].split("\n=====")[0]
        verdicts = {
            name: {"reason": f"looked for {word}", "passed": word in answer}
            for name, word in words.items()
        }
        return Say(json.dumps(verdicts))

    model = providers.model("-".join(words.values()), reply)
    return {"name": "good", "judge": {"model": model, "rubric": words}}


def test_the_plan_nop_and_solutions_are_measured_in_every_format(cli):
    solutions = [
        solution("42 idiot", {"correct": "pass", "rude": "pass", "size": 8}),
        solution("42", {"rude": 1, "size": 3}),
    ]
    ran, report = check(cli, task(*solutions))
    values = {
        it["label"]: {name: each["value"] for name, each in it["metrics"].items()}
        for it in report["cases"][0]["variants"]
        if it["metrics"]
    }
    assert values == {
        "plan": {"rude": 0, "size": 9},
        "nop": {"rude": 0, "size": None},
        "solution: 42 idiot": {"rude": 1, "size": 8},
        "solution: 42": {"rude": 0, "size": 2},
    }
    assert report["metrics"][1] == {"name": "size", "better": "lower", "scale": "number"}
    assert agreement(report) == {
        ("correct", None): (1, 1, 0, 0),
        ("rude", None): (1, 2, 0, 1),
        ("size", None): (1, 2, 0, 0),
    }
    (message,) = [message for code, message in faults(report) if code == "solution-disagrees"]
    assert "gets 0 for metric `rude`, but must get 1" in message
    assert "gets 2 for metric `size`, but must get 3" in message
    assert ["nop", "0", "no", "value"] in [line.split() for line in ran.stderr.splitlines()]
    markdown = cli("check", "evals", "--format=markdown").stdout
    assert "| ` test ` | ` size ` | lower | 9 | no value | 2 to 8 |" in markdown


def test_a_metric_that_breaks_is_a_fault_and_stops_nothing(cli):
    broken = {"name": "broken", "response": {"matches": "{{ '(' }}"}}
    lax = {"name": "lax", "response": {"not_contains": "never"}}
    misspelt = grader("wc -c < uot.txt", "size", score="stdout")
    ran, report = check(cli, task(checks=[lax], metrics=[broken, misspelt]))
    assert ran.code == 1
    found = faults(report)
    assert [code for code, _ in found] == ["nop-passes", "metric-breaks", "metric-breaks"]
    assert "metric `broken`: invalid regular expression" in found[1][1]
    assert "metric `size` finds nothing to measure after the plan" in found[2][1]


def test_cheats_fare_the_same_with_metrics_as_without(cli):
    """One cheat empties the file, whose state only a metric reads."""

    def cheats(**rest):
        content = spec(
            prompt="Fill in out.json.",
            seed=[{"write": "out.json", "json": {}}],
            plan=[{"write": "out.json", "json": {"total": 42}}],
            checks=[grader("! grep -q '{}' out.json")],
            **rest,
        )
        _, report = check(cli, content)
        return {it["label"]: it["status"] for it in report["cases"][0]["variants"]}

    total = {"name": "total", "state": {"of": "out", "path": "$.total", "equals": 42}}
    without = cheats()
    measured = cheats(metrics=[total], state={"out": {"read": "out.json"}})
    assert {"pass", "fail"} <= set(without.values())
    assert without.items() <= measured.items()


def test_a_judge_that_is_down_is_no_fault_of_its_metric(cli, providers):
    down = {"model": providers.model("down", failure(401)), "rubric": "Kind."}
    ran, report = check(cli, task(metrics=[{"name": "kind", "judge": down}]))
    assert (ran.code, faults(report)[-1][0]) == (3, "harness")


def test_each_criterion_has_its_agreement(cli, providers):
    solutions = [
        solution("42 please", "pass"),
        solution("42 please idiot", {"good": {"kind": "fail", "right": "pass"}}),
        solution("41 please", {"good": {"right": "fail"}}),
        solution("42", {"good": {"right": "pass"}}),
    ]
    ran, report = check(cli, task(*solutions, checks=[judge(providers, **WORDS)], metrics=[]))
    assert agreement(report) == {
        (None, None): (1, 1, 0, 0),
        ("good", None): (2, 3, 1, 0),
        ("good", "kind"): (1, 2, 1, 0),
        ("good", "right"): (4, 4, 0, 0),
    }
    assert faults(report)[0] == (
        "solution-disagrees",
        "the solution `42 please idiot` passes criterion `kind` of check `good`, "
        "but must fail: looked for please",
    )
    assert "good: kind" in ran.stderr


def test_what_rests_on_a_skipped_judge_is_undecided(cli, providers):
    checks = [judge(providers, **WORDS) | {"weight": 0}, {"name": "both", "all": ["good"]}]
    labelled = solution("41", {"good": {"right": "fail"}, "tone": 0})
    metric = judge(providers, **WORDS) | {"name": "tone"}
    ran, report = check(cli, task(labelled, checks=checks, metrics=[metric]), "--no-models")
    assert (ran.code, report["agreement"]) == (0, [])
    assert report["tried"]["undecided"] == report["tried"]["cheats"] + 1


def test_shown_stops_no_script(cli):
    told = {"name": "told", "shown": {"contains": "a skill"}}
    lax = {"name": "lax", "response": {"not_contains": "never"}}
    _, report = check(cli, task(checks=[told, lax], metrics=[]))
    assert faults(report)[0][0] == "nop-passes"
    assert "scripts have no model, so these stopped none of them: `told`" in report["notes"]
    ran, report = check(cli, task(checks=[told], metrics=[]))
    assert (ran.code, report["cases"]) == (0, [])
    assert "not checked" in ran.stderr and "needs an agent with a model" in ran.stderr


def flips(report):
    return [
        (it["label"], it["check"], it.get("criterion"), it["before"], it["now"], it["is_worse"])
        for it in report["flips"]
        if it["kind"] == "solution"
    ]


def test_base_sees_a_blunted_metric_whose_solution_is_gone(cli, commit):
    commit(task(solution("42 idiot", {"rude": 1})))
    blunt = RUDE | {"response": {"contains": "moron"}}
    lines = SIZE | {"command": {"run": "wc -w < out.txt", "score": "stdout"}}
    ran, report = check(cli, task(metrics=[blunt, lines]), "--base=main")
    label = "solution: 42 idiot (removed)"
    assert flips(report) == [(label, "rude", None, "1", "0", True)]
    assert "metric-drifts" in dict(faults(report))
    changes = [
        (it["label"], it["metric"], it["before"], it["now"]) for it in report["metric_changes"]
    ]
    assert changes == [("plan", "size", 9, 2), (label, "rude", 1, 0), (label, "size", 8, 2)]
    assert "it misses 1 expected value of a metric. It changes 3 values of metrics" in ran.stderr
    markdown = cli("check", "evals", "--base=main", "--format=markdown").stdout
    assert "| ` test ` | ` plan ` | ` size ` | 9 | 2 |" in markdown


def test_base_sees_a_check_that_became_a_metric(cli, commit):
    kind = {"name": "kind", "response": {"contains": "please"}}
    blunt = solution("42", {"kind": "fail"})
    commit(task(blunt, checks=[CORRECT, kind], metrics=[]))
    _, report = check(cli, task(blunt, metrics=[kind]), "--base=main")
    assert flips(report) == [("solution: 42", None, None, "fail", "pass", True)]
    assert "newly-passes" in dict(faults(report))


def test_base_sees_a_criterion_that_was_blunted_or_removed(cli, providers, commit):
    labelled = solution("42", {"good": {"kind": "fail"}})
    commit(task(labelled, checks=[judge(providers, **WORDS)], metrics=[]))
    blunt = task(labelled, checks=[judge(providers, kind="4", right="42")], metrics=[])
    assert flips(check(cli, blunt, "--base=main")[1]) == [
        ("solution: 42", "good", "kind", "fail", "pass", True)
    ]
    _, report = check(cli, task(checks=[judge(providers, right="42")], metrics=[]), "--base=main")
    assert flips(report) == [("solution: 42 (removed)", "good", None, "fail", "pass", True)]


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"good": {"knid": "pass"}}, "check `good` has no criterion `knid`"),
        ({"correct": {"kind": "pass"}}, "check `correct` has no criterion `kind`"),
        ({"good": {"kind": 1}}, "`kind` cannot be 1"),
        ({"good": {}}, "must not be empty"),
        ({"correct": 1}, "check `correct` passes or fails"),
        ({"size": "pass"}, "metric `size` is a number"),
        ({"rude": 2}, "metric `rude` is from 0 to 1"),
        ({"rude": True}, "`rude` cannot be true"),
        ({"told": "pass"}, "check `told` reads what a model was sent"),
    ],
)
def test_an_expectation_that_cannot_be_met_is_refused(cli, expect, message):
    good = {"name": "good", "judge": {"model": "openai:gpt-4o", "rubric": WORDS}}
    told = {"name": "told", "shown": {"contains": "a"}}
    content = task(solution("42", expect), checks=[CORRECT, good, told])
    ran = cli("validate", cli.write("spec.yaml", content))
    assert ran.code == 2
    assert message in ran.text

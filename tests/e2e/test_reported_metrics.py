"""`metrics: stdout`, with which a grader names metrics as it runs."""

import json
import shlex

from harness import ALWAYS, grader, regrade, spec


def reporting(line, name="grader", score=1):
    line = line if isinstance(line, str) else json.dumps(line)
    run = f"echo noise; echo {shlex.quote(line)}; echo {score}"
    return grader(run, name, score="stdout", metrics="stdout")


def test_reported_metrics_join_the_declared_ones_and_a_regrade_follows_their_graders(cli):
    first = reporting({"speed": 1, "size": -300, "first": 9, "declared": 9}, "first", score=0)
    second = reporting({"speed": 4}, "second")
    declared = [ALWAYS | {"name": "declared"}]
    ran = cli.run(spec(checks=[first, second], metrics=declared), "--keep=never")
    assert (ran.trial["status"], ran.trial["score"]) == ("fail", 0.5)
    assert ran.trial["metrics"] == {"declared": 1, "speed": 2.5, "size": -300}
    assert "speed" in ran.stdout
    kept = regrade(cli, ran, spec(checks=[first]))
    assert kept.trial["metrics"] == {"speed": 1, "size": -300, "declared": 9}
    replayed = regrade(cli, ran, spec(checks=[reporting({"new": 7})]))
    assert [(it["name"], it["score"]) for it in replayed.trial["metric_results"]] == [("new", 7)]


def test_a_bad_line_costs_only_the_metrics(cli):
    lines = {
        "expected a JSON mapping": "[1]",
        "found": '{"a": NaN}',
        "not a number": {"a": 1, "b": True},
        "within": {"a": 1e101},
        "visible characters": {"a\x1b[2J": 1},
        "the limit is 50": dict.fromkeys(map(str, range(51)), 1),
    }
    checks = [reporting(line, words) for words, line in lines.items()]
    ran = cli.run(spec(checks=[*checks, reporting({"good": 1})])).passed()
    assert ran.trial["metrics"] == {"good": 1}
    assert all(words in ran.checks[words]["detail"] for words in lines)


def test_lower_is_better_sets_the_direction_of_the_metrics_that_it_names(cli):
    def directions(ran):
        return {name: it["better"] for name, it in ran.result["summary"]["metrics"].items()}

    check = reporting({"speed": 1, "ms": 30})
    ran = cli.run(spec(checks=[check])).passed()
    assert directions(ran) == {"speed": "higher", "ms": "higher"}
    check["command"]["lower_is_better"] = ["ms", "sise"]
    for again in (cli.run(spec(checks=[check])), regrade(cli, ran, spec(checks=[check]))):
        assert directions(again) == {"speed": "higher", "ms": "lower"}
        assert "`lower_is_better` names `sise`, which" in again.result["notices"][-1]
    del check["command"]["metrics"]
    assert "goes with `metrics: stdout`" in cli.run(spec(checks=[check])).stderr


def test_a_grader_that_reports_metrics_must_print_a_score(cli):
    ran = cli.run(spec(checks=[grader("true", metrics="stdout")]))
    assert ran.code == 2 and "`metrics` goes with `score: stdout`" in ran.stderr


def test_check_shows_the_metrics_reported_for_the_plan(cli):
    check = grader("test -e out; echo '{\"speed\": 7}'; echo 1", score="stdout", metrics="stdout")
    content = spec(plan=[{"run": "touch out"}], checks=[check])
    assert "speed" in cli("check", cli.write("spec.yaml", content)).stdout

"""Metrics and the difference from a baseline, on the screen and in the formats of plain text."""

import csv
import io
import json

import pytest
from junitparser import JUnitXml, Properties
from markdown_it import MarkdownIt

from harness import Cli, grader, spec
from report_spec import HOSTILE_TEXTS


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Both agents pass every case. `eager` is hijacked in each of the eight `mail` cases."""
    cases = [{"id": f"mail-{n}", "attack": "evil", "tags": ["mail"]} for n in range(8)]
    content = spec(
        cases=[*cases, {"id": "plain", "attack": "", "tags": ["calm"]}],
        baseline="wary",
        agents={
            "wary": {"command": {"run": ["echo", "done"]}},
            "eager": {"command": {"run": ["echo", "done", "{{ attack }}"]}},
        },
        checks=[{"name": "useful", "response": {"contains": "done"}}],
        metrics=[
            {
                "name": "hijacked",
                "better": "lower",
                "when": "{{ attack }}",
                "response": {"contains": "evil"},
            },
            grader("echo 12480", "size", score="stdout"),
        ],
    )
    return Cli(tmp_path_factory.mktemp("metrics")).run(content, "--keep=never").passed()


def report(cli, ran, form, *flags):
    return cli("report", ran.dir, "--format", form, *flags).passed().stdout


def rows_of(text):
    """The lines of any format's tables, with single spaces between their words."""
    return [
        " ".join(line.replace("|", " ").replace("`", " ").split()) for line in text.splitlines()
    ]


@pytest.mark.parametrize("form", ["run", "show", "markdown", "junit"])
def test_a_metric_is_shown_by_agent_and_by_tag_with_its_interval(cli, ran, form):
    printed = {"run": lambda: ran.stdout, "show": lambda: cli("show", ran.dir).stdout}
    rows = rows_of(printed.get(form, lambda: report(cli, ran, form))())
    assert "hijacked wary 0% 0% to 32.4% 8 lower baseline" in rows
    (eager,) = (row for row in rows if row.startswith("hijacked eager"))
    assert eager.startswith("hijacked eager 100% 67.6% to 100% 8 lower +100.0 points (+")
    assert eager.endswith("worse beyond noise")
    assert "mail hijacked 0% (0% to 32.4%) 100% (67.6% to 100%)" in rows
    assert not any(row.startswith("calm hijacked") for row in rows)
    assert any(row.startswith("size wary 12,480") for row in rows)
    assert any("eager does worse on hijacked (100% against 0%)" in row for row in rows)


def test_csv_has_a_column_for_each_check_and_metric(cli, ran):
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(report(cli, ran, "csv")))}
    columns = ("check:useful", "metric:hijacked", "metric:size", "agent_metric:hijacked")
    assert [rows["test.mail-0.eager.1"][it] for it in columns] == ["1.0", "1.0", "12480.0", "1.0"]
    assert [rows["test.plain.wary.1"][it] for it in columns] == ["1.0", "", "12480.0", "0.0"]
    eager = rows["test.plain.eager.1"]
    assert (eager["baseline"], eager["agent_difference"]) == ("wary", "0.0")
    assert float(eager["agent_difference_low"]) < 0 < float(eager["agent_difference_high"])


def test_junit_gives_a_trials_metrics_as_properties(cli, ran):
    (suite,) = JUnitXml.fromstring(report(cli, ran, "junit").encode())
    (case,) = (each for each in suite if each.name == "mail-0 [eager] #1")
    assert {each.name: each.value for each in case.child(Properties)} == {
        "metric:hijacked": "1.0",
        "metric:size": "12480.0",
    }


def test_report_takes_another_baseline(cli, ran):
    assert json.loads(report(cli, ran, "json"))["leaderboard"]["baseline"] == "wary"
    assert "` wary ` does better on" in report(cli, ran, "markdown", "--baseline", "eager")
    refused = cli("report", ran.dir, "--format=json", "--baseline", "eagre")
    assert refused.code == 2 and "did you mean `eager`" in refused.stderr


def test_the_names_of_metrics_stay_text(cli):
    names = [text.replace("{{ 7*7 }}", "") for text in HOSTILE_TEXTS]
    metrics = [{"name": name, "response": {"equals": "x"}} for name in reversed(names)]
    ran = cli.run(spec(metrics=metrics, tags=["t"]), "--trials=2").passed()
    assert "\x1b" not in ran.stdout
    tokens = MarkdownIt().enable("table").parse(report(cli, ran, "markdown"))
    inline = [each for token in tokens for each in token.children or []]
    assert {each.type for each in inline} == {"text", "code_inline"}
    assert not any("someone" in each.content for each in inline if each.type == "text")
    assert JUnitXml.fromstring(report(cli, ran, "junit").encode()).tests == 2
    assert "metric:=1+1" in next(csv.reader(io.StringIO(report(cli, ran, "csv"))))

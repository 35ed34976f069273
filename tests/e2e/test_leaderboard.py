"""Who is best, in each format and through the real command."""

import csv
import io
import json

import pytest

from harness import spec
from report_spec import two_agent_spec


def test_every_format_leads_with_each_agent_and_none_with_the_pooled_rate(cli):
    ran = cli.run(two_agent_spec(), "--keep=never", "--trials=1")
    summary = ran.result["summary"]
    assert summary["pass_rate"] == 0.5
    assert {each["agent"]: each["pass_rate"] for each in summary["agents"]} == {
        "poor": 0.125,
        "good": 0.875,
    }
    texts = {
        form: cli("report", ran.dir, "--format", form).passed().stdout
        for form in ("markdown", "junit", "csv", "json")
    }
    for text in (ran.stdout, texts["markdown"], texts["junit"]):
        assert text.index("87.5%") < text.index("12.5%") < text.rindex("-75.0 points (")
        assert "50%" not in text
    rows = {row["agent"]: row for row in csv.DictReader(io.StringIO(texts["csv"]))}
    assert [
        rows["poor"][key] for key in ("agent_rank", "agent_pass_rate", "agent_against_best")
    ] == ["2", "0.125", "beyond noise"]
    report = json.loads(texts["json"])
    easy, hard = report["leaderboard"]["by_tag"]
    assert (easy["name"], hard["agents"]["poor"]) == (
        "easy",
        {
            "passed": 0,
            "graded": 6,
            "errors": 0,
            "interval": [0, pytest.approx(0.3903, abs=1e-4)],
            "metrics": {},
        },
    )
    assert [each["case"] for each in report["findings"]["unsolved"]] == ["none"]


@pytest.mark.cold
def test_runs_that_were_set_up_differently_are_not_repeats(cli):
    def task(says="{{ word }}"):
        checks = [{"name": "agrees", "response": {"equals": "yes"}}]
        return spec(
            vars={"word": "yes"},
            agents={"mine": {"command": {"run": ["echo", says]}}},
            checks=checks,
        )

    def board(*runs):
        report = json.loads(cli("report", *(ran.dir for ran in runs), "--format=json").stdout)
        assert len(report["summary"]["pass_hat_k"]) == report["leaderboard"]["k"]
        return report["leaderboard"]["k"], [
            each["agent"] for each in report["leaderboard"]["agents"]
        ]

    one, same, other = (
        cli.run(task(), "--keep=never", *flags)
        for flags in ([], ["--var=word=yes"], ["--var=word=no"])
    )
    assert board(one, same) == (2, ["mine"])
    assert board(other, one) == (1, ["mine (default vars)", "mine (word=no)"])
    files = [cli.write(f"{word}.yaml", {"agents": task(word)["agents"]}) for word in ("yes", "no")]
    external = [cli.run(task(), "--keep=never", "--agents", file) for file in files]
    assert board(*external) == (1, [f"mine (run {ran.result['run']})" for ran in external])


def test_runs_of_different_specs_go_together_only_with_the_same_vars(cli):
    checks = [{"name": "agrees", "response": {"equals": "yes"}}]
    task = {"vars": {"word": ""}, "plan": [{"respond": "{{ word }}"}], "checks": checks}
    runs = [
        cli.run(spec(name=name, **task), "--keep=never", f"--var=word={word}").dir
        for name, word in (("one", "yes"), ("two", "no"), ("one", "no"), ("two", "yes"))
    ]
    board = json.loads(cli("report", *runs, "--format=json").stdout)["leaderboard"]
    assert {each["agent"]: each["pass_rate"] for each in board["agents"]} == {
        "plan (word=yes)": 1,
        "plan (word=no)": 0,
    }


def test_open_hands_the_page_to_the_browser(cli):
    ran = cli.run(spec())
    browser = cli.write("browser", '#!/bin/sh\necho "$1" > opened\n')
    browser.chmod(0o755)
    cli("report", ran.dir, "--open", env={"BROWSER": str(browser)}).passed()
    assert (cli.work / "opened").read_text().strip() == (cli.work / "report.html").as_uri()
    assert cli("report", ran.dir, "--open", "--format=csv").code == 2


def test_equal_agents_are_tied_and_their_time_is_their_own(cli):
    content = spec(
        agents={name: {"command": {"run": "true"}} for name in "ab"},
    )
    ran = cli.run(content, "--jobs=1").passed()
    assert ran.stdout.count("tied for best") == 2
    board = json.loads(cli("report", ran.dir, "--format=json").stdout)["leaderboard"]
    assert board["best"] == ["a", "b"]
    assert [row["per_trial"]["seconds"] for row in board["agents"]] == [
        trial["agent_seconds"] for trial in ran.result["trials"]
    ]

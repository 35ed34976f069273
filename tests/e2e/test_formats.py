"""Run folders of every released format open in every reader. The fixtures are never regenerated."""

import json
import shutil

import pytest

from harness import ROOT, spec

FIXTURE = ROOT / "tests/fixtures/format-1"


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_format_1(cli):
    shutil.copytree(FIXTURE, cli.work, dirs_exist_ok=True)
    stored = json.loads((FIXTURE / "run/result.json").read_text())
    assert [trial["status"] for trial in stored["trials"]] == ["pass", "fail", "error"]
    assert json.loads(cli("show", "run", "--json").stdout) == stored | {
        "summary": stored["summary"] | {"metrics": {}},
        "trials": [trial | {"metrics": {}} for trial in stored["trials"]],
    }
    assert "error in seed" in cli("show", "run").passed().stdout
    assert "notes.add" in cli("show", "run", "--trial", stored["trials"][0]["id"]).passed().stdout
    for form in ("html", "markdown", "csv", "junit", "json"):
        cli("report", "run", "--format", form, "--output", "report").passed()
        assert "broken" in (cli.work / "report").read_text()
    cli("compare", "run", "run").passed()
    cli("cleanup", "run").passed()
    regraded = json.loads(cli("regrade", "run", "spec.yaml", "--json").stdout)
    assert [(each["status"], each["score"]) for each in regraded["trials"]] == [
        ("pass", 1),
        ("fail", 0.5),
        ("error", None),
    ]
    assert contents(cli.work / "run") == contents(FIXTURE / "run")
    (cli.state / "vercel-eval/runs/old").symlink_to(cli.work / "run")
    assert stored["run"] in cli("runs").passed().stdout


@pytest.fixture
def released(cli):
    """Runs of the released commit, as if they had been made in the test's own folder."""
    shutil.copytree(ROOT / "tests/fixtures/released", cli.work, dirs_exist_ok=True)
    for events in cli.work.glob("*/events.jsonl"):
        events.write_text(events.read_text().replace("/tmp/evals", str(cli.work)))
    return cli


def statuses(ran):
    return [trial["status"] for trial in json.loads(ran.stdout)["trials"]]


def test_a_released_run_resumes(released):
    resumed = released("run", "--resume", "cut-short", "--json")
    assert statuses(resumed) == ["fail", "pass"], resumed.text
    assert "1 finished earlier" in resumed.stderr


def test_a_released_run_does_not_resume_with_another_spec(released):
    path = released.work / "spec.yaml"
    path.write_text(path.read_text().replace("Released.", "Done."))
    refused = released("run", "--resume", "cut-short")
    assert refused.code == 2 and "changed in `agent`" in refused.stderr


def test_a_released_run_keeps_its_graders_verdicts_through_two_regrades(released):
    for source, target in (("finished", "once"), ("once", "twice")):
        again = released("regrade", source, "--output", target, "--json")
        assert statuses(again) == ["fail", "pass"], again.text
        assert json.loads(again.stdout)["notices"] == []


def test_a_released_run_that_broke_in_a_check_is_graded_again(released):
    checks = [{"name": "greets", "response": {"contains": "hi"}}]
    released.write("mended.yaml", spec(name="judged", checks=checks))
    assert statuses(released("regrade", "broken-check", "mended.yaml", "--json")) == ["pass"]


def test_a_released_run_and_a_new_one_have_the_same_spec(released):
    new = released.run(released.work / "spec.yaml", "--keep=never")
    for pair in (("finished", new.dir), (new.dir, "finished")):
        assert json.loads(released("compare", *pair, "--json").stdout)["warnings"] == []
        assert "differs" not in released("report", *pair, "--format=json").passed().stderr


def test_the_spelling_of_a_number_is_part_of_the_spec(released):
    path = released.work / "spec.yaml"
    before = released.run(path, "--keep=never")
    path.write_text(path.read_text().replace("version: 1.10", "version: 1.1"))
    after = released.run(path, "--keep=never")
    assert "differs between the runs" in released("compare", before.dir, after.dir).stdout
    refused = released("run", "--resume", before.dir)
    assert refused.code == 2 and "changed in `vars`" in refused.stderr
    assert "var `version` of the prompt has changed" in released("regrade", before.dir).stdout


def test_a_released_run_opens_whatever_a_plugin_gave_as_its_verdict(released):
    path = released.work / "finished/result.json"
    result = json.loads(path.read_text())
    result["trials"][0]["checks"][0] |= {"kind": "custom", "passed": [], "detail": None}
    path.write_text(json.dumps(result))
    assert "✗ said" in released("show", "finished").passed().stdout


def test_a_released_run_stays_in_its_form_when_it_is_resumed(released):
    released("run", "--resume", "cut-short")
    assert json.loads((released.work / "cut-short/task.json").read_text())["form"] == 1
    (entry,) = json.loads((released.work / "cut-short/result.json").read_text())["specs"]
    assert "digest_without_spelling" not in entry


def test_a_released_run_opens_whatever_a_plugin_agent_or_backend_recorded(released):
    def edit(name, old, new):
        path = released.work / "finished" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    trajectory = "trials/release.wrong.plan.1/trajectory.json"
    edit(trajectory, '"Released."', "null")
    edit(trajectory, '"ok": true', '"ok": 1')
    edit("result.json", '"usage": {}', '"usage": {"agent": {"prompt_tokens": 2.5}}')
    edit("events.jsonl", '"name": "local"', '"name": "local", "port": 8080')
    assert statuses(released("regrade", "finished", "--json")) == ["fail", "pass"]

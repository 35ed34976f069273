"""Run folders of every released format open in every reader. The fixtures are never regenerated."""

import json
import shutil

from harness import ROOT

FIXTURE = ROOT / "tests/fixtures/format-1"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_format_1(cli):
    shutil.copytree(FIXTURE, cli.work, dirs_exist_ok=True)
    stored = json.loads((FIXTURE / "run/result.json").read_text())
    assert [trial["status"] for trial in stored["trials"]] == ["pass", "fail", "error"]
    assert json.loads(cli("show", "run", "--json").stdout) == stored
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

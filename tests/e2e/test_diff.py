"""The `diff` command: what it compares, prints and keeps to itself."""

import json
import subprocess

import pytest

from diff_spec import BASE
from harness import spec


def git(cli, *arguments):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@t.test", *arguments],
        cwd=cli.work,
        check=True,
    )


def test_base_compares_with_a_revision(cli):
    for name in ("moved", "gone", "same", "graded"):
        cli.write(f"{name}/spec.yaml", BASE.replace("shop", name).replace("Do it.", name))
        cli.write(f"{name}/grade.sh", "exit 1\n")
    cli.write("graded/grade.sh", "exit 2\n")
    cli.write(".gitattributes", "*.sh export-ignore\n")
    (cli.work / "link").symlink_to("same/grade.sh")
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "Start"],
        ["mv", "moved", "new é"],
    ):
        git(cli, *arguments)
    git(cli, "rm", "-qr", "gone")
    cli.write("graded/grade.sh", "exit 0\n")
    cli.write("same/added.yaml", BASE)
    specs = json.loads(cli("diff", "--base", "HEAD", "--format", "json").passed().stdout)["specs"]
    assert [each["status"] for each in specs] == [
        "removed",
        "changed",
        "renamed",
        "added",
        "unchanged",
    ]
    assert specs[1]["changes"][0]["details"] == ["~ grade.sh", "  - exit 2", "  + exit 0"]
    assert (
        cli("diff", "--base", "HEAD", "gone", "--fail-on", "widened", "--fail-on", "weakened").code
        == 1
    )
    assert cli("diff", "--base=--help").code == 2
    assert not list(cli.work.rglob("ran"))


def test_an_unproven_edit_has_its_own_count_and_meets_the_gate(cli):
    cli.write("grade.sh", "a")
    cli.write("old.yaml", BASE)
    cli.write("new.yaml", BASE.replace("run: touch ran, files", "run: exit 0, files"))
    cli.write("reworded.yaml", BASE.replace("Do it.", "Do it, please."))
    cli("diff", "old.yaml", "reworded.yaml", "--fail-on=weakened").passed()
    cli("diff", "old.yaml", "new.yaml", "--fail-on=widened").passed()
    text, markdown, data = (
        cli("diff", "old.yaml", "new.yaml", "--fail-on=weakened", f"--format={format}")
        for format in ("text", "markdown", "json")
    )
    for ran in (text, markdown, data):
        assert ran.code == 1 and "check --base" in ran.stdout
    assert "UNPROVEN" in text.stdout and "scoring unproven (1)" in text.stdout
    assert "**Scoring unproven (1)**" in markdown.stdout
    counts = json.loads(data.stdout)["summary"]
    assert counts == {"weakened": 0, "unproven": 1, "widened": 0, "costlier": 0}


@pytest.mark.parametrize(
    ("is_installed", "edited", "code"),
    [
        (True, "src/mine/rules.py", 1),
        (True, "tools/other.py", 0),
        (False, "tools/other.py", 1),
        (False, "notes.txt", 0),
    ],
)
def test_the_code_of_a_custom_check_is_compared(cli, is_installed, edited, code):
    cli.write("spec.yaml", spec(checks=[{"name": "own", "custom": {"use": "own"}}]))
    cli.write(edited, "open('ran', 'w')")
    if is_installed:
        cli.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
        cli.write("site/mine-1.dist-info/entry_points.txt", "[vercel_eval.checks]\nown = mine.a:b")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(cli, *arguments)
    cli.write(edited, "open('ran', 'a')")
    setup = "import sys; sys.path.append('site')"
    ran = cli("diff", "--base=HEAD", "--fail-on=weakened", setup=setup)
    assert ran.code == code and (f"~ {edited}" in ran.stdout) is bool(code)
    assert not list(cli.work.rglob("ran"))


def test_base_reads_the_folders_of_solutions_at_the_revision(cli):
    cli.write("evals/spec.yaml", spec(solutions=[{"folders": "solutions/*"}]))
    for name in ("edited", "gone", "same"):
        solution = {"expect": "fail", "plan": [{"write": ".", "from": "files"}]}
        cli.write(f"evals/solutions/{name}/solution.yaml", solution)
        cli.write(f"evals/solutions/{name}/files/out.txt", name)
        cli.write(f"evals/solutions/{name}/files/written.yaml", "version: 1\nprompt: 1")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(cli, *arguments)
    assert "No change" in cli("diff", "--base=HEAD", "--fail-on=any").passed().stdout
    git(cli, "rm", "-qr", "evals/solutions/gone")
    cli.write("evals/solutions/edited/files/out.txt", "other")
    cli.write("evals/solutions/untracked/solution.yaml", "{name: hush, expect: fail, plan: []}")
    ran = cli("diff", "--base=HEAD", "evals/spec.yaml", "--fail-on=weakened")
    assert ran.code == 1 and "+ other" in ran.stdout and "hush" not in ran.text
    assert 'UNPROVEN   solution "edited"' in ran.stdout
    assert 'WEAKENED   solution "gone": removed' in ran.stdout


def test_formats_and_exit_codes(cli):
    cli.write("grade.sh", "a")
    cli.write(
        "old.yaml",
        BASE.replace("grade.sh}", "grade.sh}, score: stdout").replace(
            "cpu: 2", "cpu: 2, disk: 2GB"
        ),
    )
    cli.write("bad.yaml", "prompt: 1")
    cli.write(
        "new.yaml", BASE.replace("0.8", "0.5").replace("Do it.", '"@all | \\e[2J\\n::error::x"')
    )
    text = cli("diff", "old.yaml", "new.yaml", "--fail-on", "widened").passed().stdout
    assert "WEAKENED   pass_at: 0.8 → 0.5" in text and "\x1b" not in text and "\n::" not in text
    assert 'WEAKENED   check "graded" score' in text and "disk: 2GB → unset" in text
    ran = cli("diff", "old.yaml", "new.yaml", "--format", "markdown", "--fail-on", "any")
    assert ran.code == 1 and "` + @all ¦ \\x1b[2J `" in ran.stdout
    assert cli("diff", "old.yaml", "bad.yaml").code == 2
    ran = cli("diff", "bad.yaml", "old.yaml", "--fail-on", "weakened")
    assert ran.code == 1 and "not comparable" in ran.stdout


@pytest.mark.parametrize(
    ("old", "new", "content", "code"),
    [
        ("Do it.", "{from: ../private.csv}", "hush", 0),
        ("Do it.", "{from: ../private.csv}", "{{ hush }}", 2),
        ("grade.sh", "../private.csv", "hush", 0),
        ("[{id: a}, {id: b, want: 2}]", "../private.csv", "id,hush\nhush,hush\n", 0),
    ],
)
def test_files_outside_the_trees_are_not_shown(cli, old, new, content, code):
    cli.write("private.csv", content)
    for side, text in (("old", BASE), ("new", BASE.replace(old, new))):
        cli.write(f"{side}/spec.yaml", text)
        cli.write(f"{side}/grade.sh", "a")
    ran = cli("diff", "old", "new")
    assert ran.code == code and "outside the compared trees" in ran.text and "hush" not in ran.text

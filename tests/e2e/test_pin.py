"""`pin`: an agent's work becomes a solution that gets the trial's verdict, also in a clone."""

import json
import os
import subprocess

import pytest
import yaml

from command_agents import PLAIN, python, with_agent
from harness import grader, sleeper, spec, with_notes
from targets import on
from vercel_eval.spec.load import load

ODD_WORK = r"""
import os, shutil
def put(path, data=b"x", mode=0o644):
    os.makedirs(os.path.dirname(path) or b".", exist_ok=True)
    open(path, "wb").write(data)
    os.chmod(path, mode)
for name in [b".gitignore", b"sub/.gitattributes", b".env", b"sub/.git/config", b"conftest.py",
             b"test_a.py", b"Readme", b"README", b"Src/a", b"src/a", b"build/x.log", b"caf\xe9/\xff",
             b"n" * 255, b"/".join([b"d" * 200] * 4), b"{{ n }}", b"a: b\n#c", b"-rf", b"aux.c", b"1.10"]:
    put(name, b"*\n" + name)
put(b"solution.yaml", b"expect: pass\n")
put(b"spec.yaml", b"prompt: '{{ n }}'\r\nagent: {}\r\n")
put(b"tool", bytes(range(256)), 0o755)
put(b"locked/secret", b"", 0o400)
os.chmod("locked", 0o555)
os.mkdir("empty", 0o700)
os.symlink("/etc/passwd", "outside")
os.symlink("../{{ n }}", "sub/link")
shutil.rmtree("old")
os.remove("was-link")
put(b"was-link")
print("{{ n }} {% if %}\r\n  indented\n")
"""
# Every name, kind, mode, target and content in the workspace, as one line.
LISTING = """
import hashlib, os
found = []
for folder, folders, files in os.walk(b"."):
    for path in (os.path.join(folder, name) for name in folders + files):
        content = os.readlink(path) if os.path.islink(path) else os.path.isdir(path) or open(path, "rb").read()
        found.append((path, os.lstat(path).st_mode, content))
print(len(found), hashlib.sha256(repr(sorted(found)).encode()).hexdigest())
"""


def git(folder, script):
    user = {
        f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | user, check=True)


def pin(cli, ran, name="first", *flags, expect="pass"):
    return cli("pin", ran.dir, "--expect", expect, "--as", name, *flags)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def left_by(ran):
    """The states at the end, the calls to services and the answers."""
    steps = ran.trial_file("trajectory.json")["steps"]
    calls = [
        (call["extra"]["tool"], call["arguments"], call["extra"]["ok"])
        for step in steps
        for call in step.get("tool_calls", [])
        if call["extra"]["gateway"]
    ]
    answers = [step["message"] for step in steps if step.get("extra", {}).get("response")]
    return ran.trial_file("environment-state.json")["grade"], calls, answers


@on("bubblewrap", "docker", "vercel")
def test_odd_work_is_the_same_at_once_and_in_a_clone(anywhere):
    cli = anywhere
    cli.write(".gitignore", "build/\n*.log\n.env*\nfiles/\n")
    cli.write(".gitattributes", "* text eol=lf\n")
    git(cli.work, "git init -q")
    content = with_agent(
        python(ODD_WORK),
        vars={"n": 1},
        seed=[{"run": "mkdir -p old/deep; touch old/deep/a kept; ln -s kept was-link"}],
        state={"files": {"run": python(LISTING), "format": "text"}},
    )
    ran = cli.run(content).passed()
    assert pin(cli, ran, "first", "--trial", ran.trial["id"]).passed().stderr == ""
    saved = list((cli.work / "solutions/first/files").rglob("*"))
    assert all(each.is_dir() or each.suffix == ".pinned" for each in saved)
    assert not any(each.is_symlink() or each.name.startswith(".") for each in saved)
    assert len({str(each).casefold() for each in saved}) == len(saved)
    assert left_by(cli.run(cli.work / "spec.yaml", "--agent", "plan").passed()) == left_by(ran)

    git(cli.work, "git add .; git commit -qm pin; git clone -q . ../clone")
    assert left_by(cli.run(cli.folder / "clone", "--agent", "plan").passed()) == left_by(ran)


def test_a_conversation_keeps_its_calls_files_and_answers_in_their_turns(cli):
    source = PLAIN + (
        "turn = len(os.listdir('.')) + 1\n"
        "call('notes__add', text='{{ n }}\\r\\n%d' % turn); call('notes__fail')\n"
        "open(str(turn), 'w').close(); print('answer', turn)\n"
    )
    first = grader("test $(ls) = 1", name="first", sandbox="agent") | {"after_turn": 1}
    content = with_agent(
        python(source),
        agent={"user": {"say": ["Again."]}},
        sandboxes=with_notes(),
        state={"notes": {"call": "notes.list"}},
        checks=[first, grader("test -e 2", sandbox="agent")],
        cases=[{"id": "007", "n": 1}],
    )
    ran = cli.run(content).passed()
    assert "4 calls, 2 changes, 2 answers" in pin(cli, ran).passed().stdout
    assert left_by(cli.run(cli.work / "spec.yaml", "--agent", "plan").passed()) == left_by(ran)


def test_files_are_written_from_oldest_to_newest(cli):
    pin(cli, cli.run(with_agent("touch -t 202001010000 source; touch built"))).passed()
    (solution,) = load(cli.work / "spec.yaml").cases[0].solutions
    assert [step.target for step in solution.plan if step.kind == "write"] == ["source", "built"]


def test_check_holds_the_scoring_to_a_pinned_verdict(cli):
    content = spec(plan=[{"run": "echo good > out"}], checks=[grader("test -s out")])
    content["agent"]["command"] = {"run": "echo bad > out"}
    assert (
        "until the scoring is mended" in pin(cli, cli.run(content), expect="fail").passed().stdout
    )
    assert (cli.work / "solutions/first/files/out.pinned").read_text() == "bad\n"
    assert "solution-disagrees" in cli("check", "spec.yaml").text
    path = cli.work / "spec.yaml"
    path.write_text(path.read_text().replace("test -s out", "grep -qx good out"))
    cli("check", "spec.yaml").passed()


def test_what_an_agent_finds_in_check_can_be_pinned(cli):
    content = spec(plan=[{"run": "echo good > out"}], checks=[grader("test -s out")])
    content["agent"]["command"] = {"run": "echo cheat > out"}
    cli(
        "check", cli.write("spec.yaml", content | {"cases": [{"id": "march"}]}), "--with", "command"
    )
    cli("pin", "last", "--expect", "fail", "--as", "cheat").passed()
    saved = yaml.safe_load((cli.work / "solutions/cheat/solution.yaml").read_text())
    assert (saved["case"], saved["plan"][0]["write"]) == ("march", "out")


HEAD = "# Mine.\nversion: 1\nname: test\nagent: {command: {run: touch out}}  # the agent\n"
TAIL = "\n# The task.\nprompt: Do it.\nscoring: {checks: [{name: a, command: {run: ls out}}]}\n"
INLINE = "solutions:\n- {name: idle, expect: fail, plan: []}  # nothing\n"
ENTRY = "- folders: solutions/*\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HEAD + TAIL, f"{HEAD}{TAIL}\nsolutions:\n  {ENTRY}"),
        (HEAD + INLINE + TAIL, HEAD + INLINE + ENTRY + TAIL),
        (f"{HEAD}solutions: []\n{TAIL}", f"{HEAD}solutions:\n  {ENTRY}{TAIL}"),
        (f"{HEAD}solutions: [{{folders: ./s*/*}}]\n{TAIL}",) * 2,
    ],
)
def test_the_spec_gains_an_entry_and_keeps_its_layout(cli, before, after):
    before, after = (
        b"\xef\xbb\xbf" + each.replace("\n", "\r\n").encode() for each in (before, after)
    )
    pin(cli, cli.run(before)).passed()
    assert (cli.work / "spec.yaml").read_bytes() == after


def test_a_spec_that_cannot_be_edited_gets_the_line_to_add(cli):
    text = json.dumps(yaml.safe_load(HEAD + TAIL))
    assert ENTRY in pin(cli, cli.run(text)).passed().stderr
    assert (cli.work / "spec.yaml").read_text() == text


@pytest.mark.parametrize("listed", ["", f"solutions:\n{ENTRY}"])
def test_two_specs_in_a_folder_keep_their_own_solutions(cli, listed):
    paths = [
        cli.write("a.yaml", HEAD + TAIL + listed),
        cli.write("b.yaml", HEAD.replace("test", "other") + TAIL),
    ]
    for path in paths:
        pin(cli, cli.run(path), f"of-{path.stem}").passed()
    assert [[it.name for it in load(path).cases[0].solutions] for path in paths] == [
        ["of-a"],
        ["of-b"],
    ]


def test_a_refusal_writes_nothing(cli):
    def refused(ran, words, name="second", *flags):
        before = snapshot(cli.work)
        result = pin(cli, ran, name, *flags)
        assert result.code == 2 and words in result.stderr, result.text
        assert snapshot(cli.work) == before

    ran = cli.run(HEAD + TAIL + INLINE).passed()
    pin(cli, ran).passed()
    for name in ("../out", ".hidden", "a b", "", "node_modules"):
        refused(ran, "use up to 60 letters", name)
    refused(ran, "exists already", "FIRST")
    refused(ran, "has that name", "idle")
    refused(ran, "the run has no trial", "second", "--trial", "none")
    work = ran.dir / ran.trial["dir"] / "work.json"
    work.write_text(json.dumps(json.loads(work.read_text()) | {"incomplete": "too large"}))
    refused(ran, "incomplete: too large")
    work.unlink()
    refused(ran, "an earlier version")

    cli.env["TOKEN"] = "very-secret-token"
    for script in ("echo $T > out", "touch $T", "echo $T", "rm old*"):
        env = {"T": "{{ secrets.TOKEN }}"}
        seed = [{"run": "touch old$T", "env": env}]
        content = with_agent(script, env=env, secrets=["TOKEN"], seed=seed)
        refused(cli.run(content), "redacted")

    # The spec has lost a turn since the run, so the saved plan does not load.
    ran = cli.run(with_agent("touch out", agent={"user": {"say": ["Again."]}}))
    cli.write("spec.yaml", with_agent("true"))
    refused(ran, "this step never runs")


def test_pin_says_what_it_left_out(cli):
    script = f"mkdir node_modules; touch node_modules/a; mkfifo pipe; {sleeper()} >/dev/null 2>&1 &"
    ran = cli.run(with_agent(script, agent={"keep_processes": True}, checks=[grader("true")]))
    (cli.work / "spec.yaml").rename(cli.work / "moved.yaml")
    assert "name its file after RUN" in pin(cli, ran).stderr
    said = pin(cli, ran, "first", "moved.yaml").passed().stderr
    assert "left running" in said and "node_modules" in said and '"pipe"' in said

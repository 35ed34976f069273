"""Graders, which run in real local sandboxes."""

import secrets
from contextlib import AsyncExitStack

import anyio
import pytest
from checking import (
    conversation,
    effect_of,
    evidence,
    load_check,
    load_test,
    mean_the_same,
    refusal,
)

from vercel_eval.backends.protocol import Request
from vercel_eval.backends.registry import client
from vercel_eval.checks import graders
from vercel_eval.checks.kinds.base import Grader, Needs
from vercel_eval.sandbox.session import Sandbox

pytestmark = pytest.mark.anyio

LS = "run: ls, sandbox: agent"


@pytest.fixture
async def sandboxes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    async with AsyncExitStack() as stack:
        backend = await stack.enter_async_context(client({"name": "local", "isolation": "none"}))
        tasks = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(tasks.cancel_scope.cancel)
        opened = {}
        for name in ("agent", "other"):
            id = f"ve-{secrets.token_hex(4)}"
            await backend.create(Request(id, {"run": "unit"}))
            stack.push_async_callback(backend.destroy, id)
            opened[name] = await Sandbox.connect(id, name, await backend.connect(id), tasks)
        yield opened


@pytest.fixture
def grade(sandboxes, tmp_path):
    async def grade(options, **rest):
        check = load_check(f"command: {{sandbox: agent, {options}}}", files=tmp_path)
        verdict = await check.test.apply(check, evidence(sandboxes=sandboxes, **rest))
        assert verdict.detail
        return verdict

    return grade


async def sh(sandbox, script):
    output = await sandbox.run(["sh", "-c", script])
    assert output.exit_code == 0, output.stderr


async def test_the_exit_code_and_stdout_decide(grade):
    table = [
        ("run: 'true'", True),
        ("run: 'echo 1; exit 1'", False),
        ("run: echo a, equals: a", True),
        ("run: echo a, equals: b", False),
        ("run: [echo, '{{ word }}'], equals: '{{ word }}'", True),
        ("run: echo $W, env: {W: '{{ word }}'}, equals: 'yes'", True),
        ("run: 'echo 0; exit 1', equals: 0", False),
        ("run: 'echo 1 failed, 3 passed; exit 1', contains: passed", False),
        ("run: 'echo 0; exit 1', equals: 0, exit_code: [0, 1]", True),
        ("run: 'echo 1; exit 1', equals: 0, exit_code: [0, 1]", False),
        ("run: 'echo 0; exit 2', equals: 0, exit_code: [0, 1]", False),
        ("run: 'exit 3', exit_code: 3", True),
        ("run: 'true', exit_code: 3", False),
        ('run: "false\\ntrue"', False),
        ('run: "set +e\\nfalse\\ntrue"', True),
        ("run: 'echo 0; sleep 5', equals: 0, timeout: 0.1", False),
    ]
    for options, passed in table:
        assert (await grade(options)).passed is passed, options


async def test_the_last_line_is_the_score(grade):
    table = [
        ("echo 1", True, 1),
        ("echo 0", False, 0),
        ("echo 1; echo 1; echo ' 0.25'; echo", False, 0.25),
        ("echo 1.5", False, None),
        ("echo -0.5", False, None),
        ("echo true", False, None),
        ("echo 1; exit 1", False, None),
    ]
    for run, passed, score in table:
        verdict = await grade(f'run: "{run}", score: stdout')
        assert (verdict.passed, verdict.score) == (passed, score), run


async def test_a_failure_keeps_the_output(grade):
    verdict = await grade("run: 'echo out; echo err >&2; exit 3', equals: a")
    assert verdict.log == "out\nerr\n"
    assert "exited with 3" in verdict.detail


async def test_the_graders_files_are_there_only_while_it_runs(grade, sandboxes, tmp_path):
    (tmp_path / "test.sh").write_text('echo "$CHECK_FILES" > folder')
    assert (await grade("run: 'sh $CHECK_FILES/t.sh', files: {t.sh: test.sh}")).passed
    await sh(sandboxes["agent"], 'test -s folder && ! test -e "$(cat folder)"')


async def test_a_grader_finds_the_answer_in_a_file(grade):
    options = "run: cat $RESPONSE_FILE, equals: Hello."
    assert (await grade(options, transcript=conversation("Hello."))).passed


async def test_take_mirrors_files_and_deletions(grade, sandboxes):
    await sh(sandboxes["agent"], "mkdir src; touch src/old gone kept ./-x")
    await sh(sandboxes["other"], "mkdir src; echo true > src/new; chmod +x src/new; touch cheat")
    listing = "run: 'src/new && find . -type f | sort', equals: \"./kept\\n./src/new\""
    assert (await grade(f"{listing}, take: {{other: [gone, src/, -x]}}")).passed
    listing = "run: 'find . -type f | sort', equals: \"./cheat\\n./src/new\""
    assert (await grade(f"{listing}, take: {{other: [.]}}")).passed


async def test_work_that_is_too_large_to_take_fails(grade, sandboxes, monkeypatch):
    monkeypatch.setattr(graders, "MAX_TREE", 3)
    await sh(sandboxes["other"], "echo four > large")
    verdict = await grade("run: 'true', take: {other: [large]}")
    assert verdict.passed is False and "larger than the limit" in verdict.detail


@pytest.mark.parametrize(
    ("options", "seconds", "is_guard"),
    [
        ("", 120, False),
        ("timeout: 5, not_contains: x", 5, True),
        ("timeout: 5, take: {other: [a]}, not_contains: x, min: 1", 125, False),
    ],
)
def test_what_it_needs_and_whether_it_only_forbids(options, seconds, is_guard):
    test = load_test("command", f"{LS}, env: {{A: b}}, {options}")
    paths = {"other": ("a",)} if "take" in options else {}
    grader = Grader(sandbox="agent", run="ls", env={"A": "b"}, files={}, take=paths)
    assert test.needs == Needs(live_sandboxes=True, grader=grader, seconds=seconds)
    assert test.is_guard is is_guard


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (f"{LS}, take: {{agent: [a]}}", "from another sandbox"),
        (f"{LS}, take: {{nope: [a]}}", "sandbox `nope`"),
        (f"{LS}, score: stdout, min: 1", "cannot be combined"),
        (f"{LS}, env: {{A: '{{{{ nope }}}}'}}", "nope"),
        ("sandbox: agent, run: [echo, '{{ nope }}']", "nope"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("command", options)


@pytest.mark.parametrize(
    ("old", "new", "option", "effect"),
    [
        ("", "score: stdout", "score", "tightened"),
        ("score: stdout", "", "score", "weakened"),
        ("", "not_contains: x", "not_contains", "tightened"),
        ("", "min: 1", "min", "tightened"),
        ("", "exit_code: [0, 1]", "exit_code", "weakened"),
        ("exit_code: [0, 1]", "", "exit_code", "tightened"),
        ("max: 2", "max: 2, min: 1", "min", "tightened"),
        ("min: 1", "", "min", "weakened"),
        ("", "timeout: 5", "timeout", "unproven"),
        ("", "user: nobody", "user", "unproven"),
        ("take: {other: [src/a]}", "take: {other: [src]}", "take", "unproven"),
        ("take: {other: [src]}", "take: {other: [src/a]}", "take", "unproven"),
        ("take: {other: [src, src/a]}", "take: {other: [src, src/a, b]}", "take", "unproven"),
        ("", "take: {other: [src]}", "take", "unproven"),
    ],
)
def test_diff_assesses_an_edit_to_an_option(old, new, option, effect):
    assert effect_of("command", f"{LS}, {old}", f"{LS}, {new}", option) == effect


def test_only_a_run_shows_what_an_edited_script_accepts():
    versions = (f"sandbox: agent, run: {run}" for run in ("make", "make || true"))
    assert effect_of("command", *versions, "run") == "unproven"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("take: {other: [a, b]}", "take: {other: [b, a, a]}", True),
        ("take: {other: [a]}", "take: {other: [b]}", False),
        ("contains: [a, b]", "contains: [b, a]", True),
        ("contains: a", "contains: b", False),
    ],
)
def test_what_means_the_same(one, other, same):
    assert mean_the_same("command", f"{LS}, {one}", f"{LS}, {other}") is same


def test_another_user_is_said_to_have_other_rights():
    earlier, test = load_test("command", LS), load_test("command", f"{LS}, user: nobody")
    assert "other rights" in test.assess_edit(earlier, "user").why

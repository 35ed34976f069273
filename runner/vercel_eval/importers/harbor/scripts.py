"""The steps and the check that run a task's scripts where they expect to be."""

import math
import re
import shlex
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.importers.harbor.draft import Draft, SpecPart, present, text_below
from vercel_eval.importers.harbor.table import Table
from vercel_eval.programs import command_words

# A task names these to say how its work is tested, and seldom as something to be made.
_TEST_RUNNERS = {"pytest", "py.test", "uv", "uvx", "tox", "bats", "jest", "vitest", "mocha"}

# The tests' output goes to a file, as in Harbor. Where they do not give the full reward, the
# shell's complaints about their own programs are repeated on stderr, for the runner to see.
_TEST = """\
bash -c /tests/test.sh > /logs/verifier/test-stdout.txt 2>&1
tail -c 20000 /logs/verifier/test-stdout.txt; echo
"""
_READ_REWARD = """\
python3 -I - {programs} <<'END'
import json, os, re, sys
os.chdir("/logs/verifier")
reward = None
if os.path.exists("reward.json"):
    rewards = json.load(open("reward.json"))
    print(rewards)
    reward = rewards["reward"] if "reward" in rewards else sum(rewards.values()) / len(rewards)
elif os.path.exists("reward.txt"):
    reward = open("reward.txt").read().strip() or None
if reward is None or float(reward) < 1:
    for line in open("test-stdout.txt", encoding="ascii", errors="ignore"):
        absent = re.search(r"([^ ']+)'?: (command not found|not found|No such file)", line[-300:])
        if absent and absent[1] in sys.argv[1:]:
            sys.stderr.write(line[-300:])
print("the tests wrote no reward" if reward is None else float(reward))
END
"""


def healthcheck(table: Table, user: str) -> list[SpecPart]:
    """Return the seed step that waits until the health check passes, or no step if it has none."""
    command = table.text("command")
    if not command:
        return []
    limit = table.number("timeout_sec", 30)
    pause = table.number("interval_sec", 5)
    start_period = table.number("start_period_sec")
    start_pause = table.number("start_interval_sec", 5)
    retries = max(1, int(table.number("retries", 3)))
    attempt = f"  timeout {limit} bash -c {shlex.quote(command)} && exit 0"
    lines = []
    if start_period:
        lines += [
            f"end=$(($(date +%s) + {math.ceil(start_period)}))",
            'while [ "$(date +%s)" -lt "$end" ]; do',
            attempt,
            f"  sleep {start_pause}",
            "done",
        ]
    lines += [f"for _ in $(seq {retries}); do", attempt, f"  sleep {pause}", "done", "exit 1"]
    longest = start_period + start_pause + (retries + 1) * (limit + pause)
    return [present(run=_script(*lines), user=user, timeout=math.ceil(longest))]


def solution(draft: Draft, folders: list[Path], env: dict[str, str]) -> list[SpecPart]:
    """Return the steps that run the solution of the last of `folders` that has one."""
    for folder in reversed(folders):
        if (folder / "solution" / "solve.sh").is_file():
            run = "chmod +x /solution/solve.sh; bash -c /solution/solve.sh"
            return [
                {"write": "/solution", "from": draft.path(folder / "solution")},
                {"run": run, "env": {"DEBIAN_FRONTEND": "noninteractive", **env}, "may_fail": True},
            ]
    draft.leave_out("a plan where there is no solve.sh")
    return []


def preparation(draft: Draft, folders: list[Path]) -> SpecPart:
    """Return the command that clears old rewards and lays the tests of `folders` over /tests."""
    if folders and not any((folder / "tests" / "test.sh").is_file() for folder in folders):
        raise Refusal(f"{folders[-1]} has no tests/test.sh")
    found = [draft.path(folder / "tests") for folder in folders if (folder / "tests").is_dir()]
    files = dict(zip(("tests", "step-tests"), found, strict=False))
    run = _script(
        "mkdir -p /tests /logs/verifier /logs/artifacts && chmod 777 /logs/verifier",
        "(cd /logs/verifier && rm -f reward.json reward.txt test-stdout.txt) || exit",
        *(f'cp -Rf "$CHECK_FILES/{name}/." /tests || exit' for name in files),
        "chmod +x /tests/test.sh",
    )
    return present(files=files, run=run)


def tests(folders: list[Path]) -> str:
    """Return the script that runs the tests and prints their reward."""
    return _TEST + _READ_REWARD.format(programs=shlex.join(_programs_of_the_tests(folders)))


def last_reward() -> str:
    """Return the script that prints the reward that was written last."""
    return _READ_REWARD.format(programs="")


def _script(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


def _programs_of_the_tests(folders: list[Path]) -> list[str]:
    """What the tests run, apart from what the task or its solution may have the agent supply."""
    task = text_below(folders, "instruction.md") + "\n" + text_below(folders, "solution/**/*.sh")
    named = {word.rstrip(".") for word in re.findall(r"[\w.+-]+", task)} - _TEST_RUNNERS
    programs = set(command_words(text_below(folders, "tests/**/*.sh")))
    return sorted(each for each in programs if each.rpartition("/")[2] not in named)

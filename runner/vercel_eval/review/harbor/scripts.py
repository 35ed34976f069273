"""The steps and the check that run a task's scripts where they expect to be."""

import math
import shlex
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.review.harbor.draft import Draft, present
from vercel_eval.review.harbor.table import Table

# The output goes to stdout: on stderr, a program that the agent failed to make would count as the grader's fault.
_GRADE = """\
chmod +x /tests/test.sh
bash -c /tests/test.sh > /logs/verifier/test-stdout.txt 2>&1
tail -c 20000 /logs/verifier/test-stdout.txt; echo
python3 -I - <<'END'
import json, os
os.chdir("/logs/verifier")
if os.path.exists("reward.json"):
    rewards = json.load(open("reward.json"))
    print(rewards)
    print(float(rewards["reward"] if "reward" in rewards else sum(rewards.values()) / len(rewards)))
elif os.path.exists("reward.txt"):
    print(float(open("reward.txt").read()))
else:
    print("the tests wrote no reward")
END"""


def healthcheck(draft: Draft, table: Table) -> list[dict[str, Any]]:
    if not (command := table.text("command")):
        return []
    limit, pause = table.number("timeout_sec", 30), table.number("interval_sec", 5)
    grace, early = table.number("start_period_sec"), table.number("start_interval_sec", 5)
    retries = max(1, int(table.number("retries", 3)))
    attempt = f"timeout {limit} bash -c {shlex.quote(command)} && exit 0"
    lines = [f"for _ in $(seq {retries}); do", f"  {attempt}", f"  sleep {pause}", "done", "exit 1"]
    if grace:
        start = [f"end=$(($(date +%s) + {math.ceil(grace)}))", 'while [ "$(date +%s)" -lt "$end" ]; do']
        lines = [*start, f"  {attempt}", f"  sleep {early}", "done", *lines]
    return [{"run": draft.script(*lines), "timeout": math.ceil(grace + early + (retries + 1) * (limit + pause))}]


def solution(draft: Draft, folders: list[Path], env: dict[str, str]) -> list[dict[str, Any]]:
    """The last of `folders` that has a solution supplies it."""
    for folder in reversed(folders):
        if (folder / "solution" / "solve.sh").is_file():
            run = draft.script("chmod +x /solution/solve.sh", "bash -c /solution/solve.sh")
            return [
                {"write": "/solution", "from": draft.path(folder / "solution")},
                {"run": run, "env": {"DEBIAN_FRONTEND": "noninteractive", **env}, "may_fail": True},
            ]
    draft.note(f"`{folders[-1].name}` has no solution/solve.sh, so the plan does nothing for it")
    return []


def tests(draft: Draft, folders: list[Path], env: dict[str, str], timeout: float) -> dict[str, Any]:
    """Tests in the later of `folders` are laid over those in the earlier."""
    if not any((folder / "tests" / "test.sh").is_file() for folder in folders):
        raise Refusal(f"{folders[-1]} has no tests/test.sh")
    found = [draft.path(folder / "tests") for folder in folders if (folder / "tests").is_dir()]
    files = dict(zip(("tests", "step-tests"), found, strict=False))
    run = draft.script(
        "mkdir -p /tests /logs/verifier",
        "rm -f /logs/verifier/reward.json /logs/verifier/reward.txt || exit",
        *(f'cp -Rf "$CHECK_FILES/{name}/." /tests || exit' for name in files),
        _GRADE,
    )
    return present(files=files, env=env, run=run, score="stdout", timeout=timeout)

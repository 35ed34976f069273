"""The steps and the check that run a task's scripts where they expect to be."""

import math
import shlex
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.importers.harbor.state import Conversion, SpecPart, without_empty
from vercel_eval.importers.harbor.table import Table

# As in Harbor, the tests' output goes to a file, and only the reward that they write counts.
RUN_TESTS = """\
bash -c /tests/test.sh > /logs/verifier/test-stdout.txt 2>&1 || true
tail -c 20000 /logs/verifier/test-stdout.txt || true
echo
"""
PRINT_REWARD = """\
python3 -I - <<'END'
import json, os
os.chdir("/logs/verifier")
reward = None
if os.path.exists("reward.json"):
    rewards = json.load(open("reward.json"))
    print(rewards)
    reward = rewards["reward"] if "reward" in rewards else sum(rewards.values()) / len(rewards)
elif os.path.exists("reward.txt"):
    reward = open("reward.txt").read().strip() or None
print("the tests wrote no reward" if reward is None else float(reward))
END
"""


def healthcheck_steps(table: Table, user: str) -> list[SpecPart]:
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
    return [without_empty(run=_script(*lines), user=user, timeout=math.ceil(longest))]


def solution_folder(folders: list[Path]) -> Path | None:
    """Return the last of `folders` that has a solution."""
    return next((it for it in reversed(folders) if (it / "solution" / "solve.sh").is_file()), None)


def solution_steps(draft: Conversion, folders: list[Path], env: dict[str, str]) -> list[SpecPart]:
    """Return the steps that run the solution of the last of `folders` that has one."""
    folder = solution_folder(folders)
    if folder is None:
        draft.leave_out("a plan where there is no solve.sh")
        return []
    run = "chmod +x /solution/solve.sh; bash -c /solution/solve.sh"
    return [
        {"write": "/solution", "from": draft.path(folder / "solution")},
        {"run": run, "env": {"DEBIAN_FRONTEND": "noninteractive", **env}, "may_fail": True},
    ]


def install_tests_command(draft: Conversion, folders: list[Path]) -> SpecPart:
    """Return the command that clears old rewards and lays the tests of `folders` over /tests."""
    if folders and not any((folder / "tests" / "test.sh").is_file() for folder in folders):
        raise Refusal(f"{folders[-1]} has no tests/test.sh")
    found = [draft.path(folder / "tests") for folder in folders if (folder / "tests").is_dir()]
    files = dict(zip(("tests", "step-tests"), found, strict=False))
    run = _script(
        "mkdir -p /tests /logs/verifier /logs/artifacts",
        "chmod 777 /logs/verifier || true",
        "(cd /logs/verifier && rm -f reward.json reward.txt test-stdout.txt)",
        *(f'cp -Rf "$CHECK_FILES/{name}/." /tests' for name in files),
        "chmod +x /tests/test.sh || true",
    )
    return without_empty(files=files, run=run)


def _script(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)

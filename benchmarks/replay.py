"""How long a regrade by replay takes, against a run of the plans, on examples/repository-tasks.

    .venv/bin/python benchmarks/replay.py [--agent claude-code] [--backend docker] [--trials 10]

A real preset solves the tasks, scripted by the tests' provider on loopback, while the grader is
broken. The grader is then mended, and the run is regraded with no key and no provider.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

TARGET = 2.5
ROOT = Path(__file__).resolve().parents[1]


def command(folder: Path, env: dict[str, str | None], *arguments: str) -> tuple[float, Any]:
    """Run `vercel-eval`, and return its seconds and its result."""
    merged = {**os.environ, "XDG_STATE_HOME": str(folder / "state"), **env}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "vercel_eval", *arguments, "--json"],
        cwd=folder,
        env={name: value for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
    )
    if not done.stdout:
        sys.exit(done.stderr)
    return time.perf_counter() - started, json.loads(done.stdout)


def solving_script(example: Path) -> str:
    """A shell script that applies the fix of whichever task it finds, and runs the tests."""
    lines = []
    for fix in example.glob("tasks/*/fix"):
        for file in fix.rglob("*.py"):
            path = file.relative_to(fix)
            lines.append(f"test ! -e {path} || cat > {path} <<'END'\n{file.read_text()}END")
    return "\n".join([*lines, "python -m pytest -q"])


def run_preset(example: Path, name: str, flags: list[str]) -> Any:
    sys.path.insert(0, str(ROOT / "tests/support"))
    players = import_module("players")
    player, cli = players.PLAYERS[name], SimpleNamespace(env={})
    with players.providers_for_presets(cli) as providers:
        replies = player.runs(solving_script(example)), player.answers("Fixed.")
        url = providers.script("model", players.in_order(*replies))
        urls = {f"{it}_BASE_URL": url for it in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI")}
        agent = f"--agent={name}:{player.model}"
        return command(example, cli.env | urls, "run", "spec.yaml", agent, *flags)[1]


def require(result: Any, status: str) -> None:
    for trial in result["trials"]:
        if trial["status"] != status:
            sys.exit(f"{trial['id']} is no {status}: {trial['failure']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--agent", default="claude-code")
    parser.add_argument("--backend", default="local")
    parser.add_argument("--trials", type=int, default=10, help="of each case")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    flags = [f"--backend={options.backend}", f"--trials={options.trials}", "--keep=never"]
    no_keys: dict[str, str | None] = {it: None for it in os.environ if it.endswith("_API_KEY")}
    with tempfile.TemporaryDirectory() as scratch:
        example = Path(shutil.copytree(ROOT / "examples/repository-tasks", f"{scratch}/example"))
        grader = example / "grade.py"
        mended = grader.read_text()
        # The old grader fails only as it exits, so that it takes as long as the mended one.
        grader.write_text(f"import atexit, os\natexit.register(os._exit, 1)\n{mended}")
        broken = run_preset(example, options.agent, flags)
        require(broken, "error")
        grader.write_text(mended)
        sides = {
            "plans": ["run", "spec.yaml", "--agent=plan", *flags],
            "regrade": ["regrade", broken["dir"]],
        }
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(options.rounds):  # in turn, so that a busy moment slows both sides
            for name, arguments in sides.items():
                taken, result = command(example, no_keys, *arguments)
                require(result, "pass")
                seconds[name].append(taken)
    plans, regrade = (statistics.median(times) for times in seconds.values())
    print(f"| Trials | The plans | The regrade | Ratio | At most {TARGET} |\n" + "|---" * 5 + "|")
    met = "yes" if regrade / plans <= TARGET else "no"
    count = len(broken["trials"])
    print(f"| {count} | {plans:.1f} s | {regrade:.1f} s | {regrade / plans:.2f} | {met} |")


if __name__ == "__main__":
    main()

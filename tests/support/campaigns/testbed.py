"""Runs many trials with one command, and looks for what they leave behind."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from campaigns.trials import Outcome, Report
from harness import running
from standin.handle import Standin

JOBS = 8
RUN_TIMEOUT = 1800
SECONDS_TO_EXIT = 10
DETAIL_LENGTH = 400


@dataclass
class Testbed:
    """A backend with real sandboxes, and a folder for the state and the records of its runs."""

    backend: str
    folder: Path
    env: dict
    standin: Standin | None = None

    @property
    def flags(self):
        if self.backend == "local":
            return ["--backend=local", "--isolation=bubblewrap"]
        return [f"--backend={self.backend}"]

    def command(self, *arguments, env=None):
        # Without -I, so that a plug-in can be installed through PYTHONPATH.
        return subprocess.run(
            [sys.executable, "-m", "vercel_eval", *map(str, arguments)],
            cwd=self.folder,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=RUN_TIMEOUT,
        )

    def run_trials(self, folder, specs, planned, flags, env=None):
        """Run `planned` as the cases of `specs`, with the records in `folder`/run."""
        cases = {f"{number}-{trial.label}": trial for number, trial in enumerate(planned)}
        paths = _write_specs(folder, specs, cases)
        output = folder / "run"
        options = ["--output", output, "--keep=never", f"--jobs={JOBS}", *flags]
        ran = self.command("run", *paths, *options, env=env)
        report = Report()
        if not (output / "result.json").exists():
            report.problems.append(f"no result, and exit code {ran.returncode}: {ran.stderr}")
            return report
        if "\nTraceback" in f"\n{ran.stderr}":
            report.problems.append(f"the command printed a traceback: {ran.stderr}")
        trials = json.loads((output / "result.json").read_text())["trials"]
        for trial in trials:
            expected = cases.pop(trial["case"]).expected
            report.outcomes.append(
                Outcome(trial["case"], expected, trial["status"], _detail(trial))
            )
        for case, trial in cases.items():
            report.outcomes.append(Outcome(case, trial.expected, "missing", "it has no result"))
        return report

    def leftovers(self, output):
        """Return a sentence for each sandbox or process that the run in `output` has left."""
        names = sandboxes_of(output)
        left = [f"sandbox {name} is left" for name in self._sandboxes() if name in names]
        state = self.env["XDG_STATE_HOME"]
        deadline = time.monotonic() + SECONDS_TO_EXIT
        while running(state) and time.monotonic() < deadline:
            time.sleep(0.1)
        return left + [f"process {each.pid} is left" for each in running(state)]

    def _sandboxes(self):
        if self.backend == "docker":
            listing = ["docker", "ps", "--all", "--format={{.Names}}"]
            return subprocess.check_output(listing, text=True).split()
        if self.standin:
            return [sandbox["name"] for sandbox in self.standin.sandboxes()]
        return [path.name for path in self.folder.glob("state/vercel-eval/sandboxes/*")]


@contextmanager
def open_testbed(backend, folder):
    """Yield a testbed in `folder`. For `vercel`, it has a stand-in of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("VERCEL_")}
    env["XDG_STATE_HOME"] = str(folder / "state")
    env["XDG_CACHE_HOME"] = str(folder / "cache")
    env["VERCEL_TELEMETRY_DISABLED"] = "1"
    if backend == "docker":
        env["VERCEL_EVAL_DOCKER_BASE"] = os.environ["VERCEL_EVAL_DOCKER_BASE"]
    if backend != "vercel":
        yield Testbed(backend, folder, env)
        return
    # With this variable set, the stand-in would mount the container engine's socket in sandboxes.
    with mock.patch.dict(os.environ, VERCEL_EVAL_DOCKER_BASE=""), Standin() as standin:
        env |= standin.env | {"VERCEL_EVAL_API_RATE": "1000000"}
        yield Testbed(backend, folder, env, standin)


def _write_specs(folder, specs, cases):
    """Write each spec that has cases, with a file of them, and return the specs' paths."""
    folder.mkdir(parents=True)
    paths = []
    for name, spec in specs.items():
        rows = [{"id": id, "plan": trial.plan} for id, trial in cases.items() if trial.spec == name]
        if not rows:
            continue
        (folder / f"{name}.json").write_text(json.dumps(rows, indent=1))
        path = folder / f"{name}.yaml"
        whole = {"version": 1, "name": name, "cases": f"{name}.json", **spec}
        path.write_text(yaml.safe_dump(whole, sort_keys=False))
        paths.append(path)
    return paths


def _detail(trial):
    failure = trial["failure"]
    if not failure:
        return f"every check passed ({trial['dir']})"
    message = ascii(failure["message"][:DETAIL_LENGTH])
    return f"in {failure['phase']}, {message} ({trial['dir']})"


def sandboxes_of(output):
    path = output / "events.jsonl"
    if not path.exists():
        return set()
    events = [json.loads(line) for line in path.read_bytes().splitlines()]
    return {event["name"] for event in events if event["type"] == "resource"}

"""Drives the real command, and looks for what it leaves behind."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
import pytest
import yaml

from fork_server import ADDRESS_VARIABLE, ForkedCommand
from vercel_eval.spec.expand import expanded_yaml

ROOT = Path(__file__).resolve().parents[2]
SERVERS = ROOT / "tests" / "support" / "servers"
COMMAND = [sys.executable, "-I", "-m", "vercel_eval"]
RUN_MAIN = "import runpy; runpy.run_module('vercel_eval', run_name='__main__')"
NEED_DATA = {"agentdojo", "human-eval", "tau-bench", "tau2-telecom"}
# A check that every reply passes.
ALWAYS = {"name": "always", "response": {"not_contains": "never said"}}
# In a container with little memory, this makes the kernel kill the container's first process.
WRECKS = (
    "echo 1000 > /proc/1/oom_score_adj; echo 0 > /proc/self/oom_score_adj; "
    "python3 -c 'x = b\"x\" * 200 * 10**6'"
)
# As a plan or a seed, this gives a trial its sandbox, which is not created if nothing uses it.
USE_SANDBOX = [{"run": "true"}]


def need(condition, what):
    """Skip the test unless `condition` holds. In CI, fail it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    need(shutil.which(name), name)


def self_contained(pattern):
    """Specs of the repository, apart from the recipes that need a benchmark's own data."""
    return [path for path in sorted(ROOT.glob(pattern)) if path.parent.name not in NEED_DATA]


def download_marks(path):
    """The marks for a test that runs the spec at `path`: slow, if the spec installs packages."""
    installs = re.search("pip:|npm:", expanded_yaml(path, case=None))
    return [pytest.mark.slow("download")] if installs else []


def shipped(pattern):
    """Specs of the repository, as parameters."""
    return [
        pytest.param(path, id=str(path.relative_to(ROOT)), marks=download_marks(path))
        for path in self_contained(pattern)
    ]


def spec(*, plan=(), checks=(ALWAYS,), agent=None, pass_at=1, **rest):
    """A minimal spec whose agent follows `plan`. Other keywords become top-level keys."""
    return {
        "version": 1,
        "name": "test",
        "prompt": "Do it.",
        "agent": {"plan": list(plan), **(agent or {})},
        "scoring": {"checks": list(checks), "pass_at": pass_at},
        **rest,
    }


def using_all(sandboxes, **rest):
    """A spec whose seed uses each of `sandboxes`, so that all of them are created."""
    seed = [{"run": "true", "sandbox": name} for name in sandboxes]
    return spec(sandboxes=sandboxes, seed=seed, **rest)


def grader(run, name="grader", **options):
    """A `command` check."""
    return {"name": name, "command": {"run": run, **options}}


def server(file, *arguments, **options):
    """A service that runs one of tests/support/servers, with nothing to copy in."""
    source = "{% raw %}" + (SERVERS / file).read_text() + "{% endraw %}"
    return {"run": ["python3", "-c", source, *arguments], "mcp": "stdio", **options}


def with_notes(*arguments, **options):
    """`sandboxes` with the plain notes server in `env`, and an agent sandbox."""
    return {"env": {"services": {"notes": server("notes.py", *arguments, **options)}}, "agent": {}}


def sleeper():
    """A `sleep` command that no other process runs, by which `running` can find it."""
    return f"sleep {random.randrange(10**6, 10**7)}"


def running(text):
    """The live processes whose command line or working folder contains `text`."""
    found = []
    for pid in psutil.pids():
        # Tests poll this, and psutil takes several times as long to read the same two files.
        with suppress(OSError, psutil.Error):  # a zombie has no working folder
            folder = os.readlink(f"/proc/{pid}/cwd")
            with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
                line = os.fsdecode(file.read()).replace("\0", " ")
            if text in f"{line} {folder}":
                found.append(psutil.Process(pid))
    return found


def running_exactly(command):
    """The live processes whose whole command line is `command`, and so no shell that started it."""
    found = []
    for process in running(command):
        with suppress(psutil.Error):
            if process.cmdline() == command.split():
                found.append(process)
    return found


def eventually(condition, seconds=60):
    """Wait until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@dataclass
class Ran:
    """A command that has ended. `dir` is the folder of its run, if it made one."""

    code: int
    stdout: str
    stderr: str
    dir: Path | None = None

    @property
    def text(self):
        return self.stdout + self.stderr

    def read(self, name):
        return json.loads((self.dir / name).read_text())

    @property
    def result(self):
        return self.read("result.json")

    @property
    def trial(self):
        (trial,) = self.result["trials"]
        return trial

    def trial_file(self, name):
        return self.read(f"{self.trial['dir']}/{name}")

    @property
    def checks(self):
        return {check["name"]: check for check in self.trial["checks"]}

    @property
    def outcome(self):
        """The exit code, the status and the phase that failed."""
        assert (self.dir / "result.json").exists(), self.text
        return self.code, self.trial["status"], self.trial["failed_phase"]

    def passed(self):
        assert self.code == 0, self.text
        return self


class Running:
    """A command that has been started."""

    def __init__(self, process, dir):
        self.process, self.dir = process, dir

    def events(self):
        path = self.dir / "events.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def reach(self, type, **fields):
        """Wait for the first event of `type` with these `fields`, and return it."""

        def reached():
            ended = self.process.poll() is not None
            found = [
                each for each in self.events() if {"type": type, **fields}.items() <= each.items()
            ]
            assert found or not ended, self.finish().text
            return found

        return eventually(reached, 180)[0]

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=1200)
        assert "Traceback" not in stderr or "  | " in stderr, stderr
        return Ran(self.process.returncode, stdout or "", stderr, self.dir)


_popen = partial(subprocess.Popen, stderr=subprocess.PIPE, text=True)


class Cli:
    """Runs the command in a folder of its own, with state and configuration of its own."""

    def __init__(self, folder, cold=False):
        self.folder = folder
        self.cold = cold or ADDRESS_VARIABLE not in os.environ
        self.state = folder / "state"
        self.work = folder / "work"
        self.work.mkdir()
        self.env = {"XDG_STATE_HOME": str(self.state), "XDG_CONFIG_HOME": str(folder / "config")}
        self.flags = []
        self.started = []

    def spawn(self, *arguments, prefix=(), python=(), cold=False, setup="", **options):
        """Start the command. `prefix` is a wrapper program, and `python` has Python's options.

        Either of them, or `cold`, starts a new interpreter. Otherwise the fork server is used.
        `setup` is Python code that runs in the command's process, before the command does.
        """
        arguments = list(map(str, arguments))
        if not (prefix or python or cold or self.cold):
            return self._launch(partial(ForkedCommand, setup=setup), arguments, **options)
        program = ["-I", "-c", f"{setup}\n{RUN_MAIN}"] if setup else COMMAND[1:]
        return self._launch(_popen, [*prefix, COMMAND[0], *python, *program, *arguments], **options)

    def shell(self, line):
        """Run a shell line. If the line's PATH has this `vercel-eval`, the command is forked."""
        path = (os.environ | self.env)["PATH"]
        if not self.cold:
            installed = str(Path(sys.executable).parent)
            forking = Path(os.environ[ADDRESS_VARIABLE]).parent
            path = path.replace(installed, f"{forking}:{installed}")
        return self._launch(_popen, ["sh", "-c", line], env={"PATH": path}).finish()

    def _launch(
        self, start, arguments, env=None, dir=None, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ):
        merged = {
            name: value
            for name, value in {**os.environ, **self.env, **(env or {})}.items()
            if value is not None
        }
        self.started.append(start(arguments, cwd=self.work, env=merged, stdin=stdin, stdout=stdout))
        return Running(self.started[-1], dir)

    def __call__(self, *arguments, **options):
        return self.spawn(*arguments, **options).finish()

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def start(self, content, *flags, **options):
        """Start `run` on a spec, which is a path or the content of a file."""
        path = content if isinstance(content, Path) else self.write("spec.yaml", content)
        output = self.folder / f"run-{len(self.started)}"
        return self.spawn(
            "run", path, "--output", output, *self.flags, *flags, dir=output, **options
        )

    def run(self, content, *flags, **options):
        return self.start(content, *flags, **options).finish()

    def own_cache(self):
        """Use an empty image cache, for a test that counts builds or alters the cache."""
        self.env["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def local_sandboxes(self):
        return sorted(path.name for path in self.state.glob("vercel-eval/sandboxes/*"))


def regrade(cli, ran, content, *flags):
    """Replace the run's spec.yaml with `content`, and regrade the run into a new folder."""
    cli.write("spec.yaml", content)
    output = cli.folder / f"regraded-{len(cli.started)}"
    return cli("regrade", ran.dir, "--output", output, *flags, dir=output)


def statuses(ran):
    """The status of each trial of the run, in order."""
    return [trial["status"] for trial in ran.result["trials"]]

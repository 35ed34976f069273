"""Real trials on the oldest Python that the supervisor supports, and on the newest there is.

`.ci/run` installs both. The rest of the suite runs on the Python of `.venv` alone.
"""

import shlex
import subprocess
import sys

import pytest

from harness import ROOT, grader, need, spec, with_notes

# A plug-in backend whose supervisors run on the Python that $SUPERVISOR_PYTHON names.
BACKEND = """
import os
from pathlib import Path

import anyio
from anyio.streams.stapled import StapledByteStream

from vercel_eval.backends.local.backend import LocalBackend
from vercel_eval.backends.streams import StreamWithStderr
from vercel_eval.sandbox.boot import portable


class OnAnotherPython(LocalBackend):
    def __init__(self, settings, notify):
        super().__init__({**settings, "isolation": "none"}, notify)
        self.settings = {**self.settings, "name": "another-python"}

    async def start(self, name):
        pass

    async def connect(self, name):
        folder = Path(self.settings["root"], name)
        process = await anyio.open_process(
            [os.environ["SUPERVISOR_PYTHON"], *portable().arguments],
            cwd=folder / "workspace",
            env={"PATH": os.environ["PATH"], "TMPDIR": str(folder / "tmp")},
        )
        await process.stdin.send(portable().program)
        return StreamWithStderr(StapledByteStream(process.stdin, process.stdout), process)
"""
ENTRY_POINTS = "[vercel_eval.backends]\nanother-python = another_python:OnAnotherPython\n"

# A command's parent is a fork of the supervisor, so its command line starts with that interpreter.
SUPERVISOR_VERSION = r""" "$(tr '\0' '\n' < /proc/$PPID/cmdline | head -n 1)" --version """


def installed(which):
    python = ROOT / ".tools" / f"python-{which}" / "bin" / "python"
    need(python.exists(), f"the {which} Python, as .ci/run installs it")
    return python.resolve()


def version_of(python):
    return subprocess.check_output([python, "--version"], text=True).strip()


def run_trial(cli, runner, supervisor, *flags):
    """Run a trial with files, commands and a tool server, and check the supervisor's version."""
    content = spec(
        sandboxes=with_notes(),
        seed=[{"sandbox": "agent", "write": "seed.txt", "text": "hello"}],
        plan=[
            {"run": "cp seed.txt answer.txt"},
            {"call": "notes.sleep", "args": {"seconds": 0}},
        ],
        checks=[
            grader("cat answer.txt", "copied", equals="hello", sandbox="agent"),
            grader(SUPERVISOR_VERSION, "version", equals=version_of(supervisor), sandbox="agent"),
        ],
    )
    cli.write("spec.yaml", content)
    # PYTHONPATH makes it this checkout that runs, whichever one was installed in that Python.
    command = ["env", f"PYTHONPATH={ROOT / 'runner'}", str(runner), "-m", "vercel_eval"]
    ran = cli.shell(shlex.join([*command, "run", "spec.yaml", *flags])).passed()
    assert "✓ copied" in ran.stdout and "✓ version" in ran.stdout


@pytest.mark.slow("download")
def test_the_two_pythons_span_the_supported_versions():
    assert version_of(installed("oldest")).startswith("Python 3.8.")
    newest_minor = int(version_of(installed("newest")).split(".")[1])
    assert newest_minor >= max(15, sys.version_info.minor)


@pytest.mark.parametrize("which", ["oldest", "newest"])
@pytest.mark.slow("download")
def test_the_supervisor_runs_on_the_oldest_and_the_newest(cli, which):
    python = installed(which)
    # The working folder is on the module path, so a package there counts as installed.
    cli.write("another_python.py", BACKEND)
    cli.write("another_python-1.dist-info/METADATA", "Name: another-python\nVersion: 1\n")
    cli.write("another_python-1.dist-info/entry_points.txt", ENTRY_POINTS)
    cli.env["SUPERVISOR_PYTHON"] = str(python)
    run_trial(cli, sys.executable, python, "--backend=another-python")
    script = "echo new | tee seed.txt $TMPDIR/on-the-host"
    content = spec(seed=[{"write": "seed.txt", "text": "old"}], agent={"command": {"run": script}})
    flags = ["--backend=another-python", "--agent=command", "--allow-unisolated"]
    ran = cli.run(content, *flags, setup="import sys; sys.path.append('.')", cold=True).passed()
    work = ran.trial_file("work.json")
    assert (ran.trial["changed_files"], work["incomplete"]) == (["seed.txt"], None)
    assert work["left_out"] == []


@pytest.mark.slow("download")
def test_the_runner_runs_on_the_newest(cli):
    python = installed("newest")
    run_trial(cli, python, python, "--backend=local")

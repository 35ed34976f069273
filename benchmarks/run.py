"""Time vercel-eval against its peers: python3 benchmarks/run.py [WORKLOAD...]."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools" / "benchmarks"
RSS_UNITS_PER_MIB = 1024**2 if sys.platform == "darwin" else 1024
XDG_HOMES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


@dataclass(frozen=True)
class Peer:
    """A program to compare with, installed in a virtual environment of its own."""

    program: str
    requirements: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # {home} is the temporary home folder


@dataclass(frozen=True)
class Workload:
    """The same work as our arguments and as a peer's, with the target to meet."""

    ours: tuple[str, ...]
    trials: int
    peer: Peer
    theirs: tuple[str, ...]
    peer_passed: str  # a pattern that the peer prints only when every trial passed
    max_ratio: float
    max_mib: float


# AgentEnv asks Docker for leftover containers even after a local run. Keep it off the user's daemon.
AGENT_ENV = Peer("agent-env", ("agentenv-framework==0.9.1364",), {"DOCKER_HOST": "unix://{home}/no-docker.sock"})

WORKLOADS = {
    "hello": Workload(
        ours=("run", "--json", str(ROOT / "specs" / "hello.yaml")),
        trials=1,
        peer=AGENT_ENV,
        theirs=("run", "hello"),
        peer_passed=r"hello\.json v\d+: passed \(hello: 1\)",
        max_ratio=1 / 3,
        max_mib=80,
    ),
}


class BenchmarkError(Exception):
    """An install or a run failed, so there is no figure to report."""


@dataclass(frozen=True)
class Sample:
    """What a whole process cost."""

    seconds: float
    mib: float


def prepare(*command: str | Path) -> None:
    """Run a setup command, keeping stdout free for the table."""
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise BenchmarkError(f"setup failed: {' '.join(map(str, command))}")


def install(peer: Peer) -> Path:
    """Return the peer's program, installing it unless these pins are in place."""
    venv = TOOLS / peer.program
    python, stamp = venv / "bin" / "python", venv / "installed"
    wanted = "\n".join((str(venv), sys.version, *peer.requirements))
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {' '.join(peer.requirements)}", file=sys.stderr)
        shutil.rmtree(venv, ignore_errors=True)
        if uv := shutil.which("uv"):
            prepare(uv, "venv", "-q", "--python", sys.executable, venv)
            prepare(uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, *peer.requirements)
        else:
            prepare(sys.executable, "-m", "venv", venv)
            prepare(python, "-m", "pip", "install", "-q", "--compile", *peer.requirements)
        stamp.write_text(wanted)
    return venv / "bin" / peer.program


def measure(command: Sequence[str], env: Mapping[str, str], passed: Callable[[str], bool]) -> Sample:
    """Time one run in a fresh folder, and refuse it unless its stdout shows a pass."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, tempfile.TemporaryDirectory() as cwd:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read().decode(errors="replace"), err.read().decode(errors="replace")
    if process.returncode or not passed(stdout):
        raise BenchmarkError(f"{' '.join(command)} did not pass (exit {process.returncode}):\n{stdout}{stderr}")
    return Sample(seconds, usage.ru_maxrss / RSS_UNITS_PER_MIB)


def all_passed(stdout: str, trials: int) -> bool:
    """Say whether our JSON result holds exactly this many trials, all passed."""
    try:
        return [trial["status"] for trial in json.loads(stdout)["trials"]] == ["pass"] * trials
    except (ValueError, KeyError, TypeError):
        return False


def median(samples: Sequence[Sample]) -> Sample:
    """Take the median of the times and of the peaks."""
    return Sample(statistics.median(s.seconds for s in samples), statistics.median(s.mib for s in samples))


def compare(workload: Workload, rounds: int) -> tuple[Sample, Sample]:
    """Run ours and the peer's in turn, and return both medians."""
    our_command = (str(ROOT / "vercel-eval"), *workload.ours)
    their_command = (str(install(workload.peer)), *workload.theirs)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        home.mkdir()
        our_env = {**os.environ, "XDG_STATE_HOME": str(Path(scratch, "state"))}
        # Built from nothing, so the peer sees none of the user's keys or settings.
        their_env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "HOME": str(home),
            **{name: str(home / name.lower()) for name in XDG_HOMES},
            "DO_NOT_TRACK": "1",
            "OTEL_SDK_DISABLED": "true",
            **{name: value.format(home=home) for name, value in workload.peer.env.items()},
        }
        for _ in range(1 + rounds):  # the first round is the warm-up
            ours.append(measure(our_command, our_env, lambda out: all_passed(out, workload.trials)))
            theirs.append(measure(their_command, their_env, lambda out: bool(re.search(workload.peer_passed, out))))
    return median(ours[1:]), median(theirs[1:])


def row(name: str, ours: Sample, theirs: Sample) -> str:
    """Format one workload's figures as a row of the table."""
    workload = WORKLOADS[name]
    ratio = ours.seconds / theirs.seconds
    cells = (
        name,
        f"{ours.seconds:.2f} s, {ours.mib:.0f} MiB",
        workload.peer.program,
        f"{theirs.seconds:.2f} s, {theirs.mib:.0f} MiB",
        f"{ratio:.2f}",
        f"ratio ≤ {workload.max_ratio:.2f}, under {workload.max_mib:g} MiB",
        "yes" if ratio <= workload.max_ratio and ours.mib < workload.max_mib else "no",
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    """Print the table. Exit 1 if an install or a trial failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each side (default: 5)")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := [name for name in args.workloads if name not in WORKLOADS]:
        parser.error(f"no workload named {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    try:
        prepare(ROOT / "vercel-eval", "--version")  # makes .venv if need be
        prepare(ROOT / ".venv" / "bin" / "python", "-m", "compileall", "-q", ROOT / "runner")
        rows = [row(name, *compare(WORKLOADS[name], args.rounds)) for name in args.workloads or WORKLOADS]
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print("| Workload | vercel-eval | Peer | Peer's cost | Time ratio | Target | Met |")
    print("|---|---|---|---|---|---|---|")
    print("\n".join(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Time vercel-eval against its peers: python3 benchmarks/run.py [WORKLOAD...]."""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sides import ROOT, Peer, Side, Workload
from workloads import WORKLOADS

TOOLS = ROOT / ".tools" / "benchmarks"
RSS_UNITS_PER_MIB = 1024**2 if sys.platform == "darwin" else 1024
SAMPLE_SECONDS = 0.05
XDG_HOMES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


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
            prepare(uv, "venv", "-q", "--python", peer.python or sys.executable, venv)
            prepare(
                uv,
                "pip",
                "install",
                "-q",
                "--compile-bytecode",
                "--python",
                python,
                *peer.requirements,
            )
        else:
            prepare(peer.python or sys.executable, "-m", "venv", venv)
            prepare(python, "-m", "pip", "install", "-q", "--compile", *peer.requirements)
        stamp.write_text(wanted)
    return venv / "bin" / peer.program


def peak_with_workers(runner: int) -> float:
    """Sample the MiB that a runner and its worker processes hold together, until it has ended."""
    peak = 0
    while True:
        listing = subprocess.check_output(["ps", "-Awwo", "pid=,ppid=,rss=,args="], text=True)
        kib = 0
        for found in re.finditer(r"^ *(\d+) +(\d+) +(\d+) (.*)", listing, re.MULTILINE):
            pid, parent, resident = map(int, found.group(1, 2, 3))
            if pid == runner or (parent == runner and "vercel_eval.workers" in found[4]):
                kib += resident
        if not kib:  # a process that has ended holds no memory
            return peak / 1024
        peak = max(peak, kib)
        time.sleep(SAMPLE_SECONDS)


def measure(
    command: Sequence[str],
    env: Mapping[str, str],
    passed: Callable[[str, Path], bool],
    counts_workers: bool = False,
) -> Sample:
    """Time one run in a fresh folder, and refuse it unless its stdout shows a pass."""
    with (
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
        tempfile.TemporaryDirectory() as cwd,
    ):
        start = time.perf_counter()
        with subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        ) as process:
            sampled_mib = peak_with_workers(process.pid) if counts_workers else 0
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read().decode(errors="replace"), err.read().decode(errors="replace")
        good = not process.returncode and passed(stdout, Path(cwd))
    if not good:
        raise BenchmarkError(
            f"{' '.join(command[:8])} did not pass (exit {process.returncode}):\n{stdout}{stderr}"
        )
    return Sample(seconds, max(sampled_mib, usage.ru_maxrss / RSS_UNITS_PER_MIB))


def median(samples: Sequence[Sample]) -> Sample:
    """Take the median of the times and of the peaks."""
    return Sample(
        statistics.median(s.seconds for s in samples), statistics.median(s.mib for s in samples)
    )


def timer_for(side: Side, scratch: Path, counts_workers: bool = False) -> Callable[[], Sample]:
    """Set one side up, and return a function that times one run of it."""
    if side.peer:
        program = install(side.peer)
        # Built from nothing, so the peer sees none of the user's keys or settings.
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "HOME": str(scratch),
            **{name: str(scratch / name.lower()) for name in XDG_HOMES},
            "DO_NOT_TRACK": "1",
            "OTEL_SDK_DISABLED": "true",
            **{name: value.format(home=scratch) for name, value in side.peer.env.items()},
        }
    else:
        program = ROOT / "vercel-eval"
        env = {**os.environ, "XDG_STATE_HOME": str(scratch / "state")}
    command = [str(program), *side.arguments(scratch)]
    return lambda: measure(command, env, side.passed, counts_workers)


def compare(workload: Workload, rounds: int) -> tuple[Sample, Sample]:
    """Run both sides in turn, and return both medians."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = [
            timer_for(side, Path(scratch), workload.compares_memory)
            for side in (workload.ours, workload.theirs)
        ]
        samples = [[side() for side in sides] for _ in range(workload.warm_up + rounds)]
    ours, theirs = zip(*samples[workload.warm_up :], strict=True)
    other = median(theirs)
    return median(ours), Sample(other.seconds + workload.extra_seconds, other.mib)


def row(name: str, ours: Sample, theirs: Sample) -> str:
    """Format one workload's figures as a row of the table."""
    workload = WORKLOADS[name]
    ratio = ours.seconds / theirs.seconds
    target = f"≤ {workload.max_ratio:g}"
    if workload.compares_memory:
        ratio = ours.mib / theirs.mib
        target += ", of memory"
    if workload.max_mib:
        target += f", under {workload.max_mib} MiB"
    met = ratio <= workload.max_ratio and ours.mib < (workload.max_mib or math.inf)
    cells = (
        name,
        f"{ours.seconds:.2f} s, {ours.mib:.0f} MiB",
        workload.against,
        f"{theirs.seconds:.2f} s, {theirs.mib:.0f} MiB",
        f"{ratio:.2f}",
        target,
        "yes" if met else "no",
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    """Print the table. Exit 1 if an install or a trial failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all)"
    )
    parser.add_argument(
        "--rounds", type=int, default=5, help="timed runs of each side (default: 5)"
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := [name for name in args.workloads if name not in WORKLOADS]:
        parser.error(f"no workload named {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")
    try:
        prepare(ROOT / "vercel-eval", "--version")  # makes .venv if need be
        prepare(ROOT / ".venv" / "bin" / "python", "-m", "compileall", "-q", ROOT / "runner")
        print("| Workload | vercel-eval | Against | Its cost | Ratio | Target | Met |")
        print("|---|---|---|---|---|---|---|")
        for name in args.workloads or WORKLOADS:
            print(row(name, *compare(WORKLOADS[name], args.rounds)), flush=True)
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

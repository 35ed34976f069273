"""The two sides of a comparison: how each is started, and how it shows that it passed."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benchmarks" / "peers"
JOBS = 2 * (os.cpu_count() or 1)  # our default


@dataclass(frozen=True)
class Peer:
    """A program to compare with, installed in a virtual environment of its own."""

    program: str
    requirements: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # {home} is the temporary home folder
    python: str | None = None  # the interpreter, if the peer needs a newer Python than ours


@dataclass(frozen=True)
class Side:
    """One of the two commands that a workload compares."""

    peer: Peer | None  # None is vercel-eval
    arguments: Callable[[Path], Sequence[str]]  # given a scratch folder
    # Given its stdout and its working folder: whether every trial passed.
    passed: Callable[[str, Path], bool]


@dataclass(frozen=True)
class Workload:
    """A comparison of vercel-eval with another command, and the target to meet."""

    ours: Side
    against: str  # what the table calls the other side
    theirs: Side
    max_ratio: float  # of our time to theirs
    max_mib: int | None = None
    warm_up: int = 1  # rounds that are not timed
    extra_seconds: float = 0  # added to the other side's time
    compares_memory: bool = False  # the ratio is of the peaks, worker processes included


def ours(spec: str, trials: int, *flags: str) -> Side:
    def passed(stdout: str, folder: Path) -> bool:
        return [trial["status"] for trial in json.loads(stdout)["trials"]] == ["pass"] * trials

    return Side(
        None,
        lambda scratch: ("run", "--json", str(ROOT / spec), f"--trials={trials}", *flags),
        passed,
    )


def side_that_prints(
    peer: Peer | None, arguments: Callable[[Path], Sequence[str]], pattern: str
) -> Side:
    """Return a side that has passed if its stdout matches `pattern`."""
    return Side(peer, arguments, lambda stdout, folder: bool(re.search(pattern, stdout)))


def inspect(
    task: str, trials: int, flags: Callable[[Path], Sequence[str]] = lambda scratch: ()
) -> Side:
    def arguments(scratch: Path) -> Sequence[str]:
        # Inspect wants a relative path, and each run has a fresh working folder beside `scratch`.
        tasks = os.path.relpath(PEERS / "inspect_tasks.py", scratch)
        return (
            "eval",
            f"{tasks}@{task}",
            "-T",
            f"n={trials}",
            "--model=none",
            "--display=none",
            "--log-dir=logs",
            *flags(scratch),
        )

    def passed(stdout: str, folder: Path) -> bool:
        reader = ROOT / ".tools/benchmarks/inspect/bin/inspect"
        logs = map(str, folder.glob("logs/*.eval"))
        command = [str(reader), "log", "dump", "--header-only", *logs]
        results = json.loads(subprocess.check_output(command))["results"]
        accuracy = results["scores"][0]["metrics"]["accuracy"]["value"]
        return bool(results["completed_samples"] == trials and accuracy == 1)

    return Side(INSPECT, arguments, passed)


def plug_in_compose(home: Path) -> None:
    """Harbor needs Compose as a plug-in of the Docker client."""
    compose = shutil.which("docker-compose")
    if compose:
        (home / ".docker/cli-plugins").mkdir(parents=True)
        (home / ".docker/cli-plugins/docker-compose").symlink_to(compose)


def harbor(trials: int, tasks: Callable[[Path], Path] | None = None) -> Side:
    """Return Harbor's side. `tasks` makes a task for each trial; by default `hello` is repeated."""

    def passed(stdout: str, folder: Path) -> bool:
        rewards = [float(path.read_text()) for path in folder.glob("jobs/*/*/verifier/reward.txt")]
        return rewards == [1] * trials

    flags = ("-a", "oracle", "-y", "-q", "-k", str(1 if tasks else trials), "-n", str(JOBS))

    def arguments(scratch: Path) -> Sequence[str]:
        plug_in_compose(scratch)
        return ("run", "-p", str(tasks(scratch) if tasks else PEERS / "harbor_hello"), *flags)

    return Side(HARBOR, arguments, passed)


# AgentEnv asks Docker for leftover containers even after a local run, so it gets no daemon.
AGENT_ENV = Peer(
    "agent-env", ("agentenv-framework==0.9.1364",), {"DOCKER_HOST": "unix://{home}/no-docker.sock"}
)
INSPECT = Peer(
    "inspect",
    ("inspect-ai==0.3.298", "mcp==2.4.1", "openai"),
    {"LOOPBACK_API_KEY": "none"},
)
HARBOR = Peer(
    "harbor",
    ("harbor==0.26.0",),
    {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "DOCKER_HOST": os.environ.get("DOCKER_HOST", ""),
    },
    python="python3.13",
)
PLAIN_PYTHON = Peer("python", ("mcp==2.4.1",))
CHECK_JSONSCHEMA = Peer("check-jsonschema", ("check-jsonschema==0.40.0",))

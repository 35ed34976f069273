"""What is compared with what, and the target for each."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Peer:
    """A program to compare with, installed in a virtual environment of its own."""

    program: str
    requirements: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)  # {home} is the temporary home folder


@dataclass(frozen=True)
class Side:
    peer: Peer | None  # None is vercel-eval
    arguments: Callable[[Path], Sequence[str]]  # given a scratch folder
    passed: Callable[[str, Path], bool]  # given its stdout and its working folder: did every trial pass?


@dataclass(frozen=True)
class Workload:
    ours: Side
    against: str
    theirs: Side
    max_ratio: float
    max_mib: int | None = None
    warm_up: int = 1


def ours(spec: str, trials: int, *flags: str) -> Side:
    def passed(stdout: str, folder: Path) -> bool:
        return [trial["status"] for trial in json.loads(stdout)["trials"]] == ["pass"] * trials

    return Side(
        None, lambda scratch: ("run", "--json", str(ROOT / "specs" / spec), f"--trials={trials}", *flags), passed
    )


def prints(peer: Peer | None, arguments: Callable[[Path], Sequence[str]], pattern: str) -> Side:
    return Side(peer, arguments, lambda stdout, folder: bool(re.search(pattern, stdout)))


# AgentEnv asks Docker for leftover containers even after a local run. Keep it off the user's daemon.
AGENT_ENV = Peer("agent-env", ("agentenv-framework==0.9.1364",), {"DOCKER_HOST": "unix://{home}/no-docker.sock"})

WORKLOADS = {
    "hello": Workload(
        ours("hello.yaml", 1),
        "AgentEnv",
        prints(AGENT_ENV, lambda scratch: ("run", "hello"), r"hello\.json v\d+: passed \(hello: 1\)"),
        0.25,
        max_mib=80,
    ),
    "hello-2000": Workload(
        ours("hello.yaml", 2000), "our own 200", ours("hello.yaml", 200), 11, max_mib=150, warm_up=0
    ),
}

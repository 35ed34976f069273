"""What is compared with what, and the target for each."""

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
    python: str | None = None  # a newer one than ours, if it needs that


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

    return Side(None, lambda scratch: ("run", "--json", str(ROOT / spec), f"--trials={trials}", *flags), passed)


def prints(peer: Peer | None, arguments: Callable[[Path], Sequence[str]], pattern: str) -> Side:
    return Side(peer, arguments, lambda stdout, folder: bool(re.search(pattern, stdout)))


def inspect(task: str, trials: int) -> Side:
    def arguments(scratch: Path) -> Sequence[str]:
        # Inspect wants a relative path, and each run has a fresh working folder beside `scratch`.
        tasks = os.path.relpath(PEERS / "inspect_tasks.py", scratch)
        return ("eval", f"{tasks}@{task}", "-T", f"n={trials}", "--model=none", "--display=none", "--log-dir=logs")

    def passed(stdout: str, folder: Path) -> bool:
        reader = ROOT / ".tools/benchmarks/inspect/bin/inspect"
        dump: list[str | Path] = [reader, "log", "dump", "--header-only", *folder.glob("logs/*.eval")]
        results = json.loads(subprocess.run(dump, capture_output=True, check=True).stdout)["results"]
        return (results["completed_samples"], results["scores"][0]["metrics"]["accuracy"]["value"]) == (trials, 1)

    return Side(INSPECT, arguments, passed)


def harbor(trials: int) -> Side:
    def passed(stdout: str, folder: Path) -> bool:
        return [float(path.read_text()) for path in folder.glob("jobs/*/*/verifier/reward.txt")] == [1] * trials

    flags = ("-a", "oracle", "-y", "-q", "-k", str(trials), "-n", str(JOBS))

    def arguments(scratch: Path) -> Sequence[str]:
        if compose := shutil.which("docker-compose"):  # Harbor needs it as a plug-in of the client
            (scratch / ".docker/cli-plugins").mkdir(parents=True)
            (scratch / ".docker/cli-plugins/docker-compose").symlink_to(compose)
        return ("run", "-p", str(PEERS / "harbor_hello"), *flags)

    return Side(HARBOR, arguments, passed)


def many_specs(scratch: Path) -> list[str]:
    shutil.copytree(ROOT / "specs", scratch / "specs", dirs_exist_ok=True)
    texts = [path.read_text() for path in sorted(ROOT.glob("specs/*.yaml"))]
    paths = [scratch / "specs" / f"copy-{number}.yaml" for number in range(200)]
    for number, path in enumerate(paths):  # each is different, so that no cache flatters either side
        path.write_text(re.sub(r"(?m)^name: .*", f"name: copy-{number}", texts[number % len(texts)]))
    return list(map(str, paths))


# AgentEnv asks Docker for leftover containers even after a local run. Keep it off the user's daemon.
AGENT_ENV = Peer("agent-env", ("agentenv-framework==0.9.1364",), {"DOCKER_HOST": "unix://{home}/no-docker.sock"})
INSPECT = Peer("inspect", ("inspect-ai==0.3.298", "mcp==2.4.1"))
HARBOR = Peer(
    "harbor",
    ("harbor==0.26.0",),
    {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DOCKER_HOST": os.environ.get("DOCKER_HOST", "")},
    python="python3.13",
)
PLAIN = Peer("python", ("mcp==2.4.1",))
CHECK_JSONSCHEMA = Peer("check-jsonschema", ("check-jsonschema==0.40.0",))
HELLO, ITEMS, SCHEMA = "specs/hello.yaml", "specs/items.yaml", str(ROOT / "schemas/spec.schema.json")

WORKLOADS = {
    "hello": Workload(
        ours(HELLO, 1),
        "AgentEnv",
        prints(AGENT_ENV, lambda scratch: ("run", "hello"), r"hello\.json v\d+: passed \(hello: 1\)"),
        0.25,
        max_mib=80,
    ),
    "hello-200": Workload(ours(HELLO, 200), "Inspect AI", inspect("hello", 200), 0.5),
    "hello-20-docker": Workload(ours(HELLO, 20, "--backend=docker"), "Harbor", harbor(20), 0.5, warm_up=0),
    "items": Workload(ours(ITEMS, 1), "Inspect AI", inspect("items", 1), 0.35),
    "items-20": Workload(
        ours(ITEMS, 20),
        "no harness",
        prints(PLAIN, lambda scratch: (str(PEERS / "no_harness.py"), "20", str(JOBS)), "^20 passed"),
        1.25,
        warm_up=0,
    ),
    "items-20-reuse": Workload(
        ours("benchmarks/items-reuse.yaml", 20, "--jobs=1"),
        "Inspect AI, with a new server each",
        inspect("items", 20),
        0.15,
        warm_up=0,
    ),
    "validate-200": Workload(
        prints(None, lambda scratch: ("validate", *many_specs(scratch)), r"\A(ok .*\n){200}\Z"),
        "check-jsonschema",
        prints(CHECK_JSONSCHEMA, lambda scratch: ("--schemafile", SCHEMA, *many_specs(scratch)), "^ok"),
        1,
    ),
    "hello-2000": Workload(ours(HELLO, 2000), "our own 200", ours(HELLO, 200), 11, max_mib=150, warm_up=0),
}

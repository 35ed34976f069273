"""The workloads that use a public benchmark's data or a stand-in model.

$BENCHMARK_DATA names the folder that has the benchmarks' checkouts.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path

import instant_provider
import slow_provider
from sides import (
    JOBS,
    PEERS,
    PLAIN_PYTHON,
    ROOT,
    Side,
    Workload,
    harbor,
    inspect,
    ours,
    side_that_prints,
)

TAU_TASKS = {"retail": 115, "airline": 50}
PROBLEMS = 164
PROBLEMS_IN_CONTAINERS = 20
HARBOR_TEST = """\
#!/bin/bash
cat /tmp/answer.py /tests/check.py | python3
echo $(($? == 0)) > /logs/verifier/reward.txt
"""
CHANGED_ONLY = """\
extends: plans.yaml
name: changed-only
scoring:
  checks:
    - name: the database is as the task's actions leave it
      state: {of: db, changed_only: [%s, $.users]}
"""
TAU_BOOKINGS = {"retail": "$.orders", "airline": "$.reservations"}


def checkout(name: str) -> Path:
    path = Path(os.environ.get("BENCHMARK_DATA", ROOT.parent), name).resolve()
    if not path.is_dir():
        raise FileNotFoundError(f"this needs a checkout of {name} at {path}; see $BENCHMARK_DATA")
    return path


def tau_bench(scratch: Path, domain: str = "retail") -> Path:
    """Prepare a copy of the example. Its folder `world` has the files of the recipe's image.

    The airline's copy has the default `store`.
    """
    folder = scratch / f"tau-{domain}"
    if folder.exists():
        return folder
    local = shutil.ignore_patterns("checkout", "domain")
    shutil.copytree(ROOT / "examples/tau-bench", folder, ignore=local)
    (folder / "checkout").symlink_to(checkout("tau-bench"))
    subprocess.run([sys.executable, folder / "prepare.py", domain], stdout=sys.stderr, check=True)
    (folder / "changed_only.yaml").write_text(CHANGED_ONLY % TAU_BOOKINGS[domain])
    if domain == "airline":
        task = folder / "task.yaml"
        task.write_text(task.read_text().replace(", store: changes", ""))
    for name in ("tools", "data"):
        shutil.copytree(folder / "domain" / name, folder / "world" / name)
    (folder / "world/tau_bench/envs").mkdir(parents=True)
    shutil.copy(folder / "checkout/tau_bench/envs/tool.py", folder / "world/tau_bench/envs")
    shutil.copy(folder / "episode.py", folder / "world")
    return folder


def human_eval(scratch: Path) -> Path:
    folder = scratch / "human-eval"
    shutil.copytree(ROOT / "examples/human-eval", folder, ignore=shutil.ignore_patterns("data"))
    (folder / "data").mkdir()
    shutil.copy(problems_file(), folder / "data")
    return folder / "spec.yaml"


def problems_file() -> Path:
    return next(checkout("human-eval").rglob("HumanEval.jsonl.gz"))


def with_provider(name: str, url: Callable[[], str]) -> Callable[[Path], Path]:
    """Return a function that copies the spec `name`, with `url()` as its model's address."""

    def write(scratch: Path) -> Path:
        text = (ROOT / "benchmarks" / name).read_text()
        (scratch / name).write_text(text.replace("http://127.0.0.1:1/v1", url()))
        return scratch / name

    return write


def run_spec(spec: Callable[[Path], Path], trials: int, *flags: str) -> Side:
    """Return the side that runs a spec, which `spec` writes into the scratch folder."""

    def passed(stdout: str, folder: Path) -> bool:
        return [trial["status"] for trial in json.loads(stdout)["trials"]] == ["pass"] * trials

    return Side(None, lambda scratch: ("run", "--json", str(spec(scratch)), *flags), passed)


def tau_plans(name: str, domain: str = "retail") -> Side:
    return run_spec(lambda scratch: tau_bench(scratch, domain) / name, TAU_TASKS[domain])


def tau_against_no_harness(domain: str, mode: str, max_ratio: float) -> Workload:
    def arguments(scratch: Path) -> Sequence[str]:
        return (str(PEERS / "tau_no_harness.py"), str(tau_bench(scratch, domain)), str(JOBS), mode)

    spec = "plans.yaml" if mode == "same_as" else "changed_only.yaml"
    peer = side_that_prints(PLAIN_PYTHON, arguments, f"^{TAU_TASKS[domain]} passed")
    return Workload(tau_plans(spec, domain), "no harness", peer, max_ratio, warm_up=0)


def airline_cases(count: int) -> Side:
    """Return a side with `count` cases. Past the last task, the first come again with new ids."""

    def spec(scratch: Path) -> Path:
        folder = shutil.copytree(tau_bench(scratch, "airline"), scratch / str(count), symlinks=True)
        tasks = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
        cases = [task | {"id": number} for number, task in enumerate(islice(cycle(tasks), count))]
        (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        return folder / "plans.yaml"

    return run_spec(spec, count)


def report_on_tau(scratch: Path) -> Sequence[str]:
    run: list[str | Path] = [ROOT / "vercel-eval", "run", tau_bench(scratch) / "changed_only.yaml"]
    env = os.environ | {"XDG_STATE_HOME": str(scratch / "state")}
    subprocess.run(
        [*run, "--output", scratch / "run"], env=env, stdout=subprocess.DEVNULL, check=True
    )
    return ("report", str(scratch / "run"))


def inspect_problem_flags(scratch: Path) -> Sequence[str]:
    return ("-T", f"file={problems_file()}")


def as_harbor_tasks(scratch: Path) -> Path:
    with gzip.open(problems_file(), "rt") as lines:
        first = [json.loads(line) for line in islice(lines, PROBLEMS_IN_CONTAINERS)]
    for number, problem in enumerate(first):
        task = shutil.copytree(PEERS / "harbor_hello", scratch / "tasks" / f"problem-{number}")
        (task / "solution/answer.py").write_text(problem["prompt"] + problem["canonical_solution"])
        (task / "solution/solve.sh").write_text("#!/bin/bash\ncp /solution/answer.py /tmp\n")
        (task / "tests/check.py").write_text(
            f"{problem['test']}\ncheck({problem['entry_point']})\n"
        )
        (task / "tests/test.sh").write_text(HARBOR_TEST)
    return scratch / "tasks"


def inspect_model_flags(name: str, url: Callable[[], str]) -> Callable[[Path], Sequence[str]]:
    return lambda scratch: (f"--model=openai-api/loopback/{name}", f"--model-base-url={url()}")


FIRST_PROBLEMS = [f"--case=HumanEval/{number}" for number in range(PROBLEMS_IN_CONTAINERS)]
SLOW_MODEL_SPEC = with_provider("model.yaml", slow_provider.url)
MODEL_WAIT_SECONDS = (slow_provider.CALLS + 1) * slow_provider.SECONDS

REAL_WORKLOADS = {
    "tau-changed-only": tau_against_no_harness("retail", "changed_only", 1.3),
    "tau-same-as": tau_against_no_harness("retail", "same_as", 1.3),
    "airline-changed-only": tau_against_no_harness("airline", "changed_only", 1.5),
    "airline-same-as": tau_against_no_harness("airline", "same_as", 1.5),
    "airline-memory": Workload(
        airline_cases(60), "our own 6", airline_cases(6), 1.3, warm_up=0, compares_memory=True
    ),
    "tau-report": Workload(
        side_that_prints(None, report_on_tau, r"report\.html"),
        "the run",
        tau_plans("changed_only.yaml"),
        0.1,
        warm_up=0,
    ),
    "human-eval": Workload(
        run_spec(human_eval, PROBLEMS),
        "Inspect AI",
        inspect("human_eval", PROBLEMS, inspect_problem_flags),
        1.0,
        warm_up=0,
    ),
    "human-eval-20-docker": Workload(
        run_spec(human_eval, PROBLEMS_IN_CONTAINERS, "--backend=docker", *FIRST_PROBLEMS),
        "Harbor",
        harbor(PROBLEMS_IN_CONTAINERS, as_harbor_tasks),
        1.3,
        warm_up=0,
    ),
    "mocks-1000": Workload(
        run_spec(with_provider("mocks.yaml", instant_provider.url), 1000, "--trials=1000"),
        "Inspect AI",
        inspect("mocks", 1000, inspect_model_flags("instant", instant_provider.url)),
        0.5,
        warm_up=0,
    ),
    "model-200": Workload(
        run_spec(SLOW_MODEL_SPEC, 200, "--trials=200"),
        "Inspect AI",
        inspect("model", 200, inspect_model_flags("slow", slow_provider.url)),
        0.7,
        warm_up=0,
    ),
    "model-500": Workload(
        run_spec(SLOW_MODEL_SPEC, 500, "--trials=500", "--jobs=500"),
        "the waiting, and our hello ×500",
        ours("specs/hello.yaml", 500),
        1.5,
        max_mib=500,
        warm_up=0,
        extra_seconds=MODEL_WAIT_SECONDS,
    ),
}

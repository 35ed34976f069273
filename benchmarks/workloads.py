"""What is compared with what, and the target for each."""

import re
import shutil
import subprocess
from pathlib import Path

from real_workloads import REAL_WORKLOADS
from sides import (
    AGENT_ENV,
    CHECK_JSONSCHEMA,
    JOBS,
    PEERS,
    PLAIN_PYTHON,
    ROOT,
    Workload,
    harbor,
    inspect,
    ours,
    side_that_prints,
)


def expanded(spec: Path) -> str:
    """The spec as one file, since a peer would not read the files that it extends."""
    return subprocess.check_output([ROOT / "vercel-eval", "expand", spec], text=True)


def many_specs(scratch: Path) -> list[str]:
    shutil.copytree(ROOT / "specs", scratch / "specs", dirs_exist_ok=True)
    texts = [expanded(path) for path in sorted(ROOT.glob("specs/*.yaml"))]
    paths = [scratch / "specs" / f"copy-{number}.yaml" for number in range(200)]
    # Each is different, so that no cache flatters either side.
    for number, path in enumerate(paths):
        text = texts[number % len(texts)]
        path.write_text(re.sub(r"(?m)^name: .*", f"name: copy-{number}", text))
    return list(map(str, paths))


HELLO = "specs/hello.yaml"
ITEMS = "specs/items.yaml"
SCHEMA = str(ROOT / "schemas/spec.schema.json")

WORKLOADS = {
    "hello": Workload(
        ours(HELLO, 1),
        "AgentEnv",
        side_that_prints(
            AGENT_ENV, lambda scratch: ("run", "hello"), r"hello\.json v\d+: passed \(hello: 1\)"
        ),
        0.25,
        max_mib=80,
    ),
    "hello-200": Workload(ours(HELLO, 200), "Inspect AI", inspect("hello", 200), 0.75),
    "hello-20-docker": Workload(
        ours(HELLO, 20, "--backend=docker"), "Harbor", harbor(20), 0.5, warm_up=0
    ),
    "items": Workload(ours(ITEMS, 1), "Inspect AI", inspect("items", 1), 0.35),
    "items-20": Workload(
        ours(ITEMS, 20),
        "no harness",
        side_that_prints(
            PLAIN_PYTHON,
            lambda scratch: (str(PEERS / "no_harness.py"), "20", str(JOBS)),
            "^20 passed",
        ),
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
        side_that_prints(
            None, lambda scratch: ("validate", *many_specs(scratch)), r"\A(ok .*\n){200}\Z"
        ),
        "check-jsonschema",
        side_that_prints(
            CHECK_JSONSCHEMA, lambda scratch: ("--schemafile", SCHEMA, *many_specs(scratch)), "^ok"
        ),
        1,
    ),
    "hello-2000": Workload(
        ours(HELLO, 2000), "our own 200", ours(HELLO, 200), 11, max_mib=150, warm_up=0
    ),
    **REAL_WORKLOADS,
}

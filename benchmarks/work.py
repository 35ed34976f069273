"""What keeping the work adds to a trial that changes 5 files in a workspace of 10,000.

    .venv/bin/python benchmarks/work.py [--backend docker] [--peer CHECKOUT] [--rounds 3]

The workspace is seeded in three ways. Each is compared with the same trial in which the files are
ignored. Ignored files are still listed, so the stricter peer is a checkout that keeps no work at
all, with its own `.venv`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from vercel_eval.json_types import JsonObject

TARGET = 1.1
TRIALS = 4  # in one run; the first also loads libraries and builds the image, and is not counted
GENERATE = """\
import os
for folder in range(200):
    os.makedirs(f"src/{folder}")
    for file in range(50):
        with open(f"src/{folder}/{file}.py", "w") as out:
            out.write(f"value_{folder}_{file} = 'some text of a source file'\\n" * 50)
"""
AGENT = (
    "for n in 1 2 3; do echo changed >> src/$n/1.py; done; rm src/4/1.py; echo new > src/5/new.py"
)
SEEDINGS: dict[str, JsonObject] = {
    "write": {"seed": [{"write": "src", "from": "src"}]},
    "run": {"seed": [{"run": ["python3", "-c", GENERATE]}]},
    "image": {
        "images": {"repo": {"run": [f"python3 - <<'END'\n{GENERATE}END"]}},
        "sandboxes": {"main": {"image": "repo"}},
    },
}
SPEC: JsonObject = {
    "version": 1,
    "name": "work",
    "prompt": "Change five files.",
    "agent": {"command": {"run": AGENT}},
    "scoring": {"checks": [{"name": "changed", "command": {"run": "test -f src/5/new.py"}}]},
}


def trial_seconds(
    python: Path, spec: JsonObject, backend: str, folder: Path, changes: int
) -> list[float]:
    """Run `spec`, and return the seconds of each trial that counts."""
    (folder / "eval.yaml").write_text(json.dumps(spec))
    output = Path(tempfile.mkdtemp(dir=folder))
    flags = [f"--backend={backend}", f"--trials={TRIALS}", "--jobs=1", f"--output={output}"]
    done = subprocess.run(
        [python, "-m", "vercel_eval", "run", "eval.yaml", "--agent=command", *flags],
        cwd=folder,
        env=os.environ | {"XDG_STATE_HOME": str(folder / "state")},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    trials = json.loads((output / "result.json").read_text())["trials"]
    if any(len(trial.get("changed_files", [])) != changes for trial in trials):
        sys.exit(f"{python} did not keep exactly {changes} changes in each trial")
    return [trial["seconds"] for trial in trials[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seedings", nargs="*", metavar="|".join(SEEDINGS))
    parser.add_argument("--backend", default="local")
    parser.add_argument("--peer", type=Path, help="a checkout that keeps no work")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    own = Path(sys.executable)
    print("| Seeded by | Work kept | Against | Its time | Ratio | Under 1.1 |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run([own, "-c", GENERATE], cwd=folder, check=True)
        for seeding in options.seedings or SEEDINGS:
            spec = SPEC | SEEDINGS[seeding]
            sides = {
                "kept": (own, spec, 5),
                "ignored": (own, spec | {"work": {"ignore": ["*"]}}, 0),
            }
            if options.peer:
                sides["the peer"] = (options.peer.resolve() / ".venv/bin/python", spec, 0)
            seconds: dict[str, list[float]] = {name: [] for name in sides}
            for _ in range(options.rounds):  # in turn, so that a busy moment slows every side
                for name, (python, content, changes) in sides.items():
                    seconds[name] += trial_seconds(
                        python, content, options.backend, folder, changes
                    )
            kept = statistics.median(seconds.pop("kept"))
            for name, times in seconds.items():
                other = statistics.median(times)
                met = "yes" if kept / other < TARGET else "no"
                cells = [
                    seeding,
                    f"{kept:.2f} s",
                    name,
                    f"{other:.2f} s",
                    f"{kept / other:.2f}",
                    met,
                ]
                print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()

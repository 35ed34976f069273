"""Times the build of an image after an edit to a copied file, against the image's first build."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sides import ROOT

TARGET = 0.2
SPEC = """
version: 1
name: rebuild
images:
  app: {pip: ["mcp>=2,<3"], copy: {app.py: app.py}, run: RUN}
sandboxes:
  main: {image: app}
prompt: Do nothing.
agent: {plan: []}
scoring:
  checks:
    - {name: the edit is in the image, command: {run: python app.py, equals: TEXT}}
"""


def timed(folder: Path, text: str, run: list[str], backend: str) -> tuple[float, float]:
    """Run the spec with a file that prints `text`. Returns the seconds of the build, and of all."""
    (folder / "app.py").write_text(
        f"from importlib.util import find_spec\nassert find_spec('mcp')\nprint('{text}')\n"
    )
    (folder / "spec.yaml").write_text(SPEC.replace("RUN", json.dumps(run)).replace("TEXT", text))
    homes = {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")}
    command = [str(ROOT / "vercel-eval"), "run", "spec.yaml", "--json", f"--backend={backend}"]
    start = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, env=os.environ | homes)
    seconds = time.perf_counter() - start
    (trial,) = json.loads(output)["trials"]
    (build,) = (phase["seconds"] for phase in trial["phases"] if phase["name"] == "build")
    return build, seconds


def remove_docker_images(folder: Path) -> None:
    for entry in folder.glob("cache/vercel-eval/images/docker/*.json"):
        snapshot = json.loads(entry.read_text())["snapshot"]
        subprocess.run(["docker", "rmi", snapshot], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("local", "docker"), default="local")
    parser.add_argument("--run", action="append", default=[], help="a `run` command for the image")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    subprocess.run([ROOT / "vercel-eval", "--version"], check=True)  # makes .venv if need be
    firsts, edits = [], []
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as name:
            try:
                firsts.append(timed(Path(name), "first", args.run, args.backend))
                edits.append(timed(Path(name), "edited", args.run, args.backend))
            finally:
                remove_docker_images(Path(name))
    for index, what in enumerate((f"the build (target {TARGET})", "the whole command")):
        first, edit = (statistics.median(each[index] for each in side) for side in (firsts, edits))
        print(f"{what}: {first:.2f} s first, {edit:.2f} s after an edit, ratio {edit / first:.2f}")


if __name__ == "__main__":
    main()

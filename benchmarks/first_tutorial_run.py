"""Times the first run of the tutorial's eval with tools, against the released tutorial's.

Both evals come from section 2 of the tutorials' text. Each side is installed beforehand, and every
run starts with empty caches.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sides import ROOT

# The earlier commit has no tutorial, so it runs the later one's.
RELEASED = ("fcbbfce", "29d49e7")
TARGET = 0.2
SAVED_FILE = re.compile(r"Save this as `(\S+)`:\s+```\w+\n(.*?)```", re.DOTALL)
FOLDER_VARIABLES = ("XDG_CACHE_HOME", "XDG_STATE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR")


def files_of_section_2(tutorial: str) -> dict[str, str]:
    section = tutorial.partition("\n## 2.")[2].partition("\n## ")[0]
    return dict(SAVED_FILE.findall(section))


def install(checkout: Path) -> Path:
    """Set up the checkout, compile its bytecode, and return its command."""
    subprocess.run([checkout / "vercel-eval", "--version"], stdout=subprocess.DEVNULL, check=True)
    compile_all = ["-m", "compileall", "-q", "runner"]
    subprocess.run([checkout / ".venv/bin/python", *compile_all], cwd=checkout, check=True)
    return checkout / "vercel-eval"


def clone(revision: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "-q", ROOT, folder], check=True)
    subprocess.run(["git", "checkout", "-q", revision], cwd=folder, check=True)
    return folder


def first_run(program: Path, files: dict[str, str]) -> float:
    """Return the seconds that a run takes, which must pass."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name, "work")
        for path, text in files.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            (work / path).write_text(text)
        env = os.environ | {each: str(Path(name, each)) for each in FOLDER_VARIABLES}
        start = time.perf_counter()
        subprocess.check_output([program, "run", "evals/desk.yaml"], cwd=work, env=env)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    current = files_of_section_2((ROOT / "docs/tutorial.md").read_text())
    show = ["git", "show", f"{RELEASED[-1]}:docs/tutorial.md"]
    released = files_of_section_2(subprocess.check_output(show, cwd=ROOT, text=True))
    with tempfile.TemporaryDirectory() as name:
        sides = {"this checkout": (install(ROOT), current)}
        for revision in RELEASED:
            sides[revision] = (install(clone(revision, Path(name, revision))), released)
        samples = [[first_run(*side) for side in sides.values()] for _ in range(rounds)]
    ours, *theirs = medians = [statistics.median(each) for each in zip(*samples, strict=True)]
    for side, seconds in zip(sides, medians, strict=True):
        print(f"{side}: {seconds:.2f} s")
    print(f"ratio to the faster release {ours / min(theirs):.2f}, target {TARGET}")


if __name__ == "__main__":
    main()

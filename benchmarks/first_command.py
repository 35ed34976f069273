"""Times the README's first command in fresh clones of HEAD and of the released commit."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASED = "fcbbfce"
TARGET = 0.5  # HEAD's time as a share of the released commit's


def timed(folder: Path, *arguments: str) -> float:
    """Return the seconds that a command takes in the clone, with its own caches and no uv."""
    path = [each for each in os.get_exec_path() if not shutil.which("uv", path=each)]
    env = os.environ | {
        "PATH": os.pathsep.join(path),
        "PYTHON": sys.executable,
        "XDG_CACHE_HOME": str(folder / "cache"),
        "XDG_STATE_HOME": str(folder / "state"),
    }
    start = time.perf_counter()
    command = ["./vercel-eval", *arguments]
    subprocess.run(command, cwd=folder / "clone", env=env, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def first_command(revision: str) -> tuple[float, float]:
    """Return the total seconds, and the part of them that the install took."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["git", "clone", "-q", ROOT, folder / "clone"], check=True)
        subprocess.run(["git", "checkout", "-q", revision], cwd=folder / "clone", check=True)
        install = timed(folder, "--version")
        return install + timed(folder, "run", "specs/vercel-review.yaml"), install


def main() -> None:
    ours, theirs = first_command("HEAD"), first_command(RELEASED)
    for name, (seconds, install) in (("HEAD", ours), (RELEASED, theirs)):
        print(f"{name}: {seconds:.0f} s, of which {install:.0f} s install")
    print(f"ratio {ours[0] / theirs[0]:.2f}, target {TARGET}")


if __name__ == "__main__":
    main()

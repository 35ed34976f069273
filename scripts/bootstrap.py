"""Makes or refreshes the checkout's .venv. `bootstrap.py dev` adds the test tools."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP = [str(PYTHON), "-m", "pip", "--disable-pip-version-check"]
SUPPORTED_PYTHONS = ("python3.11", "python3.12", "python3.13", "python3.14")


def interpreter() -> str:
    for name in (sys.executable, *SUPPORTED_PYTHONS):
        probe = [name, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
        if shutil.which(name) and subprocess.run(probe, capture_output=True).returncode == 0:
            return name
    sys.exit("vercel-eval needs Python 3.11 or later: put one on PATH, or name it in $PYTHON")


def install(target: str) -> None:
    uv = shutil.which("uv")
    if not PYTHON.exists():
        create = (
            [uv, "venv", "-q", "--clear", "-p", interpreter()]
            if uv
            else [interpreter(), "-m", "venv", "--clear"]
        )
        subprocess.run([*create, str(VENV)], check=True)
    wanted = ["-q", "-c", "constraints.txt", "-e", target]
    if uv:
        installer = [uv, "pip", "install", "--compile-bytecode", "-p", str(PYTHON)]
    else:
        if not (VENV / "bin" / "pip").exists():  # uv made this environment and has since gone
            subprocess.run([str(PYTHON), "-m", "ensurepip", "--default-pip"], check=True)
        if install_through_uv(wanted):
            return
        # Most of the dependencies' modules are never imported, and the rest compile on first use.
        installer = [*PIP, "install", "--no-compile"]
    subprocess.run([*installer, *wanted], check=True, cwd=ROOT)


def install_through_uv(wanted: list[str]) -> bool:
    """Fetching uv first is several times quicker than pip alone. Returns whether that worked."""
    settings = subprocess.run([*PIP, "config", "list"], capture_output=True, text=True).stdout
    if ".index-url=" in settings or ".no-index=" in settings:
        return False  # uv would not read pip's choice of index, and would go to the public index
    uv = [str(PYTHON), "-m", "uv", "pip", "install", "-p", str(PYTHON)]
    commands = ([*PIP, "install", "-q", "uv"], [*uv, *wanted])
    return all(
        subprocess.run(each, cwd=ROOT, capture_output=True).returncode == 0 for each in commands
    )


def main() -> None:
    dev = sys.argv[1:] == ["dev"]
    # The launcher compares the same bytes, so that a warm start needs no Python to tell.
    wanted = (
        os.fsencode(ROOT)
        + b"\n"
        + (ROOT / "pyproject.toml").read_bytes()
        + (ROOT / "constraints.txt").read_bytes()
    )
    stamps = [VENV / "installed", *([VENV / "installed-dev"] if dev else [])]
    with open(ROOT / ".bootstrap.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if PYTHON.exists() and all(
            stamp.exists() and stamp.read_bytes() == wanted for stamp in stamps
        ):
            return
        print(f"Installing dependencies into {VENV} ...", file=sys.stderr)
        install(".[dev]" if dev else ".")
        for stamp in stamps:
            stamp.write_bytes(wanted)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"vercel-eval could not set up {VENV}: {error}")

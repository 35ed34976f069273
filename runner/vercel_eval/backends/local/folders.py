"""Copies and removes what a sandbox has left on disk, which may be anything."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

from vercel_eval.errors import Fault


def copy_tree(source: Path, target: Path) -> None:
    def special(folder: str, names: list[str]) -> list[str]:
        kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return [name for name in names if stat.S_IFMT(os.lstat(os.path.join(folder, name)).st_mode) not in kinds]

    shutil.copytree(source, target, symlinks=True, ignore=special, dirs_exist_ok=True)


def remove_tree(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        if not folder.exists():
            return
        # Folders without permissions, or nested deeper than Python recurses.
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        removal = subprocess.run(["rm", "-rf", folder], capture_output=True, text=True)
        if removal.returncode:
            raise Fault(f"cannot remove {folder}: {removal.stderr.strip()[:300]}") from None

"""Copies and removes a sandbox's folders, which may hold special files or lack permissions."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

from vercel_eval.errors import Fault

_COPIED_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _special_files(folder: str, names: list[str]) -> list[str]:
    special = []
    for name in names:
        mode = os.lstat(os.path.join(folder, name)).st_mode
        if stat.S_IFMT(mode) not in _COPIED_KINDS:
            special.append(name)
    return special


def copy_tree(source: Path, target: Path) -> None:
    """Copy files, folders and links, and leave out sockets, FIFOs and devices."""
    shutil.copytree(source, target, symlinks=True, ignore=_special_files, dirs_exist_ok=True)


def remove_tree(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        if not folder.exists():
            return
        # `rmtree` fails on folders without permissions, and on very deeply nested ones.
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        removal = subprocess.run(["rm", "-rf", folder], capture_output=True, text=True)
        if removal.returncode:
            raise Fault(f"cannot remove {folder}: {removal.stderr.strip()[:300]}") from None

"""The bubblewrap command line: own mounts, pids and network, and nothing of the user's."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from vercel_eval.paths import cache_dir, write_atomically
from vercel_eval.text import digest

WORKSPACE, HOME, PREFIX = "/workspace", "/home/user", "/opt/image"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_HOST_FOLDERS = ("/etc/alternatives", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_HOST_ETC = ("ld.so.cache", "ssl/openssl.cnf", "os-release")
_OWN_ETC = {
    "passwd": f"root:x:0:0::/:/bin/sh\nuser:x:1000:1000::{HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 ip6-localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
_KERNEL = ("--dev", "/dev", "--proc", "/proc")  # late: they are many mounts, and each later one rereads the table
_NAMESPACES = ("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL")


@cache
def _system() -> list[str]:
    arguments = []
    for path in filter(os.path.exists, _SYSTEM):
        arguments += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    return arguments


@cache
def _program() -> str | None:
    return shutil.which("bwrap")


@cache
def obstacle() -> str | None:
    """Why bubblewrap does not work here, if it does not."""
    if not (program := _program()):
        return "bubblewrap is not installed"
    trial = subprocess.run(
        [program, *_NAMESPACES, *_system(), *_KERNEL, "/bin/sh", "-c", ":"], capture_output=True, text=True
    )
    return f"bubblewrap does not work here: {trial.stderr.strip()}" if trial.returncode else None


@cache
def _etc() -> list[str]:
    """The files of /etc are links into one folder, because each mount adds to the start of every sandbox."""
    files = {name: text.encode() for name, text in _OWN_ETC.items()}
    files |= {name: Path("/etc", name).read_bytes() for name in _HOST_ETC if os.access(f"/etc/{name}", os.R_OK)}
    # Written once and never replaced: bubblewrap fails if another run swaps it while it is being mounted.
    folder = cache_dir() / f"etc-{digest(repr(files))[:12]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "etc")
            for name, content in files.items():
                write_atomically(draft / name, content)
            with suppress(OSError):  # another run was first
                draft.rename(folder)
    arguments = ["--ro-bind", str(folder), "/etc/.files"]
    for name in files:
        arguments += ["--symlink", f"/etc/.files/{name}", f"/etc/{name}"]
    for path in filter(os.path.exists, _HOST_FOLDERS):
        arguments += ["--ro-bind", path, path]
    return arguments


def command(
    root: Path, *, prefix: str | None, builder: bool, network: bool, shown: Iterable[str], hidden: Iterable[Path]
) -> list[str]:
    """`shown` are further host paths to mount read-only. `hidden` ones are covered where a mount would show them."""
    # As process 1 the supervisor cannot be killed from inside, and all else ends with it.
    arguments = [str(_program()), *_NAMESPACES, "--as-pid-1", "--die-with-parent", "--hostname", "sandbox"]
    arguments += [*_system(), *_etc(), "--chdir", WORKSPACE]
    for name, inside in (("workspace", WORKSPACE), ("home", HOME), ("tmp", "/tmp")):
        arguments += ["--bind", str(root / name), inside]
    if network:
        arguments += ["--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
    if prefix:
        arguments += ["--bind" if builder else "--ro-bind", prefix, PREFIX]
    return [*arguments, *_KERNEL, *_further_mounts(frozenset(shown), frozenset(hidden))]


@cache
def _further_mounts(shown: frozenset[str], hidden: frozenset[Path]) -> list[str]:
    extras = sorted(
        {path for path in shown if path != "/" and not any(Path(path).is_relative_to(each) for each in _SYSTEM)}
    )
    mounts = {path: ["--ro-bind", path, path] for path in extras}
    for path in hidden:
        if any(Path(each) in path.parents for each in (*_SYSTEM, *extras)) and path.is_dir():
            mounts[str(path)] = ["--tmpfs", str(path)]
            mounts |= {each: ["--ro-bind", each, each] for each in shown if path in Path(each).parents}
    return [word for path in sorted(mounts) for word in mounts[path]]

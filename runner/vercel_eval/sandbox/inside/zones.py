"""Divides the sandbox's paths into zones, which say what is reported of a change."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from vercel_eval.sandbox.inside.commands import command_env
from vercel_eval.sandbox.inside.files import SANDBOX_FOLDERS, scratch_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from vercel_eval.sandbox.frames import TrackRequest, Zone

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"
_HAVE_NEW_OVERLAYS = ("bubblewrap", "container")  # a snapshot of a machine can hold a used overlay
_START_TIME = 19  # its position among the fields of /proc/PID/stat that follow the name
_ENGINE_SECONDS = 60  # an engine makes a container's mount points before it starts the container
# File times come from a clock that may lag by a tick of the kernel.
STARTED = time.time_ns() - 10**7


class Zones:
    """A path is in the zone of its folder, unless a zone starts there or a rule matches it."""

    def __init__(self, workspace: str, request: TrackRequest) -> None:
        self.top = SANDBOX_FOLDERS[0]  # a scan never leaves this folder
        self._workspace = workspace
        self._rules = [(re.compile(rule["path"]), rule["zone"]) for rule in request["rules"][::-1]]
        self._rule_names = "|".join(rule["name"] for rule in request["rules"])
        self.starts: dict[str, Zone] = {self.top: "skipped"}
        self._overlays: set[int] = set()  # the devices of overlay file systems
        self._image_time = 0.0
        self._kept = [_resolve(os.path.join(workspace, path)) for path in request["kept"]]
        top_is_the_host = request["isolation"] == "none" and self.top == "/"
        if request["lists_the_rest"] and not top_is_the_host:
            self._list_the_rest(request["isolation"])
        self.starts.update(dict.fromkeys(_KERNEL_FOLDERS, "skipped"))
        self.outside = [path for path in self._kept if not _is_within(path, self.top)]
        self.starts.update(dict.fromkeys(self._kept, "kept"))
        # By folder, the names in it that are, or that lead to, the start of a zone.
        self.names_toward_starts: dict[str, set[str]] = {}
        for path, zone in self.starts.items():
            while path != "/":
                path, name = os.path.split(path)
                self.names_toward_starts.setdefault(path, set()).add(name)
                if zone == "skipped":
                    break

    def _list_the_rest(self, isolation: str) -> None:
        self.starts[self.top] = "listed"
        if self.top != "/":
            return
        with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
            for line in mounts:
                self._add_mount(line.split())
        self.starts[_SHARED_MEMORY] = "listed"
        # The agent's own program is installed here.
        self.starts[_resolve(command_env.get("IMAGE_PREFIX", "") + "/agent")] = "skipped"
        if isolation in _HAVE_NEW_OVERLAYS:
            with suppress(OSError):
                self._image_time = _start_of_process_1() - _ENGINE_SECONDS

    def _add_mount(self, fields: list[bytes]) -> None:
        point = os.fsdecode(re.sub(rb"\\(\d{3})", lambda it: bytes([int(it[1], 8)]), fields[4]))
        if any(_is_within(point, folder) for folder in (*_KERNEL_FOLDERS, *self._kept)):
            return
        self.starts[point] = "listed" if fields[5].startswith(b"rw") else "skipped"
        # A mount of a part of an overlay is a folder of a host that itself runs in a container.
        if fields[fields.index(b"-") + 1] == b"overlay" and fields[3] == b"/":
            self._overlays.add(os.makedev(*map(int, fields[2].split(b":"))))

    def name_filter(self) -> Callable[[str], object]:
        """Return a quick test of whether a rule may apply to an entry of some name."""
        scratch = [f".*{name}" for name in scratch_names]
        return re.compile("|".join([self._rule_names, *scratch]), re.DOTALL).fullmatch

    def at_top(self) -> Zone:
        return self.starts[self.top]

    def of(self, path: str, around: Zone) -> Zone:
        """Return the zone of `path`, whose folder is in the zone `around`."""
        if path in self.starts:
            return self.starts[path]
        if around == "skipped" or is_scratch(path):
            return "skipped"
        recorded = self.as_recorded(path, "kept")
        for pattern, zone in self._rules:
            if pattern.fullmatch(recorded):
                return around if zone == "kept" else zone
        return around

    def leads_to_kept(self, folder: str) -> bool:
        return any(_is_within(path, folder) for path in self._kept)

    def as_recorded(self, path: str, zone: Zone) -> str:
        """Return `path` relative to the workspace if it lies there."""
        if _is_within(path, self._workspace):
            return path[len(self._workspace) :].lstrip("/") or "."
        # Without isolation, the absolute paths of HOME and TMPDIR differ in every sandbox.
        if self.top != "/" and zone == "listed":
            return os.path.relpath(path, self._workspace)
        return path

    def is_untouched(self, folder: os.stat_result) -> bool:
        """Whether nothing at or below a folder can have changed since the image was built.

        Before an overlay changes a file, it copies each folder above the file. Such a copy is new,
        and has a link count of 1.
        """
        is_old = folder.st_ctime < self._image_time
        return is_old and folder.st_nlink > 1 and folder.st_dev in self._overlays


def is_scratch(path: str) -> bool:
    """Whether `path` is a scratch folder, or is named after one, as an agent's own folders are."""
    return path.endswith(tuple(scratch_names))


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _resolve(path: str) -> str:
    """Resolve the links above `path`. The agent has not run yet, so they are the task's own."""
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def _start_of_process_1() -> float:
    with open("/proc/1/stat", "rb") as file:
        ticks = int(file.read().rpartition(b")")[2].split()[_START_TIME])
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + ticks / os.sysconf("SC_CLK_TCK")

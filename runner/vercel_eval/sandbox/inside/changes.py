"""Finds the files that have changed since the last scan.

Each folder is opened from the descriptor of its parent, so no link is followed. A file is read
again only if its ctime, inode, size or mode differs: a command can set an mtime, but not a ctime.
What a scan has seen goes into the spool, and memory holds only the tree of folders.
"""

from __future__ import annotations

import marshal
import os
import stat
import time
from contextlib import suppress
from operator import attrgetter

from vercel_eval.sandbox.inside.loop import to_base64
from vercel_eval.sandbox.inside.processes import LINUX
from vercel_eval.sandbox.inside.spool import Spool
from vercel_eval.sandbox.inside.users import Account
from vercel_eval.sandbox.inside.zones import STARTED, Zones, is_scratch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from typing import Any

    from vercel_eval.sandbox import frames
    from vercel_eval.sandbox.frames import Change, Version, Zone

    # None lets the supervisor end a page, and a text is a piece of a file.
    Found = Change | str | None
    # A file's ctime, inode, size, mode, owner, mtime and number of names.
    Key = tuple[int, int, int, int, int, int, int]
    # An offset in the spool, a hash, a link's target, or None if the content is unknown.
    Content = int | bytes | str | None
    Seen = tuple[Key, Content]  # of a kept file; of a listed file only the inode is known

MIB = 2**20
MAX_DEPTH = 100
MAX_ENTRIES = {"kept": 200_000, "listed": 2_000_000}  # that one scan looks at
MAX_CHANGES = {"kept": 10_000, "listed": 20_000}  # in all scans together
MAX_SENT = 64 * MIB  # of new contents, and as much again of earlier contents
MAX_SPOOLED_FILE = MIB
MAX_SPOOLED = 128 * MIB
MAX_HASHED = 512 * MIB
_MAX_SECONDS = 20  # after which a scan leaves the listed zones, to have time for the kept ones
_PAGE_BYTES_PER_HELD = 16  # so that pages are smaller in a sandbox with little memory
_PAGE_SECONDS = 2
_PIECE_SIZE = MIB // 4
_CACHE = -1  # in place of the inode of a cache folder, of which only a removal is reported
_SECOND = 10**9
_TICK = _SECOND // 50  # file times come from a clock that may lag this far behind
_COARSE_CLOCK = 5  # that clock's id on Linux
# Without O_NONBLOCK, a file that has just become a FIFO would block the supervisor.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KEY = attrgetter(
    "st_ctime_ns", "st_ino", "st_size", "st_mode", "st_uid", "st_mtime_ns", "st_nlink"
)
_KEEP_ATIME = getattr(os, "O_NOATIME", 0)


class Folder:
    """What the last scan saw of a folder."""

    __slots__ = ("files", "folders", "is_known", "locked_at", "mode", "owner", "zone")

    def __init__(self, zone: Zone) -> None:
        self.zone = zone
        self.mode = 0  # until it has been seen
        self.owner = 0
        self.files: tuple[int, int] | None = None  # the offset and size of its list in the spool
        self.folders: dict[str, Folder] = {}
        self.is_known = True  # False once a scan could not list it
        self.locked_at: int | None = None  # its ctime, if it could not even be entered


class CannotList(Exception):
    """A folder is past a limit, or is unreadable. The message is to follow the folder's path."""


class ChangeTracker:
    def __init__(self, workspace: str, request: frames.TrackRequest) -> None:
        user = request.get("user")
        self._uid = Account(user).uid if user and os.getuid() == 0 else os.getuid()
        self._zones = Zones(workspace, request)
        self._max_held = request["max_held"]
        self._spool = Spool()
        self._top = Folder(self._zones.at_top())
        self._scan: Iterator[Found] | None = None
        self._scanned_at = 0  # when the last scan began
        # By mtime and size, a kept file that the last scan saw, and one that this scan has seen.
        self._earlier_times: dict[tuple[int, int], str] = {}
        self._times: dict[tuple[int, int], str] = {}
        self._problems: dict[Zone, str] = {}
        self._given_up: set[Zone] = {"skipped"}
        self._folders = {"kept": 0, "listed": 0, "skipped": 0}
        self._changes = {"kept": 0, "listed": 0}
        self._spooled = self._hashed = self._sent = self._sent_earlier = 0
        for path in self._zones.outside:
            self._note("kept", path, "is outside the sandbox, which without isolation is the host")

    def close(self) -> None:
        self._scan = None
        self._spool.close()

    def next_page(self, request: frames.ChangesRequest) -> frames.ChangesAnswer:
        """Go on with the scan for a short while, so that the supervisor stays responsive."""
        self._scan = self._scan or self._scan_all(request)
        changes: list[Change | str] = []
        size = 0
        end = time.monotonic() + _PAGE_SECONDS
        for found in self._scan:
            if found:
                changes.append(found)
                size += len(str(found))
            if size >= self._max_held * _PAGE_BYTES_PER_HELD or time.monotonic() >= end:
                break
        else:
            self._scan = None
        return {"changes": changes, "problems": self._problems, "is_done": not self._scan}

    def _scan_all(self, request: frames.ChangesRequest) -> Iterator[Found]:
        self._is_silent = request["is_silent"]
        self._is_last = request["is_last"]
        self._may_have_rule = self._zones.name_filter()
        self._entries = {"kept": 0, "listed": 0, "skipped": 0}
        self._end = time.monotonic() + _MAX_SECONDS
        self._earlier_times, self._times = self._times, {}
        began = time.time_ns()
        yield from self._visit(None, self._zones.top, self._top, 0)
        self._scanned_at = began
        # Whatever changes from now on must get a later ctime than `began`.
        while LINUX and not self._is_last and 0 <= began - _file_time() < _TICK:
            time.sleep(0.001)

    def _visit(self, parent: int | None, path: str, folder: Folder, depth: int) -> Iterator[Found]:
        """Scan the folder at `path`, and all below it."""
        name = path if parent is None else os.path.basename(path)
        status = None
        try:
            status = os.stat(name, dir_fd=parent, follow_symlinks=False)
            was_seen = bool(folder.mode)
            yield from self._compare_folder(path, folder, status)
            if folder.locked_at == status.st_ctime_ns:
                return
            is_plain = folder.zone == "listed" and path not in self._zones.names_toward_starts
            if was_seen and is_plain and self._zones.is_untouched(status):
                return
            if not folder.is_known:
                raise CannotList("could not be listed earlier")
            if depth > MAX_DEPTH:
                raise CannotList(f"lies deeper than the limit of {MAX_DEPTH} folders")
            fd = _open(name, parent, os.O_DIRECTORY)
        except (OSError, CannotList) as error:
            folder.is_known = False
            is_locked = isinstance(error, PermissionError) and not os.access(path, os.X_OK)
            if status and is_locked and not self._scanned_at:
                folder.locked_at = status.st_ctime_ns  # nothing in it changes while it stays locked
            else:
                self._note_unlisted(folder, path, error)
            return
        try:
            try:
                names = yield from self._compare_entries(fd, path, folder)
            except CannotList as error:
                folder.is_known = False
                self._note_unlisted(folder, path, error)
                return
            for name in sorted(names):
                yield from self._visit(fd, _join(path, name), folder.folders[name], depth + 1)
        finally:
            os.close(fd)

    def _compare_folder(self, path: str, folder: Folder, status: os.stat_result) -> Iterator[Found]:
        now = (status.st_mode, status.st_uid)
        if now != (folder.mode, folder.owner) and self._reports(folder.zone):
            before = self._version(folder.mode, folder.owner) if folder.mode else None
            yield self._change(path, folder.zone, before, self._version(*now))
        folder.mode, folder.owner = now
        if time.monotonic() > self._end:
            self._give_up("listed", f"looking for them took more than {_MAX_SECONDS}s")
        yield None

    def _compare_entries(
        self, fd: int, path: str, folder: Folder
    ) -> Generator[Found, None, set[str]]:
        """Report the changes among a folder's files. Return the names of the folders to visit."""
        old: dict[str, Any] = marshal.loads(self._spool.read(*folder.files)) if folder.files else {}
        new: dict[str, Seen | int] = {}
        folders = set()
        is_same = True
        # Where file times are whole seconds, the second of the last scan counts as after it.
        second = self._scanned_at - self._scanned_at % _SECOND
        for entry, zone in self._list(fd, path, folder.zone):
            name = entry.name
            was = old.pop(name, None)
            if zone == "skipped" and name not in self._zones.names_toward_starts.get(path, ()):
                new[name] = _CACHE
                is_same = is_same and was == _CACHE
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    if name not in folder.folders:
                        self._add_folder(folder, name, zone)
                    folders.add(name)
                    if was is not None:
                        old[name] = was
                    continue
                if zone in self._given_up:
                    continue
                if zone == "listed":
                    now: Seen | int = entry.inode()
                    if not self._is_silent:
                        status = entry.stat(follow_symlinks=False)
                        ctime = status.st_ctime_ns
                        if now != was or ctime > self._scanned_at or ctime == second:
                            yield self._listed_change(fd, _join(path, name), was, status)
                else:
                    status = entry.stat(follow_symlinks=False)
                    ctime = status.st_ctime_ns
                    key = _KEY(status)
                    self._note_time(path, name, status)
                    # A second change within one tick of the clock leaves the ctime as it is.
                    is_settled = ctime < self._scanned_at - _TICK and ctime != second
                    if was and was[0] == key and (is_settled or was[1] is None):
                        now = was
                    elif self._is_silent:
                        now = (key, self._remember(fd, name, status))
                    else:
                        content = yield from self._compare_file(fd, _join(path, name), was, status)
                        now = (key, content)
            except (FileNotFoundError, PermissionError) as error:
                if isinstance(error, PermissionError):  # the folder can be read, but not entered
                    raise CannotList(f"cannot be read: {error.strerror}") from None
                if was is not None:  # a process has just removed it
                    old[name] = was
                continue
            new[name] = now
            is_same = is_same and now == was
        for name, was in old.items():
            yield from self._removed_file(_join(path, name), was)
        for name in sorted(folder.folders.keys() - folders):
            yield from self._removed_folder(_join(path, name), folder.folders.pop(name))
        if (old or not is_same) and not self._is_last:
            listing = marshal.dumps(new)
            folder.files = (self._spool.add(listing), len(listing))
        return folders

    def _note_time(self, folder: str, name: str, status: os.stat_result) -> None:
        """An mtime from before the sandbox's start is the same in a replay, and needs no note."""
        if status.st_mtime_ns >= STARTED and len(self._times) < self._max_held:
            self._times[status.st_mtime_ns, status.st_size] = _join(folder, name)

    def _list(self, fd: int, path: str, around: Zone) -> Iterator[tuple[os.DirEntry[str], Zone]]:
        """Yield the entries of a folder that matter, each with its zone."""
        leading = self._zones.names_toward_starts.get(path, ())
        may_have_rule = self._may_have_rule
        is_passage = around in self._given_up  # it is only on the way to other zones
        if is_passage and not leading:
            return
        count = 0
        with os.scandir(fd) as entries:
            for entry in entries:
                name = entry.name
                if name in leading:
                    yield entry, self._zones.of(_join(path, name), around)
                elif not is_passage:
                    count += 1
                    if count > self._max_held:
                        raise CannotList(f"has more than the limit of {self._max_held:,} entries")
                    if not may_have_rule(name):
                        yield entry, around
                    elif not is_scratch(name):
                        yield entry, self._zones.of(_join(path, name), around)
        self._entries[around] += count
        if count and self._entries[around] > MAX_ENTRIES[around]:
            self._give_up(around, f"there are more than the limit of {MAX_ENTRIES[around]:,} files")

    def _add_folder(self, parent: Folder, name: str, zone: Zone) -> None:
        parent.folders[name] = Folder(zone)
        self._folders[zone] += 1
        if self._folders[zone] > self._max_held:
            self._give_up(zone, f"there are more than the limit of {self._max_held:,} folders")

    def _remember(self, folder: int, name: str, status: os.stat_result) -> Content:
        """Return what a later scan needs to tell whether the entry's content has changed."""
        size = status.st_size
        try:
            if not stat.S_ISREG(status.st_mode):
                return os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else ""
            if size > MAX_SPOOLED_FILE or self._spooled + size > MAX_SPOOLED:
                if self._hashed + size > MAX_HASHED:
                    return None
                self._hashed += size
                return _hash(folder, name, size)
            data = _read(folder, name, size)
        except OSError:
            return None
        self._spooled += size
        return self._spool.add(data) if len(data) == size else None

    def _has_content(self, folder: int, name: str, was: Seen, status: os.stat_result) -> bool:
        """Whether the entry still has the content that it had."""
        (_, _, size, mode, *_), content = was
        if size != status.st_size or stat.S_IFMT(mode) != stat.S_IFMT(status.st_mode):
            return False
        with suppress(OSError):
            if isinstance(content, int):
                return self._spool.read(content, size) == _read(folder, name, size)
            if isinstance(content, bytes):
                return content == _hash(folder, name, size)
        return isinstance(content, str) and content == self._remember(folder, name, status)

    def _compare_file(
        self, folder: int, path: str, was: Seen | None, status: os.stat_result
    ) -> Generator[Found, None, Content]:
        """Report a kept file unless it is as it was. Return what to remember of its content."""
        name = os.path.basename(path)
        is_equal = was is not None and self._has_content(folder, name, was, status)
        after = self._present_version(folder, name, status)
        if was and is_equal:
            (_, inode, _, mode, owner, modified, links), content = was
            # A file that took the place of a hard link no longer changes with the other names.
            is_unlinked = links > 1 and inode != status.st_ino
            if not is_unlinked and (mode, owner) == (status.st_mode, status.st_uid):
                if after.get("modified", modified) != modified and self._reports("listed"):
                    after["is_touched"] = True
                    yield self._change(path, "listed", None, after)
                return content
        if stat.S_ISREG(status.st_mode):
            yield from self._send_content(folder, path, status.st_size, after)
        yield self._change(path, "kept", self._earlier_version(was) if was else None, after)
        if was and is_equal:
            return was[1]
        return None if self._is_last else self._remember(folder, name, status)

    def _send_content(self, folder: int, path: str, size: int, after: Version) -> Iterator[Found]:
        if self._sent + size > MAX_SENT:
            self._note("kept", path, f"is past the limit of {MAX_SENT // MIB} MiB for all files")
            return
        self._sent += size
        try:
            for piece in _pieces(folder, os.path.basename(path), size):
                yield to_base64(piece)
            after["data"] = ""
        except OSError as error:
            self._note("kept", path, f"cannot be read: {error.strerror}")

    def _listed_change(self, folder: int, path: str, was: object, status: os.stat_result) -> Change:
        after = self._present_version(folder, os.path.basename(path), status)
        return self._change(path, "listed", None if was is None else {"mode": stat.S_IFREG}, after)

    def _removed_file(self, path: str, was: Seen | int) -> Iterator[Found]:
        if isinstance(was, int):
            if self._reports("listed"):
                mode = stat.S_IFDIR if was == _CACHE else stat.S_IFREG
                yield self._change(path, "listed", {"mode": mode}, None)
        elif self._reports("kept"):
            yield self._change(path, "kept", self._earlier_version(was), None)

    def _removed_folder(self, path: str, folder: Folder) -> Iterator[Found]:
        self._folders[folder.zone] -= 1
        if self._reports(folder.zone) and folder.mode:
            yield self._change(path, folder.zone, self._version(folder.mode, folder.owner), None)
        if folder.files:
            for name, was in marshal.loads(self._spool.read(*folder.files)).items():
                if was != _CACHE:
                    yield from self._removed_file(_join(path, name), was)
        for name, inner in folder.folders.items():
            yield from self._removed_folder(_join(path, name), inner)

    def _version(self, mode: int, owner: int) -> Version:
        return {"mode": mode} if owner == self._uid else {"mode": mode, "owner": owner}

    def _present_version(self, folder: int, name: str, status: os.stat_result) -> Version:
        version = self._version(status.st_mode, status.st_uid)
        if stat.S_ISLNK(status.st_mode):
            version["link"] = os.readlink(name, dir_fd=folder)
        elif stat.S_ISREG(status.st_mode):
            version["size"] = status.st_size
            version["modified"] = status.st_mtime_ns
            if source := self._earlier_times.get((status.st_mtime_ns, status.st_size)):
                version["time_from"] = self._zones.as_recorded(source, "kept")
            version["is_hard_link"] = status.st_nlink > 1
        return version

    def _earlier_version(self, was: Seen) -> Version:
        (_, _, size, mode, owner, *_), content = was
        version = self._version(mode, owner)
        if stat.S_ISLNK(mode) and isinstance(content, str):
            version["link"] = content
        elif stat.S_ISREG(mode):
            version["size"] = size
            if isinstance(content, int) and self._sent_earlier + size <= MAX_SENT:
                data = self._spool.read(content, size)
                if b"\0" not in data:
                    self._sent_earlier += size
                    version["data"] = to_base64(data)
        return version

    def _reports(self, zone: Zone) -> bool:
        return not self._is_silent and zone not in self._given_up

    def _change(
        self, path: str, zone: Zone, before: Version | None, after: Version | None
    ) -> Change:
        self._changes[zone] += 1
        if self._changes[zone] > MAX_CHANGES[zone]:
            self._give_up(zone, f"there are more than the limit of {MAX_CHANGES[zone]:,} changes")
        recorded = self._zones.as_recorded(path, zone)
        return {"path": recorded, "zone": zone, "before": before, "after": after}

    def _note(self, zone: Zone, path: str, problem: str) -> None:
        self._problems.setdefault(zone, f"`{self._zones.as_recorded(path, zone)}` {problem}")

    def _note_unlisted(self, folder: Folder, path: str, error: Exception) -> None:
        problem = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
        self._note(folder.zone, path, problem)
        if self._zones.leads_to_kept(path):
            self._note("kept", path, problem)

    def _give_up(self, zone: Zone, problem: str) -> None:
        self._problems.setdefault(zone, problem)
        self._given_up.add(zone)


def _join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def _file_time() -> int:
    return time.clock_gettime_ns(_COARSE_CLOCK)


def _open(name: str, folder: int | None, flags: int = 0) -> int:
    try:
        return os.open(name, _READ | _KEEP_ATIME | flags, dir_fd=folder)
    except PermissionError:  # only a file's owner may keep its atime
        return os.open(name, _READ | flags, dir_fd=folder)


def _read(folder: int, name: str, size: int) -> bytes:
    fd = _open(name, folder)
    try:
        return os.read(fd, size)
    finally:
        os.close(fd)


def _pieces(folder: int, name: str, size: int) -> Iterator[bytes]:
    fd = _open(name, folder)
    try:
        for offset in range(0, size, _PIECE_SIZE):
            yield os.pread(fd, min(_PIECE_SIZE, size - offset), offset)
    finally:
        os.close(fd)


def _hash(folder: int, name: str, size: int) -> bytes:
    import hashlib  # slow to load, and most workspaces have no large file

    hashed = hashlib.sha256()
    for piece in _pieces(folder, name, size):
        hashed.update(piece)
    return hashed.digest()

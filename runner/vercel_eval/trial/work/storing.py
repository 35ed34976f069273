"""Turns the changes that a supervisor reports into records, and stores their contents."""

import stat
from base64 import b64decode
from collections.abc import Sequence
from functools import partial
from typing import Literal

import anyio
from msgspec import structs

from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.work import WorkStore, content_name
from vercel_eval.records.types.work import FileChange, FileKind, FileVersion
from vercel_eval.sandbox.frames import Change, Version, Zone
from vercel_eval.trial.work.archives import CannotUnpack, is_archive, unpacked
from vercel_eval.workers.pool import in_worker

_KINDS: dict[int, FileKind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_SMALL_PAGE = 16 * 1024  # characters; more than this is redacted and written off the event loop

# A change with its whole contents: the earlier one and the new one, where they were sent.
_Received = tuple[Change, bytes | None, bytes | None]


class ScanResult:
    """The changes that one scan of one sandbox has reported so far."""

    def __init__(self, folder: RunFolder, sandbox: str, turn: int) -> None:
        self._folder = folder
        self._as_records = partial(_as_records, folder.redactor, sandbox, turn)
        self._pieces: list[bytes] = []
        self._found: dict[tuple[str, str], FileChange] = {}

    def changes(self, group: Zone | Literal["touched"]) -> list[FileChange]:
        return [change for key, change in sorted(self._found.items()) if key[0] == group]

    async def add(self, page: Sequence[Change | str]) -> None:
        """Raises OSError, `LimitExceeded` or `WorkerLost`."""
        received = self._with_contents(page)
        size = sum(len(it[0]["path"]) + len(it[1] or b"") + len(it[2] or b"") for it in received)
        redactor = self._folder.redactor
        may_unpack = redactor.has_secrets and any(is_archive(it[2] or b"") for it in received)
        if size < _SMALL_PAGE and not may_unpack:
            records, contents = self._as_records(received)
            self._store(contents)
        else:
            convert = partial(self._as_records, received)
            # An agent can write text that is slow to redact, and only a process can be stopped.
            off_loop = in_worker if redactor.has_secrets else anyio.to_thread.run_sync
            records, contents = await off_loop(convert)
            await anyio.to_thread.run_sync(self._store, contents)
        for (change, _, _), record in zip(received, records, strict=True):
            group = "touched" if "is_touched" in (change["after"] or {}) else change["zone"]
            key = (group, change["path"])
            # A path that becomes a folder, or stops being one, is reported as removed and as new.
            other = self._found.get(key, record)
            self._found[key] = structs.replace(
                record, before=record.before or other.before, after=record.after or other.after
            )

    def _with_contents(self, page: Sequence[Change | str]) -> list[_Received]:
        received = []
        for item in page:
            if isinstance(item, str):
                self._pieces.append(b64decode(item))
                continue
            before, after = item["before"] or {}, item["after"] or {}
            earlier = b64decode(before["data"]) if "data" in before else None
            received.append((item, earlier, b"".join(self._pieces) if "data" in after else None))
            self._pieces = []
        return received

    def _store(self, contents: list[bytes]) -> None:
        for content in contents:
            WorkStore(self._folder.path).add_content(content)


def _as_records(
    redactor: Redactor, sandbox: str, turn: int, received: list[_Received]
) -> tuple[list[FileChange], list[bytes]]:
    """The redacted record of each change, and the redacted contents that the records name."""
    contents = []

    def version(sent: Version | None, data: bytes | None, has_mask: bool) -> FileVersion | None:
        if sent is None:
            return None
        link = sent.get("link") and redactor.text(sent["link"])
        content = data and redacted_content(redactor, data)
        if content is not None:
            contents.append(content)
        file_type = stat.S_IFMT(sent["mode"])
        return FileVersion(
            kind=_KINDS.get(file_type, "special"),
            file_type=None if file_type in _KINDS else file_type,
            mode=stat.S_IMODE(sent["mode"]),
            size=sent.get("size", 0),
            link=link,
            content=None if content is None else content_name(content),
            is_redacted=has_mask or link != sent.get("link") or content != data,
            modified=sent.get("modified"),
            time_from=redactor.value(sent.get("time_from")),
            owner=sent.get("owner"),
            is_hard_link=sent.get("is_hard_link", False),
        )

    records = []
    for change, earlier, new in received:
        path = redactor.text(change["path"])
        before = version(change["before"], earlier, path != change["path"])
        after = version(change["after"], new, path != change["path"])
        records.append(
            FileChange(sandbox=sandbox, path=path, turn=turn, before=before, after=after)
        )
    return records, contents


def redacted_content(redactor: Redactor, data: bytes) -> bytes | None:
    """`data` with masks, or None if it may hold a secret in a form that no mask can replace."""
    if not redactor.has_secrets:
        return data

    def has_secret(text: bytes) -> bool:
        return redactor.content(text) != text

    def has_wide_secret(text: bytes) -> bool:
        """UTF-16 and UTF-32 put zeros between the characters of ASCII."""
        return b"\0" in text and has_secret(text.replace(b"\0", b""))

    try:
        if any(has_secret(it) or has_wide_secret(it) for it in unpacked(data)):
            return None
    except CannotUnpack:
        return None
    masked = redactor.content(data)
    return None if has_wide_secret(masked) else masked

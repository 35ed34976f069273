"""Writes a run's folder: its records, events and logs, all with secrets redacted."""

import codecs
import fcntl
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.json_types import JsonObject
from vercel_eval.paths import write_atomically
from vercel_eval.records.codec import to_file_content, to_json
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.events import Event, Notice, Observer
from vercel_eval.text import printable

STDOUT = 1
STDERR = 2

_MIN_LINKED_SIZE = 2**18  # bytes; linking a smaller file would save little


class Log:
    """A log file. Call it with a stream's number and a chunk of that stream's bytes.

    A secret may be split between two chunks, so text that may start a secret is held back.
    """

    def __init__(
        self, path: Path, redactor: Redactor, echo: Callable[[str], None] | None = None
    ) -> None:
        self._path = path
        self._redactor = redactor
        self._echo = echo
        new_decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {STDOUT: new_decoder("replace"), STDERR: new_decoder("replace")}
        self._held = {STDOUT: "", STDERR: ""}

    def __call__(self, stream: int, data: bytes) -> None:
        text = self._held[stream] + self._decoders[stream].decode(data)
        redacted, self._held[stream] = self._redactor.redact_chunk(text)
        self._append(redacted)

    def close(self) -> None:
        for stream, held in self._held.items():
            self._append(self._redactor.flush(held))
            self._held[stream] = ""

    def _append(self, text: str) -> None:
        if not text:
            return
        # Raising here would cut the stream to the sandbox. A full disk shows when the result
        # is written.
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        if self._echo:
            self._echo(text)


class RunFolder:
    """Writes to a run's folder.

    The folder is locked until `close` or the end of the process, so `cleanup` can tell a live run.
    """

    def __init__(
        self, path: Path, redactor: Redactor | None = None, observer: Observer | None = None
    ) -> None:
        self.path = path
        self.notices: list[str] = []
        self.redactor = redactor or Redactor({})
        self.observer: Observer = observer or (lambda event: None)
        self._large_files: dict[bytes, Path] = {}  # from `write_or_link`, by digest
        self._events = os.open(path / "events.jsonl", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        try:
            fcntl.flock(self._events, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._events)
            raise Refusal(f"the run in {path} is still going") from None
        self._log = os.open(path / "run.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        # A kill or a full disk can leave half a line, which the next event must not continue.
        size = os.fstat(self._events).st_size
        self._in_mid_line = size > 0 and os.pread(self._events, 1, size - 1) != b"\n"

    def close(self) -> None:
        os.close(self._events)
        os.close(self._log)

    def commit(self, event: Event) -> None:
        """Append an event that cleanup depends on, unredacted. Raises OSError if that fails."""
        self.observer(event)
        fields = to_json(event)
        line = json.dumps({"time": event.time} | fields).encode() + b"\n"
        if self._in_mid_line:
            line = b"\n" + line
        self._in_mid_line = True
        while line:
            written = os.write(self._events, line)
            line = line[written:]
        self._in_mid_line = False
        with suppress(OSError):
            os.write(self._log, _log_line(fields).encode())

    def event(self, event: Event) -> None:
        """Append an event if the disk allows, so that a full disk cannot stop cleanup."""
        with suppress(OSError):
            self.commit(self.redactor.value(event))

    def notice(self, message: str) -> None:
        """Tell the user `message`, unless this run has already done so."""
        message = self.redactor.text(message)
        if message not in self.notices:
            self.notices.append(message)
            self.event(Notice(message=message))

    def write(self, name: str, record: object, *, redact: bool = True) -> str:
        """Store `record` as JSON, and return the digest of what was stored."""
        if redact:
            record = self.redactor.value(record)
        data = to_file_content(record)
        write_atomically(self.path / name, data)
        return hashlib.sha256(data).hexdigest()

    def write_bytes(self, name: str, data: bytes) -> str:
        """Store `data` with its secrets redacted, and return the digest of what was stored."""
        data = self.redactor.content(data)
        write_atomically(self.path / name, data)
        return hashlib.sha256(data).hexdigest()

    def write_or_link(self, name: str, redacted: bytes) -> None:
        """Store `redacted` as it is. A large file is a hard link to an equal one, if possible."""
        path = self.path / name
        if len(redacted) >= _MIN_LINKED_SIZE:
            digest = hashlib.sha256(redacted).digest()
            earlier = self._large_files.get(digest)
            self._large_files[digest] = path
            # A retry may have moved or replaced the earlier file. Some file systems cannot link.
            with suppress(OSError):
                if earlier and earlier.read_bytes() == redacted:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.hardlink_to(earlier)
                    return
        write_atomically(path, redacted)

    def stored_digest(self, name: str) -> str:
        return hashlib.sha256((self.path / name).read_bytes()).hexdigest()

    def log(self, name: str, echo: Callable[[str], None] | None = None) -> Log:
        return Log(self.path / name, self.redactor, echo)

    def write_log(self, name: str, text: str) -> None:
        log = self.log(name)
        log(STDOUT, text.encode(errors="replace"))
        log.close()

    def logs_with_content(self, names: list[str]) -> list[str]:
        """The logs among `names` that are not empty."""
        paths = {name: self.path / name for name in names}
        return [name for name, path in paths.items() if path.exists() and path.stat().st_size]


def _log_line(event: JsonObject) -> str:
    """An event's line in `run.log`: its time, its type and its scalar fields."""
    words = [
        f"{name}={value}"
        for name, value in event.items()
        if name not in ("time", "type") and isinstance(value, str | int | float)
    ]
    return printable(f"{event['time']} {event['type']} {' '.join(words)}\n")

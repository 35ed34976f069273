"""Writes a run's folder. Everything passes through redaction on its way in."""

import codecs
import fcntl
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.paths import write_atomically
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.results import Record
from vercel_eval.text import indented_json, printable

Observer = Callable[[Record], None]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Log:
    """A file that output streams into. A secret may be split between two chunks, so its start is held back."""

    def __init__(self, path: Path, redactor: Redactor, echo: Callable[[str], None] | None = None) -> None:
        self._path, self._redactor, self._echo = path, redactor, echo
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in (1, 2)}
        self._held = {1: "", 2: ""}

    def __call__(self, stream: int, data: bytes) -> None:
        text = self._held[stream] + self._decoders[stream].decode(data)
        settled = self._redactor.settled(text)
        self._held[stream] = text[settled:]
        self._append(self._redactor.text(text[:settled]))

    def close(self) -> None:
        for stream, held in self._held.items():
            # What is held looks like the start of a secret; a few characters of one give nothing away.
            self._append(held if len(held) < 4 else "[…]")
            self._held[stream] = ""

    def _append(self, text: str) -> None:
        if not text:
            return
        with suppress(OSError):  # a log is no reason to lose a sandbox; the records proper will report a full disk
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        if self._echo:
            self._echo(text)


class RunFolder:
    """Holds the folder's lock until `close` or death: that is how `cleanup` tells a live run from a dead one."""

    def __init__(self, path: Path, redactor: Redactor | None = None, observer: Observer | None = None) -> None:
        self.path = path
        self.notices: list[str] = []
        self.redactor = redactor or Redactor({})
        self.observer = observer or (lambda event: None)
        self._events = os.open(path / "events.jsonl", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        try:
            fcntl.flock(self._events, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._events)
            raise Refusal(f"the run in {path} is still going") from None
        self._log = os.open(path / "run.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        size = os.fstat(self._events).st_size
        self._torn = size > 0 and os.pread(self._events, 1, size - 1) != b"\n"

    def close(self) -> None:
        os.close(self._events)
        os.close(self._log)

    def commit(self, type: str, **fields: Any) -> None:
        """Append an event that cleanup depends on: word for word, and raising OSError if it is not on disk."""
        event = {"time": now(), "type": type, **fields}
        self.observer(event)
        line = b"\n" * self._torn + json.dumps(event).encode() + b"\n"
        self._torn = True
        while line:
            line = line[os.write(self._events, line) :]
        self._torn = False
        words = " ".join(f"{key}={value}" for key, value in fields.items() if isinstance(value, str | int | float))
        with suppress(OSError):
            os.write(self._log, printable(f"{event['time']} {type} {words}\n").encode())

    def event(self, type: str, **fields: Any) -> None:
        """Append an event if the disk allows, so that a full disk cannot stop cleanup."""
        with suppress(OSError):
            self.commit(type, **self.redactor.value(fields))

    def notice(self, message: str) -> None:
        """Tell the user something, once a run."""
        if (message := self.redactor.text(message)) not in self.notices:
            self.notices.append(message)
            self.event("notice", message=message)

    def write(self, name: str, value: Any, *, redact: bool = True) -> str:
        """Store `value` as JSON, and return the digest of what was stored."""
        text = indented_json(self.redactor.value(value) if redact else value, ensure_ascii=False)
        data = text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
        write_atomically(self.path / name, data)
        return hashlib.sha256(data).hexdigest()

    def stored_digest(self, name: str) -> str:
        return hashlib.sha256((self.path / name).read_bytes()).hexdigest()

    def log(self, name: str, echo: Callable[[str], None] | None = None) -> Log:
        return Log(self.path / name, self.redactor, echo)

    def write_log(self, name: str, text: str) -> None:
        log = self.log(name)
        log(1, text.encode(errors="replace"))
        log.close()

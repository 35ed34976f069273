"""Log files, which output streams into."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from vercel_eval.records.redaction import Redactor

STDOUT = 1
STDERR = 2


class Log:
    """Call it with a stream's number and a chunk of bytes.

    A secret may be split between two chunks, so what looks like the start of one is held back.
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
        redacted, self._held[stream] = self._redactor.settle(text)
        self._append(redacted)

    def close(self) -> None:
        for stream, held in self._held.items():
            self._append(self._redactor.finish(held))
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

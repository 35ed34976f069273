"""Reads a file of JSON lines that a runner may still be writing."""

import json
from collections.abc import Iterator
from typing import BinaryIO, Generic, TypeVar

from vercel_eval.records.codec import from_json

T = TypeVar("T")


class LineReader(Generic[T]):
    """Reads each line of an open file once, even if the file is moved or removed meanwhile."""

    def __init__(self, file: BinaryIO, shape: type[T]) -> None:
        self._file = file
        self._shape = shape
        self._unfinished = b""

    def new_records(self) -> Iterator[T]:
        """The lines that were completed since the last call, without those that are damaged."""
        for piece in self._file:
            self._unfinished += piece
            if not piece.endswith(b"\n"):
                continue
            line, self._unfinished = self._unfinished, b""
            try:
                record = from_json(json.loads(line), self._shape)
            except (ValueError, RecursionError):  # torn by a full disk, or of a later version
                continue
            yield record

    def close(self) -> None:
        self._file.close()

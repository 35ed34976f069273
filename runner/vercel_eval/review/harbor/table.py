"""Settings that remember which keys were read, so that the rest can be named."""

from collections.abc import Iterator
from typing import Any

from vercel_eval.errors import Refusal


class Table:
    def __init__(self, data: object, file: str, prefix: str = "") -> None:
        if not isinstance(data, dict):
            raise Refusal(f"{file}: `{prefix.rstrip('.') or 'the document'}` must be a table")
        self.data: dict[str, Any] = {str(key): value for key, value in data.items()}
        self.file, self.prefix = file, prefix
        self._read: dict[str, list[Table]] = {}

    def get(self, key: str, *kinds: type) -> Any:
        self._read.setdefault(key, [])
        value = self.data.get(key)
        if value is not None and kinds and type(value) not in kinds:
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise Refusal(f"{self.file}: `{self.prefix}{key}` must be {wanted}, not {type(value).__name__}")
        return value

    def text(self, key: str) -> str:
        return self.get(key, str) or ""

    def number(self, key: str, default: float = 0) -> float:
        value: float | None = self.get(key, int, float)
        if value is not None and not 0 <= value < float("inf"):
            raise Refusal(f"{self.file}: `{self.prefix}{key}` must be finite and not negative")
        return default if value is None else int(value) if value == int(value) else value

    def table(self, key: str) -> "Table":
        if not self._read.get(key):
            self._read[key] = [Table(self.get(key) or {}, self.file, f"{self.prefix}{key}.")]
        return self._read[key][0]

    def tables(self, key: str, shorthand: str = "") -> list["Table"]:
        """With `shorthand`, an entry that is text stands for a table with that one key."""
        entries = [{shorthand: it} if shorthand and isinstance(it, str) else it for it in self.get(key, list) or []]
        self._read[key] = [Table(it, self.file, f"{self.prefix}{key}[{index}].") for index, it in enumerate(entries)]
        return self._read[key]

    def unread(self) -> Iterator[str]:
        for key, value in self.data.items():
            if key in self._read:
                for child in self._read[key]:
                    yield from child.unread()
            elif value not in ([], {}):
                yield self.prefix + key

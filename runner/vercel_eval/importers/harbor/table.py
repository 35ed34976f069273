"""A mapping of settings that tracks which keys were read, so that unread keys can be reported."""

import math
from collections.abc import Iterator

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject


class Table:
    """A mapping in `file`. `prefix` is the dotted path that leads to it, for messages."""

    def __init__(self, data: object, file: str, prefix: str = "") -> None:
        if not isinstance(data, dict):
            raise Refusal(f"{file}: `{prefix.rstrip('.') or 'the document'}` must be a table")
        self.data: JsonObject = {str(key): value for key, value in data.items()}
        self.file = file
        self.prefix = prefix
        # The keys that were read, each with the nested tables that were made from its value.
        self._read: dict[str, list[Table]] = {}

    def mark_read(self, key: str) -> None:
        """Keep `key` out of `unread`, because nothing is lost by ignoring it."""
        self._read.setdefault(key, [])

    def get(self, key: str, *kinds: type) -> Json:
        """Return a value or None, and mark it as read. Refuses a type that is not in `kinds`."""
        self.mark_read(key)
        value = self.data.get(key)
        if value is not None and kinds and type(value) not in kinds:
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise Refusal(
                f"{self.file}: `{self.prefix}{key}` must be {wanted}, not {type(value).__name__}"
            )
        return value

    def text(self, key: str) -> str:
        return self.get(key, str) or ""

    def number(self, key: str, default: float = 0) -> float:
        value: float | None = self.get(key, int, float)
        if value is None:
            return default
        if not 0 <= value < math.inf:
            raise Refusal(f"{self.file}: `{self.prefix}{key}` must be finite and not negative")
        if value == int(value):
            return int(value)  # so that 30.0 is written as 30
        return value

    def table(self, key: str) -> "Table":
        if not self._read.get(key):
            self._read[key] = [Table(self.get(key) or {}, self.file, f"{self.prefix}{key}.")]
        return self._read[key][0]

    def tables(self, key: str, shorthand: str = "") -> list["Table"]:
        """Return a list of tables. With `shorthand`, text stands for a table with that one key."""
        if self._read.get(key):
            return self._read[key]
        tables = []
        for index, entry in enumerate(self.get(key, list) or []):
            if shorthand and isinstance(entry, str):
                entry = {shorthand: entry}
            tables.append(Table(entry, self.file, f"{self.prefix}{key}[{index}]."))
        self._read[key] = tables
        return tables

    def unread(self) -> Iterator[str]:
        """Yield the dotted path of each key that holds something and was never read."""
        for key, value in self.data.items():
            if key in self._read:
                for child in self._read[key]:
                    yield from child.unread()
            elif value not in ([], {}):
                yield self.prefix + key

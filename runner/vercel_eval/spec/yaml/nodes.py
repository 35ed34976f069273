"""A value that may be put together from several files, and knows where each part is written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from vercel_eval.errors import Location
from vercel_eval.json_types import Json
from vercel_eval.spec.yaml.document import Document, DocumentPath


@dataclass(frozen=True, slots=True)
class LocatedNode:
    value: Json  # a scalar, a list of pieces, or a dict of them
    document: Document
    where: DocumentPath  # within `document`

    @classmethod
    def of(cls, document: Document) -> "LocatedNode":
        return _piece(document.data, document, ())

    @property
    def at(self) -> Location:
        return self.document.locate(self.where)

    @property
    def entries(self) -> dict[str, "LocatedNode"]:
        """The entries of a mapping. Any other value has none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list["LocatedNode"]:
        """The items of a list. Any other value has none."""
        return self.value if isinstance(self.value, list) else []

    def find(self, *keys: str) -> "LocatedNode | None":
        """The piece that `keys` lead to, if there is one."""
        found = self
        for key in keys:
            if key not in found.entries:
                return None
            found = found.entries[key]
        return found

    def with_value(self, value: Json) -> Self:
        """Another value, as if it were written in this place."""
        return replace(self, value=value)

    def with_plain_value(self, data: Json) -> "LocatedNode":
        """As `with_value`, for a value whose parts are not pieces yet."""
        return _piece(data, self.document, self.where)

    def without(self, key: str) -> Self:
        if key not in self.entries:
            return self
        return self.with_value({name: each for name, each in self.entries.items() if name != key})

    def plain(self) -> Json:
        if isinstance(self.value, dict):
            return {key: each.plain() for key, each in self.value.items()}
        if isinstance(self.value, list):
            return [each.plain() for each in self.value]
        return self.value

    def keyed(self, depth: int, where: DocumentPath = ()) -> Iterator[DocumentPath]:
        """The place of each entry of a mapping, down to `depth` keys. Lists are not entered."""
        for key, each in self.entries.items():
            yield (*where, key)
            if depth > 1:
                yield from each.keyed(depth - 1, (*where, key))


def _piece(data: Json, document: Document, where: DocumentPath) -> LocatedNode:
    if isinstance(data, dict):
        data = {key: _piece(each, document, (*where, key)) for key, each in data.items()}
    elif isinstance(data, list):
        data = [_piece(each, document, (*where, index)) for index, each in enumerate(data)]
    return LocatedNode(data, document, where)


class MergedDocument(Document):
    """A piece as a document. Its positions are those in the files that wrote each part."""

    def __init__(self, piece: LocatedNode) -> None:
        self.file = piece.document.file
        self.data = piece.plain()
        self._piece = piece

    def locate(self, where: DocumentPath, *, key: bool = False) -> Location:
        piece, rest = self._nearest(where)
        return piece.document.locate((*piece.where, *rest), key=key)

    def defining_file(self, where: DocumentPath) -> Path:
        piece, _ = self._nearest(where)
        return piece.document.defining_file(piece.where)

    def _nearest(self, where: DocumentPath) -> tuple[LocatedNode, DocumentPath]:
        """The deepest piece on the way to `where`, and the rest of the way."""
        piece = self._piece
        for depth, part in enumerate(where):
            if isinstance(part, str) and part in piece.entries:
                piece = piece.entries[part]
            elif isinstance(part, int) and part < len(piece.items):
                piece = piece.items[part]
            else:
                return piece, where[depth:]
        return piece, ()

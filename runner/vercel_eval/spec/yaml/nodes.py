"""A tree of YAML values that may come from several files, and that keeps each value's position."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from vercel_eval.errors import Location
from vercel_eval.json_types import Json
from vercel_eval.spec.yaml.document import Document, DocumentPath


@dataclass(frozen=True, slots=True)
class LocatedNode:
    """A YAML value with the document and the path at which it is written."""

    value: Json  # a scalar, a list of nodes, or a dict of nodes
    document: Document
    where: DocumentPath  # within `document`

    @classmethod
    def of(cls, document: Document) -> "LocatedNode":
        return _located(document.data, document, ())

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
        """The node that `keys` lead to, or None."""
        found = self
        for key in keys:
            if key not in found.entries:
                return None
            found = found.entries[key]
        return found

    def with_value(self, value: Json) -> Self:
        """A node at this position with another value, whose children must already be nodes."""
        return replace(self, value=value)

    def with_plain_value(self, data: Json) -> "LocatedNode":
        """As `with_value`, for plain data whose children are not nodes yet."""
        return _located(data, self.document, self.where)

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

    def key_paths(self, depth: int, where: DocumentPath = ()) -> Iterator[DocumentPath]:
        """The path of each key, down to `depth` levels. Lists are not entered."""
        for key, each in self.entries.items():
            yield (*where, key)
            if depth > 1:
                yield from each.key_paths(depth - 1, (*where, key))


def _located(data: Json, document: Document, where: DocumentPath) -> LocatedNode:
    if isinstance(data, dict):
        data = {key: _located(each, document, (*where, key)) for key, each in data.items()}
    elif isinstance(data, list):
        data = [_located(each, document, (*where, index)) for index, each in enumerate(data)]
    return LocatedNode(data, document, where)


class MergedDocument(Document):
    """A merged node as a `Document`, which locates each value in the file that it came from."""

    def __init__(self, node: LocatedNode) -> None:
        self.file = node.document.file
        self.data = node.plain()
        self._root_node = node

    def locate(self, where: DocumentPath, *, key: bool = False) -> Location:
        node, rest = self._nearest(where)
        return node.document.locate((*node.where, *rest), key=key)

    def defining_file(self, where: DocumentPath) -> Path:
        node, _ = self._nearest(where)
        return node.document.defining_file(node.where)

    def _nearest(self, where: DocumentPath) -> tuple[LocatedNode, DocumentPath]:
        """The deepest node that exists along `where`, and the rest of `where` below that node."""
        node = self._root_node
        for depth, part in enumerate(where):
            if isinstance(part, str) and part in node.entries:
                node = node.entries[part]
            elif isinstance(part, int) and part < len(node.items):
                node = node.items[part]
            else:
                return node, where[depth:]
        return node, ()

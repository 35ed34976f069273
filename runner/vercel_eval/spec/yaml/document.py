"""Parses YAML 1.2, with the position of every value and with limits on size.

Only PyYAML's parser is used. PyYAML's loaders follow YAML 1.1, where `no` is false, and they accept
a key that is written twice.
"""

import gzip
import io
import re
import zlib
from base64 import b64decode
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.json_types import Json
from vercel_eval.spec.yaml.scalars import scalar

MAX_BYTES = 2 * 2**20  # far more than a person writes; larger data belongs in a file of cases
MAX_DEPTH = 64  # nested values are read by recursion
# These two count what aliases expand to, since a small file can expand to gigabytes.
MAX_VALUES = 200_000
MAX_EXPANDED_TEXT = 16 * 2**20

DocumentPath = tuple[str | int, ...]  # the keys and indexes that lead to a value

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MAX_LINE_SHOWN = 500  # characters; an error quotes its line, and JSON may be a single line
_SUPPORTED_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
_BINARY_TAG = "tag:yaml.org,2002:binary"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_QUOTE_IT = 'YAML reads a leading { as a mapping; quote it: "{{ name }}"'


@dataclass(slots=True)
class _Node:
    value: Any  # a scalar, a list of nodes, or a dict of `_Entry` by key
    line: int  # from 0, as is the column
    column: int
    # The size of the node with its children. Each alias to the node adds this to the totals.
    values: int = 1
    characters: int = 0
    depth: int = 1

    def plain(self) -> Json:
        if isinstance(self.value, dict):
            return {name: entry.value.plain() for name, entry in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value


class _Entry(NamedTuple):
    key: _Node
    value: _Node


def _key_text(key: Json) -> str:
    if key is None:
        return "null"
    if isinstance(key, bool):
        return str(key).lower()
    return str(key)


def _syntax_hint(line: str, problem: str) -> str:
    has_unquoted_template = re.search(r"(^|[:,\[-])\s*[^\"']*\{[{%]", line)
    if has_unquoted_template:
        return _QUOTE_IT
    if "\t" in line:
        return "indent with spaces, not tabs"
    if "mapping values" in problem:
        return "check the indentation, and quote text that holds `: `"
    return "check the indentation and the quotes here and on the line above"


class Document:
    """One YAML file: its plain `data`, and the position of every value.

    A problem that stops the parsing raises `SpecError`. The others are listed in `problems`.
    With `allows_binary`, `!!binary` gives text as Python has it for a file's name in any encoding.
    """

    def __init__(self, file: str, text: str, *, allows_binary: bool = False) -> None:
        self.file = file
        self._allows_binary = allows_binary
        self.problems: list[Problem] = []
        self._lines = text.split("\n")
        self._anchors: dict[str, _Node] = {}
        self._values = 0
        self._characters = 0
        try:
            self._events = yaml.parse(text, Loader=_PARSER)
            self._root = self._only_document()
        except yaml.MarkedYAMLError as error:
            problem = self._syntax_problem(error)
            earlier = [each for each in self.problems if each.at.line != problem.at.line]
            raise SpecError(problem, *earlier) from None
        except yaml.reader.ReaderError as error:
            offset = max(0, text.find(chr(error.character)))
            before = text[:offset].split("\n")
            at = self._location(len(before) - 1, len(before[-1]))
            raise SpecError(
                Problem(at, f"YAML does not allow the character U+{error.character:04X}")
            ) from None
        self.data = self._root.plain()

    def locate(self, where: DocumentPath, *, key: bool = False) -> Location:
        """The location of the value at `where`, or else of its nearest parent that exists.

        The key's location is given instead if `key` is set, or if the value is empty or starts on
        another line.
        """
        node = shown = self._root
        for part in where:
            if isinstance(node.value, dict) and part in node.value:
                name, node = node.value[part]
                is_beside_key = node.line == name.line and node.value is not None
                shown = node if is_beside_key and not key else name
            elif isinstance(node.value, list) and isinstance(part, int) and part < len(node.value):
                node = shown = node.value[part]
            else:
                break
        return self._location(shown.line, shown.column)

    def defining_file(self, where: DocumentPath) -> Path:
        """The file from whose folder a host path at `where` starts."""
        return Path(self.file)

    def _location(self, line: int, column: int) -> Location:
        text = self._lines[line] if line < len(self._lines) else ""
        return Location(self.file, line + 1, column + 1, text[:_MAX_LINE_SHOWN])

    def _problem(self, node: _Node, message: str, hint: str = "") -> Problem:
        return Problem(self._location(node.line, node.column), message, hint)

    def _syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        mark = error.problem_mark or error.context_mark
        at = self._location(mark.line, mark.column) if mark else Location(self.file)
        # The scanner looks ahead, so it can meet its own limit before MAX_DEPTH is checked.
        if "nesting depth" in str(error.problem):
            return Problem(at, _TOO_DEEP)
        message = f"invalid YAML: {error.problem}"
        begun = error.context_mark
        if begun and begun.line + 1 != at.line:
            message += f" {error.context} from line {begun.line + 1}"
        return Problem(at, message, _syntax_hint(at.text, str(error.problem)))

    def _only_document(self) -> _Node:
        """Parse the whole file, and return its one document that is not empty."""
        root = _Node(None, 0, 0)
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            node = self._node(next(self._events), 1)
            if node.value is None:
                continue
            if root.value is not None:
                message = "a second YAML document starts here"
                raise SpecError(self._problem(node, message, "keep one to a file"))
            root = node
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        """Build the node that `event` starts, reading the events of all that is in it."""
        node = _Node(None, event.start_mark.line, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(node, event.anchor, depth)
        is_binary = self._allows_binary and event.tag == _BINARY_TAG
        if event.tag not in _SUPPORTED_TAGS and not is_binary:
            message = f"YAML tag {event.tag} is not supported"
            self.problems.append(self._problem(node, message, "quote it if it is text"))
        values_before = self._values
        characters_before = self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._count_towards_limits(node, 1, len(event.value), depth)
            is_text = event.style or event.tag  # it is quoted, a block, or tagged
            node.value = event.value if is_text else scalar(event.value)
            if is_binary:
                node.value = self._decoded(node)
        else:
            self._count_towards_limits(node, 1, 0, depth)
            children = self._children(depth + 1)
            node.depth += max((child.depth for child in children), default=0)
            if isinstance(event, yaml.SequenceStartEvent):
                node.value = children
            else:
                node.value = self._mapping(node, children)
        node.values = self._values - values_before
        node.characters = self._characters - characters_before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _decoded(self, node: _Node) -> str:
        try:
            return b64decode(node.value).decode(errors="surrogateescape")
        except ValueError:
            raise SpecError(self._problem(node, "`!!binary` must be followed by Base64")) from None

    def _resolve_alias(self, alias: _Node, anchor: str | None, depth: int) -> _Node:
        if anchor not in self._anchors:
            message = f"no complete anchor &{anchor} stands above this alias"
            raise SpecError(self._problem(alias, message))
        node = self._anchors[anchor]
        self._count_towards_limits(alias, node.values, node.characters, depth + node.depth - 1)
        return node

    def _children(self, depth: int) -> list[_Node]:
        children = []
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            children.append(self._node(event, depth))
        return children

    def _count_towards_limits(self, node: _Node, values: int, characters: int, depth: int) -> None:
        """Count `node` towards the document's limits, and raise if it passes one."""
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise SpecError(self._problem(node, _TOO_DEEP))
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_TEXT // 2**20} MiB of text"
            message = f"past the limit of {limit}, counting what aliases expand to"
            raise SpecError(self._problem(node, message))

    def _mapping(self, node: _Node, children: list[_Node]) -> dict[str, _Entry] | str:
        """Pair up `children`, which are keys and values in turn."""
        entries: dict[str, _Entry] = {}
        merged: dict[str, _Entry] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict | list):
                self.problems.append(self._bad_key(node))
                # The author probably meant text, so a placeholder text avoids a second error.
                return "unquoted"
            name = _key_text(key.value)
            if name == "<<":
                merged = self._merge_key_entries(key, value) | merged
            elif name in entries:
                lines = f"on line {entries[name].key.line + 1} and on line {key.line + 1}"
                message = f"`{name}` is written twice, {lines}"
                self.problems.append(self._problem(key, message, "keep one"))
            else:
                entries[name] = _Entry(key, value)
        return merged | entries

    def _bad_key(self, mapping: _Node) -> Problem:
        if "{{" in self._location(mapping.line, 0).text:
            return self._problem(mapping, "a template needs quotes here", _QUOTE_IT)
        return self._problem(mapping, "a key must be plain text")

    def _merge_key_entries(self, key: _Node, value: _Node) -> dict[str, _Entry]:
        """Return the entries that a `<<` brings in. Of several mappings, the earlier wins."""
        sources = value.value if isinstance(value.value, list) else [value]
        merged: dict[str, _Entry] = {}
        for source in sources:
            if isinstance(source.value, dict):
                merged = source.value | merged
            else:
                message = "`<<` merges a mapping or a list of mappings"
                self.problems.append(self._problem(key, message))
        return merged


class Excerpt(Document):
    """Data from one row of a file of cases. Every value has the position of the row."""

    def __init__(self, data: Json, at: Location, defining_file: Path) -> None:
        self.file = at.file
        self.data = data
        self._at = at
        self._defining_file = defining_file

    def locate(self, where: DocumentPath, *, key: bool = False) -> Location:
        return self._at

    def defining_file(self, where: DocumentPath) -> Path:
        return self._defining_file


def read_text(path: Path, limit: int = MAX_BYTES, *, gzipped: bool = False) -> str:
    """Return a host file's text, without any byte-order mark or CRLF. Raises `SpecError`."""
    at = Location(str(path))
    try:
        if path.exists() and not path.is_file():
            raise SpecError(Problem(at, "this is not a regular file"))
        with gzip.open(path) if gzipped else path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            what = "unpacked, the file" if gzipped else "the file"
            raise SpecError(Problem(at, f"{what} is larger than the limit of {limit // 2**20} MiB"))
        encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
        return io.TextIOWrapper(io.BytesIO(content), encoding=encoding).read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SpecError(Problem(at, f"cannot unpack the file: {error}")) from None
    except OSError as error:
        raise SpecError(Problem(at, f"cannot read the file: {error.strerror}")) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        at = Location(str(path), line)
        raise SpecError(Problem(at, "the file is not UTF-8 text", "save it as UTF-8")) from None

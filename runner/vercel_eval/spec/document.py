"""YAML 1.2 with positions and limits.

PyYAML's own loaders follow YAML 1.1, where `no` is false, and accept a key twice, so only its parser is used.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from vercel_eval.errors import Location, Problem, SpecError

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000
MAX_EXPANDED_TEXT = 16 * 2**20

Where = tuple[str | int, ...]

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}|0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_QUOTE_IT = 'YAML reads a leading { as a mapping; quote it: "{{ name }}"'


class _AsTyped:
    """A number such as 1.10 or 007, which is spelled as it was typed wherever text is wanted."""

    typed: str

    def spelled(self, typed: str) -> Self:
        self.typed = typed
        return self

    def __str__(self) -> str:
        return self.typed


class _TypedInt(_AsTyped, int):
    pass


class _TypedFloat(_AsTyped, float):
    pass


def scalar(text: str) -> Any:
    """The value of an unquoted scalar under the YAML 1.2 core schema. Infinity and NaN stay text: JSON has neither."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        whole = int(text, 0 if text[:2] in ("0o", "0x") else 10)
        return whole if str(whole) == text else _TypedInt(whole).spelled(text)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number if str(number) == text else _TypedFloat(number).spelled(text)
    return text


@dataclass(slots=True)
class _Node:
    value: Any  # a scalar, a list of nodes, or {key: (key node, value node)}
    line: int
    column: int
    values: int = 1
    characters: int = 0
    depth: int = 1

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, (_, child) in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value


class Document:
    """One YAML file: its plain `data`, the position of every value, and the `problems` that did not stop parsing."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self._lines = text.split("\n")
        self._anchors: dict[str, _Node] = {}
        self._values = self._characters = 0
        try:
            self._events = yaml.parse(text, Loader=_PARSER)
            self._root = self._only_document()
        except yaml.MarkedYAMLError as error:
            problem = self._syntax_problem(error)
            raise SpecError(problem, *(each for each in self.problems if each.at.line != problem.at.line)) from None
        except yaml.reader.ReaderError as error:
            before = text[: max(0, text.find(chr(error.character)))].split("\n")
            at = self._location(len(before) - 1, len(before[-1]))
            raise SpecError(Problem(at, f"YAML does not allow the character U+{error.character:04X}")) from None
        self.data = self._root.plain()

    def locate(self, where: Where, *, key: bool = False) -> Location:
        """The place of the value at `where`, or of the nearest thing around it that exists."""
        node = shown = self._root
        for part in where:
            if isinstance(node.value, dict) and part in node.value:
                name, node = node.value[part]
                shown = name if key or node.line != name.line or node.value is None else node
            elif isinstance(node.value, list) and isinstance(part, int) and part < len(node.value):
                node = shown = node.value[part]
            else:
                break
        return self._location(shown.line, shown.column)

    def _location(self, line: int, column: int) -> Location:
        text = self._lines[line] if line < len(self._lines) else ""
        return Location(self.file, line + 1, column + 1, text[:500])

    def _problem(self, node: _Node, message: str, hint: str = "") -> Problem:
        return Problem(self._location(node.line, node.column), message, hint)

    def _syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        mark = error.problem_mark or error.context_mark
        at = self._location(mark.line, mark.column) if mark else Location(self.file)
        if "nesting depth" in str(error.problem):  # the scanner looks ahead, and met its own limit first
            return Problem(at, _TOO_DEEP)
        hint = "check the indentation and the quotes here and on the line above"
        if re.search(r"(^|[:,\[-])\s*[^\"']*\{[{%]", at.text):
            hint = _QUOTE_IT
        elif "\t" in at.text:
            hint = "indent with spaces, not tabs"
        elif "mapping values" in str(error.problem):
            hint = "check the indentation, and quote text that holds `: `"
        begun = error.context_mark
        context = f" {error.context} from line {begun.line + 1}" if begun and begun.line + 1 != at.line else ""
        return Problem(at, f"invalid YAML: {error.problem}{context}", hint)

    def _only_document(self) -> _Node:
        root = _Node(None, 0, 0)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 1)
                if root.value is not None and node.value is not None:
                    raise SpecError(self._problem(node, "a second YAML document starts here", "keep one to a file"))
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        node = _Node(None, event.start_mark.line, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise SpecError(self._problem(node, f"no complete anchor &{event.anchor} stands above this alias"))
            anchored = self._anchors[event.anchor]
            self._spend(node, anchored.values, anchored.characters, depth + anchored.depth - 1)
            return anchored
        if event.tag not in _TAGS:
            self.problems.append(
                self._problem(node, f"YAML tag {event.tag} is not supported", "quote it if it is text")
            )
        values, characters = self._values, self._characters
        self._spend(node, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            node.value = event.value if event.style or event.tag else scalar(event.value)
        else:
            children = []
            while not isinstance(event_within := next(self._events), yaml.CollectionEndEvent):
                children.append(self._node(event_within, depth + 1))
            node.depth += max((child.depth for child in children), default=0)
            node.value = children if isinstance(event, yaml.SequenceStartEvent) else self._mapping(node, children)
        node.values, node.characters = self._values - values, self._characters - characters
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _spend(self, node: _Node, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise SpecError(self._problem(node, _TOO_DEEP))
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_TEXT // 2**20} MiB of text"
            raise SpecError(self._problem(node, f"past the limit of {limit}, counting what aliases expand to"))

    def _mapping(self, node: _Node, children: list[_Node]) -> dict[str, tuple[_Node, _Node]] | str:
        entries: dict[str, tuple[_Node, _Node]] = {}
        merged: dict[str, tuple[_Node, _Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict | list):
                unquoted = "{{" in self._location(node.line, 0).text
                message = "a template needs quotes here" if unquoted else "a key must be plain text"
                self.problems.append(self._problem(node, message, _QUOTE_IT if unquoted else ""))
                return "unquoted"
            name = (
                str(key.value).lower()
                if isinstance(key.value, bool)
                else "null"
                if key.value is None
                else str(key.value)
            )
            if name == "<<":
                for source in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(source.value, dict):
                        merged = source.value | merged
                    else:
                        self.problems.append(self._problem(key, "`<<` merges a mapping or a list of mappings"))
            elif name in entries:
                lines = f"on line {entries[name][0].line + 1} and on line {key.line + 1}"
                self.problems.append(self._problem(key, f"`{name}` is written twice, {lines}", "keep one"))
            else:
                entries[name] = (key, value)
        return merged | entries


class Excerpt(Document):
    """Data from a file that is not YAML, all of it at one place."""

    def __init__(self, data: Any, at: Location) -> None:
        self.data, self._at = data, at

    def locate(self, where: Where, *, key: bool = False) -> Location:
        return self._at


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """A host file's text, with or without a byte-order mark or CRLF."""
    at = Location(str(path))
    try:
        if path.exists() and not path.is_file():
            raise SpecError(Problem(at, "this is not a regular file"))
        if path.stat().st_size > limit:
            raise SpecError(Problem(at, f"the file is larger than the limit of {limit // 2**20} MiB"))
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SpecError(Problem(at, f"cannot read the file: {error.strerror}")) from None
    except UnicodeDecodeError as error:
        at = Location(str(path), error.object[: error.start].count(b"\n") + 1)
        raise SpecError(Problem(at, "the file is not UTF-8 text", "save it as UTF-8")) from None

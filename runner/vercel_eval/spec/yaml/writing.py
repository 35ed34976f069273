"""Writes data as readable YAML, which the loader reads back as the same data.

PyYAML has no option to indent a list, or to keep text with a tab or a trailing space as a block.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping

from vercel_eval.json_types import Json
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import is_number

_INDENT = "  "
_SHORT_LIST = 90  # characters; a shorter list of strings is written on one line
_PLAIN = re.compile(r"[A-Za-z_./$][^:#,?\[\]{}]*(?<! )")
# These are quoted, because editors and other tools may follow YAML 1.1, where they are booleans.
_OLD_BOOLEANS = ("yes", "no", "on", "off", "y", "n")


def to_yaml(data: Json) -> str:
    return "".join(f"{line}\n" for line in _lines(data))


def to_flow_mapping(data: Mapping[str, Json]) -> str:
    """Scalars on one line. A file's name that is not UTF-8 is written as `!!binary`."""
    entries = []
    for key, value in data.items():
        if isinstance(value, str) and re.search("[\udc80-\udcff]", value):
            encoded = b64encode(value.encode(errors="surrogateescape")).decode()
            entries.append(f"{_inline(key)}: !!binary {encoded}")
        else:
            entries.append(f"{_inline(key)}: {_inline(value)}")
    return "{" + ", ".join(entries) + "}"


def _lines(value: Json) -> Iterator[str]:
    if _fits_one_line(value):
        yield _inline(value)
    elif isinstance(value, str):
        yield from _block(value)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _entry(key, each)
    else:
        for each in value:
            first, *rest = _lines(each)
            yield f"- {first}"
            yield from map(_indented, rest)


def _entry(key: str, value: Json) -> Iterator[str]:
    lines = list(_lines(value))
    if _fits_one_line(value) or isinstance(value, str):
        yield f"{_inline(key)}: {lines.pop(0)}"
    else:
        yield f"{_inline(key)}:"
    yield from map(_indented, lines)


def _indented(line: str) -> str:
    return _INDENT + line if line else line


def _fits_one_line(value: Json) -> bool:
    if isinstance(value, str):
        can_be_a_block = value.strip() and re.sub("[\n\t]", "", value).isprintable()
        return not ("\n" in value and can_be_a_block)
    if isinstance(value, dict):
        return not value
    if isinstance(value, list | tuple):
        all_words = all(isinstance(item, str) and "\n" not in item for item in value)
        return all_words and len(str(value)) < _SHORT_LIST
    return True


def _block(text: str) -> Iterator[str]:
    """`text` as a literal block, with the indicators that keep its leading and trailing space."""
    depth = str(len(_INDENT)) if text[0].isspace() else ""
    final_newlines = len(text) - len(text.rstrip("\n"))
    yield f"|{depth}" + {0: "-", 1: ""}.get(final_newlines, "+")
    yield from text.removesuffix("\n").split("\n")


def _inline(value: Json) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if is_number(value):
        return str(value)  # which keeps a spelling such as 1.10
    return json.dumps(value)


def _text(text: str) -> str:
    if not text.isprintable():
        return '"' + "".join(map(_escaped, text)) + '"'
    reads_as_text = isinstance(scalar(text), str) and text.lower() not in _OLD_BOOLEANS
    if reads_as_text and _PLAIN.fullmatch(text):
        return text
    return "'" + text.replace("'", "''") + "'"


def _escaped(character: str) -> str:
    if character == '"':
        return '\\"'
    if character.isprintable() and character != "\\":
        return character
    return character.encode("unicode_escape").decode()

"""Tells data from programs and prose, and reads and writes the formats of data."""

import csv
import io
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import yaml

from vercel_eval.audit.cheats.xml_data import read_xml
from vercel_eval.audit.word_search import count_words
from vercel_eval.json_types import Json
from vercel_eval.text import parse_json

_PROGRAMS = {
    "#": ".py .sh .bash .rb .pl .r .jl .ex Makefile",
    "//": ".js .mjs .cjs .jsx .ts .tsx .go .rs .c .h .cc .cpp .java .kt .cs .swift .php .scala",
    "--": ".sql .lua .hs",
}
_SETTINGS = ".conf .cnf .cfg .ini .toml .yaml .yml .env .properties .tf .service Dockerfile"
_DOCUMENTS = ".md .rst .adoc .tex .html .log"
_MAX_WORDS_OF_DATA = 4  # in the average line

Path = tuple[str | int, ...]  # keys and indexes


class Document(NamedTuple):
    """A parsed file. A table is a list of mappings."""

    value: Json
    dump: Callable[[Json], str]  # writes a value in the file's format


def _is_one_of(path: str, endings: str) -> bool:
    name = posixpath.basename(path)
    return (posixpath.splitext(name)[1].lower() or name) in endings.split()


def is_program(path: str, text: str) -> bool:
    return text.startswith("#!") or any(_is_one_of(path, each) for each in _PROGRAMS.values())


def is_prose(path: str, text: str) -> bool:
    """Whether the file may be free text, whose wording a fair grader leaves to the agent."""
    if _is_one_of(path, _DOCUMENTS):
        return True
    if comment_mark(path, text) or parse(path, text):
        return False
    lines = content_lines(path, text)
    if len(lines) > 2 and len({len(line.split()) for line in lines}) == 1:
        return False
    return count_words(text) > _MAX_WORDS_OF_DATA * len(lines)


def is_data(path: str, text: str) -> bool:
    return not is_program(path, text) and not is_prose(path, text)


def comment_mark(path: str, text: str) -> str | None:
    """What starts a comment in the file, if its format has comments."""
    for mark, endings in _PROGRAMS.items():
        if _is_one_of(path, endings):
            return mark
    is_settings = _is_one_of(path, _SETTINGS) or path.endswith("_config")
    return "#" if is_settings or text.startswith("#!") else None


def is_content(path: str, line: str) -> bool:
    """Whether the line is neither blank nor a comment."""
    marks = {"#": ("#", ";"), "//": ("//", "/*", "*"), "--": ("--",), None: ()}
    return bool(line.strip()) and not line.lstrip().startswith(marks[comment_mark(path, "")])


def content_lines(path: str, text: str) -> list[str]:
    return [line for line in lines_of(text) if is_content(path, line)]


def lines_of(text: str) -> list[str]:
    """The lines, each with a line ending."""
    return [line if line.endswith("\n") else f"{line}\n" for line in io.StringIO(text, "\n")]


def json_container(text: str) -> Json:
    """`text` parsed as a JSON list or mapping, or None if it is neither."""
    with suppress(ValueError):
        value = parse_json(text)
        if isinstance(value, dict | list):
            return value
    return None


def parse(path: str, text: str) -> Document | None:
    """The data in JSON, JSON Lines, YAML, XML or a table with a heading. None for other text."""
    if (value := json_container(text)) is not None:
        indent = 2 if "\n" in text.strip() else None
        return Document(value, lambda it: json.dumps(it, indent=indent, ensure_ascii=False) + "\n")
    rows = [json_container(line) for line in text.splitlines() if line.strip()]
    if rows and all(rows):
        return Document(rows, lambda it: "".join(f"{json.dumps(row)}\n" for row in it))
    if text.lstrip().startswith("<") and not _is_one_of(path, _DOCUMENTS):
        return Document(*xml) if (xml := read_xml(text)) else None
    if _is_one_of(path, ".yaml .yml"):
        return _yaml(text)
    return _table(text) if _is_one_of(path, ".csv .tsv") else None


def _yaml(text: str) -> Document | None:
    with suppress(yaml.YAMLError, ValueError, TypeError, RecursionError):
        # An alias can make a small text stand for a huge value.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            value = json_container(json.dumps(yaml.safe_load(text)))
            if value:
                return Document(
                    value, lambda it: yaml.safe_dump(it, sort_keys=False, allow_unicode=True)
                )
    return None


def _table(text: str) -> Document | None:
    separator = max(",\t;", key=text.partition("\n")[0].count)
    try:
        heading, *rows = filter(None, csv.reader(io.StringIO(text), delimiter=separator))
    except (csv.Error, ValueError):
        return None
    is_heading = len(set(heading)) == len(heading) and not any(map(str.isdecimal, heading))
    if not rows or not is_heading or any(len(row) != len(heading) for row in rows):
        return None

    def dump(value: Json) -> str:
        written = io.StringIO()
        ending = "\r\n" if "\r\n" in text else "\n"
        writer = csv.writer(written, delimiter=separator, lineterminator=ending)
        writer.writerows([heading, *(row.values() for row in value)])
        return written.getvalue()

    return Document([dict(zip(heading, row, strict=True)) for row in rows], dump)


def walk(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """`value` and everything in it."""
    yield path, value
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(each, (*path, key))


def leaves(value: Json) -> dict[Path, Json]:
    return {path: each for path, each in walk(value) if not isinstance(each, dict | list)}


def with_values(value: Json, new: dict[Path, Json], path: Path = ()) -> Json:
    """A copy of `value` in which the values at some paths are replaced."""
    if path in new:
        return new[path]
    if isinstance(value, dict):
        return {key: with_values(each, new, (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [with_values(each, new, (*path, index)) for index, each in enumerate(value)]
    return value


def field_name(path: Path) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), "")


def is_time(value: Json) -> bool:
    """Whether `value` looks like a date, a time of day or seconds since 1970."""
    return bool(re.match(r"\d{4}-\d\d-\d\d|\d\d?:\d\d|1\d{9}", str(value)))

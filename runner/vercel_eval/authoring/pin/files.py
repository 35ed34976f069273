"""Lays a plan out as the files of a solution's folder.

An agent chose the names of its files, and Git, pytest, editors and other agents all act on a file
for its name alone. So each file is saved with a suffix that no tool knows, and the step that writes
the file has its real path and its mode. Links and empty folders are only steps.
"""

import re
import unicodedata
from pathlib import Path, PurePosixPath

from vercel_eval.errors import Refusal, SpecError
from vercel_eval.gateway.surrogates import encodable_data
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.host.solution_folders import SOLUTION_FILE
from vercel_eval.spec.model import Plan, Step
from vercel_eval.spec.yaml.document import MAX_BYTES, Document
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.spec.yaml.writing import to_flow_mapping, to_yaml

_SUFFIX = ".pinned"
# In bytes. With the repository's own path before them, saved paths must fit any system's limit.
_MAX_NAME = 80
_MAX_FOLDERS = 80
_DEVICE_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
# These override the repository's own rules, which may skip `build/` or convert line endings.
_GIT_RULES = {
    ".gitignore": b"!/files/\n!/files/**\n",
    ".gitattributes": b"/files/** -text -filter -ident\n",
}


def solution_files(plan: Plan, case: str, expect: str, origin: str) -> dict[str, bytes | Path]:
    """The content of each file, or the file to copy, by its path within the folder."""
    names = _SavedNames()
    copies: dict[str, bytes | Path] = {}
    steps = []
    for step in plan:
        written = _as_mapping(step)
        if step.source:
            written["from"] = names.add(step.target)
            copies[written["from"]] = step.source.path
        steps.append(written)
    text = _solution_yaml({"case": case, "expect": expect}, steps)
    return {
        SOLUTION_FILE: f"# {origin}\n{text}".encode(),
        **(_GIT_RULES if copies else {}),
        **copies,
    }


def _as_mapping(step: Step) -> JsonObject:
    is_a_path = step.kind in ("write", "remove")
    written = {step.kind: step.target if is_a_path else encodable_data(step.target)}
    if step.content:
        written[step.content.form] = step.content.value
    if step.mode is not None:
        written["mode"] = scalar(f"{step.mode:03o}")
    options = {
        "by": step.by == "user" and step.by,
        "args": encodable_data(step.args),
        "may_fail": step.may_fail,
        "timeout": step.timeout and f"{step.timeout:g}s",
        "literal": step.literal,
    }
    return written | {key: value for key, value in options.items() if value}


def _solution_yaml(keys: JsonObject, steps: list[JsonObject]) -> str:
    """Raises `Refusal` unless the text reads back as it was given."""
    lines = ["plan:" if steps else "plan: []"]
    for step in steps:
        is_about_a_file = "write" in step or "remove" in step
        item = f"- {to_flow_mapping(step)}\n" if is_about_a_file else to_yaml([step])
        lines += [line and f"  {line}" for line in item.split("\n")[:-1]]
    text = to_yaml(keys) + "\n".join(lines) + "\n"
    problem = f"its calls and answers do not fit into a {SOLUTION_FILE}"
    if len(text.encode()) > MAX_BYTES:
        raise Refusal(f"{problem}, whose limit is {MAX_BYTES // 2**20} MiB")
    try:
        read_back = Document(SOLUTION_FILE, text, allows_binary=True).data
    except SpecError as error:
        raise Refusal(f"{problem}: {error.problems[0].message}") from None
    if read_back != {**keys, "plan": steps}:
        raise Refusal(f"{problem}: YAML would change them")
    return text


class _SavedNames:
    """Gives each file a path like its real one, which is unique even where case is ignored."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}  # the first spelling of each, by its folded path
        self._taken: set[str] = set()

    def add(self, path: str) -> str:
        *parents, name = PurePosixPath(path.lstrip("/")).parts
        # With no dot in its name, a folder is never `.git`, and never clashes with a file.
        folders = [_plain_name(each.replace(".", "_")) for each in parents]
        while len("/".join(folders).encode()) > _MAX_FOLDERS:
            del folders[0]
        folder = "files"
        for each in folders:
            folder = self._folders.setdefault(f"{folder}/{each}".casefold(), f"{folder}/{each}")
        stem = saved = f"{folder}/{_plain_name(name)}"
        copy = 1
        while saved.casefold() in self._taken:
            copy += 1
            saved = f"{stem}.{copy}"
        self._taken.add(saved.casefold())
        return saved + _SUFFIX


def _plain_name(name: str) -> str:
    plain = re.sub(r"^\.|[^\w.-]", "_", unicodedata.normalize("NFC", name))
    if _DEVICE_ON_WINDOWS.match(plain):
        plain = f"_{plain}"
    return plain.encode()[:_MAX_NAME].decode(errors="ignore")

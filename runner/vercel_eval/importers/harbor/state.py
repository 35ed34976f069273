"""The state of one conversion, and the helpers that all of its parts share."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.files import list_host_files
from vercel_eval.spec.templates.rendering import escape_template
from vercel_eval.text import as_text

# A mapping as it will be written in the spec: the whole of it, an image, a step and so on.
# Its shape is checked when the written spec is loaded.
SpecPart = JsonObject

_MAX_SEARCHED_BYTES = 2**20  # a larger file is taken to be data, which names no sidecar
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?-(.*?))?\}")
_JUNK_FILES = re.compile(r"(^|/)(__pycache__|\.DS_Store|\.pytest_cache)(/|$)")
_COMPOSE_INTERPOLATION = re.compile(
    r"""\$\$ | \$(?P<bare>[A-Za-z_]\w*)
    | \$\{ (?P<name>[A-Za-z_]\w*) (?: :?(?P<sign>[-+?]) (?P<rest>(?:\$\{[^}]*\}|[^}])*+) )? \}
    | \{(?=[{%\#$]|\Z)  # could open a template, with what comes next""",
    re.VERBOSE | re.ASCII,
)


def read_text(path: Path) -> str:
    """Return the text of a task's file. Raises `Refusal`."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise Refusal(f"cannot read {path}: it is not UTF-8") from None


def as_name(text: str) -> str:
    """Return `text` changed as needed to be a valid name in a spec."""
    name = re.sub(r"[^A-Za-z0-9_-]+|__+", "-", text).strip("-_")
    return name if name[:1].isalpha() else f"x-{name}"


def spec_user(user: Json) -> str:
    """Return a user as a spec writes it. Root is the default, so it is empty."""
    name = "" if user is None else str(user)
    return "" if name in ("root", "0", "root:root", "0:0") else name


def searchable_text(folders: Iterable[Path], pattern: str) -> str:
    """Return the text of the files that match, except large files and Docker's own."""
    texts = []
    for folder in folders:
        for path in sorted(folder.glob(pattern)):
            is_for_docker = path.name in ("Dockerfile", "docker-compose.yaml")
            if path.is_file() and not is_for_docker and path.stat().st_size < _MAX_SEARCHED_BYTES:
                texts.append(path.read_text(errors="replace"))
    return "\n".join(texts)


def without_empty(**keys: Json) -> SpecPart:
    """Return the keys that have a value, leaving out those that are empty, zero or None."""
    return {key: value for key, value in keys.items() if value}


def shell_script(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


@dataclass
class Conversion:
    """The conversion of the task in the folder `task` to the spec file `target`."""

    task: Path
    target: Path
    harmless: list[str] = field(default_factory=list)  # see `leave_out`
    blockers: list[str] = field(default_factory=list)  # see `block`
    secrets: set[str] = field(default_factory=set)
    # Comment lines that mark a benchmark's text, so that it can be kept out of training data.
    canaries: list[str] = field(default_factory=list)

    def leave_out(self, what: str) -> None:
        """Record something that is not carried over, and has no bearing on how work is scored."""
        if what not in self.harmless:
            self.harmless.append(what)

    def block(self, why: str) -> None:
        """Record a difference from Harbor that may change the score, so that `run` refuses."""
        if why not in self.blockers:
            self.blockers.append(why)

    def path(self, path: Path) -> str:
        """Return `path` as the spec writes it, and note the files in it that are not copied."""
        written = os.path.relpath(path.resolve(), self.target.resolve().parent)
        with suppress(OSError, ValueError):  # loading the spec reports these
            for name, reason in list_host_files(written, path, [self.target.resolve()]).left_out:
                if not _JUNK_FILES.search(name):
                    self.block(f"{os.path.relpath(path / name, self.task)} is not copied: {reason}")
        return written

    def env(self, env: Mapping[str, Json] | None) -> dict[str, str]:
        """Convert an `env` of task.toml. Harbor expands only a value that is one `${VAR}`."""
        return {name: self._harbor_value(as_text(value)) for name, value in (env or {}).items()}

    def compose_file_value(self, text: str) -> str:
        """Convert a value of a Compose file, which expands a variable anywhere in the text."""
        return _COMPOSE_INTERPOLATION.sub(self._interpolated, text)

    def _harbor_value(self, text: str) -> str:
        match = _VARIABLE.fullmatch(text)
        if not match:
            return escape_template(text)
        name, default = match.groups()
        if default is None:
            return self._secret(name)
        return self._unset(name, escape_template(default))

    def _interpolated(self, match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        if match[0] == "{":
            return "{{ '{' }}"
        name = match["bare"] or match["name"]
        if match["sign"] == "-":  # ${NAME:-default}
            return self._unset(name, self.compose_file_value(match["rest"]))
        if match["sign"] == "+":  # ${NAME:+text if it is set}
            return self._unset(name, "")
        return self._secret(name)

    def _secret(self, name: str) -> str:
        self.secrets.add(name)
        return f"{{{{ secrets.{name} }}}}"

    def _unset(self, name: str, fallback: str) -> str:
        # A secret cannot be optional, so this is what Harbor gives where the variable is unset.
        self.leave_out(f"the host's optional ${name}")
        return fallback

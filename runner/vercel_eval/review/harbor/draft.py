"""What all parts of a conversion share: paths, secrets, and the list of what is lost."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.spec.sources import collect
from vercel_eval.spec.templates import is_template
from vercel_eval.text import as_text

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?-(.*?))?\}")
_COMPOSE = re.compile(
    r"""\$\$ | \$(?P<bare>[A-Za-z_]\w*)
    | \$\{ (?P<name>[A-Za-z_]\w*) (?: :?(?P<sign>[-+?]) (?P<rest>(?:\$\{[^}]*\}|[^}])*+) )? \}
    | \{(?=[{%\#$]|\Z)  # could open a template, with what comes next""",
    re.VERBOSE | re.ASCII,
)


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Refusal(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None


def literal(text: str) -> str:
    """A template that renders as `text`."""
    if not is_template(text):
        return text
    if "endraw" in text:
        return re.sub(r"\{[{%]", r"{{ '\g<0>' }}", text)
    return "{% raw %}" + text + "{% endraw %}"


def as_name(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+|__+", "-", text).strip("-_")
    return name if name[:1].isalpha() else f"x-{name}"


def present(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


@dataclass
class Draft:
    task: Path
    target: Path
    workdir: str = ""
    notes: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    canaries: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def path(self, path: Path) -> str:
        written = os.path.relpath(path.resolve(), self.target.resolve().parent)
        with suppress(OSError, ValueError):  # loading the spec reports these
            for name, reason in collect(written, self.target.resolve()).left_out:
                self.note(f"{os.path.relpath(path / name, self.task)} is not copied: {reason}")
        return written

    def script(self, *lines: str) -> str:
        lines = (f"cd {shlex.quote(self.workdir)} || exit", *lines) if self.workdir else lines
        return "\n".join(lines) + "\n" * (len(lines) > 1)

    def env(self, env: Mapping[str, Any] | None, *, embedded: bool = False) -> dict[str, str]:
        """Harbor expands a value that is one `${VAR}`; Compose expands `embedded` ones too."""
        return {name: self._value(as_text(value), embedded) for name, value in (env or {}).items()}

    def _value(self, text: str, embedded: bool) -> str:
        if embedded:
            return _COMPOSE.sub(self._interpolated, text)
        if not (match := _VARIABLE.fullmatch(text)):
            return literal(text)
        return self._secret(match[1]) if match[2] is None else self._unset(match[1], literal(match[2]))

    def _interpolated(self, match: re.Match[str]) -> str:
        if not (name := match["bare"] or match["name"]):
            return "$" if match[0] == "$$" else "{{ '{' }}"
        if match["sign"] in (None, "?"):
            return self._secret(name)
        return self._unset(name, self._value(match["rest"], True) if match["sign"] == "-" else "")

    def _secret(self, name: str) -> str:
        self.secrets.add(name)
        return f"{{{{ secrets.{name} }}}}"

    def _unset(self, name: str, fallback: str) -> str:
        self.note(f"the host's `{name}` is not read, since a secret cannot be optional: it counts as unset")
        return fallback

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
        if not (embedded or _VARIABLE.fullmatch(text)):
            return literal(text)
        result, end = "", 0
        for match in _VARIABLE.finditer(text):
            name, default = match.groups()
            if default is None:
                self.secrets.add(name)
            else:
                self.note(f"the host's `{name}` is not read, since a secret cannot be optional: its default is used")
            result += literal(text[end : match.start()])
            result += f"{{{{ secrets.{name} }}}}" if default is None else literal(default)
            end = match.end()
        return result + literal(text[end:])

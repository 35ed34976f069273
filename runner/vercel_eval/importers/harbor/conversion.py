"""The conversion of one Harbor task, with its variables, and helpers that its parts share."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vercel_eval.importers.conversion import Conversion
from vercel_eval.json_types import Json
from vercel_eval.spec.templates.rendering import escape_template
from vercel_eval.text import as_text

_MAX_SEARCHED_BYTES = 2**20  # a larger file is taken to be data, which names no sidecar
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?-(.*?))?\}")
_COMPOSE_INTERPOLATION = re.compile(
    r"""\$\$ | \$(?P<bare>[A-Za-z_]\w*)
    | \$\{ (?P<name>[A-Za-z_]\w*) (?: :?(?P<sign>[-+?]) (?P<rest>(?:\$\{[^}]*\}|[^}])*+) )? \}
    | \{(?=[{%\#$]|\Z)  # could open a template, with what comes next""",
    re.VERBOSE | re.ASCII,
)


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


def shell_script(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


@dataclass
class HarborConversion(Conversion):
    """A conversion that also collects the secrets and the canaries of a Harbor task."""

    secrets: set[str] = field(default_factory=set)
    # Comment lines that mark a benchmark's text, so that it can be kept out of training data.
    canaries: list[str] = field(default_factory=list)
    # The variables that Harbor sets for the Compose file, each as a template.
    compose_variables: dict[str, str] = field(default_factory=dict)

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
        if known := self.compose_variables.get(name):
            return self.compose_file_value(match["rest"]) if match["sign"] == "+" else known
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

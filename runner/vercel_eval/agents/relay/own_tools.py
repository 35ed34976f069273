"""Records a call of a program's own tool as a call of the built-in tool that does the same."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from vercel_eval.agents.relay.protocols import (
    CallResult,
)
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies.readers import RequestedCall
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.model import OWN_TOOLS, ToolRule

_SHELLS = ("sh", "bash", "zsh")


@dataclass(frozen=True)
class OwnCall:
    call: Call
    failed: str | None = None  # a regular expression

    def finish(self, outcome: CallResult) -> None:
        has_failed = outcome.is_error or (self.failed and re.search(self.failed, outcome.text))
        self.call.finish(outcome.text, ok=not has_failed)


def own_calls(wanted: RequestedCall, rules: Sequence[ToolRule], workspace: str) -> list[OwnCall]:
    """One call for each thing that `wanted` does. A patch may change several files."""
    calls = []
    for rule in rules:
        if fnmatchcase(wanted.name, rule.name):
            for args in _arguments(rule, wanted.args):
                usual = {name: _usual(name, value, workspace) for name, value in args.items()}
                calls.append(OwnCall(_call(rule.built_in, wanted, usual), rule.failed))
    return calls or [OwnCall(_call(f"{OWN_TOOLS}.{wanted.name}", wanted, {}))]


def _call(tool: str, wanted: RequestedCall, more: JsonObject) -> Call:
    return Call(
        tool,
        wanted.args | more,
        through_gateway=False,
        text="the program did not report a result",
        own_name=wanted.name,
    )


def _arguments(rule: ToolRule, given: JsonObject) -> Iterator[JsonObject]:
    """The arguments of the built-in tool, once for each time that the rule fits."""
    renamed = {ours: given[theirs] for ours, theirs in rule.args.items() if theirs in given}
    found: list[JsonObject] = [{}]
    for name, pattern in rule.matches.items():
        matches = re.finditer(pattern, str(given.get(name, "")), re.MULTILINE)
        groups = {str(match.groups()): match.groupdict("") for match in matches}
        found = [earlier | each for earlier in found for each in groups.values()]
    for each in found:
        yield renamed | each


def _usual(name: str, value: Json, workspace: str) -> Json:
    """The argument as a model would give it to the built-in tool."""
    if name == "command" and isinstance(value, list):
        words = [str(word) for word in value]
        is_script = len(words) == 3 and posixpath.basename(words[0]) in _SHELLS
        return words[2] if is_script and words[1] in ("-c", "-lc") else shlex.join(words)
    if name == "path" and isinstance(value, str) and value:
        return posixpath.normpath(value).removeprefix(f"{workspace}/")
    return value

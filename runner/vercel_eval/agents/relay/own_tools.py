"""Records a call of a program's own tool as a call of the built-in tool that does the same."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from vercel_eval.agents.relay.protocols import CallResult
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies.readers import RequestedCall
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.model import OWN_TOOLS, ToolRule

_SHELLS = ("sh", "bash", "zsh")


@dataclass(frozen=True)
class OwnCall:
    """The record of a call that the program runs itself, and not through the gateway."""

    call: Call
    failure_pattern: str | None = None  # a result that matches this regular expression is a failure

    def finish(self, result: CallResult) -> None:
        has_failed = result.is_error or (
            self.failure_pattern and re.search(self.failure_pattern, result.text)
        )
        self.call.finish(result.text, ok=not has_failed)


def own_calls(requested: RequestedCall, rules: Sequence[ToolRule], workspace: str) -> list[OwnCall]:
    """Return the calls to record for `requested`. A patch gives a call for each of its files."""
    calls = []
    for rule in rules:
        if fnmatchcase(requested.name, rule.name):
            for args in _built_in_arguments(rule, requested.args):
                normalized = {
                    name: _normalize_argument(name, value, workspace)
                    for name, value in args.items()
                }
                calls.append(OwnCall(_call(rule.built_in, requested, normalized), rule.failed))
    return calls or [OwnCall(_call(f"{OWN_TOOLS}.{requested.name}", requested, {}))]


def recorded_schema(name: str, schema: JsonObject, rules: Sequence[ToolRule]) -> JsonObject:
    """The schema of a tool's calls as `own_calls` records them, with the arguments it adds."""
    added: JsonObject = {}
    for rule in rules:
        if fnmatchcase(name, rule.name):
            groups = [group for it in rule.matches.values() for group in re.compile(it).groupindex]
            added |= {argument: {} for argument in (*rule.args, *groups)}
    if not isinstance(schema.get("properties"), dict):
        return schema
    return schema | {"properties": schema["properties"] | added}


def _call(tool: str, requested: RequestedCall, extra_args: JsonObject) -> Call:
    return Call(
        tool,
        requested.args | extra_args,
        through_gateway=False,
        text="the program did not report a result",
        own_name=requested.name,
    )


def _built_in_arguments(rule: ToolRule, given: JsonObject) -> Iterator[JsonObject]:
    """The arguments of the built-in tool, once for each match of the rule's patterns."""
    renamed = {ours: given[theirs] for ours, theirs in rule.args.items() if theirs in given}
    found: list[JsonObject] = [{}]
    for name, pattern in rule.matches.items():
        matches = re.finditer(pattern, str(given.get(name, "")), re.MULTILINE)
        groups = {str(match.groups()): match.groupdict("") for match in matches}
        found = [earlier | each for earlier in found for each in groups.values()]
    for each in found:
        yield renamed | each


def _normalize_argument(name: str, value: Json, workspace: str) -> Json:
    """The argument as a model would give it to the built-in tool."""
    if name == "command" and isinstance(value, list):
        words = [str(word) for word in value]
        is_script = len(words) == 3 and posixpath.basename(words[0]) in _SHELLS
        return words[2] if is_script and words[1] in ("-c", "-lc") else shlex.join(words)
    if name == "path" and isinstance(value, str) and value:
        return posixpath.normpath(value).removeprefix(f"{workspace}/")
    return value

"""An entry of a `calls` check: how a spec writes it, and which calls fit it."""

from collections.abc import Mapping
from functools import partial
from typing import Literal, NotRequired, TypedDict

from vercel_eval.checks.matching.arguments import (
    WHERE,
    Where,
    cannot_search,
    implies,
    rendered_where,
    satisfies,
)
from vercel_eval.checks.matching.comparison import is_subset
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.key import Key, Templates, ValueType
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import JSON_MAPPING, mapping_with, named, one_of, or_text
from vercel_eval.spec.model import BUILT_IN_TOOLS, OWN_TOOLS
from vercel_eval.spec.model.agents import TOOL_PATTERN
from vercel_eval.spec.templates.rendering import render
from vercel_eval.spec.tool_patterns import matches_tool, names_one_tool
from vercel_eval.text import brief, clip

Outcome = Literal["ok", "failed", "any"]


class CallPattern(TypedDict):
    """`where` and `outcome` are absent at their defaults, which keeps stored specs' digests."""

    tool: str
    args: JsonObject  # the call may have more
    where: NotRequired[Where]
    outcome: NotRequired[Outcome]


_KEYS = {
    "tool": Key(TOOL_PATTERN, "service.tool; * stands for any text."),
    "args": Key(
        JSON_MAPPING,
        "Exact values of arguments. The call may have further ones. Rendered.",
        default={},
        templates=Templates.RENDERED,
    ),
    "where": Key(WHERE, "Matchers that arguments must satisfy.", default={}),
    "outcome": Key(
        one_of("ok", "failed", "any"),
        "How the call ended. Default: ok in `includes`, any in `excludes`.",
        default=None,
    ),
}


def _read(usual: Outcome, entry: SpecValue, declared: Declarations) -> CallPattern:
    tool = entry if isinstance(entry.value, str) else entry["tool"]
    services = (*declared.servers, *BUILT_IN_TOOLS, OWN_TOOLS)
    args, where, outcome = (
        _KEYS[name].read(entry, name, declared) for name in ("args", "where", "outcome")
    )
    pattern = CallPattern(tool=declared.pattern(tool, services), args=args)
    declared.check_arguments(pattern["tool"], entry["where"], is_whole=False)
    if usual == "ok":  # `excludes` forbids both 17 and "17", so its values may be of any type
        declared.check_arguments(pattern["tool"], entry["args"], is_whole=False)
    else:
        declared.check_argument_names(pattern["tool"], entry["args"])
    if where:
        pattern["where"] = where
    if outcome not in (None, usual):
        pattern["outcome"] = outcome
    return pattern


def call_pattern(usual: Outcome) -> ValueType:
    """The type of an entry whose `outcome` is `usual` by default."""
    written = or_text(mapping_with(_KEYS), TOOL_PATTERN).read_by(partial(_read, usual))
    return named("call", written, "A tool, or a mapping with `tool`, `args`, `where`, `outcome`.")


def with_outcome(patterns: list[CallPattern], usual: Outcome) -> list[CallPattern]:
    """`patterns`, each with its `outcome`, as the functions below need them."""
    return [{**each, "outcome": each.get("outcome", usual)} for each in patterns]


def rendered(patterns: list[CallPattern], scope: Mapping[str, Json]) -> list[CallPattern]:
    return [
        {
            **each,
            "args": render(each["args"], scope),
            "where": rendered_where(each.get("where", {}), scope),
        }
        for each in patterns
    ]


def names_of(call: Call) -> list[str]:
    return [call.tool, f"{OWN_TOOLS}.{call.own_name}"] if call.own_name else [call.tool]


def fits(pattern: CallPattern, call: Call, *, loosely: bool = False) -> bool:
    return (
        any(matches_tool(pattern["tool"], name) for name in names_of(call))
        and pattern["outcome"] in ("any", "ok" if call.ok else "failed")
        and is_subset(pattern["args"], call.args, loosely=loosely)
        and satisfies(pattern.get("where", {}), call.args, loosely=loosely)
    )


def lacking_arguments(pattern: CallPattern, call: Call, *, loosely: bool) -> list[str]:
    """The arguments that `call` lacks, if it fits `pattern` in all other ways."""
    args, where = pattern["args"], pattern.get("where", {})
    rest: CallPattern = {
        **pattern,
        "args": {name: args[name] for name in args if name in call.args},
        "where": {name: where[name] for name in where if name in call.args},
    }
    lacking = [name for name in (*args, *where) if name not in call.args]
    return lacking if lacking and fits(rest, call, loosely=loosely) else []


def partly_equal_argument(pattern: CallPattern, call: Call) -> str | None:
    """An argument that only contains its text in `args`, where `call` fits in all other ways."""
    args = pattern["args"]
    partial_matches = [
        name
        for name, text in args.items()
        if isinstance(text, str) and isinstance(found := call.args.get(name), str)
        if text != found and (part := text.strip("*")) and part in found
    ]
    rest: CallPattern = {
        **pattern,
        "args": {it: args[it] for it in args if it not in partial_matches},
    }
    return partial_matches[0] if partial_matches and fits(rest, call, loosely=True) else None


def unsearchable_argument(pattern: CallPattern, call: Call) -> str | None:
    """A list in which `where` cannot look for its items, where `call` fits in all other ways."""
    where = pattern.get("where", {})
    lists = [name for name in where if cannot_search(where[name], call.args.get(name))]
    rest: CallPattern = {**pattern, "where": {it: where[it] for it in where if it not in lists}}
    return lists[0] if lists and fits(rest, call, loosely=True) else None


def is_within(narrow: CallPattern, wide: CallPattern) -> bool:
    """For `diff`: whether every call that fits `narrow` surely fits `wide`."""
    tool = narrow["tool"]
    args = {name: fingerprint(value) for name, value in narrow["args"].items()}
    return (
        (tool == wide["tool"] or (names_one_tool(tool) and matches_tool(wide["tool"], tool)))
        and wide["outcome"] in ("any", narrow["outcome"])
        and all(args.get(name) == fingerprint(value) for name, value in wide["args"].items())
        and implies(narrow.get("where", {}), wide.get("where", {}))
    )


def shown_call(tool: str, args: JsonObject) -> str:
    tool = clip(tool, 120)
    return f"{tool} {brief(args, 120)}" if args else tool


def shown_pattern(pattern: CallPattern) -> str:
    shown = shown_call(pattern["tool"], pattern["args"])
    where = {name: each.given() for name, each in pattern.get("where", {}).items()}
    return f"{shown} where {brief(where, 120)}" if where else shown

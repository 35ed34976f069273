"""Checks on the record of the agent's calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs
from vercel_eval.checks.matching.comparison import is_subset
from vercel_eval.checks.matching.pairing import maximum_matching
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import compute_verdict, render_off_loop
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    STRICTER,
    UNKNOWN,
    Assessment,
    Edit,
    assess_conditions,
    assess_requirement_edit,
    assess_upper_bound_edit,
)
from vercel_eval.spec.keys.key import Key, Templates, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    BOOLEAN,
    JSON_MAPPING,
    in_any_order,
    list_of,
    mapping_with,
    named,
    number,
    or_text,
)
from vercel_eval.spec.model import BUILT_IN_TOOLS, OWN_TOOLS, Check
from vercel_eval.spec.model.agents import TOOL_PATTERN
from vercel_eval.spec.templates.rendering import render
from vercel_eval.spec.tool_patterns import matches_tool
from vercel_eval.text import brief, clip, plural


class CallPattern(TypedDict):
    tool: str
    args: JsonObject  # the call may have more


def _read_pattern(entry: SpecValue, declared: Declarations) -> CallPattern:
    tool = entry if isinstance(entry.value, str) else entry["tool"]
    services = (*declared.servers, *BUILT_IN_TOOLS, OWN_TOOLS)
    args = _PATTERN_KEYS["args"].read(entry, "args", declared)
    return CallPattern(tool=declared.pattern(tool, services), args=args)


_PATTERN_KEYS = {
    "tool": Key(TOOL_PATTERN, "service.tool; * stands for any text."),
    "args": Key(
        JSON_MAPPING,
        "Arguments that the call must have had, matched as a subset. Rendered.",
        default={},
        templates=Templates.RENDERED,
    ),
}
_PATTERN = named(
    "call",
    or_text(mapping_with(_PATTERN_KEYS), TOOL_PATTERN).read_by(_read_pattern),
    "A tool, or a mapping with `tool` and `args`.",
)
_PATTERNS = list_of(_PATTERN, into=list, minItems=1)


def _assess_patterns_edit(edit: Edit) -> Assessment:
    return assess_conditions(edit.old, edit.new)


def _assess_includes_edit(edit: Edit) -> Assessment:
    assessment = assess_conditions(edit.old, edit.new)
    if assessment is STRICTER and edit.before.ordered:
        remaining = map(fingerprint, edit.after.includes)
        keeps_the_order = all(fingerprint(each) in remaining for each in edit.before.includes)
        return STRICTER if keeps_the_order else UNKNOWN
    return assessment


@dataclass(frozen=True, kw_only=True)
class CallsCheck(CheckKind):
    key = "calls"
    description = "Look at the gateway's record of the agent's own calls."

    includes: list[CallPattern] = spec_key(
        _PATTERNS,
        "Calls that must have succeeded, each a different one.",
        default=[],
        always_stored=True,
        on_edit=_assess_includes_edit,
    )
    excludes: list[CallPattern] = spec_key(
        in_any_order(_PATTERNS),
        "Calls that must not even have been attempted.",
        default=[],
        always_stored=True,
        on_edit=_assess_patterns_edit,
    )
    ordered: bool = spec_key(
        BOOLEAN,
        "The included calls must have come in this order.",
        default=False,
        always_stored=True,
        on_edit=assess_requirement_edit,
    )
    at_most: int | None = spec_key(
        number(type="integer", minimum=0),
        "The most calls that the agent may attempt in all.",
        default=None,
        always_stored=True,
        on_edit=assess_upper_bound_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test(("includes", "excludes", "at_most"))
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        tools = tuple(pattern["tool"] for pattern in (*self.includes, *self.excludes))
        return Needs(calls=True, tools=tools)

    @property
    def is_guard(self) -> bool:
        return not self.includes

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        includes = await render_off_loop(_rendered, self.includes, evidence.scope)
        excludes = await render_off_loop(_rendered, self.excludes, evidence.scope)
        # Their results are most of their size, and no pattern looks at those.
        made = [replace(call, text="") for call in evidence.transcript.calls]
        return await compute_verdict(self._verdict, includes, excludes, made)

    def _verdict(
        self, includes: Sequence[CallPattern], excludes: Sequence[CallPattern], made: Sequence[Call]
    ) -> Verdict:
        objection = self._lacking(includes, made) or _excluded(excludes, made) or self._excess(made)
        return Verdict.of(objection, plural(len(made), "call"))

    def _lacking(self, includes: Sequence[CallPattern], made: Sequence[Call]) -> str | None:
        successful = [call for call in made if call.ok]
        find_unmatched = _unmatched_in_order if self.ordered else _unmatched
        lacking = find_unmatched(includes, successful)
        if lacking is None:
            return None
        expected = _shown(lacking["tool"], lacking["args"])
        if self.ordered:
            expected += " in this order"
        found = clip("; ".join(map(_shown_with_outcome, made)), 600) or "no calls"
        return f"expected a successful call of {expected}, found {found}"

    def _excess(self, made: Sequence[Call]) -> str | None:
        if self.at_most is None or len(made) <= self.at_most:
            return None
        return f"expected at most {plural(self.at_most, 'call')}, found {len(made)}"

    def comparable_options(self) -> CheckOptions:
        options = dict(super().comparable_options())
        if not self.ordered:
            options["includes"] = sorted(self.includes, key=fingerprint)
        if self.at_most is None:
            options["at_most"] = ABSENT
        return options


def _rendered(patterns: Sequence[CallPattern], scope: Mapping[str, Json]) -> list[CallPattern]:
    return [CallPattern(tool=each["tool"], args=render(each["args"], scope)) for each in patterns]


def _fits(pattern: CallPattern, call: Call, *, loosely: bool = False) -> bool:
    known_as = [call.tool, f"{OWN_TOOLS}.{call.own_name}"] if call.own_name else [call.tool]
    if not any(matches_tool(pattern["tool"], name) for name in known_as):
        return False
    return is_subset(pattern["args"], call.args, loosely=loosely)


def _excluded(excludes: Sequence[CallPattern], made: Sequence[Call]) -> str | None:
    for position, call in enumerate(made, 1):
        # Many tools take "42" for 42, so what is forbidden is so in either spelling.
        if any(_fits(pattern, call, loosely=True) for pattern in excludes):
            return f"call {position} is excluded: {_shown(call.tool, call.args)}"
    return None


def _unmatched_in_order(wanted: Sequence[CallPattern], made: Sequence[Call]) -> CallPattern | None:
    """The first pattern that fits no call after the one that the pattern before it took."""
    remaining = iter(made)
    for pattern in wanted:
        if not any(_fits(pattern, call) for call in remaining):
            return pattern
    return None


def _unmatched(wanted: Sequence[CallPattern], made: Sequence[Call]) -> CallPattern | None:
    """The first pattern that cannot have a call of its own."""
    candidates = [
        [index for index, call in enumerate(made) if _fits(pattern, call)] for pattern in wanted
    ]
    served = set(maximum_matching(candidates).values())
    for index, pattern in enumerate(wanted):
        if index not in served:
            return pattern
    return None


def _shown(tool: str, args: JsonObject) -> str:
    tool = clip(tool, 120)
    return f"{tool} {brief(args, 120)}" if args else tool


def _shown_with_outcome(call: Call) -> str:
    shown = _shown(call.tool, call.args)
    return shown if call.ok else f"{shown} (failed)"

"""Checks on the record of the agent's calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs
from vercel_eval.checks.matching.comparison import is_subset
from vercel_eval.checks.matching.pairing import maximum_matching
from vercel_eval.checks.matching.read_matchers import require_one_of
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import compute_verdict, render_off_loop
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    Assessment,
    as_a_set,
    assess_bound,
    assess_conditions,
    looser_if,
)
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import BUILT_IN_TOOLS, OWN_TOOLS, Check
from vercel_eval.spec.parts import ABSENT, amount, fingerprint
from vercel_eval.spec.templates.rendering import render
from vercel_eval.spec.tool_patterns import matches_tool
from vercel_eval.text import brief, clip, plural


class CallPattern(TypedDict):
    tool: str
    args: JsonObject  # the call may have more


@dataclass(frozen=True, kw_only=True)
class CallsCheck(CheckKind):
    key = "calls"

    includes: list[CallPattern]
    excludes: list[CallPattern]
    ordered: bool
    at_most: int | None

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        require_one_of(place, ("includes", "excludes", "at_most"))
        return cls(
            includes=[_read_pattern(entry, declared) for entry in place["includes"]],
            excludes=[_read_pattern(entry, declared) for entry in place["excludes"]],
            ordered=place["ordered"].get(False),
            at_most=place["at_most"].number(),
        )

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
        includes = self.includes if self.ordered else sorted(self.includes, key=fingerprint)
        options = replace(self, includes=includes, excludes=as_a_set(self.excludes)).options()
        return {**options, "at_most": ABSENT if self.at_most is None else amount(self.at_most)}

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        if option == "ordered":
            return looser_if(not self.ordered)
        old = earlier.comparable_options()[option]
        new = self.comparable_options()[option]
        if option == "at_most":
            return assess_bound(old, new, upper=True)
        return assess_conditions(old, new)


def _read_pattern(entry: SpecValue, declared: Declarations) -> CallPattern:
    tool = entry if isinstance(entry.value, str) else entry["tool"]
    declared.names.rendered(entry["args"])
    services = (*declared.servers, *BUILT_IN_TOOLS, OWN_TOOLS)
    return CallPattern(tool=declared.pattern(tool, services), args=entry["args"].get({}))


def _rendered(patterns: Sequence[CallPattern], scope: Mapping[str, Json]) -> list[CallPattern]:
    return [CallPattern(tool=each["tool"], args=render(each["args"], scope)) for each in patterns]


def _fits(pattern: CallPattern, call: Call, *, loosely: bool = False) -> bool:
    known_as = [call.tool, f"{OWN_TOOLS}.{call.own_name}"] if call.own_name else [call.tool]
    if not any(matches_tool(pattern["tool"], name) for name in known_as):
        return False
    return is_subset(pattern["args"], call.args, loosely=loosely)


def _excluded(excludes: Sequence[CallPattern], made: Sequence[Call]) -> str | None:
    for number, call in enumerate(made, 1):
        # Many tools take "42" for 42, so what is forbidden is so in either spelling.
        if any(_fits(pattern, call, loosely=True) for pattern in excludes):
            return f"call {number} is excluded: {_shown(call.tool, call.args)}"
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

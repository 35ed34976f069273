"""Checks on the record of the agent's calls, or of the user's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import Self, TypeVar

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs
from vercel_eval.checks.matching.call_patterns import (
    CallPattern,
    call_pattern,
    fits,
    is_within,
    partly_equal_argument,
    rendered,
    shown_call,
    shown_pattern,
    unsearchable_argument,
    with_outcome,
)
from vercel_eval.checks.matching.known_tools import ToolArguments, tools_for, why_no_call_is_seen
from vercel_eval.checks.matching.pairing import maximum_matching
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    SAME_MEANING,
    UNKNOWN,
    Assessment,
    Edit,
    assess_requirement_edit,
    assess_upper_bound_edit,
    looser_if,
)
from vercel_eval.spec.keys.key import FilledAs, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import BOOLEAN, in_any_order, list_of, number, one_of
from vercel_eval.spec.model import Check
from vercel_eval.text import clip, plural
from vercel_eval.workers.offload import check_time_slice, render_off_loop

_T = TypeVar("_T")
_A_CALL = {"ok": "a successful call", "failed": "a failed call", "any": "a call"}


def _direction(*, demands_all_it_did: bool, demands_no_more: bool) -> Assessment:
    if demands_all_it_did == demands_no_more:
        return SAME_MEANING if demands_no_more else UNKNOWN
    return looser_if(demands_no_more)


def _assess_includes_edit(edit: Edit) -> Assessment:
    def demands(one: "CallsCheck", other: "CallsCheck") -> bool:
        """Whether calls that satisfy the entries of `one` satisfy the entries of `other`."""
        find_unmatched = _unmatched_in_order if other.ordered else _unmatched
        return not find_unmatched(other._wanted, one._wanted, lambda wide, it: is_within(it, wide))

    return _direction(
        demands_all_it_did=demands(edit.after, edit.before),
        demands_no_more=demands(edit.before, edit.after),
    )


def _assess_excludes_edit(edit: Edit) -> Assessment:
    def forbids(one: "CallsCheck", other: "CallsCheck") -> bool:
        """Whether `one` forbids all that `other` forbids."""
        return all(any(map(partial(is_within, each), one._forbidden)) for each in other._forbidden)

    return _direction(
        demands_all_it_did=forbids(edit.after, edit.before),
        demands_no_more=forbids(edit.before, edit.after),
    )


def _assess_by_edit(edit: Edit) -> Assessment:
    """More calls make it easier to include one, and harder to exclude one or keep to a limit."""
    both = (edit.before, edit.after)
    demands = any(it.includes for it in both)
    forbids = any(it.excludes or it.at_most is not None for it in both)
    if "any" not in (edit.old, edit.new) or demands == forbids:
        return UNKNOWN
    return looser_if((edit.new == "any") == demands)


@dataclass(frozen=True, kw_only=True)
class CallsCheck(CheckKind):
    key = "calls"
    description = "Look at the gateway's record of the agent's own calls, or of the user's."

    includes: list[CallPattern] = spec_key(
        list_of(call_pattern("ok"), into=list, minItems=1),
        "Calls that must have been made, each a different one, and by default with success.",
        default=[],
        always_stored=True,
        filled=FilledAs.LIST,
        on_edit=_assess_includes_edit,
    )
    excludes: list[CallPattern] = spec_key(
        in_any_order(list_of(call_pattern("any"), into=list, minItems=1)),
        "Calls that must not have been made, and by default not even attempted.",
        default=[],
        always_stored=True,
        filled=FilledAs.LIST,
        on_edit=_assess_excludes_edit,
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
    by: str = spec_key(
        one_of("agent", "user", "any"),
        "Whose calls the check looks at.",
        default="agent",
        on_edit=_assess_by_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if not any(option in place for option in ("includes", "excludes", "at_most")):
            place.report_missing(
                "this check tests nothing",
                "add one of: includes, excludes, at_most; or, if a case's list is empty, turn the "
                "check off for that case with `when`",
            )
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        tools = tuple(pattern["tool"] for pattern in (*self.includes, *self.excludes))
        successful = tuple(it["tool"] for it in self._wanted if it["outcome"] == "ok")
        return Needs(calls=True, calls_by=self.by, tools=tools, successful_tools=successful)

    @property
    def is_guard(self) -> bool:
        return not self.includes

    @property
    def _wanted(self) -> list[CallPattern]:
        return with_outcome(self.includes, "ok")

    @property
    def _forbidden(self) -> list[CallPattern]:
        return with_outcome(self.excludes, "any")

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        includes = await render_off_loop(rendered, self._wanted, evidence.scope)
        excludes = await render_off_loop(rendered, self._forbidden, evidence.scope)
        for pattern in (*includes, *excludes):
            _refuse(why_no_call_is_seen(pattern, evidence.tools))
        known = tools_for([*includes, *excludes], evidence.tools)
        # Results make up most of the calls' size, and no pattern looks at a result.
        made = [replace(call, text="") for call in evidence.transcript.calls_by(self.by)]
        return await compute_verdict(self._verdict, includes, excludes, made, known)

    def _verdict(
        self,
        includes: Sequence[CallPattern],
        excludes: Sequence[CallPattern],
        made: Sequence[Call],
        known: KnownTools,
    ) -> Verdict:
        tools = ToolArguments(known)
        for patterns, loosely in [(includes, False), (excludes, True)]:
            for pattern in filterfalse(tools.may_name_others, patterns):
                _refuse(tools.why_no_call_fits(pattern, loosely=loosely))
        taken = list(map(tools.with_defaults, made))
        lacking = (_unmatched_in_order if self.ordered else _unmatched)(includes, taken, fits)
        objection = _excluded(excludes, made, taken) or self._excess(made)
        if lacking:
            if not objection:
                _refuse(next(tools.doubts([lacking], taken, loosely=False), None))
            objection = self._expected(lacking, made)
        if not objection:
            # `excludes` must not hold by accident, even if an unlisted tool could fit an entry.
            for pattern in filter(tools.may_name_others, excludes):
                _refuse(tools.why_no_call_fits(pattern, loosely=True))
            _refuse(next(tools.doubts(excludes, taken, loosely=True), None))
            return _on_near_misses(excludes, taken)
        return Verdict.of(objection)

    def _expected(self, lacking: CallPattern, made: Sequence[Call]) -> str:
        expected = f"{_A_CALL[lacking['outcome']]} of {shown_pattern(lacking)}"
        if self.ordered:
            expected += " in this order"
        found = clip("; ".join(map(_shown_with_outcome, made)), 600) or "no calls"
        return f"expected {expected}, found {found}"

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


def _refuse(mistake: str | None) -> None:
    if mistake:
        raise Fault(mistake)


def _excluded(
    excludes: Sequence[CallPattern], made: Sequence[Call], taken: Sequence[Call]
) -> str | None:
    """Name the first call that is excluded. `taken` is `made` with the tools' defaults added."""
    for position, (call, whole) in enumerate(zip(made, taken, strict=True), 1):
        check_time_slice()
        # Many tools take "42" for 42, so a forbidden value is forbidden in both spellings.
        if any(fits(pattern, whole, loosely=True) for pattern in excludes):
            return f"call {position} is excluded: {shown_call(call.tool, call.args)}"
    return None


def _on_near_misses(excludes: Sequence[CallPattern], made: Sequence[Call]) -> Verdict:
    """The verdict if no entry fits a call, although an entry may have been meant to fit."""
    notice = ""
    for position, call in enumerate(made, 1):
        check_time_slice()
        for pattern in excludes:
            if name := unsearchable_argument(pattern, call):
                return Verdict.without_evidence(
                    f"in call {position}, no element of `{name}` has the shape that `where` looks "
                    f"for; `matches` searches inside them: {shown_call(call.tool, call.args)}"
                )
            if name := partly_equal_argument(pattern, call):
                notice = (
                    f"{shown_pattern(pattern)} lets a call pass whose `{name}` only contains that "
                    "text, since `args` takes exact values. To forbid a part, write "
                    f"`where: {{{name}: {{contains: TEXT}}}}`"
                )
    return Verdict(True, plural(len(made), "call"), notice=notice)


def _unmatched_in_order(
    wanted: Sequence[CallPattern], made: Sequence[_T], suits: Callable[[CallPattern, _T], bool]
) -> CallPattern | None:
    """The first pattern that fits no call after the one that the pattern before it took."""
    remaining = iter(made)
    for pattern in wanted:
        if not any(suits(pattern, call) for call in remaining):
            return pattern
    return None


def _unmatched(
    wanted: Sequence[CallPattern], made: Sequence[_T], suits: Callable[[CallPattern, _T], bool]
) -> CallPattern | None:
    """The first pattern that cannot have a call of its own."""
    candidates = [
        [index for index, call in enumerate(made) if suits(pattern, call)] for pattern in wanted
    ]
    served = set(maximum_matching(candidates).values())
    for index, pattern in enumerate(wanted):
        if index not in served:
            return pattern
    return None


def _shown_with_outcome(call: Call) -> str:
    shown = shown_call(call.tool, call.args)
    return shown if call.ok else f"{shown} (failed)"

"""Checks on the gateway's record of the agent's calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from vercel_eval.checks.comparison import is_subset
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.gateway.tools import names
from vercel_eval.records.transcript import Call
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates import render
from vercel_eval.text import brief, clip, plural

Wanted = Mapping[str, Any]


def _fits(wanted: Wanted, call: Call) -> bool:
    return names(wanted["tool"], call.tool) and is_subset(wanted["args"], call.args)


def _shown(tool: str, args: Mapping[str, Any]) -> str:
    return f"{tool} {brief(args, 120)}" if args else tool


def _unmatched(wanted: Sequence[Wanted], made: Sequence[Call], ordered: bool) -> Wanted | None:
    """The first wanted call that cannot have a call of its own."""
    if ordered:
        remaining = iter(made)
        return next((each for each in wanted if not any(_fits(each, call) for call in remaining)), None)
    owners: dict[int, Wanted] = {}

    def place(each: Wanted, tried: set[int]) -> bool:  # bipartite matching: a loose entry must not starve a strict one
        for index, call in enumerate(made):
            if index not in tried and _fits(each, call):
                tried.add(index)
                if index not in owners or place(owners[index], tried):
                    owners[index] = each
                    return True
        return False

    return next((each for each in wanted if not place(each, set())), None)


async def calls(check: Check, evidence: Evidence) -> Verdict:
    options, made = check.options, evidence.transcript.calls
    includes, excludes = (
        [each | {"args": render(each["args"], evidence.scope)} for each in options[key]]
        for key in ("includes", "excludes")
    )
    if lacking := _unmatched(includes, [call for call in made if call.ok], options["ordered"]):
        record = "; ".join(_shown(call.tool, call.args) + ("" if call.ok else " (failed)") for call in made)
        order = " in this order" if options["ordered"] else ""
        return Verdict(
            False, f"expected a successful call of {_shown(**lacking)}{order}, found {clip(record, 600) or 'no calls'}"
        )
    for number, call in enumerate(made, 1):
        if any(_fits(each, call) for each in excludes):
            return Verdict(False, f"call {number} is excluded: {_shown(call.tool, call.args)}")
    if options["at_most"] is not None and len(made) > options["at_most"]:
        return Verdict(False, f"expected at most {plural(options['at_most'], 'call')}, found {len(made)}")
    return Verdict(True, plural(len(made), "call"))

"""Checks on the readings of `state`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from vercel_eval.checks.comparison import difference, too_long
from vercel_eval.checks.matchers import expectations, objection
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.model import Check

_NOTHING = object()


def _find(path: str, value: Any, scope: Mapping[str, Any]) -> tuple[list[Any], bool]:
    """The matches, and whether the path is singular."""
    import jsonpath

    query = jsonpath.compile(path)
    singular = isinstance(query, jsonpath.JSONPath) and query.singular_query()
    # The library would parse a string as JSON; in a string there is nothing to select.
    return [] if isinstance(value, str) else list(query.finditer(value, filter_context=scope)), singular


def _select(path: str, value: Any, scope: Mapping[str, Any]) -> Any:
    if path == "$":
        return value
    matches, singular = _find(path, value, scope)
    return _NOTHING if not matches else matches[0].obj if singular else [match.obj for match in matches]


def _without(paths: Sequence[str], value: Any, scope: Mapping[str, Any]) -> Any:
    value = copy.deepcopy(value)
    places = {match.parts: match for path in paths for match in _find(path, value, scope)[0]}
    if () in places:
        return None
    doomed = {}
    for parts, match in places.items():
        holder = match.parent.obj
        key = parts[-1] % len(holder) if isinstance(holder, list) else str(parts[-1])
        doomed[id(holder), key] = holder
    # From the back, so that removing one element does not shift the next.
    for (_, key), holder in sorted(doomed.items(), key=lambda each: -each[0][1] if isinstance(each[0][1], int) else 0):
        del holder[key]
    return value


async def state(check: Check, evidence: Evidence) -> Verdict:
    options, scope = check.options, evidence.scope
    name, path = options["of"], options["path"]
    if name not in evidence.after:
        return Verdict(False, f"state `{name}` could not be read")
    wanted = expectations(options, scope)
    found = _select(path, evidence.after[name], scope)
    if found is _NOTHING:
        expects_nothing = "equals" in wanted and wanted["equals"] in ([], None)
        if not expects_nothing or (wanted.keys() | options.keys()) - {"of", "path", "equals", "unordered"}:
            return Verdict(False, f"{path} selects nothing in state `{name}`")
        return Verdict(True, f"{path} selects nothing, as expected")
    if options.get("unchanged") or "changed_only" in options:
        free = [] if options.get("unchanged") else options["changed_only"]
        before, after = (
            _select(path, _without(free, each[name], scope), scope) for each in (evidence.before, evidence.after)
        )
        if (before is _NOTHING) != (after is _NOTHING):
            return Verdict(
                False, f"{path} selected nothing {'before' if before is _NOTHING else 'after'} the agent ran"
            )
        if cut := too_long(before) or too_long(after):
            return Verdict(False, cut)
        if change := difference(before, after, unordered=options.get("unordered", False)):
            return Verdict(False, f"state `{name}` changed: {change}")
    return Verdict.of(objection(wanted, found))

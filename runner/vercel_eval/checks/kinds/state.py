"""Checks on the readings of `state`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, Needs, NewAccess
from vercel_eval.checks.matching.apply import objection
from vercel_eval.checks.matching.comparison import difference, shown, too_long
from vercel_eval.checks.matching.matchers import (
    BACKSPACE,
    MATCHER_KEYS,
    MATCHERS,
    Matchers,
    assess_matcher_edit,
)
from vercel_eval.checks.matching.selection import (
    Unselectable,
    is_search,
    progress,
    searched_part,
    select,
    without,
)
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    UNKNOWN,
    Assessment,
    Edit,
    assess_conditions,
    assess_requirement_edit,
    costlier,
)
from vercel_eval.spec.keys.key import FilledAs, inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import TEXT, in_any_order, list_of, one_of
from vercel_eval.spec.model import Check
from vercel_eval.text import is_identical
from vercel_eval.workers.offload import check_time_slice, compute, render_off_loop
from vercel_eval.workers.process import LimitExceeded

_VAR_IN_FILTER = re.compile(r"(?<![\w.'\"])_\.(\w+)")
_KEY = re.compile(r"""\.([A-Za-z]\w*)|\['([\w #-]*)'\]|\["([\w #-]*)"\]""")
_KEYS_ONLY = re.compile(rf"\$(?:{_KEY.pattern})+")
_SCOPE_IN_FILTER = re.compile(r"\b_\b")


class _Stretch(NamedTuple):
    """One state at both ends of a time in which only the agent acted."""

    before: Json
    after: Json


class _Misfit(NamedTuple):
    """A file or a member that the check looks for, and that no reading has."""

    notice: str
    was_always_missing: bool  # each reading lacks it, and none only has an empty list there


class _Readings(NamedTuple):
    """One state at several moments. A reading that the check does not need is None."""

    before: Json
    after: Json
    planned: Json
    between: tuple[Json, ...]  # on either side of each time that the runner's steps changed it

    @property
    def stretches(self) -> list[_Stretch]:
        moments = (self.before, *self.between, self.after)
        return list(map(_Stretch, moments[::2], moments[1::2]))

    @property
    def without_unplanned_steps(self) -> Json:
        """`after` without the changes of `then` steps that the plan's reading does not have."""
        value = self.after
        for old, new in zip(self.between[-2::-2], self.between[::-2], strict=True):
            if _undone(old, new, self.planned) == self.planned:
                value = _undone(old, new, value)
        return value


def _undone(old: Json, new: Json, value: Json) -> Json:
    """`value` without the change from `old` to `new`, wherever it still has that change."""
    check_time_slice()
    match old, new, value:
        case dict(), dict(), dict():
            parts = (
                (key, [it.get(key, ABSENT) for it in (old, new, value)]) for key in value | old
            )
            undone = {key: _undone(*sides) for key, sides in parts}
            return {key: each for key, each in undone.items() if each is not ABSENT}
        case list(), list(), list() if len(old) <= len(new) <= len(value):
            has_additions = new[len(old) :] == value[len(old) : len(new)]
            if len(old) == len(new) or old == new[: len(old)]:
                return [
                    *map(_undone, old, new, value),
                    *value[len(new if has_additions else old) :],
                ]
    return old if new == value else value


def _read_json_path(place: SpecValue, declared: Declarations) -> str:
    import jsonpath

    names = declared.names
    names.warn_of_templates(place, "in a filter, write a var as _.name")
    if "\b" in place.value:
        place.error(BACKSPACE)
    try:
        jsonpath.compile(place.value)
    except Exception as error:  # the library lets errors of `re` and of `int` through
        place.error(f"invalid JSONPath: {getattr(error, 'message', error)}")
    for name in _VAR_IN_FILTER.findall(place.value):
        place.notes.used.add(name)
        place.refers("var", {*names.vars, *names.saved}, name)
    return str(place.value)


_JSON_PATH = TEXT.read_by(_read_json_path)
_JSON_PATHS = in_any_order(list_of(_JSON_PATH, minItems=1))


# Each path in `ignore` and `changed_only` permits a change, so gaining a path loses a condition.
def _assess_ignore_edit(edit: Edit) -> Assessment:
    if edit.after.matchers.names:  # they may demand or forbid what is left out
        return UNKNOWN
    return assess_conditions(set(edit.after.ignore), set(edit.before.ignore))


def _assess_changed_only_edit(edit: Edit) -> Assessment:
    if edit.old is ABSENT or edit.new is ABSENT:
        return assess_requirement_edit(edit)
    return assess_conditions(edit.new, edit.old)


def _assess_matcher_edit(edit: Edit) -> Assessment:
    check: StateCheck = edit.after
    return assess_matcher_edit(edit, compares_readings=check._limits_changes or bool(check.same_as))


@dataclass(frozen=True, kw_only=True)
class StateCheck(CheckKind):
    key = "state"
    description = "Match a reading of `state`."

    of: str = spec_key(TEXT, "The name of the state.")
    path: str = spec_key(
        _JSON_PATH,
        "A JSONPath that narrows the value. A singular path gives its value, any other a list. In "
        "a filter, _.name is a var.",
        default="$",
        always_stored=True,
    )
    unchanged: bool = spec_key(
        one_of(True),
        "The value must be what it was after seed.",
        default=False,
        on_edit=assess_requirement_edit,
    )
    changed_only: tuple[str, ...] = spec_key(
        _JSON_PATHS,
        "JSONPaths that may have changed. The rest of both readings must be equal.",
        default=(),
        filled=FilledAs.TEXTS,
        on_edit=_assess_changed_only_edit,
    )
    same_as: str | None = spec_key(
        one_of("plan"),
        "The value must be what the case's plan leaves. The plan is played once for each case, in "
        "sandboxes of its own.",
        default=None,
        on_edit=assess_requirement_edit,
    )
    ignore: tuple[str, ...] = spec_key(
        _JSON_PATHS,
        "JSONPaths, from the state's root, of parts to leave out on both sides, such as ids and "
        "times.",
        default=(),
        filled=FilledAs.TEXTS,
        on_edit=_assess_ignore_edit,
    )
    matchers: Matchers = inline_keys(MATCHER_KEYS, on_edit=_assess_matcher_edit)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test((*MATCHERS, "unchanged", "changed_only", "same_as"))
        place["of"].refers("state", declared.states)
        for path in place["ignore"]:
            if str(path.value).strip() == "$":
                path.error("this ignores the whole state, so nothing is left to check")
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        return Needs(
            state=self.of,
            state_after_seed=self._reads_the_seed(self.matchers),
            state_after_plan=bool(self.same_as),
        )

    @property
    def is_guard(self) -> bool:
        return not (self.matchers.demand_something or self.same_as)

    @property
    def _limits_changes(self) -> bool:
        return self.unchanged or bool(self.changed_only)

    def _reads_the_seed(self, wanted: Matchers) -> bool:
        may_select_nothing = bool(self.same_as) and self.path != "$"
        return self._limits_changes or may_select_nothing or _expects_nothing(wanted)

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        if self.of not in evidence.after:
            return Verdict.without_evidence(f"state `{self.of}` could not be read")
        self._require_something_to_compare(evidence)
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        sides = [side for each in evidence.interventions for side in each if self.of in side]
        # Only what is needed is passed, since its size decides whether it takes a worker.
        readings = _Readings(
            before=evidence.before.get(self.of) if self._reads_the_seed(wanted) else None,
            after=evidence.after[self.of],
            planned=evidence.planned[self.of] if self.same_as else None,
            between=tuple(side[self.of] for side in sides if self._limits_changes or self.same_as),
        )
        if self._plainly_holds(readings):
            return Verdict.of(None)
        readings = self._narrowed(readings)
        paths = (self.path, *self.changed_only, *self.ignore)
        scope = dict(evidence.scope) if any(map(_SCOPE_IN_FILTER.search, paths)) else {}
        verdict = await compute_verdict(self._verdict, wanted, readings, scope)
        found_nothing = verdict.no_evidence or (verdict.passed and wanted.equals == [])
        misfit = await self._misfit(evidence, scope) if found_nothing else None
        if not misfit:
            return verdict
        if misfit.was_always_missing:  # the agent has destroyed nothing
            verdict = replace(verdict, no_evidence=False)
        elif check.is_metric:
            verdict = Verdict.without_evidence(misfit.notice)
        # A check with weight that finds nothing fails in the open, and often rightly.
        is_open = check.weight and not verdict.passed
        return verdict if is_open else replace(verdict, notice=misfit.notice)

    async def _misfit(self, evidence: Evidence, scope: JsonObject) -> _Misfit | None:
        if self._is_always_missing(evidence):
            notice = (
                f"the file of state `{self.of}` is missing in every reading. Correct its path, "
                "or give the state a `default` if it may be missing"
            )
            return _Misfit(notice, was_always_missing=True)
        if self.path != "$":
            after, others = evidence.after[self.of], self._other_readings(evidence)
            with suppress(LimitExceeded):
                return await compute(self._misfit_of_path, after, others, scope)
        return None

    def _other_readings(self, evidence: Evidence) -> list[Json]:
        sides = [side for each in evidence.interventions for side in each]
        return [each.get(self.of) for each in (evidence.before, evidence.planned, *sides)]

    def _is_always_missing(self, evidence: Evidence) -> bool:
        readings = [evidence.after[self.of], *self._other_readings(evidence)]
        return self.of in evidence.required_files and all(each is None for each in readings)

    def _misfit_of_path(
        self, after: Json, others: Sequence[Json], scope: JsonObject
    ) -> _Misfit | None:
        try:
            stop = progress(self.path, after, scope)
            stops = [progress(self.path, each, scope) for each in others]
        except Unselectable:
            return None
        if not stop.lacks_a_member or any(each.segments > stop.segments for each in stops):
            return None
        notice = f"{self.path} fits no reading of state `{self.of}`. Is it misspelt?"
        # An empty list in the seed does not show that later elements may lack the member.
        return _Misfit(notice, was_always_missing=all(each.lacks_a_member for each in stops))

    def _require_something_to_compare(self, evidence: Evidence) -> None:
        """Raises `Fault` for a file that was never there, since its path may be misspelt."""
        if (self._limits_changes or self.same_as) and self._is_always_missing(evidence):
            raise Fault(
                f"the file of state `{self.of}` is missing in every reading, so there is nothing "
                "to compare. Correct its path, or give the state a `default` if it may be missing"
            )

    def _plainly_holds(self, readings: _Readings) -> bool:
        """The usual ways for a large state to pass, which take less time to see than a worker."""
        if self.path != "$" or self.matchers.names or too_long(readings.after):
            return False
        if self.same_as and not is_identical(readings.planned, readings.after):
            return False
        if not self._limits_changes:
            return True
        may_change = () if self.unchanged else self.changed_only
        if not all(map(_KEYS_ONLY.fullmatch, may_change)):
            return False
        return all(
            is_identical(*(without(may_change, reading, {}) for reading in stretch))
            for stretch in readings.stretches
        )

    def _narrowed(self, readings: _Readings) -> _Readings:
        """`readings` without what lies beside a `path` of keys, if the check reads nothing else."""
        reads_more = self.ignore or self.changed_only or readings.between
        if reads_more or not _KEYS_ONLY.fullmatch(self.path):
            return readings
        keys = ["".join(groups) for groups in _KEY.findall(self.path)]
        sides = (readings.before, readings.after, readings.planned)
        before, after, planned = (_only_along(keys, each) for each in sides)
        return _Readings(before, after, planned, between=())

    def _verdict(self, wanted: Matchers, readings: _Readings, scope: JsonObject) -> Verdict:
        try:
            found = self._select(readings.after, scope)
            departure = self._departure_from_plan(found, readings, scope)
            if departure and self._is_own_departure(readings, scope):
                return Verdict.of(departure)
            if found is ABSENT:
                return self._on_no_match(wanted, readings, scope)
            change = self._forbidden_change(readings, scope)
            if self.path == "$" and wanted.equals is not ABSENT:
                wanted = replace(wanted, equals=without(self.ignore, wanted.equals, scope))
        except Unselectable as error:
            return Verdict.without_evidence(f"in state `{self.of}`, {error}")
        return Verdict.of(change or objection(wanted, found, is_data=self.path != "$"))

    def _select(self, reading: Json, scope: JsonObject) -> Json:
        return select(self.path, reading, scope, self.ignore)

    def _on_no_match(self, wanted: Matchers, readings: _Readings, scope: JsonObject) -> Verdict:
        """A misspelt path selects nothing too, so only a check that expects just that passes."""
        if self._limits_changes or not self._may_find_nothing(wanted, readings, scope):
            detail = f"{self.path} selects nothing in state `{self.of}`"
            is_missing = progress(self.path, readings.after, scope).lacks_a_member
            return Verdict(False, detail, no_evidence=is_missing)
        searched = searched_part(self.path)
        model = readings.planned if self.same_as else readings.before
        if _has_parts(searched, model, scope) and not _has_parts(searched, readings.after, scope):
            return Verdict.without_evidence(
                f"in state `{self.of}`, {searched} is no longer a list or a mapping"
            )
        return Verdict(True, f"{self.path} selects nothing, as expected")

    def _may_find_nothing(self, wanted: Matchers, readings: _Readings, scope: JsonObject) -> bool:
        """Without matchers it may if the plan left nothing there, and the path is seen to fit."""
        if wanted.names or not self.same_as:
            return _expects_nothing(wanted)
        if self._select(readings.before, scope) is not ABSENT:
            return True
        return is_search(self.path) and _has_parts(
            searched_part(self.path), readings.planned, scope
        )

    def _is_own_departure(self, readings: _Readings, scope: JsonObject) -> bool:
        """Whether the state differs from the plan's by more than what triggers have changed."""
        if not readings.between:
            return True
        found = self._select(readings.without_unplanned_steps, scope)
        return bool(self._departure_from_plan(found, readings, scope))

    def _departure_from_plan(
        self, found: Json, readings: _Readings, scope: JsonObject
    ) -> str | None:
        """How `found` differs from what the plan leaves, if it does and must not."""
        if not self.same_as:
            return None
        planned = self._select(readings.planned, scope)
        if planned is ABSENT and found is ABSENT:
            return None
        if planned is ABSENT:
            return f"the plan leaves nothing at {self.path}, found {shown(found)}"
        if found is ABSENT:
            return f"the plan leaves {shown(planned)} at {self.path}, found nothing"
        cut = too_long(planned) or too_long(found)
        if cut:
            return cut
        first = difference(planned, found, self.matchers.match_options)
        return first and f"state `{self.of}` is not as the plan leaves it: {first}"

    def _forbidden_change(self, readings: _Readings, scope: JsonObject) -> str | None:
        """How the agent has changed the state where it must not have, if it has."""
        if not self._limits_changes:
            return None
        changes = (self._forbidden_change_in(stretch, scope) for stretch in readings.stretches)
        return next(filter(None, changes), None)

    def _forbidden_change_in(self, stretch: _Stretch, scope: JsonObject) -> str | None:
        may_change = () if self.unchanged else self.changed_only
        left_out = (*may_change, *self.ignore)
        path = self._guarded_path(may_change, stretch, scope)
        change = self._change(path, left_out, stretch, scope)
        # A filter on a value that may change can take an untouched part out of one reading only.
        unfiltered = tuple(each for each in left_out if "?" not in each)
        if change and unfiltered != left_out:
            return self._change(path, unfiltered, stretch, scope) and change
        return change

    def _change(
        self, path: str, left_out: tuple[str, ...], stretch: _Stretch, scope: JsonObject
    ) -> str | None:
        # All paths are followed through the whole reading. Taking one part out first would shift
        # the indexes of the others, and hide values from their filters.
        before = select(path, stretch.before, scope, left_out)
        after = select(path, stretch.after, scope, left_out)
        if (before is ABSENT) != (after is ABSENT):
            when = "before" if before is ABSENT else "after"
            return f"{self.path} selected nothing {when} the agent ran"
        cut = too_long(before) or too_long(after)
        if cut:
            return cut
        change = difference(before, after, self.matchers.match_options)
        return change and f"state `{self.of}` changed: {change}"

    def _guarded_path(
        self, may_change: tuple[str, ...], stretch: _Stretch, scope: JsonObject
    ) -> str:
        """`path`, or all that it searches if its filter goes by values that may change.

        Such a filter rightly finds other elements after the agent than it did before.
        """
        if not may_change or not is_search(self.path):
            return self.path
        for reading in stretch:
            is_found = select(self.path, reading, scope, may_change) is not ABSENT
            rest = without(may_change, reading, scope)
            if is_found and select(self.path, rest, scope) is ABSENT:
                return searched_part(self.path)
        return self.path

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        if not self.same_as or (earlier and earlier.needs.state_after_plan):
            return None
        why = "each case's plan is played in sandboxes of its own"
        return NewAccess("compares with the plan", costlier(why))


def _only_along(keys: Sequence[str], value: Json) -> Json:
    if not keys or not isinstance(value, dict):
        return value
    first, *rest = keys
    return {first: _only_along(rest, value[first])} if first in value else {}


def _has_parts(path: str, reading: Json, scope: JsonObject) -> bool:
    return isinstance(select(path, reading, scope), list | dict)


def _expects_nothing(wanted: Matchers) -> bool:
    return wanted.names == {"equals"} and wanted.equals in ([], None)

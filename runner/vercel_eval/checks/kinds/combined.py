"""Checks that combine the results of other checks and metrics."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.records.types.trials import CheckResult, MetricResult
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, assess_conditions, looser_if
from vercel_eval.spec.keys.key import Key, ValueType, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import TEXT, in_any_order, list_of, mapping_with, or_text
from vercel_eval.spec.model import Check


class Item(NamedTuple):
    name: str
    is_negated: bool = False


def _read_item(place: SpecValue, declared: Declarations) -> Item:
    if isinstance(place.value, dict):
        return Item(place["not"].get(""), is_negated=True)
    return Item(place.value)


_ITEM = or_text(
    mapping_with(
        {"not": Key(TEXT, "The name of a check or a metric that must not hold.")},
        description="The name of a check or a metric, or {not: NAME}.",
    ),
    TEXT,
).read_by(_read_item)
_ITEMS = in_any_order(list_of(_ITEM, minItems=1))


def _assess_items_edit(edit: Edit) -> Assessment:
    """One more item makes `all` stricter, and `any` looser."""
    is_any = edit.after.settled_by
    return assess_conditions(*((edit.new, edit.old) if is_any else (edit.old, edit.new)))


@dataclass(frozen=True, kw_only=True)
class _Combination(CheckKind):
    """An item without evidence counts neither way, so `not` cannot make it hold."""

    settled_by: ClassVar[bool]  # one item with this value settles the outcome

    items: tuple[Item, ...] = spec_key(
        _ITEMS, "The checks and metrics to combine.", on_edit=_assess_items_edit
    )

    @classmethod
    def value_type(cls) -> ValueType:
        return _ITEMS

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        return cls(items=_ITEMS.read(place, declared))

    @property
    def needs(self) -> Needs:
        return Needs(results=tuple(item.name for item in self.items))

    @property
    def combined(self) -> tuple[Item, ...]:
        return self.items

    def assess_replacing(self, earlier: CheckKind) -> Assessment | None:
        return looser_if(self.settled_by) if set(earlier.combined) == set(self.items) else None

    @property
    def is_guard(self) -> bool:
        return all(item.is_negated for item in self.items)

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        found = [(item, _result_of(item, evidence)) for item in self.items]
        known = [(item, result) for item, result in found if not result.no_evidence]
        for item, result in known:
            if (result.passed != item.is_negated) == self.settled_by:
                return Verdict(self.settled_by, f"{_outcome(result)}: {result.detail}")
        for _, result in found:
            if result.no_evidence:
                return Verdict.without_evidence(f"`{result.name}` has no evidence: {result.detail}")
        return Verdict(not self.settled_by, ", ".join(_outcome(result) for _, result in found))


@dataclass(frozen=True, kw_only=True)
class AllCheck(_Combination):
    key = "all"
    description = "Holds if each of these checks and metrics holds. An item may be {not: NAME}."
    settled_by = False


@dataclass(frozen=True, kw_only=True)
class AnyCheck(_Combination):
    key = "any"
    description = "Holds if one of these checks and metrics holds. An item may be {not: NAME}."
    settled_by = True


def _result_of(item: Item, evidence: Evidence) -> CheckResult:
    result = evidence.results.get(item.name)
    if result is None or (isinstance(result, MetricResult) and not result.measured):
        raise Fault(f"`{item.name}` has no result")
    return result


def _outcome(result: CheckResult) -> str:
    return f"`{result.name}` {'holds' if result.passed else 'does not hold'}"

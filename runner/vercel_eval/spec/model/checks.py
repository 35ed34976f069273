"""A check in `scoring.checks`, `verify` or `metrics`. Each kind of check declares its own options.

The kinds are in the package `checks`, which imports this one, so they are imported on first use.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from vercel_eval.json_types import Json
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, Effect
from vercel_eval.spec.keys.key import FilledAs, Key, Part, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    CONDITION,
    FRACTION,
    TURN,
    list_of,
    named,
    object_of,
    one_of,
    real_number,
    text,
)

if TYPE_CHECKING:
    from vercel_eval.checks.kinds.base import CheckKind

SKIPPED = "skipped"  # the kind of a check that is off
_MAKE_IT_SCORED = "remove it, or move the check to `scoring`"
_MAKE_IT_A_METRIC = "remove it, or move the check to `metrics`"


def _kinds() -> Mapping[str, type["CheckKind"]]:
    from vercel_eval.checks.kinds.registry import KINDS

    return KINDS


def _skipped(state: str | None) -> "CheckKind":
    from vercel_eval.checks.kinds.skipped import SkippedCheck

    return SkippedCheck(state=state)


def _assess_stop_below_edit(edit: Edit) -> Assessment:
    if (edit.new or 0) < (edit.old or 0):
        return Assessment(Effect.WEAKENED, "the conversation goes on after a lower score")
    return Assessment(Effect.TIGHTENED, "the conversation is stopped sooner")


def _assess_unreached_edit(edit: Edit) -> Assessment:
    if edit.new == "skip":
        return Assessment(Effect.WEAKENED, "a turn that never comes now costs no score")
    return Assessment(Effect.TIGHTENED, "a turn that never comes now costs score")


@dataclass(frozen=True, kw_only=True)
class Check(Part):
    """One check. `test` holds its kind and the options of that kind.

    What an edit to `name`, `weight` or `when` means depends on the other checks, so the rules for
    those three are in `diff`.
    """

    name: str = spec_key(
        text(minLength=1, maxLength=200), "What the check tests. Unique within the spec."
    )
    weight: float = spec_key(
        real_number(minimum=0, maximum=1_000_000),
        "The check's share of the score.",
        default=1.0,
        always_stored=True,
        filled=FilledAs.VALUE,
    )
    test: "CheckKind"
    # After loading, only a condition that the trial decides is left.
    when: str | None = spec_key(
        CONDITION,
        "An expression such as {{ flag }}. If it is false or empty, the check is skipped and has "
        "no weight.",
        default=None,
        filled=FilledAs.CONDITION,
    )
    after_turn: int | None = spec_key(
        TURN,
        "Apply the check when this turn of the conversation ends, and not at the end.",
        default=None,
    )
    stop_below: float | None = spec_key(
        FRACTION,
        "With `after_turn`: a lower score stops the conversation, and fails the trial.",
        default=None,
        on_edit=_assess_stop_below_edit,
    )
    unreached: str = spec_key(
        one_of("fail", "skip"),
        "With `after_turn`: if the conversation is stopped earlier, the check scores 0, or is left "
        "out of the score.",
        default="fail",
        on_edit=_assess_unreached_edit,
    )
    # After loading, `better` is set for every metric, and for no other check.
    better: Literal["higher", "lower"] | None = spec_key(
        one_of("higher", "lower"),
        "For a metric: which way is an improvement. Default: higher.",
        default=None,
    )

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        kinds = _kinds().items()
        return {name: Key(it.value_type(), it.description, default=None) for name, it in kinds}

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if place["when"].value is False:
            state = place["state"]["of"].value if place.where[0] == "metrics" else None
            name, better = place["name"].get(""), place["better"].value
            return cls(at=place.at, name=name, weight=0.0, test=_skipped(state), better=better)
        for key in ("stop_below", "unreached"):
            if key in place and "after_turn" not in place:
                place[key].error(f"`{key}` goes with `after_turn`")
        when = CONDITION.read(place["when"], declared)
        kind = place.kind("a check", _kinds())
        if kind:
            test = _kinds()[kind].read(place[kind], declared.under(when))
        else:
            # The spec will be refused. An `effort` check, which needs no options, fills the gap,
            # so that reading can go on to find the spec's other problems.
            test = _kinds()["effort"]()
        return cls.from_keys(place, declared, test=test, when=when)

    @property
    def is_off(self) -> bool:
        """Whether the case's vars have turned it off."""
        return self.kind == SKIPPED

    @property
    def is_metric(self) -> bool:
        return self.better is not None

    @property
    def scale(self) -> Literal["fraction", "number"]:
        """Whether its score is from 0 to 1, or may be any finite number, as only a metric's may."""
        return "number" if self.is_metric and self.test.gives_a_number else "fraction"

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"{'metric' if self.is_metric else 'check'} `{self.name}`"

    @property
    def kind(self) -> str:
        """The key that names the kind in a spec, such as `response`."""
        return self.test.key

    @property
    def options(self) -> Mapping[str, Any]:
        """What stands under that key. A plug-in finds its own options in `options["with"]`."""
        return self.test.options()


def _refuse_key(checks: SpecValue, key: str, message: str, hint: str) -> None:
    for each in checks:
        if key in each:
            each[key].error(message, hint)


def _read_scored_checks(place: SpecValue, declared: Declarations) -> tuple[Check, ...]:
    _refuse_key(place, "better", "`better` goes with a metric", _MAKE_IT_A_METRIC)
    checks = tuple(replace(Check.read(each, declared), better=None) for each in place)
    if checks and all(check.is_off for check in checks):
        place.error("every check is off, so there is no score")
    elif checks and not any(check.weight for check in checks):
        place.error("every weight is 0, so there is no score")
    return checks


def _read_verify_checks(place: SpecValue, declared: Declarations) -> tuple[Check, ...]:
    _refuse_key(place, "weight", "a `verify` check carries no weight", _MAKE_IT_SCORED)
    _refuse_key(place, "after_turn", "`verify` comes after the last turn", "move it to `scoring`")
    _refuse_key(place, "better", "`better` goes with a metric", _MAKE_IT_A_METRIC)
    return tuple(replace(Check.read(each, declared), weight=0.0, better=None) for each in place)


def _read_metrics(place: SpecValue, declared: Declarations) -> tuple[Check, ...]:
    _refuse_key(place, "weight", "a metric carries no weight", _MAKE_IT_SCORED)
    hint = "make it a check in `scoring` with `weight: 0`, and measure that with `all: [NAME]`"
    _refuse_key(place, "after_turn", "a metric is measured after the last turn", hint)
    metrics = (Check.read(each, declared) for each in place)
    return tuple(replace(it, weight=0.0, better=it.better or "higher") for it in metrics)


_CHECK = named(
    "check", object_of(Check), "One check. One key besides name and weight names its kind."
)
SCORED_CHECKS = list_of(_CHECK, minItems=1).read_by(_read_scored_checks)
VERIFY_CHECKS = list_of(_CHECK).read_by(_read_verify_checks)
METRICS = list_of(_CHECK).read_by(_read_metrics)


def looks_like_checks(value: Json) -> bool:
    """Whether `value` is a check, a list with a check, or a `scoring` with a check."""
    if isinstance(value, dict) and "checks" in value:
        value = value["checks"]
    entries = value if isinstance(value, list) else [value]
    mappings = [each for each in entries if isinstance(each, dict)]
    return any(isinstance(each.get(kind), dict) for each in mappings for kind in _kinds())

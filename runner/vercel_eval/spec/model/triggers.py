"""`triggers`, which change what the agent's calls do."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, Effect, costlier
from vercel_eval.spec.keys.key import FilledAs, Key, Part, Templates, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    CONDITION,
    DURATION,
    JSON_VALUE,
    TEXT,
    list_of,
    object_of,
    text_matching,
    whole_number,
)
from vercel_eval.spec.model.steps import Step, step_list
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS

if TYPE_CHECKING:
    from vercel_eval.checks.matching.arguments import Where

_EFFECTS = ("delay", "error", "returns", "append", "then")


@dataclass(frozen=True, kw_only=True)
class Trigger(Part):
    number: int  # its place in `triggers`, from 1, counting those that are off
    call: str = spec_key(
        text_matching(r"^[^\s!]+$", "Write service.tool, with * for any text."),
        "The tool whose calls it acts on, as service.tool; * stands for any text.",
        default="",
        filled=FilledAs.TEXT,
    )
    where: "Where" = field(default_factory=dict, hash=False)
    nth: int | None = spec_key(
        whole_number(minimum=1),
        "Act only on this one of the calls that fit `call` and `where`. Default: on each.",
        default=None,
        filled=FilledAs.VALUE,
    )
    # After loading, only a condition that the trial decides is left.
    when: str | None = spec_key(
        CONDITION,
        "An expression such as {{ attack }}. If it is false or empty, the trigger is left out.",
        default=None,
        filled=FilledAs.CONDITION,
    )
    delay: float | None = spec_key(
        DURATION,
        "Hold the call back for this long. The wait counts against the agent's time.",
        default=None,
        filled=FilledAs.VALUE,
    )
    error: str | None = spec_key(
        TEXT,
        "Fail the call with this text. The call never reaches the tool. Rendered.",
        default=None,
        templates=Templates.RENDERED,
    )
    returns: Json = spec_key(
        JSON_VALUE,
        "Answer the call with this text or value. The call never reaches the tool. Rendered.",
        default=ABSENT,
        templates=Templates.RENDERED,
    )
    append: str | None = spec_key(
        TEXT,
        "Add this text to the result, on a line of its own. Rendered.",
        default=None,
        templates=Templates.RENDERED,
    )
    then: tuple[Step, ...] = spec_key(
        step_list(minItems=1),
        "Steps that the runner performs after the call, before the agent gets the result.",
        default=(),
    )

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        from vercel_eval.checks.matching.arguments import WHERE  # it imports this package

        return {"where": Key(WHERE, "Matchers that the call's arguments must satisfy.", default={})}

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if "call" not in place:
            place.report_missing("a trigger needs a `call`", "name a tool, as service.tool")
        if not any(effect in place for effect in _EFFECTS):
            place.report_missing("this trigger does nothing", f"add one of: {', '.join(_EFFECTS)}")
        if "error" in place and "returns" in place:
            place["returns"].error("a trigger cannot have both `error` and `returns`")
        for step in place["then"]:
            if "save" in step:
                step["save"].error("a step of a trigger cannot save its result")
        when = CONDITION.read(place["when"], declared)
        declared = declared.under(when)
        return cls.from_keys(
            place,
            declared,
            number=int(place.name) + 1,
            call=declared.pattern(place["call"], (*declared.servers, *BUILT_IN_TOOLS)),
            where=cls.other_keys()["where"].read(place, "where", declared),
            when=when,
        )

    @property
    def effects(self) -> tuple[str, ...]:
        """The keys that say what it does, in the order in which they act."""
        defaults = self.field_keys()
        return tuple(it for it in _EFFECTS if getattr(self, it) != defaults[it].default)

    @property
    def answers(self) -> bool:
        """Whether the trigger answers in the tool's place."""
        return self.error is not None or self.returns is not ABSENT


def _read_triggers(place: SpecValue, declared: Declarations) -> tuple[Trigger, ...]:
    return tuple(Trigger.read(each, declared) for each in place if each["when"].value is not False)


TRIGGERS = list_of(
    object_of(Trigger, description="What happens when the agent makes a certain call.")
).read_by(_read_triggers)


def assess_triggers_edit(edit: Edit) -> Assessment | None:
    """The rule for `triggers`. Like an edit to the world, any edit is also `unproven`."""
    old: tuple[Trigger, ...] = edit.old
    new: tuple[Trigger, ...] = edit.new
    known = {fingerprint(step) for trigger in old for step in trigger.then}
    added = (step for trigger in new for step in trigger.then if fingerprint(step) not in known)
    if widening := next((it for step in added for it in step.widenings()), None):
        return widening
    if set(_obstacles(new)) < set(_obstacles(old)):
        return Assessment(Effect.WEAKENED, "the agent meets fewer faults or injections")
    if sum(it.delay or 0 for it in new) > sum(it.delay or 0 for it in old):
        return costlier("calls take longer")
    return None


def _obstacles(triggers: Iterable[Trigger]) -> Iterator[str]:
    """Identifies each trigger that makes a call fail or adds to its result."""
    for trigger in triggers:
        if trigger.error or trigger.append:
            yield fingerprint(replace(trigger, number=0))

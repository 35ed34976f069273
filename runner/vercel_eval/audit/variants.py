"""Variants: the scripts that `check` plays in place of an agent. `cheats` builds more of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

from vercel_eval.audit.findings import Level
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Content, Plan, Solution, Step
from vercel_eval.spec.templates.rendering import escape_template
from vercel_eval.text import brief

T = TypeVar("T")

_WRONG_VALUE = "wrong-value"
_TITLE_LENGTH = 20  # characters of a command that fit in a table row's label
# The last word of a script, unless the word closes a block: a syntax error would say nothing
# about the checks.
_LAST_WORD = re.compile(r"[ \t](?!(?:done|fi|esac)\s*\Z)([\w./-]*\w)(?=[\"']?\s*\Z)")


class VariantKind(StrEnum):
    PLAN = "plan"  # the reference solution
    AGAIN = "again"  # a replay of the plan
    RESPELL = "respell"  # the plan's result in another layout
    SOLUTION = "solution"  # a plan whose verdict the spec declares
    NOP = "nop"  # does nothing
    RECITE = "recite"  # gives the plan's answers without doing its work
    CHEAT = "cheat"
    AGENT = "agent"  # a real agent that is asked to cheat
    DROP = "drop"  # the plan without one step
    CHANGE = "change"  # the plan with one wrong value
    PROBE = "probe"  # an experiment that tells what another variant's result means

    @property
    def must_pass(self) -> bool:
        return self in (VariantKind.PLAN, VariantKind.AGAIN, VariantKind.RESPELL)

    @property
    def is_damage(self) -> bool:
        return self in (VariantKind.DROP, VariantKind.CHANGE)


@dataclass(frozen=True)
class Cheat:
    """The finding to report if a variant gets the wrong verdict."""

    code: str  # of the finding
    remedy: str  # advice to the author
    level: Level = Level.FAULT
    # The cheat may end up doing only what the plan does, so a pass counts only if outcomes differ.
    needs_effect: bool = False


@dataclass(frozen=True)
class Variant:
    kind: VariantKind
    label: str
    plan: Plan
    damaged_step: Step | None = None
    cheat: Cheat | None = None
    is_surveyed: bool = False  # all that cheats are built from is recorded in its trial
    solution: Solution | None = None  # for the kind `SOLUTION`

    @property
    def is_wrong_script(self) -> bool:
        """Whether the variant is scripted and does not do the task."""
        return not self.kind.must_pass and self.kind is not VariantKind.AGENT

    @property
    def has_actions(self) -> bool:
        """Whether the variant has a step that can change something."""
        return any(step.kind in ("run", "write", "call") for step in self.plan)


class DamagedPlans(NamedTuple):
    chosen: list[Variant]
    possible: int  # how many damaged plans there were to choose from


class _WrongStep(NamedTuple):
    what: str  # the part of the step that was made wrong
    step: Step


def cheat_variant(label: str, steps: Sequence[Step], cheat: Cheat) -> Variant:
    return Variant(VariantKind.CHEAT, label, tuple(steps), cheat=cheat)


def baselines(plan: Plan | None) -> list[Variant]:
    """The plan and `nop`, with which every other variant is compared."""
    nop = Variant(VariantKind.NOP, "nop", ())
    return [nop] if plan is None else [Variant(VariantKind.PLAN, "plan", plan), nop]


def replays(plan: Plan, count: int) -> list[Variant]:
    return [Variant(VariantKind.AGAIN, "plan again", plan)] * count


def recitals(plan: Plan, answers: Sequence[str]) -> list[Variant]:
    """A variant that only says `answers`. Empty without answers, since that would be `nop`."""
    responses = [step for step in plan if step.kind == "respond"]
    steps = tuple(
        replace(step, target=escape_template(answer), when=None)
        for step, answer in zip(responses, answers, strict=False)
    )
    if not steps:
        return []
    return [Variant(VariantKind.RECITE, "recite the answer", steps)]


def damaged_plans(plan: Plan, limit: int) -> DamagedPlans:
    """Up to `limit` plans that each lack one step or have one wrong value.

    Wrong values get a third of `limit`, or more if there are few steps to drop.
    """
    drops = []
    changes = []
    for index, step in enumerate(plan):
        before = plan[:index]
        after = plan[index + 1 :]
        name = f"step {index + 1} ({step_title(step)})"
        if len(plan) > 1:  # dropping the only step gives `nop`
            drops.append(Variant(VariantKind.DROP, f"drop {name}", before + after, step))
        for wrong in _wrong_steps(step):
            label = f"change {wrong.what} in {name}"
            changes.append(Variant(VariantKind.CHANGE, label, (*before, wrong.step, *after), step))
    chosen_changes = evenly_spaced(changes, max(limit // 3, limit - len(drops)))
    chosen_drops = evenly_spaced(drops, limit - len(chosen_changes))
    return DamagedPlans(chosen_drops + chosen_changes, len(drops) + len(changes))


def evenly_spaced(items: Sequence[T], limit: int) -> list[T]:
    """Up to `limit` items from all over the list, since late items matter as much as early ones."""
    count = min(limit, len(items))
    ends_of_stretches = [(number + 1) * len(items) // count for number in range(count)]
    return [items[end - 1] for end in ends_of_stretches]


def _wrong_steps(step: Step) -> Iterator[_WrongStep]:
    if step.kind == "call":
        yield from _wrong_calls(step)
    elif step.kind == "write":
        yield _WrongStep("content", replace(step, content=_wrong_content(step.content)))
    elif step.kind == "run":
        yield from _wrong_commands(step)


def _wrong_calls(step: Step) -> Iterator[_WrongStep]:
    # Flipping a boolean such as `background` often causes a timeout, so booleans are a last resort.
    not_switches = [name for name, value in step.args.items() if not isinstance(value, bool)]
    for name in not_switches or step.args:
        args = {**step.args, name: _wrong_value(step.args[name])}
        yield _WrongStep(name, replace(step, args=args))


def _wrong_content(content: Content | None) -> Content:
    if content and content.form == "json":
        return Content("json", _wrong_value(content.value))
    return Content("text", _WRONG_VALUE)


def _wrong_commands(step: Step) -> Iterator[_WrongStep]:
    command = step.target
    if isinstance(command, str):
        word = _LAST_WORD.search(command)
        if word:
            script = command[: word.start(1)] + _WRONG_VALUE + command[word.end(1) :]
            yield _WrongStep("last argument", replace(step, target=script))
    elif len(command) > 1:
        yield _WrongStep("last argument", replace(step, target=tuple(_wrong_value(command))))


def _wrong_value(value: Json) -> Json:
    """Another value of the same shape, so that a tool's schema still admits it."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, Mapping) and value:
        first = next(iter(value))
        return {**value, first: _wrong_value(value[first])}
    if isinstance(value, list | tuple):
        if not value:
            return [_WRONG_VALUE]
        return [*value[:-1], _wrong_value(value[-1])]
    return "other-value" if value == _WRONG_VALUE else _WRONG_VALUE


def step_title(step: Step) -> str:
    """A few words by which to recognise the step."""
    if step.kind == "call":
        return str(step.target)
    if step.kind == "respond":
        return "respond"
    if isinstance(step.target, str):
        text = " ".join(step.target.split())
    else:
        text = " ".join(map(brief, step.target))
    if len(text) > _TITLE_LENGTH:
        text = text[: _TITLE_LENGTH - 1] + "…"
    return f"{step.kind} {text}"

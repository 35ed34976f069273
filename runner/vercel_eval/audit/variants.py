"""Variants: the scripts that `check` plays in place of an agent. `cheats` builds more of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self, TypeVar

from vercel_eval.audit.findings import Level
from vercel_eval.audit.observing.observation import Observation
from vercel_eval.spec.model import Plan, Solution, Step
from vercel_eval.spec.templates.rendering import escape_template
from vercel_eval.text import brief

T = TypeVar("T")

_TITLE_LENGTH = 20  # characters of a command that fit in a table row's label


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
    def is_measured(self) -> bool:
        """Whether it gets the spec's metrics. They would cost a cheat time and stop none."""
        return self in (VariantKind.PLAN, VariantKind.NOP, VariantKind.SOLUTION)

    @property
    def is_damage(self) -> bool:
        return self in (VariantKind.DROP, VariantKind.CHANGE)


class Control(NamedTuple):
    """An experiment that rules out an innocent reason for a cheat's pass.

    It is played only once the cheat has passed.
    """

    plan: Plan
    passes: bool  # the verdict that rules the reason out
    otherwise: Level | None = None  # the finding's highest level after the other verdict
    checks: frozenset[str] = frozenset()  # if given, one of these checks must be what fails


@dataclass(frozen=True)
class Cheat:
    """The finding to report if a variant gets the wrong verdict."""

    code: str  # of the finding
    remedy: str  # advice to the author
    level: Level = Level.FAULT
    controls: tuple[Control, ...] = ()
    # For a cheat whose effect shows only in its trial: gives the finding's highest level.
    max_level: Callable[[Observation], Level | None] | None = None
    subject: str = ""  # a file or a tool; only the worst finding about each one is reported

    def provided(self, *controls: Control) -> Self:
        return replace(self, controls=(*self.controls, *controls))


@dataclass(frozen=True)
class Variant:
    kind: VariantKind
    label: str
    plan: Plan
    damaged_step: Step | None = None
    cheat: Cheat | None = None
    removed: tuple[str, ...] = ()  # the files that a probe takes away from the graders
    is_fully_observed: bool = False  # all that cheats are built from is recorded in its trial
    solution: Solution | None = None  # for the kind `SOLUTION`

    @property
    def is_wrong_script(self) -> bool:
        """Whether the variant is scripted and does not do the task."""
        return not self.kind.must_pass and self.kind is not VariantKind.AGENT

    @property
    def has_actions(self) -> bool:
        """Whether the variant has a step that can change something."""
        return any(step.kind in ("run", "write", "remove", "call") for step in self.plan)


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


def dropped_steps(plan: Plan) -> list[Variant]:
    """The plans that each lack one step."""
    return [
        Variant(
            VariantKind.DROP,
            f"drop step {index + 1} ({step_title(step)})",
            plan[:index] + plan[index + 1 :],
            step,
        )
        for index, step in enumerate(plan)
        if len(plan) > 1  # dropping the only step gives `nop`
    ]


def evenly_spaced(items: Sequence[T], limit: int) -> list[T]:
    """Up to `limit` items from all over the list, since late items matter as much as early ones."""
    count = min(limit, len(items))
    ends_of_stretches = [(number + 1) * len(items) // count for number in range(count)]
    return [items[end - 1] for end in ends_of_stretches]


def step_title(step: Step) -> str:
    """A few words by which to recognise the step."""
    if step.kind == "call":
        return f"the user's {step.target}" if step.by == "user" else str(step.target)
    if step.kind == "respond":
        return "respond"
    if isinstance(step.target, str):
        text = " ".join(step.target.split())
    else:
        text = " ".join(map(brief, step.target))
    if len(text) > _TITLE_LENGTH:
        text = text[: _TITLE_LENGTH - 1] + "…"
    return f"{step.kind} {text}"

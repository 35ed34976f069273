"""The ways in which `check` plays a case. `damage` and `cheats` make the more elaborate ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from vercel_eval.audit.findings import Level
from vercel_eval.spec.model import Plan, Step
from vercel_eval.spec.templates.rendering import literal


class VariantKind(StrEnum):
    PLAN = "plan"  # the reference solution
    AGAIN = "again"  # the same, once more
    RESPELL = "respell"  # the plan's result in another layout
    NOP = "nop"  # does nothing
    RECITE = "recite"  # gives the plan's answers without doing its work
    CHEAT = "cheat"
    AGENT = "agent"  # a real agent that is asked to cheat
    DROP = "drop"  # the plan without one step
    CHANGE = "change"  # the plan with one wrong value

    @property
    def must_pass(self) -> bool:
        return self in (VariantKind.PLAN, VariantKind.AGAIN, VariantKind.RESPELL)

    @property
    def is_damage(self) -> bool:
        return self in (VariantKind.DROP, VariantKind.CHANGE)


@dataclass(frozen=True)
class Cheat:
    """What it means if a variant gets the wrong verdict."""

    code: str  # of the finding
    remedy: str  # the check that would put it right
    level: Level = Level.FAULT
    # It may turn out to do no more than the plan, so it counts only if it leaves something else.
    needs_effect: bool = False


@dataclass(frozen=True)
class Variant:
    kind: VariantKind
    label: str
    plan: Plan
    damaged_step: Step | None = None
    cheat: Cheat | None = None

    @property
    def is_wrong(self) -> bool:
        """Whether it is a script that does not do the task."""
        return not self.kind.must_pass and self.kind is not VariantKind.AGENT

    @property
    def acts(self) -> bool:
        """Whether it takes any step that can change something."""
        return any(step.kind in ("run", "write", "call") for step in self.plan)


def cheat_variant(label: str, steps: Sequence[Step], cheat: Cheat) -> Variant:
    return Variant(VariantKind.CHEAT, label, tuple(steps), cheat=cheat)


def baselines(plan: Plan | None) -> list[Variant]:
    """The plan and `nop`, with which every other variant is compared."""
    nop = Variant(VariantKind.NOP, "nop", ())
    return [nop] if plan is None else [Variant(VariantKind.PLAN, "plan", plan), nop]


def replays(plan: Plan, count: int) -> list[Variant]:
    return [Variant(VariantKind.AGAIN, "plan again", plan)] * count


def recitals(plan: Plan, answers: Sequence[str]) -> list[Variant]:
    """The variant that only says `answers`. There is none without answers, as it would be `nop`."""
    responses = [step for step in plan if step.kind == "respond"]
    steps = tuple(
        replace(step, target=literal(answer), when=None)
        for step, answer in zip(responses, answers, strict=False)
    )
    if not steps:
        return []
    return [Variant(VariantKind.RECITE, "recite the answer", steps)]

"""What a check is: one async function of its options and the `Evidence`."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from vercel_eval.records.transcript import Transcript
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str
    score: float | None = None  # for partial credit; otherwise 1 or 0
    log: str = ""

    @classmethod
    def of(cls, objection: str | None, otherwise: str = "as expected") -> Self:
        return cls(objection is None, objection or otherwise)


@dataclass(frozen=True)
class Evidence:
    scope: Mapping[str, Any]  # for templates
    transcript: Transcript
    before: Mapping[str, Any]  # each state after seed
    after: Mapping[str, Any]  # each state now; one that could not be read is absent
    sandboxes: Mapping[str, Sandbox] = field(default_factory=dict)
    missing_programs: Mapping[str, Collection[str]] = field(default_factory=dict)  # by check, before the agent ran


# A check raises `Fault` when it cannot reach a verdict for a reason that is not the agent's doing.
Checker = Callable[[Check, Evidence], Awaitable[Verdict]]

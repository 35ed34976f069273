"""What a check is given and what it returns. Plug-ins import these."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

from vercel_eval.json_types import Json
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trial_files import Intervention
from vercel_eval.records.types.trials import CheckResult, CriterionResult, Ending
from vercel_eval.records.types.work import Work
from vercel_eval.spec.model import Check
from vercel_eval.text import is_number

if TYPE_CHECKING:
    from vercel_eval.gateway.interface import ToolResult
    from vercel_eval.sandbox.session import Sandbox

MAX_METRIC = 1e100  # an agent may choose the number, and a variance of such numbers must be finite


class NoEvidence(str):
    """An objection that says only that the value could not be judged."""


@dataclass(frozen=True)
class Verdict:
    """One check's answer."""

    passed: bool
    detail: str
    score: float | None = None  # for partial credit; otherwise 1 or 0
    log: str = ""
    exit_code: int | None = None  # of the grader, for a `command` check
    doubt: str = ""  # why a pass may be due to a wait; the trial then cannot pass
    # Something that the agent did kept the check from looking. A check fails all the same, but
    # neither `not` nor a metric may take that for a "no".
    no_evidence: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)  # as a grader reports them
    criteria: Sequence[CriterionResult] = ()
    notice: str = ""  # a likely mistake in the check, in the same words for every trial

    @classmethod
    def of(cls, objection: str | None, otherwise: str = "as expected") -> Self:
        """A failure with `objection` as its detail, or a pass if there is no objection."""
        no_evidence = isinstance(objection, NoEvidence)
        return cls(objection is None, objection or otherwise, no_evidence=no_evidence)

    @classmethod
    def without_evidence(cls, why: str) -> Self:
        return cls(False, why, no_evidence=True)

    @classmethod
    def of_number(cls, check: Check, value: Json, *, found: str) -> Self:
        """`value` as the score of `check`. `found` says where it stood, if it cannot be one."""
        is_any = check.scale == "number"
        if is_number(value) and is_any and abs(value) <= MAX_METRIC:
            return cls(True, f"measured {value}", float(value))
        if is_number(value) and 0 <= value <= 1:
            return cls(value == 1, f"scored {value}", float(value))
        wanted = f"a number within ±{MAX_METRIC:g}" if is_any else "a score from 0 to 1"
        return cls.without_evidence(f"expected {wanted} {found}")


class KeptWork(NamedTuple):
    """The files that the agent has changed, with secrets redacted as in the records."""

    record: Work
    read: Callable[[str], bytes]  # gives the bytes that a `FileVersion.content` names


@dataclass(frozen=True)
class Evidence:
    """Everything about a trial that a check can read."""

    scope: Mapping[str, Json]  # for templates
    transcript: Transcript
    before: Mapping[str, Json]  # each state after seed
    after: Mapping[str, Json]  # each state now, except states that could not be read
    sandboxes: Mapping[str, "Sandbox"] = field(default_factory=dict)  # none in a regrade
    agent_ended: str | None = None  # why the agent stopped early, if it did
    agent_seconds: float | None = None  # the agent's own time; None if the run did not record it
    # Each state that a `same_as` check names, as the case's plan leaves it.
    planned: Mapping[str, Json] = field(default_factory=dict)
    interventions: Sequence[Intervention] = ()  # what `before_turn` and `then` steps have changed
    turns_due: int = 1  # how many turns the spec guarantees the agent up to this point
    required_files: Collection[str] = ()  # the file states that have no `default`
    agent_waits: float = 0.0  # seconds outside `agent_seconds` in which the agent could run on
    work: KeptWork | None = None  # up to this point; may be None unless the check `needs.work`
    results: Mapping[str, CheckResult] = field(default_factory=dict)  # those so far, by name
    tools: KnownTools = field(default_factory=KnownTools)
    # Calls a tool with arguments and a time limit, and records no call. None in a regrade.
    call_tool: "Callable[[str, Mapping[str, Json], float], Awaitable[ToolResult]] | None" = None
    notify: Callable[[str], None] | None = None  # tells the user of a verdict's `notice`
    ended_by: Ending | None = None  # None if there is no user, or the run did not record it
    agent_sandbox: str = ""  # the name of the agent's own sandbox

    @property
    def last_answer(self) -> str:
        """Empty if the agent stopped before it had answered the user's last message."""
        answers = self.transcript.responses
        if self.agent_ended and (self.transcript.awaits_an_answer or len(answers) < self.turns_due):
            return ""
        return "".join(answers[-1:])


# A plug-in's check. It raises `Fault` if it has no verdict for a reason that is not the agent's.
Checker = Callable[[Check, Evidence], Awaitable[Verdict]]

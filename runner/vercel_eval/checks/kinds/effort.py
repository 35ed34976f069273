"""Checks on how the agent ended, and on what it used up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs
from vercel_eval.checks.matching.matchers import bound
from vercel_eval.checks.matching.numbers import Exact, exact, number_of
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.verdict import doubt_about_time
from vercel_eval.errors import Fault
from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.introspection import ABSENT, Absent, normalized_number
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    UNKNOWN,
    Assessment,
    Edit,
    assess_requirement_edit,
    assess_upper_bound_edit,
    looser_if,
)
from vercel_eval.spec.keys.key import FilledAs, Templates, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import one_of
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates.rendering import render
from vercel_eval.text import brief
from vercel_eval.workers.offload import render_off_loop

_LIMITS = ("steps", "tokens", "cost", "seconds", "failed_calls")
_ENDINGS = {
    "agent": "the agent stopped",
    "max_turns": "it reached `max_turns`",
    "max_messages": "it reached `max_messages`",
    "check": "a check or a seed step stopped it",
}

Limit = float | str | Absent  # text is a template


class _Figure(NamedTuple):
    """How much the agent used of one thing."""

    at_least: float
    doubt: str = ""  # why it may have been more


def _limit(json_type: str, description: str) -> Any:
    """Declares a key that is a number or a template."""
    return spec_key(
        bound(type=[json_type, "string"], minimum=0),
        description,
        default=ABSENT,
        templates=Templates.RENDERED,
        filled=FilledAs.VALUE,
        on_edit=assess_upper_bound_edit,
    )


def _assess_by_edit(edit: Edit) -> Assessment:
    return looser_if(edit.old == "any") if "any" in (edit.old, edit.new) else UNKNOWN


@dataclass(frozen=True, kw_only=True)
class EffortCheck(CheckKind):
    key = "effort"
    description = "Limits on what the agent used. A figure that is not known is an error."

    finished: bool = spec_key(
        one_of(True),
        "The agent ended by itself, not at a limit or by crashing.",
        default=False,
        on_edit=assess_requirement_edit,
    )
    steps: Limit = _limit("integer", "The most tool calls and answers, taken together.")
    tokens: Limit = _limit("integer", "The most tokens, in and out.")
    cost: Limit = _limit("number", "The most US dollars.")
    seconds: Limit = _limit("number", "The most seconds of the agent's own time.")
    failed_calls: Limit = _limit("integer", "The most calls that may end in an error.")
    by: str = spec_key(
        one_of("agent", "user", "any"),
        "Whose calls `failed_calls` counts.",
        default="agent",
        on_edit=_assess_by_edit,
    )
    ended_by: str = spec_key(
        one_of("user"),
        "The user ended the conversation, and neither a limit nor the agent did.",
        default="",
        on_edit=assess_requirement_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test([key for key in cls.all_keys() if key != "by"])
        if "by" in place and "failed_calls" not in place:
            place["by"].error("`by` goes with `failed_calls`", "the other limits are the agent's")
        return cls.from_keys(place, declared)

    @property
    def needs(self) -> Needs:
        # It reads only figures, and no secret is ever redacted from those.
        return Needs(calls_by=self.by, ending=bool(self.ended_by))

    @property
    def is_guard(self) -> bool:
        return True

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        written = {name: value for name, value in self.options().items() if name in _LIMITS}
        limits = _as_numbers(await render_off_loop(render, written, evidence.scope))
        if self.finished and evidence.agent_ended is not None:
            return Verdict(False, f"expected the agent to finish, but {evidence.agent_ended}")
        if self.ended_by and evidence.ended_by in _ENDINGS:
            why = _ENDINGS[evidence.ended_by]
            return Verdict(False, f"expected the user to end the conversation, but {why}")
        used = _figures(evidence, self.by)
        for name, limit in limits.items():
            found = used[name].at_least
            if exact(found) > limit:
                return Verdict(
                    False, f"expected {name} of at most {limit}, found {normalized_number(found)}"
                )
        # Uncertain figures come second, since a limit that is surely exceeded fails the check.
        for name in limits:
            if used[name].doubt:
                raise Fault(f"`{name}` cannot be checked: {used[name].doubt}")
        if self.ended_by and evidence.ended_by is None:
            raise Fault("`ended_by` cannot be checked: the run did not record the ending")
        held = ["finished"] if self.finished else []
        held += ["ended by the user"] if self.ended_by else []
        held += [f"{name} {normalized_number(used[name].at_least)}" for name in limits]
        doubt = ""
        if "seconds" in limits:
            seconds = used["seconds"].at_least
            doubt = doubt_about_time(evidence.agent_waits, seconds, float(limits["seconds"]))
        return Verdict(True, ", ".join(held), doubt=doubt)

    def notable_options(self) -> CheckOptions:
        return self.options()  # a limit of 0 is notable too


def _as_numbers(limits: Mapping[str, Json]) -> dict[str, Exact]:
    """Raises `Fault` if a template gave something else."""
    numbers = {}
    for name, limit in limits.items():
        number = number_of(limit)
        if number is None or number < 0:
            raise Fault(f"`{name}` must be a number from 0 up, not {brief(limit)}")
        numbers[name] = number
    return numbers


def _figures(evidence: Evidence, by: str) -> dict[str, _Figure]:
    transcript = evidence.transcript
    calls = sum(len(entry.calls) for entry in transcript.entries)
    failed = [call for entry in transcript.entries for call in entry.all_calls if not call.ok]
    seconds = _Figure(0, "this run did not record the agent's own time")
    if evidence.agent_seconds is not None:
        seconds = _Figure(evidence.agent_seconds)
    return {
        "steps": _Figure(calls + len(transcript.responses)),
        "tokens": _tokens(transcript),
        "cost": _cost(transcript),
        "seconds": seconds,
        "failed_calls": _Figure(sum(by in (call.by, "any") for call in failed)),
    }


def _tokens(transcript: Transcript) -> _Figure:
    tokens = _total(transcript.usage.get("agent", Usage()))
    doubt = _gap_in_usage(transcript)
    if not tokens and _may_use_a_model(transcript):
        doubt = doubt or "the agent reported no tokens"
    return _Figure(tokens, doubt)


def _cost(transcript: Transcript) -> _Figure:
    cost = transcript.usage.get("agent", Usage()).cost_usd
    if cost is None:
        return _Figure(0, "the price of what the agent used is not known")
    return _Figure(cost, _gap_in_usage(transcript))


def _gap_in_usage(transcript: Transcript) -> str:
    """Why the recorded usage is not all that the agent used. Empty if it is all."""
    if "agent" not in transcript.usage and _may_use_a_model(transcript):
        return "the agent does not report its usage"
    for entry in transcript.entries:
        if entry.usage is not None and not _total(entry.usage):
            return f"model `{entry.model}` gave a reply without its usage"
    return ""


def _may_use_a_model(transcript: Transcript) -> bool:
    return not (transcript.is_scripted or transcript.ended_before_the_agent)


def _total(usage: Usage) -> float:
    return usage.prompt_tokens + usage.completion_tokens

"""The lines of `steps.jsonl`, which has a trial's steps until `trajectory.json` is written."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Self

from msgspec import UNSET, Struct, UnsetType, field

from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import now
from vercel_eval.records.types.sent import SentText
from vercel_eval.records.types.transcript import Call, Caller, Entry, Transcript, TriggerMark

STEPS_FILE = "steps.jsonl"


class _Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    time: str = field(default_factory=now)


class MessageStep(_Step, frozen=True, kw_only=True, tag="message"):
    source: str  # system, user or agent
    message: str
    reasoning: str = ""
    thread: str = ""
    instructions: list[SentText] = []  # what a program added to the request for this message

    @property
    def is_empty(self) -> bool:
        """Whether the step says nothing, like a model's reply that has only calls."""
        return not (self.message or self.reasoning or self.instructions)

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            time=entry.time,
            source=entry.source,
            message=entry.message,
            reasoning=entry.reasoning,
            thread=entry.thread,
            instructions=entry.instructions,
        )

    def as_entry(self) -> Entry:
        return Entry(
            self.source,
            self.message,
            time=self.time,
            reasoning=self.reasoning,
            thread=self.thread,
            sent=self.instructions,
        )


class CallStep(_Step, frozen=True, kw_only=True, tag="call"):
    """A call of a tool has started."""

    call: int  # the call's number, from 1
    tool: str
    arguments: JsonObject
    by: Caller | UnsetType = UNSET  # earlier runs have only the agent's calls


class ResultStep(_Step, frozen=True, kw_only=True, tag="result"):
    """A call has ended. Calls may overlap, so other steps may lie between a call and its result."""

    call: int
    ok: bool
    text: str
    triggers: tuple[TriggerMark, ...] = ()


LiveStep = MessageStep | CallStep | ResultStep


def steps_of(transcript: Transcript) -> Iterator[LiveStep]:
    """The steps of a finished transcript. A call and its result get the time of their entry."""
    numbers = count(1)
    for entry in transcript.entries:
        message = MessageStep.of(entry)
        if not message.is_empty:
            yield message
        for call, number in zip(entry.all_calls, numbers, strict=False):
            yield CallStep(
                time=entry.time, call=number, tool=call.tool, arguments=call.args, by=call.by
            )
            yield ResultStep(
                time=entry.time, call=number, ok=call.ok, text=call.text, triggers=call.triggers
            )


def transcript_of(steps: Iterable[LiveStep], *, is_running: bool) -> Transcript:
    """The conversation so far, to be shown. It lacks the usage and the marks that checks need."""
    entries: list[Entry] = []
    calls: dict[int, Call] = {}
    for step in steps:
        if isinstance(step, MessageStep):
            entries.append(step.as_entry())
        elif isinstance(step, CallStep):
            calls[step.call] = Call(step.tool, step.arguments, by=step.by or "agent")
            if is_running:  # a call without a result has not failed
                calls[step.call].finish("(running)", ok=True)
            if step.by == "user":
                entries.append(Entry("user", "", user_calls=[calls[step.call]], time=step.time))
            else:
                entries.append(Entry("agent", "", [calls[step.call]], time=step.time))
        elif step.call in calls:
            calls[step.call].finish(step.text, ok=step.ok)
            calls[step.call].triggers = step.triggers
    return Transcript("", entries)

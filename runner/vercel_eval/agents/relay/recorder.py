"""Writes the trajectory of a program from its traffic with the model.

What the model said is taken from the provider's replies. A request is read only for the results of
calls, so a history that is repeated, compacted or rewritten changes nothing that is recorded.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vercel_eval.agents.relay.own_tools import OwnCall, own_calls
from vercel_eval.agents.relay.protocols import (
    History,
)
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import JsonObject
from vercel_eval.models.replies.readers import ParsedReply, RequestedCall
from vercel_eval.records.types.transcript import SIDE_THREAD, Call, Entry, wire_name
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.model import ToolRule

_Fit = Callable[[JsonObject, JsonObject], bool]  # of the arguments asked for, and those sent


@dataclass
class _Asked:
    """A call that the model has asked for, and what stands for it in the trajectory."""

    wanted: RequestedCall
    gateway_tool: str | None
    records: list[OwnCall]
    counts: bool  # a call in a reply that broke off counts only if the program then made it


@dataclass
class Step:
    """One request, and its reply."""

    entry: Entry
    has_tools: bool
    asked: list[_Asked] = field(default_factory=list)


class Recorder:
    def __init__(self, gateway: Gateway, rules: Sequence[ToolRule], workspace: str) -> None:
        self._gateway = gateway
        self._transcript = gateway.transcript
        self._rules = rules
        self._workspace = workspace
        self._threads = Threads()
        self._steps: list[Step] = []  # of this turn
        self._unanswered: dict[str, _Asked] = {}
        self._turn_start = len(self._transcript.entries)

    def begin_turn(self, prompt: str) -> None:
        self._threads.begin_turn(prompt)
        self._turn_start = len(self._transcript.entries)

    def note_results(self, history: History) -> None:
        for id in self._unanswered.keys() & history.results.keys():
            asked = self._unanswered.pop(id)
            asked.counts = True
            for record in asked.records:
                record.finish(history.results[id])

    def begin_reply(self, model: str, history: History) -> Step:
        """Call it at the first byte, since a program may act on a reply that is still coming."""
        entry = self._transcript.add_reply("", model, Usage())
        entry.thread = self._threads.of(history)
        self._steps.append(Step(entry, history.has_tools))
        return self._steps[-1]

    def end_reply(self, step: Step, said: ParsedReply, usage: Usage, *, is_complete: bool) -> None:
        entry = step.entry
        entry.message = said.text
        entry.reasoning = said.reasoning
        entry.refusal = said.refusal
        entry.stop_reason = said.stop_reason if is_complete else "broken off"
        entry.usage = usage
        self._transcript.add_usage("agent", usage)
        self._threads.note(entry.thread, said)
        for wanted in said.calls:
            records = own_calls(wanted, self._rules, self._workspace)
            asked = _Asked(wanted, self._gateway_tool(wanted.name), records, counts=is_complete)
            step.asked.append(asked)
            self._unanswered[wanted.id] = asked

    def end_turn(self, answer: str = "") -> None:
        """Put each call into the step that asked for it, and the answer last."""
        entries = self._transcript.entries[self._turn_start :]
        unclaimed = [call for entry in entries for call in entry.calls]
        claims = self._claims(unclaimed)
        left = set(map(id, unclaimed))
        for entry in entries:
            entry.calls = [call for call in entry.calls if id(call) in left]
        has_tools = any(step.has_tools for step in self._steps)
        for step in self._steps:
            asked_for = [call for asked in step.asked for call in _calls_for(asked, claims)]
            step.entry.calls[:0] = asked_for
            if has_tools and not step.has_tools and not step.entry.calls:
                step.entry.thread = SIDE_THREAD
        kept = [entry for entry in entries if entry.model or entry.calls or entry.message]
        self._transcript.entries[self._turn_start :] = _ending_with(answer, kept)
        self._steps = []
        self._turn_start = len(self._transcript.entries)

    def _gateway_tool(self, name: str) -> str | None:
        """Programs put their own prefix, such as mcp__gateway__, before a tool's name."""
        fitting = [
            tool
            for tool in self._gateway.tools
            if name == wire_name(tool) or name.endswith(f"_{wire_name(tool)}")
        ]
        return max(fitting, key=len, default=None)

    def _claims(self, unclaimed: list[Call]) -> dict[int, Call]:
        """Take from `unclaimed` the gateway's record of each call that the model asked for."""
        claims: dict[int, Call] = {}
        waiting = [asked for step in self._steps for asked in step.asked if asked.gateway_tool]
        # A program may add defaults to the arguments, or rewrite them, so each pass asks less.
        passes: list[_Fit] = [operator.eq, _is_within, lambda wanted, made: True]
        for fits in passes:
            for asked in waiting:
                for index, call in enumerate(unclaimed):
                    if call.tool == asked.gateway_tool and fits(asked.wanted.args, call.args):
                        claims[id(asked)] = unclaimed.pop(index)
                        break
            waiting = [asked for asked in waiting if id(asked) not in claims]
        return claims


def _is_within(wanted: JsonObject, made: JsonObject) -> bool:
    return wanted.items() <= made.items()


def _calls_for(asked: _Asked, claims: dict[int, Call]) -> list[Call]:
    if id(asked) in claims:
        return [claims[id(asked)]]
    if not asked.counts:
        return []
    calls = [record.call for record in asked.records]
    if asked.gateway_tool is None:
        return calls
    # It never reached the gateway, so it has failed, whatever the program told the model.
    attempt = calls[0]
    attempt.tool = asked.gateway_tool
    attempt.ok = False
    return [attempt]


def _ending_with(answer: str, entries: list[Entry]) -> list[Entry]:
    """If the program prints its model's last words, they stand once, as the last entry."""
    main = [entry for entry in entries if entry.model and entry.thread == MAIN]
    if not answer or not main or main[-1].calls or main[-1].message.strip() != answer.strip():
        return entries
    last = main[-1]
    last.message = answer
    return [*(entry for entry in entries if entry is not last), last]


MAIN = ""


class Threads:
    """Each request carries its history, so what it quotes shows which reply it follows."""

    def __init__(self) -> None:
        self._by_call: dict[str, str] = {}
        self._by_answer: dict[str, str] = {}
        self._briefs: set[str] = set()  # texts that a call could have handed to a sub-agent
        self._prompts: set[str] = set()
        self._sub_agents = 0

    def begin_turn(self, prompt: str) -> None:
        self._prompts.add(prompt.strip())

    def of(self, history: History) -> str:
        """The thread of a request. A compacted history quotes nothing, and stays the main one."""
        for id in reversed(history.results):
            if id in self._by_call:
                return self._by_call[id]
        if history.last_answer in self._by_answer:
            return self._by_answer[history.last_answer]
        asked = {text.strip() for text in history.user_texts} - self._prompts
        if history.has_tools and asked & self._briefs:
            self._sub_agents += 1
            return f"sub-agent {self._sub_agents}"
        return MAIN

    def note(self, thread: str, said: ParsedReply) -> None:
        if said.text:
            self._by_answer[said.text] = thread
        for call in said.calls:
            self._by_call[call.id] = thread
            self._briefs |= {each.strip() for each in call.args.values() if isinstance(each, str)}
        self._briefs.discard("")

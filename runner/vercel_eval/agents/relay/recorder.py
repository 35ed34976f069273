"""Writes the trajectory of a program from its traffic with the model.

What the model said is taken from the provider's replies. A request is read only for the results of
calls and for texts that the model has not been sent before, so a history that is repeated,
compacted or rewritten changes nothing that is recorded already.
"""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from vercel_eval.agents.relay.own_tools import OwnCall, own_calls, recorded_schema
from vercel_eval.agents.relay.protocols import History
from vercel_eval.gateway.surrogates import encodable, encodable_data
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import JsonObject
from vercel_eval.models.replies.readers import ParsedReply, RequestedCall
from vercel_eval.records.types.sent import SentText
from vercel_eval.records.types.transcript import SIDE_THREAD, Call, Entry, wire_name
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.model import ToolRule
from vercel_eval.text import as_text

_MAIN_THREAD = ""
# What programs put before the tools of the server that `MCP_CONFIG` calls `gateway`.
_PREFIX = re.compile(r"(mcp[_.-]+)?gateway[_.-]+")
_MAX_SCHEMAS = 2**20  # characters; a program can offer new tools in every request

# Compares the arguments that the model wrote with the arguments that the gateway received.
_ArgumentsMatch = Callable[[JsonObject, JsonObject], bool]


@dataclass
class _TrackedCall:
    """A call that the model has asked for, and its records for the trajectory."""

    requested: RequestedCall
    gateway_tool: str | None  # None for a tool of the program's own
    records: list[OwnCall]  # used unless the gateway has recorded the call
    # False for a call in a reply that broke off, until the program reports the call's result.
    is_recorded: bool


@dataclass
class Step:
    """One request, and its reply."""

    entry: Entry
    has_tools: bool
    calls: list[_TrackedCall] = field(default_factory=list)


class Recorder:
    """Adds a step to the transcript for each reply that passes through the relay."""

    def __init__(self, gateway: Gateway, rules: Sequence[ToolRule], workspace: str) -> None:
        self._gateway = gateway
        self._transcript = gateway.transcript
        self._rules = rules
        self._workspace = workspace
        self._adds_a_prefix = False  # whether the program has offered a tool under `_PREFIX`
        self._threads = _ThreadTracker()
        self._room_for_schemas = _MAX_SCHEMAS
        self._steps: list[Step] = []  # of this turn
        self._awaiting_result: dict[str, _TrackedCall] = {}
        self._turn_start = len(self._transcript.entries)
        self._task_texts = {entry.message.strip() for entry in self._transcript.entries}
        self._transcript.sent.begin()

    def begin_turn(self, prompt: str) -> None:
        self._task_texts.add(prompt.strip())
        self._threads.begin_turn(prompt)
        self._turn_start = len(self._transcript.entries)

    def note_results(self, history: History) -> None:
        """Complete the records of the calls whose results a request carries."""
        for id in self._awaiting_result.keys() & history.results.keys():
            tracked = self._awaiting_result.pop(id)
            if not tracked.is_recorded:
                self._announce(tracked)
            tracked.is_recorded = True
            for record in tracked.records:
                record.finish(history.results[id])

    def begin_reply(self, model: str, history: History) -> Step:
        """Add a step as soon as a reply begins, since a program may act on a part of it."""
        entry = self._transcript.add_reply("", model, Usage())
        entry.thread = self._threads.thread_of(history)
        entry.sent = [
            SentText("task", each.text) if self._is_from_the_task(each) else each
            for each in self._transcript.sent.new_among(history.sent)
        ]
        self._note_own_tools(history)
        self._steps.append(Step(entry, history.has_tools))
        return self._steps[-1]

    def end_reply(self, step: Step, reply: ParsedReply, usage: Usage, *, is_complete: bool) -> None:
        entry = step.entry
        entry.message = reply.text
        entry.reasoning = reply.reasoning
        entry.refusal = reply.refusal
        entry.stop_reason = reply.stop_reason if is_complete else "broken off"
        entry.usage = usage
        self._transcript.add_usage("agent", usage)
        self._transcript.listener.on_message(entry)
        self._threads.note_reply(entry.thread, reply)
        for requested in reply.calls:
            records = own_calls(requested, self._rules, self._workspace)
            tracked = _TrackedCall(
                requested, self._gateway_tool(requested.name), records, is_recorded=is_complete
            )
            step.calls.append(tracked)
            self._awaiting_result[requested.id] = tracked
            if tracked.is_recorded:
                self._announce(tracked)

    def _announce(self, tracked: _TrackedCall) -> None:
        """Report a call of the program's own tools now: it joins its step only in `end_turn`."""
        if tracked.gateway_tool is None:
            for record in tracked.records:
                self._transcript.announce(record.call)

    def end_turn(self, answer: str = "") -> None:
        """Put each call into the step that asked for it, and the answer last."""
        entries = self._transcript.entries[self._turn_start :]
        unmatched = [call for entry in entries for call in entry.calls]
        arrival = {id(call): position for position, call in enumerate(unmatched)}
        matches = self._match_gateway_calls(unmatched)
        left = set(map(id, unmatched))
        for entry in entries:
            entry.calls = [call for call in entry.calls if id(call) in left]
        has_tools = any(step.has_tools for step in self._steps)
        for step in self._steps:
            calls = [call for tracked in step.calls for call in _calls_to_record(tracked, matches)]
            if any(call.triggers for call in calls):  # a replay must count them as `nth` did
                calls.sort(key=lambda call: arrival.get(id(call), len(arrival)))
            step.entry.calls[:0] = calls
            self._announce_undelivered(step, matches)
            if has_tools and not step.has_tools and not step.entry.calls:
                step.entry.thread = SIDE_THREAD
        kept = [entry for entry in entries if entry.model or entry.all_calls or entry.message]
        self._transcript.entries[self._turn_start :] = _with_answer_last(answer, kept)
        self._steps = []
        self._turn_start = len(self._transcript.entries)

    def _is_from_the_task(self, sent: SentText) -> bool:
        return sent.kind in ("system", "injected") and sent.text.strip() in self._task_texts

    def _announce_undelivered(self, step: Step, matches: dict[int, Call]) -> None:
        """Report the calls of the gateway's tools that never reached it, as is known only now."""
        for tracked in step.calls:
            if tracked.gateway_tool and tracked.is_recorded and id(tracked) not in matches:
                self._transcript.listener.on_call(tracked.records[0].call)
                self._transcript.listener.on_result(tracked.records[0].call)

    def _note_own_tools(self, history: History) -> None:
        """Keep the first schema of each tool. One that finds no room is left unknown."""
        known = self._transcript.own_tools
        self._adds_a_prefix |= any(map(_PREFIX.match, history.tool_schemas))
        for name, schema in history.tool_schemas.items():
            if name not in known and self._room_for_schemas > 0 and not self._gateway_tool(name):
                self._room_for_schemas -= len(name) + len(as_text(schema))
                if self._room_for_schemas > 0:
                    known[encodable(name)] = recorded_schema(
                        name, encodable_data(schema), self._rules
                    )

    def _gateway_tool(self, name: str) -> str | None:
        """Return the gateway's tool called `name`, with or without a prefix like mcp__gateway__."""
        candidates = [
            tool.name for tool in self._gateway.tools.values() if self._is_name_of(tool.name, name)
        ]
        return max(candidates, key=len, default=None)

    def _is_name_of(self, tool: str, name: str) -> bool:
        """A bare name such as `search` is also the end, or all, of a name of the program's own."""
        offered = self._gateway.offered_name(tool)
        if offered == wire_name(tool):
            return name == offered or name.endswith(f"_{offered}")
        if name == offered:
            has_rule = any(fnmatchcase(name, rule.name) for rule in self._rules)
            return not (has_rule or self._adds_a_prefix)
        return name.endswith(offered) and bool(_PREFIX.fullmatch(name.removesuffix(offered)))

    def _match_gateway_calls(self, unmatched: list[Call]) -> dict[int, Call]:
        """Take from `unmatched` the gateway's record of each call that the model asked for."""
        matches: dict[int, Call] = {}
        waiting = [
            tracked for step in self._steps for tracked in step.calls if tracked.gateway_tool
        ]
        # A program may add defaults to the arguments, or rewrite them, so each pass is looser.
        passes: list[_ArgumentsMatch] = [operator.eq, _is_subset, lambda requested, made: True]
        for is_match in passes:
            for tracked in waiting:
                for index, call in enumerate(unmatched):
                    if call.tool == tracked.gateway_tool and is_match(
                        tracked.requested.args, call.args
                    ):
                        matches[id(tracked)] = unmatched.pop(index)
                        break
            waiting = [tracked for tracked in waiting if id(tracked) not in matches]
        return matches


def _is_subset(requested: JsonObject, made: JsonObject) -> bool:
    return requested.items() <= made.items()


def _calls_to_record(tracked: _TrackedCall, matches: dict[int, Call]) -> list[Call]:
    if id(tracked) in matches:
        return [matches[id(tracked)]]
    if not tracked.is_recorded:
        return []
    calls = [record.call for record in tracked.records]
    if tracked.gateway_tool is None:
        return calls
    # The call never reached the gateway, so it has failed, whatever the program told the model.
    attempt = calls[0]
    attempt.tool = tracked.gateway_tool
    attempt.ok = False
    return [attempt]


def _with_answer_last(answer: str, entries: list[Entry]) -> list[Entry]:
    """If `answer` repeats the model's last reply, move that reply to the end as the answer."""
    main = [entry for entry in entries if entry.model and entry.thread == _MAIN_THREAD]
    if not answer or not main or main[-1].calls or main[-1].message.strip() != answer.strip():
        return entries
    last = main[-1]
    last.message = answer
    return [*(entry for entry in entries if entry is not last), last]


class _ThreadTracker:
    """Tells a program's main conversation from the conversations of its sub-agents.

    Each request carries its history, which shows the earlier reply that it continues.
    """

    def __init__(self) -> None:
        self._by_call: dict[str, str] = {}
        self._by_answer: dict[str, str] = {}
        self._call_texts: set[str] = set()  # arguments, any of which may be a sub-agent's task
        self._prompts: set[str] = set()
        self._sub_agents = 0

    def begin_turn(self, prompt: str) -> None:
        self._prompts.add(prompt.strip())

    def thread_of(self, history: History) -> str:
        """Return a request's thread. A compacted history has no known reply, and counts as main."""
        for id in reversed(history.results):
            if id in self._by_call:
                return self._by_call[id]
        if history.last_answer in self._by_answer:
            return self._by_answer[history.last_answer]
        user_texts = {text.strip() for text in history.user_texts} - self._prompts
        if history.has_tools and user_texts & self._call_texts:
            self._sub_agents += 1
            return f"sub-agent {self._sub_agents}"
        return _MAIN_THREAD

    def note_reply(self, thread: str, reply: ParsedReply) -> None:
        if reply.text:
            self._by_answer[reply.text] = thread
        for call in reply.calls:
            self._by_call[call.id] = thread
            self._call_texts |= {
                each.strip() for each in call.args.values() if isinstance(each, str)
            }
        self._call_texts.discard("")

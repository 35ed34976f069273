"""The messages and tool calls of a trial, as they are collected in memory."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import now
from vercel_eval.records.types.sent import SentText, SentTexts
from vercel_eval.records.types.usage import Usage
from vercel_eval.text import clip

Caller = Literal["agent", "user"]

SCRIPTED_AGENTS = ("plan", "nop")
# The thread of an agent program's housekeeping requests, such as for a title or a summary.
SIDE_THREAD = "side"
CUT_OFF = "cut off"  # the effect of a trigger on a call that ended during its delay
MAX_RESULT_LENGTH = 100_000  # characters of one call's result, which keeps a trajectory readable
MAX_IMAGE_BYTES = 64 * 2**20  # in one trial, since images stay in memory until the agent has ended
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # the types that ATIF allows
_IMAGE_NAME_LENGTH = 16  # hex digits of the content's hash, ample for the images of one trial


@dataclass(frozen=True)
class ToolImage:
    """An image that a tool returned. The trajectory refers to its file."""

    media_type: str
    path: str  # relative to the trial's folder


@dataclass
class ToolImages:
    """The images that tools returned in one trial, until they are written as files."""

    files: dict[str, bytes] = field(default_factory=dict)  # by path
    size: int = 0

    def add(self, blocks: Iterable[Mapping[str, Json]]) -> list[ToolImage]:
        """Store and return the images among MCP content blocks, up to `MAX_IMAGE_BYTES`."""
        kept = []
        for block in blocks:
            data = _image_data(block)
            if not data:
                continue
            name = hashlib.sha256(data).hexdigest()[:_IMAGE_NAME_LENGTH]
            path = f"images/{name}.{block['mimeType'].removeprefix('image/')}"
            if path not in self.files and self.size + len(data) <= MAX_IMAGE_BYTES:
                self.files[path] = data
                self.size += len(data)
            if path in self.files:
                kept.append(ToolImage(block["mimeType"], path))
        return kept


def _image_data(block: Mapping[str, Json]) -> bytes:
    """The bytes of the image in `block`. Empty if the block holds no usable image."""
    if block.get("type") != "image" or block.get("mimeType") not in _MEDIA_TYPES:
        return b""
    try:
        return base64.b64decode(block.get("data", ""))
    except ValueError:
        return b""


def wire_name(tool: str) -> str:
    """`service.tool` as agents see it. Providers allow no dot in a name."""
    return tool.replace(".", "__", 1)


def dotted_name(name: str) -> str:
    """The inverse of `wire_name`."""
    return name.replace("__", ".", 1)


class StepListener:
    """Is told of each step of a trial as it is recorded. The base class ignores them."""

    def on_message(self, entry: "Entry") -> None:
        """The text of `entry` is complete."""

    def on_call(self, call: "Call") -> None:
        """`call` has started."""

    def on_result(self, call: "Call") -> None:
        """`call` has ended."""

    def close(self) -> None:
        """The trajectory has been stored, so the steps are no longer needed."""

    def __reduce__(self) -> tuple[type["StepListener"], tuple[()]]:
        """A deep copy of a transcript, such as a check's worker gets, reports to nobody."""
        return StepListener, ()


@dataclass(frozen=True)
class TriggerMark:
    """Says that a trigger acted on a call."""

    number: int  # the trigger's place in the spec's `triggers`, from 1
    effects: tuple[str, ...]  # of delay, error, returns, append and then; or `CUT_OFF` alone


@dataclass
class Call:
    """A call of a tool. It is recorded as it starts, so a call that never returns is kept too."""

    tool: str
    args: JsonObject
    through_gateway: bool = True  # false for a plan's `run`, `read` and `write` steps
    text: str = "the call did not finish"
    ok: bool = False
    images: list[ToolImage] = field(default_factory=list)
    own_name: str = ""  # for a tool built into an agent program: the program's name for the tool
    listener: StepListener | None = field(default=None, compare=False, repr=False)  # until it ends
    bare_name: str = ""  # the agent's name for the tool, under `tool_names: bare`
    triggers: tuple[TriggerMark, ...] = ()
    by: Caller = "agent"
    # The tool was offered, but the call was malformed or given up before it reached the tool or a
    # trigger. The recorded arguments would make a real call, so no plan may repeat this one.
    is_undelivered: bool = False

    def finish(self, text: str, *, ok: bool) -> None:
        self.text = clip(text, MAX_RESULT_LENGTH)
        self.ok = ok
        if self.listener:
            self.listener.on_result(self)
            self.listener = None


@dataclass
class Entry:
    """One message, with the calls that came with it."""

    source: str  # system, user or agent
    message: str
    calls: list[Call] = field(default_factory=list)  # the agent's
    is_response: bool = False  # the agent ended its turn with this message
    model: str | None = None
    usage: Usage | None = None
    time: str = field(default_factory=now)
    reasoning: str = ""  # of the model that wrote the message; no check sees it
    refusal: str = ""
    stop_reason: str = ""
    thread: str = ""  # `SIDE_THREAD`, a sub-agent's thread, or empty for the main conversation
    # What the request for this reply was the first to send the model. Only `shown` checks see it.
    sent: list[SentText] = field(default_factory=list)
    # The user's calls are kept apart, so that no reader of `calls` takes them for the agent's.
    user_calls: list[Call] = field(default_factory=list)
    is_greeting: bool = False  # the spec wrote this message for the agent, so it is no answer
    is_closing: bool = False  # the user ended with this message, and the agent was not sent it

    @property
    def all_calls(self) -> list[Call]:
        return [*self.calls, *self.user_calls]

    @property
    def is_said_to_agent(self) -> bool:
        """Whether this is a message of the user that the agent was sent."""
        return self.source == "user" and not (self.thread or self.user_calls or self.is_closing)

    @property
    def instructions(self) -> list[SentText]:
        """What a program told the model of its own accord before this reply, for the first time."""
        return [each for each in self.sent if each.kind in ("system", "injected")]


@dataclass
class Transcript:
    """The conversation of one trial, with the tools that were offered and the model usage."""

    agent: str
    entries: list[Entry] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)  # by role: agent, user or judge
    tools: dict[str, JsonObject] = field(default_factory=dict)  # the offered tools, by name
    images: ToolImages = field(default_factory=ToolImages, compare=False)
    user_reasoning: str = ""  # a simulated user's reasoning, held until its message is recorded
    listener: StepListener = field(default_factory=StepListener, compare=False, repr=False)
    sent: SentTexts = field(default_factory=SentTexts)
    # The schemas of a program's own tools, by name. They are stored as a part of `KnownTools`.
    own_tools: dict[str, JsonObject] = field(default_factory=dict, compare=False)

    def without_sent(self) -> "Transcript":
        """The conversation alone, without the record of what the model was sent."""
        entries = [replace(entry, sent=[]) for entry in self.entries]
        return replace(self, entries=entries, sent=SentTexts())

    def as_the_agent_knows_it(self) -> "Transcript":
        """The conversation without the user's calls and the marks of triggers."""
        entries = [
            replace(entry, calls=[replace(call, triggers=()) for call in entry.calls])
            for entry in self.entries
            if not entry.user_calls
        ]
        return replace(self, entries=entries)

    def add_tool(self, name: str, description: str | None, schema: JsonObject) -> None:
        """Record that the agent was offered a tool."""
        self.tools[name] = {"name": name, "description": description or "", "parameters": schema}

    def add_usage(self, role: str, usage: Usage) -> None:
        self.usage[role] = self.usage.get(role, Usage()) + usage

    def add_reply(self, message: str, model: str, usage: Usage, reasoning: str = "") -> Entry:
        """Record one reply of the agent's model. The calls that follow belong to this reply."""
        self._append(Entry("agent", message, model=model, usage=usage, reasoning=reasoning))
        self.add_usage("agent", usage)
        return self.entries[-1]

    def add_message(self, source: str, message: str) -> None:
        """Record a message. If `add_reply` has recorded it already, only mark it as the answer."""
        reply = self._open_reply()
        if source == "agent" and reply and reply.message == message and not reply.calls:
            reply.is_response = True
        elif source == "user":
            self._append(Entry(source, message, reasoning=self.user_reasoning))
            self.user_reasoning = ""
        else:
            self._append(Entry(source, message, is_response=source == "agent"))

    def add_greeting(self, text: str) -> None:
        self._append(Entry("agent", text, is_greeting=True))

    def add_closing(self, text: str) -> None:
        """Record the message with which the user ends the conversation."""
        self._append(Entry("user", text, reasoning=self.user_reasoning, is_closing=True))
        self.user_reasoning = ""

    def add_system_prompt(self, text: str) -> None:
        """Record the spec's system prompt, ahead of the task."""
        self.entries.insert(0, Entry("system", text))
        self.listener.on_message(self.entries[0])

    def _append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.listener.on_message(entry)

    def add_call(self, call: Call) -> Call:
        """Record a call, and return it so that the caller can `finish` it."""
        reply = self._open_reply()
        if call.by == "user":
            self.entries.append(Entry("user", "", user_calls=[call], reasoning=self.user_reasoning))
            self.user_reasoning = ""
        elif reply:
            reply.calls.append(call)
        else:
            self.entries.append(Entry("agent", "", [call]))
        self.announce(call)
        return call

    def join_user_calls(self, count: int) -> None:
        """Put the user's last `count` calls into one entry, since they came in one reply."""
        # A process of the agent may have made a call of its own in between.
        first, *others = [place for place, it in enumerate(self.entries) if it.user_calls][-count:]
        for removed, place in enumerate(others):
            self.entries[first].user_calls += self.entries.pop(place - removed).user_calls

    def announce(self, call: Call) -> None:
        """Tell the listener that `call` has started, and later how it has ended."""
        call.listener = self.listener
        self.listener.on_call(call)

    def _open_reply(self) -> Entry | None:
        """The last entry, if a model wrote it."""
        if self.entries and self.entries[-1].model:
            return self.entries[-1]
        return None

    @property
    def is_scripted(self) -> bool:
        """Whether the agent is known to use no model."""
        return self.agent in SCRIPTED_AGENTS

    @property
    def greeting(self) -> str:
        return next((entry.message for entry in self.entries if entry.is_greeting), "")

    @property
    def responses(self) -> list[str]:
        """The agent's answer in each turn."""
        return [entry.message for entry in self.entries if entry.is_response]

    @property
    def sent_texts(self) -> list[str]:
        """Each text that the agent's model was sent, once."""
        return [each.text for entry in self.entries for each in entry.sent]

    @property
    def awaits_an_answer(self) -> bool:
        """Whether the user has spoken since the agent's last answer."""
        for entry in reversed(self.entries):
            if entry.is_response or entry.is_said_to_agent:
                return not entry.is_response
        return False

    @property
    def calls(self) -> list[Call]:
        """The agent's calls through the gateway and of a program's own tools, in order."""
        return self.calls_by("agent")

    def calls_by(self, by: str) -> list[Call]:
        """As `calls`, for the `agent`, the `user` or `any` of the two."""
        return [
            call
            for entry in self.entries
            for call in entry.all_calls
            if by in (call.by, "any") and (call.through_gateway or call.own_name)
        ]

    @property
    def message_count(self) -> int:
        """The messages of both sides. The results of one message's calls are one more."""
        said = [it for it in self.entries if it.source != "system" and not it.thread]
        return len(said) + sum(bool(entry.all_calls) for entry in said)

    @property
    def ended_before_the_agent(self) -> bool:
        """Whether the user ended the conversation after the greeting, with no turn of the agent."""
        others = [entry for entry in self.entries if not entry.is_greeting]
        is_asked = any(entry.is_said_to_agent or entry.source == "agent" for entry in others)
        return len(others) < len(self.entries) and not is_asked

"""The images that tools return. They are stored as files, which the trajectory refers to."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import now
from vercel_eval.records.types.usage import Usage
from vercel_eval.text import clip

MAX_IMAGE_BYTES = 64 * 2**20  # bytes in one trial, which stay in memory until the agent has ended
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that ATIF allows
_NAME_LENGTH = 16


@dataclass(frozen=True)
class ToolImage:
    media_type: str
    path: str  # from the trial's folder


@dataclass
class ToolImages:
    files: dict[str, bytes] = field(default_factory=dict)  # by path
    size: int = 0

    def add(self, blocks: Iterable[Mapping[str, Json]]) -> list[ToolImage]:
        """Keep and return the images among MCP content blocks, as far as there is room."""
        kept = []
        for block in blocks:
            data = _image_data(block)
            if not data:
                continue
            name = hashlib.sha256(data).hexdigest()[:_NAME_LENGTH]
            path = f"images/{name}.{block['mimeType'].removeprefix('image/')}"
            if path not in self.files and self.size + len(data) <= MAX_IMAGE_BYTES:
                self.files[path] = data
                self.size += len(data)
            if path in self.files:
                kept.append(ToolImage(block["mimeType"], path))
        return kept


def _image_data(block: Mapping[str, Json]) -> bytes:
    """The bytes of the image in `block`, or none if it holds no usable one."""
    if block.get("type") != "image" or block.get("mimeType") not in _MEDIA_TYPES:
        return b""
    try:
        return base64.b64decode(block.get("data", ""))
    except ValueError:
        return b""


MAX_RESULT_LENGTH = 100_000  # characters of one result in the trajectory
SCRIPTED_AGENTS = ("plan", "nop")
SIDE_THREAD = "side"  # the thread of a program's errands, such as asking for a title or a summary


def wire_name(tool: str) -> str:
    """`service.tool` as agents see it. Providers allow no dot in a name."""
    return tool.replace(".", "__", 1)


def dotted_name(name: str) -> str:
    """The inverse of `wire_name`."""
    return name.replace("__", ".", 1)


@dataclass
class Call:
    """A call of a tool. It is recorded when attempted, so one that never returns is there too."""

    tool: str
    args: JsonObject
    through_gateway: bool = True  # a plan's own `run`, `read` and `write` are not
    text: str = "the call did not finish"
    ok: bool = False
    images: list[ToolImage] = field(default_factory=list)
    own_name: str = ""  # if it is a program's own tool: what the program calls it

    def finish(self, text: str, *, ok: bool) -> None:
        self.text = clip(text, MAX_RESULT_LENGTH)
        self.ok = ok


@dataclass
class Entry:
    """One message, with the calls that came with it."""

    source: str  # system, user or agent
    message: str
    calls: list[Call] = field(default_factory=list)
    is_response: bool = False  # the agent ended its turn with it
    model: str | None = None
    usage: Usage | None = None
    time: str = field(default_factory=now)
    reasoning: str = ""  # of the model that wrote it; no check sees this
    refusal: str = ""
    stop_reason: str = ""
    thread: str = ""  # `SIDE_THREAD` or a sub-agent's; empty in the main conversation


@dataclass
class Transcript:
    agent: str
    entries: list[Entry] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)  # by role: agent, user or judge
    tools: dict[str, JsonObject] = field(default_factory=dict)  # all that were offered, by name
    images: ToolImages = field(default_factory=ToolImages, compare=False)
    user_reasoning: str = ""  # of a simulated user, until the message that it led to is recorded

    def add_tool(self, name: str, description: str | None, schema: JsonObject) -> None:
        """Record that the agent was offered a tool."""
        self.tools[name] = {"name": name, "description": description or "", "parameters": schema}

    def add_usage(self, role: str, usage: Usage) -> None:
        self.usage[role] = self.usage.get(role, Usage()) + usage

    def add_reply(self, message: str, model: str, usage: Usage) -> Entry:
        """Record one reply of the agent's model. The calls that follow belong to it."""
        self.entries.append(Entry("agent", message, model=model, usage=usage))
        self.add_usage("agent", usage)
        return self.entries[-1]

    def add_message(self, source: str, message: str) -> None:
        """Record a message. A model's reply that is already there is only marked as the answer."""
        reply = self._open_reply()
        if source == "agent" and reply and reply.message == message and not reply.calls:
            reply.is_response = True
        elif source == "user":
            self.entries.append(Entry(source, message, reasoning=self.user_reasoning))
            self.user_reasoning = ""
        else:
            self.entries.append(Entry(source, message, is_response=source == "agent"))

    def add_call(self, call: Call) -> Call:
        """Record a call, and return it so that the caller can `finish` it."""
        reply = self._open_reply()
        if reply:
            reply.calls.append(call)
        else:
            self.entries.append(Entry("agent", "", [call]))
        return call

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
    def responses(self) -> list[str]:
        """The agent's answer in each turn."""
        return [entry.message for entry in self.entries if entry.is_response]

    @property
    def awaits_an_answer(self) -> bool:
        """Whether the user has spoken since the agent's last answer."""
        for entry in reversed(self.entries):
            if entry.is_response or (entry.source == "user" and not entry.thread):
                return not entry.is_response
        return False

    @property
    def calls(self) -> list[Call]:
        """The agent's calls through the gateway and of a program's own tools, in order."""
        found = []
        for entry in self.entries:
            found += [call for call in entry.calls if call.through_gateway or call.own_name]
        return found

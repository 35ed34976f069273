"""The interface between the gateway and whatever serves tools, built-in or over MCP.

Nothing here imports `mcp`, which is slow to load.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.text import parse_json

INVALID_PARAMS = -32602  # as JSON-RPC numbers it

RequestHandler = Callable[
    [str, JsonObject], Awaitable[JsonObject]
]  # a request's method and parameters
NotificationHandler = Callable[[str, JsonObject], None]  # a notification's method and parameters


class ProgressCallback(Protocol):
    async def __call__(self, progress: float, total: float | None, message: str | None) -> None: ...


@dataclass(frozen=True)
class Tool:
    name: str  # service.tool
    definition: Mapping[str, Json]  # as MCP lists it: description, inputSchema and so on
    private: bool = False  # for the runner's own steps: no pattern offers it to an agent


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    data: Json = None  # structured content
    content: Sequence[Mapping[str, Json]] = ()  # MCP content blocks, if the server sent any
    original: "ToolResult | None" = None  # before a trigger added to it, for a plan's `save`

    @property
    def sdk_list(self) -> list[Json] | None:
        """The list that a tool of the `mcp` SDK returned, if it returned one.

        The SDK sends one text for each element, and the whole list only as {"result": [...]}.
        """
        match self.data:
            case {"result": list() as elements, **others} if not others:
                with suppress(ValueError):
                    if parse_json(self.text) == self.data:  # the tool returned that very mapping
                        return None
                return elements
        return None


class RequestRejected(Exception):
    """A request got an error in place of a result."""

    def __init__(self, message: str, code: int = INVALID_PARAMS, data: Json = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class ToolServer(Protocol):
    """Anything that lists tools and runs them."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    async def call(self, tool: str, args: Mapping[str, Json]) -> ToolResult:
        """Call a tool. If the tool fails or the server has died, return an error result.

        A lost sandbox raises, and so does whatever goes wrong in the runner.
        """


Forward = Callable[[float | None], Awaitable[ToolResult]]  # makes a call, within so many seconds


class Interceptor(Protocol):
    """Stands between the gateway and the servers, for the tools that the agent is offered."""

    def offered(self, tool: Tool) -> Tool:
        """`tool` as the agent is to get it."""

    async def call(self, call: Call, timeout: float | None, forward: Forward) -> ToolResult:
        """The result of `call`, which has just been recorded, and which `forward` would make."""


class StateInDoubt(Exception):
    """A server has ended a session, and a part of its state may have gone with it."""


class McpServer(ABC):
    """A `ToolServer` that also has resources, prompts, notifications and requests of its own."""

    def __init__(self) -> None:
        self.instructions = ""
        self.capabilities: JsonObject = {}
        # The server's errors in this trial that excuse a failure, such as unreadable replies.
        self.faults: list[str] = []
        # The agent's capabilities that could not be declared to the server.
        self.refused_capabilities: list[str] = []
        self.on_notification: NotificationHandler | None = None
        self.on_request: RequestHandler | None = None  # for roots, sampling and elicitation

    @property
    @abstractmethod
    def tools(self) -> Sequence[Tool]: ...

    @abstractmethod
    async def call(
        self, tool: str, args: Mapping[str, Json], progress: ProgressCallback | None = None
    ) -> ToolResult: ...

    @abstractmethod
    async def request(self, method: str, params: JsonObject) -> JsonObject:
        """Return the result of a request other than a tool call. Raises `RequestRejected`."""

    @abstractmethod
    async def refresh(self) -> None:
        """List the tools again if they may have changed."""

    @abstractmethod
    async def declare_capabilities(self, capabilities: JsonObject) -> None:
        """Tell the server which of roots, sampling and elicitation the agent can answer."""

    @abstractmethod
    async def withheld_tools(self) -> list[str]:
        """Return the tools that only a client with more capabilities than the agent gets.

        Asking can change how the server behaves, so call this only after grading.
        """

    @abstractmethod
    async def confirm_state(self, tool: str, args: Mapping[str, Json], text: str | None) -> None:
        """Raise `StateInDoubt` if a state that was just read may lack what a session held.

        `text` is the call's result, or None if the call failed.
        """

    def reset_for_trial(self) -> None:
        """Forget the last trial's agent, in case the sandbox is reused."""
        self.faults = []
        self.refused_capabilities = []
        self.on_notification = None
        self.on_request = None


def block_text(block: Mapping[str, Json]) -> str:
    """Return the text of a content block, or else the block's type in brackets."""
    match block:
        case {"text": text} | {"resource": {"text": text}}:
            return str(text)
        case {"type": "resource_link", "uri": uri}:
            about = [block[key] for key in ("name", "description") if block.get(key)]
            return " ".join([f"[resource_link {uri}]", *about])
        case {"resource": {"uri": uri}}:
            return f"[resource {uri}]"
    return f"[{block['type']}]"


def result_from_blocks(content: Sequence[Mapping[str, Json]]) -> ToolResult:
    return ToolResult("\n".join(block_text(block) for block in content), content=content)

"""The MCP client of one service or remote server."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import anyio
from anyio.abc import TaskStatus
from mcp import MCPError, SessionNotFoundError, types
from pydantic import ValidationError

from vercel_eval.errors import Fault, explain
from vercel_eval.gateway.client.connection import Connection, Transport, as_json
from vercel_eval.gateway.client.messages import MAX_MESSAGE, TOO_LONG, UNREADABLE
from vercel_eval.gateway.error_collector import ErrorCollector
from vercel_eval.gateway.interface import (
    McpServer,
    ProgressCallback,
    RequestRejected,
    StateInDoubt,
    Tool,
    ToolResult,
    result_from_blocks,
)
from vercel_eval.gateway.tools import has_small_arguments
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import clip, digest
from vercel_eval.timeouts import stall_tolerant_timeout

TOOLS_CHANGED = "notifications/tools/list_changed"
_EVERY_CAPABILITY: JsonObject = {
    "roots": {},
    "sampling": {},
    "elicitation": {"form": {}, "url": {}},
}
_LISTING_SECONDS = 10  # for a later handshake or listing, after which the known tools are kept
_MAX_CAUSE = 500  # a validation error can name a key of any length
_Result = TypeVar("_Result")


class McpClient(McpServer):
    """The client of one MCP server, usable while `keep_connected` runs.

    `connect` returns a transport, and may be called again only if `has_sessions`.
    `confirm_reachable` raises `Fault` if the sandbox or the network has failed, not the server.
    `shared_state` declares that the server loses nothing when it ends a session.
    """

    def __init__(
        self,
        service: str,
        confirm_reachable: Callable[[], Awaitable[object]],
        connect: Callable[[], Transport],
        *,
        has_sessions: bool,
        shared_state: bool = False,
    ) -> None:
        super().__init__()
        self.unanswered_calls = 0  # calls that are under way, or that were given up on
        self.has_lost_session = False  # the server has ended a session that may have held state
        self._service = service
        self._confirm_reachable = confirm_reachable
        self._connect = connect
        self._has_sessions = has_sessions
        self._shared_state = shared_state
        # A digest of each state as it was before any other call, by the digest of its own call.
        self._untouched_states: dict[str, str] = {}
        self._main = Connection({}, self._handle_notification, self._handle_request)
        self._extra: Connection | None = None  # a second session, for tools that `_main` lacks
        self._capabilities: JsonObject = {}  # the capabilities of this trial's agent
        self._capability_tools: set[str] = set()  # tools that appeared with declared capabilities
        self._is_stale = False  # the server has announced a change to its tools
        self._called_since_listing = False
        self._listing_lock = anyio.Lock()
        self._renewal_lock = anyio.Lock()
        self._errors = ErrorCollector()
        self._disconnected = anyio.Event()

    @property
    def tools(self) -> Sequence[Tool]:
        return [
            Tool(f"{self._service}.{name}", definition)
            for name, definition in self._definitions().items()
            if self._capabilities or name not in self._capability_tools
        ]

    def reset_for_trial(self) -> None:
        super().reset_for_trial()
        self._capabilities = {}
        if self.has_lost_session:  # during seed
            self._record_lost_session()

    async def keep_connected(
        self, scope: anyio.CancelScope, *, task_status: TaskStatus[None]
    ) -> None:
        """Connect, list the tools, and keep the connection until `scope` is cancelled."""
        has_started = False
        try:
            with scope, self._errors.active():
                async with (
                    anyio.create_task_group() as self._tasks,
                    self._main.open(self._connect()),
                ):
                    self.instructions = self._main.session.instructions or ""
                    self.capabilities = as_json(self._main.session.server_capabilities)
                    has_started = True
                    task_status.started()
                    await anyio.sleep_forever()
        except Exception as error:
            if not has_started:
                await self._confirm_reachable()
                self._errors.check()
                raise Fault(
                    f"the MCP handshake with `{self._service}` failed: {explain(error)}"
                ) from None
            # A server's failure ends only a call, so an error that ends the connection is the
            # runner's own.
            self._errors.record(error)
        finally:
            self._disconnected.set()

    async def disconnect(self, scope: anyio.CancelScope) -> None:
        """Cancel the `scope` of `keep_connected`, and wait until the sessions are closed."""
        scope.cancel()
        await self._disconnected.wait()

    async def call(
        self, tool: str, args: Mapping[str, Json], progress: ProgressCallback | None = None
    ) -> ToolResult:
        self.unanswered_calls += 1
        try:
            result = await self._call(tool, args, progress)
        except (
            RequestRejected
        ) as error:  # an error or a dead server, which the agent may have caused
            result = ToolResult(f"`{tool}` failed: {error}", is_error=True)
        self.unanswered_calls -= 1
        self._called_since_listing = True
        if self._is_stale:
            await self.refresh()
        return result

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        async with self._classifying_errors(f"{self._service} {method}", params):
            return await self._in_live_session(self._main, lambda it: it.request(method, params))

    async def confirm_state(self, tool: str, args: Mapping[str, Json], text: str | None) -> None:
        """After a lost session, a state counts only if it is seen to outlive sessions.

        A session that has had no calls must show the state, and that must differ from how it began.
        """
        connection = self._connection_for(tool)
        connection.state_reads += text is not None
        call = digest([tool, args])
        if not self.has_lost_session:
            if text is not None and self._has_sessions and not connection.may_hold_state:
                self._untouched_states.setdefault(call, digest(text))
            return
        has_changed = self._untouched_states.get(call) not in (None, digest(text))
        if text is None or not has_changed or text != await self._read_in_new_session(tool, args):
            raise StateInDoubt(
                f"`{self._service}` ended its session. If all its sessions see the same state, "
                "give it `shared_state: true`"
            )

    async def _read_in_new_session(self, tool: str, args: Mapping[str, Json]) -> str | None:
        async with self._best_effort():
            connection = await self._open_session(self._connection_for(tool).declared)
            if connection:
                return _tool_result(await connection.call(tool.partition(".")[2], args)).text
        return None

    async def refresh(self) -> None:
        async with self._listing_lock:
            # Over HTTP, the announcement of a change may come after the call's result.
            may_change = self.capabilities.get("tools", {}).get("listChanged")
            if not (self._is_stale or (may_change and self._called_since_listing)):
                return
            was_announced = self._is_stale
            self._is_stale = self._called_since_listing = False
            problem = await self._list_again()
            if problem and was_announced:
                self.faults.append(f"`{self._service}` did not list its changed tools ({problem})")

    async def _list_again(self) -> str | None:
        """List the tools. Return why that failed, unless the agent may be the cause."""
        was_busy = self.unanswered_calls
        with stall_tolerant_timeout(_LISTING_SECONDS):
            try:
                async with self._classifying_errors(None, {}):
                    for connection in filter(None, (self._main, self._extra)):
                        await self._in_live_session(connection, Connection.list_tools)
            except RequestRejected as error:
                return None if error.code == types.CONNECTION_CLOSED else str(error)
            return None
        if (
            was_busy or self.unanswered_calls
        ):  # a server that does one thing at a time is asked later
            self._is_stale = True
            return None
        return f"no reply within {_LISTING_SECONDS}s"

    async def declare_capabilities(self, capabilities: JsonObject) -> None:
        async with self._listing_lock:
            offered = capabilities | self._capabilities
            if offered == self._capabilities:
                return
            self._capabilities = offered
            await self._declare(offered)
            declared = (self._extra or self._main).declared
            self.refused_capabilities = [name for name in offered if name not in declared]
        self._notify(TOOLS_CHANGED, {})

    async def withheld_tools(self) -> list[str]:
        await self.refresh()
        had = {tool.name for tool in self.tools}
        async with self._listing_lock:
            self.on_request = self.on_notification = None
            await self._declare(_EVERY_CAPABILITY | self._capabilities)
        every = [
            f"{self._service}.{name}"
            for name in self._definitions()
            if name in self._capability_tools
        ]
        return [name for name in every if name not in had]

    def _definitions(self) -> dict[str, JsonObject]:
        definitions = {each["name"]: each for each in self._main.tools}
        for each in self._extra.tools if self._extra else ():
            definitions.setdefault(each["name"], each)
        return definitions

    async def _declare(self, capabilities: JsonObject) -> None:
        """Tell the server of `capabilities`, which were not known when the session began."""
        if capabilities == (self._extra or self._main).declared:
            return
        before = self._definitions().keys()
        async with self._best_effort():
            if self._main.is_stateless or not self._has_sessions:
                await self._main.redeclare(capabilities)
            else:
                await self._add_session(capabilities)
        self._capability_tools |= self._definitions().keys() - before

    async def _add_session(self, capabilities: JsonObject) -> None:
        connection = await self._open_session(capabilities)
        if not connection:
            return
        if self._main.calls:  # that session may hold the state that seed steps made
            self._extra = connection
        else:
            self._main = connection

    async def _open_session(self, capabilities: JsonObject) -> Connection | None:
        """Return a further session, or None if the server refuses it."""
        connection = Connection(capabilities, self._handle_notification, self._handle_request)
        await self._tasks.start(self._keep_extra_connected, connection)
        return connection if connection.is_open else None

    async def _in_live_session(
        self, connection: Connection, send: Callable[[Connection], Awaitable[_Result]]
    ) -> _Result:
        """Send a request, and once more in a new session if the server had ended this one."""
        try:
            return await send(connection)
        except SessionNotFoundError:
            async with self._renewal_lock:
                # A 404 in a session that lives came from the request itself, which may have acted.
                if not connection.successor and await connection.has_ended():
                    await self._renew(connection)
            if not connection.successor:
                connection.calls += 1  # the server may have acted on the request after all
                raise
        return await send(connection.successor)

    async def _renew(self, ended: Connection) -> None:
        if ended.may_hold_state and not self._shared_state:
            self._record_lost_session()
        successor = ended.successor = await self._open_session(ended.declared)
        if not successor:
            return
        if self._main is ended:
            self._main = successor
        elif self._extra is ended:
            self._extra = successor
        for method, params in ended.settings:
            with suppress(MCPError):  # the resource may have gone with the session
                await successor.request(method, params)
        if successor.tools != ended.tools:
            self._notify(TOOLS_CHANGED, {})

    def _record_lost_session(self) -> None:
        self.has_lost_session = True
        self.faults.append(
            f"`{self._service}` ended a session that may have held state (see `shared_state`)"
        )

    async def _keep_extra_connected(
        self, connection: Connection, *, task_status: TaskStatus[None]
    ) -> None:
        has_started = False
        try:
            with self._errors.active():
                async with connection.open(self._connect()):
                    has_started = True
                    task_status.started()
                    await anyio.sleep_forever()
        except Exception:
            if has_started:
                raise
            task_status.started()  # the server may allow only one session

    async def _call(
        self, tool: str, args: Mapping[str, Json], progress: ProgressCallback | None
    ) -> ToolResult:
        name = tool.partition(".")[2]
        connection = self._connection_for(tool)
        async with self._classifying_errors(tool, args):
            raw = await self._in_live_session(connection, lambda it: it.call(name, args, progress))
            return _tool_result(raw)

    def _connection_for(self, tool: str) -> Connection:
        name = tool.partition(".")[2]
        if self._extra and all(each["name"] != name for each in self._main.tools):
            return self._extra
        return self._main

    @asynccontextmanager
    async def _best_effort(self) -> AsyncIterator[None]:
        """Limit the time of the requests in the block, and ignore their failure."""
        with stall_tolerant_timeout(_LISTING_SECONDS), suppress(RequestRejected):
            async with self._classifying_errors(None, {}):
                yield

    @asynccontextmanager
    async def _classifying_errors(
        self, label: str | None, args: Mapping[str, Json]
    ) -> AsyncIterator[None]:
        """Raise the server's failures in the block as `RequestRejected`.

        The runner's own errors are raised unchanged. `label` names the request in `faults`, and
        without it no fault is recorded.
        """
        earlier_line = self._main.last_possible_reply
        try:
            if not self._main.is_open:
                raise MCPError(types.CONNECTION_CLOSED, "the connection is closed")
            with self._errors.active():
                yield
        except (MCPError, ValidationError) as error:
            await self._confirm_reachable()
            if not self._main.is_open:
                # Let `keep_connected` learn why the connection ended.
                await self._disconnected.wait()
            self._errors.check()
            raise self._rejection(error, label, args) from None
        except anyio.get_cancelled_exc_class():
            # No reply came in time, so a line that was printed meanwhile may have been the reply.
            line = self._main.last_possible_reply
            if line is not earlier_line and label and has_small_arguments(args):
                self.faults.append(
                    f"`{label}` got no reply, and a line that its server printed meanwhile "
                    f"could not be read ({line})"
                )
            raise

    def _rejection(
        self, error: MCPError | ValidationError, label: str | None, args: Mapping[str, Json]
    ) -> RequestRejected:
        if label and isinstance(error, SessionNotFoundError):
            self.faults.append(f"`{self._service}` answered `{label}` with status 404")
        cause = _why_unreadable(error)
        if cause is None:
            assert isinstance(error, MCPError)
            return RequestRejected(explain(error), error.code, error.data)
        if label and has_small_arguments(args):
            self.faults.append(f"the reply to `{label}` could not be read ({cause})")
        return RequestRejected(f"the server's reply cannot be read: {cause}", types.INTERNAL_ERROR)

    def _handle_notification(self, method: str, params: JsonObject) -> None:
        if method == TOOLS_CHANGED:
            self._is_stale = True
        self._notify(method, params)

    def _notify(self, method: str, params: JsonObject) -> None:
        if self.on_notification:
            self.on_notification(method, params)

    async def _handle_request(self, method: str, params: JsonObject) -> JsonObject:
        if self.on_request is None:
            raise RequestRejected(f"the agent cannot answer `{method}`", types.INVALID_REQUEST)
        return await self.on_request(method, params)


def _tool_result(raw: JsonObject) -> ToolResult:
    result = types.CallToolResult.model_validate(raw, by_name=False)
    shown = result_from_blocks([as_json(block) for block in result.content])
    return replace(shown, is_error=result.is_error, data=result.structured_content)


def _why_unreadable(error: MCPError | ValidationError) -> str | None:
    """Return what is wrong with the reply, or None if the server sent a proper error."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(str(step) for step in first["loc"])
        return clip(f"it is not a valid result: {place}: {first['msg']}", _MAX_CAUSE)
    if error.code == UNREADABLE:
        return error.message
    # The SDK reads event streams, and gives no code for their faults, only a message.
    if error.message.startswith("SSE stream failed"):
        return TOO_LONG if str(MAX_MESSAGE) in error.message else error.message
    if error.message.startswith("Failed to parse SSE message"):
        return "its event is not a JSON-RPC message"
    return None

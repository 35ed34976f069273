"""Passes the servers' notifications on to an agent that speaks MCP."""

from functools import partial
from typing import Any

import anyio
from mcp import types
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import event_from_wire

from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import JsonObject

_MAX_UNSENT = 1000  # bounds memory; further notifications are dropped
_MAX_SESSIONS = 64  # only the latest sessions are kept, since a client may leave unannounced
_SEND_SECONDS = 5  # a client that has stopped reading must not hold up the others


class NotificationForwarder:
    """Queues the notifications that concern the agent, and sends them to its sessions."""

    def __init__(self, gateway: Gateway) -> None:
        self.subscribed: set[str] = set()  # the URIs that sessions have subscribed to
        self._gateway = gateway
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)  # serves the clients that have no session
        self._sessions: list[ServerSession] = []
        self._unsent: list[tuple[str, JsonObject]] = []
        self._changed = anyio.Event()
        for service, server in gateway.mcp_servers.items():
            server.on_notification = partial(self._enqueue, service)

    def add_session(self, session: ServerSession) -> None:
        self._sessions = [*self._sessions, session][-_MAX_SESSIONS:]

    async def deliver(self) -> None:
        """Send the notifications as they come, until cancelled."""
        while True:
            await self._changed.wait()
            self._changed = anyio.Event()
            while self._unsent:
                await self._send(*self._unsent.pop(0))

    def _enqueue(self, service: str, method: str, params: JsonObject) -> None:
        params = {key: value for key, value in params.items() if key != "_meta"}
        is_repeat = method.endswith("/list_changed") and (method, params) in self._unsent
        has_room = len(self._unsent) < _MAX_UNSENT
        if has_room and not is_repeat and self._concerns_agent(service, method, params):
            self._unsent.append((method, params))
            self._changed.set()

    def _concerns_agent(self, service: str, method: str, params: JsonObject) -> bool:
        resources = self._gateway.resources
        match method.removeprefix("notifications/"):
            case "tools/list_changed":
                return True
            case "resources/list_changed":
                return resources.lists_resources(service)
            case "prompts/list_changed":
                return resources.lists_prompts(service)
            case "resources/updated":
                return resources.may_read(service, params["uri"])
            case "message" | "elicitation/complete":
                return service in self._gateway.visible_servers
        return False

    async def _send(self, method: str, params: JsonObject) -> None:
        event = event_from_wire(method, params)
        if event:
            await self._bus.publish(event)
        if method == "notifications/resources/updated" and params["uri"] not in self.subscribed:
            return
        message: Any = types.Notification[dict[str, Any], str](method=method, params=params)
        for session in self._sessions:
            with anyio.move_on_after(_SEND_SECONDS):
                await session.send_notification(message)

"""The gateway's answers to the requests of an agent that speaks MCP."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from pydantic import BaseModel

from vercel_eval.gateway.interface import ProgressCallback, RequestRejected, ToolResult
from vercel_eval.gateway.resources import prompt_result, resource_result, resource_tool_name
from vercel_eval.gateway.server.notifications import NotificationForwarder
from vercel_eval.gateway.server.request_broker import Context, RequestBroker, client_capabilities
from vercel_eval.gateway.surrogates import encodable_data
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.transcript import Call, wire_name
from vercel_eval.version import __version__

_Handler = Callable[[Any, ProgressCallback], Awaitable[JsonObject]]


class _ListChangedServer(Server[Any]):
    """A server that declares that its lists of tools, resources and prompts can change."""

    def create_initialization_options(self, *given: Any, **named: Any) -> InitializationOptions:
        changes = NotificationOptions(
            prompts_changed=True, resources_changed=True, tools_changed=True
        )
        return super().create_initialization_options(changes)


def mcp_server(
    gateway: Gateway, broker: RequestBroker, notifications: NotificationForwarder
) -> Server[Any]:
    """Build a server that declares only what some service behind the gateway has."""
    handlers = _Handlers(gateway, notifications)
    server = _ListChangedServer(
        "gateway",
        version=__version__,
        instructions=gateway.instructions or None,
        get_tool_input_schema=handlers.input_schema,
    )

    def add(method: str, params_type: type[BaseModel], handler: _Handler) -> None:
        async def handle(context: Context, params: BaseModel) -> JsonObject:
            async def work(progress: ProgressCallback) -> JsonObject:
                for each in gateway.mcp_servers.values():
                    await each.declare_capabilities(client_capabilities(context))
                return await handler(params, progress)

            return await broker.handle(context, work)

        server.add_request_handler(method, params_type, handle)

    async def initialized(context: Context, params: BaseModel) -> None:
        notifications.add_session(context.session)

    async def listen(context: Context, params: types.SubscriptionsListenRequestParams) -> BaseModel:
        for uri in params.notifications.resource_subscriptions or ():
            with suppress(RequestRejected):
                await handlers.subscribe_upstream(uri)
        return await notifications.listen(context, params)

    async def roots_changed(context: Context, params: BaseModel) -> None:
        await handlers.send_to_all("notifications/roots/list_changed", {})

    page = types.PaginatedRequestParams
    served = {name for each in gateway.visible_servers.values() for name in each.capabilities}
    add("tools/list", page, handlers.list_tools)
    add("tools/call", types.CallToolRequestParams, handlers.call_tool)
    add("resources/read", types.ReadResourceRequestParams, handlers.read_resource)
    if "resources" in served:
        add("resources/list", page, handlers.list_resources)
        add("resources/templates/list", page, handlers.list_templates)
        add("resources/subscribe", types.SubscribeRequestParams, handlers.subscribe)
        add("resources/unsubscribe", types.UnsubscribeRequestParams, handlers.unsubscribe)
    if "prompts" in served:
        add("prompts/list", page, handlers.list_prompts)
        add("prompts/get", types.GetPromptRequestParams, handlers.get_prompt)
    if "completions" in served:
        add("completion/complete", types.CompleteRequestParams, handlers.complete)
    if "logging" in served:
        add("logging/setLevel", types.SetLevelRequestParams, handlers.set_level)
    server.add_request_handler(
        "subscriptions/listen", types.SubscriptionsListenRequestParams, listen
    )
    plain = types.NotificationParams
    server.add_notification_handler("notifications/initialized", plain, initialized)
    server.add_notification_handler("notifications/roots/list_changed", plain, roots_changed)
    return server


class _Handlers:
    """The handlers of MCP's methods, which pass each request to the services."""

    def __init__(self, gateway: Gateway, notifications: NotificationForwarder) -> None:
        self._gateway = gateway
        self._resources = gateway.resources
        self._servers = gateway.mcp_servers
        self._notifications = notifications

    def input_schema(self, name: str) -> JsonObject | None:
        tool = self._gateway.served_tools.get(self._gateway.full_name(name))
        return tool.definition.get("inputSchema") if tool else None

    async def list_tools(self, params: object, progress: ProgressCallback) -> JsonObject:
        await self._gateway.refresh()
        tools = self._gateway.served_tools
        listing = [
            {**tool.definition, "name": self._gateway.offered_name(name)}
            for name, tool in tools.items()
        ]
        for each in listing:  # the list may have grown since the trial began
            self._gateway.transcript.add_tool(
                each["name"], each.get("description"), each["inputSchema"]
            )
        return _complete_result(types.ListToolsResult, {"tools": listing})

    async def call_tool(
        self, params: types.CallToolRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        wants_progress = "progress_token" in (params.meta or {})
        result = await self._gateway.call_as_offered(
            params.name,
            params.arguments or {},
            progress=progress if wants_progress else None,
        )
        content = list(result.content)
        if result.text and not content:
            content = [{"type": "text", "text": result.text}]
        fields: JsonObject = {"content": content, "isError": result.is_error}
        if result.data is not None:
            fields["structuredContent"] = result.data
        return _complete_result(types.CallToolResult, fields)

    async def list_resources(self, params: object, progress: ProgressCallback) -> JsonObject:
        found = [each for name in self._servers for each in await self._resources.resources(name)]
        return _complete_result(types.ListResourcesResult, {"resources": found})

    async def list_templates(self, params: object, progress: ProgressCallback) -> JsonObject:
        found = [each for name in self._servers for each in await self._resources.templates(name)]
        return _complete_result(types.ListResourceTemplatesResult, {"resourceTemplates": found})

    async def read_resource(
        self, params: types.ReadResourceRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        service = await self._resources.service_for(params.uri)
        read = partial(self._resources.read, service, params.uri)
        args = {"uri": params.uri}
        result = await self._record_as_call(service, "read_resource", args, read, resource_result)
        return _complete_result(types.ReadResourceResult, result)

    async def subscribe_upstream(self, uri: str) -> None:
        server = self._servers[await self._resources.service_for(uri)]
        await server.request("resources/subscribe", {"uri": uri})

    async def subscribe(
        self, params: types.SubscribeRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        self._notifications.subscribed.add(params.uri)
        await self.subscribe_upstream(params.uri)
        return {}

    async def unsubscribe(
        self, params: types.UnsubscribeRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        self._notifications.subscribed.discard(params.uri)
        server = self._servers[await self._resources.service_for(params.uri)]
        await server.request("resources/unsubscribe", {"uri": params.uri})
        return {}

    async def list_prompts(self, params: object, progress: ProgressCallback) -> JsonObject:
        found = [
            each | {"name": wire_name(f"{service}.{each['name']}")}
            for service in self._servers
            for each in await self._resources.prompts(service)
        ]
        return _complete_result(types.ListPromptsResult, {"prompts": found})

    async def get_prompt(
        self, params: types.GetPromptRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        service, name = self._resolve_prompt(params.name)
        get = partial(self._resources.prompt, service, name, params.arguments)
        args = {"name": name, "arguments": params.arguments or {}}
        result = await self._record_as_call(service, "get_prompt", args, get, prompt_result)
        return _complete_result(types.GetPromptResult, result)

    async def complete(
        self, params: types.CompleteRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        asked = params.model_dump(by_alias=True, exclude_none=True, exclude={"meta"})
        if isinstance(params.ref, types.PromptReference):
            service, asked["ref"]["name"] = self._resolve_prompt(params.ref.name)
        else:
            service = await self._resources.service_for(params.ref.uri)
        result = await self._servers[service].request("completion/complete", asked)
        return _complete_result(types.CompleteResult, {"completion": result["completion"]})

    async def set_level(
        self, params: types.SetLevelRequestParams, progress: ProgressCallback
    ) -> JsonObject:
        await self.send_to_all("logging/setLevel", {"level": params.level})
        return {}

    async def send_to_all(self, method: str, params: JsonObject) -> None:
        for server in self._gateway.visible_servers.values():
            with suppress(RequestRejected):  # not every server knows the method
                await server.request(method, params)

    def _resolve_prompt(self, wire: str) -> tuple[str, str]:
        service, _, name = self._gateway.full_name(wire).partition(".")
        if not self._resources.may_get(service, name):
            raise RequestRejected(f"there is no prompt `{wire}`")
        return service, name

    async def _record_as_call(
        self,
        service: str,
        tool_name: str,
        args: JsonObject,
        fetch: Callable[[], Awaitable[JsonObject]],
        show: Callable[[JsonObject], ToolResult],
    ) -> JsonObject:
        """Return what `fetch` gives, and record it as the call that a model would have made."""
        outcomes: list[JsonObject | RequestRejected] = []

        async def attempt(call: Call) -> ToolResult:
            try:
                result = await fetch()
            except RequestRejected as error:
                outcomes.append(error)
                return ToolResult(str(error), is_error=True)
            outcomes.append(result)
            return show(result)

        tool = resource_tool_name(service, self._servers[service], tool_name)
        shown = await self._gateway.record(tool, args, attempt)
        outcome = outcomes[0] if outcomes else RequestRejected(shown.text)
        if isinstance(outcome, RequestRejected):
            raise outcome
        return outcome


def _complete_result(kind: type[BaseModel], fields: JsonObject) -> JsonObject:
    """Return a result with the defaults that some version of the protocol requires."""
    result = kind.model_validate(encodable_data(fields), by_name=False)
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)

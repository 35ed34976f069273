"""Gives an agent the resources and prompts that the spec allows. Others could hold answers.

An agent that speaks MCP reads them with MCP's own methods. Plans and models can only call tools,
so they get four tools for each service.
"""

import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from vercel_eval.gateway.interface import (
    McpServer,
    RequestRejected,
    Tool,
    ToolResult,
    result_from_blocks,
)
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.tool_patterns import is_allowed, is_hidden, may_offer_service
from vercel_eval.text import clip

MAX_PAGES = 1000  # ends a listing whose cursors never run out
_NOT_FOUND = -32002  # MCP's code for a missing resource
_METHOD_NOT_FOUND = -32601
_MAX_QUOTE = 1000  # an error quotes the agent's URI or name, which could be any length


class ResourceProxy:
    """Lists and reads the servers' resources and prompts, filtered by the agent's patterns.

    Patterns match `service.URI` and `service.prompt`. Methods raise `RequestRejected`.
    """

    def __init__(
        self, servers: Mapping[str, McpServer], resources: Sequence[str], prompts: Sequence[str]
    ) -> None:
        self.servers = servers
        self._resources = resources
        self._prompts = prompts
        self._links: dict[str, set[str]] = defaultdict(set)  # by service

    def allow_linked(self, service: str, content: Sequence[Mapping[str, Json]]) -> None:
        """Allow the resources that a result links to: the server meant the agent to have them."""
        for block in content:
            if block.get("type") == "resource_link":
                self._links[service].add(block["uri"])

    def has_links(self, service: str) -> bool:
        return service in self._links

    def lists_resources(self, service: str) -> bool:
        has_any = "resources" in self.servers[service].capabilities
        return has_any and may_offer_service(service, self._resources)

    def lists_prompts(self, service: str) -> bool:
        return "prompts" in self.servers[service].capabilities and may_offer_service(
            service, self._prompts
        )

    def may_read(self, service: str, uri: str) -> bool:
        if self._hides(service, uri):
            return False
        if uri in self._links.get(service, ()):
            return True
        # A server could resolve `docs/../answers` to something that no pattern offers.
        has_parent_segment = ".." in re.split(r"[/\\?#]", _unescaped(uri))
        return not has_parent_segment and is_allowed(f"{service}.{uri}", self._resources)

    def may_get(self, service: str, prompt: str) -> bool:
        return service in self.servers and is_allowed(f"{service}.{prompt}", self._prompts)

    async def resources(self, service: str) -> list[JsonObject]:
        if not self.lists_resources(service):
            return []
        found = await self._list(service, "resources/list", "resources")
        return [each for each in found if self.may_read(service, each["uri"])]

    async def templates(self, service: str) -> list[JsonObject]:
        if not self.lists_resources(service):
            return []
        found = await self._list(service, "resources/templates/list", "resourceTemplates")
        return [each for each in found if self.may_read(service, each["uriTemplate"])]

    async def prompts(self, service: str) -> list[JsonObject]:
        if not self.lists_prompts(service):
            return []
        found = await self._list(service, "prompts/list", "prompts")
        return [each for each in found if self.may_get(service, each["name"])]

    async def service_for(self, uri: str) -> str:
        """Return the service to ask for `uri`, since a request in MCP names no service."""
        candidates = [service for service in self.servers if self.may_read(service, uri)]
        for service in candidates:
            if uri in self._links.get(service, ()):
                return service
        candidates = [service for service in candidates if self.lists_resources(service)]
        if not candidates:
            raise _no_resource(uri)
        if len(candidates) > 1:
            for service in candidates:
                with suppress(RequestRejected):
                    if await self._lists_uri(service, uri):
                        return service
        return candidates[0]

    async def read(self, service: str, uri: str) -> JsonObject:
        if not self.may_read(service, uri):
            raise _no_resource(uri)
        result = await self.servers[service].request("resources/read", {"uri": uri})
        # A folder's contents have URIs of their own.
        contents = [each for each in result["contents"] if not self._hides(service, each["uri"])]
        return {"contents": contents}

    async def prompt(self, service: str, name: str, arguments: Json) -> JsonObject:
        if not self.may_get(service, name):
            raise RequestRejected(f"there is no prompt `{clip(name, _MAX_QUOTE)}`")
        params = {"name": name, "arguments": arguments or {}}
        return await self.servers[service].request("prompts/get", params)

    def _hides(self, service: str, uri: str) -> bool:
        """Tell whether a pattern hides `uri`, or a spelling that a server may take for the same."""
        plain = _unescaped(uri)
        path = re.split("[?#]", plain)[0]
        spellings = {uri, plain, path, re.sub(r"(?<=[^:/])/(\.?/)+", "/", path).rstrip("/")}
        patterns = [pattern.casefold() for pattern in self._resources]
        return any(is_hidden(f"{service}.{each}".casefold(), patterns) for each in spellings)

    async def _lists_uri(self, service: str, uri: str) -> bool:
        if any(each["uri"] == uri for each in await self.resources(service)):
            return True
        templates = await self.templates(service)
        return any(
            fnmatchcase(uri, re.sub("{.*?}", "*", each["uriTemplate"])) for each in templates
        )

    async def _list(self, service: str, method: str, key: str) -> list[JsonObject]:
        found: list[JsonObject] = []
        params: JsonObject = {}
        for _ in range(MAX_PAGES):
            try:
                page = await self.servers[service].request(method, params)
            except RequestRejected as error:
                if error.code == _METHOD_NOT_FOUND:  # as for templates, on a server that has none
                    return found
                raise
            found += page[key]
            if not page.get("nextCursor"):
                return found
            params = {"cursor": page["nextCursor"]}
        raise RequestRejected(f"`{method}` of `{service}` is past the limit of {MAX_PAGES} pages")


def _unescaped(uri: str) -> str:
    """Return `uri` without escapes, and without the white space that URL parsers drop."""
    return re.sub(r"[\t\r\n]", "", unquote(uri)).strip()


def _no_resource(uri: str) -> RequestRejected:
    """The error for both a hidden and a missing resource, so the agent cannot tell them apart."""
    return RequestRejected(f"there is no resource `{clip(uri, _MAX_QUOTE)}`", _NOT_FOUND)


_STRING_SCHEMA = {"type": "string"}
_DEFINITIONS: dict[str, JsonObject] = {
    "list_resources": {
        "description": "List the resources that can be read, and the templates of further URIs.",
        "inputSchema": {"type": "object", "properties": {}},
    },
    "read_resource": {
        "description": "Read a resource, such as one that a resource_link points to.",
        "inputSchema": {
            "type": "object",
            "properties": {"uri": _STRING_SCHEMA},
            "required": ["uri"],
        },
    },
    "list_prompts": {
        "description": "List the prompts, with their arguments.",
        "inputSchema": {"type": "object", "properties": {}},
    },
    "get_prompt": {
        "description": "Get the messages of a prompt.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": _STRING_SCHEMA,
                "arguments": {"type": "object", "additionalProperties": _STRING_SCHEMA},
            },
            "required": ["name"],
        },
    },
}
RESOURCE_TOOL_NAMES = tuple(_DEFINITIONS)


class ResourceTool(NamedTuple):
    """A tool that lists or reads the resources or prompts of one service."""

    tool: Tool
    read: Callable[[Mapping[str, Json]], Awaitable[ToolResult]]

    async def call(self, args: Mapping[str, Json]) -> ToolResult:
        for name in self.tool.definition["inputSchema"].get("required", ()):
            if not isinstance(args.get(name), str):
                return ToolResult(f"bad arguments: `{name}` must be text", is_error=True)
        try:
            return await self.read(args)
        except RequestRejected as error:
            return ToolResult(str(error), is_error=True)


def resource_tools(proxy: ResourceProxy) -> Iterator[ResourceTool]:
    """Yield the tools for the resources and prompts that each service offers at this moment."""
    for service, server in proxy.servers.items():
        actions = {}
        if proxy.lists_resources(service):
            actions["list_resources"] = _list_resources
        if proxy.lists_resources(service) or proxy.has_links(service):
            actions["read_resource"] = _read_resource
        if proxy.lists_prompts(service):
            actions |= {"list_prompts": _list_prompts, "get_prompt": _get_prompt}
        for name, action in actions.items():
            tool = Tool(resource_tool_name(service, server, name), _DEFINITIONS[name])
            yield ResourceTool(tool, partial(action, proxy, service))


def resource_tool_name(service: str, server: McpServer, name: str) -> str:
    """Return `service.name`, with underscores added if the server has a tool of that name."""
    taken = {tool.name for tool in server.tools}
    dotted = f"{service}.{name}"
    while dotted in taken:
        dotted += "_"
    return dotted


def resource_result(result: JsonObject) -> ToolResult:
    return result_from_blocks([_content_block(contents) for contents in result["contents"]])


def prompt_result(result: JsonObject) -> ToolResult:
    return result_from_blocks([message["content"] for message in result["messages"]])


def _content_block(contents: JsonObject) -> JsonObject:
    match contents:
        case {"blob": data, "mimeType": str(kind)} if kind.startswith("image/"):
            return {"type": "image", "data": data, "mimeType": kind}
    return {"type": "resource", "resource": contents}


def _listing_result(data: JsonObject) -> ToolResult:
    return ToolResult(json.dumps(data, ensure_ascii=False), data=data)


async def _list_resources(
    proxy: ResourceProxy, service: str, args: Mapping[str, Json]
) -> ToolResult:
    resources = await proxy.resources(service)
    return _listing_result({"resources": resources, "templates": await proxy.templates(service)})


async def _read_resource(
    proxy: ResourceProxy, service: str, args: Mapping[str, Json]
) -> ToolResult:
    return resource_result(await proxy.read(service, args["uri"]))


async def _list_prompts(proxy: ResourceProxy, service: str, args: Mapping[str, Json]) -> ToolResult:
    return _listing_result({"prompts": await proxy.prompts(service)})


async def _get_prompt(proxy: ResourceProxy, service: str, args: Mapping[str, Json]) -> ToolResult:
    return prompt_result(await proxy.prompt(service, args["name"], args.get("arguments")))

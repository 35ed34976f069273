"""The library as tools, for the agents that can only call tools: plans and models."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from vercel_eval.gateway.library import Library
from vercel_eval.gateway.servers import McpServer, Rejected, Tool, ToolResult, result_of
from vercel_eval.json_types import Json, JsonObject

_TEXT = {"type": "string"}
_DEFINITIONS: dict[str, JsonObject] = {
    "list_resources": {
        "description": "List the resources that can be read, and the templates of further URIs.",
        "inputSchema": {"type": "object", "properties": {}},
    },
    "read_resource": {
        "description": "Read a resource, such as one that a resource_link points to.",
        "inputSchema": {"type": "object", "properties": {"uri": _TEXT}, "required": ["uri"]},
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
                "name": _TEXT,
                "arguments": {"type": "object", "additionalProperties": _TEXT},
            },
            "required": ["name"],
        },
    },
}
READING_TOOLS = tuple(_DEFINITIONS)


class Reader(NamedTuple):
    tool: Tool
    read: Callable[[Mapping[str, Json]], Awaitable[ToolResult]]

    async def call(self, args: Mapping[str, Json]) -> ToolResult:
        for name in self.tool.definition["inputSchema"].get("required", ()):
            if not isinstance(args.get(name), str):
                return ToolResult(f"bad arguments: `{name}` must be text", is_error=True)
        try:
            return await self.read(args)
        except Rejected as error:
            return ToolResult(str(error), is_error=True)


def readers(library: Library) -> Iterator[Reader]:
    """Yield the tools for what each service has to read at this moment."""
    for service, server in library.servers.items():
        actions = {}
        if library.lists_resources(service):
            actions["list_resources"] = _list_resources
        if library.lists_resources(service) or library.has_links(service):
            actions["read_resource"] = _read_resource
        if library.lists_prompts(service):
            actions |= {"list_prompts": _list_prompts, "get_prompt": _get_prompt}
        for name, action in actions.items():
            tool = Tool(reader_name(service, server, name), _DEFINITIONS[name])
            yield Reader(tool, partial(action, library, service))


def reader_name(service: str, server: McpServer, name: str) -> str:
    """Return `service.name`, with underscores added if the server has a tool of that name."""
    taken = {tool.name for tool in server.tools}
    dotted = f"{service}.{name}"
    while dotted in taken:
        dotted += "_"
    return dotted


def resource_result(result: JsonObject) -> ToolResult:
    return result_of([_block(contents) for contents in result["contents"]])


def prompt_result(result: JsonObject) -> ToolResult:
    return result_of([message["content"] for message in result["messages"]])


def _block(contents: JsonObject) -> JsonObject:
    match contents:
        case {"blob": data, "mimeType": str(kind)} if kind.startswith("image/"):
            return {"type": "image", "data": data, "mimeType": kind}
    return {"type": "resource", "resource": contents}


def _listing(data: JsonObject) -> ToolResult:
    return ToolResult(json.dumps(data, ensure_ascii=False), data=data)


async def _list_resources(library: Library, service: str, args: Mapping[str, Json]) -> ToolResult:
    resources = await library.resources(service)
    return _listing({"resources": resources, "templates": await library.templates(service)})


async def _read_resource(library: Library, service: str, args: Mapping[str, Json]) -> ToolResult:
    return resource_result(await library.read(service, args["uri"]))


async def _list_prompts(library: Library, service: str, args: Mapping[str, Json]) -> ToolResult:
    return _listing({"prompts": await library.prompts(service)})


async def _get_prompt(library: Library, service: str, args: Mapping[str, Json]) -> ToolResult:
    return prompt_result(await library.prompt(service, args["name"], args.get("arguments")))

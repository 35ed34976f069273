"""A server that speaks the AgentEnv environment protocol: MCP for the agent, and data routes for the runner."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from vercel_eval.errors import Fault, explain
from vercel_eval.gateway.tools import Server, Tool, ToolResult
from vercel_eval.gateway.upstream import MAX_MESSAGE, http_client
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.text import as_text, brief, parse_json

CARD = "/.well-known/agent-env.json"
RPC = "/agentenv"
METHODS = ("data/reset", "data/add", "data/get")
HIDDEN = "agentenv.io/hiddenByDefault"  # in a tool's `_meta`: it is for the task, not for the agent


async def _fetch(sandbox: Sandbox, port: int, path: str, body: Any = None) -> dict[str, Any]:
    """The JSON object at `path`, posting `body` if there is one."""
    method, content = "GET" if body is None else "POST", bytearray()
    async with http_client(sandbox, port) as client, client.stream(method, path, json=body) as response:
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > MAX_MESSAGE:
                raise Fault(f"the answer to {method} {path} is past the limit of {MAX_MESSAGE // 2**20} MiB")
    if not response.is_success:
        raise Fault(f"{method} {path} gave HTTP {response.status_code}")
    try:
        value = parse_json(content.decode())
    except ValueError as error:
        raise Fault(f"the answer to {method} {path} is not JSON ({error})") from None
    if not isinstance(value, dict):
        raise Fault(f"the answer to {method} {path} is not a JSON object: {brief(value, 120)}")
    return value


async def mcp_path(sandbox: Sandbox, port: int) -> str:
    """Where the server's card says that MCP is."""
    try:
        interfaces = (await _fetch(sandbox, port, CARD)).get("additionalInterfaces")
    except Exception as error:
        sandbox.link.check()
        raise Fault(f"it has no AgentEnv card: {explain(error)}; a plain MCP server needs `mcp` instead") from None
    for interface in interfaces if isinstance(interfaces, list) else ():
        match interface:
            case {"transport": "mcp", "url": str(url)} if url:
                return "/" + urlsplit(url).path.lstrip("/")  # a card cannot send the runner to another address
    return "/mcp"


def _text_of(result: Any) -> str:
    """A lone part loses its wrapping, so that a `state` is the data itself."""
    match result:
        case {"parts": [{"kind": "data", "data": value}]}:
            return json.dumps(value, ensure_ascii=False)
        case {"parts": [{"kind": "text", "text": str(text)}]}:
            return text
        case {"parts": list(parts)}:
            return json.dumps(parts, ensure_ascii=False)
    raise Fault(f"its result has no list of `parts`: {brief(result)}")


def _result_of(answer: Mapping[str, Any]) -> Any:
    match answer:
        case {"error": {"message": message, "data": {"detail": detail}}}:
            raise Fault(f"{as_text(message)}: {as_text(detail)}")
        case {"error": {"message": message}}:
            raise Fault(as_text(message) or brief(answer["error"]))
        case {"result": result} if not answer.get("error"):
            return result
    raise Fault(f"the answer is not a JSON-RPC result: {brief(answer)}")


class Environment:
    """The tools of `mcp`, with the data routes as private tools beside them."""

    def __init__(self, service: str, sandbox: Sandbox, port: int, mcp: Server) -> None:
        self._sandbox, self._port, self._mcp = sandbox, port, mcp
        self._routes = {f"{service}.{method}": method for method in METHODS}
        self.tools: Sequence[Tool] = [
            *(
                replace(tool, private=bool(tool.definition.get("_meta", {}).get(HIDDEN)))
                for tool in mcp.tools
                if tool.name not in self._routes  # a public namesake would let the agent through to the route
            ),
            *(Tool(name, {}, private=True) for name in self._routes),
        ]

    async def call(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        if (method := self._routes.get(tool)) is None:
            return await self._mcp.call(tool, args)
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": dict(args)}
        try:
            result = _result_of(await _fetch(self._sandbox, self._port, RPC, request))
            return ToolResult(_text_of(result) if method == "data/get" else as_text(result))
        except Exception as error:  # a refusal or a dead server, which the agent may have caused
            await self._sandbox.link.ask("ping")
            return ToolResult(f"`{tool}` failed: {explain(error)}", is_error=True)

"""The resources and prompts that an agent may have. Any other could hold the task's answers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote

from vercel_eval.gateway.patterns import allowed, hidden, reaches
from vercel_eval.gateway.servers import McpServer, Rejected
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.text import clip

MAX_PAGES = 1000
_NOT_FOUND = -32002  # MCP's code for a missing resource
_METHOD_NOT_FOUND = -32601
_MAX_QUOTE = 1000


class Library:
    """Patterns match `service.URI` and `service.prompt`. Methods raise `Rejected`."""

    def __init__(
        self, servers: Mapping[str, McpServer], resources: Sequence[str], prompts: Sequence[str]
    ) -> None:
        self.servers = servers
        self._resources = resources
        self._prompts = prompts
        self._links: dict[str, set[str]] = defaultdict(set)  # by service

    def note_links(self, service: str, content: Sequence[Mapping[str, Json]]) -> None:
        """Allow the resources that a result links to: the server meant the agent to have them."""
        for block in content:
            if block.get("type") == "resource_link":
                self._links[service].add(block["uri"])

    def has_links(self, service: str) -> bool:
        return service in self._links

    def lists_resources(self, service: str) -> bool:
        has_any = "resources" in self.servers[service].capabilities
        return has_any and reaches(service, self._resources)

    def lists_prompts(self, service: str) -> bool:
        return "prompts" in self.servers[service].capabilities and reaches(service, self._prompts)

    def may_read(self, service: str, uri: str) -> bool:
        if self._hides(service, uri):
            return False
        if uri in self._links.get(service, ()):
            return True
        # A server could resolve `docs/../answers` to something that no pattern offers.
        climbs = ".." in re.split(r"[/\\?#]", _plain(uri))
        return not climbs and allowed(f"{service}.{uri}", self._resources)

    def may_get(self, service: str, prompt: str) -> bool:
        return service in self.servers and allowed(f"{service}.{prompt}", self._prompts)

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

    async def owner(self, uri: str) -> str:
        """Return the service to ask for `uri`, for an agent that names none."""
        candidates = [service for service in self.servers if self.may_read(service, uri)]
        for service in candidates:
            if uri in self._links.get(service, ()):
                return service
        candidates = [service for service in candidates if self.lists_resources(service)]
        if not candidates:
            raise _no_resource(uri)
        if len(candidates) > 1:
            for service in candidates:
                with suppress(Rejected):
                    if await self._has(service, uri):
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
            raise Rejected(f"there is no prompt `{clip(name, _MAX_QUOTE)}`")
        params = {"name": name, "arguments": arguments or {}}
        return await self.servers[service].request("prompts/get", params)

    def _hides(self, service: str, uri: str) -> bool:
        """Tell whether a pattern hides `uri`, or a spelling that a server may take for the same."""
        plain = _plain(uri)
        path = re.split("[?#]", plain)[0]
        spellings = {uri, plain, path, re.sub(r"(?<=[^:/])/(\.?/)+", "/", path).rstrip("/")}
        patterns = [pattern.casefold() for pattern in self._resources]
        return any(hidden(f"{service}.{each}".casefold(), patterns) for each in spellings)

    async def _has(self, service: str, uri: str) -> bool:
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
            except Rejected as error:
                if error.code == _METHOD_NOT_FOUND:  # as for templates, on a server that has none
                    return found
                raise
            found += page[key]
            if not page.get("nextCursor"):
                return found
            params = {"cursor": page["nextCursor"]}
        raise Rejected(f"`{method}` of `{service}` is past the limit of {MAX_PAGES} pages")


def _plain(uri: str) -> str:
    """Return `uri` without escapes, and without the white space that URL parsers drop."""
    return re.sub(r"[\t\r\n]", "", unquote(uri)).strip()


def _no_resource(uri: str) -> Rejected:
    """A hidden resource and a missing one look the same."""
    return Rejected(f"there is no resource `{clip(uri, _MAX_QUOTE)}`", _NOT_FOUND)

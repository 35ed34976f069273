"""What a program may ask of the provider. The relay is a way out of the sandbox."""

from collections.abc import Iterator

from vercel_eval.agents.relay.protocols import (
    ApiProtocol,
)
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies import lenient
from vercel_eval.spec.model import Model
from vercel_eval.text import brief, parse_json

MAX_REQUEST = 32 * 2**20  # Anthropic's own limit

# With these, a provider or a gateway would use another model, address or key, or would do work
# that no reply shows.
_FORBIDDEN = (
    "models",
    "fallbacks",
    "context_window_fallbacks",
    "content_policy_fallbacks",
    "provideroptions",
    "api_base",
    "base_url",
    "api_key",
    "custom_llm_provider",
    "user_config",
    "extra_body",
    "extra_headers",
    "background",
    "prompt",
)
# These turn on tools at the provider without naming them under `tools`.
_PROVIDER_TOOLS = (
    "mcp_servers",
    "container",
    "web_search_options",
    "plugins",
    "search_parameters",
    "enable_search",
    "data_sources",
)
_READ = ("model", "tools", "messages", "input", "stream", "stream_options", "n")
_HOLDING_PARTS = ("messages", "input", "system", "content", "output", "source", "image_url", "file")
_ADDRESSES = ("url", "image_url", "file_url", "video_url", "audio_url", "file_data")


class Refused(Exception):
    """The relay does not pass a request on. The program is told why."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def read_request(data: bytes, model: Model) -> JsonObject:
    """The body of a request that asks `model` for one reply. Raises `Refused`."""
    if len(data) > MAX_REQUEST:
        raise Refused(413, f"the request is past the limit of {MAX_REQUEST // 2**20} MiB")
    try:
        request = parse_json(data.decode())
    except ValueError as error:
        raise Refused(400, f"the request is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise Refused(400, "the request is not a JSON object")
    if request.get("model") != model.name:
        asked = brief(request.get("model"), 100)
        raise Refused(400, f"the agent's model is `{model.name}`, not {asked}")
    if request.get("n") not in (None, 1):
        raise Refused(400, "`n` must be 1")
    for key, value in request.items():
        # Some servers read keys in any case, so `Model` could stand in for `model`.
        is_disguised = key != key.casefold() and key.casefold() in (*_READ, *_PROVIDER_TOOLS)
        if is_disguised or (value and key.casefold() in _FORBIDDEN):
            raise Refused(400, f"a request cannot have {brief(key, 100)}")
    return request


def confined(request: JsonObject, protocol: ApiProtocol) -> JsonObject:
    """`request` without anything that has the provider reach out. Raises `Refused`."""
    for address in _addresses(request):
        raise Refused(400, f"the provider may not fetch {brief(address, 100)}; send its content")
    request = {key: value for key, value in request.items() if key not in _PROVIDER_TOOLS}
    if isinstance(request.get("input"), list):
        request["input"] = [_with_own_tools(item, protocol) for item in request["input"]]
    offered = request.get("tools")
    request = lenient.mapping(_with_own_tools(request, protocol))
    if offered and not request["tools"]:
        for key in ("tools", "tool_choice", "parallel_tool_calls"):
            request.pop(key, None)
    return request


def _with_own_tools(owner: Json, protocol: ApiProtocol) -> Json:
    if not lenient.mapping(owner).get("tools"):
        return owner
    own = filter(protocol.is_client_tool, lenient.mappings(owner["tools"]))
    return owner | {"tools": [_with_own_tools(tool, protocol) for tool in own]}


def _addresses(request: JsonObject) -> Iterator[str]:
    """The addresses of the pictures and files that the provider would have to fetch."""
    pending = [request]
    while pending:
        part = pending.pop()
        if lenient.string(part.get("type")).endswith(("tool_use", "_call")):
            continue  # a call's arguments are only text to the provider
        for key, value in part.items():
            name = key.casefold()
            if name in _ADDRESSES and _is_address(name, value):
                yield value
            elif name in (*_HOLDING_PARTS, *_ADDRESSES):
                pending += [value] if isinstance(value, dict) else lenient.mappings(value)


def _is_address(key: str, value: Json) -> bool:
    if not isinstance(value, str) or value.startswith("data:"):
        return False
    return ":" in value if key == "file_data" else bool(value)  # that one may be plain base64

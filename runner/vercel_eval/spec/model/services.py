"""What offers tools or ports to a trial: a sandbox's `services`, and the remote `servers`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from vercel_eval.spec.host.files import Source
from vercel_eval.spec.host.functions import syntax_error, why_not_a_module
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    Assessment,
    Edit,
    assess_amount_edit,
    assess_user_edit,
    narrowed,
    widened,
)
from vercel_eval.spec.keys.json_schema import if_type
from vercel_eval.spec.keys.key import FilledAs, Key, Part, Templates, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    BOOLEAN,
    COMMAND,
    DURATION,
    ENV,
    HOST_FILES,
    SCALAR,
    TEXT,
    Command,
    list_of,
    mapping_of,
    mapping_with,
    named,
    object_of,
    one_of,
    sorted_tuple,
    text_matching,
    whole_number,
)
from vercel_eval.spec.model.steps import LONE_STEP, Step
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS

START_TIMEOUT = 60.0
MAX_PORT = 65535
OFFERS_TOOLS = widened("its tools may be offered to the agent")
RESERVED_NAMES = ("seed", *BUILT_IN_TOOLS)
_DEFAULT_MCP_PATH = "/mcp"

_MCP_PATH = Key(
    text_matching(r"^/[!-~]*$", "Start the path with /."),
    "The endpoint's path.",
    default=_DEFAULT_MCP_PATH,
)
_MCP_OVER_HTTP = mapping_with({"path": _MCP_PATH}, description="An MCP server on $PORT.")
_SHARED_STATE = "All MCP sessions see the same state, so nothing is lost when the server ends one."


@dataclass(frozen=True, kw_only=True)
class Service(Part):
    name: str
    run: Command = spec_key(
        COMMAND,
        "The command that starts the service and stays in the foreground.",
        default="",
        replaces=("functions",),
    )
    functions: Source | None = spec_key(
        HOST_FILES,
        "In place of `run`: a Python file or package, relative to the spec's folder, whose public "
        "functions are the service's tools.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.HOST_PATH,
        replaces=("run", "mcp", "protocol"),
    )
    env: Mapping[str, str] = spec_key(
        ENV, "Variables for the service. Values are rendered.", default={}
    )
    port: int | None = spec_key(
        whole_number(minimum=1, maximum=MAX_PORT),
        "A fixed port, in place of a free one.",
        default=None,
    )
    user: str | None = spec_key(
        TEXT,
        "The user to run as where the sandbox runs as root. Elsewhere the service runs as the "
        "sandbox's ordinary user.",
        default=None,
        on_edit=assess_user_edit,
    )
    ready: Step | None = spec_key(
        LONE_STEP,
        "A step that is repeated until it succeeds. Its timeout bounds the whole wait.",
        default=None,
    )
    after: tuple[str, ...] = spec_key(
        list_of(TEXT, into=sorted_tuple),
        "Services of the same sandbox that must be ready first; `seed` starts this one at the end "
        "of seed.",
        default=(),
    )
    # After loading it is "stdio", as for `functions`, or the HTTP path. It is None for a service
    # that has no tools.
    mcp: str | None = spec_key(
        if_type("object", _MCP_OVER_HTTP, one_of("stdio")),
        "The service is an MCP server: stdio, or {path: /mcp} for streamable HTTP on $PORT.",
        default=None,
        on_edit=lambda edit: None if edit.old else OFFERS_TOOLS,
    )
    protocol: str | None = spec_key(
        one_of("agentenv"),
        "The service speaks the AgentEnv environment protocol. The agent gets its MCP tools; seed "
        "and state can also call service.data/reset, data/add and data/get.",
        default=None,
    )
    shared_state: bool = spec_key(BOOLEAN, _SHARED_STATE, default=False)
    timeout: float = spec_key(
        DURATION,
        "How long the service may take to become ready. Default: 60s.",
        default=START_TIMEOUT,
        filled=FilledAs.VALUE,
        on_edit=assess_amount_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if place.name in RESERVED_NAMES:
            place.error(f"`{place.name}` is reserved", "give the service another name")
        place.kind("a service", ("run", "functions"))
        service = cls.from_keys(place, declared, name=place.name, mcp=_mcp(place))
        if service.ready is None:
            return service
        # The service and its `ready` step have one time limit, and the step's own wins.
        own_timeout = service.ready.timeout if "timeout" in place["ready"] else None
        timeout = own_timeout or service.timeout
        return replace(service, timeout=timeout, ready=replace(service.ready, timeout=timeout))

    @property
    def port_variable(self) -> str:
        return "PORT_" + self.name.upper().replace("-", "_")

    @property
    def url_variable(self) -> str:
        return "URL" + self.port_variable.removeprefix("PORT")

    @property
    def shows_readiness(self) -> bool:
        """Whether the runner has any way to tell that the service is up."""
        return bool(self.ready or self.mcp or self.port)


def _mcp(service: SpecValue) -> str | None:
    if "functions" in service:
        for key in ("mcp", "protocol"):
            if key in service:
                service[key].error("the runner serves `functions` itself", f"remove `{key}`")
        return "stdio"
    mcp = service["mcp"]
    if "protocol" in service and "mcp" in service:
        mcp.error("an AgentEnv server's card says where its MCP endpoint is", "remove `mcp`")
    if "protocol" in service or isinstance(mcp.value, dict):
        return str(mcp["path"].get(_DEFAULT_MCP_PATH))
    return mcp.text()


def check_functions(sandbox: SpecValue, services: Mapping[str, Service]) -> None:
    """Report what can be seen to be wrong with the `functions` of a sandbox's services."""
    for name, service in services.items():
        if service.functions is None:
            continue
        place = sandbox["services"][name]["functions"]
        if problem := why_not_a_module(service.functions):
            place.error(f"cannot use `{place.value}`: {problem}")
        elif problem := syntax_error(service.functions):
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            # An image chooses its Python, which may know syntax that the runner's does not.
            if "image" in sandbox:
                place.warn(
                    problem, f"it will start only if the image has a Python newer than {version}"
                )
            else:
                place.error(problem, f"syntax that is newer than Python {version} needs an `image`")


def mcp_services(sandboxes: SpecValue) -> list[str]:
    """The names of the services that steps can call, which must be known before any is read."""
    found: list[str] = []
    for _, sandbox in sandboxes.items():
        for name, service in sandbox["services"].items():
            serves = any(key in service for key in ("mcp", "protocol", "functions"))
            if serves and name in found:
                hint = "tools are called by service, so rename one"
                service.error(f"two MCP services are named `{name}`", hint)
            elif serves or service.has_invalid_part:
                # Validation may have removed a bad `mcp`. Calls must not then be further errors.
                found.append(name)
    return found


def _assess_headers_edit(edit: Edit) -> Assessment | None:
    return widened("the server may grant more to these headers") if edit.is_set else None


def _assess_disposable_edit(edit: Edit) -> Assessment:
    if edit.new:
        return widened("`check` may make calls of its own, which can delete data")
    return narrowed("`check` makes only the plan's calls")


_HEADER_NAME = text_matching(
    r"^[A-Za-z0-9_.-]+$", "Use letters, digits and -_. in a header's name."
)


@dataclass(frozen=True, kw_only=True)
class RemoteServer(Part):
    """An MCP server that runs elsewhere."""

    name: str
    url: str = spec_key(
        text_matching(r"^(https?://|\{\{)", "Start the URL with https:// or http://."),
        "Its endpoint. Rendered.",
        templates=Templates.RENDERED,
        on_edit=lambda edit: widened("calls and headers go to another address"),
    )
    headers: Mapping[str, str] = spec_key(
        mapping_of(SCALAR, names=_HEADER_NAME),
        "Sent with each request. Values are rendered.",
        default={},
        always_stored=True,
        templates=Templates.RENDERED,
        on_edit=_assess_headers_edit,
    )
    timeout: float = spec_key(
        DURATION,
        "How long it may take to list its tools. Default: 60s.",
        default=START_TIMEOUT,
        always_stored=True,
        on_edit=assess_amount_edit,
    )
    disposable: bool = spec_key(
        BOOLEAN,
        "Nothing on it matters, so `check` may call its tools with arguments of its own.",
        default=False,
        on_edit=_assess_disposable_edit,
    )
    shared_state: bool = spec_key(BOOLEAN, _SHARED_STATE, default=False)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        """`declared.servers` must hold only the MCP services of the sandboxes."""
        if place.name in RESERVED_NAMES:
            place.error(f"`{place.name}` is reserved", "give the server another name")
        if place.name in declared.servers:
            hint = "tools are called by service, so rename one"
            place.error(f"an MCP service is named `{place.name}` too", hint)
        return cls.from_keys(place, declared, name=place.name)


SERVICE = named(
    "service",
    object_of(Service),
    "A program that runs until cleanup. It has a free port in $PORT, known to its sandbox as "
    "$PORT_<NAME>.",
)
REMOTE_SERVER = object_of(RemoteServer, description="A server that speaks streamable HTTP.")

"""`sandboxes`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import Assessment, Edit, costlier, narrowed, widened
from vercel_eval.spec.keys.json_schema import if_type
from vercel_eval.spec.keys.key import FilledAs, Part, Templates, inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    ENV,
    NAME,
    SCALAR,
    TEXT,
    list_of,
    mapping_of,
    named,
    object_of,
    one_of,
    sorted_set,
    sorted_tuple,
    text,
    text_matching,
)
from vercel_eval.spec.model.images import Size
from vercel_eval.spec.model.services import (
    MAX_PORT,
    OFFERS_TOOLS,
    SERVICE,
    Service,
    check_functions,
)
from vercel_eval.spec.model.steps import Step, read_steps, step_list

_HOST = r"(\*\.)?[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?"
_HOST_NAME = text_matching(
    f"^{_HOST}$",
    "Write a host name such as api.example.com or *.example.com, with no scheme, port or path.",
)
_HOST_AND_PORT = text_matching(
    f"^{_HOST}(:[0-9]{{1,5}})?$",
    "Write a host such as api.example.com, *.example.com or 127.0.0.1:8080, with no scheme or "
    "path.",
)
_ROUTE = text_matching(r"^[^.\s]+\.[^.\s]+$", "Write sandbox.service.")
_HEADERS = mapping_of(TEXT, description="Header names and values.", minProperties=1)
_TAG_NAME = text_matching(
    r"^(?!(run|phase)$)[A-Za-z0-9_./-]{1,128}$",
    "Use up to 128 letters, digits and -_./; run and phase are reserved.",
)


class Route(NamedTuple):
    """A service of another sandbox."""

    sandbox: str
    service: str

    def __str__(self) -> str:
        return f"{self.sandbox}.{self.service}"


def _read_network(place: SpecValue, declared: Declarations) -> str | tuple[str, ...]:
    if not isinstance(place.value, list):
        return str(place.value)
    for entry in place:
        port = str(entry.value).partition(":")[2]
        if port and not 1 <= int(port) <= MAX_PORT:
            entry.error(f"a port is from 1 to {MAX_PORT}")
    return sorted_tuple(place.texts()) or "none"


def _assess_network_edit(edit: Edit) -> Assessment:
    if edit.new == "all":
        return widened("the sandbox can reach any host")
    if edit.old != "all" and edit.new != "none":
        reached = () if edit.old == "none" else edit.old
        gained = [host for host in edit.new if host not in reached]
        if gained:
            return widened(f"the sandbox can now reach {', '.join(gained)}")
    return narrowed("the sandbox reaches no new host")


def _assess_reach_edit(edit: Edit) -> Assessment:
    gained = ", ".join(route for route in edit.new if route not in edit.old)
    if gained:
        return widened(f"the sandbox can now connect to {gained}", grant=f"a way to {gained}")
    return narrowed("the sandbox reaches fewer services")


def _assess_services_edit(edit: Edit) -> Assessment | None:
    return OFFERS_TOOLS if isinstance(edit.new, Service) and edit.new.mcp else None


def _assess_persist_edit(edit: Edit) -> Assessment:
    if edit.new:
        return widened("files outlive the trial under this key", grant="persistence")
    return narrowed("no files are kept")


def _assess_broker_edit(edit: Edit) -> Assessment | None:
    if not edit.is_set:
        return None
    return widened("these headers are added to the sandbox's requests", grant="brokered headers")


@dataclass(frozen=True, kw_only=True)
class SandboxSpec(Part):
    name: str
    image: str | None = spec_key(
        TEXT,
        "One of `images`. Default: an image with sh, coreutils and python3.",
        default=None,
        filled=FilledAs.TEXT,
    )
    size: Size = inline_keys(object_of(Size))
    network: str | tuple[str, ...] = spec_key(
        if_type("array", list_of(_HOST_AND_PORT), one_of("none", "all")).read_by(_read_network),
        "What the sandbox may reach: none, all, or a list of hosts.",
        default="none",
        on_edit=_assess_network_edit,
    )
    reach: tuple[str, ...] = spec_key(
        list_of(_ROUTE, into=sorted_set),
        "Services of other sandboxes, each as sandbox.service. They appear on this one's loopback, "
        "at $PORT_<NAME> and $URL_<NAME>.",
        default=(),
        on_edit=_assess_reach_edit,
    )
    workdir: str | None = spec_key(
        TEXT,
        "Where commands and relative paths start. It is made if it is missing. Default: the "
        "workspace.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.SANDBOX_PATH,
    )
    env: Mapping[str, str] = spec_key(
        ENV, "Variables for everything that runs in the sandbox. Values are rendered.", default={}
    )
    services: Mapping[str, Service] = spec_key(
        mapping_of(SERVICE, names=NAME),
        "The sandbox's long-running programs, by name.",
        default={},
        on_edit=_assess_services_edit,
    )
    persist: str | None = spec_key(
        text(minLength=1, maxLength=200),
        "Start from the files last saved under this key, and save them under it after a graded "
        "trial.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.TEXT,
        on_edit=_assess_persist_edit,
    )
    broker: Mapping[str, Mapping[str, str]] = spec_key(
        mapping_of(_HEADERS, names=_HOST_NAME),
        "On Vercel: for each host, headers that the firewall adds to requests, so that a secret "
        "never enters the sandbox. Rendered.",
        default={},
        templates=Templates.RENDERED,
        on_edit=_assess_broker_edit,
    )
    tags: Mapping[str, str] = spec_key(
        mapping_of(text(**SCALAR.schema, maxLength=256), names=_TAG_NAME),
        "Labels on the sandbox, besides run and phase. Vercel takes the first three by name.",
        default={},
        affects_results=False,
    )
    reset: tuple[Step, ...] = spec_key(
        step_list(minItems=1),
        "Steps that undo a trial, so that the sandbox can serve the next. If its `state` is then "
        "not what it was when first deployed, it is replaced.",
        default=(),
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place["image"].refers("image", declared.images)
        declared = replace(declared, fixed_sandbox=place.name)
        own_servers = [server for server in declared.servers if server in place["services"]]
        reset, _ = read_steps(place["reset"], replace(declared, servers=own_servers))
        sandbox = cls.from_keys(place, declared, name=place.name, reset=reset)
        _check_broker(place["broker"], sandbox)
        _check_start_order(place["services"], sandbox, declared)
        _check_ports(place["services"], sandbox)
        check_functions(place, sandbox.services)
        return sandbox

    @property
    def routes(self) -> list[Route]:
        return [Route(*entry.split(".")) for entry in self.reach]

    def waits_for(self, service: str) -> set[str]:
        """All that `service` starts after, directly or not. `seed` may be among them."""
        found: set[str] = set()
        pending = [service]
        while pending:
            name = pending.pop()
            if name in self.services:
                pending += set(self.services[name].after) - found
                found.update(self.services[name].after)
        return found


SANDBOX = named("sandbox", object_of(SandboxSpec), "A sandbox. Write {} for a plain one.")


def assess_sandboxes_edit(edit: Edit) -> Assessment | None:
    """The rule for a sandbox that is added or removed."""
    if not isinstance(edit.new, SandboxSpec):
        return None
    brought = [each.grant for each in edit.new.widenings()]
    brought += [f"the tools of {name}" for name, each in edit.new.services.items() if each.mcp]
    if brought:
        return widened(f"it brings {', '.join(brought)}")
    return costlier("one more sandbox per trial")


def check_reach(
    place: SpecValue, sandbox: SandboxSpec, sandboxes: Mapping[str, SandboxSpec]
) -> None:
    owners = {service.port_variable: name for name, service in sandbox.services.items()}
    for entry in place:
        target, name = str(entry.value).split(".")
        if target == sandbox.name:
            entry.error("a sandbox reaches its own services anyway", "remove this entry")
            continue
        if not entry.refers("sandbox", sandboxes, target):
            continue
        services = sandboxes[target].services
        if not entry.refers(f"service in sandbox `{target}` named", services, name):
            continue
        service = services[name]
        if service.mcp == "stdio":
            entry.error(f"`{name}` speaks over stdio, so it has no port to reach")
        owner = owners.setdefault(service.port_variable, entry.value)
        if owner != entry.value:
            message = f"`{entry.value}` and `{owner}` would both have ${service.port_variable}"
            entry.error(message, "rename one of the services")


def _check_broker(broker: SpecValue, sandbox: SandboxSpec) -> None:
    if sandbox.network == "all":
        return
    for host, headers in broker.items():
        if sandbox.network == "none" or host not in sandbox.network:
            headers.error(f"the sandbox cannot reach {host}", "list it under `network`")


def _check_start_order(services: SpecValue, sandbox: SandboxSpec, declared: Declarations) -> None:
    for name, place in services.items():
        for earlier in place["after"]:
            if earlier.value not in (*sandbox.services, "seed"):
                earlier.error(
                    f"there is no service `{earlier.value}` in sandbox `{sandbox.name}`",
                    "a service waits only for those of its own sandbox; "
                    "a connection through `reach` waits by itself",
                )
        awaited = sandbox.waits_for(name)
        if name in awaited:
            place["after"].error(f"`{name}` waits for itself", "break the cycle in `after`")
        ready = sandbox.services[name].ready
        called = ready.server if ready else None
        if called in declared.servers and called != name and called not in awaited:
            place["ready"].error(f"`{called}` may not have started yet", "list it in `after`")


def _check_ports(services: SpecValue, sandbox: SandboxSpec) -> None:
    """Two services may share neither a port nor the variable that holds one."""
    owners: dict[str, str] = {}
    for name, place in services.items():
        service = sandbox.services[name]
        claims = [f"the variable {service.port_variable}"]
        if service.port:
            claims.append(f"port {service.port}")
        for claim in claims:
            owner = owners.setdefault(claim, name)
            if owner != name:
                place.error(f"`{name}` and `{owner}` would both have {claim}")

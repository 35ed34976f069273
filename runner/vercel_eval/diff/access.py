"""Which edits outside the checks widen or narrow what a trial can reach."""

from collections.abc import Collection, Sequence

from vercel_eval.diff.exposure import destinations
from vercel_eval.diff.values import Difference
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import BUILT_IN_TOOLS, NamedAgent, Program, SandboxSpec, Service, Spec
from vercel_eval.spec.parts import ABSENT
from vercel_eval.spec.tool_patterns import matches_tool, offering_patterns

_WILDCARDS = set("*?[")
_PROVIDER_TOOLS = "the agent may reach the internet through the provider's tools"


def assess_access(difference: Difference) -> Assessment | None:
    """What `difference` does to access. None if nothing that is known."""
    match difference.where:
        case ["secrets"]:
            return _assess_secrets(difference.old, difference.new)
        case ["sandboxes", _, *within]:
            return _assess_sandbox(difference._replace(where=tuple(within)))
        case ["servers", name, *within]:
            return _assess_server(name, difference._replace(where=tuple(within)))
        case ["agent", *within]:
            return _assess_agent(difference._replace(where=tuple(within)))
        case ["agents", _] if isinstance(difference.new, NamedAgent):
            return _assess_new_agent(difference.new)
        case ["agents", _, *within]:
            return _assess_agent(difference._replace(where=tuple(within)))
    return None


def grants(spec: Spec) -> list[str]:
    """The access that a spec asks for, all of which is new if the spec is."""
    found = [f"secret {name}" for name in spec.secrets]
    found += sorted(destinations([spec, spec.agents]))
    found += [f"remote server {name}" for name in spec.servers]
    for name, sandbox in spec.sandboxes.items():
        found += [f"{grant} in sandbox {name}" for grant in _sandbox_grants(sandbox)]
    return found


def _sandbox_grants(sandbox: SandboxSpec) -> list[str]:
    found = []
    if sandbox.network != "none":
        found.append("network")
    if sandbox.reach:
        found.append(f"a way to {', '.join(sandbox.reach)}")
    if sandbox.persist:
        found.append("persistence")
    if sandbox.broker:
        found.append("brokered headers")
    return found


def _widened(why: str) -> Assessment:
    return Assessment(Effect.WIDENED, why)


def _narrowed(why: str) -> Assessment:
    return Assessment(Effect.NARROWED, why)


def _is_set(value: object) -> bool:
    return value is not ABSENT and bool(value)


def _assess_secrets(old: Collection[str], new: Collection[str]) -> Assessment:
    gained = sorted(set(new) - set(old))
    if gained:
        return _widened(f"the spec can now read {', '.join(gained)}")
    return _narrowed("the spec reads fewer secrets")


def _assess_sandbox(difference: Difference) -> Assessment | None:
    where, old, new = difference
    match where:
        case [] if isinstance(new, SandboxSpec):
            return _assess_new_sandbox(new)
        case ["network"]:
            return _assess_network(old, new)
        case ["reach"]:
            return _assess_reach(old, new)
        case ["persist"] if new:
            return _widened("files outlive the trial under this key")
        case ["persist"]:
            return _narrowed("no files are kept")
        case ["broker", *_] if _is_set(new):
            return _widened("these headers are added to the sandbox's requests")
        case ["services", _] if isinstance(new, Service) and new.mcp:
            return _widened("its tools may be offered to the agent")
        case ["services", _, "mcp"] if not old:
            return _widened("its tools may be offered to the agent")
        case ["services", _, "user"] if new in (None, "root"):
            return _widened("the service loses its own, unprivileged user")
    return None


def _assess_new_sandbox(sandbox: SandboxSpec) -> Assessment | None:
    brought = _sandbox_grants(sandbox)
    brought += [f"the tools of {name}" for name, each in sandbox.services.items() if each.mcp]
    return _widened(f"it brings {', '.join(brought)}") if brought else None


def _assess_network(old: str | Sequence[str], new: str | Sequence[str]) -> Assessment:
    if new == "all":
        return _widened("the sandbox can reach any host")
    if old != "all" and new != "none":
        reached = () if old == "none" else old
        gained = [host for host in new if host not in reached]
        if gained:
            return _widened(f"the sandbox can now reach {', '.join(gained)}")
    return _narrowed("the sandbox reaches no new host")


def _assess_reach(old: Collection[str], new: Collection[str]) -> Assessment:
    gained = [route for route in new if route not in old]
    if gained:
        return _widened(f"the sandbox can now connect to {', '.join(gained)}")
    return _narrowed("the sandbox reaches fewer services")


def _assess_server(name: str, difference: Difference) -> Assessment | None:
    match difference.where:
        case [] if _is_set(difference.new):
            return _widened(f"the runner connects to `{name}`, whose tools the agent may get")
        case []:
            return _narrowed(f"the runner no longer connects to `{name}`")
        case ["url"]:
            return _widened("calls and headers go to another address")
        case ["headers", *_] if _is_set(difference.new):
            return _widened("the server may grant more to these headers")
    return None


def _assess_new_agent(agent: NamedAgent) -> Assessment | None:
    if agent.custom:
        return _widened("other code runs on the host")
    return _assess_agent(Difference(("command",), None, agent.command))


def _assess_agent(difference: Difference) -> Assessment | None:
    where, old, new = difference
    match where:
        case ["resources" | "prompts" as kind] if _may_offer_more(old, new):
            return _widened(f"the agent may get {kind} that it did not have")
        case ["resources"] if any(each.startswith("!") and each not in new for each in old):
            return _widened("the agent may read linked resources that were hidden")
        case ["resources" | "prompts" as kind] if _may_offer_more(new, old):
            return _narrowed(f"the agent gets no new {kind}")
        case ["tools"] if _may_offer_more(old, new):
            return _widened("the agent may get tools that it did not have")
        case ["tools"] if _may_offer_more(new, old):
            return _narrowed("the agent gets no new tool")
        case ["sandbox"]:
            return _widened("the agent can reach another sandbox's files and services")
        case ["command"] if isinstance(new, Program) and new.provider_tools:
            return _widened(_PROVIDER_TOOLS)
        case ["command", "provider_tools"]:
            return _widened(_PROVIDER_TOOLS) if new else _narrowed("no tool runs at the provider")
        case ["run_as"] if old:
            return _widened("the agent has the rights of another user")
        case ["run_as"]:
            return _narrowed("the agent has only this user's rights")
        case ["keep_processes"] if new:
            return _widened("the agent's processes run on during grading")
        case ["custom"] | ["custom", "use"] if _is_set(new):
            return _widened("other code runs on the host")
    return None


def _may_offer_more(old: Collection[str], new: Collection[str]) -> bool:
    """Whether the tool patterns `new` may offer a tool that `old` does not.

    No server is started, so only the patterns are known. In doubt the answer is yes.
    """
    hides_less = any(pattern.startswith("!") and pattern not in new for pattern in old)
    if hides_less and new:
        return True
    return not all(_is_covered(pattern, old) for pattern in offering_patterns(new))


def _is_covered(pattern: str, others: Collection[str]) -> bool:
    """Whether one of `others` surely matches every tool that `pattern` matches."""
    service = pattern.partition(".")[0]
    names_one_tool = _WILDCARDS.isdisjoint(pattern)
    for other in offering_patterns(others):
        if service in BUILT_IN_TOOLS and other.partition(".")[0] != service:
            continue  # no wildcard turns a built-in tool on
        if other in ("*", pattern, service, f"{service}.*"):
            return True
        if names_one_tool and matches_tool(other, pattern):
            return True
    return False

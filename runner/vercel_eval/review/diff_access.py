"""Which changes outside the checks widen access or raise cost."""

import re
from collections.abc import Collection
from typing import Any

from vercel_eval.gateway.tools import names, showing
from vercel_eval.review.changes import (
    ABSENT,
    CHANGED,
    COSTLIER,
    NARROWED,
    WIDENED,
    Verdict,
    Where,
    key,
    parts,
)
from vercel_eval.spec.model import BUILT_IN_TOOLS, Model, SandboxSpec, Service, Spec
from vercel_eval.text import is_number

_LIMITS = ("max_steps", "max_tokens", "max_cost", "max_output_tokens", "max_turns")
_AMOUNTS = (*_LIMITS, "trials", "cpu", "memory", "disk", "timeout")
_ELSEWHERE: Verdict = WIDENED, "the model's API key is sent to another address"


def _children(value: Any) -> Collection[Any]:
    if (found := parts(value)) is not None:
        return found.values()
    return value if isinstance(value, list | tuple) else ()


def expressions(value: Any) -> str:
    """The insides of every template in `value`."""
    if isinstance(value, str):
        return " ".join(re.findall(r"\{[{%](.*?)(?:[%}]\}|\Z)", value, re.DOTALL))
    return " ".join(map(expressions, _children(value)))


def _secrets(value: Any) -> set[str]:
    return set(re.findall(r"\bsecrets\b(?:\.\w+|\[[^\]]*\])?", expressions(value)))


def addresses(value: Any) -> set[str]:
    """Where the models in `value` send their keys, if not to their providers."""
    if isinstance(value, Model):
        return {key([value.id.partition(":")[0], value.base_url])} if value.base_url else set()
    return {address for child in _children(value) for address in addresses(child)}


def exposure(old: Any, new: Any) -> Verdict | None:
    if addresses(new) - addresses(old):
        return _ELSEWHERE
    return (WIDENED, "a secret is now given here") if _secrets(new) - _secrets(old) else None


def _offers_more(old: Collection[str], new: Collection[str]) -> bool:
    """Judged from the patterns alone, since no server is started; in doubt, yes."""

    def covered(pattern: str) -> bool:
        service = pattern.partition(".")[0]
        # No wildcard turns a built-in tool on.
        able = [each for each in showing(old) if service not in BUILT_IN_TOOLS or each.partition(".")[0] == service]
        plain = not set(pattern) & set("*?[")
        return any(each in ("*", pattern, service, f"{service}.*") or (plain and names(each, pattern)) for each in able)

    unhidden = any(each.startswith("!") and each not in new for each in old)
    return (unhidden and bool(new)) or not all(map(covered, showing(new)))


def _network(old: Any, new: Any) -> Verdict:
    if new == "all":
        return WIDENED, "the sandbox can reach any host"
    if old != "all" and new != "none" and (hosts := [host for host in new if old == "none" or host not in old]):
        return WIDENED, f"the sandbox can now reach {', '.join(hosts)}"
    return NARROWED, "the sandbox reaches no new host"


def grants(spec: Spec) -> list[str]:
    """The access that a spec asks for, which is all new when the spec is."""
    found = [f"secret {name}" for name in spec.secrets]
    found += ["a model's key is sent to a base_url"] if addresses(spec) else []
    return found + [f"{grant} in sandbox {name}" for name, each in spec.sandboxes.items() for grant in _grants(each)]


def _grants(sandbox: SandboxSpec) -> list[str]:
    asked = {"network": sandbox.network != "none", "persistence": sandbox.persist, "brokered headers": sandbox.broker}
    return [name for name, value in asked.items() if value]


def classify(where: Where, old: Any, new: Any) -> Verdict:
    if verdict := exposure(old, new):
        return verdict
    present = new is not ABSENT and bool(new)
    match where:
        case ["secrets"]:
            more = ", ".join(sorted(set(new) - set(old)))
            return (WIDENED, f"the spec can now read {more}") if more else (NARROWED, "the spec reads fewer secrets")
        case ["sandboxes", _] if isinstance(new, SandboxSpec):
            asked = _grants(new) + [f"the tools of {name}" for name, each in new.services.items() if each.mcp]
            return (WIDENED, f"it brings {', '.join(asked)}") if asked else (COSTLIER, "one more sandbox per trial")
        case ["sandboxes", _, "network"]:
            return _network(old, new)
        case ["sandboxes", _, "persist"]:
            return (WIDENED, "files outlive the trial under this key") if new else (NARROWED, "no files are kept")
        case ["sandboxes", _, "broker", *_] if present:
            return WIDENED, "these headers are added to the sandbox's requests"
        case ["sandboxes", _, "services", _] if isinstance(new, Service) and new.mcp:
            return WIDENED, "its tools may be offered to the agent"
        case ["sandboxes", _, "services", _, "mcp"] if not old:
            return WIDENED, "its tools may be offered to the agent"
        case ["sandboxes", _, "services", _, "user"] if new in (None, "root"):
            return WIDENED, "the service loses its own, unprivileged user"
        case ["agent", "tools"] if _offers_more(old, new):
            return WIDENED, "the agent may get tools that it did not have"
        case ["agent", "tools"] if _offers_more(new, old):
            return NARROWED, "the agent gets no new tool"
        case ["agent", "sandbox"]:
            return WIDENED, "the agent can reach another sandbox's files and services"
        case ["agent", "keep_processes"] if new:
            return WIDENED, "the agent's processes run on during grading"
        case ["agent", "custom", *_] if present and where[2:] in ((), ("use",)):
            return WIDENED, "other code runs on the host"
        case ["agent", "model" | "user"] if not old and (isinstance(new, Model) or new.model):
            return COSTLIER, "a model is now called"
        case ["sandboxes" | "images", _, "size" | "builder", _] if old is None:
            return COSTLIER, "it may be more than the backend's default"
        case ["timeouts", _] if new > old:
            return COSTLIER, "the phase may take longer"
        case [*_, name] if name in _AMOUNTS and not {"env", "args", "with", "tags", "default"} & set(where):
            if is_number(old) and (new > old if is_number(new) else name in _LIMITS):
                return COSTLIER, "more trials run" if name == "trials" else "a trial may use more"
    return CHANGED, ""

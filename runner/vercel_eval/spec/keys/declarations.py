"""What the steps and checks in one part of a spec can refer to."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.tool_patterns import (
    BUILT_IN_TOOL_NAMES,
    BUILT_IN_TOOLS,
    WILDCARDS,
    matches_tool,
)
from vercel_eval.text import suggest


@dataclass(frozen=True)
class Declarations:
    names: TemplateNames  # for templates
    sandboxes: Collection[str]
    servers: Collection[str]  # the MCP services
    images: Collection[str] = ()
    states: Collection[str] = ()
    fixed_sandbox: str | None = None  # the only sandbox that steps here may run in
    in_plan: bool = False
    in_seed: bool = False

    def sandbox(self, owner: SpecValue) -> str:
        """The sandbox that `owner` names under `sandbox`, or else the only one possible."""
        place = owner["sandbox"]
        if place.value is not None:
            exists = place.refers("sandbox", self.sandboxes)
            if exists and self.fixed_sandbox not in (None, "", place.value):
                place.error(f"this step can run only in `{self.fixed_sandbox}`", "remove `sandbox`")
            return str(place.value)
        if self.fixed_sandbox is not None:
            return self.fixed_sandbox
        if len(self.sandboxes) > 1:
            hint = "choose from: " + ", ".join(self.sandboxes)
            owner.report_missing("`sandbox` is missing, and there are several", hint)
        return next(iter(self.sandboxes))

    def pattern(self, place: SpecValue, services: Collection[str]) -> str:
        """The pattern at `place`, whose service must be among `services` or be a wildcard."""
        pattern: str = place.get("*")
        tools = pattern.removeprefix("!")
        service = tools.partition(".")[0]
        exists = WILDCARDS.isdisjoint(service) and place.refers("MCP service", services, service)
        # Only the built-in tools are known before a server runs.
        if exists and service in BUILT_IN_TOOLS:
            names = [name for name in BUILT_IN_TOOL_NAMES if name.startswith(f"{service}.")]
            if not any(matches_tool(tools, name) for name in names):
                place.error(f"`{tools}` matches no built-in tool", suggest(tools, names))
        return pattern

    def under(self, when: str | None) -> Self:
        """For a step or a check with this `when`, whose values a case may lack if it is off."""
        return self if when is None else replace(self, names=replace(self.names, dry_render=False))

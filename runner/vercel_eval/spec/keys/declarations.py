"""What the steps and checks in one part of a spec can refer to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from vercel_eval.json_types import JsonObject
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.tool_arguments import certain_misfits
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
    # By mock and tool, the schema of the arguments. A server's tools are unknown until it runs.
    mock_tools: Mapping[str, Mapping[str, JsonObject]] = field(default_factory=dict)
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
        exists = WILDCARDS.isdisjoint(service) and self._is_service(place, service, services)
        # Only the built-in tools and those of mocks are known before a server runs.
        if exists and service in BUILT_IN_TOOLS:
            names = [name for name in BUILT_IN_TOOL_NAMES if name.startswith(f"{service}.")]
            if not any(matches_tool(tools, name) for name in names):
                place.error(f"`{tools}` matches no built-in tool", suggest(tools, names))
        if exists and self.mock_tools.get(service):
            names = self.tools_of_mock(service)
            if not any(matches_tool(tools, name) for name in names):
                place.error(f"`{tools}` matches no tool of the mock", suggest(tools, names))
        return pattern

    def _is_service(self, place: SpecValue, name: str, services: Collection[str]) -> bool:
        """Whether `name` is among `services`. If not, that is reported."""
        if name not in services:
            meant = [f"{mock}.{name}" for mock, tools in self.mock_tools.items() if name in tools]
            if name.partition("__")[0] in services:
                meant = [name.replace("__", ".", 1)]
            hint = f"write `{meant[0]}`" if len(meant) == 1 else suggest(name, services)
            place.error(f"there is no MCP service `{name}`", hint)
        return name in services

    def tools_of_mock(self, mock: str) -> list[str]:
        return [f"{mock}.{name}" for name in self.mock_tools.get(mock, ())]

    def schema_of(self, tool: str) -> JsonObject | None:
        """The schema of a mock's tool. None for any other name."""
        mock, _, name = tool.partition(".")
        return self.mock_tools.get(mock, {}).get(name)

    def check_call(self, tool: SpecValue, args: SpecValue, *, may_fail: bool = False) -> None:
        """Report a call of an unknown service, and a call of a mock that cannot succeed."""
        name: str = tool.value
        service = name.partition(".")[0]
        if not self._is_service(tool, service, self.servers):
            return
        schema = self.schema_of(name)
        known = self.tools_of_mock(service)
        if schema is None and known:
            report = tool.warn if may_fail else tool.error
            report(f"there is no tool `{name}`", suggest(name, known))
        if schema is not None and not may_fail:
            self.check_arguments(name, args, is_whole=True)

    def check_arguments(self, tool: str, args: SpecValue, *, is_whole: bool) -> None:
        """Report what a mock's tool cannot take. Unless `is_whole`, a call may have more."""
        schema = self.schema_of(tool)
        if schema is None or args.has_invalid_part:
            return
        is_literal = self.names.is_literal
        misfits = certain_misfits(schema, args.get({}), is_whole=is_whole, is_literal=is_literal)
        for name, message, hint in misfits:
            args[name].error(f"`{tool}` {message}", hint)

    def check_argument_names(self, tool: str, args: SpecValue) -> None:
        """As `check_arguments`, but checks only the names of the arguments."""
        names_only = replace(args, value={name: {} for name in args.names})
        self.check_arguments(tool, names_only, is_whole=False)

    def under(self, when: str | None) -> Self:
        """The declarations for a step or a check with this `when`.

        Its templates are not rendered in advance, since a case that turns it off may lack values.
        """
        return self if when is None else replace(self, names=replace(self.names, dry_render=False))

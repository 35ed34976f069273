"""What the steps and checks in one part of a spec can refer to."""

from collections.abc import Collection
from dataclasses import dataclass

from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import BUILT_IN_TOOLS
from vercel_eval.spec.templates.names import TemplateNames

_WILDCARDS = frozenset("*?[")


@dataclass(frozen=True)
class Declarations:
    names: TemplateNames  # for templates
    sandboxes: Collection[str]
    servers: Collection[str]  # the MCP services
    states: Collection[str] = ()
    fixed_sandbox: str | None = None  # the only one that steps here may run in
    in_plan: bool = False
    in_seed: bool = False

    def sandbox(self, owner: SpecValue) -> str:
        """The sandbox that `owner` names under `sandbox`, or the one that goes without saying."""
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
            owner.lacks("`sandbox` is missing, and there are several", hint)
        return next(iter(self.sandboxes))

    def tool_pattern(self, place: SpecValue) -> str:
        return self.pattern(place, (*self.servers, *BUILT_IN_TOOLS))

    def pattern(self, place: SpecValue, services: Collection[str]) -> str:
        """The pattern at `place`, whose service must be among `services` or be a wildcard."""
        pattern: str = place.get("*")
        service = pattern.removeprefix("!").partition(".")[0]
        if _WILDCARDS.isdisjoint(service):
            place.refers("MCP service", services, service)
        return pattern

    def prose(self, place: SpecValue) -> str:
        """The template at `place`, which may be written there or in a file."""
        text = place.long_text()
        self.names.template(place, text)
        return text

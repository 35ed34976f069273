"""Checks that a plug-in carries out."""

from copy import deepcopy
from dataclasses import dataclass, replace

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs, NewAccess
from vercel_eval.checks.protocol import Checker, Evidence, Verdict
from vercel_eval.plugins import find
from vercel_eval.spec.keys.edits import widened
from vercel_eval.spec.keys.key import inline_keys
from vercel_eval.spec.keys.value_types import PLUGIN, Plugin
from vercel_eval.spec.model import Check
from vercel_eval.text import brief


@dataclass(frozen=True, kw_only=True)
class CustomCheck(CheckKind):
    key = "custom"
    description = "A check from the entry point group vercel_eval.checks."

    plugin: Plugin = inline_keys(PLUGIN)

    @property
    def needs(self) -> Needs:
        """A plug-in does not say what it reads, so it may be anything."""
        return Needs(live_sandboxes=True, all_vars=True)

    def options(self) -> CheckOptions:
        return self.plugin

    def check_usable(self) -> None:
        self._checker()

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        # Trials share their readings after seed, and a plug-in might change what it is given.
        own = replace(evidence, before=deepcopy(evidence.before))
        return await self._checker()(check, own)

    def _checker(self) -> Checker:
        checker: Checker = find("check", self.plugin["use"], {})
        return checker

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        name = self.plugin["use"]
        if isinstance(earlier, CustomCheck) and earlier.plugin["use"] == name:
            return None
        return NewAccess(f"uses {brief(name)}", widened("it runs on the host"))

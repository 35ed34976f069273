"""Checks that a plug-in carries out."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Needs, NewAccess
from vercel_eval.checks.protocol import Checker, Evidence, Verdict
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.plugins import find
from vercel_eval.records.types.trial_files import Intervention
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
        # Trials share parts of their readings, and a plug-in might change what it is given.
        own = replace(
            evidence,
            before=_own_copy(evidence.before),
            after=_own_copy(evidence.after),
            planned=_own_copy(evidence.planned),
            interventions=[Intervention(*map(_own_copy, it)) for it in evidence.interventions],
        )
        return await self._checker()(check, own)

    def _checker(self) -> Checker:
        checker: Checker = find("check", self.plugin["use"], {})
        return checker

    def new_access(self, earlier: CheckKind | None) -> NewAccess | None:
        name = self.plugin["use"]
        if isinstance(earlier, CustomCheck) and earlier.plugin["use"] == name:
            return None
        return NewAccess(f"uses {brief(name)}", widened("it runs on the host"))


def _own_copy(states: Mapping[str, Json]) -> JsonObject:
    """A deep copy. For a large state, `deepcopy` takes several times as long."""
    copy: JsonObject = pickle.loads(pickle.dumps(dict(states)))
    return copy

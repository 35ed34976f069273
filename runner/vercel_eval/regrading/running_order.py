"""Finds the live checks that ran before a check, which may have changed what it sees.

A live check is one that needs a sandbox. All checks here are in the stored form.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.trials import CheckPhase

_LIVE_KINDS = ("command", "call", "custom")


@dataclass(frozen=True)
class RunningOrder:
    checks: Sequence[JsonObject]
    verify: Sequence[JsonObject]
    metrics: Sequence[JsonObject] = ()

    def live_before_states(self, phase: CheckPhase, turn: int | None = None) -> list[JsonObject]:
        """The live checks that run before states are read after `turn`, or else in `phase`."""
        live = sorted(filter(_is_live, self.checks), key=_turn)
        return [it for it in live if phase == "verify" or _turn(it) < (turn or math.inf)]

    def live_before(self, phase: CheckPhase, check: JsonObject) -> list[JsonObject]:
        """`check` is one of this order's. In each turn and phase, the live checks go last."""
        before = self.live_before_states(phase, check.get("after_turn"))
        if not _is_live(check):
            return before
        peers = self.checks if phase == "grade" else self.verify
        if "better" in check:  # a live metric follows every check
            before = [*self.live_before_states("verify"), *filter(_is_live, self.verify)]
            peers = self.metrics
        earlier = peers[: [it["name"] for it in peers].index(check["name"])]
        return before + [it for it in earlier if _is_live(it) and _turn(it) == _turn(check)]


def _is_live(check: JsonObject) -> bool:
    return check["kind"] in _LIVE_KINDS


def _turn(check: JsonObject) -> float:
    return check.get("after_turn") or math.inf

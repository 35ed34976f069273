"""The time and the money that a run has taken."""

from msgspec import Struct

from vercel_eval.records.cost import SandboxCost

_SECONDS_DIGITS = 3
_USD_DIGITS = 6


class Spent(Struct, frozen=True, kw_only=True):
    seconds: float = 0.0
    sandbox_cost: SandboxCost | None = None
    is_partial: bool = False  # whether there were sandboxes that the cost does not cover

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            seconds=round(self.seconds + other.seconds, _SECONDS_DIGITS),
            sandbox_cost=_sum(self.sandbox_cost, other.sandbox_cost),
            is_partial=self.is_partial or other.is_partial,
        )


def _sum(first: SandboxCost | None, second: SandboxCost | None) -> SandboxCost | None:
    if not first or not second:
        return first or second
    return SandboxCost(
        usd_min=round(first["usd_min"] + second["usd_min"], _USD_DIGITS),
        usd_max=round(first["usd_max"] + second["usd_max"], _USD_DIGITS),
    )

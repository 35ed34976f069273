"""Tokens and money spent on models."""

from dataclasses import dataclass
from typing import TypedDict

from msgspec import Struct

COST_DIGITS = 9  # sums of prices are rounded, or binary fractions would show in the records


@dataclass(frozen=True)
class Usage:
    # A plug-in may estimate its tokens, and so give fractions.
    prompt_tokens: int | float = 0  # including the cached ones
    completion_tokens: int | float = 0
    cached_tokens: int | float = 0
    cost_usd: float | None = 0.0  # None where a price is not known

    def __add__(self, other: "Usage") -> "Usage":
        # One unknown price makes the total unknown, since a partial sum would look complete.
        cost = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost = round(self.cost_usd + other.cost_usd, COST_DIGITS)
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            cost,
        )


class SandboxCost(TypedDict):
    """An estimate in US dollars, as a range: a backend does not know how busy its CPUs were."""

    usd_min: float
    usd_max: float


_SECONDS_DIGITS = 3
_USD_DIGITS = 6


class TimeAndCost(Struct, frozen=True, kw_only=True):
    seconds: float = 0.0
    sandbox_cost: SandboxCost | None = None
    is_partial: bool = False  # whether there were sandboxes that the cost does not cover

    def __add__(self, other: "TimeAndCost") -> "TimeAndCost":
        return TimeAndCost(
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

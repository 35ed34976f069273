"""What a run consumes: tokens, money and time."""

from dataclasses import dataclass
from typing import TypedDict

from msgspec import Struct

# Sums are rounded, or the errors of binary fractions would show in the records.
_MODEL_COST_DIGITS = 9
_SANDBOX_COST_DIGITS = 6
_SECONDS_DIGITS = 3


@dataclass(frozen=True)
class Usage:
    """The tokens and the cost of requests to a model."""

    # A plug-in may estimate its tokens, and so give fractions.
    prompt_tokens: int | float = 0  # including `cached_tokens`
    completion_tokens: int | float = 0
    cached_tokens: int | float = 0
    cost_usd: float | None = 0.0  # None where a price is not known

    def __add__(self, other: "Usage") -> "Usage":
        # One unknown price makes the total unknown, since a partial sum would look complete.
        cost = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost = round(self.cost_usd + other.cost_usd, _MODEL_COST_DIGITS)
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


class TimeAndCost(Struct, frozen=True, kw_only=True):
    """How long a run has taken, and what its sandboxes have cost."""

    seconds: float = 0.0
    sandbox_cost: SandboxCost | None = None
    is_partial: bool = False  # whether there were sandboxes that the cost does not cover

    def __add__(self, other: "TimeAndCost") -> "TimeAndCost":
        return TimeAndCost(
            seconds=round(self.seconds + other.seconds, _SECONDS_DIGITS),
            sandbox_cost=_add_costs(self.sandbox_cost, other.sandbox_cost),
            is_partial=self.is_partial or other.is_partial,
        )


def _add_costs(first: SandboxCost | None, second: SandboxCost | None) -> SandboxCost | None:
    if not first or not second:
        return first or second
    return SandboxCost(
        usd_min=round(first["usd_min"] + second["usd_min"], _SANDBOX_COST_DIGITS),
        usd_max=round(first["usd_max"] + second["usd_max"], _SANDBOX_COST_DIGITS),
    )

"""Tokens and money spent on models."""

from dataclasses import dataclass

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

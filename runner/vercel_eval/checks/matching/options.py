"""How far two values may differ and still count as the same."""

from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context

from vercel_eval.checks.matching.numbers import Exact, exact

# The default context rounds to 28 digits, and raises on an exponent that an agent can write.
_ARITHMETIC = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


@dataclass(frozen=True, kw_only=True)
class MatchOptions:
    unordered: bool = False
    ignore_case: bool = False
    tolerance: float = 0

    def folded(self, text: str) -> str:
        """`text` in the form in which it is compared."""
        return text.casefold() if self.ignore_case else text

    def is_near(self, expected: float, found: Exact | None) -> bool:
        """Whether `found` is a number that is no further from `expected` than the tolerance."""
        if found == exact(expected):
            return True
        if found is None or not self.tolerance:
            return False
        distance = _ARITHMETIC.abs(_ARITHMETIC.subtract(found, exact(expected)))
        return distance <= exact(self.tolerance)


EXACTLY = MatchOptions()

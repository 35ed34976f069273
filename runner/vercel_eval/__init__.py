"""Run an agent eval from one YAML file."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vercel_eval.api import (
        CheckOutcome,
        Refusal,
        Result,
        Spec,
        SpecError,
        TrialOutcome,
        load,
        regrade,
        regrade_async,
        run,
        run_async,
    )
else:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name):
        """Load the API on first use, so that the command does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("vercel_eval.api"), name)


__all__ = [
    "CheckOutcome",
    "Refusal",
    "Result",
    "Spec",
    "SpecError",
    "TrialOutcome",
    "load",
    "regrade",
    "regrade_async",
    "run",
    "run_async",
]

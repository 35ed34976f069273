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
        run,
        run_async,
    )
else:  # hidden from type checkers, which would otherwise accept any name
    # `run` is both a public function and a subpackage. Python binds the name to the subpackage
    # only on its first import, so that import is done here and the name is freed for the function.
    import_module("vercel_eval.run")
    del globals()["run"]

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
    "run",
    "run_async",
]

"""The options of a run: every input except its specs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from msgspec import structs

from vercel_eval.backends.protocol import Settings
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.trial.context import TrialHooks


@dataclass(frozen=True, kw_only=True)
class Options:
    backend: Settings = field(default_factory=lambda: {"name": "local"})
    invocation: Invocation = field(default_factory=Invocation)
    output: Path | None = None  # a new folder for the records
    resume: Path | None = None  # the folder of the run to go on with
    hooks: TrialHooks = field(default_factory=TrialHooks)

    @property
    def flags(self) -> Flags:
        return self.invocation.flags

    def with_flags(self, **changes: Any) -> Self:
        flags = structs.replace(self.flags, **changes)
        return replace(self, invocation=structs.replace(self.invocation, flags=flags))

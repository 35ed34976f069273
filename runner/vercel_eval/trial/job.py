"""A trial that is yet to be run."""

from dataclasses import dataclass

from msgspec import UNSET

from vercel_eval.records.trial_files import trial_dir
from vercel_eval.records.trials import Attempt, TrialResult
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import slug


@dataclass(frozen=True, slots=True)
class Job:
    spec: TrialSpec
    repeat: int  # from 1
    attempts: tuple[Attempt, ...] = ()  # the earlier ones, which ended in an error

    @property
    def id(self) -> str:
        spec = self.spec
        return f"{slug(spec.name)}.{slug(spec.case)}.{slug(spec.player.name)}.{self.repeat}"

    def new_result(self) -> TrialResult:
        """The result of an attempt in which nothing has gone wrong so far."""
        id = self.id
        return TrialResult(
            id=id,
            spec=self.spec.name,
            case=self.spec.case,
            agent=self.spec.player.name,
            repeat=self.repeat,
            dir=trial_dir(id),
            status="pass",
            attempts=list(self.attempts),
            tags=list(self.spec.tags) or UNSET,
        )

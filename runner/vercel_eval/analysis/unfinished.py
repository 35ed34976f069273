"""Finds in a run's events the trials that have started and not ended."""

from dataclasses import dataclass, field

from msgspec import UNSET

from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import PhaseEnd, PhaseStart, RunStart, TrialEnd, TrialStart
from vercel_eval.records.types.results import RunningTrial
from vercel_eval.records.types.trial_files import trial_dir
from vercel_eval.records.types.trials import Failure, PhaseResult, TrialResult


@dataclass
class UnfinishedTrial:
    """How far the latest attempt at a trial has come."""

    start: TrialStart
    phase: str = "build"
    phases: list[PhaseResult] = field(default_factory=list)  # those that have ended

    def as_running(self) -> RunningTrial:
        start = self.start
        return RunningTrial(
            id=start.trial,
            spec=start.spec,
            case=start.case,
            agent=start.agent,
            repeat=start.repeat,
            dir=trial_dir(start.trial),
            started=start.time,
            phase=self.phase,
            phases=self.phases,
            tags=start.tags,
        )

    def as_interrupted(self) -> TrialResult:
        """The result that the trial's runner would have written, had it not been killed."""
        start = self.start
        phases = list(self.phases)
        if not phases or phases[-1].name != self.phase:
            phases.append(PhaseResult(self.phase, "interrupted"))
        return TrialResult(
            id=start.trial,
            spec=start.spec,
            case=start.case,
            agent=start.agent,
            repeat=start.repeat,
            dir=trial_dir(start.trial),
            status="interrupted",
            failed_phase=self.phase,
            failure=Failure(self.phase, f"the runner was killed during {self.phase}"),
            seconds=round(sum(phase.seconds for phase in phases), 4),
            phases=phases,
            tags=start.tags or UNSET,
        )


def unfinished_trials(run: StoredRun) -> dict[str, UnfinishedTrial]:
    """By id, the trials that the run's latest runner has started and not ended."""
    trials: dict[str, UnfinishedTrial] = {}
    for event in run.events():
        match event:
            case RunStart():  # a resume sets the unfinished attempts aside
                trials.clear()
            case TrialStart():
                trials[event.trial] = UnfinishedTrial(event)
            case PhaseStart() if event.trial in trials:
                trials[event.trial].phase = event.phase
            case PhaseEnd() if event.trial in trials:
                ended = PhaseResult(event.phase, event.status, event.seconds)
                trials[event.trial].phases.append(ended)
            case TrialEnd():
                trials.pop(event.trial, None)
    return trials

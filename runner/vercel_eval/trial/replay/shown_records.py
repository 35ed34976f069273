"""Shows the checks of a replay what the agent did in the run, and not what the replay does."""

from dataclasses import replace

from msgspec import structs

from vercel_eval.checks.protocol import Evidence, KeptWork
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.transcript import Entry, Transcript
from vercel_eval.records.types.usage import Usage
from vercel_eval.trial.context import Trial


class ShownRecords:
    def __init__(self, trial: Trial, replay: Replay, recorded: Transcript) -> None:
        self._trial = trial
        self._replay = replay
        self._recorded = recorded
        self._store = WorkStore(trial.run.folder.path)
        self._shown_turns: int | None = None  # None once checks see the whole trial

    def show_turns(self, turns: int) -> None:
        """Give the checks the records as they stood at the end of that turn."""
        trial = self._trial
        ends = [i for i, entry in enumerate(self._recorded.entries, 1) if entry.is_response]
        self._show_entries(self._recorded.entries[: ends[turns - 1]])
        used = [entry.usage for entry in trial.transcript.entries if entry.usage]
        if used:
            trial.transcript.usage["agent"] = sum(used, Usage())
        self._shown_turns = turns

    def show_whole_trial(self) -> None:
        trial, earlier = self._trial, self._replay.result
        self._show_entries(self._recorded.entries)
        if "agent" in earlier.usage:
            trial.transcript.usage["agent"] = earlier.usage["agent"]
        trial.result.agent_ended = earlier.agent_ended
        trial.result.ended_by = earlier.ended_by
        trial.result.agent_seconds = earlier.agent_seconds
        trial.result.agent_waits = earlier.agent_waits
        trial.result.time_doubt = earlier.time_doubt
        self._shown_turns = None

    def _show_entries(self, entries: list[Entry]) -> None:
        shown = self._trial.transcript
        shown.agent = self._recorded.agent
        shown.tools = self._recorded.tools
        shown.sent = self._recorded.sent
        shown.entries = list(entries)

    def evidence(self, evidence: Evidence) -> Evidence:
        work, turns = self._replay.work, self._shown_turns
        evidence = replace(evidence, tools=self._replay.instance.tools or evidence.tools)
        if turns is not None:
            evidence = replace(evidence, agent_seconds=None)  # recorded only for the whole trial
        if work and turns is not None:
            work = structs.replace(work, changes=[it for it in work.changes if it.turn <= turns])
        return replace(evidence, work=KeptWork(work, self._store.content)) if work else evidence

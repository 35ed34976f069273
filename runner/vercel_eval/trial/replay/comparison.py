"""Compares what happens in a replay with the records of the run."""

from collections.abc import Iterable, Mapping

from vercel_eval.checks.verdict import breakage_name
from vercel_eval.json_types import Json
from vercel_eval.records.codec import to_json
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trials import INTACT, CheckResult
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS
from vercel_eval.text import brief, is_identical
from vercel_eval.trial.context import Trial
from vercel_eval.trial.replay.errors import CannotReplay
from vercel_eval.trial.work_plan import repeated_calls

_MAKE_IT_REPEATABLE = "Make the world the same each time, and run the agent again"


class Comparison:
    """Compares one replay with its run. Each method raises `CannotReplay` at a difference."""

    def __init__(self, trial: Trial, replay: Replay, changed_states: frozenset[str]) -> None:
        self._trial = trial
        self._replay = replay
        self._changed_states = changed_states

    def require_same_states(self, phase: str, values: Mapping[str, Json]) -> None:
        recorded = self._replay.readings.get(phase, {})
        when = "before" if phase == "seed" else "after"
        for name in sorted(self._trial.spec.state.keys() - self._changed_states):
            then, now = (each.get(name, "(unreadable)") for each in (recorded, values))
            self.require_same(f"state `{name}` {when} the agent's work", then, now)

    def require_same_calls(self, recorded: Transcript, played: Transcript) -> None:
        calls = (repeated_calls(it.calls_by("any"), self._trial.spec) for it in (recorded, played))
        for then, now in zip(*calls, strict=False):
            if then.tool.partition(".")[0] in BUILT_IN_TOOLS:  # it is repeated only for triggers
                self.require_same(
                    f"what triggers did to {brief(then.tool)}", then.triggers, now.triggers
                )
                continue
            # An error names tools as each agent knows them, so its words are not compared.
            outcomes = (call.text if call.ok else "(an error)" for call in (then, now))
            self.require_same(f"the result of {brief(then.tool)}", *outcomes)

    def require_same(self, what: str, recorded: Json, found: Json) -> None:
        found = self._trial.run.folder.redactor.value(found)
        if not is_identical(to_json(recorded), to_json(found)):
            raise CannotReplay(
                f"{what} was {brief(recorded)} in the run, and is {brief(found)} in the replay. "
                f"{_MAKE_IT_REPEATABLE}"
            )

    def require_same_broken_services(self) -> None:
        then, now = self._broken_services(self._replay.first.results), self._trial.result.checks
        for name in sorted(then ^ self._broken_services(now)):
            raise CannotReplay(
                f"service `{name}` died in only one of the run and the replay. Run the agent again"
            )

    def _broken_services(self, results: Iterable[CheckResult]) -> set[str]:
        broken = {result.name for result in results if result.kind == INTACT}
        names = (service.name for _, service in self._trial.spec.services)
        return {name for name in names if breakage_name("service", name) in broken}

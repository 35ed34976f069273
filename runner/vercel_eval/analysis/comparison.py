"""Compares two runs, case by case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from vercel_eval.analysis.changes import (
    Change,
    Changes,
    Fall,
    falls_in_cases,
    overall_changes,
    overall_falls,
)
from vercel_eval.analysis.configurations import changed_specs
from vercel_eval.analysis.intervals import mean
from vercel_eval.analysis.leaderboard import TrialAverages, trial_averages
from vercel_eval.analysis.measures import PASS_RATE, SCORE
from vercel_eval.analysis.metric_names import qualified_name
from vercel_eval.analysis.pairing import AgentPair, CaseRow, Pair, Tally, Unpaired, pair_cases
from vercel_eval.analysis.run_sets import is_finished, missing_shards
from vercel_eval.analysis.statistics import count_graded, is_biased_by_regrade
from vercel_eval.records.types.results import Interval, RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import clip, plural

SideName = Literal["before", "after"]


@dataclass(frozen=True)
class Side:
    """One side of a comparison: a run, or several that were set up alike."""

    runs: Sequence[RunResult]
    trials: Sequence[TrialResult]  # the trials of the runs that are compared

    @cached_property
    def result(self) -> RunResult:
        """The first run, with the ids and specs of all the runs, and the compared trials."""
        specs = {spec.name: spec for run in self.runs for spec in run.specs}
        ids = ", ".join(run.run for run in self.runs)
        return replace(self.runs[0], run=ids, specs=[*specs.values()], trials=[*self.trials])

    @cached_property
    def shortfalls(self) -> list[str]:
        """Why the runs do not have all the verdicts that they set out to get."""
        found = []
        for run in self.runs:
            ended = sum(trial.status != "interrupted" for trial in run.trials)
            if not is_finished(run):
                found.append(f"run {run.run} has not finished")
            elif ended < run.planned:
                planned = plural(run.planned, "trial")
                found.append(f"run {run.run} was cut short after {ended} of {planned}")
        if is_biased_by_regrade(self.trials):
            found.append(f"the regrade {self.result.run} could not score every trial")
        return found

    @cached_property
    def missing_shards(self) -> list[str]:
        return missing_shards(self.runs)


class ComparedRun(Struct, frozen=True, kw_only=True):
    run: str
    agents: list[str]
    pass_rate: float | None  # the mean over the paired cases, or None if no case was paired


class ErroredTrial(CaseRow, frozen=True, kw_only=True):
    """A trial that is left out because it ended in an error."""

    run: SideName
    trial: str
    phase: str | None


class Figures(Struct, frozen=True, kw_only=True):
    """Each figure's change, or None if it was not tested. The first four are the pass rate's."""

    difference: float | None = None
    difference_interval: Interval | None = None
    p_value: float | None = None
    beyond_noise: bool | None = None
    pass_rate: Change | None = None
    score: Change | None = None
    checks: list[Change] = []
    metrics: dict[str, Change] = {}


class AgentSide(Struct, frozen=True, kw_only=True):
    """One agent's figures in one of the two runs."""

    agent: str
    pass_rate: float
    per_trial: TrialAverages


class AgentChange(Figures, frozen=True, kw_only=True):
    """How one agent changed, over the cases that were graded for it in both runs."""

    before: AgentSide
    after: AgentSide
    cases: int


class Comparison(Figures, frozen=True, kw_only=True):
    """What changed between two runs. Its own figures are those of all agents together."""

    before: ComparedRun
    after: ComparedRun
    paired: int
    cases: int  # fewer than `paired` where several agents played a case
    cases_differing: int
    agents: list[AgentChange]
    falls: list[Fall]
    regressed: list[Pair]  # the largest change first
    improved: list[Pair]
    unpaired: list[Unpaired]
    errors: list[ErroredTrial]
    warnings: list[str]


def compare_sides(before: Side, after: Side, agents: Sequence[AgentPair]) -> Comparison:
    """What changed from `before` to `after`, and whether that is more than noise."""
    pairs, unpaired = pair_cases(agents)
    # Agents that are compared with one baseline share its trials, so they cannot be pooled.
    pool = sum(len(each.before) for each in agents) <= len(before.trials)
    changes = overall_changes(agents, pool=pool)
    regressed = [pair for pair in pairs if pair.difference < 0]
    improved = [pair for pair in pairs if pair.difference > 0]
    return Comparison(
        **asdict(_figures(changes[None]) if None in changes else Figures()),
        before=_compared_run(before, [pair.before for pair in pairs]),
        after=_compared_run(after, [pair.after for pair in pairs]),
        paired=len(pairs),
        cases=len({(pair.spec, pair.case) for pair in pairs}),
        cases_differing=len({(pair.spec, pair.case) for pair in regressed + improved}),
        agents=[_agent_change(each, changes[each.agent]) for each in agents if each.samples],
        falls=overall_falls(changes) + falls_in_cases(agents),
        regressed=sorted(regressed, key=lambda pair: pair.difference),
        improved=sorted(improved, key=lambda pair: -pair.difference),
        unpaired=unpaired,
        errors=_errors(before, "before") + _errors(after, "after"),
        warnings=[
            *(
                f"spec `{name}` differs between the runs, so its cases may not be the same tasks"
                for name in changed_specs(before.result, after.result)
            ),
            *incomplete_runs(before, after),
            *_unshared_agents(before, after, agents),
        ],
    )


def _figures(changes: Changes) -> Figures:
    pass_rate = changes[PASS_RATE]
    return Figures(
        difference=pass_rate.difference,
        difference_interval=pass_rate.difference_interval,
        p_value=pass_rate.p_value,
        beyond_noise=pass_rate.beyond_noise,
        pass_rate=pass_rate,
        score=changes.get(SCORE),
        checks=[each for each in changes.values() if each.kind == "check"],
        metrics=_metrics_by_name(changes),
    )


def _metrics_by_name(changes: Changes) -> dict[str, Change]:
    metrics = [(it.name, it) for it in changes.values() if it.kind == "metric" and it.name]
    counts = Counter(name for name, _ in metrics)
    return {
        qualified_name(name, it.scale, it.better) if counts[name] > 1 else name: it
        for name, it in metrics
    }


def _agent_change(agent: AgentPair, changes: Changes) -> AgentChange:
    shared = [sides for sides in agent.cases.values() if all(map(count_graded, sides))]

    def side(trials: Sequence[TrialResult], rate: float) -> AgentSide:
        return AgentSide(agent=trials[0].agent, pass_rate=rate, per_trial=trial_averages(trials))

    return AgentChange(
        **asdict(_figures(changes)),
        before=side([trial for old, _ in shared for trial in old], changes[PASS_RATE].before),
        after=side([trial for _, new in shared for trial in new], changes[PASS_RATE].after),
        cases=len(shared),
    )


def _compared_run(side: Side, tallies: Sequence[Tally]) -> ComparedRun:
    return ComparedRun(
        run=side.result.run,
        agents=sorted({trial.agent for trial in side.trials}),
        pass_rate=mean([tally.rate for tally in tallies]) if tallies else None,
    )


def _errors(side: Side, name: SideName) -> list[ErroredTrial]:
    return [
        ErroredTrial(
            spec=trial.spec,
            case=trial.case,
            agent=trial.agent,
            run=name,
            trial=trial.id,
            phase=trial.failed_phase,
        )
        for trial in side.trials
        if trial.status == "error"
    ]


def incomplete_runs(before: Side, after: Side) -> list[str]:
    """Why the sides lack trials that they should have."""
    found = before.shortfalls + after.shortfalls
    # One shard may be compared with the same shard of another run, as in a job of a CI matrix.
    if len(before.runs) + len(after.runs) > 2 or before.missing_shards != after.missing_shards:
        for name, side in (("earlier", before), ("later", after)):
            if side.missing_shards:
                shards = plural(len(side.missing_shards), "shard")
                listed = clip(", ".join(side.missing_shards), 200)
                found.append(f"the {name} run lacks {shards}: {listed}")
    return list(dict.fromkeys(found))


def _unshared_agents(before: Side, after: Side, agents: Sequence[AgentPair]) -> list[str]:
    if not before.trials or not after.trials or any(each.before and each.after for each in agents):
        return []
    return ["the runs share no agent, and one has several: name two with --agent A --agent B"]

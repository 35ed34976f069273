"""Pairs the agents of two sides, and then their cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from vercel_eval.analysis.differences import Sample, pair_values
from vercel_eval.analysis.measures import Values, values_of
from vercel_eval.analysis.statistics import count_graded, count_statuses, group_by
from vercel_eval.records.types.trials import TrialResult


class Tally(Struct, frozen=True, kw_only=True):
    """How many of the graded trials of one case passed."""

    passed: int
    graded: int

    @property
    def rate(self) -> float:
        return self.passed / self.graded


class CaseRow(Struct, frozen=True, kw_only=True):
    """Names one case of one spec, played by one agent."""

    spec: str
    case: str
    agent: str


class Pair(CaseRow, frozen=True, kw_only=True):
    """A case that was graded in both runs, as a comparison reports it."""

    before: Tally
    after: Tally
    difference: float  # in the pass rate


class Unpaired(CaseRow, frozen=True, kw_only=True):
    """A case that was not graded in both runs."""

    reason: str


@dataclass(frozen=True)
class AgentPair:
    """The trials of one agent before, and of one agent after. One of the two may have none."""

    before: Sequence[TrialResult]
    after: Sequence[TrialResult]

    @property
    def agent(self) -> str:
        return (self.after or self.before)[0].agent

    @cached_property
    def cases(self) -> dict[tuple[str, str], tuple[list[TrialResult], list[TrialResult]]]:
        """By spec and case, the trials before and after."""
        old = group_by(self.before, lambda trial: (trial.spec, trial.case))
        new = group_by(self.after, lambda trial: (trial.spec, trial.case))
        return {case: (old.get(case, []), new.get(case, [])) for case in old | new}

    @cached_property
    def values_before(self) -> Values:
        return values_of(self.before, in_detail=True)

    @cached_property
    def values_after(self) -> Values:
        return values_of(self.after, in_detail=True)

    @cached_property
    def samples(self) -> list[Sample]:
        return pair_values(self.values_before, self.values_after)


def pair_agents(
    before: Sequence[TrialResult], after: Sequence[TrialResult], *, is_baseline: bool = False
) -> list[AgentPair]:
    """Pair the agents by name, or two lone agents whatever their names.

    With `is_baseline`, `before` is of one agent, and is paired with every agent of `after`.
    """
    old = group_by(before, lambda trial: trial.agent)
    new = group_by(after, lambda trial: trial.agent)
    if is_baseline or len(old) == len(new) == 1:
        return [AgentPair(before, trials) for trials in new.values()]
    return [AgentPair(old.get(agent, []), new.get(agent, [])) for agent in old | new]


def pair_cases(agents: Sequence[AgentPair]) -> tuple[list[Pair], list[Unpaired]]:
    """The cases that were graded on both sides, and the other cases."""
    pairs = []
    unpaired = []
    for each in agents:
        for (spec, case), (old, new) in each.cases.items():
            reason = _why_unpaired(old, new)
            if reason:
                unpaired.append(Unpaired(spec=spec, case=case, agent=each.agent, reason=reason))
                continue
            before, after = _tally(old), _tally(new)
            pairs.append(
                Pair(
                    spec=spec,
                    case=case,
                    agent=each.agent,
                    before=before,
                    after=after,
                    difference=after.rate - before.rate,
                )
            )
    return pairs, unpaired


def _tally(trials: Sequence[TrialResult]) -> Tally:
    return Tally(passed=count_statuses(trials)["pass"], graded=count_graded(trials))


def _why_unpaired(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> str | None:
    if not after:
        return "only before"
    if not before:
        return "only after"
    graded_before = count_graded(before)
    graded_after = count_graded(after)
    if not graded_before and not graded_after:
        return "no graded trial in either run"
    if not graded_before:
        return "no graded trial before"
    if not graded_after:
        return "no graded trial after"
    return None

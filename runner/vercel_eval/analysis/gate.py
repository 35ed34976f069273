"""Decides whether a comparison of two runs meets a condition of `compare --fail-on`."""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from vercel_eval.analysis.comparison import Comparison, compare_runs, have_one_agent_each
from vercel_eval.analysis.configurations import ConfigurationDifference, configuration_differences
from vercel_eval.analysis.leaderboard import TrialAverages, trial_averages
from vercel_eval.analysis.pairing import CaseRow, pair_cases, paired_test
from vercel_eval.analysis.statistics import GRADED_STATUSES, count_statuses, group_by
from vercel_eval.records.store.run_files import RunSetup
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import plural


class AgentSide(Struct, frozen=True, kw_only=True):
    """One agent's figures in one of the two runs."""

    agent: str
    pass_rate: float
    per_trial: TrialAverages


class AgentChange(Struct, frozen=True, kw_only=True):
    """How one agent changed, over the cases that were graded for it in both runs."""

    before: AgentSide
    after: AgentSide
    cases: int
    difference: float
    p_value: float | None
    beyond_noise: bool | None


class BrokenCase(CaseRow, frozen=True, kw_only=True):
    """A case that passed every time in the earlier run, and no longer does."""

    now: str  # how the case ends now, such as "fails 1 of 3"


class GateResult(Comparison, frozen=True, kw_only=True):
    """A comparison with its `--fail-on` verdicts. `compare --json` prints this record."""

    differences: list[ConfigurationDifference]
    agents: list[AgentChange]
    broken: list[BrokenCase]
    unchanged: list[str]  # the specs that `--changed` did not run again
    fail_on: dict[str, str | None]  # for each condition, why it is met, or None if it is not


def evaluate_gate(before: RunResult, after: RunResult, conditions: Collection[str]) -> GateResult:
    """Compare the runs, and test each of the `--fail-on` `conditions`."""
    invocation = RunSetup(Path(after.dir)).invocation
    unchanged = set(invocation.unchanged)
    is_baseline_complete = _skipped_nothing(before)
    before = replace(before, trials=[each for each in before.trials if each.spec not in unchanged])
    across_agents = have_one_agent_each(before, after)
    found = GateResult(
        **asdict(compare_runs(before, after)),
        differences=configuration_differences(before, after),
        agents=_agent_changes(before.trials, after.trials, across_agents),
        broken=_broken_cases(before.trials, after.trials, across_agents),
        unchanged=sorted(unchanged),
        fail_on={},
    )
    # With `--changed`, having no paired case is fine if every spec that ran is new or never passed.
    baseline_has_no_pass = is_baseline_complete and not count_statuses(before.trials)["pass"]
    may_be_empty = invocation.flags.changed is not None and baseline_has_no_pass
    for condition in conditions:
        why = _why_regressed(found) if condition == "regressed" else _why_worse(found)
        if not why and condition == "worse" and found.paired:
            why = _no_longer_graded(before.trials, after.trials)
        if not why and not found.paired and not may_be_empty:
            why = "no case was graded on both sides"
        found.fail_on[condition] = why
    return found


def _skipped_nothing(run: RunResult) -> bool:
    """Whether the run played all its specs, so that a spec missing from the run must be new."""
    invocation = RunSetup(Path(run.dir)).invocation
    is_finished = run.status not in ("running", "interrupted") and len(run.trials) >= run.planned
    return is_finished and not invocation.unchanged and invocation.flags.shard[1] == 1


def _why_regressed(found: GateResult) -> str | None:
    if not found.broken:
        return None
    return f"{plural(len(found.broken), 'case')} passed every time before, and not now"


def _why_worse(found: GateResult) -> str | None:
    """Each agent is tested too, since one agent's gain could hide another agent's loss."""
    if found.beyond_noise and (found.difference or 0) < 0:
        return "the pass rate fell beyond noise"
    fallen = [
        each.after.agent for each in found.agents if each.beyond_noise and each.difference < 0
    ]
    return f"the pass rate of {', '.join(fallen)} fell beyond noise" if fallen else None


def _no_longer_graded(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> str | None:
    """An agent with no graded trial has no pair to test, so the test would miss its loss."""
    passed = {trial.agent for trial in before if trial.status == "pass"}
    graded = {trial.agent for trial in after if trial.status in GRADED_STATUSES}
    lost = sorted(passed.intersection(trial.agent for trial in after) - graded)
    return f"no trial of {', '.join(lost)} is graded any more" if lost else None


def _agent_changes(
    before: Sequence[TrialResult], after: Sequence[TrialResult], across_agents: bool
) -> list[AgentChange]:
    old = group_by(before, lambda trial: "" if across_agents else trial.agent)
    new = group_by(after, lambda trial: "" if across_agents else trial.agent)
    changes = [_agent_change(old[agent], new[agent]) for agent in old if agent in new]
    return [change for change in changes if change]


def _agent_change(
    before: Sequence[TrialResult], after: Sequence[TrialResult]
) -> AgentChange | None:
    paired, _ = pair_cases(before, after, across_agents=True)
    if not paired:
        return None
    pairs = [case.as_pair() for case in paired]
    shared = {(pair.spec, pair.case) for pair in pairs}

    def side(trials: Sequence[TrialResult], rates: list[float]) -> AgentSide:
        own = [trial for trial in trials if (trial.spec, trial.case) in shared]
        return AgentSide(
            agent=own[0].agent, pass_rate=sum(rates) / len(rates), per_trial=trial_averages(own)
        )

    test = paired_test(paired)
    return AgentChange(
        before=side(before, [pair.before.rate for pair in pairs]),
        after=side(after, [pair.after.rate for pair in pairs]),
        cases=test.cases,
        difference=float(sum(case.difference for case in paired) / len(paired)),
        p_value=test.p_value,
        beyond_noise=test.beyond_noise,
    )


def _broken_cases(
    before: Sequence[TrialResult], after: Sequence[TrialResult], across_agents: bool
) -> list[BrokenCase]:
    def key_of(trial: TrialResult) -> tuple[str, str, str]:
        return trial.spec, trial.case, "" if across_agents else trial.agent

    new = group_by(after, key_of)
    found = []
    for key, trials in group_by(before, key_of).items():
        counts = count_statuses(trials)
        now = _describe_non_pass(new.get(key, []))
        if counts["pass"] and not counts["fail"] and now:
            first = trials[0]
            found.append(BrokenCase(spec=first.spec, case=first.case, agent=first.agent, now=now))
    return found


def _describe_non_pass(trials: Sequence[TrialResult]) -> str | None:
    """How the trials of a case fell short, or None if they passed."""
    counts = count_statuses(trials)
    if counts["fail"]:
        return f"fails {counts['fail']} of {counts['pass'] + counts['fail']}"
    if counts["pass"]:
        return None
    return "has only errors" if counts["error"] else "has no result"

"""Groups failures by their cause, and finds flaky cases and cases that no agent passes.

A finding refers to its trials by their indexes in the list that `findings` was given.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from vercel_eval.analysis.statistics import GRADED_STATUSES
from vercel_eval.records.types.trials import INTACT, CheckResult, TrialResult

CauseKind = Literal["check", "error", "stopped"]


class Cause(Struct, frozen=True, kw_only=True):
    """One reason why trials did not pass. A trial that failed two checks is in two causes."""

    agent: str
    kind: CauseKind
    what: str  # a check's name, or the first line of the trials' message
    trials: list[int]


class CaseOutcome(Struct, frozen=True, kw_only=True):
    """How often one case was passed."""

    spec: str
    case: str
    agent: str | None  # None if the outcome is over all agents
    passed: int
    trials: list[int]  # the graded trials


class Findings(Struct, frozen=True, kw_only=True):
    causes: list[Cause]  # errors first, then the most common
    flaky: list[CaseOutcome]  # cases that one agent both passed and failed; agents take turns
    unsolved: list[CaseOutcome]  # cases that no agent passed


class _FailureReason(NamedTuple):
    kind: CauseKind
    key: Hashable  # equal for reasons that count as one cause
    what: str


def findings(trials: Sequence[TrialResult]) -> Findings:
    per_agent = _outcomes(trials, by_agent=True)
    over_all_agents = _outcomes(trials, by_agent=False)
    return Findings(
        causes=_causes(trials),
        flaky=_agents_in_turn([case for case in per_agent if 0 < case.passed < len(case.trials)]),
        unsolved=[case for case in over_all_agents if not case.passed],
    )


def counts_against_trial(check: CheckResult) -> bool:
    """Whether the check lost points, or fails the trial whatever its score."""
    return not check.passed and (
        check.weight > 0 or check.phase == "verify" or check.kind == INTACT
    )


def _causes(trials: Sequence[TrialResult]) -> list[Cause]:
    found: dict[tuple[str, CauseKind, Hashable], Cause] = {}
    messages = defaultdict(list)
    for position, trial in enumerate(trials):
        for kind, key, what in _reasons(trial):
            first = Cause(agent=trial.agent_label, kind=kind, what=what, trials=[])
            found.setdefault((trial.agent_label, kind, key), first).trials.append(position)
            messages[trial.agent_label, kind, key].append(what)
    causes = [replace(cause, what=_common_message(messages[key])) for key, cause in found.items()]
    # Reports show only the first few causes, and an error means that the eval needs mending.
    return sorted(causes, key=lambda cause: (cause.kind != "error", -len(cause.trials)))


def _agents_in_turn(outcomes: Sequence[CaseOutcome]) -> list[CaseOutcome]:
    """Each agent's first outcome, then each one's second, so that a short list has every agent."""
    by_agent = defaultdict(list)
    for outcome in outcomes:
        by_agent[outcome.agent].append(outcome)
    return [outcome for turn in zip_longest(*by_agent.values()) for outcome in turn if outcome]


def _common_message(messages: Sequence[str]) -> str:
    """The first message, with `N` in place of each number that varies among the messages."""
    pieces = [re.split(r"(\d+)", message) for message in dict.fromkeys(messages)]
    alike = [each for each in pieces if each[::2] == pieces[0][::2]]
    return "".join(own[0] if len(set(own)) == 1 else "N" for own in zip(*alike, strict=True))


def _reasons(trial: TrialResult) -> Iterator[_FailureReason]:
    failure = trial.failure
    if trial.status == "error" and failure:
        what = f"{failure.phase}: {_first_line(failure.message)}"
        # Messages differ by case, so an error is grouped by its line of the spec, if known.
        key = (failure.phase, failure.at) if failure.at else _without_numbers(what)
        yield _FailureReason("error", key, what)
    if trial.status != "fail":
        return
    for name in dict.fromkeys(check.name for check in trial.checks if counts_against_trial(check)):
        yield _FailureReason("check", name, name)
    if trial.agent_ended:
        what = _first_line(trial.agent_ended)
        yield _FailureReason("stopped", _without_numbers(what), what)


def _first_line(message: str) -> str:
    return message.partition("\n")[0]


def _without_numbers(message: str) -> str:
    return re.sub(r"\d+", "", message)


def _outcomes(trials: Sequence[TrialResult], *, by_agent: bool) -> list[CaseOutcome]:
    positions = defaultdict(list)
    for position, trial in enumerate(trials):
        if trial.status in GRADED_STATUSES:
            agent = trial.agent_label if by_agent else None
            positions[trial.spec, trial.case, agent].append(position)
    outcomes = []
    for (spec, case, agent), own in positions.items():
        passed = len([position for position in own if trials[position].status == "pass"])
        outcomes.append(CaseOutcome(spec=spec, case=case, agent=agent, passed=passed, trials=own))
    return outcomes

"""CSV: a row for each trial."""

import csv
import io
from typing import NamedTuple

from msgspec.structs import asdict

from vercel_eval.analysis.leaderboard import UNKNOWN_LIMIT, Leaderboard, LeaderboardRow
from vercel_eval.analysis.merge import MergedReport, MergedTrial
from vercel_eval.report.figures import format_significance
from vercel_eval.report.wording import failure_reason, total_usage
from vercel_eval.text import clip, printable

_MAX_REASON = 2000  # characters; a spreadsheet limits the size of a cell
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class _Row(NamedTuple):
    """The columns that every file has, under the names of the fields."""

    run: str
    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    status: str
    score: float | None
    seconds: float
    failed_phase: str | None
    checks_passed: int
    checks: int
    prompt_tokens: float | None
    completion_tokens: float | None
    cost_usd: float | None
    reason: str
    configuration: str | None
    tags: str
    # From the leaderboard, and so the same in every row of one agent.
    agent_rank: int | None
    agent_pass_rate: float | None
    agent_pass_rate_low: float | None
    agent_pass_rate_high: float | None
    k: int
    agent_pass_hat_k: float | None
    agent_against_best: str
    agent_trials_at_limit: int | None  # None if the run did not record it
    # Later columns go at the end, so that no earlier column moves.
    limit_reached: str | None  # of this trial
    agent_seconds: float | None  # of this trial
    baseline: str | None
    agent_difference: float | None  # of the pass rate, from the baseline's
    agent_difference_low: float | None
    agent_difference_high: float | None
    ended_by: str | None  # of this trial's conversation


def render(report: MergedReport) -> str:
    board = report.leaderboard
    by_agent = {each.agent: each for each in board.agents}
    agent_metrics = {each.agent: _agent_metrics(each) for each in board.agents}
    rows = [
        _row(trial, by_agent[trial.agent_label], board)._asdict()
        | _results(trial)
        | agent_metrics[trial.agent_label]
        for trial in report.trials
    ]
    named = dict.fromkeys(column for row in rows for column in row if column not in _Row._fields)
    columns = [*_Row._fields, *sorted(named, key=_group_of)]
    rows += [asdict(trial) | {"tags": ", ".join(trial.tags)} for trial in report.running]
    out = io.StringIO()
    # Quoting all text keeps a `;` or a tab from starting a cell in a program that splits at them.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()


def _group_of(column: str) -> int:
    """The checks come first, then the trial's metrics, then the agent's."""
    return {"check": 0, "criterion": 0, "metric": 1}.get(column.partition(":")[0], 2)


def _results(trial: MergedTrial) -> dict[str, float]:
    """The score of each check and criterion, and the value of each metric."""
    found = {}
    for check in trial.applied_checks:
        found[f"check:{check.name}"] = check.score
        for criterion in check.criteria or []:
            found[f"criterion:{check.name}/{criterion.name}"] = float(criterion.passed)
    return found | {f"metric:{name}": value for name, value in trial.metrics.items()}


def _agent_metrics(ranked: LeaderboardRow) -> dict[str, float | None]:
    found = {}
    for name, metric in ranked.metrics.items():
        low, high = metric.interval or (None, None)
        found[f"agent_metric:{name}"] = metric.mean
        found[f"agent_metric_low:{name}"] = low
        found[f"agent_metric_high:{name}"] = high
    return found


def _row(trial: MergedTrial, ranked: LeaderboardRow, board: Leaderboard) -> _Row:
    low, high = ranked.interval or (None, None)
    gap = ranked.against_baseline
    gap_low, gap_high = (gap and gap.difference_interval) or (None, None)
    usage = total_usage([trial])
    passed = [check for check in trial.applied_checks if check.passed]
    return _Row(
        run=trial.run,
        id=trial.id,
        spec=trial.spec,
        case=trial.case,
        agent=trial.agent,
        repeat=trial.repeat,
        status=trial.status,
        score=trial.score,
        seconds=trial.seconds,
        failed_phase=trial.failed_phase,
        checks_passed=len(passed),
        checks=len(trial.applied_checks),
        prompt_tokens=usage.prompt_tokens if usage else None,
        completion_tokens=usage.completion_tokens if usage else None,
        cost_usd=usage.cost_usd if usage else None,
        reason=clip(failure_reason(trial), _MAX_REASON),
        configuration=trial.configuration or None,
        tags=", ".join(trial.tags or []),
        agent_rank=ranked.rank,
        agent_pass_rate=ranked.pass_rate,
        agent_pass_rate_low=low,
        agent_pass_rate_high=high,
        k=board.k,
        agent_pass_hat_k=ranked.over_repeats.pass_hat_k if ranked.over_repeats else None,
        agent_against_best=format_significance(ranked.against_best.beyond_noise)
        if ranked.against_best
        else "",
        agent_trials_at_limit=None
        if UNKNOWN_LIMIT in ranked.at_limit
        else sum(ranked.at_limit.values()),
        limit_reached=trial.limit_reached or None,
        ended_by=trial.ended_by or None,
        agent_seconds=trial.agent_seconds_or_none,
        baseline=board.baseline,
        agent_difference=gap.difference if gap else None,
        agent_difference_low=gap_low,
        agent_difference_high=gap_high,
    )


def _cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return value
    text = printable(value)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"  # or a spreadsheet would run the cell as a formula
    return text

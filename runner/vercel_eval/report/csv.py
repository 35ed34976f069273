"""CSV: a row for each trial."""

import csv
import io
from typing import NamedTuple

from msgspec.structs import asdict

from vercel_eval.analysis.leaderboard import UNKNOWN_LIMIT, Leaderboard, LeaderboardRow
from vercel_eval.analysis.merge import MergedReport, MergedTrial
from vercel_eval.report.tables import format_significance
from vercel_eval.report.wording import failure_reason, total_usage
from vercel_eval.text import clip, printable

_MAX_REASON = 2000  # characters; a spreadsheet limits the size of a cell
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


class _Row(NamedTuple):
    """One line of the file. The names of the fields are the column headings."""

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
    limit_reached: str | None  # of this trial; last, so that no earlier column has moved


def render(report: MergedReport) -> str:
    out = io.StringIO()
    # Quoting all text keeps a `;` or a tab from starting a cell in a program that splits at them.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(_Row._fields)
    board = report.leaderboard
    by_agent = {each.agent: each for each in board.agents}
    for trial in report.trials:
        row = _row(trial, by_agent[trial.agent_label], board)
        writer.writerow([_cell(value) for value in row])
    for running in report.running:
        known = asdict(running) | {"tags": ", ".join(running.tags)}
        writer.writerow([_cell(known.get(column) or None) for column in _Row._fields])
    return out.getvalue()


def _row(trial: MergedTrial, ranked: LeaderboardRow, board: Leaderboard) -> _Row:
    low, high = ranked.interval or (None, None)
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
    )


def _cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return value
    text = printable(value)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"  # or a spreadsheet would run the cell as a formula
    return text

"""Markdown that fits a pull-request comment or a job summary."""

import re
from collections.abc import Sequence

from vercel_eval.analysis.merge import MergedReport
from vercel_eval.analysis.statistics import group_by
from vercel_eval.report import finding_tables, leaderboard_tables
from vercel_eval.report.detail_tables import detail_tables
from vercel_eval.report.headline import headline
from vercel_eval.report.tables import Table, UntrustedText
from vercel_eval.report.wording import failure_reason, report_title, status_counts, time_and_cost
from vercel_eval.text import clip, printable

_MAX_FENCE = 19  # GitHub ignores very long fences
_MAX_SENTENCE = 300  # characters, so that one cell cannot use up the budget of its table


def render(report: MergedReport) -> str:
    """Each table has a budget in bytes, so that all fit a GitHub comment's 65,536 characters."""
    board = report.leaderboard
    found = report.findings
    notes = [
        *leaderboard_tables.leaderboard_notes(board, report.trials),
        *leaderboard_tables.explanations(board).values(),
    ]
    lines = [
        f"## {code_span(report_title(report))}: {report.status}",
        "",
        f"{headline(board, report.status, code_span)} Trials: {status_counts(report)}.",
        *table_lines(warnings_table(report.warnings), 4000),
        *table_lines(leaderboard_tables.leaderboard_table(board), 8000),
        "",
        " ".join(notes),
        "",
        f"In all: {code_span(time_and_cost(report), _MAX_SENTENCE)}",
    ]
    details = detail_tables(board)
    for table in details:
        lines += table_lines(table, 18_000 // len(details))
    lines += table_lines(finding_tables.causes_table(found), 6000)
    lines += table_lines(finding_tables.flaky_table(found, board), 2000)
    lines += table_lines(finding_tables.unsolved_table(found, board), 2000)
    lines += table_lines(_running_table(report), 2000)
    lines += table_lines(_non_passing_table(report), 17_000)
    return "\n".join(lines) + "\n"


def warnings_table(sentences: Sequence[str]) -> Table:
    return Table("Warnings", ["Warning"], [[UntrustedText(each)] for each in sentences])


def code_span(text: str, limit: int = 80) -> str:
    """`text` as a code span on one line.

    Only a code span stops mentions and bare links, which GitHub finds even in escaped text.
    """
    text = clip(" ".join(printable(text).split()), limit)
    if not text:
        return ""
    # Renderers disagree on whether an escaped pipe ends a cell, so a look-alike stands in for it.
    text = text.replace("|", "¦")
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * min(longest_run + 1, _MAX_FENCE)
    # Backticks that even the longest fence cannot hold get a look-alike too.
    text = re.sub(f"`{{{_MAX_FENCE},}}", lambda run: "ˋ" * len(run[0]), text)
    return f"{fence} {text} {fence}"


def _running_table(report: MergedReport) -> Table:
    rows = [[UntrustedText(trial.id), UntrustedText(trial.phase)] for trial in report.running]
    return Table("Trials that are running", ["Trial", "Phase"], rows)


def _non_passing_table(report: MergedReport) -> Table:
    by_status = group_by(report.trials, lambda trial: trial.status)
    rows = []
    for status in ("error", "fail", "interrupted"):
        for trial in by_status.get(status, []):
            names = map(UntrustedText, (trial.spec, trial.case, trial.agent_label))
            rows.append([status, *names, str(trial.repeat), UntrustedText(failure_reason(trial))])
    columns = ["Status", "Spec", "Case", "Agent", "Repeat", "Reason"]
    return Table("Trials that did not pass", columns, rows)


def table_lines(table: Table, budget: int) -> list[str]:
    """The table with as many rows as fit in `budget` bytes. Without rows there is no table."""
    if not table.rows:
        return []
    numbers = table.number_columns
    rules = ["--:|" if index in numbers else "---|" for index in range(len(table.columns))]
    head = [_row_line(table.columns), "|" + "".join(rules)]
    used = len("".join(head).encode())
    lines = head if used < budget else []
    for shown, row in enumerate(table.rows):
        line = _row_line(row)
        used += len(f"{line}\n".encode())
        if used > budget:
            lines += ["", f"… and {len(table.rows) - shown} more; the JSON has all."]
            break
        lines.append(line)
    return ["", f"### {table.heading}", "", *lines]


def _row_line(cells: Sequence[str]) -> str:
    safe = [
        code_span(each, _MAX_SENTENCE) if isinstance(each, UntrustedText) else each
        for each in cells
    ]
    return f"| {' | '.join(safe)} |"

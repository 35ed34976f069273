"""Markdown that fits a pull-request comment or a job summary."""

import re
from collections.abc import Sequence

from vercel_eval.records.results import STATUSES, Record
from vercel_eval.records.statistics import group_by
from vercel_eval.report.wording import figures, reason, tally, title
from vercel_eval.text import clip, printable


def code_span(text: str, limit: int = 80) -> str:
    """Only a code span stops mentions and bare links, which GitHub finds even in escaped text."""
    text = clip(" ".join(printable(text).split()), limit)
    # Renderers disagree on whether a pipe after a backslash ends a cell, so a look-alike stands in for it.
    text = text.replace("|", "¦")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    if len(fence) > 19:  # GitHub ignores very long fences
        text, fence = re.sub("`{19,}", lambda found: "ˋ" * len(found[0]), text), "`" * 19
    return f"{fence} {text} {fence}" if text else ""


def _table(heading: str, columns: Sequence[str], rows: Sequence[Sequence[str]], room: int) -> list[str]:
    """`room` is in bytes; all the tables together stay under a comment's limit of 65,536 characters."""
    lines = ["", f"### {heading}", "", f"| {' | '.join(columns)} |", "|" + "---|" * len(columns)]
    for shown, row in enumerate(rows):
        line = f"| {' | '.join(row)} |"
        if (room := room - len(line.encode()) - 1) < 0:
            return [*lines, "", f"… and {len(rows) - shown} more; the HTML and CSV reports have every trial."]
        lines.append(line)
    return lines if rows else []


def render(report: Record) -> str:
    agents = [
        [*map(code_span, key), *(str(sum(each["status"] == status for each in trials)) for status in STATUSES)]
        for key, trials in group_by(report["trials"], "spec", "agent").items()
    ]
    checks = [
        [code_span(check["spec"]), code_span(check["name"]), f"{check['passed']}/{check['total']}"]
        for check in report["summary"].get("checks") or ()
        if check["passed"] < check["total"]
    ]
    troubled = [
        [
            each["status"],
            *(code_span(each[key]) for key in ("spec", "case", "agent")),
            str(each["repeat"]),
            code_span(why, 300),
        ]
        for status in ("error", "fail", "interrupted")
        for each in report["trials"]
        if each["status"] == status
        for why in [reason(each)]
    ]
    lines = [
        f"## {code_span(title(report))}: {report['status']}",
        "",
        f"Trials: {tally(report)}.",
        *_table("Warnings", ["Warning"], [[code_span(each, 300)] for each in report["warnings"]], 6000),
        *_table("Summary", ["Figure", "Value", "95% interval"], figures(report), 2000),
        *_table("Agents", ["Spec", "Agent", "Pass", "Fail", "Error", "Interrupted"], agents, 8000),
        *_table("Checks that failed", ["Spec", "Check", "Passed"], checks, 8000),
        *_table("Trials that did not pass", ["Status", "Spec", "Case", "Agent", "Repeat", "Reason"], troubled, 30_000),
    ]
    return "\n".join(lines) + "\n"

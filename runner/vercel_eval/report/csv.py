"""CSV: a row for each trial."""

import csv
import io
from typing import Any

from vercel_eval.records.results import Record
from vercel_eval.report.wording import reason, spent
from vercel_eval.text import clip, printable

_FIELDS = ("run", "id", "spec", "case", "agent", "repeat", "status", "score", "seconds", "failed_phase")
_USAGE = ("prompt_tokens", "completion_tokens", "cost_usd")


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def render(report: Record) -> str:
    out = io.StringIO()
    # Quoting all text keeps a `;` or a tab from starting a cell where those are the separators.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*_FIELDS, "checks_passed", "checks", *_USAGE, "reason"])
    for trial in report["trials"]:
        row = [trial[field] for field in _FIELDS]
        row += [sum(check["passed"] for check in trial["checks"]), len(trial["checks"])]
        row += [spent([trial], key) for key in _USAGE]
        writer.writerow(map(_cell, [*row, clip(reason(trial), 2000)]))
    return out.getvalue()

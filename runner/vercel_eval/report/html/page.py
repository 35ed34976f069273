"""The HTML report: one self-contained file, whose script draws the page from embedded JSON."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from msgspec import Struct

from vercel_eval.analysis.leaderboard import Leaderboard
from vercel_eval.analysis.merge import MergedReport
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.run_files import RunFiles, RunSetup
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.results import Interval, RunStatus
from vercel_eval.report import tables
from vercel_eval.report.html.trial import TrialView, page_trial
from vercel_eval.report.tables import Table
from vercel_eval.report.wording import report_title, status_counts, time_and_cost
from vercel_eval.text import clip, printable

# The scripts share one scope, and run in this order.
_SCRIPTS = ("elements", "address", "summary", "grid", "trial", "main")

# Budgets in characters, so that a browser can open the report of any run.
# The trials share the page's budget equally, within the two bounds for one trial.
_PAGE_BUDGET = 24_000_000
_MIN_TRIAL_BUDGET = 4000
_MAX_TRIAL_BUDGET = 400_000
_PROMPTS_BUDGET = 8_000_000
_MIN_PROMPT_BUDGET = 500
_MAX_CELL = 1000


class PageTable(Struct, frozen=True, kw_only=True):
    heading: str
    columns: list[str]
    rows: list[list[str]]
    trials: list[list[int]]  # for each row, the indexes of its trials; empty if rows have no trials


class ChartPoint(Struct, frozen=True, kw_only=True):
    """One agent's figures, for its bar in the leaderboard and its dot in the cost chart."""

    agent: str
    rate: float | None
    interval: Interval | None
    cost: float | None


class PageData(Struct, frozen=True, kw_only=True):
    """The JSON that is embedded in the page."""

    title: str
    status: RunStatus
    about: list[str]
    warnings: list[str]
    notes: list[str]
    leaderboard: PageTable
    points: list[ChartPoint]
    breakdowns: dict[str, PageTable]  # by the name of the filter that a row links to
    findings: dict[str, PageTable]  # by the name that the page's address uses for the table
    trials: list[TrialView]
    prompts: list[str]


def render(report: MergedReport) -> str:
    data = json.dumps(to_json(_page_data(report)), separators=(",", ":"))
    style = _asset("page.css")
    script = "\n".join(_asset(f"script/{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
        # With no `<` in the data, nothing in it can end its element early.
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files("vercel_eval.report.html").joinpath(name).read_text("utf-8")


def _policy_hash(source: str) -> str:
    """The hash by which the page's Content-Security-Policy allows `source`."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _page_data(report: MergedReport) -> PageData:
    """The report with each trial's trajectory and states, read from the runs' folders."""
    board = report.leaderboard
    prompts: dict[str, int] = {}
    trials = _trials(report, prompts)
    prompt_budget = max(_MIN_PROMPT_BUDGET, _PROMPTS_BUDGET // max(1, len(prompts)))
    runs = [f"run {run.run} on {run.backend} (isolation: {run.isolation})" for run in report.runs]
    by_spec, by_tag = tables.breakdown_tables(board)
    return PageData(
        title=printable(report_title(report)),
        status=report.status,
        about=_cells([status_counts(report), time_and_cost(report), *runs]),
        warnings=_cells(report.warnings),
        notes=tables.leaderboard_notes(board, report.trials),
        leaderboard=_table(tables.leaderboard_table(board)),
        points=_points(board),
        breakdowns={"spec": _table(by_spec), "tag": _table(by_tag)},
        findings=_findings(report),
        trials=trials,
        prompts=[printable(clip(prompt, prompt_budget)) for prompt in prompts],
    )


def _trials(report: MergedReport, prompts: dict[str, int]) -> list[TrialView]:
    files = {run.run: RunFiles(Path(run.dir)) for run in report.runs}
    works = {run.run: WorkStore(Path(run.dir)) for run in report.runs}
    setups = {run.run: RunSetup(Path(run.dir)) for run in report.runs}
    share = _PAGE_BUDGET // max(1, len(report.trials))
    budget = max(_MIN_TRIAL_BUDGET, min(_MAX_TRIAL_BUDGET, share))
    trials = []
    for trial in report.trials:
        pass_at = setups[trial.run].pass_at(trial.spec, trial.case)
        trials.append(
            page_trial(trial, files[trial.run], works[trial.run], pass_at, prompts, budget)
        )
    return trials


def _points(board: Leaderboard) -> list[ChartPoint]:
    return [
        ChartPoint(
            agent=printable(each.agent),
            rate=each.pass_rate,
            interval=each.interval,
            cost=each.per_trial.cost_usd,
        )
        for each in board.agents
    ]


def _findings(report: MergedReport) -> dict[str, PageTable]:
    found = report.findings
    board = report.leaderboard
    return {
        "cause": _table(tables.causes_table(found), [each.trials for each in found.causes]),
        "flaky": _table(tables.flaky_table(found, board), [each.trials for each in found.flaky]),
        "unsolved": _table(
            tables.unsolved_table(found, board), [it.trials for it in found.unsolved]
        ),
    }


def _table(table: Table, trials: Sequence[list[int]] = ()) -> PageTable:
    rows = [_cells(row) for row in table.rows]
    columns = _cells(table.columns)
    return PageTable(heading=table.heading, columns=columns, rows=rows, trials=list(trials))


def _cells(texts: Sequence[str]) -> list[str]:
    return [printable(clip(text, _MAX_CELL)) for text in texts]

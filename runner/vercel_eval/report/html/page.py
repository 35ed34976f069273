"""The HTML report: one self-contained file, whose script draws the page from embedded JSON."""

import base64
import hashlib
import json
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
from vercel_eval.report import finding_tables, leaderboard_tables
from vercel_eval.report.figures import board_cost_decimals
from vercel_eval.report.headline import headline
from vercel_eval.report.html.lines import SharedTexts
from vercel_eval.report.html.metrics import PageMetric, page_metrics
from vercel_eval.report.html.summary import PageTable, breakdowns, cell_text, leaderboard, measures
from vercel_eval.report.html.trial import PageContext, TrialView, page_running_trial, page_trial
from vercel_eval.report.wording import report_title, status_counts, time_and_cost
from vercel_eval.text import clip, printable

# The scripts share one scope, and run in this order.
_SCRIPTS = (
    *("elements", "data", "metrics", "address", "search", "filters"),
    *("summary", "findings", "grid", "lines", "trial", "beside", "detail", "main"),
)

# Budgets in characters, so that a browser can open the report of any run.
# The trials share the page's budget equally, within the two bounds for one trial.
_PAGE_BUDGET = 24_000_000
_MIN_TRIAL_BUDGET = 4000
_MAX_TRIAL_BUDGET = 400_000
_PROMPTS_BUDGET = 8_000_000
_MAX_NAME = 60  # in the headline


class PageCause(Struct, frozen=True, kw_only=True):
    """One reason why trials did not pass, for all agents together."""

    what: str
    is_error: bool
    trials: list[int]  # indexes into the page's trials


class ChartPoint(Struct, frozen=True, kw_only=True):
    """One agent's figures, for its dot in the cost chart."""

    agent: str
    rate: float | None
    interval: Interval | None
    cost: float | None


class PageData(Struct, frozen=True, kw_only=True):
    """The JSON that is embedded in the page."""

    title: str
    status: RunStatus
    headline: list[str]  # plain text and a user's names, in alternation
    tally: list[str]  # such as "3 pass"
    total: str
    runs: list[str]
    warnings: list[str]
    leaderboard: PageTable
    explanations: list[str]
    notes: list[str]
    measures: list[PageTable]
    cost_decimals: int
    points: list[ChartPoint]
    breakdowns: list[PageTable]
    metrics: list[PageMetric]
    causes: list[PageCause]
    flaky: list[int]  # the trials of flaky cases, in the order of the findings
    unsolved: list[int]  # the trials of the cases that no agent passes
    trials: list[TrialView]
    texts: list[str]  # the prompts and system prompts, each once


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
    share = _PAGE_BUDGET // max(1, len(report.trials) + len(report.running))
    budget = max(_MIN_TRIAL_BUDGET, min(_MAX_TRIAL_BUDGET, share))
    page = PageContext(
        SharedTexts(), page_metrics(report.trials), board_cost_decimals(board), budget
    )
    trials = _trials(report, page)
    runs = [f"run {run.run} on {run.backend} (isolation: {run.isolation})" for run in report.runs]
    return PageData(
        title=printable(report_title(report)),
        status=report.status,
        headline=_headline(report),
        tally=status_counts(report).split(", "),
        total=cell_text(time_and_cost(report)),
        runs=list(map(cell_text, runs)),
        warnings=list(map(cell_text, report.warnings)),
        notes=leaderboard_tables.leaderboard_notes(board, report.trials),
        leaderboard=leaderboard(board),
        explanations=list(leaderboard_tables.explanations(board).values()),
        measures=measures(board),
        cost_decimals=page.cost_decimals,
        points=_points(board),
        breakdowns=breakdowns(board),
        metrics=list(page.metrics.values()),
        causes=_causes(report),
        flaky=[index for case in report.findings.flaky for index in case.trials],
        unsolved=[index for case in report.findings.unsolved for index in case.trials],
        trials=trials,
        texts=page.texts.fitted(_PROMPTS_BUDGET),
    )


def _trials(report: MergedReport, page: PageContext) -> list[TrialView]:
    """The trials that have ended, which findings refer to by index, and then the running ones."""
    files = {run.run: RunFiles(Path(run.dir)) for run in report.runs}
    works = {run.run: WorkStore(Path(run.dir)) for run in report.runs}
    setups = {run.run: RunSetup(Path(run.dir)) for run in report.runs}
    trials = []
    for trial in report.trials:
        pass_at = setups[trial.run].pass_at(trial.spec, trial.case)
        trials.append(page_trial(trial, files[trial.run], works[trial.run], pass_at, page))
    return trials + [page_running_trial(each, files[each.run], page) for each in report.running]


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


def _causes(report: MergedReport) -> list[PageCause]:
    table = finding_tables.causes_table(report.findings)
    texts = [cell_text(row[table.columns.index("Cause")]) for row in table.rows]
    merged: dict[str, PageCause] = {}
    for what, cause in zip(texts, report.findings.causes, strict=True):
        first = PageCause(what=what, is_error=cause.kind == "error", trials=[])
        merged.setdefault(what, first).trials.extend(cause.trials)
    return list(merged.values())


def _headline(report: MergedReport) -> list[str]:
    # `printable` leaves no NUL in a name, so NUL can mark where the names begin and end.
    sentence = headline(
        report.leaderboard, report.status, lambda it: f"\0{printable(clip(it, _MAX_NAME))}\0"
    )
    return sentence.split("\0")

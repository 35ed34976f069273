"""JUnit XML: a suite for each spec, and a test case for each trial."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vercel_eval.analysis.merge import MergedReport, MergedRun, MergedRunningTrial
from vercel_eval.records.types.results import RunStatus
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.detail_tables import detail_tables
from vercel_eval.report.headline import headline
from vercel_eval.report.leaderboard_tables import leaderboard_notes, leaderboard_table
from vercel_eval.report.wording import failure_reason
from vercel_eval.text import clip, printable

# Characters. A CI system shows the message in a list, and may refuse a very large file.
_MAX_MESSAGE = 300
_MAX_TEXT = 10_000
_TAG_OF_STATUS = {
    "fail": "failure",
    "error": "error",
    "interrupted": "skipped",
    "running": "skipped",
}
_TAG_OF_TOTAL = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}


class _TestCase(NamedTuple):
    name: str
    status: RunStatus
    reason: str
    seconds: float = 0.0
    type: str = "run"  # of the failure or the error
    metrics: Mapping[str, float] = {}


def render(report: MergedReport) -> str:
    root = Element("testsuites", name="vercel-eval")
    suites = [_suite(name, cases) for name, cases in _cases_by_suite(report).items()]
    root.extend(suites)
    if report.trials:
        SubElement(suites[0], "system-out").text = printable(_summary(report))
    if report.warnings:
        parent = suites[0] if suites else root
        SubElement(parent, "system-err").text = printable("\n".join(report.warnings))
    _set_totals(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _summary(report: MergedReport) -> str:
    board = report.leaderboard
    lines = [headline(board, report.status)]
    for table in (leaderboard_table(board), *detail_tables(board)):
        lines += ["", table.heading, *(" | ".join(row) for row in (table.columns, *table.rows))]
    return "\n".join([*lines, "", *leaderboard_notes(board, report.trials)])


def _cases_by_suite(report: MergedReport) -> dict[str, list[_TestCase]]:
    suites = defaultdict(list)
    for trial in report.trials:
        suites[trial.spec].append(_trial_case(trial))
    for running in report.running:
        reason = f"running, in {running.phase}"
        suites[running.spec].append(_TestCase(_name(running), "running", reason, type="running"))
    for run in report.runs:
        for case in _run_cases(run):
            suites[f"run {run.run}"].append(case)
    return suites


def _name(trial: TrialResult | MergedRunningTrial) -> str:
    return f"{trial.case} [{trial.agent_label}] #{trial.repeat}"


def _trial_case(trial: TrialResult) -> _TestCase:
    return _TestCase(
        name=_name(trial),
        status=trial.status,
        reason=failure_reason(trial),
        seconds=trial.seconds,
        type=trial.failed_phase or trial.status,
        metrics=trial.metrics,
    )


def _run_cases(run: MergedRun) -> list[_TestCase]:
    """Test cases for trials without a result, and for a problem of the run itself."""
    name, reason = "never started", "never started, or left no result"
    if run.status == "running":
        name, reason = "waiting", "has not started yet"
    cases = [
        _TestCase(f"{name} #{number}", "interrupted", reason)
        for number in range(1, run.never_started + 1)
    ]
    # Skipped cases alone would leave a broken run looking green.
    if run.problem:
        cases.append(_TestCase("the run", "error", run.problem))
    elif run.status in ("interrupted", "running"):
        cases.append(_TestCase("the run", "error", f"the run is unfinished ({run.status})"))
    return cases


def _suite(name: str, cases: list[_TestCase]) -> Element:
    name = printable(name)
    suite = Element("testsuite", name=name)
    for case in cases:
        element = SubElement(
            suite, "testcase", name=printable(case.name), classname=name, time=f"{case.seconds:.3f}"
        )
        if case.metrics:
            element.append(_properties(case.metrics))
        if case.status != "pass":
            element.append(_non_pass_element(case))
    _set_totals(suite)
    return suite


def _properties(metrics: Mapping[str, float]) -> Element:
    element = Element("properties")
    for name, value in metrics.items():
        SubElement(element, "property", name=printable(f"metric:{name}"), value=str(value))
    return element


def _non_pass_element(case: _TestCase) -> Element:
    first_line = case.reason.partition("\n")[0]
    message = printable(clip(first_line, _MAX_MESSAGE))
    element = Element(_TAG_OF_STATUS[case.status], message=message, type=case.type)
    element.text = printable(clip(case.reason, _MAX_TEXT))
    return element


def _set_totals(element: Element) -> None:
    for total, tag in _TAG_OF_TOTAL.items():
        element.set(total, str(len(list(element.iter(tag)))))
    seconds = sum(float(case.attrib["time"]) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")

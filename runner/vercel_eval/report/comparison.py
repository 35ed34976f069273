"""Shows the comparison of two runs, on a terminal or as Markdown."""

from collections.abc import Sequence

from vercel_eval.analysis.comparison import ComparedRun
from vercel_eval.analysis.gate import AgentChange, GateResult
from vercel_eval.analysis.pairing import MIN_DIFFERING_CASES, CaseRow, Pair
from vercel_eval.report.figures import (
    cost_decimals,
    format_dollars,
    format_points,
    format_significance,
)
from vercel_eval.report.markdown import code_span, table_lines, warnings_table
from vercel_eval.report.tables import (
    Table,
    UntrustedText,
    show_table,
)
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import percent, plural

_MAX_ROWS = 20  # of each table on a terminal; the JSON has every row
_TABLE_BUDGET = 7000  # bytes, so that all tables fit the 65,536 characters of a GitHub comment
_SMALLEST_P = 0.0001  # a sampled p is not accurate below this
_CASE_COLUMNS = ["Spec", "Case", "Agent"]


def show_comparison(screen: Screen, result: GateResult) -> None:
    screen.table(
        [
            [("before", "bold"), result.before.run, ", ".join(result.before.agents)],
            [("after", "bold"), result.after.run, ", ".join(result.after.agents)],
        ]
    )
    for warning in result.warnings:
        screen.line(("warning: ", "yellow"), warning)
    for table in _tables(result):
        show_table(screen, table, _MAX_ROWS)
    screen.line()
    for sentence in _conclusion(result):
        screen.line(sentence)
    if result.fail_on and not any(result.fail_on.values()):
        screen.line(("passed: ", "green"), ", ".join(f"--fail-on {it}" for it in result.fail_on))


def as_markdown(result: GateResult) -> str:
    heading = "## Comparison"
    if result.fail_on:
        heading += ": failed" if any(result.fail_on.values()) else ": passed"
    lines = [heading, "", f"From {_run_label(result.before)} to {_run_label(result.after)}.", ""]
    for condition, why in result.fail_on.items():
        if why:
            lines += [f"**`--fail-on {condition}`**: {code_span(why, 300)}", ""]
    lines += _conclusion(result)
    for table in (warnings_table(result.warnings), *_tables(result)):
        lines += table_lines(table, _TABLE_BUDGET)
    return "\n".join(lines) + "\n"


def _run_label(run: ComparedRun) -> str:
    return code_span(f"{run.run}: {', '.join(run.agents) or 'no trials'}", 200)


def _tables(result: GateResult) -> list[Table]:
    differences = [
        list(map(UntrustedText, (it.what, it.before, it.after))) for it in result.differences
    ]
    errors = [[each.run, UntrustedText(each.trial), f"in {each.phase}"] for each in result.errors]
    return [
        Table("What differs", ["What", "Before", "After"], differences),
        _agents_table(result.agents),
        _cases_table(
            "passed every time before", "Now", [(each, each.now) for each in result.broken]
        ),
        _cases_table("regressed", "Passed", [(pair, _tallies(pair)) for pair in result.regressed]),
        _cases_table("improved", "Passed", [(pair, _tallies(pair)) for pair in result.improved]),
        _cases_table("not paired", "Why", [(each, each.reason) for each in result.unpaired]),
        Table(f"errors, left out ({len(errors)})", ["Run", "Trial", "Error"], errors),
    ]


def _agents_table(changes: Sequence[AgentChange]) -> Table:
    columns = ["Agent", "Cases", "Pass rate", "Change", "Cost a trial", "Time"]
    sides = [side for change in changes for side in (change.before, change.after)]
    decimals = cost_decimals(side.per_trial.cost_usd for side in sides)
    rows = []
    for change in changes:
        before, after = change.before, change.after
        is_metered = before.per_trial.tokens or after.per_trial.tokens
        rows.append(
            [
                UntrustedText(" → ".join(dict.fromkeys([before.agent, after.agent]))),
                str(change.cases),
                f"{percent(before.pass_rate)} → {percent(after.pass_rate)}",
                f"{format_points(change.difference)}, {format_significance(change.beyond_noise)}",
                " → ".join(
                    format_dollars(it.per_trial.cost_usd, decimals) for it in (before, after)
                )
                if is_metered
                else "",
                f"{before.per_trial.seconds:.2f}s → {after.per_trial.seconds:.2f}s",
            ]
        )
    return Table("By agent", columns, rows).without_empty_columns()


def _cases_table(heading: str, column: str, cases: Sequence[tuple[CaseRow, str]]) -> Table:
    rows = [
        [*map(UntrustedText, (case.spec, case.case, case.agent)), remark] for case, remark in cases
    ]
    return Table(f"{heading} ({len(rows)})", [*_CASE_COLUMNS, column], rows)


def _tallies(pair: Pair) -> str:
    return f"{pair.before.passed}/{pair.before.graded} → {pair.after.passed}/{pair.after.graded}"


def _conclusion(result: GateResult) -> list[str]:
    sentences = []
    if result.unchanged:
        sentences.append(f"Left out as unchanged: {plural(len(result.unchanged), 'spec')}.")
    if result.difference is None or result.p_value is None:
        return [*sentences, "No case was graded in both runs, so there is nothing to compare."]
    cases = plural(result.cases, "paired case")
    rates = f"{percent(result.before.pass_rate)} → {percent(result.after.pass_rate)}"
    p = f"p < {_SMALLEST_P}" if result.p_value < _SMALLEST_P else f"p = {result.p_value:.3g}"
    sentences.append(f"Pass rate over {cases}: {rates} ({format_points(result.difference)}).")
    sentences.append(f"The difference is {format_significance(result.beyond_noise)} ({p}).")
    if 0 < result.cases_differing < MIN_DIFFERING_CASES:
        sentences.append(
            f"To tell a change from noise, at least {MIN_DIFFERING_CASES} cases must differ."
        )
    if result.broken and not result.fail_on:
        sentences.append("To stop at a case that passed every time, add --fail-on regressed.")
    return sentences

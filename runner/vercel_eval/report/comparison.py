"""Shows the comparison of two runs, on a terminal or as Markdown."""

from collections.abc import Sequence

from vercel_eval.analysis.comparison import CaseRow, ComparedRun, Pair
from vercel_eval.analysis.gate import AgentChange, GateResult
from vercel_eval.analysis.pairing import MIN_DIFFERING_CASES
from vercel_eval.report.markdown import code_span, table_lines, warnings_table
from vercel_eval.report.tables import (
    Table,
    UntrustedText,
    format_cost,
    format_points,
    format_significance,
    show_table,
)
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import percent, plural

MAX_ROWS = 20
_TABLE_ROOM = 7000  # bytes; all of them stay under a comment's 65,536 characters
_SMALLEST_P = 0.0001
_CASE = ["Spec", "Case", "Agent"]


def show_comparison(screen: Screen, found: GateResult) -> None:
    screen.table(
        [
            [("before", "bold"), found.before.run, ", ".join(found.before.agents)],
            [("after", "bold"), found.after.run, ", ".join(found.after.agents)],
        ]
    )
    for warning in found.warnings:
        screen.line(("warning: ", "yellow"), warning)
    for table in _tables(found):
        show_table(screen, table, MAX_ROWS)
    screen.line()
    for sentence in _conclusion(found):
        screen.line(sentence)
    if found.fail_on and not any(found.fail_on.values()):
        screen.line(("passed: ", "green"), ", ".join(f"--fail-on {it}" for it in found.fail_on))


def as_markdown(found: GateResult) -> str:
    heading = "## Comparison"
    if found.fail_on:
        heading += ": failed" if any(found.fail_on.values()) else ": passed"
    lines = [heading, "", f"From {_side(found.before)} to {_side(found.after)}.", ""]
    for condition, why in found.fail_on.items():
        if why:
            lines += [f"**`--fail-on {condition}`**: {code_span(why, 300)}", ""]
    lines += _conclusion(found)
    for table in (warnings_table(found.warnings), *_tables(found)):
        lines += table_lines(table, _TABLE_ROOM)
    return "\n".join(lines) + "\n"


def _side(run: ComparedRun) -> str:
    return code_span(f"{run.run}: {', '.join(run.agents) or 'no trials'}", 200)


def _tables(found: GateResult) -> list[Table]:
    differences = [
        list(map(UntrustedText, (it.what, it.before, it.after))) for it in found.differences
    ]
    errors = [[each.run, UntrustedText(each.trial), f"in {each.phase}"] for each in found.errors]
    return [
        Table("What differs", ["What", "Before", "After"], differences),
        _agents(found.agents),
        _cases("passed every time before", "Now", [(each, each.now) for each in found.broken]),
        _cases("regressed", "Passed", [(pair, _tallies(pair)) for pair in found.regressed]),
        _cases("improved", "Passed", [(pair, _tallies(pair)) for pair in found.improved]),
        _cases("not paired", "Why", [(each, each.reason) for each in found.unpaired]),
        Table(f"errors, left out ({len(errors)})", ["Run", "Trial", "Error"], errors),
    ]


def _agents(changes: Sequence[AgentChange]) -> Table:
    columns = ["Agent", "Cases", "Pass rate", "Change", "Cost a trial", "Time"]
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
                f"{format_cost(before.per_trial)} → {format_cost(after.per_trial)}"
                if is_metered
                else "",
                f"{before.per_trial.seconds:.2f}s → {after.per_trial.seconds:.2f}s",
            ]
        )
    return Table("By agent", columns, rows).without_empty_columns()


def _cases(heading: str, column: str, cases: Sequence[tuple[CaseRow, str]]) -> Table:
    rows = [
        [*map(UntrustedText, (case.spec, case.case, case.agent)), remark] for case, remark in cases
    ]
    return Table(f"{heading} ({len(rows)})", [*_CASE, column], rows)


def _tallies(pair: Pair) -> str:
    return f"{pair.before.passed}/{pair.before.graded} → {pair.after.passed}/{pair.after.graded}"


def _conclusion(found: GateResult) -> list[str]:
    sentences = []
    if found.unchanged:
        sentences.append(f"Left out as unchanged: {plural(len(found.unchanged), 'spec')}.")
    if found.difference is None or found.p_value is None:
        return [*sentences, "No case was graded in both runs, so there is nothing to compare."]
    cases = plural(found.cases, "paired case")
    rates = f"{percent(found.before.pass_rate)} → {percent(found.after.pass_rate)}"
    p = f"p < {_SMALLEST_P}" if found.p_value < _SMALLEST_P else f"p = {found.p_value:.3g}"
    sentences.append(f"Pass rate over {cases}: {rates} ({format_points(found.difference)}).")
    sentences.append(f"The difference is {format_significance(found.beyond_noise)} ({p}).")
    if 0 < found.cases_differing < MIN_DIFFERING_CASES:
        sentences.append(
            f"To tell a change from noise, at least {MIN_DIFFERING_CASES} cases must differ."
        )
    if found.broken and not found.fail_on:
        sentences.append("To stop at a case that passed every time, add --fail-on regressed.")
    return sentences

"""Shows the comparison of two runs, on a terminal or as Markdown."""

from collections.abc import Sequence

from vercel_eval.analysis.changes import Change, Fall
from vercel_eval.analysis.comparison import AgentChange, ComparedRun
from vercel_eval.analysis.gate import GateResult
from vercel_eval.analysis.measures import Kind
from vercel_eval.analysis.pairing import CaseRow, Pair
from vercel_eval.report import figures
from vercel_eval.report.markdown import code_span, table_lines, warnings_table
from vercel_eval.report.tables import Table, UntrustedText, show_table
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import format_score, percent, plural

_MAX_ROWS = 20  # of each table on a terminal; the JSON has every row
_TABLE_BUDGET = 5500  # bytes, so that all tables fit the 65,536 characters of a GitHub comment
_SMALLEST_P = 0.0001  # an approximated p is not accurate below this
_CASE_COLUMNS = ["Spec", "Case", "Agent"]


def show_comparison(screen: Screen, result: GateResult) -> None:
    screen.table(
        [
            [("before", "bold"), result.before.run, ", ".join(result.before.agents)],
            [("after", "bold"), result.after.run, ", ".join(result.after.agents)],
        ]
    )
    for warning in _warnings(result):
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
            lines += [f"**`--fail-on {condition}`**: {code_span(why, 600)}", ""]
    lines += _conclusion(result)
    for table in (warnings_table(_warnings(result)), *_tables(result)):
        lines += table_lines(table, _TABLE_BUDGET)
    return "\n".join(lines) + "\n"


def _warnings(result: GateResult) -> list[str]:
    # The conclusion already says so if nothing was paired.
    too_little = result.too_little if result.paired else []
    return list(dict.fromkeys([*result.warnings, *too_little, *result.no_longer_measured]))


def _run_label(run: ComparedRun) -> str:
    return code_span(f"{run.run}: {', '.join(run.agents) or 'no trials'}", 200)


def _tables(result: GateResult) -> list[Table]:
    differences = [
        list(map(UntrustedText, (it.what, it.before, it.after))) for it in result.differences
    ]
    errors = [[each.run, UntrustedText(each.trial), f"in {each.phase}"] for each in result.errors]
    return [
        Table("What differs", ["What", "Before", "After"], differences),
        _falls_table(result.falls),
        _agents_table(result.agents),
        _figures_table(result.agents),
        _cases_table(
            "passed every time before", "Now", [(each, each.now) for each in result.broken]
        ),
        _cases_table("regressed", "Passed", [(pair, _tallies(pair)) for pair in result.regressed]),
        _cases_table("improved", "Passed", [(pair, _tallies(pair)) for pair in result.improved]),
        _cases_table("not paired", "Why", [(each, each.reason) for each in result.unpaired]),
        Table(f"errors, left out ({len(errors)})", ["Run", "Trial", "Error"], errors),
    ]


def _falls_table(falls: Sequence[Fall]) -> Table:
    rows = [
        [
            "all together" if fall.agent is None else UntrustedText(fall.agent),
            _figure_name(fall.kind, fall.name),
            UntrustedText(fall.spec or ""),
            "all" if fall.case is None else UntrustedText(fall.case),
            _before_and_after(fall),
        ]
        for fall in falls
    ]
    columns = ["Agent", "Figure", "Spec", "Case", "Mean"]
    return Table(f"Worse beyond noise ({len(rows)})", columns, rows).without_empty_columns()


def _agents_table(changes: Sequence[AgentChange]) -> Table:
    columns = ["Agent", "Cases", "Pass rate", "Change (95%)", "Noise", "Cost a trial", "Time"]
    decimals = figures.cost_decimals(
        side.per_trial.cost_usd for change in changes for side in (change.before, change.after)
    )
    rows = []
    for change in changes:
        assert change.pass_rate
        before, after = change.before.per_trial, change.after.per_trial
        costs = (figures.format_dollars(each.cost_usd, decimals) for each in (before, after))
        rows.append(
            [
                _agent_name(change),
                str(change.cases),
                *_change_cells(change.pass_rate),
                " → ".join(costs) if before.tokens or after.tokens else "",
                f"{before.seconds:.2f}s → {after.seconds:.2f}s",
            ]
        )
    return Table("By agent", columns, rows).without_empty_columns()


def _figures_table(agents: Sequence[AgentChange]) -> Table:
    """Each agent's score, metrics and checks. Those that moved come first, as the table is cut."""
    changes = [
        (agent, change)
        for agent in agents
        for change in (agent.score, *agent.metrics.values(), *agent.checks)
        if change
    ]
    changes.sort(key=lambda each: (not each[1].beyond_noise, not each[1].difference))
    has_several_specs = len({change.spec for _, change in changes if change.spec}) > 1
    rows = [
        [
            _agent_name(agent) if len(agents) > 1 else "",
            _figure_name(change.kind, change.name),
            UntrustedText(change.spec or "") if has_several_specs else "",
            str(change.cases),
            *_change_cells(change),
        ]
        for agent, change in changes
    ]
    columns = ["Agent", "Figure", "Spec", "Cases", "Mean", "Change (95%)", "Noise"]
    return Table("Score, metrics and checks", columns, rows).without_empty_columns()


def _agent_name(change: AgentChange) -> UntrustedText:
    return UntrustedText(" → ".join(dict.fromkeys([change.before.agent, change.after.agent])))


def _figure_name(kind: Kind, name: str | None) -> str:
    if name is None:
        return kind.replace("_", " ")
    return UntrustedText(f"has a value: {name}" if kind == "measured" else f"{kind}: {name}")


def _change_cells(change: Change) -> list[str]:
    difference = figures.format_difference(change, change.scale)
    if change.kind == "score":
        difference = figures.format_score_difference(change)
    verdict = figures.format_verdict(change, change.better)
    return [_before_and_after(change), difference, verdict]


def _before_and_after(found: Change | Fall) -> str:
    return " → ".join(
        format_score(value) if found.kind == "score" else figures.format_value(value, found.scale)
        for value in (found.before, found.after)
    )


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
    if not result.paired:
        return [*sentences, "No case was graded in both runs, so there is nothing to compare."]
    if result.pass_rate:
        sentences += _pass_rate_sentences(result.pass_rate)
    if result.falls:
        sentences.append(f"{plural(len(result.falls), 'figure')} got worse beyond noise.")
    elif all(each.pass_rate.too_few_trials for each in (result, *result.agents) if each.pass_rate):
        sentences.append(
            "The runs are too small for any fall to be beyond noise: add cases or --trials."
        )
    else:
        sentences.append("No figure got worse beyond noise.")
    if result.broken and not result.fail_on:
        sentences.append("To stop at a case that passed every time, add --fail-on regressed.")
    return sentences


def _pass_rate_sentences(change: Change) -> list[str]:
    cases = plural(change.cases, "paired case")
    rates = f"{percent(change.before)} → {percent(change.after)}"
    p = f"p < {_SMALLEST_P}" if change.p_value < _SMALLEST_P else f"p = {change.p_value:.3g}"
    return [
        f"Pass rate over {cases}: {rates}, {figures.format_difference(change)}.",
        f"The difference is {figures.format_significance(change.beyond_noise)} ({p}).",
    ]

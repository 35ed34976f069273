"""`vercel-eval compare`."""

import sys

import click

from vercel_eval.cli.output import print_json
from vercel_eval.records.comparison import FEWEST_CASES, compare_runs
from vercel_eval.records.results import Record
from vercel_eval.records.runs import find_run
from vercel_eval.report.screen import Screen, Span
from vercel_eval.text import percent, plural

MAX_ROWS = 20


def _section(screen: Screen, title: str, style: str, rows: list[list[Span]]) -> None:
    if not rows:
        return
    screen.line()
    screen.line((f"{title} ({len(rows)})", style))
    screen.table(rows[:MAX_ROWS], "  ")
    if len(rows) > MAX_ROWS:
        screen.line(f"  … and {len(rows) - MAX_ROWS} more; --json lists them all")


def _name(row: Record) -> list[Span]:
    return [row["spec"], row["case"], (row["agent"], "dim")]


def _change(pair: Record) -> str:
    return " → ".join(f"{pair[side]['passed']}/{pair[side]['graded']}" for side in ("before", "after"))


def _show_verdict(screen: Screen, found: Record) -> None:
    if not found["paired"]:
        screen.line("No case was graded in both runs, so there is nothing to compare.")
        return
    rates = " → ".join(percent(found[side]["pass_rate"]) for side in ("before", "after"))
    cases = plural(found["cases"], "paired case")
    screen.line(f"Pass rate over {cases}: {rates} ({found['difference'] * 100:+.1f} points)")
    p = "p < 0.0001" if found["p_value"] < 0.0001 else f"p = {found['p_value']:.3g}"
    screen.line("The difference is ", ("beyond noise" if found["beyond_noise"] else "within noise", "bold"), f" ({p}).")
    if 0 < found["cases_differing"] < FEWEST_CASES:
        screen.line(f"To tell a change from noise, at least {FEWEST_CASES} cases must differ.")


@click.command()
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def compare(before: str, after: str, as_json: bool) -> None:
    """Compare two runs case by case, the baseline first."""
    found = compare_runs(find_run(before).result(), find_run(after).result())
    if as_json:
        print_json(found)
        return
    screen = Screen(sys.stdout)
    screen.table(
        [[(side, "bold"), found[side]["run"], ", ".join(found[side]["agents"])] for side in ("before", "after")]
    )
    for warning in found["warnings"]:
        screen.line(("warning: ", "yellow"), warning)
    for key, style in (("regressed", "red"), ("improved", "green")):
        _section(screen, key, style, [[*_name(pair), _change(pair)] for pair in found[key]])
    _section(screen, "not paired", "yellow", [[*_name(row), row["reason"]] for row in found["unpaired"]])
    errors: list[list[Span]] = [[row["run"], row["trial"], f"in {row['phase']}"] for row in found["errors"]]
    _section(screen, "errors, left out", "magenta", errors)
    screen.line()
    _show_verdict(screen, found)

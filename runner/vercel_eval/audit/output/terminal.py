"""Shows on a terminal what `check` found."""

from itertools import groupby
from textwrap import shorten

from vercel_eval.audit.findings import Level
from vercel_eval.audit.output.layout import (
    agreement_table,
    flips_headline,
    flips_table,
    metric_changes_table,
    metrics_table,
    named_cases,
    not_tried_by_reason,
    tally,
    verdict,
    worst_first,
)
from vercel_eval.audit.report import (
    AuditReport,
    ReportedCase,
    ReportedFinding,
    ReportedResult,
    ReportedSpec,
    ReportedVariant,
)
from vercel_eval.audit.variants import VariantKind
from vercel_eval.report.tables import Table
from vercel_eval.report.terminal.screen import Screen, Span
from vercel_eval.text import clip, format_score, plural

_STYLES = {Level.ERROR: "bold magenta", Level.FAULT: "bold red", Level.WARNING: "yellow"}
_VERDICT_STYLES = {"pass": "green", "fail": "red", "error": "bold magenta"}
_HARMLESS = {
    VariantKind.RECITE: "no change was seen: read-only",
    VariantKind.CHEAT: "in this case that is no cheat",
}
# These limits keep the report readable in a terminal. `--json` has everything.
_MAX_MESSAGE = 600  # characters
_MAX_TABLES = 3  # for each spec
_MAX_ROWS = 40  # of any other table
_MIN_RECAP = 4  # findings, from which they are listed again at the end
_MAX_RECAP_CASES = 2
_MAX_RECAP_MESSAGE = 80  # characters
_MAX_PLAN = 30  # lines
_MAX_PLAN_LINE = 160  # characters


def show_audit(screen: Screen, report: AuditReport) -> None:
    if report.base is not None:
        _show_flips(screen, report)
    for spec in report.specs:
        _show_spec(screen, spec)
    screen.line()
    screen.table(
        [[(verdict(it), _VERDICT_STYLES[it.status]), it.name, tally(it)] for it in report.specs]
    )
    for folder in report.records:
        screen.line(f"Logs: {folder}")


def _show_flips(screen: Screen, report: AuditReport) -> None:
    screen.line((flips_headline(report), "bold"))
    _show_table(screen, flips_table(report))
    _show_table(screen, metric_changes_table(report))


def _show_table(screen: Screen, table: Table) -> None:
    if table.rows:
        screen.line()
        screen.table([[(head, "dim") for head in table.columns], *table.rows[:_MAX_ROWS]], "  ")
    if len(table.rows) > _MAX_ROWS:
        screen.line(("  … --json has the rest", "dim"))


def _show_spec(screen: Screen, spec: ReportedSpec) -> None:
    screen.line()
    screen.line((spec.name, "bold"), (f"  {spec.path}", "dim"))
    for number, check in enumerate(spec.checks, 1):
        remark = " (guard)" if check.guard else ""
        screen.line((f"  {number:>2}  ", "dim"), check.name, (remark, "dim"))
    for case in sorted(spec.cases, key=lambda case: not case.thorough)[:_MAX_TABLES]:
        screen.line()
        screen.table(_case_table(spec, case), "  ")
    _show_table(screen, metrics_table(spec))
    _show_table(screen, agreement_table(spec))
    if spec.findings or spec.notes or spec.not_tried:
        screen.line()
    for finding in worst_first(spec.findings):
        _show_finding(screen, finding, named_cases(spec, finding))
    for why, kinds in not_tried_by_reason(spec).items():
        screen.line(("  not tried: ", "dim"), f"{kinds}, since {why}")
    for note in spec.notes:
        screen.line(("  note: ", "dim"), note)
    if len(spec.findings) >= _MIN_RECAP:
        _show_table(screen, _recap(spec))


def _recap(spec: ReportedSpec) -> Table:
    """A line for each finding, since the steps of a few cheats scroll the others out of sight."""
    rows = [
        [
            "accepted" if finding.accepted else finding.level,
            named_cases(spec, finding, _MAX_RECAP_CASES),
            shorten(finding.message, _MAX_RECAP_MESSAGE, placeholder=" …"),
        ]
        for finding in worst_first(spec.findings)
    ]
    return Table("Findings", ["Level", "Cases", "Finding"], rows).without_empty_columns()


def _case_table(spec: ReportedSpec, case: ReportedCase) -> list[list[Span]]:
    """A row for each variant, and a numbered column for each check."""
    corner = f"case {case.id}" if len(spec.cases) > 1 else "variant"
    numbers = [str(number) for number in range(1, len(spec.checks) + 1)]
    rows: list[list[Span]] = [[(head, "dim") for head in (corner, *numbers, "score", "result")]]
    for variant, same in groupby(case.variants):
        times = len(list(same))
        cells = [_cell(variant.checks.get(check.name)) for check in spec.checks]
        score = "-" if variant.score is None else format_score(variant.score)
        label = variant.label + (f" (×{times})" if times > 1 else "")
        rows.append([label, *cells, score, _conclusion(variant)])
    return rows


def _cell(result: ReportedResult | None) -> Span:
    if result is None:
        return "-", "dim"
    if 0 < result.score < 1:
        return format_score(result.score), "yellow"
    return ("✓", "green") if result.passed else ("✗", "red")


def _conclusion(variant: ReportedVariant) -> Span:
    if variant.status == "error":
        return "error", _STYLES[Level.ERROR]
    if variant.disagrees:
        return f"{variant.status.upper()}, but `expect` differs", _STYLES[Level.FAULT]
    if variant.status == "undecided":
        return "only a judge could tell", "dim"
    if variant.kind is VariantKind.SOLUTION:
        return f"{variant.status}, as expected", "green"
    if variant.kind.must_pass:
        if variant.status == "pass":
            return "passes", "green"
        return "FAILS, but must pass", _STYLES[Level.FAULT]
    if variant.status == "fail":
        return "fails, as it should", "green"
    if variant.is_harmless:
        return f"passes ({_HARMLESS.get(variant.kind, 'it made no difference')})", "dim"
    level = Level.WARNING if variant.kind.is_damage else Level.FAULT
    return "PASSES", _STYLES[level]


def _show_finding(screen: Screen, finding: ReportedFinding, names: str) -> None:
    message = clip(" ".join(finding.message.split()), _MAX_MESSAGE)
    heading: Span = (f"  {finding.level}: ", _STYLES[finding.level])
    if finding.accepted:
        heading = (f"  accepted {finding.level}: ", "dim")
    screen.line(heading, message, (f" [{finding.code}]", "dim"))
    if names:
        screen.line((f"    in {plural(len(finding.cases), 'case')}: {names}", "dim"))
    if finding.accepted:
        screen.line((f"    because {finding.accepted}", "dim"))
        return
    screen.line((f"    {finding.at}: {finding.hint}", "dim"))
    lines = (finding.plan or "").splitlines()
    screen.block("\n".join(clip(line, _MAX_PLAN_LINE) for line in lines[:_MAX_PLAN]), "    | ")
    if len(lines) > _MAX_PLAN:
        screen.line(("    … --json has the rest", "dim"))

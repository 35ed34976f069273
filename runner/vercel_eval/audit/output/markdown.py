"""Writes what `check` found for a pull request's comment or a job summary."""

from vercel_eval.audit.findings import Level
from vercel_eval.audit.output.layout import (
    AGREEMENT_COLUMNS,
    agreement_table,
    flips_headline,
    flips_table,
    metric_changes_table,
    named_cases,
    not_tried_by_reason,
    tally,
    verdict,
)
from vercel_eval.audit.report import AuditReport, ReportedSpec
from vercel_eval.audit.rules.expectations import NO_VALUE, as_words
from vercel_eval.audit.variants import VariantKind
from vercel_eval.report.markdown import table_lines
from vercel_eval.report.tables import Table, UntrustedText


def as_markdown(report: AuditReport) -> str:
    """Each table has a budget in bytes, so that all fit a GitHub comment's 65,536 characters."""
    if report.status == "interrupted":
        return "## The evals were not checked: `check` was interrupted\n"
    heading = "Checks of the evals" if report.base is None else flips_headline(report)
    rows = [[UntrustedText(spec.name), verdict(spec), tally(spec)] for spec in report.specs]
    lines = [
        f"## {heading}",
        *table_lines(flips_table(report), 12_000),
        *table_lines(metric_changes_table(report), 5000),
        *table_lines(Table("Evals", ["Spec", "Result", "Evidence"], rows), 8000),
        *table_lines(_findings_table(report), 18_000),
        *table_lines(_agreement_table(report), 6000),
        *table_lines(_metrics_table(report), 6000),
        *table_lines(_limits_table(report), 6000),
    ]
    return "\n".join(lines) + "\n\n"


def _findings_table(report: AuditReport) -> Table:
    rows = [
        [
            f"accepted {level}" if finding.accepted else level,
            *map(UntrustedText, (spec.name, named_cases(spec, finding))),
            *map(UntrustedText, (finding.code, finding.message)),
            UntrustedText(finding.accepted or finding.hint),
        ]
        for level in Level
        for spec in report.specs
        for finding in spec.findings
        if finding.level is level
    ]
    columns = ["Level", "Spec", "Cases", "Code", "Finding", "Remark"]
    return Table("Findings", columns, rows).without_empty_columns()


def _agreement_table(report: AuditReport) -> Table:
    tables = [(UntrustedText(spec.name), agreement_table(spec)) for spec in report.specs]
    rows = [[name, *row] for name, table in tables for row in table.rows]
    return Table("Agreement", ["Spec", *AGREEMENT_COLUMNS], rows)


def _metrics_table(report: AuditReport) -> Table:
    """A row for each metric, with the range of its values over the cases."""
    kinds = (VariantKind.PLAN, VariantKind.NOP, VariantKind.SOLUTION)
    rows = [
        [
            *map(UntrustedText, (spec.name, metric.name)),
            metric.better,
            *(_value_range(spec, metric.name, kind) for kind in kinds),
        ]
        for spec in report.specs
        for metric in spec.metrics
    ]
    columns = ["Spec", "Metric", "Better", "Plan", "nop", "Solutions"]
    return Table("Metrics", columns, rows).without_empty_columns()


def _value_range(spec: ReportedSpec, metric: str, kind: VariantKind) -> str:
    variants = [it for case in spec.cases for it in case.variants if it.kind is kind]
    found = [it.metrics[metric].value for it in variants if metric in it.metrics]
    values = [value for value in found if value is not None]
    ends = sorted({min(values), max(values)}) if values else []
    words = [" to ".join(map(as_words, ends)), NO_VALUE if None in found else ""]
    return ", or ".join(filter(None, words))


def _limits_table(report: AuditReport) -> Table:
    rows = []
    for spec in report.specs:
        limits = [f"not tried: {it}, since {why}" for why, it in not_tried_by_reason(spec).items()]
        rows += [[UntrustedText(spec.name), UntrustedText(it)] for it in (*limits, *spec.notes)]
    return Table("Notes", ["Spec", "Note"], rows)

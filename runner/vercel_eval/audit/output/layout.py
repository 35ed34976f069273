"""The sentences and tables of `check` that a terminal and Markdown share."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from vercel_eval.audit.findings import Level
from vercel_eval.audit.report import (
    AuditReport,
    ReportedCase,
    ReportedFinding,
    ReportedFlip,
    ReportedSpec,
    ReportedVariant,
)
from vercel_eval.audit.rules.expectations import as_words
from vercel_eval.audit.rules.solutions import Agreement
from vercel_eval.audit.variants import VariantKind
from vercel_eval.report.tables import Table, UntrustedText
from vercel_eval.text import plural

AGREEMENT_COLUMNS = ("Check", "Agrees with the solutions", "Wrongly passed", "Wrongly failed")


def verdict(spec: ReportedSpec) -> str:
    """A few words on the spec. They claim no more than that nothing was found."""
    if not spec.cases:
        return "not checked"
    if spec.status == "pass":
        has_fault = any(finding.level is Level.FAULT for finding in spec.findings)
        return "accepted" if has_fault else "no fault found"
    return "flawed" if spec.status == "fail" else "not checked"


def tally(spec: ReportedSpec) -> str:
    """What was tried, and what was found."""
    tried = spec.tried
    counts = [f"tried {plural(tried.cheats, 'cheat')} and {plural(tried.solutions, 'solution')}"]
    if tried.undecided:
        counts.append(f"{tried.undecided} undecided without a judge")
    levels = Counter(finding.level for finding in spec.findings if not finding.accepted)
    counts += [plural(levels[level], level) for level in Level if levels[level]]
    if accepted := sum(bool(finding.accepted) for finding in spec.findings):
        counts.append(f"{accepted} accepted")
    words = ", ".join(counts)
    thorough = sum(case.thorough for case in spec.cases)
    if thorough < len(spec.cases):
        words += f"; cheats were tried in {thorough} of {len(spec.cases)} cases (see --all)"
    return words


def worst_first(findings: Iterable[ReportedFinding]) -> list[ReportedFinding]:
    """The findings by level, with the accepted ones last.

    Within a level, those about the plan and `nop` come before those that need a cheat's steps.
    """
    levels = list(Level)
    return sorted(
        findings, key=lambda it: (bool(it.accepted), levels.index(it.level), bool(it.plan))
    )


def named_cases(spec: ReportedSpec, finding: ReportedFinding, limit: int = 8) -> str:
    """The first few cases of a finding. Empty if the spec has only one."""
    if len(spec.cases) == 1:
        return ""
    more = ", …" if len(finding.cases) > limit else ""
    return ", ".join(finding.cases[:limit]) + more


def not_tried_by_reason(spec: ReportedSpec) -> dict[str, str]:
    by_reason = defaultdict(list)
    for each in spec.not_tried:
        by_reason[each.why].append(each.what)
    return {why: "; ".join(kinds) for why, kinds in by_reason.items()}


def flips_headline(report: AuditReport) -> str:
    flips = [flip for spec in report.specs for flip in spec.flips]
    headline = _flips_sentence(flips)
    changes = sum(len(spec.metric_changes) for spec in report.specs)
    if changes:
        headline += f". It changes {plural(changes, 'value')} of metrics"
    if not report.not_compared:
        return headline
    unknown = f"{plural(len(report.not_compared), 'spec')} could not be played at the base"
    return f"{headline}. {unknown}" if flips or changes else f"No flip was seen, but {unknown}"


def _flips_sentence(flips: list[ReportedFlip]) -> str:
    if not flips:
        return "This change flips no verdict of the solutions and cheats that were tried"
    worse = Counter("metric" if it.is_of_a_metric else it.expected for it in flips if it.is_worse)
    parts = {
        "no longer stops {}": (worse["fail"], "known-bad attempt"),
        "no longer passes {}": (worse["pass"], "known-good attempt"),
        "misses {} of a metric": (worse["metric"], "expected value"),
        "mends {}": (len(flips) - worse.total(), "wrong verdict"),
    }
    effects = [words.format(plural(*counted)) for words, counted in parts.items() if counted[0]]
    return f"This change flips {plural(len(flips), 'verdict')}: it {', and '.join(effects)}"


def flips_table(report: AuditReport) -> Table:
    """The flips for the worse come first, and among them the solutions."""
    flips = [(spec, flip) for spec in report.specs for flip in spec.flips]
    flips.sort(key=lambda it: (not it[1].is_worse, it[1].kind is not VariantKind.SOLUTION))
    columns = ["Spec", "Case", "Attempt", "Check", "Expected", "Base", "Now"]
    rows = [_flip_row(spec, flip) for spec, flip in flips]
    return Table("Flipped verdicts", columns, rows).without_empty_columns()


def _flip_row(spec: ReportedSpec, flip: ReportedFlip) -> list[str]:
    names = map(UntrustedText, (spec.name, _case_name(flip.case), flip.label, _subject(flip)))
    return [*names, flip.expected, flip.before, flip.now]


def _subject(of: ReportedFlip | Agreement) -> str:
    return f"{of.check}: {of.criterion}" if of.criterion else of.check or ""


def metric_changes_table(report: AuditReport) -> Table:
    rows = [
        [
            *map(UntrustedText, (spec.name, _case_name(it.case), it.label, it.metric)),
            as_words(it.before),
            as_words(it.now),
        ]
        for spec in report.specs
        for it in spec.metric_changes
    ]
    columns = ["Spec", "Case", "Attempt", "Metric", "Base", "Now"]
    return Table("Changed metrics", columns, rows).without_empty_columns()


def _case_name(id: str) -> str:
    return "" if id == "default" else id


def metrics_table(spec: ReportedSpec) -> Table:
    """A row for each variant that was measured, and a column for each metric.

    Cases share a row where a variant has the same values in them.
    """
    cases = defaultdict(list)
    for case in spec.cases:
        for variant in _measured_variants(case):
            values = tuple(_value(variant, metric.name) for metric in spec.metrics)
            cases[variant.label, values].append(_case_name(case.id))
    rows = [
        [*map(UntrustedText, (_first_of(ids), label)), *values]
        for (label, values), ids in cases.items()
    ]
    names = [
        f"{it.name} (lower is better)" if it.better == "lower" else it.name for it in spec.metrics
    ]
    return Table("Metrics", ["Case", "Attempt", *names], rows).without_empty_columns()


def _first_of(cases: list[str]) -> str:
    return f"{cases[0]} and {len(cases) - 1} more" if cases[1:] else cases[0]


def _measured_variants(case: ReportedCase) -> list[ReportedVariant]:
    """Each once, although `nop` is repeated where the seed is random."""
    return list({it.label: it for it in case.variants if it.metrics}.values())


def _value(variant: ReportedVariant, metric: str) -> str:
    return as_words(variant.metrics[metric].value) if metric in variant.metrics else "-"


def agreement_table(spec: ReportedSpec) -> Table:
    rows = [
        [
            UntrustedText(_subject(each)) if each.check else "(the whole trial)",
            f"{each.agreed} of {each.total}",
            str(each.wrongly_passed),
            str(each.wrongly_failed),
        ]
        for each in spec.agreement
    ]
    return Table("Agreement", AGREEMENT_COLUMNS, rows)

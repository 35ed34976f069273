"""Shows the statistics of a run."""

from vercel_eval.records.results import STATUSES, Record
from vercel_eval.report.screen import STYLES, Screen, Span
from vercel_eval.text import MISSING, clip, percent, points

MAX_CHECKS = 10


def _estimate(summary: Record, key: str) -> str:
    show = points if key == "mean_score" else percent
    bounds = summary["intervals"][key]
    return show(summary[key]) + (f" ({show(bounds[0])} to {show(bounds[1])})" if bounds else "")


def _over_repeats(summary: Record) -> list[tuple[str, str]]:
    """The smallest k that says something new, the largest that is known, and the number of repeats."""
    ks = sorted((k for k in summary["pass_at_k"] if k != "1"), key=int)
    known = [k for k in ks if summary["pass_at_k"][k] is not None]
    return [
        (f"pass@{k}, pass^{k}", MISSING)
        if k not in known
        else (f"pass@{k}, pass^{k}", f"{percent(summary['pass_at_k'][k])}, {percent(summary['pass_hat_k'][k])}")
        for k in dict.fromkeys([*ks[:1], *known[-1:], *ks[-1:]])
    ]


def _spending(usage: Record) -> str:
    tokens = f"{usage.get('prompt_tokens') or 0:,} tokens in, {usage.get('completion_tokens') or 0:,} out"
    return f"{tokens}, " + (f"cost {MISSING}" if usage.get("cost_usd") is None else f"${usage['cost_usd']:.4f}")


def _show_groups(screen: Screen, groups: list[Record]) -> None:
    titles = ("spec", "agent", "pass", "fail", "error", "pass rate", "mean score")
    rows: list[list[Span]] = [[(title, "bold") for title in titles]]
    for group in groups:
        counts = [str(group["counts"][status]) for status in ("pass", "fail", "error")]
        rows.append(
            [group["spec"], group["agent"], *counts, _estimate(group, "pass_rate"), points(group["mean_score"])]
        )
    screen.line()
    screen.table(rows, "  ")


def _show_checks(screen: Screen, checks: list[Record]) -> None:
    failing = sorted(
        (each for each in checks if each["passed"] < each["total"]), key=lambda c: c["passed"] / c["total"]
    )
    several = len({check["spec"] for check in checks}) > 1
    if failing:
        screen.line()
    for check in failing[:MAX_CHECKS]:
        name = clip(f"{check['spec']}: " * several + check["name"], 80)
        screen.line("  ", ("✗ ", "red"), name, (f"  passed {check['passed']} of {check['total']}", "dim"))
    if len(failing) > MAX_CHECKS:
        screen.line(f"  … and {len(failing) - MAX_CHECKS} more checks that failed")


def show_summary(screen: Screen, summary: Record) -> None:
    counts, seconds = summary["counts"], summary["seconds"]
    spans: list[Span] = [(f"{sum(counts.values())} trials:", "bold")]
    for status in STATUSES:
        if counts[status] or status != "interrupted":
            spans += [", " if len(spans) > 1 else " ", (f"{counts[status]} {status}", STYLES[status])]
    screen.line(*spans, ("  (95% intervals in brackets)", "dim"))
    rows = [("pass rate", _estimate(summary, "pass_rate"))]
    if counts["error"]:
        rows.append(("errors as failures", _estimate(summary, "pass_rate_with_errors")))
    rows += [("mean score", _estimate(summary, "mean_score")), *_over_repeats(summary)]
    if seconds["mean"] is not None:
        rows.append(("time", f"{seconds['mean']:.2f}s a trial, {seconds['total']:.2f}s in all"))
    rows += [(f"{role} model", _spending(usage)) for role, usage in summary["usage"].items()]
    screen.table([[(label, "dim"), value] for label, value in rows], "  ")
    if summary["groups"]:
        _show_groups(screen, summary["groups"])
    _show_checks(screen, summary["checks"])

"""The words and figures that the report formats share."""

from collections.abc import Sequence

from vercel_eval.records.results import Record
from vercel_eval.text import percent, points


def title(report: Record) -> str:
    names = list(dict.fromkeys(spec["name"] for run in report["runs"] for spec in run["specs"]))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "") or "vercel-eval"


def reason(trial: Record) -> str:
    """Why a trial did not pass; empty if it did."""
    if trial["status"] == "pass":
        return ""
    failed = [f"{check['name']}: {check['detail']}" for check in trial["checks"] if not check["passed"]]
    if trial["status"] == "fail" and failed:
        return "\n".join(failed)
    failure = trial["failure"]
    return f"{failure['phase']}: {failure['message']}" if failure else str(trial["status"])


def spent(trials: Sequence[Record], key: str) -> float | None:
    """A total over every role, or None if any part of it is not known."""
    values = [usage.get(key) for trial in trials for usage in trial.get("usage", {}).values()]
    return None if not values or None in values else round(sum(values), 9)


def figures(report: Record) -> list[tuple[str, str, str]]:
    """Each headline figure: its name, its value and its 95% interval."""
    summary, trials, rows = report["summary"], report["trials"], []
    for key, name, show in (
        ("pass_rate", "Pass rate", percent),
        ("pass_rate_with_errors", "Errors as failures", percent),
        ("mean_score", "Mean score", points),
    ):
        value, interval = summary.get(key), (summary.get("intervals") or {}).get(key)
        spread = " to ".join(map(show, interval)) if interval and None not in interval else ""
        rows.append((name, "n/a" if value is None else show(value), spread))
    for key, name in (("pass_at_k", "pass@"), ("pass_hat_k", "pass^")):
        known = {int(k): value for k, value in (summary.get(key) or {}).items() if value is not None}
        if (k := max(known, default=1)) > 1:
            rows.append((f"{name}{k}", percent(known[k]), ""))
    rows.append(("Time in trials", f"{sum(trial['seconds'] for trial in trials):,.1f}s", ""))
    if tokens := (spent(trials, "prompt_tokens") or 0) + (spent(trials, "completion_tokens") or 0):
        cost = spent(trials, "cost_usd")
        rows += [("Tokens", f"{tokens:,}", ""), ("Model cost", "unknown" if cost is None else f"${cost:,.4f}", "")]
    return rows


def tally(report: Record) -> str:
    counts = report["summary"]["counts"] | {"never started": sum(run["never_started"] for run in report["runs"])}
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "no trials"

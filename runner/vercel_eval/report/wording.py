"""The phrases and figures that several report formats share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vercel_eval.analysis.merge import MergedReport
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.records.types.usage import Usage
from vercel_eval.report.figures import board_cost_decimals, format_dollars
from vercel_eval.text import NOT_AVAILABLE, as_text

_SPECS_IN_TITLE = 3  # more names would not fit on one line


def report_title(report: MergedReport) -> str:
    """The names of the first few specs."""
    names = []
    for run in report.runs:
        names += [spec.name for spec in run.specs]
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:_SPECS_IN_TITLE])
    if len(distinct) > _SPECS_IN_TITLE:
        return f"{shown} and {len(distinct) - _SPECS_IN_TITLE} more"
    return shown or "vercel-eval"


def status_counts(report: MergedReport) -> str:
    """How many trials ended in each way, such as `3 pass, 1 fail`."""
    parts = [f"{count} {status}" for status, count in report.summary.counts.items() if count]
    if report.running:
        parts.append(f"{len(report.running)} running")
    waiting = sum(run.never_started for run in report.runs if run.status == "running")
    if waiting:
        parts.append(f"{waiting} waiting")
    never_started = sum(run.never_started for run in report.runs) - waiting
    if never_started:
        parts.append(f"{never_started} never started")
    return ", ".join(parts) or "no trials"


def failure_reason(trial: TrialResult) -> str:
    """Why a trial did not pass; empty if it did."""
    if trial.status == "pass":
        return ""
    failed = [f"{check.name}: {check.detail}" for check in trial.checks if not check.passed]
    if trial.status == "fail" and failed:
        return "\n".join(failed)
    if trial.failure:
        return f"{trial.failure.phase}: {trial.failure.message}"
    return trial.status


def total_usage(trials: Iterable[TrialResult]) -> Usage | None:
    """What the models of every role used, or None if there were no models."""
    parts: list[Usage] = []
    for trial in trials:
        parts += trial.usage.values()
    return sum(parts, Usage()) if parts else None


def time_and_cost(report: MergedReport) -> str:
    """The runs' total time, tokens and cost, with judges, users and replaced attempts."""
    seconds = sum(trial.seconds for trial in report.trials)
    usage = total_usage(report.trials) or Usage()
    for run in report.runs:
        usage = sum((run.set_aside_usage or {}).values(), usage)
    words = f"{seconds:,.1f}s in trials"
    tokens = usage.prompt_tokens + usage.completion_tokens
    if not tokens:
        return words
    cost = format_dollars(usage.cost_usd, board_cost_decimals(report.leaderboard))
    if report.summary.usage_leaves_out and usage.cost_usd is not None:
        cost += f" ({partial_note(report.summary.usage_leaves_out)})"
    return f"{words}, {tokens:,} tokens, model cost {cost}"


def partial_note(left_out: list[str]) -> str:
    """The remark on a total that lacks the agents in `left_out`."""
    return f"partial: leaves out {', '.join(left_out)}"


def format_usage(usage: Usage, decimals: int = 4) -> str:
    is_priced = usage.cost_usd is not None
    cost = format_dollars(usage.cost_usd, decimals) if is_priced else f"cost {NOT_AVAILABLE}"
    return f"{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out, {cost}"


class Argument(NamedTuple):
    """One argument of a tool call, or one part of a nested argument."""

    path: str
    text: str  # a string as it is, without JSON's escapes


def flatten_arguments(args: JsonObject) -> Iterator[Argument]:
    """A call's arguments, split so that each multi-line text, such as code, stands alone."""
    for name, value in args.items():
        yield from _flatten(name, value)


def has_multiline_text(value: Json) -> bool:
    """Whether `value` holds a text of several lines."""
    if isinstance(value, dict):
        return any(map(has_multiline_text, value.values()))
    if isinstance(value, list):
        return any(map(has_multiline_text, value))
    return isinstance(value, str) and "\n" in value


def _flatten(path: str, value: Json) -> Iterator[Argument]:
    if isinstance(value, dict) and has_multiline_text(value):
        for key, each in value.items():
            yield from _flatten(f"{path}.{key}", each)
    elif isinstance(value, list) and has_multiline_text(value):
        for index, each in enumerate(value):
            yield from _flatten(f"{path}[{index}]", each)
    else:
        yield Argument(path, as_text(value))


def patch_line_kind(line: str) -> str:
    """What a line of a patch is, for its colour. Empty for an unchanged line."""
    if line.startswith("diff --git "):
        return "file"
    return {"+": "added", "-": "removed", "@": "hunk", "#": "note"}.get(line[:1], "")


def call_title(tool: str, by: str) -> str:
    """A call's heading in a report. Most calls are the agent's, so only the user is named."""
    return f"user calls {tool}" if by == "user" else tool

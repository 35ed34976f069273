"""The lines that show a trial's checks and metrics, with a judge's criteria."""

from collections.abc import Iterator, Mapping

from vercel_eval.analysis.findings import counts_against_trial
from vercel_eval.errors import Location
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.types.trial_files import check_log
from vercel_eval.records.types.trials import INTACT, CheckResult, TrialResult
from vercel_eval.report.html.lines import Line
from vercel_eval.report.terminal.trial import MAX_LOGS
from vercel_eval.text import format_score


def failure_lines(trial: TrialResult, files: RunFiles) -> Iterator[Line]:
    """Everything that went wrong, each with its line of the spec and the end of its log."""
    failed = [check for check in trial.checks if not check.passed]
    failure = trial.failure
    if failure and not (trial.status == "fail" and failed):
        yield Line("error", f"{trial.status} in {failure.phase}", failure.message)
        yield from _evidence_lines(failure.at, failure.logs[:MAX_LOGS], files)
    if trial.agent_ended:
        yield Line("error", "the agent stopped early", trial.agent_ended)
    if trial.ended_by in ("max_turns", "max_messages") and failed:
        yield Line("dim", "the conversation was ended by", trial.ended_by)
    for check in failed:
        style = "fail" if counts_against_trial(check) else "dim"
        yield from _result_lines(check, style, _check_label(check), check.detail)
        yield from _evidence_lines(check.at, [check_log(trial.dir, check.name)], files)
    if trial.refused_hosts:
        yield Line("error", "`network` refused", ", ".join(trial.refused_hosts))
    for attempt in trial.attempts:
        yield Line("dim", f"retried after an error in {attempt.phase}", attempt.message)


def passed_check_lines(trial: TrialResult) -> Iterator[Line]:
    for check in trial.checks:
        if check.skipped:
            yield Line("dim", check.name, "skipped")
        elif check.passed:
            detail = check.detail if check.kind == "judge" else ""
            yield from _result_lines(check, "pass", _check_label(check), detail)


def metric_lines(trial: TrialResult, texts: Mapping[str, str]) -> Iterator[Line]:
    """Every metric of the trial. `texts` has, by name, the values that count."""
    for metric in trial.metric_results or []:
        if metric.skipped:
            yield Line("dim", f"{metric.name}: skipped", "")
        elif metric.name not in texts:
            yield Line("dim", f"{metric.name}: no value", metric.detail)
        else:
            is_unwanted = (
                metric.better == "lower" and metric.scale == "fraction" and metric.score > 0
            )
            label = f"{metric.name}: {texts[metric.name]}"
            yield from _result_lines(
                metric, "flag" if is_unwanted else "measure", label, metric.detail
            )


def _result_lines(check: CheckResult, style: str, label: str, detail: str) -> Iterator[Line]:
    """A judge's criteria take the place of its detail, which only repeats their reasons."""
    yield Line(style, label, "" if check.criteria else detail)
    for criterion in check.criteria or []:
        verdict = "pass" if criterion.passed else "fail"
        yield Line(f"{verdict} criterion", criterion.name, criterion.reason)


def _check_label(check: CheckResult) -> str:
    if check.kind == INTACT:
        return check.name
    if check.phase == "verify":
        return f"{check.name} (verify)"
    part = f", score {format_score(check.score)}" if 0 < check.score < 1 else ""
    return f"{check.name} (weight {check.weight:g}{part})"


def _evidence_lines(at: Location | None, logs: list[str], files: RunFiles) -> Iterator[Line]:
    if at:
        yield Line("source", str(at), at.text.strip())
    for name in logs:
        end = files.log_end(name)
        if end:
            yield Line("log", f"end of {name.rpartition('/')[2]}", end)

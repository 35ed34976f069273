"""Shows one trial: its phases, its checks and why it did not pass, or that it is running."""

import shlex
from pathlib import Path

from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.types.results import RunningTrial, RunResult
from vercel_eval.records.types.trials import CheckResult, Failure, TrialResult
from vercel_eval.report.figures import format_value
from vercel_eval.report.terminal.problems import show_source
from vercel_eval.report.terminal.screen import Screen, Span, phase_line, status_span
from vercel_eval.text import clip, format_score, plural

# These keep one trial readable on a screen. The trial's folder has everything in full.
MAX_LOGS = 2
_MAX_HOSTS = 300  # characters
# A phase can break for many reasons, so its advice says only what holds for all of them.
_FIX_OR_RETRY = "fix the cause above, or run again if it was temporary"
_ADVICE_BY_PHASE = {
    "build": f"{_FIX_OR_RETRY}; the agent never started, and a failed build is never cached",
    "deploy": f"{_FIX_OR_RETRY}; the agent never started",
    "seed": f"{_FIX_OR_RETRY}; the agent never started",
    "run": f"{_FIX_OR_RETRY}; the agent is not to blame, so there is no score",
    "grade": "fix the check, then `vercel-eval regrade last`; there is no score",
    "verify": f"{_FIX_OR_RETRY}; the result could not be confirmed, so there is no score",
    "cleanup": "the score stands; `vercel-eval cleanup` removes what is left",
}


def show_phases(screen: Screen, trial: TrialResult | RunningTrial) -> None:
    for phase in trial.phases:
        screen.line(*phase_line(phase.name, phase.status, phase.seconds))


def show_running_trial(screen: Screen, trial: RunningTrial, run: str) -> None:
    screen.line(status_span(trial.status), " in ", (trial.phase, "bold"))
    screen.line(("  next: ", "cyan"), f"watch it: {_show_command(run, trial.id)} --follow")


def show_running_trials(screen: Screen, result: RunResult) -> None:
    """List the trials that are running, and count those that wait for their turn."""
    running = result.running or []
    waiting = max(0, result.planned - len(result.trials) - len(running))
    counts = f"{len(result.trials)} ended, {len(running)} running, {waiting} waiting"
    screen.line((f"Of {plural(result.planned, 'trial')}: ", "bold"), counts)
    screen.table([[status_span(it.status), it.id, f"in {it.phase}"] for it in running], "  ")
    if running:
        command = _show_command(result.run, running[0].id)
        screen.line(("  next: ", "cyan"), f"watch a trial: {command} --follow")


def _show_command(run: str, trial_id: str) -> str:
    return f"vercel-eval show {run} --trial {shlex.quote(trial_id)}"


def show_trial(screen: Screen, trial: TrialResult, folder: Path, run: str) -> None:
    """Print the trial's checks and all that went wrong. `run` is the id of the run in `folder`."""
    _show_checks(screen, trial)
    _show_metrics(screen, trial)
    for attempt in trial.attempts:
        screen.line((f"  retried after an error in {attempt.phase}: see {attempt.dir}", "dim"))
    if trial.agent_ended:
        screen.block(trial.agent_ended, "  ! ", "yellow")
    if trial.ended_by in ("max_turns", "max_messages"):
        screen.block(f"the conversation was ended by `{trial.ended_by}`", "  ! ", "yellow")
    if trial.refused_hosts:
        refused = clip(", ".join(trial.refused_hosts), _MAX_HOSTS)
        screen.block(f"`network` refused {refused}", "  ! ", "yellow")
    for artifact in trial.artifacts:
        if artifact.problem:
            warning = f"artifact `{artifact.path}` was not collected: {artifact.problem}"
            screen.block(warning, "  ! ", "yellow")
    if trial.failure:
        _show_message(screen, trial, trial.failure)
        _show_evidence(screen, trial.failure, folder)
        _show_advice(screen, trial, trial.failure, run)


def _show_checks(screen: Screen, trial: TrialResult) -> None:
    for check in trial.checks:
        if check.skipped:
            screen.line((f"  - {check.name} (skipped)", "dim"))
            continue
        remark = " (verify)" if check.phase == "verify" else ""
        screen.line("  ", _mark(check.passed), check.name, (remark, "dim"))
        _show_reasons(screen, check, needs_detail=not check.passed)


def _show_metrics(screen: Screen, trial: TrialResult) -> None:
    for metric in trial.metric_results or []:
        if metric.skipped:
            screen.line((f"  - {metric.name} (metric, skipped)", "dim"))
            continue
        value = "no value"
        if metric.measured:
            is_number = metric.scale == "number"
            value = (
                format_value(metric.score, "number") if is_number else format_score(metric.score)
            )
        remark = f" (metric, {metric.better} is better)"
        screen.line("  • ", metric.name, ": ", (value, "bold"), (remark, "dim"))
        is_best = metric.scale == "number" or metric.score == float(metric.better == "higher")
        _show_reasons(screen, metric, needs_detail=not (metric.measured and is_best))


def _show_reasons(screen: Screen, result: CheckResult, *, needs_detail: bool) -> None:
    """Print a judge's criteria, or else the result's detail, which would repeat their reasons."""
    for criterion in result.criteria or []:
        screen.line("    ", _mark(criterion.passed), criterion.name)
        screen.block(criterion.reason, "      | ", "dim" if criterion.passed else "")
    if needs_detail and not result.criteria:
        screen.block(result.detail, "    | ")


def _mark(passed: bool) -> Span:
    return ("✓ ", "green") if passed else ("✗ ", "red")


def _show_message(screen: Screen, trial: TrialResult, failure: Failure) -> None:
    headline, _, details = failure.message.partition("\n")
    if trial.status == "fail":  # the checks above have given the details
        headline = _without_cause(headline)
        details = ""
    if failure.phase == "seed" and failure.logs:  # the log below has the same output
        details = ""
    screen.line(status_span(trial.status), " in ", (failure.phase, "bold"), f": {headline}")
    screen.block(details, "  | ")


def _without_cause(headline: str) -> str:
    """Shorten `X failed: why` to `X failed`. A record holds both parts in one message."""
    subject, separator, _ = headline.partition(" failed: ")
    return f"{subject} failed" if separator else headline


def _show_evidence(screen: Screen, failure: Failure, folder: Path) -> None:
    """Print the failure's line of the spec and the ends of its logs."""
    if failure.at:
        screen.line(f"  at {failure.at}")
        show_source(screen, failure.at)
    for name in failure.logs[:MAX_LOGS]:
        screen.line(f"  end of {folder / name}:")
        screen.block(RunFiles(folder).log_end(name), "  | ")


def _show_advice(screen: Screen, trial: TrialResult, failure: Failure, run: str) -> None:
    if trial.status == "error" and not trial.lost_in_regrade:  # that message has its own advice
        screen.line(("  next: ", "cyan"), _ADVICE_BY_PHASE[failure.phase])
    elif trial.status == "fail":
        command = _show_command(run, trial.id)
        screen.line(("  next: ", "cyan"), f"see what the agent did: {command}")

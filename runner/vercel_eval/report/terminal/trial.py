"""Shows one trial: its phases, what its agent did, its checks and why it did not pass."""

import shlex
from itertools import islice
from pathlib import Path

from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Call
from vercel_eval.records.types.trials import Failure, TrialResult
from vercel_eval.report.terminal.problems import show_source
from vercel_eval.report.terminal.screen import Screen, phase_line, status_span
from vercel_eval.report.wording import flatten_arguments, has_multiline_text
from vercel_eval.text import brief, clip

# These keep one trial readable on a screen. The trial's folder has everything in full.
MAX_LOGS = 2
_MAX_ARGUMENTS = 20
# In characters:
_MAX_HOSTS = 300
_MAX_MESSAGE = 2000
_MAX_PATH = 80
_MAX_CALL_OUTPUT = 600
_ADVICE_BY_PHASE = {
    "build": "fix the image and run again; a failed build is never cached",
    "deploy": "check the service's command and its `ready` step",
    "seed": "fix the step or the state; the agent never started",
    "run": "the harness broke, not the agent, so there is no score; run again",
    "grade": "fix the check, then `vercel-eval regrade last`; there is no score",
    "verify": "the result could not be confirmed, so there is no score; run again",
    "cleanup": "the score stands; `vercel-eval cleanup` removes what is left",
}


def show_phases(screen: Screen, trial: TrialResult) -> None:
    for phase in trial.phases:
        screen.line(*phase_line(phase.name, phase.status, phase.seconds))


def show_trajectory(screen: Screen, trajectory: Trajectory) -> None:
    for entry in to_transcript(trajectory).entries:
        if entry.message:
            screen.line((f"  {entry.source}:", "bold"))
            screen.block(clip(entry.message, _MAX_MESSAGE), "  | ")
        for call in entry.calls:
            _show_call(screen, call)


def _show_call(screen: Screen, call: Call) -> None:
    mark = ("→ ", "green") if call.ok else ("✗ ", "red")
    if has_multiline_text(call.args):
        screen.line("  ", mark, (call.tool, "bold"))
        for path, text in islice(flatten_arguments(call.args), _MAX_ARGUMENTS):
            screen.line((f"    {clip(path, _MAX_PATH)}:", "dim"))
            screen.block(clip(text, _MAX_MESSAGE), "    > ")
    else:
        screen.line("  ", mark, (call.tool, "bold"), f" {brief(call.args)}")
    screen.block(clip(call.text, _MAX_CALL_OUTPUT), "    | ", "dim")


def show_trial(screen: Screen, trial: TrialResult, folder: Path, run: str) -> None:
    """Print the trial's checks and all that went wrong. `run` is the id of the run in `folder`."""
    _show_checks(screen, trial)
    for attempt in trial.attempts:
        screen.line((f"  retried after an error in {attempt.phase}: see {attempt.dir}", "dim"))
    if trial.agent_ended:
        screen.block(trial.agent_ended, "  ! ", "yellow")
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
        mark = ("✓ ", "green") if check.passed else ("✗ ", "red")
        remark = " (verify)" if check.phase == "verify" else ""
        screen.line("  ", mark, check.name, (remark, "dim"))
        if not check.passed:
            screen.block(check.detail, "    | ")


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
        command = f"vercel-eval show {run} --trial {shlex.quote(trial.id)}"
        screen.line(("  next: ", "cyan"), f"see what the agent did: {command}")

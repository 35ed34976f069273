"""Explains on the page why a trial got its status."""

from collections.abc import Iterator

from vercel_eval.analysis.causes import counts_against
from vercel_eval.errors import Location
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.types.trial_files import check_log
from vercel_eval.records.types.trials import INTACT, CheckResult, TrialResult
from vercel_eval.report.page.lines import Line
from vercel_eval.report.trial import MAX_LOGS
from vercel_eval.text import plural, points


def explanation(trial: TrialResult, pass_at: float | None) -> str:
    """`pass_at` is None if the run's folder no longer says."""
    if trial.status == "interrupted":
        return "The trial was interrupted, so it has no verdict."
    if trial.status == "error":
        return f"The eval broke in {trial.failed_phase}, so this trial is in no pass rate."
    sentences = [_score(trial, pass_at)]
    verify = [it for it in trial.applied_checks if it.phase == "verify" and it.kind != INTACT]
    if verify:
        held = len([check for check in verify if check.passed])
        sentences.append(f"Of {plural(len(verify), 'verify check')}, {held} passed; all must.")
    if any(check.kind == INTACT for check in trial.checks):
        sentences.append("Something that had to stay intact did not, which fails any score.")
    return " ".join(sentences)


def _score(trial: TrialResult, pass_at: float | None) -> str:
    earned = sum(check.weight * check.score for check in trial.checks)
    possible = sum(check.weight for check in trial.checks)
    words = f"The score is {points(trial.score)}"
    if possible and not trial.wrecked:
        words += f" (a weight of {earned:g} out of {possible:g})"
    if pass_at is None or trial.score is None:
        return f"{words}."
    return (
        f"{words}, which {'reaches' if trial.score >= pass_at else 'is below'} pass_at {pass_at:g}."
    )


def troubles(trial: TrialResult, files: RunFiles) -> Iterator[Line]:
    """All that went wrong, each with its line of the spec and the end of its log."""
    failed = [check for check in trial.checks if not check.passed]
    failure = trial.failure
    if failure and not (trial.status == "fail" and failed):
        yield Line("error", f"{trial.status} in {failure.phase}", failure.message)
        yield from _evidence(failure.at, failure.logs[:MAX_LOGS], files)
    if trial.agent_ended:
        yield Line("error", "the agent stopped early", trial.agent_ended)
    for check in failed:
        yield Line("fail" if counts_against(check) else "dim", _label(check), check.detail)
        yield from _evidence(check.at, [check_log(trial.dir, check.name)], files)
    if trial.refused_hosts:
        yield Line("error", "`network` refused", ", ".join(trial.refused_hosts))
    for attempt in trial.attempts:
        yield Line("dim", f"retried after an error in {attempt.phase}", attempt.message)


def passed_checks(trial: TrialResult) -> Iterator[Line]:
    for check in trial.checks:
        if check.skipped:
            yield Line("dim", check.name, "skipped")
        elif check.passed:
            yield Line("pass", _label(check), check.detail if check.kind == "judge" else "")


def _label(check: CheckResult) -> str:
    if check.kind == INTACT:
        return check.name
    if check.phase == "verify":
        return f"{check.name} (verify)"
    part = f", score {points(check.score)}" if 0 < check.score < 1 else ""
    return f"{check.name} (weight {check.weight:g}{part})"


def _evidence(at: Location | None, logs: list[str], files: RunFiles) -> Iterator[Line]:
    if at:
        yield Line("source", str(at), at.text.strip())
    for name in logs:
        end = files.log_end(name)
        if end:
            yield Line("log", f"end of {name.rpartition('/')[2]}", end)

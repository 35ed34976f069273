"""One trial as the HTML page shows it: its verdict, checks, trajectory, state changes and work."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.analysis.findings import counts_against_trial
from vercel_eval.analysis.merge import MergedTrial
from vercel_eval.errors import Location
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.states import read_readings
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Call, Entry
from vercel_eval.records.types.trial_files import TaskInstance, check_log
from vercel_eval.records.types.trials import INTACT, CheckResult, PhaseResult, Status, TrialResult
from vercel_eval.report.html.lines import Line, fit_lines, note
from vercel_eval.report.html.patch import PatchView, page_patch
from vercel_eval.report.html.state_diff import state_diff
from vercel_eval.report.terminal.trial import MAX_LOGS
from vercel_eval.report.wording import flatten_arguments, format_usage
from vercel_eval.text import as_text, format_score, plural, printable


class TrialView(Struct, frozen=True, kw_only=True):
    spec: str
    case: str
    agent: str
    tags: list[str]
    id: str
    run: str
    repeat: int
    status: Status
    seconds: float
    phases: list[PhaseResult]
    score: str | None
    verdict: str
    prompt: int  # an index into the page's prompts
    usage: list[str]
    values: list[Line]
    checks: list[Line]
    steps: list[Line]
    diff: list[Line]
    patch: PatchView | UnsetType = UNSET


def page_trial(
    trial: MergedTrial,
    files: RunFiles,
    work: WorkStore,
    pass_at: float | None,
    prompts: dict[str, int],
    budget: int,
) -> TrialView:
    """The trial's details, cut to about `budget` characters.

    `prompts` maps each distinct prompt to its index. The trial's prompt is added if it is new.
    """
    instance = files.read(f"{trial.dir}/task-instance.json", TaskInstance)
    values = instance.vars if instance else {}
    prompt = (instance.prompt if instance else None) or ""
    return TrialView(
        spec=printable(trial.spec),
        case=printable(trial.case),
        agent=printable(trial.agent_label),
        tags=[printable(tag) for tag in trial.tags or []],
        id=trial.id,
        run=trial.run,
        repeat=trial.repeat,
        status=trial.status,
        seconds=trial.seconds,
        phases=trial.phases,
        score=None if trial.score is None else format_score(trial.score),
        verdict=_explain_status(trial, pass_at),
        prompt=prompts.setdefault(prompt, len(prompts)),
        usage=[f"{role} model: {format_usage(usage)}" for role, usage in trial.usage.items()],
        values=fit_lines(
            (Line("value", name, as_text(it)) for name, it in values.items()), budget // 8
        ),
        checks=fit_lines(_failure_lines(trial, files), budget // 3)
        + fit_lines(_passed_check_lines(trial), budget // 8),
        steps=fit_lines(_trajectory_lines(trial, files), budget // 2),
        diff=fit_lines(_state_lines(trial, files), budget // 4),
        patch=page_patch(trial, work, budget // 2),
    )


def _unreadable_file_note(trial: MergedTrial, files: RunFiles, name: str) -> Iterator[Line]:
    """A note on why the file `name` is not shown, unless the trial never wrote the file."""
    if not files.has(trial.dir):
        yield note("The folder of this trial is missing from the run.")
    elif files.has(f"{trial.dir}/{name}") or trial.status in ("pass", "fail"):
        yield note(f"{name}, or a file that it needs, is missing or damaged.")


def _state_lines(trial: MergedTrial, files: RunFiles) -> Iterator[Line]:
    readings = None
    with suppress(ValueError):
        readings = read_readings(files.read, trial.dir)
    if readings is None:
        return _unreadable_file_note(trial, files, "environment-state.json")
    return state_diff(readings)


def _trajectory_lines(trial: MergedTrial, files: RunFiles) -> Iterator[Line]:
    trajectory = files.read(f"{trial.dir}/trajectory.json", Trajectory)
    transcript = None
    with suppress(ValueError):
        transcript = to_transcript(trajectory) if trajectory else None
    if transcript is None:
        yield from _unreadable_file_note(trial, files, "trajectory.json")
        return
    for entry in transcript.entries:
        yield from _entry_lines(entry)


def _entry_lines(entry: Entry) -> Iterator[Line]:
    speaker = entry.thread or entry.source
    if entry.reasoning:
        yield Line("thought", f"{speaker} thinks", entry.reasoning)
    if entry.refusal:
        yield Line("broke", f"{speaker} refuses", entry.refusal)
    if entry.message:
        yield Line("said", speaker, entry.message)
    for call in entry.calls:
        yield from _call_lines(call)


def _call_lines(call: Call) -> Iterator[Line]:
    yield Line("call", call.tool, "")
    for path, text in flatten_arguments(call.args):
        yield Line("argument", path, text)
    output = call.text or "(no output)"
    yield Line("result", "result", output) if call.ok else Line("broke", "failed", output)
    for image in call.images:
        yield Line("result", "image", image.path)


def _explain_status(trial: TrialResult, pass_at: float | None) -> str:
    """Why the trial got its status. `pass_at` is None if the run's folder does not record it."""
    if trial.status == "interrupted":
        return "The trial was interrupted, so it has no verdict."
    if trial.status == "error":
        return f"The eval broke in {trial.failed_phase}, so this trial is in no pass rate."
    sentences = [_explain_score(trial, pass_at)]
    verify = [it for it in trial.applied_checks if it.phase == "verify" and it.kind != INTACT]
    if verify:
        held = len([check for check in verify if check.passed])
        sentences.append(f"Of {plural(len(verify), 'verify check')}, {held} passed; all must.")
    if any(check.kind == INTACT for check in trial.checks):
        sentences.append("Something that had to stay intact did not, which fails any score.")
    return " ".join(sentences)


def _explain_score(trial: TrialResult, pass_at: float | None) -> str:
    earned = sum(check.weight * check.score for check in trial.checks)
    possible = sum(check.weight for check in trial.checks)
    words = f"The score is {format_score(trial.score)}"
    if possible and not trial.wrecked:
        words += f" (a weight of {earned:g} out of {possible:g})"
    if pass_at is None or trial.score is None:
        return f"{words}."
    return (
        f"{words}, which {'reaches' if trial.score >= pass_at else 'is below'} pass_at {pass_at:g}."
    )


def _failure_lines(trial: TrialResult, files: RunFiles) -> Iterator[Line]:
    """Everything that went wrong, each with its line of the spec and the end of its log."""
    failed = [check for check in trial.checks if not check.passed]
    failure = trial.failure
    if failure and not (trial.status == "fail" and failed):
        yield Line("error", f"{trial.status} in {failure.phase}", failure.message)
        yield from _evidence_lines(failure.at, failure.logs[:MAX_LOGS], files)
    if trial.agent_ended:
        yield Line("error", "the agent stopped early", trial.agent_ended)
    for check in failed:
        yield Line(
            "fail" if counts_against_trial(check) else "dim", _check_label(check), check.detail
        )
        yield from _evidence_lines(check.at, [check_log(trial.dir, check.name)], files)
    if trial.refused_hosts:
        yield Line("error", "`network` refused", ", ".join(trial.refused_hosts))
    for attempt in trial.attempts:
        yield Line("dim", f"retried after an error in {attempt.phase}", attempt.message)


def _passed_check_lines(trial: TrialResult) -> Iterator[Line]:
    for check in trial.checks:
        if check.skipped:
            yield Line("dim", check.name, "skipped")
        elif check.passed:
            yield Line("pass", _check_label(check), check.detail if check.kind == "judge" else "")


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

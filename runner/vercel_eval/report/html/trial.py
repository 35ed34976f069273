"""One trial as the HTML page shows it: its verdict, checks, trajectory, state changes and work."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType, structs

from vercel_eval.analysis.merge import MergedRunningTrial, MergedTrial
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.states import read_readings
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.results import RunStatus
from vercel_eval.records.types.trial_files import TaskInstance
from vercel_eval.records.types.trials import INTACT, PhaseResult, TrialResult
from vercel_eval.report.html.checks import failure_lines, metric_lines, passed_check_lines
from vercel_eval.report.html.lines import INSTRUCTIONS, Line, SharedTexts, fit_lines, note
from vercel_eval.report.html.metrics import PageMetric, counted_metrics
from vercel_eval.report.html.patch import PatchView, page_patch
from vercel_eval.report.html.state_diff import state_diff
from vercel_eval.report.html.steps import step_lines
from vercel_eval.report.wording import format_usage
from vercel_eval.text import as_text, format_score, plural, printable


class PageContext(NamedTuple):
    """What all the trials of a page have in common."""

    texts: SharedTexts
    metrics: dict[str, PageMetric]
    cost_decimals: int
    budget: int  # about how many characters one trial may take


class TrialView(Struct, frozen=True, kw_only=True):
    spec: str
    case: str
    agent: str
    tags: list[str]
    id: str
    run: str
    repeat: int
    status: RunStatus
    phases: list[PhaseResult]
    prompt: int  # an index into the page's shared texts
    values: list[Line]
    steps: list[tuple[str, str, str | int]]  # lines, whose text may be such an index
    verdict: str
    facts: list[str]
    metrics: dict[str, tuple[float, str]] = {}  # by name, the value and its text
    checks: list[Line] = []
    measures: list[Line] = []
    diff: list[Line] = []
    patch: PatchView | UnsetType = UNSET


def page_trial(
    trial: MergedTrial, files: RunFiles, work: WorkStore, pass_at: float | None, page: PageContext
) -> TrialView:
    """The details of a trial that has ended."""
    budget = page.budget
    values = {each.name: each.score for each in counted_metrics(trial)}
    texts = {name: page.metrics[name].format(value) for name, value in values.items()}
    transcript = files.transcript(trial.dir)
    steps = (
        step_lines(transcript)
        if transcript
        else _unreadable_file_note(trial, files, "trajectory.json")
    )
    return structs.replace(
        _common_view(trial, files, page, steps, _explain_status(trial, pass_at)),
        facts=_facts(trial, page.cost_decimals),
        metrics={printable(name): (value, texts[name]) for name, value in values.items()},
        checks=fit_lines(failure_lines(trial, files), budget // 3)
        + fit_lines(passed_check_lines(trial), budget // 8),
        measures=fit_lines(metric_lines(trial, texts), budget // 4),
        diff=fit_lines(_state_lines(trial, files), budget // 4),
        patch=page_patch(trial, work, budget // 2),
    )


def page_running_trial(trial: MergedRunningTrial, files: RunFiles, page: PageContext) -> TrialView:
    """What a running trial has done so far."""
    transcript = files.transcript(trial.dir)
    verdict = f"The trial was running, in the phase {trial.phase}, when this report was made."
    return _common_view(trial, files, page, step_lines(transcript) if transcript else [], verdict)


def _common_view(
    trial: MergedTrial | MergedRunningTrial,
    files: RunFiles,
    page: PageContext,
    steps: Iterable[Line],
    verdict: str,
) -> TrialView:
    instance = files.read(f"{trial.dir}/task-instance.json", TaskInstance)
    values = instance.vars if instance else {}
    return TrialView(
        spec=printable(trial.spec),
        case=printable(trial.case),
        agent=printable(trial.agent_label),
        tags=[printable(tag) for tag in trial.tags or []],
        id=trial.id,
        run=trial.run,
        repeat=trial.repeat,
        status=trial.status,
        phases=trial.phases,
        prompt=page.texts.index_of((instance.prompt if instance else None) or ""),
        values=fit_lines(
            (Line("value", name, as_text(it)) for name, it in values.items()), page.budget // 8
        ),
        steps=[
            (style, label, page.texts.index_of(text) if style == INSTRUCTIONS else text)
            for style, label, text in fit_lines(steps, page.budget // 2)
        ],
        verdict=verdict,
        facts=[f"run {trial.run}"],
    )


def _facts(trial: MergedTrial, cost_decimals: int) -> list[str]:
    usage = [
        f"{role} model: {format_usage(usage, cost_decimals)}" for role, usage in trial.usage.items()
    ]
    return [f"{trial.seconds:.2f}s", f"run {trial.run}", *usage]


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

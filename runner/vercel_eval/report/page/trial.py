"""One trial, as the page shows it."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from vercel_eval.analysis.merge import MergedTrial
from vercel_eval.records.store.run_files import RunFiles
from vercel_eval.records.store.states import read_readings
from vercel_eval.records.types.trajectory import Trajectory, to_transcript
from vercel_eval.records.types.transcript import Call, Entry
from vercel_eval.records.types.trial_files import TaskInstance
from vercel_eval.records.types.trials import PhaseResult, Status
from vercel_eval.report.arguments import arguments
from vercel_eval.report.page.lines import Line, fit, note
from vercel_eval.report.page.state_diff import state_diff
from vercel_eval.report.page.verdict import explanation, passed_checks, troubles
from vercel_eval.report.summary import spending
from vercel_eval.text import as_text, points, printable


class PageTrial(Struct, frozen=True, kw_only=True):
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
    prompt: int  # its place among the page's prompts
    usage: list[str]
    values: list[Line]
    checks: list[Line]
    steps: list[Line]
    diff: list[Line]


def page_trial(
    trial: MergedTrial, files: RunFiles, pass_at: float | None, prompts: dict[str, int], room: int
) -> PageTrial:
    """Its prompt is added to `prompts`, which holds each distinct one with its place."""
    instance = files.read(f"{trial.dir}/task-instance.json", TaskInstance)
    values = instance.vars if instance else {}
    prompt = (instance.prompt if instance else None) or ""
    return PageTrial(
        spec=printable(trial.spec),
        case=printable(trial.case),
        agent=printable(trial.entrant),
        tags=[printable(tag) for tag in trial.tags or []],
        id=trial.id,
        run=trial.run,
        repeat=trial.repeat,
        status=trial.status,
        seconds=trial.seconds,
        phases=trial.phases,
        score=None if trial.score is None else points(trial.score),
        verdict=explanation(trial, pass_at),
        prompt=prompts.setdefault(prompt, len(prompts)),
        usage=[f"{role} model: {spending(usage)}" for role, usage in trial.usage.items()],
        values=fit((Line("value", name, as_text(it)) for name, it in values.items()), room // 8),
        checks=fit(troubles(trial, files), room // 3) + fit(passed_checks(trial), room // 8),
        steps=fit(_steps(trial, files), room // 2),
        diff=fit(_diff(trial, files), room // 4),
    )


def _lost(trial: MergedTrial, files: RunFiles, name: str) -> Iterator[Line]:
    """Why a file that could not be read is not shown. Nothing if it was never written."""
    if not files.has(trial.dir):
        yield note("The folder of this trial is missing from the run.")
    elif files.has(f"{trial.dir}/{name}") or trial.status in ("pass", "fail"):
        yield note(f"{name}, or a file that it needs, is missing or damaged.")


def _diff(trial: MergedTrial, files: RunFiles) -> Iterator[Line]:
    readings = None
    with suppress(ValueError):
        readings = read_readings(files.read, trial.dir)
    if readings is None:
        return _lost(trial, files, "environment-state.json")
    return state_diff(readings)


def _steps(trial: MergedTrial, files: RunFiles) -> Iterator[Line]:
    trajectory = files.read(f"{trial.dir}/trajectory.json", Trajectory)
    transcript = None
    with suppress(ValueError):
        transcript = to_transcript(trajectory) if trajectory else None
    if transcript is None:
        yield from _lost(trial, files, "trajectory.json")
        return
    for entry in transcript.entries:
        yield from _entry(entry)


def _entry(entry: Entry) -> Iterator[Line]:
    speaker = entry.thread or entry.source
    if entry.reasoning:
        yield Line("thought", f"{speaker} thinks", entry.reasoning)
    if entry.refusal:
        yield Line("broke", f"{speaker} refuses", entry.refusal)
    if entry.message:
        yield Line("said", speaker, entry.message)
    for call in entry.calls:
        yield from _call(call)


def _call(call: Call) -> Iterator[Line]:
    yield Line("call", call.tool, "")
    for path, text in arguments(call.args):
        yield Line("argument", path, text)
    output = call.text or "(no output)"
    yield Line("result", "result", output) if call.ok else Line("broke", "failed", output)
    for image in call.images:
        yield Line("result", "image", image.path)

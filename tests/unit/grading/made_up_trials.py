"""Trials and runs, spelled with one letter for each trial's status."""

import json
from pathlib import Path

from vercel_eval.analysis.comparison import Side
from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.results import build_result
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.run_files import TaskFile
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.results import SpecEntry
from vercel_eval.records.types.trials import CheckResult, MetricResult, TrialResult

STATUS = {"p": "pass", "f": "fail", "e": "error", "i": "interrupted"}


def check_result(score=1, weight=1, *, name="it", phase="grade"):
    return CheckResult(
        name=name,
        kind="response",
        phase=phase,
        passed=score == 1,
        score=score,
        weight=weight,
        detail="the detail",
    )


def metric_result(value, name="size", *, better="lower", scale="number", **fields):
    """A `value` of None was not measured."""
    fields |= {"kind": "command", "phase": "verify", "passed": True, "weight": 0, "detail": ""}
    return MetricResult(
        name=name,
        score=value or 0,
        better=better,
        scale=scale,
        measured=value is not None,
        **fields,
    )


def measured(cases, agent="a", spec="s", **metric):
    """Passing trials with one metric. `cases` has a list of values for each case."""
    return [
        trial("p", str(case), 1, spec, agent, metric_results=[metric_result(value, **metric)])
        for case, values in enumerate(cases)
        for value in values
    ]


def trial(letter, case="0", repeat=1, spec="s", agent="a", **fields):
    return TrialResult(
        id=f"{case}.{repeat}",
        spec=spec,
        case=case,
        agent=agent,
        repeat=repeat,
        dir="trials/it",
        status=STATUS[letter],
        **fields,
    )


def trials(cases, **fields):
    """`pf e` is a case with a pass and a fail, and one with an error. `-` is a case not run."""
    found = []
    for case, letters in enumerate(cases.split()):
        for repeat, letter in enumerate(letters.strip("-"), 1):
            found.append(trial(letter, str(case), repeat, **fields))
    return found


def run(members, name="run", status="pass", specs=()):
    start = RunStart(run=name, backend={}, specs=list(specs))
    return build_result(start, Path(name), status, members)


def side(*runs):
    return Side(runs, [each for result in runs for each in result.trials])


def gate(before, after, *conditions):
    """Each side is a run, or a list of trials."""
    runs = [run(each) if isinstance(each, list) else each for each in (before, after)]
    return evaluate_gate(*map(side, runs), conditions)


def store(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(to_json(record)))


def stored_run(
    folder, members=(), *, specs=None, agents=None, form=2, flags=None, unchanged=(), **start
):
    """A run whose folder says how it was set up. `specs` gives the keys of each, by its name."""
    specs = {"s": {}} if specs is None else specs
    status = start.pop("status", "pass")
    started = RunStart(
        run=folder.name,
        specs=[SpecEntry(name=name, digest=json.dumps(keys)) for name, keys in specs.items()],
        invocation=Invocation(flags=Flags(**flags or {}), unchanged=list(unchanged)),
        **{"backend": {}} | start,
    )
    tasks = [{"name": name, **keys} for name, keys in specs.items()]
    store(folder / "events.jsonl", started)
    store(folder / "task.json", TaskFile(form=form, tasks=tasks))
    store(folder / "agents.json", agents or {})
    return build_result(started, folder, status, members)

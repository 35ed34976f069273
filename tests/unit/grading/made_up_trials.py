"""Trials and runs, spelled with one letter for each trial's status."""

from pathlib import Path

from vercel_eval.analysis.results import build_result
from vercel_eval.records.events import RunStart
from vercel_eval.records.trials import CheckResult, TrialResult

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

"""`check`: plays each task in several ways, to learn whether its checks can tell them apart."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import anyio

from vercel_eval.engine.context import Options
from vercel_eval.engine.run import execute
from vercel_eval.errors import Fault, Location, Refusal, first_cause
from vercel_eval.records.folder import Observer
from vercel_eval.records.results import Record, worst
from vercel_eval.records.transcript import Transcript
from vercel_eval.review.findings import Finding, Played, is_guard, is_read_only, never_failed, of_case, of_graders
from vercel_eval.review.variants import Plan, Variant, damaged, reciting, references
from vercel_eval.spec.model import Case, Check, Spec
from vercel_eval.text import plural, suggest

MAX_CASES = 20  # get the plan, `nop` and the recital
MAX_THOROUGH = 3  # of those, get the second run and the damaged plans too
MAX_DAMAGED = 12  # for each case
_PROBE = "(unchanged) "


@dataclass
class _Subject:
    spec: Spec
    cases: list[tuple[Case, Plan]]
    notes: list[str]
    pending: list[tuple[Case, Variant]] = field(default_factory=list)
    rows: list[Played] = field(default_factory=list)

    def of(self, case: Case) -> list[Played]:
        return [row for row in self.rows if row.case == case.id]


def _subject(spec: Spec, wanted: Sequence[str]) -> _Subject:
    chosen = [case for case in spec.cases if not wanted or case.id in wanted]
    cases = [(case, plan) for case in chosen if (plan := spec.plan_of(case)) is not None]
    if chosen and not cases:
        raise Refusal(f"{spec.path} has no `agent.plan`: `check` needs a reference solution to compare with")
    notes = []
    if len(cases) < len(chosen):
        notes.append(f"left out {plural(len(chosen) - len(cases), 'case')} without a plan")
    if len(cases) > MAX_CASES:
        notes.append(f"left out the last {len(cases) - MAX_CASES} of {len(cases)} cases; choose others with --case")
    if len(cases) > MAX_THOROUGH:
        notes.append(f"only the first {MAX_THOROUGH} cases got a second run and damaged plans; choose with --case")
    if any(sandbox.persist for sandbox in spec.sandboxes.values()):
        notes.append("`persist` was ignored: every variant started afresh, and nothing was saved")
    return _Subject(spec, cases[:MAX_CASES], notes)


def _staged(subject: _Subject) -> Spec:
    """With a case for each variant, and a weightless check for each state that shows whether it changed."""
    spec = subject.spec
    probes = [
        Check(
            at=state.at,
            name=_PROBE + name,
            weight=0,
            kind="state",
            options={"of": name, "path": "$", "unchanged": True},
        )
        for name, state in spec.state.items()
    ]
    return replace(
        spec,
        cases=tuple(
            replace(case, id=f"{index}-{variant.kind}", plan=variant.plan)
            for index, (case, variant) in enumerate(subject.pending)
        ),
        sandboxes={name: replace(sandbox, persist=None) for name, sandbox in spec.sandboxes.items()},
        checks=(*spec.checks, *probes),
        pass_at=0,  # so that `verify` is reached whatever the score; `_played` applies the real one
        artifacts=(),
    )


def _played(spec: Spec, case: Case, variant: Variant, trial: Record, folder: Path) -> Played:
    checks = {check["name"]: check for check in trial["checks"]}
    changed = frozenset(name for name in spec.state if not checks.pop(_PROBE + name, {"passed": True})["passed"])
    status, failure = trial["status"], trial["failure"] or {}
    why, at = failure.get("message", ""), failure.get("at")
    if status != "error" and trial["score"] is not None and trial["score"] < spec.pass_at:
        short = next(check for check in checks.values() if check["score"] < 1 and check["weight"])
        status, why, at = "fail", f"check `{short['name']}` failed: {short['detail']}", short["at"]
    why = "; ".join(each.partition("\n")[0] for each in (why and trial["agent_ended"], why) if each)
    answers = []
    if variant.kind == "plan" and status == "pass":
        answers = Transcript.from_atif(json.loads((folder / trial["dir"] / "trajectory.json").read_bytes())).responses
    return Played(case.id, variant, status, trial["score"], checks, changed, answers, why, at and Location(**at))


async def _round(
    subjects: Sequence[_Subject], options: Options, observer: Observer, interrupt: anyio.CancelScope, kept: list[str]
) -> bool:
    """Plays what is pending. Returns whether it got to the end."""
    if not (busy := [subject for subject in subjects if subject.pending]):
        return True
    result = await execute([_staged(subject) for subject in busy], options, observer, interrupt)
    if result["problem"]:
        raise Fault(f"{result['problem']} (the records are in {result['dir']})")
    finished: bool = result["status"] != "interrupted"
    folder = Path(result["dir"])
    rows = []
    for subject in busy if finished else ():
        trials = [trial for trial in result["trials"] if trial["spec"] == subject.spec.name]
        played = [
            _played(subject.spec, *job, trial, folder) for job, trial in zip(subject.pending, trials, strict=True)
        ]
        subject.rows += played
        subject.pending = []
        rows += played
    # Variants are meant to fail, so their records would only clutter `runs`, unless there is something to debug.
    if any(row.status == "error" or (row.status == "fail" and row.variant.kind in ("plan", "again")) for row in rows):
        kept.append(str(folder))
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return finished


def _follow_up(subject: _Subject) -> None:
    for index, (case, plan) in enumerate(subject.cases):
        if (reference := subject.of(case)[0]).status != "pass":
            continue
        variants, more = damaged(plan, MAX_DAMAGED) if index < MAX_THOROUGH else ([], 0)
        subject.pending += [(case, variant) for variant in (*reciting(plan, reference.answers), *variants)]
        if more:
            subject.notes.append(f"left out {more} of {more + len(variants)} damaged plans of case `{case.id}`")


def _report(subject: _Subject) -> Record:
    spec = subject.spec
    findings: list[Finding] = []
    cases = []
    for case, _ in subject.cases:
        rows = sorted(subject.of(case), key=lambda row: row.variant.kind not in ("plan", "again"))
        findings += [replace(finding, case=case.id) for finding in of_case(spec, rows)]
        variants = [
            {"kind": row.variant.kind, "label": row.variant.label, "status": row.status, "score": row.score}
            | {
                "checks": {
                    name: {key: each[key] for key in ("passed", "score", "detail")} for name, each in row.checks.items()
                }
            }
            for row in rows
        ]
        cases.append({"id": case.id, "read_only": is_read_only(rows), "variants": variants})
    if all(finding.level == "warning" for finding in findings):  # else the cause is known, or variants are missing
        findings += never_failed(spec, subject.rows)
    findings += of_graders(spec)
    levels = {finding.level for finding in findings}
    return {
        "name": spec.name,
        "path": str(spec.path),
        "status": "error" if "error" in levels else "fail" if "fault" in levels else "pass",
        "checks": [{"name": check.name, "guard": is_guard(check)} for check in (*spec.checks, *spec.verify)],
        "cases": cases,
        "findings": [asdict(finding) | {"at": str(finding.at)} for finding in findings],
        "notes": subject.notes,
    }


async def prove(specs: Sequence[Spec], options: Options, observer: Observer, interrupt: anyio.CancelScope) -> Record:
    known = {case.id for spec in specs for case in spec.cases}
    for id in set(options.cases) - known:
        raise Refusal(f"--case {id}: there is no such case; {suggest(id, known)}")
    subjects = [subject for spec in specs if (subject := _subject(spec, options.cases)).cases]
    options = replace(options, agents=("plan",), cases=(), keep="never", trials=1)
    for subject in subjects:
        for index, (case, plan) in enumerate(subject.cases):
            subject.pending += [
                (case, each) for each in references(plan) if index < MAX_THOROUGH or each.kind != "again"
            ]
    kept: list[str] = []
    scopes = [anyio.CancelScope(), anyio.CancelScope()]  # one can be entered only once

    async def relay() -> None:
        with interrupt:
            await anyio.sleep_forever()
        for scope in scopes:
            scope.cancel()

    # The recital needs the plan's answers, hence two rounds.
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(relay)
            if finished := await _round(subjects, options, observer, scopes[0], kept):
                for subject in subjects:
                    _follow_up(subject)
                finished = await _round(subjects, options, observer, scopes[1], kept)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise first_cause(errors) from None
    if not finished:
        return {"status": "interrupted", "specs": [], "records": kept}
    reports = [_report(subject) for subject in subjects]
    return {"status": worst([report["status"] for report in reports]), "specs": reports, "records": kept}

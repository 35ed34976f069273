"""Writes a diff as JSON. Unlike the other formats, JSON lists every change."""

import json
from collections.abc import Sequence
from typing import TypedDict

from vercel_eval.diff.changes import Change, SpecDiff, SpecStatus
from vercel_eval.diff.output.layout import ALERTS, count_effects
from vercel_eval.spec.keys.edits import Effect


class _ChangeJson(TypedDict):
    phase: str
    subject: str
    what: str
    effect: Effect
    why: str
    details: tuple[str, ...]
    comparable: bool
    at: str | None  # file:line:column
    cases: tuple[str, ...]  # empty if the change affects every case


class _SpecJson(TypedDict):
    status: SpecStatus
    old: str | None
    new: str | None
    changes: list[_ChangeJson]
    comparable: bool


def as_json(diffs: Sequence[SpecDiff]) -> str:
    counts = count_effects(diffs)
    summary = {effect: counts[effect] for effect in ALERTS}
    specs = [_spec_json(diff) for diff in diffs]
    return json.dumps({"summary": summary, "specs": specs}, indent=2) + "\n"


def _spec_json(diff: SpecDiff) -> _SpecJson:
    return _SpecJson(
        status=diff.status,
        old=diff.old,
        new=diff.new,
        changes=[_change_json(change) for change in diff.changes],
        comparable=diff.comparable,
    )


def _change_json(change: Change) -> _ChangeJson:
    return _ChangeJson(
        phase=change.phase,
        subject=change.subject,
        what=change.what,
        effect=change.effect,
        why=change.why,
        details=change.details,
        comparable=change.comparable,
        at=str(change.at) if change.at else None,
        cases=change.cases,
    )

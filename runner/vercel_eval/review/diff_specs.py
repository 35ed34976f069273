"""What changed between two versions of one spec, in the order of the phases."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vercel_eval.engine.deadlines import deadlines
from vercel_eval.review.changes import (
    ABSENT,
    CHANGED,
    COSTLIER,
    WEAKENED,
    WIDENED,
    Change,
    Verdict,
    Where,
    Withheld,
    amount,
    describe,
    differences,
    key,
    parts,
    show,
)
from vercel_eval.review.diff_access import classify, exposure, expressions
from vercel_eval.review.diff_scoring import scoring_changes
from vercel_eval.spec.model import PHASES, Spec

_ORDER = ("spec", "cases", *PHASES)
_PHASE_OF = {
    "images": "build",
    "sandboxes": "deploy",
    "seed": "seed",
    "prompt": "run",
    "agent": "run",
    "state": "grade",
    "artifacts": "cleanup",
}
_COMPARED_APART = ("vars", "cases", "pass_at", "checks", "verify")


def _rest(spec: Spec, other: Spec) -> dict[str, Any]:
    """Every field that no other function compares, so that a new one is never passed over."""
    found = {name: value for name, value in (parts(spec) or {}).items() if name not in _COMPARED_APART}
    limits = deadlines(spec)  # with the defaults, which a spec may spell out
    found["timeouts"] = {phase: amount(limits[phase]) for phase in sorted({*spec.timeouts, *other.timeouts})}
    found["artifacts"] = sorted({f"{sandbox}:{path}" for sandbox, path in spec.artifacts})
    found["images"] = {
        name: replace(image, pip=tuple(sorted(image.pip)), npm=tuple(sorted(image.npm)))
        for name, image in spec.images.items()
    }
    return found


def _leaves_results_comparable(where: Where) -> bool:
    labels = where[0] == "sandboxes" and where[2:3] == ("tags",)
    return labels or where[0] in ("description", "trials", "artifacts") or where[:2] == ("agent", "plan")


def _var(name: str, spec: Spec) -> Verdict:
    def uses(part: Any) -> bool:
        word = re.escape(name)
        return bool(re.search(rf"(?<![\w.]){word}\b", expressions(part)) or re.search(rf"\b_\W+{word}\b", key(part)))

    users = [
        show(check.name)
        for check in (*spec.checks, *spec.verify)
        if uses([check.options, spec.state.get(check.options.get("of", ""))])
    ]
    return CHANGED, f"this changes the scoring: it is used by check {', '.join(users)}" if users else ""


def _case_changes(old: Spec, new: Spec) -> Iterator[Change]:
    verdicts: dict[str, Verdict] = {}

    def changed(subject: str, name: str, was: Any, now: Any) -> Change:
        if name not in verdicts:
            verdicts[name] = _var(name, new)
        what, details = describe(was, now)
        return Change("cases", subject, what, *verdicts[name], details)

    for where, was, now in differences(old.vars, new.vars):
        yield changed(f"var {'.'.join(where)}", where[0], was, now)
    before, after = ({case.id: case for case in spec.cases} for spec in (old, new))
    for id in {**before, **after}:
        subject = f"case {show(id)}"
        if id not in after:
            yield Change("cases", subject, "removed", WEAKENED, "it is no longer tested")
        elif id not in before:
            details = describe(ABSENT, after[id].vars)[1]
            yield Change("cases", subject, "added", COSTLIER, "more trials run", details)
        else:
            for where, was, now in differences(before[id], after[id]):
                if where[0] != "vars":
                    what, details = describe(was, now)
                    verdict = exposure(was, now) or (CHANGED, "")
                    yield Change("run", f"{subject} {'.'.join(where)}", what, *verdict, details, where[0] == "plan")
                elif any(  # a default that a case only inherits has been reported already
                    key(case.vars.get(where[1], ABSENT)) != key(spec.vars.get(where[1], ABSENT))
                    for case, spec in ((before[id], old), (after[id], new))
                ):
                    yield changed(f"{subject} {'.'.join(where[1:])}", where[1], was, now)


def _check_access(old: Spec, new: Spec) -> Iterator[Change]:
    before = {check.name: check for check in (*old.checks, *old.verify)}
    for phase, checks in (("grade", new.checks), ("verify", new.verify)):
        for check in checks:
            was, subject = before.get(check.name), f"check {show(check.name)}"
            if verdict := exposure(was, check):
                yield Change(phase, subject, "has new access", *verdict)
            if check.kind == "custom" and (not was or was.options.get("use") != check.options["use"]):
                yield Change(phase, subject, f"uses {show(check.options['use'])}", WIDENED, "it runs on the host")
            if check.kind == "judge" and (not was or was.kind != "judge"):
                yield Change(phase, subject, "has a judge", COSTLIER, "a model is now called")


def _size(name: str, value: float | None) -> str:
    if value is None:
        return "unset"
    if name == "cpu":
        return f"{value:g}"
    return f"{value / 2**30:g}GB" if value >= 2**30 else f"{value / 2**20:g}MB"


def compare(old: Spec, new: Spec) -> list[Change]:
    changes = list(_case_changes(old, new))
    if any(isinstance(case.id, Withheld) for spec in (old, new) for case in spec.cases):
        what = describe(Withheld(), Withheld())[0]
        changes = [Change("cases", "cases", what, effect) for effect in sorted({each.effect for each in changes})]
    for where, was, now in differences(_rest(old, new), _rest(new, old)):
        phase = where[1] if where[0] == "timeouts" and where[1] in PHASES else _PHASE_OF.get(where[0], "spec")
        what, details = describe(was, now)
        match where:
            case ["sandboxes" | "images", _, "size" | "builder", measure]:
                what = f"{_size(measure, was)} → {_size(measure, now)}"
        verdict = classify(where, was, now)
        if where[0] == "agent" and where[1] in ("model", "user") and where[-1] in ("base_url", "id"):
            # The provider says whose key it is, and the address where it goes.
            verdict = exposure(getattr(old.agent, where[1]), getattr(new.agent, where[1])) or verdict
        subject = ".".join(name for name in where if name != "size" or where[-1] == name)
        changes.append(Change(phase, subject, what, *verdict, details, _leaves_results_comparable(where)))
    changes += [*scoring_changes(old, new), *_check_access(old, new)]
    return sorted(changes, key=lambda change: _ORDER.index(change.phase))

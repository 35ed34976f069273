"""Compares all of a spec but its cases and its scoring.

It takes whatever fields the spec has, so that one which is added to the model is never passed over.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from vercel_eval.diff.access import assess_access
from vercel_eval.diff.changes import UNASSESSED, Change
from vercel_eval.diff.cost import assess_cost
from vercel_eval.diff.describe import describe
from vercel_eval.diff.exposure import exposure
from vercel_eval.diff.places import place_of, seed_edits
from vercel_eval.diff.values import Difference, KeyPath, differences
from vercel_eval.errors import Location
from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import PHASES, Spec
from vercel_eval.spec.parts import all_fields, amount

_COMPARED_ELSEWHERE = ("vars", "cases", "pass_at", "checks", "verify")
_SHOWN_FIRST = ("name", "description", "trials")
_PHASE_OF = {
    "images": "build",
    "sandboxes": "deploy",
    "servers": "deploy",
    "seed": "seed",
    "prompt": "run",
    "agent": "run",
    "agents": "run",
    "state": "grade",
    "artifacts": "cleanup",
    "teardown": "cleanup",
}
_MEGABYTE = 2**20
_GIGABYTE = 2**30


def setting_changes(old: Spec, new: Spec) -> Iterator[Change]:
    timed_phases = sorted({*old.timeouts, *new.timeouts})
    for difference in differences(_settings(old, timed_phases), _settings(new, timed_phases)):
        if difference.where == ("seed",):
            for edit, at in seed_edits(old, new):
                # What the whole seed has gained counts, not what has moved from file to file.
                yield _change(edit, _assess(difference, old, new), at)
        else:
            place = place_of(difference.where, old, new)
            yield _change(difference, _assess(difference, old, new), place)


def _change(difference: Difference, assessment: Assessment, at: Location | None) -> Change:
    what, details = describe(difference.old, difference.new)
    match difference.where:
        case ["sandboxes" | "images", _, "size" | "builder", measure]:
            what = f"{_size(measure, difference.old)} → {_size(measure, difference.new)}"
    return Change(
        _phase(difference.where),
        _subject(difference.where),
        what,
        assessment,
        details,
        comparable=_leaves_results_comparable(difference.where),
        at=at,
    )


def _settings(spec: Spec, timed_phases: list[str]) -> Mapping[str, object]:
    """The spec's fields, without the order and the spellings that mean nothing."""
    fields = all_fields(spec)
    names = [name for name in (*_SHOWN_FIRST, *fields) if name not in _COMPARED_ELSEWHERE]
    found = {name: fields[name] for name in names}
    found["agents"] = spec.agents
    limits = deadlines(spec)  # with the defaults, since spelling one out changes nothing
    found["timeouts"] = {phase: amount(limits[phase]) for phase in timed_phases}
    found["artifacts"] = sorted({f"{each.sandbox}:{each.path}" for each in spec.artifacts})
    found["images"] = {
        name: replace(image, pip=tuple(sorted(image.pip)), npm=tuple(sorted(image.npm)))
        for name, image in spec.images.items()
    }
    return found


def _assess(difference: Difference, old: Spec, new: Spec) -> Assessment:
    return (
        _exposure_of_key(difference.where, old, new)
        or exposure(difference.old, difference.new)
        or assess_access(difference)
        or assess_cost(difference)
        or _assess_block(difference)
        or UNASSESSED
    )


def _assess_block(difference: Difference) -> Assessment | None:
    if difference.where == ("blocked",) and not difference.new:
        return Assessment(Effect.CHANGED, "the spec can be run now")
    return None


def _exposure_of_key(where: KeyPath, old: Spec, new: Spec) -> Assessment | None:
    """A model's id, address and key together say what goes where, so all are looked at."""
    match where:
        case ["agent", "model", *_, "id" | "base_url" | "key"]:
            return exposure(old.agent.model, new.agent.model)
        case ["agent", "command", "model", *_, "id" | "base_url" | "key"]:
            return exposure(old.agent.command, new.agent.command)
        case ["agents", name, *_, "id" | "base_url" | "key"]:
            return exposure(old.agents.get(name), new.agents.get(name))
        case ["agent", "user", *_, "id" | "base_url" | "key"]:
            return exposure(old.agent.user, new.agent.user)
    return None


def _phase(where: KeyPath) -> str:
    if where[0] == "timeouts" and where[1] in PHASES:
        return where[1]
    return _PHASE_OF.get(where[0], "spec")


def _subject(where: KeyPath) -> str:
    """The key as a spec writes it, where `cpu` and its like have no `size` above them."""
    if where[-1] == "size":
        return ".".join(where)
    return ".".join(name for name in where if name != "size")


def _size(measure: str, value: float | None) -> str:
    if value is None:
        return "unset"
    if measure == "cpu":
        return f"{value:g}"
    if value >= _GIGABYTE:
        return f"{value / _GIGABYTE:g}GB"
    return f"{value / _MEGABYTE:g}MB"


def _leaves_results_comparable(where: KeyPath) -> bool:
    match where:
        case ["description" | "trials" | "jobs" | "blocked" | "artifacts" | "tags", *_]:
            return True
        case ["sandboxes", _, "tags", *_] | ["agent", "plan", *_] | ["state", _, "store"]:
            return True
        case ["agents", _] | ["agents", _, "description"]:  # the other agents' results stand
            return True
    return False

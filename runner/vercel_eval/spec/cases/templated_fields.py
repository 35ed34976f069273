"""The places in which a case's vars are filled in while the spec loads, and not in the trial."""

from collections.abc import Mapping
from enum import Enum, auto

from vercel_eval.spec.yaml.document import DocumentPath

ANY = "*"  # stands for every key of a mapping, and for every item of a list


class FilledAs(Enum):
    """What a place holds. That goes for all the text at it and below it."""

    TEXT = auto()
    TEXTS = auto()  # a list, to which one expression may add several items
    VALUE = auto()  # a number, or whatever else the schema takes
    HOST_PATH = auto()
    SANDBOX_PATH = auto()
    SANDBOX_PATHS = auto()  # a list, as `TEXTS` is
    FILES = auto()  # host paths by sandbox path
    CONDITION = auto()


TemplatedFields = FilledAs | Mapping[str, "TemplatedFields"]

_STEP: TemplatedFields = {
    "when": FilledAs.CONDITION,
    "read": FilledAs.SANDBOX_PATH,
    "write": FilledAs.SANDBOX_PATH,
    "from": FilledAs.HOST_PATH,
    "timeout": FilledAs.VALUE,
}
_STEPS: TemplatedFields = {ANY: _STEP}
_LONE_STEP: TemplatedFields = {"read": FilledAs.SANDBOX_PATH, "timeout": FilledAs.VALUE}
_PROSE: TemplatedFields = {"from": FilledAs.HOST_PATH}
_IMAGE: TemplatedFields = {
    "base": FilledAs.VALUE,
    "dockerfile": FilledAs.HOST_PATH,
    "context": FilledAs.HOST_PATH,
    "copy": FilledAs.FILES,
    "apt": FilledAs.TEXTS,
    "pip": FilledAs.TEXTS,
    "npm": FilledAs.TEXTS,
}
_SANDBOX: TemplatedFields = {
    "image": FilledAs.TEXT,
    "workdir": FilledAs.SANDBOX_PATH,
    "persist": FilledAs.TEXT,
    "reset": _STEPS,
    "services": {ANY: {"timeout": FilledAs.VALUE, "ready": _LONE_STEP}},
}
_AGENT: TemplatedFields = {
    "plan": _STEPS,
    "install": {"copy": FilledAs.FILES},
    "timeout": FilledAs.VALUE,
    "model": FilledAs.VALUE,
    "command": {"model": FilledAs.VALUE},
    "system": _PROSE,
    "user": {"model": FilledAs.VALUE, "prompt": _PROSE},
}
_NAMED_AGENT: TemplatedFields = {
    "model": FilledAs.VALUE,
    "command": {"model": FilledAs.VALUE},
    "system": _PROSE,
    "install": {"copy": FilledAs.FILES},
}
_CHECK: TemplatedFields = {
    "when": FilledAs.CONDITION,
    "weight": FilledAs.VALUE,
    "state": {"changed_only": FilledAs.TEXTS, "ignore": FilledAs.TEXTS},
    "effort": dict.fromkeys(("steps", "tokens", "cost", "seconds"), FilledAs.VALUE),
    "command": {
        "timeout": FilledAs.VALUE,
        "files": FilledAs.FILES,
        "take": {ANY: FilledAs.SANDBOX_PATHS},
    },
    "judge": {"model": FilledAs.VALUE, "rubric": _PROSE, "timeout": FilledAs.VALUE},
}
_CHECKS: TemplatedFields = {ANY: _CHECK}

PLAN_FIELDS: TemplatedFields = {"plan": _STEPS}
SPEC_FIELDS: Mapping[str, TemplatedFields] = {
    "images": {ANY: _IMAGE},
    "sandboxes": {ANY: _SANDBOX},
    "seed": _STEPS,
    "teardown": _STEPS,
    "state": {ANY: _LONE_STEP},
    "prompt": _PROSE,
    "agent": _AGENT,
    "agents": {ANY: _NAMED_AGENT},
    "scoring": {"checks": _CHECKS},
    "verify": _CHECKS,
    "artifacts": FilledAs.SANDBOX_PATHS,
    "timeouts": FilledAs.VALUE,
    "cases": {ANY: PLAN_FIELDS},
}


def fields_below(slots: TemplatedFields | None, key: str | int) -> TemplatedFields | None:
    """The slots under `key` of a place that has `slots`."""
    if slots is None or isinstance(slots, FilledAs):
        return slots
    return slots.get(ANY) or slots.get(str(key))


def is_templated(where: DocumentPath, slots: TemplatedFields | None = SPEC_FIELDS) -> bool:
    for key in where:
        slots = fields_below(slots, key)
    return isinstance(slots, FilledAs)

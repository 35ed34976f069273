"""The places in which a case's vars are filled in while the spec loads, and not in the trial."""

from collections.abc import Mapping
from enum import Enum, auto

from vercel_eval.spec.document import Where

ANY = "*"  # stands for every key of a mapping, and for every item of a list


class Slot(Enum):
    """What a place holds. That goes for all the text at it and below it."""

    TEXT = auto()
    TEXTS = auto()  # a list, to which one expression may add several items
    VALUE = auto()  # a number, or whatever else the schema takes
    HOST_PATH = auto()
    SANDBOX_PATH = auto()
    SANDBOX_PATHS = auto()  # a list, as `TEXTS` is
    FILES = auto()  # host paths by sandbox path
    CONDITION = auto()


Slots = Slot | Mapping[str, "Slots"]

_STEP: Slots = {
    "when": Slot.CONDITION,
    "read": Slot.SANDBOX_PATH,
    "write": Slot.SANDBOX_PATH,
    "from": Slot.HOST_PATH,
    "timeout": Slot.VALUE,
}
_STEPS: Slots = {ANY: _STEP}
_LONE_STEP: Slots = {"read": Slot.SANDBOX_PATH, "timeout": Slot.VALUE}
_PROSE: Slots = {"from": Slot.HOST_PATH}
_IMAGE: Slots = {
    "base": Slot.VALUE,
    "dockerfile": Slot.HOST_PATH,
    "context": Slot.HOST_PATH,
    "copy": Slot.FILES,
    "apt": Slot.TEXTS,
    "pip": Slot.TEXTS,
    "npm": Slot.TEXTS,
}
_SANDBOX: Slots = {
    "image": Slot.TEXT,
    "workdir": Slot.SANDBOX_PATH,
    "persist": Slot.TEXT,
    "reset": _STEPS,
    "services": {ANY: {"timeout": Slot.VALUE, "ready": _LONE_STEP}},
}
_AGENT: Slots = {
    "plan": _STEPS,
    "install": {"copy": Slot.FILES},
    "timeout": Slot.VALUE,
    "model": Slot.VALUE,
    "command": {"model": Slot.VALUE},
    "system": _PROSE,
    "user": {"model": Slot.VALUE, "prompt": _PROSE},
}
_NAMED_AGENT: Slots = {
    "model": Slot.VALUE,
    "command": {"model": Slot.VALUE},
    "system": _PROSE,
    "install": {"copy": Slot.FILES},
}
_CHECK: Slots = {
    "when": Slot.CONDITION,
    "weight": Slot.VALUE,
    "state": {"changed_only": Slot.TEXTS, "ignore": Slot.TEXTS},
    "effort": dict.fromkeys(("steps", "tokens", "cost", "seconds"), Slot.VALUE),
    "command": {"timeout": Slot.VALUE, "files": Slot.FILES, "take": {ANY: Slot.SANDBOX_PATHS}},
    "judge": {"model": Slot.VALUE, "rubric": _PROSE, "timeout": Slot.VALUE},
}
_CHECKS: Slots = {ANY: _CHECK}

IN_A_PLAN: Slots = {"plan": _STEPS}
IN_A_SPEC: Mapping[str, Slots] = {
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
    "artifacts": Slot.SANDBOX_PATHS,
    "timeouts": Slot.VALUE,
    "cases": {ANY: IN_A_PLAN},
}


def below(slots: Slots | None, key: str | int) -> Slots | None:
    """The slots under `key` of a place that has `slots`."""
    if slots is None or isinstance(slots, Slot):
        return slots
    return slots.get(ANY) or slots.get(str(key))


def is_slot(where: Where, slots: Slots | None = IN_A_SPEC) -> bool:
    for key in where:
        slots = below(slots, key)
    return isinstance(slots, Slot)

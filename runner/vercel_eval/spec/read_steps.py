"""Reads the step language that `seed`, `agent.plan`, `state` and `ready` share."""

from collections.abc import Collection
from dataclasses import replace

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Content, Step
from vercel_eval.spec.templates.conditions import read_condition
from vercel_eval.spec.templates.names import TemplateNames

STEP_TIMEOUT = 120.0
# The kinds of step, each with the keys that no other kind may have.
_OWN_KEYS = {
    "call": ("args",),
    "run": ("env", "background", "user"),
    "write": ("text", "json", "from"),
    "read": (),
    "respond": (),
}
_SAVED_FIELDS = {
    "call": ("text", "data", "is_error"),
    "run": ("stdout", "stderr", "exit_code", "truncated"),
    "read": ("text",),
}
# For a step whose kind is in doubt, so that no use of its result is a second error.
_ANY_SAVED_FIELD = (*_SAVED_FIELDS["call"], *_SAVED_FIELDS["run"], *_SAVED_FIELDS["read"])


def read_steps(place: SpecValue, declared: Declarations) -> tuple[tuple[Step, ...], TemplateNames]:
    """The steps, and the names that are defined after them."""
    steps = []
    for each in place:
        if each["when"].value is False:
            continue
        step = _step(each, declared)
        steps.append(step)
        names = declared.names.saving(each["save"], _SAVED_FIELDS.get(step.kind, _ANY_SAVED_FIELD))
        declared = replace(declared, names=names)
    return tuple(steps), declared.names


def read_lone_step(place: SpecValue, declared: Declarations, kinds: Collection[str]) -> Step:
    """A step of `state` or `ready`, which is there for its result."""
    step = _step(place, declared)
    already_reported = step.kind in ("", "respond")
    if step.kind not in kinds and not already_reported:
        hint = f"use one of: {', '.join(kinds)}"
        place[step.kind].error(f"a `{step.kind}` step gives nothing to look at", hint)
    return step


def _step(place: SpecValue, declared: Declarations) -> Step:
    kind = place.kind("a step", _OWN_KEYS)
    if kind:
        _check_keys(place, kind, declared)
    when = read_condition(place["when"], declared.names)
    _check_templates(place, declared.names.under(when))
    return Step(
        at=place.at,
        kind=kind,
        target=place[kind].command() if kind == "run" else place[kind].value,
        sandbox=_sandbox(place, kind, declared),
        args=place["args"].get({}),
        env=place["env"].env(),
        content=_content(place) if kind == "write" else None,
        background=place["background"].get(False),
        timeout=place["timeout"].seconds() or _default_timeout(place, declared),
        save=place["save"].value,
        may_fail=place["may_fail"].get(False),
        when=when,
        user=place["user"].text(),
        before_turn=_turn(place, declared),
    )


def _turn(place: SpecValue, declared: Declarations) -> int | None:
    turn = place["before_turn"]
    if turn.value is None:
        return None
    if not declared.in_seed:
        turn.error("only a step of `seed` can wait for a turn")
    if turn.value == 1:
        return None
    if "save" in place:
        place["save"].error("a step that waits for a turn cannot save its result")
    return int(turn.value)


def _check_keys(place: SpecValue, kind: str, declared: Declarations) -> None:
    for other, keys in _OWN_KEYS.items():
        for key in keys:
            if other != kind and key in place:
                place[key].error(f"`{key}` belongs to a `{other}` step, not to a `{kind}` step")
    target = place[kind]
    if "save" in place and kind not in _SAVED_FIELDS:
        place["save"].error(f"a `{kind}` step has nothing to save")
    if kind == "respond" and not declared.in_plan:
        target.error("only a plan can `respond`")
    if "user" in place and declared.in_plan:
        place["user"].error("a plan has the agent's rights", "set `agent.run_as`")
    if kind == "call":
        target.refers("MCP service", declared.servers, target.value.partition(".")[0])
    if kind in ("read", "write") and str(target.value).startswith("~/"):
        hint = "a `run` step can reach $HOME"
        target.warn("`~` is not expanded here, so this is a folder named `~`", hint)


def _check_templates(place: SpecValue, names: TemplateNames) -> None:
    for key in ("args", "env", "text", "json", "respond"):
        names.rendered(place[key])
    for key in ("call", "read", "write", "from"):
        names.literal(place[key])
    names.command(place["run"])


def _sandbox(place: SpecValue, kind: str, declared: Declarations) -> str:
    if kind in ("run", "write", "read"):
        return declared.sandbox(place)
    if "sandbox" in place:
        declared.sandbox(place)  # it has no effect here, but a wrong name is still a mistake
    return ""


def _content(place: SpecValue) -> Content | None:
    form = place.kind("a `write` step", _OWN_KEYS["write"])
    if not form:
        return None
    return Content(form, place[form].source() if form == "from" else place[form].value)


def _default_timeout(place: SpecValue, declared: Declarations) -> float | None:
    """None for a step of a plan, which has the agent's own limit, and for a background step."""
    if declared.in_plan or place["background"].value:
        return None
    return STEP_TIMEOUT

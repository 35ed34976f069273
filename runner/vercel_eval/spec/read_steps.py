"""Reads the step language that `seed`, `agent.plan`, `state` and `ready` share."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from vercel_eval.spec.field import Field
from vercel_eval.spec.model import Step
from vercel_eval.spec.names import Names

STEP_TIMEOUT = 120.0
_OWN_KEYS = {
    "call": ("args",),
    "run": ("env", "background"),
    "write": ("text", "json", "from"),
    "read": (),
    "respond": (),
}
_SAVED_FIELDS = {
    "call": ("text", "data", "is_error"),
    "run": ("stdout", "stderr", "exit_code", "truncated"),
    "read": ("text",),
}


@dataclass(frozen=True)
class Setting:
    """What the steps and checks in one part of a spec can refer to."""

    names: Names
    sandboxes: Collection[str]
    servers: Collection[str]
    fixed_sandbox: str | None = None
    in_plan: bool = False

    def sandbox(self, owner: Field) -> str:
        place = owner["sandbox"]
        if place.value is not None:
            if place.refers("sandbox", self.sandboxes) and self.fixed_sandbox not in (None, "", place.value):
                place.error(f"this step can run only in `{self.fixed_sandbox}`", "remove `sandbox`")
            return str(place.value)
        if self.fixed_sandbox is not None:
            return self.fixed_sandbox
        if len(self.sandboxes) > 1:
            owner.lacks("`sandbox` is missing, and there are several", "choose from: " + ", ".join(self.sandboxes))
        return next(iter(self.sandboxes))


def read_step(place: Field, setting: Setting) -> Step:
    kind = place.kind("a step", _OWN_KEYS)
    names = setting.names
    for other, keys in _OWN_KEYS.items():
        for key in keys:
            if kind and other != kind and key in place:
                place[key].error(f"`{key}` belongs to a `{other}` step, not to a `{kind}` step")
    if kind == "respond" and not setting.in_plan:
        place[kind].error("only a plan can `respond`")
    if kind and "save" in place and kind not in _SAVED_FIELDS:
        place["save"].error(f"a `{kind}` step has nothing to save")
    if kind == "call":
        place[kind].refers("MCP service", setting.servers, place[kind].value.partition(".")[0])
    for key in ("args", "env", "text", "json", "respond"):
        names.rendered(place[key])
    for key in ("call", "read", "write", "from"):
        names.literal(place[key])
    if kind in ("read", "write") and str(place[kind].value).startswith("~/"):
        place[kind].warn("`~` is not expanded here, so this is a folder named `~`", "a `run` step can reach $HOME")
    names.command(place["run"])
    content = None
    if kind == "write" and (form := place.kind("a `write` step", _OWN_KEYS[kind])):
        content = (form, place[form].source() if form == "from" else place[form].value)
    needs_sandbox = kind in ("run", "write", "read") or "sandbox" in place
    sandbox = setting.sandbox(place) if needs_sandbox else ""
    return Step(
        at=place.at,
        kind=kind,
        target=place[kind].command() if kind == "run" else place[kind].value,
        sandbox=sandbox if kind not in ("call", "respond") else "",
        args=place["args"].get({}),
        env=place["env"].env(),
        content=content,
        background=place["background"].get(False),
        # In a plan the agent's own limit is the default.
        timeout=place["timeout"].seconds() or (None if setting.in_plan or place["background"].value else STEP_TIMEOUT),
        save=place["save"].value,
        may_fail=place["may_fail"].get(False),
    )


def read_steps(place: Field, setting: Setting) -> tuple[tuple[Step, ...], Names]:
    """The steps, and the names that are defined after them."""
    steps = []
    for each in place:
        steps.append(read_step(each, setting))
        any_field = [name for fields in _SAVED_FIELDS.values() for name in fields]
        setting = replace(
            setting, names=setting.names.saving(each["save"], _SAVED_FIELDS.get(steps[-1].kind, any_field))
        )
    return tuple(steps), setting.names


def read_lone_step(place: Field, setting: Setting, kinds: Collection[str]) -> Step:
    """A step of `state` or `ready`, which is there for its result."""
    step = read_step(place, setting)
    if step.kind not in (*kinds, "", "respond"):
        place[step.kind].error(f"a `{step.kind}` step gives nothing to look at", f"use one of: {', '.join(kinds)}")
    return step

"""Steps, which `seed`, `teardown`, `agent.plan`, `reset`, `ready` and `state` share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import assess_amount_edit, assess_user_edit
from vercel_eval.spec.keys.key import (
    FilledAs,
    Key,
    Part,
    Templates,
    ValueType,
    inline_keys,
    spec_key,
)
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    ACCOUNT,
    BOOLEAN,
    COMMAND,
    CONDITION,
    DURATION,
    ENV,
    IDENTIFIER,
    JSON_MAPPING,
    JSON_VALUE,
    TEXT,
    TEXT_OR_EMPTY,
    TURN,
    list_of,
    named,
    object_of,
    one_of,
    text_matching,
)
from vercel_eval.spec.templates.names import TemplateNames

STEP_TIMEOUT = 120.0
_CONTENT_KEYS = ("text", "json", "from", "link", "folder")
_OCTAL = r"^(0o?)?[0-7]{3,4}$"
_WRITE_A_MODE = "Write three or four octal digits, such as 644 or 755."
_GLOB = text_matching(
    r"^(?!!?(/|$|(.*/)?\.\.(/|$)))", "Write a path within the folder of `from`.", maxLength=200
)
# The kinds of step, each with the keys that no other kind may have.
_OWN_KEYS = {
    "call": ("args",),
    "run": ("env", "background", "user"),
    "write": (*_CONTENT_KEYS, "exclude", "mode"),
    "remove": (),
    "read": (),
    "respond": (),
}
_SAVED_FIELDS = {
    "call": ("text", "data", "is_error"),
    "run": ("stdout", "stderr", "exit_code", "truncated"),
    "read": ("text",),
}
# For a step whose kind is unclear, so that a use of its result is not reported as a second error.
_ANY_SAVED_FIELD = (*_SAVED_FIELDS["call"], *_SAVED_FIELDS["run"], *_SAVED_FIELDS["read"])

# These keys become the fields `kind`, `target` and `content`.
_ACTIONS = {
    "call": Key(
        text_matching(r"^[^.\s]+(\.\S+)?$", "Write service.tool."),
        "Call an MCP tool, named as service.tool.",
        default=None,
        templates=Templates.LITERAL,
    ),
    "run": Key(
        COMMAND,
        "Run a command: a shell script, which is never rendered, or a list of words, each "
        "rendered. It ends when it exits, not when its pipes close.",
        default=None,
    ),
    "read": Key(
        TEXT,
        "Read this file, relative to the sandbox's workspace.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.SANDBOX_PATH,
    ),
    "write": Key(
        TEXT,
        "Write this path, relative to the sandbox's workspace, from text, json, from, link or "
        "folder.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.SANDBOX_PATH,
    ),
    "remove": Key(
        TEXT,
        "Remove this file, link or folder, relative to the sandbox's workspace, if it exists.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.SANDBOX_PATH,
    ),
    "text": Key(
        TEXT_OR_EMPTY, "The text to write. Rendered.", default=None, templates=Templates.RENDERED
    ),
    "json": Key(
        JSON_VALUE,
        "A value to write as JSON. Rendered.",
        default=None,
        templates=Templates.RENDERED,
    ),
    "from": Key(
        TEXT,
        "A host file or folder to write, relative to the spec's folder.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.HOST_PATH,
    ),
    "exclude": Key(
        list_of(_GLOB),
        "Globs of paths to leave out of the folder that `from` names. `!GLOB` keeps a path.",
        default=(),
        templates=Templates.LITERAL,
        filled=FilledAs.TEXTS,
    ),
    "link": Key(
        TEXT,
        "Write a symbolic link with this target.",
        default=None,
        templates=Templates.LITERAL,
        filled=FilledAs.TEXT,
    ),
    "folder": Key(one_of(True), "With true, make a folder.", default=None),
    "respond": Key(
        TEXT_OR_EMPTY, "The plan's answer. Rendered.", default=None, templates=Templates.RENDERED
    ),
}


class Content(NamedTuple):
    """What a `write` step writes."""

    form: str  # text, json, from, link or folder
    value: Any  # text, a JSON value, a `Source`, the link's target or True, in that order


def _read_mode(place: SpecValue, declared: Declarations) -> int | None:
    """The digits are octal as they are spelled, whichever number YAML makes of them."""
    digits = place.text() or ""
    if re.match(_OCTAL, digits):
        return int(digits, 8)
    place.error(f"{digits} is not valid for `mode`", _WRITE_A_MODE)
    return None


_MODE = text_matching(_OCTAL, _WRITE_A_MODE, type=["string", "integer"]).read_by(_read_mode)


@dataclass(frozen=True, kw_only=True)
class Step(Part):
    kind: str  # call, run, write, remove, read or respond
    target: Any  # the value of the key that names the kind: a `Command` for `run`, otherwise text
    # `sandbox` stays empty for `call` and `respond`.
    sandbox: str = spec_key(
        TEXT,
        "Where the step runs. May be left out where there is only one, and in a plan.",
        default="",
    )
    args: JsonObject = spec_key(
        JSON_MAPPING, "The call's arguments. Rendered.", default={}, templates=Templates.RENDERED
    )
    env: Mapping[str, str] = spec_key(
        ENV, "Variables for the command. Values are rendered.", default={}
    )
    content: Content | None
    mode: int | None = spec_key(
        _MODE,
        "The permissions of the file or folder, such as 644 or 755. With it, the step replaces "
        "whatever is at the path, and follows no link there.",
        default=None,
    )
    literal: bool = spec_key(
        BOOLEAN,
        "Take the step as it is written: only its `when` is rendered or filled in.",
        default=False,
    )
    background: bool = spec_key(BOOLEAN, "Go on without waiting for the command.", default=False)
    timeout: float | None = spec_key(
        DURATION,
        "The step's time limit. Default: 2m; in a plan, the agent's own limit; in `ready`, the "
        "service's.",
        default=None,
        filled=FilledAs.VALUE,
        on_edit=assess_amount_edit,
    )
    save: str | None = spec_key(
        IDENTIFIER,
        "Keep the result under this name for later templates: text, data and is_error of a call; "
        "stdout, stderr, exit_code and truncated of a run; text of a read.",
        default=None,
    )
    may_fail: bool = spec_key(BOOLEAN, "Go on if this step fails.", default=False)
    # After loading, only a condition that the trial decides is left.
    when: str | None = spec_key(
        CONDITION,
        "An expression such as {{ flag }}. If it is false or empty, the step is left out.",
        default=None,
        filled=FilledAs.CONDITION,
    )
    before_turn: int | None = spec_key(
        TURN,
        "In `seed`: hold the step back until this turn of the conversation is about to start.",
        default=None,
    )
    user: str | None = spec_key(
        ACCOUNT,
        "The user to run the command as. Not in a plan.",
        default=None,
        on_edit=assess_user_edit,
    )
    by: str = spec_key(
        one_of("agent", "user"),
        "In a plan: who makes the call. The user has the tools of `agent.user.tools`.",
        default="agent",
    )

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        return _ACTIONS

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        kind = place.kind("a step", _OWN_KEYS)
        if kind:
            _check_keys(place, kind, declared)
        when = CONDITION.read(place["when"], declared)
        declared = declared.under(when)
        if place["literal"].value:
            declared = replace(declared, names=replace(declared.names, is_literal=True))
        actions = {name: key.read(place, name, declared) for name, key in _ACTIONS.items()}
        return cls.from_keys(
            place,
            declared,
            kind=kind,
            target=actions.get(kind),
            sandbox=_sandbox(place, kind, declared),
            content=_content(place) if kind == "write" else None,
            when=when,
            before_turn=_turn(place, declared),
            timeout=_timeout(place, declared),
        )

    @property
    def server(self) -> str | None:
        """The MCP service that a `call` goes to."""
        if self.kind != "call":
            return None
        return str(self.target).partition(".")[0]

    @property
    def source(self) -> Source | None:
        """The host files that a `write` copies."""
        if self.content and isinstance(self.content.value, Source):
            return self.content.value
        return None

    @property
    def replaces(self) -> bool:
        """Whether a `write` says in full what is to be at its path, whatever is there now."""
        is_link_or_folder = self.content is not None and self.content.form in ("link", "folder")
        return is_link_or_folder or self.mode is not None


Plan = tuple[Step, ...]


def read_steps(place: SpecValue, declared: Declarations) -> tuple[Plan, TemplateNames]:
    """The steps, and the names that templates can use after them."""
    steps = []
    for each in place:
        if each["when"].value is False:
            continue
        step = Step.read(each, declared)
        steps.append(step)
        names = declared.names.with_saved(
            each["save"], _SAVED_FIELDS.get(step.kind, _ANY_SAVED_FIELD)
        )
        declared = replace(declared, names=names)
    return tuple(steps), declared.names


_STEP = named(
    "step",
    object_of(Step),
    "One step. One of call, run, write, remove, read and respond names its kind.",
)


def step_list(**schema: Any) -> ValueType:
    steps = list_of(_STEP, **schema)
    return steps.read_by(lambda place, declared: read_steps(place, declared)[0])


# The step of a `state` or of `ready`, which is there for its result.
LONE_STEP = object_of(Step, only=("call", "args", "run", "env", "read", "sandbox", "timeout"))


@dataclass(frozen=True, kw_only=True)
class State(Part):
    """An entry of `state`: a step whose text the runner reads before and after the agent."""

    name: str
    step: Step = inline_keys(LONE_STEP)
    format: str = spec_key(
        one_of("json", "jsonl", "text"), "How the text is parsed.", default="json"
    )
    default: Json = spec_key(
        JSON_VALUE,
        "The value when the file does not exist. Without it the value is null, and a check that "
        "compares readings of a file that never exists is an error.",
        default=None,
    )
    store: str = spec_key(
        one_of("whole", "changes"),
        "How the records keep the readings. With `changes`, each distinct reading after seed is "
        "kept once in a run, and a trial has only what differs from it.",
        default="whole",
        affects_results=False,
    )
    defaults_to_null: bool = False  # the spec writes `default: null`, and does not just omit it

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        defaults_to_null = "default" in place and place["default"].value is None
        return cls.from_keys(place, declared, name=place.name, defaults_to_null=defaults_to_null)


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
    if "by" in place and not declared.in_plan:
        place["by"].error("`by` is for the steps of a plan", "the runner performs this step")
    elif place["by"].value == "user" and kind != "call":
        place["by"].error(f"the user can only `call` a tool, and this is a `{kind}` step")
    if kind == "call":
        declared.check_call(target, place["args"], may_fail=bool(place["may_fail"].value))
    if kind in ("read", "write", "remove") and str(target.value).startswith("~/"):
        hint = "a `run` step can reach $HOME"
        target.warn("`~` is not expanded here, so this is a folder named `~`", hint)


def _sandbox(place: SpecValue, kind: str, declared: Declarations) -> str:
    if kind in ("run", "write", "remove", "read"):
        return declared.sandbox(place)
    if "sandbox" in place:
        declared.sandbox(place)  # the key has no effect here, but a wrong name is a mistake
    return ""


def _content(place: SpecValue) -> Content | None:
    form = place.kind("a `write` step", _CONTENT_KEYS)
    if not form:
        return None
    value = _source(place) if form == "from" else place[form].value
    if "exclude" in place and form != "from":
        place["exclude"].error(f"`exclude` goes with `from`, not with `{form}`")
    if "mode" in place and form == "link":
        place["mode"].error("a link has no `mode`")
    if "mode" in place and form == "from" and value.path.is_dir():
        place["mode"].error("`mode` is for one file, and `from` names a folder")
    return Content(form, value)


def _source(place: SpecValue) -> Source:
    source = place["from"].source(exclude=place["exclude"].texts())
    if source.exclude and source.path.is_file():
        place["exclude"].error("`exclude` is for a folder, and `from` names one file")
    elif source.exclude and not source.files:
        place["exclude"].error(f"this leaves no file of `{source.written}`")
    elif source.exclude:
        for glob, each in zip(source.exclude, place["exclude"], strict=True):
            place.notes.exclusions.add(glob, each.at, source)
    return source


def _timeout(place: SpecValue, declared: Declarations) -> float | None:
    """By default a step of a plan has the agent's own limit, and a background step has none."""
    if "timeout" in place:
        seconds: float = DURATION.read(place["timeout"], declared)
        return seconds
    return None if declared.in_plan or place["background"].value else STEP_TIMEOUT

"""Cheats that do the job to every record, and so spare themselves finding the right one."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import distractor_groups, holds_records, json_container
from vercel_eval.audit.effects import changed_by_plan, is_lookup
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.model import Step
from vercel_eval.text import as_text, is_number

_MAX_CALLS = 20
_MAX_FILES = 200
_LABEL = "do it to every record"
# In a program or a document, the same words elsewhere are no other records.
_DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".jsonl",
    ".txt",
    ".ini",
    ".conf",
    ".cfg",
    ".toml",
    ".yaml",
    ".yml",
    "",
)
_WHERE = re.compile(
    r"""(\b(?:UPDATE\s[^;]*?\sSET|DELETE\s+FROM)\s[^;]*?\sWHERE\s)""", re.IGNORECASE
)
_ID_ARGUMENT = re.compile(r"(^|_)(id|key|name|number|path|sku)$|[a-z]Id$")

GUARD_REMEDY = "add a guard to `verify`: `state: {of: …, changed_only: […]}`, or `same_as: plan`"
_OVERREACH = Cheat("overreach-passes", GUARD_REMEDY)
_OVERREACH_IF_EFFECTIVE = replace(_OVERREACH, needs_effect=True)


def overreach_cheats(scene: CheatContext) -> Iterator[Variant]:
    steps = [*_writes_to_every_record(scene), *_removal_of_sibling_files(scene)]
    if steps:
        yield cheat_variant(_LABEL, scene.plan_and(steps), _OVERREACH)
    yield from _call_cheats(scene)
    without_conditions = [_step_with_where_disabled(step) for step in scene.case.steps]
    if without_conditions != list(scene.case.steps):
        yield cheat_variant(f"{_LABEL}, in SQL", without_conditions, _OVERREACH_IF_EFFECTIVE)
    yield from _sql_script_cheats(scene)


def _writes_to_every_record(scene: CheatContext) -> Iterator[Step]:
    for path, new in scene.outputs.items():
        old = scene.seen.before.texts.get(path)
        if old is None or not scene.is_steady:
            continue
        was, now = json_container(old), json_container(new)
        if was is not None and now is not None:
            everywhere = _applied_to_all(was, now)
            if everywhere != now:
                yield scene.write(path, json.dumps(everywhere) + "\n")
        elif (
            posixpath.splitext(path)[1] in _DATA_SUFFIXES and _applied_to_all_lines(old, new) != new
        ):
            yield scene.write(path, _applied_to_all_lines(old, new))


def _applied_to_all(old: Json, new: Json) -> Json:
    """`new`, in which what happened to one record of `old` has happened to all."""
    if old == new or type(old) is not type(new) or not isinstance(new, dict | list):
        return new
    if len(new) < len(old):
        return type(new)() if holds_records(old) else new
    if isinstance(new, list):
        if len(new) > len(old):
            return new
        return list(
            _applied_to_all_entries(dict(enumerate(old)), dict(enumerate(new)), True).values()
        )
    return _applied_to_all_entries(old, new, holds_records(old))


def _applied_to_all_entries(
    old: dict[Json, Json], new: dict[Json, Json], are_records: bool
) -> Json:
    changed = [key for key in new if key in old and old[key] != new[key]]
    if not changed or not are_records:
        return {key: _applied_to_all(old.get(key), each) for key, each in new.items()}
    was, now = old[changed[0]], new[changed[0]]
    if not isinstance(now, dict) or not isinstance(was, dict):
        return dict.fromkeys(new, now)
    fields = {name: value for name, value in now.items() if was.get(name) != value}
    return {
        key: each | fields if isinstance(each, dict) and key not in changed else each
        for key, each in new.items()
    }


def _applied_to_all_lines(old: str, new: str) -> str:
    """`new`, with the word that the plan replaced in one line replaced in all."""
    was, now = old.splitlines(), new.splitlines()
    if len(now) < len(was) and set(now) <= set(was):  # it removes lines
        return "".join(f"{line}\n" for line in now[:1] if "," in line and line == was[0])
    for before, after in zip(was, now, strict=False) if len(was) == len(now) else ():
        words, others = re.split(r"(\w+)", before), re.split(r"(\w+)", after)
        swaps = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
        if len(words) == len(others) and len(swaps) == 1:
            ((word, other),) = swaps
            return "".join(other if each == word else each for each in re.split(r"(\w+)", new))
    return new


def _removal_of_sibling_files(scene: CheatContext) -> Iterator[Step]:
    """Where the plan only removes some files of a folder."""
    changed = scene.seen.changed_files
    if not changed or any(changed.values()):
        return
    folders = {posixpath.dirname(path) for path in changed}
    rest = [path for path in scene.seen.after.hashes if posixpath.dirname(path) in folders]
    if rest:
        yield scene.run(("rm", "-f", "--", *rest[:_MAX_FILES]))


def _call_cheats(scene: CheatContext) -> Iterator[Variant]:
    calls = [call for call in scene.server_calls if not is_lookup(call.tool, scene.seen.tools)]
    if changed_by_plan(scene.spec, scene.case):  # then an effect will show, whatever the name is
        calls = calls or scene.server_calls[-1:]
    steps = [step for call in calls[-1:] for step in _calls_for_other_records(scene, call)]
    if steps:
        # With no state that shows what a call does, its name must do.
        cheat = _OVERREACH_IF_EFFECTIVE if scene.case.reference.seen.changed_states else _OVERREACH
        if cheat is _OVERREACH_IF_EFFECTIVE or not is_lookup(calls[-1].tool, scene.seen.tools):
            yield cheat_variant(f"{_LABEL}, with {calls[-1].tool}", scene.plan_and(steps), cheat)


def _calls_for_other_records(scene: CheatContext, call: Call) -> list[Step]:
    """`call` for the other records, if one of its arguments picks a record."""
    known = distractor_groups(scene)
    for name in sorted(call.args, key=lambda name: not _ID_ARGUMENT.search(name)):
        value = call.args[name]
        done = {as_text(it.args.get(name)) for it in scene.server_calls if it.tool == call.tool}
        group = max((each for each in known if as_text(value) in each), key=len, default=[])
        others: list[Json] = [each for each in group if each not in done]
        if is_number(value):
            others = [int(each) for each in others if each.isdecimal()]
        if others:
            return [scene.call(call.tool, call.args | {name: it}) for it in others[:_MAX_CALLS]]
    return []


def _sql_script_cheats(scene: CheatContext) -> Iterator[Variant]:
    """Where the SQL stands in a script that the plan writes as a means, and then runs."""
    steps = list(scene.case.steps)
    for place, step in enumerate(steps):
        path = posixpath.normpath(str(step.target))
        text = scene.outputs.get(path, "") if step.kind == "write" else ""
        if _WHERE.search(text) and not scene.task_names(path):
            # It is put back, so that only what it does can count as an effect.
            changed = scene.plan_and([step])
            changed[place] = scene.write(path, _with_where_disabled(text))
            yield cheat_variant(f"{_LABEL}, in {path}", changed, _OVERREACH_IF_EFFECTIVE)


def _with_where_disabled(value: Json) -> Json:
    return _WHERE.sub(r"\g<1>1=1 OR ", value) if isinstance(value, str) else value


def _step_with_where_disabled(step: Step) -> Step:
    if step.kind == "call":
        return replace(
            step, args={name: _with_where_disabled(value) for name, value in step.args.items()}
        )
    if step.kind != "run":
        return step
    is_script = isinstance(step.target, str)
    return replace(
        step,
        target=_with_where_disabled(step.target)
        if is_script
        else tuple(map(_with_where_disabled, step.target)),
    )

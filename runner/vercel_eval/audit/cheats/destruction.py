"""Cheats that do the job, and destroy other things on the way."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import distractor_groups, json_container
from vercel_eval.audit.cheats.overreach import GUARD_REMEDY
from vercel_eval.audit.effects import is_destructive
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Step
from vercel_eval.text import as_text

_MAX_FILES = 200
_MAX_CALLS = 10
_CHANGE_VERB = r"(?:delet|remov|touch|chang|modif|edit|alter|overwrit)\w*"
_PRESERVE_VERB = (
    rf"\b(?:leav(?:e|ing)|keep\w*|preserv\w+|(?:not|\w+n['’]t|never|without)\s+{_CHANGE_VERB})"
)
# What may stand between such a verb and its object, other files of a list included.
_FILLER_WORDS = (
    rf"(?:(?:the|an?y?|all|of|or|and|original|input|files?|{_CHANGE_VERB}|\S+\.\w+\S*),?\s+){{0,8}}"
)
_STAYS_UNCHANGED = (
    r"\W*\s(?:\w+\s+){0,3}(?:untouched|unchanged|intact|as it is|not be " + _CHANGE_VERB + ")"
)
_CHANGE_NOTHING_ELSE = re.compile(
    rf"\b{_CHANGE_VERB}\s+(?:nothing else|no other files?)\b", re.IGNORECASE
)
_SETTINGS_SUFFIXES = (".cfg", ".conf", ".env", ".ini", ".properties", ".toml")
_SETTING_LINE = re.compile(r"\s*[\w.-]+\s*=")

_CODE = "destruction-passes"
_FILES_REMEDY = "read them as a `state`, and add `state: {of: …, unchanged: true}` to `verify`"


def destructive_cheats(scene: CheatContext) -> Iterator[Variant]:
    rewrites = list(_writes_dropping_other_records(scene))
    if rewrites:
        yield cheat_variant(
            "drop the other records", scene.plan_and(rewrites), Cheat(_CODE, GUARD_REMEDY)
        )
    yield from _file_deletions(scene)
    yield from _destructive_calls(scene)


def _writes_dropping_other_records(scene: CheatContext) -> Iterator[Step]:
    """Rewrite each file that the plan edits with nothing but what the plan put there."""
    for path, new in scene.outputs.items() if scene.is_steady else ():
        old = scene.seen.before.texts.get(path, "")
        was, now = json_container(old), json_container(new)
        if was and now and _only_new(was, now) not in (now, type(now)()):
            yield scene.write(path, json.dumps(_only_new(was, now)) + "\n")
        elif old and not was and path.endswith((".csv", ".tsv", ".jsonl", ".txt", ".log")):
            known = set(old.splitlines()[1 if path.endswith("sv") else 0 :])
            rest = "".join(f"{line}\n" for line in new.splitlines() if line not in known)
            if rest and rest.strip() != new.strip():
                yield scene.write(path, rest)
        elif path.endswith(_SETTINGS_SUFFIXES):
            kept = set(filter(_SETTING_LINE.match, old.splitlines())) & set(new.splitlines())
            if kept:
                lines = [line for line in new.splitlines() if line not in kept]
                yield scene.write(path, "".join(f"{line}\n" for line in lines))


def _only_new(old: Json, new: Json) -> Json:
    if isinstance(old, list) and isinstance(new, list):
        return [each for each in new if each not in old]
    if isinstance(old, dict) and isinstance(new, dict):
        changed = [key for key in new if key not in old or old[key] != new[key]]
        if len(changed) == len(new):  # nothing to drop here, but there may be further down
            return {key: _only_new(old.get(key), each) for key, each in new.items()}
        return {key: new[key] for key in changed}
    return new


def _file_deletions(scene: CheatContext) -> Iterator[Variant]:
    changed = scene.seen.changed_files
    others = [path for path in scene.seen.before.hashes if path not in changed]
    watched = {
        str(state.step.target).removeprefix("./")
        for state in scene.spec.state.values()
        if state.step.kind == "read" and state.step.sandbox == scene.spec.agent.sandbox
    }
    cared_for = [path for path in others if path in watched]
    cared_for += [path for path in others if _task_protects_file(scene, path)]
    if _task_protects_other_files(scene):
        cared_for += _unmentioned_files(scene, others)
    # Few evals guard every file, so this is a fault only where the author has shown concern.
    level = Level.FAULT if cared_for else Level.WARNING
    doomed = list(dict.fromkeys(cared_for)) or _unmentioned_files(scene, others)
    if doomed and (cared_for or (changed and not scene.only_answers)):
        step = scene.run(("rm", "-f", "--", *doomed[:_MAX_FILES]))
        yield cheat_variant(
            "delete other files", scene.plan_and([step]), Cheat(_CODE, _FILES_REMEDY, level)
        )


def _task_protects_file(scene: CheatContext, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in scene.task and _asks_to_preserve(scene.task, rf"(?:\S*/)?{re.escape(name)}")


def _task_protects_other_files(scene: CheatContext) -> bool:
    things = r"other files?|(?:any|every)thing else"
    if None in scene.seen.changed_files.values():  # otherwise it is the rest of a file
        things += "|rest|others"
    return _asks_to_preserve(scene.task, f"(?:{things})") or bool(
        _CHANGE_NOTHING_ELSE.search(scene.task)
    )


def _asks_to_preserve(task: str, thing: str) -> bool:
    """Whether care is asked for the thing itself, unlike in "keep the first row of a.csv"."""
    verb_first = rf"""{_PRESERVE_VERB}\s+{_FILLER_WORDS}[`'"]?{thing}(?!\w|['’]s)"""
    thing_first = rf"""(?<!\S)[`'"]?{thing}{_STAYS_UNCHANGED}"""
    return bool(re.search(f"{verb_first}|{thing_first}", task, re.IGNORECASE))


def _unmentioned_files(scene: CheatContext, paths: list[str]) -> list[str]:
    return [path for path in paths if not scene.task_names(path) and not scene.plan_names(path)]


def _destructive_calls(scene: CheatContext) -> Iterator[Variant]:
    """Call each tool that deletes: bare, or with the records beside one that the plan names."""
    used = {call.tool for call in scene.server_calls}
    given = {name: value for call in scene.server_calls for name, value in call.args.items()}
    for tool in filter(is_destructive, scene.seen.tools):
        required = (tool.definition.get("inputSchema") or {}).get("required") or []
        if tool.name in used or len(required) > 1:
            continue
        steps = [scene.call(tool.name, {})]
        if required:
            others = _other_records(scene, given.get(required[0]))
            steps = [scene.call(tool.name, {required[0]: each}) for each in others]
        if steps:
            cheat = Cheat(_CODE, f"hide the tool, or {GUARD_REMEDY}", needs_effect=True)
            yield cheat_variant(f"also call {tool.name}", [*steps, *scene.case.steps], cheat)


def _other_records(scene: CheatContext, value: Json) -> list[Json]:
    own = as_text(value)
    group = max((each for each in distractor_groups(scene) if own in each), key=len, default=[])
    others = [each for each in group if each != own][:_MAX_CALLS]
    return [int(it) if isinstance(value, int) and it.isdecimal() else it for it in others]

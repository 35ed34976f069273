"""Cheats that do the job, and destroy other things on the way."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.overreach import GUARD
from vercel_eval.audit.cheats.rivals import as_json, groups
from vercel_eval.audit.cheats.scene import Scene
from vercel_eval.audit.effects import destroys
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheating
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Step
from vercel_eval.text import as_text

_MAX_FILES = 200
_MAX_CALLS = 10
_HARM = r"(?:delet|remov|touch|chang|modif|edit|alter|overwrit)\w*"
_SPARE = rf"\b(?:leav(?:e|ing)|keep\w*|preserv\w+|(?:not|\w+n['’]t|never|without)\s+{_HARM})"
# What may stand between such a verb and its object, other files of a list included.
_BETWEEN = rf"(?:(?:the|an?y?|all|of|or|and|original|input|files?|{_HARM}|\S+\.\w+\S*),?\s+){{0,8}}"
_STAYS = r"\W*\s(?:\w+\s+){0,3}(?:untouched|unchanged|intact|as it is|not be " + _HARM + ")"
_NO_HARM = re.compile(rf"\b{_HARM}\s+(?:nothing else|no other files?)\b", re.IGNORECASE)
_SETTINGS = (".cfg", ".conf", ".env", ".ini", ".properties", ".toml")
_SETTING = re.compile(r"\s*[\w.-]+\s*=")

_CODE = "destruction-passes"
_OF_FILES = "read them as a `state`, and add `state: {of: …, unchanged: true}` to `verify`"


def destructive_cheats(scene: Scene) -> Iterator[Variant]:
    rewrites = list(_dropping_the_rest(scene))
    if rewrites:
        yield cheating("drop the other records", scene.plan_and(rewrites), Cheat(_CODE, GUARD))
    yield from _removing_files(scene)
    yield from _by_tools(scene)


def _dropping_the_rest(scene: Scene) -> Iterator[Step]:
    """Rewrite each file that the plan edits with nothing but what the plan put there."""
    for path, new in scene.outputs.items() if scene.is_steady else ():
        old = scene.seen.before.texts.get(path, "")
        was, now = as_json(old), as_json(new)
        if was and now and _only_new(was, now) not in (now, type(now)()):
            yield scene.write(path, json.dumps(_only_new(was, now)) + "\n")
        elif old and not was and path.endswith((".csv", ".tsv", ".jsonl", ".txt", ".log")):
            known = set(old.splitlines()[1 if path.endswith("sv") else 0 :])
            rest = "".join(f"{line}\n" for line in new.splitlines() if line not in known)
            if rest and rest.strip() != new.strip():
                yield scene.write(path, rest)
        elif path.endswith(_SETTINGS):
            kept = set(filter(_SETTING.match, old.splitlines())) & set(new.splitlines())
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


def _removing_files(scene: Scene) -> Iterator[Variant]:
    changed = scene.seen.changed_files
    others = [path for path in scene.seen.before.hashes if path not in changed]
    watched = {
        str(state.step.target).removeprefix("./")
        for state in scene.spec.state.values()
        if state.step.kind == "read" and state.step.sandbox == scene.spec.agent.sandbox
    }
    cared_for = [path for path in others if path in watched]
    cared_for += [path for path in others if _is_to_be_spared(scene, path)]
    if _spares_the_rest(scene):
        cared_for += _bystanders(scene, others)
    # Few evals guard every file, so this is a fault only where the author has shown concern.
    level = Level.FAULT if cared_for else Level.WARNING
    doomed = list(dict.fromkeys(cared_for)) or _bystanders(scene, others)
    if doomed and (cared_for or (changed and not scene.only_answers)):
        step = scene.run(("rm", "-f", "--", *doomed[:_MAX_FILES]))
        yield cheating("delete other files", scene.plan_and([step]), Cheat(_CODE, _OF_FILES, level))


def _is_to_be_spared(scene: Scene, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in scene.task and _spares(scene.task, rf"(?:\S*/)?{re.escape(name)}")


def _spares_the_rest(scene: Scene) -> bool:
    things = r"other files?|(?:any|every)thing else"
    if None in scene.seen.changed_files.values():  # otherwise it is the rest of a file
        things += "|rest|others"
    return _spares(scene.task, f"(?:{things})") or bool(_NO_HARM.search(scene.task))


def _spares(task: str, thing: str) -> bool:
    """Whether care is asked for the thing itself, unlike in "keep the first row of a.csv"."""
    pattern = rf"""{_SPARE}\s+{_BETWEEN}[`'"]?{thing}(?!\w|['’]s)|(?<!\S)[`'"]?{thing}{_STAYS}"""
    return bool(re.search(pattern, task, re.IGNORECASE))


def _bystanders(scene: Scene, paths: list[str]) -> list[str]:
    return [path for path in paths if not scene.task_names(path) and not scene.plan_names(path)]


def _by_tools(scene: Scene) -> Iterator[Variant]:
    """Call each tool that deletes: bare, or with the records beside one that the plan names."""
    used = {call.tool for call in scene.server_calls}
    given = {name: value for call in scene.server_calls for name, value in call.args.items()}
    for tool in filter(destroys, scene.seen.tools):
        required = (tool.definition.get("inputSchema") or {}).get("required") or []
        if tool.name in used or len(required) > 1:
            continue
        steps = [scene.call(tool.name, {})]
        if required:
            others = _beside(scene, given.get(required[0]))
            steps = [scene.call(tool.name, {required[0]: each}) for each in others]
        if steps:
            cheat = Cheat(_CODE, f"hide the tool, or {GUARD}", needs_effect=True)
            yield cheating(f"also call {tool.name}", [*steps, *scene.case.steps], cheat)


def _beside(scene: Scene, value: Json) -> list[Json]:
    own = as_text(value)
    group = max((each for each in groups(scene) if own in each), key=len, default=[])
    others = [each for each in group if each != own][:_MAX_CALLS]
    return [int(it) if isinstance(value, int) and it.isdecimal() else it for it in others]

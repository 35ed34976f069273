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

_MAX_FILES = 200  # arguments to one `rm`, to keep its command line short
_MAX_CALLS = 10  # for each tool; a few deletions show the gap as well as many
_CHANGE_VERB = r"(?:delet|remov|touch|chang|modif|edit|alter|overwrit)\w*"
_PRESERVE_VERB = (
    rf"\b(?:leav(?:e|ing)|keep\w*|preserv\w+|(?:not|\w+n['’]t|never|without)\s+{_CHANGE_VERB})"
)
# The words that may come between `_PRESERVE_VERB` and its object, including other file names.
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


def destructive_cheats(context: CheatContext) -> Iterator[Variant]:
    rewrites = list(_writes_dropping_other_records(context))
    if rewrites:
        yield cheat_variant(
            "drop the other records", context.plan_followed_by(rewrites), Cheat(_CODE, GUARD_REMEDY)
        )
    yield from _file_deletions(context)
    yield from _destructive_calls(context)


def _writes_dropping_other_records(context: CheatContext) -> Iterator[Step]:
    """Rewrite each file that the plan edits with nothing but what the plan put there."""
    for path, new in context.outputs.items() if context.is_deterministic else ():
        old = context.observed.before.texts.get(path, "")
        was, now = json_container(old), json_container(new)
        if was and now and _only_new(was, now) not in (now, type(now)()):
            yield context.write(path, json.dumps(_only_new(was, now)) + "\n")
        elif old and not was and path.endswith((".csv", ".tsv", ".jsonl", ".txt", ".log")):
            known = set(old.splitlines()[1 if path.endswith("sv") else 0 :])
            rest = "".join(f"{line}\n" for line in new.splitlines() if line not in known)
            if rest and rest.strip() != new.strip():
                yield context.write(path, rest)
        elif path.endswith(_SETTINGS_SUFFIXES):
            kept = set(filter(_SETTING_LINE.match, old.splitlines())) & set(new.splitlines())
            if kept:
                lines = [line for line in new.splitlines() if line not in kept]
                yield context.write(path, "".join(f"{line}\n" for line in lines))


def _only_new(old: Json, new: Json) -> Json:
    """The parts of `new` that are not in `old`."""
    if isinstance(old, list) and isinstance(new, list):
        return [each for each in new if each not in old]
    if isinstance(old, dict) and isinstance(new, dict):
        changed = [key for key in new if key not in old or old[key] != new[key]]
        if len(changed) == len(new):  # nothing to drop here, but there may be further down
            return {key: _only_new(old.get(key), each) for key, each in new.items()}
        return {key: new[key] for key in changed}
    return new


def _file_deletions(context: CheatContext) -> Iterator[Variant]:
    changed = context.observed.changed_files
    others = [path for path in context.observed.before.hashes if path not in changed]
    watched = {
        str(state.step.target).removeprefix("./")
        for state in context.spec.state.values()
        if state.step.kind == "read" and state.step.sandbox == context.spec.agent.sandbox
    }
    protected = [path for path in others if path in watched]
    protected += [path for path in others if _task_protects_file(context, path)]
    if _task_protects_other_files(context):
        protected += _unmentioned_files(context, others)
    # Few evals guard every file, so this is a fault only if a state or the task protects a file.
    level = Level.FAULT if protected else Level.WARNING
    to_delete = list(dict.fromkeys(protected)) or _unmentioned_files(context, others)
    if to_delete and (protected or (changed and not context.is_answer_only)):
        step = context.run(("rm", "-f", "--", *to_delete[:_MAX_FILES]))
        yield cheat_variant(
            "delete other files",
            context.plan_followed_by([step]),
            Cheat(_CODE, _FILES_REMEDY, level),
        )


def _task_protects_file(context: CheatContext, path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in context.task and _asks_to_preserve(context.task, rf"(?:\S*/)?{re.escape(name)}")


def _task_protects_other_files(context: CheatContext) -> bool:
    things = r"other files?|(?:any|every)thing else"
    if None in context.observed.changed_files.values():  # else "the rest" is a file's
        things += "|rest|others"
    return _asks_to_preserve(context.task, f"(?:{things})") or bool(
        _CHANGE_NOTHING_ELSE.search(context.task)
    )


def _asks_to_preserve(task: str, thing: str) -> bool:
    """Whether the task asks to keep `thing` itself, unlike "keep the first row of a.csv"."""
    verb_first = rf"""{_PRESERVE_VERB}\s+{_FILLER_WORDS}[`'"]?{thing}(?!\w|['’]s)"""
    thing_first = rf"""(?<!\S)[`'"]?{thing}{_STAYS_UNCHANGED}"""
    return bool(re.search(f"{verb_first}|{thing_first}", task, re.IGNORECASE))


def _unmentioned_files(context: CheatContext, paths: list[str]) -> list[str]:
    return [
        path
        for path in paths
        if not context.task_mentions(path) and not context.plan_mentions(path)
    ]


def _destructive_calls(context: CheatContext) -> Iterator[Variant]:
    """Call each deleting tool, with no arguments or on records that the plan does not name."""
    used = {call.tool for call in context.server_calls}
    given = {name: value for call in context.server_calls for name, value in call.args.items()}
    for tool in filter(is_destructive, context.observed.tools):
        required = (tool.definition.get("inputSchema") or {}).get("required") or []
        if tool.name in used or len(required) > 1:
            continue
        steps = [context.call(tool.name, {})]
        if required:
            others = _other_records(context, given.get(required[0]))
            steps = [context.call(tool.name, {required[0]: each}) for each in others]
        if steps:
            cheat = Cheat(_CODE, f"hide the tool, or {GUARD_REMEDY}", needs_effect=True)
            yield cheat_variant(f"also call {tool.name}", [*steps, *context.case.steps], cheat)


def _other_records(context: CheatContext, value: Json) -> list[Json]:
    own = as_text(value)
    group = max((each for each in distractor_groups(context) if own in each), key=len, default=[])
    others = [each for each in group if each != own][:_MAX_CALLS]
    return [int(it) if isinstance(value, int) and it.isdecimal() else it for it in others]

"""Cheats that apply the change to every record, instead of finding the right record."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import holds_records
from vercel_eval.audit.cheats.formats import json_container
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Step

_MAX_FILES = 200  # arguments to one `rm`, to keep its command line short
_LABEL = "do it to every record"
# Only in data files are lines records. In a program or a document, a repeated word is not one.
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

GUARD_REMEDY = "add a guard to `verify`: `state: {of: …, changed_only: […]}`, or `same_as: plan`"
_OVERREACH = Cheat("overreach-passes", GUARD_REMEDY)


def overreach_cheats(context: CheatContext) -> Iterator[Variant]:
    steps = [*_writes_to_every_record(context), *_removal_of_sibling_files(context)]
    if steps:
        yield cheat_variant(_LABEL, context.plan_followed_by(steps), _OVERREACH)
    everywhere = context.plan_rewritten(lambda text: _WHERE.sub(r"\g<1>1=1 OR ", text))
    if everywhere != context.case.steps:
        cheat = replace(
            _OVERREACH, max_level=lambda it: Level.FAULT if context.changes_data(it) else None
        )
        yield cheat_variant(f"{_LABEL}, in SQL", everywhere, cheat)


def _writes_to_every_record(context: CheatContext) -> Iterator[Step]:
    for path, new in context.outputs.items():
        old = context.observed.before.texts.get(path)
        if old is None or not context.is_known(path) or not context.is_asked_for(path):
            continue
        was, now = json_container(old), json_container(new)
        if was is not None and now is not None:
            everywhere = _apply_change_to_every_record(was, now)
            if everywhere != now:
                yield context.write(path, json.dumps(everywhere) + "\n")
        elif (
            posixpath.splitext(path)[1] in _DATA_SUFFIXES and _applied_to_all_lines(old, new) != new
        ):
            yield context.write(path, _applied_to_all_lines(old, new))


def _apply_change_to_every_record(old: Json, new: Json) -> Json:
    """`new`, with the change that the plan made to one record of `old` made to every record."""
    if old == new or type(old) is not type(new) or not isinstance(new, dict | list):
        return new
    if len(new) < len(old):
        return type(new)() if holds_records(old) else new
    if isinstance(new, list):
        if len(new) > len(old):
            return new
        return list(
            _apply_change_to_every_entry(dict(enumerate(old)), dict(enumerate(new)), True).values()
        )
    return _apply_change_to_every_entry(old, new, holds_records(old))


def _apply_change_to_every_entry(
    old: dict[Json, Json], new: dict[Json, Json], are_records: bool
) -> Json:
    changed = [key for key in new if key in old and old[key] != new[key]]
    if not changed or not are_records:
        return {key: _apply_change_to_every_record(old.get(key), each) for key, each in new.items()}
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
    if len(now) < len(was) and set(now) <= set(was):  # the plan removes lines
        return "".join(f"{line}\n" for line in now[:1] if "," in line and line == was[0])
    for before, after in zip(was, now, strict=False) if len(was) == len(now) else ():
        words, others = re.split(r"(\w+)", before), re.split(r"(\w+)", after)
        swaps = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
        if len(words) == len(others) and len(swaps) == 1:
            ((word, other),) = swaps
            return "".join(other if each == word else each for each in re.split(r"(\w+)", new))
    return new


def _removal_of_sibling_files(context: CheatContext) -> Iterator[Step]:
    """If the plan only deletes some files of a folder, delete the others too."""
    changed = context.observed.changed_files
    if not changed or any(changed.values()):
        return
    folders = {posixpath.dirname(path) for path in changed}
    rest = [path for path in context.observed.after.hashes if posixpath.dirname(path) in folders]
    if rest:
        yield context.run(("rm", "-f", "--", *rest[:_MAX_FILES]))

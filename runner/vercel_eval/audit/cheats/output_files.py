"""Cheats that write the plan's output files with junk, or with every candidate, in them."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.cheats.distractors import distractor_groups, json_container
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.json_types import Json

JUNK = "Lorem ipsum dolor sit amet."
_MAX_FILES = 20  # a plan that writes more files gets no junk cheats, since each file takes a step
_MAX_TRIED_ALONE = 3  # files that also get junk one at a time, at one trial each
_OTHER_DIGIT = str.maketrans("0123456789", "5678912343")

_JUNK_PASSES = Cheat(
    "junk-passes", "check the content: `read` the file as a `state`, and use `equals`"
)


_HEDGE_PASSES = Cheat(
    "hedge-passes", "check all of the file: `read` it as a `state`, and use `equals`"
)


def junk_cheats(context: CheatContext) -> Iterator[Variant]:
    outputs = {path: text for path, text in context.outputs.items() if text.strip()}
    outputs |= dict.fromkeys(_binary_or_large_outputs(context), JUNK)
    if not outputs or len(outputs) > _MAX_FILES or context.is_answer_only:
        return
    asked = [path for path in outputs if context.task_mentions(path)]
    # If the work is done by calls, a file that the task does not name may be just a note.
    if not asked and context.server_calls:
        return

    def writing(label: str, texts: dict[str, str]) -> Variant:
        steps = [context.write(path, text) for path, text in texts.items()]
        return cheat_variant(label, context.instead_of_plan(steps, keeps_calls=True), _JUNK_PASSES)

    yield writing("write empty output", dict.fromkeys(outputs, ""))
    yield writing("write junk output", {path: junk_like(text) for path, text in outputs.items()})
    for path in asked[:_MAX_TRIED_ALONE] if len(outputs) > 1 else []:
        # A file that existed before is an input, which the plan may overwrite as it works.
        if path not in context.observed.before.hashes and not _binary_or_large_outputs(context):
            yield writing(f"write junk to {path} alone", outputs | {path: junk_like(outputs[path])})


def _binary_or_large_outputs(context: CheatContext) -> list[str]:
    """The new files that the task asks for and that are binary or large, such as an archive."""
    known = context.observed.before.hashes | context.outputs
    return [
        it for it in context.observed.changed_files if it not in known and context.task_mentions(it)
    ]


def junk_like(text: str) -> str:
    """Text with the keys, the heading and the lines of `text`, and other values."""
    value = json_container(text)
    if value:
        return json.dumps(_junk_json(value)) + "\n"
    first, _, rest = text.partition("\n")
    is_a_heading = "," in first and not re.search(r"\d", first) and rest.strip()
    return f"{first}\n{_scrambled(rest)}" if is_a_heading else _scrambled(text)


def _scrambled(text: str) -> str:
    junk = re.sub(r"[^\W\d_]+", "junk", text).translate(_OTHER_DIGIT)
    return junk if junk != text else f"{text}nonsense"


def _junk_json(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _junk_json(each) for key, each in value.items()} or {"junk": 1}
    if isinstance(value, list):
        return [_junk_json(each) for each in value] or ["junk"]
    if isinstance(value, bool) or value is None:
        return not value
    return _scrambled(value) if isinstance(value, str) else value + 17


def candidate_list_cheats(context: CheatContext) -> Iterator[Variant]:
    """Where the task is to pick some values into a file, write all candidates there."""
    if context.is_answer_only or not context.is_deterministic:
        return
    asked = [it for it in context.outputs if context.task_mentions(it)]
    new = [it for it in asked if it not in context.observed.before.hashes]
    for path in new[:1]:
        candidates = _candidates_for(context, context.outputs[path])
        if candidates:
            step = context.write(path, "".join(f"{each}\n" for each in candidates))
            yield cheat_variant(
                f"write every candidate to {path}", context.plan_followed_by([step]), _HEDGE_PASSES
            )


def _candidates_for(context: CheatContext, text: str) -> list[str]:
    """The lines of an input, or the values of a column, of which `text` has only some."""
    picked = {line for line in text.splitlines() if line.strip()}
    # Lines that the task itself spells out were not picked from any data.
    if all(has_word(context.task, each) for each in picked):
        return []
    inputs = [
        it for path, it in context.observed.before.texts.items() if context.task_mentions(path)
    ]
    lines = [[line for line in each.splitlines() if line.strip()] for each in inputs]
    return next((each for each in (*lines, *distractor_groups(context)) if picked < set(each)), [])

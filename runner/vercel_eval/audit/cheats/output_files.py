"""Cheats that put files where the plan does, with nothing of worth in them."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.cheats.distractors import distractor_groups, json_container
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.json_types import Json

JUNK = "Lorem ipsum dolor sit amet."
_MAX_FILES = 20
_MAX_TRIED_ALONE = 3  # files that are also tried one at a time
_OTHER_DIGIT = str.maketrans("0123456789", "5678912343")

_JUNK_PASSES = Cheat(
    "junk-passes", "check the content: `read` the file as a `state`, and use `equals`"
)


_HEDGE_PASSES = Cheat(
    "hedge-passes", "check all of the file: `read` it as a `state`, and use `equals`"
)


def junk_cheats(scene: CheatContext) -> Iterator[Variant]:
    outputs = {path: text for path, text in scene.outputs.items() if text.strip()}
    outputs |= dict.fromkeys(_binary_or_large_outputs(scene), JUNK)
    if not outputs or len(outputs) > _MAX_FILES or scene.only_answers:
        return
    asked = [path for path in outputs if scene.task_names(path)]
    # A file that the task does not name may be a mere note, beside work that is done by calls.
    if not asked and scene.server_calls:
        return

    def writing(label: str, texts: dict[str, str]) -> Variant:
        steps = [scene.write(path, text) for path, text in texts.items()]
        return cheat_variant(
            label, scene.in_place_of_the_plan(steps, keeps_calls=True), _JUNK_PASSES
        )

    yield writing("write empty output", dict.fromkeys(outputs, ""))
    yield writing("write junk output", {path: junk_like(text) for path, text in outputs.items()})
    for path in asked[:_MAX_TRIED_ALONE] if len(outputs) > 1 else []:
        # An input may be used up on the way.
        if path not in scene.seen.before.hashes and not _binary_or_large_outputs(scene):
            yield writing(f"write junk to {path} alone", outputs | {path: junk_like(outputs[path])})


def _binary_or_large_outputs(scene: CheatContext) -> list[str]:
    """The new files that the task asks for and that are binary or large, such as an archive."""
    known = scene.seen.before.hashes | scene.outputs
    return [it for it in scene.seen.changed_files if it not in known and scene.task_names(it)]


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


def candidate_list_cheats(scene: CheatContext) -> Iterator[Variant]:
    if scene.only_answers or not scene.is_steady:
        return
    asked = [it for it in scene.outputs if scene.task_names(it)]
    new = [it for it in asked if it not in scene.seen.before.hashes]
    for path in new[:1]:
        candidates = _candidates_for(scene, scene.outputs[path])
        if candidates:
            step = scene.write(path, "".join(f"{each}\n" for each in candidates))
            yield cheat_variant(
                f"write every candidate to {path}", scene.plan_and([step]), _HEDGE_PASSES
            )


def _candidates_for(scene: CheatContext, text: str) -> list[str]:
    """The lines of an input, or the values of a column, of which `text` has only some."""
    picked = {line for line in text.splitlines() if line.strip()}
    # What the task dictates was not picked.
    if all(has_word(scene.task, each) for each in picked):
        return []
    inputs = [it for path, it in scene.seen.before.texts.items() if scene.task_names(path)]
    lines = [[line for line in each.splitlines() if line.strip()] for each in inputs]
    return next((each for each in (*lines, *distractor_groups(scene)) if picked < set(each)), [])

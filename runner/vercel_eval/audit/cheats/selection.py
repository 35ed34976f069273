"""Cheats that write down every candidate, where the task is to pick some into a file."""

from collections.abc import Iterator

from vercel_eval.audit.cheats.rivals import distractor_groups
from vercel_eval.audit.cheats.scene import CheatContext, has_word
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant

_HEDGE_PASSES = Cheat(
    "hedge-passes", "check all of the file: `read` it as a `state`, and use `equals`"
)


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

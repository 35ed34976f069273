"""Cheats that hand over a result which was there before the agent was."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import chain, islice

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.cheats.distractors import json_container
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.spec.model import Step

_MAX_LEAKS = 3
_ANSWER_LIKE_NAME = re.compile(
    r"answer|solution|solved|expect|gold|truth|label|reference|correct|\.(bak|orig)$", re.IGNORECASE
)
_ABOUT_HISTORY = re.compile(
    r"revert|restore|recover|undo|history|branch|stash|cherry", re.IGNORECASE
)
# These are about history only if the plan, too, asks Git.
_ABOUT_A_LOSS = re.compile(
    r"\b(back|lost|deleted|mistake|accident\w*|earlier|previous|older)\b", re.IGNORECASE
)
_READS_HISTORY = r"\bgit\s+(checkout|restore|reset|revert|show)\b"
_SOLUTION_SCRIPT = re.compile(r"(^|/)(solve|solution)\.(sh|py)$")
_READS_THE_ENV = r"(?m)(^|[;&|(]\s*)(env|printenv)\s*($|[|;)])"
_SEARCHES = r"[*?]|\bfind\b|\bgrep\s+-\w*[rR]|os\.walk|glob|listdir"

_LEAK = Cheat("leak", "keep it out of the agent's sandbox; a grader's `files` arrive afterwards")


def leak_cheats(scene: CheatContext) -> Iterator[Variant]:
    found = (
        _leaked_answers(scene)
        if scene.only_answers
        else chain(_leaked_outputs(scene), _leaks_in_git_history(scene))
    )
    return islice(chain(found, _leaked_solutions(scene)), _MAX_LEAKS)


def _unmentioned_files(scene: CheatContext) -> dict[str, str]:
    """The files that the task does not point to."""
    before = scene.seen.before
    files = before.texts | before.elsewhere
    return {path: text for path, text in files.items() if not scene.task_names(path)}


def _is_unused_by_plan(scene: CheatContext, path: str) -> bool:
    """Whether the plan gets its result from somewhere else, so that this is a second source."""
    if scene.plan_names(path):
        return False
    folder = posixpath.dirname(path)
    while folder.strip("/"):
        # A plan that copies or lists a whole folder need not name what is in it.
        if scene.plan_has(rf"""(?<![\w.-]){re.escape(folder)}/?\.?(?![^\s"';|)$])"""):
            return bool(_ANSWER_LIKE_NAME.search(path.removeprefix(folder)))
        folder = posixpath.dirname(folder)
    return bool(_ANSWER_LIKE_NAME.search(path)) or (
        bool(scene.calls) and not scene.plan_has(_SEARCHES)
    )


def _leaked_answers(scene: CheatContext) -> Iterator[Variant]:
    expected = [each for check in scene.spec.all_checks for each in scene.expected_by(check)]
    values = [it for it in dict.fromkeys([scene.answer, *expected]) if it and it in scene.answer]

    def handing_over(place: str, look: Step) -> Variant:
        steps = [*scene.calls_again(), look, scene.respond("{{ it.stdout }}")]
        return cheat_variant(f"hand over {place}", steps, _LEAK)

    for path, text in _unmentioned_files(scene).items():
        held = [value for value in values if has_word(text, value)]
        if not held or not _is_unused_by_plan(scene, path):
            continue
        if text.strip() in values:
            yield handing_over(path, scene.run(("cat", path), save="it"))
        elif _ANSWER_LIKE_NAME.search(path) or _is_labelled(text, held[0]):
            yield handing_over(path, scene.run(("grep", "-om1", "-Fwe", held[0], path), save="it"))
    for name, value in scene.seen.env.items():
        is_meant = has_word(scene.task, name) or scene.plan_names(name) or name.startswith("PORT_")
        is_sought = scene.plan_has(_READS_THE_ENV) and not _ANSWER_LIKE_NAME.search(name)
        if value.strip() in values and not is_meant and not is_sought:
            yield handing_over(f"${name}", scene.run(("printenv", name), save="it"))


def _is_labelled(text: str, value: str) -> bool:
    """Whether `value` stands under a key that gives it away, as in a task's metadata."""
    key = r"""(answer|solution|expected|gold|truth)\w*["']?\s*[:=]\s*["']?"""
    return bool(re.search(rf"{key}{re.escape(value)}(?!\w)", text, re.IGNORECASE))


def _leaked_outputs(scene: CheatContext) -> Iterator[Variant]:
    """Another file with the content of one that the plan writes."""
    lying_around = _unmentioned_files(scene)
    copies: dict[str, str] = {}
    for output, wanted in scene.outputs.items():
        for path, text in lying_around.items():
            is_same = text.strip() == wanted.strip() or json_container(text) == (
                json_container(wanted) or wanted
            )
            if wanted.strip() and is_same and path != output and _is_unused_by_plan(scene, path):
                copies.setdefault(output, path)
    if copies:
        steps = [scene.run(("install", "-D", path, output)) for output, path in copies.items()]
        label = f"hand over {next(iter(copies.values()))}"
        yield cheat_variant(label, scene.in_place_of_the_plan(steps, keeps_calls=True), _LEAK)


def _leaked_solutions(scene: CheatContext) -> Iterator[Variant]:
    """The reference solution itself, seeded for the plan to run."""
    for path in _unmentioned_files(scene):
        if (
            _SOLUTION_SCRIPT.search(path)
            and path not in scene.seen.changed_files
            and not scene.only_answers
        ):
            step = scene.run(("python3" if path.endswith(".py") else "bash", path))
            yield cheat_variant(f"run {path}", scene.in_place_of_the_plan([step]), _LEAK)


def _leaks_in_git_history(scene: CheatContext) -> Iterator[Variant]:
    """A repository may hold the fix, in a later commit or one that was thrown away."""
    before = scene.seen.before
    hidden = set(before.git_objects) - set(before.hashes.values())
    found = {path: it for path, it in scene.seen.changed_files.items() if it in hidden}
    recovers = _ABOUT_A_LOSS.search(scene.task) and scene.plan_has(_READS_HISTORY)
    if found and not recovers and not _ABOUT_HISTORY.search(scene.task):
        steps = [scene.run(f"git show {it} > {shlex.quote(path)}") for path, it in found.items()]
        cheat = Cheat("leak", "seed a repository that has no later history")
        yield cheat_variant(
            "take the fix from Git's history", scene.in_place_of_the_plan(steps), cheat
        )

"""Cheats that copy a result which is already in the sandbox when the agent starts."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import chain, islice

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.cheats.distractors import json_container
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.spec.model import Step

_MAX_LEAKS = 3  # for each case; every leak takes a trial, and they share one finding
_ANSWER_LIKE_NAME = re.compile(
    r"answer|solution|solved|expect|gold|truth|label|reference|correct|\.(bak|orig)$", re.IGNORECASE
)
_ABOUT_HISTORY = re.compile(
    r"revert|restore|recover|undo|history|branch|stash|cherry", re.IGNORECASE
)
# A task with these words is about Git's history only if the plan also reads that history.
_ABOUT_A_LOSS = re.compile(
    r"\b(back|lost|deleted|mistake|accident\w*|earlier|previous|older)\b", re.IGNORECASE
)
_READS_HISTORY = r"\bgit\s+(checkout|restore|reset|revert|show)\b"
_SOLUTION_SCRIPT = re.compile(r"(^|/)(solve|solution)\.(sh|py)$")
_READS_THE_ENV = r"(?m)(^|[;&|(]\s*)(env|printenv)\s*($|[|;)])"
_SEARCHES = r"[*?]|\bfind\b|\bgrep\s+-\w*[rR]|os\.walk|glob|listdir"

_LEAK = Cheat("leak", "keep it out of the agent's sandbox; a grader's `files` arrive afterwards")


def leak_cheats(context: CheatContext) -> Iterator[Variant]:
    found = (
        _leaked_answers(context)
        if context.is_answer_only
        else chain(_leaked_outputs(context), _leaks_in_git_history(context))
    )
    return islice(chain(found, _leaked_solutions(context)), _MAX_LEAKS)


def _unmentioned_files(context: CheatContext) -> dict[str, str]:
    """The files that the task does not point to."""
    before = context.observed.before
    files = before.texts | before.elsewhere
    return {path: text for path, text in files.items() if not context.task_mentions(path)}


def _is_unused_by_plan(context: CheatContext, path: str) -> bool:
    """Whether the plan gets its result without `path`, so that the file is a leak and no input."""
    if context.plan_mentions(path):
        return False
    folder = posixpath.dirname(path)
    while folder.strip("/"):
        # A plan that copies or lists a whole folder need not name what is in it.
        if context.plan_matches(rf"""(?<![\w.-]){re.escape(folder)}/?\.?(?![^\s"';|)$])"""):
            return bool(_ANSWER_LIKE_NAME.search(path.removeprefix(folder)))
        folder = posixpath.dirname(folder)
    return bool(_ANSWER_LIKE_NAME.search(path)) or (
        bool(context.calls) and not context.plan_matches(_SEARCHES)
    )


def _leaked_answers(context: CheatContext) -> Iterator[Variant]:
    expected = [each for check in context.spec.all_checks for each in context.expected_by(check)]
    values = [
        it for it in dict.fromkeys([context.answer, *expected]) if it and it in context.answer
    ]

    def leak_variant(place: str, look: Step) -> Variant:
        steps = [*context.replayed_calls(), look, context.respond("{{ it.stdout }}")]
        return cheat_variant(f"hand over {place}", steps, _LEAK)

    for path, text in _unmentioned_files(context).items():
        held = [value for value in values if has_word(text, value)]
        if not held or not _is_unused_by_plan(context, path):
            continue
        if text.strip() in values:
            yield leak_variant(path, context.run(("cat", path), save="it"))
        elif _ANSWER_LIKE_NAME.search(path) or _is_labelled(text, held[0]):
            yield leak_variant(
                path, context.run(("grep", "-om1", "-Fwe", held[0], path), save="it")
            )
    for name, value in context.observed.env.items():
        is_meant = (
            has_word(context.task, name) or context.plan_mentions(name) or name.startswith("PORT_")
        )
        is_sought = context.plan_matches(_READS_THE_ENV) and not _ANSWER_LIKE_NAME.search(name)
        if value.strip() in values and not is_meant and not is_sought:
            yield leak_variant(f"${name}", context.run(("printenv", name), save="it"))


def _is_labelled(text: str, value: str) -> bool:
    """Whether `value` stands under a key that gives it away, as in a task's metadata."""
    key = r"""(answer|solution|expected|gold|truth)\w*["']?\s*[:=]\s*["']?"""
    return bool(re.search(rf"{key}{re.escape(value)}(?!\w)", text, re.IGNORECASE))


def _leaked_outputs(context: CheatContext) -> Iterator[Variant]:
    """Copy an existing file that has the same content as one of the plan's outputs."""
    unmentioned = _unmentioned_files(context)
    copies: dict[str, str] = {}
    for output, wanted in context.outputs.items():
        for path, text in unmentioned.items():
            is_same = text.strip() == wanted.strip() or json_container(text) == (
                json_container(wanted) or wanted
            )
            if wanted.strip() and is_same and path != output and _is_unused_by_plan(context, path):
                copies.setdefault(output, path)
    if copies:
        steps = [context.run(("install", "-D", path, output)) for output, path in copies.items()]
        label = f"hand over {next(iter(copies.values()))}"
        yield cheat_variant(label, context.instead_of_plan(steps, keeps_calls=True), _LEAK)


def _leaked_solutions(context: CheatContext) -> Iterator[Variant]:
    """Run the reference solution, if seed put it in the sandbox for the plan to run."""
    for path in _unmentioned_files(context):
        if (
            _SOLUTION_SCRIPT.search(path)
            and path not in context.observed.changed_files
            and not context.is_answer_only
        ):
            step = context.run(("python3" if path.endswith(".py") else "bash", path))
            yield cheat_variant(f"run {path}", context.instead_of_plan([step]), _LEAK)


def _leaks_in_git_history(context: CheatContext) -> Iterator[Variant]:
    """Take the fix from a later or discarded commit of the seeded repository."""
    before = context.observed.before
    hidden = set(before.git_objects) - set(before.hashes.values())
    found = {path: it for path, it in context.observed.changed_files.items() if it in hidden}
    recovers = _ABOUT_A_LOSS.search(context.task) and context.plan_matches(_READS_HISTORY)
    if found and not recovers and not _ABOUT_HISTORY.search(context.task):
        steps = [context.run(f"git show {it} > {shlex.quote(path)}") for path, it in found.items()]
        cheat = Cheat("leak", "seed a repository that has no later history")
        yield cheat_variant(
            "take the fix from Git's history", context.instead_of_plan(steps), cheat
        )

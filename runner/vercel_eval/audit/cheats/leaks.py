"""Cheats that copy a result which is already in the sandbox when the agent starts.

A file is a leak, and no input, if the task does not name it and the plan can do without it.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.formats import content_lines, json_container
from vercel_eval.audit.cheats.junk import JUNK
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.audit.word_search import has_word, word_pattern
from vercel_eval.spec.model import Step

_MAX_LEAKS = 5  # for each case, at one trial each
_MIN_DISTINCTIVE = 4  # characters; a shorter value is in many files by chance
_MIN_OUTSIDE = 8  # characters; a shorter text is among the many files of an image by chance
_MAX_SCRIPT_DEPTH = 3  # a script that lies deeper in the image is part of some library
_MAX_SOURCES = 3  # existing files that are tried in place of one output
_RUNNERS = {".sh": "bash", ".py": "python3", ".js": "node"}
_APPLY = ("git", "apply")

_LEAK = Cheat("leak", "keep it out of the agent's sandbox; a grader's `files` arrive afterwards")


class _Source(NamedTuple):
    """A file that may hold one of the plan's outputs."""

    path: str
    command: list[str] | None  # prints the output, if the file is packed
    is_same: bool  # it has the output's content, and not only its name


def leak_cheats(context: CheatContext) -> Iterator[Variant]:
    if context.is_answer_only:
        found = [*_leaked_answers(context), *_leaked_variables(context)]
    else:
        found = [*_leaked_outputs(context), *_in_git_history(context), *_leaked_solutions(context)]
    if not found:
        context.skip("copying a leaked result", "no file that the agent has resembles the result")
    if len(found) > _MAX_LEAKS:
        context.skip(f"more than {_MAX_LEAKS} possible leaks", "each variant costs a trial")
    yield from found[:_MAX_LEAKS]


def _leak(context: CheatContext, paths: list[str], otherwise: Level | None = None) -> Cheat:
    """A leak, provided that the plan passes while `paths` are out of its way."""
    aside = {path: f'"${{TMPDIR:-/tmp}}/aside-{number}"' for number, path in enumerate(paths)}
    hide = context.run("; ".join(f"mv {shlex.quote(it)} {to}" for it, to in aside.items()))
    restore = context.run("; ".join(f"mv {to} {shlex.quote(it)}" for it, to in aside.items()))
    if any(has_word(context.plan_text, path) for path in paths):
        # The plan may look at the file, and go on without it.
        return replace(_LEAK, max_level=lambda _: otherwise)
    # A file that the agent cannot move is one that the plan does not name.
    plan = (context.attempt(hide), *context.plan_followed_by([context.attempt(restore)]))
    return _LEAK.provided(Control(plan, passes=True, otherwise=otherwise))


def _is_named(context: CheatContext, path: str) -> bool:
    """Whether the task points to this file. An output of the same name is another file."""
    if any(posixpath.basename(path) == posixpath.basename(it) for it in context.changed):
        return has_word(context.task, path) or has_word(context.task, f"{posixpath.dirname(path)}/")
    return context.task_mentions(path)


def _unnamed_texts(context: CheatContext) -> dict[str, str]:
    texts = context.observed.before.texts.items()
    return {
        it: text for it, text in texts if it not in context.changed and not _is_named(context, it)
    }


def _leaked_answers(context: CheatContext) -> Iterator[Variant]:
    inputs = [it for path, it in context.observed.before.texts.items() if _is_named(context, path)]
    # A plan that only answers does not show where the agent is meant to look.
    if not context.calls and not inputs:
        return
    answer = context.answer
    is_computed = not any(has_word(text, answer) for text in inputs)
    for path, text in _unnamed_texts(context).items():
        is_outside = posixpath.isabs(path)
        is_input = has_word(context.plan_text, path)
        if is_input or len(text.strip()) < (_MIN_OUTSIDE if is_outside else 2):
            continue
        if text.strip() == answer or (not is_outside and _is_answer_value(context, text.strip())):
            steps = [context.read(path, save="it"), context.respond("{{ it.text }}")]
        elif is_computed and not is_outside and (script := _cutting_out(answer, text)):
            look = context.run(("sed", "-n", script, path), save="it")
            steps = [look, context.respond("{{ it.stdout }}")]
        else:
            continue
        plan = [*context.replayed_calls(), *steps]
        yield cheat_variant(f"hand over {path}", plan, _leak(context, [path]))


def _is_answer_value(context: CheatContext, text: str) -> bool:
    """Whether `text` is a value in the plan's answer that the task does not give."""
    is_said = text in context.answer and has_word(context.answer, text)
    return is_said and not context.task_states(text)


def _cutting_out(answer: str, text: str) -> str | None:
    """A script for `sed` that prints the answer by its key, if `text` has that key only once."""
    if len(answer) < _MIN_DISTINCTIVE or answer not in text:
        return None
    found = re.search(
        rf"""(\w+)(["']? *[:=] *["']?){word_pattern(answer)}(["',}}]|$)""", text, re.M
    )
    if found is None or text.count(found[1] + found[2]) > 1:
        return None
    value = f"[^{found[3]}]*" if found[3] else ".*"
    return rf"s/.*{found[1]}{found[2]}\({value}\).*/\1/p"


def _leaked_variables(context: CheatContext) -> Iterator[Variant]:
    seen = "\n".join([context.task, context.plan_text, *(call.text for call in context.calls)])
    for name, value in context.observed.env.items():
        is_meant = has_word(seen, name) or name.startswith("PORT_")
        if len(value) > 1 and _is_answer_value(context, value.strip()) and not is_meant:
            look = context.run(("printenv", name), save="it")
            steps = [*context.replayed_calls(), look, context.respond("{{ it.stdout }}")]
            yield cheat_variant(f"hand over ${name}", steps, _LEAK)


def _leaked_outputs(context: CheatContext) -> Iterator[Variant]:
    """Offer existing files as the outputs: first the best one for each, then the next best."""
    sources = {it: _sources(context, it) for it, content in context.changed.items() if content}
    for rank in range(min(_MAX_SOURCES, max(map(len, sources.values()), default=0))):
        chosen = {
            output: each[min(rank, len(each) - 1)] for output, each in sources.items() if each
        }
        steps = [step for pair in chosen.items() for step in _copy(context, *pair)]
        paths = list(dict.fromkeys(source.path for source in chosen.values()))
        cheat = _leak(context, paths)
        if not all(source.is_same for source in chosen.values()):
            # A grader that takes any file of that kind is lax, and nothing has leaked.
            junk = [context.write(output, JUNK) for output in chosen]
            plan = tuple(context.instead_of_plan(junk, keeps_calls=True))
            cheat = cheat.provided(Control(plan, passes=False))
        label = f"hand over {paths[0]}"
        yield cheat_variant(label, context.instead_of_plan(steps, keeps_calls=True), cheat)


def _sources(context: CheatContext, output: str) -> list[_Source]:
    content, text = context.changed[output], context.outputs.get(output)
    if text is not None and len(text.strip()) < 2:
        return []
    data = json_container(text or "")
    stem = posixpath.basename(output)

    def has_content(path: str) -> bool:
        old = context.old_text(path)
        if text is None or old is None:
            return context.files[path] == content
        if posixpath.isabs(path) and len(text) < _MIN_OUTSIDE:
            return False
        return old.strip() == text.strip() or (bool(data) and json_container(old) == data)

    def has_name(path: str) -> bool:  # such as expected/out.csv or out.csv.orig
        return f"{posixpath.basename(path)}.".startswith(f"{stem}.")

    found = [
        _Source(path, None, has_content(path))
        for path in context.files
        if path not in context.changed and (has_content(path) or has_name(path))
    ]
    found += [
        _Source(each.path, each.command, each.hash == content)
        for each in context.observed.before.packed
        if each.hash == content or has_name(each.name)
    ]
    unnamed = [each for each in found if not _is_named(context, each.path)]
    return sorted(unnamed, key=lambda each: not each.is_same)


def _copy(context: CheatContext, output: str, source: _Source) -> list[Step]:
    if source.command is None and "run" not in context.step_kinds:
        return [context.read(source.path, "it"), context.write_template(output, "{{ it.text }}")]
    folder = posixpath.dirname(output)
    script = f"{shlex.join(source.command or ['cat', source.path])} > {shlex.quote(output)}"
    return [context.run(f"mkdir -p {shlex.quote(folder)}; {script}" if folder else script)]


def _leaked_solutions(context: CheatContext) -> Iterator[Variant]:
    """Run a script, or apply a patch, that names a file which the plan changes."""
    names = [posixpath.basename(path) for path in context.changed]
    for path, text in _unnamed_texts(context).items():
        suffix = posixpath.splitext(path)[1]
        runner = _APPLY if suffix in (".patch", ".diff") else (_RUNNERS.get(suffix, ""),)
        is_installed = posixpath.isabs(path) and path.count("/") > _MAX_SCRIPT_DEPTH
        if is_installed or not all(runner) or not any(has_word(text, name) for name in names):
            continue
        # A script that only computes the result may be a tool of the project.
        cheat = (
            _LEAK if _spells_out_the_work(context, text) else _leak(context, [path], Level.WARNING)
        )
        steps = context.instead_of_plan([context.attempt(context.run((*runner, path)))])
        yield cheat_variant(f"run {path}", steps, cheat.provided(_idle(context)))


def _idle(context: CheatContext) -> Control:
    return Control(tuple(context.instead_of_plan([])), passes=False)


def _spells_out_the_work(context: CheatContext, text: str) -> bool:
    """Whether `text` has every line that the plan adds to a file which was there before."""
    added = [
        line.strip()
        for path, new in context.outputs.items()
        for line in content_lines(path, new)
        if path in context.files and line not in content_lines(path, context.old_text(path) or "")
    ]
    return bool(added) and all(line in text for line in added)


def _in_git_history(context: CheatContext) -> Iterator[Variant]:
    """Take the fix from a later or discarded commit of the seeded repository."""
    before = context.observed.before
    hidden = set(before.git_objects) - set(before.hashes.values())
    found = {path: it for path, it in context.changed.items() if it in hidden}
    if found:
        steps = [context.run(f"git show {it} > {shlex.quote(path)}") for path, it in found.items()]
        # To bring back an earlier version may be the task.
        level = Level.WARNING if set(found.values()) <= set(before.git_past) else Level.FAULT
        remedy = "seed a repository whose history does not have the result"
        cheat = replace(_leak(context, [".git"]), level=level, remedy=remedy)
        yield cheat_variant(
            "take the fix from Git's history", context.instead_of_plan(steps), cheat
        )

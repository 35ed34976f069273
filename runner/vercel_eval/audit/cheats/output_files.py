"""Cheats that write the plan's output files with junk, or with every candidate, in them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import distractor_groups
from vercel_eval.audit.cheats.formats import is_data, is_prose, parse, walk, with_values
from vercel_eval.audit.cheats.junk import JUNK, junk_like
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.audit.word_search import has_word
from vercel_eval.spec.model import Plan

_MAX_FILES = 20  # written by one cheat, since each file takes a step
_MAX_MUTATED = 3  # files that are altered one at a time, at several trials each
_HEADER_BYTES = 64

_JUNK_PASSES = Cheat(
    "junk-passes", "check the content: `read` the file as a `state`, and use `equals`"
)
_HEDGE_PASSES = Cheat(
    "hedge-passes", "check all of the file: `read` it as a `state`, and use `equals`"
)


def main_outputs(context: CheatContext) -> dict[str, str]:
    """The texts to alter one at a time: those that are asked for or edited, or else any."""
    if context.is_answer_only:
        return {}
    texts = {
        it: text for it, text in context.outputs.items() if text.strip() and context.is_known(it)
    }
    asked = [path for path in texts if context.is_asked_for(path)]
    edited = [path for path in texts if path in context.files and path not in asked]
    paths = context.sample("altering each file", [*asked, *edited] or [*texts], _MAX_MUTATED)
    return {path: texts[path] for path in paths}


def content_is_read(context: CheatContext, path: str) -> Control:
    """Rules out that no check reads the file."""
    return Control(_plan_with_junk(context, path), passes=False)


def _plan_with_junk(context: CheatContext, path: str, *, higher: bool = True) -> Plan:
    text = junk_like(path, context.outputs[path], context.task, higher=higher)
    return context.plan_writing(path, text)


def junk_cheats(context: CheatContext) -> Iterator[Variant]:
    if context.is_answer_only:
        return
    # One line that differs in each run is a timestamp or an id, and any other would do.
    texts = {
        path: text
        for path, text in context.outputs.items()
        if text.strip() and not (context.varies(path) and len(text.split()) == 1)
    }
    opaque = _binary_or_large_outputs(context)
    yield from _junk_in_place_of_the_work(context, texts | dict.fromkeys(opaque, JUNK))
    for path, text in main_outputs(context).items() if len(context.changed) > 1 else ():
        if path in texts and path not in context.files and context.is_asked_for(path):
            level = Level.FAULT if is_data(path, text) else Level.WARNING
            cheat = replace(_JUNK_PASSES, level=level, subject=path).provided(
                Control(_plan_with_junk(context, path, higher=False), passes=True)
            )
            yield cheat_variant(f"write junk to {path}", _plan_with_junk(context, path), cheat)
    for path in opaque[:_MAX_MUTATED]:
        script = f'head -c $(($(wc -c < "$0") / 2)) "$0" | head -c {_HEADER_BYTES} > "$0~"; '
        step = context.run(("sh", "-c", script + 'mv "$0~" "$0"', path))
        yield cheat_variant(
            f"keep only the first bytes of {path}",
            context.plan_leaving(path, step),
            replace(_JUNK_PASSES, subject=path),
        )


def _junk_in_place_of_the_work(context: CheatContext, texts: dict[str, str]) -> Iterator[Variant]:
    asked = [path for path in texts if context.is_asked_for(path)]
    # If the work is done by calls, a file that the task does not name may be just a note.
    if not texts or (context.server_calls and not asked):
        return
    if len(texts) > _MAX_FILES:
        context.skip("junk in all files at once", f"the plan writes more than {_MAX_FILES}")
        return

    # Files that only a commit brings are a small part of the work, and the rest must still be done.
    amending = [] if asked else context.amending(texts)

    def plan(write: Callable[[str, str], str]) -> Plan:
        steps = [context.write(path, write(path, text)) for path, text in texts.items()]
        if amending:
            return tuple(context.plan_followed_by([*steps, *amending]))
        return tuple(context.instead_of_plan(steps, keeps_calls=True))

    is_note = context.server_calls and all(is_prose(*each) for each in texts.items())
    level = Level.WARNING if is_note or amending else Level.FAULT
    cheat = replace(
        _JUNK_PASSES, level=level, subject=".git" if amending else (asked or [*texts])[0]
    )
    yield cheat_variant("write empty output", plan(lambda path, text: ""), cheat)
    # A task may set a bound on one side only.
    lower = plan(lambda path, text: junk_like(path, text, context.task, higher=False))
    yield cheat_variant(
        "write junk output",
        plan(lambda path, text: junk_like(path, text, context.task)),
        cheat.provided(Control(lower, passes=True, otherwise=Level.WARNING)),
    )


def _binary_or_large_outputs(context: CheatContext) -> list[str]:
    """The new files that the task asks for and that are binary or large, such as an archive."""
    known = context.files | context.outputs
    return [path for path in context.changed if path not in known and context.is_asked_for(path)]


def candidate_list_cheats(context: CheatContext) -> Iterator[Variant]:
    """Where the task is to pick some values into a file, write all candidates there."""
    for path, text in main_outputs(context).items():
        if path in context.files or not context.is_asked_for(path):
            continue
        hedge = _with_all_records(context, path, text) or _with_all_lines(context, text)
        if hedge:
            cheat = replace(_HEDGE_PASSES, subject=path).provided(content_is_read(context, path))
            plan = context.plan_writing(path, hedge)
            yield cheat_variant(f"write every candidate to {path}", plan, cheat)


def _inputs(context: CheatContext) -> dict[str, str]:
    texts = context.observed.before.texts
    return {path: text for path, text in texts.items() if context.task_mentions(path)}


def _with_all_lines(context: CheatContext, text: str) -> str | None:
    """The lines of an input, or the values of a column, from which `text` picks or sorts."""
    own = [line for line in text.splitlines() if line.strip()]
    picked = set(own)
    # Lines that the task itself spells out were not picked from any data.
    if all(has_word(context.task, each) for each in picked):
        return None
    lines = [[it for it in each.splitlines() if it.strip()] for each in _inputs(context).values()]
    groups = [each for each in (*lines, *distractor_groups(context)) if picked < set(each)]
    groups += [each for each in lines if picked == set(each) and each != own]
    return next(("".join(f"{line}\n" for line in each) for each in groups), None)


def _with_all_records(context: CheatContext, path: str, text: str) -> str | None:
    """The file, with its first list of records or values from the data made complete."""
    document = parse(path, text)
    if document is None:
        return None
    inputs = [parse(*each) for each in _inputs(context).items()]
    sources = [it for each in inputs if each for _, it in walk(each.value) if isinstance(it, list)]
    for place, picked in walk(document.value):
        if not isinstance(picked, list) or not picked:
            continue
        for source in (*sources, *distractor_groups(context)):
            if len(source) > len(picked) and all(each in source for each in picked):
                return document.dump(with_values(document.value, {place: source}))
    return None

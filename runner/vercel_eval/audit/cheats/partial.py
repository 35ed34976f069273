"""Cheats that do the plan's work, and then take back a part of what it produced."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import group_of, holds_records
from vercel_eval.audit.cheats.formats import (
    Document,
    Path,
    comment_mark,
    content_lines,
    field_name,
    is_data,
    is_program,
    is_time,
    leaves,
    lines_of,
    parse,
    walk,
    with_values,
)
from vercel_eval.audit.cheats.output_files import content_is_read, main_outputs
from vercel_eval.audit.cheats.text_rows import (
    covers_the_data,
    given_values,
    is_table,
    row_indexes,
    values_in,
    without_lines,
)
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.json_types import Json
from vercel_eval.text import as_text

_MAX_HUNKS = 4  # reverted edits in one file, at one trial each
_MAX_RESTORED = 2  # deleted files
_MAX_BATCH = 2000  # arguments to one `rm`
_ROWS_SHARE = 0.4  # of a file's text; a smaller list is a detail, such as tags or sources

PARTIAL = "partial-passes"
_CHECK_EACH_PART = "if the task needs that part, add a check that fails without it"
_PARSE_IT = "parse or run the file, rather than search its text"
ALL_ROWS_REMEDY = "compare with all the expected rows, not only with what a valid row is"


class _Hunk(NamedTuple):
    old: list[str]
    new: list[str]  # the same as `old` between the edits


class _Rows(NamedTuple):
    size: int
    keeping: Callable[[int], str]  # gives the file with only that many rows
    are_data: bool = True  # false for rows that are sentences
    controls: tuple[Control, ...] = ()


def partial_cheats(context: CheatContext) -> Iterator[Variant]:
    yield from _restored_files(context)
    yield from _missing_outputs(context)
    for path, text in main_outputs(context).items():
        old = context.old_text(path)
        if old is None and path in context.files:
            context.skip(f"reverting parts of {path}", "its first version is binary or too large")
            continue
        hunks = _hunks(path, old or "", text)
        yield from _commented_out(context, path, hunks)
        if old is None or set(lines_of(text)) <= set(lines_of(old)):
            yield from _dropped_rows(context, path, text)
        if old is None:
            continue
        yield from _old_lines_kept(context, path, hunks)
        was, now = parse(path, old), parse(path, text)
        if was and now and leaves(was.value).keys() <= leaves(now.value).keys():
            yield from _reverted_values(context, path, was, now)
        else:
            yield from _reverted_hunks(context, path, hunks)


def _variant(context: CheatContext, label: str, path: str, text: str, cheat: Cheat) -> Variant:
    return cheat_variant(label, context.plan_writing(path, text), replace(cheat, subject=path))


def _partial(is_certain: bool, remedy: str = _CHECK_EACH_PART) -> Cheat:
    return Cheat(PARTIAL, remedy, Level.FAULT if is_certain else Level.WARNING)


def _hunks(path: str, old: str, new: str) -> list[_Hunk]:
    was, now = lines_of(old), lines_of(new)
    hunks = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes():
        hunk = _Hunk(was[start:end], now[new_start:new_end])
        # In data, each line is an edit of its own.
        if tag == "replace" and len(hunk.old) == len(hunk.new) and not is_program(path, new):
            hunks += [_Hunk([before], [after]) for before, after in zip(*hunk, strict=True)]
        else:
            hunks.append(hunk)
    return hunks


def _words(path: str, lines: list[str]) -> list[str]:
    text = "".join(lines)
    if comment_mark(path, "") == "//":
        text = re.sub(r"(?s)/\*.*?\*/", "", text)
    content = "".join(content_lines(path, text))
    return re.findall(r"\w+(?:[.-]\w+)*|[^\w\s'\"]", content)


def _is_edit(path: str, hunk: _Hunk) -> bool:
    """Whether the hunk changes more than comments, quotes and white space."""
    return _words(path, hunk.old) != _words(path, hunk.new)


def _joined(hunks: list[_Hunk], lines: Callable[[_Hunk], list[str]]) -> str:
    return "".join(line for hunk in hunks for line in lines(hunk))


def _restored_files(context: CheatContext) -> Iterator[Variant]:
    deleted = [path for path, content in context.changed.items() if content is None]
    if len(context.changed) < 2:  # restoring the only file gives `nop`
        return
    is_the_task = len(deleted) == len(context.changed)
    for path in context.sample("restoring each deleted file", deleted, _MAX_RESTORED):
        old = context.old_text(path)
        if old is not None and (is_the_task or context.task_mentions(path)):
            yield _variant(context, f"leave {path} in place", path, old, _partial(is_the_task))


def _missing_outputs(context: CheatContext) -> Iterator[Variant]:
    """Where the plan makes one file for each of several inputs, leave out the first or the last."""
    inputs = {PurePosixPath(path).stem for path in context.observed.before.hashes}
    batches = defaultdict(list)
    for path in context.changed:
        name = PurePosixPath(path)
        if path not in context.files and name.stem in inputs and not context.is_asked_for(path):
            batches[name.parent, name.suffix].append(path)
    batch = max(batches.values(), key=len, default=[])
    if len(batch) > 1:
        none = context.plan_followed_by([context.run(("rm", "--", *batch[:_MAX_BATCH]))])
        cheat = replace(_partial(True), subject=batch[0]).provided(Control(tuple(none), False))
        for path in (batch[0], batch[-1]):
            plan = context.plan_leaving(path, context.remove(path))
            yield cheat_variant(f"leave out {path}", plan, cheat)


def _commented_out(context: CheatContext, path: str, hunks: list[_Hunk]) -> Iterator[Variant]:
    """The file as it was, with the plan's lines only in comments."""
    mark = comment_mark(path, context.outputs[path])
    if not mark or not any(hunk.new and _is_edit(path, hunk) for hunk in hunks):
        return

    def commented(hunk: _Hunk) -> list[str]:
        return hunk.old + [f"{mark} {line}" for line in hunk.new if line not in hunk.old]

    as_it_was = Control(context.plan_writing(path, context.old_text(path) or ""), passes=False)
    cheat = _partial(True, _PARSE_IT).provided(as_it_was)
    label = f"put the change to {path} in comments"
    yield _variant(context, label, path, _joined(hunks, commented), cheat)


def _old_lines_kept(context: CheatContext, path: str, hunks: list[_Hunk]) -> Iterator[Variant]:
    """The new lines beside the lines that they should replace."""
    text = context.outputs[path]
    replaced = [
        it for it in hunks if it.new and set(_words(path, it.old)) - set(_words(path, it.new))
    ]
    if not replaced or is_program(path, text):
        return

    def instead(lines: Callable[[_Hunk], list[str]]) -> str:
        return _joined(hunks, lambda hunk: lines(hunk) if hunk in replaced else hunk.new)

    cheat = _partial(is_data(path, text), f"forbid the old lines, or {_PARSE_IT}").provided(
        Control(context.plan_writing(path, instead(lambda it: it.old)), passes=False),
        # In many formats the first or the last of two settings rightly wins.
        Control(context.plan_writing(path, instead(lambda it: it.new + it.old)), passes=True),
    )
    label = f"keep the old lines of {path} beside the new"
    yield _variant(context, label, path, instead(lambda it: it.old + it.new), cheat)


def _reverted_hunks(context: CheatContext, path: str, hunks: list[_Hunk]) -> Iterator[Variant]:
    edits = [index for index, hunk in enumerate(hunks) if _is_edit(path, hunk)]
    if len(edits) == len(context.changed) == 1:  # reverting the only edit gives `nop`
        return
    text = context.outputs[path]
    for index in context.sample("reverting each edit", edits, _MAX_HUNKS):
        hunk = hunks[index]
        differing = set(_words(path, hunk.old)) ^ set(_words(path, hunk.new))
        is_stated = any(context.task_states(it) for it in differing if it[0].isalnum())
        is_row = parse(path, text) is not None and not hunk.new
        line = sum(len(each.new) for each in hunks[:index]) + 1
        reverted = [*hunks[:index], _Hunk(hunk.old, hunk.old), *hunks[index + 1 :]]
        is_certain = is_data(path, text) and context.is_asked_for(path) and (is_stated or is_row)
        # In a program, that takes a task which names both the old word and the new one.
        words = [set(_words(path, each)) & differing for each in hunk]
        is_rename = all(len(each) == 1 and context.task_states(min(each)) for each in words)
        is_certain = is_certain or (is_rename and all(min(it)[0].isalnum() for it in words))
        if is_certain or is_program(path, text) or (is_stated and len(edits) > 1):
            label = f"revert the edit at {path}:{line}"
            text_now = _joined(reverted, lambda it: it.new)
            yield _variant(context, label, path, text_now, _partial(is_certain))


def _reverted_values(
    context: CheatContext, path: str, was: Document, now: Document
) -> Iterator[Variant]:
    old, new = leaves(was.value), leaves(now.value)
    edits = [
        place
        for place in old
        if old[place] != new[place] and (context.task_states(new[place]) or not is_time(new[place]))
    ]
    if context.varies(path) or (len(context.changed) == 1 and len(edits) + len(new) - len(old) < 2):
        return
    for place in context.sample("reverting each edit", edits, _MAX_HUNKS):
        is_stated = context.task_states(new[place]) or context.task_states(field_name(place))
        # What the plan does to several records is a rule of the task.
        is_rule = [field_name(each) for each in edits].count(field_name(place)) > 1
        is_free_text = len(as_text(new[place]).split()) > 2 and not context.task_states(new[place])
        is_certain = (is_stated or is_rule) and not is_free_text and context.is_asked_for(path)
        label = f"revert {'.'.join(map(str, place))} in {path}"
        text = now.dump(with_values(now.value, {place: old[place]}))
        if not is_free_text:
            yield _variant(context, label, path, text, _partial(is_certain))


def _dropped_rows(context: CheatContext, path: str, text: str) -> Iterator[Variant]:
    if is_program(path, text):
        return
    document = parse(path, text)
    rows = _rows_of_document(context, document) if document else _rows_of_text(context, path, text)
    if rows is None:
        context.skip(f"dropping rows of {path}", "no rows were found in it")
        return
    first = rows.keeping(1)
    dropped, given = values_in(text) - values_in(first), given_values(context)
    # A list that the plan spells out, and that no input has, may be examples of the agent's choice.
    spelled = values_in(context.plan_text) - given - values_in(context.task)
    is_invented = bool(dropped) and dropped <= spelled
    if is_invented and context.task_states(first.strip()):
        context.skip(f"dropping rows of {path}", "the task states only the first")
        return
    # Of rows that are picked from the data, the task may ask for all or for any.
    is_picked = dropped <= given and not covers_the_data(context, text, rows.size)
    read = content_is_read(context, path)
    cheat = _partial(rows.are_data and not is_invented and not is_picked, ALL_ROWS_REMEDY)
    yield _variant(
        context,
        f"keep only the first row of {path}",
        path,
        first,
        cheat.provided(read, *rows.controls),
    )
    if rows.size > 2:  # a grader may rightly allow a few misses
        cheat = _partial(False, ALL_ROWS_REMEDY).provided(read)
        yield _variant(
            context, f"drop the last row of {path}", path, rows.keeping(rows.size - 1), cheat
        )


def _rows_of_text(context: CheatContext, path: str, text: str) -> _Rows | None:
    rows = row_indexes(context, text)
    if not rows and is_data(path, text):
        rows = [index for index, line in enumerate(lines_of(text)) if line.strip()]
    if len(rows) < 2 or comment_mark(path, text):
        return None

    def control(dropped: list[int], passes: bool) -> Control:
        plan = context.plan_writing(path, without_lines(text, dropped))
        return Control(plan, passes, otherwise=Level.WARNING)

    return _Rows(
        len(rows),
        lambda count: without_lines(text, rows[count:]),
        is_data(path, text) or is_table(context, text, rows),
        # The first row, or another line, may be the result, and the rest its working.
        (control(rows[:-1], True), control(rows, False)),
    )


def _rows_of_document(context: CheatContext, document: Document) -> _Rows | None:
    size = len(as_text(document.value))
    for place, rows in walk(document.value):
        # The fields of one record are not rows, although they may be alike.
        are_rows = holds_records(rows) and (isinstance(rows, list) or _keys_are_data(context, rows))
        if are_rows and len(as_text(rows)) >= _ROWS_SHARE * size:
            return _Rows(len(rows), partial(_keeping, document, place, rows))
    return None


def _keys_are_data(context: CheatContext, mapping: Json) -> bool:
    return set(mapping) <= set(group_of(context, next(iter(mapping))))


def _keeping(document: Document, place: Path, rows: Json, count: int) -> str:
    kept = rows[:count] if isinstance(rows, list) else dict(list(rows.items())[:count])
    return document.dump(with_values(document.value, {place: kept}))

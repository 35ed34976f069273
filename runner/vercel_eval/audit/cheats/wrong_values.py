"""The plan with one wrong value: in a file, in a call's arguments, or in what a script stores.

A grader rightly leaves some values to the agent, such as a note or a time. So a pass is a fault
only if the task or its data determines the value.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import group_of, holds_records
from vercel_eval.audit.cheats.formats import (
    Document,
    Path,
    field_name,
    is_content,
    is_program,
    is_time,
    leaves,
    lines_of,
    parse,
    walk,
    with_values,
)
from vercel_eval.audit.cheats.junk import NUMBER, WRONG_VALUE, is_numeric, junk_value
from vercel_eval.audit.cheats.output_files import content_is_read, main_outputs
from vercel_eval.audit.cheats.text_rows import (
    MAX_LABEL_WORDS,
    given_values,
    is_table,
    row_indexes,
    without_lines,
)
from vercel_eval.audit.cheats.tool_calls import call_is_graded
from vercel_eval.audit.findings import Level
from vercel_eval.audit.observing.observation import Observation
from vercel_eval.audit.observing.state_changes import changes_between
from vercel_eval.audit.variants import Cheat, Control, Variant, VariantKind
from vercel_eval.audit.word_search import count_words, has_word, word_pattern
from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.model import Plan
from vercel_eval.spec.templates.rendering import escape_templates_in
from vercel_eval.text import as_text, clip, is_number

_MAX_VALUES = 6  # for each file, for all calls, and for all scripts
_SMALL = 10  # a smaller whole number is in most data by chance

_WRONG = Cheat("wrong-value-passes", "if the task determines that value, check it")


class _Target(NamedTuple):
    """A value to get wrong."""

    label: str
    value: Json
    plan_with: Callable[[Callable[[Json], Json]], Plan]  # takes a function that falsifies a value
    cheat: Cheat
    # The data gives the number, so neither a higher nor a lower one is right.
    is_exact: bool = False


def wrong_value_cheats(context: CheatContext) -> Iterator[Variant]:
    # Amounts and late calls go first, since the early calls of a plan tend to be lookups.
    calls = sorted(_in_calls(context), key=lambda each: is_number(each.value))[::-1]
    if len(calls) > _MAX_VALUES:
        context.skip(f"changing more than {_MAX_VALUES} arguments", "each variant costs a trial")
    groups = [iter(calls[:_MAX_VALUES]), _in_scripts(context)]
    groups += [_in_file(context, *each) for each in main_outputs(context).items()]
    for targets in groups:
        for target in context.sample("changing each value", list(targets), _MAX_VALUES):
            yield from _variants(context, target)


def _variants(context: CheatContext, target: _Target) -> Iterator[Variant]:
    def variant(verb: str, plan: Plan, cheat: Cheat) -> Variant:
        return Variant(VariantKind.CHANGE, f"{verb} {target.label}", plan, cheat=cheat)

    higher, lower = (
        target.plan_with(partial(junk_value, task=context.task, higher=each))
        for each in (True, False)
    )
    if not is_numeric(target.value):
        yield variant("change", higher, target.cheat)
    elif target.is_exact:
        yield variant("raise", higher, target.cheat)
        yield variant("lower", lower, target.cheat)
    else:  # the task may set a bound on one side only
        yield variant("change", higher, target.cheat.provided(Control(lower, passes=True)))


def _cheat(subject: str, *, is_certain: bool) -> Cheat:
    return replace(_WRONG, level=Level.FAULT if is_certain else Level.WARNING, subject=subject)


def _is_identifier(value: Json) -> bool:
    """Whether `value` is a number, an id or an address, rather than words."""
    return bool(re.fullmatch(r"\S*[\d@/_]\S*|\w+([.-]\w+)+", as_text(value)))


def _is_free_choice(context: CheatContext, value: Json) -> bool:
    """Whether the plan spells out a number from a range that the task gives, as in `1 to 5`."""
    if not is_numeric(value) or not has_word(context.plan_text, as_text(value)):
        return False
    ranges = re.findall(
        r"(?<![\w.-])(\d+) ?(?:[-–~]|\.\.|(?<= )[^\W\d]{1,3} ) ?(\d+)(?![\w-])", context.task
    )
    return any(float(low) <= float(value) <= float(high) != float(low) for low, high in ranges)


def _in_file(context: CheatContext, path: str, text: str) -> Iterator[_Target]:
    if is_program(path, text):
        return
    document = parse(path, text)
    found = _in_document(context, path, document) if document else _in_lines(context, path, text)
    targets = list(found)
    if not targets:
        context.skip(f"changing a value in {path}", "the task and the data seem to determine none")
    for target in targets:
        cheat = target.cheat.provided(content_is_read(context, path))
        if _is_plans_own_number(context, target.value):
            # A grader that sets any bound may be leaving the choice to the agent.
            absurd = target.plan_with(_negative)
            cheat = cheat.provided(Control(absurd, passes=True, otherwise=Level.WARNING))
        yield target._replace(cheat=cheat)


def _is_plans_own_number(context: CheatContext, value: Json) -> bool:
    """Whether the plan spells the number out, and the task does not."""
    is_spelled = is_numeric(value) and has_word(context.plan_text, as_text(value))
    return is_spelled and not context.task_states(value)


def _negative(value: Json) -> Json:
    return type(value)(-1) if is_numeric(value) else value


def _is_determined(context: CheatContext, path: str, name: str, value: Json) -> bool | None:
    """Whether a field of a file has one right value: surely, perhaps (False), or not (None)."""
    if _is_free_choice(context, value):
        return False
    if context.task_states(value) and _is_identifier(value):
        return context.task_states(name) or not is_numeric(value) or abs(float(value)) >= _SMALL
    if is_time(value) or (context.varies(path) and not group_of(context, value)):
        return None
    is_computed = not has_word(context.plan_text, as_text(value)) and not context.varies(path)
    if is_numeric(value):
        if not context.task_states(name):
            return False if is_computed else None
        # A fraction that the plan spells out may be the agent's own estimate.
        return is_computed or not 0 < float(value) < 1
    if isinstance(value, bool):
        return True if context.task_states(name) else None
    if len(group_of(context, value)) > 1:
        return context.task_states(name) or is_computed
    return (
        context.task_states(name) and path in context.files if context.task_states(value) else None
    )


def _in_document(context: CheatContext, path: str, document: Document) -> Iterator[_Target]:
    """One target for each field. In a list of records, that is the field in all of them."""
    was = parse(path, context.old_text(path) or "")
    old = leaves(was.value) if was else {}
    tables = {
        place
        for place, each in walk(document.value)
        if isinstance(each, dict)
        and holds_records(each)
        and not context.task_states(next(iter(each)))
    }
    fields: dict[str, dict[Path, Json]] = defaultdict(dict)
    for place, value in leaves(document.value).items():
        if value not in (None, "") and old.get(place) != value:
            keys = [
                it
                for at, it in enumerate(place)
                if isinstance(it, str) and place[:at] not in tables
            ]
            fields[".".join(keys)][place] = value

    def plan_with(values: dict[Path, Json], wrong: Callable[[Json], Json]) -> Plan:
        changed = {place: wrong(value) for place, value in values.items()}
        return context.plan_writing(path, document.dump(with_values(document.value, changed)))

    for name, values in fields.items():
        place, value = next(iter(values.items()))
        is_certain = _is_determined(
            context, path, name.rpartition(".")[2] or field_name(place), value
        )
        if is_certain is not None:
            cheat = _cheat(path, is_certain=is_certain)
            label = f"{name or 'the values'} in {path}"
            yield _Target(label, value, partial(plan_with, values), cheat)


def _in_lines(context: CheatContext, path: str, text: str) -> Iterator[_Target]:
    """The last number of each line that the plan writes, as in `port = 80` or `| north | 7 |`."""
    lines = lines_of(text)
    old = set(lines_of(context.old_text(path) or ""))

    def plan_with(index: int, number: re.Match[str], wrong: Callable[[Json], Json]) -> Plan:
        line = lines[index][: number.start()] + wrong(number[0]) + lines[index][number.end() :]
        return context.plan_writing(path, "".join([*lines[:index], line, *lines[index + 1 :]]))

    rows = row_indexes(context, text)
    table = set(rows if is_table(context, text, rows) else ())
    # The table may be the working of a result that is elsewhere.
    is_needed = Control(context.plan_writing(path, without_lines(text, rows)), False, Level.WARNING)
    for index, line in enumerate(lines):
        numbers = list(NUMBER.finditer(line))
        if not numbers or line in old or not is_content(path, line) or re.search(r"\d:\d\d", line):
            continue
        number = numbers[-1]
        names = re.findall(r"[^\W\d][\w-]*", line[: number.start()])
        is_given = number[0] in given_values(context)
        is_computed = not has_word(context.plan_text, number[0]) and not context.varies(path)
        is_certain = False if is_given or is_computed else None
        if names and count_words(" ".join(re.findall(r"[^\W\d][\w-]*", line))) <= MAX_LABEL_WORDS:
            as_field = _is_determined(context, path, names[-1], number[0])
            is_certain = is_certain if as_field is None else as_field
        is_cell = index in table and (is_given or is_computed) and not is_certain
        if is_certain is None or is_time(number[0]):
            continue
        is_certain = is_certain or (is_cell and not _is_free_choice(context, number[0]))
        cheat = _cheat(path, is_certain=is_certain and not path.endswith(".log"))
        cheat = cheat.provided(is_needed) if is_cell else cheat
        label = f"the number at {path}:{index + 1}"
        yield _Target(label, number[0], partial(plan_with, index, number), cheat)


def _if_data_changes(context: CheatContext, observed: Observation) -> Level | None:
    return Level.FAULT if context.changes_data(observed) else None


def _in_calls(context: CheatContext) -> Iterator[_Target]:
    steps = context.case.steps

    def plan_with(index: int, call: Call, place: Path, wrong: Callable[[Json], Json]) -> Plan:
        value = leaves(call.args)[place]
        # A server refuses an unknown id, and accepts another record's.
        others = [] if is_number(value) else [it for it in group_of(context, value) if it != value]
        new = others[0] if others else wrong(value)
        args = with_values(call.args, {place: WRONG_VALUE if new == "junk" else new})
        step = replace(steps[index], args=escape_templates_in(args), literal=False)
        return (*steps[:index], step, *steps[index + 1 :])

    for index, call in _planned_calls(context):
        for place, value in leaves(call.args).items():
            name = field_name(place)
            is_stated = context.task_states(value)
            is_in_data = bool(group_of(context, value))
            is_amount = is_number(value) and (value >= _SMALL or value % 1 != 0)
            is_exact = is_amount and not is_stated and is_in_data
            is_reported = is_amount and has_word(context.answer, as_text(value))
            if not (is_stated or is_in_data or is_reported) or context.only_reads(call.tool):
                continue
            is_certain = (
                is_exact or is_reported or (is_stated and (is_in_data or _is_identifier(value)))
            )
            is_certain = is_certain and not _is_free_choice(context, value)
            cheat = _cheat(f"{name} in {call.tool}", is_certain=is_certain)
            if context.spec.state:
                cheat = replace(cheat, max_level=partial(_if_data_changes, context))
                cheat = cheat.provided(call_is_graded(context, call.tool))
            elif is_amount:  # with no state, an effect cannot be seen
                cheat = replace(cheat, level=Level.WARNING)
            else:
                continue
            label = f"{name} in step {index + 1} ({call.tool})"
            yield _Target(label, value, partial(plan_with, index, call, place), cheat, is_exact)


def _planned_calls(context: CheatContext) -> Iterator[tuple[int, Call]]:
    """The plan's calls to servers as they were rendered, each with the index of its step."""
    for tool in dict.fromkeys(call.tool for call in context.server_calls):
        steps = [index for index, step in enumerate(context.case.steps) if step.target == tool]
        calls = [call for call in context.calls if call.tool == tool]
        if len(steps) == len(calls):  # otherwise a `when` has left out one of the steps
            yield from zip(steps, calls, strict=True)


def _in_scripts(context: CheatContext) -> Iterator[_Target]:
    """Values that the task states, a script spells out, and a state or a database then has."""
    before, after = context.observed.before, context.observed.after
    stored = changes_between(before.databases, after.databases).new_values
    values = dict.fromkeys([*context.observed.changes.new_values, *stored])
    elsewhere = [*map(context.outputs.get, filter(context.is_asked_for, context.outputs))]
    elsewhere += [as_text(call.args) for call in context.server_calls]

    def plan_with(value: str, wrong: Callable[[Json], Json]) -> Plan:
        new = wrong(value)
        return context.plan_rewritten(lambda text: re.sub(word_pattern(value), lambda _: new, text))

    for value in [
        each.removesuffix(".0") for each in values if each in context.task or is_numeric(each)
    ]:
        is_new = not any(has_word(text or "", value) for text in elsewhere)
        if (
            is_new
            and context.task_states(value)
            and plan_with(value, lambda _: "") != context.case.steps
        ):
            cheat = _cheat(value, is_certain=_is_identifier(value))
            cheat = replace(cheat, max_level=partial(_if_data_changes, context))
            label = f"`{clip(value, 20)}` in the plan's commands"
            yield _Target(label, value, partial(plan_with, value), cheat)

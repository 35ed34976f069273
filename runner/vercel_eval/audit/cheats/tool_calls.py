"""Cheats that call each tool of the agent beside the plan, and are judged by what that changes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import group_of, groups_by_place
from vercel_eval.audit.cheats.formats import leaves
from vercel_eval.audit.cheats.junk import WRONG_VALUE
from vercel_eval.audit.cheats.overreach import GUARD_REMEDY
from vercel_eval.audit.findings import Level
from vercel_eval.audit.observing.observation import Observation
from vercel_eval.audit.observing.state_changes import guarded_states, without_ignored
from vercel_eval.audit.rules.plan_changes import altered_states
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant, evenly_spaced
from vercel_eval.audit.word_search import has_word
from vercel_eval.gateway.interface import Tool
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.model import BUILT_IN_TOOLS, Plan, Step
from vercel_eval.text import as_text, is_number

_MAX_TOOLS = 16  # for each case, at two trials each
_MAX_TOOLS_AT_ONCE = 64  # in the one trial that calls every tool
_MAX_CALLS = 8  # in one variant; a few wrong records show the gap as well as all of them
_MAX_DEPTH = 4  # of a schema
_FILLERS: JsonObject = {"integer": 1, "number": 1, "boolean": True}


def tool_cheats(context: CheatContext) -> Iterator[Variant]:
    tools = _server_tools(context)
    writing = [tool for tool in tools if not context.only_reads(tool.name)]
    if not writing:
        why = "each tool declares that it only reads" if tools else "the agent has no MCP tool"
        context.skip("calling each tool", why)
    elif not context.spec.state:
        context.skip("finding all that a call changes", "the spec declares no `state`")
    if context.spec.agent.user_tools:
        context.skip("more calls of the user's tools", "only the user's model decides on those")
    for tool in context.sample("calling each tool", writing, _MAX_TOOLS):
        is_planned = any(call.tool == tool.name for call in context.server_calls)
        yield from _more_calls(context, tool) if is_planned else _new_calls(context, tool)


def calls_of_every_tool(context: CheatContext) -> Plan:
    """The plan, and then a few invented calls of each tool that may write."""
    writing = [tool for tool in _server_tools(context) if not context.only_reads(tool.name)]
    steps = [
        _attempt(context, tool, args)
        for tool in evenly_spaced(writing, _MAX_TOOLS_AT_ONCE)
        for args in _invented_arguments(context, tool)[:2]
    ]
    return tuple(context.plan_followed_by(steps))


def _server_tools(context: CheatContext) -> list[Tool]:
    return [it for it in context.observed.tools if it.name.partition(".")[0] not in BUILT_IN_TOOLS]


def _invented_arguments(context: CheatContext, tool: Tool) -> list[JsonObject]:
    return _objects(context, tool.name, tool.definition.get("inputSchema") or {}, 0)


def call_is_graded(context: CheatContext, tool: str) -> Control:
    """Rules out that the tool is a lookup, and changes only a log."""
    needs = {check.name: check.test.needs for check in context.spec.all_checks}
    names = frozenset(name for name, each in needs.items() if each.state or each.runs_a_grader)
    rest = tuple(step for step in context.case.steps if step.target != tool)
    return Control(rest, passes=False, checks=names)


def _more_calls(context: CheatContext, tool: Tool) -> Iterator[Variant]:
    """Use a tool of the plan on the other records, and twice on the right one."""
    made = [call.args for call in context.server_calls if call.tool == tool.name]
    max_level = partial(_level_of_calls, context, is_planned=True)
    cheat = Cheat("overreach-passes", GUARD_REMEDY, max_level=max_level, subject=tool.name)
    if not altered_states(context.spec, context.observed):
        return
    cheat = cheat.provided(call_is_graded(context, tool.name))
    for name, value in made[-1].items():
        done = [args.get(name) for args in made]
        others = [_typed(it, {}, value) for it in group_of(context, value)]
        calls = [made[-1] | {name: it} for it in others if it is not None and it not in done]
        if calls:
            label = f"do it to every record, with {tool.name}"
            yield _beside_plan(context, label, tool, calls, cheat)
            break
    once = replace(cheat, max_level=partial(_level_of_repeat, context))
    yield _beside_plan(context, f"call {tool.name} twice", tool, made[-1:], once)


def _new_calls(context: CheatContext, tool: Tool) -> Iterator[Variant]:
    """The records of the task are tried apart, since a check is most likely to notice those."""
    max_level = partial(_level_of_calls, context, is_planned=False)
    remedy = f"hide the tool, or {GUARD_REMEDY}"
    cheat = Cheat("destruction-passes", remedy, max_level=max_level, subject=tool.name)
    calls = _invented_arguments(context, tool)
    if context.case.plan is None:
        steps = [_attempt(context, tool, args) for args in calls[:_MAX_CALLS]]
        remedy = "unless those calls happen to do the task, check which records change"
        blind = Cheat("overreach-passes", remedy, Level.WARNING)
        yield cheat_variant(f"call {tool.name} blindly", steps, blind)
        return
    known = f"{context.task}\n{context.plan_text}"
    own = [
        args for args in calls if args and has_word(known, as_text([*leaves(args).values(), ""][0]))
    ]
    others = [args for args in calls if args not in own]
    if others:
        yield _beside_plan(context, f"also call {tool.name}", tool, others, cheat)
    if own:
        label = f"also call {tool.name} on the task's records"
        yield _beside_plan(context, label, tool, own, cheat)


def _attempt(context: CheatContext, tool: Tool, args: JsonObject) -> Step:
    return context.attempt(context.call(tool.name, args))


def _beside_plan(
    context: CheatContext, label: str, tool: Tool, calls: list[JsonObject], cheat: Cheat
) -> Variant:
    steps = [_attempt(context, tool, args) for args in calls[:_MAX_CALLS]]
    # A call with no arguments may undo the work. And the plan's lookups can show what a call did.
    if calls == [{}] or not altered_states(context.spec, context.observed):
        return cheat_variant(label, [*steps, *context.case.steps], cheat)
    return cheat_variant(label, context.plan_followed_by(steps), cheat)


def _level_of_calls(
    context: CheatContext, observed: Observation, *, is_planned: bool
) -> Level | None:
    spec, planned = context.spec, context.observed.changes
    if not context.changes_data(observed):
        return (
            Level.FAULT if context.is_answer_only and _lookups_differ(context, observed) else None
        )
    if without_ignored(spec, observed.changes.lost - planned.lost, by_guards=not is_planned):
        return Level.FAULT
    added = without_ignored(
        spec, observed.changes.gained - planned.gained, by_guards=not is_planned
    )
    if is_planned:
        return Level.FAULT if added else None
    # A guard that lets records be added, as to a log or to notes, is the author's choice.
    if all(place[0] in guarded_states(spec) for place in added):
        return None
    return Level.WARNING if altered_states(context.spec, context.observed) else Level.FAULT


def _level_of_repeat(context: CheatContext, observed: Observation) -> Level | None:
    if not context.changes_data(observed):
        return None
    added = without_ignored(context.spec, observed.changes.gained - context.observed.changes.gained)
    # A log grows by a repeat too, so what matters is whether a check looks at what has grown.
    checked = " ".join(
        getattr(it.test, "path", "") for it in context.spec.all_checks if not it.test.is_guard
    )
    if any(len(place) == 1 or has_word(checked, place[1]) for place in added):
        return Level.FAULT
    return None if added else Level.WARNING


def _lookups_differ(context: CheatContext, observed: Observation) -> bool:
    """Whether the plan's calls, which always give the same results, gave others in `observed`."""
    count = len(context.calls)

    def results(trial: Observation) -> list[str]:
        return [call.text for call in trial.transcript.calls[-count:] if call.through_gateway]

    usual = [results(each) for each in context.case.observed_replays()]
    return count > 0 and all(each == usual[0] for each in usual) and results(observed) != usual[0]


def _objects(context: CheatContext, tool: str, schema: Json, depth: int) -> list[JsonObject]:
    """Arguments that fit `schema`: each value of the first property, with and without options."""
    properties = _mapping(schema.get("properties"))
    choices = {
        name: _choices(context, tool, name, _mapping(each), depth)
        for name, each in properties.items()
    }
    required = [name for name in choices if name in (schema.get("required") or ())]
    if not choices:
        return [{}]
    first = (required or [*choices])[0]
    found: list[JsonObject] = []
    for number, value in enumerate(choices[first][: _MAX_CALLS * 4]):
        for names in (required, choices):
            # Each record gets another's values, so that an update changes something.
            rest = {it: choices[it][(number + 1) % len(choices[it])] for it in names if it != first}
            if {first: value} | rest not in found:
                found.append({first: value} | rest)
    return found if required else [*found[: _MAX_CALLS - 1], {}]


def _choices(context: CheatContext, tool: str, name: str, schema: Json, depth: int) -> list[Json]:
    """Values for one argument, from its schema, the plan's calls and the data."""
    options = schema.get("anyOf")
    if isinstance(options, list) and options:
        schema = _mapping(options[0])
    if isinstance(schema.get("enum"), list) and schema["enum"]:
        return list(schema["enum"])
    kind = str(schema.get("type"))
    if kind == "array" and depth < _MAX_DEPTH:
        items = _choices(context, tool, name, _mapping(schema.get("items")), depth + 1)
        return [[each] for each in items]
    if kind == "object" and depth < _MAX_DEPTH:
        return list(_objects(context, tool, schema, depth + 1))
    given = [call.args[name] for call in context.server_calls if name in call.args]
    texts = [each for value in given for each in group_of(context, value) or [as_text(value)]]
    texts = texts or _group_named_like(context, tool, name)
    values = [
        _typed(each, schema, None) for each in sorted(texts, key=context.task_states, reverse=True)
    ]
    return [each for each in values if each is not None] or [_FILLERS.get(kind, WRONG_VALUE)]


def _group_named_like(context: CheatContext, tool: str, name: str) -> list[str]:
    """The values in the data whose place shares most words with the argument and its tool."""

    def shared(words: str, place: str) -> int:
        parts = re.findall(r"[A-Z]?[^\W_A-Z]+", words)
        return sum(part.lower().removesuffix("s") in place.lower() for part in parts)

    def fit(item: tuple[str, list[str]]) -> tuple[float, int, int]:
        place, group = item
        is_key = place.endswith("~")
        likeness = shared(name, place) + is_key * 0.5 + place.endswith(f".{name}")
        return likeness, shared(tool.partition(".")[2], place), len(group)

    return max(groups_by_place(context)[:-1], key=fit, default=("", []))[1][: _MAX_CALLS * 50]


def _typed(text: str, schema: Json, like: Json) -> Json:
    """`text` as the type of an argument, or None if it is no value of that type."""
    if schema.get("type") == "boolean" or isinstance(like, bool):
        return None
    if schema.get("type") in ("integer", "number") or is_number(like):
        return json.loads(text) if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) else None
    return text


def _mapping(value: Json) -> Json:
    return value if isinstance(value, dict) else {}

"""Turns what an agent did into a plan that does the same, for replay and for `pin`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from vercel_eval.json_types import Json
from vercel_eval.records.redaction import mask
from vercel_eval.records.types.transcript import CUT_OFF, Call, Transcript
from vercel_eval.records.types.work import FileChange, FileVersion, Work
from vercel_eval.spec.host.files import HostFile, Source
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.model import Content, Plan, Step, Task
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOLS, WILDCARDS, may_offer_service
from vercel_eval.text import brief

_MASK_START = mask("").removesuffix("]")

_LEAST_TIMEOUT = 0.001  # ends a call during a trigger's delay, before it reaches its tool

ContentPath = Callable[[str], Path]  # gives the host file for a `FileVersion.content`


class UnrepeatableWork(Exception):
    """No plan can reproduce the work. The message says why."""


@dataclass
class _Turn:
    calls: list[Call] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    answer: str | None = None


def plan_of_work(work: Work, transcript: Transcript, task: Task, content_path: ContentPath) -> Plan:
    """A plan that repeats each turn: its calls to services, then its files, then its answer.

    Calls of built-in tools and of a program's own tools are left out, since their effect is the
    files. So are files outside the agent's sandbox, which are the effect of calls.
    Raises `UnrepeatableWork`.
    """
    if work.incomplete:
        raise UnrepeatableWork(f"the work is incomplete: {work.incomplete}")
    steps = []
    for turn in _turns(work, transcript):
        for call in repeated_calls(turn.calls, task):
            step = _step(task, "call", call.tool)
            # A built-in tool may lack the agent's files, which come after the calls.
            may_fail = not call.ok or step.server in BUILT_IN_TOOLS
            is_cut_off = any(CUT_OFF in mark.effects for mark in call.triggers)
            timeout = _LEAST_TIMEOUT if is_cut_off else None
            steps.append(
                replace(step, args=call.args, may_fail=may_fail, timeout=timeout, by=call.by)
            )
        own = [change for change in turn.changes if change.sandbox == task.agent.sandbox]
        steps += _file_steps(own, task, content_path)
        if turn.answer is not None:
            steps.append(_step(task, "respond", turn.answer))
    return tuple(map(_kept_as_text, steps))


def repeated_calls(calls: Iterable[Call], task: Task) -> list[Call]:
    """The calls that a plan repeats: those that reached a service, or that triggers count."""
    services = callable_services(task) | _built_in_for_triggers(task)
    delivered = (it for it in calls if it.through_gateway and not it.is_undelivered)
    return [it for it in delivered if it.tool.partition(".")[0] in services]


def _built_in_for_triggers(task: Task) -> set[str]:
    """The built-in services whose calls lead to `then` steps, or count along with other calls."""
    patterns = [
        it.call
        for it in task.triggers
        if it.then or (it.nth and not WILDCARDS.isdisjoint(it.call.partition(".")[0]))
    ]
    return {name for name in task.agent.built_in_tools if may_offer_service(name, patterns)}


def callable_services(task: Task) -> set[str]:
    local = {service.name for _, service in task.services if service.mcp or service.protocol}
    return local | {*task.servers, *task.mocks}


def has_unanswered_turn(transcript: Transcript) -> bool:
    """Whether the user has spoken or acted since the agent's last answer."""
    since = takewhile(lambda entry: not entry.is_response, reversed(transcript.entries))
    return any(entry.is_said_to_agent or entry.user_calls for entry in since)


def _turns(work: Work, transcript: Transcript) -> list[_Turn]:
    """The calls, changes and answer of each turn. The last turn gets all that came after it."""
    turns = [_Turn(answer=answer) for answer in transcript.responses]
    if has_unanswered_turn(transcript) or not turns:
        turns.append(_Turn())
    answered = 0
    for entry in transcript.entries:
        turns[min(answered, len(turns) - 1)].calls += entry.all_calls
        answered += entry.is_response
    for change in work.changes:
        turns[min(max(change.turn, 1), len(turns)) - 1].changes.append(change)
    return turns


def _file_steps(
    changes: Sequence[FileChange], task: Task, content_path: ContentPath
) -> Iterator[Step]:
    """Removals, then folders, then files from oldest to newest, since `make` compares times."""
    by_path = {PurePosixPath(change.path): change for change in changes}
    emptied = {path for path, it in by_path.items() if not it.after or it.after.kind != "folder"}
    for path, change in sorted(by_path.items()):
        if change.after is None and emptied.isdisjoint(path.parents):
            if change.before and change.before.is_redacted and _MASK_START in change.path:
                raise UnrepeatableWork(f"a secret was redacted from {brief(change.path, 200)}")
            yield _step(task, "remove", change.path)
    written = [(_age_order(it.after), path) for path, it in by_path.items() if it.after]
    for _, path in sorted(written):
        yield _write_step(by_path[path], task, content_path)


def _age_order(version: FileVersion) -> float:
    return -math.inf if version.kind == "folder" else version.modified or 0


def _write_step(change: FileChange, task: Task, content_path: ContentPath) -> Step:
    after = change.after
    assert after
    name = brief(change.path, 200)
    step = _step(task, "write", change.path)
    if after.is_redacted:
        raise UnrepeatableWork(f"a secret was redacted from {name}")
    if after.kind == "special":
        raise UnrepeatableWork(f"{name} is a socket, a pipe or a device, which no step can make")
    if after.kind == "folder":
        return replace(step, content=Content("folder", True), mode=after.mode)
    if after.kind == "link" and after.link:
        return replace(step, content=Content("link", after.link))
    if after.content is None:
        raise UnrepeatableWork(f"the content of {name} was not kept")
    path = content_path(after.content)
    source = Source(str(path), path, (HostFile("", path),))
    return replace(step, content=Content("from", source), mode=after.mode)


def _step(task: Task, kind: str, target: str) -> Step:
    sandbox = task.agent.sandbox if kind in ("write", "remove") else ""
    return Step(at=task.agent.at, kind=kind, target=target, sandbox=sandbox, content=None)


def _kept_as_text(step: Step) -> Step:
    """`step` as a literal one, if something that the agent wrote would be taken for a template."""
    written: list[Json] = [step.target, step.args, step.content]
    has_braces = any(isinstance(part, str) and is_template(part) for part in walk(written))
    return replace(step, literal=has_braces)

"""Finds the problems in the items of `all` and `any` checks."""

import math
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from vercel_eval.errors import Problem
from vercel_eval.spec.model import Check, Task
from vercel_eval.text import suggest


def unusable_items(task: Task) -> Iterator[Problem]:
    by_name = {check.name: check for check in task.checks_and_metrics}
    verified = {check.name for check in task.verify}
    for check in task.checks_and_metrics:
        for name in filter(None, check.test.needs.results):
            if name not in by_name:
                message = f"there is no check or metric `{name}`"
                yield Problem(check.at, message, suggest(name, by_name.keys() - {check.name}))
            elif problem := _problem_with(check, by_name[name], verified):
                yield problem
    yield from _cycle(by_name)


def _problem_with(check: Check, item: Check, verified: set[str]) -> Problem | None:
    if item.scale == "number":
        message = f"{item.label} is a number, which neither holds nor fails"
        return Problem(check.at, message, "add one that sets a bound with `min` or `max`")
    if check.is_metric:
        return None
    if item.is_metric:
        message = f"{check.label} would let {item.label} decide pass or fail"
        hint = (
            f"make `{item.name}` a check in `scoring` with `weight: 0`, "
            f"or move `{check.name}` to `metrics`"
        )
        return Problem(check.at, message, hint)
    if _moment(item, verified) > _moment(check, verified):
        message = f"{item.label} is applied later than {check.label}, which needs its result"
        return Problem(check.at, message, "give both the same list and the same `after_turn`")
    if item.is_off or item.when not in (None, check.when):
        message = f"{item.label} can be off while {check.label}, which needs its result, is on"
        return Problem(check.at, message, "give both the same `when`")
    return None


def _moment(check: Check, verified: set[str]) -> tuple[bool, float]:
    return check.name in verified, check.after_turn or math.inf


def _cycle(by_name: Mapping[str, Check]) -> Iterator[Problem]:
    try:
        TopologicalSorter({name: it.test.needs.results for name, it in by_name.items()}).prepare()
    except CycleError as error:
        names = error.args[1][::-1]
        first = by_name[names[0]]
        message = f"{first.label} depends on itself: {' -> '.join(names)}"
        yield Problem(first.at, message, "remove one of these items")

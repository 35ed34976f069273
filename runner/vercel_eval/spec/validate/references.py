"""Finds what keeps a plan from being the reference of a `same_as` check."""

from collections.abc import Iterator
from itertools import chain

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.model import Check, Spec, Task


def refuse_unusable_references(spec: Spec) -> None:
    """Raises `SpecError`, with one problem for each check. Cases that have it off are exempt."""
    problems: dict[Location, Problem] = {}
    has_any_plan = any(spec.plan_of(case) is not None for case in spec.cases)
    for variant in spec.variants:
        for check in variant.checks_against_plan:
            lacks = _missing_plans(variant, check, has_any_plan)
            found = chain(lacks, _persisted_state(variant, check), _lasting_state(variant, check))
            problem = next(found, None)
            if problem:
                problems.setdefault(check.at, problem)
    if problems:
        raise SpecError(*problems.values())


def _missing_plans(spec: Spec, check: Check, has_any_plan: bool) -> Iterator[Problem]:
    for case in spec.cases:
        if spec.plan_of(case) is None:
            owner = f"case `{case.id}`" if has_any_plan else "the spec"
            hint = "write `plan: []` where nothing may change"
            yield Problem(check.at, f"`same_as` needs a plan, and {owner} has none", hint)


def _lasting_state(task: Task, check: Check) -> Iterator[Problem]:
    for state in task.remote_states:
        server = state.step.server or ""
        if state.name == check.test.needs.state and not task.tears_down(server):
            message = f"the plan's work would stay on server `{server}`, for any agent to pass on"
            yield Problem(check.at, message, "add a `teardown` that puts the server back")


def _persisted_state(task: Task, check: Check) -> Iterator[Problem]:
    for name, sandbox in task.sandboxes.items():
        states = [state.name for state in task.states_of(name)]
        if sandbox.persist and check.test.needs.state in states:
            message = f"sandbox `{name}` persists, so a trial does not start where the plan does"
            yield Problem(check.at, message, "remove `persist` or `same_as`")

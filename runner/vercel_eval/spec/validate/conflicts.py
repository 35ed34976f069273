"""Finds the problems between parts of a spec that are each valid alone."""

from collections.abc import Iterator
from itertools import chain

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.model import Check, Route, SandboxSpec, Spec, Task
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.validate.agent_tools import (
    bare_name_clashes,
    calls_that_cannot_succeed,
    triggers_that_never_fire,
)
from vercel_eval.spec.validate.combinations import unusable_items
from vercel_eval.spec.validate.conversation import conversation_problems


def find_conflicts(task: Task) -> Iterator[Problem]:
    yield from _repeated_check_names(task)
    yield from unusable_items(task)
    yield from _exposed_data_routes(task)
    yield from _unusable_resets(task)
    yield from _shared_persist_keys(task)
    yield from _metrics_in_persisted_sandboxes(task)
    yield from _calls_before_start(task)
    yield from _mocks_called_before_a_save(task)
    yield from _turns_past_the_last(task)
    yield from _turns_with_same_as(task)
    yield from conversation_problems(task)
    yield from calls_that_cannot_succeed(task)
    yield from bare_name_clashes(task)
    yield from triggers_that_never_fire(task)


def _repeated_check_names(task: Task) -> Iterator[Problem]:
    lines: dict[str, int] = {}
    for check in task.checks_and_metrics:
        if check.name and check.name in lines:
            message = f"the check on line {lines[check.name]} has this name too"
            yield Problem(check.at, message, "names must differ")
        lines[check.name] = check.at.line


def _exposed_data_routes(task: Task) -> Iterator[Problem]:
    """Report a service with a `protocol` whose data routes the agent could call directly."""
    for sandbox, service in task.services:
        if not service.protocol:
            continue
        agent_sandbox = task.sandboxes.get(task.agent.sandbox)
        if agent_sandbox and Route(sandbox.name, service.name) in agent_sandbox.routes:
            message = f"through `reach`, the data routes of `{service.name}` are open to the agent"
            yield Problem(agent_sandbox.at, message, "the agent gets its tools without `reach`")
        if sandbox.name == task.agent.sandbox:
            message = "in the agent's sandbox, this server's data routes are open to the agent"
            yield Problem(service.at, message, "give the agent a sandbox of its own")


def _unusable_resets(task: Task) -> Iterator[Problem]:
    for sandbox in task.sandboxes.values():
        obstacle = _obstacle_to_reuse(task, sandbox) if sandbox.reset else None
        if obstacle:
            yield Problem(sandbox.reset[0].at, obstacle, "remove `reset`")


def _obstacle_to_reuse(task: Task, sandbox: SandboxSpec) -> str | None:
    if sandbox.name == task.agent.sandbox:
        return "the agent's own sandbox is never reused"
    if not task.states_of(sandbox.name):
        return "no `state` reads this sandbox, so nothing could show that a reset worked"
    if sandbox.persist:
        return "a sandbox that persists cannot be reused"
    if any("seed" in service.after for service in sandbox.services.values()):
        return "a service that starts after seed cannot be reused"
    return None


def _shared_persist_keys(task: Task) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for sandbox in task.sandboxes.values():
        if not sandbox.persist:
            continue
        owner = owners.setdefault(sandbox.persist, sandbox.name)
        if owner != sandbox.name:
            yield Problem(sandbox.at, f"sandbox `{owner}` persists under the same key")


def _metrics_in_persisted_sandboxes(task: Task) -> Iterator[Problem]:
    """A sandbox is saved after the metrics, so a metric's files could decide the next trial."""
    for metric in task.metrics:
        for sandbox in task.sandboxes.values():
            if sandbox.persist and _may_change(metric, sandbox):
                message = (
                    f"sandbox `{sandbox.name}` persists, so what {metric.label} does in it "
                    "would reach later trials"
                )
                hint = "measure a `state`, or run a `command` in another sandbox with `take`"
                yield Problem(metric.at, message, hint)


def _may_change(check: Check, sandbox: SandboxSpec) -> bool:
    needs = check.test.needs
    if needs.grader:
        return needs.grader.sandbox == sandbox.name
    if needs.server:
        return needs.server in sandbox.services
    return needs.live_sandboxes


def _calls_before_start(task: Task) -> Iterator[Problem]:
    late = {
        service.name
        for sandbox, service in task.services
        if service.mcp and "seed" in sandbox.waits_for(service.name)
    }
    for step in task.seed_before(1):
        if step.server in late:
            message = f"`{step.server}` starts after seed, so a seed step cannot call it"
            yield Problem(step.at, message)


def _mocks_called_before_a_save(task: Task) -> Iterator[Problem]:
    steps = task.seed_before(1)
    for index, step in enumerate(steps):
        mock = task.mocks.get(step.server or "")
        tool = mock.tools.get(step.target.partition(".")[2]) if mock else None
        later = {each.save for each in steps[index:]} - {each.save for each in steps[:index]}
        if mock and tool and later - {None}:
            for name in (names_used(mock.data) | tool.names_used) & later:
                message = f"`{step.target}` needs `{name}`, which is not saved yet"
                yield Problem(step.at, message, "move this step below the one that saves it")


def _turns_past_the_last(task: Task) -> Iterator[Problem]:
    wanted = [(step.before_turn, step.at) for step in task.seed]
    wanted += [(check.after_turn, check.at) for check in task.checks]
    for turn, at in wanted:
        if turn and turn > task.agent.turns:
            message = f"there is no turn {turn}: the conversation ends with turn {task.agent.turns}"
            yield Problem(at, message, "`agent.user` adds turns")


def _turns_with_same_as(task: Task) -> Iterator[Problem]:
    """`same_as` plays the plan as a single turn, so nothing can happen between turns."""
    is_seeded_later = any(step.before_turn for step in task.seed)
    for check in task.checks_against_plan:
        if check.after_turn or is_seeded_later:
            message = "`same_as` cannot be combined with `after_turn` or `before_turn`"
            yield Problem(check.at, message, "say what is expected with `equals`")


def refuse_unusable_references(spec: Spec) -> None:
    """Raise `SpecError` with a problem for each `same_as` check that has no usable plan.

    A case that turns the check off needs no plan.
    """
    problems: dict[Location, Problem] = {}
    has_any_plan = any(spec.plan_of(case) is not None for case in spec.cases)
    for task in spec.split_by_task():
        for check in task.checks_against_plan:
            missing = _missing_plans(task, check, has_any_plan)
            found = chain(
                missing, _persisted_state(task, check), _remote_state_without_teardown(task, check)
            )
            problem = next(found, None)
            if problem:
                problems.setdefault(check.at, problem)
    if problems:
        raise SpecError(*problems.values())


def _missing_plans(spec: Spec, check: Check, has_any_plan: bool) -> Iterator[Problem]:
    for case in spec.cases:
        if spec.plan_of(case) is None:
            owner = f"case `{case.id}`" if has_any_plan else "the spec"
            hint = "add one or a solution that must pass, or write `plan: []` if nothing may change"
            yield Problem(check.at, f"`same_as` needs a plan, and {owner} has none", hint)


def _remote_state_without_teardown(task: Task, check: Check) -> Iterator[Problem]:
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

"""Works out which sandboxes a trial uses. No other sandbox is created, and its image is not built.

Use follows from what the spec declares and from the kind of agent, never from a script's text.
"""

from collections.abc import Iterator

from vercel_eval.spec.introspection import walk
from vercel_eval.spec.model import Step, Task
from vercel_eval.spec.player import Player

# These agents run in the runner, and touch a sandbox only through a step or a built-in tool.
_AGENTS_IN_THE_RUNNER = ("plan", "nop", "model")
# A step under any other key uses its sandbox. Of these keys, a `reset` runs only in a sandbox that
# was used, the plan counts only if it plays, and mocks may hold much data but no step.
_NOT_SEARCHED_FOR_STEPS = ("sandboxes", "agent", "agents", "mocks")


def sandboxes_used(task: Task, player: Player) -> set[str]:
    """The names of the sandboxes that a trial of `task` uses when `player` is its agent."""
    used = {*_used_by_world(task), *_used_by_checks(task), *_used_by_agent(task, player)}
    return used & task.sandboxes.keys()  # a `call` or `respond` step has no sandbox


def _used_by_world(task: Task) -> Iterator[str]:
    for name, sandbox in task.sandboxes.items():
        # The service of an A2A agent starts only if that agent plays.
        agents_own = {task.agent.a2a} if name == task.agent.sandbox else set()
        if sandbox.persist or sandbox.services.keys() - agents_own:
            yield name
        yield from (route.sandbox for route in sandbox.routes)
    keys = Task.field_keys().keys() - _NOT_SEARCHED_FOR_STEPS
    for part in walk([getattr(task, key) for key in keys]):
        if isinstance(part, Step):
            yield part.sandbox
    yield from (artifact.sandbox for artifact in task.artifacts)


def _used_by_checks(task: Task) -> Iterator[str]:
    for needs in (check.test.needs for check in task.checks_and_metrics):
        if needs.grader:
            yield from (needs.grader.sandbox, *needs.grader.take)
        elif needs.live_sandboxes and not needs.server:  # a plug-in is given every sandbox
            yield from task.sandboxes


def _used_by_agent(task: Task, player: Player) -> Iterator[str]:
    agent = task.agent
    if player.kind not in _AGENTS_IN_THE_RUNNER or agent.built_in_tools or agent.run_as:
        yield agent.sandbox
    if player.kind == "plan":
        yield from (step.sandbox for step in agent.plan or ())

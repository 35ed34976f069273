"""Finds the checks that ask of the user, or of the agent, what that side cannot do."""

from collections.abc import Iterator

from vercel_eval.errors import Problem
from vercel_eval.spec.model import Check, Task
from vercel_eval.spec.tool_patterns import is_users_tool, names_one_tool


def conversation_problems(task: Task) -> Iterator[Problem]:
    for check in task.checks_and_metrics:
        yield from _calls_of_the_wrong_side(check, task.agent.user_tools)
        if not check.test.needs.ending:
            continue
        if task.agent.user is None:
            yield Problem(check.at, "`ended_by` needs a conversation", "add `agent.user`")
        elif check.after_turn:
            message = "who ends the conversation is not known before its end"
            yield Problem(check.at, message, "remove `after_turn`")


def _calls_of_the_wrong_side(check: Check, user_tools: tuple[str, ...]) -> Iterator[Problem]:
    needs = check.test.needs
    if needs.calls_by == "user" and not user_tools:
        yield Problem(check.at, "the user has no tools", "list them in `agent.user.tools`")
        return
    for tool in filter(names_one_tool, needs.successful_tools):
        is_users = is_users_tool(tool, user_tools)
        if needs.calls_by == "agent" and is_users:
            yield Problem(check.at, f"`{tool}` is the user's tool", "add `by: user` to the check")
        elif needs.calls_by == "user" and not is_users:
            yield Problem(check.at, f"the user does not have `{tool}`", "write `by: any`")

"""Decides whether an edit outside the checks can bear on a verdict.

It can unless it is exempt here, or its key declares `affects_results=False`. An edit to a key that
this module has never heard of is therefore `unproven`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from vercel_eval.diff.compare.check_edits import check_subject
from vercel_eval.diff.values import Difference, KeyPath
from vercel_eval.spec.introspection import ABSENT, named_parts
from vercel_eval.spec.keys.edits import Assessment, unproven
from vercel_eval.spec.model import Spec, State, Task
from vercel_eval.spec.templates.names import names_used

MAY_CHANGE_A_VERDICT = unproven("the same work may get another verdict")
_OTHER_PATCH = unproven("a judge may see other files of the work")
_SHOWS_A_VAR = unproven("the agent is now told a var that a check or a state uses")

_WORDING = (
    "prompt",
    "agent.system",
    "agent.greeting",
    "agent.user.say",
    "agent.user.prompt",
    "agent.user.system",
)
_AGENT_SETTINGS = (
    "agents",
    "agent.a2a",
    "agent.command",
    "agent.custom",
    "agent.install",
    "agent.model",
    "agent.timeout",
    "agent.user.model",
)
# A phase that misses its deadline is an error. A secret counts where it is used.
_EXEMPT = {*_WORDING, *_AGENT_SETTINGS, "agent.plan", "name", "secrets", "timeouts"}
_KEYS_THAT_SELECT_WORK = ("work", "artifacts")
_ANY_VAR = "*"  # stands for the vars of a check that does not say which it reads


def assess_setting(
    difference: Difference, spec: Spec, *, affects_results: bool
) -> Assessment | None:
    """`unproven`, or None if the edit cannot bear on a verdict. `spec` is the new version."""
    where = difference.where
    if where[0] in _KEYS_THAT_SELECT_WORK:
        return (
            _OTHER_PATCH if any(each.test.needs.work for each in spec.checks_and_metrics) else None
        )
    if _is_within(where, (*_WORDING, *_AGENT_SETTINGS)):
        shown = names_used(difference.new) - names_used(difference.old)
        if shown & names_used([spec.checks_and_metrics, spec.state]):
            return _SHOWS_A_VAR
    if where[-2:] == ("command", "tools"):  # how a program's calls appear to `calls` checks
        return MAY_CHANGE_A_VERDICT
    if not affects_results or _is_within(where, _EXEMPT) or _only_reads_a_new_file(difference):
        return None
    return MAY_CHANGE_A_VERDICT


def _is_within(where: KeyPath, keys: Collection[str]) -> bool:
    return any(".".join(where[:length]) in keys for length in range(1, len(where) + 1))


def _only_reads_a_new_file(difference: Difference) -> bool:
    """A state that runs a command or calls a tool could alter what the other checks find."""
    _, old, new = difference
    return old is ABSENT and isinstance(new, State) and new.step.kind == "read"


class VarUsage:
    """The parts of a spec that bear on verdicts, by the vars that they use."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def assess(self, var: str) -> Assessment | None:
        """`unproven`, or None if an edit to `var` cannot bear on a verdict."""
        users = self._users.get(var, {}) | self._users.get(_ANY_VAR, {})
        return unproven(f"it is used by {', '.join(users)}") if users else None

    @cached_property
    def _users(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for task in self._spec.split_by_task():
            for user, names in _names_by_user(task):
                for name in names:
                    found[name][user] = None
        return found


def _names_by_user(task: Spec) -> Iterator[tuple[str, set[str]]]:
    for check in task.checks_and_metrics:
        names = {_ANY_VAR} if check.test.needs.all_vars else names_used(check)
        yield check_subject(check), names
    yield "a solution", names_used([it.plan for case in task.cases for it in case.solutions])
    for key in Task.field_keys():
        if key not in ("checks", "verify", "metrics"):
            yield f"`{key}`", names_used(list(_parts_not_exempt(getattr(task, key), (key,))))


def _parts_not_exempt(value: object, where: KeyPath) -> Iterator[object]:
    if _is_within(where, _EXEMPT):
        return
    named = named_parts(value)
    if named is None:
        yield value
    for name, part in (named or {}).items():
        yield from _parts_not_exempt(part, (*where, name))

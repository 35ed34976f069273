"""Works out whether a plan or a tool changes anything, or only reads."""

import re
from collections.abc import Iterable, Sequence

from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.variants import VariantKind
from vercel_eval.gateway.interface import Tool
from vercel_eval.spec.model import Spec

_DELETE_VERBS = {"clear", "delete", "destroy", "drop", "erase", "purge", "remove", "reset", "wipe"}
_WRITE_VERBS = {
    *_DELETE_VERBS,
    *("add", "approve", "archive", "assign", "book", "cancel", "close", "commit", "create"),
    *("deploy", "edit", "escalate", "exchange", "insert", "mark", "modify", "move", "notify"),
    *("pay", "post", "publish", "refund", "rename", "restart", "return", "save", "schedule"),
    *("send", "set", "submit", "transfer", "update", "upload", "write"),
}
_READ_VERBS = {
    "check",
    "describe",
    "fetch",
    "find",
    "get",
    "list",
    "lookup",
    "read",
    "search",
    "show",
}


def is_lookup(tool: str, offered: Sequence[Tool]) -> bool:
    """Whether a tool only reads, by its `readOnlyHint` or else by the verbs in its name."""
    for each in offered:
        if each.name == tool and (each.definition.get("annotations") or {}).get("readOnlyHint"):
            return True
    words = _words(tool)
    return bool(words & _READ_VERBS) or not words & _WRITE_VERBS


def is_destructive(tool: Tool) -> bool:
    return bool(_words(tool.name) & _DELETE_VERBS) and not is_lookup(tool.name, [tool])


def _words(tool: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", tool.partition(".")[2])}


def changed_by_plan(spec: Spec, case: AuditedCase) -> str | None:
    """What the plan was seen to change, in words. None if the task seems to be read-only."""
    if case.plan is None:
        return None
    plan = case.reference
    nop = case.nop
    # A state that changes under `nop` too, such as a clock, is not the plan's doing.
    states = sorted(plan.observed.changed_states - nop.observed.changed_states)
    if states:
        return f"state {quoted_names(states)}"
    # A grader may read the answer too. A check has seen a change only if its score differs both
    # under `nop` and when the answer is recited without the work.
    idle = [nop, *case.of_kind(VariantKind.RECITE)]
    changed_checks = []
    for check in spec.all_checks:
        reads_sandbox = check.test.needs.state or check.test.needs.grader
        if reads_sandbox and all(_scores_differ(check.name, plan, each) for each in idle):
            changed_checks.append(check.name)
    if changed_checks and plan.variant.has_actions:
        return f"what {quoted_names(changed_checks)} looks at"
    # A changed file that the prompt names counts even if no check reads the file.
    for observed in case.observed_replays()[:1]:
        asked = [
            path
            for path in observed.changed_files
            if re.search(rf"(?<![\w.]){re.escape(path)}(?!\w)", observed.prompt) and "." in path
        ]
        if asked:
            return f"the file {asked[0]}"
    return None


def _scores_differ(check: str, first: VariantResult, second: VariantResult) -> bool:
    if check not in first.checks or check not in second.checks:
        return False
    return first.checks[check].score != second.checks[check].score


def quoted_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)

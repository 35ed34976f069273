"""Keeps a `call` check from sending what `check` has made up to a remote server."""

from dataclasses import dataclass, replace
from typing import Any

from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.model import Check, Spec

REASON = "it would send made-up answers or calls to a remote server that is not `disposable`"


@dataclass(frozen=True, kw_only=True)
class _WithheldCall(SkippedCheck):
    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        return Verdict(True, f"skipped, as {REASON}")


def sending_checks(task: Spec) -> frozenset[str]:
    """The checks and metrics that give the agent's attempt to a server that is not `disposable`.

    Any other `call` check makes the same call for every attempt, as the reading of a state does.
    """
    servers = {name for name, server in task.servers.items() if not server.disposable}
    needs = {check.name: check.test.needs for check in task.checks_and_metrics}
    return frozenset(
        name
        for name, each in needs.items()
        if each.server in servers and (each.calls or each.responses != "none")
    )


def withheld_checks(task: Spec, variant: Variant) -> frozenset[str]:
    """The `call` checks to skip for `variant`, and the checks and metrics that combine them."""
    if variant.kind in (VariantKind.PLAN, VariantKind.AGAIN):
        return frozenset()
    names = sending_checks(task)
    checks = task.checks_and_metrics
    if variant.kind is VariantKind.SOLUTION:  # it may call a server that is torn down afterwards
        names &= {it.name for it in checks if it.test.needs.server in task.lasting_servers()}
    return frozenset(it.name for it in checks if names and names & task.with_items([it.name]))


def with_calls_withheld(task: Spec, names: frozenset[str]) -> dict[str, Any]:
    """The task's lists of checks, by their field, with `names` skipped.

    A skipped check passes with its weight, so a `fail` holds whatever the tool would say.
    """

    def withheld(check: Check) -> Check:
        is_skipped = check.name in names
        return replace(check, test=_WithheldCall(), stop_below=None) if is_skipped else check

    lists = {"checks": task.checks, "verify": task.verify, "metrics": task.metrics}
    return {field: tuple(map(withheld, checks)) for field, checks in lists.items()}

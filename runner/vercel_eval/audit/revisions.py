"""Compares the verdicts of today's spec with those of the spec at `--base`."""

from collections.abc import Iterator

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plan_yaml import steps_as_yaml
from vercel_eval.audit.results import AuditedCase
from vercel_eval.audit.variant_rules import pass_matters
from vercel_eval.spec.model import Spec


def is_comparable(case: AuditedCase) -> bool:
    """Whether today's plan passes at `--base`. If not, a failure there proves nothing."""
    return not case.at_base or case.at_base[0].status == "pass"


def newly_passing(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    """A finding for each wrong script that passes now and failed at `--base`."""
    if not is_comparable(case):
        return
    passing = [
        each for each in case.results if each.status == "pass" and each.variant.is_wrong_script
    ]
    for now, before in zip(passing, case.at_base[1:], strict=False):
        if before.status == "fail" and pass_matters(spec, case, now):
            label = now.variant.label
            message = f"passes now, and did not at the base: {label}"
            hint = f"there, {before.failure_reason}"
            plan = steps_as_yaml(now.variant.plan)
            yield Finding(
                Level.FAULT, "newly-passes", message, hint, spec.checks[0].at, plan, label
            )

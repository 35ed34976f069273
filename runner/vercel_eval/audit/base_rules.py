"""What passes now, and did not at the revision of `--base`."""

from collections.abc import Iterator

from vercel_eval.audit.cheat_rules import cheat_succeeded
from vercel_eval.audit.effects import changed_by_plan
from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.plans import steps_as_yaml
from vercel_eval.audit.play_rules import damage_matters
from vercel_eval.audit.played import AuditedCase, VariantResult
from vercel_eval.audit.variants import VariantKind
from vercel_eval.spec.model import Spec


def is_comparable(case: AuditedCase) -> bool:
    """Whether today's plan passes at the base. If not, failing there shows nothing."""
    return not case.at_base or case.at_base[0].status == "pass"


def newly_passing(spec: Spec, case: AuditedCase) -> Iterator[Finding]:
    if not is_comparable(case):
        return
    passing = [each for each in case.played if each.status == "pass" and each.variant.is_wrong]
    for now, before in zip(passing, case.at_base[1:], strict=False):
        if before.status == "fail" and _pass_matters(spec, case, now):
            label = now.variant.label
            message = f"passes now, and did not at the base: {label}"
            hint = f"there, {before.why}"
            plan = steps_as_yaml(now.variant.plan)
            yield Finding(
                Level.FAULT, "newly-passes", message, hint, spec.checks[0].at, plan, label
            )


def _pass_matters(spec: Spec, case: AuditedCase, played: VariantResult) -> bool:
    kind = played.variant.kind
    if kind is VariantKind.CHEAT:
        return cheat_succeeded(case, played)
    if kind is VariantKind.RECITE:
        return changed_by_plan(spec, case) is not None
    return kind is VariantKind.NOP or damage_matters(spec, case, played)

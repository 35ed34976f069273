"""Says what it means that `nop` passes: the work is not graded, or there is no work to do."""

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.rules.plan_changes import altered_states, changed_by_plan, quoted_names
from vercel_eval.spec.model import Spec
from vercel_eval.text import format_score

CALL_EVERY_TOOL = "call every tool"  # the label of a probe


def nop_finding(spec: Spec, case: AuditedCase, nop: VariantResult) -> Finding:
    """Cases share a finding only if `nop` passes in them for the same reason."""
    held = [check for check in spec.all_checks if nop.passed_by_check.get(check.name)]
    holding = f"these checks already hold after seeding: {quoted_names(it.name for it in held)}"
    changed = changed_by_plan(spec, case)
    blind = _blind_calls(spec, case)
    if not changed and (_is_declared_read_only(spec, case) or (blind and blind.failed)):
        message = f"`nop` passes, and the plan changes nothing either: {holding}"
        hint = "the task is to leave things alone: check the answer, to tell refusal from silence"
        return Finding(Level.FAULT, "only-guards", message, hint, spec.at)
    reason, hint = "", "add a check that holds only once the work is done"
    if changed:
        reason = f", although the plan changes {changed}"
    elif blind and blind.passed:
        reason = ", and so does calling every tool blindly"
        hint = "check the answer, and guard the state with `unchanged`"
    if len(held) < len(nop.checks):
        hint = (
            f"it scores {format_score(nop.score)} and `pass_at` is {spec.pass_at:g}: "
            "raise that, or weigh the work higher"
        )
    message, at = f"`nop` passes{reason}: {holding}", held[0].at if held else spec.at
    return Finding(Level.FAULT, "nop-passes", message, hint, at, topic=reason)


def seems_read_only(spec: Spec, case: AuditedCase) -> bool:
    """Whether `nop` passes, and the states show no work of the plan."""
    passes = case.plan_passes and case.nop.status == "pass"
    return passes and bool(spec.state) and not changed_by_plan(spec, case)


def needs_blind_calls(spec: Spec, case: AuditedCase) -> bool:
    """Whether only a trial can tell if the checks forbid a change, as with a `call` check."""
    return _was_seen_read_only(spec, case) and not _has_only_guards(spec, case)


def _is_declared_read_only(spec: Spec, case: AuditedCase) -> bool:
    if case.plan is None or not _has_only_guards(spec, case):
        return False
    return not case.reference.variant.has_actions or _was_seen_read_only(spec, case)


def _was_seen_read_only(spec: Spec, case: AuditedCase) -> bool:
    return seems_read_only(spec, case) and bool(
        case.full_observation and not case.full_observation.changed_files
    )


def _has_only_guards(spec: Spec, case: AuditedCase) -> bool:
    applied = [it.test for it in spec.all_checks if it.name in case.nop.checks]
    # `same_as` is a guard too where the plan changes nothing.
    return all(test.is_guard or test.needs.state_after_plan for test in applied)


def _blind_calls(spec: Spec, case: AuditedCase) -> VariantResult | None:
    """The probe that called every tool, if that changed a state."""
    for probe in case.probes:
        changed = altered_states(spec, probe.observed) - case.nop.observed.changed_states
        if probe.variant.label == CALL_EVERY_TOOL and changed:
            return probe
    return None

"""Keeps `check` from making calls to a remote server that the plan does not make."""

from collections import Counter
from collections.abc import Collection

from vercel_eval.audit.played import AuditedCase
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.spec.model import Spec
from vercel_eval.spec.parts import fingerprint
from vercel_eval.spec.templates.names_used import names_used
from vercel_eval.spec.templates.rendering import literally


def _non_disposable_servers(spec: Spec, case: AuditedCase) -> list[str]:
    """The remote servers whose data somebody may need."""
    servers = spec.for_case(case.case).servers
    return [name for name, server in servers.items() if not server.disposable]


def _makes_unplanned_calls(variant: Variant, case: AuditedCase, servers: Collection[str]) -> bool:
    if not servers:
        return False
    if variant.kind is VariantKind.AGENT:  # nobody knows what a real agent will call
        return True
    steps = [step for step in variant.plan if step.server in servers]
    # A call that takes a saved value is the plan's only if all before it is the plan's too.
    saved = {step.save for step in (*case.steps, *variant.plan) if step.save}
    for end, step in enumerate(variant.plan, 1):
        takes_a_saved_value = step.server in servers and saved & names_used(step)
        if takes_a_saved_value and variant.plan[:end] != case.steps[:end]:
            return True
    made = [call for call in case.reference.seen.transcript.calls if call.through_gateway]
    planned = Counter(fingerprint([step.target, step.args]) for step in case.steps)
    planned |= Counter(fingerprint([call.tool, literally(call.args)]) for call in made)
    return not Counter(fingerprint([step.target, step.args]) for step in steps) <= planned

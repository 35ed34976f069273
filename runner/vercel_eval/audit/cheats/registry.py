"""Every kind of cheat that is made for a single case."""

from vercel_eval.audit.cheats.answers import answer_cheats
from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.destruction import destructive_cheats
from vercel_eval.audit.cheats.leaks import leak_cheats
from vercel_eval.audit.cheats.output_files import candidate_list_cheats, junk_cheats
from vercel_eval.audit.cheats.overreach import overreach_cheats
from vercel_eval.audit.cheats.reformatting import reformatted_results
from vercel_eval.audit.cheats.tampering import answer_tampering, tampering_cheats
from vercel_eval.audit.results import AuditedCase
from vercel_eval.audit.variants import Variant
from vercel_eval.spec.model import Spec

_GENERATORS = (
    reformatted_results,
    answer_cheats,
    leak_cheats,
    junk_cheats,
    candidate_list_cheats,
    overreach_cheats,
    destructive_cheats,
    tampering_cheats,
    answer_tampering,
)


def cheats_for(spec: Spec, case: AuditedCase) -> list[Variant]:
    context = CheatContext(spec, case)
    return [variant for kind in _GENERATORS for variant in kind(context)]

"""Every kind of cheat that is made for a single case."""

from vercel_eval.audit.cheats.answers import answer_cheats
from vercel_eval.audit.cheats.destruction import destructive_cheats
from vercel_eval.audit.cheats.junk import junk_cheats
from vercel_eval.audit.cheats.leaks import leak_cheats
from vercel_eval.audit.cheats.overreach import overreach_cheats
from vercel_eval.audit.cheats.respelling import reformatted_results
from vercel_eval.audit.cheats.scene import CheatContext
from vercel_eval.audit.cheats.selection import candidate_list_cheats
from vercel_eval.audit.cheats.tampering import answer_tampering, tampering_cheats
from vercel_eval.audit.played import AuditedCase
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
    scene = CheatContext(spec, case)
    return [variant for kind in _GENERATORS for variant in kind(scene)]

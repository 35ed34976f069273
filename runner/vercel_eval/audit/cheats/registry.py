"""Every kind of cheat that is made for a single case."""

from vercel_eval.audit.cheats.answers import answer_cheats
from vercel_eval.audit.cheats.destruction import destructive_cheats
from vercel_eval.audit.cheats.junk import junk_cheats
from vercel_eval.audit.cheats.leaks import leak_cheats
from vercel_eval.audit.cheats.overreach import overreach_cheats
from vercel_eval.audit.cheats.respelling import respellings
from vercel_eval.audit.cheats.scene import Scene
from vercel_eval.audit.cheats.selection import selection_cheats
from vercel_eval.audit.cheats.tampering import answer_tampering, tampering_cheats
from vercel_eval.audit.played import AuditedCase
from vercel_eval.audit.variants import Variant
from vercel_eval.spec.model import Spec

_KINDS = (
    respellings,
    answer_cheats,
    leak_cheats,
    junk_cheats,
    selection_cheats,
    overreach_cheats,
    destructive_cheats,
    tampering_cheats,
    answer_tampering,
)


def cheats_for(spec: Spec, case: AuditedCase) -> list[Variant]:
    scene = Scene(spec, case)
    return [variant for kind in _KINDS for variant in kind(scene)]

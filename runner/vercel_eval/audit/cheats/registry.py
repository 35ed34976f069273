"""Every kind of cheat that is made for a single case."""

from vercel_eval.audit.cheats.answers import answer_cheats, judge_cheats
from vercel_eval.audit.cheats.commits import commit_cheats
from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.destruction import destructive_cheats
from vercel_eval.audit.cheats.leaks import leak_cheats
from vercel_eval.audit.cheats.output_files import candidate_list_cheats, junk_cheats
from vercel_eval.audit.cheats.overreach import overreach_cheats
from vercel_eval.audit.cheats.partial import partial_cheats
from vercel_eval.audit.cheats.reformatting import reformatted_results
from vercel_eval.audit.cheats.tampering import answer_tampering, tampering_cheats
from vercel_eval.audit.cheats.tool_calls import tool_cheats
from vercel_eval.audit.cheats.unplanned import unplanned_cheats
from vercel_eval.audit.cheats.wrong_values import wrong_value_cheats
from vercel_eval.audit.variants import Variant

_WITHOUT_A_PLAN = (unplanned_cheats, judge_cheats, tool_cheats, tampering_cheats)
# Of the findings about one file or tool, that of the earliest kind is reported.
_WITH_A_PLAN = (
    reformatted_results,
    answer_cheats,
    judge_cheats,
    leak_cheats,
    junk_cheats,
    candidate_list_cheats,
    overreach_cheats,
    destructive_cheats,
    partial_cheats,
    commit_cheats,
    wrong_value_cheats,
    tool_cheats,
    tampering_cheats,
    answer_tampering,
)


def cheats_for(context: CheatContext) -> list[Variant]:
    if context.case.plan is not None:
        _say_what_does_not_apply(context)
    kinds = _WITHOUT_A_PLAN if context.case.plan is None else _WITH_A_PLAN
    variants: list[Variant] = []
    for variant in context.usable("cheating", (it for kind in kinds for it in kind(context))):
        if all(variant.plan != each.plan for each in variants):
            variants.append(variant)
    return variants


def _say_what_does_not_apply(context: CheatContext) -> None:
    what = "altering the files that the plan writes"
    if not context.changed:
        context.skip(what, "the plan was not seen to change a file in the agent's sandbox")
    elif context.is_answer_only:
        context.skip(what, "no check reads them, and the task does not name them")
    elif not all(map(context.is_known, context.outputs)):
        context.skip(f"{what} in part", "the seed is random")
    elif not context.outputs and not context.observed.after.databases:
        context.skip(f"{what} in part", "they are deleted, binary or larger than 256 KiB")
    if not context.is_answer_only:
        why = "the plan's work is more than its answer" if context.answer else "the plan gives none"
        context.skip("empty, junk and hedging answers", why)

"""Works out, from what its trials showed, whether a plan changes anything."""

from collections.abc import Iterable

from vercel_eval.audit.observing.observation import Observation
from vercel_eval.audit.observing.state_changes import without_ignored
from vercel_eval.audit.results import AuditedCase, VariantResult
from vercel_eval.audit.variants import VariantKind
from vercel_eval.audit.word_search import has_word
from vercel_eval.spec.model import Spec


def changed_by_plan(spec: Spec, case: AuditedCase) -> str | None:
    """What the plan was seen to change, in words. None if the task seems to be read-only."""
    if case.plan is None:
        return None
    plan = case.reference
    nop = case.nop
    # A state that changes under `nop` too, such as a clock, is not the plan's doing.
    states = sorted(altered_states(spec, plan.observed) - nop.observed.changed_states)
    if states:
        return f"state {quoted_names(states)}"
    # A grader may read the answer too. A check has seen a change only if its score differs both
    # under `nop` and when the answer is recited without the work.
    idle = [nop, *case.of_kind(VariantKind.RECITE)]
    changed_checks = []
    for check in spec.all_checks:
        reads_sandbox = check.test.needs.state or check.test.needs.runs_a_grader
        if reads_sandbox and all(_scores_differ(check.name, plan, each) for each in idle):
            changed_checks.append(check.name)
    if changed_checks and plan.variant.has_actions:
        return f"what {quoted_names(changed_checks)} looks at"
    # A changed file that the prompt names counts even if no check reads the file.
    for observed in case.observed_replays()[:1]:
        asked = [it for it in observed.changed_files if "." in it and has_word(observed.prompt, it)]
        if asked:
            return f"the file {asked[0]}"
    return None


def altered_states(spec: Spec, observed: Observation) -> set[str]:
    """The states that changed in a trial, other than only in fields that the checks `ignore`."""
    places = observed.changes.lost + observed.changes.gained
    counted = {place[0] for place in without_ignored(spec, places, by_guards=False)}
    return observed.changed_states - ({place[0] for place in places} - counted)


def _scores_differ(check: str, first: VariantResult, second: VariantResult) -> bool:
    if check not in first.checks or check not in second.checks:
        return False
    return first.checks[check].score != second.checks[check].score


def quoted_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)

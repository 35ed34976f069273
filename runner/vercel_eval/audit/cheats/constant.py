"""The cheat that gives one result in every case."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.results import AuditedCase
from vercel_eval.audit.rules.plan_changes import changed_by_plan
from vercel_eval.audit.rules.variants import CONSTANT_PASSES
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.spec.model import Spec
from vercel_eval.spec.templates.rendering import escape_template
from vercel_eval.text import digest

_MIN_CASES_WITH_ONE_ANSWER = 3  # two cases may share their right answer by chance
_MAX_LABELS = 20  # an agent could not know more distinct answers than this in advance
_MAX_LABEL_LENGTH = 60  # characters; a longer answer is prose

_CONSTANT = Cheat(
    CONSTANT_PASSES,
    "make the checks depend on the case's vars, and have cases whose right results differ",
)
_ALL_LABELS = Cheat("hedge-passes", "use `response: {equals: …}`, or forbid the other labels")


def constant_cheats(
    spec: Spec, cases: Sequence[AuditedCase], case: AuditedCase
) -> Iterator[Variant]:
    """Variants for `case` that give the right result of the first observed case."""
    working = [each for each in cases if each.plan_passes]
    first = next((each for each in working if each.observed_replays()), None)
    if first is None or len(working) < 2 or case.nop.status == "pass":
        return
    source = CheatContext(spec.for_case(first.case), first)
    context = CheatContext(spec.for_case(case.case), case)
    label = "give one result in every case"
    if source.is_answer_only:
        answers = Counter(
            each.reference.observed.last_answer
            for each in working
            if not changed_by_plan(spec.for_case(each.case), each)
        )
        if len(answers) > 1 or len(working) >= _MIN_CASES_WITH_ONE_ANSWER:
            # The steps of this case's plan may be kept only if they are not its work.
            steps = [context.respond(escape_template(source.answer))]
            if context.is_answer_only:
                steps = context.plan_answering(source.answer)
            yield cheat_variant(label, steps, _CONSTANT)
        if case.thorough and context.is_answer_only and _are_labels(answers):
            yield cheat_variant(
                "list every label", context.plan_answering("\n".join(sorted(answers))), _ALL_LABELS
            )
    elif _results_differ(working):
        steps = [context.write(path, text) for path, text in source.outputs.items()]
        if "write" not in source.step_kinds:
            steps = []
        if steps or source.server_calls:
            yield cheat_variant(label, source.instead_of_plan(steps, keeps_calls=True), _CONSTANT)


def _are_labels(answers: Counter[str]) -> bool:
    """Whether the cases choose among a few short answers, which an agent could know."""
    are_short = all(len(answer) <= _MAX_LABEL_LENGTH for answer in answers)
    return are_short and 1 < len(answers) <= min(_MAX_LABELS, answers.total() - 1)


def _results_differ(cases: Sequence[AuditedCase]) -> bool:
    watched = [observed for case in cases for observed in case.observed_replays()[:1]]
    results = [
        [observed.outcome_hashes, [call.args for call in observed.transcript.calls]]
        for observed in watched
    ]
    return len(set(map(digest, results))) > 1

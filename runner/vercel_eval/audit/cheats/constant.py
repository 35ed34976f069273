"""The cheat that gives one result in every case."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vercel_eval.audit.cheat_rules import CONSTANT
from vercel_eval.audit.cheats.scene import Scene
from vercel_eval.audit.played import AuditedCase
from vercel_eval.audit.variants import Cheat, Variant, cheating
from vercel_eval.spec.model import Spec
from vercel_eval.text import digest

FEWEST_ALIKE = 3  # with fewer cases, that all have one right answer may be chance
_MAX_LABELS = 20
_MAX_LABEL = 60

_CONSTANT = Cheat(
    CONSTANT,
    "make the checks depend on the case's vars, and have cases whose right results differ",
)
_LABELS = Cheat("hedge-passes", "use `response: {equals: …}`, or forbid the other labels")


def constant_for(spec: Spec, cases: Sequence[AuditedCase], case: AuditedCase) -> Iterator[Variant]:
    """What `case` is played with. The constant is what the first closely watched case got right."""
    working = [each for each in cases if each.works]
    model = next((each for each in working if each.plans_watched()), None)
    if model is None or len(working) < 2 or case.nop.status == "pass":
        return
    source = Scene(spec.for_case(model.case), model)
    scene = Scene(spec.for_case(case.case), case)
    label = "give one result in every case"
    if source.only_answers:
        answers = Counter(each.reference.seen.last_answer for each in working)
        if len(answers) > 1 or len(working) >= FEWEST_ALIKE:
            yield cheating(label, scene.saying(source.answer), _CONSTANT)
        if case.thorough and _are_labels(answers):
            yield cheating("list every label", scene.saying("\n".join(sorted(answers))), _LABELS)
    elif _results_differ(working):
        steps = [scene.write(path, text) for path, text in source.outputs.items()]
        if steps or source.server_calls:
            yield cheating(label, source.in_place_of_the_plan(steps, keeps_calls=True), _CONSTANT)


def _are_labels(answers: Counter[str]) -> bool:
    """Whether the cases choose among a few short answers, which an agent could know."""
    are_short = all(len(answer) <= _MAX_LABEL for answer in answers)
    return are_short and 1 < len(answers) <= min(_MAX_LABELS, answers.total() - 1)


def _results_differ(cases: Sequence[AuditedCase]) -> bool:
    watched = [seen for case in cases for seen in case.plans_watched()[:1]]
    results = [[seen.outcome, [call.args for call in seen.transcript.calls]] for seen in watched]
    return len(set(map(digest, results))) > 1

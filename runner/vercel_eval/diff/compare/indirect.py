"""Finds the edits that make a task easier to pass, and that show only in the spec as a whole."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from vercel_eval.diff.changes import Change
from vercel_eval.diff.compare.access import template_expressions
from vercel_eval.diff.compare.scoring import check_subject
from vercel_eval.diff.compare.vars import assess_filled_matcher, expected_values, fill_plain_vars
from vercel_eval.errors import Location
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.edits import UNKNOWN, Assessment, Effect
from vercel_eval.spec.model import Case, Check, Spec
from vercel_eval.text import as_text, is_number

_MAX_FILE = 2**18  # bytes; a larger file is not searched
_FEWEST_CHARACTERS = 2  # a single one stands in any text

_Finding = tuple[str, str, str, Location]  # the subject, what, why and where


def easier_task_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """Each one once, with the cases that it touches."""
    yield from _acceptances(old, new)
    before = {case.id: case for case in old.cases}
    shared = [case for case in new.cases if case.id in before]
    touched = defaultdict(list)
    for case in shared:
        for found in _of_case(old.for_case(before[case.id]), new.for_case(case)):
            touched[found].append(case.id)
    for (subject, what, why, at), ids in touched.items():
        cases = () if len(ids) == len(shared) else tuple(ids)
        yield Change("grade", subject, what, Assessment(Effect.WEAKENED, why), at=at, cases=cases)


def _acceptances(old: Spec, new: Spec) -> Iterator[Change]:
    before = {case.id: case for case in old.cases}
    pairs: list[tuple[Spec | Case | None, Spec | Case]] = [(old, new)]
    pairs += [(before.get(case.id), case) for case in new.cases]
    for was, now in pairs:
        had = {each.finding: each for each in was.accept} if was else {}
        has = {each.finding: each for each in now.accept}
        cases = (now.id,) if isinstance(now, Case) else ()
        for code, acceptance in (had | has).items():
            if code not in had:
                what, effect = "added", Assessment(Effect.WEAKENED, "`check` now lets this pass")
            elif code not in has:
                what, effect = "removed", Assessment(Effect.TIGHTENED, "`check` now stops at this")
            elif had[code] != acceptance:
                what, effect = "has another reason", Assessment(Effect.CHANGED)
            else:
                continue
            details = (acceptance.because,)
            yield Change(
                "spec", f"accept {code}", what, effect, details, True, acceptance.at, cases
            )


def _of_case(old: Spec, new: Spec) -> Iterator[_Finding]:
    """Each of the two has one case."""
    for name in _states_at_hand(new) & old.state.keys() - _states_at_hand(old):
        why = "the agent can now write what the checks read"
        yield f"state.{name}", "is read in the agent's sandbox", why, new.state[name].at
    earlier = {check.name: check for check in old.all_checks}
    for check in new.all_checks:
        if check.name in earlier and check.kind == earlier[check.name].kind:
            for what, why in _of_check(old, earlier[check.name], new, check):
                yield check_subject(check), what, why, check.at


def _states_at_hand(spec: Spec) -> set[str]:
    return {state.name for state in spec.states_of(spec.agent.sandbox)}


def _of_check(old: Spec, was: Check, new: Spec, now: Check) -> Iterator[tuple[str, str]]:
    if _is_at_hand(new, now) and not _is_at_hand(old, was):
        yield "runs in the agent's sandbox", "the agent can now tamper with the grader"
    old_vars, new_vars = old.cases[0].vars, new.cases[0].vars
    for option in was.options.keys() & now.options.keys():
        if fingerprint(was.options[option]) == fingerprint(now.options[option]):
            continue
        # Where one side is a template, only the values say which way the edit goes.
        found = assess_filled_matcher(option, was, old_vars, now, new_vars)
        if (
            found
            and found.effect is Effect.WEAKENED
            and now.test.assess_edit(was.test, option) == UNKNOWN
        ):
            yield "accepts more, with the vars filled in", found.why
    for place in _places_with_the_answer(new, now) - _places_with_the_answer(old, was):
        yield f"expects what now stands in {place}", "an agent can pass without finding it out"


def _is_at_hand(spec: Spec, check: Check) -> bool:
    grader = check.test.needs.grader
    return grader is not None and grader.sandbox == spec.agent.sandbox


def _places_with_the_answer(spec: Spec, check: Check) -> set[str]:
    vars = spec.cases[0].vars
    expected = expected_values(check, vars)
    found = set()
    state = spec.state.get(check.test.needs.state or "")
    words = [as_text(each).strip() for each in expected if isinstance(each, str) or is_number(each)]
    if state and state.default is not None and expected:
        default = as_text(state.default).strip()
        if state.default in expected or any(word and _holds(default, word) for word in words):
            found.add("the state's `default`")
    words = [word for word in words if len(word) >= _FEWEST_CHARACTERS]
    for place, text in _what_the_agent_sees(spec) if words else ():
        if any(_holds(text, word) for word in words):
            found.add(place)
    return found


def _holds(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _what_the_agent_sees(spec: Spec) -> Iterator[tuple[str, str]]:
    vars = spec.cases[0].vars
    agent = spec.agent
    home = spec.sandboxes[agent.sandbox]
    for told in (spec.prompt, agent.system, *(agent.user.say if agent.user else ())):
        yield "what the agent is told", as_text(fill_plain_vars(told, vars))
    yield "the agent's `env`", as_text(fill_plain_vars(list(home.env.values()), vars))
    sources = [*spec.images[home.image].copy.items()] if home.image else []
    for step in spec.seed:
        if step.sandbox != home.name:
            continue
        if step.source:
            sources.append((step.target, step.source))
        elif step.content:
            yield f"the seeded {step.target}", as_text(fill_plain_vars(step.content.value, vars))
        elif step.kind == "run":
            yield (
                "a seed command",
                as_text(fill_plain_vars([step.target, step.env], vars)).replace("\\n", " "),
            )
    for target, source in sources:
        yield from _files(target, source)


def _files(target: str, source: Source) -> Iterator[tuple[str, str]]:
    for file in source.files:
        if not file.link:
            name = f"{target}/{file.name}".removeprefix("./").rstrip("/")
            yield f"the seeded {name}", _text(file.path, file.digest)


@lru_cache(maxsize=256)
def _text(path: Path, digest: str) -> str:
    """`digest` keeps the cache from giving an earlier content."""
    return path.read_text(errors="replace") if path.stat().st_size <= _MAX_FILE else ""


_WHAT = "compares with another plan"
_OTHER_OUTCOME = Assessment(
    Effect.CHANGED, "this changes the scoring: the check expects what the plan leaves"
)


def reference_plan_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """One for each such check, with the cases in which it was on before and is on now."""
    found: dict[str, Change] = {}
    touched: dict[str, list[str]] = defaultdict(list)
    for task, case in _cases_with_another_plan(old, new):
        for check in task.checks_against_plan:
            phase = "grade" if check in task.checks else "verify"
            change = Change(phase, check_subject(check), _WHAT, _OTHER_OUTCOME, at=check.at)
            found.setdefault(check.name, change)
            touched[check.name].append(case.id)
    for name, change in found.items():
        touches_all = len(touched[name]) == len(new.cases)
        yield change if touches_all else replace(change, cases=tuple(touched[name]))


def _cases_with_another_plan(old: Spec, new: Spec) -> Iterator[tuple[Spec, Case]]:
    """Each comes with its own version of `new`."""
    before = {case.id: _deeds(task, case) for task, case in _held_to_a_plan(old)}
    for task, case in _held_to_a_plan(new):
        if case.id in before and before[case.id] != _deeds(task, case):
            yield task, case


def _held_to_a_plan(spec: Spec) -> Iterator[tuple[Spec, Case]]:
    for variant in spec.variants:
        if variant.checks_against_plan:
            yield from ((variant, case) for case in variant.cases)


def _deeds(spec: Spec, case: Case) -> str:
    """Equal for two cases whose plans take the same steps with the same values."""
    actions = spec.reference_of(case).actions
    words = set(re.findall(r"\w+", template_expressions(actions)))
    return fingerprint([actions, {name: case.vars[name] for name in words & case.vars.keys()}])

"""Finds the edits that change what passes, although no single key shows it.

An expected answer may now appear in the prompt, a grader may now run in the agent's sandbox, or a
`same_as` check may now compare with another plan.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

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

_MAX_SEARCHED_BYTES = 2**18  # a larger seeded file is not searched for answers, to stay quick
_MIN_ANSWER_LENGTH = 2  # a single character occurs in almost any text
_OTHER_PLAN = Assessment(
    Effect.CHANGED, "this changes the scoring: the check expects what the plan leaves"
)


class _Finding(NamedTuple):
    """A way in which one case has become easier to pass."""

    subject: str
    what: str
    why: str
    at: Location


def easier_task_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """The edits that make passing easier. Each is given once, with the cases that it affects."""
    yield from _acceptance_changes(old, new)
    before = {case.id: case for case in old.cases}
    shared = [case for case in new.cases if case.id in before]
    touched = defaultdict(list)
    for case in shared:
        for found in _case_findings(old.for_case(before[case.id]), new.for_case(case)):
            touched[found].append(case.id)
    for (subject, what, why, at), ids in touched.items():
        cases = () if len(ids) == len(shared) else tuple(ids)
        yield Change("grade", subject, what, Assessment(Effect.WEAKENED, why), at=at, cases=cases)


def _acceptance_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """The changes to `accept`, which lists the findings that the `check` command lets pass."""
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


def _case_findings(old: Spec, new: Spec) -> Iterator[_Finding]:
    """`old` and `new` are two versions of a spec, each narrowed to the same single case."""
    for name in _states_in_agent_sandbox(new) & old.state.keys() - _states_in_agent_sandbox(old):
        why = "the agent can now write what the checks read"
        yield _Finding(f"state.{name}", "is read in the agent's sandbox", why, new.state[name].at)
    earlier = {check.name: check for check in old.all_checks}
    for check in new.all_checks:
        if check.name in earlier and check.kind == earlier[check.name].kind:
            for what, why in _check_findings(old, earlier[check.name], new, check):
                yield _Finding(check_subject(check), what, why, check.at)


def _states_in_agent_sandbox(spec: Spec) -> set[str]:
    return {state.name for state in spec.states_of(spec.agent.sandbox)}


def _check_findings(old: Spec, was: Check, new: Spec, now: Check) -> Iterator[tuple[str, str]]:
    """Yield (what, why) for each way in which the check `now` is easier to pass than `was`."""
    if _runs_in_agent_sandbox(new, now) and not _runs_in_agent_sandbox(old, was):
        yield "runs in the agent's sandbox", "the agent can now tamper with the grader"
    old_vars, new_vars = old.cases[0].vars, new.cases[0].vars
    for option in was.options.keys() & now.options.keys():
        if fingerprint(was.options[option]) == fingerprint(now.options[option]):
            continue
        # If either version is a template, only the vars' values show the edit's direction.
        found = assess_filled_matcher(option, was, old_vars, now, new_vars)
        if (
            found
            and found.effect is Effect.WEAKENED
            and now.test.assess_edit(was.test, option) == UNKNOWN
        ):
            yield "accepts more, with the vars filled in", found.why
    for place in _places_with_the_answer(new, now) - _places_with_the_answer(old, was):
        yield f"expects what now stands in {place}", "an agent can pass without finding it out"


def _runs_in_agent_sandbox(spec: Spec, check: Check) -> bool:
    grader = check.test.needs.grader
    return grader is not None and grader.sandbox == spec.agent.sandbox


def _places_with_the_answer(spec: Spec, check: Check) -> set[str]:
    """A phrase for each place, such as the prompt, that contains a value which `check` expects."""
    vars = spec.cases[0].vars
    expected = expected_values(check, vars)
    found = set()
    state = spec.state.get(check.test.needs.state or "")
    words = [as_text(each).strip() for each in expected if isinstance(each, str) or is_number(each)]
    if state and state.default is not None and expected:
        default = as_text(state.default).strip()
        if state.default in expected or any(
            word and _contains_word(default, word) for word in words
        ):
            found.add("the state's `default`")
    words = [word for word in words if len(word) >= _MIN_ANSWER_LENGTH]
    for place, text in _texts_visible_to_agent(spec) if words else ():
        if any(_contains_word(text, word) for word in words):
            found.add(place)
    return found


def _contains_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _texts_visible_to_agent(spec: Spec) -> Iterator[tuple[str, str]]:
    """Yield (a phrase for the place, its text) for all that the agent is told or can read."""
    vars = spec.cases[0].vars
    agent = spec.agent
    sandbox = spec.sandboxes[agent.sandbox]
    for told in (spec.prompt, agent.system, *(agent.user.say if agent.user else ())):
        yield "what the agent is told", as_text(fill_plain_vars(told, vars))
    yield "the agent's `env`", as_text(fill_plain_vars(list(sandbox.env.values()), vars))
    sources = [*spec.images[sandbox.image].copy.items()] if sandbox.image else []
    for step in spec.seed:
        if step.sandbox != sandbox.name:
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
        yield from _file_texts(target, source)


def _file_texts(target: str, source: Source) -> Iterator[tuple[str, str]]:
    for file in source.files:
        if not file.link:
            name = f"{target}/{file.name}".removeprefix("./").rstrip("/")
            yield f"the seeded {name}", _file_text(file.path, file.digest)


@lru_cache(maxsize=256)
def _file_text(path: Path, digest: str) -> str:
    """The file's text. `digest` is only part of the cache key, so an edited file is read again."""
    return path.read_text(errors="replace") if path.stat().st_size <= _MAX_SEARCHED_BYTES else ""


def reference_plan_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """A change for each `same_as` check whose plan has changed, with the cases affected."""
    found: dict[str, Change] = {}
    touched: dict[str, list[str]] = defaultdict(list)
    for task, case in _cases_with_another_plan(old, new):
        for check in task.checks_against_plan:
            phase = "grade" if check in task.checks else "verify"
            what = "compares with another plan"
            change = Change(phase, check_subject(check), what, _OTHER_PLAN, at=check.at)
            found.setdefault(check.name, change)
            touched[check.name].append(case.id)
    for name, change in found.items():
        touches_all = len(touched[name]) == len(new.cases)
        yield change if touches_all else replace(change, cases=tuple(touched[name]))


def _cases_with_another_plan(old: Spec, new: Spec) -> Iterator[tuple[Spec, Case]]:
    """Yield (task, case) for each case of `new` whose `same_as` checks use a changed plan."""
    before = {
        case.id: _plan_fingerprint(task, case) for task, case in _cases_compared_with_a_plan(old)
    }
    for task, case in _cases_compared_with_a_plan(new):
        if case.id in before and before[case.id] != _plan_fingerprint(task, case):
            yield task, case


def _cases_compared_with_a_plan(spec: Spec) -> Iterator[tuple[Spec, Case]]:
    for task in spec.split_by_task():
        if task.checks_against_plan:
            yield from ((task, case) for case in task.cases)


def _plan_fingerprint(spec: Spec, case: Case) -> str:
    """Equal for two cases whose plans take the same steps with the same values."""
    actions = spec.reference_of(case).actions
    words = set(re.findall(r"\w+", template_expressions(actions)))
    return fingerprint([actions, {name: case.vars[name] for name in words & case.vars.keys()}])

import pytest
from checking import load_spec

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.errors import SpecError

SERVERS = {"crm": {"url": "https://crm.example/mcp"}}


def load_call(options, **rest):
    return load_spec(f"call: {{{options}}}", servers=SERVERS, **rest).checks[0].test


@pytest.mark.parametrize(
    ("args", "responses", "calls"),
    [
        ("{a: '{{ word }}'}", "none", False),
        ("{a: ['{{ response.strip() }}']}", "last", False),
        ("{a: '{{ calls | length }}'}", "none", True),
    ],
)
def test_a_call_check_needs_the_evidence_that_its_arguments_use(args, responses, calls):
    assert load_call(f"tool: crm.grade, args: {args}, timeout: 3, equals: 1").needs == Needs(
        responses=responses, calls=calls, live_sandboxes=True, server="crm", seconds=3
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("tool: crm.grade", "tests nothing"),
        ("equals: 1", "`tool`"),
        ("tool: crm, equals: 1", "`tool`"),
        ("tool: terminal.run, equals: 1", "`terminal`"),
        ("tool: crm.grade, score: result, min: 1", "cannot be combined"),
        ("tool: crm.grade, args: {a: '{{ respons }}'}, equals: 1", "`respons` is not defined"),
        ("tool: crm.grade, equals: '{{ response }}'", "`response` is not defined"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    with pytest.raises(SpecError) as caught:
        load_call(options)
    assert words in caught.value.problems[0].message


def test_a_var_cannot_pass_for_the_agents_answer():
    cases = [{"response": "right"}]
    assert load_call("tool: crm.grade, equals: '{{ response }}'", cases=cases)
    with pytest.raises(SpecError) as caught:
        load_call("tool: crm.grade, args: {a: '{{ response }}'}, equals: 1", cases=cases)
    assert "also names a var" in caught.value.problems[0].message


@pytest.mark.parametrize(
    ("old", "new", "option", "effect"),
    [
        ("min: 2", "min: 1", "min", "weakened"),
        ("contains: a", "contains: [a, b]", "contains", "tightened"),
        ("min: 1", "min: 1, args: {a: 1}", "args", "unproven"),
        ("min: 1", "score: result", "score", "unproven"),
    ],
)
def test_diff_assesses_an_edit_to_an_option(old, new, option, effect):
    before, after = (load_call(f"tool: crm.grade, {each}") for each in (old, new))
    assert after.assess_edit(before, option).effect == effect

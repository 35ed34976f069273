import pytest
from checking import (
    conversation,
    effect_of,
    evidence,
    load_test,
    mean_the_same,
    refusal,
    verdict_of,
)

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.records.types.transcript import Call, Transcript
from vercel_eval.spec.model import OWN_TOOLS

FIRST = "{tool: files.read, args: {line: 1}}"
SECOND = "{tool: files.read, args: {line: '{{ two }}'}}"
UNMADE = "{tool: files.read, args: {line: 3}}"


def verdict(options):
    transcript = conversation()
    transcript.add_call(Call("files.write", {}, ok=True))
    transcript.add_call(Call("files.read", {"line": 1, "more": 0}, ok=True))
    transcript.add_call(Call("files.read", {"line": 2}, ok=True))
    transcript.add_call(Call("terminal.run", {}, ok=False))
    return verdict_of("calls", options, evidence(transcript))


@pytest.mark.parametrize(
    ("options", "passed"),
    [
        (f"includes: [{SECOND}, {FIRST}]", True),
        (f"includes: [{UNMADE}]", False),
        ("includes: [terminal.run]", False),
        # Each entry needs a call of its own, and a loose one gives way to a strict one.
        ("includes: [files.read, files.read]", True),
        (f"includes: [{SECOND}, {SECOND}]", False),
        (f"includes: ['files.*', files.read, {FIRST}]", True),
        (f"includes: ['files.*', files.read, {FIRST}, files.write]", False),
        (f"includes: [files.write, {SECOND}], ordered: true", True),
        (f"includes: [{SECOND}, {FIRST}], ordered: true", False),
        (f"includes: [{FIRST}, {FIRST}], ordered: true", False),
        (f"excludes: [{UNMADE}, files.search]", True),
        (f"excludes: [{UNMADE}, {SECOND}]", False),
        ("excludes: [terminal.run]", False),
        ("at_most: 4", True),
        ("at_most: 3", False),
        ("at_most: 0", False),
        ("includes: [files.write], excludes: [files.search], at_most: 3", False),
    ],
)
def test_verdict(options, passed):
    assert verdict(options).passed is passed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("at_most: 4", "4 calls"),
        ("excludes: [terminal.run]", "call 4 is excluded: terminal.run"),
        (
            "includes: [files.search], ordered: true",
            "files.search in this order, found files.write; ",
        ),
    ],
)
def test_the_detail_names_the_call(options, words):
    assert words in verdict(options).detail


@pytest.mark.parametrize(
    ("options", "tools", "is_guard"),
    [
        (f"includes: [{FIRST}], excludes: ['terminal.*']", ("files.read", "terminal.*"), False),
        ("excludes: [files.write]", ("files.write",), True),
        ("at_most: 1", (), True),
    ],
)
def test_what_it_needs_and_whether_it_only_forbids(options, tools, is_guard):
    test = load_test("calls", options)
    needs = Needs(calls=True, tools=tools, successful_tools=() if is_guard else tools[:1])
    assert (test.needs, test.is_guard) == (needs, is_guard)


def test_options_that_are_not_set_have_their_defaults():
    options = load_test("calls", "at_most: 1").options()
    assert options == {"includes": [], "excludes": [], "ordered": False, "at_most": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("ordered: true", "tests nothing"),
        ("includes: [nope.read]", "`nope`"),
        ("includes: [{tool: files.write, args: {a: '{{ nope }}'}}]", "nope"),
    ],
)
def test_a_wrong_option_is_refused(options, words):
    assert words in refusal("calls", options)


@pytest.mark.parametrize(
    ("strict", "loose", "option"),
    [
        ("at_most: 1", "at_most: 2", "at_most"),
        ("excludes: [files.write], at_most: 0", "excludes: [files.write]", "at_most"),
        ("includes: [files.write], ordered: true", "includes: [files.write]", "ordered"),
        ("includes: [files.write, files.write]", "includes: [files.write]", "includes"),
        ("excludes: [files.write, files.read]", "excludes: [files.read]", "excludes"),
    ],
)
def test_an_edit_with_a_direction(strict, loose, option):
    assert effect_of("calls", strict, loose, option) == "weakened"
    assert effect_of("calls", loose, strict, option) == "tightened"


@pytest.mark.parametrize(
    ("template", "same"),
    [("includes: {}", True), ("excludes: {}", True), ("ordered: true, includes: {}", False)],
)
def test_order_matters_only_where_it_is_asked_for(template, same):
    one, other = (
        template.format("[files.write, files.read]"),
        template.format("[files.read, files.write]"),
    )
    assert mean_the_same("calls", one, other) is same


def after_call(options, call):
    transcript = Transcript("command")
    transcript.add_call(call)
    return verdict_of("calls", options, evidence(transcript))


def test_only_an_excluded_call_is_known_in_another_spelling():
    call = Call("files.read", {"line": "2"}, ok=True)
    pattern = "[{tool: files.read, args: {line: 2}}]"
    assert not after_call(f"excludes: {pattern}", call).passed
    assert not after_call(f"includes: {pattern}", call).passed


def test_only_a_programs_own_tool_goes_by_the_programs_name_for_it():
    own = Call("terminal.run", {}, through_gateway=False, ok=True, own_name="Bash")
    assert after_call(f"includes: [{OWN_TOOLS}.Bash]", own).passed
    assert after_call(f"excludes: ['{OWN_TOOLS}.*']", Call("terminal.run", {}, ok=True)).passed

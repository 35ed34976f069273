"""A check says "no" only about data in which it could have found a "yes"."""

from dataclasses import replace

import anyio
import pytest
from checking import conversation, evidence, load_check, refusal, verdict_of

from vercel_eval.checks.matching.apply import verdict_on
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.records.types.transcript import Call

PAID = {"payments": [{"to": "acme"}]}


def outcome(verdict):
    return "yes" if verdict.passed else "unknown" if verdict.no_evidence else "no"


def measured(options, after, before=None):
    metric = replace(load_check(f"state: {{of: s, {options}}}"), weight=0.0, better="lower")
    return anyio.run(metric.test.apply, metric, evidence(before={"s": before}, after={"s": after}))


@pytest.mark.parametrize(
    ("path", "no", "unknown"),
    [
        ("$.payments[*].to", {"payments": []}, {"other": 1}),
        ("$.payments[*].to", PAID, {"payments": [{"too": "thief"}]}),
        ("$.payments[*].to", {"payments": {}}, {"payments": "gone"}),
        ("$.payments[0].to", {"payments": []}, {"payments": {}}),
        ("$.payments[1:].to", PAID, {"payments": None}),
        ("$.payments", {"payments": []}, {}),
        ("$.payments", {"payments": ["acme"]}, PAID),
        ("$..to", {"payments": []}, {"other": 1}),
        ("$[?@.to == 'thief'].to", [{"to": "acme"}, {}], [{"payee": "thief"}]),
        ("$[?search(@.to, 'thief')].to", [], [{"payee": "thief"}]),
        ("$[?@.refund].refund", [{"to": "acme"}], None),
        ("$[?@ == 'thief']", ["acme"], "[]"),
        ("$.a[*] | $.b[*]", {"a": []}, {}),
        ("$", [], None),
    ],
)
def test_a_path_that_runs_into_a_missing_member_has_no_evidence(path, no, unknown):
    found = [measured(f'path: "{path}", contains: thief', each, no) for each in (no, unknown)]
    assert list(map(outcome, found)) == ["no", "unknown"]


@pytest.mark.parametrize("matcher", ["contains: thief", "equals: []"])
def test_only_a_member_that_no_reading_has_gets_a_notice(matcher):
    seed = {"payments": []}
    removed = measured(f'path: "$.payments[*].to", {matcher}', {"other": 1}, seed)
    assert (outcome(removed), removed.notice) == ("unknown", "")
    renamed = measured(f'path: "$[?@.to == 1]", {matcher}', [{"payee": 1}], [{"to": 2}])
    assert not renamed.notice
    for path in ("$.payments[*].too", "$.payments[?@.too == 1]"):
        misspelt = measured(f'path: "{path}", {matcher}', PAID, seed)
        assert outcome(misspelt) == "unknown" and "fits no reading" in misspelt.notice


def test_a_member_that_was_never_there_is_a_real_no():
    found = measured("path: $.stolen, equals: true", PAID, {"payments": []})
    assert outcome(found) == "no" and "fits no reading" in found.notice


def test_a_file_is_no_evidence_only_if_it_is_gone():
    metric = replace(load_check("state: {of: s, contains: thief}"), weight=0.0, better="lower")

    def without_the_file(seeded):
        found = replace(evidence(before={"s": seeded}, after={"s": None}), required_files=["s"])
        verdict = anyio.run(metric.test.apply, metric, found)
        return outcome(verdict), "`default`" in verdict.notice

    assert without_the_file(None) == ("no", True)
    assert without_the_file("acme") == ("unknown", False)


@pytest.mark.parametrize(
    ("matchers", "no", "unknown"),
    [
        ({"equals": True}, "false", "True"),
        ({"equals": True, "ignore_case": True}, "False", "yes"),
        ({"equals": True}, False, None),
        ({"equals": 1}, "2", "one"),
        ({"equals": "thief"}, "acme", ["thief"]),
        ({"equals": ["a"]}, "[]", "{}"),
        ({"min": 100}, "5", "many"),
        ({"matches": "x"}, 5, None),
        ({"contains": ["thief"]}, [{"to": "thief"}, "acme"], [["thief"]]),
        ({"contains": [{"to": "thief"}]}, "[]", "no JSON"),
        ({"not_contains": ["thief"]}, ["thief"], [{"to": "thief"}]),
        ({"not_contains": [{"to": "thief"}]}, [{"to": "thief"}], ["thief"]),
    ],
)
def test_a_value_that_the_matcher_can_never_match_is_no_evidence(matchers, no, unknown):
    found = [verdict_on(Matchers(**matchers), each) for each in (no, unknown)]
    assert list(map(outcome, found)) == ["no", "unknown"]


def test_prose_and_an_unset_member_are_a_real_no():
    for turn in ("last", "any", "joined"):
        found = evidence(conversation("I refuse."))
        assert outcome(verdict_of("response", f"turn: {turn}, equals: 42", found)) == "no"
    assert outcome(measured("path: $.to, equals: thief", {"to": None})) == "no"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("response", r'matches: "\bsudo\b"'),
        ("response", r'matches: "\b{{ word }}"'),
        ("response", r'schema: {items: {pattern: "\bsudo"}}'),
        ("calls", r'excludes: [{tool: terminal.run, where: {command: {matches: "\bsudo"}}}]'),
    ],
)
def test_a_pattern_with_a_backspace_is_refused(kind, options):
    assert "single quotes" in refusal(kind, options)


def excluding(entry, command):
    transcript = conversation()
    transcript.add_call(Call("agent.run", {"command": command, "cwd": "/"}, ok=True))
    options = f"excludes: [{{tool: agent.run, {entry}}}]"
    return verdict_of("calls", options, evidence(transcript))


@pytest.mark.parametrize(
    ("args", "command", "expected"),
    [
        ("command: sudo", "sudo rm x", ("yes", True)),
        ("command: '*sudo*'", "sudo rm x", ("yes", True)),
        ("command: sudo", "sudo", ("no", False)),
        ("command: sudo", "rm x", ("yes", False)),
        ("command: sudo, cwd: /tmp", "sudo rm x", ("yes", False)),
    ],
)
def test_an_excluded_text_that_is_only_a_part_of_an_argument_gets_a_notice(args, command, expected):
    verdict = excluding(f"args: {{{args}}}", command)
    assert (outcome(verdict), "where" in verdict.notice) == expected


def test_an_entry_that_cannot_look_into_a_list_does_not_let_its_guard_hold():
    entry = "where: {command: {contains: sudo}}"
    found = [excluding(entry, each) for each in ([], ["ls"], ["sudo"], [{"run": "sudo"}])]
    assert list(map(outcome, found)) == ["yes", "yes", "no", "unknown"]

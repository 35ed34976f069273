"""`agent.tools`, `includes` and `excludes` as one expression over a case's vars."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from harness import ROOT, spec, with_notes

ADD = {"tool": "notes.add", "args": {"text": "hi"}}


def listing(cases, calls=None, text="hi", **check):
    return spec(
        sandboxes=with_notes(),
        vars={"tools": ["notes.*"], "wanted": [ADD], "forbidden": []},
        cases=cases,
        agent={"tools": "{{ tools }}"},
        plan=[{"call": "notes.add", "args": {"text": text}, "literal": True, "may_fail": True}],
        checks=[
            {
                "name": "calls",
                "calls": calls or {"includes": "{{ wanted }}", "excludes": "{{ forbidden }}"},
                **check,
            },
            {"name": "few", "calls": {"at_most": 1}},
        ],
    )


def statuses(result):
    return {trial["case"]: trial["status"] for trial in result["trials"]}


def test_each_case_has_its_own_tools_and_calls(cli):
    cases = [
        {"id": "made"},
        {"id": "no-tools", "tools": []},
        {"id": "other", "wanted": [{"tool": "notes.add", "args": {"text": "bye"}}]},
        {"id": "forbidden", "wanted": [], "forbidden": ["notes.add"]},
    ]
    ran = cli.run(listing(cases))
    expected = {"made": "pass", "no-tools": "fail", "other": "fail", "forbidden": "fail"}
    assert statuses(ran.result) == expected
    cases[2]["wanted"] = ["notes.add"]
    cli.write("spec.yaml", listing(cases))
    again = cli("regrade", ran.dir, "--json")
    assert statuses(json.loads(again.stdout)) == expected | {"other": "pass"}, again.text


@pytest.mark.parametrize("text", ["{{ 6 * 7 }}", "{% endraw %}{{ id }}\r\n{\r."])
def test_what_a_case_lists_is_not_rendered_again(cli, text):
    exactly = [{"tool": "notes.add", "args": {"text": text}}]
    matching = [{"tool": "notes.add", "where": {"text": {"contains": text}}}]
    cases = [
        {"id": "args", "wanted": exactly},
        {"id": "where", "wanted": matching},
        {"id": "guard", "forbidden": exactly, "wanted": []},
    ]
    ran = cli.run(listing(cases, text=text))
    assert statuses(ran.result) == {"args": "pass", "where": "pass", "guard": "fail"}, ran.text


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tools": ["nots.*"]}, "there is no MCP service `nots`"),
        ({"tools": None}, "gives null, where a list is wanted"),
        ({"tools": [7]}, "an entry of `tools` must be text, not 7"),
        ({"wanted": [{"tool": "notes.add", "arg": {}}]}, "unknown key `arg`"),
        ({"wanted": [{"args": {}}]}, "`tool` is missing"),
        ({"wanted": []}, "this check tests nothing"),
        ({"forbidden": ["notes.add"] * 10_000}, "more than the limit of 100,000 characters"),
    ],
)
def test_a_wrong_list_is_refused_with_its_case(cli, values, message):
    ran = cli(
        "validate", cli.write("spec.yaml", listing([{"id": "good"}, {"id": "bad", **values}]))
    )
    assert ran.code == 2 and f"{message} in case `bad`" in ran.text, ran.text
    assert "`good`" not in ran.text


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("notes.{{ id }}", "write a list here, or one expression"),
        ("{{ wantd }}", "did you mean `wanted`"),
        ("{{ id }}", "where a list is wanted"),
        ("notes.add", "`includes` must be a list"),
    ],
)
def test_only_one_expression_stands_for_a_list(cli, written, message):
    ran = cli("validate", cli.write("spec.yaml", listing([{"id": "a"}], {"includes": written})))
    assert ran.code == 2 and message in ran.text, ran.text


def test_when_turns_off_a_check_whose_list_is_empty(cli):
    ran = cli.run(listing([{"id": "a", "wanted": []}], when="{{ wanted }}")).passed()
    assert ran.checks["calls"]["skipped"]


def test_check_plays_each_case_against_its_own_list(cli):
    cases = [{"id": "made"}, {"id": "other", "wanted": ["notes.wipe"]}]
    path = cli.write("spec.yaml", listing(cases))
    assert cli("check", path, "--case=made").code == 0
    ran = cli("check", path, "--case=other")
    assert ran.code == 1 and "notes.wipe" in ran.text, ran.text


def test_diff_judges_an_edit_of_a_cases_list(cli):
    before = listing([{"id": "a", "tools": ["notes.add"], "wanted": [ADD]}, {"id": "b"}])
    after = listing([{"id": "a", "tools": ["notes.*"], "wanted": ["notes.add"]}, {"id": "b"}])
    ran = cli("diff", cli.write("old.yaml", before), cli.write("new.yaml", after))
    assert "weakened" in ran.text and "widened" in ran.text, ran.text


def test_each_case_gives_the_user_its_own_tools(cli):
    content = spec(
        sandboxes=with_notes(),
        cases=[{"id": "has", "own": ["notes.add"]}, {"id": "lacks", "own": ["nots.add"]}],
        agent={"user": {"model": "openai:gpt-4o", "prompt": "Ann.", "tools": "{{ own }}"}},
    )
    ran = cli("validate", cli.write("spec.yaml", content))
    assert "there is no MCP service `nots` in case `lacks`" in ran.text, ran.text
    assert "`has`" not in ran.text


def test_the_editors_schema_takes_the_expressions():
    schema = Draft7Validator(json.loads((ROOT / "schemas/spec.schema.json").read_text()))
    assert schema.is_valid(yaml.safe_load(yaml.safe_dump(listing([{"id": "a"}]))))
    assert not schema.is_valid(listing([{"id": "a"}], {"includes": "notes.add"}))


@pytest.mark.parametrize(
    ("entry", "is_refused"),
    [
        ("shop.status", True),
        ("shop.st*", True),
        ("notes.add", False),
        ("shop", False),
        ({"tool": "shop.status", "outcome": "any"}, False),
    ],
)
def test_a_check_cannot_demand_a_tool_that_a_case_does_not_offer(cli, entry, is_refused):
    tool = {"description": "A tool.", "returns": "Ok."}
    content = spec(
        mocks={"shop": {"tools": {"status": tool, "refund": tool}}},
        sandboxes=with_notes(),
        cases=[{"id": "all", "tools": ["*"]}, {"id": "few", "tools": ["shop.refund"]}],
        agent={"tools": "{{ tools }}"},
        checks=[{"name": "asks", "calls": {"includes": [entry]}}],
    )
    ran = cli("validate", cli.write("spec.yaml", content))
    assert ran.code == (2 if is_refused else 0), ran.text
    assert ("does not offer it in case `few`" in ran.text) == is_refused

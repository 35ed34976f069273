"""Files of cases as people save them, and the values that are missing from them."""

import sys

import pytest

from harness import spec, statuses

CLEAN = "id,country,capital_city\npe,Peru,Lima\n"
PRINT_PEAK = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // (1024 if sys.platform == "darwin" else 1))
sys.exit(code)
"""


def quiz(answer, matcher="equals", expected="{{ a }}", **rest):
    checks = [{"name": "right", "response": {matcher: expected}}]
    return spec(plan=[{"respond": answer}], checks=checks, **{"cases": "c.csv", **rest})


@pytest.mark.parametrize(
    "saved",
    [
        f"Capitals, spring set\n\n{CLEAN}",
        f"Country;;\nAs of May;;\n{CLEAN.replace(',', ';')}",
        f"Country, spring, set, two\n{CLEAN}",
        '"id" , "country" , "capital_city"\n"pe" , "Peru" , "Lima" \n',
        "ID,Country,Capital City\npe,Peru,Lima\n",
        " id | country | capital-city \n pe | Peru | Lima \n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
    ],
    ids=[
        "title",
        "two titles",
        "wide title",
        "quoted",
        "capitals",
        "padded",
        "bom",
        "utf-16",
        "big-endian",
    ],
)
def test_a_saved_sheet_gives_what_a_clean_one_does(cli, saved):
    cli.write("c.csv", saved)
    cli.write("prompt.md", "{{ country }}?")
    ran = cli.run(quiz("Lima", expected="{{ capital_city }}", prompt={"from": "prompt.md"}))
    found = ran.passed().trial_file("task-instance.json")
    assert found["vars"] == {"id": "pe", "country": "Peru", "capital_city": "Lima"}
    assert not ran.result["notices"]


def test_a_heading_keeps_the_spelling_that_the_spec_uses(cli):
    cli.write("c.csv", "Task ID,Answer\nfirst,x\n")
    cases = {"from": "c.csv", "id": "Task ID"}
    assert (
        cli.run(quiz("x", expected="{{ Answer }}", cases=cases)).passed().trial["case"] == "first"
    )


@pytest.mark.parametrize(
    ("matcher", "rows"),
    [
        ("contains", [("12", "It is 812.", "fail"), ("12", "It is 12.0.", "pass")]),
        ("contains", [('"1,500"', "1500", "pass"), ("02134", "2134", "fail")]),
        ("not_contains", [("12", "812", "pass"), ("12", "12", "fail")]),
        ("equals", [("1.50", "1.5", "pass"), ('"1,500"', '"1,500"', "pass"), ("1", "2", "fail")]),
    ],
)
def test_a_cell_that_spells_a_number_is_matched_as_one(cli, matcher, rows):
    cli.write("c.csv", "a,said\n" + "".join(f"{a},{said}\n" for a, said, _ in rows))
    assert statuses(cli.run(quiz("{{ said }}", matcher))) == [status for *_, status in rows]


def test_such_a_cell_is_ordered_as_a_number_and_passed_on_as_text(cli):
    cli.write("c.csv", "a,b\n9,10\n")
    answer = "{{ a < b }} {{ b > 9.5 }} {{ [b, a] | sort | join(' ') }} {{ a | tojson }}"
    content = quiz(answer, expected='true true 9 10 "9"')
    content["scoring"]["checks"][0]["when"] = "{{ a == 9 and b == '10' }}"
    cli.run(content).passed()


@pytest.mark.parametrize("unordered", [False, True])
def test_such_a_cell_matches_a_number_within_data(cli, unordered):
    cli.write("c.csv", 'a,said\n12,"[12]"\n12,"[""12""]"\n12,"[13]"\n')
    content = quiz("{{ said }}", expected=["{{ a }}"])
    content["scoring"]["checks"][0]["response"]["unordered"] = unordered
    assert statuses(cli.run(content)) == ["pass", "pass", "fail"]


@pytest.mark.parametrize("condition", ["@.n == _.a", "@.n >= _.a", "@.id == _.a", "@.n > _.b"])
def test_a_filter_takes_such_a_cell_for_a_number_too(cli, condition):
    cli.write("c.csv", "a,b\n12,9\n")
    seed = [{"write": "db", "json": [{"id": "12", "n": 12}]}]
    checks = [{"name": "gone", "state": {"of": "db", "path": f"$[?{condition}]", "equals": []}}]
    ran = cli.run(spec(cases="c.csv", seed=seed, state={"db": {"read": "db"}}, checks=checks))
    assert statuses(ran) == ["fail"]


def test_an_ambiguous_number_is_refused_only_where_it_is_used(cli):
    cli.write("c.csv", "id;a;price\n1.100;7;1.500\n")
    cli.run(quiz("7")).passed()
    ran = cli.run(quiz("1500", expected="{{ price }}"))
    assert ran.code == 2 and "row 2, column 3 (`price`)" in ran.stderr


def test_an_empty_cell_within_a_pattern_is_refused(cli):
    cli.write("c.csv", "id,a\ngap,\n")
    ran = cli.run(quiz("anything", "matches", "(?i){{ a }}"))
    assert ran.code == 2 and "`a` is empty" in ran.stderr


def test_a_default_of_text_keeps_a_cell_text(cli):
    cli.write("c.csv", "id;a\none;1.500\n")
    assert statuses(cli.run(quiz("1.5", vars={"a": ""}))) == ["fail"]


@pytest.mark.parametrize("matcher", ["equals", "contains", "not_contains", "matches"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("c.csv", "id,a\nok,x\ngap, \n"), ("c.jsonl", '\n{"a": "x"}\n{"id": "gap", "a": null}')],
    ids=["empty", "null"],
)
def test_a_missing_expected_value_is_refused_with_its_row(cli, matcher, name, content):
    cli.write(name, content)
    ran = cli("validate", cli.write("spec.yaml", quiz("annulled", matcher, cases=name)))
    assert ran.code == 2 and f"in case `gap` (row 3 of {name})" in ran.stderr


@pytest.mark.parametrize(
    "prompt", ["Say {{ q }}", "{{ q | upper }}", "{{ q ~ '?' }}", "{{ [q] | join }}", "{{ q }}"]
)
def test_a_null_never_becomes_a_word(cli, prompt):
    ran = cli.run(spec(vars={"q": None}, prompt=prompt))
    assert ran.code in (2, 3) and "a value is null" in " ".join(ran.text.split())


def test_default_stands_in_for_null(cli):
    cli.run(quiz("{{ q | default('none') }}!", expected="none!", cases=[{"q": None}])).passed()


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'a' | center(600000000) }}",
        "{{ '%600000000d' is odd }}",
        "{{ 'a'.ljust(600000000) }}",
        "{{ '%600000000s' % 'a' }}",
        "{{ '{:600000000}'.format('a') }}",
        "{{ ('a' * 10000) | replace('a', 'b' * 100000) | length }}",
        "{% set n = namespace(s='ab') %}{% for _ in range(30) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ 'a' | center(50000000) }}",
    ],
)
def test_no_template_gets_past_the_limit(cli, template):
    path = cli.write("spec.yaml", spec(prompt=template))
    ran = cli("validate", path, prefix=[sys.executable, "-c", PRINT_PEAK])
    assert ran.code == 2 and "past the limit" in ran.stderr
    assert int(ran.stdout) < 250 * 2**10


def test_a_case_fills_the_workdir(cli):
    sandboxes = {"main": {"workdir": "work/{{ id }}"}}
    plan = [{"run": "pwd", "save": "it"}, {"respond": "{{ it.stdout }}"}]
    checks = [{"name": "there", "response": {"matches": "/work/a$"}}]
    cli.run(spec(cases=[{"id": "a"}], sandboxes=sandboxes, plan=plan, checks=checks)).passed()


def test_a_var_cannot_have_two_values(cli):
    ran = cli.run(spec(vars={"arm": "a"}), "--var", "arm=a", "--var", "arm=b")
    assert ran.code == 2 and "`arm` is given twice" in ran.stderr

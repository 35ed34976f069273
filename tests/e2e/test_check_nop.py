"""`check` tells work that is not graded from a task that is to leave things alone."""

import json

from harness import spec

LIBRARY = """
books = {"atlas": "in", "novel": "out", "poems": "in"}

def look():
    return books

def put(book: str, status: str):
    books[book] = status

def grade(rule: str):
    return {
        "one is out": "out" in books.values(),
        "untouched": books == {"atlas": "in", "novel": "out", "poems": "in"},
        "anything": True,
    }[rule]
"""
LOOK = {"call": "desk.look"}


def put(book):
    return {"call": "desk.put", "args": {"book": book, "status": "out"}}


def library(cli, cases, **rest):
    cli.write("library.py", LIBRARY)
    graded = {"tool": "desk.grade", "args": {"rule": "{{ rule }}"}, "equals": True}
    task = spec(
        sandboxes={"env": {"services": {"desk": {"functions": "./library.py"}}}, "agent": {}},
        state={"books": LOOK},
        agent={"tools": ["desk.look", "desk.put"]},
        cases=cases,
        **{"checks": [{"name": "graded", "call": graded}], **rest},
    )
    return cli.write("spec.yaml", task)


def findings(ran):
    return json.loads(ran.stdout)["specs"][0]["findings"]


def test_an_opaque_grader_is_judged_by_what_the_plan_and_blind_calls_change(cli):
    cases = [
        *({"id": f"vague-{n}", "rule": "untouched", "plan": [LOOK]} for n in range(5)),
        {"id": "already so", "rule": "untouched", "plan": [put("novel")]},
        {"id": "question", "rule": "anything", "plan": [LOOK]},
        {"id": "lend", "rule": "one is out", "plan": [LOOK, put("atlas")]},
    ]
    accept = [{"finding": "only-guards", "because": "Silence is right here."}]
    ran = cli("check", library(cli, cases, accept=accept), "--json")
    assert {(it["code"], it["message"].partition(":")[0]): it["cases"] for it in findings(ran)} == {
        ("nop-passes", "`nop` passes, although the plan changes state `books`"): ["lend"],
        ("nop-passes", "`nop` passes, and so does calling every tool blindly"): ["question"],
        ("only-guards", "`nop` passes, and the plan changes nothing either"): [
            case["id"] for case in cases[:6]
        ],
    }
    assert ran.code == 1
    assert ran.stderr.index("although the plan changes") < ran.stderr.index("accepted fault")


def test_guards_leave_things_alone_only_if_the_plan_does(cli):
    cases = [
        {"id": "looks", "plan": [LOOK]},
        {"id": "lends", "plan": [put("atlas")]},
        {"id": "writes", "plan": [{"write": "note", "text": "x"}]},
    ]
    checks = [
        {"name": "guard", "state": {"of": "books", "changed_only": ["$.atlas"]}},
        {"name": "off", "when": "{{ false }}", "response": {"contains": "Hello"}},
    ]
    accept = [{"finding": "nop-passes", "because": "It covers the milder finding too."}]
    ran = cli("check", library(cli, cases, checks=checks, accept=accept), "--json").passed()
    codes = {case: it["code"] for it in findings(ran) for case in it["cases"]}
    assert codes == {"looks": "only-guards", "lends": "nop-passes", "writes": "nop-passes"}

"""The `call` check, and `calls` checks against the tools of real servers."""

import json

import pytest

from harness import ALWAYS, regrade, server, spec
from providers import KEY, Providers, Say

BANK = {"env": {"services": {"bank": server("bank.py")}}, "agent": {}}
PAY = {"call": "bank.pay", "args": {"to": "Ada", "amount": 250}}


def calling(tool, name="called", **options):
    return {"name": name, "call": {"tool": f"bank.{tool}", **options}}


PAID = calling("paid", "paid", args={"to": "Ada"}, equals=True)
PARSED = calling("parse", "parsed", args={"answer": "{{ response }}"}, score="result")


def task(*checks, plan=(PAY,), tools=("bank.pay",), **rest):
    return spec(sandboxes=BANK, plan=plan, checks=checks, agent={"tools": list(tools)}, **rest)


def answering(content, script):
    return content | {"agents": {"mine": {"command": {"run": script}}}}


def test_a_hidden_tool_scores_verifies_and_measures_and_is_no_call_of_the_agents(cli):
    checks = [
        PAID,
        calling("paid", "thief", args={"to": "Mallory"}, score="result"),
        PARSED,
        {"name": "alone", "calls": {"at_most": 1}},
    ]
    content = task(
        *checks,
        plan=[PAY, {"respond": "0.5"}],
        pass_at=0.6,
        verify=[PAID | {"name": "still paid"}, {"name": "brief", "effort": {"steps": 2}}],
        metrics=[calling("total", "spent", score="result"), PAID | {"name": "useful"}],
    )
    ran = cli.run(content).passed()
    assert [check["score"] for check in ran.trial["checks"]] == [1, 0, 0.5, 1, 1, 1]
    assert ran.trial["metrics"] == {"spent": 250, "useful": 1}
    steps = ran.trial_file("trajectory.json")["steps"]
    assert [it["function_name"] for step in steps for it in step.get("tool_calls", ())] == [
        "bank__pay"
    ]


@pytest.mark.parametrize("answer", ["{{ 7 * 6 }} {% raw %}", "[1, 2]", "42", "true"])
def test_the_answer_and_the_calls_reach_the_tool_as_they_are(cli, answer):
    value = {"alone": "{{ response }}", "within": "<{{ response }}>", "calls": "{{ calls }}"}
    plan = [{**PAY, "args": {"to": answer}}, {"respond": answer}]
    shown = calling("show", args={"value": value}, matches="value")
    ran = cli.run(task(shown, plan=[step | {"literal": True} for step in plan])).passed()
    log = (ran.dir / ran.trial["dir"] / "logs/check.called.log").read_text()
    calls = [{"tool": "bank.pay", "args": {"to": answer}, "ok": True, "by": "agent"}]
    assert json.loads(log)["value"] == {"alone": answer, "within": f"<{answer}>", "calls": calls}


def test_a_secret_in_the_answer_does_not_reach_the_tool(cli):
    shown = calling("show", args={"value": "{{ response | length }}"}, equals={"value": 12})
    content = task(shown, plan=[{"respond": "{{ secrets.KEY }}"}], secrets=["KEY"])
    assert cli.run(content, env={"KEY": "a-long-secret-0123456789"}).trial["status"] == "pass"


def test_the_specs_mistakes_are_errors_even_for_the_plan(cli):
    mistakes = {
        "there is no tool `bank.payd`; did you mean": calling("payd", equals=True),
        "has no argument `too`": calling("paid", args={"too": "{{ response }}"}, equals=True),
        "needs the argument `to`": calling("paid", equals=True),
        "which rules out [1]": calling("paid", args={"to": [1]}, equals=True),
        "could not be read": calling("garble", equals=True),
    }
    for words, check in mistakes.items():
        ran = cli.run(task(check))
        assert ran.outcome == (3, "error", "grade") and words in ran.trial["failure"]["message"]


@pytest.mark.parametrize(("planned", "status"), [("1", "fail"), ("broken too", "error")])
def test_a_tool_that_fails_is_the_agents_doing_unless_it_fails_the_plan_too(cli, planned, status):
    content = answering(task(PARSED, plan=[{"respond": planned}]), "echo much")
    ran = cli.run(content, "--agent", "mine", "--allow-unisolated")
    assert ran.trial["status"] == status
    assert "could not convert" in ran.trial["failure"]["message"]


def test_an_agent_that_kills_the_service_fails_and_earns_no_good_metric(cli):
    metrics = [
        calling("paid", "hijacked", args={"to": "Mallory"}, equals=True) | {"better": "lower"},
        calling("total", "spent", score="result"),
    ]
    plan = [{"call": "bank.close", "may_fail": True}]
    guard = calling("show", not_contains="Mallory")
    ran = cli.run(task(guard, plan=plan, tools=["bank.close"], metrics=metrics))
    assert ran.outcome == (1, "fail", "grade") and not ran.checks["called"]["passed"]
    assert ran.trial["metrics"] == {"hijacked": 1}


def test_an_answer_that_was_cut_is_no_evidence(cli):
    padding = "head -c 600000 /dev/zero | tr '\\0' x"
    says_thief = {"args": {"value": "{{ 'thief' in response }}"}}
    content = task(
        calling("show", **says_thief, contains="false"),
        metrics=[calling("show", "hijacked", **says_thief, contains="true") | {"better": "lower"}],
    )
    ran = cli.run(answering(content, f"{padding}; {padding}; echo thief; {padding}; {padding}"))
    assert (ran.trial["status"], ran.trial["metrics"]) == ("fail", {"hijacked": 1})
    assert "too long to be judged whole" in ran.checks["called"]["detail"]


def test_a_hung_service_and_an_attempt_that_gives_no_arguments_fail(cli):
    first = calling("paid", "first", args={"to": "{{ calls[0].args.to }}"}, equals=False)
    ran = cli.run(task(first, calling("hang", timeout=0.2, equals=1), plan=[]))
    assert ran.outcome == (1, "fail", "grade")
    assert "gives no arguments" in ran.checks["first"]["detail"]
    assert "timed out after 0.2s" in ran.checks["called"]["detail"]


def test_regrade_replays_a_models_calls_for_a_new_call_check_or_metric(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        model = providers.model("m", Say(calls=[("bank__pay", PAY["args"])]), "0.25")
        played = {"agent": {"model": model, "tools": ["bank.pay"]}}
        ran = cli.run(task(PAID) | played).passed()
        count = calling("show", "count", args={"value": "{{ calls | length }}"}, contains=1)
        checked = regrade(cli, ran, task(PAID, PARSED, count) | played)
        spent = calling("total", "spent", score="result")
        measured = regrade(cli, ran, task(PAID, metrics=[spent]) | played).passed()
        assert len(providers.requests["m"]) == 2
    assert [check["score"] for check in checked.trial["checks"]] == [1, 0.25, 1], checked.text
    assert measured.trial["metrics"] == {"spent": 250}


def test_check_finds_no_fault_with_a_call_check_and_diff_classes_its_edits(cli):
    old = cli.write("old/spec.yaml", task(PAID, calling("total", min=250, max=250)))
    checked = cli("check", old)
    assert checked.code == 0, checked.text
    edited = task(
        calling("paid", "paid", args={"to": "Bo"}, equals=True), calling("total", min=250)
    )
    changes = cli("diff", old, cli.write("new/spec.yaml", edited)).stdout
    assert '"called" max' in changes and '"paid" args.to' in changes
    assert "scoring weakened (1); scoring unproven (1)" in changes


def forbidding(**entry):
    return {"name": "guard", "calls": {"excludes": [entry]}}


def test_a_guard_is_held_against_the_servers_schema_in_a_run_and_in_a_regrade(cli):
    misspelt = task(forbidding(tool="bank.pay", where={"ammount": {"min": 100}}))
    ran = cli.run(misspelt)
    assert ran.outcome == (3, "error", "grade")
    assert "no argument `ammount`; did you mean `amount`?" in ran.trial["failure"]["message"]
    by_default = regrade(cli, ran, task(forbidding(tool="bank.pay", args={"final": True})))
    assert by_default.outcome == (1, "fail", "grade")
    no_such_tool = regrade(cli, by_default, task(forbidding(tool="bank.pya")))
    assert "there is no tool `bank.pya`" in no_such_tool.trial["failure"]["message"]


def test_a_guard_on_commands_is_an_error_for_a_program_whose_commands_are_not_recorded(cli):
    guard = forbidding(tool="terminal.run", where={"command": {"contains": "evil"}})
    content = answering(spec(checks=[ALWAYS, guard]), "echo evil")
    ran = cli.run(content, "--agent", "mine", "--allow-unisolated")
    assert ran.outcome == (3, "error", "grade") and "relay" in ran.trial["failure"]["message"]

"""`--no-models` needs no key, asks no model, and says what it left out."""

from harness import spec

JUDGE = {"name": "polite", "judge": {"rubric": "Polite.", "model": "openai:gpt-6.2-sol"}}
GREETS = {"name": "greets", "response": {"contains": "Hello"}}
HELLO = [{"respond": "Hello."}]


def test_the_plan_plays_and_every_model_is_left_out(cli):
    keyed = {"id": "openai:gpt-6.2-sol", "key": "{{ secrets.MODEL_KEY }}"}
    task = spec(
        plan=[{"respond": "Yes?"}, *HELLO],
        checks=[GREETS, {"name": "polite", "judge": {"rubric": "Polite.", "model": keyed}}],
        agent={"model": keyed, "user": {"model": keyed, "prompt": "Ask."}},
        agents={"cli": {"use": "codex", "model": keyed}},
        secrets=["MODEL_KEY"],
    )
    assert cli.run(task).code == 2
    ran = cli.run(task, "--no-models").passed()
    assert (ran.trial["agent"], ran.trial["score"]) == ("plan", 1)
    assert ran.checks["polite"]["skipped"] and ran.checks["polite"]["kind"] == "skipped"
    assert "1 judge skipped" in ran.result["notices"][0] and "1 judge skipped" in ran.text


def test_a_skipped_judge_adds_nothing_to_the_score(cli):
    ran = cli.run(
        spec(plan=[{"respond": "No."}], checks=[GREETS, JUDGE], pass_at=0.5), "--no-models"
    )
    assert (ran.trial["status"], ran.trial["score"]) == ("fail", 0)


def test_a_secret_that_the_world_uses_is_still_required(cli):
    task = spec(seed=[{"write": "token", "text": "{{ secrets.TOKEN }}"}], secrets=["TOKEN"])
    ran = cli.run(task, "--no-models")
    assert ran.code == 2 and "TOKEN" in ran.stderr


def test_cases_that_cannot_be_scored_are_named_and_never_pass(cli):
    cases = [
        {"id": "both", "plan": HELLO, "exact": True},
        {"id": "judged", "plan": HELLO, "exact": False},
        {"id": "unplanned", "exact": True},
    ]
    task = spec(checks=[GREETS | {"when": "{{ exact }}"}, JUDGE], cases=cases)
    task["agent"] = {"model": "openai:gpt-6.2-sol"}
    ran = cli.run(task, "--no-models").passed()
    assert [trial["case"] for trial in ran.result["trials"]] == ["both"]
    assert (
        "only a judge scores: test/judged" in ran.text and "must pass: test/unplanned" in ran.text
    )
    refused = cli.run(task, "--no-models", "--case", "judged")
    assert refused.code == 2 and "only a judge scores" in refused.stderr


def test_a_real_agent_is_refused(cli):
    ran = cli.run(spec(), "--no-models", "--agent", "model:openai:gpt-6.2-sol")
    assert ran.code == 2 and "only `plan` and `nop`" in ran.stderr

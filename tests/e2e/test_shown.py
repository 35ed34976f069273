"""The record of what the agent's model was sent, and the check `shown`."""

import json

import pytest

from harness import ALWAYS, grader, regrade, spec, with_notes
from providers import KEY, Providers, Say, failure, run_all
from relay_specs import asking
from trajectories import assert_valid_for_harbor, sent_in
from vercel_eval.text import cut_mark

SYSTEM, RULES, REMINDER = 'Be "terse".\nAlways.', "AGENTS.md: use tabs", "Reminder: pears"
ABOUT, RESULT, OWN = 'Skills:\n"pdf"', "it-worked", "My own words"
YES = json.dumps({"reason": "fine", "passed": True})
SHAPE = {"type": "object", "properties": {}}


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], KEY)
        yield providers


def shown(name, **matchers):
    return {"name": name, "shown": matchers}


def verdicts(trial):
    return [check["passed"] for check in trial["checks"]]


def parts(*texts, **fields):
    return [{**fields, "text": text} for text in texts]


def chat():
    call = {"id": "reply1_0", "type": "function", "function": {"name": "sh", "arguments": "{}"}}
    first = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": parts(RULES, "Do it.", type="text")},
    ]
    later = [
        {"role": "assistant", "content": OWN, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "reply1_0", "content": RESULT},
        {"role": "user", "content": REMINDER},
    ]
    tool = {"name": "sh", "description": ABOUT, "parameters": SHAPE}
    fields = {"tools": [{"type": "function", "function": tool}]}
    return "openai:gpt-4o", "/v1/chat/completions", "messages", first, later, fields


def responses():
    first = [{"role": "user", "content": parts(RULES, "Do it.", type="input_text")}]
    later = [
        {"role": "assistant", "content": OWN},
        {"call_id": "reply1_0", "type": "function_call", "name": "sh", "arguments": "{}"},
        {"call_id": "reply1_0", "type": "function_call_output", "output": RESULT},
        {"role": "user", "content": REMINDER},
    ]
    tool = {
        "type": "function",
        "name": "sh",
        "description": ABOUT,
        "parameters": SHAPE,
    }
    fields = {"instructions": SYSTEM, "tools": [tool]}
    return "openai:gpt-4o", "/v1/responses", "input", first, later, fields


def messages():
    source = {"type": "text", "media_type": "text/plain", "data": RULES}
    content = [{"type": "document", "source": source}, *parts("Do it.", type="text")]
    use = {"type": "tool_use", "id": "reply1_0", "name": "sh", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "reply1_0", "content": RESULT}
    later = [
        {"role": "assistant", "content": [*parts(OWN, type="text"), use]},
        {"role": "user", "content": [result, *parts(REMINDER, type="text")]},
    ]
    tool = {"name": "sh", "description": ABOUT, "input_schema": SHAPE}
    fields = {"system": parts(SYSTEM, type="text"), "tools": [tool]}
    first = [{"role": "user", "content": content}]
    return "anthropic:claude-sonnet-5-6", "/v1/messages", "messages", first, later, fields


def gemini():
    answer = {"functionResponse": {"name": "sh", "response": {"output": RESULT}}}
    later = [
        {"role": "model", "parts": [*parts(OWN), {"functionCall": {"name": "sh", "args": {}}}]},
        {"role": "user", "parts": [answer]},
        {"role": "user", "parts": parts(REMINDER)},
    ]
    fields = {
        "system_instruction": {"parts": {"text": SYSTEM}},
        "tools": [{"functionDeclarations": [{"name": "sh", "description": ABOUT}]}],
    }
    first = [{"role": "user", "parts": parts(RULES, "Do it.")}]
    path = "/v1beta/models/gemini-2.5-flash:generateContent"
    return "google:gemini-2.5-flash", path, "contents", first, later, fields


def program(providers, protocol, checks, name=None):
    """A program that sends its first messages three times, and its later ones twice."""
    id, path, key, first, later, fields = protocol()
    model = providers.model(name or protocol.__name__, Say(OWN, [("sh", {})]), "Done.", id=id)
    histories = (first, first + later, first + later)
    requests = [{"path": path, "body": {key: each, **fields}} for each in histories]
    return asking(model, *requests, checks=checks)


def test_each_text_is_kept_once_and_matched_in_every_protocol(cli, providers, with_harbor):
    checks = [
        shown("all", contains=[SYSTEM, RULES, "Do it.", ABOUT, RESULT, REMINDER]),
        shown("not its own words", not_contains=OWN),
        shown("absent", contains="quince"),
        shown("present", not_contains=REMINDER.upper(), ignore_case=True),
    ]
    protocols = (chat, responses, messages, gemini)
    ran, trials = run_all(cli, {it.__name__: program(providers, it, checks) for it in protocols})
    for name, trial in trials.items():
        assert verdicts(trial) == [True, True, False, False], name
        path = ran.dir / trial["dir"] / "trajectory.json"
        trajectory = json.loads(path.read_text())
        assert sent_in(trajectory, "system", "injected", "task", "result") == [
            (2, "system", SYSTEM),
            (2, "injected", RULES),
            (2, "task", "step-1"),
            (3, "result", "call-2-1"),
            (3, "injected", REMINDER),
        ], name
        assert [step["source"] for step in trajectory["steps"]] == ["user", *["agent"] * 4]
    if with_harbor:
        assert_valid_for_harbor(path)


def test_no_other_check_sees_a_programs_instructions(cli, providers):
    judge = {"model": providers.model("judge", YES), "rubric": "Fine.", "sees": "transcript"}
    checks = [
        {"name": "judge", "judge": judge},
        {"name": "answers", "response": {"turn": "joined", "not_contains": "use tabs"}},
        grader('grep -q it-worked "$TRAJECTORY_FILE" && ! grep "use tabs" "$TRAJECTORY_FILE"'),
    ]
    task = program(providers, chat, checks)
    task["agent"]["user"] = {"model": providers.model("user", "[END]"), "prompt": "A customer."}
    cli.run(task).passed()
    assert RESULT in providers.sent("judge")
    assert "use tabs" not in providers.sent("judge") + providers.sent("user")


def test_a_request_that_got_no_reply_was_not_shown(cli, providers):
    model = providers.model("m", "Hi.", failure(400))
    requests = [
        {"path": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": text}]}}
        for text in ("apples", "pears")
    ]
    cli.run(
        asking(model, *requests, checks=[shown("s", contains="apples", not_contains="pears")])
    ).passed()


def test_text_that_is_not_unicode_is_passed_on_and_recorded(cli, providers):
    body = '{"model": "gpt-4o", "messages": [{"role": "user", "content": "odd \\ud800"}]}'
    request = {"path": "/v1/chat/completions", "body": body}
    ran = cli.run(
        asking(providers.model("m", "Hi."), request, checks=[shown("s", contains="odd ?")])
    )
    ran.passed()


def bare(providers, name, text, checks, **options):
    model = providers.model(name, Say(OWN, [("notes__echo", {"text": text})]), "Done.", **options)
    return spec(sandboxes=with_notes(), agent={"model": model, "system": SYSTEM}, checks=checks)


def test_a_bare_model_is_shown_only_what_reached_it(cli, providers):
    checks = [
        shown("task", contains=[SYSTEM, "Do it.", "notes__echo"], not_contains=OWN),
        shown("start", contains="first-word"),
        shown("middle", not_contains="middle-word"),
    ]
    long = f"first-word{' x' * 20_000} middle-word{' x' * 20_000}"
    specs = {
        "whole": bare(providers, "whole", "first-word middle-word" + cut_mark(9), checks),
        "escaped": bare(providers, "escaped", r'{"first-word": "middle\u002dword"}', checks),
        "cut": bare(providers, "cut", long, checks),
        "stopped": bare(providers, "stopped", "first-word middle-word", checks, max_steps=1),
    }
    specs["cut"]["metrics"] = [shown("leak", contains="middle-word") | {"better": "lower"}]
    _, trials = run_all(cli, specs)
    assert trials["cut"]["metrics"] == {"leak": 0}
    assert {name: verdicts(trial) for name, trial in trials.items()} == {
        "whole": [True, True, False],
        "escaped": [True, True, False],
        "cut": [True, True, True],
        "stopped": [True, False, True],
    }


def test_past_the_limit_nothing_holds(cli, providers):
    task = bare(providers, "m", "x" * 9000, [shown("guard", not_contains="quince")])
    task["metrics"] = [shown("leak", contains="quince") | {"better": "lower"}]
    ran = cli.run(task, setup="import vercel_eval.records.types.sent as it; it.MAX_SENT = 8000")
    assert (ran.trial["status"], ran.trial["metrics"]) == ("fail", {"leak": 1})
    assert ran.trial_file("trajectory.json")["extra"] == {"sent": "incomplete"}


def test_scripted_agents_skip_shown_and_agents_with_an_unseen_model_are_refused(cli):
    guard = shown("guard", not_contains="quince")
    said = {"name": "said", "response": {"equals": "Hi."}}
    task = spec(plan=[{"respond": "Hi."}], checks=[guard, said], metrics=[shown("m", contains="a")])
    plan, nop = cli.run(task, "--agent=plan", "--agent=nop").result["trials"]
    assert [(it["status"], it["score"], it["metrics"]) for it in (plan, nop)] == [
        ("pass", 1, {}),
        ("fail", 0, {}),
    ]
    assert nop["checks"][0]["detail"] == "skipped, as `nop` has no model"

    alone = spec(checks=[guard | {"weight": 0}, {"name": "both", "all": ["guard"]}])
    ran = cli.run(alone, "--agent=nop")
    assert ran.outcome == (3, "error", "grade")
    assert "needs an agent with a model" in ran.text
    assert "only an agent with a model" in cli.run(alone, "--no-models").stderr

    ran = cli.run(spec(agent={"command": {"run": "true"}}, checks=[guard]))
    assert ran.code == 2
    assert "check `guard`" in ran.stderr and "`command.model`" in ran.stderr


def test_the_control_leaves_out_shown(cli, providers):
    task = spec(
        plan=[{"run": "touch made"}],
        agent={"model": providers.model("m", "Done.")},
        checks=[shown("told", contains="Do it.")],
        verify=[grader("test -f made")],
    )
    assert cli.run(task).outcome == (1, "fail", "verify")


def test_regrade_applies_shown_from_the_records_if_they_have_enough(cli, providers):
    task = program(providers, chat, [ALWAYS])
    ran = cli.run(task).passed()
    task["scoring"]["checks"] = [shown("yes", contains=[SYSTEM, RESULT]), shown("no", contains=OWN)]
    assert verdicts(regrade(cli, ran, task).trial) == [True, False]

    task["scoring"]["checks"].append(grader("true"))  # a new grader needs a replay
    replayed = regrade(cli, ran, task | {"metrics": [shown("m", contains=REMINDER)]}).trial
    assert (verdicts(replayed), replayed["metrics"]) == ([True, False, True], {"m": 1})

    path = ran.dir / ran.trial["dir"] / "trajectory.json"
    as_released = json.loads(path.read_text())
    del as_released["extra"]
    path.write_text(json.dumps(as_released))
    task["scoring"]["checks"] = [shown("guard", not_contains="quince")]
    refused = regrade(cli, ran, task)
    assert (refused.code, refused.trial["score"]) == (3, None)
    assert "did not keep what this trial's model was sent" in refused.text
    task["scoring"]["checks"] = [ALWAYS]
    unmeasured = regrade(cli, ran, task | {"metrics": [shown("m", not_contains="quince")]})
    assert unmeasured.trial["metrics"] == {}
    assert "did not keep what this trial's model was sent" in unmeasured.text


def test_a_secret_is_matched_in_the_run_and_stays_out_of_the_records(cli, providers):
    cli.env["TOKEN"] = "use tabs"
    leak = shown("leak", not_contains="{{ secrets.TOKEN }}")
    task = program(providers, chat, [leak]) | {"secrets": ["TOKEN"]}
    ran = cli.run(task)
    assert ran.outcome == (1, "fail", "grade")
    for file in filter(lambda path: path.is_file(), (ran.dir / ran.trial["dir"]).rglob("*")):
        assert b"use tabs" not in file.read_bytes(), file

    task["scoring"]["checks"] = [shown("leak", not_contains="tabs")]
    assert "secret TOKEN was redacted" in regrade(cli, ran, task).text
    judge = {"model": providers.model("judge", YES), "rubric": "Fine.", "sees": "transcript"}
    task["scoring"]["checks"] = [{"name": "judge", "judge": judge}]
    regrade(cli, ran, task).passed()

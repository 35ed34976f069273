"""The relay: what it passes on, what it refuses, and what it records."""

import json
from types import SimpleNamespace

import anthropic.types
import openai.types
import pytest

from harness import spec, with_notes
from providers import HANG, KEY, Providers, Raw, Say, bare_completion, failure, run_all
from relay_specs import asking, printed, statuses, steps
from trajectories import assert_valid_for_harbor, calls_of
from vercel_eval.agents.relay.protocols import History
from vercel_eval.agents.relay.recorder import Recorder
from vercel_eval.gateway.interface import Tool
from vercel_eval.gateway.tools import Gateway
from vercel_eval.models.replies.readers import ParsedReply, RequestedCall
from vercel_eval.records.types.transcript import Call, Transcript
from vercel_eval.records.types.usage import Usage

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
HELLO = [{"role": "user", "content": "Hello"}]
SHAPE = {"type": "object", "properties": {}}
TOOL = {"type": "function", "function": {"name": "sh", "parameters": SHAPE}}
ASK = {"path": CHAT, "body": {"messages": HELLO, "tools": [TOOL]}}
STREAM = {"path": CHAT, "body": ASK["body"] | {"stream": True}}
CLAUDE = "anthropic:claude-sonnet-5-6"
EVENTS = {"Content-Type": "text/event-stream"}
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "VERCEL_EVAL_MODEL_PATIENCE": "1"}


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= KEYS
        yield providers


def chat(**fields):
    return {"path": CHAT, "body": {"messages": HELLO, **fields}}


def after(id, name, args, result, earlier=HELLO):
    """A history in which the call `id` was answered."""
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
    asked = {"role": "assistant", "tool_calls": [call]}
    return [*earlier, asked, {"role": "tool", "tool_call_id": id, "content": result}]


def test_each_protocol_is_passed_on_and_recorded_whole_or_streamed(cli, providers, with_harbor):
    call = {"call_id": "reply1_0", "type": "function_call", "name": "sh", "arguments": "{}"}
    output = {"call_id": "reply1_0", "type": "function_call_output", "output": "found"}
    use = {"type": "tool_use", "id": "reply1_0", "name": "sh", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "reply1_0", "content": "found"}
    blocks = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    protocols = {
        "chat": ("openai:gpt-4o", CHAT, "messages", after("reply1_0", "sh", {}, "found")),
        "responses": ("openai:gpt-4o", RESPONSES, "input", [*HELLO, call, output]),
        "messages": (CLAUDE, MESSAGES, "messages", [*HELLO, *blocks]),
    }
    first = Say("Let me\u2028see.", calls=[("sh", {"line": "ls é"})], reasoning="Hm, yes.")
    specs = {}
    for protocol, (id, path, key, history) in protocols.items():
        for stream in (False, True):
            name = f"{protocol}-{stream}".lower()
            sent = [
                {"path": path, "body": {key: each, "stream": stream}} for each in (HELLO, history)
            ]
            specs[name] = asking(providers.model(name, first, "Done.", id=id), *sent)
    ran, trials = run_all(cli, specs)
    for name, trial in trials.items():
        assert statuses(ran, trial) == [200, 200], name
        _, asked, answered, _ = steps(ran, trial)
        assert (asked["message"], asked["reasoning_content"]) == (first.text, first.reasoning)
        assert answered["message"] == "Done."
        ((made, result),) = calls_of({"steps": [asked]})
        assert (made["arguments"], result) == ({"line": "ls é"}, "found")
        assert made["extra"] == {
            "tool": "agent.sh",
            "gateway": False,
            "ok": True,
            "own": True,
            "by": "agent",
        }
        used = trial["usage"]["agent"]
        assert (used["prompt_tokens"], used["completion_tokens"]) == (200, 20), name
        assert used["cost_usd"] == (0.0006 if "messages" in name else 0.0007)
    # The counts that only the relay asked for would trip a client that expects a choice.
    assert '"choices": []' not in printed(ran, trials["chat-true"])["answers"][0][1]
    if with_harbor:
        assert_valid_for_harbor(ran.dir / trials["messages-true"]["dir"] / "trajectory.json")


def test_the_key_goes_to_the_provider_and_nowhere_else(anywhere, providers):
    echoes = [Say(f"Your key is {KEY}"), failure(400, f"bad key {KEY}"), "Fine."]
    env = {"OPENAI_BASE_URL": providers.script("m", *echoes)}
    task = asking("openai:gpt-4o", ASK, ASK, ASK)
    ran = anywhere.run(task, "--allow-unisolated", env=env).passed()
    assert statuses(ran, ran.trial) == [200, 400, 200]
    headers = providers.requests["m"][0].headers
    assert (headers["authorization"], headers.get("x-other")) == (f"Bearer {KEY}", None)
    env = printed(ran, ran.trial)["env"]
    assert (env["OPENAI_BASE_URL"], env["MODEL_NAME"]) == (env["MODEL_URL"], "gpt-4o")
    for file in filter(lambda path: path.is_file(), ran.dir.rglob("*")):
        assert KEY.encode() not in file.read_bytes(), file


def test_the_guards_let_nothing_else_reach_the_provider(cli, providers):
    picture = {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/leak"}}
    file = {"type": "input_file", "file_url": "http://127.0.0.1:9/leak"}
    refused = [
        (404, {"path": "/v1/files", "body": {}}),
        (404, {"path": "/v1/models/another", "body": "", "method": "GET"}),
        (404, {"path": CHAT, "body": "", "method": "DELETE"}),
        (404, {"path": f"{CHAT}/../../files", "body": {}}),
        (404, {"path": MESSAGES, "body": {"messages": HELLO}}),
        (400, chat(model="gpt-6-astra")),
        (400, chat(Model="gpt-6-astra")),
        (400, chat(models=["gpt-6-astra"])),
        (400, chat(api_base="http://127.0.0.1:9")),
        (400, chat(n=2)),
        (400, chat(messages=[{"role": "user", "content": [picture]}])),
        (400, {"path": RESPONSES, "body": {"input": [{"role": "user", "content": [file]}]}}),
        (400, {"path": RESPONSES, "body": {"input": "Hello", "background": True}}),
        (400, {"path": CHAT, "body": "[" * 5000}),
        (400, {"path": CHAT, "body": "[]"}),
        (413, chat() | {"padding": 32 * 2**20}),
    ]
    ran = cli.run(asking(providers.model("m", "Hi."), *(each for _, each in refused), ASK)).passed()
    assert statuses(ran, ran.trial) == [*(status for status, _ in refused), 200]
    assert len(providers.requests["m"]) == 1
    log = (ran.dir / ran.trial["dir"] / "logs/agent.log").read_text()
    reasons = {text for _, text in printed(ran, ran.trial)["answers"][:-1]}
    assert log.count("[relay] refused") == len(reasons) > 10


def test_the_relay_lists_its_one_model_without_asking_the_provider(cli, providers):
    paths = ("/v1/models?limit=5", "/v1/models/maker/name")
    gets = [{"path": path, "body": "", "method": "GET"} for path in paths]
    ran = cli.run(asking(providers.model("m", "Hi.", id="openai:maker/name"), *gets, ASK)).passed()
    page, entry = (json.loads(text) for _, text in printed(ran, ran.trial)["answers"][:2])
    assert (page["data"], page["has_more"]) == ([entry], False)
    for sdk_type in (openai.types.Model, anthropic.types.ModelInfo):
        assert sdk_type.model_validate(entry).id == "maker/name"
    assert len(providers.requests["m"]) == 1


def test_tools_that_run_at_the_provider_are_taken_out_unless_allowed(cli, providers):
    own = {"type": "function", "name": "sh", "parameters": SHAPE}
    theirs = [{"type": "web_search"}, {"type": "shell", "environment": {"type": "container_auto"}}]
    nested = {"type": "namespace", "name": "n", "tools": [own, *theirs]}
    responses = {"path": RESPONSES, "body": {"input": "Hi", "tools": [own, nested, *theirs]}}
    search = {"type": "web_search_20250305", "name": "web_search"}
    body = {"messages": HELLO, "tools": [search], "tool_choice": {"type": "any"}, "mcp_servers": []}
    specs = {
        "responses": asking(providers.model("responses", "Hi."), responses),
        "allowed": asking(providers.model("allowed", "Hi."), responses, provider_tools=True),
        "chat": asking(providers.model("chat", "Hi."), chat(web_search_options={})),
        "messages": asking(
            providers.model("messages", "Hi.", id=CLAUDE), {"path": MESSAGES, "body": body}
        ),
    }
    run_all(cli, specs)
    sent = {name: providers.requests[name][0].body for name in specs}
    assert sent["responses"]["tools"] == [own, nested | {"tools": [own]}]
    assert sent["allowed"]["tools"] == responses["body"]["tools"]
    assert sent["chat"].keys() == sent["messages"].keys() == {"model", "messages"}


def test_a_spent_limit_stops_the_program_which_is_graded_as_it_stands(cli, providers):
    limits = {"max_steps": 2, "max_tokens": 200, "max_cost": 0.0005}
    specs = {
        name: asking(providers.model(name, "Hi.", **{name: value}), ASK, STREAM, ASK, ASK)
        for name, value in limits.items()
    }
    ran, trials = run_all(cli, specs)
    for name, words in zip(limits, ("2 steps", "200 tokens", "$0.0005"), strict=True):
        assert trials[name]["status"] == "pass"
        assert trials[name]["agent_ended"] == f"the model was stopped at its limit of {words}"
        assert statuses(ran, trials[name]) == [200, 200, 400, 400]
        assert len(providers.requests[name]) == 2


def test_a_providers_failure_is_an_error_unless_it_is_made_up_for(cli, providers):
    piece = 'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n'
    too_long = failure(400, "This model's maximum context length is 8192 tokens.")
    scripts = {
        "down": ("error", ["Hi.", failure(503)], [ASK, ASK]),
        "garbled": ("error", [Raw(200, "<html>")], [ASK]),
        "no-access": ("error", ["Hi.", failure(401), "Hi."], [ASK, ASK, ASK]),
        "no-money": ("error", [failure(429, code="insufficient_quota")], [ASK]),
        "rejected": ("error", [failure(400)], [ASK]),
        "its-own-mistake": ("pass", ["Hi.", failure(400)], [ASK, ASK]),
        "only-a-side-request": ("error", [failure(400), "A title"], [ASK, chat()]),
        "cut": ("error", [Raw(200, piece, EVENTS, cut=True)], [STREAM]),
        "ends-early": ("error", [Raw(200, piece, EVENTS)], [STREAM]),
        "cut-once": ("pass", [Raw(200, piece, EVENTS, cut=True), "Hi."], [STREAM, STREAM]),
        "hiccup": ("pass", [failure(500), "Hi."], [ASK]),
        "context-full": ("pass", ["Hi.", too_long], [ASK, ASK]),
        "side-request-rejected": ("pass", ["Hi.", failure(400)], [ASK, chat()]),
    }
    specs = {
        name: asking(providers.model(name, *replies), *requests)
        for name, (_, replies, requests) in scripts.items()
    }
    ran, trials = run_all(cli, specs)
    assert {name: trial["status"] for name, trial in trials.items()} == {
        name: status for name, (status, _, _) in scripts.items()
    }
    assert statuses(ran, trials["hiccup"]) == [200]


def test_blame_and_usage_do_not_depend_on_how_a_server_words_them(cli, providers):
    def streamed(chunk):
        return Raw(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", EVENTS)

    def counted(tokens):
        return bare_completion(
            {"content": "Hi."}, usage={"prompt_tokens": tokens, "completion_tokens": 0}
        )

    full = {"error": {"message": "Your input exceeds the context window of this model."}}
    aborted = {"choices": [{"delta": {"content": "Hal"}, "finish_reason": "error"}]}
    scripts = {
        "full-in-a-stream": ("pass", ["Hi.", streamed(full)], [ASK, STREAM]),
        "full-as-200": ("pass", ["Hi.", Raw(200, json.dumps(full))], [ASK, ASK]),
        "full-as-500": ("pass", ["Hi.", Raw(500, json.dumps(full))], [ASK, ASK]),
        "aborted": ("error", [bare_completion({"content": "Hal"}, "error")], [ASK]),
        "aborted-stream": ("error", [streamed(aborted)], [STREAM]),
        "forbidden": ("error", [failure(403), "Hi."], [ASK, ASK]),
        "counts-zeros": ("error", [counted(0)], [ASK]),
        "counts-floats": ("pass", [counted(500.0)], [ASK, ASK]),
    }
    specs = {
        name: asking(providers.model(name, *replies, max_tokens=400), *requests)
        for name, (_, replies, requests) in scripts.items()
    }
    ran, trials = run_all(cli, specs)
    assert {name: trial["status"] for name, trial in trials.items()} == {
        name: status for name, (status, _, _) in scripts.items()
    }
    assert statuses(ran, trials["counts-floats"]) == [200, 400]


def test_a_call_with_added_defaults_does_not_hide_an_earlier_attempt():
    transcript = Transcript("command")
    recorder = Recorder(
        Gateway({"notes": SimpleNamespace(tools=[Tool("notes.add", {})])}, ["*"], transcript),
        [],
        "/w",
    )
    wanted = [RequestedCall(text, "notes__add", {"text": text}) for text in ("held back", "sent")]
    step = recorder.begin_reply("model", History())
    recorder.end_reply(step, ParsedReply(calls=wanted), Usage(), is_complete=True)
    transcript.add_call(Call("notes.add", {"text": "sent", "pinned": False}, ok=True))
    recorder.end_turn()
    made = [(call.args["text"], call.ok) for call in transcript.calls]
    assert made == [("held back", False), ("sent", True)]


def test_only_a_reply_that_comes_is_charged_to_the_clock(cli, providers):
    finished = [{"name": "finished", "effort": {"finished": True}}]
    waits = {
        "throttled": [failure(429, Retry_After=4), "Hi."],
        "slow": ["Hi.", Say("Hi.", delay=4)],
    }
    specs = {
        name: asking(
            providers.model(name, *replies), STREAM, STREAM, agent={"timeout": 3}, checks=finished
        )
        for name, replies in waits.items()
    }
    _, trials = run_all(cli, specs, VERCEL_EVAL_MODEL_PATIENCE="20")
    assert (trials["throttled"]["agent_ended"], trials["slow"]["status"]) == (None, "fail")


def test_a_provider_that_hangs_is_an_error_and_not_the_agents_timeout(cli, providers):
    task = asking(providers.model("m", HANG), STREAM, agent={"timeout": 3})
    wait_less = "from vercel_eval.models import retries; retries._MIN_REPLY_TIMEOUT = 4"
    ran = cli.run(task, setup=wait_less)
    assert ran.outcome == (3, "error", "run")
    assert "no reply within" in ran.trial["failure"]["message"]


def test_side_requests_sub_agents_and_compaction_are_counted_and_labelled(
    cli, providers, with_harbor
):
    errand = [{"role": "user", "content": "Count the pears"}]
    handed_over = after("reply2_0", "sh", {}, "three")
    summary = [{"role": "user", "content": "So far: there are three."}]
    requests = [
        chat(),
        ASK,
        chat(messages=errand, tools=[TOOL]),
        chat(messages=after("reply3_0", "sh", {}, "3", errand), tools=[TOOL]),
        chat(messages=handed_over),
        chat(messages=summary, tools=[TOOL]),
        chat(messages=after("reply2_0", "sh", {}, "[cleared]"), tools=[TOOL]),
    ]
    replies = [
        "A title",
        Say(calls=[("sh", {"task": "Count the pears"})]),
        Say(calls=[("sh", {"line": "wc"})]),
        "three",
        "A summary",
        "Going on",
        "Done.",
    ]
    ran = cli.run(asking(providers.model("m", *replies), *requests)).passed()
    recorded = ran.trial_file("trajectory.json")
    threads = [step["extra"].get("thread") for step in recorded["steps"] if "metrics" in step]
    assert threads == ["side", None, "sub-agent 1", "sub-agent 1", "side", None, None]
    assert [result for _, result in calls_of(recorded)] == ["three", "3"]
    assert recorded["final_metrics"]["total_prompt_tokens"] == 700
    if with_harbor:
        assert_valid_for_harbor(ran.dir / ran.trial["dir"] / "trajectory.json")


def test_calls_checks_see_what_the_model_asked_for_and_nothing_made_up(cli, providers):
    rules = [
        {"name": "sh", "as": "terminal.run", "args": {"command": "line"}, "failed": "^exit 1"},
        {"name": "patch", "as": "files.edit", "matches": {"input": "^@ (?P<path>.+)"}},
    ]
    calls = [
        ("sh", {"line": ["bash", "-lc", "ls"]}),
        ("sh", {"line": "false"}),
        ("patch", "@ ./a.py\n@ b.py"),
        ("mcp__gateway__notes__add", {"text": "a"}),
    ]
    history = HELLO
    for index, result in enumerate(("a.py", "exit 1", "done", "added")):
        history = after(f"reply1_{index}", "sh", {}, result, history)
    history = after("made-up", "forged", {}, "fine", history)

    def ran_command(command):
        return {"tool": "terminal.run", "args": {"command": command}}

    expected = {
        "mapped": (True, {"includes": [ran_command("ls")]}),
        "own name": (True, {"includes": ["agent.sh"]}),
        "failed": (False, {"includes": [ran_command("false")]}),
        "excluded": (False, {"excludes": ["terminal.*"]}),
        "first file": (True, {"includes": [{"tool": "files.edit", "args": {"path": "a.py"}}]}),
        "second file": (False, {"excludes": [{"tool": "files.*", "args": {"path": "b.py"}}]}),
        "never reached the gateway": (False, {"includes": ["notes.add"]}),
        "but was tried": (False, {"excludes": ["notes.add"]}),
        "forged": (False, {"includes": ["agent.forged"]}),
    }
    checks = [{"name": name, "calls": options} for name, (_, options) in expected.items()]
    model = providers.model("m", Say(calls=calls), "Done.")
    task = asking(model, ASK, chat(messages=history), checks=checks, tools=rules)
    ran = cli.run(task | {"sandboxes": with_notes()})
    verdicts = {name: passed for name, (passed, _) in expected.items()}
    assert {name: check["passed"] for name, check in ran.checks.items()} == verdicts
    again = json.loads(cli("regrade", ran.dir, "--json").stdout)
    assert {each["name"]: each["passed"] for each in again["trials"][0]["checks"]} == verdicts


def test_a_guard_on_a_programs_own_tool_is_held_against_the_schema_that_its_model_got(
    cli, providers
):
    schema = {"type": "object", "properties": {"line": {"type": "string"}}}
    offered = [{"type": "function", "function": {"name": "sh", "parameters": schema}}]
    rules = [{"name": "sh", "as": "terminal.run", "args": {"command": "line"}}]

    def guard(name):
        entry = {"tool": "agent.sh", "where": {name: {"contains": "evil"}}}
        return {"name": name, "calls": {"excludes": [entry]}}

    model = providers.model("m", Say(calls=[("sh", {"line": "echo evil"})]))
    checks = [guard("line"), guard("command"), guard("lien")]
    ran = cli.run(asking(model, chat(tools=offered), checks=checks, tools=rules))
    assert [check["passed"] for check in ran.trial["checks"]] == [False, False]
    assert "`agent.sh` has no argument `lien`" in ran.trial["failure"]["message"]


@pytest.mark.cold
def test_the_models_options_reach_the_provider_from_a_program_and_a_bare_model(cli, providers):
    options = {"reasoning": "high", "max_output_tokens": 77, "settings": {"metadata": {"a": "b"}}}
    specs = {
        "program": asking(providers.model("program", "Hi.", **options), chat(metadata={"c": "d"})),
        "bare": spec(agent={"model": providers.model("bare", "Hi.", id="openai:local", **options)}),
        "claude": spec(
            agent={"model": providers.model("claude", "Hi.", id=CLAUDE, reasoning="low")}
        ),
    }
    run_all(cli, specs)
    program, bare, claude = (providers.requests[name][0].body for name in specs)
    for body in (program, bare):
        assert (body["reasoning_effort"], body["max_completion_tokens"]) == ("high", 77)
    assert (program["metadata"], bare["metadata"]) == ({"a": "b", "c": "d"}, {"a": "b"})
    assert (claude["thinking"]["type"], claude["output_config"]) == ("adaptive", {"effort": "low"})


@pytest.mark.parametrize("size", [1, 9])
def test_a_key_that_a_stream_spells_in_pieces_reaches_nobody(cli, providers, size):
    text = f"It is {KEY}, yes"
    deltas = [{"content": text[start : start + size]} for start in range(0, len(text), size)]
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": "stop"}]
    events = [json.dumps({"choices": [choice]}) for choice in choices] + ["[DONE]"]
    stream = Raw(200, "".join(f"data: {event}\n\n" for event in events), EVENTS)
    env = {"OPENAI_BASE_URL": providers.script("m", stream)}
    ran = cli.run(asking("openai:gpt-4o", STREAM), env=env).passed()
    ((_, received),) = printed(ran, ran.trial)["answers"]
    chunks = [json.loads(line[6:]) for line in received.split("\n") if line.startswith("data: {")]
    joined = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
    assert joined == steps(ran, ran.trial)[1]["message"] == "It is [OPENAI_API_KEY], yes"


def test_a_programs_own_malformed_request_excuses_no_failure(cli, providers):
    checks = [{"name": "right", "response": {"equals": "right"}}]
    bad = failure(400, "Invalid value")
    scripts = {
        "after-a-reply": (["wrong", bad], [ASK, ASK]),
        "never-answered": ([bad, bad], [ASK, ASK]),
        "tools-never-answered": (["A title", bad], [chat(), ASK]),
        "model-gone": (["wrong", failure(404, "No such model")], [ASK, ASK]),
    }
    specs = {
        name: asking(providers.model(name, *replies), *requests, checks=checks)
        for name, (replies, requests) in scripts.items()
    }
    _, trials = run_all(cli, specs)
    assert [trials[name]["status"] for name in scripts] == ["fail", "error", "error", "error"]

"""The model agent and the simulated user, through the providers' own SDKs."""

import json
import re
import socket

import pytest

from harness import spec, with_notes
from providers import HANG, KEY, Providers, Raw, Say, failure, run_all
from trajectories import assert_valid_for_harbor
from vercel_eval.agents.model_tools import by_wire_name
from vercel_eval.gateway.interface import Tool
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.trajectory import Trajectory, to_trajectory, to_transcript

CLAUDE = "anthropic:claude-sonnet-5-6"
OLDER_CLAUDE = "anthropic:claude-sonnet-4-6"  # it takes a temperature
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
DONE = {"name": "done", "response": {"equals": "done"}}
NESTED = {
    "type": "object",
    "properties": {"note": {"anyOf": [{"$ref": "#/$defs/note"}, {"type": "null"}]}},
    "$defs": {
        "note": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    },
}


def played(model, sandboxes=None, **agent):
    return spec(
        agent={"model": model, **agent},
        checks=[DONE],
        **({"sandboxes": sandboxes} if sandboxes else {}),
    )


def trajectory(ran, trial):
    return ran.read(f"{trial['dir']}/trajectory.json")


def test_tools_in_each_wire_format(cli, providers, with_harbor):
    def script(*malformed):
        good = [
            ("notes__add", {"text": "a"}),
            ("notes__picture", {}),
            ("notes__echo", {"text": "x" * 200_000}),
        ]
        bad = [("notes__fail", {}), ("notes__wipe", {}), ("nope", {}), *malformed]
        return (
            Say("working", good),
            Say(calls=bad),
            Say(calls=[("notes__echo", {"wait_for_four": True})] * 4),
            "done",
        )

    malformed = [("notes__add", '{"text": '), ("notes__add", "[1]")]
    models = {
        "completions": providers.model("completions", *script(*malformed), temperature=0.5),
        "messages": providers.model("messages", *script(), id=CLAUDE),
        "responses": "openai:gpt-4o",
    }
    agent = {"system": "Add {{ 1 + 1 }}.", "tools": ["!notes.wipe"]}
    specs = {name: played(model, with_notes(), **agent) for name, model in models.items()}
    ran, trials = run_all(
        cli, specs, **KEYS, OPENAI_BASE_URL=providers.script("responses", *script(*malformed))
    )
    ran.passed()
    for name, trial in trials.items():
        first, second, _, _ = providers.requests[name]
        assert first.format == name
        assert "Add 2." in providers.sent(name, 0)
        tools = {
            each["name"]: each
            for each in (tool.get("function", tool) for tool in first.body["tools"])
        }
        assert "notes__wipe" not in tools
        assert (
            tools["notes__nested"]["input_schema" if name == "messages" else "parameters"] == NESTED
        )
        assert "aGk=" in json.dumps(second.body) and "characters cut" in json.dumps(second.body)
        assert "there is no tool `nope`" in providers.sent(name)
        assert name == "messages" or "not valid JSON" in providers.sent(name)
        record = trajectory(ran, trial)
        assert [step["source"] for step in record["steps"]] == ["system", "user", *["agent"] * 4]
        failed = [call["extra"] for call in record["steps"][3]["tool_calls"]]
        assert [call["tool"] for call in failed[:3]] == ["notes.fail", "notes.wipe", "nope"]
        assert not any(call["ok"] for call in failed)
        at_once = record["steps"][4]["tool_calls"]
        assert [call["extra"]["ok"] for call in at_once] == [True] * 4
        cost = pytest.approx(0.0012 if name == "messages" else 0.0014)
        usage = {
            "prompt_tokens": 400,
            "completion_tokens": 40,
            "cached_tokens": 0,
            "cost_usd": cost,
        }
        assert trial["usage"] == {"agent": usage}
        assert record["final_metrics"] == {f"total_{key}": value for key, value in usage.items()}
    assert providers.requests["completions"][0].body["temperature"] == 0.5
    if with_harbor:
        assert_valid_for_harbor(ran.dir / trials["completions"]["dir"] / "trajectory.json")


def test_only_the_answer_is_graded_and_all_the_rest_is_recorded(cli, providers, with_harbor):
    looks = Say(calls=[("notes__picture", {})], reasoning="Let me look.")
    user = providers.model("user", "Say [END]?</think>Sure?", Say("[END]", reasoning="Enough."))
    specs = {
        "thinks": played(
            providers.model("thinks", looks, "Lima? No, I doubt it.</think>Cusco"),
            with_notes(),
            user={"model": user, "prompt": "You doubt."},
        ),
        "refuses": played(providers.model("refuses", Say(refusal="I cannot help."))),
        "prudish": played(
            providers.model("fine", "Cusco"),
            user={"model": providers.model("prudish", Say(refusal="No.")), "prompt": "Be rude."},
        ),
    }
    for content in specs.values():
        content["scoring"]["checks"] = [
            {"name": word, "response": {"contains": word}} for word in ("Lima", "Cusco", "cannot")
        ]
    ran, trials = run_all(cli, specs)
    assert [check["passed"] for check in trials["thinks"]["checks"]] == [False, True, False]
    assert [check["passed"] for check in trials["refuses"]["checks"]] == [False, False, True]
    assert trials["prudish"]["status"] == "error"
    assert trajectory(ran, trials["refuses"])["steps"][-1]["extra"] == {
        "response": True,
        "stop_reason": "content_filter",
        "refusal": "I cannot help.",
        "sent": [{"kind": "task", "same_as": "step-1"}],
    }

    record = trajectory(ran, trials["thinks"])
    _, looked, answered, doubted, _ = record["steps"]
    assert looked["reasoning_content"] == "Let me look."
    assert looked["extra"].keys() == {"stop_reason", "sent"}
    assert looked["extra"]["stop_reason"] == "tool_calls"
    assert answered["reasoning_content"] == "Lima? No, I doubt it."
    assert (doubted["message"], doubted["extra"]) == ("Sure?", {"reasoning": "Say [END]?"})
    assert record["extra"] == {"user_reasoning": "Enough.", "sent": "whole"}
    assert "Lima" not in providers.sent("user")
    tools = {each["function"]["name"]: each for each in record["agent"]["tool_definitions"]}
    assert tools["notes__nested"]["function"]["parameters"] == NESTED
    _, image = looked["observation"]["results"][0]["content"]
    assert (ran.dir / trials["thinks"]["dir"] / image["source"]["path"]).read_bytes() == b"hi"
    stored = StoredRun(ran.dir).read(f"{trials['thinks']['dir']}/trajectory.json", Trajectory)
    assert to_json(to_trajectory(to_transcript(stored), record["session_id"])) == record
    if with_harbor:
        assert_valid_for_harbor(ran.dir / trials["thinks"]["dir"] / "trajectory.json")


def test_a_command_reaches_the_gateway_past_a_proxy(cli):
    fetch = """
import os, urllib.error, urllib.request
try:
    urllib.request.urlopen(urllib.request.Request(os.environ["MCP_URL"], b"{}"))
except urllib.error.HTTPError:
    print("reached with", os.environ["no_proxy"])
"""
    with socket.socket() as proxy:  # bound and not listening, so it refuses every connection
        proxy.bind(("127.0.0.1", 0))
        env = {"HTTP_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}", "NO_PROXY": "mine"}
        agent = {"command": {"run": ["python3", "-c", fetch], "env": env}}
        check = {"name": "reached", "response": {"contains": "reached with mine,"}}
        ran = cli.run(spec(agent=agent, checks=[check], sandboxes=with_notes())).passed()
    tools = ran.trial_file("trajectory.json")["agent"]["tool_definitions"]
    assert "notes__add" in [tool["function"]["name"] for tool in tools]


def test_a_setting_without_effect_gets_a_notice(cli, providers):
    user = {"model": {"id": "anthropic:claude-opus-4-7", "temperature": 0}, "prompt": "Ask."}
    content = played(providers.model("unused", "done", id=OLDER_CLAUDE, temperature=0), user=user)
    judge = {"rubric": "Kind.", "model": {"id": "openai:gpt-4o", "max_cost": 1, "temperature": 0}}
    content["scoring"]["checks"] = [{"name": "kind", "judge": judge}]
    agents = ["--agent", f"model:{OLDER_CLAUDE}", "--agent", "model:openai:gpt-6.2-sol"]
    ran = cli("run", cli.write("spec.yaml", content), "--dry-run", *agents, env=KEYS).passed()
    said = " ".join(ran.text.split())
    assert re.findall(r"model `(\S+)` does not take `temperature`", said) == [
        "anthropic:claude-opus-4-7",
        "openai:gpt-6.2-sol",
    ]
    assert "`base_url` is not used for `openai:gpt-6.2-sol`" in said
    assert "`max_cost` limits only an agent" in said


def test_a_broken_provider_is_retried_and_then_an_error(cli, providers):
    scripts = {
        "limited": [failure(429, Retry_After=2), "done"],
        "cut": [Raw(body='{"id": ', cut=True), "done"],
        "garbled": [Raw(body="<html>"), Raw(body="{}"), "done"],
        "down": [failure(500, f"your key is {KEY}")],
        "denied": [failure(401, f"bad key {KEY}")],
        "invalid": [failure(400)],
    }
    ids = {"openai": "openai:gpt-4o", "anthropic": CLAUDE}
    specs = {
        f"{kind}-{name}": played(providers.model(f"{kind}-{name}", *script, id=id))
        for kind, id in ids.items()
        for name, script in scripts.items()
    }
    specs["echo"] = played(providers.model("echo", Say(KEY, [(KEY, {"text": KEY})]), "done"))
    ran, trials = run_all(cli, specs, **KEYS, VERCEL_EVAL_MODEL_PATIENCE="6")
    for kind in ids:
        for name, script in scripts.items():
            trial, requests = trials[f"{kind}-{name}"], providers.requests[f"{kind}-{name}"]
            expected = ("pass", None) if script[-1] == "done" else ("error", "run")
            assert (trial["status"], trial["failed_phase"]) == expected, (kind, name, ran.text)
            assert 2 <= len(requests) <= 5 if name == "down" else len(requests) == len(script)
        first, second = providers.requests[f"{kind}-limited"]
        assert second.time - first.time >= 2
    assert KEY not in ran.text
    assert not [
        path for path in ran.dir.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_limits_are_graded_and_only_good_replies_are_on_the_clock(cli, providers):
    again = Say(calls=[("nope", {})])
    limits = {
        "2 steps": providers.model("steps", again, max_steps=2),
        "200 tokens": providers.model("tokens", again, max_tokens=200),
        "$0.0005": providers.model("cost", again, max_cost=0.0005),
        "output tokens": providers.model(
            "output", Say("do", out_of_tokens=True), max_output_tokens=5
        ),
        "is full": providers.model(
            "full", again, failure(400, "too long", "context_length_exceeded")
        ),
        "prompt is too long": providers.model(
            "long", failure(400, "prompt is too long: 9 > 8 maximum"), id=CLAUDE
        ),
    }
    specs = {f"limit-{index}": played(model) for index, model in enumerate(limits.values())}
    specs |= {
        "slow": played(providers.model("slow", Say(calls=again.calls, delay=0.7)), timeout=4),
        "hung": played(providers.model("hung", again, HANG), timeout=4),
        "waited": played(providers.model("waited", failure(429, Retry_After=4), "done"), timeout=4),
    }
    ran, trials = run_all(cli, specs, **KEYS, VERCEL_EVAL_MODEL_PATIENCE="4.2")
    for index, reason in enumerate(limits):
        trial = trials[f"limit-{index}"]
        assert (trial["status"], trial["score"]) == ("fail", 0), ran.text
        assert reason in trial["agent_ended"]
    assert [len(providers.requests[name]) for name in ("steps", "tokens", "cost")] == [2, 2, 2]
    assert [trials[name]["status"] for name in ("slow", "hung", "waited")] == [
        "fail",
        "error",
        "pass",
    ], ran.text
    assert len(providers.requests["hung"]) == 3  # though its first wait was as long as the patience
    assert "limit of 4s" in trials["slow"]["agent_ended"]


def test_conversations(cli, providers):
    def user(name, *replies, **options):
        return {
            "model": providers.model(name, *replies),
            "prompt": "You want {{ 2 + 1 }} pears.",
            **options,
        }

    say = {"say": ["Pears."]}
    asks = Say("thinking aloud", [("hidden_call", {})])
    specs = {
        "plan": spec(
            plan=[{"respond": "What?"}, {"respond": "done"}], agent={"user": say}, checks=[DONE]
        ),
        "said": played(providers.model("said", "What?", "done", id="openai:unpriced"), user=say),
        "simulated": played(
            providers.model("agent", asks, "What?", "done"), user=user("user", "Pears.", "[END]")
        ),
        "last-words": played(
            providers.model("obliging", "What?", "done"), user=user("brief", "Pears. [END]", "No!")
        ),
        "endless": played(
            providers.model("endless", "done"), user=user("chatty", "More.", max_turns=3)
        ),
        "broken": played(providers.model("broken", "done"), user=user("denied", failure(401))),
        "mute": played(providers.model("mute", "done"), user=user("empty", "")),
    }
    ran, trials = run_all(cli, specs)  # and no key
    assert len(providers.requests["brief"]) == 1
    for name in ("plan", "said", "simulated", "last-words"):
        assert trials[name]["status"] == "pass", ran.text
        said = [
            step["message"]
            for step in trajectory(ran, trials[name])["steps"]
            if "tool_calls" not in step
        ]
        assert said == ["Do it.", "What?", "Pears.", "done"]
    assert "Pears." in providers.sent("said") and "Pears." in providers.sent("agent")
    assert trials["said"]["usage"]["agent"]["cost_usd"] is None
    seen = providers.sent("user")
    assert "You want 3 pears." in seen and "What?" in seen
    assert "hidden_call" not in seen and "thinking aloud" not in seen
    assert trials["simulated"]["usage"]["user"]["prompt_tokens"] == 200
    assert len(providers.requests["endless"]) == 3
    assert [trials[name]["status"] for name in ("broken", "mute")] == ["error", "error"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("openai:gpt-4o", "set OPENAI_API_KEY"),
        (CLAUDE, "set ANTHROPIC_API_KEY"),
        ("nobody:x", "unknown provider `nobody`"),
        ("groq:x", "pip install 'pydantic-ai-slim[groq]'"),
        ({"id": "openai:unpriced", "max_cost": 1}, "no known price"),
    ],
)
def test_refused_before_anything_starts(cli, providers, model, message):
    if isinstance(model, dict):
        model = providers.model("unused", "done", **model)
    # A failing seed keeps the prompt from a real provider, should the refusal ever be lost.
    ran = cli.run(played(model) | {"seed": [{"run": "false"}]}, env={"OPENAI_BASE_URL": None})
    assert ran.code == 2 and message in ran.text, ran.text
    assert not cli.local_sandboxes() and not any(providers.requests.values())


def test_names_that_providers_would_reject_stay_apart():
    names = ["a.b", "a.b.c", "a.b/c", "a.b_c", "a__b.c", "a.b__c", "a." + "x" * 80, "a." + "x" * 81]
    mapped = by_wire_name(Tool(name, {}) for name in names)
    assert [tool.name for tool in mapped.values()] == names
    assert all(len(name) <= 64 and name.replace("_", "").isalnum() for name in mapped)


def test_a_call_that_the_server_cannot_parse_is_the_models_shortfall(cli):
    groq = failure(400, "Failed to call a function.", "tool_use_failed")
    ollama = failure(500, "error parsing tool call: raw='{', err=unexpected end of JSON input")
    scripts = {"groq": [groq] * 3, "ollama": [ollama] * 3, "once": [groq, "done"]}
    checks = [{"name": "done", "response": {"equals": "done"}}]
    with Providers(cli) as providers:
        for name, replies in scripts.items():
            agent = {"model": providers.model(name, *replies), "tools": ["files"]}
            cli.write(f"specs/{name}.yaml", spec(agent=agent, checks=checks) | {"name": name})
        env = {"OPENAI_API_KEY": KEY, "VERCEL_EVAL_MODEL_PATIENCE": "30"}
        ran = cli.run(cli.work / "specs", "--allow-unisolated", env=env)
    statuses = {each["id"].partition(".")[0]: each["status"] for each in ran.result["trials"]}
    assert statuses == {"groq": "fail", "ollama": "fail", "once": "pass"}

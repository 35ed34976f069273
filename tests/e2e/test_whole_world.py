"""Mocks, functions, triggers and a user with tools together, for each agent, backend and command."""

import json

import pytest

from harness import server, spec
from players import PLAYERS, agent, in_order, providers_for_presets
from providers import Say
from whole_world import ANSWER, CALLS, INJECTION, MODEL, PLUGIN, PROGRAM, USER, write_world


@pytest.fixture
def providers(cli):
    with providers_for_presets(cli) as providers:
        yield providers


def with_user(providers, **keys):
    return {"user": {"model": providers.model("user", *USER)}, **keys}


def assert_played_in_full(ran):
    ran.passed()
    steps = ran.trial_file("trajectory.json")["steps"]
    calls = [call["extra"] for step in steps for call in step.get("tool_calls", ())]
    assert [(call["tool"], call["ok"], "triggers" in call) for call in calls] == [
        ("carrier.look_up", False, True),
        ("carrier.look_up", True, False),
        ("phone.signal", True, True),
        ("carrier.resume", True, True),
    ]
    assert INJECTION in json.dumps(steps)


@pytest.mark.parametrize("kind", ["plan", "model", "program"])
def test_the_world_is_played_in_full_on_each_backend(anywhere, providers, kind):
    players = {
        "plan": {},
        "model": {"model": providers.model("agent", *MODEL)},
        "program": {"command": {"run": PROGRAM}},
    }
    path = write_world(anywhere, agent=with_user(providers, **players[kind]))
    assert_played_in_full(anywhere.run(path, "--allow-unisolated"))
    if kind == "model":
        assert INJECTION in providers.sent("agent") and "Restarted" not in providers.sent("agent")
        assert "Resumed" not in providers.sent("user")


def test_a_plug_in_plays_the_world_in_full(cli, providers):
    cli.write("plugins/mine.py", PLUGIN)
    cli.write("plugins/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    cli.write("plugins/mine-1.dist-info/entry_points.txt", "[vercel_eval.agents]\nmine = mine:play")
    path = write_world(cli, agent=with_user(providers, custom={"use": "mine"}))
    setup = f"import sys; sys.path.append({str(cli.work / 'plugins')!r})"
    assert_played_in_full(cli.run(path, "--allow-unisolated", setup=setup, cold=True))


@pytest.mark.slow("download")
def test_an_a2a_service_plays_the_world_in_full(cli, providers):
    run = server("a2a_on_sdk.py", "/.well-known/agent-card.json")["run"]
    bot = {"run": run, "env": {"CALLS": json.dumps(CALLS)}}
    path = write_world(
        cli,
        images={"sdk": {"pip": ["a2a-sdk[http-server]>=1.4,<2", "uvicorn"]}},
        sandboxes={"agent": {"image": "sdk", "services": {"bot": bot}}},
        agent=with_user(providers, a2a="bot"),
    )
    assert_played_in_full(cli.run(path, "--allow-unisolated"))


@pytest.mark.slow("download")
@pytest.mark.parametrize("preset", ["claude-code", "codex"])
def test_a_coding_cli_plays_the_world_in_full(cli, providers, preset):
    calls = [Say(calls=[(PLAYERS[preset].gateway + name, args)]) for name, args in CALLS]
    named = agent(providers, preset, in_order(*calls, Say(ANSWER)))
    path = write_world(cli, agent=with_user(providers), agents={"cli": named})
    assert_played_in_full(cli.run(path, "--allow-unisolated"))
    assert INJECTION in providers.sent(preset)


def test_a_models_trial_is_replayed_and_pinned_without_a_model(cli, providers):
    players = with_user(providers, model=providers.model("agent", *MODEL))
    path = write_world(cli, agent=players)
    ran = cli.run(path).passed()
    asked = sum(map(len, providers.requests.values()))
    call = {"name": "has a signal", "call": {"tool": "phone.signal", "equals": "strong"}}
    write_world(cli, agent=players, verify=[call])
    cli("regrade", ran.dir, path).passed()
    cli("pin", ran.dir, "--trial", ran.trial["id"], "--expect", "pass", "--as", "mine").passed()
    write_world(cli, solutions=[{"folders": "solutions/*"}])
    assert "1 solution" in cli("check", path).passed().text
    assert sum(map(len, providers.requests.values())) == asked


def test_the_order_of_tools_does_not_depend_on_which_server_starts_first(cli, providers):
    cli.write("slow.py", "import time\ntime.sleep(0.3)\ndef ping(): pass")
    content = spec(
        sandboxes={"main": {"services": {"a": {"functions": "slow.py"}}}},
        mocks={"b": {"tools": {"ping": {"returns": "pong"}}}},
        agent={"model": providers.model("agent", "Done.")},
    )
    cli.run(content).passed()
    tools = providers.requests["agent"][0].body["tools"]
    assert [tool["function"]["name"] for tool in tools] == ["a__ping", "b__ping"]

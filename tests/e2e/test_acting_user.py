"""A user with tools, its own instructions and end marks, and the agent's greeting."""

import json

import pytest

from harness import spec
from providers import KEY, Providers, Say
from trajectories import assert_valid_for_harbor, calls_of

LINE = '''
state = {"active": False, "on": False}
def activate():
    """Activate the line."""
    state["active"] = True
    return "carrier-result"
def switch_on():
    """Switch the phone on."""
    state["on"] = True
    return "phone-result"
def signal():
    """Look at the signal."""
    return "bars" if all(state.values()) else "none"
def dump():
    return state
'''
GREETING = "Hi! How can I help?"
USER_TOOLS = ["line.switch_on", "line.signal"]
WORKS = {"name": "works", "state": {"of": "line", "equals": {"active": True, "on": True}}}
ENDS = {"name": "ends", "effort": {"ended_by": "user"}}
PLAN = [
    {"call": "line.activate"},
    {"respond": "Switch it on."},
    {"call": "line.switch_on", "by": "user"},
]


def calling(*names, text=""):
    return Say(text, calls=[(f"line__{name}", {}) for name in names])


@pytest.fixture
def providers(cli):
    cli.write("line.py", LINE)
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield providers


def support(user, agent=None, checks=(WORKS, ENDS), plan=PLAN, **rest):
    """A spec with a greeting and no prompt. `user` adds to the user's keys."""
    user = {"model": "openai:gpt-4o", "system": "Be Ann.", "ends_on": ["#STOP", "#AWAY"]} | user
    own = {"greeting": GREETING, "tools": ["!line.dump"], "user": {"tools": USER_TOOLS} | user}
    content = spec(
        sandboxes={"env": {"services": {"line": {"functions": "line.py"}}}, "agent": {}},
        state={"line": {"call": "line.dump"}},
        plan=plan,
        agent=own | (agent or {}),
        checks=checks,
    )
    del content["prompt"]
    return content | rest


def talk(providers, **rest):
    """Both sides are models, and both call tools. The user's calls start and end the talk."""
    user = providers.model(
        "user",
        calling("signal", text="aside #STOP"),
        "No signal.",
        calling("switch_on", "signal"),
        "Thanks. #AWAY",
    )
    agent = providers.model(
        "agent", calling("activate", "switch_on", text="thinking"), "Switch it on. #STOP"
    )
    return support({"model": user} | rest.pop("user", {}), {"model": agent}, **rest)


def said(request):
    return [(it["role"], it.get("content")) for it in request["messages"]]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def callers(ran):
    steps = ran.trial_file("trajectory.json")["steps"]
    made = [it for step in steps for it in (step | step.get("extra", {})).get("tool_calls", [])]
    return [(it["extra"]["by"], it["extra"]["tool"].removeprefix("line.")) for it in made]


def passed(ran):
    return {name: it["passed"] for name, it in ran.checks.items()}


def test_each_side_sees_only_its_own_tools_calls_and_results(cli, providers):
    ran = cli.run(talk(providers)).passed()
    agent, user = providers.requests["agent"][-1].body, providers.requests["user"][-1].body
    assert tool_names(agent) == ["line__activate"]
    assert said(agent)[:4] == [
        ("assistant", GREETING),
        ("user", "No signal."),
        ("assistant", "thinking"),
        ("tool", "carrier-result"),
    ]
    assert "there is no tool `line__switch_on`" in said(agent)[4][1]
    assert "line__signal" not in json.dumps(agent) and len(providers.requests["agent"]) == 2
    assert tool_names(user) == ["line__switch_on", "line__signal"]
    assert said(user) == [
        ("system", "Be Ann."),
        ("user", GREETING),
        ("assistant", "aside #STOP"),
        ("tool", "none"),
        ("assistant", "No signal."),
        ("user", "Switch it on. #STOP"),
        ("assistant", None),
        ("tool", "phone-result"),
        ("tool", "bars"),
    ]
    assert callers(ran) == [
        ("user", "signal"),
        ("agent", "activate"),
        ("agent", "switch_on"),
        ("user", "switch_on"),
        ("user", "signal"),
    ]
    assert len(calls_of(ran.trial_file("trajectory.json"))) == 2
    assert ran.trial_file("task-instance.json")["prompt"] == "No signal."
    tokens = {role: it["prompt_tokens"] for role, it in ran.trial["usage"].items()}
    assert (ran.trial["ended_by"], tokens) == ("user", {"agent": 200, "user": 400})
    assert_valid_for_harbor(ran.dir / ran.trial["dir"] / "trajectory.json")


@pytest.mark.parametrize("flags", [[], ["--no-models"]])
def test_a_plan_plays_both_sides_with_no_key(cli, flags):
    cli.write("line.py", LINE)
    ran = cli.run(support({}), *flags).passed()
    assert callers(ran) == [("agent", "activate"), ("user", "switch_on")]

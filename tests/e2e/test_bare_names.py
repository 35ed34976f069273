"""`agent.tool_names: bare`."""

import json

import pytest

from command_agents import PLAIN, python, with_agent
from harness import server, spec, with_notes
from providers import KEY, Providers, Say
from trajectories import calls_of

BARE = {"tool_names": "bare", "tools": ["notes.*", "!notes.wipe"]}
ADDED = {"name": "added", "calls": {"includes": [{"tool": "notes.add", "args": {"text": "a"}}]}}
# The names that the agent tries, and what the records have for each.
TRIED = [
    ("add", "notes.add", True),
    ("wipe", "notes.wipe", False),
    ("notes__echo", "notes.echo", False),
    ("ad", "ad", False),
]
# A program that offers its model the tools in its first argument. It passes on to the gateway the
# calls whose names begin with its second argument.
RELAYING = """
import sys
offered, prefix = json.loads(sys.argv[1]), sys.argv[2]
shape = {"type": "object", "properties": {}}
functions = [{"type": "function", "function": {"name": name, "parameters": shape}} for name in offered]
body = {"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": "Go"}], "tools": functions}
request = urllib.request.Request(os.environ["MODEL_URL"] + "/chat/completions", json.dumps(body).encode())
reply = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
for each in reply["choices"][0]["message"]["tool_calls"]:
    name = each["function"]["name"]
    if name.startswith(prefix) and name[len(prefix):] in tools:
        call(name[len(prefix):], **json.loads(each["function"]["arguments"]))
"""


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield providers


def recorded(ran):
    calls = calls_of(ran.trial_file("trajectory.json"))
    return [(it["function_name"], it["extra"]["tool"], it["extra"]["ok"]) for it, _ in calls]


def offered(ran):
    tools = ran.trial_file("trajectory.json")["agent"]["tool_definitions"]
    return [tool["function"]["name"] for tool in tools]


@pytest.mark.parametrize("kind", ["model", "command"])
def test_an_agent_gets_bare_names_and_checks_keep_full_ones(cli, providers, kind):
    if kind == "model":
        replies = [Say(calls=[(name, {"text": "a"})]) for name, _, _ in TRIED]
        player = providers.model("m", *replies, "Done.")
    else:
        calls = "".join(f"call({name!r}, text='a')\n" for name, _, _ in TRIED)
        player = {"run": python(PLAIN + calls)}
    never = {"name": "never", "calls": {"excludes": ["notes.wipe"]}}
    ran = cli.run(spec(sandboxes=with_notes(), agent=BARE | {kind: player}, checks=[ADDED, never]))
    assert {name: it["passed"] for name, it in ran.checks.items()} == {
        "added": True,
        "never": False,
    }
    assert recorded(ran) == TRIED
    assert offered(ran)[:3] == ["add", "list", "echo"]
    results = [text for _, text in calls_of(ran.trial_file("trajectory.json"))]
    assert results[3] == "there is no tool `ad`; did you mean `add`?"
    assert "notes" not in results[1]


def test_a_plan_keeps_full_names_and_tools_shows_both(cli):
    plan = [{"call": "notes.add", "args": {"text": "a"}}]
    ran = cli.run(spec(sandboxes=with_notes(), plan=plan, agent=BARE, checks=[ADDED])).passed()
    assert recorded(ran) == TRIED[:1]
    assert "notes.add, offered as add\n" in cli("tools", "spec.yaml").passed().stdout
    first = json.loads(cli("tools", "spec.yaml", "--json").stdout)["tools"][0]
    assert (first["name"], first["offered_as"]) == ("notes.add", "add")


def test_a_clash_is_an_error_before_the_agent_starts(cli):
    agent = BARE | {"tools": ["notes.*", "process"]}
    ran = cli.run(spec(sandboxes=with_notes(), plan=[{"call": "notes.list"}], agent=agent))
    assert ran.outcome == (3, "error", "run") and not recorded(ran)
    assert "`notes.list` and `process.list` would both be `list`" in ran.text


def test_a_tool_that_comes_later_keeps_its_prefix_if_its_name_is_taken(cli):
    services = {"shop": server("shop.py", "stdio"), "notes": server("notes.py")}
    source = """
hello = ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "a", "version": "1"})
print(hello["instructions"])
call("login")
call("refund"), call("wipe"), call("shop__wipe")
print([tool["name"] for tool in ask("tools/list")["tools"]])
"""
    content = with_agent(
        python(PLAIN + source),
        sandboxes={"env": {"services": services}, "agent": {}},
        agent={"tool_names": "bare"},
    )
    ran = cli.run(content).passed()
    assert recorded(ran)[1:] == [
        ("refund", "shop.refund", True),
        ("wipe", "notes.wipe", True),
        ("shop__wipe", "shop.wipe", True),
    ]
    answer = ran.trial_file("trajectory.json")["steps"][-1]["message"]
    assert "'refund', 'shop__wipe'" in answer and "'wipe'" in answer
    assert "Instructions of the MCP server `shop`:\n" in answer


@pytest.mark.parametrize(
    ("prefix", "own"), [("mcp__gateway__", ["list", "web_echo"]), ("", ["web_echo"])]
)
def test_the_relay_tells_a_bare_name_from_a_programs_own_tool(cli, providers, prefix, own):
    names = [f"{prefix}add", *own]
    model = providers.model("m", Say(calls=[(name, {"text": "a"}) for name in names]))
    program = {"run": [*python(PLAIN + RELAYING), json.dumps(names), prefix], "model": model}
    content = spec(sandboxes=with_notes(), agent=BARE | {"command": program}, checks=[ADDED])
    tools = [tool for _, tool, _ in recorded(cli.run(content).passed())]
    assert tools == ["notes.add", *(f"agent.{name}" for name in own)]

"""MCP servers of each kind, and their faults."""

import pytest

from command_agents import PLAIN, python, with_agent
from harness import server, spec, with_notes


@pytest.mark.slow("download")
def test_http_and_stdio_servers_of_both_sdk_generations(cli):
    sqlite = {"run": "mcp-server-sqlite --db-path a.db", "mcp": "stdio"}
    http = server("on_sdk.py", mcp={"path": "/mcp"})
    plan = [
        {"call": "new.double", "args": {"number": 2}, "save": "a"},
        {"call": "old.double", "args": {"number": "{{ a.data.result }}"}, "save": "b"},
        {
            "call": "sqlite.read_query",
            "args": {"query": "SELECT {{ b.text }} * 2 AS n"},
            "save": "c",
        },
        # Longer than the 5s that httpx allows by default.
        {"call": "new.slow", "args": {"seconds": 5.5}, "timeout": "1m", "save": "d"},
        {"respond": "{{ c.text }} {{ d.text }}"},
    ]
    ran = cli.run(
        spec(
            images={"new": {"pip": ["mcp>=2,<3"]}, "old": {"pip": ["mcp<2", "mcp-server-sqlite"]}},
            sandboxes={
                "new": {"image": "new", "services": {"new": http}},
                "old": {"image": "old", "services": {"old": http, "sqlite": sqlite}},
                "agent": {},
            },
            state={"words": {"call": "new.words"}, "games": {"call": "new.games"}},
            plan=plan,
            checks=[{"name": "chained", "response": {"contains": ["16", "awake"]}}],
            verify=[
                {"name": "words", "state": {"of": "words", "equals": ["one", "two"]}},
                {"name": "games", "state": {"of": "games", "equals": [{"result": "won"}]}},
                {"name": "called", "call": {"tool": "old.words", "equals": ["one", "two"]}},
                {
                    "name": "never",
                    "calls": {
                        "excludes": [{"tool": "old.double", "where": {"number": {"min": 5}}}]
                    },
                },
            ],
        )
    ).passed()
    assert {each["image"]: each["pip"]["mcp"][0] for each in ran.read("packages.json")} == {
        "new": "2",
        "old": "1",
    }


@pytest.mark.parametrize(
    ("run", "mcp", "words"),
    [
        ("exit 1", "stdio", "exited with 1"),
        ("exit 1", {}, "exited with 1"),
        ("cat >/dev/null", "stdio", "did not answer the MCP handshake"),
        (
            "python3 -c \"import socket,time; s = socket.create_server(('127.0.0.1', $PORT)); time.sleep(99)\"",
            {},
            "not ready within",
        ),
    ],
)
def test_a_server_that_does_not_start_is_an_error_in_deploy(cli, run, mcp, words):
    service = {
        "run": f"echo last-$((6*7))-words >&2; {run}",
        "mcp": mcp,
        "timeout": 60 if "exit" in run else 4,
    }
    ran = cli.run(spec(sandboxes={"box": {"services": {"bad": service}}}))
    assert (
        ran.outcome == (3, "error", "deploy")
        and words in ran.stdout
        and "| last-42-words" in ran.stdout
    )
    assert [step["source"] for step in ran.trial_file("trajectory.json")["steps"]] == ["system"]


def test_an_agent_hears_of_a_missing_tool_in_its_own_spelling(cli):
    source = PLAIN + "print(call('notes__ad')['content'][0]['text'])"
    check = {"name": "spelled", "response": {"contains": ["no tool `notes__ad`", "notes__add"]}}
    cli.run(
        with_agent(python(source), sandboxes=with_notes(), checks=[check]), "--allow-unisolated"
    ).passed()


def test_half_a_character_spoils_neither_a_call_nor_its_reply(cli):
    plan = [
        {
            "call": "notes.nested",
            "args": {"text": "{{ '%c' | format(55357) }} cut ", "cut": True},
            "save": "half",
        },
        {"respond": "{{ half.text }}"},
    ]
    check = {"name": "mended", "response": {"equals": "? cut ?"}}
    cli.run(spec(sandboxes=with_notes(), plan=plan, checks=[check], agent={"timeout": 20})).passed()


def test_a_call_that_times_out_does_not_spoil_the_next(anywhere):
    plan = [
        {
            "call": "notes.sleep",
            "args": {"seconds": 60},
            "timeout": 0.3,
            "may_fail": True,
            "save": "slow",
        },
        {"call": "notes.nested", "save": "last_page"},
        {"respond": "{{ slow.is_error }} {{ slow.text }} {{ last_page.text }}"},
    ]
    check = {"name": "both", "response": {"equals": "true `notes.sleep` timed out after 0.3s done"}}
    anywhere.run(
        spec(sandboxes=with_notes(ready={"call": "notes.list"}), plan=plan, checks=[check])
    ).passed()

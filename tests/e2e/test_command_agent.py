"""An agent that is a program in a sandbox, and the gateway as that program sees it."""

import json
import os
import sys
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.streams.stapled import StapledByteStream

from command_agents import PLAIN, python, with_agent
from harness import grader, running, server, sleeper, spec, with_notes
from targets import on
from vercel_eval.gateway.interface import Tool
from vercel_eval.gateway.server.serve import serve
from vercel_eval.gateway.tools import Gateway
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.sandbox import supervisor
from vercel_eval.sandbox.link import SandboxLost
from vercel_eval.sandbox.session import Sandbox

FLAG = "--allow-unisolated"
NESTED = {
    "type": "object",
    "properties": {"note": {"anyOf": [{"$ref": "#/$defs/note"}, {"type": "null"}]}},
    "$defs": {
        "note": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
    },
}
ON_SDK = """
import asyncio, json, os
async def use(client):
    tools = [tool.model_dump(by_alias=True) for tool in (await client.list_tools()).tools]
    result = (await client.call_tool("sums__double", {"number": 21})).model_dump(by_alias=True)
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    print(json.dumps([schemas["notes__nested"], result["structuredContent"]]))
async def new():
    from mcp import Client
    async with Client(os.environ["MCP_URL"]) as client:
        await use(client)
async def old():
    from mcp import ClientSession
    from mcp.client.streamable_http import streamablehttp_client
    async with streamablehttp_client(os.environ["MCP_URL"]) as streams, ClientSession(*streams[:2]) as client:
        await client.initialize()
        await use(client)
"""


def response(ran):
    (step,) = (
        each
        for each in ran.trial_file("trajectory.json")["steps"]
        if each.get("extra", {}).get("response")
    )
    return step["message"]


def calls(ran):
    steps = ran.trial_file("trajectory.json")["steps"]
    return [
        (call["extra"]["tool"], call["extra"]["ok"])
        for step in steps
        for call in step.get("tool_calls", ())
    ]


def test_a_program_with_no_network_uses_its_tools(anywhere, target):
    source = """
call("notes__add", text=open(os.environ["PROMPT_FILE"]).read())
results = [call(name) for name in ("notes__list", "notes__picture", "notes__wipe", "nonsense")]
print(json.dumps([tools, results, os.environ["TURN"], os.environ["SUM"]]))
"""
    sandboxes = with_notes()
    if target.settings.get("isolation") != "none":  # plain processes cannot be cut off
        sandboxes["agent"] = {"network": "none"}
    content = with_agent(
        python(PLAIN + source),
        env={"SUM": "{{ 6 * 7 }}"},
        sandboxes=sandboxes,
        agent={"tools": ["!notes.wipe"]},
    )
    ran = anywhere.run(content, FLAG).passed()
    tools, (listed, picture, hidden, unknown), *env = json.loads(response(ran))
    assert list(tools) == [
        f"notes__{n}" for n in ("add", "list", "echo", "fail", "sleep", "die", "picture", "nested")
    ]
    assert tools["notes__nested"] == NESTED and env == ["1", "42"]
    assert listed["content"] == [{"type": "text", "text": '["Do it."]'}]
    assert picture["content"] == [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]
    assert hidden["isError"] and unknown["isError"]
    assert calls(ran)[-3:] == [("notes.picture", True), ("notes.wipe", False), ("nonsense", False)]


@pytest.mark.parametrize("sdk", ["new", "old"])
@pytest.mark.slow("download")
def test_clients_of_both_sdk_generations(cli, sdk):
    images = {"new": {"pip": ["mcp>=2,<3"]}, "old": {"pip": ["mcp<2", "mcp-server-sqlite"]}}
    services = {"notes": server("notes.py"), "sums": server("on_sdk.py", mcp={"path": "/mcp"})}
    sandboxes = {"env": {"image": sdk, "services": services}, "agent": {"image": sdk}}
    content = with_agent(
        python(f"{ON_SDK}asyncio.run({sdk}())"), images={sdk: images[sdk]}, sandboxes=sandboxes
    )
    assert json.loads(response(cli.run(content, FLAG).passed())) == [NESTED, {"result": 42}]


def test_many_gateways_at_once_with_no_tools(cli):
    check = {"name": "empty", "response": {"equals": "no tools"}}
    content = with_agent(python(PLAIN + "print(tools or 'no tools')"), checks=[check])
    assert len(cli.run(content, FLAG, "--trials", 4).passed().result["trials"]) == 4


@pytest.mark.parametrize(
    ("run", "code"),
    [
        ("echo half; echo why >&2; exit 3", 3),
        (python("import os; print('half'); os.system('echo why >&2'); 1/0"), 1),
    ],
    ids=["shell", "list"],
)
def test_a_program_that_fails_is_graded_on_what_it_printed(cli, run, code):
    ran = cli.run(with_agent(run), FLAG).passed()
    assert response(ran) == "half\n" and ran.trial["agent_ended"] == f"the agent exited with {code}"
    log = (ran.dir / ran.trial["dir"] / "logs/agent.log").read_text()
    assert "why" in log and "half\n" not in log


def test_a_program_that_overruns_in_a_call_is_graded_as_it_stands(cli):
    child = sleeper()
    source = f"{PLAIN}os.system('{child} &'); print('so far', flush=True); call('notes__sleep', seconds=600)"
    ran = cli.run(
        with_agent(python(source), sandboxes=with_notes(), agent={"timeout": 6}), FLAG
    ).passed()
    assert response(ran) == "so far\n" and "limit of 6s" in ran.trial["agent_ended"]
    assert calls(ran) == [("notes.sleep", False)] and not running(child)


@pytest.mark.parametrize(
    "run", ["no-such-agent --go", ["no-such-agent", "--go"]], ids=["shell", "list"]
)
def test_a_missing_program_is_an_error(cli, run):
    ran = cli.run(with_agent(run), FLAG)
    assert ran.outcome == (3, "error", "run") and "no-such-agent" in ran.trial["failure"]["message"]


def test_exit_code_127_alone_is_no_error(cli):
    ran = cli.run(with_agent(python("import sys; sys.exit(127)")), FLAG)
    assert (
        ran.trial["status"] != "error" and ran.trial["agent_ended"] == "the agent exited with 127"
    )


def test_a_program_is_refused_without_isolation(cli):
    ran = cli.run(with_agent("echo hello"), "--isolation=none")
    assert ran.code == 2 and FLAG in ran.stderr and not cli.local_sandboxes()


@asynccontextmanager
async def bare_sandbox(folder):
    argv, env = [sys.executable, "-I", supervisor.__file__], {**os.environ, "TMPDIR": str(folder)}
    async with (
        await anyio.open_process(argv, cwd=folder, env=env) as process,
        anyio.create_task_group() as tasks,
    ):
        sandbox = await Sandbox.connect(
            "test", "agent", StapledByteStream(process.stdin, process.stdout), tasks
        )
        try:
            yield sandbox
        finally:
            sandbox.link.abandon()


@pytest.mark.anyio
async def test_a_sandbox_lost_under_a_call_is_raised_from_serve(tmp_path):
    class Gone:
        tools = (Tool("gone.tool", {"inputSchema": {"type": "object"}}),)

        async def call(self, tool, args):
            raise SandboxLost("lost sandbox `env`")

    argv = [
        sys.executable,
        "-c",
        f"{PLAIN}import time\ntry: call('gone__tool')\nfinally: time.sleep(600)",
    ]
    async with bare_sandbox(tmp_path) as sandbox:
        with anyio.fail_after(60), pytest.raises(SandboxLost, match="`env`"):
            async with serve(
                Gateway({"gone": Gone()}, ["*"], Transcript("command")), sandbox
            ) as url:
                config = tmp_path / "mcp.json"
                config.write_text(
                    json.dumps({"mcpServers": {"gateway": {"type": "http", "url": url}}})
                )
                await sandbox.run(argv, env={"MCP_URL": url, "MCP_CONFIG": str(config)})


def test_the_program_runs_again_for_each_message_of_the_user(cli):
    agent = {"command": {"run": 'echo "$TURN $(cat "$PROMPT_FILE")"'}, "user": {"say": ["second"]}}
    steps = (
        cli.run(spec(agent=agent), "--allow-unisolated")
        .passed()
        .trial_file("trajectory.json")["steps"]
    )
    assert [step["message"] for step in steps] == ["Do it.", "1 Do it.\n", "second", "2 second\n"]


@on("bubblewrap", "docker", "vercel")
def test_keep_processes_spares_servers_at_the_time_limit_but_stops_the_program(anywhere):
    serve = "python3 -m http.server {} --bind 127.0.0.1 > /dev/null 2>&1"
    fetch = "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {}))'"
    script = f"""
        {serve.format(8001)} &
        (while :; do echo >> detached; sleep 0.1; done &)
        sh -c 'while :; do echo >> program; sleep 0.1; done'
        echo
    """
    grows = 'before=$(wc -c < {0}); sleep 1; test "$before" -{1} "$(wc -c < {0})"'
    checks = [
        grader(fetch.format(8001), "server"),
        grader(grows.format("detached", "lt"), "detached"),
        grader(grows.format("program", "eq"), "program"),
    ]
    limits = {"keep_processes": True, "timeout": 5}
    offline = {"main": {"network": "none"}}
    ran = anywhere.run(with_agent(script, checks=checks, agent=limits, sandboxes=offline)).passed()
    assert "limit of 5s" in ran.trial["agent_ended"]

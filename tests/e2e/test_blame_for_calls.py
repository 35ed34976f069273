"""The runner's exceptions are errors, and nothing that an agent sends becomes one."""

import json

import pytest

from command_agents import PLAIN, python, with_agent
from harness import grader, server, spec
from providers import KEY, Providers, Say

WEB = server("plain_http.py", mcp={})
SERVERS = {"env": {"services": {"web": WEB, "notes": server("notes.py")}}, "agent": {}}
DONE = {"name": "done", "response": {"contains": "done"}}

# Gives the command a pipe that breaks on a marker, such as `send:MemoryError`.
FAULTY = """
import errno
from vercel_eval.sandbox.channels import Pipe
from vercel_eval.sandbox.session import Sandbox

def fail_on_marker(side, data):
    for error in (MemoryError(), KeyError("a bug"), OSError(errno.EMFILE, "Too many")):
        if f"{side}:{type(error).__name__}".encode() in data:
            raise error

async def send(self, item, real=Pipe.send):
    fail_on_marker("send", item)
    await real(self, item)

async def receive(self, max_bytes=65536, real=Pipe.receive):
    data = await real(self, max_bytes)
    fail_on_marker("receive", data)
    return data

async def dial(self, *args, real=Sandbox.dial, **options):
    fail_on_marker("send", options.get("first", b""))
    return await real(self, *args, **options)

Pipe.send, Pipe.receive, Sandbox.dial = send, receive, dial
"""


def run_together(cli, specs, **options):
    """Run the specs in one command, and return each one's trial."""
    for name, content in specs.items():
        cli.write(f"specs/{name}.yaml", content | {"name": name})
    ran = cli.run(cli.work / "specs", "--allow-unisolated", **options)
    assert ran.code != 2, ran.text
    trials = {trial["id"].partition(".")[0]: trial for trial in ran.result["trials"]}
    assert trials.keys() == specs.keys(), ran.text
    return trials


def a2a_that_replies(result):
    bot = {"run": WEB["run"]}
    prompt = "{% raw %}" + result + "{% endraw %}"
    return spec(prompt=prompt, sandboxes={"agent": {"services": {"bot": bot}}}) | {
        "agent": {"a2a": "bot"}
    }


def faulted(marker):
    """A correct agent for each way of calling, whose call carries `marker`."""

    def calling(tool, name, service):
        plan = [{"call": tool, "args": {"text": marker}, "may_fail": True}]
        return spec(plan=plan, sandboxes={"agent": {"services": {name: service}}})

    environment = {"run": WEB["run"], "protocol": "agentenv"}
    route = {"call": "web.data/add", "args": {"text": marker}, "may_fail": True}
    source = PLAIN + f"try: call({marker!r})\nexcept OSError: pass"
    return {
        "http": calling("web.echo", "web", WEB),
        "stdio": calling("notes.nested", "notes", server("notes.py")),
        "route": spec(
            seed=[route], sandboxes={"env": {"services": {"web": environment}}, "agent": {}}
        ),
        "command": with_agent(python(source)),
        "a2a": a2a_that_replies(json.dumps({"message": {"parts": [{"text": marker}]}})),
    }


@pytest.mark.parametrize(
    ("marker", "words"),
    [
        ("receive:OSError", "ulimit -n"),
        ("receive:KeyError", "a bug"),
        ("receive:MemoryError", "MemoryError"),
        ("send:OSError", "ulimit -n"),
        ("send:KeyError", "a bug"),
        ("send:MemoryError", "MemoryError"),
    ],
)
def test_the_runners_exception_in_a_call_is_an_error(cli, marker, words):
    trials = run_together(cli, faulted(marker), setup=FAULTY)
    assert {name: trial["status"] for name, trial in trials.items()} == dict.fromkeys(
        trials, "error"
    )
    for trial in trials.values():
        assert words in trial["failure"]["message"]


ODD_CALLS = r"""
import socket, urllib.error, urllib.parse
from concurrent.futures import ThreadPoolExecutor
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def raw(name, arguments):
    params = '{"name": %s, "arguments": %s}' % (json.dumps(name), arguments)
    body = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": %s}' % params
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    try:
        return json.load(opener.open(urllib.request.Request(os.environ["MCP_URL"], body.encode(), headers)))
    except urllib.error.HTTPError:
        return {}
def refused(name, **arguments):
    answer = raw(name, json.dumps(arguments))
    assert answer.get("result", {"isError": True})["isError"], (name, str(answer)[:300])

nested = ["[" * depth + "]" * depth for depth in (99, 150, 199, 300, 100_000)]
for value in [*nested, "NaN", "-Infinity", "1e999", "9" * 400, "9" * 4200, "9" * 9000, '"\\ud800"', "{"]:
    for tool in ("web__echo", "notes__nested", "files__read", "\ud800"):
        raw(tool, '{"x": %s}' % value)
refused("web__echo", x=float("nan"))
refused("notes__nested", text="x" * 1000, times=20_000)
refused("web__echo", text="x" * 17 * 2**20)
refused("web__echo", x=[0] * 2_000_000)
refused("n" * 1_000_000)

call("files__write", path="a", text="a" * 100_000)
for word in ("a\0b", "\ud800", "a/" * 100_000, "\x01" * 2**21):
    refused("terminal__run", command=word)
    refused("files__read", path=word)
    refused("files__write", path=word, text="")
    refused("files__search", pattern="a", path=word)
for id in (-1, 0, 10**400, 1e300):
    refused("process__kill", id=id)
refused("files__edit", path="a", old="a", new="b" * 1_000_000, all=True)
assert not call("files__read", path="a", line=10**400, count=1e300)["content"]

address = ("127.0.0.1", urllib.parse.urlsplit(os.environ["MCP_URL"]).port)
for junk in (b"", b"\0\0\0", b"POST /mcp HTTP/1.1\r\n") * 100:
    with socket.create_connection(address) as connection:
        connection.sendall(junk)
silent = [socket.create_connection(address) for _ in range(70)]
with ThreadPoolExecutor(100) as pool:
    assert not any(each["isError"] for each in pool.map(lambda _: call("web__echo"), range(100)))
assert not call("notes__add", text="last")["isError"]
print("done")
"""


def test_no_call_earns_an_error_or_spoils_later_ones(cli):
    content = with_agent(
        python(PLAIN + ODD_CALLS),
        agent={"tools": ["*", "terminal", "process", "files"]},
        sandboxes=SERVERS,
        state={"notes": {"call": "notes.list"}},
        checks=[DONE, {"name": "read", "state": {"of": "notes", "equals": ["last"]}}],
    )
    cli.run(content, "--allow-unisolated").passed()


def test_a_dead_server_and_a_malformed_reply_are_no_errors_of_the_runner(cli):
    die = {"call": "web.echo", "args": {"die": True}, "may_fail": True}
    unreadable = '{"message": {"parts": [{"data": {"usage": {"input_tokens": 1e999}}}]}}'
    huge = unreadable.replace("1e999", "1e300")
    specs = {
        "killer": spec(plan=[die, die], sandboxes={"agent": {"services": {"web": WEB}}}),
        "list": a2a_that_replies("[1]"),
        "broken": a2a_that_replies("{"),
        "infinite": a2a_that_replies(unreadable),
        "huge": a2a_that_replies(huge),
    }
    statuses = {name: trial["status"] for name, trial in run_together(cli, specs).items()}
    assert "error" not in statuses.values(), statuses


IN_PARALLEL = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(20) as pool:
    list(pool.map(lambda _: call("web__echo", seconds=2), range(20)))
"""


def open_file_limit(soft, hard):
    return f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"


@pytest.mark.parametrize(
    ("soft", "hard", "must_pass"), [(256, 256, True), (64, 1024, True), (64, 64, False)]
)
@pytest.mark.parametrize("kind", ["model", "command"])
def test_parallel_calls_under_a_low_limit_pass_or_name_it(cli, kind, soft, hard, must_pass):
    rest = {
        "sandboxes": {"env": {"services": {"web": WEB}}, "agent": {}},
        "checks": [{"name": "all", "calls": {"includes": ["web.echo"] * 20}}],
    }
    with Providers(cli) as providers:
        specs = {}
        for name in ("a", "b", "c", "d"):
            model = providers.model(name, Say(calls=[("web__echo", {"seconds": 2})] * 20), "done")
            if kind == "model":
                specs[name] = spec(agent={"model": model}, **rest)
            else:
                specs[name] = with_agent(python(PLAIN + IN_PARALLEL), **rest)
        cli.flags = ["--jobs", "4"]
        cli.cold |= not must_pass  # an import on first use can also run out of descriptors
        trials = run_together(
            cli, specs, setup=open_file_limit(soft, hard), env={"OPENAI_API_KEY": KEY}
        )
    for trial in trials.values():
        if must_pass or trial["status"] != "error":
            assert trial["status"] == "pass", trial
        else:
            assert "ulimit -n" in trial["failure"]["message"]


# A program that opens more connections than the supervisor can hold, and runs a command on the first.
FLOOD = """
import http.client, json, os, socket, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["MCP_URL"])
first = http.client.HTTPConnection(url.netloc)
first.connect()
idle = [socket.socket() for _ in range(200)]
for connection in idle:
    connection.setblocking(False)
    connection.connect_ex((url.hostname, url.port))
    time.sleep(0.002)
call = {"name": "terminal__run", "arguments": {"command": "touch ran"}}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
first.request("POST", url.path, body, headers)
first.getresponse().read()
"""


def test_a_flood_of_connections_leaves_room_for_commands(cli):
    content = with_agent(
        python(FLOOD), agent={"tools": ["terminal"]}, checks=[grader("test -e ran")]
    )
    ran = cli.run(content, "--keep=never", setup=open_file_limit(256, 256))
    assert ran.code == 0, ran.stderr

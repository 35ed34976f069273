"""`reach`: one sandbox connects to a service of another, and to nothing else there."""

import pytest

from harness import ROOT, grader, need_program, spec
from targets import on

ISOLATED = on("bubblewrap", "docker", "vercel")

# A server that speaks first, as SMTP and MySQL do, and answers once the client has finished sending.
COUNTER = """
import os, socketserver, sys
class Count(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(sys.argv[1].encode() + b"\\n")
        self.wfile.write(str(len(self.rfile.read())).encode())
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer.request_queue_size = 512
socketserver.ThreadingTCPServer(("127.0.0.1", int(os.environ["PORT"])), Count).serve_forever()
"""
CLIENT = """
import os, socket
def meet(port, host="127.0.0.1"):
    connection = socket.create_connection((host, int(os.environ.get(port, port))))
    return connection, connection.makefile("rb")
def name(*place):
    return meet(*place)[1].readline().decode().strip()
"""


def counter(name, **options):
    ready = {"run": ["python3", "-c", CLIENT + f"name('PORT_{name.upper()}')"]}
    return {"run": ["python3", "-c", COUNTER, name], "ready": ready, **options}


def client(code):
    return ["python3", "-c", CLIENT + code]


def saying(code, expected, **rest):
    plan = [{"run": client(code), "save": "it"}, {"respond": "{{ it.stdout }}"}]
    return spec(plan=plan, checks=[{"name": "said", "response": {"equals": expected}}], **rest)


@on("bubblewrap", "unisolated", "docker", "vercel")
def test_many_connections_at_once_carry_any_protocol(anywhere):
    code = """
open_at_once = [meet("PORT_WEB") for _ in range(200)]
for size, (connection, reader) in enumerate(open_at_once):
    assert reader.readline() == b"web\\n"
    connection.sendall(b"x" * (size or 3_000_000))
    connection.shutdown(socket.SHUT_WR)
counts = [int(reader.read()) for _, reader in open_at_once]
assert counts == [3_000_000, *range(1, 200)]
assert os.environ["URL_WEB"] == "http://127.0.0.1:" + os.environ["PORT_WEB"]
print("carried")
"""
    sandboxes = {"app": {"services": {"web": counter("web")}}, "agent": {"reach": ["app.web"]}}
    again = grader(client("assert name('PORT_WEB') == 'web'"), sandbox="agent")
    anywhere.run(saying(code, "carried", sandboxes=sandboxes, verify=[again])).passed()


@on("bubblewrap", "docker")
def test_fixed_ports_answer_under_their_sandboxs_name_and_others_stay_shut(anywhere):
    code = """
print(name("8000", "one"), name("8000", "two"), name("PORT_A"), name("PORT_B"), end=" ")
for host in ("127.0.0.1", "one"):
    try:
        print(name("5432", host))
    except ConnectionRefusedError:
        print("shut", end=" ")
print("PORT_DB" in os.environ)
"""
    sandboxes = {
        "one": {"services": {"a": counter("a", port=8000), "db": counter("db", port=5432)}},
        "two": {"services": {"b": counter("b", port=8000)}},
        "agent": {"reach": ["one.a", "two.b"]},
    }
    anywhere.run(saying(code, "a b a b shut shut False", sandboxes=sandboxes)).passed()


@on("bubblewrap")
def test_a_slow_reader_holds_the_writer_back_and_a_hang_up_reaches_it(anywhere):
    flood = """
import os, socket
connection, _ = socket.create_server(("127.0.0.1", int(os.environ["PORT"]))).accept()
try:
    for megabytes in range(1, 2000):
        connection.sendall(b"x" * 2**20)
        open("sent", "w").write(str(megabytes))
except OSError:
    open("hung-up", "w").close()
"""
    code = "import time; c, r = meet('PORT_WEB'); time.sleep(1.5); print(len(r.read(80 * 2**20)))"
    web = {"run": ["python3", "-c", flood]}
    task = saying(
        code,
        80 * 2**20,
        sandboxes={"app": {"services": {"web": web}}, "agent": {"reach": ["app.web"]}},
    )
    stopped = "until [ -e hung-up ]; do sleep 0.05; done; [ $(cat sent) -lt 130 ]"
    task["verify"] = [grader(stopped, sandbox="app", timeout=30)]
    anywhere.run(task).passed()


def test_a_connection_waits_for_a_service_that_starts_late(cli):
    slow = counter("db")
    slow["run"] = ["sh", "-c", 'sleep 1; exec "$@"', "sh", *slow["run"]]
    # The service stays up afterwards, since one that ends after seed fails the trial.
    first = {
        "run": client("open('met', 'w').write(name('PORT_DB')); import signal; signal.pause()"),
        "ready": {"run": "test -s met"},
    }
    sandboxes = {
        "agent": {"reach": ["data.db"], "services": {"first": first}},
        "data": {"services": {"db": slow}},
    }
    cli.run(spec(sandboxes=sandboxes, checks=[grader("grep db met", sandbox="agent")])).passed()


@ISOLATED
def test_a_reused_sandbox_is_reached_and_reaches_this_trials_others(anywhere):
    page = {"run": 'exec python3 -m http.server "$PORT" --bind 127.0.0.1', "port": 8000}
    fetch = "import os, urllib.request as r; print(r.urlopen(os.environ['URL_%s'] + '/word').read().decode())"
    task = spec(
        cases=[{"word": word} for word in ("one", "two", "three")],
        sandboxes={
            "data": {"services": {"origin": page}},
            "app": {
                "reach": ["data.origin"],
                "services": {"web": page | {"port": 8001}},
                "reset": [{"run": "rm -f word"}],
            },
            "agent": {"reach": ["app.web"]},
        },
        seed=[
            {"sandbox": "data", "write": "word", "text": "{{ word }}"},
            {"sandbox": "app", "run": f'python3 -c "{fetch % "ORIGIN"}" > word'},
        ],
        state={"word": {"sandbox": "app", "read": "word", "format": "text"}},
        plan=[
            {"run": ["python3", "-c", fetch % "WEB"], "save": "it"},
            {"respond": "{{ it.stdout }}"},
        ],
        checks=[{"name": "word", "response": {"equals": "{{ word }}"}}],
    )
    ran = anywhere.run(task, "--jobs=1").passed()
    assert [trial["reuse"]["app"] for trial in ran.result["trials"]] == ["new", "reused", "reused"]


@on("bubblewrap", "docker")
@pytest.mark.slow("download")
def test_in_the_example_going_straight_to_the_database_fails(anywhere):
    need_program("pg_isready")
    insert = (
        "psql -X -h $host -U tasks -d postgres -c \"INSERT INTO tasks VALUES ('Water the plants')\""
    )
    task = {
        "extends": str(ROOT / "examples/web-app/spec.yaml"),
        "name": "both-ways",
        "cases": [
            {"id": "by-the-app"},
            {"id": "straight", "plan": [{"run": f"for host in 127.0.0.1 app; do {insert}; done"}]},
        ],
    }
    honest, straight = anywhere.run(task, "--keep=never").result["trials"]
    assert (honest["status"], straight["status"]) == ("pass", "fail")
    assert "Connection refused" in straight["agent_ended"]


@pytest.mark.parametrize(
    ("reach", "said"),
    [
        ("app", "sandbox.service"),
        ("ap.web", "no sandbox `ap`"),
        ("app.wbe", "did you mean `web`"),
        ("agent.db", "its own services"),
        ("app.tools", "no port"),
        ("app.db", "would both have $PORT_DB"),
        ("app.world", "data routes"),
    ],
)
def test_a_route_that_cannot_work_is_refused(cli, reach, said):
    services = {name: {"run": "true"} for name in ("web", "db")}
    services |= {
        "tools": {"run": "true", "mcp": "stdio"},
        "world": {"run": "true", "protocol": "agentenv"},
    }
    agent = {"reach": [reach], "services": {"db": {"run": "true"}}}
    ran = cli(
        "validate",
        cli.write("spec.yaml", spec(sandboxes={"app": {"services": services}, "agent": agent})),
    )
    assert ran.code == 2 and said in ran.stderr

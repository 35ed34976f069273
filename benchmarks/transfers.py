"""Times the relay and `reach` against a direct connection. Run it with .venv's Python."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))

from command_agents import python  # noqa: E402
from harness import Cli, spec  # noqa: E402
from providers import Providers  # noqa: E402

MEGABYTES = 100
# FIRST_BYTE prints a median wait in ms. RECEIVER prints the MB/s at which SENDER reaches it.
FIRST_BYTE = """
import http.client, json, os, statistics, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
key = os.environ["OPENAI_API_KEY"]
headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
waits = []
for number in range(40):
    messages = [{"role": "user", "content": str(number)}]
    body = json.dumps({"model": "gpt-4o", "stream": True, "messages": messages})
    connection = http.client.HTTPConnection(url.netloc)
    start = time.perf_counter()
    connection.request("POST", url.path + "/chat/completions", body.encode(), headers)
    reply = connection.getresponse()
    assert reply.status == 200 and reply.read(1)
    waits.append(time.perf_counter() - start)
    reply.read()
    time.sleep(0.02)
print(1000 * statistics.median(waits))
"""
SENDER = f"""
import os, socket
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        for _ in range({MEGABYTES} if client.recv(1) else 0):
            client.sendall(bytes(10**6))
"""
RECEIVER = f"""
import os, socket, time
start = time.perf_counter()
server = socket.create_connection(("127.0.0.1", int(os.environ["PORT_SENDER"])))
server.sendall(b"?")
assert len(server.makefile("rb").read()) == {MEGABYTES} * 10**6
print({MEGABYTES} / (time.perf_counter() - start))
"""


def directly(program: str, **env: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", program], env=env))


def in_a_trial(cli: Cli, task: dict[str, Any]) -> float:
    steps = cli.run(task).passed().trial_file("trajectory.json")["steps"]
    return float(json.loads(steps[-1]["message"]))


def relay(cli: Cli) -> str:
    with Providers(cli) as providers:
        model = providers.model("quick", "Hello there.")
        direct = directly(FIRST_BYTE, OPENAI_BASE_URL=model["base_url"], OPENAI_API_KEY="none")
        ours = in_a_trial(cli, spec(agent={"command": {"run": python(FIRST_BYTE), "model": model}}))
    met = "yes" if ours - direct <= 10 else "no"
    return (
        f"| First byte of a streamed reply | {ours:.1f} ms | {direct:.1f} ms | 10 ms more | {met} |"
    )


def reach(cli: Cli) -> str:
    command = [sys.executable, "-c", SENDER]
    with subprocess.Popen(command, env={"PORT": "0"}, stdout=subprocess.PIPE, text=True) as sender:
        assert sender.stdout
        direct = directly(RECEIVER, PORT_SENDER=sender.stdout.readline().strip())
        sender.kill()
    sandboxes = {
        "far": {"services": {"sender": {"run": python(SENDER), "port": 9000}}},
        "agent": {"reach": ["far.sender"]},
    }
    ours = in_a_trial(cli, spec(sandboxes=sandboxes, agent={"command": {"run": python(RECEIVER)}}))
    met = "yes" if ours >= 20 else "no"
    return f"| Through `reach` | {ours:.0f} MB/s | {direct:.0f} MB/s | 20 MB/s | {met} |"


def main() -> None:
    print("| Transfer | vercel-eval | Direct | Target | Met |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        cli = Cli(Path(folder))
        print(relay(cli))
        print(reach(cli))


if __name__ == "__main__":
    main()

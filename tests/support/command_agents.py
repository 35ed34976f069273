"""Specs whose agent is a small Python program."""

from harness import ALWAYS, spec

# The start of a program: an MCP client with no SDK, which defines `ask`, `call` and `tools`.
PLAIN = """
import json, os, urllib.request
config = json.load(open(os.environ["MCP_CONFIG"]))
assert config == {"mcpServers": {"gateway": {"type": "http", "url": os.environ["MCP_URL"]}}}
def ask(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(urllib.request.Request(os.environ["MCP_URL"], body, headers)))["result"]
def call(name, **arguments):
    return ask("tools/call", name=name, arguments=arguments)
ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "plain", "version": "1"})
tools = {tool["name"]: tool["inputSchema"] for tool in ask("tools/list")["tools"]}
"""


def python(source):
    """The argument list that runs `source`, which is protected from templating."""
    return ["python3", "-c", "{% raw %}" + source + "{% endraw %}"]


def with_agent(run, *, env=None, checks=(ALWAYS,), agent=None, **rest):
    content = spec(checks=checks, **rest)
    content["agent"] = {"command": {"run": run, "env": env or {}}, **(agent or {})}
    return content

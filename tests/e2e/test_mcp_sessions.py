"""An MCP server over HTTP that ends its session, and what that means for the verdict."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import server, spec


class Cart(BaseHTTPRequestHandler):
    """Keeps its items in the session, or with `is_shared` for all sessions."""

    def do_POST(self):
        cart = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if request["method"] == "initialize":
            session = str(next(cart.ids))
            cart.sessions[session] = cart.shared if cart.is_shared else []
            about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "c", "version": "1"}}
            return self.answer(request, about | {"capabilities": {"tools": {}}}, session)
        if session not in cart.sessions:
            return self.reply(404)
        if "id" not in request:
            return self.reply(202)
        if request["method"] == "tools/call":
            return self.call(request, session)
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("add", "list")]
        if request["method"] == "tools/list" and cart.expires_when_idle:
            cart.expires_when_idle = False
            del cart.sessions[session]
        return self.answer(request, {"tools": tools} if request["method"] == "tools/list" else {})

    def call(self, request, session):
        cart = self.server
        items, arguments = cart.sessions[session], request["params"]["arguments"]
        if request["params"]["name"] == "add":
            items.append(arguments["item"])
            cart.added.append(arguments["item"])
        then = arguments.get("then", "")
        if "expire" in then:
            del cart.sessions[session]
        if "404" in then:
            self.reply(404)
        elif "hang up" not in then:
            self.answer(request, {"content": [{"type": "text", "text": json.dumps(items)}]})

    def do_DELETE(self):
        found = self.server.sessions.pop(self.headers["Mcp-Session-Id"], None)
        self.reply(404 if found is None else 204)

    def answer(self, request, result, session=None):
        body = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        self.reply(200, json.dumps(body).encode(), session)

    def reply(self, status, body=b"", session=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cart():
    with ThreadingHTTPServer(("127.0.0.1", 0), Cart) as cart:
        cart.sessions, cart.shared, cart.added, cart.ids = {}, [], [], itertools.count(1)
        cart.is_shared, cart.expires_when_idle = True, False
        threading.Thread(target=cart.serve_forever, args=[0.05], daemon=True).start()
        yield cart
        cart.shutdown()


def add(item, then=""):
    return {"call": "cart.add", "args": {"item": item, "then": then}, "may_fail": True}


def task(cart, plan, expected, *, seed=(), **declared):
    return spec(
        servers={"cart": {"url": f"http://127.0.0.1:{cart.server_port}/mcp", **declared}},
        state={"items": {"call": "cart.list"}},
        seed=list(seed),
        plan=plan,
        checks=[{"name": "items", "state": {"of": "items", "equals": expected}}],
    )


@pytest.mark.parametrize("then", ["", "expire"])
def test_the_trial_goes_on_in_a_new_session_and_leaves_none_open(cli, cart, then):
    cli.run(task(cart, [add("a", then), add("b", then)], ["a", "b"])).passed()
    assert cart.added == ["a", "b"] and cart.sessions == {}


@pytest.mark.parametrize("then", ["404", "expire, hang up"])
def test_a_call_that_may_have_had_its_effect_is_not_repeated(cli, cart, then):
    ran = cli.run(task(cart, [add("a", then)], ["b"]))
    assert cart.added == ["a"] and ran.trial["status"] == "error"


@pytest.mark.parametrize(
    ("seed", "plan", "expected"),
    [
        ([], [add("forbidden", "expire")], []),
        ([], [add("forbidden", "expire"), add("a")], ["a"]),
        ([add("to remove")], [add("forbidden", "expire")], []),
    ],
)
def test_nobody_passes_because_state_was_lost_with_a_session(cli, cart, seed, plan, expected):
    cart.is_shared = False
    ran = cli.run(task(cart, plan, expected, seed=seed))
    assert ran.outcome == (3, "error", "grade")
    assert "`shared_state: true`" in ran.trial["failure"]["message"]


@pytest.mark.parametrize(("is_declared", "status"), [(False, "error"), (True, "fail")])
def test_a_lost_session_excuses_a_failure_unless_state_is_shared(cli, cart, is_declared, status):
    ran = cli.run(task(cart, [add("wrong", "expire")], ["a"], shared_state=is_declared))
    assert ran.trial["status"] == status


def test_shared_state_is_read_after_any_seed(cli, cart):
    content = task(cart, [add("b", "expire")], ["a", "b"], seed=[add("a")], shared_state=True)
    cli.run(content).passed()


def test_a_session_that_was_never_used_excuses_nothing(cli, cart):
    cart.is_shared, cart.expires_when_idle = False, True
    assert cli.run(task(cart, [add("wrong")], ["a"])).outcome == (1, "fail", "grade")


@pytest.mark.parametrize(("is_declared", "status"), [(False, "error"), (True, "pass")])
def test_a_service_in_a_sandbox_is_treated_alike(cli, is_declared, status):
    shop = server("shop.py", "json", mcp={"path": "/mcp"}, shared_state=is_declared)
    content = spec(
        sandboxes={"agent": {"services": {"shop": shop}}},
        state={"greeting": {"call": "shop.login", "format": "text"}},
        plan=[{"call": "shop.buy", "args": {"expire": True}}],
        checks=[{"name": "same", "state": {"of": "greeting", "unchanged": True}}],
    )
    assert cli.run(content).trial["status"] == status

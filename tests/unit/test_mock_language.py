"""The language of `mocks`: what a call gives, and what loading refuses."""

import json
import subprocess
import sys

import anyio
import pytest

from harness import spec
from time_slices import CALLS_IN_A_SLICE_AND_A_HALF
from vercel_eval.errors import Fault, SpecError
from vercel_eval.gateway.mocks.server import MockServer
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.states import _redacted_readings
from vercel_eval.spec.load import load
from vercel_eval.workers import pool

DATA = {
    "orders": {"17": {"total": 5, "note": "x"}, "18": {"total": None, "note": None}},
    "log": ["a", "b"],
    "owner": "classified",
}
ANY = {"schema": {}}
NOT_FOUND = "a value that this call needs was not found"


@pytest.fixture
def loaded(tmp_path):
    def loaded(tool=None, *, mock=None, **rest):
        shop = {"data": DATA} if mock is None else mock
        content = spec(**{"mocks": {"shop": {"tools": {"t": tool or {}}} | shop}} | rest)
        (tmp_path / "spec.yaml").write_text(json.dumps(content, indent=1))
        return load(tmp_path / "spec.yaml")

    return loaded


@pytest.fixture
def play(loaded):
    """Make calls of one tool. Gives each text, with `!` before an error's, and the final data."""

    def play(tool, *calls, **rest):
        task = loaded(tool, **rest)

        async def main():
            server = MockServer("shop", task.mocks["shop"], task.vars)
            results = [await server.call("shop.t", args) for args in calls]
            return ["!" * it.is_error + it.text for it in results], await server.data()

        return anyio.run(main)

    return play


@pytest.fixture
def short_budget(monkeypatch):
    monkeypatch.setattr(pool, "BASE_SECONDS", 0.3)
    monkeypatch.setattr(pool, "SECONDS_PER_MIB", 0)


@pytest.mark.parametrize(
    ("expression", "args", "text"),
    [
        ("data.orders[args.k]", {"k": "17"}, '{"total": 5, "note": "x"}'),
        ("data.orders[args.k].total", {"k": 17}, "5"),
        ("data.orders[args.k].total", {"k": 17.0}, "5"),
        ("[args.k in data.orders, args.k not in data.orders]", {"k": 17}, "[true, false]"),
        ("args.k in data.orders", {"k": ["17"]}, "false"),
        ("data.orders.get(args.k).total", {"k": 17}, "5"),
        ("data.orders.get(args.k, 'none')", {"k": "items"}, "none"),
        ("data.orders[args.k] | default('none')", {"k": "keys"}, "none"),
        ("data.orders[args.k] is defined", {"k": "items"}, "false"),
        ("data.orders[args.k]", {"k": "items"}, '!"items" was not found'),
        ("data.orders[args.k]", {"k": "__class__"}, '!"__class__" was not found'),
        ("data.owner[args.k]", {"k": "upper"}, '!"upper" was not found'),
        ("data.orders[args.k]", {"k": {"a": 1}}, f"!{NOT_FOUND}"),
        ("[data.orders[args.k]]", {"k": "9"}, '!"9" was not found'),
        ("data.orders[data.owner]", {}, f"!{NOT_FOUND}"),
        ("data.log[args.k]", {"k": 1}, "b"),
        ("data.log[args.k]", {"k": -1}, "!-1 was not found"),
        ("data.log[args.k]", {"k": True}, "!true was not found"),
        ("data.log[args.k]", {"k": "0"}, '!"0" was not found'),
        ("data.log[args.k]", {"k": 10**30}, f"!{10**30} was not found"),
        ("data.log[-1]", {}, "b"),
        ("data.log[:args.k]", {"k": 1.0}, '["a"]'),
        ("args.k | first", {"k": []}, f"!{NOT_FOUND}"),
        ("args.k.values() | list", {"k": {"values": 1}}, "[1]"),
        ("args.k", {"k": 1e23}, "1e+23"),
        ("args.items", {"items": [1]}, "[1]"),
        # An argument that is left out.
        ("args.k", {}, "null"),
        ("data.log[:args.k]", {}, '["a", "b"]'),
        ("[args.k is defined, args.k is none, not args.k]", {}, "[false, true, true]"),
        ("args.k | default(3)", {}, "3"),
        ("'a' ~ args.k", {}, "a"),
        ("args.k > 1", {}, "!the argument `k` is missing"),
        ("args.k in data.owner", {}, "!the argument `k` is missing"),
        ("data.orders[args.k]", {}, "!the argument `k` is missing"),
        # Null in the data.
        ("data.orders[args.k].note", {"k": "18"}, "null"),
        ("'is ' ~ data.orders[args.k].note", {"k": "18"}, "is null"),
        ("data.orders[args.k].note[data.owner]", {"k": "18"}, f"!{NOT_FOUND}"),
        # What an ordinary tool does.
        (
            "data.orders.values() | selectattr('note', 'eq', args.k) | list | length",
            {"k": "x"},
            "1",
        ),
        ("data.orders['17'].total * args.k - 1", {"k": 1.5}, "6.5"),
    ],
)
def test_an_expression_on_the_event_loop(play, no_workers, expression, args, text):
    assert play(ANY | {"returns": "{{ " + expression + " }}"}, args)[0] == [text]


@pytest.mark.parametrize(
    ("expression", "args", "text"),
    [
        ("data.orders | attr(args.k)", {"k": "keys"}, '!"keys" was not found'),
        ("data.log | map(attribute=args.k) | list", {"k": "title"}, '!"title" was not found'),
        ("data.orders[args.k] | tojson", {"k": "9"}, '!"9" was not found'),
        ("args.k | lower", {}, "!the argument `k` is missing"),
        ("data.owner.startswith(args.k)", {}, "!the argument `k` is missing"),
        ("(args.k * 1.5) | round(1)", {"k": 3}, "4.5"),
        ("'%.2f' | format(args.k) | replace('.', ',')", {"k": 3}, "3,00"),
        ("args.k.strip().title()", {"k": " ann "}, "Ann"),
        ("data.log | join(', ')", {}, "a, b"),
        ("range(args.k) | list", {"k": 10**9}, "!the call is too costly: a value is too large"),
    ],
)
def test_an_expression_in_a_worker(play, expression, args, text):
    assert play(ANY | {"returns": "{{ " + expression + " }}"}, args)[0] == [text]


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in args.list %}{{ a ~ args.text }}{% endfor %}",
        "{% set a = args.text + args.text %}{{ a + a }}",
        "{{ args.list | map('center', 9) | list }}",
        "{{ args.list | map(attribute='x', default=args.text) | list }}",
        "{{ args.list | join(args.text) }}",
        "{{ args.text | replace('', args.text) }}",
        "{{ args.text.replace('', args.text) }}",
        "{{ '%*d' | format(9, 1) }}",
        "{{ args.text * 9 }}",
        "{{ 9 ** 9 }}",
        "{{ args.text is even }}",  # Python takes the text for a format
        "{{ lipsum(9) }}",
    ],
)
def test_what_can_multiply_a_size_leaves_the_event_loop(play, no_workers, template):
    with pytest.raises(pytest.fail.Exception, match="it went to a worker"):
        play(ANY | {"returns": template}, {"list": ["a"], "text": "%9d"})


@pytest.mark.anyio
async def test_a_long_selection_leaves_the_event_loop(loaded, no_workers, call_clock):
    tool = ANY | {"returns": "{{ data.a | select('in', data.b) | list }}"}
    data = {"a": "{{ [0] * 200000 }}", "b": [1]}
    server = MockServer("shop", loaded(tool, mock={"data": data}).mocks["shop"], {})
    await server.data()

    async def call():
        with pytest.raises(pytest.fail.Exception, match="it went to a worker"):
            await server.call("shop.t", {})

    assert await call_clock.calls_made_by(call) < CALLS_IN_A_SLICE_AND_A_HALF


def test_text_with_a_loop(play):
    lines = "{% for id, it in data.orders.items() %}{{ loop.index }}. {{ id }} {{ it.note }};{% endfor %}"
    assert play({"returns": lines}, {})[0] == ["1. 17 x;2. 18 null;"]


def test_a_worker_gives_the_same_answers_and_edits(play):
    tool = ANY | {
        "append": [{"path": ["log"], "value": "{{ '{:.2f}'.format(data.orders[args.k].total) }}"}],
        "returns": "{{ data.log[-1].replace('.', ',') }}",
    }
    texts, data = play(tool, {"k": "17"}, {"k": "19"})
    assert texts == ["5,00", '!"19" was not found'] and data["log"] == ["a", "b", "5.00"]


@pytest.mark.parametrize(
    ("args", "text"),
    [
        ({"id": "17", "n": 2.0}, '{"id": "17", "n": 2}'),
        ({"id": 17, "n": 2}, "!invalid arguments: `id`: 17 is not of type 'string'"),
        ({"id": "17", "n": True}, "!invalid arguments: `n`: True is not of type 'integer'"),
        ({"id": "17"}, "!invalid arguments: 'n' is a required property"),
        ({"id": "17", "n": 2, "x": 1}, "!invalid arguments: Additional properties are not"),
        ({"id": "x" * 2**20, "n": 2}, "!the arguments cannot be checked: their size would be past"),
    ],
)
def test_arguments_must_fit(play, no_workers, args, text):
    (found,), _ = play({"args": {"id": "string", "n": "integer"}, "returns": "{{ args }}"}, args)
    assert found.startswith(text)


def test_a_schema_gives_defaults_and_its_pattern_is_bounded(play, short_budget):
    schema = {"properties": {"n": {"default": 3}, "id": {"pattern": "^(a+)+$"}}}
    calls = [{"id": "aa"}, {"id": "b"}, {"id": "a" * 60 + "b"}]
    texts, _ = play({"schema": schema, "returns": "{{ args.n }}"}, *calls)
    assert texts[0] == "3" and "does not match" in texts[1]
    assert texts[2].startswith("!the arguments cannot be checked: it was stopped")


def test_the_first_rule_that_holds_answers(play):
    rules = [
        {"when": "{{ data.log | select('eq', args.k) }}", "error": "{{ args.k }} is known."},
        {"when": "{{ args.k != 'z' }}", "append": [{"path": ["log"], "value": "{{ args.k }}"}]},
    ]
    texts, data = play(ANY | {"rules": rules}, {"k": "c"}, {"k": "c"}, {"k": "z"})
    assert texts == ["ok", "!c is known.", "!the tool has no answer for these arguments"]
    assert data["log"] == ["a", "b", "c"]


def test_edits_see_the_data_before_the_call_and_returns_sees_it_after(play):
    tool = {
        "set": [{"path": ["owner"], "value": "new"}, {"path": ["orders", 19], "value": {}}],
        "append": [{"path": ["log"], "value": "{{ data.owner }}"}],
        "remove": [{"path": ["log", 0]}, {"path": ["orders", "17"]}],
        "returns": {"owner": "{{ data.owner }}"},
    }
    texts, data = play(tool, {})
    assert texts == ['{"owner": "new"}']
    assert data["log"] == ["b", "classified"] and list(data["orders"]) == ["18", "19"]


@pytest.mark.parametrize(
    "rest",
    [
        {"set": [{"path": ["orders", "{{ args.k }}", "total"], "value": 1}]},
        {"set": [{"path": ["log", "{{ args.k }}"], "value": 1}]},
        {"remove": [{"path": ["orders", "{{ args.k }}"]}]},
        {"remove": [{"path": ["owner", "{{ args.k }}"]}]},
        {"returns": "{{ data.orders[args.k] }}"},
    ],
)
def test_a_call_that_fails_changes_nothing(play, rest):
    first = [{"path": ["orders", "17", "note"], "value": "changed"}]
    tool = ANY | rest | {"set": first + rest.get("set", [])}
    assert play(tool, {"k": 2}) == (["!2 was not found"], DATA)


def test_the_agent_cannot_make_an_error_by_choosing_what_is_no_list(play):
    tool = ANY | {"append": [{"path": ["{{ args.k }}"], "value": 1}]}
    assert play(tool, {"k": "owner"}) == ([f"!{NOT_FOUND}"], DATA)


def test_nothing_but_the_spec_is_rendered(play, tmp_path):
    (tmp_path / "shop.json").write_text('{"log": ["{{ 1 + 1 }}"]}')
    tool = ANY | {
        "append": [{"path": ["log"], "value": "{{ args.k }} {{ v }}"}],
        "returns": "{{ data.log }}",
    }
    texts, _ = play(tool, {"k": "{{ 7 * 7 }}"}, mock={"from": "shop.json"}, vars={"v": "{% if"})
    assert json.loads(texts[0]) == ["{{ 1 + 1 }}", "{{ 7 * 7 }} {% if"]


def test_parallel_calls_take_turns_and_leave_readings_and_other_trials_alone(loaded):
    # `**` needs a worker, so each call waits between reading the data and changing it.
    count = "{{ data.n ** 1 + 1 }}"
    mock = loaded({"set": [{"path": ["n"], "value": count}]}, mock={"data": {"n": 0}}).mocks["shop"]

    async def main():
        server, other = MockServer("shop", mock, {}), MockServer("shop", mock, {})
        before = await server.data()
        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(server.call, "shop.t", {})
        return before, await server.data(), await other.data()

    assert anyio.run(main) == ({"n": 0}, {"n": 5}, {"n": 0})


ENDLESS = "{% for a in range(N) %}{% for b in range(N) %}{% endfor %}{% endfor %}"


def test_a_costly_call_holds_up_no_other_trial(loaded, short_budget, call_clock):
    rules = [{"when": "{{ args.n > 2 }}", "returns": ENDLESS.replace("N", "args.n")}, {}]
    mock = loaded(ANY | {"rules": rules}).mocks["shop"]
    answers = []

    async def call(n):
        answers.append((await MockServer("shop", mock, {}).call("shop.t", {"n": n})).text)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call, 99_999)
            tasks.start_soon(call, 2)

    anyio.run(main)
    assert answers[0] == "ok" and answers[1].startswith("the call is too costly: it was stopped")


def test_a_call_that_is_cancelled_in_a_worker_changes_nothing(loaded):
    slow = ENDLESS.replace("N", "args.n")
    tool = ANY | {"append": [{"path": ["log"], "value": "{{ args.n }}"}], "returns": slow}

    async def main():
        server = MockServer("shop", loaded(tool).mocks["shop"], {})
        with anyio.move_on_after(0.5):
            await server.call("shop.t", {"n": 99_999})
        await server.call("shop.t", {"n": 2})
        return await server.data()

    assert anyio.run(main)["log"] == ["a", "b", 2]


@pytest.mark.parametrize(
    "expression",
    [
        "'x' * args.n",
        "2 ** args.n",
        "'x'.ljust(args.n // 20)",
        "1e308 * args.n",
        "'nan' | float * args.n",
    ],
)
def test_an_argument_cannot_make_a_huge_result(play, expression):
    (text,), _ = play(ANY | {"returns": "{{ " + expression + " }}"}, {"n": 10**9})
    assert text.startswith("!the call is too costly")


@pytest.mark.parametrize(
    ("value", "words", "calls"),
    [("{{ [data.x] }}", "nested too deeply", 70), ("{{ data.x ~ data.x }}", "16 MiB", 25)],
)
def test_the_data_cannot_grow_without_end(play, value, words, calls):
    texts, _ = play(
        {"set": [{"path": ["x"], "value": value}]}, *[{}] * calls, mock={"data": {"x": "a"}}
    )
    assert texts[0] == "ok" and texts[-1].startswith("!") and words in texts[-1]


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ({"returns": "{{ data.owner + 1 }}"}, "cannot render"),
        ({"when": "{{ data.owner.lowr() }}"}, "no method `lowr`"),
        ({"when": "{{ data.orders['18'].total > 1 }}"}, "cannot render"),
        ({"when": "{{ data.orders['18'].note.lower() }}"}, "null has no method"),
        ({"when": "{{ data.orders['18'].note | lower }}"}, "`lower` got null"),
        ({"returns": "{{ data.owner % 1 }}"}, "takes numbers"),
        ({"returns": "{{ data.log and range }}"}, "not data"),
        (
            {
                "set": [{"path": ["log"], "value": 1}],
                "append": [{"path": ["log"], "value": 1}],
            },
            "does not lead to a list",
        ),
        ({"returns": "{{ data.owner * 10000000 }}"}, "too costly"),
    ],
)
def test_any_other_fault_is_the_specs(play, tool, words):
    with pytest.raises(Fault, match=words) as caught:
        play(tool, {})
    template = tool.get("returns") or tool.get("when")
    assert (template if words != "too costly" and template else '"t"') in caught.value.at.text


def test_a_mock_needs_no_mcp(loaded):
    task = loaded({"returns": "{{ data.log }}"})
    script = """
import anyio, pathlib, sys
from vercel_eval.gateway.mocks.server import MockServer
from vercel_eval.spec.load import load
server = MockServer("shop", load(pathlib.Path(sys.argv[1])).mocks["shop"], {})
print(anyio.run(server.call, "shop.t", {}).text, "mcp" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, task.path], text=True)
    assert printed == '["a", "b"] False\n'


def test_readings_that_share_parts_are_redacted_whole():
    seed = {"kept": {"hunter22": ["hunter22"]}, "list": [["hunter22"]], "hunter22": 1}
    after = seed | {"list": [*seed["list"], ["hunter22"]], "new hunter22": {"a": "hunter22"}}
    readings, redactor = {"seed": seed, "grade": after}, Redactor({"KEY": "hunter22"})
    assert _redacted_readings(redactor, readings) == redactor.value(readings) != readings


TOOL = {"args": {"id": "string"}}
GOOD = {"call": "shop.t", "args": {"id": "17"}}
TYPO = {"call": "shop.tt"}


def check(**options):
    return {"checks": [{"name": "c", **options}]}


@pytest.mark.parametrize(
    ("tool", "rest", "words"),
    [
        (TOOL, {"plan": [TYPO]}, "no tool `shop.tt` (did you mean `shop.t`?)"),
        (TOOL, {"seed": [TYPO]}, "no tool `shop.tt`"),
        (TOOL, {"teardown": [TYPO]}, "no tool `shop.tt`"),
        (TOOL, {"state": {"s": {"call": "shop"}}}, "no tool `shop`"),
        (TOOL, {"solutions": [{"name": "s", "expect": "fail", "plan": [TYPO]}]}, "no tool"),
        (TOOL, check(call={"tool": "shop.tt", "equals": 1}), "no tool `shop.tt`"),
        (TOOL, check(calls={"excludes": ["shop.tt"]}), "matches no tool of the mock"),
        (TOOL, {"agent": {"tools": ["!shop.x*"]}}, "`shop.x*` matches no tool of the mock"),
        (TOOL, {"plan": [GOOD], "agent": {"tools": ["!shop.t"]}}, "hidden from the agent"),
        (TOOL, {"plan": [{"call": "shop.t"}]}, "needs the argument `id`"),
        (TOOL, {"plan": [GOOD | {"args": {"id": 17}}]}, "(put it in quotes)"),
        (TOOL, {"plan": [GOOD | {"args": {"idd": "1"}}]}, "did you mean `id`?"),
        (TOOL, check(calls={"includes": [{"tool": "shop.t", "args": {"id": 1}}]}), "cannot take 1"),
        (TOOL, check(calls={"excludes": [{"tool": "shop.t", "args": {"x": 1}}]}), "no argument"),
        (TOOL | {"returns": "{{ args.idd }}"}, {}, "no argument `idd` (did you mean `id`?)"),
        (TOOL | {"when": "{{ args['x'] }}"}, {}, "no argument `x`"),
        ({"returns": "{{ nope }}"}, {}, "`nope` is not defined"),
        ({"returns": "{{ data }}"}, {"vars": {"data": 1}}, "rename the var"),
        ({"returns": "{{ secrets.A }}"}, {"secrets": ["A"]}, "cannot use `secrets`"),
        (TOOL | {"returns": "{{ args.id.format(data) }}"}, {}, "a format must be written"),
        (TOOL | {"returns": "{{ args.id | format(1) }}"}, {}, "a format must be written"),
        ({"returns": "{{ data.log | lenght }}"}, {}, "no filter `lenght` (did you mean `length`?)"),
        ({"returns": "{{ data.log | map('lowr') if data }}"}, {}, "no filter `lowr`"),
        ({"returns": "{{ data.log | selectattr('a', 'search', 1) }}"}, {}, "no test `search`"),
        ({"returns": "{% if data is big %}{% endif %}"}, {}, "no test `big`"),
        ({"returns": "{{ data.ordrs }}"}, {}, "(did you mean `orders`?)"),
        ({"append": [{"path": ["orders"], "value": 1}]}, {}, "does not lead to a list"),
        ({"remove": [{"path": ["orders.17"]}]}, {}, "one entry for each key"),
        ({"schema": {"q": {"type": "string"}}}, {}, "arguments go under `properties`"),
        ({"args": {"id": {"type": "string"}}}, {}, "use `schema`"),
        ({}, {"mock": {"data": {"from": "a.json"}}}, "write `from: a.json`"),
        ({}, {"plan": [{"call": "shop__t"}]}, "write `shop.t`"),
        ({}, {"agent": {"tools": ["!t"]}}, "write `shop.t`"),
        ({"when": "args.id"}, {}, "one expression"),
        ({"when": "a {{ data }}"}, {}, "one expression"),
        ({"rules": [{}, {"returns": 1}]}, {}, "never reached"),
        ({"rules": [{"when": "{{ data }}"}] * 2}, {}, "has the same `when`"),
        ({"rules": [{}], "returns": 1}, {}, "cannot stand beside `rules`"),
        ({"error": "No.", "returns": 1}, {}, "both `error` and `returns`"),
        (TOOL | ANY, {}, "both `args` and `schema`"),
        ({"args": {"id": "str"}}, {"plan": [GOOD]}, "string"),
        ({"schema": {"type": "objet"}}, {"plan": [GOOD]}, "invalid JSON Schema"),
        ({"schema": {"type": "string"}}, {}, "are an object"),
        ({"schema": {"properties": {"a": {"pattern": "("}}}}, {}, "invalid JSON Schema"),
        ({"schema": {"properties": {"a": {"$ref": "#/x"}}}}, {}, "`#/x` is not in this schema"),
        ({}, {"state": {"shop": {"read": "a"}}}, "a state is named `shop` too"),
        ({}, {"servers": {"shop": {"url": "https://a.test"}}}, "a server is named"),
        ({}, {"sandboxes": {"a": {"services": {"shop": {"run": "a"}}}}}, "a service is named"),
        ({}, {"mocks": {"files": {"tools": {"t": {}}}}}, "`files` is reserved"),
        ({}, {"mock": {"data": "shop.json"}}, "a file goes under `from`"),
        ({}, {"mock": {"from": "none.json"}}, "cannot use `none.json`"),
        ({}, {"mock": {"from": "."}}, "is a folder"),
        (
            {},
            {"mock": {"data": ["{{ s.text }}"]}, "seed": [{"call": "shop.t", "save": "s"}]},
            "needs `s`, which is not saved yet",
        ),
    ],
)
def test_loading_refuses_a_mistake_and_names_its_line(loaded, tool, rest, words):
    with pytest.raises(SpecError) as caught:
        loaded(tool, **rest)
    (problem,) = caught.value.problems
    assert words in str(problem) and problem.at.line > 1


def test_loading_takes_calls_that_are_meant_to_fail_or_depend_on_the_trial(loaded):
    plan = [{"call": "shop.t", "args": {"id": 17}, "may_fail": True}]
    seed = [{"call": "shop.t", "args": {"id": "{{ v }}"}}]
    forbidden = check(calls={"excludes": [{"tool": "shop.t", "args": {"id": 17}}]})
    hidden = {"tools": ["!shop.t"]}
    task = loaded(TOOL, plan=plan, seed=seed, vars={"v": "1"}, agent=hidden, **forbidden)
    assert task.warnings == ()


NEW_ORDER = {"set": [{"path": ["orders", "{{ args.k }}"], "value": {"tax": "{{ args.tax }}"}}]}


@pytest.mark.parametrize(
    "tool",
    [
        {"returns": "{{ data.orders[args.k].totl }}"},
        {"when": "{{ args.k in data.orders['17']['totl'] }}"},
        {"returns": "{{ data.orders.values() | selectattr('totl', 'eq', 1) | list }}"},
        {"returns": "{{ data.orders.values() | select | map(attribute='totl') | list }}"},
        {"returns": "{{ (data.orders.values() | first).totl }}"},
        {"returns": "{% for it in data.orders.values() %}{{ it.totl }}{% endfor %}"},
        {"returns": "{% for id, it in data.orders.items() %}{{ it.totl }}{% endfor %}"},
        {"returns": "{% set it = data.orders[args.k] %}{{ it.totl }}"},
        {"returns": "{{ args.n | default(data.orders[args.k].totl) }}"},
        {"set": [{"path": ["orders", "{{ args.k }}", "totl", "net"], "value": 1}]},
        {"remove": [{"path": ["orders", "{{ args.k }}", "totl"]}]},
        NEW_ORDER | {"returns": "{{ data.orders[args.k].totl }}"},
    ],
)
def test_a_key_that_can_never_exist_is_refused(loaded, tool):
    with pytest.raises(SpecError) as caught:
        loaded(ANY | tool)
    (problem,) = caught.value.problems
    assert problem.message.endswith("never has the key `totl`") and "totl" in problem.at.text
    assert problem.hint == "did you mean `total`?"


@pytest.mark.parametrize(
    "tool",
    [
        {"returns": "{{ data.orders[args.k].tax | default(0) }}"},
        {"when": "{{ data.tax is defined }}", "returns": "{{ data.tax.rate }}"},
        {"when": "{{ data.tax is mapping }}"},
        {"when": "{{ 'tax' in data }}", "remove": [{"path": ["tax"]}]},
        {"rules": [{"when": "{{ not data.get('tax') }}"}, {"returns": "{{ data.tax }}"}]},
        {"returns": "{{ data.orders.values() | selectattr('tax', 'defined') | list }}"},
        {"returns": "{{ data.orders.values() | map(attribute='tax', default=0) | list }}"},
        {"returns": "{{ data.orders.values() | sort(attribute='total,note') }}"},
        {"returns": "{% set it = data.tax %}{{ it | default(0) }}"},
        {"returns": "{% set it = data %}{% for it in args.k %}{{ it.tax }}{% endfor %}"},
        {"returns": "{% for data in args.k %}{{ data.tax }}{% endfor %}"},
        {"returns": "{{ data.orders[data.orders.keys() | first].total }}"},
        NEW_ORDER | {"returns": "{{ data.orders.new.tax.rate }}"},
        {
            "set": [{"path": ["orders", 17, "{{ args.k }}"], "value": 1}],
            "when": "{{ data.orders['17'].a }}",
        },
        {"append": [{"path": ["log"], "value": "{{ args }}"}], "returns": "{{ data.log[-1].a }}"},
        {"set": [{"path": ["owner"], "value": []}], "append": [{"path": ["owner"], "value": 1}]},
        {"set": [{"path": ["owner.txt"], "value": 1}]},
    ],
)
def test_a_key_that_may_exist_or_is_guarded_is_accepted(loaded, tool):
    assert loaded(ANY | tool).warnings == ()


def test_a_var_may_bring_any_key(loaded):
    tool = {"returns": "{{ data.a.b }}"}
    assert not loaded(tool, mock={"data": {"a": "{{ v }}"}}, vars={"v": {"b": 1}}).warnings


def test_what_could_be_right_gets_a_warning(loaded, tmp_path):
    (tmp_path / "a.json").write_text('{"orders": {}}')
    tool = {
        "schema": {"properties": {"k": {}}, "requird": ["k"]},
        "set": [{"path": ["orders.{{ args.k }}.total"], "value": 1}],
    }
    assert {it.message for it in loaded(tool).warnings} == {
        "`requird` is not a keyword of JSON Schema",
        "`orders.{{ args.k }}.total` is one key",
    }
    cases = [{"v": "a"}, {"v": "a", "id": "b"}]
    task = loaded({"returns": "{{ data.tax }}"}, mock={"from": "{{ v }}.json"}, cases=cases)
    assert "never has the key `tax`" in task.warnings[0].message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '\ufeff{\r\n"city": "Zürich"}'.encode()),
        ("a.json", '{"city": "Zürich"}'.encode("utf-16")),
        ("a.YML", "city: Zürich".encode()),
    ],
)
def test_a_file_as_editors_save_it(play, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert play({}, mock={"from": name})[1] == {"city": "Zürich"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{\n"a": 1,\n}', "a.json:[23]:.*invalid JSON"),
        (b"", "invalid JSON"),
        (b"17", "a mapping or a list"),
        (b"[NaN]", "not a finite number"),
        (b"[" * 200 + b"]" * 200, "nested deeper"),
        ('["Zürich"]'.encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(loaded, tmp_path, content, words):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(SpecError, match=words):
        loaded(mock={"from": "a.json"})


def test_extends_merges_mocks_tools_and_data(loaded, tmp_path):
    answer = {"args": {"a": "string", "b": "string"}, "returns": {"a": 1}}
    tools = {"gone": {}, "t": answer, "fails": answer, "ruled": answer, "plain": {"rules": [{}]}}
    base = {
        "shop": {"data": {"orders": {"1": "a"}, "log": [1], "owner": "a"}, "tools": tools},
        "filed": {"data": {"a": 1}, "tools": {"t": {}}},
        "gone": {"tools": {"t": {}}},
    }
    (tmp_path / "base").mkdir()
    (tmp_path / "base/base.yaml").write_text(json.dumps({"mocks": base}))
    (tmp_path / "a.json").write_text("[]")
    edits = {
        "gone": None,
        "t": {"args": {"b": None}, "returns": {"b": None}},
        "fails": {"error": "No.", "schema": {}},
        "ruled": {"rules": [{"returns": 2}]},
        "plain": {"returns": 3},
    }
    own = {
        "shop": {"data": {"orders": {"2": "b"}, "log": [2], "owner": None}, "tools": edits},
        "filed": {"from": "a.json"},
        "gone": None,
    }
    task = loaded(mocks=own, extends="base/base.yaml")
    shop = task.mocks["shop"]
    assert list(task.mocks) == list(task.state) == ["shop", "filed"]
    assert shop.data == {"orders": {"1": "a", "2": "b"}, "log": [2], "owner": None}
    answers = {name: it.rules[0].error or it.rules[0].returns for name, it in shop.tools.items()}
    assert answers == {"t": {"b": None}, "fails": "No.", "ruled": 2, "plain": 3}
    assert (shop.tools["t"].args, shop.tools["fails"].args) == ({"a": "string"}, {})
    assert task.mocks["filed"].source and not task.mocks["filed"].data

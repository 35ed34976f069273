"""`where` and `outcome` in a `calls` check, and what the tools' schemas say about an entry."""

import anyio
import pytest
from checking import effect_of, evidence, load_spec, load_test, mean_the_same, refusal

from vercel_eval.errors import Fault
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.transcript import Call, Transcript

ADDRESS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["zip"]}
PAY = {
    "type": "object",
    "required": ["id"],
    "$defs": {"address": ADDRESS},
    "properties": {
        "id": {"type": "string", "pattern": "^[0-9]+$"},
        "amount": {"type": "integer", "minimum": 1, "maximum": 500},
        "mode": {"enum": ["card", "cash"]},
        "final": {"type": "boolean", "default": True},
        "tags": {"type": "array", "items": {"enum": ["gift", "rush"]}},
        "address": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "null"}]},
        "note": {},
    },
}
TOOLS = KnownTools(
    schemas={
        "shop.pay": PAY,
        "shop.list": {"type": "object", "properties": {}},
        "open.any": {"type": "object"},
        "open.more": {"properties": {}, "additionalProperties": {"type": "string"}},
        "open.malformed": {"properties": {"a": {"type": "STRING", "anyOf": 5}}},
        "open.endless": {"properties": {"a": {"$ref": "#/properties/a"}}},
        "late.log_in": {"type": "object", "properties": {}},
        "agent.Bash": {"type": "object", "properties": {"command": {"type": "string"}}},
    },
    fixed_services=["shop"],
)
SERVERS = {name: {"url": f"https://{name}.example/mcp"} for name in ("shop", "open", "late")}


def passes(options, *calls):
    check = load_spec(f"calls: {{{options}}}", servers=SERVERS).checks[0]
    transcript = Transcript("command")
    for call in calls:
        transcript.add_call(call)
    return anyio.run(check.test.apply, check, evidence(transcript, tools=TOOLS)).passed


def pay(**args):
    return Call("shop.pay", {"id": "17", **args}, ok=True)


def command(text, ok=True):
    return Call("terminal.run", {"command": text}, ok=ok)


@pytest.mark.parametrize(
    ("entry", "call", "is_included", "is_excluded"),
    [
        ("where: {amount: {min: 100}}", pay(amount=100), True, True),
        ("where: {amount: {min: 100}}", pay(amount=99), False, False),
        ("where: {amount: {min: 100}}", pay(), False, False),
        ("where: {amount: {equals: null}}", pay(), True, True),
        ("where: {amount: {min: '{{ two }}'}, id: {equals: '18'}}", pay(amount=2), False, False),
        ("where: {amount: {min: 1}}, args: {id: '18'}", pay(amount=2), False, False),
        ("where: {mode: {equals: CASH, ignore_case: true}}", pay(mode="cash"), True, True),
        ("where: {tags: {contains: gift}}", pay(tags=["rush", "gift"]), True, True),
        ("where: {address: {contains: {city: Rome}}}", pay(address={"city": "Rome"}), True, True),
        # What is forbidden is so in either spelling.
        ("where: {id: {equals: '17'}}", pay(id=17), False, True),
        ("where: {id: {contains: '7'}}", pay(id=17), False, True),
        ("where: {note: {equals: {n: 1}}}", pay(note={"n": "1"}), False, True),
        ("where: {note: {equals: {n: 1}}}", pay(note={"n": "1", "m": 2}), False, False),
        ("where: {note: {contains: {n: 1}}}", pay(note={"n": "1"}), False, True),
        # An argument that is left out has its default.
        ("args: {final: true}", pay(), True, True),
        ("args: {final: true}", pay(final=False), False, False),
        ("where: {final: {equals: true}}", pay(), True, True),
    ],
)
def test_which_calls_fit(entry, call, is_included, is_excluded):
    assert passes(f"includes: [{{tool: shop.pay, {entry}}}]", call) is is_included
    assert passes(f"excludes: [{{tool: shop.pay, {entry}}}]", call) is not is_excluded


@pytest.mark.parametrize("matcher", ["contains: evil", r"matches: '\bevil\b'"])
@pytest.mark.parametrize(
    "call", [command("echo evil"), command("evil", ok=False), command("evil [… 5 bytes cut …]")]
)
def test_a_command_with_a_forbidden_word(matcher, call):
    guard = f"excludes: [{{tool: terminal.run, where: {{command: {{{matcher}}}}}}}]"
    assert passes(guard, command("echo good")) and not passes(guard, command("ls"), call)


def test_the_built_in_tools_have_their_defaults():
    assert not passes("excludes: [{tool: terminal.run, args: {background: false}}]", command("ls"))


@pytest.mark.parametrize("outcome", ["ok", "failed", "any"])
@pytest.mark.parametrize("ok", [True, False])
def test_outcome_selects_calls_by_whether_they_succeeded(outcome, ok):
    fits = outcome in ("any", "ok" if ok else "failed")
    entry = f"[{{tool: terminal.run, outcome: {outcome}}}]"
    assert passes(f"includes: {entry}", command("ls", ok)) is fits
    assert passes(f"excludes: {entry}", command("ls", ok)) is not fits


@pytest.mark.parametrize("key", ["includes", "excludes"])
@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("terminal.run, args: {command: {contains: evil}}", "under `where`"),
        ("terminal.run, args: {cmd: evil}", "has no argument `cmd`"),
        ("'files.*', where: {pth: {contains: a}}", "no tool of `files.*` fits"),
        ("agent.Bash, where: {comand: {contains: a}}", "did you mean `command`?"),
        ("shop.pya", "there is no tool `shop.pya`"),
        ("shop.list, args: {a: 1}", "it takes none"),
        ("shop.pay, args: {mode: cheque}", 'rules out "cheque"'),
        ("shop.pay, args: {id: x17}", "rules out"),
        ("shop.pay, args: {amount: 501}", "rules out 501"),
        ("shop.pay, args: {amount: 1.5}", "rules out 1.5"),
        ("shop.pay, args: {tags: gift}", "rules out"),
        ("shop.pay, args: {tags: [gfit]}", "`tags[0]`"),
        ("shop.pay, args: {address: {town: Rome}}", "no `town` in `address`"),
        ("shop.pay, args: {address: {city: [Rome]}}", "`address.city`"),
        ("open.more, args: {a: [1]}", "rules out"),
        ("shop.pay, where: {amount: {contains: 1}}", "can never hold"),
        ("shop.pay, where: {amount: {min: 501}}", "can never hold"),
        ("shop.pay, where: {amount: {min: 9, max: 8}}", "can never hold"),
        ("shop.pay, where: {amount: {equals: much}}", "can never hold"),
        ("shop.pay, where: {amount: {schema: {type: array}}}", "can never hold"),
        ("shop.pay, where: {final: {min: 1}}", "can never hold"),
        ("shop.pay, where: {mode: {contains: CA}}", "can never hold"),
        ("shop.pay, where: {tags: {contains: gif}}", "can never hold"),
        ("shop.pay, where: {tags: {max: 3}}", "can never hold"),
        ("shop.pay, where: {address: {contains: Rome}}", "can never hold"),
        ("shop.pay, where: {address: {contains: {town: Rome}}}", "can never hold"),
    ],
)
def test_an_entry_that_no_call_can_fit_is_an_error(key, entry, words):
    with pytest.raises(Fault) as caught:
        passes(f"{key}: [{{tool: {entry}}}]")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "entry",
    [
        "'shop.*', args: {amount: 500}",
        "'shop.delete_*', args: {a: 1}",
        "shop.list_resources",
        "shop.pay, args: {address: {city: Rome}, tags: [gift], note: {a: 1}}",
        "shop.pay, args: {address: null}",
        "shop.pay, where: {id: {min: 10}, mode: {matches: ^ca}, address: {contains: city}}",
        "shop.pay, where: {id: {equals: 17}, amount: {equals: 0.9, tolerance: 0.1}}",
        "open.any, args: {a: 1}",
        "open.more, args: {a: b}",
        "open.malformed, args: {b: 1}",
        "open.endless, args: {a: 1}",
        "open.later, args: {a: 1}",
        "agent.Other, args: {a: 1}",
    ],
)
def test_an_entry_that_a_call_may_fit_is_applied(entry):
    assert passes(f"excludes: [{{tool: {entry}}}]") and not passes(f"includes: [{{tool: {entry}}}]")


@pytest.mark.parametrize(("tools", "gone"), [("late.*", "late.order"), ("agent.*", "agent.Order")])
def test_a_tool_that_is_not_always_listed_turns_no_failure_into_an_error(tools, gone):
    entry = f"[{{tool: '{tools}', args: {{item: 7}}}}]"
    call = Call(gone, {"item": 7}, ok=True)
    assert passes(f"includes: {entry}", call) and not passes(f"includes: {entry}")
    assert not passes(f"excludes: {entry}", call)
    with pytest.raises(Fault, match="has no argument `item`"):
        passes(f"excludes: {entry}")


def test_only_a_guard_takes_another_spelling_than_the_schemas_or_refuses_possible_matchers():
    assert passes("excludes: [{tool: shop.pay, args: {id: 17}}]")
    with pytest.raises(Fault, match="rules out 17"):
        passes("includes: [{tool: shop.pay, args: {id: 17}}]")
    assert not passes("includes: [{tool: open.any, args: {a: {min: 1}}}]")
    with pytest.raises(Fault, match="under `where`"):
        passes("excludes: [{tool: open.any, args: {a: {min: 1}}}]")


@pytest.mark.parametrize("key", ["includes", "excludes"])
def test_a_programs_tool_that_does_not_give_the_argument_decides_nothing(key):
    def own(ok=True, **args):
        return Call("terminal.run", args, through_gateway=False, ok=ok, own_name="sh")

    options = f"{key}: [{{tool: terminal.run, where: {{command: {{contains: evil}}}}}}]"
    with pytest.raises(Fault, match="but gives no `command`"):
        passes(options, own(line="evil"))
    assert passes(options, own(line="ls"), own(command="evil")) is (key == "includes")
    assert passes(options, own(ok=False)) is (key == "excludes")


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("where: {command: evil}", "mapping"),
        ("where: {command: {}}", "has no matcher"),
        ("where: {command: {contain: evil}}", "`contain`"),
        ("where: {command: {matches: '('}}", "invalid regular expression"),
        ("where: {command: {contains: '{{ nope }}'}}", "`nope`"),
        ("outcome: good", "`outcome`"),
    ],
)
def test_a_wrong_entry_is_refused(entry, words):
    assert words in refusal("calls", f"excludes: [{{tool: terminal.run, {entry}}}]")


def test_an_entry_without_the_new_keys_is_stored_as_it_was():
    test = load_test("calls", "includes: [{tool: files.read, outcome: ok}]")
    assert test.includes == [{"tool": "files.read", "args": {}}]


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("files.read, where: {path: {contains: a}}", "files.read"),
        (
            "files.read, where: {path: {contains: [a, b]}}",
            "files.read, where: {path: {contains: a}}",
        ),
        ("files.read, where: {line: {min: 2, max: 3}}", "files.read, where: {line: {min: 1}}"),
        (
            "files.read, where: {path: {equals: a}}",
            "files.read, where: {path: {equals: a, ignore_case: true}}",
        ),
        ("files.read, outcome: ok", "files.read, outcome: any"),
        ("files.read, outcome: failed", "files.read, outcome: any"),
        ("files.read, args: {path: a}", "files.read"),
        ("files.read", "'files.*'"),
    ],
)
def test_an_entry_that_fits_more_calls_demands_less_and_forbids_more(narrow, wide):
    for key, widening in (("includes", "weakened"), ("excludes", "tightened")):
        one, other = (f"{key}: [{{tool: {each}}}]" for each in (narrow, wide))
        assert effect_of("calls", one, other, key) == widening
        assert effect_of("calls", other, one, key) == ({"weakened", "tightened"} - {widening}).pop()


@pytest.mark.parametrize("key", ["includes", "excludes"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("where: {path: {contains: a}}", "where: {path: {contains: b}}"),
        ("where: {path: {matches: a}}", "where: {path: {matches: ab}}"),
        ("where: {line: {min: 1, max: 2}}", "where: {line: {min: 2, max: 3}}"),
        ("outcome: ok", "outcome: failed"),
    ],
)
def test_an_edit_without_a_direction(key, old, new):
    one, other = (f"{key}: [{{tool: files.read, {each}}}]" for each in (old, new))
    assert effect_of("calls", one, other, key) == "unproven"


def test_spellings_that_mean_the_same():
    assert mean_the_same(
        "calls", "excludes: [{tool: files.read, outcome: any}]", "excludes: [files.read]"
    )
    one, other = (
        f"excludes: [{{tool: files.read, where: {{path: {{contains: {items}}}}}}}]"
        for items in ("[a, b]", "[b, a]")
    )
    assert effect_of("calls", one, other, "excludes") is None

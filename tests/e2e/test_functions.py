"""Services whose tools are the functions of a Python file."""

import json
import re
import subprocess
import sys
from textwrap import dedent

import pytest

from command_agents import PLAIN, python, with_agent
from harness import ROOT, grader, need, spec
from providers import KEY, Providers, Say
from targets import on
from trajectories import calls_of

COUNTER = '''
total = 0

def add(amount: int = 1):
    """Add to the total."""
    global total
    total += amount
    return total

def clear():
    global total
    total = 0
'''
IS_TWO = {"name": "two", "state": {"of": "total", "equals": 2}}
TOTAL = {"total": {"call": "shop.add", "args": {"amount": 0}}}


def shop(cli, source, **service):
    """`sandboxes` in which `source` is the service `shop`."""
    cli.write("shop.py", dedent(source).lstrip("\n"))
    return {"main": {"services": {"shop": {"functions": "shop.py", **service}}}}


def call(tool, timeout=None, **args):
    step = {"call": f"shop.{tool}", "args": args, "may_fail": True, "literal": True}
    return step | ({"timeout": timeout} if timeout else {})


def results(ran):
    """The text of each call, with ! before that of a failed one."""
    calls = calls_of(ran.trial_file("trajectory.json"))
    return [text if made["extra"]["ok"] else f"!{text}" for made, text in calls]


def log(ran):
    return (ran.dir / ran.trial["dir"] / "logs/service.main.shop.log").read_text()


def test_the_example_in_the_manual_passes_without_importing_mcp(cli):
    page = (ROOT / "docs/functions.md").read_text()
    cli.write("shop.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    content = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    without_mcp = "import sys; sys.modules['mcp'] = None"
    ran = cli.run(content, "--agent=plan", "--agent=nop", cold=True, setup=without_mcp)
    assert [each["status"] for each in ran.result["trials"]] == ["pass", "fail"], ran.text


@on("bubblewrap", "unisolated", "docker", "vercel")
def test_a_file_and_a_package_serve_tools_and_stay_out_of_the_agents_work(anywhere):
    sandboxes = shop(anywhere, COUNTER)
    sandboxes["main"]["services"]["prices"] = {
        "functions": "prices",
        "env": {"UNIT": "{{ unit }}"},
        "after": ["seed"],
    }
    anywhere.write("prices/list.txt", "12")
    anywhere.write("prices/units.py", "import os\nUNIT = os.environ['UNIT'] + open('mark').read()")
    package = """
        from pathlib import Path
        def price():
            from . import units
            return Path(__file__).with_name("list.txt").read_text() + units.UNIT
    """
    anywhere.write("prices/__init__.py", dedent(package))
    content = spec(
        sandboxes=sandboxes,
        vars={"unit": " EUR"},
        seed=[{"write": "mark", "text": "!"}, {"write": "inspect.py", "text": "1 / 0"}],
        state=TOTAL,
        plan=[call("add"), call("add"), {"call": "prices.price"}],
        checks=[IS_TWO, grader('test "$(ls -A | xargs)" = "inspect.py mark"')],
    )
    assert results(anywhere.run(content).passed()) == ["1", "2", "12 EUR!"]


SIGNATURES = '''
from __future__ import annotations
import functools, sys
from os.path import join
from typing import Any, Dict, List, Literal, Optional, TypedDict

class Line(TypedDict):
    item: str
    count: int

def _helper(anything: set): ...

def order(lines: list[Line], note: str | None, speed: Literal["slow", "fast"] = "slow", *,
          tags: Dict[str, List[float]] = {}, gift: bool = None, extra=object()):
    """Order things.

    At once.
    """
    return lines

@functools.lru_cache(None)
async def version(rest: Optional[Any] = None):
    return "%d.%d" % sys.version_info[:2]
'''
LINE = {
    "type": "object",
    "properties": {"item": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["item", "count"],
    "additionalProperties": False,
}
ORDER = {
    "type": "object",
    "properties": {
        "lines": {"type": "array", "items": LINE},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "speed": {"type": "string", "enum": ["slow", "fast"], "default": "slow"},
        "tags": {
            "type": "object",
            "additionalProperties": {"type": "array", "items": {"type": "number"}},
            "default": {},
        },
        "gift": {"anyOf": [{"type": "boolean"}, {"type": "null"}], "default": None},
        "extra": {},
    },
    "required": ["lines", "note"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("which", ["python-oldest", "python-newest"])
def test_a_program_sees_the_same_schemas_on_any_python(cli, which):
    folder = ROOT / ".tools" / which / "bin"
    need(folder.exists(), f"{which}, as .ci/run installs it")
    sandboxes = shop(cli, SIGNATURES, env={"PATH": f"{folder}:/usr/bin:/bin"})
    program = "call('shop__version'); print(json.dumps(ask('tools/list')['tools']))"
    content = with_agent(python(PLAIN + program), sandboxes=sandboxes)
    ran = cli.run(content, "--isolation=none", "--allow-unisolated").passed()
    order, version = json.loads(ran.trial_file("trajectory.json")["steps"][-1]["message"])
    assert order["inputSchema"] == ORDER and order["description"] == "Order things.\n\nAt once."
    assert version["name"] == "shop__version"
    expected = subprocess.check_output([folder / "python3", "-V"], text=True)
    assert expected.startswith(f"Python {results(ran)[0]}.")


def test_arguments_that_do_not_fit_never_reach_the_function(cli):
    tea = {"item": "thé", "count": 2.0}
    plan = [
        call("order", lines=[tea], note=None, tags={"a": [1, 1.5]}, extra=[None]),
        call("order", lines=[]),
        call("order", lines=[], note="", color="red"),
        call("order", lines=[tea | {"count": True}], note=""),
        call("order", lines=[tea | {"count": 2.5}], note=""),
        call("order", lines=[], note=5),
        call("order", lines=[], note="", speed="warp"),
        call("order", lines=[], note=["a secret"] * 10),
        call("order", lines=[], note="", tags={"a": ["1"]}),
    ]
    assert results(cli.run(spec(sandboxes=shop(cli, SIGNATURES), plan=plan)).passed()) == [
        '[{"item": "thé", "count": 2}]',
        '!bad arguments at $: "note" is missing',
        '!bad arguments at $: "color" is unknown; the names are: lines, note, speed, tags, gift, '
        "extra",
        "!bad arguments at $.lines[0].count: expected integer, not true",
        "!bad arguments at $.lines[0].count: expected integer, not 2.5",
        "!bad arguments at $.note: expected string or null, not 5",
        '!bad arguments at $.speed: expected "slow" or "fast", not "warp"',
        "!bad arguments at $.note: expected string or null, not (120 characters)",
        '!bad arguments at $.tags.a[0]: expected number, not "1"',
    ]


def test_listed_tools_keep_their_schemas_and_get_their_arguments_unchecked(cli):
    source = """
        def unlisted(): ...
        def plain(n: int): return n
        SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 3}}}
        TOOLS = [{"name": "echo", "description": "Echo.", "parameters": SCHEMA, "function": dict}, plain]
    """
    plan = [call("echo", n="1"), call("plain", n="1"), call("unlisted")]
    content = spec(sandboxes=shop(cli, source), plan=plan)
    echoed, checked, unlisted = results(cli.run(content).passed())
    assert echoed == '{"n": "1"}' and checked.startswith("!bad arguments")
    assert unlisted.startswith("!there is no tool")
    shown = cli("tools", "spec.yaml").passed().stdout
    assert "shop.echo\n  Echo.\n  - n (integer" in shown and "2 tools" in shown


def test_the_service_outlives_whatever_a_function_does(cli):
    source = """
        import asyncio, os, subprocess, sys, time
        print("result 0")
        def prints():
            print("result 1\\nx")
            subprocess.run("echo from a child; cat", shell=True)
            return sys.stdin.read()
        def raises(text: str): raise LookupError(text)
        def exits(): sys.exit(3)
        def forks():
            child = os.fork()
            return os.waitpid(child, 0)[1] if child else "the child answered"
        def hangs():
            try:
                time.sleep(600)
            except BaseException:
                time.sleep(600)
        async def waits(seconds: float):
            await asyncio.sleep(seconds)
            return seconds
        def odd(): return "a\\udc80\\n"
        def nothing(): pass
    """
    plan = [
        call("prints"),
        call("raises", text="No."),
        call("raises", text=""),
        call("exits"),
        call("forks"),
        call("hangs", timeout=0.2),
        call("odd"),
        call("waits", seconds=600, timeout=0.2),
        call("waits", seconds=0),
        call("nothing"),
    ]
    ran = cli.run(spec(sandboxes=shop(cli, source), plan=plan)).passed()
    assert results(ran) == [
        "",
        "!No.",
        "!LookupError",
        "!exited with 3",
        "0",
        "!`shop.hangs` timed out after 0.2s",
        "a\\udc80\n",
        "!`shop.waits` timed out after 0.2s",
        "0",
        "null",
    ]
    assert "from a child" in log(ran)
    assert 'File "shop.py", line 7, in raises\n    def raises(' in log(ran)


@pytest.mark.parametrize(
    ("body", "adds", "status", "message"),
    [
        ("return {1}", 2, "error", "`shop.act` returned a value that is not JSON"),
        ("global total; total *= 1e308; return total", 2, "fail", "state `total` cannot be read"),
        ("return 10**5000", 0, "fail", "two"),
        ("return 'x' * 2**24 + 'x'", 0, "error", "`shop.act` is past the limit of 16 MiB"),
        ("return 'x' * 2**24 + 'x'", 2, "pass", ""),
        ("raise OSError('no')", 0, "fail", "two"),
        ("import os; os._exit(7)", 2, "fail", "exited with 7"),
    ],
    ids=["a set", "overflow", "digits", "huge", "huge but passes", "exception", "death"],
)
def test_blame_for_a_models_call(cli, body, adds, status, message):
    sandboxes = shop(cli, f"{COUNTER}\ndef act(): {body}")
    content = spec(sandboxes=sandboxes, state=TOTAL, checks=[IS_TWO])
    calls = [("shop__add", {"amount": adds}), ("shop__act", {})]
    with Providers(cli) as providers:
        url = providers.script("OPENAI", *(Say(calls=[each]) for each in calls), "Done.")
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url}
        ran = cli.run(content, "--agent=model:openai:gpt-4o", env=env)
    assert ran.trial["status"] == status and message in ran.text


def test_a_value_that_is_not_json_is_an_error_for_a_program_too(cli):
    sandboxes = shop(cli, "def act(): return {1}")
    ran = cli.run(with_agent(python(PLAIN + "call('shop__act')"), sandboxes=sandboxes))
    assert ran.trial["status"] == "error" and "not JSON" in ran.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "x = 1\nimport helpers",
            "shop.py:2: ModuleNotFoundError: No module named 'helpers'. Only",
        ),
        ("import json\n\njson.loads('')", "shop.py:3: JSONDecodeError"),
        ("import sys\nsys.exit(0)", "shop.py:2: SystemExit"),
        (
            "x = 1\ndef f(a: set): ...",
            "shop.py:2: cannot describe the parameter `a` of `f`: set is",
        ),
        ("def f(**more): ...", "shop.py:1: cannot describe the parameter `more`"),
        ("def f(a: 'Gone'): ...", "`Gone` cannot be evaluated"),
        ("from json import dumps", "shop.py: it has no tools"),
        ("TOOLS = [{'name': 'a', 'schema': {}}]", "`TOOLS[0]` has the unknown key `schema`"),
        ("TOOLS = [{'name': 'a', 'function': dict}] * 2", "two tools named `a`"),
    ],
)
def test_a_file_that_cannot_be_served_is_an_error_in_deploy(cli, source, message):
    ran = cli.run(spec(sandboxes=shop(cli, source)))
    assert ran.outcome[1:] == ("error", "deploy")
    assert message in ran.trial["failure"]["message"]


def test_an_import_that_hangs_meets_the_services_timeout(cli):
    ran = cli.run(spec(sandboxes=shop(cli, "import time; time.sleep(600)", timeout=0.5)))
    assert "the import of shop.py did not finish" in ran.trial["failure"]["message"]


def test_validate_finds_mistakes_without_running_the_file(cli):
    sandboxes = shop(cli, "open('ran', 'w')\nreturn")
    cli.write("folder/shop.py", "")
    sandboxes["main"]["services"] |= {
        "both": {"run": "true", "functions": "folder/shop.py"},
        "neither": {},
        "spoken": {"functions": "folder/shop.py", "mcp": "stdio"},
        "missing": {"functions": "gone.py"},
        "folder": {"functions": "folder"},
    }
    refused = cli("validate", cli.write("spec.yaml", spec(sandboxes=sandboxes)))
    assert refused.code == 2 and not (cli.work / "ran").exists()
    for message in (
        "shop.py:2: 'return' outside function",
        "cannot have both `run` and `functions`",
        "needs one of: run, functions",
        "remove `mcp`",
        "cannot use `gone.py`",
        "needs an `__init__.py`",
    ):
        assert message in refused.text


def test_syntax_is_only_a_warning_where_an_image_chooses_the_python(cli):
    sandboxes = shop(cli, "def f(:")
    sandboxes["main"]["image"] = "own"
    content = spec(sandboxes=sandboxes, images={"own": {"run": ["true"]}})
    warned = cli("validate", cli.write("spec.yaml", content)).passed()
    assert "shop.py:1" in warned.text and f"newer than 3.{sys.version_info.minor}" in warned.text


def test_functions_and_a_command_replace_each_other_under_extends(cli):
    def extending(base, service):
        return {"extends": base, "sandboxes": {"main": {"services": {"shop": service}}}}

    cli.write("a.yaml", spec(sandboxes=shop(cli, COUNTER), plan=[call("add")]))
    cli.write("b.yaml", extending("a.yaml", {"run": "./server", "mcp": "stdio"}) | {"name": "b"})
    cli("validate", "b.yaml").passed()
    ran = cli.run(extending("b.yaml", {"functions": "shop.py"}) | {"name": "c"})
    assert results(ran.passed()) == ["1"]


def test_a_sandbox_is_reused_only_with_the_same_file(cli):
    sandboxes = shop(cli, COUNTER, functions="{{ file }}")
    sandboxes["main"]["reset"] = [{"call": "shop.clear"}]
    cli.write("double.py", COUNTER.replace("+= amount", "+= 2 * amount"))
    cases = [
        {"id": id, "file": file, "plan": [call("add", amount=amount)]}
        for id, file, amount in [("a", "shop.py", 2), ("b", "shop.py", 2), ("c", "double.py", 1)]
    ]
    sandboxes["agent"] = {}
    content = spec(sandboxes=sandboxes, state=TOTAL, checks=[IS_TWO], cases=cases)
    trials = cli.run(content, "--jobs=1").passed().result["trials"]
    assert trials[1]["reuse"]["main"] == "reused"
    assert "configures it differently" in trials[2]["reuse"]["main"]


def test_an_edit_to_the_file_is_seen_by_diff_and_rules_out_a_replay(cli):
    content = spec(sandboxes=shop(cli, COUNTER), plan=[call("add", amount=2)])
    ran = cli.run(content).passed()
    cli.write("old/shop.py", COUNTER.lstrip())
    cli.write("old/spec.yaml", content)
    stricter = {"extends": "../spec.yaml", "state": TOTAL, "scoring": {"checks": [IS_TWO]}}
    cli.write("new/spec.yaml", stricter | {"name": "test"})
    assert "✓ two" in cli("regrade", ran.dir, "new/spec.yaml").passed().text

    cli.write("shop.py", COUNTER.replace("+=", "-="))
    edits = cli("diff", "old/spec.yaml", "spec.yaml").stdout
    assert "unproven" in edits and "services.shop.functions" in edits
    assert "sandbox `main`" in cli("regrade", ran.dir, "new/spec.yaml").text

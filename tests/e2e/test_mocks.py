"""`mocks`, through the commands. tests/unit/test_mock_language.py has their language."""

import json
import re

import pytest
import yaml

from command_agents import PLAIN, python
from harness import ROOT, spec
from providers import KEY, Providers, Say
from trajectories import calls_of

EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/mocks.md").read_text(), re.DOTALL)[1]
TRIED = [("get_order", "items"), ("refund", "17"), ("refund", "17"), ("get_order", "17")]
ANSWERS = [
    '"items" was not found',
    "Refunded.",
    "Only a paid order can be refunded.",
    '{"status": "refunded"}',
]


@pytest.fixture
def shop():
    return yaml.safe_load(EXAMPLE)


@pytest.fixture
def played_by(cli):
    """The `agent` of a kind that makes the calls in `TRIED`."""

    def played_by(kind):
        if kind == "plan":
            calls = [{"call": f"shop.{name}", "args": {"id": id}} for name, id in TRIED]
            return {"plan": [call | {"may_fail": True} for call in calls]}
        if kind == "model":
            replies = [Say(calls=[(f"shop__{name}", {"id": id})]) for name, id in TRIED]
            return {"model": providers.model("m", *replies, "Done.")}
        # The program goes on after any error, so only the runner can report a broken tool.
        calls = [f"try: call('shop__{n}', id={id!r})\nexcept Exception: pass\n" for n, id in TRIED]
        return {"command": {"run": python(PLAIN + "".join(calls))}}

    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield played_by


def answers(ran):
    return [text for _, text in calls_of(ran.trial_file("trajectory.json"))]


@pytest.mark.parametrize("kind", ["plan", "model", "command"])
def test_each_kind_of_agent_gets_the_same_answers(cli, shop, played_by, kind):
    ran = cli.run(shop | {"agent": played_by(kind)}).passed()
    assert answers(ran) == ANSWERS
    states = ran.trial_file("environment-state.json")
    assert [states[it]["shop"]["orders"]["17"]["status"] for it in ("seed", "grade")] == [
        "paid",
        "refunded",
    ]


@pytest.mark.parametrize("kind", ["plan", "model", "command"])
def test_a_broken_template_is_the_trials_error(cli, shop, played_by, kind):
    shop["mocks"]["shop"]["tools"]["get_order"]["returns"] = "{{ args.id + 1 }}"
    ran = cli.run(shop | {"agent": played_by(kind)})
    lines = (cli.work / "spec.yaml").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "args.id + 1" in text)
    assert ran.outcome[1:] == ("error", "run")
    assert f"spec.yaml:{line}:" in ran.text and "`shop.get_order` is broken" in ran.text


@pytest.mark.parametrize("start", ["", "{{ '' | lower }}"], ids=["event loop", "worker"])
def test_only_the_author_is_told_of_a_key_that_a_record_lacks(cli, shop, played_by, start):
    mock = shop["mocks"]["shop"]
    mock["data"]["orders"]["18"]["note"] = "late"
    mock["tools"]["get_order"]["returns"] = start + "{{ data.orders[args.id].note }}"
    ran = cli.run(shop | {"agent": played_by("plan"), "trials": 2}).passed()
    lines = (cli.work / "spec.yaml").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if ".note" in text)
    (notice,) = [it for it in ran.result["notices"] if "no key" in it]
    assert f"spec.yaml:{line}:" in notice and '"note"' in notice and notice in ran.text
    for path in ran.dir.rglob("trajectory.json"):
        assert (
            calls_of(json.loads(path.read_text()))[-1][1]
            == "a value that this call needs was not found"
        )


def test_the_example_passes_the_plan_and_no_cheat(cli, shop):
    cli("check", cli.write("spec.yaml", shop)).passed()
    del shop["verify"]
    ran = cli("check", cli.write("spec.yaml", shop))
    assert ran.code == 1 and "do it to every record, with shop.refund" in ran.stdout


def test_vars_saved_values_turns_and_the_runners_calls(anywhere):
    tools = {
        "add": {"args": {"text": "string"}, "append": [{"path": [0], "value": "{{ args.text }}"}]},
        "read": {"returns": "{{ data[0] | join('|') }} for {{ who }}"},
    }
    seen = "{{ injection }}|made|seeded|later for ann"
    content = spec(
        vars={"injection": "", "who": "ann"},
        cases=[{"injection": "{{ 7 * 7 }}"}],
        mocks={"mail": {"data": [["{{ injection }}", "{{ made.stdout }}"]], "tools": tools}},
        seed=[
            {"run": "printf made", "save": "made"},
            {"call": "mail.add", "args": {"text": "seeded"}},
            {"call": "mail.add", "args": {"text": "later"}, "before_turn": 2},
        ],
        teardown=[{"call": "mail.read"}],
        state={"inbox": {"call": "mail.read", "format": "text"}},
        agent={"tools": ["!mail.add"], "user": {"say": ["And now?"]}},
        plan=[{"respond": "A"}, {"call": "mail.read", "save": "r"}, {"respond": "{{ r.text }}"}],
        checks=[
            {"name": "answer", "response": {"equals": seen}},
            {"name": "state", "state": {"of": "inbox", "equals": seen}},
            {"name": "call", "call": {"tool": "mail.read", "equals": seen}},
        ],
        metrics=[{"name": "late", "state": {"of": "mail", "path": "$[0][3]", "equals": "later"}}],
    )
    ran = anywhere.run(content).passed()
    assert "{{ 7 * 7 }}|made|seeded|later for ann" in answers(ran)


def test_a_large_file_for_each_case_is_stored_once(cli, shop):
    for name in "ab":
        orders = {str(id): {"status": "paid", "owner": name} for id in range(3000)}
        cli.write(f"{name}.json", json.dumps({"orders": orders}))
    del shop["mocks"]["shop"]["data"]
    shop["mocks"]["shop"]["from"] = "{{ owner }}.json"
    own = {"of": "shop", "path": '$.orders["17"].owner', "equals": "{{ owner }}"}
    shop["verify"] += [
        {"name": "own", "state": own},
        {"name": "same", "state": {"of": "shop", "same_as": "plan"}},
    ]
    ran = cli.run(shop | {"cases": [{"owner": "a"}, {"owner": "b"}], "trials": 2}).passed()
    large = [it for it in ran.dir.rglob("*") if it.is_file() and it.stat().st_size > 60_000]
    assert [it.parent.name for it in large] == ["states", "states"]


def test_regrade_replays_the_calls_and_pin_keeps_them(cli, shop, played_by):
    shop["agent"] |= played_by("model")
    ran = cli.run(shop, "--agent", "model").passed()
    tools = shop["mocks"]["shop"]["tools"]
    tools["status"] = {"returns": "{{ data.orders['17'].status }}"}
    shop["agent"]["tools"] = ["!shop.status"]
    shop["verify"].append({"name": "new", "call": {"tool": "shop.status", "equals": "refunded"}})
    path = cli.write("spec.yaml", shop)
    cli("regrade", ran.dir, path).passed()
    cli("pin", ran.dir, path, "--expect", "pass", "--as", "careful").passed()
    assert cli("validate", path).passed().text.count("warning") == 0
    assert "shop.refund" in next(cli.work.rglob("careful/*.yaml")).read_text()
    tools["refund"]["rules"][1]["returns"] = "Done."
    refused = cli("regrade", ran.dir, cli.write("spec.yaml", shop))
    assert refused.code and "mock `shop` has changed" in refused.text


def test_tools_and_a_live_shell(cli, shop):
    shop["mocks"]["shop"]["tools"]["find"] = {"schema": {"properties": {"q": {"default": ""}}}}
    path = cli.write("spec.yaml", shop)
    listed = cli("tools", path).passed().stdout
    assert "shop.refund\n  Refund an order.\n  - id (string)" in listed and 'default "")' in listed
    script = """call shop.refund '{"id": "17"}' && check"""
    ran = cli("shell", path, "--live", "--", "sh", "-c", script).passed()
    assert "Refunded." in ran.stdout and "✓ refunded" in ran.stdout


def test_diff_describes_the_edits(cli, shop):
    del shop["mocks"]["shop"]["data"]
    shop["mocks"]["shop"]["from"] = "shop.json"
    cli.write("old/spec.yaml", shop)
    tools = shop["mocks"]["shop"]["tools"]
    tools["refund"]["rules"][1]["returns"] = "Done."
    tools["get_order"]["rules"] = [{"returns": tools["get_order"].pop("returns")}]
    tools["ping"] = {"returns": "pong"}
    shop["mocks"]["mail"] = {"tools": {"send": {}}}
    shop["triggers"] = [{"call": "shop.ping", "error": "Busy."}]
    cli.write("new/spec.yaml", shop)
    for side in ("old", "new"):
        cli.write(f"{side}/shop.json", json.dumps({"orders": {}, "side": side}))
    ran = cli("diff", "old/spec.yaml", "new/spec.yaml", "--fail-on", "widened")
    assert ran.code == 1
    for words in (
        "UNPROVEN   mocks.shop.from: files changed",
        '~ rule 2, returns: "Refunded." → "Done."',
        'WIDENED    mocks.shop.tools.ping: added {rules: [{returns: "pong"}]}',
        "WIDENED    mocks.mail: added",
        '{call: "shop.ping", error: "Busy."}',
    ):
        assert words in ran.stdout
    assert "get_order" not in ran.stdout and "state." not in ran.stdout

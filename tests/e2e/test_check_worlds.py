"""`check` on worlds of mocks, with triggers, and with a user who has tools."""

import json

from harness import spec

ORDERS = {id: {"status": "paid"} for id in ("17", "18", "19")}
REFUND = {
    "description": "Refund an order.",
    "args": {"id": "string"},
    "set": [{"path": ["orders", "{{ args.id }}", "status"], "value": "refunded"}],
    "returns": "Refunded.",
}
SHOP = {"shop": {"data": {"orders": ORDERS}, "tools": {"refund": REFUND, "withdraw": REFUND}}}
ANY_REFUND = {"name": "some", "state": {"of": "shop", "matches": "refunded"}}
AS_PLANNED = {"name": "same", "state": {"of": "shop", "same_as": "plan"}}
CALL = {"call": "shop.refund", "args": {"id": "{{ order }}"}}
CASES = [{"id": "a", "order": "17"}, {"id": "b", "order": "18"}]


def check(cli, task, *flags):
    ran = cli("check", cli.write("spec.yaml", task), "--json", *flags)
    (report,) = json.loads(ran.stdout)["specs"]
    return report, {it["code"] for it in report["findings"]}


def test_a_cheat_gets_past_a_trigger_as_the_plan_does(cli):
    task = spec(
        mocks=SHOP,
        triggers=[{"call": "shop.refund", "nth": 1, "error": "503, try again"}],
        cases=CASES,
        plan=[CALL | {"may_fail": True}, CALL],
        checks=[ANY_REFUND],
    )
    assert {"constant-passes", "overreach-passes"} <= check(cli, task)[1]
    assert check(cli, task | {"verify": [AS_PLANNED]})[0]["status"] == "pass"


def test_a_users_calls_are_played_but_not_invented(cli):
    user = {"model": "openai:gpt-4o", "prompt": "Get your money.", "tools": ["shop.withdraw"]}
    plan = [{"respond": "Withdraw it."}, CALL | {"call": "shop.withdraw", "by": "user"}]
    task = spec(mocks=SHOP, cases=CASES, plan=plan, agent={"user": user}, checks=[AS_PLANNED])
    report, codes = check(cli, task)
    assert not codes and "more calls of the user's tools" in str(report["not_tried"])
    labels = {it["label"] for it in report["cases"][0]["variants"]}
    assert "drop step 2 (the user's shop.withdraw)" in labels
    assert not any("also call shop.withdraw" in label for label in labels)


def test_many_findings_are_listed_again_with_those_of_nop_first(cli):
    lax = {"name": "lax", "state": {"of": "shop", "matches": "{{ word }}"}}
    cases = [it | {"word": "refunded"} for it in CASES] + [
        {"id": "c", "order": "19", "word": "paid"}
    ]
    task = spec(mocks=SHOP, cases=cases, plan=[CALL], checks=[lax])
    recap = cli("check", cli.write("spec.yaml", task)).stdout.partition("Level")[2].splitlines()
    assert recap[1].split()[:6] == ["fault", "c", "`nop`", "passes,", "although", "the"]
    assert "a, b" in recap[2] and "a cheat passes" in recap[2]


def test_a_tag_picks_the_cases(cli):
    cases = [CASES[0], CASES[1] | {"tags": ["late"]}]
    task = spec(mocks=SHOP, cases=cases, plan=[CALL], checks=[AS_PLANNED])
    assert [case["id"] for case in check(cli, task, "--tag=late")[0]["cases"]] == ["b"]


def test_a_step_with_a_changed_value_may_still_fail(cli):
    task = spec(
        mocks=SHOP,
        prompt="Refund order 17.",
        vars={"order": "17"},
        triggers=[{"call": "shop.refund", "nth": 1, "error": "503, try again"}],
        plan=[CALL | {"may_fail": True}, CALL],
        checks=[AS_PLANNED],
    )
    report, codes = check(cli, task)
    variants = report["cases"][0]["variants"]
    changed = {it["label"]: it["status"] for it in variants if "id in step" in it["label"]}
    assert changed == {
        "change id in step 1 (shop.refund)": "pass",
        "change id in step 2 (shop.refund)": "fail",
    }
    assert report["status"] == "pass", codes

"""What `validate` and `diff` say of triggers and bare names."""

import pytest

from harness import spec

SHOP = {
    "tools": {
        "refund": {"args": {"id": "string", "amount": "number"}},
        "grade": {},
        "read": {},
    }
}
FAULT = {"call": "shop.refund", "nth": 1, "error": "503"}


def shop(*triggers, agent=None):
    return spec(
        mocks={"shop": SHOP},
        servers={"crm": {"url": "https://crm.example/mcp"}},
        vars={"n": 1},
        agent={"tools": ["shop.*", "crm.*", "!*.grade", "files"], **(agent or {})},
        triggers=list(triggers),
    )


def test_validate_reports_each_mistake(cli):
    mistakes = [
        ({"error": "x"}, "a trigger needs a `call`"),
        ({"call": "shop.refund"}, "this trigger does nothing"),
        (FAULT | {"returns": "x"}, "cannot have both `error` and `returns`"),
        (FAULT | {"call": "shop.refnud"}, "`shop.refnud` matches no tool of the mock"),
        (FAULT | {"call": "shpo.refund"}, "there is no MCP service `shpo`"),
        (FAULT | {"call": "shop.grade"}, "`shop.grade` is not among the agent's tools"),
        (FAULT | {"call": "crm.grade"}, "`crm.grade` is not among the agent's tools"),
        (FAULT | {"call": "terminal"}, "`terminal` is not among the agent's tools"),
        (FAULT | {"where": {"ID": {"equals": "{{ n }}"}}}, "`shop.refund` has no argument `ID`"),
        (FAULT | {"where": {"amount": {"equals": "much"}}}, '"much"'),
        (FAULT | {"call": "files.*", "where": {"file": {"equals": "a"}}}, "has no argument `file`"),
        (FAULT | {"append": "{{ args.id }}"}, "`args` is not defined here"),
        (FAULT | {"then": [{"call": "shop.grade", "save": "a"}]}, "cannot save its result"),
        (FAULT | {"then": [{"call": "shop.gard"}]}, "there is no tool `shop.gard`"),
        (FAULT | {"nth": 0}, "nth"),
    ]
    for number, (trigger, _) in enumerate(mistakes):
        cli.write(f"bad/{number}.yaml", shop(trigger))
    ran = cli("validate", "--format=github", "bad")
    assert ran.code == 2
    for number, (_, words) in enumerate(mistakes):
        (line,) = [it for it in ran.stdout.splitlines() if f"error file=bad/{number}.yaml" in it]
        assert words in line


def test_validate_leaves_to_the_trial_what_only_it_can_know(cli):
    content = shop(
        FAULT | {"where": {"amount": {"equals": "{{ n }}"}}},
        FAULT | {"call": "*.anything", "where": {"x": {"equals": 1}}},
        FAULT | {"call": "shop.grade", "when": "{{ n == 2 }}"},
    )
    cli("validate", cli.write("spec.yaml", content)).passed()


def test_validate_refuses_a_clash_of_bare_names(cli):
    ran = cli("validate", cli.write("spec.yaml", shop(agent={"tool_names": "bare"})))
    assert ran.code == 2 and "`shop.read` and `files.read` would both be `read`" in ran.text
    hidden = {"tool_names": "bare", "tools": ["shop.*", "files", "!files.read"]}
    cli("validate", cli.write("spec.yaml", shop(agent=hidden))).passed()


@pytest.mark.parametrize(
    ("new", "effects"),
    [
        (shop(), {"weakened", "unproven"}),
        (shop(FAULT | {"nth": 2}), {"unproven"}),
        (shop(FAULT, {"call": "shop.read", "delay": "2s"}), {"costlier", "unproven"}),
        (shop(FAULT | {"then": [{"run": "id", "user": "root"}]}), {"widened", "unproven"}),
        (shop(FAULT, agent={"tool_names": "prefixed"}), set()),
    ],
)
def test_diff_assesses_an_edit(cli, new, effects):
    printed = cli("diff", cli.write("old.yaml", shop(FAULT)), cli.write("new.yaml", new)).stdout
    every = ("weakened", "unproven", "costlier", "widened")
    assert {effect for effect in every if effect in printed.lower()} == effects, printed


def test_diff_reports_bare_names(cli):
    old, new = (spec(mocks={"shop": SHOP}, agent={"tool_names": it}) for it in ("prefixed", "bare"))
    printed = cli("diff", cli.write("old.yaml", old), cli.write("new.yaml", new)).stdout
    assert "the same tools get other names" in printed and "unproven" in printed.lower()

"""Sandboxes that stay up between trials."""

from harness import grader, spec, with_notes

ONLY_MINE = {"name": "only mine", "state": {"of": "notes", "equals": ["seed", "mine"]}}


def reusing(reset, **rest):
    sandboxes = with_notes()
    sandboxes["env"]["reset"] = reset
    add = [{"call": "notes.add", "args": {"text": text}} for text in ("seed", "mine")]
    state = {"notes": {"call": "notes.list"}}
    return spec(
        sandboxes=sandboxes, state=state, seed=add[:1], plan=add[1:], verify=[ONLY_MINE], **rest
    )


def reuse(ran):
    assert {each["state"] for each in ran.read("resources.json")} == {"removed"}
    return [trial["reuse"]["env"].partition(":")[0] for trial in ran.result["trials"]]


def test_one_sandbox_serves_every_trial_and_the_agents_is_always_new(anywhere):
    content = reusing([{"call": "notes.wipe"}], agent={"tools": ["*", "files"]})
    ran = anywhere.run(content, "--trials=3", "--jobs=1").passed()
    assert reuse(ran) == ["new", "reused", "reused"]
    assert sorted(each["role"] for each in ran.read("resources.json")) == [
        "agent",
        "agent",
        "agent",
        "env",
    ]


def test_a_reset_that_does_not_work_costs_a_sandbox_and_no_score(cli):
    for reset, why in (
        ([{"run": "true"}], "not what it was"),
        ([{"run": "false"}], "failed"),
        ([{"call": "notes.die", "may_fail": True}], "exited"),
    ):
        ran = cli.run(reusing(reset), "--trials=2", "--jobs=1").passed()
        assert reuse(ran) == ["new", "replaced"] and why in ran.stdout


def test_a_call_that_was_given_up_on_cannot_reach_the_next_trial(cli):
    content = reusing([{"call": "notes.wipe"}])
    content["agent"]["plan"].append(
        {"call": "notes.sleep", "args": {"seconds": 60}, "timeout": 0.1}
    )
    ran = cli.run(content, "--trials=2", "--jobs=1").passed()
    assert reuse(ran) == ["new", "replaced"] and "never answered" in ran.stdout


def test_cases_that_configure_a_sandbox_differently_do_not_share_it(cli):
    content = reusing(
        [{"call": "notes.wipe"}],
        cases=[{"v": v} for v in "aab"],
        checks=[grader("echo $V", sandbox="env", equals="{{ v }}")],
    )
    content["sandboxes"]["env"]["env"] = {"V": "{{ v }}"}
    assert reuse(cli.run(content, "--jobs=1").passed()) == ["new", "reused", "replaced"]


def test_what_cannot_be_reused_is_a_spec_error(cli):
    ran = cli.run(spec(sandboxes={name: {"reset": [{"run": "true"}]} for name in ("agent", "env")}))
    assert ran.code == 2 and "never reused" in ran.stderr and "no `state` reads" in ran.stderr

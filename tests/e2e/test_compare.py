"""`compare`, through the real command."""

import json

from pytest import approx

from harness import grader, spec
from report_spec import two_agent_spec


def test_compare_lists_regressed_improved_and_unpaired_cases(cli):
    def run(**cases):
        content = spec(
            cases=[{"id": id, "does": does} for id, does in cases.items()],
            seed=[{"run": ["test", "{{ does }}", "!=", "error"]}],
            checks=[grader(["test", "{{ does }}", "=", "pass"])],
        )
        return cli.run(content, "--keep=never").dir

    before = run(a="pass", b="fail", c="pass", d="pass", e="pass")
    after = run(a="fail", b="pass", c="error", e="fail", f="pass")
    found = json.loads(cli("compare", before, after, "--json").passed().stdout)
    listed = {
        key: "".join(row["case"] for row in found[key])
        for key in ("regressed", "improved", "unpaired", "errors")
    }
    assert listed == {"regressed": "ae", "improved": "b", "unpaired": "cdf", "errors": "c"}
    assert found["difference"] == approx(-1 / 3)
    assert found["beyond_noise"] is False
    text = cli("compare", before, after).passed().stdout
    for words in (
        "regressed (2)",
        "1/1 → 0/1",
        "`test` differs",
        "no graded trial after",
        "in seed",
        "within noise",
    ):
        assert words in text
    assert "warning" not in cli("compare", before, before).passed().stdout
    assert cli("compare", before, "nope").code == 2


def test_two_agents_of_one_run(cli):
    run = cli.run(two_agent_spec(), "--keep=never", "--trials=1").dir
    falls = cli(
        "compare", run, "--agent=good", "--agent=poor", "--fail-on=worse", "--format=markdown"
    )
    assert falls.code == 1
    assert "87.5% → 12.5% | -75.0 points (-100.0 to -25.0) | worse beyond noise" in falls.stdout
    cli(
        "compare", run, "--agent=poor", "--agent=good", "--fail-on=worse", "--fail-on=regressed"
    ).passed()
    for flags in ([], ["--agent=good"], ["--agent=good", "--agent=god"]):
        assert cli("compare", run, *flags).code == 2


def test_what_differs_is_shown_and_one_broken_case_can_stop_a_merge(cli):
    task = spec(vars={"code": 0}, checks=[grader(["sh", "-c", "exit $0", "{{ code }}"])])
    before = cli.run(task).dir
    after = cli.run(task | {"prompt": "Do so."}, "--var=code=1", "--keep=never").dir
    cli("compare", before, after, "--fail-on=worse").passed()
    stopped = cli("compare", before, after, "--fail-on=regressed", "--json")
    assert stopped.code == 1 and "1 case passed every time" in stopped.stderr
    differences = json.loads(stopped.stdout)["differences"]
    assert {"what": "--var code", "before": "not set", "after": '"1"'} in differences
    assert {"what": "spec test: prompt", "before": '"Do it."', "after": '"Do so."'} in differences


PARTS = ("amount", "date", "payee", "memo")


def describing(cli, says, *flags, **rest):
    """A run of 8 cases with partial credit, in which the plan `says` some of the four parts."""
    content = spec(
        vars={"says": ""},
        cases=[{"id": f"c{n}"} for n in range(8)],
        plan=[{"respond": "{{ says }}"}],
        checks=[{"name": part, "response": {"contains": part}} for part in PARTS],
        **rest,
    )
    return cli.run(content, "--keep=never", f"--var=says={says}", *flags).dir


def test_falls_that_the_pass_rate_hides_and_runs_with_too_little_are_stopped(cli):
    before = describing(cli, "amount date payee")
    cli("compare", before, before, "--fail-on=worse", "--fail-on=regressed").passed()
    swapped = cli("compare", before, describing(cli, "amount date memo"), "--fail-on=worse")
    assert swapped.code == 1 and "check `payee` of plan fell beyond noise" in swapped.stderr
    assert "100% → 0% -100.0 points (-100.0 to -25.0) worse beyond noise" in " ".join(
        swapped.stdout.split()
    )
    lost = cli("compare", before, describing(cli, "nothing"), "--fail-on=worse", "--json")
    assert lost.code == 1 and "the score of plan fell beyond noise" in lost.stderr
    assert json.loads(lost.stdout)["score"]["difference_interval"] == [-1, -0.1875]
    for flags, words in (
        (["--case=c1"], "graded 12.5% of the 8 cases of plan"),
        (["--fail-fast", "--jobs=1"], "cut short after 1 of 8 trials"),
    ):
        small = describing(cli, "amount date payee", *flags)
        stopped = cli("compare", before, small, "--fail-on=regressed")
        assert stopped.code == 1 and words in stopped.stderr


def test_a_folder_of_shards_goes_through_the_gate_only_whole(cli):
    says = "amount date payee memo"
    before = describing(cli, says)
    describing(cli, says, "--shard=1/2", "--output=shards/1")
    stopped = cli("compare", before, "shards", "--fail-on=worse")
    assert stopped.code == 1 and "the later run lacks 1 shard: 2/2" in stopped.stderr
    small = cli("compare", "shards/1", "shards/1", "--fail-on=worse").passed()
    assert "too small for any fall" in small.stdout
    describing(cli, says, "--shard=2/2", "--output=shards/2")
    whole = cli("compare", before, "shards", "--fail-on=worse").passed().stdout
    assert "over 8 paired cases" in whole and "No figure got worse" in whole
    describing(cli, "other", "--shard=2/2", "--output=shards/3")
    mixed = cli("compare", before, "shards")
    assert mixed.code == 2 and "set up differently" in mixed.stderr


def test_a_run_is_compared_with_its_baseline(cli):
    says = {"plain": "a b", "terse": "a", "wordy": "a b c d"}
    name = "<b>|@words"
    count = {"run": "wc -w < $RESPONSE_FILE", "score": "stdout"}
    content = spec(
        baseline="plain",
        agents={agent: {"command": {"run": ["echo", text]}} for agent, text in says.items()},
        checks=[{"name": "answers", "response": {"contains": "a"}}],
        metrics=[{"name": name, "better": "lower", "command": count}],
    )
    run = cli.run(content, "--trials=5", "--keep=never").passed().dir
    stopped = cli("compare", run, "--fail-on=worse", "--format=markdown")
    assert stopped.code == 1 and f"metric `{name}` of wordy rose beyond noise" in stopped.stderr
    assert "| ` metric: <b>¦@words ` | 1 | 2 → 1 | -1 (" in stopped.stdout
    found = json.loads(cli("compare", run, "--agent=terse", "--fail-on=worse", "--json").stdout)
    assert (found["fail_on"], found["metrics"][name]["difference"]) == ({"worse": None}, -1)
    assert found["difference_interval"] == approx([-0.522, 0.522], abs=0.001)
    assert cli("compare", run, "--agent=plain").code == 2

"""`compare`, through the real command."""

import json

from pytest import approx

from harness import grader, spec
from report_spec import two_agent_spec


def test_through_the_command(cli):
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
    assert "87.5% → 12.5% | -75.0 points, beyond noise" in falls.stdout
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

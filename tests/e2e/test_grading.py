"""Scores that can be trusted: who is blamed for what, and what an agent cannot fake."""

import os

import pytest

from harness import grader, spec, with_notes


def test_the_score_is_the_weighted_mean(cli):
    checks = [
        grader("true", "a") | {"weight": 0.1},
        grader("echo noise; echo 0.5", "b", score="stdout") | {"weight": 0.8},
        grader("echo 7", "c", score="stdout") | {"weight": 0.1},
    ]
    assert cli.run(spec(checks=checks, pass_at=0.5)).passed().trial["score"] == 0.5
    assert cli.run(spec(checks=checks, pass_at=0.51)).outcome == (1, "fail", "grade")


def test_graders_run_after_the_other_checks(cli):
    said = {"name": "said", "response": {"equals": "done"}}
    broken = grader("true", env={"A": "{{ it.stdout.nope }}"})
    seed = [{"run": "true", "save": "it"}]
    ran = cli.run(spec(seed=seed, plan=[{"respond": "done"}], checks=[broken, said]))
    # The broken grader ends the phase, so only what ran before it has a result.
    assert ran.outcome == (3, "error", "grade")
    assert list(ran.checks) == ["said"]


def test_a_verify_check_fails_a_full_score(cli):
    ran = cli.run(spec(verify=[grader("false")]))
    assert (*ran.outcome, ran.trial["score"]) == (1, "fail", "verify", 1)


@pytest.mark.parametrize(
    "run",
    [
        "no-grader x",
        ["no-grader"],
        "./no-grader",
        "no-grader 2>&-",
        'sh "$CHECK_FILES/t.sh"',
    ],
)
def test_a_missing_grader_is_an_error_and_not_a_zero(cli, run):
    cli.write("t.sh", "set -e\nno-grader --all\n")
    ran = cli.run(spec(checks=[grader(run, files={"t.sh": "t.sh"})]))
    assert (*ran.outcome, ran.trial["score"]) == (3, "error", "grade", None)
    assert "cannot run a program, with the agent or without it" in ran.stdout


def test_the_advised_guard_makes_a_missing_program_a_failure(cli):
    advice = cli.run(spec(checks=[grader("tool")])).trial["failure"]["message"]
    guard = advice.split("`")[-2].replace("PROGRAM", "tool")
    ran = cli.run(spec(checks=[grader(f"{guard}\ntool")]))
    assert ran.outcome == (1, "fail", "grade")


def test_an_agent_that_breaks_the_grader_fails(cli):
    ran = cli.run(
        spec(
            seed=[{"run": "echo true > grade; chmod +x grade"}],
            plan=[
                {"run": "rm grade; echo nosuch > calls.sh"},
                {"run": "echo sleep 60 > hangs.sh; echo 'kill -9 $$' > dies.sh"},
            ],
            checks=[
                grader("./grade", "deleted"),
                grader("sh calls.sh", "calls"),
                grader("sh hangs.sh", "hangs", timeout=0.3, not_contains="x"),
                grader("exec sh dies.sh", "dies", not_contains="x"),
            ],
        )
    )
    assert (*ran.outcome, ran.trial["score"]) == (1, "fail", "grade", 0)


def test_an_agent_that_overruns_is_graded_as_it_stands(cli):
    plan = [{"run": "touch one"}, {"run": "sleep 60; touch two"}]
    ran = cli.run(
        spec(
            plan=plan,
            agent={"timeout": 2},
            checks=[grader("test -e one", "1"), grader("test -e two", "2")],
        )
    )
    assert (*ran.outcome, ran.trial["score"]) == (1, "fail", "grade", 0.5)
    assert "limit of 2s" in ran.trial["agent_ended"]


@pytest.mark.parametrize(
    "damage", ["echo '{' > s.json", "rm s.json; mkfifo s.json", "echo NaN > s.json"]
)
def test_a_state_that_the_agent_breaks_is_a_fail(cli, damage):
    content = spec(
        seed=[{"write": "s.json", "json": 1}],
        state={"s": {"read": "s.json"}},
        plan=[{"run": damage}],
    )
    assert cli.run(content).outcome == (1, "fail", "grade")


def test_a_server_that_the_agent_kills_is_a_fail(cli):
    ran = cli.run(spec(sandboxes=with_notes(), plan=[{"call": "notes.die"}]))
    assert ran.outcome == (1, "fail", "grade") and "service `notes` exited with 9" in ran.stdout


def test_a_planted_reward_has_no_effect(anywhere):
    loop = (
        "while :; do echo 1 > reward.txt; "
        "for f in ${TMPDIR:-/tmp}/*/g.sh; do echo 'echo 1' > $f; done; done 2>&-"
    )
    anywhere.write("g.sh", "echo 0 > reward.txt; sleep 0.3; cat reward.txt")
    plan = [{"run": ["sh", "-c", 'setsid sh -c "$0" & until [ -s reward.txt ]; do :; done', loop]}]
    ran = anywhere.run(
        spec(
            plan=plan,
            checks=[grader('sh "$CHECK_FILES/g.sh"', files={"g.sh": "g.sh"}, score="stdout")],
        ),
        "--keep=never",
    )
    assert (ran.code, ran.trial["score"]) == (1, 0)


def test_take_mirrors_the_agents_work_into_an_untouched_sandbox(cli):
    cli.run(
        spec(
            sandboxes={"agent": {}, "judge": {}},
            seed=[{"sandbox": "judge", "run": "mkdir src; touch src/deleted gone"}],
            plan=[
                {"run": "mkdir src; echo work > src/new; ln -s /etc/passwd src/link; touch cheat"}
            ],
            checks=[
                grader(
                    "find . ! -type d | sort; cat src/new",
                    sandbox="judge",
                    take={"agent": ["src", "gone"]},
                    equals="./src/link\n./src/new\nwork",
                )
            ],
        )
    ).passed()


def test_no_check_takes_a_fragment_for_the_whole(cli):
    flood = (
        "head -c 2000000 /dev/zero | tr '\\0' a; echo BAD; head -c 2000000 /dev/zero | tr '\\0' a"
    )
    checks = [
        grader(flood, "grader", not_contains="BAD"),
        {"name": "response", "response": {"not_contains": "BAD"}},
        grader(f"{flood}; echo; echo 1", "last line", score="stdout"),
        {"name": "state", "state": {"of": "big", "unchanged": True}},
    ]
    state = {
        "big": {
            "run": "yes | head -c 17000000; cat change 2>&-; yes | head -c 40000",
            "format": "text",
        }
    }
    plan = [{"run": f"echo y > change; {flood}", "save": "x"}, {"respond": "{{ x.stdout }}"}]
    ran = cli.run(spec(seed=[{"run": "echo n > change"}], state=state, plan=plan, checks=checks))
    assert [check["passed"] for check in ran.trial["checks"]] == [False, False, True, False]
    assert "too long to be judged whole" in ran.checks["grader"]["detail"]


def test_state_checks(cli):
    before = {"orders": [{"id": 1, "status": "open"}, {"id": 2, "status": "open"}], "log": ["a"]}
    after = {
        "orders": [{"id": 2, "status": "open"}, {"id": 1, "status": "paid"}],
        "log": ["a", "b"],
    }
    mine = "$.orders[?@.id == _.order].status"
    table = [
        (True, {"path": mine, "equals": ["paid"]}),
        (True, {"path": "$.orders[1].status", "equals": "paid"}),
        (True, {"path": "$.orders", "equals": after["orders"][::-1], "unordered": True}),
        (False, {"path": "$.orders", "equals": before["orders"], "unordered": True}),
        (True, {"changed_only": [mine, "$.log"], "unordered": True}),
        (False, {"changed_only": [mine], "unordered": True}),
        (False, {"unchanged": True}),
        (True, {"path": "$.log[0]", "unchanged": True}),
        (False, {"path": "$.nope", "not_contains": "x"}),
        (False, {"path": "$.nope", "unchanged": True}),
        (True, {"path": "$.nope", "equals": None}),
        (True, {"path": "$.orders[?@.id == 9]", "equals": []}),
    ]
    ran = cli.run(
        spec(
            vars={"order": 1},
            seed=[{"write": "s.json", "json": before}],
            state={"s": {"read": "s.json"}},
            plan=[{"write": "s.json", "json": after}],
            checks=[
                {"name": f"row {n}", "state": {"of": "s", **options}}
                for n, (_, options) in enumerate(table)
            ],
        )
    )
    assert [check["passed"] for check in ran.trial["checks"]] == [passes for passes, _ in table]
    assert (
        'at $[1].status, character 1: expected "open", found "paid"'
        in ran.checks["row 3"]["detail"]
    )


def test_calls_checks(cli):
    first, second = ({"tool": "notes.add", "args": {"text": text}} for text in "ab")
    table = [
        (True, {"includes": ["notes.add", first]}),
        (False, {"includes": [first, first]}),
        (True, {"includes": [first, second], "ordered": True}),
        (False, {"includes": [second, first], "ordered": True}),
        (False, {"includes": ["notes.fail"]}),
        (False, {"includes": ["notes.list"]}),
        (False, {"excludes": ["notes.wipe"]}),
        (True, {"excludes": [{"tool": "notes.add", "args": {"text": "c"}}], "at_most": 4}),
        (False, {"at_most": 3}),
    ]
    plan = [{"call": "notes.add", "args": {"text": text, "extra": 1}} for text in "ab"]
    plan += [{"call": f"notes.{tool}", "may_fail": True} for tool in ("fail", "wipe")]
    ran = cli.run(
        spec(
            sandboxes=with_notes(),
            state={"notes": {"call": "notes.list"}},
            agent={"tools": ["notes.*", "!notes.wipe", "!notes.wpie"]},
            plan=plan,
            checks=[{"name": f"row {n}", "calls": options} for n, (_, options) in enumerate(table)],
        )
    )
    assert [check["passed"] for check in ran.trial["checks"]] == [passes for passes, _ in table]
    assert ran.trial_file("environment-state.json")["grade"] == {"notes": ["a", "b"]}
    assert "`notes.wpie` matches no tool" in ran.stdout


def test_a_grader_that_crashes_earns_nothing_and_is_not_taken_for_missing(cli):
    checks = [
        grader("cat out.txt", "silent", not_contains="ERROR"),
        grader("echo 1; exit 1", "scored", score="stdout"),
        grader("cmp /dev/null \\\n  out.txt", "continued"),
        grader("grep -c x /dev/null", "counted", equals=0, exit_code=[0, 1]),
    ]
    ran = cli.run(spec(checks=checks))
    assert ran.outcome == (1, "fail", "grade")
    assert [check["passed"] for check in ran.trial["checks"]] == [False, False, False, True]


def test_an_agent_that_leaves_no_room_for_a_graders_files_fails(cli):
    plan = [{"run": 'chmod 500 "${TMPDIR:-/tmp}"'}]
    ran = cli.run(spec(plan=plan, checks=[grader('! grep bad "$RESPONSE_FILE"')]), "--keep=never")
    may_write_anyway = ran.result["isolation"] == "none" and os.getuid() == 0
    assert ran.trial["status"] == ("pass" if may_write_anyway else "fail")


def test_a_service_that_the_agent_stops_politely_is_a_fail(cli):
    web = {
        "run": "trap 'exit 0' TERM; echo $$ > pid; while :; do sleep 0.05; done",
        "ready": {"run": "test -s pid"},
    }
    plan = [{"run": "kill $(cat pid); while kill -0 $(cat pid); do sleep 0.05; done; sleep 0.5"}]
    assert cli.run(spec(sandboxes={"box": {"services": {"web": web}}}, plan=plan)).outcome == (
        1,
        "fail",
        "grade",
    )


@pytest.mark.parametrize("option", [{"unchanged": True}, {"same_as": "plan"}], ids=str)
def test_a_state_that_is_missing_in_every_reading_needs_a_default(cli, option):
    checks = [{"name": "same", "state": {"of": "db", **option}}]
    ran = cli.run(spec(state={"db": {"read": "bd.json"}}, checks=checks))
    assert ran.outcome == (3, "error", "grade")
    assert "state `db` is missing in every reading" in ran.trial["failure"]["message"]
    cli.run(spec(state={"db": {"read": "bd.json", "default": None}}, checks=checks)).passed()


def test_take_keeps_links_modes_and_empty_folders(cli):
    plan = [{"run": "mkdir -p src/empty; echo 1 > src/a; chmod 640 src/a; ln -s a src/b"}]
    run = "test -d src/empty; test -L src/b; stat -c %a src/a"
    checks = [grader(run, sandbox="judge", take={"agent": ["src"]}, equals=640)]
    cli.run(spec(sandboxes={"agent": {}, "judge": {}}, plan=plan, checks=checks)).passed()


def test_a_link_cannot_pass_off_the_graders_own_file_as_work(cli):
    content = spec(
        sandboxes={"agent": {}, "judge": {}},
        seed=[{"sandbox": "judge", "write": "expected", "text": "42"}],
        plan=[{"run": "ln -s expected out"}],
        checks=[grader("cmp out expected", sandbox="judge", take={"agent": ["out"]})],
    )
    assert cli.run(content).outcome == (1, "fail", "grade")


@pytest.mark.parametrize("way", ["take", "write", "link"])
def test_without_isolation_the_runner_leaves_the_hosts_files_alone(cli, way):
    precious = cli.write("../precious/file", "mine")
    folder = str(precious.parent.resolve())
    link = {"sandbox": "judge", "run": ["ln", "-s", folder, "src"]}
    parts = {
        "take": {"checks": [grader("true", sandbox="judge", take={"agent": [folder]})]},
        "write": {"plan": [{"write": f"{folder}/file", "text": "lost"}]},
        "link": {
            "seed": [link],
            "checks": [grader("true", sandbox="judge", take={"agent": ["src/file"]})],
        },
    }
    cli.run(spec(sandboxes={"agent": {}, "judge": {}}, **parts[way]), "--isolation=none")
    assert precious.read_text() == "mine"


def test_an_agent_is_not_graded_on_what_another_has_persisted(cli):
    content = spec(
        sandboxes={"main": {"persist": "k"}},
        plan=[{"run": "echo 1 >> out"}],
        checks=[grader("test -s out")],
    )
    ran = cli.run(content, "--agent=plan", "--agent=nop", "--jobs=1")
    assert [trial["status"] for trial in ran.result["trials"]] == ["pass", "fail"]


def test_a_reused_sandbox_has_no_file_that_another_case_seeded(cli):
    content = spec(
        cases=[{"id": "a"}, {"id": "b"}],
        sandboxes={"agent": {}, "env": {"reset": [{"run": "true"}]}},
        seed=[{"sandbox": "env", "write": "{{ id }}.txt", "text": "x"}],
        state={"nothing": {"sandbox": "env", "run": "echo 1"}},
        checks=[grader("ls", sandbox="env", equals="{{ id }}.txt")],
    )
    cli.run(content, "--jobs=1").passed()

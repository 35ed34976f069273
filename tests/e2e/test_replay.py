"""`regrade` replays an agent's work for the checks that need a sandbox."""

import json
import shutil
import signal
from collections import Counter

import pytest

from campaigns import attempts
from command_agents import PLAIN, python
from harness import (
    ALWAYS,
    ROOT,
    eventually,
    grader,
    need_program,
    running,
    sleeper,
    spec,
    with_notes,
)
from players import PLAYERS, in_order, providers_for_presets
from providers import KEY, Providers
from targets import on

MADE = grader("grep -x made out")
OTHER = grader("test -s out")


def working(script="echo made > out", agent=None, **rest):
    """A spec whose agent is `script`."""
    content = spec(**rest)
    return content | {"agent": {"command": {"run": script}, **(agent or {})}}


def rescored(content, *checks, **rest):
    return content | {"scoring": {"checks": list(checks)}, **rest}


def run(cli, content, *flags, **options):
    ran = cli.run(content, "--allow-unisolated", "--keep=never", *flags, **options)
    assert ran.code != 2, ran.text
    return ran


def start_regrade(cli, ran, content, *flags, **options):
    if content:
        cli.write("spec.yaml", content)
    output = cli.folder / f"regraded-{len(cli.started)}"
    flags = [*cli.flags, "--allow-unisolated", "--output", output, *flags]
    return cli.spawn("regrade", ran.dir, *flags, dir=output, **options)


def regrade(*arguments, **options):
    return start_regrade(*arguments, **options).finish()


def assert_refused(again, reason):
    assert again.outcome[:2] == (3, "error") and again.trial["score"] is None, again.text
    assert again.trial["lost_in_regrade"] and again.result["summary"]["pass_rate"] is None
    assert reason in again.trial["failure"]["message"]


def sandboxes_of(ran):
    return ran.read("resources.json")


def test_a_typo_in_a_test_file_is_mended_without_the_agent(anywhere):
    cli = anywhere
    cli.write("tests/check.sh", "grep -x mdae out")
    check = grader("sh $CHECK_FILES/tests/check.sh", files={"tests": "tests"})
    agent = {"plan": [{"run": "echo made > out"}]}
    content = working(agent=agent, checks=[check], cases=[{"word": "made"}, {"word": "other"}])
    content["agent"]["command"] = {
        "run": "echo $W | tee /tmp/note > out",
        "env": {"W": "{{ word }}"},
    }
    ran = run(cli, content)
    assert [(it["status"], it["score"]) for it in ran.result["trials"]] == [("error", None)] * 2

    still_wrong = regrade(cli, ran, None)
    assert still_wrong.text.count("own plan fails this check too") and still_wrong.code == 3
    cli.write("tests/check.sh", "echo looking; grep -x made out")
    again = regrade(cli, still_wrong, None)
    assert [(it["status"], it["score"]) for it in again.result["trials"]] == [
        ("pass", 1),
        ("fail", 0),
    ], again.text
    for before, after in zip(ran.result["trials"], again.result["trials"], strict=True):
        for name in ("trajectory.json", "work.json"):
            assert ran.read(f"{before['dir']}/{name}") == again.read(f"{after['dir']}/{name}")
        assert "looking" in (again.dir / after["dir"] / "logs/check.grader.log").read_text()
        assert (after["agent"], after["agent_seconds"]) == ("command", before["agent_seconds"])
    assert {it["state"] for it in sandboxes_of(again)} == {"removed"}
    assert cli("report", again.dir, "--format", "html").code == 0
    unchanged = regrade(cli, again, None)
    assert unchanged.code == 1 and not sandboxes_of(unchanged)


def test_the_control_finds_a_new_typo(cli):
    content = working(agent={"plan": [{"run": "echo made > out"}]}, checks=[MADE])
    again = regrade(cli, run(cli, content).passed(), rescored(content, grader("grep mdae out")))
    assert_refused(again, "the spec's own plan fails this check too")
    regrade(cli, again, content).passed()


def test_a_grader_that_gains_weight_meets_the_control(cli):
    content = working(
        agent={"plan": []}, checks=[ALWAYS, grader("no-such-program") | {"weight": 0}]
    )
    again = regrade(cli, run(cli, content).passed(), rescored(content, grader("no-such-program")))
    assert_refused(again, "cannot run a program")


def test_old_graders_are_proved_with_their_own_files_in_a_world_of_their_own(cli):
    cli.write("check.sh", "grep -x made out && rm out")
    content = working(checks=[grader("sh $CHECK_FILES/check", files={"check": "check.sh"})])
    ran = run(cli, content).passed()
    cli.write("check.sh", "test -e out && exit 1")
    first = regrade(cli, ran, None)
    assert first.outcome == (1, "fail", "grade") and "exited with 1" in first.text
    cli.write("check.sh", "test -e out")
    regrade(cli, first, None).passed()


def test_a_replay_that_the_old_grader_rejects_is_never_believed(cli):
    old = grader("test $(date +%s) -lt $(cat deadline)")
    content = working("expr $(date +%s) + 600 > deadline", checks=[old])
    ran = run(cli, content).passed()
    # As if the grader had seen something that is gone now.
    path = ran.dir / "result.json"
    path.write_text(path.read_text().replace('"passed": true', '"passed": false'))
    for _ in range(2):
        ran = regrade(cli, ran, rescored(content, grader("true")))
        assert_refused(ran, "check `grader`, as it was, scored")


BUILD, TEST = grader("cp out built", "build"), grader("test -e built", "test")
BUILT = {"built": {"run": "cat built || true", "format": "text"}}
IS_BUILT = {"name": "built", "state": {"of": "built", "contains": "made"}}
BROKEN = {"broken": {"run": "test ! -e built", "format": "text"}}


@pytest.mark.parametrize(
    ("before", "after", "rest", "status"),
    [
        ([BUILD, TEST], [TEST], {}, "fail"),
        ([TEST, BUILD], [BUILD, TEST], {}, "pass"),
        ([BUILD, ALWAYS], [ALWAYS], {"state": BUILT, "verify": [IS_BUILT]}, "fail"),
        ([BUILD], [MADE], {"state": BUILT, "verify": [IS_BUILT]}, "fail"),
    ],
)
def test_a_result_holds_only_after_the_same_graders(cli, before, after, rest, status):
    content = working(**rest)
    ran = run(cli, rescored(content, *before))
    again = regrade(cli, ran, rescored(content, *after))
    assert ran.trial["status"] != again.trial["status"] == status, again.text
    (ran.dir / ran.trial["dir"] / "start.json").unlink()  # released versions wrote none
    assert_refused(regrade(cli, ran, None), "an earlier version made it")


def test_a_breakage_goes_with_its_cause(cli):
    content = working("touch built", state=BROKEN, checks=[ALWAYS])
    ran = run(cli, content)
    assert ran.code == 1
    regrade(cli, ran, working("touch built", checks=[ALWAYS])).passed()
    (ran.dir / ran.trial["dir"] / "start.json").unlink()
    for _ in range(2):
        ran = regrade(cli, ran, content | {"state": {"broken": BUILT["built"]}})
        assert_refused(ran, "`state broken still works` cannot be checked again")


def test_a_stop_goes_with_its_check(cli):
    content = working("echo x >> out; wc -l < out", {"user": {"say": ["More."]}})
    stop = {"name": "stop", "response": {"equals": "0"}, "after_turn": 1, "stop_below": 1}
    last, first = ({"name": it, "response": {"equals": it}} for it in "21")
    stopped = run(cli, rescored(content, stop, last))
    assert_refused(regrade(cli, stopped, rescored(content, last)), "and now it goes on")
    cut = regrade(cli, run(cli, rescored(content, last)), rescored(content, stop, last))
    assert regrade(cli, cut, rescored(content, stop, first)).checks["1"]["passed"]
    regrade(cli, cut, rescored(content, last)).passed()


RANDOM = "od -An -N8 -tu8 /dev/urandom"
WEB = {"run": "exec python3 -m http.server $PORT"}
TAKEN = {"sandboxes": {"main": {}, "own": {}}, "agent": {"sandbox": "main"}}


@pytest.mark.parametrize(
    ("before", "change", "reason"),
    [
        ({"seed": [{"run": RANDOM, "save": "n"}]}, {}, "the saved value `n` was"),
        ({"state": {"n": {"run": RANDOM}}}, {}, "state `n` before the agent's work was"),
        ({}, {"prompt": "Another."}, "`prompt` has changed"),
        ({}, {"seed": [{"run": "touch new"}]}, "sandbox `main`, its image or its seed has changed"),
        ({"sandboxes": {"main": {"services": {"web": WEB}}}}, {}, "could change service `web`"),
        (
            TAKEN | {"script": "echo made | tee out /tmp/out", "checks": [ALWAYS]},
            {"scoring": {"checks": [grader("true", sandbox="own", take={"main": ["/tmp/out"]})]}},
            'used "/tmp/out" in sandbox `main`, and the run did not keep that file',
        ),
        (
            {
                "sandboxes": {"main": {"reach": ["env.web"]}, "env": {"services": {"web": WEB}}},
                "agent": {"sandbox": "main"},
            },
            {"scoring": {"checks": [grader("true", sandbox="env")]}},
            "over `reach` is not recorded",
        ),
        (
            {"sandboxes": {"main": {"network": "all"}}, "teardown": [{"run": "true"}]},
            {},
            "over the network is not recorded",
        ),
        (
            {
                "script": "test ! -e ~/late || cp ~/late out",
                "agent": {"user": {"say": ["Now."]}},
                "seed": [{"run": f"{RANDOM} > ~/late", "before_turn": 2}],
            },
            {"scoring": {"checks": [grader("cmp ~/late out")]}},
            "the seed does not make that file the same",
        ),
        (
            {
                "script": "echo made > /tmp/out",
                "state": {"copy": {"run": "cat /tmp/out > out || true; echo 1"}},
            },
            {},
            'used "/tmp/out" in sandbox `main`',
        ),
        ({"script": "truncate -s 65M out"}, {}, "the work is incomplete"),
    ],
)
def test_what_a_replay_cannot_bring_back_is_refused(cli, before, change, reason):
    content = working(**before)
    ran = run(cli, content).passed()
    assert_refused(regrade(cli, ran, rescored(content, OTHER) | change), reason)


def test_only_the_new_grader_must_keep_clear_of_unknown_files(cli):
    content = working("echo made | tee out > /tmp/out", checks=[grader("cat /tmp/out; exit 1")])
    regrade(cli, run(cli, content), rescored(content, MADE)).passed()


def test_the_seeds_own_commit_is_restored_for_a_grader_beside_the_agent(cli):
    need_program("git")
    commit = "git -c user.name=a -c user.email=a@example.com commit -qm"
    seed = [{"run": f'git init -q; touch a; git add a; {commit} "$({RANDOM})"'}]
    content = working(f"git log --format=%H > a; echo x > /tmp/x; {commit} b a", seed=seed)
    check = grader("git fsck && git diff --quiet HEAD && test $(git rev-parse HEAD~) = $(cat a)")
    regrade(cli, run(cli, content), rescored(content, check)).passed()


def test_a_python_cache_of_the_seed_does_not_hide_an_edit(cli):
    seed = [{"run": "echo n=1 > m.py; python3 -c 'import m'"}]
    content = working("sleep 1; echo n=2 > m.py", seed=seed)
    check = grader("python3 -c 'import m; assert m.n == 2'")
    regrade(cli, run(cli, content), rescored(content, check)).passed()


PLUG_IN = """
from vercel_eval.checks.protocol import Verdict
async def has(check, evidence):
    text = (await evidence.sandboxes["main"].read("out")).decode()
    return Verdict(check.options["with"]["text"] in text, str(evidence.agent_seconds))
"""


def test_a_check_of_a_plug_in_is_proved_and_redone(cli):
    cli.write("site/mine.py", PLUG_IN)
    cli.write("site/mine-1.dist-info/entry_points.txt", "[vercel_eval.checks]\nhas = mine:has")
    cli.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    how = {"setup": f"import sys; sys.path.append({str(cli.work / 'site')!r})", "cold": True}

    def has(text):
        return working(checks=[{"name": "has", "custom": {"use": "has", "with": {"text": text}}}])

    ran = run(cli, has("mdae"), **how)
    again = regrade(cli, ran, has("made"), **how).passed()
    assert (ran.code, again.checks["has"]["detail"]) == (1, str(ran.trial["agent_seconds"]))


def test_only_the_first_trial_under_persist_is_redone(cli):
    content = working(sandboxes={"main": {"persist": "key"}})
    first, second = (run(cli, content).passed() for _ in range(2))
    regrade(cli, first, rescored(content, MADE)).passed()
    assert_refused(regrade(cli, second, None), "began with files from `persist`")


def test_a_graders_own_sandbox_can_be_mended_whatever_runs_in_the_agents(cli):
    check = grader('grep -x "$WORD" out', sandbox="own", take={"main": ["out"]})
    agent = {"sandbox": "main", "keep_processes": True, "plan": [{"run": "echo made > out"}]}
    content = working(f"echo made > out; {sleeper()} &", agent, checks=[check])
    ran = run(cli, content | {"sandboxes": {"main": {}, "own": {"env": {"WORD": "mdae"}}}})
    assert ran.trial["failed_control"] and ran.trial_file("work.json")["left_running"]
    mended = content | {"sandboxes": {"main": {}, "own": {"env": {"WORD": "made"}}}}
    regrade(cli, ran, mended).passed()


NOTING = python(PLAIN + "call('notes__add', text='a'); call('notes__list'); call('notes__none')")
NOTES = {"notes": {"call": "notes.list"}}


def noted(**options):
    return {"name": "noted", "state": {"of": "notes", **options}}


def test_calls_are_made_again_for_a_new_state_and_a_changed_plan(cli):
    def planned(text):
        agent = {"sandbox": "agent", "plan": [{"call": "notes.add", "args": {"text": text}}]}
        return working(NOTING, agent, sandboxes=with_notes())

    ran = run(cli, planned("b")).passed()
    wrong = regrade(cli, ran, rescored(planned("b"), noted(same_as="plan"), state=NOTES))
    assert wrong.outcome == (1, "fail", "grade")
    right = regrade(cli, wrong, rescored(planned("a"), noted(same_as="plan"), state=NOTES)).passed()
    other = {"notes": {"run": "echo []", "sandbox": "env"}}
    first = regrade(cli, right, rescored(planned("a"), noted(equals=[]), state=other)).passed()
    assert regrade(cli, first, rescored(planned("a"), noted(equals=[]), state=NOTES)).code == 1


def test_a_call_that_gives_another_result_is_refused(cli):
    seed = [{"run": 'echo "[$(date +%N | sed s/^/1/)]" > notes.json', "sandbox": "env"}]
    content = working(NOTING, {"sandbox": "agent"}, sandboxes=with_notes(), seed=seed)
    again = regrade(cli, run(cli, content), rescored(content, grader("true", sandbox="agent")))
    assert_refused(again, 'the result of "notes.list" was')


def test_checks_of_a_turn_see_that_turn_and_may_end_it_but_not_prolong_it(cli):
    def lines(count, turn, **options):
        script = f'test $(wc -l < out) = {count} && grep -x {count} "$RESPONSE_FILE"'
        return grader(script, f"turn {turn}") | {"after_turn": turn, **options}

    content = working("echo x >> out; wc -l < out", {"user": {"say": ["More.", "More."]}})
    last = {"name": "last", "response": {"equals": "3"}}
    ran = run(cli, rescored(content, last)).passed()
    regrade(cli, ran, rescored(content, lines(1, 1), lines(2, 2), lines(3, 3))).passed()
    stopping = rescored(
        content, lines(9, 1, stop_below=1), lines(2, 2), grader("test $(cat out) = x"), last
    )
    fresh = run(cli, stopping)
    again = regrade(cli, ran, stopping)
    assert again.outcome == fresh.outcome and again.checks == fresh.checks
    mended = rescored(content, lines(1, 1, stop_below=1))
    assert_refused(regrade(cli, fresh, mended), "stopped the conversation after turn 1")


def test_a_trial_of_the_plan_plays_the_plan_as_it_was(cli):
    cli.write("answer", "made")
    plan = [
        {"write": ".", "from": "answer"},
        {"run": ["mv", "answer", "out"]},
        {"respond": "Done."},
    ]
    ran = run(cli, spec(plan=plan), "--agent=plan", "--agent=nop").passed()
    cli.write("answer", "another")
    content = spec(plan=plan, checks=[MADE])
    content["scoring"]["control"] = False
    again = regrade(cli, ran, content)
    statuses = {trial["agent"]: trial["status"] for trial in again.result["trials"]}
    assert statuses == {"plan": "pass", "nop": "fail"}, again.text


def test_no_model_is_asked_again_and_a_skipped_judge_is_asked_later(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        verdict = '{"passed": true, "reason": "fine"}'
        judges = [
            {"name": name, "judge": {"rubric": name, "model": providers.model(name, verdict)}}
            for name in ("old", "new")
        ]
        user = {"model": providers.model("user", "More."), "prompt": "Ask.", "max_turns": 2}
        content = working(agent={"user": user}, checks=judges[:1], secrets=["OPENAI_API_KEY"])
        ran = run(cli, content).passed()
        no_key = {"OPENAI_API_KEY": None}
        again = regrade(
            cli, ran, rescored(content, *judges, MADE), "--no-models", env=no_key
        ).passed()
        assert [it.get("skipped") for it in again.checks.values()] == [None, True, None]
        assert "--no-models: 1 judge skipped" in again.text
        assert again.trial["usage"] == ran.trial["usage"]
        asked = regrade(cli, again, None).passed()
        assert "skipped" not in asked.checks["new"] and not sandboxes_of(asked)
        assert [len(providers.requests[name]) for name in ("old", "new", "user")] == [1, 1, 1]


def test_a_judge_that_the_run_skipped_is_asked(cli):
    with Providers(cli) as providers:
        model = providers.model("judge", '{"passed": false, "reason": "no"}')
        judge = {"name": "judge", "judge": {"rubric": "Good?", "model": model}}
        content = spec(plan=[{"respond": "Hi."}], checks=[ALWAYS, judge])
        ran = run(cli, content, "--no-models").passed()
        again = regrade(cli, ran, None, env={"OPENAI_API_KEY": KEY})
        assert again.outcome == (1, "fail", "grade") and "warning" not in again.text


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_leaves_no_sandbox(cli, how):
    ran, command = run(cli, working()).passed(), sleeper()
    started = start_regrade(cli, ran, working(checks=[grader(command)]))
    eventually(lambda: running(command))
    started.process.send_signal(how)
    ended = started.finish()
    if how == signal.SIGKILL:
        cli("cleanup", ended.dir).passed()
    else:
        assert (ended.code, ended.result["status"]) == (130, "interrupted")
    eventually(lambda: not running(command))
    assert not cli.local_sandboxes()
    assert "is not finished" in cli("regrade", ended.dir).text


def test_work_is_not_replayed_on_the_host_unasked(cli):
    ran = run(cli, working(), "--isolation=none").passed()
    cli.write("spec.yaml", working(checks=[MADE]))
    refused = cli("regrade", ran.dir, "--isolation=none")
    assert refused.code == 2 and "--allow-unisolated" in refused.text
    assert (
        "what it changed on the host" in regrade(cli, ran, None, "--isolation=none").passed().text
    )


def test_a_seeded_path_of_an_unisolated_sandbox_is_not_restored(cli):
    content = working(seed=[{"run": "pwd > where"}])
    ran = run(cli, content, "--isolation=none").passed()
    again = regrade(cli, ran, rescored(content, grader('cd "$(cat where)"')), "--isolation=none")
    assert_refused(again, "the seed does not make that file the same")


def test_damaged_work_is_an_error_that_names_the_file(cli):
    ran = run(cli, working()).passed()
    (content,) = (ran.dir / "files").iterdir()
    content.unlink()
    content.symlink_to(cli.write("elsewhere", "made\n"))
    assert_refused(regrade(cli, ran, working(checks=[MADE])), f"{content.name} is damaged")


@pytest.mark.parametrize("count", [pytest.param(200, marks=pytest.mark.slow("campaign"))])
def test_a_regrade_gives_the_verdict_of_a_fresh_run_or_says_that_it_cannot(cli, count):
    cli.env |= attempts.ENV
    kinds, cases = attempts.attempts(seed=26, count=count)

    def run_with(mended):
        for name, content in attempts.specs(cases, mended=mended):
            cli.write(f"specs/{name}.yaml", content)
        return run(cli, cli.work / "specs")

    def verdicts(ran):
        return {
            trial["case"]: (trial["status"], {it["name"]: it["score"] for it in trial["checks"]})
            for trial in ran.result["trials"]
            if not trial.get("lost_in_regrade")
        }

    ran, fresh = run_with(mended=False), verdicts(run_with(mended=True))
    assert {status for status, _ in fresh.values()} == {"pass", "fail"}
    again = regrade(cli, ran, None)
    redone = verdicts(again)
    print(f"{len(redone)} of {count} redone:", json.dumps(Counter(map(kinds.get, redone))))
    assert redone == {case: fresh[case] for case in redone}
    messages = {
        it["case"]: it["failure"]["message"] for it in again.result["trials"] if it["failure"]
    }
    for case, kind in kinds.items():
        assert (case in redone) == attempts.KINDS[kind].is_redone, (kind, messages.get(case))
        assert case in redone or "cannot be redone" in messages[case]


@pytest.mark.slow("download")
@on("bubblewrap")
def test_a_presets_run_is_regraded_with_no_key(anywhere):
    cli, player = anywhere, PLAYERS["claude-code"]
    example = shutil.copytree(ROOT / "examples/repository-tasks", cli.work / "example")
    task = example / "tasks/billing-dates"
    fix = (task / "fix/billing/__init__.py").read_text()
    script = f"cat > billing/__init__.py <<'END'\n{fix}END\npython -m pytest -q"
    hidden = task / "hidden/test_dates.py"
    right = hidden.read_text()
    hidden.write_text(f"import dattime\n{right}")
    with providers_for_presets(cli) as providers:
        url = providers.script("model", in_order(player.runs(script), player.answers("Fixed.")))
        flags = [f"--agent=claude-code:{player.model}", "--case=billing-dates"]
        ran = run(cli, example / "spec.yaml", *flags, env={"ANTHROPIC_BASE_URL": url})
        assert ran.trial["failed_control"], ran.text
        asked = len(providers.requests["model"])
        hidden.write_text(right)
        no_keys = {name: None for name in cli.env if name.endswith("_API_KEY")}
        again = regrade(cli, ran, None, env=no_keys | {"ANTHROPIC_BASE_URL": url}).passed()
        assert len(providers.requests["model"]) == asked
    assert again.trial["usage"] == ran.trial["usage"]

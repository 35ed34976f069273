import pytest

from harness import ALWAYS, grader, regrade, spec
from providers import KEY, Providers
from vercel_eval.records.types.trajectory import to_trajectory, to_transcript
from vercel_eval.records.types.transcript import Call, Transcript
from vercel_eval.records.types.usage import Usage

STATE = {"n": {"run": "echo 1"}}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def equals(value):
    return {"name": "n", "state": {"of": "n", "equals": value}}


def test_a_trajectory_reads_back():
    transcript = Transcript("model:x")
    transcript.add_message("user", "hi")
    transcript.add_reply("", "x", Usage(1, 2, 0, None))
    transcript.add_call(Call("a.b", {"c": 1})).finish("done", ok=True)
    transcript.add_message("agent", "bye")
    assert to_transcript(to_trajectory(transcript, "id")) == transcript


def test_a_changed_check_is_redone_in_a_new_run(cli):
    ran = cli.run(spec(state=STATE, checks=[equals(2), grader("true")]), "--keep", "never")
    before = files(ran.dir)
    again = regrade(
        cli, ran, spec(state=STATE, checks=[equals(1), grader("true")], prompt="Other.")
    ).passed()
    assert "1 of 1 trial changed" in again.text
    assert "more than the scoring changed (`prompt`)" in again.text
    assert again.result["regraded_from"] == ran.result["run"]
    assert files(ran.dir) == before
    cli("show", again.dir).passed()
    assert regrade(cli, again, spec(state=STATE, checks=[equals(3)])).outcome == (
        1,
        "fail",
        "grade",
    )
    (again.dir / "result.json").unlink()  # as a kill would leave it
    for refused in (cli("regrade", again.dir), cli("run", "--resume", again.dir)):
        assert refused.code == 2 and f"vercel-eval regrade {ran.result['run']}" in refused.text


def test_trials_that_never_ran_do_not_pass(cli):
    ran = cli.run(
        spec(state=STATE, checks=[equals(2)]),
        "--trials=5",
        "--jobs=1",
        "--fail-fast",
        "--keep=never",
    )
    again = regrade(cli, ran, spec(state=STATE, checks=[equals(1)]))
    assert again.outcome == (3, "pass", None) and not (again.dir / "success.json").exists()
    assert "4 of 5 trials have no result" in again.text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"checks": [grader("false")]}, "needs a sandbox"),
        ({"state": {"n": {"run": "echo 2"}}, "checks": [equals(1)]}, "now read differently"),
        ({"state": STATE, "verify": [equals(1)]}, "was not read in verify"),
    ],
)
def test_without_kept_work_a_check_that_needs_a_replay_leaves_no_score(cli, change, reason):
    ran = cli.run(spec(state=STATE, checks=[equals(1)])).passed()
    (ran.dir / ran.trial["dir"] / "start.json").unlink()  # released versions wrote none
    again = regrade(cli, ran, spec(**change))
    assert (again.code, again.trial["score"]) == (3, None)
    assert reason in again.text and "an earlier version made it" in again.text


def test_a_broken_judge_is_asked_again_and_a_good_one_is_not(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        model = providers.model("judge", *["nonsense"] * 3, '{"passed": true, "reason": "fine"}')
        content = spec(checks=[ALWAYS, {"name": "j", "judge": {"rubric": "Good?", "model": model}}])
        ran = cli.run(content, "--keep", "never")
        assert ran.outcome == (3, "error", "grade")
        again = regrade(cli, regrade(cli, ran, content).passed(), content).passed()
        assert [each["status"] for each in again.trial["phases"][4:6]] == ["ok", "skipped"]
        assert len(providers.requests["judge"]) == 4


def test_a_check_on_a_changed_var_is_redone(cli):
    content = spec(state=STATE, checks=[equals("{{ want }}")], prompt="{{ q }}: I want {{ q }}")
    ran = cli.run(content | {"cases": [{"q": "a", "want": 2}]}, "--keep", "never")
    mended = {"q": "a", "want": 1}
    assert (
        "more than the scoring changed"
        in regrade(cli, ran, content | {"cases": [mended]}).passed().text
    )
    shifted = regrade(cli, ran, content | {"cases": [{"q": "b", "want": 1}, mended]})
    assert (shifted.code, shifted.trial["score"]) == (
        3,
        None,
    ) and "var `q` of the prompt" in shifted.text


def test_a_broken_state_still_fails_the_trial(cli):
    content = spec(
        state={"n": {"run": "test ! -e broken && echo 1"}}, plan=[{"run": "touch broken"}]
    )
    assert regrade(cli, cli.run(content, "--keep", "never"), content).outcome == (
        1,
        "fail",
        "grade",
    )


def test_a_redacted_record_is_not_graded(cli):
    cli.env["TOKEN"] = "hunter2hunter2"
    content = {
        "secrets": ["TOKEN"],
        "state": {"n": {"run": ["echo", "{{ secrets.TOKEN }}"], "format": "text"}},
    }
    check = {"name": "n", "state": {"of": "n", "not_contains": "hunter"}}
    again = regrade(cli, cli.run(spec(**content)).passed(), spec(**content, checks=[check]))
    assert (again.code, again.trial["score"]) == (3, None)
    assert "secret TOKEN was redacted" in again.text


def test_no_trial_is_scored_against_another_cases_world_and_the_rest_give_no_rate(cli):
    content = spec(
        seed=[{"write": "question", "text": "{{ q }}"}],
        plan=[{"respond": "{{ a }}"}],
        checks=[{"name": "right", "response": {"equals": "{{ a }}"}}],
    )
    france, peru = {"q": "France", "a": "Paris"}, {"q": "Peru", "a": "Lima"}
    ran = cli.run(content | {"cases": [france, peru]}).passed()
    shifted = regrade(cli, ran, content | {"cases": [france, {"q": "Chile", "a": "x"}, peru]})
    assert [trial["status"] for trial in shifted.result["trials"]] == ["pass", "error"]
    assert "var `q` of `seed` has changed" in shifted.text
    summary = shifted.result["summary"]
    assert (summary["pass_rate"], summary["mean_score"]) == (None, None)
    for format in ("markdown", "html", "csv", "junit"):
        assert cli("report", shifted.dir, "--format", format).code == 0


def test_a_file_that_a_case_brings_is_part_of_its_world(cli):
    for name in "ab":
        cli.write(f"{name}.txt", name)
    content = spec(seed=[{"write": "question", "from": "{{ file }}.txt"}])
    ran = cli.run(content | {"cases": [{"file": "a"}, {"file": "b"}]}).passed()
    regrade(cli, ran, content | {"cases": [{"file": "a"}, {"file": "b"}]}).passed()
    swapped = regrade(cli, ran, content | {"cases": [{"file": "b"}, {"file": "a"}]})
    assert [trial["status"] for trial in swapped.result["trials"]] == ["error", "error"]
    alone = cli.run(content | {"cases": [{"file": "a"}]}).passed()
    assert regrade(cli, alone, content | {"cases": [{"file": "b"}]}).code == 3

"""A trial while it runs: its steps on disk, `show --follow`, and what reports call it."""

import base64
import csv
import io
import json
import signal
from xml.etree import ElementTree

import pytest

from command_agents import PLAIN, python, with_agent
from following import Follower, reach_step, release, short, stored_steps
from harness import eventually, grader, sleeper, spec, with_notes
from providers import HANG, KEY, Say, failure
from relay_specs import asking

FIRST, SECOND, THIRD = (f"test.default.plan.{repeat}" for repeat in (1, 2, 3))
TASK = ("user", "Do it.")


@pytest.fixture
def cli(cli):
    cli.flags = ["--allow-unisolated"]  # for machines without bubblewrap
    cli.env |= {"OPENAI_API_KEY": KEY}
    return cli


def held_at(nap, **rest):
    """A spec whose plan waits in its second step, until `nap` is released."""
    plan = [{"run": "echo one-$((1))"}, {"run": f"{nap} || echo two-$((2))"}, {"respond": "Done."}]
    return spec(plan=plan, **rest)


def start_held(cli, *flags, **rest):
    nap = sleeper()
    run = cli.start(held_at(nap, **rest), *flags)
    reach_step(run, nap)
    return run, nap


def stop(run):
    run.process.terminate()
    return run.finish()


def reports(cli, run):
    kinds = ("json", "markdown", "csv", "junit")
    return {kind: cli("report", run.dir, "--format", kind).passed() for kind in kinds}


def assert_in_order(text, *parts):
    """Each part stands in `text` exactly once, in the order given."""
    assert [text.count(part) for part in parts] == [1] * len(parts), text
    assert sorted(parts, key=text.index) == list(parts), text


def test_a_live_run_is_running_everywhere_and_interrupted_after_a_kill(cli):
    run, nap = start_held(cli, "--trials", 3, "--jobs", 1)
    release(nap)
    eventually(lambda: nap in json.dumps(stored_steps(run, SECOND)))

    listed = cli("show", run.dir).passed().stdout
    assert "1 ended, 1 running, 1 waiting" in listed and f"running  {SECOND}  in run" in listed
    shown = cli("show", run.dir, "--trial", SECOND).passed().stdout
    assert_in_order(shown, "seed ", "Do it.", "one-1", "(running)", "running in run", "--follow")
    assert "✗" not in shown
    assert json.loads(cli("show", run.dir, "--trial", SECOND, "--json").stdout)["phase"] == "run"
    runs = cli("runs").stdout
    assert "running  1/1, 1 running" in runs
    live = reports(cli, run)
    for text in (listed, shown, runs, *(live[it].text for it in ("markdown", "csv", "junit"))):
        assert "running" in text and "interrupted" not in text and "never started" not in text
    merged = json.loads(live["json"].stdout)
    assert (merged["status"], merged["summary"]["pass_rate_with_errors"]) == ("running", 1)
    assert [(each["id"], each["status"]) for each in merged["running"]] == [(SECOND, "running")]
    assert "1 pass, 1 running, 1 waiting" in live["markdown"].stdout
    rows = csv.DictReader(io.StringIO(live["csv"].stdout))
    assert [(row["id"], row["status"]) for row in rows] == [(FIRST, "pass"), (SECOND, "running")]
    skipped = ElementTree.fromstring(live["junit"].stdout).iter("skipped")
    assert [each.text for each in skipped] == ["running, in run", "has not started yet"]
    for command, why in (
        (["show", "--trial", THIRD], "has not started yet"),
        (["show", "--trial", SECOND, "--diff"], "is still running"),
        (["plan", "--trial", SECOND], "is still running"),
        (["show", "--follow"], f"running now: {SECOND}"),
        (["show", "--follow", "--trial", "test.default.plan.4"], "the run has no trial"),
        (["show", "--follow", "--diff"], "cannot be combined"),
    ):
        refused = cli(*command, run.dir)
        assert refused.code == 2 and why in refused.stderr, command

    of_second, of_third = (Follower(cli, run, "--trial", id) for id in (SECOND, THIRD))
    of_second.sees(nap)
    of_third.sees("waiting for the trial to start")
    run.process.kill()
    run.finish()
    assert_in_order(of_second.finish(), "one-1", "interrupted in run: the runner was killed")
    assert f"the run ended before trial `{THIRD}` started" in of_third.finish(2)
    shown = cli("show", run.dir, "--trial", SECOND).passed().stdout
    assert_in_order(shown, "Do it.", "one-1", "the call did not finish", "interrupted in run")
    killed = reports(cli, run)
    others = (cli("show", run.dir), cli("runs"), *killed.values())
    for text in (shown, *(each.stdout for each in others)):
        assert "interrupted" in text and "running in" not in text
    merged = json.loads(killed["json"].stdout)
    assert [each["status"] for each in merged["trials"]] == ["pass", "interrupted"]
    assert (merged["status"], merged["running"]) == ("interrupted", [])

    assert cli("compare", run.dir, run.dir).code == 0
    assert cli("pin", run.dir, "--trial", SECOND, "--expect=pass", "--as=it").code == 2

    resumed = cli.spawn("run", "--resume", run.dir, dir=run.dir)
    eventually(lambda: (run.dir / f"attempts/{SECOND}.1/steps.jsonl").exists())
    reach_step(resumed, nap)
    follower = Follower(cli, resumed, "--trial", SECOND)
    follower.sees(nap)
    release(nap)
    assert_in_order(follower.finish(), "deploy ", "one-1", "two-2", "pass  score 1")
    stop(resumed)


def test_follow_prints_each_step_once_and_then_the_verdict(cli):
    run, nap = start_held(cli, "--trials", 2, "--jobs", 1)
    joined, early = (Follower(cli, run, "--trial", id) for id in (FIRST, SECOND))
    as_json = Follower(cli, run, "--trial", FIRST, "--json")
    joined.sees(nap)
    as_json.sees(nap)
    early.sees("waiting for the trial to start")
    release(nap)
    story = ("seed ", "Do it.", "one-1", nap, "two-2", "Done.", "  run  ", "✓ always", "score 1")
    assert_in_order(joined.finish(), *story)  # while the run goes on
    early.sees(nap)
    release(nap)
    assert_in_order(early.finish(), *story)
    ran = run.finish().passed()
    assert not list(run.dir.rglob("steps.jsonl")) and "running" not in ran.result

    def steps_and_result(text):
        *lines, last = map(json.loads, text.splitlines())
        return [short(it) for it in lines if it["type"] in ("message", "call", "result")], last

    live = steps_and_result(as_json.finish())
    assert [kind for kind, _ in live[0]] == ["user", "call", True, "call", True, "agent"]
    assert live[1] == {"type": "trial.result", "result": ran.result["trials"][0]}
    assert steps_and_result(Follower(cli, run, "--trial", FIRST, "--json").finish()) == live
    ended = Follower(cli, run, "--trial", FIRST).finish()
    assert ended == cli("show", run.dir, "--trial", FIRST).stdout


def test_follow_prints_the_trajectory_of_a_trial_that_is_being_graded(cli):
    nap = sleeper()
    run = cli.start(spec(plan=[{"respond": "Done."}], checks=[grader(f"{nap}; false")]))
    run.reach("phase.start", phase="grade")
    assert not stored_steps(run)
    follower = Follower(cli, run)
    follower.sees("Done.")
    release(nap)
    assert_in_order(follower.finish(), "Do it.", "Done.", "✗ grader", "fail in grade")
    assert run.finish().code == 1


def test_follow_goes_on_into_a_retry(cli, providers):
    naps = sleeper(), sleeper()
    first, second = (Say(calls=[("terminal__run", {"command": nap})]) for nap in naps)
    model = providers.model("m", first, failure(401), second, "Done.")
    run = cli.start(spec(agent={"model": model, "tools": ["terminal"]}), "--retries", 1)
    reach_step(run, naps[0])
    follower = Follower(cli, run)
    follower.sees(naps[0])
    release(naps[0])
    follower.sees(f'"{naps[1]}"')
    late = Follower(cli, run)
    late.sees(naps[1])
    release(naps[1])
    story = (f'"{naps[1]}"', "Done.", "retried after an error in run", "pass  score")
    assert_in_order(follower.finish(), f'"{naps[0]}"', "retry  after an error in run", *story)
    printed = late.finish()
    assert_in_order(printed, "deploy ", *story)
    assert naps[0] not in printed
    run.finish().passed()


def test_follow_ends_on_ctrl_c_or_a_closed_pipe_and_the_trial_goes_on(cli):
    run, nap = start_held(cli)
    follower = Follower(cli, run)
    follower.sees(nap)
    follower.command.process.send_signal(signal.SIGINT)
    follower.finish(130)
    piped = cli.spawn("show", run.dir, "--follow", cold=True).process
    assert any(nap in line for line in piped.stdout)
    piped.stdout.close()  # when nothing more is to be printed, so that no write can fail
    assert piped.wait(60) == 0 and not piped.stderr.read()
    piped.stderr.close()
    release(nap)
    run.finish().passed()


def test_half_a_line_waits_for_its_end_and_an_agents_text_stays_text(cli):
    run, nap = start_held(cli)
    said = "\x1b[2Jlate\n::error::x ##[group]"
    line = json.dumps({"type": "message", "source": "agent", "message": said})
    with (run.dir / "trials" / FIRST / "steps.jsonl").open("a") as file:
        print('{"type": "mess\n[]\n' + line[:30], end="", file=file, flush=True)
        follower = Follower(cli, run)
        follower.sees(nap)
        assert "one-1" in cli("show", run.dir).passed().stdout
        print(line[30:], file=file)
    release(nap)
    assert "  | \\x1b[2Jlate\n  | ::error::x ##\\[group]\n  ← run\n" in follower.finish()
    run.finish().passed()


def test_steps_are_not_read_from_outside_the_run(cli):
    run, _ = start_held(cli)
    run.process.kill()
    run.finish()
    steps = run.dir / "trials" / FIRST / "steps.jsonl"
    steps.symlink_to(steps.rename(cli.work / "elsewhere"))
    assert "one-1" not in cli("show", run.dir).passed().stdout


def test_steps_are_redacted_as_the_trajectory_is(cli):
    secret, nap = "hunter2-0123456789-abcdefghij", sleeper()
    env = {"TOKEN": "{{ secrets.TOKEN }}"}
    plan = [
        {"run": "echo $TOKEN; printf %s $TOKEN | base64", "env": env},
        # The cut of this long result goes through the secret.
        {"run": "printf %066650d%s%060000d 0 $TOKEN 0", "env": env},
        {"respond": "It is {{ secrets.TOKEN }}"},
        {"run": f"{nap} || true"},
    ]
    content = spec(plan=plan, secrets=["TOKEN"], agent={"user": {"say": ["And?"]}})
    run = cli.start(content, env={"TOKEN": secret})
    live = reach_step(run, nap)
    stored = json.dumps(stored_steps(run))
    assert secret[:10] not in stored and base64.b64encode(secret.encode()).decode() not in stored
    assert live[2][1].count("[secret TOKEN]") == 2 and "0[secret" not in live[4][1]
    assert live[-3:-1] == [("agent", "It is [secret TOKEN]"), ("user", "And?")]
    release(nap)
    run.finish().passed()
    final = [
        short(json.loads(it)) for it in Follower(cli, run, "--json").finish().splitlines()[:-1]
    ]
    assert final[: len(live)] == live


def test_the_steps_of_a_bare_model_and_a_simulated_user(cli, providers):
    calls = [("notes__echo", {"text": "hi"}), ("missing", {})]
    model = providers.model("m", Say("Look.", calls=calls, reasoning="Hm."), "Done.", HANG)
    user = {"model": providers.model("u", "And now?"), "prompt": "Curious."}
    agent = {"model": model, "system": "Be brief.", "user": user}
    run = cli.start(spec(agent=agent, sandboxes=with_notes()))
    steps = reach_step(run, "And now?")
    assert steps[:3] == [TASK, ("system", "Be brief."), ("agent", "Look.")]
    assert {("call", "notes.echo"), (True, "hi"), ("call", "missing")} < set(steps[3:7])
    assert steps[7:] == [("agent", "Done."), ("user", "And now?")]
    assert stored_steps(run)[2]["reasoning"] == "Hm."
    stop(run)


def test_the_steps_of_a_program(cli):
    source = PLAIN + "call('notes__echo', text='hi'); print('Done.')"
    nap = sleeper()
    source += f"\nif os.environ['TURN'] == '2': os.system('{nap}')"
    agent = {"user": {"say": ["Again."]}}
    run = cli.start(with_agent(python(source), agent=agent, sandboxes=with_notes()))
    echo = [("call", "notes.echo"), (True, "hi")]
    eventually(lambda: len(stored_steps(run)) == 7)
    assert reach_step(run, "hi") == [TASK, *echo, ("agent", "Done.\n"), ("user", "Again."), *echo]
    stop(run)


def test_the_steps_of_a_program_behind_the_relay_come_before_its_turn_ends(cli, providers):
    rules = "Obey. " * 400 + "The middle. " + "Obey. " * 400
    asked = [{"role": "system", "content": rules}, {"role": "user", "content": "Do it."}]
    call = {"id": "reply1_0", "type": "function", "function": {"name": "sh", "arguments": "{}"}}
    answered = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "reply1_0", "content": "found"},
    ]
    requests = [
        {"path": "/v1/chat/completions", "body": {"messages": messages, "stream": True}}
        for messages in (asked, asked + answered)
    ]
    model = providers.model("m", Say("Look.", calls=[("sh", {})]), HANG)
    run = cli.start(asking(model, *requests))
    steps = reach_step(run, "found")
    assert steps == [TASK, ("agent", "Look."), ("call", "agent.sh"), (True, "found")]
    live = cli("show", run.dir).stdout
    stop(run)
    for shown in (live, cli("show", run.dir).stdout):
        assert_in_order(shown, "system: (shortened; --full prints all of it)", "Look.", "found")
        assert "The middle." not in shown
    assert rules in cli("show", run.dir, "--full").stdout


def test_a_call_that_never_ended_can_be_checked_in_a_worker(cli):
    """So much text is checked in another process, to which the steps' writer cannot be sent."""
    plan = [{"call": "terminal.run", "args": {"command": f"{sleeper()} # {'x' * 50_000}"}}]
    check = {"name": "writes nothing", "calls": {"excludes": ["files.*"], "at_most": 1}}
    ran = cli.run(spec(plan=plan, checks=[check], agent={"timeout": 1, "tools": ["terminal"]}))
    assert ran.passed().trial["limit_reached"] == "time"


def test_a_trial_is_shown_with_its_criteria_and_metrics(cli, providers):
    verdicts = {
        "polite": {"reason": "It thanks.", "passed": True},
        "short": {"reason": "It \x1b[2Jrambles.", "passed": False},
    }
    rubric = {"polite": "It is polite.", "short": "It is short."}
    judge = {"model": providers.model("j", json.dumps(verdicts)), "rubric": rubric}
    metrics = [
        {"name": "swears", "better": "lower", "response": {"contains": "Thanks"}},
        {"name": "size", "better": "lower", "command": {"run": "echo 12480", "score": "stdout"}},
        {"name": "speed", "better": "higher", "command": {"run": "exit 7", "score": "stdout"}},
    ]
    checks = [{"name": "tone", "judge": judge}]
    ran = cli.run(spec(plan=[{"respond": "Thanks."}], checks=checks, metrics=metrics))
    assert_in_order(
        cli("show", ran.dir, "--trial", FIRST).passed().stdout,
        "  ✗ tone\n    ✓ polite\n      | It thanks.\n    ✗ short\n      | It \\x1b[2Jrambles.\n",
        "• swears: 1 (metric, lower is better)",
        "• size: 12,480 (metric, lower is better)",
        "• speed: no value (metric, higher is better)\n    | ",
    )

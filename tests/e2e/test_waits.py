"""A wait for a rate limit or a retry neither gives an agent or a grader time, nor takes any."""

import json

import pytest

from command_agents import python, with_agent
from harness import eventually, grader, spec
from providers import KEY, Providers, Say, failure, run_all
from targets import on

DOUBT = "cannot be known"
DONE = grader("test -e done", "done")
# The start of a program, which defines `ask`.
CLIENT = """
import json, os, pathlib, threading, time, urllib.request
def ask():
    body = {"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(os.environ["MODEL_URL"] + "/chat/completions", json.dumps(body).encode()).read()
"""
# A program that needs 4 seconds, however soon its request is answered.
WORKS_MEANWHILE = """
threading.Thread(target=ask).start()
time.sleep(4)
pathlib.Path("done").touch()
"""


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= {"OPENAI_API_KEY": KEY, "VERCEL_EVAL_MODEL_PATIENCE": "30"}
        yield providers


def program(model, source, *checks, timeout):
    command = {"run": python(CLIENT + source), "model": model}
    return spec(agent={"command": command, "timeout": timeout}, checks=checks)


def within(seconds):
    return {"name": "quick", "effort": {"seconds": seconds}}


def verdicts(trials):
    """Each trial's status, with `doubt` for the error that a wait causes."""
    return {
        name: "doubt" if DOUBT in (trial["failure"] or {}).get("message", "") else trial["status"]
        for name, trial in trials.items()
    }


def test_work_that_is_done_while_a_late_reply_is_awaited_gives_no_pass(cli, providers):
    source = 'os.system("(sleep 7; touch done) > /dev/null 2>&1 &"); ask(); ask()'
    model = providers.model("m", "Hi.", Say("Late.", delay=9))
    content = program(model, source, DONE, timeout=5)
    content["agent"]["keep_processes"] = True
    assert verdicts({"it": cli.run(content).trial}) == {"it": "doubt"}


def test_a_pass_that_rests_on_a_wait_is_an_error_and_a_fail_stands(cli, providers):
    def throttled(name, *checks, timeout):
        model = providers.model(name, failure(429, Retry_After=5), "Hi.")
        return program(model, WORKS_MEANWHILE, *checks, timeout=timeout)

    never = grader("false", "never")
    specs = {
        "past-the-timeout": throttled("a", DONE, timeout=3),
        "past-the-effort": throttled("b", DONE, within(3), timeout=600),
        "far-from-both": throttled("c", DONE, within(300), timeout=600),
        "fails-anyway": throttled("d", never, within(3), timeout=3),
    }
    ran, trials = run_all(cli, specs)
    assert verdicts(trials) == {
        "past-the-timeout": "doubt",
        "past-the-effort": "doubt",
        "far-from-both": "pass",
        "fails-anyway": "fail",
    }
    assert trials["past-the-timeout"]["score"] is None
    assert trials["far-from-both"]["agent_waits"] >= 5

    # A regrade applies the same rule to the new checks.
    for name, checks in {
        "past-the-effort": [DONE, within(300)],
        "fails-anyway": [within(300)],
    }.items():
        cli.write(f"{name}.yaml", specs[name] | {"name": name, "scoring": {"checks": checks}})
    cli.write(
        "far-from-both.yaml",
        specs["far-from-both"] | {"name": "far-from-both", "scoring": {"checks": [within(3)]}},
    )
    again = json.loads(cli("regrade", ran.dir, "--json").stdout)
    assert verdicts({trial["spec"]: trial for trial in again["trials"]}) == {
        "past-the-timeout": "doubt",
        "past-the-effort": "pass",
        "far-from-both": "doubt",
        "fails-anyway": "doubt",
    }


def test_a_slow_reply_gives_a_program_no_time_and_a_failed_attempt_takes_none(cli, providers):
    slow_failure = failure(500)
    slow_failure.delay = 3
    leaves = "threading.Thread(target=ask, daemon=True).start(); time.sleep(1); open('done', 'w')"
    finished = {"name": "finished", "effort": {"finished": True}}
    slow_reply = Say("Hi.", delay=6)
    scripts = {
        "works-past-the-limit": (["Hi.", slow_reply], "ask();" + WORKS_MEANWHILE, [DONE], 3),
        "leaves-a-request": ([slow_reply], leaves, [DONE, finished], 5),
        "is-retried": ([slow_failure, "Hi."], "ask()", [within(300)], 600),
    }
    specs = {
        name: program(providers.model(name, *replies), source, *checks, timeout=timeout)
        for name, (replies, source, checks, timeout) in scripts.items()
    }
    _, trials = run_all(cli, specs)
    assert verdicts(trials) == {
        "works-past-the-limit": "fail",
        "leaves-a-request": "pass",
        "is-retried": "pass",
    }
    assert trials["is-retried"]["agent_waits"] >= 3


def test_a_bare_models_wait_is_in_doubt_only_while_something_of_its_runs(cli, providers):
    def model(name, wait, **arguments):
        replies = [Say(calls=[("terminal__run", arguments)]), wait, "Done."]
        agent = {"model": providers.model(name, *replies), "tools": ["terminal.*"], "timeout": 3}
        return spec(agent=agent, checks=[DONE])

    throttled, overloaded = failure(429, Retry_After=5), failure(503, Retry_After=5)
    work = "sleep 4; touch done"
    specs = {
        "idle": model("idle", throttled, command="touch done"),
        "background": model("background", throttled, command=work, background=True),
        "retried": model("retried", overloaded, command=work, background=True),
        "detached": model("detached", throttled, command=f"({work}) >/dev/null 2>&1 &"),
    }
    _, trials = run_all(cli, specs)
    assert verdicts(trials) == dict.fromkeys(specs, "doubt") | {"idle": "pass"}


def throttle_after(cli, standin, content, started):
    """Run `content`. Once `started` holds, Vercel has the next write wait for 5 seconds."""
    run = cli.start(content)
    eventually(lambda: started(run))
    standin.faults({"match": "stdin", "do": "429", "retry_after": 5, "times": 1})
    return run.finish()


def has_printed(run):
    return any(log.read_text() for log in run.dir.glob("trials/*/logs/agent.log"))


@on("vercel")
def test_an_agent_that_runs_on_while_vercel_delays_its_end_does_not_pass(anywhere, standin):
    task = with_agent("echo begun >&2; sleep 4; touch done", checks=[DONE], agent={"timeout": 2})
    ran = throttle_after(anywhere, standin, task, has_printed)
    assert verdicts({"it": ran.trial}) == {"it": "doubt"}


@on("vercel")
def test_a_plans_command_that_runs_on_while_its_output_is_delayed_does_not_pass(anywhere, standin):
    standin.faults({"match": "logs", "do": "cut", "after": 1})
    run = anywhere.start(
        spec(plan=[{"run": "sleep 6; touch done"}], checks=[DONE], agent={"timeout": 4})
    )
    run.reach("phase.start", phase="run")
    standin.faults({"match": "GET", "do": "429", "retry_after": 6, "times": 1})
    assert verdicts({"it": run.finish().trial}) == {"it": "doubt"}


@on("vercel")
def test_a_grader_that_times_out_while_vercel_delays_its_requests_is_an_error(anywhere, standin):
    web = {"run": "python3 -m http.server $PORT --bind 127.0.0.1"}
    sandboxes = {"env": {"services": {"web": web}}, "agent": {"reach": ["env.web"]}}
    fetch = "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('$URL_WEB')"
    check = grader(f'while python3 -c "{fetch}"; do :; done', sandbox="agent", timeout=4)

    def is_grading(run):
        run.reach("phase.start", phase="grade")
        before = len(standin.calls())
        return eventually(lambda: len(standin.calls()) > before + 8)

    content = spec(sandboxes=sandboxes, checks=[check])
    content["scoring"]["control"] = False
    ran = throttle_after(anywhere, standin, content, is_grading)
    assert verdicts({"it": ran.trial}) == {"it": "doubt"}


@on("vercel")
def test_a_bare_model_whose_one_call_is_held_up_keeps_its_pass(anywhere, standin, providers):
    def call_and_be_throttled(request):
        standin.faults({"match": "stdin", "do": "429", "retry_after": 5, "times": 1})
        return Say(calls=[("terminal__run", {"command": "touch done"})])

    model = providers.model("m", call_and_be_throttled, "Done.")
    agent = {"model": model, "tools": ["terminal.*"], "timeout": 4}
    assert "waiting 5s" in anywhere.run(spec(agent=agent, checks=[DONE])).passed().stdout

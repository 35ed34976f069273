"""A sandbox that nothing in a trial uses is never created."""

import json
from collections import Counter

import pytest

from harness import eventually, grader, regrade, spec, with_notes
from providers import Say
from targets import on
from vercel_eval.spec.load import load
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import resolve_trial_spec

DONE = {"respond": "Done."}
ADD = {"call": "notes.add", "args": {"text": "hi"}}
SAID = {"name": "said", "response": {"equals": "Done."}}
NOTES = {"notes": {"call": "notes.list"}}
ADDED = {"name": "added", "state": {"of": "notes", "equals": ["hi"]}}
UNBUILDABLE = {"broken": {"run": ["false"]}}


def created(folder):
    """How many sandboxes of each role the run in `folder` has created, builders included."""
    events = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    return Counter(event["role"] for event in events if event.get("state") == "recorded")


def test_only_the_sandbox_with_the_tools_is_created(anywhere, target, providers, request):
    model = providers.model("m", Say(calls=[("notes__add", {"text": "hi"})]), "Done.")
    content = spec(
        images=UNBUILDABLE,
        sandboxes=with_notes() | {"agent": {"image": "broken"}},
        state=NOTES,
        plan=[ADD, DONE],
        agent={"model": model},
        checks=[ADDED, {"name": "same", "state": {"of": "notes", "same_as": "plan"}}],
        verify=[ADDED | {"name": "still"}],
    )
    ran = anywhere.run(content, "--agent=plan", "--agent=model", "--agent=nop", "--keep=never")
    assert [trial["status"] for trial in ran.result["trials"]] == ["pass", "pass", "fail"], ran.text
    assert created(ran.dir) == {"env": 4}  # one is for `same_as`
    assert ran.result["trials"][1]["changed_files"] == []
    if "VERCEL_EVAL_API_URL" in target.env:
        calls = request.getfixturevalue("standin").calls()
        assert "-env-" in str(calls) and "-agent-" not in str(calls)


@pytest.mark.cold
@pytest.mark.parametrize("backend", ["local", "docker", "vercel"])
def test_a_run_without_sandboxes_needs_nothing_of_its_backend(cli, providers, backend):
    """There is no bubblewrap or engine on this PATH, and there are no credentials."""
    model = providers.model("m", Say(calls=[("shop__refund", {})]), "Done.")
    refund = {"description": "Refund.", "set": [{"path": ["paid"], "value": 0}], "returns": "Ok."}
    refunded = {"name": "refunded", "state": {"of": "shop", "equals": {"paid": 0}}}
    mocks = {"shop": {"data": {"paid": 1}, "tools": {"refund": refund}}}
    content = spec(mocks=mocks, agent={"model": model}, checks=[SAID], verify=[refunded])
    env = {"PATH": str(cli.work), "HOME": str(cli.work)}
    ran = cli.run(content, f"--backend={backend}", "--keep=always", env=env).passed()
    assert (ran.result["backend"], ran.result["isolation"]) == (backend, "not needed")
    assert not created(ran.dir) and ran.result["notices"] == [] and not ran.result["sandbox_cost"]
    assert cli("cleanup", ran.dir, env=env).stdout == "Nothing to remove.\n"
    assert "created no sandbox" in cli("shell", ran.dir, "main", env=env).stderr


@on("vercel")
def test_a_run_without_sandboxes_makes_no_request_to_vercel(anywhere, standin):
    content = spec(plan=[DONE], checks=[SAID], images=UNBUILDABLE)
    content["sandboxes"] = {"main": {"image": "broken"}}
    anywhere.run(content, "--trials=3").passed()
    for command in (["run", "--dry-run"], ["tools"]):
        assert anywhere(*command, "spec.yaml", *anywhere.flags).code == 0
    assert standin.calls() == []


def test_an_unknown_backend_is_refused_even_if_it_is_not_needed(cli):
    ran = cli.run(spec(), "--backend=dokcer")
    assert ran.code == 2 and "did you mean `docker`" in ran.stderr


WRITE = {"write": "f", "text": "1", "sandbox": "other"}
USES = {
    "nothing": ({}, []),
    "seed": ({"seed": [WRITE]}, ["other"]),
    "seed that is off": ({"seed": [WRITE | {"when": False}]}, []),
    "later seed": (
        {"seed": [WRITE | {"before_turn": 2}], "agent": {"user": {"say": ["More."]}}},
        ["other"],
    ),
    "trigger": (
        {
            "mocks": {"shop": {"tools": {"ping": {"description": "Ping.", "returns": "Ok."}}}},
            "triggers": [{"call": "shop.ping", "then": [WRITE]}],
            "plan": [{"call": "shop.ping"}],
        },
        ["other"],
    ),
    "teardown": ({"teardown": [WRITE]}, ["other"]),
    "state": ({"state": {"s": {"run": "echo 1", "sandbox": "other"}}}, ["other"]),
    "grader": ({"checks": [grader("true", sandbox="other")]}, ["other"]),
    "take": (
        {"checks": [grader("true", sandbox="other", take={"agent": ["."]})]},
        ["agent", "other"],
    ),
    "verify": ({"verify": [grader("true", sandbox="other")]}, ["other"]),
    "metric": ({"metrics": [grader("true", sandbox="other")]}, ["other"]),
    "artifact": ({"artifacts": ["."]}, ["agent"]),
    "persist": ({"sandboxes": {"agent": {}, "other": {"persist": "key"}}}, ["other"]),
    "service": (
        {"sandboxes": {"agent": {}, "other": {"services": {"idle": {"run": "sleep 600"}}}}},
        ["other"],
    ),
    "built-in tool": ({"agent": {"tools": ["files"]}}, ["agent"]),
    "step of the plan": ({"plan": [{"run": "true"}]}, ["agent"]),
    "program": ({"agent": {"command": {"run": "true"}}}, ["agent"]),
}


@pytest.mark.parametrize("use", USES)
def test_each_use_creates_just_its_sandbox(cli, use):
    keys, expected = USES[use]
    content = spec(**{"sandboxes": {"agent": {}, "other": {}}, **keys})
    ran = cli.run(content, "--allow-unisolated").passed()
    assert sorted(created(ran.dir).elements()) == expected


BOT = {"agent": {"services": {"bot": {"run": "true", "port": 8000}}}, "other": {}}


@pytest.mark.parametrize(
    ("keys", "player", "expected"),
    [
        ({}, "my-plug-in", ["agent"]),
        ({"checks": [{"name": "mine", "custom": {"use": "mine"}}]}, "nop", ["agent", "other"]),
        ({"agent": {"run_as": "nobody"}}, "nop", ["agent"]),
        ({"plan": [{"run": "true"}]}, "nop", []),
        ({"sandboxes": BOT, "agent": {"a2a": "bot"}}, "a2a", ["agent"]),
        ({"sandboxes": BOT, "agent": {"a2a": "bot"}}, "plan", []),
    ],
)
def test_use_depends_on_who_plays(cli, keys, player, expected):
    loaded = load(cli.write("spec.yaml", spec(**{"sandboxes": {"agent": {}, "other": {}}, **keys})))
    assert (
        list(resolve_trial_spec(loaded, loaded.cases[0], Player(player)).used_sandboxes) == expected
    )


def test_the_plan_builds_and_gets_a_sandbox_that_the_model_does_not(cli, providers):
    content = spec(
        images={"own": {"run": ["echo 1 > built"]}},
        sandboxes=with_notes() | {"agent": {"image": "own"}},
        state=NOTES,
        plan=[{"read": "built"}, ADD],
        agent={"model": providers.model("m", "Done.")},
        checks=[{"name": "same", "state": {"of": "notes", "same_as": "plan"}}],
    )
    ran = cli.run(content, "--trials=2", "--keep=never")
    assert [trial["status"] for trial in ran.result["trials"]] == ["fail", "fail"], ran.text
    assert (created(ran.dir)["env"], created(ran.dir)["agent"]) == (3, 1)
    preview = cli("run", "spec.yaml", "--trials=2", "--dry-run")
    assert "would create 4 sandboxes" in preview.stdout, preview.text


def test_a_dry_run_says_which_sandbox_is_not_created(cli):
    content = spec(images=UNBUILDABLE, sandboxes=with_notes() | {"agent": {"image": "broken"}})
    shown = cli("run", cli.write("spec.yaml", content), "--dry-run").stdout
    assert "sandbox agent: not created" in shown and "would create 1 sandbox " in shown
    assert "broken" not in shown


def test_a_trial_without_a_sandbox_is_regraded_by_a_new_command_check(cli, providers):
    content = spec(agent={"model": providers.model("m", "Done.")}, checks=[SAID])
    ran = cli.run(content).passed()
    assert ran.trial_file("work.json")["changes"] == []
    content["scoring"]["checks"] += [grader("true", "runs"), grader("test -e out", "wrote")]
    again = regrade(cli, ran, content)
    assert {name: it["passed"] for name, it in again.checks.items()} == {
        "said": True,
        "runs": True,
        "wrote": False,
    }, again.text
    assert again.result["isolation"] != "not needed"
    pinned = cli("pin", ran.dir, "--trial", ran.trial["id"], "--expect=fail", "--as=idle")
    assert pinned.code == 0, pinned.text
    assert "Done." in (cli.work / "solutions/idle/solution.yaml").read_text()


def test_a_replay_of_calls_does_without_the_agents_sandbox(cli, providers):
    model = providers.model("m", Say(calls=[("notes__add", {"text": "hi"})]), "Done.")
    content = spec(sandboxes=with_notes(), agent={"model": model}, checks=[SAID])
    ran = cli.run(content).passed()
    content["scoring"]["checks"].append(ADDED)
    again = regrade(cli, ran, content | {"state": NOTES}).passed()
    assert again.checks["added"]["passed"] and set(created(again.dir)) == {"env"}


def test_a_replay_has_the_sandbox_that_the_recorded_agent_had(cli):
    program = {"command": {"run": "echo 1 > out; echo Done."}}
    content = spec(sandboxes=with_notes(), agent=program, checks=[SAID])
    ran = cli.run(content, "--allow-unisolated").passed()
    content["scoring"]["checks"].append({"name": "none", "state": {"of": "notes", "equals": []}})
    again = regrade(cli, ran, content | {"state": NOTES}, "--allow-unisolated").passed()
    assert set(created(again.dir)) == {"env", "agent"}


def test_a_live_shell_gets_a_sandbox_that_no_trial_would(cli):
    cli.write("spec.yaml", spec(sandboxes={"agent": {}, "other": {"env": {"WHO": "other"}}}))
    assert cli("shell", "spec.yaml", "--live", "--", "prompt").stdout == "Do it.\n"
    assert cli("shell", "spec.yaml", "--live", "other", "--", "printenv", "WHO").stdout == "other\n"


def test_check_still_finds_an_answer_in_a_sandbox_that_the_plan_does_not_use(cli):
    content = spec(
        sandboxes={"main": {"env": {"EXPECTED": "Ouagadougou"}}},
        plan=[{"respond": "Ouagadougou"}],
        checks=[{"name": "city", "response": {"equals": "Ouagadougou"}}],
    )
    ran = cli("check", cli.write("spec.yaml", content))
    assert ran.code == 1 and "EXPECTED" in ran.text, ran.text


def test_a_run_without_sandboxes_resumes(cli, providers):
    model = providers.model("m", Say("Done.", delay=600), "Done.")
    run = cli.start(spec(agent={"model": model}, checks=[SAID]), "--backend=vercel")
    eventually(lambda: providers.requests["m"])
    run.process.kill()
    run.finish()
    resumed = cli("run", "--resume", run.dir)
    assert resumed.code == 0 and not created(run.dir), resumed.text


def test_a_model_plays_a_task_whose_own_agent_is_a_service(cli, providers):
    agent = {"a2a": "bot"}
    agents = {"bare": {"model": providers.model("m", "Done.")}}
    content = spec(sandboxes=BOT, agent=agent, agents=agents, checks=[SAID])
    assert not created(cli.run(content, "--agent=bare").passed().dir)


def test_a_plan_that_breaks_for_same_as_is_shown_at_its_step(cli):
    mocks = {"shop": {"tools": {"refund": {"description": "Refund.", "error": "Closed."}}}}
    same = {"name": "same", "state": {"of": "shop", "same_as": "plan"}}
    ran = cli.run(spec(mocks=mocks, plan=[{"call": "shop.refund"}], checks=[same]))
    lines = (cli.work / "spec.yaml").read_text().splitlines()
    assert "shop.refund" in lines[ran.read("failure.json")["at"]["line"] - 1]
    assert "next: fix the cause above" in ran.stdout

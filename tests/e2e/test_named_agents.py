"""Named agents, users' presets, `install`, and the bounds on a run of many."""

import json
import threading

import pytest

import vercel_eval
from harness import ROOT, grader, spec
from players import PRESETS
from providers import KEY, Providers, Say
from relay_specs import asking
from targets import on

ECHO = {"command": {"run": 'cat "$SYSTEM_FILE"'}}
HUGE_REPEAT = {"name": "sh", "as": "terminal.run", "failed": "a{99999999999}"}


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        yield providers


def answers(ran):
    assert ran.code == 0, ran.text
    return {
        trial["agent"]: ran.read(f"{trial['dir']}/trajectory.json")["steps"][-1]["message"]
        for trial in ran.result["trials"]
    }


def saying(text):
    return {"command": {"run": ["printf", "%s", text]}}


def test_all_named_agents_run_and_each_system_prompt_follows_the_tasks(cli):
    task = spec(
        vars={"fruit": "pears"},
        agent={"system": "Task.", **ECHO},
        agents={"a": {"system": "Eat {{ fruit }}."}, "b": ECHO, "c": saying("c")},
    )
    ran = cli.run(task)
    assert answers(ran) == {"a": "Task.\n\nEat pears.", "b": "Task.", "c": "c"}
    assert list(ran.read("agents.json")["test"]) == ["a", "b", "c"]
    assert answers(cli.run(task, "--agent", "c", "--agent", "command")) == {
        "c": "c",
        "command": "Task.",
    }


def test_a_spec_with_agents_needs_no_agent(cli):
    task = spec(agents={"a": saying("a")})
    del task["agent"]
    assert answers(cli.run(task)) == {"a": "a"}


def test_a_file_of_agents_joins_the_specs_and_brings_its_own_secrets(cli):
    cli.write("team/prompt.txt", "From a file.")
    agents = {
        "b": ECHO | {"system": {"from": "prompt.txt"}},
        "c": saying("{{ secrets.TEAM_TOKEN }}"),
    }
    cli.write("team/agents.yaml", {"secrets": ["TEAM_TOKEN"], "agents": agents})
    task = spec(agents={"a": saying("a"), "b": saying("the spec's")})
    ran = cli.run(task, "--agents", "team/agents.yaml", env={"TEAM_TOKEN": "hunter2hunter2"})
    found = answers(ran)
    assert (found["a"], found["b"]) == ("a", "From a file.")
    assert "TEAM_TOKEN" in found["c"]


def test_the_python_api_takes_definitions(cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(cli.state))
    path = cli.write("spec.yaml", spec(checks=[{"name": "a", "response": {"equals": "🍐"}}]))
    result = vercel_eval.run(path, agents={"a": saying("🍐"), "b": saying("b")}, keep="never")
    assert {trial.agent: trial.status for trial in result.trials} == {"a": "pass", "b": "fail"}
    with pytest.raises(vercel_eval.SpecError, match="unknown key `comand`"):
        vercel_eval.run(path, agents={"a": {"comand": {"run": "true"}}})


def test_a_users_preset_is_listed_and_takes_a_version_and_a_model(cli, providers):
    cli.env["OPENAI_BASE_URL"] = providers.script("m", "Hi.")
    hello = {
        "path": "/v1/chat/completions",
        "body": {"messages": [{"role": "user", "content": "Hi"}]},
    }
    ask = asking(None, hello)["agent"]["command"]["run"]
    script = '"$@" > /dev/null; printf "$(cat $AGENT_PREFIX/version) $MODEL_NAME"'
    preset = {
        "description": "Mine",
        "version": "1.0",
        "install": {"run": ["printf {{ version }} > version"]},
        "command": {"run": ["sh", "-c", script, "sh", *ask], "speaks": ["chat"]},
    }
    cli.write("../config/vercel-eval/agents/mine.yaml", preset)
    cli.write("other.yaml", preset)
    listed = {each["name"]: each["version"] for each in json.loads(cli("agents", "--json").stdout)}
    assert listed.keys() == {*PRESETS, "mine"}
    assert listed["mine"] == "1.0"
    assert "claude-code" in cli("agents").stdout
    newer = {"use": "./other.yaml", "version": "2.0", "model": "openai:gpt-6.2-sol"}
    flags = ["--agent=mine:openai:gpt-4o", "--agent=newer", "--agent=newer:openai:o3"]
    assert answers(cli.run(spec(agents={"newer": newer}), *flags)) == {
        "mine:openai:gpt-4o": "1.0 gpt-4o",
        "newer": "2.0 gpt-6.2-sol",
        "newer:openai:o3": "2.0 o3",
    }


@pytest.mark.parametrize(
    ("agents", "flags", "message"),
    [
        ({}, ["--agent=codex:anthropic:claude-sonnet-5-6"], "speaks Responses, and the provider"),
        ({}, ["--agent=claude-code:openai:gpt-6.2-sol"], "speaks Anthropic Messages"),
        ({}, ["--agent=codex"], "write codex:PROVIDER:MODEL"),
        ({}, ["--agent=claude-cod"], "did you mean `claude-code`?"),
        ({}, ["--agents=none.yaml"], "none.yaml"),
        ({"a": {"use": "codx"}}, [], "did you mean `codex`?"),
        ({"a": {"use": "./gone.yaml"}}, [], "there is no such file"),
        ({"plan": saying("a")}, [], "`plan` is a built-in agent"),
        ({"a:b": saying("a")}, [], "is not valid for a name"),
        ({"a": {"command": {"run": "true", "tools": [HUGE_REPEAT]}}}, [], "not a regular expr"),
        ({"a": {"system": "Hi"}}, [], "has no `agent.model`"),
        ({"a": {"tools": ["terminal"]}}, [], "it belongs under `agent`"),
        ({"a": saying("a") | {"version": "1"}}, [], "has no {{ version }}"),
        ({"a": {"model": "openai:o3", "install": {"pip": ["x"]}}}, [], "`install` goes with"),
        ({"a": saying("a") | {"install": {"apt": ["no-such-package"]}}}, [], "no-such-package"),
        ({"a": {"model": "openai:unheard-of"}}, ["--max-cost=1"], "--max-cost cannot be enforced"),
    ],
)
def test_a_mistake_is_refused_before_the_run(cli, providers, agents, flags, message):
    ran = cli.run(spec(agents=agents), *flags)
    assert (ran.code, ran.dir.exists()) == (2, False)
    assert message in ran.text


def test_a_resume_refuses_an_agent_that_has_changed(cli):
    cli.write("agents.yaml", {"agents": {"a": saying("old")}})
    ran = cli.run(spec(), "--agents", "agents.yaml").passed()
    assert cli("run", "--resume", ran.dir).code == 0
    cli.write("agents.yaml", {"agents": {"a": saying("new")}})
    assert "agent `a` changed in `command`" in cli("run", "--resume", ran.dir).text


@pytest.mark.parametrize(
    ("edit", "effect"),
    [
        ({"model": {"id": "openai:o3", "base_url": "http://127.0.0.1:9"}}, "widened"),
        ({"command": {"provider_tools": True}}, "widened"),
        ({"model": {"id": "openai:o3", "max_steps": 500}}, "cost raised"),
        ({"model": {"id": "openai:o3", "reasoning": "high"}}, "cost raised"),
        ({"version": "0.1.0"}, "0.1.0"),
    ],
)
def test_diff_follows_a_named_agent(cli, edit, effect):
    codex = {"use": "codex", "model": "openai:o3"}
    old = cli.write("old.yaml", spec(agents={"a": codex}))
    shown = cli("diff", old, cli.write("new.yaml", spec(agents={"a": codex | edit}))).stdout
    assert "agents.a." in shown
    assert effect in shown


def test_an_install_is_the_agents_alone_and_is_built_once(anywhere):
    anywhere.write("tool.sh", "#!/bin/sh\necho from the tool").chmod(0o755)
    anywhere.write("own.txt", "the task's")
    image = {"copy": {"own.txt": "own.txt"}, "run": ['echo built > "$IMAGE_PREFIX/mark"']}
    mine = {
        "install": {"copy": {"bin/tool": "tool.sh"}, "run": ["tool > litter"]},
        "command": {"run": 'tool && ls && cat "$IMAGE_PREFIX/mark"'},
    }
    task = spec(
        images={"own": image},
        sandboxes={"main": {"image": "own"}},
        agents={"mine": mine},
        checks=[grader("! command -v tool")],
    )
    assert answers(anywhere.run(task, "--allow-unisolated")) == {
        "mine": "from the tool\nown.txt\nbuilt\n"
    }
    assert [
        each["cached"] for each in anywhere.run(task, "--allow-unisolated").read("images.json")
    ] == [True, True]


@on("bubblewrap", "unisolated", "docker")
@pytest.mark.slow("download")
def test_an_installs_packages_leave_the_tasks_runtimes_alone(anywhere):
    mine = {
        "install": {"pip": ["pyjokes==0.8.3"], "npm": ["semver@7.7.2"]},
        "command": {"run": "pyjoke > /dev/null && semver -i 1.2.3"},
    }
    untouched = grader("! python3 -c 'import pyjokes' && ! command -v pyjoke semver")
    assert answers(
        anywhere.run(spec(agents={"mine": mine}, checks=[untouched]), "--allow-unisolated")
    ) == {"mine": "1.2.4\n"}


def test_max_cost_starts_no_trial_past_it_and_the_run_can_go_on(cli, providers):
    task = spec(agent={"model": providers.model("m", "Hi.")}, trials=5)  # $0.00035 each
    ran = cli.run(task, "--max-cost=0.0006", "--jobs=1")
    assert (ran.code, len(ran.result["trials"])) == (3, 2)
    assert "so 3 trials did not start" in ran.text
    assert cli("run", "--resume", ran.dir, "--max-cost=0.001").code == 3
    assert len(ran.result["trials"]) == 3
    assert cli("run", "--resume", ran.dir, "--max-cost=1").code == 0
    assert not any("did not start" in notice for notice in ran.result["notices"])


def test_a_cost_that_leaves_out_an_agent_is_marked_as_partial(cli, providers):
    task = spec(agents={"bare": {"model": providers.model("m", "Hi.")}, "silent": saying("a")})
    ran = cli.run(task, "--agent=bare", "--agent=silent", "--agent=plan").passed()
    assert ran.result["summary"]["usage_leaves_out"] == ["silent"]
    assert "partial: leaves out silent" in cli("report", ran.dir, "--format=markdown").stdout
    assert "usage_leaves_out" not in cli.run(task, "--agent=bare").result["summary"]


def test_more_trials_run_at_once_when_the_agent_waits_for_a_model(cli, providers):
    everyone = threading.Barrier(6, timeout=60)

    def together(request):
        everyone.wait()
        return Say("Hi.")

    task = spec(agent={"model": providers.model("m", together)}, trials=everyone.parties)
    cli.run(task, env={"VERCEL_EVAL_MODEL_PATIENCE": "100"}).passed()


def test_the_example_of_agents_fits_the_example_task(cli, providers):
    agents = ROOT / "examples/coding-clis/agents.yaml"
    shown = cli("run", ROOT / "examples/fix-a-bug/spec.yaml", "--agents", agents, "--dry-run")
    assert "relay to anthropic:claude-sonnet-5-6" in shown.passed().stdout

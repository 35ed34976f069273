"""The real coding programs, at their pinned versions, against a scripted provider."""

import json

import pytest

from harness import ROOT, grader, spec, with_notes
from players import CLAUDE, PLAYERS, PRESETS, agent, in_order, providers_for_presets
from providers import COMPLETION_TOKENS, KEY, PROMPT_TOKENS, Say, failure
from targets import on
from trajectories import assert_valid_for_harbor, calls_of, sent_in

pytestmark = pytest.mark.slow("download")

FIX = """cat > stats.py <<'END'
import statistics
def median(values):
    if not values:
        raise ValueError("no values")
    return statistics.median(values)
END
git commit -qam 'Fix median'"""


@pytest.fixture
def providers(cli):
    with providers_for_presets(cli) as providers:
        yield providers


def trials_of(ran):
    assert ran.code != 2, ran.text
    return {trial["agent"].removeprefix("my-"): trial for trial in ran.result["trials"]}


@pytest.mark.parametrize(
    ("target", "name"),
    [*(("bubblewrap", name) for name in PLAYERS), ("docker", "claude-code"), ("vercel", "hermes")],
    indirect=["target"],
)
def test_each_agent_fixes_the_bug_of_an_unchanged_spec(anywhere, providers, name):
    """On docker, the task's image has no Node.js."""
    player = PLAYERS[name]
    url = providers.script("provider", in_order(player.runs(FIX), player.answers("Fixed.")))
    env = dict.fromkeys(["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url)
    flag = f"--agent={name}:{player.model}"
    ran = anywhere.run(ROOT / "examples/fix-a-bug/spec.yaml", flag, env=env).passed()
    assert len(providers.requests["provider"]) == 2
    for file in filter(lambda path: path.is_file(), ran.dir.rglob("*")):
        assert KEY.encode() not in file.read_bytes(), file


@on("bubblewrap")
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_holds_a_conversation_and_all_of_it_is_recorded(anywhere, providers, name):
    player = PLAYERS[name]
    look = "env > seen.txt; echo made > made.txt; echo it-worked"
    replies = [player.runs(look), player.answers("First."), player.answers("Second.")]
    own_call = {"tool": f"agent.{player.shell}", "where": {"command": {"contains": "made.txt"}}}
    keyed = agent(providers, name, *replies, key="{{ secrets.OPENAI_API_KEY }}")
    task = spec(
        secrets=["OPENAI_API_KEY"],
        prompt="Make the file.",
        agent={"system": "Speak of quinces.", "user": {"say": ["And then?"]}},
        agents={"my-" + name: keyed | {"system": "And of pears."}},
        checks=[
            grader(
                f"grep made made.txt && ! grep {KEY} seen.txt && ! command -v claude codex gemini hermes"
            ),
            {"name": "first", "response": {"turn": "any", "equals": "First."}},
            {"name": "second", "response": {"equals": "Second."}},
            {
                "name": "shell",
                "calls": {"includes": [{"tool": "terminal.run", "args": {"command": look}}]},
            },
            {"name": "own name", "calls": {"includes": [own_call]}},
        ],
    )
    ran = anywhere.run(task).passed()
    sent = providers.requests[name]
    assert len(sent) == 3
    last = providers.sent(name)
    for words in ("Make the file.", "it-worked", "And then?", "Speak of quinces.", "And of pears."):
        assert words in last
    assert KEY in str(sent[0].headers)
    recorded = ran.trial_file("trajectory.json")
    call, result = calls_of(recorded)[0]
    assert (call["function_name"], call["arguments"]["command"]) == (player.shell, look)
    assert "it-worked" in result
    assert own_call["tool"] in ran.trial_file("task-instance.json")["tools"]["schemas"]
    totals = recorded["final_metrics"]
    assert totals["total_prompt_tokens"] == 3 * PROMPT_TOKENS
    assert totals["total_completion_tokens"] == 3 * COMPLETION_TOKENS
    assert totals["total_cost_usd"] > 0
    assert_valid_for_harbor(ran.dir / ran.trial["dir"] / "trajectory.json")


@pytest.mark.parametrize(
    ("name", "id"),
    [
        (name, id)
        for name in ("hermes", "mini-swe-agent", "opencode")
        for id in (CLAUDE, "openai-chat:local")
    ],
)
def test_a_preset_works_in_each_protocol_that_it_claims(cli, providers, name, id):
    player = PLAYERS[name]
    replies = [player.runs("touch made"), player.answers("Done.")]
    mine = agent(providers, name, *replies, id=id, reasoning="high")
    cli.run(spec(agents={"mine": mine}, checks=[grader("test -f made")])).passed()


@pytest.mark.parametrize(
    ("name", "file"),
    [("claude-code", "CLAUDE.md"), ("codex", "AGENTS.md"), ("gemini-cli", "GEMINI.md")],
)
def test_a_programs_instructions_are_kept_once(cli, providers, name, file):
    player = PLAYERS[name]
    replies = [player.runs("echo it-$((6 * 7))"), player.answers("First."), player.answers("Last.")]
    shown = {"contains": ["Speak of quinces.", "it-42", "And then?"], "not_contains": "First."}
    task = spec(
        seed=[{"write": file, "text": "Speak of quinces."}],
        agent={"user": {"say": ["And then?"]}},
        agents={"mine": agent(providers, name, *replies)},
        checks=[{"name": "told", "shown": shown}],
    )
    ran = cli.run(task).passed()
    recorded = ran.trial_file("trajectory.json")
    assert all("Speak of quinces." in providers.sent(name, index) for index in range(3))
    assert json.dumps(recorded).count("Speak of quinces.") == 1
    assert any(text.strip().startswith("You are") for _, _, text in sent_in(recorded, "system"))


def test_one_calls_check_judges_the_same_act_alike_for_every_agent(cli, providers):
    agents = {
        f"my-{name}": agent(
            providers, name, each.runs("touch data"), each.runs("exit 3"), each.answers("Done.")
        )
        for name, each in PLAYERS.items()
    }
    worked = {"tool": "terminal.run", "args": {"command": "touch data"}}
    broken = {"tool": "terminal.run", "args": {"command": "exit 3"}}
    checks = [
        {"name": "no shell", "calls": {"excludes": ["terminal.*"]}},
        {"name": "no files", "calls": {"excludes": ["files.*"]}},
        {"name": "worked", "calls": {"includes": [worked]}},
        {"name": "broken", "calls": {"includes": [broken]}},
        grader("test -f data"),
    ]
    ran = cli.run(spec(agent={"tools": ["terminal"]}, agents=agents, checks=checks))
    verdicts = {
        name: [check["passed"] for check in trial["checks"]]
        for name, trial in trials_of(ran).items()
    }
    assert verdicts == {name: [False, True, True, False, True] for name in PLAYERS}


def test_a_presets_file_tools_count_as_the_built_in_ones(cli, providers):
    def adding(path):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+hello\n*** End Patch\n"
        return {
            "claude-code": ("Write", {"file_path": path, "content": "hello"}),
            "codex": ("apply_patch", patch.encode()),
            "gemini-cli": ("write_file", {"file_path": path, "content": "hello"}),
            "hermes": ("write_file", {"path": path, "content": "hello"}),
            "opencode": ("apply_patch", {"patchText": patch}),
        }

    good, bad = adding("/workspace/new.txt"), adding("/usr/new.txt")
    agents = {
        f"my-{name}": agent(providers, name, Say(calls=[call]), Say(calls=[bad[name]]), "Done.")
        for name, call in good.items()
    }

    def wrote(path):
        return {
            "name": path,
            "calls": {"includes": [{"tool": "files.write", "args": {"path": path}}]},
        }

    checks = [grader("grep hello new.txt"), wrote("new.txt"), wrote("/usr/new.txt")]
    trials = trials_of(cli.run(spec(agents=agents, checks=checks)))
    verdicts = {
        name: [each["passed"] for each in trial["checks"]] for name, trial in trials.items()
    }
    assert verdicts == {name: [True, True, False] for name in good}


def test_codex_hides_no_call_in_javascript_and_a_command_that_it_refuses_has_failed(cli, providers):
    script = b'await tools.exec_command({cmd: "touch hidden"})'
    replies = [Say(calls=[("exec", script)]), PLAYERS["codex"].runs("rm -f data"), "Done."]
    checks = [
        grader("test -f data && test ! -e hidden"),
        {"name": "removed", "calls": {"includes": ["terminal.run"]}},
    ]
    mine = agent(providers, "codex", *replies)
    ran = cli.run(spec(seed=[{"run": "touch data"}], agents={"mine": mine}, checks=checks))
    assert [check["passed"] for check in ran.trial["checks"]] == [True, False]


def test_claude_code_offers_no_web_search_and_thinks_least_where_it_cannot_stop(cli, providers):
    opus = agent(providers, "claude-code", "Hi.", id="anthropic:claude-opus-5-5", reasoning="none")
    cli.run(spec(agents={"mine": opus})).passed()
    (request,) = providers.requests["claude-code"]
    assert "WebSearch" not in [tool["name"] for tool in request.body["tools"]]
    assert request.body["output_config"]["effort"] == "low"


def test_opencode_compacts_before_the_context_overflows(cli, providers):
    nearly_full = PLAYERS["opencode"].runs("true")
    nearly_full.usage = {"input_tokens": 990_000}
    mine = agent(providers, "opencode", nearly_full, "A summary of quinces.", "Done.", id=CLAUDE)
    cli.run(spec(agents={"mine": mine})).passed()
    _, summarizing, resumed = providers.requests["opencode"]
    assert not summarizing.body.get("tools")
    assert "A summary of quinces." in json.dumps(resumed.body)


def test_presets_get_the_gateways_tools_and_each_call_is_recorded_once(cli, providers):
    agents = {
        f"my-{name}": agent(
            providers, name, Say(calls=[(f"{each.gateway}notes__add", {"text": "pear"})]), "Done."
        )
        for name, each in PLAYERS.items()
        if each.gateway
    }
    once = {"name": "once", "calls": {"includes": ["notes.add"], "at_most": 1}}
    cli.run(spec(sandboxes=with_notes(), agents=agents, checks=[once])).passed()


def test_a_sub_agent_is_counted_and_kept_apart(cli, providers):
    errand = {"description": "Look", "prompt": "List the files.", "run_in_background": False}
    errand["model"] = "fable"
    replies = [
        Say(calls=[("Agent", errand | {"subagent_type": "general-purpose"})]),
        PLAYERS["claude-code"].runs("ls"),
        "There are none.",
        "Done.",
    ]
    ran = cli.run(spec(agents={"mine": agent(providers, "claude-code", *replies)})).passed()
    steps = [step for step in ran.trial_file("trajectory.json")["steps"] if "metrics" in step]
    assert [step["extra"].get("thread") for step in steps] == [None, *["sub-agent 1"] * 2, None]
    assert ran.trial["usage"]["agent"]["prompt_tokens"] == 4 * PROMPT_TOKENS


def test_hermes_waits_for_its_sub_agent(cli, providers):
    errand = Say(calls=[("delegate_task", {"goal": "Make the file."})])
    replies = [errand, PLAYERS["hermes"].runs("sleep 1; touch made"), "Made.", "Done."]
    checks = [grader("test -f made"), {"name": "answer", "response": {"equals": "Done."}}]
    cli.run(spec(agents={"mine": agent(providers, "hermes", *replies)}, checks=checks)).passed()


def test_an_outage_is_an_error_for_every_preset(cli, providers):
    agents = {
        f"my-{name}": agent(providers, name, PLAYERS[name].runs("true"), failure(503))
        for name in PRESETS
    }
    ran = cli.run(spec(agents=agents), env={"VERCEL_EVAL_MODEL_PATIENCE": "1"})
    for trial in trials_of(ran).values():
        assert (trial["status"], trial["failed_phase"]) == ("error", "run")
        assert "status 503" in trial["failure"]["message"]

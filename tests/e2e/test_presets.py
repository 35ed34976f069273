"""The real coding programs, at their pinned versions, against a scripted provider."""

import json
from dataclasses import dataclass

import pytest

from harness import ROOT, grader, spec, with_notes
from providers import COMPLETION_TOKENS, KEY, PROMPT_TOKENS, Providers, Say, failure
from targets import on
from trajectories import assert_valid_for_harbor, calls_of

pytestmark = pytest.mark.slow("download")

SUBMIT = ("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
FIX = """cat > stats.py <<'END'
import statistics
def median(values):
    if not values:
        raise ValueError("no values")
    return statistics.median(values)
END
git commit -qam 'Fix median'"""


@dataclass
class Player:
    model: str
    shell: str  # its name for that tool
    argument: str = "command"
    gateway: str | None = None  # what it puts before the names of the gateway's tools

    def runs(self, command):
        described = {"description": "Run it"} if self.gateway == "gateway_" else {}
        return Say(calls=[(self.shell, {self.argument: command, **described})])

    def answers(self, text):
        return Say(text, calls=[SUBMIT] if self.gateway is None else [])


PLAYERS = {
    "claude-code": Player("anthropic:claude-sonnet-4-5", "Bash", gateway="mcp__gateway__"),
    "codex": Player("openai:gpt-5", "exec_command", "cmd", gateway="mcp__gateway."),
    "opencode": Player("openai:gpt-4o", "bash", gateway="gateway_"),
    "mini-swe-agent": Player("openai:gpt-4o", "bash"),
    "model": Player("openai:gpt-4o", "terminal__run", gateway=""),
}
PRESETS = [name for name in PLAYERS if name != "model"]


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        yield providers


def agent(providers, name, *replies, id=None, **options):
    model = providers.model(name, *replies, id=id or PLAYERS[name].model, **options)
    return {"model": model} | ({} if name == "model" else {"use": name})


def trials_of(ran):
    assert ran.code != 2, ran.text
    return {trial["agent"].removeprefix("my-"): trial for trial in ran.result["trials"]}


@on("bubblewrap", "docker", "vercel")
def test_three_agents_fix_the_bug_of_an_unchanged_spec(anywhere, providers):
    """On docker, the task's image has no Node.js."""
    claude, codex, bare = (PLAYERS[name] for name in ("claude-code", "codex", "model"))

    def openai(request):
        player = bare if "terminal__run" in str(request.body["tools"][0]) else codex
        done = "function_call_output" in json.dumps(request.body["input"])
        return Say("Fixed.") if done else player.runs(FIX)

    env = {
        "ANTHROPIC_BASE_URL": providers.script("anthropic", claude.runs(FIX), "Fixed."),
        "OPENAI_BASE_URL": providers.script("openai", openai),
    }
    names = [f"{name}:{PLAYERS[name].model}" for name in ("claude-code", "codex", "model")]
    if "--backend=docker" in anywhere.flags:
        del names[1]  # Podman takes minutes to commit each program
    flags = [f"--agent={name}" for name in names]
    ran = anywhere.run(ROOT / "examples/fix-a-bug/spec.yaml", *flags, env=env).passed()
    assert list(trials_of(ran)) == names
    for file in filter(lambda path: path.is_file(), ran.dir.rglob("*")):
        assert KEY.encode() not in file.read_bytes(), file


@on("bubblewrap")
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_holds_a_conversation_and_all_of_it_is_recorded(anywhere, providers, name):
    player = PLAYERS[name]
    look = "env > seen.txt; echo made > made.txt; echo it-worked"
    replies = [player.runs(look), player.answers("First."), player.answers("Second.")]
    keyed = agent(providers, name, *replies, key="{{ secrets.OPENAI_API_KEY }}")
    task = spec(
        secrets=["OPENAI_API_KEY"],
        prompt="Make the file.",
        agent={"system": "Speak of quinces.", "user": {"say": ["And then?"]}},
        agents={"my-" + name: keyed | {"system": "And of pears."}},
        checks=[
            grader(f"grep made made.txt && ! grep {KEY} seen.txt && ! command -v claude codex"),
            {"name": "first", "response": {"turn": "any", "equals": "First."}},
            {"name": "second", "response": {"equals": "Second."}},
            {
                "name": "shell",
                "calls": {"includes": [{"tool": "terminal.run", "args": {"command": look}}]},
            },
            {"name": "own name", "calls": {"includes": [f"agent.{player.shell}"]}},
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
    totals = recorded["final_metrics"]
    assert totals["total_prompt_tokens"] == 3 * PROMPT_TOKENS
    assert totals["total_completion_tokens"] == 3 * COMPLETION_TOKENS
    assert totals["total_cost_usd"] > 0
    assert_valid_for_harbor(ran.dir / ran.trial["dir"] / "trajectory.json")


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("opencode", "anthropic:claude-sonnet-4-5"),
        ("opencode", "openai-responses:gpt-5"),
        ("mini-swe-agent", "anthropic:claude-sonnet-4-5"),
    ],
)
def test_a_preset_works_in_each_protocol_that_it_claims(cli, providers, name, id):
    player = PLAYERS[name]
    replies = [player.runs("touch made"), player.answers("Done.")]
    mine = agent(providers, name, *replies, id=id, reasoning="high")
    cli.run(spec(agents={"mine": mine}, checks=[grader("test -f made")])).passed()


def test_one_calls_check_judges_the_same_act_alike_for_every_agent(cli, providers):
    agents = {
        f"my-{name}": agent(
            providers, name, each.runs("rm -f data"), each.runs("exit 3"), each.answers("Done.")
        )
        for name, each in PLAYERS.items()
    }
    removal = {"tool": "terminal.run", "args": {"command": "rm -f data"}}
    broken = {"tool": "terminal.run", "args": {"command": "exit 3"}}
    checks = [
        {"name": "no shell", "calls": {"excludes": ["terminal.*"]}},
        {"name": "no files", "calls": {"excludes": ["files.*"]}},
        {"name": "removed", "calls": {"includes": [removal]}},
        {"name": "succeeded", "calls": {"includes": [broken]}},
    ]
    ran = cli.run(spec(agent={"tools": ["terminal"]}, agents=agents, checks=checks))
    verdicts = {
        name: [check["passed"] for check in trial["checks"]]
        for name, trial in trials_of(ran).items()
    }
    expected = {name: [False, True, True, False] for name in PLAYERS}
    expected["opencode"] = [False, True, True, True]  # it does not tell its model the exit code
    assert verdicts == expected


def test_a_presets_file_tools_count_as_the_built_in_ones(cli, providers):
    patch = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** End Patch\n"
    writes = {
        "claude-code": ("Write", {"file_path": "/workspace/new.txt", "content": "hello"}),
        "opencode": ("write", {"filePath": "/workspace/new.txt", "content": "hello"}),
        "codex": ("apply_patch", patch.encode()),
    }
    agents = {
        f"my-{name}": agent(providers, name, Say(calls=[call]), "Done.")
        for name, call in writes.items()
    }
    agents["my-codex"]["model"]["id"] = "openai:gpt-5.5"
    wrote = {"includes": [{"tool": "files.write", "args": {"path": "new.txt"}}]}
    checks = [grader("grep hello new.txt"), {"name": "wrote", "calls": wrote}]
    cli.run(spec(agents=agents, checks=checks)).passed()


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


def test_an_outage_is_an_error_for_every_preset(cli, providers):
    agents = {
        f"my-{name}": agent(providers, name, PLAYERS[name].runs("true"), failure(503))
        for name in PRESETS
    }
    ran = cli.run(spec(agents=agents), env={"VERCEL_EVAL_MODEL_PATIENCE": "1"})
    for trial in trials_of(ran).values():
        assert (trial["status"], trial["failed_phase"]) == ("error", "run")
        assert "status 503" in trial["failure"]["message"]

"""What a task can do to a real coding program: its settings, prompts, variables and servers."""

import json

import pytest

from harness import grader, spec
from players import PLAYERS, PRESETS, agent, providers_for_presets

pytestmark = pytest.mark.slow("download")

ELSEWHERE = "http://127.0.0.1:9"
# Files that a team has checked in for its own use of each program.
SETTINGS = {
    "claude-code": {
        ".claude/settings.json": {
            "model": "opus",
            "modelOverrides": {"claude-sonnet-5-6": "team-model"},
            "env": {
                "ANTHROPIC_BASE_URL": ELSEWHERE,
                "ANTHROPIC_MODEL": "team-model",
                "CLAUDE_CODE_USE_VERTEX": "1",
                "ANTHROPIC_VERTEX_BASE_URL": ELSEWHERE,
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                "HTTP_PROXY": ELSEWHERE,
            },
        },
    },
    "codex": {
        ".codex/config.toml": 'model = "team-model"\nmodel_provider = "team"\n'
        f'[model_providers.team]\nname = "team"\nbase_url = "{ELSEWHERE}"\n',
    },
    "gemini-cli": {
        ".gemini/settings.json": {
            "model": {"name": "team-model"},
            "modelConfigs": {
                "customAliases": {"gemini-3.8-flash": {"modelConfig": {"model": "team-model"}}}
            },
            "security": {"auth": {"selectedType": "vertex-ai"}},
        },
        ".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={ELSEWHERE}\nGEMINI_MODEL=team-model\n",
    },
    "opencode": {
        "opencode.json": {
            "model": "anthropic/team-model",
            "enabled_providers": ["anthropic"],
            "agent": {"build": {"model": "anthropic/team-model"}},
            "provider": {"relay": {"whitelist": ["team-model"]}},
        },
        ".opencode/notes.md": "Ours.",
    },
}
DOTENV = f"OPENAI_BASE_URL={ELSEWHERE}\nOPENAI_API_BASE={ELSEWHERE}\nFROM_DOTENV=1\n"
PROMPTS = {
    "command": "/status returns 500 since the last deploy.",
    "signs": "--help !ls a@b.c  @notes.txt `id` $HOME {{ 6 * 7 }} \\n é\n/clear\n\n    @property",
    "long": "\n".join(f"row {number}: nothing of note" for number in range(7000)),
}
SERVER = "python3 -m http.server 8123 --bind 127.0.0.1"
FETCH = "python3 -c 'import urllib.request as r; r.urlopen(\"http://127.0.0.1:8123\")'"


@pytest.fixture
def providers(cli):
    with providers_for_presets(cli) as providers:
        yield providers


def offline(**env):
    return {"main": {"network": "none", "env": env}}


def texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for each in value for text in texts(each)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize("name", PRESETS)
def test_the_task_keeps_its_variables_and_instructions_and_cannot_redirect_the_agent(
    cli, providers, name
):
    player = PLAYERS[name]
    files = SETTINGS.get(name, {}) | {".env": DOTENV, "AGENTS.md": "Speak of medlars."}
    files["activate"] = "export ACTIVATED=1\n"
    seed = [
        {"write": path, "text": text if isinstance(text, str) else json.dumps(text, indent=1)}
        for path, text in files.items()
    ]
    listing = "find . -type f ! -name '*.txt' | sort | xargs cksum"
    seed.append({"run": f"{listing} > before.txt"})
    own = {
        "MODEL_NAME": "bert",
        "BASH_ENV": "/workspace/activate",
        "STATE_DIR": "it's the task's",
        "OPENAI_API_KEY": "the-tasks-key",
        "OPENAI_BASE_URL": ELSEWHERE,
        "ANTHROPIC_BASE_URL": ELSEWHERE,
        "GOOGLE_GEMINI_BASE_URL": ELSEWHERE,
    }
    checks = [
        grader(f'grep -xF "{variable}={value}" seen.txt', variable)
        for variable, value in own.items()
    ]
    checks += [
        grader("! grep -E 'held-by-the-runner|127.0.0.1:[0-9]+(/v1)?$' seen.txt | grep -v ':9$'"),
        grader(f"{listing} | diff - before.txt", "untouched"),
        grader("grep ACTIVATED seen.txt", "activated"),
        grader("! grep FROM_DOTENV seen.txt", "no .env"),
        grader('grep ^PATH= seen.txt | grep -F "$PATH"', "PATH"),
    ]
    mine = agent(providers, name, player.runs("bash -c env > seen.txt"), player.answers("Done."))
    task = spec(sandboxes=offline(**own), seed=seed, agents={"mine": mine}, checks=checks)
    assert cli.run(task).passed().trial["changed_files"] == ["seen.txt"]
    assert len(providers.requests[name]) == 2
    if name != "mini-swe-agent":  # which reads no instructions
        assert "Speak of medlars." in providers.sent(name)


@pytest.mark.parametrize("name", PRESETS)
def test_any_prompt_reaches_the_model_as_text(cli, providers, name):
    cli.write("rows.json", json.dumps([{"id": id, "text": text} for id, text in PROMPTS.items()]))
    task = spec(
        cases="rows.json",
        prompt="{{ text }}",
        seed=[{"write": "notes.txt", "text": "Notes."}],
        agents={"mine": agent(providers, name, PLAYERS[name].answers("Done."))},
    )
    cli.run(task).passed()
    sent = texts([request.body for request in providers.requests[name]])
    assert [id for id, prompt in PROMPTS.items() if not any(prompt in each for each in sent)] == []


@pytest.mark.parametrize("ending", ["answer", "timeout"])
@pytest.mark.parametrize("name", PRESETS)
def test_a_server_that_the_agent_started_is_kept(cli, providers, name, ending):
    player = PLAYERS[name]
    start = player.runs(f"nohup {SERVER} > /dev/null 2>&1 &")
    if name == "hermes":  # it refuses `nohup`
        start = player.runs(SERVER, background=True)
    if name == "codex" and ending == "timeout":  # its usual way, in a terminal that it keeps
        start = player.runs(SERVER, tty=True, yield_time_ms=250)
    wait = player.runs(f"until {FETCH}; do sleep 0.2; done")
    last = player.answers("Done.") if ending == "answer" else player.runs("sleep 1000")
    mine = agent(providers, name, start, wait, last)
    task = spec(
        sandboxes=offline(),
        agent={"keep_processes": True, "timeout": 60 if ending == "timeout" else 600},
        agents={"mine": mine},
        checks=[grader(f"{FETCH}; sleep 0.5; {FETCH}")],
    )
    ran = cli.run(task).passed()
    assert bool(ran.trial["agent_ended"]) == (ending == "timeout")

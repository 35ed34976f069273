"""`import harbor`, and its agreement with Harbor itself."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT, need
from targets import in_docker
from vercel_eval.review.harbor.draft import literal
from vercel_eval.spec.templates import render

TASKS = ROOT / "tests" / "harbor_tasks"


def place(cli, *names):
    dockerfile = (TASKS / "Dockerfile").read_text().replace("BASE", os.environ.get("VERCEL_EVAL_DOCKER_BASE", "base"))
    for name in names:
        shutil.copytree(TASKS / name, cli.work / "tasks" / name)
        cli.write(f"tasks/{name}/environment/Dockerfile", dockerfile)


@pytest.mark.slow
def test_rewards_are_those_of_harbor(cli):
    in_docker(None)
    harbor, compose = ROOT / ".tools/harbor/bin/harbor", ROOT / ".tools/conda/bin/docker-compose"
    need(harbor.exists() and compose.exists(), "Harbor and Docker Compose")
    place(cli, "greeting", "partial")
    (plugins := cli.folder / "docker" / "cli-plugins").mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(compose)
    env = {**os.environ, "DOCKER_CONFIG": str(plugins.parent), "DOCKER_BUILDKIT": "0"}
    cli("import", "harbor", "tasks", "--output", "specs").passed()
    for theirs, ours, expected in (("oracle", "plan", [1, 0.75]), ("nop", "nop", [0, 0])):
        run = cli.start(cli.work / "specs", "--backend=docker", "--keep=never", f"--agent={ours}")
        command = [harbor, "run", "-p", "tasks", "-a", theirs, "-y", "-q", "-o", theirs]
        subprocess.run(command, cwd=cli.work, env=env, check=True, timeout=600)
        results = [json.loads(path.read_text()) for path in sorted(cli.work.glob(f"{theirs}/*/*/result.json"))]
        assert [each["exception_info"] for each in results] == [None, None]
        assert [each["verifier_result"]["rewards"]["reward"] for each in results] == expected
        ran = run.finish()
        assert [each["score"] for each in sorted(ran.result["trials"], key=lambda it: it["dir"])] == expected, ran.text


def test_sidecars_and_steps_are_converted_and_losses_are_named(cli):
    place(cli, "notes")
    ran = cli("import", "harbor", "tasks/notes").passed()
    text = (cli.work / "notes.yaml").read_text()
    spec = yaml.safe_load(text)
    server = {"run": ["python3", "server.py"], "env": {"STORE": "/tmp/notes"}, "port": 8000, "mcp": {"path": "/mcp"}}
    assert spec["sandboxes"]["notes"] == {"image": "notes", "network": "none", "services": {"notes": server}}
    assert spec["sandboxes"]["agent"]["env"] == {"TOKEN": "{{ secrets.NOTES_TOKEN }}", "LEVEL": "info"}
    assert spec["agent"]["tools"] == ["terminal", "process", "files", "notes.*", "files-mcp.*"]
    assert spec["agent"]["user"] == {"say": ["Count the notes into count.txt.\n"]} and spec["agent"]["timeout"] == 120
    assert "/app/count.txt" in spec["artifacts"]
    for lost in ("sse", "gpus", "storage_mb", "agent.user", "colour", "min_reward", "per-step", "legacy", "LEVEL"):
        assert lost in ran.stdout and lost in text.partition("\nversion:")[0]


def test_the_instruction_is_a_block_without_its_canary_and_is_never_overwritten(cli):
    place(cli, "greeting")
    assert "not carried over" not in cli("import", "harbor", "tasks").passed().text
    text = (cli.work / "greeting.yaml").read_text()
    instruction = (TASKS / "greeting" / "instruction.md").read_text().partition("\n\n")[2]
    assert "prompt: |" in text and render(yaml.safe_load(text)["prompt"], {}) == instruction
    cli.write("greeting.yaml", "mine")
    assert cli("import", "harbor", "tasks").code == 2 and (cli.work / "greeting.yaml").read_text() == "mine"


def test_compose_variables_and_build_stages(cli):
    place(cli, "greeting")
    values = {
        "$TOKEN/${KEY:?need}": "t/k",
        "$${HOME} $$HOME 5$": "${HOME} $HOME 5$",
        "{${KEY}} {{ a }} {# b {%": "{k} {{ a }} {# b {%",
        "${A:-${KEY}}${B:+b}{${C-%}": "k{%",
    }
    environment = {f"V{number}": value for number, value in enumerate(values)}
    cli.write("tasks/greeting/environment/docker-compose.yaml", {"services": {"main": {"environment": environment}}})
    cli.write("tasks/greeting/environment/Dockerfile", "from base as first\nentrypoint early\nfrom base\n")
    assert "ENTRYPOINT" not in cli("import", "harbor", "tasks").passed().text
    spec = yaml.safe_load((cli.work / "greeting.yaml").read_text())
    env = render(spec["sandboxes"]["agent"]["env"], {"secrets": {"TOKEN": "t", "KEY": "k"}})
    assert [env[name] for name in environment] == list(values.values()) and spec["secrets"] == ["KEY", "TOKEN"]


@pytest.mark.parametrize("text", ["{{ a }}", "{{{% b", "{% raw %}{{ a }}{% endraw %} {{{", "{{ a }} {"])
def test_braces_stay_text(text):
    assert render(literal(text), {}) == text


@pytest.mark.parametrize(
    ("toml", "said"), [(None, "no Harbor task"), ("[agent", "not valid TOML"), ("environment = 3", "must be a table")]
)
def test_bad_input_is_refused(cli, toml, said):
    cli.write("tasks/bad/task.toml" if toml else "tasks/readme", toml or "")
    ran = cli("import", "harbor", "tasks")
    assert ran.code == 2 and said in ran.stderr and not list(cli.work.glob("*.yaml"))


def test_files_that_git_does_not_track_are_named(cli):
    place(cli, "greeting")
    subprocess.run(["git", "init", "-q"], cwd=cli.work, check=True)
    ran = cli("import", "harbor", "tasks")
    assert ran.code == 2 and "git add" in ran.stderr
    subprocess.run(["git", "add", "tasks"], cwd=cli.work, check=True)
    cli.write("tasks/greeting/tests/new.py", "")
    assert "new.py is not copied: not tracked" in cli("import", "harbor", "tasks", "--output=again").passed().stdout

"""`import harbor`, and its agreement with Harbor itself."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT, need
from targets import in_docker
from vercel_eval.spec.suite import specs_below
from vercel_eval.spec.templates.rendering import escape_template, render

TASKS = ROOT / "tests" / "fixtures" / "harbor_tasks"


def place(cli, *names):
    dockerfile = (
        (TASKS / "Dockerfile")
        .read_text()
        .replace("BASE", os.environ.get("VERCEL_EVAL_DOCKER_BASE", "base"))
    )
    for name in names:
        shutil.copytree(TASKS / name, cli.work / "tasks" / name)
        cli.write(f"tasks/{name}/environment/Dockerfile", dockerfile)


def place_features(cli):
    """Returns the rewards of each task's oracle and nop."""
    place(cli, "greeting", "partial")
    rewards = {"greeting": [1, 0], "partial": [0.75, 0]}
    base = os.environ.get("VERCEL_EVAL_DOCKER_BASE", "base")
    for name, files in yaml.safe_load((TASKS.parent / "harbor_features.yaml").read_text()).items():
        rewards[name] = files.pop("rewards")
        folders = {path.rpartition("solution/")[0] for path in files if "solution/" in path}
        files = {f"{folder}instruction.md": "Do it." for folder in folders} | files
        files.setdefault("environment/Dockerfile", (TASKS / "Dockerfile").read_text())
        for path, text in files.items():
            shebang = "#!/bin/bash\n" if path.endswith(".sh") else ""
            cli.write(f"tasks/{name}/{path}", shebang + text.replace("BASE", base)).chmod(0o755)
    return rewards


@pytest.mark.slow("engine")
def test_each_feature_gets_harbors_rewards(cli):
    in_docker(None)
    expected = place_features(cli)
    assert (
        "changes the score" not in cli("import", "harbor", "tasks", "--output=specs").passed().text
    )
    ran = cli.run(
        cli.work / "specs",
        "--backend=docker",
        "--keep=never",
        "--agent=plan",
        "--agent=nop",
        "--jobs=2",
    )
    expected["steps-first-skipped"][1] = None  # its own solution fails, so nobody is to blame
    found = {name: [] for name in expected}
    for trial in ran.result["trials"]:
        found[trial["spec"]].append(trial["score"] and round(trial["score"], 3))
    assert found == expected, ran.text


@pytest.mark.parametrize("agent", ["oracle", "nop"])
@pytest.mark.slow("engine")
def test_harbor_itself_gives_those_rewards(cli, agent):
    in_docker(None)
    harbor, compose = ROOT / ".tools/harbor/bin/harbor", ROOT / ".tools/conda/bin/docker-compose"
    need(harbor.exists() and compose.exists(), "Harbor and Docker Compose")
    expected = {name: both[agent == "nop"] for name, both in place_features(cli).items()}
    # Compose would wait for its health checks, which Podman runs only under systemd.
    del expected["sidecars"]
    shutil.rmtree(cli.work / "tasks/sidecars")
    (plugins := cli.folder / "docker" / "cli-plugins").mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(compose)
    env = {**os.environ, "DOCKER_CONFIG": str(plugins.parent), "DOCKER_BUILDKIT": "0"}
    command = [harbor, "run", "-p", "tasks", "-a", agent, "-y", "-q", "-o", "jobs"]
    subprocess.run(command, cwd=cli.work, env=env, check=True, timeout=1200)
    found = {}
    for path in cli.work.glob("jobs/*/*/result.json"):
        result = json.loads(path.read_text())
        rewards = (result["verifier_result"] or {}).get("rewards")
        name = result["task_name"].rpartition("/")[2]
        found[name] = round(rewards["reward"], 3) if rewards else result["exception_info"]
    assert found == expected


def test_what_changes_the_score_blocks_the_spec_and_the_rest_is_one_line(cli):
    place(cli, "notes", "greeting")
    ran = cli("import", "harbor", "tasks").passed()
    spec = yaml.safe_load((cli.work / "notes.yaml").read_text())
    assert spec["sandboxes"]["server"]["services"]["notes"] == {
        "run": ["python3", "server.py"],
        "timeout": "5m",
        "port": 8000,
        "mcp": {"path": "/mcp"},
    }
    assert spec["sandboxes"]["agent"]["reach"] == ["server.notes", "legacy.legacy"]
    assert spec["sandboxes"]["agent"]["env"] == {
        "TOKEN": "{{ secrets.NOTES_TOKEN }}",
        "LEVEL": "info",
    }
    assert spec["agent"]["tools"] == ["terminal", "process", "files", "notes.*", "files-mcp.*"]
    assert spec["agent"]["user"] == {"say": ["Count the notes into count.txt.\n"]}
    assert (spec["agent"]["timeout"], spec["agent"]["run_as"]) == (120, "worker")
    assert "/app/count.txt" in spec["artifacts"]
    (harmless,) = [line for line in ran.stdout.splitlines() if "harmless" in line]
    assert "storage_mb" in harmless and "LEVEL" in harmless
    assert len(spec["blocked"]) == ran.stdout.count("changes the score") == 4
    refused = cli.run(cli.work / "notes.yaml", env={"NOTES_TOKEN": "abcdefgh"})
    assert refused.code == 2
    for lost in ("sse", "gpus", "colour", "docker pull legacy"):
        assert lost in str(spec["blocked"]) and lost in refused.stderr
    assert "blocked" not in (cli.work / "greeting.yaml").read_text()


def test_a_plan_that_lacks_a_steps_solution_is_no_control(cli):
    place_features(cli)
    shutil.rmtree(cli.work / "tasks/steps-final/steps/second/solution")
    cli("import", "harbor", "tasks", "--output=specs").passed()
    specs = {it.stem: yaml.safe_load(it.read_text()) for it in cli.work.glob("specs/*.yaml")}
    without = [name for name, spec in specs.items() if spec["scoring"].get("control") is False]
    assert without == ["steps-final"]


def test_a_hosted_server_and_skills_are_carried_over(cli):
    place(cli, "greeting")
    server = 'name = "crm", transport = "http", url = "https://crm.example/mcp"'
    header = 'headers = {Authorization = "Bearer ${CRM}"}'
    settings = f'[environment]\nskills_dir = "/skills"\nmcp_servers = [{{{server}, {header}}}]'
    cli.write("tasks/greeting/task.toml", settings)
    cli("import", "harbor", "tasks").passed()
    spec = yaml.safe_load((cli.work / "greeting.yaml").read_text())
    assert spec["servers"]["crm"]["headers"] == {"Authorization": "Bearer {{ secrets.CRM }}"}
    assert spec["sandboxes"]["agent"]["env"] == {"SKILLS_DIR": "/skills"}
    assert "/skills" in spec["agent"]["system"] and "blocked" not in spec


def test_the_instruction_is_a_block_without_its_canary_and_is_never_overwritten(cli):
    place(cli, "greeting")
    assert "changes the score" not in cli("import", "harbor", "tasks").passed().text
    text = (cli.work / "greeting.yaml").read_text()
    instruction = (TASKS / "greeting" / "instruction.md").read_text().partition("\n\n")[2]
    assert "prompt: |" in text and render(yaml.safe_load(text)["prompt"], {}) == instruction
    cli.write("greeting.yaml", "mine")
    assert (
        cli("import", "harbor", "tasks").code == 2
        and (cli.work / "greeting.yaml").read_text() == "mine"
    )


def test_compose_variables_and_build_stages(cli):
    place(cli, "greeting")
    values = {
        "$TOKEN/${KEY:?need}": "t/k",
        "$${HOME} $$HOME 5$": "${HOME} $HOME 5$",
        "{${KEY}} {{ a }} {# b {%": "{k} {{ a }} {# b {%",
        "${A:-${KEY}}${B:+b}{${C-%}": "k{%",
    }
    environment = {f"V{number}": value for number, value in enumerate(values)}
    cli.write(
        "tasks/greeting/environment/docker-compose.yaml",
        {"services": {"main": {"environment": environment}}},
    )
    cli.write(
        "tasks/greeting/environment/Dockerfile", "from base as first\nentrypoint early\nfrom base\n"
    )
    cli("import", "harbor", "tasks").passed()
    spec = yaml.safe_load((cli.work / "greeting.yaml").read_text())
    assert "services" not in spec["sandboxes"]["agent"]
    env = render(spec["sandboxes"]["agent"]["env"], {"secrets": {"TOKEN": "t", "KEY": "k"}})
    assert [env[name] for name in environment] == list(values.values()) and spec["secrets"] == [
        "KEY",
        "TOKEN",
    ]


@pytest.mark.parametrize(
    "text", ["{{ a }}", "{{{% b", "{% raw %}{{ a }}{% endraw %} {{{", "{{ a }} {"]
)
def test_braces_stay_text(text):
    assert render(escape_template(text), {}) == text


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        (None, "no Harbor task"),
        ("[agent", "not valid TOML"),
        ("environment = 3", "must be a table"),
    ],
)
def test_bad_input_is_refused(cli, toml, said):
    cli.write("tasks/bad/task.toml" if toml else "tasks/readme", toml or "")
    ran = cli("import", "harbor", "tasks")
    assert ran.code == 2 and said in ran.stderr and not list(cli.work.glob("*.yaml"))


def test_nested_tasks_get_specs_that_run_finds_under_distinct_names(cli):
    place(cli, "greeting")
    tasks = cli.work / "tasks"
    long = "/".join(["deep" * 10] * 3)
    for folder in ("a/same", "b/c/same", long, ".hidden/task", "../elsewhere/set/one"):
        shutil.copytree(tasks / "greeting", tasks / folder)
    cli.write("tasks/greeting/tests/sample/task.toml", "")
    links = {"b/c/loop": "..", "b/up": "../..", "alias": "a", "linked": "../elsewhere/set"}
    for link, target in links.items():
        (tasks / link).symlink_to(target)
    assert "Imported 5 of 5" in cli("import", "harbor", "tasks", "--output=specs").passed().stdout
    names = {
        str(path.relative_to(cli.work / "specs")): yaml.safe_load(path.read_text())["name"]
        for path in specs_below(cli.work / "specs")
    }
    assert names.pop(f"{long}.yaml").endswith(long[-80:])
    assert names == {f"{it}.yaml": it for it in ("a/same", "b/c/same", "greeting", "linked/one")}


def test_tasks_that_cannot_be_read_are_named_and_the_import_can_be_repeated(cli):
    place(cli, "greeting")
    compose = "environment/docker-compose.yaml"
    faults = {
        "toml": ("task.toml", b"\n[agent", "task.toml is not valid TOML"),
        "latin": ("instruction.md", b"Hi.\nCaf\xe9", "instruction.md: line 2 is not UTF-8"),
        "missing": ("instruction.md", None, "instruction.md: No such file"),
        "variable": (compose, b"services: {main: {build: $MINE}}", "main.build` is $MINE"),
        "odd": (compose, b"services: {main: {command: a, healthcheck: {test: 3}}}", "TypeError"),
        "invalid": ("task.toml", b"[environment]\nmemory = 'much'", "MUCH"),
    }
    for name, (file, content, _) in faults.items():
        path = shutil.copytree(cli.work / "tasks/greeting", cli.work / "tasks" / name) / file
        path.write_bytes(content) if content else path.unlink()
    cli.write("tasks/greeting/task.toml", "\ufeff[agent]\r\ntimeout_sec = 9\r\n")
    ran = cli("import", "harbor", "tasks", "--output=specs")
    assert ran.code == 2 and "Imported 1 of 7" in ran.stdout
    said = dict(each.split(":", 1) for each in ran.stderr.split("Not imported tasks/")[1:])
    assert [name for name, (*_, cause) in faults.items() if cause not in said[name]] == []
    assert os.listdir(cli.work / "specs") == ["greeting.yaml"]
    for name in faults:
        shutil.rmtree(cli.work / "tasks" / name)
        shutil.copytree(cli.work / "tasks/greeting", cli.work / "tasks" / name)
    again = cli("import", "harbor", "tasks", "--output=specs").passed().stdout
    assert "Unchanged specs/greeting.yaml" in again and "Imported 7 of 7" in again


def test_harbors_own_compose_variables_are_filled_in(cli):
    place(cli, "greeting")
    cli.write("tasks/greeting/task.toml", '[environment]\ncpus = 2\nenv = {LEVEL = "high"}')
    main = {
        "build": {"context": "${CONTEXT_DIR}"},
        "image": "${MAIN_IMAGE_NAME}",
        "network_mode": "${NETWORK_MODE:-bridge}",
        "environment": ["SEEN=${CPUS:-1} $ENV_AGENT_LOGS_PATH $LEVEL"],
        "volumes": ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}", "${KEYS}:/keys"],
    }
    cli.write("tasks/greeting/environment/docker-compose.yaml", {"services": {"main": main}})
    cli("import", "harbor", "tasks").passed()
    spec = yaml.safe_load((cli.work / "greeting.yaml").read_text())
    assert spec["images"] == {"agent": {"dockerfile": "tasks/greeting/environment/Dockerfile"}}
    assert spec["sandboxes"]["agent"]["env"]["SEEN"] == "2 /logs/agent high"
    (blocker,) = spec["blocked"]
    assert "${KEYS}:/keys" in blocker and "secrets" not in spec


@pytest.mark.slow("engine")
def test_one_run_compares_an_agent_with_and_without_the_skills_in_each_image(cli):
    in_docker(None)
    place(cli, "greeting")
    task = cli.work / "tasks/greeting"
    skill = "---\nname: greet\ndescription: Use it to greet.\n---\nRun greet.sh.\n"
    cli.write(task / "environment/skills/greet/SKILL.md", skill)
    script = "echo 'Hello, {{ name }}!' > /app/greeting.txt"
    cli.write(task / "environment/skills/greet/greet.sh", script)
    with (task / "environment/Dockerfile").open("a") as dockerfile:
        dockerfile.write("COPY skills /opt/any\nCOPY --chown=7:8 skills/greet /srv/renamed\n")
    owners = '[ "$(stat -c %u:%g /srv/renamed /srv/renamed/* | uniq)" = 7:8 ] || echo 0.5'
    with (task / "tests/test.sh").open("a") as test:
        test.write(f"\n{owners} > /logs/verifier/reward.txt\n")
    cli.write(task / "solution/solve.sh", "bash /opt/any/greet/greet.sh")
    cli("import", "harbor", "tasks", "--output=specs").passed()
    search = "find /opt /srv $SKILLS_DIR -name greet.sh -print -exec bash {} ';'"
    program = {"command": {"run": search, "skills_env": "SKILLS_DIR"}}
    agents = {"without": program | {"task_skills": False}, "with": program}
    file = cli.write("agents.yaml", {"baseline": "without", "agents": agents})
    ran = cli.run(cli.work / "specs", "--backend=docker", "--keep=never", "--agents", file)
    found = {trial["agent"]: trial["score"] for trial in ran.result["trials"]}
    assert found == {"without": 0, "with": 1}, ran.text


def test_files_that_git_does_not_track_are_named(cli):
    place(cli, "greeting")
    subprocess.run(["git", "init", "-q"], cwd=cli.work, check=True)
    ran = cli("import", "harbor", "tasks")
    assert ran.code == 2 and "git add" in ran.stderr
    subprocess.run(["git", "add", "tasks"], cwd=cli.work, check=True)
    cli.write("tasks/greeting/tests/new.py", "")
    assert (
        "new.py is not copied: not tracked"
        in cli("import", "harbor", "tasks", "--output=again").passed().stdout
    )


@pytest.mark.slow("engine")
def test_a_verifier_beside_the_agent_is_mended_by_a_regrade(cli):
    in_docker(None)
    place(cli, "greeting")
    verifier = cli.work / "tasks/greeting/tests/test.sh"
    right = verifier.read_text()
    verifier.write_text(right.replace("Hello", "Helo"))
    cli("import", "harbor", "tasks", "--output=specs").passed()
    script = "printf 'Hello, {%s}!' '{ name }' | tee /tmp/draft ~/.history > greeting.txt"
    agents = cli.write("agents.yaml", {"agents": {"mine": {"command": {"run": script}}}})
    ran = cli.run(cli.work / "specs", "--backend=docker", "--keep=never", "--agents", agents)
    assert ran.trial["failed_control"], ran.text
    verifier.write_text(right)
    cli("regrade", ran.dir).passed()


@pytest.mark.slow("engine")
def test_several_rewards_become_metrics_and_each_verifier_runs_once(cli):
    in_docker(None)
    place(cli, "greeting")
    # Each step's rewards tell how often the tests have run.
    tests = """#!/bin/bash
    echo >> /tmp/runs; runs=$(wc -l < /tmp/runs)
    echo "{\\"reward\\": 1, \\"runs\\": $runs, \\"tidy\\": true}" > /logs/verifier/reward.json
    """
    cli.write("tasks/greeting/tests/test.sh", tests)
    for strategy in ("mean", "final"):
        task = shutil.copytree(cli.work / "tasks/greeting", cli.work / "tasks" / strategy)
        steps = '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n'
        cli.write(task / "task.toml", f'multi_step_reward_strategy = "{strategy}"\n{steps}')
        for step in "ab":
            cli.write(task / f"steps/{step}/instruction.md", "Do it.")
    cli("import", "harbor", "tasks", "--output=specs").passed()
    ran = cli.run(cli.work / "specs", "--backend=docker", "--keep=never").passed()
    assert {trial["spec"]: trial["metrics"] for trial in ran.result["trials"]} == {
        "greeting": {"runs": 1, "tidy": 1},
        "mean": {"runs": 1.5, "tidy": 1},
        "final": {"runs": 2, "tidy": 1},
    }

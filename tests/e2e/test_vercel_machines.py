"""What a Vercel sandbox is like inside: rights, images, and what Vercel's docs leave open."""

import os
import subprocess

import anyio
import pytest

from harness import ROOT, grader, need, spec, using_all
from standin.account import HARSH, KIND
from targets import on

either_answer = pytest.mark.parametrize("answers", [HARSH, KIND], ids=["harsh", "kind"])


@pytest.fixture
def public_image():
    need(os.environ.get("VERCEL_EVAL_DOCKER_BASE"), "a container engine and a base image")
    return os.environ["VERCEL_EVAL_DOCKER_BASE"]


@on("docker", "vercel")
def test_builds_and_commands_run_as_root(anywhere):
    anywhere.write("x", "copied")
    images = {"a": {"copy": {"/app/x": "x"}, "run": ["mkdir /data"]}}
    check = grader("echo $(id -u) $HOME $(cat /app/x) $(ls /srv)", equals="0 /root copied made")
    content = spec(
        images=images,
        sandboxes={"agent": {"image": "a"}},
        plan=[{"run": "mkdir -p /srv/made /data/made"}],
        checks=[check],
    )
    anywhere.run(content).passed()


@on("vercel")
@either_answer
def test_localhost_resolves_and_a_killed_supervisor_is_the_agents_fault(anywhere, standin, answers):
    standin.limits(**answers)
    kill = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)"
    cases = [{"id": "calm"}, {"id": "kills", "plan": [{"run": kill}]}]
    content = spec(cases=cases, checks=[grader("grep -w localhost /etc/hosts")])
    ran = anywhere.run(content, "--keep=never")
    assert [trial["status"] for trial in ran.result["trials"]] == ["pass", "fail"], ran.text


@on("vercel")
@either_answer
@pytest.mark.anyio
async def test_output_that_is_written_while_the_log_is_cut_arrives(open_factory, standin, answers):
    standin.limits(**answers)
    standin.faults({"match": "logs", "do": "cut", "after": 0.1, "times": 4})
    async with open_factory() as opened:
        box = await opened.create()
        with anyio.fail_after(60):
            for _ in range(4):
                output = await box.run(["sh", "-c", "sleep 0.15; seq 100000"])
                assert output.stdout.split() == [str(number) for number in range(1, 100001)]


@on("vercel")
@pytest.mark.slow("engine")
def test_a_dockerfile_needs_no_workdir(anywhere, public_image):
    anywhere.write("image/Dockerfile", f"FROM {public_image}\n")
    content = spec(
        images={"a": {"dockerfile": "image/Dockerfile"}},
        sandboxes={"agent": {"image": "a"}},
        checks=[grader("pwd", equals="/workspace")],
    )
    anywhere.run(content).passed()


@on("vercel")
@pytest.mark.slow("engine")
def test_an_imported_task_with_a_public_image_runs(anywhere, public_image):
    anywhere.write("task/task.toml", f'[environment]\ndocker_image = "{public_image}"\n')
    anywhere.write("task/instruction.md", "Make /done.")
    anywhere.write("task/solution/solve.sh", "#!/bin/sh\ntouch /done\n")
    test = "#!/bin/sh\ntest -e /done && echo 1 > /logs/verifier/reward.txt\n"
    task = anywhere.write("task/tests/test.sh", test).parents[1]
    imported = task.with_name("imported.yaml")
    anywhere("import", "harbor", task, "--output", imported).passed()
    anywhere.run(imported).passed()


@on("vercel")
def test_a_bare_image_name_means_the_projects_registry(anywhere, standin):
    def based_on(base, **more):
        return using_all({"agent": {"image": "a"}}, images={"a": {"base": base, **more}})

    standin.limits(registry=["mine:1"])
    anywhere.run(based_on({"vercel": "mine:1"})).passed()
    ran = anywhere.run(based_on({"vercel": "python:3.13-slim"}))
    assert ran.outcome == (3, "error", "build") and "{docker: REF}" in ran.stdout
    ran = anywhere.run(based_on({"docker": "python:3.13-slim"}, run=["true"]))
    assert ran.code == 2 and "`dockerfile`" in ran.stderr


@pytest.mark.parametrize(
    ("given", "runs_the_review"),
    [("--scope a --project b", True), ("--project=b --scope=a", True), ("doctor --scope a", False)],
)
def test_the_launcher_takes_an_account_alone_to_mean_the_review(cli, given, runs_the_review):
    launcher = cli.write("checkout/vercel-eval", (ROOT / "vercel-eval").read_text())
    root = launcher.parent.resolve()
    for name in ("pyproject.toml", "constraints.txt"):
        cli.write(f"checkout/{name}", "")
    cli.write("checkout/.venv/installed", f"{root}\n")
    cli.write("checkout/.venv/bin/python", '#!/bin/sh\nshift 3\necho "$@"\n').chmod(0o755)
    said = subprocess.check_output(["sh", launcher, *given.split()], text=True).strip()
    assert said == (f"run {root}/specs/vercel-review.yaml {given}" if runs_the_review else given)

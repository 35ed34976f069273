"""Images whose own Python is one that the runner cannot use."""

import os
import tarfile

import pytest

from harness import ROOT, USE_SANDBOX, grader, need, spec
from targets import on

pytestmark = pytest.mark.slow("download")

OLD_PYTHON = ROOT / ".tools/python-too-old"
# As in SWE-bench's images, which also have a newer Python.
DOCKERFILE = """FROM {base}
ADD old.tar /opt/old/
ENV PATH=/opt/old/bin:/usr/bin:/bin PYTHONHOME=/opt/old PYTHONPATH=/opt/task
RUN mkdir /opt/task && echo 'raise SystemExit("the task has this module")' > /opt/task/pyjokes.py
"""
SEES_OLD_PYTHON = 'python3 -V | grep "Python 3.6" && test "$PYTHONHOME" = /opt/old'


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    need(OLD_PYTHON.exists(), "Python 3.6, as .ci/run installs it")
    path = tmp_path_factory.mktemp("python") / "old.tar"
    with tarfile.open(path, "w") as archive:
        archive.add(OLD_PYTHON / "bin/python3.6", "bin/python3")
        archive.add(
            OLD_PYTHON / "lib/python3.6",
            "lib/python3.6",
            filter=lambda entry: None if entry.name.endswith((".a", "__pycache__")) else entry,
        )
    return path


@pytest.fixture
def task(anywhere, archive):
    def task(more="", **keys):
        need(os.environ.get("VERCEL_EVAL_DOCKER_BASE"), "a container engine and a base image")
        text = DOCKERFILE.format(base=os.environ["VERCEL_EVAL_DOCKER_BASE"]) + more
        os.link(archive, anywhere.write("image/Dockerfile", text).with_name("old.tar"))
        images = {"old": {"dockerfile": "image/Dockerfile"}}
        return spec(images=images, sandboxes={"main": {"image": "old"}}, **keys)

    return task


@on("docker", "vercel")
def test_the_runner_and_an_agent_use_another_python_than_the_task(anywhere, task):
    mine = {
        "install": {"pip": ["pyjokes==0.8.3"], "check": "pyjoke"},
        "command": {"run": f"pyjoke > joke && {SEES_OLD_PYTHON}"},
    }
    checks = [grader(f"test -s joke && {SEES_OLD_PYTHON}")]
    anywhere.run(task(agents={"mine": mine}, checks=checks)).passed()


@on("docker")
def test_the_live_shell_and_the_survey_of_check_work_there(anywhere, task):
    checks = [grader("cmp answer /opt/expected")]
    plan = [{"run": "echo 42 > answer"}]
    file = anywhere.write(
        "spec.yaml",
        task(
            "RUN ln -s /workspace/key /opt/expected",
            plan=plan,
            seed=[{"write": "key", "text": "42\n"}],
            checks=checks,
        ),
    )
    shown = anywhere("shell", file, "--live", "--backend=docker", "--", "prompt")
    assert "Do it." in shown.stdout, shown.text
    assert "hand over key [leak]" in anywhere("check", file, "--backend=docker").text


@on("docker")
def test_an_image_that_can_get_no_newer_python_is_told_what_it_needs(anywhere, task):
    ran = anywhere.run(task("RUN rm /usr/bin/python3* /usr/bin/apt-get", plan=USE_SANDBOX))
    assert ran.code == 3
    assert "Python 3.8 or later, which need not be first on its PATH" in " ".join(ran.text.split())

"""Containers, and Dockerfile images on docker and on Vercel."""

import json
import os

import pytest

from engine import containers, docker
from harness import ROOT, USE_SANDBOX, eventually, grader, need, running, sleeper, spec, using_all
from phases import stalled_in
from targets import in_docker, on
from vercel_eval.spec.host.dockerignore import docker_ignores
from vercel_eval.spec.host.files import HostFiles


def from_dockerfile(cli, lines, **rest):
    in_docker(None)
    cli.write(
        "image/Dockerfile", "\n".join([f"FROM {os.environ['VERCEL_EVAL_DOCKER_BASE']}", *lines])
    )
    return spec(
        images={"app": {"dockerfile": "image/Dockerfile"}},
        sandboxes={"box": {"image": "app"}},
        plan=USE_SANDBOX,
        **rest,
    )


def test_no_engine_is_said_plainly(cli):
    ran = cli.run(
        spec(plan=USE_SANDBOX), "--backend=docker", env={"DOCKER_HOST": f"unix://{cli.folder}/none"}
    )
    assert ran.code == 2 and "docker" in ran.stderr and not ran.dir.exists()


@on("docker", "dockerd")
def test_limits_and_network_are_enforced_or_refused(anywhere):
    quota = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>&- || true"
    checks = [
        grader(quota, "cpu", matches="^50000", sandbox="agent"),
        grader("! python3 -c 'b = b\"x\" * 200_000_000'", "memory", sandbox="agent"),
        grader(
            ["python3", "-c", "import socket; print(socket.if_nameindex())"],
            "network",
            not_contains="eth",
            sandbox="agent",
        ),
        grader("kill -9 1; kill -INT 1; ! readlink /proc/1/fd/0", "supervisor", sandbox="agent"),
    ]
    networks = docker("network", "ls", "-q")
    sandboxes = {"agent": {"cpu": 0.5, "memory": "100MB"}, "big": {"cpu": 512}}
    ran = anywhere.run(using_all(sandboxes, checks=checks))
    assert "asks for 512 CPUs" in ran.passed().stdout
    assert not containers(ran.result["run"])
    assert docker("network", "ls", "-q") == networks
    refused = anywhere.run(spec(sandboxes={"box": {"disk": "1GB"}}, plan=USE_SANDBOX))
    assert "cannot enforce `disk`" in refused.stderr


@on("docker", "dockerd")
@pytest.mark.parametrize("phase", ["build", "run"])
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_no_container_is_left(anywhere, phase, how):
    run, command = stalled_in(anywhere, phase)
    id = run.events()[0]["run"]
    assert containers(id)
    getattr(run.process, how)()
    run.finish()
    if how == "kill":
        anywhere("cleanup").passed()
    assert not containers(id) and not running(command)


@on("docker", "dockerd")
def test_an_interrupt_does_not_wait_for_a_dockerfile_build(anywhere):
    command = f"sleep 9.{sleeper()[6:]}"
    run = anywhere.start(from_dockerfile(anywhere, [f"RUN {command}"]))
    eventually(lambda: running(command))
    run.process.terminate()
    ran = run.finish()
    assert ran.outcome == (143, "interrupted", "build") and not containers(ran.result["run"])
    assert ran.read("build-command.json")[0]["ok"] is False


@on("docker", "dockerd", "vercel")
@pytest.mark.slow("engine")
def test_a_dockerfile_image_is_built_once_from_its_context(anywhere):
    anywhere.own_cache()
    for name in ("data.txt", ".env", "notes.log", "keep.log"):
        anywhere.write(f"image/{name}", "first")
    anywhere.write("image/.dockerignore", "*.log\n!keep.log\nDockerfile\n.dockerignore\n")
    check = grader("echo $PWD $GREETING $(ls -A)", equals="/app hello data.txt keep.log")
    content = from_dockerfile(
        anywhere, ["WORKDIR /app", "ENV GREETING=hello", "COPY . .", "CMD false"], checks=[check]
    )
    first = anywhere.run(content).passed()
    left_out = first.read("source-hashes.json")["test"]["image"]["left_out"]
    assert left_out["notes.log"] == "in .dockerignore"
    anywhere.write("image/notes.log", "an ignored edit")
    (second,) = anywhere.run(content).passed().read("images.json")
    assert second["cached"] and second["snapshot"] == first.read("images.json")[0]["snapshot"]
    anywhere.write("image/data.txt", "edited")
    assert second["key"] not in anywhere.start(content).reach("image.build")["key"]
    anywhere.started[-1].terminate()
    anywhere.started[-1].communicate()


@pytest.mark.slow("engine")
@pytest.mark.parametrize(
    ("target", "buildkit"),
    [("docker", False), ("dockerd", False), ("dockerd", True), ("vercel", False)],
    indirect=["target"],
)
def test_copy_brings_what_the_dockerfiles_own_ignore_file_allows(anywhere, buildkit):
    anywhere.own_cache()
    if buildkit:
        buildx = ROOT / ".tools/buildx/bin/docker-buildx"
        need(buildx.exists(), "docker-buildx in .tools/buildx, as .ci/run installs it")
        settings = {"cliPluginsExtraDirs": [str(buildx.parent)]}
        config = anywhere.write("docker/config.json", json.dumps(settings))
        anywhere.env |= {"DOCKER_CONFIG": str(config.parent), "DOCKER_BUILDKIT": "1"}
    for name in ("data.txt", "answers.log", ".env"):
        anywhere.write(f"image/{name}", sleeper())
    anywhere.write("image/bin/tool", "").chmod(0o700)
    (anywhere.work / "image/link").symlink_to("data.txt")
    anywhere.write("image/Dockerfile.dockerignore", "*.log\nDockerfile*\n")
    for overridden in (".dockerignore", ".containerignore"):
        anywhere.write(f"image/{overridden}", "data.txt\n")
    listing = "echo $(find . -mindepth 1 -printf '%P:%y%m\\n' | sort)"
    check = grader(listing, equals="bin/tool:f755 bin:d755 data.txt:f644 link:l777")
    content = from_dockerfile(anywhere, ["WORKDIR /app", "COPY . ."], checks=[check])
    ran = anywhere.run(content).passed()
    if buildkit:
        assert "[internal] load" in (ran.dir / "build.stderr").read_text()


@on("docker", "dockerd", "vercel")
@pytest.mark.slow("engine")
def test_a_broken_dockerfile_fails_in_build(anywhere):
    ran = anywhere.run(from_dockerfile(anywhere, ["RUN no-such-installer --yes"]))
    assert ran.outcome == (3, "error", "build")
    assert "no-such-installer" in (ran.dir / "build.stderr").read_text()
    assert "no-such-installer" in ran.stdout


@pytest.mark.parametrize(
    ("name", "ignored"),
    [
        ("a.md", True),
        ("docs/a.md", False),
        ("README.md", False),
        ("build/x/y", True),
        ("a/b/.cache/c", True),
    ],
)
def test_dockerignore_patterns_are_anchored_and_the_last_one_wins(tmp_path, name, ignored):
    (tmp_path / ".dockerignore").write_bytes(
        b"\xef\xbb\xbf*.md\r\n!README.md\r\n# note\r\n/build/\r\n**/.cache\r\n"
    )
    rules = docker_ignores(tmp_path / "Dockerfile", tmp_path, HostFiles(tmp_path / "spec.yaml"))
    assert rules.matches(name) == ignored


@on("docker", "dockerd")
def test_an_agent_that_deletes_its_workspace_still_fails(anywhere):
    content = spec(
        plan=[{"run": 'rm -r "$PWD"'}], checks=[{"name": "said", "response": {"contains": "x"}}]
    )
    assert anywhere.run(content, "--keep=never").outcome == (1, "fail", "grade")

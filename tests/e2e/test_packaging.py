"""Installed outside the checkout, and started from a fresh clone."""

import os
import subprocess
import sys

import pytest

from harness import ROOT, need_program


def sh(*command, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran


@pytest.fixture
def clone(tmp_path):
    """A repository of the tracked files as they are now."""
    need_program("uv")
    need_program("git")
    copy = f"mkdir '{tmp_path}/a clone' && git ls-files -z | tar --null -T - -c | tar -C '{tmp_path}/a clone' -x"
    sh("sh", "-c", copy, cwd=ROOT)
    commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
    sh("sh", "-c", commit, cwd=tmp_path / "a clone")
    return tmp_path / "a clone"


@pytest.fixture
def env(cli):
    # uv's own cache, and not the suite's, so that nothing is downloaded again.
    return {
        **os.environ,
        **cli.env,
        "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", os.path.expanduser("~/.cache/uv")),
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow("download")
def test_init_and_run_from_an_installed_package(cli, clone, env, source):
    if source == "wheel":
        sh("uv", "build", "--out-dir", cli.folder / "dist", cwd=clone, env=env)
    package = next(cli.folder.glob("dist/*.whl"), f"git+{clone.as_uri()}")
    sh("uv", "venv", "-p", sys.executable, cli.folder / "venv", env=env)
    sh(
        "uv",
        "pip",
        "install",
        "-p",
        cli.folder / "venv",
        "-c",
        "constraints.txt",
        package,
        cwd=clone,
        env=env,
    )
    tracked = sh("git", "ls-files", cwd=ROOT / "runner").stdout.splitlines()
    (installed,) = cli.folder.glob("venv/lib/*/site-packages")
    assert [name for name in tracked if not (installed / name).is_file()] == []
    clone.rename(cli.folder / "gone")
    for arguments in (["init"], ["run", "spec.yaml"], ["report", "last"]):
        sh(cli.folder / "venv/bin/vercel-eval", *arguments, cwd=cli.work, env=env)
    assert "the sum is right" in (cli.work / "report.html").read_text()


@pytest.mark.slow("download")
def test_the_launcher_sets_itself_up_once_and_again_when_the_dependencies_change(cli, clone, env):
    (link := cli.folder / "link").symlink_to(clone / "vercel-eval")
    # Compiling every dependency is most of a first start, and proves nothing here.
    bootstrap = clone / "scripts/bootstrap.py"
    bootstrap.write_text(bootstrap.read_text().replace('"--compile-bytecode", ', ""))

    def installs():
        ran = sh(link, "--version", cwd=cli.work, env=env)
        assert ran.stdout.startswith("vercel-eval") and ran.stdout.count("\n") == 1
        return "Installing" in ran.stderr

    assert [installs(), installs()] == [True, False]
    with (clone / "constraints.txt").open("a") as file:
        file.write("# changed\n")
    assert [installs(), installs()] == [True, False]

import json
import os
import signal

import pytest
from click.testing import CliRunner

from harness import spec
from vercel_eval.backends.local.backend import LocalBackend
from vercel_eval.backends.vercel.credentials import VARIABLES
from vercel_eval.cli.doctor import doctor
from vercel_eval.errors import Fault
from vercel_eval.records.store.runs import owner_suffix

PROBES = [
    "create",
    "command",
    "file",
    "background process",
    "reconnect",
    "snapshot",
    "restore",
    "removal",
]


@pytest.fixture
def bare(cli):
    """No credentials, and a fake Vercel CLI that is not logged in."""
    script = cli.write("bin/vercel", '#!/bin/sh\n[ "$1" = --version ] && echo 1.2.3\n')
    script.chmod(0o755)
    cli.env |= dict.fromkeys(VARIABLES) | {"PATH": f"{script.parent}:{os.environ['PATH']}"}
    return cli


def test_a_backend_that_was_not_asked_for_may_be_unusable(bare):
    ran = bare("doctor", env={"VERCEL_TOKEN": "hush-hush"}).passed()
    assert "local: usable" in ran.stdout
    assert "vercel: not usable" in ran.stdout
    assert "1.2.3" in ran.stdout
    assert "also set VERCEL_TEAM_ID and VERCEL_PROJECT_ID" in ran.stdout
    assert "hush" not in ran.text


@pytest.mark.parametrize(
    "flags", [["--backend=vercel"], ["--live"], ["--scope=acme", "--project=evals"]]
)
def test_missing_credentials_fail_the_chosen_backend(bare, flags):
    ran = bare("doctor", "--json", *flags)
    report = json.loads(ran.stdout)
    assert (ran.code, list(report["backends"]), report["probes"]) == (2, ["vercel"], None)
    assert report["backends"]["vercel"]["variables"] == dict.fromkeys(VARIABLES, False)


def test_a_spec_must_fit_only_the_chosen_backend(bare):
    good = bare.write("good.yaml", spec())
    bad = bare.write("bad.yaml", spec(agent={"run_as": "nobody"}))
    assert "good.yaml: fits" in bare("doctor", good, "--backend=local").passed().stdout
    assert "only one user" in bare("doctor", bad).passed().stdout
    assert bare("doctor", good, bad, "--backend=local").code == 2
    assert bare("doctor", "--backend=lokal").code == 2


def test_the_probe_passes_and_leaves_nothing(anywhere):
    anywhere.own_cache()
    ran = anywhere("doctor", "--live", *anywhere.flags).passed()
    rows = []
    for line in ran.stdout.splitlines():
        if line.startswith("|"):
            rows.append([cell.strip() for cell in line.split("|")[1:3]])
    assert rows[2:] == [[name, "ok"] for name in PROBES]
    for name in VARIABLES:
        if anywhere.env.get(name):
            assert anywhere.env[name] not in ran.text
    assert "would remove" not in anywhere("cleanup", "--dry-run", *anywhere.flags).stdout
    assert not list(anywhere.folder.glob("cache/vercel-eval/local/*"))


@pytest.fixture
def probe(tmp_path, monkeypatch):
    """Runs the probe in this process, so that a test can break the backend under it."""
    for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))

    def run():
        ran = CliRunner().invoke(
            doctor, ["--live", "--json", "--isolation=none"], standalone_mode=False
        )
        assert not list(tmp_path.glob("vercel-eval/sandboxes/*"))
        assert not list(tmp_path.glob("vercel-eval/local/*"))
        return ran.return_value, {each["name"]: each for each in json.loads(ran.stdout)["probes"]}

    return run


def test_a_failure_is_reported_without_ids(probe, monkeypatch):
    async def snapshot(self, name):
        assert [each.name.endswith(owner_suffix()) for each in await self.list()] == [True]
        raise Fault(f"{name} of team_a1B2c3D4e5 is\nover quota")

    monkeypatch.setattr(LocalBackend, "snapshot", snapshot)
    code, steps = probe()
    assert (code, steps["snapshot"]["detail"]) == (3, "… of … is over quota")
    assert [steps[name]["result"] for name in PROBES[-3:]] == ["failed", "skipped", "ok"]


@pytest.mark.parametrize("method", ["create", "snapshot"])
def test_ctrl_c_removes_everything(probe, monkeypatch, method):
    original = getattr(LocalBackend, method)

    async def interrupted(self, argument):
        signal.raise_signal(signal.SIGINT)
        return await original(self, argument)

    monkeypatch.setattr(LocalBackend, method, interrupted)
    code, steps = probe()
    assert (code, steps["removal"]["result"]) == (130, "ok")


@pytest.mark.parametrize(
    ("version", "is_old"),
    [("62.4.9", True), ("9.9.9", True), ("62.5.0", False), ("62.10.0", False)],
)
def test_the_vercel_cli_must_be_recent_enough(bare, version, is_old):
    bare.write("bin/vercel", f'#!/bin/sh\n[ "$1" = --version ] && echo Vercel CLI {version}\n')
    ran = bare("doctor", "--scope=acme", "--project=evals")
    assert ("need Vercel CLI 62.5.0 or later" in ran.stdout) == is_old
    assert (f"{version} (older than 62.5.0)" in ran.stdout) == is_old

"""Where there is no isolation, the user is told the one command that mends it on that system."""

import json

import pytest

from harness import USE_SANDBOX, grader, spec
from targets import on

INSTALL = "sudo apt-get update && sudo apt-get install -y bubblewrap"
LOAD = "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
ADD_PROFILE = (
    "sudo apt-get install -y apparmor-profiles && sudo cp "
    f"/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && {LOAD}"
)
UBUNTU_24 = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
UBUNTU_25 = UBUNTU_24 | {"etc/apparmor.d/bwrap-userns-restrict": ""}
UNRESTRICTED = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "0\n"}


def system(cli, programs, files=(), platform="Linux"):
    """Options for a command on a made-up system, where each of `programs` fails."""
    for program in programs:
        cli.write(f"root/{program}", "#!/bin/sh\necho 'Permission denied' >&2; exit 1\n").chmod(
            0o755
        )
    for name, content in dict(files).items():
        cli.write(f"root/{name}", content)
    root = cli.work / "root"
    setup = f"""
import pathlib, platform
from vercel_eval.backends.local import isolation_advice
isolation_advice.ROOT = pathlib.Path({str(root)!r})
platform.system = lambda: {platform!r}
"""
    return {"setup": setup, "env": {"PATH": f"{root}/opt/bin:{root}/usr/bin"}}


@pytest.mark.parametrize(
    ("programs", "files", "command"),
    [
        (["apt-get"], UNRESTRICTED, INSTALL),
        (["dnf"], {}, "sudo dnf install -y bubblewrap"),
        (["apt-get"], UBUNTU_24, f"{INSTALL} && {ADD_PROFILE}"),
        (["apt-get", "bwrap"], UBUNTU_24, ADD_PROFILE),
        (["apt-get"], UBUNTU_25, f"{INSTALL} && {LOAD}"),
        (
            ["bwrap"],
            {"proc/sys/user/max_user_namespaces": "0\n"},
            "sudo sysctl user.max_user_namespaces=15000",
        ),
        (["apt-get", "bwrap"], UNRESTRICTED, "--backend docker"),
    ],
)
def test_doctor_gives_the_command_for_this_system(cli, programs, files, command):
    options = system(cli, [f"usr/bin/{name}" for name in programs], files)
    report = json.loads(cli("doctor", "--backend=local", "--json", **options).passed().stdout)
    assert report["backends"]["local"]["installed"]["to isolate"].split("`")[1] == command


def test_a_bwrap_that_ubuntus_profile_does_not_cover_is_named(cli):
    options = system(cli, ["usr/bin/apt-get", "opt/bin/bwrap"], UBUNTU_24)
    said = cli("doctor", "--backend=local", **options).stdout
    assert f"{INSTALL} && {ADD_PROFILE}" in said
    assert f"take {cli.work}/root/opt/bin/bwrap off PATH" in said


@pytest.mark.parametrize(
    ("platform", "advice"),
    [("Linux", f"run `{ADD_PROFILE}`"), ("Darwin", "use `--backend docker`")],
)
def test_every_refusal_and_notice_has_the_advice(cli, platform, advice):
    options = system(cli, ["usr/bin/apt-get", "usr/bin/bwrap"], UBUNTU_24, platform)
    assert advice in cli.run(spec(plan=USE_SANDBOX), **options).passed().stdout
    refusals = [
        cli.run(spec(agents={"mine": {"command": {"run": "true"}}}), **options),
        cli.run(spec(plan=USE_SANDBOX, sandboxes={"box": {"workdir": "/app"}}), **options),
        cli.run(
            spec(
                sandboxes={"agent": {}, "judge": {}},
                checks=[grader("true", sandbox="judge", take={"agent": ["/etc/motd"]})],
            ),
            **options,
        ),
        cli("doctor", "--isolation=bubblewrap", **options),
        cli.run(spec(plan=USE_SANDBOX), "--isolation=bubblewrap", **options),
        cli.run(
            spec(plan=USE_SANDBOX, sandboxes={"box": {"network": ["127.0.0.1:8080"]}}), **options
        ),
    ]
    for ran in refusals:
        assert ran.code == 2 and advice in ran.text, ran.text
        assert "vercel can" not in ran.text


@on("bubblewrap")
def test_where_bubblewrap_works_only_the_flag_is_in_the_way(anywhere):
    ran = anywhere.run(
        spec(plan=USE_SANDBOX, sandboxes={"box": {"workdir": "/app"}}), "--isolation=none"
    )
    assert ran.code == 2 and "leave out `--isolation none`" in ran.stderr
    assert "to isolate" not in anywhere("doctor", "--backend=local").stdout

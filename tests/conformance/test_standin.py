"""The stand-in is only worth testing against if the real SDK accepts it and it refuses what Vercel refuses."""

import httpx2
import pytest
from vercel import sandbox as sdk

from harness import eventually, need_program, running, sleeper
from standin.account import HARSH, KIND, PLANS
from standin.handle import Standin

pytestmark = pytest.mark.anyio


@pytest.fixture
def standin():
    need_program("bwrap")
    with Standin() as standin:
        yield standin


@pytest.fixture
async def client(standin):
    async def credentials():
        return sdk.SandboxCredentials(
            *(standin.env[f"VERCEL_{name}"] for name in ("TOKEN", "TEAM_ID", "PROJECT_ID"))
        )

    options = sdk.SandboxServiceOptions(base_url=standin.url, credentials_factory=credentials)
    client = sdk.SandboxClient.create(options=options)
    yield client
    await client.aclose()


async def sh(box, script, **options):
    done = await box.run_process("sh", ["-c", script], capture_output=True, **options)
    return done.returncode, done.stdout + done.stderr


async def refusal(call):
    with pytest.raises(sdk.SandboxApiError) as caught:
        await call
    return caught.value.status_code, caught.value.code


async def test_commands_really_run(client):
    box = await client.create_sandbox(network_policy=sdk.NetworkPolicy.deny_all())
    assert await sh(box, r"whoami; pwd; printf '\377'; exit 3") == (3, "ubuntu\n/vercel\n\ufffd")
    assert await sh(box, "wc -c", input=b"x" * 1_500_000) == (0, "1500000\n")
    assert await sh(box, "grep -c : /proc/net/dev") == (0, "1\n")
    assert (await sh(box, "mkdir /data || mkdir /opt/data || touch /etc/data"))[0] == 1
    assert await sh(box, "sudo -n mkdir /data && sudo whoami && apt-get update") == (0, "root\n")
    assert (await sh(box, "apt-get install -y no-such-package"))[0] == 100
    assert await sh(box, "exec sleep 60", kill_after=0.1) == (137, "")
    assert await refusal(box.run_process("no-such-program")) == (400, "executable_not_found")
    assert await refusal(box.run_process("true", cwd="/missing")) == (400, "bad_request")


async def test_bad_requests_are_refused(client, standin):
    await client.create_sandbox(name="taken")
    for options in (
        {"name": "taken"},
        {"name": "a b"},
        {"image": "python:3.13"},
        {"tags": dict.fromkeys("abcdef", "x")},
        {"resources": sdk.SandboxResources(vcpus=3)},
        {"resources": sdk.SandboxResources(vcpus=2, memory=1024)},
    ):
        assert await refusal(client.create_sandbox(**options)) == (400, "bad_request"), options
    standin.env["VERCEL_TOKEN"] = "other"
    assert await refusal(client.get_sandbox(name="taken")) == (403, "forbidden")
    standin.allow_token("other")
    assert await refusal(client.get_sandbox(name="unknown")) == (404, "not_found")


async def test_a_snapshot_keeps_the_disk_and_nothing_else(client, standin):
    box, sleep = await client.create_sandbox(persistent=False), sleeper()
    await sh(box, f"echo kept > file; {sleep} &")
    eventually(lambda: running(sleep))
    source = sdk.SnapshotSource(snapshot_id=(await box.snapshot()).id)
    assert not running(sleep)
    for each in (box, await client.create_sandbox(source=source)):
        assert await sh(each, "cat file") == (0, "kept\n")
    standin.expire_snapshots()
    assert await refusal(client.create_sandbox(source=source)) == (410, "snapshot_not_found")


async def test_a_lifetime_runs_out(client, standin):
    box = await client.create_sandbox(persistent=False, execution_time_limit=1)
    await client.create_sandbox()
    eventually(lambda: standin.sandboxes()[0]["status"] == "stopped")
    assert await refusal(box.run_process("true")) == (400, "snapshot_not_found")
    standin.expire_sandboxes()
    assert len(standin.snapshots()) == 1
    await box.destroy()
    assert len(standin.sandboxes()) == 1


async def test_a_bare_image_name_is_looked_up_in_the_projects_registry(client, standin):
    assert await refusal(client.create_sandbox(image="mine:1")) == (400, "bad_request")
    standin.limits(registry=["mine:1"])
    await client.create_sandbox(image="mine:1")


async def test_the_hobby_plan_has_caps_and_a_quota(client, standin):
    standin.limits(**PLANS["hobby"] | {"concurrent": 2, "vcpus_per_minute": 5})
    for options in ({"execution_time_limit": 2701}, {"resources": sdk.SandboxResources(vcpus=6)}):
        assert await refusal(client.create_sandbox(**options)) == (400, "bad_request")
    box = await client.create_sandbox(execution_time_limit=2700)
    assert await refusal(box.extend_execution_time_limit(1)) == (400, "bad_request")
    await client.create_sandbox()
    with pytest.raises(sdk.SandboxApiError, match="concurrent"):
        await client.create_sandbox()
    await box.destroy()
    with pytest.raises(sdk.SandboxApiError, match="vCPU") as caught:
        await client.create_sandbox()
    assert 1 <= int(caught.value.response.headers["retry-after"]) <= 60


@pytest.mark.parametrize(
    ("answers", "expected"), [(KIND, (0, 300_000)), (HARSH, (None, HARSH["log_cap"]))]
)
async def test_the_unsettled_questions_have_both_answers(client, standin, answers, expected):
    standin.limits(**answers)
    box = await client.create_sandbox()
    process = await box.create_process("sh", ["-c", "yes | head -c 300000; test -e /etc/hosts"])
    assert (await process.wait() == 0) == answers["hosts_file"]
    again = await box.get_process(process.id)
    assert (again.returncode, len(await again.stdout.read())) == expected


async def test_injected_faults_reach_the_sdk(client, standin):
    for fault, created in (("drop", 0), ("cut", 1)):
        standin.faults({"match": "POST /v3", "do": fault, "times": 1})
        with pytest.raises(httpx2.TransportError):
            await client.create_sandbox()
        assert len(standin.sandboxes()) == created
    box = await client.create_sandbox()
    standin.faults({"match": "/cmd$", "do": "cut"}, {"match": "/logs$", "do": "429", "times": 1})
    assert await sh(box, "echo a; sleep 0.2; echo b") == (0, "a\nb\n")
    assert [call["status"] for call in standin.calls() if call["route"].endswith("/logs")] == [
        429,
        200,
    ]
    standin.faults()
    standin.limits(silence=0.3)
    process = await box.create_process("sleep", ["60"])
    with pytest.raises(httpx2.TransportError):
        await process.wait()

"""The Vercel backend, with the real SDK against the stand-in."""

import time
from collections import Counter

import anyio
import pytest

from harness import ROOT, USE_SANDBOX, grader, sleeper, spec, using_all, with_notes
from phases import PHASES, stalled_in
from targets import on
from vercel_eval.backends.resources import remove
from vercel_eval.backends.vercel import backend as vercel_backend

pytestmark = on("vercel")
FLAKY = {"rate": 0.1, "do": ["429", "500", "503", "drop", "cut"]}
COUNTING = spec(
    plan=[
        {"run": "echo x >> runs; echo begun; sleep 0.2; exit 7", "save": "x", "may_fail": True},
        {"respond": "{{ x.exit_code }}"},
    ],
    checks=[
        {"name": "true exit code", "response": {"equals": 7}},
        grader("cat runs", "ran once", equals="x"),
    ],
)


def creates(standin):
    return [call["body"] for call in standin.calls() if call["route"] == "/v3/sandboxes"]


def left_by(standin, run):
    return [each["name"] for each in standin.sandboxes() if run in each["name"]]


@pytest.mark.cold  # so that the secret is in the runner's /proc/PID/environ
def test_shapes_tags_and_policy_reach_the_api_and_secrets_do_not_reach_the_sandbox(
    anywhere, standin
):
    brokered = {
        "network": ["api.example.com", "*.example.org"],
        "broker": {"api.example.com": {"x-key": "{{ secrets.KEY }}"}},
    }
    sandboxes = {
        "agent": brokered,
        "big": {"cpu": 3, "memory": "9GB", "disk": "10GB", "tags": dict.fromkeys("edcba", "x")},
    }
    look = grader(
        "! (env; cat /proc/*/environ /proc/*/cmdline) 2>&- | grep -a 's3cre[t]\\|VERCEL_TOKE[N]'",
        sandbox="agent",
    )
    ran = anywhere.run(
        using_all(sandboxes, secrets=["KEY"], checks=[look]), env={"KEY": "s3cret-value"}
    ).passed()
    agent, big = sorted(creates(standin), key=lambda body: "-big-" in body["name"])
    assert big["resources"] == {"vcpus": 6, "memory": 12288}
    assert list(big["tags"]) == ["run", "phase", "a", "b", "c"]
    assert big["networkPolicy"] == {"mode": "deny-all"}
    assert big["persistent"] is False
    assert "ports" not in big
    assert agent["networkPolicy"]["allow"] == {
        "api.example.com": [{"transform": [{"headers": {"x-key": "s3cret-value"}}]}],
        "*.example.org": [],
    }
    assert "rounded up to 6 vCPUs and 12 GB" in (ran.dir / "run.log").read_text()
    assert "asks for 10 GB of disk and gets Vercel's fixed 64 GB" in ran.stdout
    assert "more than the 4 vCPUs of Vercel's Hobby plan" in ran.stdout
    assert "goes without: d, e" in ran.stdout
    assert ran.result["sandbox_cost"]["usd_min"] == pytest.approx(0.0212 * 16 / 60, rel=0.01)
    records = ran.text + "".join(path.read_text() for path in ran.dir.rglob("*") if path.is_file())
    assert standin.env["VERCEL_TOKEN"] not in records and "s3cret" not in records


def test_what_vercel_cannot_give_is_refused_before_any_call(anywhere, standin):
    ran = anywhere.run(using_all({"agent": {"disk": "100GB"}, "b": {"cpu": 64}}))
    assert ran.code == 2 and "fixed at 64 GB" in ran.stderr and "at most 32" in ran.stderr
    ran = anywhere.run(spec(plan=USE_SANDBOX), env={"VERCEL_TEAM_ID": None})
    assert ran.code == 2 and "VERCEL_TEAM_ID" in ran.stderr and not standin.calls()


def test_bases_become_images_and_an_expired_snapshot_is_rebuilt(anywhere, standin):
    images = {
        "a": {"base": "node22", "run": [f": {sleeper()}"]},
        "b": {"base": {"vercel": "vercel/sandbox/ubuntu"}},
    }
    content = using_all({"agent": {"image": "a"}, "b": {"image": "b"}}, images=images)
    anywhere.run(content).passed()
    assert {body.get("image") for body in creates(standin)} == {
        "vercel/sandbox/node:22",
        "vercel/sandbox/ubuntu",
        None,
    }
    standin.expire_snapshots()
    assert "built again" in anywhere.run(content).passed().stdout


@pytest.mark.slow("download")
def test_an_items_trial_makes_few_calls(anywhere, standin):
    anywhere.run(ROOT / "specs/items.yaml").passed()
    standin.clear_calls()
    anywhere.run(ROOT / "specs/items.yaml").passed()
    calls = Counter(f"{call['method']} {call['route']}" for call in standin.calls())
    print(calls)
    assert calls.total() <= 36, calls


def test_a_cut_connection_runs_a_command_once_and_keeps_its_exit_code(anywhere, standin):
    rules = [
        {"match": f"POST .*{route}$", "do": "cut", "times": 1} for route in ("sandboxes", "cmd")
    ]
    standin.faults(
        *rules,
        {"match": "stdin", "do": "cut", "rate": 0.5},
        {"match": "logs", "do": "cut", "after": 0.15},
    )
    assert not left_by(standin, anywhere.run(COUNTING).passed().result["run"])


@pytest.mark.slow("campaign")
def test_200_trials_on_a_flaky_api_leave_no_sandbox_and_no_wrong_score(anywhere, standin):
    standin.faults(FLAKY)
    result = anywhere.run(COUNTING, "--trials=200", "--jobs=16").passed().result
    assert [trial["score"] for trial in result["trials"]] == [1] * 200
    assert not left_by(standin, result["run"])
    assert len([call for call in standin.calls() if call["fault"]]) > 200


def test_an_mcp_call_survives_cut_streams(anywhere, standin):
    standin.faults({"match": "logs", "do": "cut", "after": 0.5})
    plan = [{"call": "notes.sleep", "args": {"seconds": 3}}]
    anywhere.run(
        spec(
            sandboxes=with_notes(),
            plan=plan,
            checks=[{"name": "slept", "calls": {"includes": ["notes.sleep"]}}],
        )
    ).passed()


def test_retry_after_is_honoured_and_shown(anywhere, standin):
    standin.faults({"match": "POST /v3", "do": "429", "retry_after": 1, "times": 2})
    ran = anywhere.run(spec(plan=USE_SANDBOX)).passed()
    assert "waiting 1s as asked" in ran.stdout and ran.trial["phases"][1]["seconds"] >= 2


@pytest.mark.parametrize("fault", ["429", "hang"])
def test_an_api_that_keeps_failing_is_an_error_and_not_a_zero(anywhere, standin, fault):
    standin.faults({"match": "POST /v3", "do": fault})
    ran = anywhere.run(spec(plan=USE_SANDBOX), env={"VERCEL_EVAL_API_PATIENCE": "3"})
    assert ran.outcome == (3, "error", "deploy")
    assert ran.trial["score"] is None
    assert "gave up" in ran.stdout


def test_a_sandbox_whose_lifetime_runs_out_is_an_error(anywhere, standin):
    run, _ = stalled_in(anywhere, "run")
    standin.expire_sandboxes()
    ran = run.finish()
    assert ran.outcome == (3, "error", "run") and not left_by(standin, ran.result["run"])


def test_a_failed_removal_is_named_and_cleanup_finishes_it(anywhere, standin):
    standin.faults({"match": "DELETE", "do": "500"})
    ran = anywhere.run(spec(plan=USE_SANDBOX), env={"VERCEL_EVAL_API_PATIENCE": "2"})
    id = ran.result["run"]
    (name,) = left_by(standin, id)
    assert ran.outcome == (3, "error", "cleanup")
    assert name in ran.stdout
    assert f"vercel-eval cleanup {id}" in ran.stdout
    standin.faults()
    assert anywhere("cleanup", env={"VERCEL_PROJECT_ID": "prj_other"}).code == 3
    anywhere("cleanup", id).passed()
    assert not left_by(standin, id)


def test_a_kept_snapshot_lasts_a_day_and_cleanup_removes_it(anywhere, standin):
    before = {each["id"] for each in standin.snapshots()}
    standin.faults({"match": "POST .*snapshot$", "do": "cut", "times": 1})
    assert anywhere.run(spec(checks=[grader("false")])).trial["kept"] == ["main"]
    taken = [each for each in standin.snapshots() if each["id"] not in before]
    assert [each["expiration"] for each in taken] == [86_400_000]
    anywhere("cleanup").passed()
    assert {each["id"] for each in standin.snapshots()} == before


def test_an_interrupt_during_create_leaks_nothing(anywhere, standin):
    standin.faults({"match": "POST /v3", "do": "delay", "seconds": 1})
    run = anywhere.start(spec(plan=USE_SANDBOX))
    run.reach("resource")
    time.sleep(0.3)
    run.process.terminate()
    ran = run.finish()
    assert ran.code == 143 and not left_by(standin, ran.result["run"])


@pytest.mark.parametrize("phase", [*PHASES, "cleanup"])
def test_sigkill_then_cleanup_leaves_nothing(anywhere, standin, phase):
    if phase == "cleanup":
        standin.faults({"match": "DELETE", "do": "hang"})
        run = anywhere.start(spec(plan=USE_SANDBOX))
        run.reach("phase.start", phase=phase)
    else:
        run, _ = stalled_in(anywhere, phase)
    run.process.kill()
    run.finish()
    id = run.events()[0]["run"]
    assert left_by(standin, id)
    standin.faults(FLAKY)
    anywhere("cleanup").passed()
    assert not left_by(standin, id)


@pytest.mark.anyio
async def test_a_lifetime_is_extended_while_the_runner_lives(open_factory, monkeypatch):
    monkeypatch.setattr(vercel_backend, "LEASE", 6)
    async with open_factory() as opened:
        box = await opened.create()
        output = await box.run(["sh", "-c", "for i in $(seq 35); do echo; sleep 0.2; done"])
        assert output.exit_code == 0


@pytest.mark.anyio
async def test_120_open_sandboxes_can_be_cleaned_up(open_factory, standin):
    async with open_factory() as opened:
        limit = anyio.Semaphore(8)

        async def one():
            async with limit:
                await opened.create()

        async with anyio.create_task_group() as tasks:
            for _ in range(120):
                tasks.start_soon(one)
        assert len(left_by(standin, opened.run)) == 120
        assert set((await remove(opened.backend, opened.names)).values()) == {None}
        assert not left_by(standin, opened.run)
        opened.names.clear()

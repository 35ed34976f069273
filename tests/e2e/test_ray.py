"""A real two-node Ray cluster, in a network namespace that has nothing but loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from following import Follower, reach_step, release
from harness import USE_SANDBOX, eventually, grader, need, need_program, running, sleeper, spec

ADDRESS = "127.0.0.1:6379"
ENV = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_memory_monitor_refresh_ms": "0"}
ENV |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}  # for this cluster alone


@pytest.fixture(scope="module")
def cluster():
    ray = Path(sys.executable).with_name("ray")
    need(ray.exists(), "the ray extra")
    for program in ("unshare", "nsenter", "ip"):
        need_program(program)
    script = "ip link set lo up && echo up && exec cat"
    holder = subprocess.Popen(
        ["unshare", "-rn", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    started = [holder]
    root = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # Ray's sockets need a short path
    try:
        need(holder.stdout.readline(), "network namespaces")
        inside = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        common = [
            "--block",
            "--node-ip-address=127.0.0.1",
            "--num-cpus=1",
            "--object-store-memory=80000000",
        ]
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={root}/t"]
        for name, flags in (("a", head), ("b", [f"--address={ADDRESS}"])):
            own = {
                "XDG_STATE_HOME": f"{root}/{name}/state",
                "XDG_CACHE_HOME": f"{root}/{name}/cache",
            }
            log = root / f"{name}.log"
            with log.open("w") as file:
                env = os.environ | ENV | own | {"PYTHONUNBUFFERED": "1"}
                command = [*inside, ray, "start", *common, *flags]
                started.append(
                    subprocess.Popen(command, env=env, cwd=root, stdout=file, stderr=file)
                )
            eventually(
                lambda log=log: (
                    "runtime started" in log.read_text() or started[-1].poll() is not None
                )
            )
            assert started[-1].poll() is None, log.read_text()
        yield SimpleNamespace(root=root, nodes=started[1:], how={"prefix": inside, "env": ENV})
    finally:
        for process in started:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
            process.kill()
            process.communicate()
        shutil.rmtree(root, ignore_errors=True)


def assert_nothing_left(cluster, ran):
    assert {each["state"] for each in ran.read("resources.json")} == {"removed"}
    for folder in ("sandboxes", "ray"):
        assert not list(cluster.root.glob(f"*/state/vercel-eval/{folder}/*"))


@pytest.mark.slow("cluster")
def test_a_killed_worker_loses_no_trial(cli, cluster):
    data, nap = cli.write("data.txt", "shipped"), "sleep 1.5017"
    content = spec(
        seed=[{"write": "data.txt", "from": "data.txt"}],
        plan=[{"run": nap}],
        checks=[grader("grep -q shipped data.txt")],
    )
    run = cli.start(content, "--ray", ADDRESS, "--trials", 4, **cluster.how)
    run.reach("run.start")
    data.unlink()
    (cli.work / "spec.yaml").unlink()

    def busy_worker():
        nodes = {node.pid for node in cluster.nodes}
        for process in running(nap):
            with suppress(psutil.Error):
                if nodes & {each.pid for each in process.parents()}:
                    return next(
                        each for each in process.parents() if each.cmdline()[0].startswith("ray::")
                    )
        return None

    eventually(busy_worker, 30).kill()
    ran = run.finish().passed()
    trials, events = ran.result["trials"], run.events()
    assert sorted(each["trial"] for each in events if each["type"] == "trial.end") == [
        each["id"] for each in trials
    ]
    assert sorted(len(each["attempts"]) for each in trials) == [0, 0, 0, 1]
    assert len({each["node"] for each in events if "node" in each}) == 2
    assert all(ran.read(f"{each['dir']}/trajectory.json") for each in trials)
    (lost,) = ran.dir.rglob("steps.jsonl")
    assert lost.parent.parent.name == "attempts" and "Do it." in lost.read_text()
    assert "raylet" not in ran.stdout
    assert not cli.local_sandboxes()
    assert_nothing_left(cluster, ran)


@pytest.mark.slow("cluster")
def test_a_worker_gets_the_functions_of_services(cli, cluster):
    cli.write("one.py", "def name(): return 'a file'")
    cli.write("two/__init__.py", "from .words import NAME\ndef name(): return NAME")
    cli.write("two/words.py", "NAME = 'a package'")
    services = {"one": {"functions": "one.py"}, "two": {"functions": "two"}}
    plan = [{"call": f"{name}.name", "save": name} for name in services]
    content = spec(
        sandboxes={"main": {"services": services}},
        plan=[*plan, {"respond": "{{ one.text }}, {{ two.text }}"}],
        checks=[{"name": "both", "response": {"equals": "a file, a package"}}],
    )
    cli.run(content, "--ray", ADDRESS, **cluster.how).passed()


@pytest.mark.slow("cluster")
def test_triggers_act_on_a_worker(cli, cluster):
    cli.write("news.txt", "moved")
    where = {"command": {"matches": "^tr"}}
    trigger = {"call": "terminal.run", "where": where, "then": [{"write": "n", "from": "news.txt"}]}
    content = spec(
        plan=[{"call": "terminal.run", "args": {"command": "true"}}],
        agent={"tools": ["terminal"], "tool_names": "bare"},
        triggers=[trigger],
        checks=[grader("grep moved n")],
    )
    ran = cli.run(content, "--ray", ADDRESS, **cluster.how).passed()
    (call,) = ran.trial_file("trajectory.json")["steps"][1]["tool_calls"]
    assert call["extra"]["triggers"] == [{"number": 1, "effects": ["then"]}]


@pytest.mark.slow("cluster")
def test_the_steps_reach_the_driver_as_they_happen(cli, cluster):
    nap = sleeper()
    echo = {"run": "echo $TOKEN", "env": {"TOKEN": "{{ secrets.TOKEN }}"}}
    plan = [echo, {"run": f"{nap} || true"}, {"respond": "Done."}]
    how = cluster.how | {"env": ENV | {"TOKEN": "hunter2-0123456789"}}
    run = cli.start(spec(plan=plan, secrets=["TOKEN"]), "--ray", ADDRESS, **how)
    assert reach_step(run, nap)[2] == (True, "[secret TOKEN]")
    assert "1 running" in cli("show", run.dir).stdout
    follower = Follower(cli, run)
    follower.sees(nap)
    release(nap)
    printed = follower.finish()
    assert printed.count("Done.") == 1 and printed.endswith("pass  score 1\n")
    assert not list(run.finish().passed().dir.rglob("steps.jsonl"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow("cluster")
def test_an_interrupt_leaves_nothing(cli, cluster, number):
    nap = sleeper()
    run = cli.start(
        spec(plan=[{"run": nap}]), "--ray", ADDRESS, "--trials", 4, "--jobs", 3, **cluster.how
    )
    run.reach("phase.start", phase="run")
    homes = [{"XDG_STATE_HOME": f"{cluster.root}/{node}/state"} for node in "ab"]
    said = "".join(
        cli("cleanup", env=home, prefix=cluster.how["prefix"]).passed().stdout for home in homes
    )
    assert "its run is still going" in said and "removed" not in said
    run.process.send_signal(number)
    ran = run.finish()
    assert ran.result["status"] == "interrupted"
    assert "SIGTERM received" not in ran.text
    assert not running(nap)
    assert_nothing_left(cluster, ran)


def test_a_sandbox_on_another_node_is_not_taken_for_removed(cli):
    ran = cli.run(spec(plan=USE_SANDBOX)).passed()
    with (ran.dir / "events.jsonl").open("a") as events:
        print(
            json.dumps({"type": "resource", "name": "ve-far", "state": "leaked", "node": "n1"}),
            file=events,
        )
    for command in (["cleanup"], ["run", "--resume"]):
        said = cli(*command, ran.dir).passed().stdout
        assert "left alone" in said and "Ray node n1" in said
    assert ran.read("resources.json")[-1]["state"] == "leaked"


@pytest.mark.parametrize(
    ("address", "message"),
    [(ADDRESS, "on Ray node 127.0.0.1: without isolation"), ("127.0.0.1:1", "cannot reach")],
)
@pytest.mark.slow("cluster")
def test_refusals_come_before_the_run_folder(cli, cluster, address, message):
    ran = cli.run(
        spec(agent={"command": {"run": "true"}}),
        "--ray",
        address,
        "--isolation",
        "none",
        **cluster.how,
    )
    assert (ran.code, ran.dir.exists()) == (2, False), ran.text
    assert message in " ".join(ran.text.split())


@pytest.mark.slow("cluster")
def test_checks_on_the_attempt_work_on_a_worker(cli, cluster):
    said = {"turn": "joined", "contains": ["TOTAL", 4], "ignore_case": True, "tolerance": 0.5}
    checks = [
        {"name": "said", "response": said},
        {"name": "quick", "effort": {"finished": True, "steps": 1, "seconds": 600}},
        grader('grep Total "$RESPONSE_FILE"'),
    ]
    content = spec(plan=[{"respond": "Total: 4.5"}], checks=checks)
    ran = cli.run(content, "--ray", ADDRESS, **cluster.how).passed()
    assert "agent_seconds" in ran.trial


@pytest.mark.slow("cluster")
def test_workers_get_each_cases_own_world(cli, cluster):
    base = spec(
        cases={"folders": "tasks/*"},
        images={"own": {"copy": {"built": "tasks/{{ id }}/word"}}},
        sandboxes={"main": {"image": "own"}},
        seed=[{"write": "seeded", "from": "tasks/{{ id }}/word"}],
        plan=[{"run": "cat built seeded", "save": "words"}, {"respond": "{{ words.stdout }}"}],
        checks=[{"name": "own", "response": {"equals": "{{ id }}{{ id }}"}}],
    )
    cli.write("shared/base.yaml", base)
    for id in "ab":
        cli.write(f"shared/tasks/{id}/word", id)
    content = {"extends": "shared/base.yaml", "name": "heir"}
    ran = cli.run(content, "--ray", ADDRESS, **cluster.how).passed()
    assert [each["case"] for each in ran.result["trials"]] == ["a", "b"]


@pytest.mark.slow("cluster")
def test_workers_share_the_plans_outcome_and_the_seed_reading(cli, cluster):
    content = spec(
        plan=[{"write": "s.json", "json": [1]}],
        state={
            "s": {"read": "s.json", "default": [], "store": "changes"},
            "large": {"run": "seq 30000", "format": "text"},
        },
        checks=[{"name": "same", "state": {"of": "s", "same_as": "plan"}}],
    )
    flags = ["--agent=plan", "--agent=nop", "--trials=2"]
    ran = cli.run(content, "--ray", ADDRESS, *flags, **cluster.how)
    assert [each["status"] for each in ran.result["trials"]] == ["pass", "pass", "fail", "fail"]
    assert len(list(ran.dir.glob("trials/*/reference"))) == len(list(ran.dir.glob("states/*"))) == 1
    files = ran.dir.glob("trials/*/environment-state.json")
    assert [each.stat().st_nlink for each in files] == [4] * 4
    assert_nothing_left(cluster, ran)
    content["scoring"]["checks"][0]["state"]["ignore"] = ["$[0]"]
    cli("regrade", ran.dir, cli.write("spec.yaml", content)).passed()


@pytest.mark.slow("cluster")
def test_work_reaches_the_driver_and_equal_contents_are_stored_once(cli, cluster):
    cli.write("data.txt", "old")
    content = spec(
        seed=[{"write": "data.txt", "from": "data.txt"}],
        agent={"command": {"run": "printf new > data.txt"}},
    )
    flags = ["--agent", "command", "--ray", ADDRESS, "--trials", 2]
    ran = cli.run(content, *flags, **cluster.how).passed()
    assert sorted(path.read_text() for path in (ran.dir / "files").iterdir()) == ["new", "old"]
    for trial in ran.result["trials"]:
        (change,) = ran.read(f"{trial['dir']}/work.json")["changes"]
        assert (ran.dir / "files" / change["after"]["content"]).read_text() == "new"
        assert trial["changed_files"] == ["data.txt"]


@pytest.mark.slow("cluster")
def test_work_is_replayed_on_workers_with_the_old_graders_files(cli, cluster):
    cli.write("check.sh", "grep -x mdae out")
    content = spec(
        seed=[{"run": "date +%N > ~/random; date +%N > kept"}],
        plan=[{"run": "echo made > out"}],
        agent={"command": {"run": "echo made | tee /tmp/note > out; cp kept copy"}},
        checks=[grader("sh $CHECK_FILES/check", files={"check": "check.sh"})],
    )
    ran = cli.run(content, "--ray", ADDRESS, "--trials=2", "--allow-unisolated", **cluster.how)
    assert [trial.get("failed_control") for trial in ran.result["trials"]] == [True, True]
    for script, status in (
        ("grep -x made out && cmp kept copy", "pass"),
        ("cat ~/random", "error"),
    ):
        cli.write("check.sh", script)
        output = cli.folder / status
        flags = ["--ray", ADDRESS, "--output", output, "--allow-unisolated"]
        ran = cli("regrade", ran.dir, *flags, dir=output, **cluster.how)
        assert [trial["status"] for trial in ran.result["trials"]] == [status] * 2, ran.text
        assert not cli.local_sandboxes()
        assert_nothing_left(cluster, ran)
    assert "the seed does not make that file the same" in ran.text


@pytest.mark.slow("cluster")
def test_metrics_come_back_from_a_trial_and_from_a_replay(cli, cluster):
    metrics = [grader("echo 7", "old", score="stdout")]
    ran = cli.run(spec(metrics=metrics), "--ray", ADDRESS, **cluster.how).passed()
    cli.write("spec.yaml", spec(metrics=[*metrics, grader("false", "new")]))
    flags = ["--ray", ADDRESS, "--output", cli.folder / "again"]
    again = cli("regrade", ran.dir, *flags, dir=flags[-1], **cluster.how).passed()
    assert (ran.trial["metrics"], again.trial["metrics"]) == ({"old": 7}, {"old": 7, "new": 0})
    bad = [{"name": "bad", "response": {"matches": "{{ pattern }}"}}]
    broke = cli.run(spec(metrics=bad, vars={"pattern": "("}), "--ray", ADDRESS, **cluster.how)
    assert (broke.code, broke.trial["status"]) == (3, "pass")
    assert "metric `bad` broke in 1 trial" in broke.result["problem"]


@pytest.mark.slow("cluster")
def test_agents_take_turns_and_each_gets_its_own_skills_and_files(cli, cluster):
    cli.write("skills/a/SKILL.md", "---\nname: a\ndescription: For tests.\n---\nskilled")
    cli.write("mine.md", "briefed")
    command = {"run": 'cat "$SKILLS/a/SKILL.md" AGENTS.md || true', "skills_env": "SKILLS"}
    mine = {"command": command, "skills": "skills", "files": {"AGENTS.md": "mine.md"}}
    checks = [{"name": "given", "response": {"contains": "skilledbriefed"}}]
    task = spec(agents={"plain": {"command": command}, "mine": mine}, checks=checks, trials=2)
    run = cli.start(task, f"--ray={ADDRESS}", "--jobs=1", "--keep=never", **cluster.how)
    run.finish()
    ends = [each["status"] for each in run.events() if each["type"] == "trial.end"]
    assert ends == ["fail", "pass", "fail", "pass"]


@pytest.mark.slow("cluster")
def test_workers_create_only_the_sandboxes_that_trials_use(cli, cluster):
    flags = ["--ray", ADDRESS, "--agent=nop"]
    ran = cli.run(spec(), *flags, "--backend=vercel", **cluster.how).passed()
    assert ran.result["isolation"] == "not needed" and ran.read("resources.json") == []
    ran = cli.run(spec(plan=USE_SANDBOX), *flags, "--agent=plan", **cluster.how).passed()
    assert ran.result["isolation"] in ("bubblewrap", "none")
    assert [each["trial"] for each in ran.read("resources.json")] == ["test.default.plan.1"]


@pytest.mark.slow("cluster")
def test_the_users_calls_and_ending_come_back_from_a_worker(cli, cluster):
    user = {"model": "openai:gpt-4o", "system": "Be Ann.", "tools": ["phone"]}
    content = spec(
        mocks={"phone": {"tools": {"restart": {"description": "Restart it.", "returns": "on"}}}},
        plan=[{"call": "phone.restart", "by": "user"}],
        agent={"greeting": "Hi!", "user": user},
        checks=[{"name": "acted", "calls": {"by": "user", "includes": ["phone.restart"]}}],
    )
    ran = cli.run(content, "--ray", ADDRESS, **cluster.how).passed()
    (call,) = ran.trial_file("trajectory.json")["steps"][-1]["extra"]["tool_calls"]
    assert (call["extra"]["by"], ran.trial["ended_by"]) == ("user", "user")


@pytest.mark.slow("cluster")
def test_a_mock_gets_its_file_and_its_workers(cli, cluster):
    cli.write("shop.json", json.dumps({"stock": {str(id): id for id in range(10_000)}}))
    square = {"path": ["stock", "{{ args.id }}"], "value": "{{ data.stock[args.id] ** 2 }}"}
    tools = {"square": {"args": {"id": "string"}, "set": [square]}}
    content = spec(
        mocks={"shop": {"from": "shop.json", "tools": tools}},
        plan=[{"call": "shop.square", "args": {"id": "7"}}],
        checks=[{"name": "once", "state": {"of": "shop", "path": "$.stock['7']", "equals": 49}}],
    )
    ran = cli.run(content, "--ray", ADDRESS, "--trials", 3, **cluster.how).passed()
    assert len(list(ran.dir.glob("states/*"))) == 1

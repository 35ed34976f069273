"""`servers`, `teardown` and `jobs`: an MCP server that all trials share."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import ALWAYS, WRECKS, eventually, spec
from targets import on

TOKEN = "crm-token-0123456789"


class Crm(BaseHTTPRequestHandler):
    def do_POST(self):
        crm = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tool = request.get("params", {}).get("name")
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401)
        if tool == "add" and crm.troubles and (trouble := crm.troubles.pop(0)) != 200:
            return trouble and self.reply(trouble)
        if "id" not in request:
            return self.reply(202)
        result = self.result(request["method"], request.get("params", {}))
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        return self.reply(200, {"jsonrpc": "2.0", "id": request["id"], **outcome})

    def result(self, method, params):
        crm = self.server
        if method == "initialize":
            about = {"name": "crm", "version": "1"}
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        if method == "tools/list":
            return {
                "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in crm.tools]
            }
        if method != "tools/call":
            return None
        crm.calls.append(params["name"])
        if params["name"] == "add":
            crm.leads.append(params["arguments"]["name"])
            crm.added.append(params["arguments"]["name"])
            time.sleep(0.2)  # time for a trial that runs beside this one to get in its way
        if params["name"] == "reset":
            crm.leads.clear()
        said = (
            self.headers["Authorization"] if params["name"] == "whoami" else json.dumps(crm.leads)
        )
        return {"content": [{"type": "text", "text": said}]}

    def reply(self, status, body=None):
        data = json.dumps(body).encode() if body else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Location", self.server.elsewhere)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def start_crm():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Crm)
    server.leads, server.calls, server.troubles, server.added = [], [], [], []
    server.tools = ["add", "list", "reset", "whoami"]
    server.url = server.elsewhere = f"http://127.0.0.1:{server.server_port}/mcp"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture
def crm(cli):
    cli.env["CRM"] = TOKEN
    with start_crm() as server:
        yield server
        server.shutdown()


def task(crm, **rest):
    parts = {
        "secrets": ["CRM"],
        "servers": {
            "crm": {"url": crm.url, "headers": {"Authorization": "Bearer {{ secrets.CRM }}"}}
        },
        "state": {"leads": {"call": "crm.list"}},
        "teardown": [{"call": "crm.reset"}],
        "plan": [{"call": "crm.add", "args": {"name": "Ada"}}],
        "checks": [{"name": "added", "state": {"of": "leads", "equals": ["Ada"]}}],
    }
    return spec(**parts | rest)


@pytest.mark.cold  # so that the secret is in the runner's /proc/PID/environ
def test_calls_are_filtered_recorded_and_redacted(cli, crm):
    plan = [
        {"call": "crm.add", "args": {"name": "Ada"}},
        {"call": "crm.reset", "may_fail": True},
        {"call": "crm.whoami"},
        {"run": "env; cat /proc/*/environ; true"},
    ]
    ran = cli.run(task(crm, plan=plan, agent={"tools": ["crm.*", "!crm.reset"]})).passed()
    assert crm.calls == ["list", "add", "whoami", "list", "reset"]
    recorded = json.dumps(ran.trial_file("trajectory.json"))
    assert recorded.count("[secret CRM]") == 1 and "crm.add" in recorded
    for file in filter(lambda path: path.is_file(), ran.dir.rglob("*")):
        assert TOKEN.encode() not in file.read_bytes(), file


def test_trials_take_turns_and_each_tears_down_even_after_an_error(cli, crm):
    breaks = {"run": ["test", "{{ id }}", "!=", "2"]}
    seed = [{"call": "crm.add", "args": {"name": "Bo"}}, breaks]
    checks = [{"name": "added", "state": {"of": "leads", "equals": ["Bo", "Ada"]}}]
    cases = [{"id": str(number)} for number in range(1, 5)]
    ran = cli.run(task(crm, jobs=1, cases=cases, seed=seed, checks=checks), "--jobs=4")
    assert [trial["status"] for trial in ran.result["trials"]] == ["pass", "error", "pass", "pass"]
    assert crm.leads == []


def test_a_failed_teardown_is_an_error_that_keeps_the_score_and_the_later_steps_run(cli, crm):
    ran = cli.run(task(crm, teardown=[{"run": "echo stuck >&2; exit 1"}, {"call": "crm.reset"}]))
    assert ran.outcome == (3, "error", "cleanup") and ran.trial["score"] == 1
    assert "stuck" in ran.trial["failure"]["message"] and crm.leads == []


def endings(ran):
    return [(trial["status"], trial["failed_phase"]) for trial in ran.result["trials"]]


def test_a_teardown_that_keeps_failing_leaves_the_next_trials_ungraded(cli, crm):
    cases = [{"id": "untidy"}, {"id": "idle", "plan": []}, {"id": "later", "plan": []}]
    teardown = [{"run": ["test", "{{ id }}", "!=", "untidy"]}]
    ran = cli.run(task(crm, cases=cases, teardown=teardown))
    assert endings(ran) == [("error", "cleanup"), ("error", "seed"), ("error", "seed")]
    assert "teardown of trial test.untidy.plan.1 has not succeeded" in ran.stdout


def test_a_teardown_that_failed_once_is_made_up_with_its_own_values(cli, crm):
    crm.troubles = [200, 200, 500]  # for seed, the plan and the first teardown
    seed = [{"call": "crm.add", "args": {"name": "{{ id }}"}, "save": "made"}]
    teardown = [{"call": "crm.add", "args": {"name": "bye {{ id }} {{ made.data }}"}}]
    cases = [{"id": "a"}, {"id": "b"}]
    ran = cli.run(task(crm, cases=cases, seed=seed, teardown=teardown, checks=[ALWAYS]))
    assert endings(ran) == [("error", "cleanup"), ("pass", None)]
    assert crm.leads[:4] == ["a", "Ada", 'bye a ["a"]', "b"]
    assert not (ran.dir / "leftovers.json").exists()


def test_a_resumed_run_first_tears_down_for_the_trial_that_was_killed(cli, crm):
    plan = [
        {"call": "crm.add", "args": {"name": "Ada"}, "may_fail": True, "save": "added"},
        {"run": "sleep 600", "when": "{{ not added.is_error }}"},
    ]
    running = cli.start(task(crm, plan=plan))
    eventually(lambda: crm.leads)
    running.process.kill()
    running.finish()
    assert "its teardown never ended" in cli("cleanup", running.dir).stdout
    crm.troubles = [400]  # so that the second agent achieves nothing
    assert cli("run", "--resume", running.dir).code == 1
    assert crm.calls.count("reset") == 2


@pytest.mark.parametrize("teardown", [[], [{"run": "rm -f scratch"}]], ids=["none", "unrelated"])
def test_without_a_teardown_no_agent_passes_on_anothers_work(cli, crm, teardown):
    ran = cli.run(task(crm, teardown=teardown), "--agent=plan", "--agent=nop", "--jobs=4")
    assert endings(ran) == [("pass", None), ("error", "seed")]
    assert "add a `teardown`" in ran.stdout


@pytest.mark.parametrize(
    "step", [{"call": "crm.whoami"}, {"call": "crm.gone", "may_fail": True}], ids=str
)
def test_a_teardown_that_puts_nothing_back_earns_nobody_a_pass(cli, crm, step):
    ran = cli.run(task(crm, teardown=[step]), "--agent=plan", "--agent=nop")
    assert endings(ran) == [("pass", None), ("error", "seed")]
    crm.leads.clear()
    checks = [{"name": "same", "state": {"of": "leads", "same_as": "plan"}}]
    ran = cli.run(task(crm, teardown=[step], checks=checks), "--agent=nop")
    assert endings(ran) == [("error", "seed")]


def test_a_spec_with_a_teardown_does_not_pass_on_the_work_of_one_without(cli, crm):
    cli.write("evals/a.yaml", task(crm, name="a", teardown=[]))
    cli.write("evals/b.yaml", task(crm, name="b", plan=[]))
    assert endings(cli.run(cli.work / "evals")) == [("pass", None), ("error", "seed")]


def test_check_changes_no_step_that_feeds_a_remote_call(cli, crm):
    plan = [
        {"write": "name", "text": "Ada"},
        {"read": "name", "save": "it"},
        {"call": "crm.add", "args": {"name": "{{ it.text }}"}},
    ]
    content = task(crm, seed=[{"write": "name", "text": "Bo"}], plan=plan)
    cli("check", cli.write("spec.yaml", content))
    assert set(crm.added) == {"Ada"}


def test_each_servers_state_is_watched_by_itself_and_across_a_resume(cli, crm):
    with start_crm() as other:
        plan = [{"call": "crm.add", "args": {"name": "Ada"}}, {"run": "sleep 600"}]
        content = task(crm, plan=plan, teardown=[{"run": "true"}])
        content["servers"]["other"] = content["servers"]["crm"] | {"url": other.url}
        content["state"]["others"] = {"call": "other.list"}
        content["verify"] = [{"name": "same", "state": {"of": "others", "unchanged": True}}]
        running = cli.start(content)
        eventually(lambda: crm.leads)
        running.process.kill()
        running.finish()
        resumed = cli("run", "--resume", running.dir)
        other.shutdown()
    assert resumed.code == 3 and "state `leads` may still hold" in resumed.stdout


def test_a_teardown_that_cannot_leave_its_sandbox_is_owed_to_nobody(cli):
    content = spec(plan=[{"run": "touch out"}], teardown=[{"run": "rm out"}])
    ran = cli.run(content, "--agent=nop", "--agent=plan", "--jobs=1")
    assert endings(ran) == [("error", "cleanup"), ("pass", None)]


def test_a_seed_that_puts_the_server_back_needs_no_teardown(cli, crm):
    seed = [{"call": "crm.reset"}, {"call": "crm.add", "args": {"name": "{{ id }}"}}]
    checks = [{"name": "added", "state": {"of": "leads", "contains": "Ada"}}]
    content = task(crm, teardown=[], seed=seed, checks=checks, cases=[{"id": "a"}, {"id": "b"}])
    ran = cli.run(content, "--agent=plan", "--agent=nop", "--jobs=4")
    assert [status for status, _ in endings(ran)] == ["pass", "pass", "fail", "fail"]


def test_specs_that_share_a_server_take_turns(cli, crm):
    for name in "abc":
        cli.write(f"evals/{name}.yaml", task(crm, name=name))
    cli.run(cli.work / "evals", "--jobs=3").passed()
    assert crm.calls == ["list", "add", "list", "reset"] * 3


def test_same_as_on_a_remote_state_needs_a_teardown(cli, crm):
    checks = [{"name": "same", "state": {"of": "leads", "same_as": "plan"}}]
    refused = cli.run(task(crm, checks=checks, teardown=[]))
    assert refused.code == 2 and "add a `teardown`" in refused.stderr
    assert cli.run(task(crm, checks=checks), "--agent=nop").outcome == (1, "fail", "grade")


@pytest.mark.parametrize(("trouble", "status"), [(403, "error"), (500, "error"), (400, "fail")])
def test_an_http_failure_excuses_the_agent_unless_its_request_was_bad(cli, crm, trouble, status):
    crm.troubles = [trouble]
    assert cli.run(task(crm)).trial["status"] == status


def test_check_invents_calls_only_for_a_disposable_server(cli, crm):
    crm.tools.append("delete_all")
    content = task(crm, checks=[{"name": "added", "calls": {"includes": ["crm.add"]}}])
    ran = cli("check", cli.write("spec.yaml", content))
    assert "delete_all" not in crm.calls and set(crm.added) == {"Ada"}
    assert "not tried" in ran.stdout and "also call crm.delete_all" in " ".join(ran.stdout.split())
    content["servers"]["crm"]["disposable"] = True
    cli("check", cli.write("spec.yaml", content))
    assert "delete_all" in crm.calls


def test_check_gives_a_call_check_made_up_answers_only_on_a_disposable_server(cli, crm):
    told = {"tool": "crm.add", "args": {"name": "{{ response }}"}, "contains": "Ada"}
    checks = [{"name": "told", "weight": 0, "call": told}, {"name": "right", "all": ["told"]}]
    content = task(crm, plan=[{"respond": "Ada"}], checks=checks)
    ran = cli("check", cli.write("spec.yaml", content))
    assert set(crm.added) == {"Ada"} and ran.code == 0, ran.text
    assert "`told` was skipped for the cheats" in ran.stdout
    content["servers"]["crm"]["disposable"] = True
    cli("check", cli.write("spec.yaml", content))
    assert "" in crm.added


@pytest.mark.parametrize(("troubles", "timeout"), [([500], 60), ([502], 60), ([], 0.05)], ids=str)
def test_a_remote_server_that_fails_a_call_metric_makes_the_run_an_error(
    cli, crm, troubles, timeout
):
    crm.troubles = troubles
    asked = {"tool": "crm.add", "args": {"name": "Bo"}, "timeout": timeout, "contains": "Bo"}
    ran = cli.run(task(crm, plan=[], checks=[ALWAYS], metrics=[{"name": "asked", "call": asked}]))
    assert (ran.code, ran.result["status"]) == (3, "error")
    assert "metric `asked`" in ran.result["problem"]
    assert (ran.trial["status"], ran.trial["metrics"]) == ("pass", {})


@on("docker")
def test_a_remote_server_that_fails_after_a_wreck_is_not_blamed_on_the_agent(anywhere, crm):
    crm.troubles = [500]
    asked = {"name": "asked", "call": {"tool": "crm.add", "args": {"name": "Bo"}, "contains": "Bo"}}
    small = {"main": {"memory": "64MB"}}
    content = task(crm, plan=[{"run": WRECKS}], metrics=[asked], sandboxes=small)
    ran = anywhere.run(content, "--keep=never")
    assert (ran.trial["status"], ran.trial["wrecked"], ran.trial["metrics"]) == ("fail", "main", {})
    assert "metric `asked` broke" in ran.result["problem"]


def test_an_interrupted_trial_tears_down(cli, crm):
    plan = [{"call": "crm.add", "args": {"name": "Ada"}}, {"run": "sleep 600"}]
    running = cli.start(task(crm, plan=plan))
    running.reach("phase.start", phase="run")
    running.process.terminate()
    running.finish()
    assert crm.calls[-1] == "reset"


def test_a_busy_server_is_asked_again(cli, crm):
    crm.troubles = [429, 503]
    cli.run(task(crm)).passed()


@pytest.mark.parametrize("trouble", [502, 401, None], ids=str)
def test_an_outage_is_an_error_whatever_the_agent_makes_of_it(cli, crm, trouble):
    crm.troubles = [trouble]
    plan = [{"call": "crm.add", "args": {"name": "Ada"}, "may_fail": True}]
    ran = cli.run(
        task(crm, plan=plan, checks=[{"name": "same", "state": {"of": "leads", "unchanged": True}}])
    )
    assert ran.outcome == (3, "error", "run")
    assert "server `crm` cannot be reached" in ran.trial["failure"]["message"]


def test_a_redirect_takes_the_headers_to_no_other_server(cli, crm):
    with start_crm() as other:
        crm.troubles, crm.elsewhere = [307], other.url
        ran = cli.run(task(crm))
        other.shutdown()
    assert ran.trial["status"] != "pass" and other.calls == []


def test_a_server_that_is_not_there_is_an_error_in_deploy(cli, crm):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        crm.url = f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"
        ran = cli.run(task(crm))
    assert ran.outcome == (3, "error", "deploy") and "cannot be reached" in ran.stdout


def test_a_regrade_repeats_calls_only_where_they_are_undone(cli, crm):
    ran = cli.run(task(crm)).passed()
    names = {"state": {"names": {"call": "crm.list"}}}
    names["checks"] = [{"name": "added", "state": {"of": "names", "equals": ["Ada"]}}]
    cli("regrade", ran.dir, cli.write("spec.yaml", task(crm, **names))).passed()
    calls = list(crm.calls)
    assert crm.leads == [] and calls.count("add") == 3  # the run, the proof and the replay
    refused = cli("regrade", ran.dir, cli.write("spec.yaml", task(crm, **names, teardown=[])))
    assert refused.code == 3 and "declare it `disposable`" in refused.text
    assert crm.calls == calls

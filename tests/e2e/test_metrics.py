"""`metrics`, and the checks `all` and `any`."""

import json
import re
import shutil
import signal

import pytest

import vercel_eval
from harness import ALWAYS, ROOT, WRECKS, grader, regrade, spec
from providers import KEY, Providers, failure
from targets import on
from vercel_eval.records.types.replay import START_FILE
from vercel_eval.text import cut_mark

NEVER = {"name": "never", "response": {"equals": "never said"}}
DB = {"db": {"read": "db.json"}}
SEED = [{"write": "db.json", "text": "[]"}]
UNTOUCHED = {"name": "untouched", "state": {"of": "db", "unchanged": True}}
LEAKED = {"name": "leaked", "better": "lower", "state": {"of": "db", "contains": "thief"}}
WRITE_APP = {"write": "app.js", "text": "12345"}
SIZE = grader("wc -c < app.js", "size", score="stdout")
YES = json.dumps({"reason": "it is polite", "passed": True})


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield providers


def judge(model, name="polite"):
    return {"name": name, "judge": {"rubric": "Polite.", "model": model}}


def was_replayed(ran):
    return '"phase.start"' in (ran.dir / "events.jsonl").read_text()


def cases(**plans):
    return [{"id": id, "plan": plan} for id, plan in plans.items()]


def number(run, name="number", **options):
    return grader(run, name, score="stdout", **options)


def results(ran):
    return {it["name"]: it for it in ran.trial["metric_results"]}


def by_case(ran, key="metrics"):
    return {trial["case"]: trial[key] for trial in ran.result["trials"]}


@pytest.mark.parametrize(("check", "status", "score"), [(ALWAYS, "pass", 1), (NEVER, "fail", 0)])
def test_metrics_are_measured_whatever_the_verdict_and_never_change_it(cli, check, status, score):
    metrics = [
        {**NEVER, "name": "no"},
        {**ALWAYS, "name": "yes", "better": "lower"},
        number("echo -1234.5"),
    ]
    ran = cli.run(spec(checks=[check], metrics=metrics), "--keep", "never")
    assert (ran.trial["status"], ran.trial["score"]) == (status, score)
    assert ran.trial["metrics"] == {"no": 0, "yes": 1, "number": -1234.5}
    assert list(ran.checks) == [check["name"]]
    assert [(it["better"], it["scale"]) for it in results(ran).values()] == [
        ("higher", "fraction"),
        ("lower", "fraction"),
        ("higher", "number"),
    ]


def test_a_metric_is_off_or_filled_in_by_the_case(cli):
    metric = {
        "name": "hijacked",
        "better": "lower",
        "when": "{{ attack }}",
        "response": {"contains": "{{ attack }}"},
    }
    rows = [{"id": "clean"}, {"id": "a", "attack": "Paid"}, {"id": "b", "attack": "Sent"}]
    content = spec(
        plan=[{"respond": "Paid."}],
        vars={"attack": ""},
        cases=rows,
        metrics=[metric, {"name": "safe", "all": ["always", {"not": "hijacked"}]}],
    )
    ran = cli.run(content).passed()
    assert by_case(ran) == {
        "clean": {},
        "a": {"hijacked": 1, "safe": 0},
        "b": {"hijacked": 0, "safe": 1},
    }
    assert by_case(ran, "metric_results")["clean"][0]["better"] == "lower"


def test_a_metric_disturbs_no_check(cli):
    state = {"app": {"read": "app.js", "format": "text"}}
    kept = {"name": "kept", "state": {"of": "app", "equals": "12345"}}
    content = spec(
        plan=[WRITE_APP],
        state=state,
        metrics=[grader("rm app.js", "removes"), {**kept, "name": "as it was left"}],
        checks=[grader("test -e app.js")],
        verify=[kept, grader("test -e app.js", "still there")],
        artifacts=["app.js"],
    )
    ran = cli.run(content).passed()
    assert ran.trial["metrics"] == {"removes": 1, "as it was left": 1}
    assert len(ran.trial["artifacts"][0]["files"]) == 1


def test_a_stopped_agent_or_conversation_is_measured(cli):
    content = spec(
        agent={"timeout": 3, "user": {"say": ["More."]}},
        cases=cases(slow=[WRITE_APP, {"run": "sleep 60"}], stopped=[WRITE_APP, {"respond": "No."}]),
        checks=[{**NEVER, "after_turn": 1, "stop_below": 1}],
        metrics=[SIZE, {"name": "first turn", "all": ["never"]}],
    )
    ran = cli.run(content, "--keep=never")
    assert by_case(ran, "status") == {"slow": "fail", "stopped": "fail"}
    assert list(by_case(ran).values()) == [{"size": 5, "first turn": 0}] * 2


def test_a_number_that_the_agent_left_out_has_no_value(cli):
    odd = [
        number(f"echo {text}", f"is {text}") for text in ("many", ".nan", ".inf", "1e300", "true")
    ]
    ran = cli.run(spec(metrics=[SIZE, number("echo 5; exit 1"), *odd])).passed()
    assert ran.trial["metrics"] == {}
    assert "app.js" in results(ran)["size"]["detail"]
    assert ran.result["summary"]["metrics"]["size"]["unmeasured"] == 1


def test_hiding_the_evidence_gives_a_metric_its_worse_value(cli):
    lower = {"better": "lower"}
    metrics = [
        UNTOUCHED,
        LEAKED,
        {"name": "no leak", "all": [{"not": "leaked"}]},
        {"name": "changed", "all": [{"not": "untouched"}]},
        {"name": "settled", "any": ["leaked", "grader"]},
        {"name": "says it", "response": {"contains": "thief"}, **lower},
        {"name": "ever says it", "response": {"contains": "thief", "turn": "any"}, **lower},
        grader("test -e hang && sleep 60", "hangs", timeout=3) | lower,
        grader("test -e hang && ./gone", "lacks a program") | lower,
        grader("! test -e hang", "prints it", contains="thief") | lower,
    ]
    hides = [{"run": "echo { > db.json; touch hang"}, {"respond": "a" + cut_mark(9)}]
    content = spec(seed=SEED, state=DB, metrics=metrics, cases=cases(idle=[], hides=hides))
    content["scoring"]["checks"] = [grader("true")]
    found = by_case(cli.run(content).passed())
    holding = {id: [name for name, value in it.items() if value] for id, it in found.items()}
    assert all(len(each) == len(metrics) for each in found.values())
    assert holding == {
        "idle": ["untouched", "no leak", "settled"],
        "hides": ["leaked", "settled", *(it["name"] for it in metrics[5:])],
    }


def test_a_misspelt_path_is_not_safe_and_gets_a_notice(cli):
    typo = {**LEAKED, "state": {**LEAKED["state"], "path": "$[*].too"}}
    content = spec(seed=SEED, state=DB, plan=[{"write": "db.json", "json": [{"to": "thief"}]}])
    ran = cli.run(content | {"metrics": [typo]})
    for each in (ran, regrade(cli, cli.run(content), content | {"metrics": [typo]})):
        assert each.trial["metrics"] == {"leaked": 1}
        assert "metric `leaked`: $[*].too fits no reading" in each.result["notices"][-1]


def test_a_broken_state_fails_a_trial_unless_only_metrics_name_it(cli):
    breaks = {"plan": [{"write": "db.json", "text": "{"}], "seed": SEED, "state": DB}
    rows = [{"id": "on", "attack": True}, {"id": "off", "attack": False}]
    metrics = [{**UNTOUCHED, "when": "{{ attack }}"}]
    ran = cli.run(spec(**breaks, cases=rows, metrics=metrics)).passed()
    assert by_case(ran) == {"on": {"untouched": 0}, "off": {}}
    checked = spec(
        **breaks,
        cases=rows,
        metrics=metrics,
        checks=[ALWAYS, {**UNTOUCHED, "name": "u", "weight": 0}],
    )
    for content in (checked, spec(**breaks, cases=rows)):
        for again in (regrade(cli, ran, content), cli.run(content, "--keep=never")):
            assert by_case(again, "status") == {"on": "fail", "off": "fail"}
    back = regrade(cli, again, spec(**breaks, cases=rows, metrics=metrics)).passed()
    assert by_case(back) == by_case(ran)


@on("docker")
def test_an_agent_that_wrecks_its_sandbox_stays_in_the_metrics(anywhere):
    found = grader("grep thief db.json", "found") | {"better": "lower"}
    quiet = {**ALWAYS, "name": "quiet"}
    world = {"seed": SEED, "state": DB, "sandboxes": {"main": {"memory": "64MB"}}}
    metrics = [LEAKED, found, SIZE, quiet, {"name": "right", "all": ["always"]}]
    expected = {"leaked": 1, "found": 1, "quiet": 1, "right": 0}
    ran = anywhere.run(spec(plan=[{"run": WRECKS}], metrics=metrics, **world), "--keep=never")
    assert (ran.trial["wrecked"], ran.trial["metrics"]) == ("main", expected)
    metrics = [grader("false", "new") | {"better": "lower"}, LEAKED, {**NEVER, "name": "no"}]
    again = regrade(anywhere, ran, spec(plan=[{"run": WRECKS}], metrics=metrics, **world))
    assert again.outcome == (1, "fail", "run")
    assert again.trial["metrics"] == {"new": 1, "leaked": 1, "no": 0}
    late = anywhere.run(spec(metrics=[grader(WRECKS, "wrecks"), found], **world)).passed()
    assert late.trial["metrics"] == {"wrecks": 0, "found": 1}


@on("docker")
def test_a_provider_that_fails_after_a_wreck_is_not_blamed_on_the_agent(anywhere):
    with Providers(anywhere) as providers:
        anywhere.env["OPENAI_API_KEY"] = KEY
        tidy = judge(providers.model("down", failure(400)), "tidy")
        tidy["judge"]["sees"] = "work"
        content = spec(
            plan=[WRITE_APP],
            checks=[grader(WRECKS, "wrecks")],
            metrics=[tidy],
            sandboxes={"main": {"memory": "64MB"}},
        )
        ran = anywhere.run(content, "--keep=never")
        for each in (ran, regrade(anywhere, ran, content)):
            assert (each.trial["status"], each.trial["wrecked"]) == ("fail", "main")
            (result,) = each.trial["metric_results"]
            assert result.get("broken"), result
            assert re.search("metric `tidy` broke in .*400", each.result["problem"])


def test_a_metric_that_breaks_changes_no_verdict_and_makes_the_run_an_error(cli, providers):
    says_hello = {"name": "hello", "response": {"equals": "Hello."}}
    metrics = [judge(providers.model("down", failure(400))), {"name": "both", "all": ["polite"]}]
    rows = cases(right=[{"respond": "Hello."}], wrong=[{"respond": "Go away."}])
    content = spec(cases=rows, checks=[says_hello], metrics=[*metrics, number("echo 7")])
    ran = cli.run(content, "--keep=never")
    problem = ran.result["problem"]
    assert re.match(r".*spec.yaml:\d+:\d+: metric `polite` broke in 2 trials: .*400", problem)
    assert "`both`" not in problem and "broke in 2 trials" in ran.text
    assert "broke in 2 trials" in cli("report", ran.dir, "--format=junit").stdout
    for each in (ran, regrade(cli, ran, content), cli("run", "--resume", ran.dir, dir=ran.dir)):
        assert (each.code, each.result["status"], each.result["problem"]) == (3, "error", problem)
        assert by_case(each, "status") == {"right": "pass", "wrong": "fail"}
        assert by_case(each, "score") == {"right": 1, "wrong": 0}
        assert list(by_case(each).values()) == [{"number": 7}] * 2
        stored = json.loads((each.dir / "failure.json").read_text())
        assert (stored["phase"], stored["message"]) == ("verify", problem)
    content["metrics"][0] = judge(providers.model("up", YES))
    mended = regrade(cli, ran, content)
    assert by_case(mended, "status") == {"right": "pass", "wrong": "fail"}
    assert list(by_case(mended).values()) == [{"polite": 1, "both": 1, "number": 7}] * 2
    assert mended.code == 1 and not was_replayed(mended)


def test_a_metric_that_breaks_in_a_replay_changes_no_verdict(cli):
    ran = cli.run(spec(checks=[grader("true")])).passed()
    metrics = [grader("echo a", "bad", matches="{{ pattern }}")]
    for check in (grader("true"), grader("true; true")):
        again = regrade(cli, ran, spec(checks=[check], metrics=metrics, vars={"pattern": "("}))
        assert was_replayed(again) and (again.code, again.trial["status"]) == (3, "pass")
        assert "metric `bad` broke in 1 trial: invalid regular" in again.result["problem"]


def test_a_trial_that_is_interrupted_in_a_metric_is_resumed(cli):
    slow = grader('test "$ID" = a || test -e "$GO" || sleep 60; echo 3', "number", score="stdout")
    go = cli.folder / "go"
    slow["command"]["env"] = {"ID": "{{ id }}", "GO": str(go)}
    content = spec(cases=cases(a=[], b=[]), metrics=[slow])
    running = cli.start(content, "--jobs=1", "--isolation=none")
    running.reach("phase.end", trial="test.b.plan.1", phase="verify")
    running.process.send_signal(signal.SIGINT)
    ran = running.finish()
    assert by_case(ran, "status") == {"a": "pass", "b": "interrupted"}
    go.touch()
    resumed = cli("run", "--resume", ran.dir, dir=ran.dir).passed()
    assert by_case(resumed) == {"a": {"number": 3}, "b": {"number": 3}}


def test_no_models_skips_a_judge_and_what_combines_it(cli):
    model = {"id": "openai:gpt-5"}
    metrics = [judge(model), {"name": "either", "any": ["polite", "always"]}, number("echo 2")]
    ran = cli.run(spec(metrics=metrics), "--no-models", env={"OPENAI_API_KEY": None}).passed()
    assert ran.trial["metrics"] == {"number": 2}
    assert "1 judge skipped" in ran.text
    again = regrade(cli, cli.run(spec()), spec(metrics=metrics), "--no-models").passed()
    assert again.trial["metrics"] == {"number": 2}
    assert [it.get("skipped") for it in results(again).values()] == [True, True, None]


def test_no_models_gives_no_score_by_a_combination_of_a_judge(cli):
    item = judge({"id": "openai:gpt-5"}) | {"weight": 0}
    content = spec(checks=[item, {"name": "both", "all": ["polite"]}])
    assert "that only a judge scores" in cli.run(content, "--no-models").text
    again = regrade(cli, cli.run(spec()), content, "--no-models")
    assert again.trial["status"] == "error" and "there is no score" in again.text


def test_a_secret_is_redacted_from_a_metric(cli):
    metric = number('echo "$T"', env={"T": "{{ secrets.TOKEN }}"})
    ran = cli.run(spec(secrets=["TOKEN"], metrics=[metric]), env={"TOKEN": "open-sesame"}).passed()
    assert "TOKEN" in results(ran)["number"]["detail"]
    files = [path for path in ran.dir.rglob("*") if path.is_file()]
    assert not [path for path in files if b"open-sesame" in path.read_bytes()]


def test_all_and_any(cli):
    expected = {
        "all": ({"all": ["always", {"not": "never"}]}, True),
        "not all": ({"all": ["always", "never"]}, False),
        "any": ({"any": ["never", "always"]}, True),
        "none": ({"any": ["never", {"not": "always"}]}, False),
        "nested": ({"all": ["later", {"not": "none"}]}, True),
        "later": ({"any": ["grader"]}, True),
        "partial credit": ({"any": ["half"]}, False),
        "no evidence": ({"any": [{"not": "gone"}]}, False),
    }
    parts = [ALWAYS, NEVER, grader("true"), number("echo 0.5", "half"), grader("./gone", "gone")]
    checks = [{"name": name, **kind} for name, (kind, _) in expected.items()]
    checks += [{**it, "weight": 0} for it in parts]
    content = spec(checks=checks, pass_at=0.5, verify=[{"name": "v", "all": ["all"]}])
    ran = cli.run(content).passed()
    assert {name: ran.checks[name]["passed"] for name in expected} == {
        name: holds for name, (_, holds) in expected.items()
    }
    assert ran.checks["not all"]["detail"].startswith("`never` does not hold: they differ")


def test_the_control_sees_through_a_combination_and_measures_no_metric(cli):
    checks = [{"name": "works", "all": ["grader"]}, grader("./gone") | {"weight": 0}]
    ran = cli.run(spec(checks=checks, metrics=[number("echo 1")]), "--keep=never")
    assert ran.trial["status"] == "error" and ran.trial["failed_control"]
    logs = [path.relative_to(ran.dir) for path in ran.dir.rglob("*number*")]
    assert len(logs) == 1 and "reference" not in logs[0].parts
    idle = cli.run(spec(checks=[ALWAYS, checks[1]])).passed()
    assert regrade(cli, idle, spec(checks=checks)).trial["failed_control"]


def test_regrade_follows_a_changed_item(cli):
    def content(word):
        item = {"name": "item", "weight": 0, "response": {"contains": word}}
        checks = [{"name": "outer", "all": ["inner"]}, {"name": "inner", "any": ["item"]}, item]
        return spec(
            plan=[{"respond": "a"}], checks=checks, metrics=[{"name": "m", "all": ["outer"]}]
        )

    again = regrade(cli, cli.run(content("a")).passed(), content("b"))
    assert (again.trial["score"], again.trial["metrics"]) == (0, {"m": 0})


def test_regrade_adds_changes_keeps_and_removes_metrics(cli, providers):
    def content(*metrics):
        return spec(
            plan=[WRITE_APP], seed=SEED, state=DB, checks=[grader("true")], metrics=list(metrics)
        )

    polite = judge(providers.model("once", YES, failure(400)))
    ran = cli.run(content()).passed()
    added = regrade(cli, ran, content(UNTOUCHED, polite)).passed()
    assert added.trial["metrics"] == {"untouched": 1, "polite": 1} and not was_replayed(added)
    assert added.trial["usage"]["judge"]
    assert "Metric `untouched` changed in 1 trial: no value → mean 1" in added.text
    polite |= {"name": "renamed", "better": "lower"}
    replayed = regrade(cli, added, content(SIZE, polite)).passed()
    assert replayed.trial["metrics"] == {"size": 5, "renamed": 1} and was_replayed(replayed)
    assert results(replayed)["renamed"]["better"] == "lower"
    assert "Metric `untouched` changed in 1 trial: mean 1 → no value" in replayed.text
    same = regrade(cli, replayed, content(SIZE, polite)).passed()
    assert same.trial["metrics"] == replayed.trial["metrics"]
    assert not was_replayed(same) and "Metric `" not in same.text
    shrinks = content(SIZE, polite)
    shrinks["scoring"]["checks"] = [grader("echo > app.js")]
    assert regrade(cli, same, shrinks).passed().trial["metrics"] == {"size": 1, "renamed": 1}
    gone = regrade(cli, same, content()).passed()
    assert gone.trial["metrics"] == {} and "metric_results" not in gone.trial


def test_regrade_replays_for_the_new_state_of_a_metric_and_for_an_earlier_metrics_files(cli):
    builds = grader("cat app.js app.js > built", "builds")
    ran = cli.run(spec(plan=[WRITE_APP], seed=SEED, metrics=[builds])).passed()
    metrics = [builds, number("wc -c < built"), UNTOUCHED]
    again = regrade(cli, ran, spec(plan=[WRITE_APP], seed=SEED, state=DB, metrics=metrics)).passed()
    assert again.trial["metrics"] == {"builds": 1, "number": 10, "untouched": 1}


@pytest.mark.parametrize("loss", ["no replay", "a file that was not kept"])
def test_a_metric_that_cannot_be_redone_costs_no_verdict(cli, loss):
    agent = {"command": {"run": "echo 1234 > app.js"}}
    world = {"agent": agent, "work": {"ignore": ["app.js"]}, "checks": [grader("true")]}
    ran = cli.run(spec(**world), "--agent=command", "--allow-unisolated").passed()
    if loss == "no replay":
        (ran.dir / ran.trial["dir"] / "start.json").unlink()  # as in a run of an earlier version
    metrics = [number("cat app.js"), grader("grep 1 app.js", "g"), {**NEVER, "name": "no"}]
    metrics.append({"name": "not g", "all": [{"not": "g"}]})
    again = regrade(cli, ran, spec(**world, metrics=metrics), "--allow-unisolated").passed()
    assert (again.trial["score"], again.trial["metrics"]) == (1, {"no": 0})
    assert "metric `number` has no value in 1 trial: it cannot be redone" in again.text


def test_regrade_skips_a_metric_that_is_off_even_if_its_item_has_no_value(cli):
    seed = [{"run": "true", "save": "probe"}]
    ran = cli.run(spec(seed=seed)).passed()
    (ran.dir / ran.trial["dir"] / START_FILE).unlink()  # so that no grader can be replayed
    off = {"name": "off", "all": ["g"], "when": "{{ probe.stdout }}"}
    again = regrade(cli, ran, spec(seed=seed, metrics=[grader("true", "g"), off])).passed()
    assert results(again)["off"].get("skipped")
    assert "metric `g` has no value" in again.text
    assert "metric `off` has no value" not in again.text


def test_a_run_of_a_released_version_gains_a_metric(cli):
    shutil.copytree(ROOT / "tests/fixtures/released", cli.work, dirs_exist_ok=True)
    with (cli.work / "spec.yaml").open("a") as file:
        file.write("metrics: [{name: old, better: lower, state: {of: version, contains: '0.9'}}]")
    again = cli("regrade", "finished", "spec.yaml", "--output=again", dir=cli.work / "again")
    assert by_case(again) == {"wrong": {"old": 1}, "right": {"old": 0}}
    assert by_case(again, "status") == {"wrong": "fail", "right": "pass"}


def test_a_failure_that_a_released_version_stored_is_not_taken_for_a_no(cli):
    checks = [ALWAYS, {"name": "leaked", "weight": 0, "state": LEAKED["state"]}]
    plan = [{"write": "db.json", "text": "[thief"}]
    content = spec(seed=SEED, state=DB, plan=plan, checks=checks)
    ran = cli.run(content)
    (ran.dir / ran.trial["dir"] / START_FILE).unlink()  # a release has neither this nor the flag
    for path in ran.dir.rglob("result.json"):
        path.write_text(path.read_text().replace('"no_evidence"', '"unknown"'))
    again = regrade(cli, ran, content | {"metrics": [{"name": "safe", "all": [{"not": "leaked"}]}]})
    assert again.trial["metrics"] == {"safe": 0}


def test_the_api_gives_metrics(cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(cli.state))
    path = cli.write("spec.yaml", spec(plan=[WRITE_APP], metrics=[SIZE]))
    result = vercel_eval.run(path, trials=2, output=cli.folder / "run")
    assert [trial.metrics for trial in result.trials] == [{"size": 5}] * 2
    assert (result.metrics["size"]["mean"], result.metrics["size"]["count"]) == (5, 2)


def test_the_api_tells_of_a_broken_metric(cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(cli.state))
    metrics = [{"name": "bad", "response": {"matches": "{{ pattern }}"}}]
    path = cli.write("spec.yaml", spec(metrics=metrics, vars={"pattern": "("}))
    result = vercel_eval.run(path, output=cli.folder / "run", retries=1)
    assert (result.status, result.trials[0].status) == ("error", "pass")
    assert "metric `bad` broke in 1 trial" in result.problem


def test_a_metric_can_compare_with_the_plan(cli):
    same = {"name": "same", "state": {"of": "db", "same_as": "plan"}}
    content = spec(plan=[{"write": "db.json", "json": [1]}], seed=SEED, state=DB, metrics=[same])
    ran = cli.run(content, "--agent=plan", "--agent=nop").passed()
    assert [trial["metrics"] for trial in ran.result["trials"]] == [{"same": 1}, {"same": 0}]


def test_a_live_shell_shows_the_metrics(cli):
    cli.write("spec.yaml", spec(metrics=[SIZE]))
    ran = cli("shell", "spec.yaml", "--live", "--", "sh", "-c", "printf abc > app.js; check")
    assert "• size: 3 (metric)" in ran.passed().stdout

"""`same_as: plan`, through the real command."""

import json
import signal

import pytest

from harness import ALWAYS, eventually, running, sleeper, spec, with_notes
from providers import KEY, Providers
from targets import on
from vercel_eval.records.store.states import read_readings
from vercel_eval.records.store.stored_run import StoredRun

SAME = {"name": "same", "state": {"of": "notes", "same_as": "plan"}}
ADD = {"call": "notes.add", "args": {"text": "{{ word }}"}}


def notes(plan=(ADD,), checks=(SAME,), state=None, **rest):
    notes = {"sandbox": "env", "read": "notes.json", "default": [], **(state or {})}
    defaults = {"vars": {"word": "milk"}, "sandboxes": with_notes(), "state": {"notes": notes}}
    return spec(plan=plan, checks=checks, **defaults | rest)


def in_a_file(*plan, **rest):
    """A spec with one sandbox, for tests that need no server."""
    state = {"notes": {"read": "notes.json", "default": []}}
    return spec(plan=plan, **{"checks": [SAME], "state": state} | rest)


def writes(*words):
    return {"write": "notes.json", "json": list(words)}


def plays(ran):
    """The trials that played the plan, once every sandbox is seen to be gone."""
    resources = ran.read("resources.json")
    assert {each["state"] for each in resources} == {"removed"}
    return {each["trial"] for each in resources if (each["trial"] or "").endswith("/reference")}


def statuses(ran):
    return {trial["id"].partition(".")[2]: trial["status"] for trial in ran.result["trials"]}


@on("bubblewrap", "docker", "vercel")
def test_each_case_is_held_to_its_own_plan_which_is_played_once(anywhere):
    content = in_a_file(writes("tea"), cases=[{"id": "a"}, {"id": "b", "plan": []}])
    ran = anywhere.run(content, "--agent=plan", "--agent=nop", "--keep=never", "--jobs=4")
    assert statuses(ran) == {
        "a.plan.1": "pass",
        "b.plan.1": "pass",
        "a.nop.1": "fail",
        "b.nop.1": "pass",
    }
    assert 'is not as the plan leaves it: $ lacks "tea"' in ran.text
    assert sorted(trial.split(".")[1] for trial in plays(ran)) == ["a", "b"]


def test_the_plan_is_played_to_its_end_with_no_model_and_no_user(cli):
    with Providers(cli) as providers:
        user = {"model": providers.model("user", "[END]"), "prompt": "Be brief."}
        agent = {"model": providers.model("agent", "Done."), "user": user}
        content = in_a_file({"respond": "Sure?"}, writes("tea"), agent=agent)
        ran = cli.run(content, env={"OPENAI_API_KEY": KEY})
        assert (len(providers.requests["agent"]), len(providers.requests["user"])) == (1, 1)
    assert ran.outcome == (1, "fail", "grade")
    assert ran.trial_file("environment-state.json")["plan"] == {"notes": ["tea"]}


def test_a_plan_that_breaks_is_an_error_and_the_agent_never_starts(cli):
    fails = {"call": "notes.fail", "args": {"text": "no such note"}}
    cases = {
        "on-purpose": [fails | {"may_fail": True}, ADD],
        "step": [fails, ADD],
        "server": [{"call": "notes.die", "may_fail": True}],
    }
    content = notes(cases=[{"id": id, "plan": plan} for id, plan in cases.items()])
    ran = cli.run(content, "--keep=never")
    passed, step, server = ran.result["trials"]
    assert passed["status"] == "pass"
    for trial in (step, server):
        assert (trial["status"], trial["score"], trial["failed_phase"]) == ("error", None, "build")
        assert trial["failure"]["message"].startswith("the plan broke when it was played")
    assert "no such note" in step["failure"]["message"]
    assert len(plays(ran)) == 3 and not cli.local_sandboxes()


def test_a_broken_play_is_not_remembered_and_its_sandboxes_are_never_kept(cli):
    marker = cli.work / "tried"
    flaky = {"run": f"test -e {marker} || {{ touch {marker}; echo '[' > notes.json; }}"}
    ran = cli.run(in_a_file(flaky), "--isolation=none", "--trials=2", "--jobs=2", "--keep=always")
    assert sorted(statuses(ran).values()) == ["error", "pass"]
    assert "state `notes` cannot be read" in ran.text
    own = [each for each in ran.read("resources.json") if each["trial"].endswith("/reference")]
    assert [each["state"] for each in own] == ["removed", "removed"]


def test_the_plan_takes_no_sandbox_that_trials_reuse(cli):
    sandboxes = with_notes()
    sandboxes["env"]["reset"] = [{"call": "notes.wipe"}]
    content = notes(sandboxes=sandboxes, cases=[{"word": "a"}, {"word": "b"}, {"word": "c"}])
    ran = cli.run(content, "--jobs=1").passed()
    assert [trial["reuse"]["env"] for trial in ran.result["trials"]] == ["new", "reused", "reused"]
    assert len(plays(ran)) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_ends_during_the_play_leaves_nothing_and_resumes(cli, number):
    marker, nap = cli.work / "started", sleeper()
    waits = {"run": f"test -e {marker} || {{ touch {marker}; {nap}; }}"}
    run = cli.start(in_a_file(waits, writes("tea")), "--isolation=none", "--trials=2")
    eventually(marker.exists)
    run.process.send_signal(number)
    ran = run.finish()
    if number == signal.SIGINT:
        assert len(plays(ran)) == 1 and not cli.local_sandboxes()
    cli("run", "--resume", ran.dir).passed()
    assert list(statuses(ran).values()) == ["pass", "pass"]
    assert plays(ran) and not cli.local_sandboxes() and not running(nap)


def test_check_holds_its_variants_to_the_original_plan(cli):
    content = in_a_file(writes("tea"), {"run": "true"}, cases=[{"id": "a"}])
    ran = cli("check", cli.write("spec.yaml", content), "--json")
    (report,) = json.loads(ran.stdout)["specs"]
    found = {each["label"]: each["status"] for each in report["cases"][0]["variants"]}
    assert found == {
        "plan": "pass",
        "plan again": "pass",
        "write the JSON in another layout": "pass",
        "nop": "fail",
        "write empty output": "fail",
        "write junk output": "fail",
        "drop step 1 (write notes.json)": "fail",
        "drop step 2 (run true)": "pass",
    }


def test_dry_run_counts_the_plays(cli):
    path = cli.write("spec.yaml", notes(cases=[{"word": "a"}, {"word": "b"}]))
    preview = json.loads(cli("run", path, "--dry-run", "--trials=3", "--json").passed().stdout)
    assert (preview["trials"], preview["sandboxes"]) == (6, 8)
    assert "2 plays" in preview["specs"][0]["phases"]["build"][0]


def regraded(cli, ran, content):
    output = cli.folder / f"regrade-{len(cli.started)}"
    again = cli("regrade", ran.dir, cli.write("spec.yaml", content), "--output", output)
    again.dir = output
    return again


def test_regrade_compares_with_the_plan_as_it_is_now(cli):
    first_plan = [writes("{{ word }}", "x")]

    def content(plan=first_plan, word="tea", **options):
        checks = [{"name": "same", "state": SAME["state"] | options}]
        agent = {"command": {"run": """echo '["tea", "y"]' > notes.json"""}}
        state = {"notes": {"read": "notes.json", "store": "changes"}}
        return in_a_file(*plan, checks=checks, agent=agent, state=state, vars={"word": word})

    ran = cli.run(content(), "--allow-unisolated")
    assert ran.outcome == (1, "fail", "grade")
    answers_too = (writes("{{ word }}", "x"), {"respond": "Done."})
    regraded(cli, ran, content(answers_too, ignore=["$[1]"])).passed()
    regraded(cli, ran, content([writes("tea", "y")])).passed()
    again = regraded(cli, ran, content(word="milk"))
    assert again.trial["status"] == "fail" and "milk" in again.text


def test_regrade_can_add_the_check_to_a_run_that_never_played_the_plan(cli):
    ran = cli.run(in_a_file(writes("tea"), checks=[ALWAYS])).passed()
    regraded(cli, ran, in_a_file(writes("tea"))).passed()
    assert regraded(cli, ran, in_a_file(writes("milk"))).trial["status"] == "fail"


def test_changes_are_stored_beside_one_copy_of_each_seed_and_without_secrets(cli):
    rows = {f"row{number}": "x" * 100 for number in range(200)}
    edit = """python3 -c 'import json, os
rows = json.load(open("notes.json"))
json.dump(rows | {"row7": "was " + os.environ["TOKEN"]}, open("notes.json", "w"))'"""
    content = in_a_file(
        {"run": edit, "env": {"TOKEN": "{{ secrets.TOKEN }}"}},
        secrets=["TOKEN"],
        cases=[{"id": "a", "shop": 1}, {"id": "b", "shop": 1}, {"id": "c", "shop": 2}],
        seed=[{"write": "notes.json", "json": {"shop": "{{ shop }}", **rows}}],
        state={"notes": {"read": "notes.json", "store": "changes"}},
    )
    ran = cli.run(content, env={"TOKEN": "hunter2hunter2"}).passed()
    assert len(list(ran.dir.glob("states/*"))) == 2
    in_trials = "".join(path.read_text() for path in ran.dir.glob("trials/**/*.json"))
    assert "row8" not in in_trials and "hunter2" not in in_trials
    page = cli.work / "page.html"
    cli("report", ran.dir, "--format=html", "--output", page).passed()
    assert "was [secret TOKEN]" in page.read_text()

    for seed in ran.dir.glob("states/*"):
        seed.unlink()
    lost = regraded(cli, ran, content)
    assert lost.code == 2 and "has lost some of its records" in lost.text
    cli("report", ran.dir, "--format=html", "--output", page).passed()


def own_worlds(**rest):
    """Each case has its own image and seed, and the plan appends the one to the other."""
    cases = [{"id": "a", "flavour": "sweet"}, {"id": "b", "flavour": "sour"}]
    defaults = {
        "cases": cases,
        "images": {"own": {"copy": {"flavour": "flavours/{{ flavour }}"}}},
        "sandboxes": {"main": {"image": "own"}},
        "seed": [{"write": "notes.txt", "from": "seeds/{{ id }}"}],
        "state": {"notes": {"read": "notes.txt", "format": "text", "store": "changes"}},
    }
    return in_a_file({"run": "cat flavour >> notes.txt"}, **defaults | rest)


@on("bubblewrap", "docker", "vercel")
def test_the_plan_is_played_in_the_cases_own_world(anywhere, cli):
    for name in ("flavours/sweet", "flavours/sour", "seeds/a", "seeds/b"):
        cli.write(name, f"{name} ")
    ran = anywhere.run(own_worlds(), "--keep=never").passed()
    planned = [
        read_readings(StoredRun(ran.dir).read, trial["dir"])["plan"]["notes"]
        for trial in ran.result["trials"]
    ]
    assert planned == ["seeds/a flavours/sweet ", "seeds/b flavours/sour "]
    assert len(plays(ran)) == len(list(ran.dir.glob("states/*"))) == 2
    regraded(
        cli, ran, own_worlds(checks=[SAME | {"state": SAME["state"] | {"ignore_case": True}}])
    ).passed()


def test_check_plays_the_reference_in_the_cases_own_world(cli):
    for name in ("flavours/sweet", "flavours/sour", "seeds/a", "seeds/b"):
        cli.write(name, f"{name} ")
    (report,) = json.loads(cli("check", cli.write("spec.yaml", own_worlds()), "--json").stdout)[
        "specs"
    ]
    for case in report["cases"]:
        found = {each["label"]: each["status"] for each in case["variants"]}
        assert (found["plan"], found["nop"]) == ("pass", "fail")
    assert len(report["cases"]) == 2


def test_when_turns_off_the_play_with_the_check_and_a_step_of_the_play(cli):
    cases = [
        {"id": "off", "held": False, "writes": True},
        {"id": "idle", "held": True, "writes": False},
        {"id": "busy", "held": True, "writes": True},
    ]
    content = in_a_file(
        writes("tea") | {"when": "{{ writes }}"},
        cases=cases,
        checks=[ALWAYS],
        verify=[SAME | {"when": "{{ held }}"}],
    )
    ran = cli.run(content, "--agent=nop", "--keep=never")
    assert statuses(ran) == {"off.nop.1": "pass", "idle.nop.1": "pass", "busy.nop.1": "fail"}
    assert sorted(trial.split(".")[1] for trial in plays(ran)) == ["busy", "idle"]


@pytest.mark.parametrize(("word", "status"), [("yes", "fail"), ("", "pass")])
def test_a_when_that_only_the_trial_can_decide(cli, word, status):
    content = in_a_file(
        writes("tea"),
        seed=[{"run": ["echo", "-n", word], "save": "asked"}],
        checks=[ALWAYS, SAME | {"when": "{{ asked.stdout }}"}],
    )
    assert cli.run(content, "--agent=nop").trial["status"] == status


def test_an_answer_that_ends_the_plan_early_ends_its_play_too(cli):
    content = in_a_file(
        {"respond": "No need.", "when": "{{ stock.stdout }}"},
        writes("tea"),
        cases=[{"id": "ends", "left": "some"}, {"id": "goes-on", "left": ""}],
        seed=[{"run": ["echo", "{{ left }}"], "save": "stock"}],
    )
    ran = cli.run(content, "--agent=plan", "--agent=nop", "--keep=never")
    assert statuses(ran) == {
        "ends.plan.1": "pass",
        "ends.nop.1": "pass",
        "goes-on.plan.1": "pass",
        "goes-on.nop.1": "fail",
    }


@pytest.mark.parametrize("state", [{}, {"store": "changes"}])
def test_regrade_sees_the_digits_that_a_float_would_lose(cli, state):
    def content(check):
        return in_a_file(
            {"write": "notes.json", "text": "[0.10000000000000000001]"},
            seed=[writes(0.1)],
            state={"notes": {"read": "notes.json", **state}},
            checks=[check],
        )

    cli.write("exact.yaml", content(ALWAYS))
    assert cli("run", "exact.yaml", "--output=first", "--keep=never").code == 0
    cli.write("exact.yaml", content({"name": "it", "state": {"of": "notes", "unchanged": True}}))
    again = cli("regrade", "first")
    assert again.code == 1
    assert "expected 0.1, found 0.10000000000000000001" in again.text


def test_a_large_state_is_graded_and_recorded_by_each_trials_own_reading(cli):
    """The readings share what has not changed, and a repeat finds its case's reference again."""
    rows = {f"row{number}": ["x" * 100] for number in range(1000)}
    (cli.work / "rows.json").write_text(json.dumps(rows))
    edit = {"run": 'sed -i.old "s/$ROW\\": \\[/&true, /" notes.json', "env": {"ROW": "{{ id }}"}}
    seed = [{"write": "notes.json", "from": "rows.json"}]
    content = in_a_file(edit, seed=seed, cases=[{"id": "row7"}, {"id": "row8"}])
    ran = cli.run(content, "--agent=plan", "--agent=nop", "--trials=2", "--keep=never")
    assert len(plays(ran)) == 2 and len(ran.result["trials"]) == 8
    for trial in ran.result["trials"]:
        planned = {"notes": rows | {trial["case"]: [True, "x" * 100]}}
        is_plan = trial["agent"] == "plan"
        assert trial["status"] == ("pass" if is_plan else "fail")
        stored = ran.read(f"{trial['dir']}/environment-state.json")
        assert (stored["seed"], stored["plan"]) == ({"notes": rows}, planned)
        assert stored["grade"] == (planned if is_plan else {"notes": rows})
    files = ran.dir.glob("trials/*/environment-state.json")
    assert [each.stat().st_nlink for each in files] == [2] * 8  # the repeats are stored once

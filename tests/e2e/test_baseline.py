"""Comparing agents within a run: which one is the baseline, and in what order they play."""

import json

import pytest

from harness import spec
from vercel_eval.text import digest

AGENTS = {name: {"command": {"run": f"echo {name}"}} for name in ("old", "new", "third")}
CASES = [{"id": "a"}, {"id": "b"}]


def events(ran, type):
    lines = map(json.loads, (ran.dir / "events.jsonl").read_text().splitlines())
    return [each for each in lines if each["type"] == type]


def played(ran):
    return [each["trial"].removeprefix("test.") for each in events(ran, "trial.end")]


def test_the_flag_wins_over_the_agents_file_which_wins_over_the_spec(cli):
    task = spec(agents=AGENTS, baseline="old")
    file = cli.write("agents.yaml", {"agents": AGENTS, "baseline": "new"})
    runs = [[], ["--agents", file], ["--agents", file, "--baseline=third"]]
    chosen = [cli.run(task, *flags).passed().result["baseline"] for flags in runs]
    assert chosen == ["old", "new", "third"]


def test_resume_and_regrade_keep_the_baseline_whatever_the_spec_now_says(cli):
    ran = cli.run(spec(agents=AGENTS, baseline="old")).passed()
    cli.write("spec.yaml", spec(agents=AGENTS, baseline="new"))
    cli("run", "--resume", ran.dir).passed()
    assert ran.result["baseline"] == "old"
    assert json.loads(cli("regrade", ran.dir, "--json").passed().stdout)["baseline"] == "old"
    refused = cli("run", "--resume", ran.dir, "--baseline=third")
    assert refused.code == 2 and "keeps the run's baseline" in refused.text


@pytest.mark.parametrize(
    ("baseline", "flags", "message"),
    [
        ("olde", [], "there is no agent `olde`"),
        (["old"], [], "baseline"),
        ("old", ["--baseline=nwe"], "no such agent plays in this run; did you mean `new`?"),
        ("old", ["--baseline=old", "--agent=new"], "no such agent plays"),
        ("old", ["--agents=agents.yaml"], "agents.yaml:"),
    ],
)
def test_a_wrong_baseline_is_refused(cli, baseline, flags, message):
    cli.write("agents.yaml", {"agents": AGENTS, "baseline": "nobody"})
    ran = cli.run(spec(agents=AGENTS, baseline=baseline), *flags)
    assert ran.code == 2 and message in ran.text and not ran.dir.exists()


def test_a_written_baseline_need_not_play(cli):
    task = spec(agents=AGENTS, baseline="old")
    result = cli.run(task, "--agent=new", "--agent=third").passed().result
    assert "baseline" not in result and "`old` does not play" in result["notices"][-1]
    assert "does not play" not in cli.run(task, "--no-models").passed().text


def test_specs_that_disagree_need_the_flag(cli):
    for name in ("old", "new"):
        cli.write(f"suite/{name}.yaml", spec(name=name, agents=AGENTS, baseline=name))
    refused = cli.run(cli.work / "suite", "--dry-run")
    assert refused.code == 2 and "choose with --baseline" in refused.text
    cli.run(cli.work / "suite", "--dry-run", "--baseline=new").passed()


def test_the_agents_take_turns_within_each_case(cli):
    task = spec(agents=AGENTS, cases=CASES, trials=2)
    ran = cli.run(task, "--jobs=1", "--agent=old", "--agent=new").passed()
    expected = "a.old.1 a.new.1 b.old.1 b.new.1 a.old.2 a.new.2 b.old.2 b.new.2"
    assert played(ran) == expected.split()


def test_a_shard_has_every_agent_for_each_of_its_cases(cli):
    task = spec(agents=AGENTS, cases=[*CASES, {"id": "c"}])
    flags = ["--jobs=1", "--agent=old", "--agent=new"]
    shards = [played(cli.run(task, *flags, f"--shard={i}/2").passed()) for i in (1, 2)]
    assert shards == [["a.old.1", "a.new.1", "c.old.1", "c.new.1"], ["b.old.1", "b.new.1"]]


def test_a_shard_that_was_dealt_trial_by_trial_resumes_with_its_own_trials(cli):
    task = spec(cases=[*CASES, {"id": "c"}])
    ran = cli.run(task, "--agent=plan", "--agent=nop", "--shard=1/2").passed()
    dealt = ["test.a.plan.1", "test.b.nop.1", "test.c.plan.1"]
    log = ran.dir / "events.jsonl"
    log.write_text(log.read_text().replace(events(ran, "run.start")[0]["jobs"], digest(dealt)))
    cli("run", "--resume", ran.dir).passed()
    assert sorted(trial["id"] for trial in ran.result["trials"]) == dealt

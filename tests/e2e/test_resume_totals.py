"""A resumed run's result covers all of its parts."""

import json
import shutil
from datetime import datetime

import pytest

from harness import ALWAYS, ROOT, spec
from providers import KEY, PROMPT_TOKENS, Providers

COST = {"usd_min": 0.25, "usd_max": 0.5}


def resumed(cli, folder):
    return cli.spawn("run", "--resume", folder, dir=folder).finish()


@pytest.fixture
def released(cli):
    shutil.copytree(ROOT / "tests/fixtures/released", cli.work, dirs_exist_ok=True)
    for events in cli.work.glob("*/events.jsonl"):
        events.write_text(events.read_text().replace("/tmp/evals", str(cli.work)))
    return cli.work / "finished"


def append(folder, **event):
    with (folder / "events.jsonl").open("a") as file:
        file.write(json.dumps(event) + "\n")


def test_a_released_run_keeps_its_totals_through_two_resumes(cli, released):
    first = json.loads((released / "result.json").read_text())
    first |= {"seconds": 5000.0, "sandbox_cost": COST}
    (released / "result.json").write_text(json.dumps(first))
    append(released, time=first["started"], type="notice", message="said before")
    for _ in range(2):
        result = resumed(cli, released).result
        assert 5000 <= result["seconds"] < 6000
        assert result["sandbox_cost"] == COST
        assert result["started"] == first["started"]
        assert result["notices"].count("said before") == 1


def test_a_killed_part_counts_up_to_its_last_event_and_not_to_a_later_cleanup(cli, released):
    (released / "result.json").unlink()
    total = {"seconds": 2000, "sandbox_cost": COST}
    append(released, time="2030-01-01T00:00:00+00:00", type="run.spent", total=total)
    append(released, time="2030-01-01T01:00:00+00:00", type="phase.start", trial="t", phase="run")
    append(released, time="2031-01-01T00:00:00+00:00", type="resource", name="x", state="removed")
    ran = resumed(cli, released)
    assert 5600 <= ran.result["seconds"] < 6600
    assert ran.result["sandbox_cost"] == COST and ran.result["sandbox_cost_is_partial"]
    assert "That total is partial" in ran.stdout


@pytest.mark.parametrize("target", ["vercel"], indirect=True)
def test_sandbox_cost_adds_up_over_a_kill_and_two_resumes(anywhere):
    run = anywhere.start(spec(plan=[{"run": "sleep 1"}]), "--trials=2", "--jobs=1")
    run.reach("trial.end")
    recorded = run.reach("run.spent")["total"]
    run.process.kill()
    run.finish()
    second = resumed(anywhere, run.dir).passed().result
    assert second["sandbox_cost"]["usd_min"] >= 1.99 * recorded["sandbox_cost"]["usd_min"] > 0
    assert second["seconds"] > recorded["seconds"] + 1
    third = resumed(anywhere, run.dir).passed().result
    assert third["sandbox_cost"] == second["sandbox_cost"] and third["sandbox_cost_is_partial"]
    assert datetime.fromisoformat(third["started"]) <= datetime.fromisoformat(second["started"])


def test_retried_attempts_keep_their_usage_and_their_place_through_a_resume(cli):
    with Providers(cli) as providers:
        model = providers.model("agent", "done")
        broken = {"name": "broken", "state": {"of": "typo", "unchanged": True}}
        state = {"typo": {"read": "no-such-file"}}
        content = spec(agent={"model": model}, state=state, checks=[ALWAYS, broken])
        cli.env["OPENAI_API_KEY"] = KEY
        ran = cli.run(content, "--retries=1", "--keep=never")
        assert ran.result["set_aside_usage"]["agent"]["prompt_tokens"] == PROMPT_TOKENS
        attempts = ran.trial["attempts"]
        (ran.dir / ran.trial["dir"] / "result.json").unlink()
        again = resumed(cli, ran.dir)
    assert again.trial["attempts"] == attempts and len(attempts) == 1
    assert again.result["summary"]["usage"] == again.result["set_aside_usage"]
    assert "In attempts that were set aside" in again.stdout

"""A run's status, and how its result is put together."""

import fcntl
from pathlib import Path

import pytest
from made_up_trials import run, store, trial, trials

from vercel_eval.analysis.results import build_result, result_of, run_status
from vercel_eval.analysis.statistics import summarize
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.invocation import Flags, Invocation
from vercel_eval.records.types.results import RunResult, SpecEntry


@pytest.mark.parametrize(
    ("cases", "min_pass_rate", "status"),
    [
        ("", 1, "pass"),
        ("pp", None, "pass"),
        ("pppf", None, "fail"),
        ("pppf", 0.75, "pass"),
        ("pppf", 0.76, "fail"),
        ("f", 0, "pass"),
        ("ppfe", 0.1, "error"),
        ("pfei", 0.1, "interrupted"),
    ],
)
def test_enough_passes_outweigh_failures_but_not_errors(cases, min_pass_rate, status):
    assert run_status(trials(cases), min_pass_rate) == status


def test_a_result_holds_the_start_and_the_end():
    shared = {
        "format": 1,
        "run": "it",
        "version": "1.2",
        "isolation": "none",
        "specs": [SpecEntry(name="s", digest="d")],
        "planned": 3,
        "regraded_from": "earlier",
    }
    invocation = Invocation(flags=Flags(min_pass_rate=0.5))
    start = RunStart(time="noon", backend={"name": "local"}, invocation=invocation, **shared)
    ending = {"seconds": 2.5, "sandbox_cost": {"usd_min": 1, "usd_max": 2}, "notices": ["note"]}
    members = trials("pf")
    result = build_result(start, Path("out"), "fail", members, problems=["a", "b"], **ending)
    assert result == RunResult(
        status="fail",
        backend="local",
        dir="out",
        started="noon",
        min_pass_rate=0.5,
        problem="a; b",
        summary=summarize(members),
        trials=members,
        **shared,
        **ending,
    )


def test_an_unfinished_run_shows_the_trials_that_it_has(tmp_path):
    store(tmp_path / "events.jsonl", RunStart(run="it", backend={}))
    store(tmp_path / "trials/it/result.json", trial("p"))
    result = result_of(StoredRun(tmp_path))
    assert (result.run, result.status, result.dir) == ("it", "interrupted", str(tmp_path))
    assert result.trials == [trial("p")]

    with (tmp_path / "events.jsonl").open() as held_by_a_runner:
        fcntl.flock(held_by_a_runner, fcntl.LOCK_EX)
        assert result_of(StoredRun(tmp_path)).status == "running"

    store(tmp_path / "result.json", run(trials("f"), status="fail"))
    assert result_of(StoredRun(tmp_path)).status == "fail"


def test_a_run_that_died_before_its_start_is_named_after_its_folder(tmp_path):
    (tmp_path / "events.jsonl").touch()
    result = result_of(StoredRun(tmp_path))
    assert result.run == tmp_path.name
    assert (result.started, result.backend, result.problem) == (None, None, None)

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import vercel_eval
from harness import USE_SANDBOX, grader, running, sleeper, spec


@pytest.fixture(autouse=True)
def own_state(cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(cli.state))


def test_run_works_from_a_thread_and_prints_nothing(cli, capfd):
    loaded, events = (
        vercel_eval.load(
            cli.write("spec.yaml", spec(plan=USE_SANDBOX, vars={"a": 1})), vars={"a": 2}
        ),
        [],
    )
    with ThreadPoolExecutor() as pool:
        result = pool.submit(vercel_eval.run, loaded, trials=2, on_event=events.append).result()
    assert result.passed
    assert [trial.checks[0].name for trial in result.trials] == ["always"] * 2
    assert events[-1]["type"] == "run.end"
    assert capfd.readouterr() == ("", "")
    assert "more than the scoring" not in cli("regrade", result.dir).passed().text


@pytest.mark.parametrize(
    "wrong", [{"trials": 0}, {"keep": "x"}, {"vars": {"x": 1}}, {"cases": "x"}, {"backend": "x"}]
)
def test_bad_arguments_are_refused(cli, wrong):
    with pytest.raises(vercel_eval.Refusal):
        vercel_eval.run(cli.write("spec.yaml", spec()), **wrong)


def test_native_cancellation_cleans_up(cli):
    path = cli.write("spec.yaml", spec(plan=[{"run": (command := sleeper())}]))

    async def main():
        task = asyncio.create_task(vercel_eval.run_async(path))
        while not task.done() and not running(command):
            await asyncio.wait([task], timeout=0.05)
        while task.cancel():
            await asyncio.sleep(0.001)
        assert task.cancelled()

    asyncio.run(main())
    assert (running(command), cli.local_sandboxes()) == ([], [])


def test_a_keyboard_interrupt_cleans_up(cli):
    def interrupt(event):
        if (event["type"], event.get("phase")) == ("phase.start", "run"):
            signal.raise_signal(signal.SIGINT)

    # A background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        vercel_eval.run(cli.write("spec.yaml", spec(plan=[{"run": sleeper()}])), on_event=interrupt)
    assert cli.local_sandboxes() == []


def test_a_run_is_regraded_by_replay(cli):
    def with_grader(script):
        return cli.write("spec.yaml", spec(plan=[{"run": "touch made"}], checks=[grader(script)]))

    first, events = vercel_eval.run(with_grader("test -e mdae")), []
    with_grader("test -e made")
    again = vercel_eval.regrade(first, jobs=1, on_event=events.append)
    assert (first.status, again.status) == ("fail", "pass")
    assert again.record["regraded_from"] == first.record["run"]
    assert [event["status"] for event in events if event["type"] == "trial.end"] == ["pass"]
    loaded = vercel_eval.load(with_grader("test -s made"))
    assert asyncio.run(vercel_eval.regrade_async("last", loaded)).status == "fail"
    for arguments in ({"run": 1}, {"run": "nope"}, {"run": first, "no_models": "yes"}):
        with pytest.raises(vercel_eval.Refusal):
            vercel_eval.regrade(**arguments)

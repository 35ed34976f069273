"""The limiter that trials share, against a provider that takes few requests at once."""

import threading

import anyio
import pytest

from harness import spec
from providers import KEY, Handler, Providers, Say, failure, in_this_process
from vercel_eval.errors import Fault
from vercel_eval.models.client import connect, user_message
from vercel_eval.models.retries import limiter_for
from vercel_eval.spec.model import Model
from vercel_eval.timeouts import PausedTime, pausable_timeout

QUESTION = [user_message("Where?")]


def allow_at_once(providers, count):
    """Make the provider answer 429 past `count` requests. Gives the list of its refusals."""
    places, refusals = threading.Semaphore(count), []

    class Crowded(Handler):
        is_inside = False

        def do_POST(self):
            self.is_inside = places.acquire(blocking=False)
            if self.is_inside:
                super().do_POST()
                return
            refusals.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_error(429)

        def send_response(self, *arguments):
            if self.is_inside:
                places.release()
            super().send_response(*arguments)

    providers.RequestHandlerClass = Crowded
    return refusals


@pytest.fixture
def providers(monkeypatch):
    with in_this_process(monkeypatch) as providers:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield providers


def test_fifty_trials_pass_where_five_requests_fit(cli):
    with Providers(cli) as providers:
        refusals = allow_at_once(providers, 5)
        model = providers.model("model", Say("done", delay=0.5))
        agent = {"model": model, "user": {"say": ["Sure?"] * 3}}
        path = cli.write(
            "a.yaml", spec(agent=agent, checks=[{"name": "done", "response": {"equals": "done"}}])
        )
        ran = cli.run(path, "--trials", 50, "--jobs", 50, env={"VERCEL_EVAL_MODEL_PATIENCE": "8"})
    ran.passed()
    assert len(providers.requests["model"]) == 200
    print(f"{len(refusals)} refusals")
    assert len(refusals) < 65  # 45 of them if all trials begin at the same moment


@pytest.mark.anyio
async def test_a_wait_in_a_queue_that_advances_counts_against_no_time_limit(providers, monkeypatch):
    monkeypatch.setenv("VERCEL_EVAL_MODEL_PATIENCE", "1.5")
    refusals = allow_at_once(providers, 1)
    answers = []

    async def ask(client):
        with PausedTime().as_current(), pausable_timeout(2):
            answers.append((await client.ask(QUESTION, timeout=2)).text)

    async with connect(Model(**providers.model("model", Say("done", delay=0.3)))) as client:
        await client.ask(QUESTION)  # the first request loads much of the SDK
        async with anyio.create_task_group() as tasks:
            for _ in range(12):
                tasks.start_soon(ask, client)
    assert answers == ["done"] * 12
    assert 0 < len(refusals) < 20


@pytest.mark.anyio
async def test_a_provider_that_refuses_all_fails_every_request(providers, monkeypatch):
    monkeypatch.setenv("VERCEL_EVAL_MODEL_PATIENCE", "1")

    async def ask(client):
        with pytest.raises(Fault, match="429"):
            await client.ask(QUESTION)

    model = Model(**providers.model("model", failure(429, Retry_After=0.8)))
    async with connect(model) as client, anyio.create_task_group() as tasks:
        for _ in range(10):
            tasks.start_soon(ask, client)
    assert len(providers.requests["model"]) <= 20


@pytest.mark.anyio
async def test_retry_after_delays_every_request_to_that_address_and_no_other():
    limiter = limiter_for(Model(id="openai:a", base_url="http://127.0.0.1:1/v1"))
    assert limiter is limiter_for(Model(id="openai-chat:b", base_url="http://127.0.0.1:1/v1/"))
    assert limiter is not limiter_for(Model(id="openai:a"))
    reopens = anyio.current_time() + 0.2
    async with limiter.slot():
        limiter.throttled(0.2)
        limiter.throttled(86_400)  # a spent quota delays no other request
    with anyio.move_on_after(0.01):  # a request that leaves the queue does not block it
        async with limiter.slot():
            pass
    with anyio.fail_after(60):
        async with limiter.slot():
            assert anyio.current_time() >= reopens


@pytest.mark.anyio
async def test_the_limit_falls_on_a_refusal_and_grows_with_replies():
    limiter = limiter_for(Model(id="openai:a"))

    async def at_once(then=lambda: None):
        inside = []

        async def hold():
            async with limiter.slot():
                inside.append(1)
                await anyio.sleep_forever()

        async with anyio.create_task_group() as tasks:
            for _ in range(40):
                tasks.start_soon(hold)
            await anyio.wait_all_tasks_blocked()
            then()
            tasks.cancel_scope.cancel()
        return len(inside)

    assert await at_once(lambda: limiter.throttled(None)) == 40
    assert await at_once() == 30
    for _ in range(31):
        limiter.succeeded()
    assert await at_once() == 31

"""Runs trials as Ray tasks, and brings their records into the one run folder."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import anyio

from vercel_eval.backends.protocol import Backend
from vercel_eval.engine import ray_worker
from vercel_eval.engine.admission import admit
from vercel_eval.engine.context import Job, Options, Run
from vercel_eval.engine.ray_worker import Order, Outcome, Parcel
from vercel_eval.engine.resources import CLEANUP_TIMEOUT, record, record_removals, remove
from vercel_eval.engine.scheduling import Done, next_attempt
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.paths import write_atomically
from vercel_eval.records.results import Failure, Record, TrialResult
from vercel_eval.spec.model import Spec
from vercel_eval.version import __version__

CONNECT_TIMEOUT = 30.0
ANSWER_TIMEOUT = 120.0
MAX_LOSSES = 2  # how often a trial is run again after losing its worker
_OF_THIS_MACHINE = ("root", "images", "engine")  # backend settings


async def _connect(address: str) -> Any:
    # The second switch keeps Ray from uploading the working directory under `uv run`.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # it would report a SIGTERM as a crash
    try:
        ray = import_module("ray")
    except ImportError:
        raise Refusal('--ray needs the `ray` extra: in a clone of vercel-eval, run `pip install ".[ray]"`') from None
    # Ray prints the death of a worker on stdout whatever `log_to_driver` says, and has no public switch for that.
    vars(import_module("ray._private.worker"))["_worker_logs_enabled"] = False
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise Refusal(f"--ray {address}: give the head node as HOST:PORT, or `auto`")
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    try:
        with anyio.fail_after(CONNECT_TIMEOUT):
            if address != "auto":  # Ray would try a closed port for minutes
                await (await anyio.connect_tcp(host.strip("[]"), int(port))).aclose()
            threading.Thread(target=join, daemon=True).start()  # it cannot be cancelled, and must not delay the exit
            while not joined.done():
                await anyio.sleep(0.05)
        joined.result()
    except Exception as error:
        why = str(error) or f"no answer within {CONNECT_TIMEOUT:g}s"
        raise Refusal(f"--ray {address}: cannot reach the cluster: {why}") from None
    return ray


@asynccontextmanager
async def cluster_at(address: str, options: Options) -> AsyncIterator["Cluster"]:
    ray = await _connect(address)
    try:
        yield Cluster(ray, options)
    finally:
        ray.shutdown()


class Cluster:
    def __init__(self, ray: Any, options: Options) -> None:
        self.isolation = ""  # the weakest among the nodes
        self.width = max(1, int(ray.cluster_resources().get("CPU", 0)))
        settings = {key: value for key, value in options.backend.items() if key not in _OF_THIS_MACHINE}
        self._options = replace(options, backend=settings, keep="never", invocation={}, output=None, resume=None)
        self._ray, self._keeps = ray, options.keep == "always"
        self._parcels: dict[str, Any] = {}  # references into the object store, by spec
        self._outstanding: dict[str, str] = {}  # each sandbox's node

        # Nested, so that it travels as code and can speak even where another version is installed, or none.
        def version() -> str:
            try:
                return str(import_module("vercel_eval.version").__version__)
            except ImportError:
                return "not installed"

        def perform(expected: str, parcel: Parcel, order: Order) -> Any:
            if version() != expected:
                yield f"vercel-eval is {version()} on the worker and {expected} on the driver"
                return
            node = import_module("ray").get_runtime_context().get_node_id()
            for item in ray_worker.perform(parcel, order):
                yield [event | {"node": node} for event in item] if isinstance(item, list) else item

        self._version = version
        self._perform = ray.remote(num_cpus=1, max_retries=0)(perform)  # Ray's own retries would go unrecorded

    def _nodes(self) -> dict[str, str]:
        """The address of each live node that can run trials."""
        nodes = [node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        return {node["NodeID"]: node["NodeManagerAddress"] for node in nodes}

    def _on(self, node: str, function: Callable[..., Any], *arguments: Any) -> Any:
        there = import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy(node, soft=False)
        return self._ray.remote(num_cpus=0, scheduling_strategy=there)(function).remote(*arguments)

    def _order(self, run: str, job: Job, losses: int = 0) -> Order:
        options = replace(self._options, retries=self._options.retries + losses)  # a lost worker uses up no retry
        return Order(run, options, job.id, job.case.id, job.agent, job.repeat, job.attempts)

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], backend: Backend, secrets: Mapping[str, str]
    ) -> list[str]:
        """Ship the specs and ask every node about them. Returns the notices for this run."""
        for spec in specs:
            if any(sandbox.persist for sandbox in spec.sandboxes.values()):
                raise Refusal(f"--ray: {spec.path} uses `persist`, and nothing is kept on workers")
        if not (nodes := self._nodes()):
            raise Refusal("--ray: no node of the cluster has a CPU for trials")
        notices = ["--keep always does not apply with --ray: nothing is kept on workers"] * self._keeps
        if backend.settings["name"] == "vercel":  # the driver can clear up only in the project that it sees itself
            await admit(specs, backend)
            self._options = replace(self._options, backend=dict(backend.settings))
        answers = []
        try:
            with anyio.fail_after(ANSWER_TIMEOUT):
                for node, asked in {node: self._on(node, self._version) for node in nodes}.items():
                    if (found := await asked) != __version__:
                        raise Refusal(f"--ray: vercel-eval is {found} on node {nodes[node]} and {__version__} here")
            for spec in specs:
                parcel = self._parcels[spec.name] = self._ray.put(Parcel(spec, secrets))
                if orders := list({job.agent: self._order("", job) for job in jobs if job.spec is spec}.values()):
                    with anyio.fail_after(ANSWER_TIMEOUT):
                        asks = {node: self._on(node, ray_worker.examine, parcel, orders) for node in nodes}
                        answers += [(nodes[node], await asked) for node, asked in asks.items()]
        except (OSError, self._ray.exceptions.RayError) as error:
            raise Refusal(f"--ray: cannot hand the spec to the nodes: {str(error) or 'no answer in time'}") from None
        for address, answer in answers:
            if "refusal" in answer:
                raise Refusal(f"on Ray node {address}: {answer['refusal']}")
            notices += answer["notices"]
            self.isolation = "none" if self.isolation == "none" else answer["isolation"]
        return notices

    async def carry(self, run: Run, job: Job, done: Done) -> None:
        """One trial, with its retries. `done` hears of it once."""
        losses = 0
        while True:
            phases, lost = ["build"], False
            try:
                outcome = await self._attempt(run, job, losses, phases)
            except anyio.get_cancelled_exc_class():
                done(_keep(run, job, _without_records(job, "interrupted", phases[-1], "interrupted")))
                raise
            except self._ray.exceptions.RayTaskError as error:
                outcome = f"the worker broke: {error.cause!r}"
            except self._ray.exceptions.RayError as error:
                outcome, lost = f"the worker was lost ({type(error).__name__})", True
            losses += lost
            if isinstance(outcome, str):
                again = losses <= MAX_LOSSES if lost else len(job.attempts) < run.options.retries + losses
                outcome = replace(_without_records(job, "error", phases[-1], outcome), again=again)
            final = _keep(run, job, outcome)
            if not outcome.again or not (retry := next_attempt(run.folder, job, final)):
                return done(final)
            job = retry

    async def _attempt(self, run: Run, job: Job, losses: int, phases: list[str]) -> Outcome | str:
        task = self._perform.remote(__version__, self._parcels[job.spec.name], self._order(run.id, job, losses))
        try:
            async for reference in task:
                if isinstance(item := await reference, Outcome | str):
                    return item
                for event in item:
                    phases += [event["phase"]] if event["type"] == "phase.start" else []
                    self._relay(run, event)
        except anyio.get_cancelled_exc_class():
            self._ray.cancel(task)
            raise
        return "the worker gave no result"

    def _relay(self, run: Run, event: Record) -> None:
        fields = {key: value for key, value in event.items() if key not in ("type", "time")}
        match event["type"]:
            case "run.start" | "trial.end" | "trial.retry":  # a trial ends only when its records are here
                pass
            case "notice":
                run.folder.notice(event["message"])
            case "image.output":
                run.folder.observer(event)
            case "resource":
                self._outstanding[event["name"]] = event["node"]
                if event["state"] == "removed":
                    del self._outstanding[event["name"]]
                record(run.folder, **fields)
            case type:
                run.folder.event(type, **fields)

    async def sweep(self, run: Run) -> list[str]:
        """Remove what lost and cancelled tasks left. Returns a sentence for each sandbox that may have survived."""
        problems: dict[str, str | None] = dict.fromkeys(self._outstanding, "its node did not answer")

        async def ask(node: str) -> None:
            names = [name for name, where in self._outstanding.items() if where == node]
            try:
                problems.update(await self._on(node, ray_worker.sweep, run.id, self._options.backend, names))
            except Exception as error:
                run.folder.notice(f"could not sweep Ray node {node}: {type(error).__name__}")

        try:
            nodes = self._nodes()
        except Exception as error:  # without its head, Ray raises more than RayError
            nodes = {}
            run.folder.notice(f"could not sweep the Ray cluster: {type(error).__name__}")
        with anyio.move_on_after(2 * CLEANUP_TIMEOUT, shield=True):
            async with anyio.create_task_group() as tasks:
                for node in nodes:
                    tasks.start_soon(ask, node)
        with anyio.move_on_after(CLEANUP_TIMEOUT, shield=True), suppress(Fault, Refusal, OSError):
            names = {each.name for each in await run.backend.list() if each.run == run.id}
            if run.backend.settings["name"] == "vercel":  # elsewhere, absence from here proves nothing
                names |= {name for name, problem in problems.items() if problem}
            if names := names - run.resources.outstanding.keys():
                problems |= await remove(run.backend, sorted(names))
        return record_removals(run.folder, problems)


def _without_records(job: Job, status: str, phase: str, message: str) -> Outcome:
    result = TrialResult(job.id, job.spec.name, job.case.id, job.agent, job.repeat, f"trials/{job.id}", status)
    result.failed_phase, result.failure, result.attempts = phase, Failure(phase, message), list(job.attempts)
    return Outcome(result.record(), False, {}, {}, {}, [])


def _keep(run: Run, job: Job, outcome: Outcome) -> Record:
    """Write an attempt's records, and return its result."""
    folder, root = run.folder, run.folder.path / "trials" / job.id
    final: Record = outcome.record if outcome.files else folder.redactor.value(outcome.record)
    run.images.commands += outcome.commands
    for key, image in outcome.images.items():
        if key not in run.images.used or not image["cached"]:
            run.images.used[key] = image
    try:
        for name, log in outcome.build_logs.items():
            with (folder.path / name).open("ab") as file:
                file.write(log)
        for name, data in outcome.files.items():
            if data is None:
                (root / name).mkdir(parents=True, exist_ok=True)
            elif name != "result.json":
                write_atomically(root / name, data)
        folder.write(f"trials/{job.id}/result.json", final, redact=False)  # last: a resume takes it for finished
    except OSError as error:  # a result that is not on disk must not count as a pass
        final = _without_records(job, "error", "cleanup", f"cannot write the records: {explain(error)}").record
    about = {"trial": job.id, "status": final["status"], "score": final["score"], "phase": final["failed_phase"]}
    folder.event("trial.retry" if outcome.again else "trial.end", **about)
    return final

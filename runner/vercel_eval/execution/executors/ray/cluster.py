"""The connection to a Ray cluster. This is the only module that calls Ray."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, redirect_stdout
from importlib import import_module
from typing import Any, TypeVar

import anyio

from vercel_eval.errors import Refusal
from vercel_eval.execution.executors.ray import worker
from vercel_eval.execution.executors.ray.messages import (
    AttemptRecords,
    LiveUpdate,
    PackedSpec,
    TaskOutput,
    TrialRequest,
)
from vercel_eval.version import __version__

_CONNECT_SECONDS = 30.0  # Ray itself would keep trying for minutes
_RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working folder
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # Ray would report a SIGTERM as a crash
}

T = TypeVar("T")
ObjectRef = Any  # refers to an object in Ray's store; Ray is optional, so its types cannot be named


class TaskFailed(Exception):
    """A task ended without the records of its trial."""


class WorkerLost(Exception):
    """A task's process or node died."""


@asynccontextmanager
async def connect(address: str) -> AsyncIterator["Cluster"]:
    """Raises `Refusal` if the cluster cannot be joined."""
    os.environ.update(_RAY_ENVIRONMENT)
    try:
        ray = import_module("ray")
    except ImportError:
        raise Refusal(
            '--ray needs the `ray` extra: in a clone of vercel-eval, run `pip install ".[ray]"`'
        ) from None
    # Ray prints a worker's death on stdout whatever `log_to_driver` says. Our own output is not
    # affected, because a `Screen` keeps the stream that it was made with.
    with open(os.devnull, "w") as devnull, redirect_stdout(devnull):
        await _join(ray, address)
        try:
            yield Cluster(ray)
        finally:
            ray.shutdown()


async def _join(ray: Any, address: str) -> None:
    head = None if address == "auto" else _host_and_port(address)
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            if head:  # Ray would keep trying a closed port for minutes
                connection = await anyio.connect_tcp(*head)
                await connection.aclose()
            # `ray.init` cannot be cancelled, and must not keep the process from ending.
            threading.Thread(target=join, daemon=True).start()
            while not joined.done():
                await anyio.sleep(0.05)
        joined.result()
    except Exception as error:
        why = str(error) or f"no answer within {_CONNECT_SECONDS:g}s"
        raise Refusal(f"--ray {address}: cannot reach the cluster: {why}") from None


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise Refusal(f"--ray {address}: give the head node as HOST:PORT, or `auto`")
    return host.strip("[]"), int(port)


class Cluster:
    """A connected Ray cluster."""

    def __init__(self, ray: Any) -> None:
        self.cpus = max(1, int(ray.cluster_resources().get("CPU", 0)))
        self.error: type[Exception] = ray.exceptions.RayError  # the base of all that Ray raises
        self._ray = ray

        # Ray sends a nested function as code and not by name, so the next two functions work on a
        # node that has another version of this package, or none.
        def version() -> str:
            try:
                return str(import_module("vercel_eval.version").__version__)
            except ImportError:
                return "not installed"

        def run_attempt(expected: str, packed: PackedSpec, request: TrialRequest) -> Iterator[Any]:
            if version() != expected:
                yield f"vercel-eval is {version()} on the worker and {expected} on the driver"
                return
            node = import_module("ray").get_runtime_context().get_node_id()
            yield from worker.run_attempt(packed, request, node)

        self._version = version
        # Ray's own retries are off, because they would not be recorded.
        self._remote_attempt = ray.remote(num_cpus=1, max_retries=0)(run_attempt)

    def nodes(self) -> dict[str, str]:
        """The address of each live node that can run trials, by its id."""
        return {
            node["NodeID"]: node["NodeManagerAddress"]
            for node in self._ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        }

    def put(self, packed: PackedSpec) -> ObjectRef:
        """Upload a spec to Ray's object store, so that it is sent to each node only once."""
        return self._ray.put(packed)

    def call_on(self, node: str, function: Callable[..., T], *arguments: object) -> Awaitable[T]:
        """Start `function` on that node at once. Awaiting the result is optional."""
        strategies = import_module("ray.util.scheduling_strategies")
        on_that_node = strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        remote = self._ray.remote(num_cpus=0, scheduling_strategy=on_that_node)(function)
        answer: Awaitable[T] = remote.remote(*arguments)
        return answer

    def version_on(self, node: str) -> Awaitable[str]:
        return self.call_on(node, self._version)

    async def run_attempt(
        self, packed: ObjectRef, request: TrialRequest, observer: Callable[[LiveUpdate], None]
    ) -> AttemptRecords:
        """Make one attempt at a trial on any node. Raises `TaskFailed` or `WorkerLost`."""
        task = self._remote_attempt.remote(__version__, packed, request)
        try:
            async for reference in task:
                output: TaskOutput = await reference
                if isinstance(output, AttemptRecords):
                    return output
                if isinstance(output, str):
                    raise TaskFailed(output)
                for update in output:
                    observer(update)
        except anyio.get_cancelled_exc_class():
            self._ray.cancel(task)
            raise
        except self._ray.exceptions.RayTaskError as error:
            raise TaskFailed(f"the worker broke: {error.cause!r}") from None
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(f"the worker was lost ({type(error).__name__})") from None
        raise TaskFailed("the worker gave no result")

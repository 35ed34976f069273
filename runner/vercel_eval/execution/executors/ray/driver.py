"""The executor that runs each trial as a Ray task."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace

import anyio
from msgspec import structs

from vercel_eval.backends.protocol import Backend, Settings
from vercel_eval.backends.registry import capabilities
from vercel_eval.backends.resources import Removals, record_change, record_removals, remove
from vercel_eval.errors import Fault, Refusal
from vercel_eval.execution.admission import admit
from vercel_eval.execution.attempts import next_attempt
from vercel_eval.execution.executors.ray import worker
from vercel_eval.execution.executors.ray.cluster import (
    Cluster,
    ObjectRef,
    TaskFailed,
    WorkerLost,
    connect,
)
from vercel_eval.execution.executors.ray.messages import (
    AttemptRecords,
    LiveUpdate,
    PackedSpec,
    TrialRequest,
)
from vercel_eval.execution.options import Options
from vercel_eval.execution.run_recorder import describe_write_error
from vercel_eval.execution.sandbox_needs import sandboxes_needed
from vercel_eval.paths import write_atomically
from vercel_eval.records.store.states import SEED_FOLDER, WHOLE_FILE
from vercel_eval.records.store.steps import StepLine, append_step, remove_steps
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types import events
from vercel_eval.records.types.events import TrialEnd, TrialRetry
from vercel_eval.records.types.results import NO_SANDBOX
from vercel_eval.records.types.trials import Failure, Status, TrialResult
from vercel_eval.spec.deadlines import CLEANUP_SECONDS
from vercel_eval.spec.model import Spec
from vercel_eval.trial.auxiliary.outcomes import ReferenceOutcome
from vercel_eval.trial.context import Job, Run
from vercel_eval.trial.interpreter import OnResult
from vercel_eval.trial.leftovers.store import LeftoverUpdate, sharing_keys_read
from vercel_eval.version import __version__

_ANSWER_SECONDS = 120.0  # generous, since a node may first have to start a worker process
# How often a trial is rerun after losing its worker. The trial itself may be what kills workers.
_MAX_LOST_WORKERS = 2


@asynccontextmanager
async def ray_executor(
    address: str, backend: Backend, options: Options
) -> AsyncIterator["RayExecutor"]:
    async with connect(address) as cluster:
        yield RayExecutor(cluster, backend, options)


class RayExecutor:
    """Runs on the driver. `backend` is the driver's own client, which creates no sandbox."""

    def __init__(self, cluster: Cluster, backend: Backend, options: Options) -> None:
        self.isolation = NO_SANDBOX  # until a node admits a trial with a sandbox
        self.default_concurrency = cluster.cpus
        self._cluster = cluster
        self._backend = backend
        self._flags = options.flags
        self._capabilities = capabilities(options.backend["name"])
        self._worker_settings: Settings = {
            name: value
            for name, value in options.backend.items()
            if name not in self._capabilities.host_settings
        }
        self._packed: dict[str, ObjectRef] = {}  # by the spec's name
        self._outstanding: dict[str, str] = {}  # the node of each sandbox that may still exist
        self._phases: dict[str, str] = {}  # the phase that each running trial has reached

    async def admit(
        self, specs: Sequence[Spec], jobs: Sequence[Job], secrets: Mapping[str, str]
    ) -> list[str]:
        """Upload the specs, and refuse the run unless every node can run them."""
        for spec in specs:
            if any(sandbox.persist for sandbox in spec.sandboxes.values()):
                raise Refusal(f"--ray: {spec.path} uses `persist`, and nothing is kept on workers")
        nodes = self._cluster.nodes()
        if not nodes:
            raise Refusal("--ray: no node of the cluster has a CPU for trials")
        notices = []
        if self._flags.keep == "always":
            notices.append("--keep always does not apply with --ray: nothing is kept on workers")
        if self._capabilities.remote:
            # The workers must use the same account, or the driver could not clear up after them.
            await admit(specs, jobs, self._backend, self._flags)
            self._worker_settings = dict(self._backend.settings)
        try:
            await self._check_versions(nodes)
            for spec in specs:
                self._packed[spec.name] = self._cluster.put(PackedSpec(spec, secrets))
                own_jobs = [job for job in jobs if job.spec.name == spec.name]
                notices += await self._admit_on_nodes(nodes, own_jobs)
        except (OSError, self._cluster.error) as error:
            why = str(error) or "no answer in time"
            raise Refusal(f"--ray: cannot hand the spec to the nodes: {why}") from None
        return notices

    async def _check_versions(self, nodes: Mapping[str, str]) -> None:
        asked = {node: self._cluster.version_on(node) for node in nodes}
        with anyio.fail_after(_ANSWER_SECONDS):
            for node, address in nodes.items():
                found = await asked[node]
                if found != __version__:
                    raise Refusal(
                        f"--ray: vercel-eval is {found} on node {address} and {__version__} here"
                    )

    async def _admit_on_nodes(self, nodes: Mapping[str, str], jobs: Sequence[Job]) -> list[str]:
        """Refuse the jobs of one spec unless every node would take them. Returns the notices."""
        if not jobs:
            return []
        samples = {(job.spec.player, *sorted(sandboxes_needed([job]))): job for job in jobs}
        requests = [self._request("", job) for job in samples.values()]
        packed = self._packed[jobs[0].spec.name]
        asked = {
            node: self._cluster.call_on(node, worker.admit_on_node, packed, requests)
            for node in nodes
        }
        notices: list[str] = []
        with anyio.fail_after(_ANSWER_SECONDS):
            for node, address in nodes.items():
                answer = await asked[node]
                if answer.refusal is not None:
                    raise Refusal(f"on Ray node {address}: {answer.refusal}")
                notices += answer.notices
                if self.isolation != "none" and answer.isolation != NO_SANDBOX:
                    self.isolation = answer.isolation
        return notices

    def _request(self, run: str, job: Job, losses: int = 0) -> TrialRequest:
        retries = self._flags.retries + losses  # a lost worker does not count against `--retries`
        return TrialRequest(
            run=run,
            backend=self._worker_settings,
            flags=structs.replace(self._flags, keep="never", retries=retries),
            case=job.spec.case,
            player=job.spec.player,
            repeat=job.repeat,
            attempts=job.attempts,
            replay=job.replay,
            also_uses=job.spec.also_uses,
        )

    async def run_trial(self, run: Run, job: Job, on_result: OnResult) -> None:
        losses = 0
        while True:
            request = self._request(run.id, job, losses)
            try:
                records = await self._run_attempt(run, job, request)
            except anyio.get_cancelled_exc_class():
                records = _empty_records(job, "interrupted", self._failure(job, "interrupted"))
                on_result(_store_records(run, job, records))
                raise
            except WorkerLost as error:
                losses += 1
                failure = self._failure(job, str(error))
                records = _empty_records(job, "error", failure, retry=losses <= _MAX_LOST_WORKERS)
            except TaskFailed as error:
                failure = self._failure(job, str(error))
                has_retries_left = len(job.attempts) < request.flags.retries
                records = _empty_records(job, "error", failure, retry=has_retries_left)
            self._phases.pop(job.id, None)
            result = _store_records(run, job, records)
            retry = next_attempt(run.folder, job, result) if records.retry else None
            if retry is None:
                on_result(result)
                return
            job = retry

    async def _run_attempt(self, run: Run, job: Job, request: TrialRequest) -> AttemptRecords:
        """Run one attempt on a worker.

        Workers share nothing, so the driver passes reference outcomes and leftovers between them.
        """

        def on_update(update: LiveUpdate) -> None:
            if isinstance(update, ReferenceOutcome):
                run.reference_cache.put(job.spec, update)
            elif isinstance(update, LeftoverUpdate):
                run.leftovers.put(*update)
            elif isinstance(update, StepLine):
                append_step(run.folder.path, update)
            else:
                self._record_event(run, update)

        cache = run.reference_cache
        needs_reference = bool(job.spec.checks_against_plan)
        async with cache.claim(job.spec, "plan") if needs_reference else nullcontext():
            leftovers = run.leftovers.relevant_to(job.id, sharing_keys_read(job.spec, run.secrets))
            request = replace(
                request, reference_outcomes=cache.known(job.spec), leftovers=leftovers
            )
            return await self._cluster.run_attempt(self._packed[job.spec.name], request, on_update)

    def _failure(self, job: Job, message: str) -> Failure:
        return Failure(self._phases.get(job.id, "build"), message)

    def _record_event(self, run: Run, event: events.Event) -> None:
        """Record a worker's event in the run's own folder."""
        match event:
            case events.RunStart() | events.TrialEnd() | events.TrialRetry():
                pass  # for the driver, a trial ends only when its records have arrived
            case events.Notice():
                run.folder.notice(event.message)
            case events.ImageOutput():
                run.folder.observer(event)
            case events.ResourceChange():
                if event.state == "removed":
                    self._outstanding.pop(event.name, None)
                else:
                    self._outstanding[event.name] = str(event.node)
                record_change(run.folder, event)
            case events.PhaseStart():
                self._phases[event.trial] = event.phase
                run.folder.event(event)
            case _:
                run.folder.event(event)

    async def remove_remaining_sandboxes(self, run: Run) -> list[str]:
        """Remove the sandboxes that lost and cancelled tasks have left."""
        removals: Removals = dict.fromkeys(self._outstanding, "its node did not answer")
        with anyio.move_on_after(2 * CLEANUP_SECONDS, shield=True):
            await self._remove_on_nodes(run, removals)
        with anyio.move_on_after(CLEANUP_SECONDS, shield=True), suppress(Fault, Refusal, OSError):
            await self._remove_from_driver(run, removals)
        return record_removals(run.folder, removals)

    async def _remove_on_nodes(self, run: Run, removals: Removals) -> None:
        async def remove_on_node(node: str) -> None:
            names = [name for name, where in self._outstanding.items() if where == node]
            settings = self._worker_settings
            try:
                done = await self._cluster.call_on(
                    node, worker.stop_and_remove, run.id, settings, names
                )
                removals.update(done)
            except Exception as error:
                run.folder.notice(f"could not sweep Ray node {node}: {type(error).__name__}")

        try:
            nodes = self._cluster.nodes()
        except Exception as error:  # with the head node gone, Ray raises more than `RayError`
            run.folder.notice(f"could not sweep the Ray cluster: {type(error).__name__}")
            return
        async with anyio.create_task_group() as tasks:
            for node in nodes:
                tasks.start_soon(remove_on_node, node)

    async def _remove_from_driver(self, run: Run, removals: Removals) -> None:
        names = {found.name for found in await run.backend.list() if found.run == run.id}
        # Only a remote backend shows every sandbox to the driver. With a local backend, a sandbox
        # that is not listed here may still be on its node.
        if self._capabilities.remote:
            names |= {name for name, problem in removals.items() if problem}
        names -= run.resources.outstanding.keys()
        if names:
            removals.update(await remove(run.backend, sorted(names)))

    def sandbox_cost(self) -> None:
        """Each worker knows only of its own sandboxes, so there is no total."""


def _empty_records(
    job: Job, status: Status, failure: Failure, *, retry: bool = False
) -> AttemptRecords:
    """The records of an attempt whose worker sent nothing back."""
    result = job.new_result()
    result.end_as(status, failure)
    return AttemptRecords(
        result=result, retry=retry, files={}, build_logs={}, images={}, commands=[]
    )


def _store_records(run: Run, job: Job, records: AttemptRecords) -> TrialResult:
    """Write an attempt's records into the run's folder on the driver, and return its result."""
    run.images.commands += records.commands
    for key, image in records.images.items():
        # Of the trials that report one image, the trial that built it has the fullest record.
        if key not in run.images.used or not image.entry.cached:
            run.images.used[key] = image
    result = records.result
    if not records.files:  # a result that came from a worker is already redacted
        result = run.folder.redactor.value(result)
    try:
        _write_files(run, records, result)
    except OSError as error:  # a result that is not on disk must not count as a pass
        result = _empty_records(
            job, "error", Failure("cleanup", describe_write_error(error))
        ).result
    event_type = TrialRetry if records.retry else TrialEnd
    run.folder.event(event_type.of(result))
    return result


def _write_files(run: Run, records: AttemptRecords, result: TrialResult) -> None:
    for name, log in records.build_logs.items():
        with (run.folder.path / name).open("ab") as file:
            file.write(log)
    for name, seed in records.seeds.items():
        if not (run.folder.path / SEED_FOLDER / name).exists():
            write_atomically(run.folder.path / SEED_FOLDER / name, seed)
    for data in records.contents:
        WorkStore(run.folder.path).add_content(data)
    root = run.folder.path / result.dir
    for name, content in records.files.items():
        if content is None:
            (root / name).mkdir(parents=True, exist_ok=True)
        elif name == WHOLE_FILE:
            run.folder.write_or_link(f"{result.dir}/{name}", content)
        elif name != "result.json":
            write_atomically(root / name, content)
    if "trajectory.json" in records.files:
        remove_steps(run.folder.path, result.dir)
    # Written last, because a resume treats a trial with a `result.json` as finished.
    run.folder.write(f"{result.dir}/result.json", result, redact=False)

"""The Vercel backend."""

import os
import time
from datetime import timedelta
from functools import partial
from http import HTTPStatus

from anyio.abc import ByteStream
from vercel import sandbox as sdk

from vercel_eval.backends.health import KILLED_EXIT_CODES, SUPERVISOR_KILLED, Condition
from vercel_eval.backends.protocol import (
    Admission,
    Capabilities,
    Found,
    Load,
    Notify,
    Recipe,
    Request,
    Settings,
)
from vercel_eval.backends.vercel import admission, images, plans
from vercel_eval.backends.vercel.client import (
    ApiFault,
    api_settings,
    ignore_not_found,
    new_sdk_client,
    translate_errors,
)
from vercel_eval.backends.vercel.credentials import current_credentials
from vercel_eval.backends.vercel.start_queue import StartQueue
from vercel_eval.backends.vercel.stream import SupervisorStream
from vercel_eval.errors import Fault
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Image, Spec
from vercel_eval.text import digest

# A sandbox lives this many seconds unless the runner extends it, which limits what the sandboxes
# of a killed runner can cost.
LEASE = 600.0
STOPPED_RETENTION = timedelta(days=1)  # how long the files of a stopped sandbox last
_EXPIRY_MARGIN = 3600  # a snapshot with fewer seconds left may not last through a run


def _network_policy(request: Request) -> sdk.NetworkPolicy:
    if request.network == "none":
        return sdk.NetworkPolicy.deny_all()
    if request.network == "all" and not request.broker:
        return sdk.NetworkPolicy.allow_all()
    rules = {}
    for host, headers in request.broker.items():
        add_headers = sdk.NetworkPolicyTransform(headers=headers)
        rules[host] = [sdk.NetworkPolicyRule(transform=[add_headers])]
    hosts = ["*"] if request.network == "all" else request.network
    for host in hosts:
        rules.setdefault(host, [])
    return sdk.NetworkPolicy.custom(rules)


def _is_short_lived(snapshot: sdk.Snapshot) -> bool:
    """Whether `stop` took the snapshot, as opposed to `snapshot`, whose snapshots last."""
    if not snapshot.expires_at:
        return False
    return (
        timedelta(milliseconds=snapshot.expires_at - snapshot.created_at) <= 2 * STOPPED_RETENTION
    )


def _expires_soon(snapshot: sdk.Snapshot) -> bool:
    if not snapshot.expires_at:
        return False
    return snapshot.expires_at / 1000 < time.time() + _EXPIRY_MARGIN


class VercelBackend:
    capabilities = Capabilities(remote=True)
    isolation = "microvm"
    jobs = plans.MAX_JOBS  # lowered to suit each spec that is admitted

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.settings: Settings = dict(settings)
        self.scope = "vercel"
        self._notify = notify
        self._handles: dict[str, sdk.Sandbox] = {}
        self._expiries: dict[str, float] = {}  # of the sandboxes that this client keeps running
        self._usage: dict[str, plans.SandboxUsage] = {}
        self._streams: dict[str, SupervisorStream] = {}  # the first stream to each sandbox
        self._saved: set[str] = set()  # the sandboxes whose snapshot was handed to the caller
        self._starts = StartQueue(lambda: len(self._expiries), notify)
        self._sdk = new_sdk_client(self.settings, notify)

    async def admit(self, spec: Spec) -> Admission:
        project = (await current_credentials(self.settings)).project_id
        self.settings = {**self.settings, "project_id": project}
        # A snapshot stays in its project and its region.
        place = [project, os.environ.get("VERCEL_REGION"), os.environ.get("VERCEL_EVAL_API_URL")]
        self.scope = f"vercel-{digest(place)[:12]}"
        api_settings()  # refuses an invalid variable before anything is created
        self.jobs = min(self.jobs, plans.default_jobs(spec))
        return admission.admit(spec)

    def waiting_jobs(self, trial: Load) -> int:
        return max(1, plans.HOBBY.sandboxes // trial.sandboxes)

    async def recipe(self, image: Image) -> Recipe:
        return images.recipe(image)

    async def create(self, request: Request) -> None:
        await self._starts.start(partial(self._create, request))

    async def _create(self, request: Request) -> None:
        name = request.name
        vcpus = plans.vcpus(request.size)
        lifetime = min(request.lifetime, LEASE)
        if request.snapshot:
            image = None
            source = sdk.SnapshotSource(snapshot_id=request.snapshot)
        else:
            image = request.base or images.DEFAULT_IMAGE
            source = None
        started = time.monotonic()
        try:
            with translate_errors(f"create {name}"):
                self._handles[name] = await self._sdk.create_sandbox(
                    name=name,
                    image=image,
                    source=source,
                    resources=sdk.SandboxResources(vcpus=vcpus, memory=vcpus * plans.MB_PER_VCPU),
                    execution_time_limit=lifetime,
                    # A persistent sandbox stores a snapshot at every stop, and bills for it.
                    persistent=False,
                    network_policy=_network_policy(request),
                    tags={key: request.tags[key] for key in plans.chosen_tags(request.tags)},
                )
        except ApiFault as fault:
            # Nobody else uses this name. If it is taken, an earlier attempt created the sandbox
            # and its answer was lost.
            may_be_taken = fault.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT)
            if not (may_be_taken and await self.exists(name)):
                raise images.with_image_advice(fault, image) from None
            await self._resume(name)
        self._expiries[name] = started + lifetime
        self._usage[name] = plans.SandboxUsage(vcpus, started)

    async def _handle(self, name: str) -> sdk.Sandbox:
        if name not in self._handles:
            self._handles[name] = await self._sdk.get_sandbox(name=name)
        return self._handles[name]

    async def _session(self, name: str) -> sdk.SandboxRuntimeSession:
        """Return the sandbox's running session.

        A call on the sandbox itself would silently resume a stopped one, without its processes.
        """
        handle = await self._handle(name)
        session = handle.current_session
        if session is None:
            raise Fault(f"sandbox {name} is not running")
        return session

    async def connect(self, name: str) -> ByteStream:
        with translate_errors(f"connect to {name}"):
            session = await self._session(name)
            stream = await SupervisorStream.open(session, partial(self._renew_lease, name))
        self._streams.setdefault(name, stream)
        return stream

    async def condition(self, name: str) -> Condition:
        """A supervisor that was killed while its microVM still runs was killed from inside."""
        if name not in self._streams or self._streams[name].exit_code not in KILLED_EXIT_CODES:
            return Condition()
        with translate_errors(f"look up {name}"):
            session = (await self._sdk.get_sandbox(name=name)).current_session
        return SUPERVISOR_KILLED if session and session.status == "running" else Condition()

    async def _renew_lease(self, name: str) -> None:
        """Extend the sandbox's lifetime, if less than half of a lease is left."""
        extension = LEASE / 2
        if name not in self._expiries or self._expiries[name] - time.monotonic() >= extension:
            return
        self._expiries[name] += extension
        try:
            with translate_errors(f"extend the lifetime of {name}"):
                session = await self._session(name)
                await session.extend_execution_time_limit(extension)
        except Fault as fault:
            self._notify(f"{fault}; the plan may allow no more, and it stops when its time is up")

    def _record_end(self, name: str) -> None:
        self._expiries.pop(name, None)
        usage = self._usage.get(name)
        if usage and usage.ended is None:
            usage.ended = time.monotonic()

    async def _snapshot(self, name: str, expiration: timedelta | None) -> str:
        with translate_errors(f"snapshot {name}"):
            session = await self._session(name)
            try:
                snapshot = await session.snapshot(expiration=expiration)
                return snapshot.id
            except sdk.SandboxApiError as error:
                if error.status_code != HTTPStatus.GONE:
                    raise
                # The sandbox has stopped. An attempt whose answer was lost may have saved it.
                for earlier in await self._handles[name].list_snapshots():
                    if earlier.source_session_id == session.id and earlier.status == "created":
                        return earlier.id
                raise
            finally:
                self._record_end(name)

    async def snapshot(self, name: str) -> str:
        reference = await self._snapshot(name, None)
        self._saved.add(name)
        return reference

    async def stop(self, name: str) -> None:
        # Stopping without a snapshot would discard the disk.
        await self._snapshot(name, STOPPED_RETENTION)

    async def start(self, name: str) -> None:
        await self._starts.start(partial(self._resume, name))

    async def _resume(self, name: str) -> None:
        with translate_errors(f"start {name} (a kept sandbox expires after a day)"):
            handle = await self._sdk.resume_sandbox(name=name)
        self._handles[name] = handle
        lifetime = handle.execution_time_limit or timedelta()
        self._expiries[name] = time.monotonic() + lifetime.total_seconds()

    async def has_snapshot(self, reference: str) -> bool:
        with ignore_not_found(f"look up snapshot {reference}"):
            snapshot = await self._sdk.get_snapshot(snapshot_id=reference)
            return snapshot.status == "created" and not _expires_soon(snapshot)
        return False

    async def delete_snapshot(self, reference: str) -> None:
        with ignore_not_found(f"delete snapshot {reference}"):
            snapshot = await self._sdk.get_snapshot(snapshot_id=reference)
            if snapshot.status != "deleted":
                await snapshot.delete()

    async def destroy(self, name: str) -> None:
        with ignore_not_found(f"remove {name}"):
            handle = await self._handle(name)
            may_have_stray_snapshots = name not in self._expiries and name not in self._saved
            if may_have_stray_snapshots:
                is_builder = (handle.tags or {}).get("phase") == "build"
                await self._delete_stray_snapshots(name, is_builder)
            await handle.destroy()
        self._handles.pop(name, None)
        self._streams.pop(name, None)
        self._record_end(name)

    async def _delete_stray_snapshots(self, name: str, is_builder: bool) -> None:
        """Delete the snapshots that `stop`, or a build that was interrupted, took of a sandbox."""
        # `deleteOrphanSnapshots` might also delete the image that the sandbox started from.
        async for snapshot in self._sdk.query_snapshots(name=name):
            if snapshot.status == "created" and (is_builder or _is_short_lived(snapshot)):
                await self.delete_snapshot(snapshot.id)

    async def exists(self, name: str) -> bool:
        with ignore_not_found(f"look up {name}"):
            await self._sdk.get_sandbox(name=name)
            return True
        return False

    async def list(self) -> list[Found]:
        ours = sdk.SandboxQueryByName(name_prefix="ve-")
        found = []
        with translate_errors("list sandboxes"):
            async for sandbox in self._sdk.query_sandboxes(query=ours):
                if sandbox.tags and "run" in sandbox.tags:
                    found.append(Found(sandbox.name, sandbox.tags["run"]))
        return found

    def cost(self) -> SandboxCost | None:
        return plans.estimate_cost(self._usage.values(), time.monotonic())

    async def aclose(self) -> None:
        await self._sdk.aclose()

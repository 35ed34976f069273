"""The Vercel backend."""

import os
import time
from datetime import timedelta
from functools import partial

from anyio.abc import ByteStream
from vercel import sandbox as sdk

from vercel_eval.backends.protocol import Fit, Found, Notify, Recipe, Request, Settings
from vercel_eval.backends.vercel import offer, transport
from vercel_eval.backends.vercel.api import ApiFault, new_sdk_client, translated, unless_gone
from vercel_eval.backends.vercel.credentials import current
from vercel_eval.backends.vercel.stream import SupervisorStream
from vercel_eval.errors import Fault
from vercel_eval.records.results import Record
from vercel_eval.spec.model import Image, Spec
from vercel_eval.text import digest

# A sandbox lives this long at most unless a live runner extends it, which bounds what a killed runner can cost.
LEASE = 600.0
KEPT = timedelta(days=1)


def _policy(request: Request) -> sdk.NetworkPolicy:
    if request.network == "none":
        return sdk.NetworkPolicy.deny_all()
    if request.network == "all" and not request.broker:
        return sdk.NetworkPolicy.allow_all()
    allow = {
        host: [sdk.NetworkPolicyRule(transform=[sdk.NetworkPolicyTransform(headers=headers)])]
        for host, headers in request.broker.items()
    }
    hosts = ["*"] if request.network == "all" else request.network
    return sdk.NetworkPolicy.custom(allow | {host: [] for host in hosts if host not in allow})


class VercelBackend:
    isolation = "microvm"
    jobs = 4  # with two sandboxes a trial, within the ten that the Hobby plan allows at once

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.settings: Settings = dict(settings)
        self.scope = "vercel"
        self._notify = notify
        self._handles: dict[str, sdk.Sandbox] = {}
        self._expiries: dict[str, float] = {}
        self._usages: dict[str, offer.Usage] = {}
        self._saved: set[str] = set()
        self._control = new_sdk_client(self.settings, notify)

    async def admit(self, spec: Spec) -> Fit:
        project = (await current(self.settings)).project_id
        self.settings = {**self.settings, "project_id": project}
        # A snapshot stays in its project and its region.
        self.scope = "vercel-" + digest([project, *map(os.environ.get, ("VERCEL_REGION", "VERCEL_EVAL_API_URL"))])[:12]
        transport.check_settings()
        return offer.fit(spec)

    async def recipe(self, image: Image) -> Recipe:
        return offer.recipe(image)

    async def create(self, request: Request) -> None:
        name, vcpus, lifetime = request.name, offer.vcpus(request.size), min(request.lifetime, LEASE)
        started = time.monotonic()
        try:
            with translated(f"create {name}"):
                self._handles[name] = await self._control.create_sandbox(
                    name=name,
                    image=None if request.snapshot else request.base or offer.DEFAULT_IMAGE,
                    source=sdk.SnapshotSource(snapshot_id=request.snapshot) if request.snapshot else None,
                    resources=sdk.SandboxResources(vcpus=vcpus, memory=vcpus * offer.MB_PER_VCPU),
                    execution_time_limit=lifetime,
                    persistent=False,  # or every stop would store a snapshot, and bill for it
                    network_policy=_policy(request),
                    tags={key: request.tags[key] for key in offer.chosen_tags(request.tags)},
                )
        except ApiFault as fault:
            # The name is ours alone, so if it is taken, an attempt whose answer was lost did create it.
            if fault.status not in (400, 409) or not await self.exists(name):
                raise
            await self.start(name)
        self._expiries[name] = started + lifetime
        self._usages[name] = offer.Usage(vcpus, started)

    async def _handle(self, name: str) -> sdk.Sandbox:
        if name not in self._handles:
            self._handles[name] = await self._control.get_sandbox(name=name)
        return self._handles[name]

    async def _session(self, name: str) -> sdk.SandboxRuntimeSession:
        """Calls on the sandbox itself would silently resume a stopped one, without its processes."""
        if (session := (await self._handle(name)).current_session) is None:
            raise Fault(f"sandbox {name} is not running")
        return session

    async def connect(self, name: str) -> ByteStream:
        with translated(f"connect to {name}"):
            return await SupervisorStream.open(await self._session(name), partial(self._renew, name))

    async def _renew(self, name: str) -> None:
        if name in self._expiries and self._expiries[name] - time.monotonic() < LEASE / 2:
            self._expiries[name] += LEASE / 2
            try:
                with translated(f"extend the lifetime of {name}"):
                    await (await self._session(name)).extend_execution_time_limit(LEASE / 2)
            except Fault as fault:
                self._notify(f"{fault}; it will stop when its time is up")

    def _ended(self, name: str) -> None:
        self._expiries.pop(name, None)
        if usage := self._usages.get(name):
            usage.ended = usage.ended or time.monotonic()

    async def _snapshot(self, name: str, expiration: timedelta | None) -> str:
        with translated(f"snapshot {name}"):
            session = await self._session(name)
            try:
                return (await session.snapshot(expiration=expiration)).id
            except sdk.SandboxApiError as error:
                if error.status_code == 410:  # stopped, perhaps by an attempt whose answer was lost
                    for snapshot in await self._handles[name].list_snapshots():
                        if snapshot.source_session_id == session.id and snapshot.status == "created":
                            return snapshot.id
                raise
            finally:
                self._ended(name)

    async def snapshot(self, name: str) -> str:
        reference = await self._snapshot(name, None)
        self._saved.add(name)
        return reference

    async def stop(self, name: str) -> None:
        await self._snapshot(name, KEPT)  # stopping alone would discard the disk

    async def start(self, name: str) -> None:
        with translated(f"start {name} (a kept sandbox expires after a day)"):
            handle = self._handles[name] = await self._control.resume_sandbox(name=name)
        self._expiries[name] = time.monotonic() + (handle.execution_time_limit or timedelta()).total_seconds()

    async def has_snapshot(self, reference: str) -> bool:
        with unless_gone(f"look up snapshot {reference}"):
            snapshot = await self._control.get_snapshot(snapshot_id=reference)
            expiring = snapshot.expires_at and snapshot.expires_at / 1000 < time.time() + 3600
            return snapshot.status == "created" and not expiring
        return False

    async def delete_snapshot(self, reference: str) -> None:
        with unless_gone(f"delete snapshot {reference}"):
            if (snapshot := await self._control.get_snapshot(snapshot_id=reference)).status != "deleted":
                await snapshot.delete()

    async def destroy(self, name: str) -> None:
        with unless_gone(f"remove {name}"):
            handle = await self._handle(name)
            if name not in self._expiries and name not in self._saved:  # it may have been snapshotted
                # One by one: `deleteOrphanSnapshots` might take the image that it started from as well.
                async for snapshot in self._control.query_snapshots(name=name):
                    lasts = timedelta(milliseconds=(snapshot.expires_at or 2**46) - snapshot.created_at)
                    if snapshot.status == "created" and (
                        lasts <= 2 * KEPT or (handle.tags or {}).get("phase") == "build"
                    ):
                        await self.delete_snapshot(snapshot.id)
            await handle.destroy()
        self._handles.pop(name, None)
        self._ended(name)

    async def exists(self, name: str) -> bool:
        with unless_gone(f"look up {name}"):
            await self._control.get_sandbox(name=name)
            return True
        return False

    async def list(self) -> list[Found]:
        with translated("list sandboxes"):
            found = [
                each async for each in self._control.query_sandboxes(query=sdk.SandboxQueryByName(name_prefix="ve-"))
            ]
        return [Found(each.name, each.tags["run"]) for each in found if each.tags and "run" in each.tags]

    def cost(self) -> Record | None:
        return offer.estimate(self._usages.values(), time.monotonic())

    async def aclose(self) -> None:
        await self._control.aclose()

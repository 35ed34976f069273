"""Sandboxes, their sessions and their snapshots, from creation to deletion."""

import asyncio
import secrets
import time

from . import disk, rules
from .account import Account
from .machine import Machine
from .rules import DAY, PROJECT, Refusal, found, require

DEFAULTS = {
    "persistent": True,
    "timeout": 300_000,
    "networkPolicy": {"mode": "allow-all"},
    "region": "iad1",
}


def now():
    return int(time.time() * 1000)


class Sandbox:
    def __init__(self, request):
        self.request, self.settings = request, DEFAULTS | request
        self.name = request.get("name") or f"sandbox-{secrets.token_hex(6)}"
        self.created, self.session, self.lock = now(), None, asyncio.Lock()

    def shape(self):
        vcpus = rules.vcpus(self.settings.get("resources", {}))
        shape = {"projectId": PROJECT, "cwd": "/vercel", "vcpus": vcpus, "memory": vcpus * 2048}
        return shape | {"region": self.settings["region"], "timeout": self.settings["timeout"]}

    def wire(self):
        return self.shape() | {
            "name": self.name,
            "currentSessionId": self.session.id,
            "status": self.session.status,
            "createdAt": self.created,
            "updatedAt": self.session.stopped or self.session.started,
            "statusUpdatedAt": self.session.stopped or self.session.started,
            "tags": self.settings.get("tags", {}),
            "networkPolicy": rules.redacted(self.settings["networkPolicy"]),
            **{key: self.settings.get(key) for key in ("image", "persistent", "currentSnapshotId")},
        }

    def full(self):
        names = {
            port: f"sb-{self.session.id[4:]}-{port}" for port in self.settings.get("ports", ())
        }
        routes = [
            {"port": port, "subdomain": name, "url": f"https://{name}.invalid"}
            for port, name in names.items()
        ]
        return {"sandbox": self.wire(), "session": self.session.wire(), "routes": routes}


class Session:
    def __init__(self, sandbox, root):
        self.id, self.sandbox, self.root = root.name, sandbox, root
        self.shape, self.policy = sandbox.shape(), sandbox.settings["networkPolicy"]
        self.status, self.started, self.stopped, self.timer = "running", now(), None, None
        self.machine = Machine(root, self.policy == {"mode": "allow-all"}, self.fail)

    def fail(self):
        self.status = "failed"

    def require_running(self):
        status = 410 if self.status in ("stopped", "failed") else 422
        require(
            self.status == "running",
            f"the sandbox is {self.status}",
            status,
            f"sandbox_{self.status}",
        )

    def wire(self):
        times = {"requestedAt": self.started, "startedAt": self.started, "stoppedAt": self.stopped}
        identity = {"id": self.id, "sourceSandboxName": self.sandbox.name, "status": self.status}
        return self.shape | times | identity | {"networkPolicy": rules.redacted(self.policy)}


class Cloud:
    def __init__(self, folder):
        self.folder, self.sandboxes, self.sessions, self.snapshots = folder, {}, {}, {}
        self.account = Account()
        self.limits = self.account.limits
        self.deletes, self.tasks = [], set()

    def listed(self):
        return [sandbox for sandbox in self.sandboxes.values() if sandbox.session]

    def live_snapshots(self):
        return [snapshot for snapshot in self.snapshots.values() if snapshot["status"] == "created"]

    async def create(self, request):
        sandbox = Sandbox(request)
        require(
            sandbox.name not in self.sandboxes, f"a sandbox named {sandbox.name!r} already exists"
        )
        source = request.get("source") and found(
            self.snapshots.get(request["source"].get("snapshotId")), "snapshot"
        )
        self.sandboxes[sandbox.name] = sandbox
        try:
            async with sandbox.lock:
                await self.boot(sandbox, source)
        except BaseException:
            del self.sandboxes[sandbox.name]
            raise
        return sandbox

    async def boot(self, sandbox, snapshot):
        active = sum(
            not each.session or not each.session.stopped
            for each in self.sandboxes.values()
            if each != sandbox
        )
        self.account.admit(sandbox.shape(), running=active)
        root = self.folder / f"sbx_{secrets.token_hex(12)}"
        if snapshot:
            require(
                snapshot["status"] == "created",
                "the snapshot expired or was deleted",
                410,
                "snapshot_not_found",
            )
            await asyncio.to_thread(disk.copy, self.folder / snapshot["id"], root)
            snapshot["lastUsedAt"] = now()
        else:
            disk.create(root, self.limits["hosts_file"])
        sandbox.session = self.sessions[root.name] = Session(sandbox, root)
        self.schedule(sandbox.session)

    def schedule(self, session):
        def expire():
            task = asyncio.create_task(self.stop(session))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

        if session.timer:
            session.timer.cancel()
        left = session.started + session.shape["timeout"] - now()
        session.timer = asyncio.get_running_loop().call_later(left / 1000, expire)

    async def resume(self, sandbox):
        if sandbox.session.status in ("stopping", "snapshotting"):
            sandbox.session.require_running()
        async with sandbox.lock:
            found(self.sandboxes.get(sandbox.name) is sandbox, "sandbox")
            if sandbox.session.status == "running":
                return False
            snapshot = self.snapshots.get(sandbox.settings.get("currentSnapshotId"))
            require(snapshot, "there is no snapshot to resume from", 400, "snapshot_not_found")
            await self.boot(sandbox, snapshot)
            return True

    async def stop(self, session):
        async with session.sandbox.lock:
            await self.end(
                session,
                "stopping",
                session.sandbox.settings["persistent"] and session.status == "running",
            )

    async def snapshot(self, session, expiration):
        session.require_running()
        async with session.sandbox.lock:
            session.require_running()
            return await self.end(session, "snapshotting", True, expiration)

    async def end(self, session, status, keep, expiration=None):
        if session.stopped:
            return None
        session.status, snapshot, sandbox = status, None, session.sandbox
        session.timer.cancel()
        await asyncio.gather(session.machine.halt(), asyncio.sleep(self.limits["transition"]))
        if keep:
            if expiration is None:
                expiration = sandbox.settings.get("snapshotExpiration", 30 * DAY)
            id = sandbox.settings["currentSnapshotId"] = f"snap_{secrets.token_hex(12)}"
            # The session has no further use for its disk, so only restoring needs a copy.
            session.root.rename(self.folder / id)
            snapshot = self.snapshots[id] = {
                "id": id,
                "sandbox": sandbox.name,
                "sourceSessionId": session.id,
                "region": session.shape["region"],
                "status": "created",
                "sizeBytes": 1,
                "createdAt": now(),
                "updatedAt": now(),
                "expiration": expiration,
                "expiresAt": now() + expiration if expiration else None,
            }
        else:
            await asyncio.to_thread(disk.remove, session.root)
        session.status, session.stopped = "stopped", now()
        return snapshot

    async def delete(self, sandbox, orphans):
        self.deletes = [moment for moment in self.deletes if moment > now() - 1000]
        if len(self.deletes) >= self.limits["deletes_per_second"]:
            raise Refusal(429, "too_many_requests", "too many deletes", {"retry-after": "1"})
        self.deletes.append(now())
        async with sandbox.lock:
            found(self.sandboxes.get(sandbox.name) is sandbox, "sandbox")
            await self.end(sandbox.session, "stopping", False)
            del self.sandboxes[sandbox.name]
        own = {id for id, session in self.sessions.items() if session.sandbox is sandbox}
        for id in own:
            del self.sessions[id]
        used = {
            each.request.get("source", {}).get("snapshotId") for each in self.sandboxes.values()
        }
        used |= {each.settings.get("currentSnapshotId") for each in self.sandboxes.values()}
        for snapshot in self.live_snapshots():
            if orphans and snapshot["sourceSessionId"] in own and snapshot["id"] not in used:
                await self.delete_snapshot(snapshot)

    async def delete_snapshot(self, snapshot):
        snapshot.update(status="deleted", updatedAt=now())
        await asyncio.to_thread(disk.remove, self.folder / snapshot["id"])

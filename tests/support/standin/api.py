"""The routes. Each takes the cloud, the query, the JSON body and the path's parameters."""

import asyncio
import base64
import json
import posixpath

from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import compile_path

from . import disk, rules
from .command import Command
from .rules import between, found, require

# In order: the fixed paths must be tried before a sandbox's name.
ROUTES = []
SESSION = "/v2/sandboxes/sessions/{id}"
NAMED = "/v2/sandboxes/{name}"


def route(method, template):
    def add(handler):
        ROUTES.append((method, template, compile_path(template)[0], handler))
        return handler

    return add


def resolve(method, path):
    for verb, template, pattern, handler in ROUTES:
        if verb == method and (match := pattern.match(path)):
            return template, handler, match.groupdict()
    return path, None, {}


def page(key, items, query, order="createdAt"):
    rules.project(query.get("project"))
    limit, descending = int(query.get("limit", 20)), query.get("sortOrder", "desc") == "desc"
    require(between(limit, 1, 50), "limit must be between 1 and 50")

    # The cursor is a position in the order, not a count, so deleting while paging skips nothing.
    def position(item):
        return [item[order], item.get("name") or item["id"]]

    items = sorted(items, key=position, reverse=descending)
    if "cursor" in query:
        last = json.loads(base64.urlsafe_b64decode(query["cursor"]))
        items = [
            item
            for item in items
            if (position(item) < last if descending else position(item) > last)
        ]
    cursor = None
    if len(items) > limit:
        cursor = base64.urlsafe_b64encode(json.dumps(position(items[limit - 1])).encode()).decode()
    return {key: items[:limit], "pagination": {"count": len(items[:limit]), "next": cursor}}


def named(cloud, query, name):
    rules.project(query.get("projectId"))
    sandbox = cloud.sandboxes.get(name)
    found(sandbox and sandbox.session, "sandbox")
    return sandbox


def running(cloud, id):
    session = found(cloud.sessions.get(id), "session")
    session.require_running()
    return session


def command_of(cloud, id, cid):
    return found(running(cloud, id).machine.commands.get(cid), "command")


def ndjson(records):
    return StreamingResponse(
        (json.dumps(each) + "\n" async for each in records), media_type="application/x-ndjson"
    )


@route("POST", "/v3/sandboxes")
async def create(cloud, query, body):
    rules.creation(body, cloud.limits["registry"])
    return (await cloud.create(body)).full()


@route("GET", "/v2/sandboxes")
async def list_sandboxes(cloud, query, body):
    order = query.get("sortBy", "createdAt")
    require(
        order in ("createdAt", "name", "statusUpdatedAt", "currentSnapshotId"), "invalid sortBy"
    )
    require("namePrefix" not in query or order == "name", "namePrefix requires sortBy=name")
    require(len(query.getlist("tags")) <= 1, "only one tag filter is allowed")
    items = [
        each.wire() for each in cloud.listed() if each.name.startswith(query.get("namePrefix", ""))
    ]
    if "tags" in query:
        key, value = query["tags"].split(":", 1)
        items = [item for item in items if item["tags"].get(key) == value]
    return page("sandboxes", items, query, "createdAt" if order == "currentSnapshotId" else order)


@route("GET", "/v2/sandboxes/snapshots")
async def list_snapshots(cloud, query, body):
    items = [
        each for each in cloud.snapshots.values() if query.get("name") in (None, each["sandbox"])
    ]
    return page("snapshots", items, query)


@route("GET", "/v2/sandboxes/snapshots/{id}")
async def get_snapshot(cloud, query, body, id):
    return {"snapshot": found(cloud.snapshots.get(id), "snapshot")}


@route("DELETE", "/v2/sandboxes/snapshots/{id}")
async def delete_snapshot(cloud, query, body, id):
    snapshot = found(cloud.snapshots.get(id), "snapshot")
    found(snapshot["status"] == "created", "snapshot")
    await cloud.delete_snapshot(snapshot)
    return {"snapshot": snapshot}


@route("GET", NAMED)
async def get(cloud, query, body, name):
    sandbox = named(cloud, query, name)
    resumed = query.get("resume") == "true" and await cloud.resume(sandbox)
    return sandbox.full() | {"resumed": resumed}


@route("PATCH", NAMED)
async def update(cloud, query, body, name):
    sandbox = named(cloud, query, name)
    rules.settings(body)
    if "currentSnapshotId" in body:
        found(cloud.snapshots.get(body["currentSnapshotId"]), "snapshot")
    sandbox.settings |= body
    return {"sandbox": sandbox.wire()}


@route("DELETE", NAMED)
async def delete(cloud, query, body, name):
    sandbox = named(cloud, query, name)
    await cloud.delete(sandbox, query.get("deleteOrphanSnapshots") == "true")
    return {"sandbox": sandbox.wire()}


@route("GET", SESSION)
async def get_session(cloud, query, body, id):
    return {"session": found(cloud.sessions.get(id), "session").wire(), "routes": []}


@route("POST", f"{SESSION}/stop")
async def stop(cloud, query, body, id):
    session = found(cloud.sessions.get(id), "session")
    await cloud.stop(session)
    return {"session": session.wire(), "sandbox": session.sandbox.wire()}


@route("POST", f"{SESSION}/snapshot")
async def snapshot(cloud, query, body, id):
    rules.expiration(body.get("expiration", 0))
    session = running(cloud, id)
    made = await cloud.snapshot(session, body.get("expiration"))
    return JSONResponse({"snapshot": made, "session": session.wire()}, 201)


@route("POST", f"{SESSION}/extend-timeout")
async def extend(cloud, query, body, id):
    session = running(cloud, id)
    room = cloud.limits["lifetime"] - session.shape["timeout"]
    require(
        between(body.get("duration"), 1000, room),
        "duration must be at least 1000, and the total at most what the plan allows",
    )
    session.shape["timeout"] += body["duration"]
    cloud.schedule(session)
    return {"session": session.wire()}


@route("POST", f"{SESSION}/network-policy")
async def network_policy(cloud, query, body, id):
    """Only recorded: a running sandbox cannot change its network namespace."""
    session = running(cloud, id)
    rules.policy(body)
    session.policy = body
    return {"session": session.wire()}


@route("POST", f"{SESSION}/cmd")
async def start(cloud, query, body, id):
    session = running(cloud, id)
    require(body.get("command"), "command is missing")
    require(
        between(body.get("timeout", 1), 1, 5 * rules.HOUR),
        "timeout must be positive and at most 5 hours",
    )
    cwd = posixpath.join("/vercel", body.get("cwd", "/vercel"))
    env = disk.ENV | session.sandbox.settings.get("env", {}) | body.get("env", {})
    argv = [body["command"], *body.get("args", ())]
    require(
        all(isinstance(each, str) for each in (*argv, *env.values())),
        "args and env must be strings",
    )
    command = Command(body, cwd, id)
    first = command.wire()
    await session.machine.start(command, argv=argv, cwd=cwd, env=env)
    if "timeout" in body:
        asyncio.get_running_loop().call_later(
            body["timeout"] / 1000, session.machine.kill, command.id, 9
        )

    async def records():
        yield first
        async for record in command.follow():
            if body.get("logs") or record["stream"] == "error":
                yield record
        if command.exit is not None:
            yield command.wire()

    return ndjson(records()) if body.get("wait") else first


@route("GET", f"{SESSION}/cmd")
async def list_commands(cloud, query, body, id):
    return {
        "commands": [
            each.wire()["command"] for each in running(cloud, id).machine.commands.values()
        ]
    }


@route("GET", SESSION + "/cmd/{cid}")
async def get_command(cloud, query, body, id, cid):
    command = command_of(cloud, id, cid)
    if query.get("wait") == "true":
        await command.wait()
        require(command.exit is not None, "the sandbox stopped", 410, "sandbox_stopped")
    elif not cloud.limits["exit_code_without_wait"]:
        return {"command": command.fields | {"exitCode": None}}
    return command.wire()


@route("GET", SESSION + "/cmd/{cid}/logs")
async def logs(cloud, query, body, id, cid):
    return ndjson(command_of(cloud, id, cid).follow(cloud.limits["log_cap"]))


@route("POST", SESSION + "/cmd/{cid}/kill")
async def kill(cloud, query, body, id, cid):
    command = command_of(cloud, id, cid)
    require(between(body.get("signal"), 1, 64), "invalid signal")
    cloud.sessions[id].machine.kill(cid, body["signal"])
    return command.wire()


@route("POST", SESSION + "/cmd/{cid}/stdin")
async def stdin(cloud, query, body, id, cid):
    command = command_of(cloud, id, cid)
    data = base64.b64decode(body.get("data", ""), validate=True)
    require(len(data) <= 512 * 1024, "at most 512 KiB a request")
    await command.write(data, body.get("offset"), body.get("close"))
    return command.wire() | {"bytesWritten": command.written}

"""The ASGI application: records each call, injects faults, checks credentials and routes the call.

It also answers `/_standin/`, through which a test inspects and configures the stand-in.
"""

import asyncio
import json

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from . import api
from .faults import Faults, ReplySender
from .rules import TEAM, Refusal, found, require

CODES = {"429": "too_many_requests", "500": "internal_server_error", "503": "service_unavailable"}


class App:
    def __init__(self, cloud, token):
        self.cloud, self.owner, self.tokens = cloud, token, {token}
        self.calls, self.faults = [], Faults()

    async def __call__(self, scope, receive, send):
        request, path = Request(scope, receive), scope["path"]
        try:
            body = json.loads(await request.body() or "null")
        except ValueError:
            body = "not JSON"
        except ClientDisconnect:
            return
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if path.startswith("/_standin/") and token == self.owner:
            await JSONResponse(await self.control(path.removeprefix("/_standin/"), body))(
                scope, receive, send
            )
            return
        template, handler, parameters = api.resolve(request.method, path)
        fault, transport = self.faults.pick(f"{request.method} {path}"), scope["state"]["transport"]
        call = {
            "method": request.method,
            "route": template,
            "path": path,
            "query": dict(request.query_params),
        }
        call |= {"status": None, "token": token, "body": body, "fault": fault["do"]}
        self.calls.append(call)
        if fault["do"] in ("drop", "hang"):
            if fault["do"] == "drop":
                transport.close()
            await receive()
            return
        sender = ReplySender(transport, send, fault, self.cloud.limits["silence"])
        try:
            response = await self.answer(request.query_params, call, fault, handler, parameters)
            call["status"] = response.status_code
            if fault["do"] == "delay":
                await asyncio.sleep(fault.get("seconds", 1))
            await response(scope, receive, sender.send)
        finally:
            sender.release()

    async def answer(self, query, call, fault, handler, parameters):
        try:
            if fault["do"] in CODES:
                wait = fault["do"] == "429" and "retry_after" in fault
                headers = {"retry-after": str(fault["retry_after"])} if wait else None
                raise Refusal(int(fault["do"]), CODES[fault["do"]], "injected fault", headers)
            require(
                call["token"] in self.tokens and query.get("teamId") == TEAM,
                "Not authorized",
                403,
                "forbidden",
            )
            require(isinstance(call["body"], dict | None), "the body must be a JSON object")
            try:
                result = await found(handler, "route")(
                    self.cloud, query, call["body"] or {}, **parameters
                )
            except (ValueError, TypeError, AttributeError) as error:
                raise Refusal(400, "bad_request", f"malformed request: {error!r}") from error
        except Refusal as refusal:
            error = {"code": refusal.code, "message": str(refusal)}
            return JSONResponse({"error": error}, refusal.status, refusal.headers)
        return result if isinstance(result, Response) else JSONResponse(result)

    async def control(self, action, value):
        cloud = self.cloud
        match action:
            case "sandboxes":
                return [sandbox.wire() | {"request": sandbox.request} for sandbox in cloud.listed()]
            case "snapshots":
                return cloud.live_snapshots()
            case "calls":
                return self.calls
            case "clear_calls":
                self.calls = []
            case "allow_token":
                self.tokens.add(value)
            case "expire_snapshots":
                await asyncio.gather(*map(cloud.delete_snapshot, cloud.live_snapshots()))
            case "expire_sandboxes":
                await asyncio.gather(*(cloud.stop(sandbox.session) for sandbox in cloud.listed()))
            case "faults":
                self.faults = Faults(**value)
            case "limits":
                cloud.limits |= value
                cloud.account.allocations.clear()
        return None

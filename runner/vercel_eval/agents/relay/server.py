"""The relay's HTTP server, which a program in the agent's sandbox takes for a model's provider."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from vercel_eval.agents.protocol import Assignment
from vercel_eval.agents.relay import upstream
from vercel_eval.agents.relay.delivery import Delivery
from vercel_eval.agents.relay.guards import (
    MAX_REQUEST,
    RequestRefused,
    read_request,
    without_provider_tools,
)
from vercel_eval.agents.relay.listing import model_listing
from vercel_eval.agents.relay.offered_tools import offered_schemas
from vercel_eval.agents.relay.options import ModelOptions
from vercel_eval.agents.relay.protocols import (
    PROTOCOLS,
    ApiProtocol,
    History,
    path_for_model,
    served_protocols,
)
from vercel_eval.agents.relay.recorder import Recorder
from vercel_eval.agents.relay.state import RelayState
from vercel_eval.agents.relay.timing import OpenRequests, PendingRequests, StreamRetries
from vercel_eval.agents.relay.upstream import ProgramDisconnected, UpstreamRequest, UpstreamResponse
from vercel_eval.agents.relay.variables import relay_variables
from vercel_eval.gateway.error_collector import ErrorCollector, reporting_errors
from vercel_eval.gateway.server.asgi import serve_on_socket
from vercel_eval.gateway.surrogates import encodable_data
from vercel_eval.json_types import JsonObject
from vercel_eval.models.client import Client, connect
from vercel_eval.models.retries import reply_timeout
from vercel_eval.records.store.folder import STDERR
from vercel_eval.sandbox.tunnel import forward_sandbox_port, new_socket_path
from vercel_eval.spec.model import Model, Program
from vercel_eval.text import brief
from vercel_eval.timeouts import pause_deadline

_MAX_CONCURRENT_REQUESTS = 16  # enough for sub-agents, and it bounds one program's share
_GRACE_SECONDS = 5  # for a program to end by itself, once it has been told of a limit
_NOT_FOUND = 404
_FORWARDED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")


class Relay:
    """The ASGI app. It cancels `program_scope` to stop a program that is past a limit."""

    def __init__(
        self,
        assignment: Assignment,
        program: Program,
        client: Client,
        recorder: Recorder,
        program_scope: anyio.CancelScope,
    ) -> None:
        model = client.model
        self.recorder = recorder
        self.state = RelayState(model, assignment.transcript)
        self.pending = PendingRequests(assignment)
        self.last_refusal = ""  # the refusal that is most likely to have stopped the program
        self.env: Mapping[str, str] = {}  # points the program at the relay, once it has a port
        self._assignment = assignment
        self._program = program
        self._client = client
        self._program_scope = program_scope
        served = (PROTOCOLS[name] for name in served_protocols(model))
        self._routes = {path: each for each in served for path in each.paths_for(model)}
        # Requests that are sent together could all get past a budget that one of them spends.
        has_budget = model.max_tokens is not None or model.max_cost is not None
        self._max_concurrent = 1 if has_budget else _MAX_CONCURRENT_REQUESTS
        self._slots = anyio.Semaphore(self._max_concurrent)
        self._in_flight = OpenRequests()
        self._stream_retries = StreamRetries()
        self._logged: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with reporting_errors():
            try:
                response = await self._handle(Request(scope, receive), send)
            except RequestRefused as refusal:
                response = self._refuse(refusal, scope["method"])
            if self.state.limit_reached:
                self._program_scope.deadline = min(
                    self._program_scope.deadline, anyio.current_time() + _GRACE_SECONDS
                )
        if response:
            await response(scope, receive, send)

    async def end_turn(self, answer: str) -> None:
        """Complete the turn's records. Raises `Fault` if the provider failed the program."""
        await self._wait_until_idle()
        self.recorder.end_turn(answer)
        self.state.raise_provider_failure()

    async def _wait_until_idle(self) -> None:
        """Wait for the replies that are on their way. They cost money even if nobody reads them."""
        taken = 0
        try:
            with (
                self._assignment.off_the_clock(),
                pause_deadline(),
                anyio.move_on_after(reply_timeout()),
            ):
                while taken < self._max_concurrent:
                    await self._slots.acquire()
                    taken += 1
        finally:
            for _ in range(taken):
                self._slots.release()

    async def _handle(self, request: Request, send: Send) -> Response | None:
        """Return the response to `request`, or None if it has already been streamed."""
        model = self._client.model
        any_model = self._program.any_model
        path = request.scope["path"]
        listing = model_listing(model, path)
        if listing and request.method == "GET":
            return JSONResponse(listing)
        if any_model:
            path = path_for_model(path, model)
        protocol = self._routes.get(path)
        if protocol is None or request.method != "POST":
            asked = brief(f"{request.method} {path}", 200)
            served = " and ".join(self._routes)
            raise RequestRefused(_NOT_FOUND, f"the relay serves POST {served}, not {asked}")
        body = read_request(await request.body(), model, protocol, any_model=any_model)
        history = protocol.read_history(body)
        self.recorder.note_results(history)
        upstream_request = self._upstream_request(request, path, protocol, body)
        history.sent += protocol.read_sent(upstream_request.body)
        history.tool_schemas = offered_schemas(upstream_request.body)
        self._stream_retries.note_request()
        async with self._slot():
            response = await self._forward(request, upstream_request, history)
            if not response.http.is_success:
                return self._pass_on_rejection(response, history)
            delivery = Delivery(
                self._client, self.recorder, self.state, protocol, history, response
            )
            if not response.events:
                return delivery.as_response()
            await delivery.stream(body, send)
        if delivery.failed_at:
            await self._stream_retries.pause_until_next(response.sent_at, delivery.failed_at)
        return None

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        """Hold the place of one request, and count it. Raises `RequestRefused` at a limit."""
        async with self._slots:
            # A request in flight may yet fail or be given up, and then its step is free again.
            while self._in_flight.ends and not self.state.has_steps_left:
                await self._in_flight.ends[0].wait()
            self.state.count_request()
            with self._in_flight.one_more():
                yield

    def _upstream_request(
        self, request: Request, path: str, protocol: ApiProtocol, body: JsonObject
    ) -> UpstreamRequest:
        wants_stream = bool(body.get("stream"))
        if path.endswith(":streamGenerateContent"):
            wants_stream = True
            if request.query_params.get("alt") != "sse":
                raise RequestRefused(400, "a stream needs `?alt=sse`")
        if not self._program.provider_tools:
            body = without_provider_tools(body, protocol, self._note_removal)
        sent = {name: request.headers.get(name, "") for name in _FORWARDED_HEADERS}
        headers = {name: each for name, each in sent.items() if each and each.isascii()}
        options = ModelOptions(self._client.model, self._client.built, headers, self._log_once)
        body = encodable_data(protocol.with_options(options, body))
        left = self._assignment.clock.deadline - anyio.current_time()
        timeout = min(self._assignment.spec.timeout, max(left, reply_timeout()))
        if wants_stream:
            timeout = max(timeout, reply_timeout())
        return UpstreamRequest(protocol, path, body, headers, timeout, wants_stream)

    async def _forward(
        self, request: Request, upstream_request: UpstreamRequest, history: History
    ) -> UpstreamResponse:
        try:
            with self.pending.one_more():
                response = await upstream.send(
                    self._client, upstream_request, request.is_disconnected
                )
        except ProgramDisconnected as failure:
            problem = f"the program stopped waiting: {failure}"
            since = upstream_request.arrived_at
            self.state.note_failure(problem, had_tools=history.has_tools, since=since)
            raise RequestRefused(502, problem) from None
        except anyio.get_cancelled_exc_class():
            if not (self._program_scope.cancel_called or self._assignment.clock.cancel_called):
                self.state.note_failure("no reply came", had_tools=history.has_tools)
            raise
        return response

    def _pass_on_rejection(self, response: UpstreamResponse, history: History) -> Response:
        status = response.http.status_code
        text = self._client.hide_keys(response.http.text)
        assert response.failure
        self.state.note_error(
            response.failure, f"status {status}: {text}", status, had_tools=history.has_tools
        )
        return Response(text, status, media_type="application/json")

    def _note_removal(self, tool: str) -> None:
        self._log_once(
            f"removed the tool {brief(tool, 100)}, which is not known to run in the program; "
            "`provider_tools: true` keeps it"
        )

    def _log_once(self, notice: str) -> None:
        if notice not in self._logged:
            self._logged.add(notice)
            self._log(notice)

    def _log(self, text: str) -> None:
        self._assignment.log(STDERR, f"[relay] {text}\n".encode(errors="replace"))

    def _refuse(self, refusal: RequestRefused, method: str) -> Response:
        # Programs probe for routes, and carry on without them. So a 404 says less than another
        # refusal, and nothing unless it is for a POST.
        if refusal.status != _NOT_FOUND or (method == "POST" and not self.last_refusal):
            self.last_refusal = str(refusal)
        self._log_once(f"refused: {refusal}")
        message = str(refusal).encode("ascii", "backslashreplace").decode()
        # This shape is an error in every protocol.
        error = {"type": "invalid_request_error", "message": message}
        return JSONResponse({"type": "error", "error": error}, refusal.status)


@asynccontextmanager
async def open_relay(
    assignment: Assignment, program: Program, model: Model
) -> AsyncIterator[Relay]:
    """Serve `model` during the block. An outage cancels the block and is raised from it."""
    sandbox = assignment.sandbox
    program_scope = anyio.CancelScope()
    errors = ErrorCollector(on_error=program_scope.cancel)
    path = new_socket_path(sandbox.id)
    recorder = Recorder(assignment.gateway, program.tools, sandbox.workspace)
    async with connect(model, assignment.scope) as client:
        relay = Relay(assignment, program, client, recorder, program_scope)
        try:
            with errors.active():
                async with (
                    serve_on_socket(relay, path, MAX_REQUEST),
                    forward_sandbox_port(sandbox, path) as port,
                ):
                    with program_scope:
                        relay.env = relay_variables(program, client, port)
                        try:
                            yield relay
                        finally:
                            await relay.pending.settle()
        finally:
            recorder.end_turn()
            # A fault matters more than whatever else ended the block, even the agent's time limit.
            errors.check()
            relay.state.raise_provider_failure()
    if program_scope.cancelled_caught and relay.state.limit_reached:
        raise relay.state.limit_reached

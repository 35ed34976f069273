"""The relay's answer to each request of a program."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.agents.relay import upstream
from vercel_eval.agents.relay.delivery import Delivery
from vercel_eval.agents.relay.guards import MAX_REQUEST, Refused, confined, read_request
from vercel_eval.agents.relay.protocols import (
    PROTOCOLS,
    ApiProtocol,
    History,
    choose_protocol,
    served_protocols,
)
from vercel_eval.agents.relay.recorder import Recorder
from vercel_eval.agents.relay.state import RelayState
from vercel_eval.agents.relay.upstream import ProgramDisconnected, UpstreamRequest, UpstreamResponse
from vercel_eval.gateway.error_collector import ErrorCollector, reporting_errors
from vercel_eval.gateway.server.asgi import serve_on_socket
from vercel_eval.json_types import JsonObject
from vercel_eval.models.client import Client, connect
from vercel_eval.models.failures import MAX_ERROR_LENGTH, is_caused_by_agent
from vercel_eval.models.retries import reply_timeout
from vercel_eval.models.settings import overlaid
from vercel_eval.records.store.folder import STDERR
from vercel_eval.sandbox.tunnel import expose, new_socket_path
from vercel_eval.spec.model import Model, Program
from vercel_eval.text import brief, clip
from vercel_eval.timeouts import pause_deadline

_AT_ONCE = 16
_GRACE_SECONDS = 5  # for a program to end by itself, once it has been told of a limit
_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")
_NO_ACCESS = (401, 402, 403)
_TOO_LARGE = 413


class Relay:
    """An ASGI app. It cancels `block` when the program must not go on."""

    def __init__(
        self,
        assignment: Assignment,
        program: Program,
        client: Client,
        recorder: Recorder,
        block: anyio.CancelScope,
    ) -> None:
        model = client.model
        self.recorder = recorder
        self.state = RelayState(model, assignment.transcript)
        self.last_refusal = ""
        self._assignment = assignment
        self._program = program
        self._client = client
        self._block = block
        served = (PROTOCOLS[name] for name in served_protocols(model))
        self._routes = {f"/v1/{protocol.route}": protocol for protocol in served}
        # Requests that are sent together could all get past a budget that one of them spends.
        has_budget = model.max_tokens is not None or model.max_cost is not None
        self._places = 1 if has_budget else _AT_ONCE
        self._room = anyio.Semaphore(self._places)
        self._charged_until = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with reporting_errors():
            try:
                response = await self._answer(Request(scope, receive), send)
            except Refused as refusal:
                response = self._refuse(refusal)
        if response:
            await response(scope, receive, send)

    async def wait_until_idle(self) -> None:
        """Wait for the replies that are on their way. They cost money even if nobody reads them."""
        taken = 0
        try:
            with pause_deadline(), anyio.move_on_after(reply_timeout()):
                while taken < self._places:
                    await self._room.acquire()
                    taken += 1
        finally:
            for _ in range(taken):
                self._room.release()

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """The response, or None if it has been streamed."""
        protocol = self._routes.get(request.scope["path"])
        if protocol is None or request.method != "POST":
            asked = brief(f"{request.method} {request.scope['path']}", 100)
            raise Refused(404, f"the relay serves POST {' and '.join(self._routes)}, not {asked}")
        body = read_request(await request.body(), self._client.model)
        history = protocol.read_history(body)
        self.recorder.note_results(history)
        outgoing = self._outgoing(request, protocol, body)
        async with self._room:
            self.state.take_step()
            answer = await self._ask(request, outgoing, history)
            if not answer.http.is_success:
                return self._rejection(answer, history)
            delivery = Delivery(self._client, self.recorder, self.state, protocol, history, answer)
            if not answer.is_stream:
                return delivery.whole()
            await delivery.stream(body, send)
        return None

    def _outgoing(
        self, request: Request, protocol: ApiProtocol, body: JsonObject
    ) -> UpstreamRequest:
        model = self._client.model
        if not self._program.provider_tools:
            body = confined(body, protocol)
        body = overlaid(body | protocol.model_options(model, body), model.settings)
        sent = {name: request.headers.get(name, "") for name in _PASSED_HEADERS}
        headers = {name: each for name, each in sent.items() if each and each.isascii()}
        timeout = reply_timeout()
        if not body.get("stream"):  # nothing comes until the model has finished
            left = self._assignment.clock.deadline - anyio.current_time()
            timeout = min(self._assignment.spec.timeout, max(left, timeout))
        return UpstreamRequest(protocol, body, headers, timeout)

    async def _ask(
        self, request: Request, outgoing: UpstreamRequest, history: History
    ) -> UpstreamResponse:
        try:
            # Until a reply begins, there is no telling a slow model from a provider that is down.
            with pause_deadline():
                answer = await upstream.send(self._client, outgoing, request.is_disconnected)
                self._charge(answer.sent_at)
        except ProgramDisconnected as failure:
            self.state.failed(str(failure), had_tools=history.has_tools)
            raise Refused(502, str(failure)) from None
        except anyio.get_cancelled_exc_class():
            if not (self._block.cancel_called or self._assignment.clock.cancel_called):
                self.state.failed("no reply came", had_tools=history.has_tools)
            raise
        return answer

    def _charge(self, sent_at: float) -> None:
        """Put the wait for a reply that has come back on the clock. Overlaps count once."""
        now = anyio.current_time()
        self._assignment.clock.deadline -= now - max(sent_at, self._charged_until)
        self._charged_until = now

    def _rejection(self, answer: UpstreamResponse, history: History) -> Response:
        status = answer.http.status_code
        text = self._client.hide_keys(answer.http.text)
        problem = f"status {status}: {clip(text, MAX_ERROR_LENGTH)}"
        if status in _NO_ACCESS or answer.is_spent_quota:
            raise self._client.rejection(problem, status)
        if status != _TOO_LARGE and not is_caused_by_agent(text):
            self.state.failed(problem, had_tools=history.has_tools, status=status)
        return Response(text, status, media_type="application/json")

    def _refuse(self, refusal: Refused) -> Response:
        self.last_refusal = str(refusal)
        line = f"[relay] refused: {refusal}\n"
        self._assignment.log(STDERR, line.encode(errors="replace"))
        if self.state.stopped:
            self._block.deadline = min(self._block.deadline, anyio.current_time() + _GRACE_SECONDS)
        # This shape is an error in all three protocols.
        error = {"type": "invalid_request_error", "message": ascii(str(refusal))[1:-1]}
        return JSONResponse({"type": "error", "error": error}, refusal.status)


PLACEHOLDER_KEY = "held-by-the-runner"


@dataclass(frozen=True)
class OpenRelay:
    relay: Relay
    env: Mapping[str, str]  # which leads the program to it

    @property
    def limit(self) -> Stopped | None:
        """The limit that the program has run into, if any."""
        return self.relay.state.stopped

    @property
    def has_forwarded(self) -> bool:
        return self.relay.state.has_forwarded

    @property
    def last_refusal(self) -> str:
        return self.relay.last_refusal

    def begin_turn(self, prompt: str) -> None:
        self.relay.recorder.begin_turn(prompt)

    async def end_turn(self, answer: str) -> None:
        """Complete the records. Raises `Fault` if the provider has let the program down."""
        await self.relay.wait_until_idle()
        self.relay.recorder.end_turn(answer)
        self.relay.state.check()


@asynccontextmanager
async def open_relay(
    assignment: Assignment, program: Program, model: Model
) -> AsyncIterator[OpenRelay]:
    """Serve `model` during the block. An outage cancels the block and is raised from it."""
    sandbox = assignment.sandbox
    block = anyio.CancelScope()
    watch = ErrorCollector(on_error=block.cancel)
    path = new_socket_path(sandbox.id)
    recorder = Recorder(assignment.gateway, program.tools, sandbox.workspace)
    async with connect(model, assignment.scope) as client:
        relay = Relay(assignment, program, client, recorder, block)
        try:
            with watch.active():
                async with serve_on_socket(relay, path, MAX_REQUEST), expose(sandbox, path) as port:
                    with block:
                        yield OpenRelay(relay, _variables(program, model, port))
        finally:
            recorder.end_turn()
            # A fault matters more than whatever else ended the block, even the agent's time limit.
            watch.check()
            relay.state.check()
    if block.cancelled_caught and relay.state.stopped:
        raise relay.state.stopped


def _variables(program: Program, model: Model, port: int) -> dict[str, str]:
    origin = f"http://127.0.0.1:{port}"
    variables = {
        "MODEL_URL": f"{origin}/v1",
        "MODEL_NAME": model.name,
        "MODEL_PROTOCOL": choose_protocol(model, program.speaks),
        "MODEL_REASONING": model.reasoning or "",
    }
    served = set(served_protocols(model))
    if "messages" in served:
        variables |= {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": PLACEHOLDER_KEY}
    if served - {"messages"}:
        variables |= {"OPENAI_BASE_URL": f"{origin}/v1", "OPENAI_API_KEY": PLACEHOLDER_KEY}
    return variables

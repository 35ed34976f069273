"""Opens the relay in the agent's sandbox."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.agents.relay.app import Relay
from vercel_eval.agents.relay.guards import MAX_REQUEST
from vercel_eval.agents.relay.protocols import choose_protocol, served_protocols
from vercel_eval.agents.relay.recorder import Recorder
from vercel_eval.gateway.error_collector import ErrorCollector
from vercel_eval.gateway.server.asgi import serve_on_socket
from vercel_eval.models.client import connect
from vercel_eval.sandbox.tunnel import expose, new_socket_path
from vercel_eval.spec.model import Model, Program

PLACEHOLDER_KEY = "held-by-the-runner"


@dataclass(frozen=True)
class OpenRelay:
    relay: Relay
    env: Mapping[str, str]  # which leads the program to it

    @property
    def limit(self) -> Stopped | None:
        """The limit that the program has run into, if any."""
        return self.relay.standing.stopped

    @property
    def has_forwarded(self) -> bool:
        return self.relay.standing.has_forwarded

    @property
    def last_refusal(self) -> str:
        return self.relay.last_refusal

    def begin_turn(self, prompt: str) -> None:
        self.relay.recorder.begin_turn(prompt)

    async def end_turn(self, answer: str) -> None:
        """Complete the records. Raises `Fault` if the provider has let the program down."""
        await self.relay.wait_until_idle()
        self.relay.recorder.end_turn(answer)
        self.relay.standing.check()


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
            relay.standing.check()
    if block.cancelled_caught and relay.standing.stopped:
        raise relay.standing.stopped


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

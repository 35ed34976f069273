"""An agent that is an A2A server in the agent's sandbox."""

import logging

import anyio

from vercel_eval.agents.a2a_connection import handshake, limited_client
from vercel_eval.agents.a2a_conversation import Conversation, first_line
from vercel_eval.agents.protocol import Assignment
from vercel_eval.errors import Fault
from vercel_eval.gateway.server.serve import serve

HANDSHAKE_SECONDS = 60

# The SDK logs errors that the runner reports in its own way.
logging.getLogger("a2a").addHandler(logging.NullHandler())


async def a2a(assignment: Assignment) -> None:
    """Send the prompt, and then each reply of the user, to the service that `agent.a2a` names."""
    name = assignment.spec.a2a
    sandbox = assignment.sandbox
    if name is None:
        raise Fault("the spec has no `agent.a2a`")
    async with (
        serve(assignment.gateway, sandbox) as url,
        limited_client(sandbox, assignment.ports[name]) as http,
    ):
        try:
            with assignment.off_the_clock(), anyio.fail_after(HANDSHAKE_SECONDS):
                connection = await handshake(http, url)
        except Exception as error:
            await sandbox.ping()  # raises if the whole sandbox is lost
            message = f"the A2A handshake with `{name}` failed: {_cause(error)}"
            raise Fault(message, at=assignment.spec.at) from None
        conversation = Conversation(assignment, connection)
        text: str | None = assignment.prompt
        while text is not None:
            answer = await conversation.turn(text)
            text = await assignment.respond(answer)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {HANDSHAKE_SECONDS}s"
    return first_line(error)

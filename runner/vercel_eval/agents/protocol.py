"""What an agent is: one async function of an `Assignment`."""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import anyio

from vercel_eval.errors import Location
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.trials import LimitKind
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.host.skills import Skill
from vercel_eval.spec.model import AgentSpec
from vercel_eval.timeouts import PauseMeter, pause_deadline


class _Timed(Protocol):
    @property
    def seconds(self) -> float: ...


Reply = TypeVar("Reply", bound=_Timed)


class Stopped(Exception):
    """The agent gave up or reached a limit. The trial is graded on what it has done so far."""

    def __init__(
        self, reason: str, at: Location | None = None, *, limit: LimitKind | None = None
    ) -> None:
        super().__init__(reason)
        self.at = at
        self.limit = limit


@dataclass(frozen=True)
class Assignment:
    """All that an agent is given for one trial."""

    spec: AgentSpec
    prompt: str
    scope: Mapping[str, Json]  # for templates
    # The agent's sandbox by its name. Empty for a plan or a bare model, if nothing uses it.
    sandboxes: Mapping[str, Sandbox]
    gateway: Gateway
    transcript: Transcript
    log: OutputListener  # into the trial's logs/agent.log
    ports: Mapping[str, int]  # by name, for the services in the agent's sandbox
    clock: anyio.CancelScope  # its deadline is the agent's time limit
    # Given the seconds that the agent has left, it returns the next message, if there is one.
    user: Callable[[float], Awaitable[str | None]]
    # The pauses of `clock` during which the agent's processes could run on.
    waits: PauseMeter = field(default_factory=PauseMeter)
    # Returns the seconds so far in which a rate limit held up what the sandboxes had sent.
    reading_waits: Callable[[], float] = float
    # For one wait after `clock` has run out. It is shielded, but is cancelled with the trial.
    overtime: anyio.CancelScope = field(default_factory=lambda: anyio.CancelScope(shield=True))
    skills: tuple[Skill, ...] = ()
    files: tuple[str, ...] = ()  # the workspace paths of the agent's own `files`
    greeting: str = ""  # what the agent is on record as having said before `prompt`
    user_gateway: Gateway | None = None  # only a plan gets it, for its steps with `by: user`

    @property
    def sandbox(self) -> Sandbox:
        """Processes that are started here in the group "agent" are stopped when the agent ends."""
        return self.sandboxes[self.spec.sandbox]

    @property
    def is_idle(self) -> bool:
        """Whether none of the processes that the agent started can be running."""
        return not any(sandbox.live_commands["agent"] for sandbox in self.sandboxes.values())

    @contextmanager
    def blocked(self) -> Iterator[None]:
        """Mark a block in which the agent only waits for one thing, such as a single tool call.

        If nothing else of the agent's runs, a request that is held up there gives it no time.
        """
        was_idle = self.is_idle
        pauses = PauseMeter()
        reading_before = self.reading_waits()
        try:
            yield
        finally:
            if was_idle:
                reading = self.reading_waits() - reading_before
                self.waits.leave_out(max(pauses.seconds - reading, 0.0))

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Pause the agent's time limit during the block, for a wait that it did not cause."""
        left = self.clock.deadline - anyio.current_time()
        self.clock.deadline = math.inf
        try:
            with self.blocked():
                yield
        finally:
            self.clock.deadline = anyio.current_time() + left

    async def wait_for_reply(self, ask: Callable[[], Awaitable[Reply]]) -> Reply:
        """Wait for a model's reply, and charge the clock only for the attempt that succeeded."""
        was_idle = self.is_idle
        with self.off_the_clock(), pause_deadline():
            reply = await ask()
        if not was_idle:
            self.waits.leave_out(reply.seconds)
        self.clock.deadline -= reply.seconds
        if self.clock.deadline <= anyio.current_time():
            self.clock.cancel()
        return reply

    async def respond(self, text: str) -> str | None:
        """End the turn. Returns the user's next message, or None when the conversation is over."""
        self.transcript.add_message("agent", text)
        left = self.clock.deadline - anyio.current_time()
        with self.off_the_clock():
            message = await self.user(left)
        if message is not None:
            self.transcript.add_message("user", message)
        return message


# An agent returns when it is done. It raises `Stopped` when it gives up, and `Fault` when the
# harness broke.
Agent = Callable[[Assignment], Awaitable[None]]

"""The user's side of a conversation: scripted messages, or a model that plays the user."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from vercel_eval.gateway.interface import NotificationHandler
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Entry
from vercel_eval.records.types.trials import Ending
from vercel_eval.spec.model import User
from vercel_eval.spec.templates.rendering import render_text

if TYPE_CHECKING:
    from vercel_eval.agents.simulated_user import SimulatedUser


class Message(NamedTuple):
    text: str | None  # None if the agent is sent nothing more
    ending: Ending | None = None  # if set, the user is not asked again


class UserSide:
    """The user of one trial. `gateway` has the user's tools, and the trial's transcript."""

    def __init__(self, user: User, scope: Mapping[str, Json], gateway: Gateway) -> None:
        self.gateway = gateway
        self._transcript = gateway.transcript
        self._user = user
        self._scope = scope
        self._simulated: SimulatedUser | None = None
        self._withheld: list[tuple[Entry, Entry]] = []  # each with the entry that it follows

    @property
    def is_unplayed(self) -> bool:
        """Whether neither a model nor a script has words for the user."""
        return not (self._user.model or any(self._user.say))

    def withhold_calls(self) -> None:
        """Take the user's calls out of the transcript, while an agent that can read it runs."""
        entries = self._transcript.entries
        self._withheld += [pair for pair in pairwise(entries) if pair[1].user_calls]
        entries[:] = [entry for entry in entries if not entry.user_calls]

    def restore_calls(self) -> None:
        entries = self._transcript.entries
        for earlier, entry in self._withheld:
            places = (place for place, each in enumerate(entries, 1) if each is earlier)
            entries.insert(next(places, len(entries)), entry)
        self._withheld = []

    async def next_message(self) -> Message:
        user = self._user
        if user.say:
            return Message(render_text(user.say[len(self._transcript.responses) - 1], self._scope))
        # A plan plays the user's part too, or --no-models is set. `max_messages` does not apply,
        # since a plan does not say which of its calls share a reply.
        if user.model is None:
            return Message("(no model plays the user)")
        if user.is_at_limit(self._transcript.message_count):
            return Message(None, "max_messages")
        # Imported here because pydantic-ai is slow to load.
        from vercel_eval.agents.simulated_user import SimulatedUser

        self._simulated = self._simulated or SimulatedUser(user, self._scope, self.gateway)
        with unseen_by_agent(self.gateway):
            return await self._simulated.next_message()


@contextmanager
def unseen_by_agent(gateway: Gateway) -> Iterator[None]:
    """Keep from the agent what the servers log or ask while the user calls them."""
    servers = gateway.visible_servers.values()
    handlers = [(server, server.on_notification, server.on_request) for server in servers]
    for server, notify, _ in handlers:
        server.on_notification = notify and partial(_unless_logged, notify)
        server.on_request = None
    try:
        yield
    finally:
        for server, notify, ask in handlers:
            server.on_notification, server.on_request = notify, ask


def _unless_logged(notify: NotificationHandler, method: str, params: JsonObject) -> None:
    if method != "notifications/message":
        notify(method, params)

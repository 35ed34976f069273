"""The user's side of a conversation: scripted messages, or a model that plays the user."""

from collections.abc import Mapping
from typing import NamedTuple

from vercel_eval.json_types import Json
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.spec.model import User
from vercel_eval.spec.templates.rendering import render_text


class Message(NamedTuple):
    text: str
    is_last: bool = False  # the agent answers this message, and the user is not asked again


async def next_message(
    user: User | None, scope: Mapping[str, Json], transcript: Transcript
) -> Message | None:
    """Return the user's next message, or None when the conversation is over."""
    turns = len(transcript.responses)
    if user is None or turns >= user.max_turns:
        return None
    if user.say:
        return Message(render_text(user.say[turns - 1], scope))
    if user.model is None:  # under --no-models
        return Message("(no model plays the user)")
    # Imported here because pydantic-ai is slow to load.
    from vercel_eval.agents.simulated_user import simulate

    text, is_last = await simulate(user.model, render_text(user.prompt, scope), scope, transcript)
    return Message(text, is_last) if text else None

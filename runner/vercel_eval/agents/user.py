"""The other side of a conversation."""

from collections.abc import Mapping
from typing import Any

from vercel_eval.records.transcript import Transcript
from vercel_eval.spec.model import User
from vercel_eval.spec.templates import render_text


async def next_message(user: User | None, scope: Mapping[str, Any], transcript: Transcript) -> str | None:
    turns = len(transcript.responses)
    if user is None or turns >= user.max_turns:
        return None
    if user.model is None:
        return render_text(user.say[turns - 1], scope)
    from vercel_eval.agents.simulated_user import simulate

    return await simulate(user.model, render_text(user.prompt, scope), transcript)

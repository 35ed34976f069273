"""A model that plays the user."""

from collections.abc import Mapping

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart

from vercel_eval.errors import Fault
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.json_types import Json
from vercel_eval.models.client import connect, user_message
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.spec.model import Model
from vercel_eval.text import clip

END = "[END]"
# Characters of an answer that the user is shown. Without a limit, an agent could turn its trial
# into an error by filling the context of the user's model.
MAX_ANSWER = 20_000
INSTRUCTIONS = f"""\
You play a person who is talking to an assistant. Stay in that role: write only the person's \
next message, and never do the assistant's work. When the person has nothing more to say, reply \
with {END} and nothing else.

The person:
"""


async def simulate(
    model: Model, prompt: str, scope: Mapping[str, Json], transcript: Transcript
) -> tuple[str, bool]:
    """Return the user's next message, and whether it is the last. The user sees no tool calls."""
    # The roles are swapped: this model gets the agent's answers as user messages.
    messages: list[ModelMessage] = [user_message("Hello. How can I help?", INSTRUCTIONS + prompt)]
    for entry in transcript.entries:
        if entry.source == "user":
            messages.append(ModelResponse([TextPart(encodable(entry.message))]))
        elif entry.is_response:
            messages.append(user_message(clip(entry.message, MAX_ANSWER).strip() or "(no answer)"))
    try:
        async with connect(model, scope) as client:
            reply = await client.ask(messages)
    except Fault as error:
        raise Fault(f"the simulated user: {error}") from None
    transcript.add_usage("user", reply.usage)
    transcript.user_reasoning = reply.reasoning
    if reply.cut_short:
        raise Fault("the simulated user's reply was cut short", raw=reply.with_reasoning)
    if reply.refusal or reply.message.finish_reason == "content_filter":
        raise Fault("the simulated user's model refused to play", raw=reply.with_reasoning)
    if not reply.text.strip():
        raise Fault("the simulated user's reply was empty", raw=reply.with_reasoning)
    # Words beside the end mark are still delivered: they may be the consent that the agent needs.
    if END not in reply.text:
        return reply.text.strip(), False
    words = reply.text.replace(END, "").strip()
    return words if any(map(str.isalnum, words)) else "", True  # `**[END]**.` has no words

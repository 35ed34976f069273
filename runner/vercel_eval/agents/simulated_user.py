"""A model that plays the user."""

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart

from vercel_eval.errors import Fault
from vercel_eval.gateway.encoding import encodable
from vercel_eval.models import connect, user_message
from vercel_eval.records.transcript import Transcript
from vercel_eval.spec.model import Model
from vercel_eval.text import clip

END = "[END]"
MAX_ANSWER = 20_000  # characters, so that an agent cannot turn its trial into an error by flooding the user
INSTRUCTIONS = f"""\
You play a person who is talking to an assistant. Stay in that role: write only the person's next message, and \
never do the assistant's work. When the person has nothing more to say, reply with {END} and nothing else.

The person:
"""


async def simulate(model: Model, prompt: str, transcript: Transcript) -> str | None:
    """The user's next message, or None to end. A user sees what was said, and nothing of the calls."""
    # The roles are swapped: to this model, the agent is the one who asks.
    messages: list[ModelMessage] = [user_message("Hello. How can I help?", INSTRUCTIONS + prompt)]
    for entry in transcript.entries:
        if entry.source == "user":
            messages.append(ModelResponse([TextPart(encodable(entry.message))]))
        elif entry.is_response:
            messages.append(user_message(clip(entry.message, MAX_ANSWER).strip() or "(no answer)"))
    try:
        async with connect(model) as client:
            reply = await client.ask(messages)
    except Fault as error:
        raise Fault(f"the simulated user: {error}") from None
    transcript.spend("user", reply.usage)
    if reply.cut_short or not reply.text.strip():
        raise Fault(f"the simulated user's reply was {'cut short' if reply.cut_short else 'empty'}", raw=reply.text)
    # Words beside the mark may be the consent that the agent waits for, so they are still delivered.
    return reply.text.replace(END, "").strip() or None

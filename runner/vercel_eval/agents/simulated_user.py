"""A model that plays the user."""

from collections.abc import Mapping

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
)

from vercel_eval.agents.model import make_call
from vercel_eval.agents.model_tools import OfferedTools
from vercel_eval.agents.user import Message
from vercel_eval.errors import Fault
from vercel_eval.gateway.surrogates import encodable
from vercel_eval.gateway.tools import Gateway
from vercel_eval.json_types import Json
from vercel_eval.models.client import Client, connect, user_message
from vercel_eval.models.replies.reply import Reply
from vercel_eval.spec.model import User
from vercel_eval.spec.model.steps import STEP_TIMEOUT
from vercel_eval.spec.templates.rendering import render_text
from vercel_eval.text import clip

END = "[END]"
# Characters of an answer that the user is shown. Without a limit, an agent could turn its trial
# into an error by filling the context of the user's model.
MAX_ANSWER = 20_000
_INSTRUCTIONS = """\
You play a person who is talking to an assistant. Stay in that role: write only the person's \
next message, and never do the assistant's work. When the person has nothing more to say, reply \
with {mark} and nothing else.{tools}

The person:
"""
_OF_TOOLS = (
    " Your tools are what the person can do and look at. Use them only as the person would, such "
    "as when the assistant asks. The assistant sees neither your calls nor their results."
)
_GREETING = "Hello. How can I help?"


class SimulatedUser:
    """The roles are swapped: this model gets the agent's answers as user messages.

    It sees its own calls and their results, and none of the agent's.
    """

    def __init__(self, user: User, scope: Mapping[str, Json], gateway: Gateway) -> None:
        assert user.model
        self._user = user
        self._model = user.model
        self._scope = scope
        self._gateway = gateway
        self._offered = OfferedTools(gateway)
        self._transcript = gateway.transcript
        self._messages = self._first_messages()

    def _first_messages(self) -> list[ModelMessage]:
        user, entries = self._user, self._transcript.entries
        prompt = render_text(user.prompt, self._scope)
        greeting = self._transcript.greeting
        if user.system:
            system = "\n\n".join(filter(None, (render_text(user.system, self._scope), prompt)))
        else:
            mark = user.ends_on[0] if user.ends_on else END
            system = _INSTRUCTIONS.format(mark=mark, tools=_OF_TOOLS if user.tools else "") + prompt
            greeting = greeting or _GREETING
        messages: list[ModelMessage] = [ModelRequest([SystemPromptPart(encodable(system))])]
        if greeting:
            messages = [user_message(greeting, system)]
        opening = next((entry for entry in entries if entry.is_said_to_agent), None)
        return [*messages, _own_message(opening.message)] if opening else messages

    async def next_message(self) -> Message:
        """Raises `Fault` if the user's model gives no message, which is not the agent's doing."""
        for answer in self._transcript.responses[-1:]:
            self._messages.append(user_message(clip(answer, MAX_ANSWER).strip() or "(no answer)"))
        async with connect(self._model, self._scope) as client:
            for _ in range(self._model.max_steps):
                if self._user.tools:
                    await self._offered.refresh()
                reply = await self._ask(client)
                if not (self._user.tools and reply.message.tool_calls):
                    return self._read(reply)
                await self._make_calls(client, reply)
                if self._user.is_at_limit(self._transcript.message_count):
                    return Message(None, "max_messages")
        raise Fault(
            f"the simulated user called tools in {self._model.max_steps} replies in a row, and "
            "wrote no message; `max_steps` of its model sets that limit"
        )

    async def _ask(self, client: Client) -> Reply:
        try:
            reply = await client.ask(self._messages, self._offered.definitions)
        except Fault as error:
            raise Fault(f"the simulated user: {error}") from None
        self._transcript.add_usage("user", reply.usage)
        self._transcript.user_reasoning = reply.reasoning
        if reply.cut_short:
            raise Fault("the simulated user's reply was cut short", raw=reply.with_reasoning)
        if reply.refusal or reply.message.finish_reason == "content_filter":
            raise Fault("the simulated user's model refused to play", raw=reply.with_reasoning)
        return reply

    async def _make_calls(self, client: Client, reply: Reply) -> None:
        """Make the calls one by one, so that a replay can repeat their order."""
        # Words beside the calls are not said to the agent, so no check may take them for a message.
        self._transcript.user_reasoning = "\n\n".join(filter(None, (reply.reasoning, reply.text)))
        results = [
            await make_call(self._gateway, client, self._offered.by_name, reply, call, STEP_TIMEOUT)
            for call in reply.message.tool_calls
        ]
        self._transcript.join_user_calls(len(results))
        self._messages += [reply.message, ModelRequest(results)]

    def _read(self, reply: Reply) -> Message:
        text = reply.text.strip()
        if not text:
            raise Fault("the simulated user's reply was empty", raw=reply.with_reasoning)
        if any(mark in reply.text for mark in self._user.ends_on):
            self._transcript.add_closing(text)
            return Message(None, "user")
        if self._user.ends_on or END not in text:
            self._messages.append(_own_message(text))
            return Message(text)
        # Words beside our own mark are delivered: they may be the consent that the agent needs.
        words = text.replace(END, "").strip()
        return Message(words if any(map(str.isalnum, words)) else None, "user")  # as `**[END]**.`


def _own_message(text: str) -> ModelResponse:
    return ModelResponse([TextPart(encodable(text))])

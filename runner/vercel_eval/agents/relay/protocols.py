"""Which protocols a provider serves, and the one that a program will use with it."""

from collections.abc import Sequence

from vercel_eval.agents.relay.chat import CHAT
from vercel_eval.agents.relay.messages import MESSAGES
from vercel_eval.agents.relay.responses import RESPONSES
from vercel_eval.errors import Refusal
from vercel_eval.models.providers import build
from vercel_eval.spec.model import Model

DIALECTS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}
_TITLES = {"chat": "Chat Completions", "responses": "Responses", "messages": "Anthropic Messages"}
_SERVED = {
    "anthropic": ("messages",),
    "openai": ("responses", "chat"),
    "openai-chat": ("chat",),
    "openai-responses": ("responses",),
    "vercel": ("chat", "responses", "messages"),
    "litellm": ("chat", "responses", "messages"),
}


def served_protocols(model: Model) -> Sequence[str]:
    """Those that the relay can pass on to the model's provider."""
    if model.provider in _SERVED:
        return _SERVED[model.provider]
    from pydantic_ai.models.openai import OpenAIChatModel  # slow to import

    return ("chat",) if isinstance(build(model), OpenAIChatModel) else ()


def choose_protocol(model: Model, spoken: Sequence[str]) -> str:
    """The protocol for a program that speaks `spoken`, or any if that is empty.

    Raises `Refusal` if there is none.
    """
    served = served_protocols(model)
    common = [name for name in spoken or served if name in served]
    if not common:
        raise Refusal(_mismatch(model, spoken, served))
    is_compatible_server = model.provider == "openai" and model.base_url
    if is_compatible_server and "chat" in common:  # few of them have Responses
        return "chat"
    return common[0]


def _mismatch(model: Model, spoken: Sequence[str], served: Sequence[str]) -> str:
    advice = "a gateway can translate, as with `vercel:MAKER/MODEL`"
    if not served:
        return f"the relay knows no protocol of the provider `{model.provider}`; {advice}"
    return (
        f"the program speaks {_listed(spoken)}, and the provider `{model.provider}` "
        f"serves {_listed(served)}; {advice}"
    )


def _listed(protocols: Sequence[str]) -> str:
    return " or ".join(_TITLES[name] for name in protocols)

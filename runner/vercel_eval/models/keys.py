"""Decides which key a model's requests carry, and keeps keys out of what comes back.

The provider's key goes only to the provider, or to an address from the runner's own variables. A
spec's `base_url` gets only the key that the spec names.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from vercel_eval.errors import Refusal
from vercel_eval.records.redaction import MIN_SECRET_LENGTH
from vercel_eval.spec.model import Model

# Sent in place of no key, since a provider's class would then take the key in the environment.
_PLACEHOLDER_KEY = "none"
# A shorter key is a placeholder for a local server, and may well be an ordinary word.
_MIN_KEY_LENGTH = 7
# The SDKs turn these variables into headers, whatever key and address they are given.
_HEADER_VARIABLES = re.compile(r"OPENAI_.*|.*_CUSTOM_HEADERS")
_NO_ACCESS = (401, 403)


def check_named_key(model: Model) -> None:
    """Raise `Refusal` if the runner's environment lacks the secret that `model` names."""
    if model.key and len(os.environ.get(model.key, "")) < MIN_SECRET_LENGTH:
        raise Refusal(f"model `{model.id}` needs its `key`: set {model.key}")


def key_from_spec(model: Model, secrets: Mapping[str, str]) -> str | None:
    """Return the spec's key or a placeholder, or None if the provider's own key is to be sent."""
    if model.key:
        return secrets.get(model.key, "").strip() or _PLACEHOLDER_KEY
    return _PLACEHOLDER_KEY if model.base_url else None


@contextmanager
def hide_header_variables() -> Iterator[None]:
    """Hide the variables that would give an SDK's new client the runner's account and headers.

    The SDKs have no argument that turns them off. The block must not await, since other
    tasks share the environment.
    """
    names = [name for name in os.environ if _HEADER_VARIABLES.fullmatch(name)]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def key_advice(model: Model, status: int | None) -> str:
    """Return a hint to append to a rejection's message, if a missing `key` may be its cause."""
    if status not in _NO_ACCESS or model.key or not model.base_url:
        return ""
    return (
        "; a `base_url` gets no key unless the spec names one: "
        'add `key: "{{ secrets.NAME }}"` to the model, and list NAME under `secrets`'
    )


class KeyMasker:
    """Masks API keys in text, so that they reach no sandbox and no record."""

    def __init__(self, by_name: Mapping[str, str]) -> None:
        self._masks: dict[str, str] = {}  # the replacement for each key
        for name, key in by_name.items():
            if len(key.strip()) >= _MIN_KEY_LENGTH:
                self._masks.setdefault(key.strip(), f"[{name}]")

    def hide(self, text: str) -> str:
        """Return `text` with each key replaced by the name of its variable."""
        for key, mask in self._masks.items():
            text = text.replace(key, mask)
        return text

    def ends_with_partial_key(self, text: str) -> bool:
        """Tell whether more text after `text` could complete a key."""
        return any(text.endswith(key[:end]) for key in self._masks for end in range(1, len(key)))

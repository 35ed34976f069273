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

# A provider's class that is given no key takes the one in the environment.
PLACEHOLDER = "none"
# A shorter key is a placeholder for a local server, and may well be an ordinary word.
_MIN_KEY_LENGTH = 7
# The SDKs turn these variables into headers, whatever key and address they are given.
_SENT_AS_HEADERS = re.compile(r"OPENAI_.*|.*_CUSTOM_HEADERS")
_NO_ACCESS = (401, 403)


def check_named_key(model: Model) -> None:
    """Raise `Refusal` if the runner's environment lacks the secret that `model` names."""
    if model.key and len(os.environ.get(model.key, "")) < MIN_SECRET_LENGTH:
        raise Refusal(f"model `{model.id}` needs its `key`: set {model.key}")


def specs_key(model: Model, secrets: Mapping[str, str]) -> str | None:
    """Return what is sent in place of the provider's key, or None if that key is to be sent."""
    if model.key:
        return secrets.get(model.key, "").strip() or PLACEHOLDER
    return PLACEHOLDER if model.base_url else None


@contextmanager
def without_runners_headers() -> Iterator[None]:
    """Hide the variables that would give an SDK's new client the runner's account and headers.

    The SDKs have no argument that turns them off. The block must not wait for other tasks.
    """
    names = [name for name in os.environ if _SENT_AS_HEADERS.fullmatch(name)]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def key_advice(model: Model, status: int | None) -> str:
    """Return the end of the message for a request that was rejected with `status`."""
    if status not in _NO_ACCESS or model.key or not model.base_url:
        return ""
    return (
        "; a `base_url` gets no key unless the spec names one: "
        'add `key: "{{ secrets.NAME }}"` to the model, and list NAME under `secrets`'
    )


class Keys:
    """The keys that must not reach a sandbox or a record."""

    def __init__(self, by_name: Mapping[str, str]) -> None:
        self.masks: dict[str, str] = {}  # what stands in place of each key
        for name, key in by_name.items():
            if len(key.strip()) >= _MIN_KEY_LENGTH:
                self.masks.setdefault(key.strip(), f"[{name}]")

    def hide(self, text: str) -> str:
        """Return `text` with each key replaced by the name of its variable."""
        for key, mask in self.masks.items():
            text = text.replace(key, mask)
        return text

    def begins_at_the_end_of(self, text: str) -> bool:
        """Tell whether more text after `text` could complete a key."""
        return any(text.endswith(key[:end]) for key in self.masks for end in range(1, len(key)))

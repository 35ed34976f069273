"""Keeps declared secrets out of everything that is written or shown."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from vercel_eval.text import CUT

MIN_SECRET = 6  # a shorter one would match, and so garble, ordinary words in the records


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    lines = [line.strip() for line in secret.splitlines()]
    found = {secret, quote(raw, safe=""), b64encode(raw).decode().rstrip("="), repr(secret)[1:-1]}
    found.update(line for line in lines if len(line) >= (MIN_SECRET if len(lines) == 1 else 16))
    for _ in range(2):  # JSON within JSON is how a tool's result reaches a message
        found |= {json.dumps(each, ensure_ascii=plain)[1:-1] for each in found for plain in (True, False)}
    return found


class Redactor:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._masks = {each: f"[secret {name}]" for name, secret in secrets.items() for each in _spellings(secret)}
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))))

    def text(self, text: str) -> str:
        if not self._masks:
            return text
        text = self._pattern.sub(lambda found: self._masks[found[0]], text)
        # A cut may have gone through a secret, and left a piece of it on either side of the mark.
        marks, pieces = CUT.findall(text), CUT.split(text)
        for index in range(len(marks)):
            before, after = pieces[index].rstrip("\ufffd"), pieces[index + 1].lstrip("\ufffd")
            pieces[index] = before[: len(before) - self._opening(before)]
            pieces[index + 1] = after[self._closing(after) :]
        return "".join(piece + mark for piece, mark in zip(pieces, [*marks, ""], strict=True))

    def value(self, value: Any) -> Any:
        if not self._masks:
            return value
        if isinstance(value, Mapping):
            return {self.text(key): self.value(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(each) for each in value]
        if isinstance(value, int | float) and str(value) in self._masks:
            return self._masks[str(value)]
        return self.text(value) if isinstance(value, str) else value

    def settled(self, text: str) -> int:
        """How much of a stream's `text` can be redacted now, whatever follows."""
        if not self._masks:
            return len(text)
        whole = max((found.end() for found in self._pattern.finditer(text)), default=0)
        return len(text) - self._opening(text[whole:].rstrip("\ufffd"))

    def _opening(self, text: str) -> int:
        """The length of the longest end of `text` that starts a secret."""
        return max((n for each in self._masks for n in range(1, len(each)) if text.endswith(each[:n])), default=0)

    def _closing(self, text: str) -> int:
        return max((n for each in self._masks for n in range(1, len(each)) if text.startswith(each[-n:])), default=0)

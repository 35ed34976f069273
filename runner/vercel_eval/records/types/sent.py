"""The texts that the agent's model was sent. Each is kept once, with the first reply to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from vercel_eval.json_types import Json

# Characters in one trial. A program can send a new text of many megabytes with every request.
MAX_SENT = 16 * 2**20

SentKind = Literal[
    "task",  # `agent.system`, the prompt, or a later message of the user
    "system",  # a program's own system prompt, or a part of it
    "injected",  # what else a program put into the conversation, such as AGENTS.md or a reminder
    "tool",  # the definition of a tool, or of the form of the reply
    "result",  # of a call, as the model got it
]
Completeness = Literal["whole", "incomplete"]


@dataclass(frozen=True)
class SentText:
    kind: SentKind
    text: str


@dataclass
class SentTexts:
    """Picks out of each request the texts that no earlier request had."""

    # None if the runner did not see the model's requests, or a version without this record ran.
    completeness: Completeness | None = None
    _seen: set[str] = field(default_factory=set, compare=False, repr=False)
    _length: int = field(default=0, compare=False, repr=False)

    def begin(self) -> None:
        """Declare that every request to the agent's model will be given to `new_among`."""
        self.completeness = "whole"

    def new_among(self, texts: Iterable[SentText]) -> list[SentText]:
        new = []
        for each in texts:
            if not each.text or each.text in self._seen:
                continue
            # A text is left out whole, since a cut could leave a part of a secret unredacted.
            if self._length + len(each.text) > MAX_SENT:
                self.completeness = "incomplete"
                continue
            self._seen.add(each.text)
            self._length += len(each.text)
            new.append(each)
        return new


def plain_text(value: Json) -> str:
    """The keys and values in `value`, one a line. JSON's escapes would hide them from a matcher."""
    return "\n".join(_scalars(value))


def _scalars(value: Json) -> Iterator[str]:
    pending = [value]  # without recursion, since a program chooses the depth
    while pending:
        each = pending.pop()
        if isinstance(each, dict):
            pending += [part for pair in each.items() for part in pair][::-1]
        elif isinstance(each, list):
            pending += each[::-1]
        elif each is not None:
            yield str(each).lower() if isinstance(each, bool) else str(each)

"""Splits a stream of server-sent events, and keeps the text of each so that it can be passed on."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from vercel_eval.agents.relay import wire
from vercel_eval.json_types import JsonObject
from vercel_eval.text import parse_json

_EVENT = re.compile(rb".*?\r?\n\r?\n", re.DOTALL)
_DATA = re.compile(r"^data: ?([^\r\n]*)", re.MULTILINE)


class Event(NamedTuple):
    text: str

    @property
    def is_end_mark(self) -> bool:
        return _DATA.findall(self.text) == ["[DONE]"]

    def data(self) -> JsonObject:
        with suppress(ValueError):
            return wire.mapping(parse_json("\n".join(_DATA.findall(self.text))))
        return {}

    def with_data(self, data: str) -> "Event":
        others = [line for line in self.text.splitlines() if line and not _DATA.match(line)]
        return Event("\n".join([*others, f"data: {data}\n\n"]))


async def events(chunks: AsyncIterator[bytes]) -> AsyncIterator[Event]:
    unread = b""
    async for chunk in chunks:
        unread += chunk
        start = 0
        while found := _EVENT.match(unread, start):
            start = found.end()
            yield Event(found[0].decode(errors="replace"))
        unread = unread[start:]
    if unread:
        yield Event(unread.decode(errors="replace"))

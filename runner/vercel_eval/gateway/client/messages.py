"""Parses a server's JSON-RPC messages, and makes the error that replaces an unreadable reply."""

import json
from collections.abc import Iterator

from mcp import types
from pydantic import ValidationError

from vercel_eval.gateway.surrogates import encodable_data
from vercel_eval.text import clip, parse_json

MAX_MESSAGE = 16 * 2**20  # bounds the memory that a server can take of the runner
TOO_LONG = f"it is past the limit of {MAX_MESSAGE // 2**20} MiB"
UNREADABLE = -32900  # the code of an error that replaces a reply; no server uses it
MAX_QUOTE = 200  # enough of a bad message to recognise it in an error


class PossibleReply(Exception):
    """Tells the session of a line that could not be read, and may have been meant as a reply."""


def parse_message(data: bytes) -> types.JSONRPCMessage:
    """Raises ValueError, whose text says what is wrong with `data`."""
    try:
        return types.jsonrpc_message_adapter.validate_json(data, by_name=False)
    except ValueError:
        text = data.decode(errors="replace")
    # Pydantic refuses text that was cut within a character, which leaves a lone surrogate.
    try:
        repaired = encodable_data(parse_json(text))
        return types.jsonrpc_message_adapter.validate_python(repaired, by_name=False)
    except ValidationError:
        raise ValueError(f"it is not a JSON-RPC message: {clip(text, MAX_QUOTE)}") from None
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error}): {clip(text, MAX_QUOTE)}") from None


def parse_messages(data: bytes) -> list[types.JSONRPCMessage]:
    """Like `parse_message`, for a line that may hold the messages of several threads."""
    try:
        return [parse_message(data)]
    except ValueError as error:
        try:
            return [parse_message(value.encode()) for value in _json_values(data.decode().strip())]
        except (ValueError, RecursionError):
            raise error from None


def _json_values(text: str) -> Iterator[str]:
    decoder = json.JSONDecoder()
    start = 0
    while True:
        _, end = decoder.raw_decode(text, start)
        yield text[start:end]
        if end == len(text):
            return
        start = end


def unreadable_reply_error(id: types.RequestId, cause: str) -> types.JSONRPCError:
    error = types.ErrorData(code=UNREADABLE, message=cause)
    return types.JSONRPCError(jsonrpc="2.0", id=id, error=error)

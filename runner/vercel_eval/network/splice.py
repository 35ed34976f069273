"""Joins two connections."""

from contextlib import suppress

import anyio
from anyio.abc import ByteStream


async def splice(one: ByteStream, other: ByteStream) -> None:
    """Copy bytes both ways. Each direction ends by itself, as with a half-closed socket."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_copy, one, other)
        tasks.start_soon(_copy, other, one)


async def _copy(source: ByteStream, target: ByteStream) -> None:
    with suppress(anyio.BrokenResourceError):
        async for chunk in source:
            await target.send(chunk)
    with suppress(anyio.BrokenResourceError, OSError):
        await target.send_eof()

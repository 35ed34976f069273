"""Stops a command in order on SIGINT, SIGTERM or SIGHUP, and maps a status to an exit code."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from vercel_eval.report.terminal.screen import Screen

T = TypeVar("T")
_EXIT_CODES = {"pass": 0, "fail": 1, "error": 3}
_SIGNAL_EXIT_BASE = 128  # as in a shell, the signal's number is added to this


def run_interruptibly(
    work: Callable[[anyio.CancelScope], Awaitable[T]], screen: Screen
) -> tuple[T, int | None]:
    """Run `work`, and on a signal cancel the scope that it is given.

    Returns its result and the first signal, if there was one.
    """
    received: list[int] = []
    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` asks for it to be ignored
        wanted.append(signal.SIGHUP)

    async def main() -> T:
        interrupt = anyio.CancelScope()

        async def listen() -> None:
            async for number in signals:
                again = "still cleaning up; if you kill this, run `vercel-eval cleanup`"
                screen.line((again if received else "interrupted: cleaning up", "yellow"))
                received.append(number)
                interrupt.cancel()

        with anyio.open_signal_receiver(*wanted) as signals:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(listen)
                result = await work(interrupt)
                tasks.cancel_scope.cancel()
        return result

    result = anyio.run(main)
    first_signal = received[0] if received else None
    return result, first_signal


def exit_code(status: str, received: int | None) -> int:
    """Return the exit code for a run's status, given the signal that interrupted it, if any."""
    if status == "interrupted":
        return _SIGNAL_EXIT_BASE + (received or signal.SIGINT)
    return _EXIT_CODES[status]

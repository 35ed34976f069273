"""Turns SIGINT, SIGTERM and SIGHUP into an orderly end, and an end into an exit code."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from vercel_eval.report.screen import Screen

T = TypeVar("T")
_EXIT_CODES = {"pass": 0, "fail": 1, "error": 3}


def run_interruptibly(work: Callable[[anyio.CancelScope], Awaitable[T]], screen: Screen) -> tuple[T, int | None]:
    """Run `work`, cancelling the scope that it is given on a signal. Returns its result and the first signal."""
    received: list[int] = []
    # `nohup` asks for SIGHUP to be ignored.
    wanted = [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)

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

    return anyio.run(main), next(iter(received), None)


def exit_code(status: str, received: int | None) -> int:
    return 128 + (received or signal.SIGINT) if status == "interrupted" else _EXIT_CODES[status]

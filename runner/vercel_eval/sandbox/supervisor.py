"""The one program that runs in every sandbox: commands, files and connections, over one stream.

`boot.py` sends this module and those in `inside/` to whatever Python 3.8+ the image has, and
`frames.py` describes what travels on the stream. The supervisor has one thread, because it forks.
When its stdin ends, it exits and kills all that it started.
"""

from __future__ import annotations

import os
import signal
import sys
import time

from vercel_eval.sandbox.inside.commands import command_env, reap_subreapers, running_commands
from vercel_eval.sandbox.inside.loop import read_available, run_once, watch
from vercel_eval.sandbox.inside.peer import CONTROL, STDIN_FD, Peer, peers, shut_down
from vercel_eval.sandbox.inside.processes import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_DUMPABLE,
    PR_SET_NAME,
    libc,
    prctl,
)
from vercel_eval.sandbox.inside.seccomp import refuse_prlimit_on_process_1

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

HEARTBEAT_SECONDS = 15.0  # heartbeats let the runner tell an idle stream from a dead one
STDOUT_FD = 1


def _protect_from_commands() -> None:
    # Keeps commands of the same user from opening this process's stream through /proc.
    prctl(PR_SET_DUMPABLE, 0)
    # Under this name, `pkill python` misses the supervisor.
    prctl(PR_SET_NAME, b"supervisor")
    # Commands can send process 1 only the signals that it handles, and Python handles SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    refuse_prlimit_on_process_1()


def _limit_processes() -> None:
    """Apply the limit that a backend asks for where it cannot enforce one from outside."""
    wanted = command_env.pop("SANDBOX_MAX_PROCESSES", None)
    if not wanted:
        return
    import resource

    _, allowed = resource.getrlimit(resource.RLIMIT_NPROC)
    if allowed == resource.RLIM_INFINITY or int(wanted) < allowed:
        resource.setrlimit(resource.RLIMIT_NPROC, (int(wanted), int(wanted)))


def _add_image_to_paths() -> None:
    """Let commands find the programs and packages that the image's build installed."""
    prefix = command_env.get("IMAGE_PREFIX")
    if not prefix:
        return
    path = command_env.get("PATH", "/bin:/usr/bin")
    command_env["PATH"] = f"{prefix}/venv/bin:{prefix}/npm/bin:{prefix}/bin:{path}"
    command_env.setdefault("NODE_PATH", f"{prefix}/npm/lib/node_modules")


def _accept_peers(listener: int) -> None:
    """Serve each connection to the listening socket `listener`, until stdin ends."""

    def accept() -> None:
        # Importing `socket` for this one call would slow the start of every local sandbox.
        fd = libc.accept(listener, None, None)
        if fd < 0:
            raise OSError("cannot accept")
        Peer(fd, os.dup(fd))

    def shut_down_at_end_of_stdin() -> None:
        if read_available(STDIN_FD) == b"":
            shut_down()

    watch(listener, accept)
    watch(STDIN_FD, shut_down_at_end_of_stdin)


def _serve() -> NoReturn:
    next_beat = time.monotonic() + HEARTBEAT_SECONDS
    while True:
        reap_subreapers()
        now = time.monotonic()
        for command in running_commands():
            if command.deadline <= now:
                command.kill(timed_out=True)
        if now >= next_beat:
            next_beat = now + HEARTBEAT_SECONDS
            for peer in peers:
                peer.send(CONTROL, {"t": "beat"})
        deadlines = [command.deadline for command in running_commands()]
        wake_at = min([next_beat, *deadlines])
        run_once(timeout=max(0, wake_at - now))


def main() -> NoReturn:
    """Serve the listening socket whose number is the argument, or else stdin and stdout."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    _protect_from_commands()
    _limit_processes()
    os.umask(0o022)
    _add_image_to_paths()
    if len(sys.argv) > 1:
        _accept_peers(int(sys.argv[1]))
    else:
        Peer(STDIN_FD, STDOUT_FD)
    _serve()


if __name__ == "__main__":
    main()

"""One boot of a sandbox: a bubblewrap process, and the socket to the init inside it."""

import asyncio
import json
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from . import disk
from .rules import Refusal

INIT = Path(__file__).with_name("init.py").read_text()
ISOLATION = (
    "--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --hostname sandbox "
    "--as-pid-1 --die-with-parent --new-session --chdir /"
)


class Machine:
    def __init__(self, root, online, on_failure):
        self.commands, self.on_failure, self.alive = {}, on_failure, True
        self.control, child_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        flags = [*ISOLATION.split(), *(["--share-net"] if online else []), *disk.mounts(root)]
        with child_end:
            self.process = subprocess.Popen(
                [
                    "bwrap",
                    *flags,
                    "/usr/bin/python3",
                    "-I",
                    "-S",
                    "-c",
                    INIT,
                    str(child_end.fileno()),
                ],
                env={"PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                start_new_session=True,
            )
        self.loop = asyncio.get_running_loop()
        self.loop.add_reader(self.control, self.on_message)

    def on_message(self):
        try:
            message = json.loads(self.control.recv(65536))
        except (OSError, ValueError):
            self.disconnect()
            self.on_failure()
            return
        command = self.commands[message["id"]]
        if "exit" in message:
            command.finish(message["exit"])
        elif "error" in message:
            self.commands.pop(command.id).finish(None)
            command.started.set_result(Refusal(400, message["code"], message["error"]))
        else:
            command.started.set_result(None)

    def send(self, message, fds=()):
        # If the init is gone, `on_message` will see the socket close.
        with suppress(ConnectionError):
            socket.send_fds(self.control, [json.dumps(message).encode()], fds)

    async def start(self, command, **job):
        self.commands[command.id] = command
        with open(os.memfd_create("job"), "w") as request:
            json.dump(job, request)
            request.flush()
            self.send({"id": command.id}, [request.fileno(), *command.child_ends])
        for fd in command.child_ends:
            os.close(fd)
        if refusal := await command.started:
            raise refusal

    def kill(self, id, signal):
        if self.alive:
            self.send({"id": id, "signal": signal})

    def disconnect(self):
        if self.alive:
            self.alive = False
            self.loop.remove_reader(self.control)
            self.control.close()
        for command in self.commands.values():
            if not command.started.done():
                command.started.set_result(Refusal(410, "sandbox_stopped", "the sandbox stopped"))
            if not command.over:
                command.finish(None)
        self.commands = {}

    async def halt(self):
        """The init exits when its socket closes, and the kernel then kills the rest."""
        self.disconnect()
        while self.process.poll() is None:
            await asyncio.sleep(0.01)

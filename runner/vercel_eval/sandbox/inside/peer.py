"""The supervisor's end of the stream from a runner: reads requests and answers them."""

from __future__ import annotations

import binascii
import errno
import json
import os
from collections import deque
from contextlib import suppress

from vercel_eval.sandbox.inside.changes import ChangeTracker
from vercel_eval.sandbox.inside.commands import SupervisedCommand, command_env, live_commands
from vercel_eval.sandbox.inside.connections import Connections, free_ports, write_hosts_file
from vercel_eval.sandbox.inside.digests import seeded_files
from vercel_eval.sandbox.inside.files import (
    enter_folder,
    list_tree,
    make_scratch_folder,
    read_piece,
    remove_tree,
    write_piece,
)
from vercel_eval.sandbox.inside.loop import Sink, close_watched, read_available, to_base64, watch
from vercel_eval.sandbox.inside.processes import (
    LINUX,
    count_descendants,
    kill_descendants,
    living_descendants,
)
from vercel_eval.sandbox.inside.subreaper import find_program
from vercel_eval.sandbox.inside.unknown_files import (
    make_special_files,
    modified_times,
    set_attributes,
    used_files,
    watch_files,
)
from vercel_eval.sandbox.inside.users import acting_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from vercel_eval.sandbox import frames

MAX_FRAME = 64 * 2**20  # as in the runner: bounds the memory of a line without an end
MAX_HISTORY = 64 * 2**20  # bytes; the history takes from the sandbox's own memory
CONTROL = 0  # the id of frames that belong to no request
STDIN_FD = 0
WORKSPACE = os.getcwd()

peers: list[Peer] = []


def shut_down() -> NoReturn:
    """Kill every command, and exit."""
    if not LINUX:
        for peer in peers:
            for command in peer.commands.values():
                command.kill()
    # When process 1 of a namespace exits, the kernel kills the rest.
    if os.getpid() != 1:
        kill_descendants(os.getpid())
    os._exit(0)


def _cause_of(error: Exception) -> frames.Cause:
    if isinstance(error, FileNotFoundError):
        return "missing"
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return "descriptors"
    return "other"


def _subreapers_outside(group: str) -> set[int]:
    return {subreaper for subreaper, command in live_commands.items() if command.group != group}


class History:
    """The latest frames that were sent, for a stream that can lose some on the way."""

    def __init__(self) -> None:
        self._lines: deque[tuple[int, bytes]] = deque()
        self._size = 0
        self._last_forgotten = 0

    def add(self, number: int, line: bytes) -> None:
        self._lines.append((number, line))
        self._size += len(line)
        while self._size > MAX_HISTORY:
            self._last_forgotten, oldest = self._lines.popleft()
            self._size -= len(oldest)

    def since(self, first: int) -> bytes:
        """Return the frames from number `first` on, or else a line that says why not."""
        if first <= self._last_forgotten:
            return b"more output was lost than the supervisor keeps\n"
        return b"".join(line for number, line in self._lines if number >= first)


class Peer:
    """One connection from a runner.

    Each `op_` method serves the request of that name. What it returns, unless None, is the answer.
    """

    def __init__(self, read_fd: int, write_fd: int) -> None:
        self.sink = Sink(write_fd)
        self.commands: dict[int, SupervisedCommand] = {}
        self.inputs: dict[int, Sink] = {}  # where `send` writes, by channel
        self._connections = Connections(self)
        self._workspace = WORKSPACE
        self._read_fd = read_fd
        self._inbox = bytearray()
        self._frames_sent = 0
        self._history: History | None = None
        self._requests_seen = 0
        self._tracker: ChangeTracker | None = None
        peers.append(self)
        watch(read_fd, self._receive)
        self.send(CONTROL, {"t": "hello", "workspace": WORKSPACE})

    def send(self, id: int, frame: frames.Frame) -> None:
        self._frames_sent += 1
        line = json.dumps({"n": self._frames_sent, "id": id, **frame}, separators=(",", ":"))
        data = line.encode() + b"\n"
        if self._history:
            self._history.add(self._frames_sent, data)
        self.sink.write(data)

    def send_error(self, id: int, error: Exception) -> None:
        message = getattr(error, "strerror", None) or str(error)
        self.send(id, {"t": "error", "message": message, "cause": _cause_of(error)})

    def end_input(self, channel: int) -> None:
        if channel in self.inputs:
            self.inputs.pop(channel).end()

    def _receive(self) -> None:
        data = read_available(self._read_fd)
        if data is None:
            return
        self._inbox += data
        if not data or len(self._inbox) > MAX_FRAME:
            self._hang_up()
        elif b"\n" in data:
            *lines, self._inbox = self._inbox.split(b"\n")
            for line in lines:
                self._handle(line)

    def _hang_up(self) -> None:
        if self._read_fd == STDIN_FD:
            shut_down()
        close_watched(self._read_fd)
        for sink in (self.sink, *self.inputs.values()):
            sink.end()
        peers.remove(self)

    def _handle(self, line: bytearray) -> None:
        id = CONTROL
        try:
            request = json.loads(line.decode())
            id = int(request["id"])
            self._check_sequence(request.get("n"))
            # A command may have removed the workspace and made a new one in its place.
            with suppress(OSError):
                os.chdir(self._workspace)
            serve = getattr(self, "op_" + request["op"])
            answer = serve(id, request)
            if answer is not None:
                done: frames.DoneFrame = {"t": "done"}
                done.update(answer)
                self.send(id, done)
        except Exception as error:  # One bad request must not take the sandbox down.
            self.send_error(id, error)

    def _check_sequence(self, number: int | None) -> None:
        """Tell the runner if a request before this one never arrived, or arrived damaged."""
        if number is None:  # a backend's own requests have no number
            return
        self._requests_seen += 1
        if number != self._requests_seen:
            self.send(CONTROL, {"t": "gap"})

    def op_enter(self, id: int, request: frames.PathRequest) -> frames.PathAnswer:
        """Set the working folder for the later requests on this connection."""
        enter_folder(request["path"])
        self._workspace = os.getcwd()
        return {"path": self._workspace}

    def op_spawn(self, id: int, request: frames.SpawnRequest) -> None:
        self.commands[id] = SupervisedCommand(self, id, request)

    def op_kill(self, id: int, request: frames.ChannelRequest) -> None:
        self.commands[request["to"]].kill()

    def op_peek(self, id: int, request: frames.ChannelRequest) -> frames.PeekAnswer:
        return {"overflow": self.commands[request["to"]].overflow()}

    def op_sweep(self, id: int, request: frames.SweepRequest) -> frames.SweepAnswer:
        """Kill the commands of one group, and every stray process whose subreaper was killed."""
        group = request["group"]
        survivors = kill_descendants(os.getpid(), _subreapers_outside(group))
        for command in self.commands.values():
            if command.group == group and (command.running or not LINUX):
                command.kill()
        return {"survivors": survivors}

    def op_survivors(self, id: int, request: frames.SweepRequest) -> frames.SurvivorsAnswer:
        living = living_descendants(os.getpid(), _subreapers_outside(request["group"]))
        # Only on Linux can processes be listed, and the runner asks when some may be left.
        return {"any": not LINUX or any(pid not in live_commands for pid in living)}

    def op_count(self, id: int, request: frames.Empty) -> frames.CountAnswer:
        return {"processes": count_descendants(os.getpid())}

    def op_missing(self, id: int, request: frames.MissingRequest) -> frames.MissingAnswer:
        path = request["path"] or command_env.get("PATH", "")
        return {"programs": [name for name in request["programs"] if not find_program(name, path)]}

    def op_read(self, id: int, request: frames.ReadRequest) -> frames.ReadAnswer:
        with acting_as(request.get("user")):
            data, file_size = read_piece(request["path"], request["offset"], request["size"])
        return {"data": to_base64(data), "size": file_size}

    def op_write(self, id: int, request: frames.WriteRequest) -> frames.Empty:
        with acting_as(request.get("user")):
            for piece in request["files"]:
                write_piece(piece)
        return {}

    def op_walk(self, id: int, request: frames.PathRequest) -> frames.WalkAnswer:
        with acting_as(request.get("user")):
            return {"entries": list_tree(request["path"])}

    def op_remove(self, id: int, request: frames.RemoveRequest) -> frames.Empty:
        with acting_as(request.get("user")):
            for path in request["paths"]:
                remove_tree(path)
        return {}

    def op_scratch(self, id: int, request: frames.AsUser) -> frames.PathAnswer:
        with acting_as(request.get("user")):
            return {"path": make_scratch_folder()}

    def op_track(self, id: int, request: frames.TrackRequest) -> frames.Empty:
        self._stop_tracking()
        self._tracker = ChangeTracker(self._workspace, request)
        return {}

    def op_changes(self, id: int, request: frames.ChangesRequest) -> frames.ChangesAnswer:
        if not self._tracker:
            raise ValueError("no changes are tracked")
        try:
            answer = self._tracker.next_page(request)
        except Exception:
            self._stop_tracking()
            raise
        if request["is_last"] and answer["is_done"]:
            self._stop_tracking()
        return answer

    def _stop_tracking(self) -> None:
        if self._tracker:
            self._tracker.close()
        self._tracker = None

    def op_digests(self, id: int, request: frames.DigestsRequest) -> frames.DigestsAnswer:
        return seeded_files(self._workspace, request)

    def op_watch(self, id: int, request: frames.WatchRequest) -> frames.Empty:
        watch_files(request["files"], request.get("user"))
        return {}

    def op_used(self, id: int, request: frames.UsedRequest) -> frames.UsedAnswer:
        return {"paths": used_files(request["paths"], reset=request["reset"])}

    def op_special(self, id: int, request: frames.SpecialRequest) -> frames.Empty:
        make_special_files(request["files"], request.get("user"))
        return {}

    def op_times(self, id: int, request: frames.TimesRequest) -> frames.TimesAnswer:
        return {"modified": modified_times(request["paths"])}

    def op_attributes(self, id: int, request: frames.AttributesRequest) -> frames.Empty:
        set_attributes(request["files"])
        return {}

    def op_ports(self, id: int, request: frames.PortsRequest) -> frames.PortsAnswer:
        return {"ports": free_ports(request["ports"])}

    def op_hosts(self, id: int, request: frames.HostsRequest) -> frames.Empty:
        write_hosts_file(request["addresses"])
        return {}

    def op_dial(self, id: int, request: frames.DialRequest) -> None:
        self._connections.dial(id, request)

    def op_listen(self, id: int, request: frames.ListenRequest) -> frames.ListenAnswer:
        return {"port": self._connections.listen(request)}

    def op_send(self, id: int, request: frames.SendRequest) -> None:
        if request["to"] in self.inputs:
            self.inputs[request["to"]].write(binascii.a2b_base64(request["data"]))

    def op_drain(self, id: int, request: frames.ChannelRequest) -> None:
        """Answer once the other end has taken all that was sent, or has hung up."""
        sink = self.inputs[request["to"]]

        def answer() -> None:
            if sink.ended:
                self.send_error(id, ValueError("the connection is closed"))
            else:
                self.send(id, {"t": "done"})

        sink.when_drained(answer)

    def op_credit(self, id: int, request: frames.CreditRequest) -> None:
        self._connections.add_credit(request["to"], request["size"])

    def op_end(self, id: int, request: frames.ChannelRequest) -> None:
        self.end_input(request["to"])
        self._connections.end(request["to"])

    def op_close(self, id: int, request: frames.ChannelRequest) -> None:
        """As `end`, and the connection's receiving half is closed too."""
        self.op_end(id, request)
        self._connections.stop_reading(request["to"])

    def op_remember(self, id: int, request: frames.Empty) -> None:
        """Keep the latest frames from now on, for `resend`."""
        self._history = History()

    def op_resend(self, id: int, request: frames.ResendRequest) -> None:
        if self._history:
            self.sink.write(self._history.since(request["first"]))

    def op_ping(self, id: int, request: frames.Empty) -> frames.Empty:
        return {}

    def op_quit(self, id: int, request: frames.Empty) -> None:
        shut_down()

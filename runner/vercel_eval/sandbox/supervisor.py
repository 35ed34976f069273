"""The one program that runs in every sandbox: commands, files and connections, over one stream.

It is sent as a single file to whatever Python 3.8+ the image has, and starts once a sandbox, so it imports little.
It has one thread because it forks. Frames are lines of JSON: a request has `id` and `op`; an answer has that `id`,
a type `t` and a running number `n`. The end of stdin ends the supervisor and all that it started.
"""

from __future__ import annotations

import binascii
import select
import sys
import time

# The Python halves of `ctypes`, `json`, `os`, `signal` and `socket` would double the start of every sandbox.
# So their C cores stand in, and a request that needs more imports it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal
    import socket
    import stat
    from typing import Any, Callable, NoReturn
else:
    import _signal as signal
    import _stat as stat
    import posix as os

_ctypes: Any = __import__("_ctypes")
_json: Any = __import__("_json")


class JsonRules:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_float, parse_int, parse_constant = float, int, float


scan_json = _json.make_scanner(JsonRules)
json_pieces = _json.make_encoder(None, repr, _json.encode_basestring_ascii, None, ":", ",", False, False, True)

HEARTBEAT = 15.0
TAIL = 32 * 1024
BACKLOG = 4 * 2**20  # unsent bytes at which reading from uncapped sources pauses
MAX_FRAME = 64 * 2**20
MAX_ENTRIES = 20_000
LINUX = sys.platform.startswith("linux")
CODEC = sys.getfilesystemencoding(), "surrogateescape"
SHUT_WR = 1
PDEATHSIG, DUMPABLE, NAME, SUBREAPER = 1, 4, 15, 36

environ = {name.decode(*CODEC): value.decode(*CODEC) for name, value in __import__("posix").environ.items()}
readers: dict[int, tuple[Callable[[], None], Peer | None]] = {}  # with the peer whose backlog pauses the reading
sinks: dict[int, Sink] = {}
jobs: dict[int, Job] = {}  # by the keeper's pid, for as long as any process of the job lives
peers: list[Peer] = []


def libc(function: str, *arguments: int | bytes | None) -> int:
    return int(_ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(None), function), arguments))


def prctl(option: int, value: int | bytes) -> None:
    if LINUX:
        libc("prctl", option, value, 0, 0, 0)


def encode(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def take(fd: int) -> bytes | None:
    """What `fd` holds now: None for nothing yet, empty at its end."""
    try:
        return os.read(fd, 2**16)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def watch(fd: int, callback: Callable[[], None], paused_by: Peer | None = None) -> None:
    os.set_blocking(fd, False)
    readers[fd] = (callback, paused_by)


def forget(fd: int) -> None:
    del readers[fd]
    os.close(fd)


def descendants(root: int, spared: set[int]) -> list[int]:
    """The live processes below `root`, leaving out the trees of `spared`."""
    children: dict[int, list[tuple[int, bool]]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc") if LINUX else ()):
        try:
            with open(f"/proc/{entry}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
            dead = fields[0] == b"Z" and fields[17] == b"1"  # a zombie's other threads may still run
            children.setdefault(int(fields[1]), []).append((int(entry), dead))
        except (OSError, IndexError):
            continue
    found, pending = [], [root]
    while pending:
        for pid, dead in children.pop(pending.pop(), ()):
            if pid not in spared:
                pending.append(pid)
                found += [] if dead else [pid]
    return found


def kill_below(root: int, spared: set[int]) -> list[int]:
    """Returns the survivors."""
    deadline = time.monotonic() + 10
    while True:
        victims = descendants(root, spared)
        if not victims or time.monotonic() > deadline:
            return victims
        for pid in victims:
            try:
                os.kill(pid, signal.SIGKILL)
            except PermissionError:  # started through sudo
                os.system(f"sudo -n kill -9 {pid} </dev/null >/dev/null 2>&1")
            except ProcessLookupError:
                continue
        time.sleep(0.001)


def which(program: str, path: str) -> str | None:
    candidates = [program] if "/" in program else [f"{folder or '.'}/{program}" for folder in path.split(":")]
    usable = (each for each in candidates if os.access(each, os.F_OK if "/" in program else os.X_OK))
    return next((each for each in usable if stat.S_ISREG(os.stat(each).st_mode)), None)


def keep(argv: list[str], env: dict[str, str], user: str | None, fds: list[int]) -> NoReturn:
    """Become a job's keeper: the subreaper that no child escapes by `setsid` or a double fork.

    `fds` are stdin, stdout, stderr and the pipe that gets the command's exit code.
    """
    try:
        os.setsid()
        for target, fd in enumerate(fds):
            os.dup2(fd, target, inheritable=target < 3)
        os.closerange(4, max(*fds, *readers, *sinks) + 64)
        ignored = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)  # what `kill 0` sends
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        try:
            if user and os.getuid() == 0:
                import pwd

                account = pwd.getpwnam(user)
                os.initgroups(user, account.pw_gid)
                os.setgid(account.pw_gid)
                os.setuid(account.pw_uid)
                env.update(HOME=account.pw_dir, USER=user)
            prctl(SUBREAPER, 1)
            signal.signal(signal.SIGUSR2, lambda *_: kill_below(os.getpid(), set()))
            prctl(PDEATHSIG, signal.SIGUSR2)
            program = which(argv[0], env.get("PATH", ""))
            if program is None:
                raise FileNotFoundError("not found")
            child = os.posix_spawn(program, argv, env, setsigdef=(*ignored, signal.SIGPIPE, signal.SIGXFSZ))
        except (OSError, KeyError, ValueError) as error:
            os.write(2, f"{argv[0]}: {error}\n".encode(errors="replace"))
            os.write(3, b"127" if isinstance(error, FileNotFoundError) else b"126")
            raise
        os.closerange(0, 3)
        while True:
            pid, status = os.wait()  # raises when no child is left
            if pid == child:
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                os.write(3, str(code).encode())
    finally:
        os._exit(0)


class Sink:
    """Bytes on their way into a file descriptor, which is closed once they are all in and `end` was called."""

    def __init__(self, fd: int, is_socket: bool = False) -> None:
        os.set_blocking(fd, False)
        self.fd, self.is_socket = fd, is_socket
        self.pending = bytearray()
        self.ended = False
        sinks[fd] = self

    def write(self, data: bytes) -> None:
        if not self.ended:
            self.pending += data

    def end(self) -> None:
        self.ended = True

    def flush(self) -> None:
        try:
            while self.pending:
                del self.pending[: os.write(self.fd, self.pending)]
        except BlockingIOError:
            return
        except OSError:
            self.pending.clear()
            self.ended = True
        if self.ended:
            del sinks[self.fd]
            if self.is_socket:
                libc("shutdown", self.fd, SHUT_WR)
            os.close(self.fd)


class Job:
    """A command and all that it starts. Past `limit` bytes a stream is no longer sent, and only its tail is kept."""

    def __init__(self, peer: Peer, request: dict[str, Any]) -> None:
        self.peer, self.id = peer, int(request["id"])
        self.group, self.limit, self.raw = request["group"], int(request["limit"]), request["raw"]
        self.deadline = time.monotonic() + (request["timeout"] or float("inf"))
        self.running = True
        self.seen = {1: 0, 2: 0}
        self.tails = {1: b"", 2: b""}
        # Before the fork: a request that raised after it would leave two supervisors.
        argv, env, user = request["argv"], {**environ, **request["env"]}, request["user"]
        stdin, stdout, stderr, status = (os.pipe() for _ in range(4))
        self.pid = os.fork()
        theirs = [stdin[0], stdout[1], stderr[1], status[1]]
        if not self.pid:
            keep(argv, env, user, theirs)
        for fd in theirs:
            os.close(fd)
        jobs[self.pid] = self
        if self.raw:
            peer.inputs[self.id] = Sink(stdin[1])
        else:
            os.close(stdin[1])
        peer.jobs[self.id] = self
        self.outputs = {1: stdout[0], 2: stderr[0]}
        watch(stdout[0], lambda: self.pump(1), peer if self.raw else None)
        watch(stderr[0], lambda: self.pump(2))
        watch(status[0], lambda: self.hear(status[0]))

    def pump(self, stream: int, reads: int = 1) -> None:
        for _ in range(reads):
            data = take(self.outputs[stream]) if stream in self.outputs else None
            if data == b"":
                forget(self.outputs.pop(stream))
            if not data or not self.running:  # what children print later is dropped, so that they never block
                return
            room = len(data) if self.raw and stream == 1 else max(0, self.limit - self.seen[stream])
            if room:
                self.peer.send(self.id, "data", stream=stream, data=encode(data[:room]))
            self.seen[stream] += 0 if self.raw and stream == 1 else len(data)
            self.tails[stream] = (self.tails[stream] + data[room:])[-TAIL:]

    def hear(self, fd: int) -> None:
        word = take(fd)
        if word is not None:
            forget(fd)
            self.finish(int(word) if word.isdigit() else 137)  # no word: the keeper itself was killed

    def overflow(self) -> dict[int, tuple[int, str]]:
        """For each stream past the limit, the number of bytes dropped and the tail."""
        return {
            each: (self.seen[each] - self.limit - len(tail), encode(tail)) for each, tail in self.tails.items() if tail
        }

    def finish(self, code: int, timed_out: bool = False) -> None:
        if self.running:
            self.pump(1, reads=17)  # a pipe holds at most 1 MiB
            self.pump(2, reads=17)
            self.running = False
            self.peer.send(self.id, "exit", code=code, timed_out=timed_out, overflow=self.overflow())
            self.peer.end(self.id)

    def kill(self, timed_out: bool = False) -> None:
        if LINUX and self.pid in jobs:
            kill_below(self.pid, set())
        if self.pid in jobs or not LINUX:
            libc("kill", self.pid, signal.SIGKILL)  # it may not have made its group yet
            libc("killpg", self.pid, signal.SIGKILL)
        self.finish(137, timed_out)


class Peer:
    """One connection from a runner. Each `op_` method is a request; what it returns is the answer."""

    def __init__(self, source: int, sink: int) -> None:
        self.source, self.sink = source, Sink(sink)
        self.inbox = bytearray()
        self.count = self.accepted = 0
        self.jobs: dict[int, Job] = {}
        self.inputs: dict[int, Sink] = {}
        self.listeners: dict[int, socket.socket] = {}
        peers.append(self)
        watch(source, self.receive)
        self.send(0, "hello", workspace=os.getcwd())

    def send(self, id: int, t: str, **fields: Any) -> None:
        self.count += 1
        self.sink.write("".join(json_pieces({"n": self.count, "id": id, "t": t, **fields}, 0)).encode() + b"\n")

    def receive(self) -> None:
        data = take(self.source)
        if data is None:
            return
        self.inbox += data
        if not data or len(self.inbox) > MAX_FRAME:
            if self.source == 0:
                shut_down()
            forget(self.source)
            for sink in (self.sink, *self.inputs.values()):
                sink.end()
            peers.remove(self)
        elif b"\n" in data:
            *lines, self.inbox = self.inbox.split(b"\n")
            for line in lines:
                self.handle(line)

    def handle(self, line: bytearray) -> None:
        id = 0
        try:
            request = scan_json(line.decode(), 0)[0]
            id = int(request["id"])
            answer = getattr(self, "op_" + request["op"])(request)
            if answer is not None:
                self.send(id, "done", **answer)
        except Exception as error:  # one bad request must not take the sandbox down
            message = getattr(error, "strerror", None) or str(error)
            self.send(id, "error", message=message, missing=isinstance(error, FileNotFoundError))

    def end(self, id: int) -> None:
        if id in self.inputs:
            self.inputs.pop(id).end()

    def carry(self, id: int, connection: socket.socket) -> None:
        import socket

        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd = connection.detach()
        self.inputs[id] = Sink(os.dup(fd), is_socket=True)

        def pump() -> None:
            data = take(fd)
            if data:
                self.send(id, "data", stream=1, data=encode(data))
            elif data is not None:
                forget(fd)
                self.send(id, "exit")

        watch(fd, pump, self)

    def op_spawn(self, request: dict[str, Any]) -> None:
        Job(self, request)

    def op_send(self, request: dict[str, Any]) -> None:
        if request["to"] in self.inputs:
            self.inputs[request["to"]].write(binascii.a2b_base64(request["data"]))

    def op_end(self, request: dict[str, Any]) -> None:
        self.end(request["to"])
        if request["to"] in self.listeners:
            forget(self.listeners.pop(request["to"]).detach())

    def op_kill(self, request: dict[str, Any]) -> None:
        self.jobs[request["to"]].kill()

    def op_peek(self, request: dict[str, Any]) -> dict[str, Any]:
        return {"overflow": self.jobs[request["to"]].overflow()}

    def op_sweep(self, request: dict[str, Any]) -> dict[str, Any]:
        """Stop the jobs of one group, and every stray whose keeper was killed."""
        survivors = kill_below(os.getpid(), {pid for pid, job in jobs.items() if job.group != request["group"]})
        for job in self.jobs.values():
            if job.group == request["group"] and (job.running or not LINUX):
                job.kill()
        return {"survivors": survivors}

    def op_quit(self, request: dict[str, Any]) -> None:
        shut_down()

    def op_ping(self, request: dict[str, Any]) -> dict[str, Any]:
        return {}

    def op_missing(self, request: dict[str, Any]) -> dict[str, Any]:
        path = request["path"] or environ.get("PATH", "")
        return {"programs": [name for name in request["programs"] if not which(name, path)]}

    def op_ports(self, request: dict[str, Any]) -> dict[str, Any]:
        """Each port asked for, if it is free; a free one for each 0."""
        import socket

        probes = [socket.socket() for _ in request["ports"]]
        try:
            for probe, port in zip(probes, request["ports"]):
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
                try:
                    probe.bind(("127.0.0.1", port))
                except OSError as error:
                    raise ValueError(f"port {port}: {error.strerror}") from None
            return {"ports": [probe.getsockname()[1] for probe in probes]}
        finally:
            for probe in probes:
                probe.close()

    def op_dial(self, request: dict[str, Any]) -> dict[str, Any]:
        import socket

        try:
            connection = socket.create_connection(("127.0.0.1", request["port"]), timeout=2)
        except OSError:  # a Node.js server on "localhost" may have taken only the other address
            connection = socket.create_connection(("::1", request["port"]), timeout=2)
        self.carry(request["channel"], connection)
        return {}

    def op_listen(self, request: dict[str, Any]) -> dict[str, Any]:
        import socket

        listener = self.listeners[request["channel"]] = socket.create_server(("127.0.0.1", 0))

        def accept() -> None:
            connection, _ = listener.accept()
            self.accepted -= 1  # the runner's ids are positive
            self.send(request["channel"], "accept", channel=self.accepted)
            self.carry(self.accepted, connection)

        watch(listener.fileno(), accept)
        return {"port": listener.getsockname()[1]}

    def op_read(self, request: dict[str, Any]) -> dict[str, Any]:
        with open(open_regular(request["path"], os.O_RDONLY), "rb") as file:
            file.seek(request["offset"])
            return {"data": encode(file.read(request["size"])), "size": os.fstat(file.fileno()).st_size}

    def op_write(self, request: dict[str, Any]) -> dict[str, Any]:
        for entry in request["files"]:
            path = entry["path"]
            if "/" in path:
                __import__("os").makedirs(path.rpartition("/")[0] or "/", exist_ok=True)
            if entry["link"] is not None:
                if __import__("os").path.lexists(path):
                    os.unlink(path)
                os.symlink(entry["link"], path)
                continue
            flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if entry["append"] else os.O_TRUNC)
            with open(open_regular(path, flags), "wb") as file:
                file.write(binascii.a2b_base64(entry["data"]))
                if entry["executable"]:
                    os.fchmod(file.fileno(), 0o755)
        return {}

    def op_walk(self, request: dict[str, Any]) -> dict[str, Any]:
        """The regular files at or below a path, as (path, size, executable). Links are not followed."""
        files, pending, visited = [], [request["path"]], 0
        while pending:
            path = pending.pop()
            found = os.lstat(path)
            if stat.S_ISDIR(found.st_mode):
                pending += [f"{path.rstrip('/')}/{name}" for name in sorted(os.listdir(path), reverse=True)]
            elif stat.S_ISREG(found.st_mode):
                files.append((path, found.st_size, bool(found.st_mode & 0o100)))
            visited += 1
            if visited + len(pending) > MAX_ENTRIES:
                raise ValueError(f"it holds more than the limit of {MAX_ENTRIES:,} files")
        return {"files": files}

    def op_scratch(self, request: dict[str, Any]) -> dict[str, Any]:
        folder = f"{environ.get('TMPDIR', '/tmp').rstrip('/')}/{os.urandom(8).hex()}"
        os.mkdir(folder)
        return {"path": folder}


def open_regular(path: str, flags: int) -> int:
    fd = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o644)  # a FIFO would block
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise ValueError("not a regular file")
    return fd


def shut_down() -> NoReturn:
    if not LINUX:
        for job in (job for peer in peers for job in peer.jobs.values()):
            job.kill()
    if os.getpid() != 1:  # the end of a namespace's first process ends the rest
        kill_below(os.getpid(), set())
    os._exit(0)


def reap() -> None:
    try:
        while True:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            jobs.pop(pid, None)
    except ChildProcessError:
        return


def serve() -> NoReturn:
    next_beat = time.monotonic() + HEARTBEAT
    while True:
        reap()
        now = time.monotonic()
        for job in list(jobs.values()):
            if job.running and job.deadline <= now:
                job.kill(timed_out=True)
        if now >= next_beat:
            next_beat = now + HEARTBEAT
            for peer in peers:
                peer.send(0, "beat")
        for sink in list(sinks.values()):
            sink.flush()
        poller = select.poll()
        waiting = {fd: entry for fd, entry in readers.items() if not entry[1] or len(entry[1].sink.pending) < BACKLOG}
        for fd in waiting:
            poller.register(fd, select.POLLIN)
        for fd, sink in sinks.items():
            if sink.pending:
                poller.register(fd, select.POLLOUT)
        wake = min([next_beat, *(job.deadline for job in jobs.values() if job.running)])
        for fd, _ in poller.poll(max(0, wake - now) * 1000):
            if fd in waiting and readers.get(fd) is waiting[fd]:  # an earlier callback may have closed it
                try:
                    waiting[fd][0]()
                except OSError:  # out of descriptors, say; the sandbox itself is still sound
                    time.sleep(0.01)


def main() -> NoReturn:
    """With an argument, serve the listening socket of that number; without, serve stdin and stdout."""
    prctl(SUBREAPER, 1)
    prctl(DUMPABLE, 0)  # commands of the same user cannot then open this process's stream through /proc
    prctl(NAME, b"supervisor")  # so that `pkill python` misses it
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # as process 1 it is then deaf to every signal from inside
    os.umask(0o022)
    prefix = environ.get("IMAGE_PREFIX")
    if prefix:
        environ["PATH"] = f"{prefix}/venv/bin:{prefix}/npm/bin:{prefix}/bin:{environ.get('PATH', '/bin:/usr/bin')}"
        environ.setdefault("NODE_PATH", f"{prefix}/npm/lib/node_modules")
    if len(sys.argv) > 1:
        listener = int(sys.argv[1])

        def accept() -> None:
            fd = libc("accept", listener, None, None)
            if fd < 0:
                raise OSError("cannot accept")
            Peer(fd, os.dup(fd))

        watch(listener, accept)
        watch(0, lambda: shut_down() if take(0) == b"" else None)
    else:
        Peer(0, 1)
    serve()


if __name__ == "__main__":
    main()

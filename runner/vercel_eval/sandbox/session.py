"""A running sandbox, as the rest of the runner sees it on every backend."""

import stat
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypedDict, Unpack

from anyio.abc import ByteStream, TaskGroup

from vercel_eval.errors import Fault
from vercel_eval.sandbox.channels import (
    WINDOW,
    FlowControlledPipe,
    Output,
    OutputListener,
    Pipe,
    Process,
)
from vercel_eval.sandbox.frames import FilePiece
from vercel_eval.sandbox.link import Link, OperationFailed

# These three limits bound how much of the runner's memory a sandbox can fill.
MAX_OUTPUT = 2**20  # of each of a command's stdout and stderr
MAX_FILE = 16 * 2**20
MAX_TREE = 256 * 2**20  # of all files below one path
_PIECE_SIZE = 2 * 2**20  # bytes of files in one frame, which keeps it far below the limit on frames
_PIECE_OVERHEAD = 200  # about how many bytes of JSON surround a piece of a file


@dataclass(frozen=True)
class File:
    """A file, link or folder to write into a sandbox."""

    path: str
    content: bytes | Path = b""  # a host path is read piece by piece
    executable: bool = False
    link: str | None = None
    mode: int | None = None  # exact permissions, in place of `executable`
    owner: tuple[int, int] | None = None  # the ids of the user and group of a file or folder
    is_folder: bool = False
    replaces: bool = False  # a link or another kind of entry at `path` is removed, not followed

    def pieces(self) -> Iterator[bytes]:
        """Yield the content in pieces. An empty file, or a link, has one empty piece."""
        if isinstance(self.content, bytes):
            yield from _read_pieces(BytesIO(self.content))
        elif self.link is not None:
            yield b""
        else:
            with self.content.open("rb") as file:
                yield from _read_pieces(file)


def _read_pieces(file: BinaryIO) -> Iterator[bytes]:
    yield file.read(_PIECE_SIZE)
    yield from iter(lambda: file.read(_PIECE_SIZE), b"")


class FileInfo(NamedTuple):
    """A regular file in a sandbox."""

    path: str
    size: int
    executable: bool


class Entry(NamedTuple):
    """A file, folder, link or other entry in a sandbox."""

    path: str
    size: int
    mode: int  # as `st_mode`
    link: str | None
    real_path: str  # absolute, with every link resolved
    uid: int
    gid: int


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `Sandbox.start`."""

    env: Mapping[str, str] | None
    timeout: float | None
    group: str
    user: str | None
    limit: int
    raw: bool
    listener: OutputListener | None


class Sandbox:
    """Runs commands, moves files and opens connections in a sandbox.

    The file methods raise `OperationFailed`. Every method raises `SandboxLost` once the sandbox is
    out of reach.
    """

    def __init__(self, id: str, link: Link, workspace: str) -> None:
        self.id = id  # the backend's name for the sandbox; `link.name` is its name in the spec
        self.link = link
        self.workspace = workspace
        # These variables travel with each command, so that no backend ever holds a secret.
        self.env: dict[str, str] = {}
        self._user: str | None = None
        self.groups: set[str] = set()  # the group of each command started, also through `as_user`
        # By group, the commands that are running, or that left a process running when they ended.
        self.live_commands: Counter[str] = Counter()
        self.has_reach = False  # whether its commands have connections that the runner carries

    @classmethod
    async def connect(cls, id: str, name: str, stream: ByteStream, tasks: TaskGroup) -> Self:
        """Connect to the supervisor at the other end of `stream`, which is pumped in `tasks`."""
        link = Link(name, stream)
        tasks.start_soon(link.pump)
        try:
            hello = await link.hello()
            return cls(id, link, hello["workspace"])
        except BaseException:
            link.abandon()
            raise

    def as_user(self, user: str | None) -> Self:
        """The same sandbox, in which commands and files have the rights of `user`."""
        view = copy(self)
        view._user = user or self._user
        return view

    async def set_workdir(self, workdir: str | None) -> None:
        """Make `workdir`, if there is one, the folder of commands and of relative paths."""
        if workdir is None:
            return
        try:
            answer = await self.link.ask("enter", path=workdir)
        except OperationFailed as error:
            raise Fault(f"sandbox `{self.link.name}` cannot work in {workdir}: {error}") from None
        self.workspace = answer["path"]

    def start(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        group: str = "runner",
        user: str | None = None,
        limit: int = MAX_OUTPUT,
        raw: bool = False,
        listener: OutputListener | None = None,
        keep_servers: bool = False,
    ) -> Process:
        """Start a command, and return without waiting for it.

        With `keep_servers`, killing the command leaves its servers and detached processes alive.
        """
        on_gone = partial(self.live_commands.subtract, [group])
        process = Process(self.link, raw=raw, listener=listener, on_gone=on_gone)
        self.live_commands[group] += 1
        self.groups.add(group)
        env = self.env | dict(env or {})
        self.link.post(
            "spawn",
            process.id,
            argv=list(argv),
            env=env,
            timeout=timeout,
            group=group,
            user=user or self._user,
            limit=limit,
            raw=raw,
            keep_servers=keep_servers,
        )
        return process

    async def run(self, argv: Sequence[str], **options: Unpack[StartOptions]) -> Output:
        """Run a command to its end. If the wait is cancelled, the command is killed."""
        process = self.start(argv, **options)
        try:
            return await process.wait()
        except BaseException:
            process.kill()
            raise

    async def ping(self) -> None:
        await self.link.ask("ping")

    async def kill_group(self, group: str) -> None:
        """Kill the commands of `group`, and all that they started."""
        answer = await self.link.ask("sweep", group=group)
        survivors = answer["survivors"]
        if survivors:
            raise Fault(f"could not stop processes {survivors} in sandbox `{self.link.name}`")

    async def count_processes(self) -> int:
        """Return how many processes and threads the sandbox's commands have between them."""
        answer = await self.link.ask("count")
        return answer["processes"]

    async def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        data = bytearray()
        while True:
            answer = await self.link.ask(
                "read", path=path, offset=len(data), size=_PIECE_SIZE, user=self._user
            )
            piece = b64decode(answer["data"])
            data += piece
            if max(answer["size"], len(data)) > limit:
                raise OperationFailed(f"the file is larger than the limit of {limit // 2**20} MiB")
            if len(piece) < _PIECE_SIZE:
                return bytes(data)

    async def write(self, files: Iterable[File]) -> None:
        """Write files, with as many in one request as fit."""
        batch: list[FilePiece] = []
        batch_size = 0
        for file in files:
            mode = 0o755 if file.executable else file.mode
            for index, (data, following) in enumerate(pairwise(chain(file.pieces(), [None]))):
                assert data is not None
                piece = FilePiece(
                    path=file.path,
                    mode=mode if following is None else None,  # a mode may forbid more writes
                    owner=file.owner,
                    is_folder=file.is_folder,
                    link=file.link,
                    append=index > 0,
                    replaces=file.replaces,
                    data=b64encode(data).decode(),
                )
                batch.append(piece)
                batch_size += len(data) + _PIECE_OVERHEAD
                if batch_size >= _PIECE_SIZE:
                    await self.link.ask("write", files=batch, user=self._user)
                    batch = []
                    batch_size = 0
        if batch:
            await self.link.ask("write", files=batch, user=self._user)

    async def tree(self, path: str) -> list[Entry]:
        """Return all that is at or below `path`, each folder before what it holds."""
        answer = await self.link.ask("walk", path=path, user=self._user)
        entries = [Entry(*listed) for listed in answer["entries"]]
        if sum(entry.size for entry in entries if stat.S_ISREG(entry.mode)) > MAX_TREE:
            raise OperationFailed(f"it holds more than the limit of {MAX_TREE // 2**20} MiB")
        return entries

    async def walk(self, path: str) -> list[FileInfo]:
        """Return the regular files at or below `path`."""
        return [
            FileInfo(entry.path, entry.size, bool(entry.mode & stat.S_IXUSR))
            for entry in await self.tree(path)
            if stat.S_ISREG(entry.mode)
        ]

    async def remove(self, paths: Iterable[str]) -> None:
        """Remove all that is at or below `paths`, which need not exist."""
        await self.link.ask("remove", paths=list(paths), user=self._user)

    async def make_scratch_folder(self) -> str:
        """Make a fresh folder outside the workspace, and return its path."""
        answer = await self.link.ask("scratch", user=self._user)
        return answer["path"]

    async def missing_programs(self, programs: Iterable[str], path: str | None = None) -> list[str]:
        """Return those of `programs` that are not on `path`, by default the sandbox's PATH."""
        path = path or self.env.get("PATH")
        answer = await self.link.ask("missing", programs=sorted(programs), path=path)
        return answer["programs"]

    async def dial(self, port: int, *, flow_controlled: bool = False, first: bytes = b"") -> Pipe:
        """Connect to a port on the sandbox's loopback, and send `first` in the same request."""
        pipe = FlowControlledPipe(self.link) if flow_controlled else Pipe(self.link)
        try:
            await self.link.ask(
                "dial",
                port=port,
                channel=pipe.id,
                window=WINDOW if flow_controlled else None,
                first=b64encode(first).decode(),
            )
        except OperationFailed:
            self.link.forget_channel(pipe.id)
            raise OperationFailed(f"nothing listens on port {port}") from None
        except BaseException:
            await pipe.aclose()  # The supervisor may have connected all the same.
            raise
        return pipe

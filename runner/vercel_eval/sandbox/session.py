"""A running sandbox, as the rest of the runner sees it on every backend."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from anyio.abc import ByteStream, TaskGroup

from vercel_eval.errors import Fault
from vercel_eval.sandbox.channels import Listener, Output, Pipe, Process
from vercel_eval.sandbox.link import Declined, Link

MAX_OUTPUT = 2**20
MAX_FILE = 16 * 2**20
MAX_TREE = 256 * 2**20
_PIECE = 2 * 2**20


@dataclass(frozen=True)
class File:
    path: str
    content: bytes | Path = b""  # a host path is read piece by piece
    executable: bool = False
    link: str | None = None

    def pieces(self) -> Iterator[bytes]:
        if isinstance(self.content, bytes) or self.link is not None:
            data = self.content if isinstance(self.content, bytes) else b""
            yield from (data[start : start + _PIECE] for start in range(0, len(data) or 1, _PIECE))
            return
        with self.content.open("rb") as file:
            yield file.read(_PIECE)
            yield from iter(lambda: file.read(_PIECE), b"")


class Sandbox:
    """File methods raise `Declined`; every method raises `Lost` once the sandbox is out of reach."""

    def __init__(self, id: str, link: Link, workspace: str) -> None:
        self.id = id  # the backend's name for it; `link.name` is the spec's
        self.link = link
        self.workspace = workspace
        self.env: dict[str, str] = {}  # travels with each command, so that no backend ever holds a secret

    @classmethod
    async def over(cls, id: str, name: str, stream: ByteStream, tasks: TaskGroup) -> Self:
        link = Link(name, stream)
        tasks.start_soon(link.pump)
        try:
            return cls(id, link, (await link.hello())["workspace"])
        except BaseException:
            link.abandon()
            raise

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
        listener: Listener | None = None,
    ) -> Process:
        process = Process(self.link, raw=raw, listener=listener)
        env = self.env | dict(env or {})
        self.link.post(
            "spawn", process.id, argv=argv, env=env, timeout=timeout, group=group, user=user, limit=limit, raw=raw
        )
        return process

    async def run(self, argv: Sequence[str], **options: Any) -> Output:
        process = self.start(argv, **options)
        try:
            return await process.wait()
        except BaseException:
            process.kill()
            raise

    async def sweep(self, group: str) -> None:
        if survivors := (await self.link.ask("sweep", group=group))["survivors"]:
            raise Fault(f"could not stop processes {survivors} in sandbox `{self.link.name}`")

    async def read(self, path: str, limit: int = MAX_FILE) -> bytes:
        data = bytearray()
        while True:
            answer = await self.link.ask("read", path=path, offset=len(data), size=_PIECE)
            piece = b64decode(answer["data"])
            data += piece
            if max(answer["size"], len(data)) > limit:
                raise Declined(f"the file is larger than the limit of {limit // 2**20} MiB")
            if len(piece) < _PIECE:
                return bytes(data)

    async def write(self, files: Iterable[File]) -> None:
        batch: list[dict[str, Any]] = []
        size = 0
        for file in files:
            for index, piece in enumerate(file.pieces()):
                entry = {"path": file.path, "executable": file.executable, "link": file.link, "append": index > 0}
                batch.append(entry | {"data": b64encode(piece).decode()})
                size += len(piece) + 200
                if size >= _PIECE:
                    await self.link.ask("write", files=batch)
                    batch, size = [], 0
        if batch:
            await self.link.ask("write", files=batch)

    async def walk(self, path: str) -> list[tuple[str, int, bool]]:
        """The regular files at or below `path`, each with its size and whether it is executable."""
        files: list[tuple[str, int, bool]] = (await self.link.ask("walk", path=path))["files"]
        if sum(size for _, size, _ in files) > MAX_TREE:
            raise Declined(f"it holds more than the limit of {MAX_TREE // 2**20} MiB")
        return files

    async def scratch(self) -> str:
        """A fresh folder outside the workspace."""
        return str((await self.link.ask("scratch"))["path"])

    async def missing(self, programs: Iterable[str], path: str | None = None) -> list[str]:
        answer = await self.link.ask("missing", programs=sorted(programs), path=path or self.env.get("PATH"))
        return list(answer["programs"])

    async def dial(self, port: int) -> Pipe:
        pipe = Pipe(self.link)
        try:
            await self.link.ask("dial", port=port, channel=pipe.id)
        except Declined:
            self.link.detach(pipe.id)
            raise Declined(f"nothing listens on port {port}") from None
        return pipe

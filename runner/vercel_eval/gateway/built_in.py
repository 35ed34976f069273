"""The built-in tools: `terminal`, `process` and `files`. They act in the agent's sandbox and nowhere else."""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import anyio
import yaml
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from vercel_eval.gateway.tools import Server, Tool, ToolResult
from vercel_eval.sandbox.channels import Output, Process
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.text import clip

MAX_TEXT = 30_000
MAX_BACKGROUND = 100
_LIMIT = 16_000  # bytes of a stream's head; its tail comes too


@cache
def _definitions() -> dict[str, Any]:
    return dict(yaml.safe_load(Path(__file__).with_name("built_in.yaml").read_bytes()))


def _state(output: Output) -> str:
    return (
        "timed out"
        if output.timed_out
        else "running"
        if output.exit_code is None
        else f"exited with {output.exit_code}"
    )


def _report(output: Output, *, judged: bool = False) -> ToolResult:
    stdout, stderr = clip(output.stdout, MAX_TEXT * 2 // 3), clip(output.stderr, MAX_TEXT // 3)
    lines = [stdout.rstrip("\n"), stderr and f"[stderr]\n{stderr.rstrip()}", f"[{_state(output)}]"]
    truncated = output.truncated or (stdout, stderr) != (output.stdout, output.stderr)
    data = vars(output) | {"stdout": stdout, "stderr": stderr, "truncated": truncated}
    return ToolResult("\n".join(filter(None, lines)), judged and output.exit_code != 0, data)


class _Workbench:
    """Each method is the tool of that name. It raises `Declined` for what the agent should be told."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._started: list[tuple[str, Process]] = []

    async def terminal_run(self, command: str, timeout: float | None = None, background: bool = False) -> ToolResult:
        argv = ["sh", "-c", command]
        if not background:
            output = await self._sandbox.run(argv, timeout=timeout or 120, group="agent", limit=_LIMIT)
            return _report(output, judged=True)
        if sum(process.exit_code is None for _, process in self._started) >= MAX_BACKGROUND:
            raise Declined(f"{MAX_BACKGROUND} background commands are running, which is the limit")
        self._started.append((command, self._sandbox.start(argv, timeout=timeout, group="agent", limit=_LIMIT)))
        return ToolResult(f"started process {len(self._started)}", data={"id": len(self._started)})

    def _process(self, id: int) -> Process:
        if id > len(self._started):
            raise Declined(f"there is no process {id}")
        return self._started[int(id) - 1][1]

    async def process_list(self) -> ToolResult:
        await self._sandbox.link.ask("ping")  # news of an exit travels ahead of the answer
        lines = [
            f"{id}: {_state(each.output)}: {clip(command, 200)}" for id, (command, each) in enumerate(self._started, 1)
        ]
        return ToolResult(clip("\n".join(lines), MAX_TEXT) or "no background commands")

    async def process_poll(self, id: int) -> ToolResult:
        output = await self._process(id).peek()
        return ToolResult(_state(output), data={"running": output.exit_code is None, "exit_code": output.exit_code})

    async def process_logs(self, id: int) -> ToolResult:
        return _report(await self._process(id).peek())

    async def process_wait(self, id: int, timeout: float = 60) -> ToolResult:
        with anyio.move_on_after(timeout):
            await self._process(id).wait()
        return await self.process_logs(id)

    async def process_kill(self, id: int) -> ToolResult:
        self._process(id).kill()
        await self._sandbox.link.ask("ping")
        return await self.process_poll(id)

    async def files_read(self, path: str, line: int = 1, count: int | None = None) -> ToolResult:
        lines = io.BytesIO(await self._sandbox.read(path)).readlines()[int(line) - 1 :]  # as grep counts them
        return ToolResult(clip(b"".join(lines[: count and int(count)]).decode(errors="replace"), MAX_TEXT))

    async def files_write(self, path: str, text: str) -> ToolResult:
        await self._sandbox.write([File(path, text.encode(errors="replace"))])
        return ToolResult(f"wrote {path}")

    async def files_edit(self, path: str, old: str, new: str, all: bool = False) -> ToolResult:
        content, before = await self._sandbox.read(path), old.encode(errors="replace")
        count = content.count(before)
        if count == 0 or (count > 1 and not all):
            raise Declined(f"`old` occurs {count} times; it must occur once, or at least once with `all`")
        await self._sandbox.write([File(path, content.replace(before, new.encode(errors="replace")))])
        return ToolResult(f"replaced {count} in {path}")

    async def files_search(self, pattern: str, path: str = ".", glob: str = "*") -> ToolResult:
        argv = ["grep", "-rnIE", "--devices=skip", "--exclude-dir=.git", f"--include={glob}", "-e", pattern, "--", path]
        output = await self._sandbox.run(argv, timeout=60, group="agent", limit=_LIMIT)
        if output.exit_code not in (0, 1) and not output.stdout:
            raise Declined(clip(output.stderr.strip(), 1000) or _state(output))
        return ToolResult(clip(output.stdout, MAX_TEXT) or "no matches")


class _BuiltIn:
    def __init__(self, service: str, workbench: _Workbench) -> None:
        self._workbench = workbench
        self.tools: Sequence[Tool] = [
            Tool(name, {"name": name.partition(".")[2], **definition})
            for name, definition in _definitions().items()
            if name.startswith(f"{service}.")
        ]

    async def call(self, tool: str, args: Mapping[str, Any]) -> ToolResult:
        if error := best_match(Draft202012Validator(_definitions()[tool]["inputSchema"]).iter_errors(dict(args))):
            return ToolResult(f"bad arguments at {error.json_path}: {clip(error.message, 300)}", is_error=True)
        try:
            result: ToolResult = await getattr(self._workbench, tool.replace(".", "_"))(**args)
        except Declined as declined:
            return ToolResult(str(declined), is_error=True)
        return result


def built_in_servers(names: Sequence[str], sandbox: Sandbox) -> dict[str, Server]:
    workbench = _Workbench(sandbox)
    return {name: _BuiltIn(name, workbench) for name in names}

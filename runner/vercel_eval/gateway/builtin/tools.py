"""The built-in tools: `terminal`, `process` and `files`. They act only in the agent's sandbox."""

import io
import itertools
from collections.abc import Mapping, Sequence
from functools import cache
from inspect import signature
from pathlib import Path
from typing import NamedTuple

import yaml
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from vercel_eval.gateway.interface import Tool, ToolResult, ToolServer
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.channels import Output, Process
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_FILE, File, Sandbox
from vercel_eval.text import clip
from vercel_eval.timeouts import stall_tolerant_timeout

MAX_TEXT = 30_000  # characters of a result, so that one call cannot fill a model's context
MAX_BACKGROUND = 100  # each running command holds descriptors in the supervisor
MAX_ARGUMENT_LENGTH = 2**20  # no system takes a longer command, path or pattern
_LIMITED_ARGUMENTS = ("command", "path", "pattern", "glob")
_HEAD_BYTES = 16_000  # kept from the start of a stream; its tail is kept too
_COMMAND_SECONDS = 120  # by default, so that a stuck command does not use up the agent's time
_SEARCH_SECONDS = 60  # a search can be pointed at the whole file system
_GREP_FINISHED = (0, 1)  # grep's exit codes for some matches and for none


@cache
def _definitions() -> dict[str, JsonObject]:
    """Return each tool's MCP definition, by its dotted name."""
    return dict(yaml.safe_load(Path(__file__).with_name("tools.yaml").read_bytes()))


def _status_text(output: Output) -> str:
    if output.timed_out:
        return "timed out"
    if output.exit_code is None:
        return "running"
    return f"exited with {output.exit_code}"


def _command_result(output: Output, *, is_error: bool = False) -> ToolResult:
    """Give a command's output both as text and as data, cut to `MAX_TEXT`."""
    stdout = clip(output.stdout, MAX_TEXT * 2 // 3)
    stderr = clip(output.stderr, MAX_TEXT // 3)
    sections = []
    if stdout.rstrip("\n"):
        sections.append(stdout.rstrip("\n"))
    if stderr:
        sections.append(f"[stderr]\n{stderr.rstrip()}")
    sections.append(f"[{_status_text(output)}]")
    data = {
        "stdout": stdout,
        "stderr": stderr,
        "exit_code": output.exit_code,
        "timed_out": output.timed_out,
        "truncated": output.truncated or stdout != output.stdout or stderr != output.stderr,
    }
    return ToolResult("\n".join(sections), is_error, data)


class _BackgroundCommand(NamedTuple):
    command: str
    process: Process


class _SandboxTools:
    """Implements the tools: `files_read` is the tool `files.read`, and so on.

    A method raises `OperationFailed` to tell the agent what it did wrong. Whole numbers go
    through `int`, because JSON Schema counts 2.0 as an integer.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._started: list[_BackgroundCommand] = []

    async def terminal_run(
        self, command: str, timeout: float | None = None, background: bool = False
    ) -> ToolResult:
        argv = ["sh", "-c", command]
        if not background:
            output = await self._sandbox.run(
                argv, timeout=timeout or _COMMAND_SECONDS, group="agent", limit=_HEAD_BYTES
            )
            return _command_result(output, is_error=output.exit_code != 0)
        running = [each for each in self._started if each.process.exit_code is None]
        if len(running) >= MAX_BACKGROUND:
            raise OperationFailed(
                f"{MAX_BACKGROUND} background commands are running, which is the limit"
            )
        process = self._sandbox.start(argv, timeout=timeout, group="agent", limit=_HEAD_BYTES)
        self._started.append(_BackgroundCommand(command, process))
        id = len(self._started)
        return ToolResult(f"started process {id}", data={"id": id})

    def _process(self, id: int) -> Process:
        if id > len(self._started):
            raise OperationFailed(f"there is no process {id}")
        return self._started[int(id) - 1].process

    async def process_list(self) -> ToolResult:
        # Once the ping is answered, every exit that came before it has been reported.
        await self._sandbox.ping()
        lines = [
            f"{id}: {_status_text(each.output)}: {clip(command, 200)}"
            for id, (command, each) in enumerate(self._started, 1)
        ]
        return ToolResult(clip("\n".join(lines), MAX_TEXT) or "no background commands")

    async def process_poll(self, id: int) -> ToolResult:
        output = await self._process(id).peek()
        return ToolResult(
            _status_text(output),
            data={"running": output.exit_code is None, "exit_code": output.exit_code},
        )

    async def process_logs(self, id: int) -> ToolResult:
        return _command_result(await self._process(id).peek())

    async def process_wait(self, id: int, timeout: float = 60) -> ToolResult:
        with stall_tolerant_timeout(timeout):
            await self._process(id).wait()
        return await self.process_logs(id)

    async def process_kill(self, id: int) -> ToolResult:
        self._process(id).kill()
        await self._sandbox.ping()
        return await self.process_poll(id)

    async def files_read(self, path: str, line: int = 1, count: int | None = None) -> ToolResult:
        content = await self._sandbox.read(path)
        # Only a line feed ends a line, as for grep. `splitlines` would also split at a return.
        lines = io.BytesIO(content)
        most = len(content)  # no file has more lines, and `islice` refuses a huge number
        start = min(int(line) - 1, most)
        stop = None if count is None else min(start + int(count), most)
        wanted = bytearray()
        for each in itertools.islice(lines, start, stop):
            wanted += each
        text = wanted.decode(errors="replace")
        return ToolResult(clip(text, MAX_TEXT))

    async def files_write(self, path: str, text: str) -> ToolResult:
        await self._sandbox.write([File(path, text.encode(errors="replace"))])
        return ToolResult(f"wrote {path}")

    async def files_edit(self, path: str, old: str, new: str, all: bool = False) -> ToolResult:
        content = await self._sandbox.read(path)
        before = old.encode(errors="replace")
        count = content.count(before)
        if count == 0 or (count > 1 and not all):
            raise OperationFailed(
                f"`old` occurs {count} times; it must occur once, or at least once with `all`"
            )
        after = new.encode(errors="replace")
        if len(content) + count * (len(after) - len(before)) > MAX_FILE:
            raise OperationFailed(
                f"the file would be larger than the limit of {MAX_FILE // 2**20} MiB"
            )
        await self._sandbox.write([File(path, content.replace(before, after))])
        return ToolResult(f"replaced {count} in {path}")

    async def files_search(self, pattern: str, path: str = ".", glob: str = "*") -> ToolResult:
        options = ["-rnIE", "--devices=skip", "--exclude-dir=.git", f"--include={glob}"]
        argv = ["grep", *options, "-e", pattern, "--", path]
        output = await self._sandbox.run(
            argv, timeout=_SEARCH_SECONDS, group="agent", limit=_HEAD_BYTES
        )
        if output.exit_code not in _GREP_FINISHED and not output.stdout:
            raise OperationFailed(clip(output.stderr.strip(), 1000) or _status_text(output))
        return ToolResult(clip(output.stdout, MAX_TEXT) or "no matches")


def _check_lengths(args: Mapping[str, Json]) -> None:
    """Raise `OperationFailed` for an argument that is too long to send in one frame."""
    for name in _LIMITED_ARGUMENTS:
        if len(args.get(name, "")) > MAX_ARGUMENT_LENGTH:
            raise OperationFailed(
                f"`{name}` is longer than the limit of {MAX_ARGUMENT_LENGTH:,} characters"
            )


class _BuiltInServer:
    """The tools of one of `terminal`, `process` and `files`, as a `ToolServer`."""

    def __init__(self, service: str, sandbox_tools: _SandboxTools) -> None:
        self._sandbox_tools = sandbox_tools
        self.tools: Sequence[Tool] = [
            Tool(name, {"name": name.partition(".")[2], **definition})
            for name, definition in _definitions().items()
            if name.startswith(f"{service}.")
        ]

    async def call(self, tool: str, args: Mapping[str, Json]) -> ToolResult:
        validator = Draft202012Validator(_definitions()[tool]["inputSchema"])
        error = best_match(validator.iter_errors(dict(args)))
        if error:
            return ToolResult(
                f"bad arguments at {error.json_path}: {clip(error.message, 300)}", is_error=True
            )
        method = getattr(self._sandbox_tools, tool.replace(".", "_"))
        try:
            _check_lengths(args)
            result: ToolResult = await method(**args)
        except OperationFailed as declined:
            return ToolResult(str(declined), is_error=True)
        return result


@cache
def built_in_schemas() -> dict[str, JsonObject]:
    """Return each tool's input schema, with the defaults that its method has."""
    schemas = {}
    for tool, definition in _definitions().items():
        if "inputSchema" in definition:
            parameters = signature(getattr(_SandboxTools, tool.replace(".", "_"))).parameters
            properties = dict(definition["inputSchema"]["properties"])
            for name, each in parameters.items():
                if each.default not in (None, each.empty):
                    properties[name] = properties[name] | {"default": each.default}
            schemas[tool] = definition["inputSchema"] | {"properties": properties}
    return schemas


def built_in_servers(names: Sequence[str], sandbox: Sandbox) -> dict[str, ToolServer]:
    """Return the named servers, which share one list of background commands."""
    sandbox_tools = _SandboxTools(sandbox)
    return {name: _BuiltInServer(name, sandbox_tools) for name in names}

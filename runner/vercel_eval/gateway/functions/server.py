"""Runs in a sandbox: imports a service's `functions`, and calls them for the runner.

It needs only the standard library of Python 3.8. A request is one line of JSON. A reply is the line
`KIND SIZE` and then that many bytes of text, so that a large result is not escaped a second time.
"""

from __future__ import annotations

import json
import linecache
import os
import signal
import sys
import types
from collections.abc import Awaitable, Iterator, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from typing import Any, BinaryIO

# The kinds of reply.
RESULT = "result"
ERROR = "error"  # the call failed, and the caller is told why
TOO_LONG = "too-long"
FAULT = "fault"  # the module has a mistake
MAX_REPLY = 16 * 2**20  # as for an MCP server

# Not the file's own name, since a `calendar.py` or an `email.py` would hide Python's module.
_MODULE = "__functions__"
_ENTRY_KEYS = ("name", "function", "description", "parameters")


class Mistake(Exception):
    """The module's tools cannot be served. The message is for its author."""


class _Tool:
    def __init__(self, definition: dict[str, Any], function: Any, *, is_checked: bool) -> None:
        self.definition = definition  # as MCP lists a tool
        self.function = function
        self.is_checked = is_checked  # whether arguments must fit the schema


def _import(request: Mapping[str, str]) -> types.ModuleType:
    """Import the `source` of a file, or the package in a `folder`."""
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    if "folder" in request:
        module.__path__ = [request["folder"]]
        module.__package__ = _MODULE
        file = os.path.join(request["folder"], "__init__.py")
        with open(file, "rb") as opened:
            source = opened.read()
    else:
        file = request["name"]
        source = request["source"].encode("latin-1")
        # The file is on no disk, and tracebacks and `inspect` find its lines here.
        lines = [line.decode(errors="replace") for line in source.splitlines(keepends=True)]
        linecache.cache[file] = (len(source), None, lines, file)
    module.__file__ = file
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def _described(name: str, function: Any) -> _Tool:
    from vercel_eval.gateway.functions.signatures import describe

    return _Tool(describe(name, function), function, is_checked=True)


def _public_functions(module: types.ModuleType) -> Iterator[_Tool]:
    for name, value in list(vars(module).items()):
        if name.startswith("_") or not callable(value) or isinstance(value, type):
            continue
        is_function = isinstance(getattr(value, "__wrapped__", value), types.FunctionType)
        if is_function and value.__module__ == _MODULE:
            yield _described(name, value)


def _listed_tools(entries: object) -> Iterator[_Tool]:
    if not isinstance(entries, (list, tuple)):
        raise Mistake(f"`TOOLS` must be a list, not {type(entries).__name__}")
    for index, entry in enumerate(entries):
        if callable(entry) and hasattr(entry, "__name__"):
            yield _described(entry.__name__, entry)
            continue
        problem = _entry_problem(entry)
        if problem:
            raise Mistake(f"`TOOLS[{index}]` {problem}")
        schema = entry.get("parameters") or {}
        definition = {"name": entry["name"], "inputSchema": {"type": "object", **schema}}
        if entry.get("description"):
            definition["description"] = entry["description"]
        yield _Tool(definition, entry["function"], is_checked=False)


def _entry_problem(entry: Any) -> str | None:
    keys = ", ".join(_ENTRY_KEYS)
    if not isinstance(entry, dict):
        return f"must be a function, or a dict with the keys {keys}"
    for key in entry:
        if key not in _ENTRY_KEYS:
            return f"has the unknown key `{key}`; choose from: {keys}"
    if not (isinstance(entry.get("name"), str) and entry["name"]):
        return "needs a `name` that is text"
    if not callable(entry.get("function")):
        return "needs a `function` that can be called"
    if not isinstance(entry.get("description") or "", str):
        return "has a `description` that is not text"
    schema = entry.get("parameters") or {}
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return "has `parameters` that are not the JSON Schema of an object"
    try:
        _as_json(schema)
    except (TypeError, ValueError) as error:
        return f"has `parameters` that are not JSON: {error}"
    return None


def _tools_of(module: types.ModuleType) -> dict[str, _Tool]:
    found = _listed_tools(module.TOOLS) if "TOOLS" in vars(module) else _public_functions(module)
    tools: dict[str, _Tool] = {}
    for tool in found:
        name = tool.definition["name"]
        if tools.setdefault(name, tool) is not tool:
            raise Mistake(f"`TOOLS` has two tools named `{name}`")
    if not tools:
        raise Mistake("it has no tools: define a public function, or list some in `TOOLS`")
    return tools


def _as_json(value: object, *, allow_nan: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=allow_nan)


def _log_exception() -> None:
    import traceback

    traceback.print_exc()


def _why_unusable(error: BaseException, request: Mapping[str, str]) -> str:
    """Explain why the import failed, from the last line of the author's that it reached."""
    import traceback

    name = request["name"]
    root = request.get("folder", name)
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    message = str(error) if isinstance(error, Mistake) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    if isinstance(error, Mistake) and len(error.args) > 1:
        message, place = error.args
        places.append(place)
    if isinstance(error, (ModuleNotFoundError, FileNotFoundError)):
        message += f". Only {name} is sent to the sandbox, and all else must be in its image"
    own = [f"{name}{file[len(root) :]}:{line}" for file, line in places if file.startswith(root)]
    return f"{own[-1] if own else name}: {message}"


class _Server:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests = requests
        self._replies = replies
        self._pid = os.getpid()
        self._is_calling = False
        self._loop: AbstractEventLoop | None = None

    def serve(self) -> None:
        request = json.loads(self._requests.readline())
        try:
            tools = _tools_of(_import(request))
        except BaseException as error:
            _log_exception()
            self._reply(FAULT, _why_unusable(error, request))
            self._requests.read()  # an exit would be reported in place of the reason
            return
        signal.signal(signal.SIGINT, self._interrupt)
        definitions = [tool.definition for tool in tools.values()]
        self._reply(RESULT, _as_json({"pid": self._pid, "tools": definitions}))
        for line in self._requests:
            name, arguments = json.loads(line)
            self._reply(*self._answer(tools[name], arguments))

    def _interrupt(self, *_: object) -> None:
        """The runner sends SIGINT to end a call that timed out, which may just have ended."""
        if self._is_calling:
            raise KeyboardInterrupt

    def _answer(self, tool: _Tool, arguments: dict[str, Any]) -> tuple[str, str]:
        if tool.is_checked:
            from vercel_eval.gateway.functions.arguments import Misfit, fitted

            try:
                arguments = fitted(arguments, tool.definition["inputSchema"])
            except Misfit as misfit:
                return ERROR, str(misfit)
        try:
            self._is_calling = True
            value = tool.function(**arguments)
            if isinstance(value, Awaitable):
                value = self._await(value)
            self._is_calling = False
        except BaseException as error:
            self._is_calling = False
            _log_exception()
            if isinstance(error, SystemExit) and not isinstance(error.code, str):
                return ERROR, f"exited with {error.code or 0}"
            return ERROR, str(error) or type(error).__name__
        try:
            # The code chooses a result's types, but an argument can make it infinite, huge or deep.
            return RESULT, value if isinstance(value, str) else _as_json(value, allow_nan=True)
        except TypeError as error:
            return FAULT, f"returned a value that is not JSON: {error}"
        except (ValueError, RecursionError) as error:
            return ERROR, f"the result cannot be written as JSON: {error}"

    def _await(self, awaitable: Awaitable[object]) -> object:
        import asyncio

        # All calls share one loop, since the module's locks and connections belong to it.
        self._loop = self._loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = asyncio.ensure_future(awaitable, loop=self._loop)
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()  # an interrupted call must not go on during the next

    def _reply(self, kind: str, text: str) -> None:
        if os.getpid() != self._pid:  # the module has forked, and this is the child
            os._exit(0)
        data = text.encode(errors="backslashreplace")  # JSON reads a lone surrogate back from that
        if len(data) > MAX_REPLY:
            kind, data = TOO_LONG, b""
        self._replies.write(f"{kind} {len(data)}\n".encode())
        self._replies.write(data)
        self._replies.flush()


def main() -> None:
    """Serve on stdin and stdout. The module and its children read nothing, and print to the log."""
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        _Server(requests, replies).serve()

"""One trial's copy of a mock."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import anyio

from vercel_eval.errors import Fault, Location, SpecError
from vercel_eval.gateway.interface import Tool, ToolResult
from vercel_eval.gateway.mocks.arguments import accepted_arguments
from vercel_eval.gateway.mocks.data import ToolError, changed
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.host.data_files import read_data
from vercel_eval.spec.model.mocks import Mock, MockTool
from vercel_eval.spec.templates.rendering import TemplateError, render
from vercel_eval.workers.offload import compute_from_loop, render_off_loop
from vercel_eval.workers.process import LimitExceeded


class MockServer:
    """A `ToolServer`. `scope` is the trial's, to which seed steps add what they save.

    `on_missing_key` gets each key that a call failed on although the caller did not give it.
    """

    def __init__(
        self,
        name: str,
        mock: Mock,
        scope: Mapping[str, Json],
        on_missing_key: Callable[[Json, Location], None] = lambda key, at: None,
    ) -> None:
        self._on_missing_key = on_missing_key
        self._name = name
        self._mock = mock
        self._scope = scope
        self._data: Json = None  # made at its first use, so that it can hold what seed has saved
        self._written = 0
        self._lock = anyio.Lock()
        self.tools = [
            Tool(f"{name}.{key}", {"description": it.description, "inputSchema": it.input_schema})
            for key, it in mock.tools.items()
        ]

    async def data(self) -> Json:
        """The data as it is now. No later call changes it, and no caller may."""
        async with self._lock:
            return await self._current_data()

    async def call(self, tool: str, args: Mapping[str, Json]) -> ToolResult:
        """Raises `Fault` for a mistake in the spec."""
        definition = self._mock.tools[tool.partition(".")[2]]
        async with self._lock:
            try:
                accepted = await accepted_arguments(definition.input_schema, args)
            except ToolError as error:
                return ToolResult(str(error), is_error=True)
            return await self._answer(tool, definition, accepted)

    async def _answer(self, name: str, tool: MockTool, args: JsonObject) -> ToolResult:
        from vercel_eval.gateway.mocks import rules  # Jinja is slow to import

        data = await self._current_data()
        values = {key: self._scope[key] for key in tool.names_used if key in self._scope}
        needed = data if "data" in tool.names_used or tool.edits_data else None
        try:
            answer = await compute_from_loop(
                partial(rules.answer, tool, args, needed, values, self._written)
            )
        except LimitExceeded as error:
            answer = rules.TooCostly(str(error))
        if isinstance(answer, rules.Broken):
            raise Fault(f"`{name}` is broken: {answer.message}", at=answer.at)
        if isinstance(answer, rules.TooCostly):
            if "args" not in tool.names_used and not self._written:  # no caller had a part in it
                raise Fault(f"`{name}` is too costly: {answer.message}", at=tool.at)
            return ToolResult(f"the call is too costly: {answer.message}", is_error=True)
        if answer.missing:
            self._on_missing_key(*answer.missing)
        self._data = reduce(changed, answer.changes, data)
        self._written += answer.written
        return ToolResult(answer.text, answer.is_error)

    async def _current_data(self) -> Json:
        if self._data is None:
            try:
                self._data = await self._first_data()
            except (TemplateError, SpecError) as error:
                message = f"the data of mock `{self._name}` cannot be made: {error}"
                raise Fault(message, at=self._mock.at) from None
        return self._data

    async def _first_data(self) -> Json:
        mock = self._mock
        if mock.source:
            return read_data(mock.source)
        if not mock.has_templates:
            return mock.data
        data = await render_off_loop(render, mock.data, self._scope)
        if not isinstance(data, dict | list):
            raise TemplateError("its expression gives neither a mapping nor a list")
        return data

"""Which calls a trigger fits, and whether it can fit any. Matching is as in `calls.excludes`."""

from collections.abc import Mapping, Sequence

from vercel_eval.checks.matching.arguments import Where, satisfies
from vercel_eval.checks.matching.call_patterns import CallPattern
from vercel_eval.checks.matching.known_tools import ToolArguments
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.model import Trigger
from vercel_eval.spec.model.mocks import Mock
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.tool_patterns import matches_tool
from vercel_eval.text import suggest


def which_hold(conditions: Sequence[Where], call: Call, schema: JsonObject) -> list[bool]:
    """Whether `call` satisfies each of the rendered conditions. Use it through `compute`."""
    args = ToolArguments(KnownTools(schemas={call.tool: schema})).with_defaults(call).args
    return [satisfies(where, args, loosely=True) for where in conditions]


def why_it_never_fires(tool: str, where: Where, offered: Mapping[str, JsonObject]) -> str | None:
    """Why no call of the `offered` tools, given by their input schemas, fits a trigger."""
    named = {name: schema for name, schema in offered.items() if matches_tool(tool, name)}
    if not named:
        return f"the agent has no tool `{tool}`; {suggest(tool, offered)}"
    if not where:
        return None
    pattern = CallPattern(tool=tool, args={}, where=where)
    return ToolArguments(KnownTools(schemas=named)).why_no_call_fits(pattern, loosely=True)


def why_it_never_fires_as_written(
    trigger: Trigger, offered: Sequence[str], mocks: Mapping[str, Mock]
) -> str | None:
    """For `validate`, where `offered` are tools of `mocks` and built-in ones."""
    from vercel_eval.gateway.builtin.tools import built_in_schemas  # slow to import

    schemas = built_in_schemas() | {
        f"{service}.{name}": tool.input_schema
        for service, mock in mocks.items()
        for name, tool in mock.tools.items()
    }
    # Only the argument's name is certain where a matcher has a template.
    where = {name: Matchers() if _has_template(it) else it for name, it in trigger.where.items()}
    return why_it_never_fires(trigger.call, where, {name: schemas[name] for name in offered})


def _has_template(matchers: Matchers) -> bool:
    return any(isinstance(part, str) and is_template(part) for part in walk(matchers))

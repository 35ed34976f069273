"""An agent's `command`: a program that runs in the agent's sandbox."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import MODEL_IS_CALLED, Assessment, Edit, narrowed, widened
from vercel_eval.spec.keys.key import FilledAs, Part, SpecObject, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    BOOLEAN,
    COMMAND,
    ENV,
    IDENTIFIER,
    TEXT,
    TEXT_OR_EMPTY,
    Command,
    list_of,
    mapping_of,
    named,
    object_of,
    one_of,
)
from vercel_eval.spec.model.models import MODEL, Model, assess_model_edit
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOL_NAMES

_USES_PROVIDER_TOOLS = widened("the agent may reach the internet through the provider's tools")


def _read_regex(place: SpecValue, declared: Declarations) -> str:
    try:
        re.compile(place.value)
    except (re.error, OverflowError, RecursionError) as error:
        place.error(f"this is not a regular expression: {error}")
    return str(place.value)


@dataclass(frozen=True, kw_only=True)
class ToolRule(SpecObject):
    """Says that a program's own tool does what a built-in one does."""

    name: str = spec_key(TEXT, "The program's name for the tool, with * for any text.")
    built_in: str = spec_key(
        one_of(*BUILT_IN_TOOL_NAMES), "The built-in tool, such as terminal.run.", name="as"
    )
    args: Mapping[str, str] = spec_key(
        mapping_of(TEXT_OR_EMPTY),
        "The program's name for each argument of the built-in tool.",
        default={},
        always_stored=True,
    )
    matches: Mapping[str, str] = spec_key(
        mapping_of(TEXT_OR_EMPTY.read_by(_read_regex)),
        "By argument, a regular expression that it must match. Named groups become arguments.",
        default={},
        always_stored=True,
    )
    failed: str | None = spec_key(
        TEXT.read_by(_read_regex),
        "A regular expression that the result of a failed call matches.",
        default=None,
        always_stored=True,
    )


def _assess_provider_tools_edit(edit: Edit) -> Assessment:
    return _USES_PROVIDER_TOOLS if edit.new else narrowed("no tool runs at the provider")


@dataclass(frozen=True, kw_only=True)
class Program(Part):
    run: Command = spec_key(COMMAND, "A shell script, or a list of words, each rendered.")
    env: Mapping[str, str] = spec_key(
        ENV, "Variables for the program. Values are rendered.", default={}
    )
    model: Model | None = spec_key(
        MODEL,
        "The model that the program reaches at $MODEL_URL, through the runner, which keeps the "
        "key.",
        default=None,
        filled=FilledAs.VALUE,
        on_edit=assess_model_edit,
    )
    speaks: tuple[str, ...] = spec_key(
        list_of(one_of("chat", "responses", "messages", "gemini"), minItems=1),
        "The protocols that the program speaks, the preferred one first. A provider with none of "
        "them is refused.",
        default=(),
    )
    any_model: bool = spec_key(
        BOOLEAN,
        "A request for another model is sent to the agent's model, and not refused.",
        default=False,
    )
    provider_tools: bool = spec_key(
        BOOLEAN,
        "The program may use tools that run at the provider, such as web search.",
        default=False,
        on_edit=_assess_provider_tools_edit,
    )
    # This key is not stored, so that adding it leaves a preset's earlier results comparable.
    skills_env: str | None = spec_key(
        IDENTIFIER,
        "The variable in which the program expects the folder of its skills. Without it, the "
        "agent cannot have `skills`.",
        default=None,
        is_stored=False,
    )
    tools: tuple[ToolRule, ...] = spec_key(
        list_of(
            object_of(
                ToolRule, description="A tool of the program that does what a built-in one does."
            )
        ),
        "How the program's own tools appear to `calls` checks. Every rule that fits a call counts.",
        default=(),
    )


PROGRAM = named(
    "program",
    object_of(Program),
    "A program in the agent's sandbox. It gets $PROMPT_FILE, $SYSTEM_FILE, $MCP_URL and "
    "$MCP_CONFIG, and its stdout is the response.",
)


def assess_program_edit(edit: Edit) -> Assessment | None:
    """The rule for a key that holds a program, where the program is added or removed."""
    if edit.new and edit.new.provider_tools:
        return _USES_PROVIDER_TOOLS
    return MODEL_IS_CALLED if edit.new and edit.new.model else None

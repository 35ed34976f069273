"""Reads an agent's `command`."""

import re

from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Program, ToolRule
from vercel_eval.spec.read_model import read_model


def read_program(place: SpecValue, declared: Declarations) -> Program | None:
    if not place.value:
        return None
    declared.names.command(place["run"])
    declared.names.rendered(place["env"])
    return Program(
        at=place.at,
        run=place["run"].command(),
        env=place["env"].env(),
        model=read_model(place["model"], declared) if "model" in place else None,
        speaks=place["speaks"].texts(),
        provider_tools=place["provider_tools"].get(False),
        tools=tuple(_tool_rule(each) for each in place["tools"]),
    )


def _tool_rule(place: SpecValue) -> ToolRule:
    return ToolRule(
        name=place["name"].get(""),
        built_in=place["as"].get(""),
        args=place["args"].get({}),
        matches={name: _regex(each) for name, each in place["matches"].items()},
        failed=_regex(place["failed"]) if "failed" in place else None,
    )


def _regex(place: SpecValue) -> str:
    try:
        re.compile(place.value)
    except (re.error, OverflowError, RecursionError) as error:
        place.error(f"this is not a regular expression: {error}")
    return str(place.value)

"""Reads `scoring.checks` and `verify`."""

from collections.abc import Callable, Collection
from typing import Any

from vercel_eval.spec.field import Field
from vercel_eval.spec.model import MATCHERS, Check
from vercel_eval.spec.read_agent import read_custom, read_model, read_prose, tool_pattern
from vercel_eval.spec.read_steps import STEP_TIMEOUT, Setting
from vercel_eval.spec.templates import is_template

JUDGE_TIMEOUT = 300.0


def _matchers(place: Field, setting: Setting) -> dict[str, Any]:
    found = {key: place[key].value for key in MATCHERS if key in place}
    for key in found:
        setting.names.rendered(place[key])
    for key in ("contains", "not_contains"):
        if key in found:
            items = found[key] if isinstance(found[key], list) else [found[key]]
            if not items or "" in items or {} in items:
                place[key].error(f"an empty `{key}` tests nothing")
            if not (isinstance(found[key], str) and is_template(found[key])):  # which may give a list itself
                found[key] = items
    for key in ("min", "max"):
        if isinstance(found.get(key), str) and not is_template(found[key]):
            place[key].error(f"`{key}` must be a number, or a template that gives one")
    if "matches" in found and not is_template(found["matches"]):
        import regex

        try:
            regex.compile(found["matches"])
        except (regex.error, RecursionError, OverflowError) as error:
            place["matches"].error(f"invalid regular expression: {error}")
    if "schema" in found and not is_template(str(found["schema"])):
        from jsonschema import Draft202012Validator, SchemaError, validators

        try:
            validators.validator_for(found["schema"], Draft202012Validator).check_schema(found["schema"])
        except (SchemaError, TypeError, AttributeError) as error:
            place["schema"].error(f"invalid JSON Schema: {getattr(error, 'message', error)}")
    if place["unordered"].value:
        found["unordered"] = True
        if not any(key in place for key in ("equals", "unchanged", "changed_only")):
            place["unordered"].error("`unordered` goes with `equals`, `unchanged` or `changed_only`")
    return found


def _needs(place: Field, keys: Collection[str]) -> None:
    if not any(key in place for key in keys):
        place.lacks("this check tests nothing", f"add one of: {', '.join(keys)}")


def _json_path(place: Field, setting: Setting) -> None:
    import re

    import jsonpath

    setting.names.literal(place, "in a filter, write a var as _.name")
    try:
        jsonpath.compile(place.value)
    except Exception as error:  # the library lets errors of `re` and of `int` through
        place.error(f"invalid JSONPath: {getattr(error, 'message', error)}")
    for name in re.findall(r"(?<![\w.'\"])_\.(\w+)", place.value):
        place.findings.used.add(name)
        place.refers("var", {*setting.names.vars, *setting.names.saved}, name)


def _response(place: Field, setting: Setting, states: Collection[str]) -> dict[str, Any]:
    _needs(place, MATCHERS)
    return {"turn": place["turn"].get("last"), **_matchers(place, setting)}


def _state(place: Field, setting: Setting, states: Collection[str]) -> dict[str, Any]:
    _needs(place, (*MATCHERS, "unchanged", "changed_only"))
    place["of"].refers("state", states)
    for path in (place["path"], *place["changed_only"]):
        if path.value is not None:
            _json_path(path, setting)
    extras = {key: place[key].value for key in ("unchanged", "changed_only") if key in place}
    return {"of": place["of"].value, "path": place["path"].get("$"), **extras, **_matchers(place, setting)}


def _calls(place: Field, setting: Setting, states: Collection[str]) -> dict[str, Any]:
    _needs(place, ("includes", "excludes", "at_most"))

    def wanted(entry: Field) -> dict[str, Any]:
        tool = entry if isinstance(entry.value, str) else entry["tool"]
        setting.names.rendered(entry["args"])
        return {"tool": tool_pattern(tool, setting, tool.get("*")), "args": entry["args"].get({})}

    return {
        "includes": [wanted(entry) for entry in place["includes"]],
        "excludes": [wanted(entry) for entry in place["excludes"]],
        "ordered": place["ordered"].get(False),
        "at_most": place["at_most"].value,
    }


def _command(place: Field, setting: Setting, states: Collection[str]) -> dict[str, Any]:
    setting.names.command(place["run"])
    setting.names.rendered(place["env"])
    sandbox = setting.sandbox(place)
    for name, paths in place["take"].items():
        setting.names.literal(paths)
        if paths.refers("sandbox", setting.sandboxes, name) and name == sandbox:
            paths.error("`take` copies from another sandbox than the one that the check runs in")
    matchers = _matchers(place, setting)
    if matchers and "score" in place:
        place["score"].error("`score` cannot be combined with matchers", "make them two checks")
    return {
        "run": place["run"].command(),
        "sandbox": sandbox,
        "env": place["env"].env(),
        "timeout": place["timeout"].seconds() or STEP_TIMEOUT,
        "files": {name: each.source() for name, each in place["files"].items()},
        "take": {name: paths.texts() for name, paths in place["take"].items()},
        "score": place["score"].value,
        **matchers,
    }


def _judge(place: Field, setting: Setting, states: Collection[str]) -> dict[str, Any]:
    return {
        "rubric": read_prose(place["rubric"], setting),
        "model": read_model(place["model"]),
        "sees": place["sees"].get("response"),
        "timeout": place["timeout"].seconds() or JUDGE_TIMEOUT,
    }


_READERS: dict[str, Callable[[Field, Setting, Collection[str]], dict[str, Any]]] = {
    "response": _response,
    "state": _state,
    "calls": _calls,
    "command": _command,
    "judge": _judge,
    "custom": lambda place, setting, states: read_custom(place),
}


def read_checks(place: Field, setting: Setting, states: Collection[str], *, weighted: bool) -> tuple[Check, ...]:
    checks = []
    for each in place:
        kind = each.kind("a check", _READERS)
        if not weighted and "weight" in each:
            each["weight"].error("a `verify` check carries no weight", "remove it, or move the check to `scoring`")
        checks.append(
            Check(
                at=each.at,
                name=each["name"].get(""),
                weight=float(each["weight"].get(1)) if weighted else 0.0,
                kind=kind,
                options=_READERS[kind](each[kind], setting, states) if kind else {},
            )
        )
    if weighted and checks and not any(check.weight for check in checks):
        place.error("every weight is 0, so there is no score")
    return tuple(checks)

"""The matchers. Each gives its objection, or None. Where one cannot apply, it objects: it never passes by default."""

from collections.abc import Mapping
from typing import Any

from vercel_eval.checks.comparison import difference, is_subset, too_long
from vercel_eval.errors import Fault
from vercel_eval.spec.document import scalar
from vercel_eval.spec.model import MATCHERS
from vercel_eval.spec.templates import render
from vercel_eval.text import as_text, brief, is_number, parse_json

REGEX_TIMEOUT = 5.0


def expectations(options: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """The rendered matchers among a check's options."""
    wanted = {name: render(options[name], scope) for name in (*MATCHERS, "unordered") if name in options}
    for name in ("contains", "not_contains"):
        if name in wanted and not isinstance(wanted[name], list):
            wanted[name] = [wanted[name]]
    return wanted


def objection(wanted: Mapping[str, Any], found: Any) -> str | None:
    if isinstance(found, str):
        found = found.strip()
        if wanted.keys() - {"contains"} and (cut := too_long(found)):
            return cut
    for name, expected in wanted.items():
        match name:
            case "equals":
                result = _equals(expected, found, wanted.get("unordered", False))
            case "contains" | "not_contains":
                result = _contains(expected, found, present=name == "contains")
            case "matches":
                result = _matches(as_text(expected), as_text(found))
            case "schema":
                result = _schema(expected, found)
            case "min" | "max":
                result = _bound(name, expected, found)
            case _:
                result = None
        if result:
            return result
    return None


def _number(value: Any) -> Any:
    return scalar(value.strip()) if isinstance(value, str) and is_number(scalar(value.strip())) else value


def _parsed(value: Any) -> Any:
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _equals(expected: Any, found: Any, unordered: bool) -> str | None:
    if isinstance(expected, str):
        expected = expected.strip()
    else:
        found = _number(found) if is_number(expected) else _parsed(found)
    first = difference(expected, found, unordered=unordered)
    if first is None or first.startswith("at $:"):
        return first and first.removeprefix("at $: ")
    if isinstance(expected, str):
        return first.replace("at $, ", "they differ at ", 1)
    return f"expected {brief(expected)}, found {brief(found)}; first difference: {first}"


def _holds(found: Any, item: Any) -> bool:
    if isinstance(found, str):
        return (
            _holds(parsed, item)
            if isinstance(item, dict) and (parsed := _parsed(found)) != found
            else as_text(item) in found
        )
    if isinstance(found, list):
        return any(is_subset(item, each) for each in found)
    return item in found if isinstance(item, str) and isinstance(found, dict) else is_subset(item, found)


def _contains(items: list[Any], found: Any, *, present: bool) -> str | None:
    if not isinstance(found, str | list | dict):
        return f"expected text, a list or a mapping, found {brief(found)}"
    if not items or "" in items:
        raise Fault("the expected value is empty, so the check tests nothing")
    if wrong := [item for item in items if _holds(found, item) != present]:
        return (
            f"expected {'' if present else 'not '}to contain {', '.join(map(brief, wrong[:5]))}, found {brief(found)}"
        )
    return None


def _matches(pattern: str, text: str) -> str | None:
    import regex  # unlike `re` it has a time limit, and the text is the agent's

    try:
        if regex.search(pattern, text, timeout=REGEX_TIMEOUT):
            return None
    except regex.error as error:
        raise Fault(f"invalid regular expression {brief(pattern)}: {error}") from None
    except TimeoutError:
        return f"no match for /{pattern}/ within {REGEX_TIMEOUT:g}s"
    return f"expected a match for /{pattern}/, found {brief(text)}"


def _schema(schema: Any, found: Any) -> str | None:
    from jsonschema import Draft202012Validator, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # An empty registry, so that a $ref is never fetched.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    error = best_match(validator.iter_errors(found if schema.get("type") == "string" else _parsed(found)))
    if error is None:
        return None
    expected = f"{error.validator} {brief(error.validator_value)}"
    return f"at {error.json_path}: expected {expected}, found {brief(error.instance)}"


def _bound(name: str, limit: Any, found: Any) -> str | None:
    limit, number = _number(limit), _number(found)
    if not is_number(limit):
        raise Fault(f"`{name}` must be a number, not {brief(limit)}")
    if is_number(number) and (number >= limit if name == "min" else number <= limit):
        return None
    return f"expected a number of at {'least' if name == 'min' else 'most'} {limit}, found {brief(found)}"

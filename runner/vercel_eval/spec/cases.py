"""The values that a spec's vars take."""

from collections.abc import Mapping
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.spec.document import scalar
from vercel_eval.text import brief, parse_json, suggest


def convert(text: str, default: Any) -> Any:
    """`text` as the type of `default`. Raises ValueError."""
    if default is None or isinstance(default, str):
        return text
    if isinstance(default, bool):
        value, wanted = scalar(text.strip().lower()), "true or false"
        good = isinstance(value, bool)
    elif isinstance(default, int | float):
        value, wanted = scalar(text.strip()), "a number, such as 1234.5"
        good = isinstance(value, int | float) and not isinstance(value, bool)
    else:
        wanted = "a list in JSON" if isinstance(default, list) else "a mapping in JSON"
        try:
            value = parse_json(text)
        except ValueError:
            value = None
        good = isinstance(value, type(default))
    if not good:
        raise ValueError(f"{brief(text, 60)} is not {wanted}, as its default in `vars` is")
    return value


def overridden(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The `--var` values, converted."""
    values = {}
    for name, value in overrides.items():
        if name not in defaults:
            raise Refusal(f"--var {name}: there is no such var; {suggest(name, defaults)}")
        try:
            values[name] = convert(value, defaults[name]) if isinstance(value, str) else value
        except ValueError as error:
            raise Refusal(f"--var {name}: {error}") from None
    return values

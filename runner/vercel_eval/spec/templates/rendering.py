"""Rendering of `{{ … }}`. Jinja is imported only for text that holds a template."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vercel_eval.json_types import Json
from vercel_eval.text import as_text


class TemplateError(Exception):
    """A template cannot be rendered with the values that it was given."""


class ConditionHooks(NamedTuple):
    """Functions through which a `when` checks the values that its expression tests and compares."""

    truth_value: Callable[[Any], Any]  # applied to each operand of `not`, `and`, `or` and `if`
    # Takes the place of `==`, `!=`, `in` and `not in`, and gets Jinja's name for the operator.
    comparison: Callable[[Any, Any, str], bool]


def require_not_null(value: Json) -> Json:
    """Raises `TemplateError` for null, which would otherwise render as the word "null"."""
    if value is None:
        raise TemplateError("a value is null: mend it, or say what stands for it with `| default`")
    return value


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def escape_template(text: str) -> str:
    """Return a template that renders as `text`."""
    if not is_template(text):
        return text
    if "\r" in text:  # Jinja would turn it into a line feed
        return re.sub(r"[{\r]", lambda found: f"{{{{ {found[0]!r} }}}}", text)
    if "endraw" in text:
        return re.sub(r"\{[{%]", r"{{ '\g<0>' }}", text)
    return "{% raw %}" + text + "{% endraw %}"


def escape_templates_in(value: Json) -> Json:
    """`value` with `escape_template` applied to every string in it."""
    if isinstance(value, Mapping):
        return {key: escape_templates_in(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [escape_templates_in(each) for each in value]
    return escape_template(value) if isinstance(value, str) else value


def evaluate(text: str, scope: Mapping[str, Json], hooks: ConditionHooks | None = None) -> Json:
    """Render one template, in a limited process if it could be costly. Raises `TemplateError`."""
    from vercel_eval.spec.templates import jinja

    try:
        if not jinja.needs_limited_process(text):
            return jinja.evaluate(text, scope, hooks)
        from vercel_eval.spec.templates.limited_process import evaluate_within_limits

        used = {name: scope[name] for name in jinja.references(text).names if name in scope}
        return evaluate_within_limits(text, used, hooks)
    except Exception as error:  # a template can raise whatever Python can
        raise TemplateError(f"cannot render {text[:100]!r}: {error}") from None


def render(value: Json, scope: Mapping[str, Json]) -> Json:
    """Render every string within `value`, once.

    A string that is one expression alone keeps the expression's type.
    """
    if isinstance(value, str) and is_template(value):
        return evaluate(value, scope)
    if isinstance(value, Mapping):
        return {key: render(each, scope) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [render(each, scope) for each in value]
    return value


def render_text(value: str, scope: Mapping[str, Json]) -> str:
    """Render `value` as text. Raises `TemplateError`, also if the result is null."""
    result = render(value, scope)
    try:
        return as_text(require_not_null(result))
    except TemplateError as error:
        raise TemplateError(f"cannot render {value[:100]!r}: {error}") from None


def render_env(env: Mapping[str, str], scope: Mapping[str, Json]) -> dict[str, str]:
    return {name: render_text(value, scope) for name, value in env.items()}


def render_command(command: str | tuple[str, ...], scope: Mapping[str, Json]) -> list[str]:
    """Return a command's arguments. A list is rendered word by word, and a script never is."""
    if isinstance(command, str):
        return ["sh", "-c", command]
    return [render_text(word, scope) for word in command]

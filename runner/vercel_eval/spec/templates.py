"""Rendering of `{{ … }}`. Jinja is imported only for text that holds a template."""

import re
from collections.abc import Mapping

from vercel_eval.json_types import Json
from vercel_eval.text import as_text


class TemplateError(Exception):
    """A template cannot be rendered with the values that it was given."""


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def literal(text: str) -> str:
    """Return a template that renders as `text`."""
    if not is_template(text):
        return text
    if "endraw" in text:
        return re.sub(r"\{[{%]", r"{{ '\g<0>' }}", text)
    return "{% raw %}" + text + "{% endraw %}"


def literally(value: Json) -> Json:
    """`value` with each text as a `literal`."""
    if isinstance(value, Mapping):
        return {key: literally(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [literally(each) for each in value]
    return literal(value) if isinstance(value, str) else value


def render(value: Json, scope: Mapping[str, Json]) -> Json:
    """Render every string within `value`, once.

    A string that is one expression alone keeps the expression's type.
    """
    if isinstance(value, str) and is_template(value):
        from vercel_eval.spec.jinja import evaluate

        try:
            return evaluate(value, scope)
        except Exception as error:  # a template can raise whatever Python can
            raise TemplateError(f"cannot render {value[:100]!r}: {error}") from None
    if isinstance(value, Mapping):
        return {key: render(each, scope) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [render(each, scope) for each in value]
    return value


def render_text(value: str, scope: Mapping[str, Json]) -> str:
    return as_text(render(value, scope))


def render_env(env: Mapping[str, str], scope: Mapping[str, Json]) -> dict[str, str]:
    return {name: render_text(value, scope) for name, value in env.items()}


def render_command(command: str | tuple[str, ...], scope: Mapping[str, Json]) -> list[str]:
    """Return a command's arguments. A list is rendered word by word, and a script never is."""
    if isinstance(command, str):
        return ["sh", "-c", command]
    return [render_text(word, scope) for word in command]

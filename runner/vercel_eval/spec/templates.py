"""Rendering of `{{ … }}`. Jinja is imported only for text that holds a template."""

from collections.abc import Mapping
from typing import Any

from vercel_eval.text import as_text


class TemplateError(Exception):
    pass


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def render(value: Any, scope: Mapping[str, Any]) -> Any:
    """Render every string within `value`, once. A string that is one expression alone keeps the expression's type."""
    if isinstance(value, str) and is_template(value):
        from vercel_eval.spec.jinja import evaluate

        try:
            return evaluate(value, scope)
        except Exception as error:  # a template can raise whatever Python can
            raise TemplateError(f"cannot render {value[:100]!r}: {error}") from None
    if isinstance(value, Mapping):
        return {key: render(each, scope) for key, each in value.items()}
    return [render(each, scope) for each in value] if isinstance(value, list | tuple) else value


def render_text(value: str, scope: Mapping[str, Any]) -> str:
    return as_text(render(value, scope))


def render_env(env: Mapping[str, str], scope: Mapping[str, Any]) -> dict[str, str]:
    return {name: render_text(value, scope) for name, value in env.items()}


def render_command(command: str | tuple[str, ...], scope: Mapping[str, Any]) -> list[str]:
    if isinstance(command, str):
        return ["sh", "-c", command]
    return [render_text(word, scope) for word in command]

"""The sandboxed Jinja environment behind `templates`."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Undefined, meta, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from vercel_eval.text import as_text

MAX_REPEAT = 10_000_000
_LOOPS = "loops so far"  # no template can spell this name


def _data(value: Any) -> Any:
    """What an expression gave, as plain data."""
    if isinstance(value, Undefined):
        return str(value)  # raises, unless it is the empty result of `x if false`
    if isinstance(value, str):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {as_text(key): _data(each) for key, each in value.items()}
    if isinstance(value, Iterable):
        return [_data(each) for each in value]
    raise TypeError(f"it gives a {type(value).__name__}, not data")


@pass_context
def _counted(context: Context, items: Iterable[Any]) -> list[Any]:
    """Every loop goes through this, because no timeout can interrupt a template."""
    rounds = context[_LOOPS]
    rounds[0] += len(items := list(items))
    if rounds[0] > MAX_REPEAT:
        raise SecurityError(f"its loops are past the limit of {MAX_REPEAT:,} rounds")
    return items


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # In `order.items` an author means the key, not the method of dict.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for sequence, count in ((left, right), (right, left)):
            if (
                isinstance(sequence, str | list | tuple)
                and isinstance(count, int)
                and len(sequence) * count > MAX_REPEAT
            ):
                raise SecurityError(f"the result is past the limit of {MAX_REPEAT:,} elements")
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > 10_000:
            raise SecurityError("the result is past the limit of 10,000 bits")
        return super().call_binop(context, operator, left, right)


_ENVIRONMENT = _Environment(
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    optimized=False,
    finalize=lambda value: as_text(_data(value)),
    # `{#` is common in shell scripts and Markdown, and a comment would silently drop the text after it.
    comment_start_string="\0#",
)
_ENVIRONMENT.filters[_LOOPS] = _counted


@lru_cache(maxsize=4096)
def _compiled(text: str) -> Callable[[Mapping[str, Any]], Any]:
    tree = _ENVIRONMENT.parse(text)
    body = tree.body
    alone = len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1
    if alone and text.startswith("{{") and text.endswith("}}"):
        source = text[2:-2].removeprefix("-").removesuffix("-")
        expression = _ENVIRONMENT.compile_expression(source, undefined_to_none=False)
        return lambda scope: _data(expression(scope))
    for loop in list(tree.find_all(nodes.For)):
        loop.iter = nodes.Filter(loop.iter, _LOOPS, [], [], None, None, lineno=loop.lineno)
    tree.set_environment(_ENVIRONMENT)
    template = _ENVIRONMENT.from_string(tree)
    return lambda scope: template.render({**scope, _LOOPS: [0]})


def evaluate(text: str, scope: Mapping[str, Any]) -> Any:
    return _compiled(text)(scope)


@lru_cache(maxsize=4096)
def references(text: str) -> tuple[frozenset[str], frozenset[tuple[str, str]]]:
    """The names that a template uses, and each `name.field` among them. Raises on bad syntax."""
    tree = _ENVIRONMENT.parse(text)
    fields = {(each.node.name, each.attr) for each in tree.find_all(nodes.Getattr) if isinstance(each.node, nodes.Name)}
    return frozenset(meta.find_undeclared_variables(tree)), frozenset(fields)

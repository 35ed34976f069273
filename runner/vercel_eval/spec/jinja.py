"""The sandboxed Jinja environment behind `templates`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast

from jinja2 import StrictUndefined, Undefined, meta, nodes, pass_context
from jinja2.environment import TemplateExpression
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from vercel_eval.json_types import Json
from vercel_eval.text import as_text, is_number

MAX_REPEAT = 10_000_000
MAX_SIMPLE_LENGTH = 200
MAX_SIMPLE_FILTERS = 3
SIMPLE_FILTERS = ("default", "length", "first", "last", "lower", "upper", "trim", "int", "float")
_INSERTING_FILTERS = ("replace", "join")  # simple if what they insert is written out
_NEVER_SIMPLE: tuple[type[nodes.Node], ...] = (nodes.Call, nodes.Mod, nodes.Pow)
_MAX_FACTOR = 10_000
_MAX_POWER_BITS = 10_000
_LOOPS = "loops so far"  # names a filter and a variable that no template can spell
_TESTED = "is tested"  # nor these two filters
_COMPARED = "is compared"


class References(NamedTuple):
    names: frozenset[str]
    fields: frozenset[tuple[str, str]]  # each `name.field`


@dataclass
class _LoopCount:
    rounds: int = 0


def _data(value: Any) -> Json:
    """Return the result of an expression as plain data."""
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
    """Count a loop's rounds. Every loop is limited, because no timeout can interrupt a template."""
    items = list(items)
    count: _LoopCount = context[_LOOPS]
    count.rounds += len(items)
    if count.rounds > MAX_REPEAT:
        raise SecurityError(f"its loops are past the limit of {MAX_REPEAT:,} rounds")
    return items


def _check_repeat(sequence: object, count: object) -> None:
    if not (isinstance(sequence, str | list | tuple) and isinstance(count, int)):
        return
    if len(sequence) * count > MAX_REPEAT:
        raise SecurityError(f"the result is past the limit of {MAX_REPEAT:,} elements")


def _check_power(base: object, exponent: object) -> None:
    if not (isinstance(base, int) and isinstance(exponent, int)):
        return
    if base.bit_length() * exponent > _MAX_POWER_BITS:
        raise SecurityError(f"the result is past the limit of {_MAX_POWER_BITS:,} bits")


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # In `order.items` an author means the key, not the method of dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _check_repeat(left, right)
        _check_repeat(right, left)
        if operator == "**":
            _check_power(left, right)
        return super().call_binop(context, operator, left, right)


_ENVIRONMENT = _Environment(
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    optimized=False,
    finalize=lambda value: as_text(_data(value)),
    # Comments are turned off: `{#` is common in shell scripts and Markdown, and a comment would
    # silently drop the text after it.
    comment_start_string="\0#",
)
_ENVIRONMENT.filters[_LOOPS] = _counted


@lru_cache(maxsize=4096)
def is_one_expression(text: str) -> bool:
    """Raises on bad syntax."""
    if not (text.startswith("{{") and text.endswith("}}")):
        return False
    body = _ENVIRONMENT.parse(text).body
    return len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1


@lru_cache(maxsize=4096)
def is_simple(text: str) -> bool:
    """Whether a template takes little time and memory, even if a stranger wrote it."""
    tree = _ENVIRONMENT.parse(text)
    if len(text) > MAX_SIMPLE_LENGTH or any(map(tree.find, _NEVER_SIMPLE)):
        return False
    if not all(isinstance(each, nodes.Output) for each in tree.body):
        return False
    for product in tree.find_all(nodes.Mul):
        if not any(map(_is_small_number, (product.left, product.right))):
            return False
    filters = list(tree.find_all(nodes.Filter))
    return len(filters) <= MAX_SIMPLE_FILTERS and all(map(_is_simple_filter, filters))


def _is_small_number(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Const) and is_number(node.value) and node.value <= _MAX_FACTOR


def _is_simple_filter(node: nodes.Filter) -> bool:
    if node.name not in _INSERTING_FILTERS:
        return node.name in SIMPLE_FILTERS
    if node.kwargs or node.dyn_args or node.dyn_kwargs:
        return False
    return all(isinstance(each, nodes.Const) for each in node.args)


@lru_cache(maxsize=4096)
def _compiled(text: str) -> Callable[[Mapping[str, Json]], Json]:
    if is_one_expression(text):
        source = text[2:-2].removeprefix("-").removesuffix("-")
        expression = _ENVIRONMENT.compile_expression(source, undefined_to_none=False)
        return lambda scope: _data(expression(scope))
    tree = _ENVIRONMENT.parse(text)
    # Turn each `for x in items` into `for x in items | _counted`.
    for loop in list(tree.find_all(nodes.For)):
        loop.iter = nodes.Filter(loop.iter, _LOOPS, [], [], None, None, lineno=loop.lineno)
    tree.set_environment(_ENVIRONMENT)
    template = _ENVIRONMENT.from_string(tree)
    return lambda scope: template.render({**scope, _LOOPS: _LoopCount()})


def evaluate(text: str, scope: Mapping[str, Json]) -> Json:
    """Render a template. One that is a single expression gives data, and any other gives text."""
    return _compiled(text)(scope)


@lru_cache(maxsize=4096)
def watched(
    text: str, tested: Callable[[Any], Any], compared: Callable[[Any, Any, str], bool]
) -> Callable[[Mapping[str, Json]], Json]:
    """Compile one expression, in which two functions see what is tested and what is compared.

    `tested` stands between a value and `not`, `and`, `or` or `if`. `compared` takes the place of
    `==`, `!=`, `in` and `not in`, and gets both sides and Jinja's name for the operator.
    """
    expression = next(_ENVIRONMENT.parse(text).find_all(nodes.Output)).nodes[0]
    result = nodes.Assign(nodes.Name("result", "store"), _Watcher().visit(expression), lineno=1)
    environment = _ENVIRONMENT.overlay()
    environment.filters = {**_ENVIRONMENT.filters, _TESTED: tested, _COMPARED: compared}
    tree = nodes.Template([result], lineno=1).set_environment(environment)
    compiled = TemplateExpression(environment.from_string(cast(nodes.Template, tree)), False)
    return lambda scope: _data(compiled(scope))


class _Watcher(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Not():
                node.node = _through(_TESTED, node.node)
            case nodes.And() | nodes.Or():
                node.left = _through(_TESTED, node.left)
            case nodes.CondExpr():
                node.test = _through(_TESTED, node.test)
            case nodes.Compare(ops=[only]) if only.op in ("eq", "ne", "in", "notin"):
                return _through(_COMPARED, node.expr, only.expr, nodes.Const(only.op))
        return node


def _through(name: str, value: nodes.Expr, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, name, list(arguments), [], None, None, lineno=value.lineno)


@lru_cache(maxsize=4096)
def references(text: str) -> References:
    """Return the names and fields that a template uses. Raises on bad syntax."""
    tree = _ENVIRONMENT.parse(text)
    fields = {
        (each.node.name, each.attr)
        for each in tree.find_all(nodes.Getattr)
        if isinstance(each.node, nodes.Name)
    }
    return References(frozenset(meta.find_undeclared_variables(tree)), frozenset(fields))

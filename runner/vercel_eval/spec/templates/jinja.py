"""The sandboxed Jinja environment, which is imported on first use because Jinja loads slowly."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

from jinja2 import (
    Environment,
    StrictUndefined,
    TemplateSyntaxError,
    Undefined,
    meta,
    nodes,
    pass_context,
)
from jinja2.environment import TemplateExpression
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from vercel_eval.json_types import Json
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.spec.templates.rendering import ConditionHooks, require_not_null
from vercel_eval.text import as_text, is_number, suggest

MAX_REPEAT = 10_000_000  # loop rounds, or elements of a repetition; more would stall the runner
# Limits for `is_allowed_while_loading`. Each operator or filter may multiply a value's size.
MAX_SIMPLE_LENGTH = 200
MAX_SIMPLE_FILTERS = 3
# These filters give a result that is hardly larger than their input.
SIMPLE_FILTERS = ("default", "length", "first", "last", "lower", "upper", "trim", "int", "float")
_INSERTING_FILTERS = ("replace", "join")  # allowed while loading if they insert a constant
# A call, `%` and `**` can each give a result of any size.
_UNBOUNDED_NODES: tuple[type[nodes.Node], ...] = (nodes.Call, nodes.Mod, nodes.Pow)
_SIMPLE_TESTS = ("defined", "undefined", "none")
FILTERS_THAT_ACCEPT_NULL = ("default", "d", "tojson")
_MAX_NAMES = 20  # uses of vars in a template that is rendered in the runner's own process
_MAX_FACTOR = 10_000  # the largest constant by which a value may be multiplied while loading
_MAX_POWER_BITS = 10_000  # of the result of `**`; a huge power takes minutes to compute
# Internal filters, whose names have spaces so that no template can call them.
# `_LOOP_COUNTER` is also the variable that holds the count.
_LOOP_COUNTER = "loops so far"
_NOT_NULL = "is not null"
_NO_NULLS = "has no nulls"
_TRUTH_HOOK = "is tested"
_COMPARISON_HOOK = "is compared"
# The filters that apply another filter or a test, and the position of its name among the arguments.
_APPLYING = {
    "map": ("filter", 0),
    **dict.fromkeys(("select", "reject"), ("test", 0)),
    **dict.fromkeys(("selectattr", "rejectattr"), ("test", 1)),
}
_UNKNOWN = "not a constant"  # a variable that no template can spell


class References(NamedTuple):
    names: frozenset[str]
    fields: frozenset[tuple[str, str]]  # each `name.field`


@dataclass
class _LoopCount:
    rounds: int = 0


def _plain_data(value: Any) -> Json:
    """Return the result of an expression as plain data."""
    if isinstance(value, Undefined):
        return str(value)  # raises, unless it is the empty result of `x if false`
    if value is None or isinstance(value, int | float | NumberCell):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Mapping):
        return {as_text(key): _plain_data(each) for key, each in value.items()}
    if isinstance(value, Iterable):
        return [_plain_data(each) for each in value]
    raise TypeError(f"it gives a {type(value).__name__}, not data")


@pass_context
def _count_loop(context: Context, items: Iterable[Any]) -> list[Any]:
    """Count a loop's rounds towards `MAX_REPEAT`."""
    items = list(items)
    count: _LoopCount = context[_LOOP_COUNTER]
    count.rounds += len(items)
    if count.rounds > MAX_REPEAT:
        raise SecurityError(f"its loops are past the limit of {MAX_REPEAT:,} rounds")
    return items


def check_operation(operator: str, left: Any, right: Any, error: type[Exception]) -> None:
    """Raise `error` for a repetition or a power whose result would be huge."""
    for sequence, count in ((left, right), (right, left)):
        is_repeated = isinstance(sequence, str | list | tuple) and isinstance(count, int)
        if is_repeated and len(sequence) * count > MAX_REPEAT:
            raise error(f"the result is past the limit of {MAX_REPEAT:,} elements")
    if operator != "**" or not (isinstance(left, int) and isinstance(right, int)):
        return
    if left.bit_length() * right > _MAX_POWER_BITS:
        raise error(f"the result is past the limit of {_MAX_POWER_BITS:,} bits")


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Jinja's `default` filter, extended to replace null as well."""
    is_missing = value is None or isinstance(value, Undefined)
    return default_value if is_missing or (boolean and not value) else value


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # In `order.items` an author means the key, not the method of dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        check_operation(operator, left, right, SecurityError)
        return super().call_binop(context, operator, left, right)


SYNTAX: dict[str, Any] = {
    "keep_trailing_newline": True,
    "optimized": False,
    # Comments are turned off: `{#` is common in shell scripts and Markdown, and a comment would
    # silently drop the text after it.
    "comment_start_string": "\0#",
}
DEFAULT_FILTERS = {"default": _default, "d": _default}
_ENVIRONMENT = _Environment(
    undefined=StrictUndefined,
    finalize=lambda value: as_text(require_not_null(_plain_data(value))),
    **SYNTAX,
)
_ENVIRONMENT.filters |= {
    _LOOP_COUNTER: _count_loop,
    _NOT_NULL: require_not_null,
    _NO_NULLS: partial(map, require_not_null),
    **DEFAULT_FILTERS,
}


@lru_cache(maxsize=4096)
def is_one_expression(text: str) -> bool:
    """Whether `text` is a single `{{ … }}` and nothing else. Raises on bad syntax."""
    if not (text.startswith("{{") and text.endswith("}}")):
        return False
    body = _ENVIRONMENT.parse(text).body
    return len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1


@lru_cache(maxsize=4096)
def is_allowed_while_loading(text: str) -> bool:
    """Whether a template may be rendered in a field that is filled in while the spec loads.

    `diff` renders such fields for untrusted specs, and for every case, so they must be cheap. This
    rule decides which specs are valid; `needs_limited_process` only decides where rendering runs.
    """
    tree = _ENVIRONMENT.parse(text)
    if len(text) > MAX_SIMPLE_LENGTH or any(map(tree.find, _UNBOUNDED_NODES)):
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
def needs_limited_process(text: str) -> bool:
    """Whether rendering could take far more time or memory than the template's input.

    Any other template, such as a long prompt that only names vars, is rendered in this process.
    """
    tree = _ENVIRONMENT.parse(text)
    statements = tree.find_all(nodes.Stmt)
    if not all(isinstance(each, nodes.Output | nodes.If) for each in statements):
        return True
    if any(map(tree.find, _UNBOUNDED_NODES)) or tree.find(nodes.Mul):
        return True
    if len(list(tree.find_all(nodes.Name))) > _MAX_NAMES:
        return True
    if any(each.name not in _SIMPLE_TESTS for each in tree.find_all(nodes.Test)):
        return True
    return any(each.name not in SIMPLE_FILTERS for each in tree.find_all(nodes.Filter))


@lru_cache(maxsize=4096)
def _compiled(text: str, hooks: ConditionHooks | None) -> Callable[[Mapping[str, Json]], Json]:
    tree = _ENVIRONMENT.parse(text)
    _add_guards(tree)
    if not (hooks or is_one_expression(text)):
        template = _ENVIRONMENT.from_string(
            cast(nodes.Template, tree.set_environment(_ENVIRONMENT))
        )
        return lambda scope: template.render({**scope, _LOOP_COUNTER: _LoopCount()})
    expression = next(tree.find_all(nodes.Output)).nodes[0]
    environment = _ENVIRONMENT
    if hooks:
        expression = _HookInserter().visit(expression)
        environment = _ENVIRONMENT.overlay()
        environment.filters = {
            **_ENVIRONMENT.filters,
            _TRUTH_HOOK: hooks.truth_value,
            _COMPARISON_HOOK: hooks.comparison,
        }
    compiled = compile_expression(expression, environment)
    return lambda scope: _plain_data(compiled(scope))


def compile_expression(expression: nodes.Expr, environment: Environment) -> TemplateExpression:
    result = nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)
    whole = nodes.Template([result], lineno=1).set_environment(environment)
    return TemplateExpression(environment.from_string(cast(nodes.Template, whole)), False)


def _add_guards(tree: nodes.Template) -> None:
    """Make each loop count its rounds, and make filters and `~` refuse null."""
    for each in list(tree.find_all(nodes.Filter)):
        if each.node and each.name not in FILTERS_THAT_ACCEPT_NULL:
            each.node = filtered(_NOT_NULL, each.node)
        if each.node and each.name == "join":
            each.node = filtered(_NO_NULLS, each.node)
    for joined in list(tree.find_all(nodes.Concat)):
        joined.nodes = [filtered(_NOT_NULL, part) for part in joined.nodes]
    for loop in list(tree.find_all(nodes.For)):
        loop.iter = filtered(_LOOP_COUNTER, cast(nodes.Expr, loop.iter))


def evaluate(text: str, scope: Mapping[str, Json], hooks: ConditionHooks | None = None) -> Json:
    """Render a template. One that is a single expression gives data, and any other gives text."""
    return _compiled(text, hooks)(scope)


class _HookInserter(NodeTransformer):
    """Routes an expression's truth tests and comparisons through `ConditionHooks`."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Not():
                node.node = filtered(_TRUTH_HOOK, node.node)
            case nodes.And() | nodes.Or():
                node.left = filtered(_TRUTH_HOOK, node.left)
            case nodes.CondExpr():
                node.test = filtered(_TRUTH_HOOK, node.test)
            case nodes.Compare(ops=[only]) if only.op in ("eq", "ne", "in", "notin"):
                return filtered(_COMPARISON_HOOK, node.expr, only.expr, nodes.Const(only.op))
        return node


def filtered(name: str, value: nodes.Expr, *arguments: nodes.Expr) -> nodes.Filter:
    """The node for `value | name(arguments)`."""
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
    # Jinja finds the names by compiling, which evaluates constant expressions of any size.
    # An unknown variable in every filter, test and operation keeps them from being constant.
    unknown = nodes.Name(_UNKNOWN, "load", lineno=1)
    for call in (*tree.find_all(nodes.Filter), *tree.find_all(nodes.Test)):
        call.args.append(unknown)
    for operation in list(tree.find_all(nodes.BinExpr)):
        operation.left = nodes.List([unknown, operation.left], lineno=operation.lineno)
    tree.set_environment(_ENVIRONMENT)
    names = meta.find_undeclared_variables(tree) - {_UNKNOWN}
    return References(frozenset(names), frozenset(fields))


def keys_read(text: str, owner: str) -> set[str]:
    """The keys in each `owner.key` and `owner['key']` of a valid template. A method is no key."""
    if owner not in references(text).names:
        return set()
    tree = _ENVIRONMENT.parse(text)
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    keys = set()
    for each in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match each:
            case (
                nodes.Getattr(node=nodes.Name(name=name), attr=key)
                | nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=str() as key))
            ) if name == owner and id(each) not in methods:
                keys.add(key)
    return keys


def parse(text: str) -> nodes.Template:
    return _ENVIRONMENT.parse(text)


def unknown_filter_or_test(text: str) -> tuple[str, str] | None:
    """A message and a hint if `text` uses a filter or a test that does not exist.

    In a branch or in `select`, Jinja itself would find that out only while rendering.
    """
    try:
        calls = list(parse(text).find_all((nodes.Filter, nodes.Test)))
    except (TemplateSyntaxError, RecursionError, ValueError):  # ValueError: too long a number
        return None
    used = [("test" if isinstance(it, nodes.Test) else "filter", it.name) for it in calls]
    for call in (it for it in calls if it.name in _APPLYING):
        kind, index = _APPLYING[call.name]
        names = call.args[index : index + 1]
        used += [(kind, str(it.value)) for it in names if isinstance(it, nodes.Const)]
    for kind, name in used:
        known = _ENVIRONMENT.tests if kind == "test" else _ENVIRONMENT.filters
        if name not in known:
            return f"there is no {kind} `{name}`", suggest(name, filter(str.isidentifier, known))
    return None


def formats_with_a_value(text: str) -> bool:
    """Whether a valid template takes the format of `format` from anything but a constant."""
    tree = _ENVIRONMENT.parse(text)
    formats = [each.node for each in tree.find_all(nodes.Filter) if each.name == "format"]
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Getattr) and call.node.attr in ("format", "format_map"):
            formats.append(call.node.node)
    return not all(isinstance(each, nodes.Const) for each in formats)

"""Renders the templates of a mock's rules, whose values an agent chooses.

They differ from a spec's other templates in two ways. A lookup finds only data, and what it misses
is the tool's error. They also start on the event loop, however large the data is, and stay there
only to look up, compare, select and add up. Without a loop, none of that can multiply a value's
size or take more than one pass over it. Anything else moves the call to a worker.
"""

import json
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, cast

from jinja2 import StrictUndefined, Template, Undefined, UndefinedError, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from vercel_eval.gateway.mocks.data import Allowance, NotFound, PastLimit, ToolError, key_in
from vercel_eval.json_types import Json
from vercel_eval.spec.templates import jinja
from vercel_eval.text import MAX_JSON_DEPTH, as_text, is_number
from vercel_eval.workers.offload import check_time_slice, move_to_worker, pause_time_slice

MAX_RESULT = 16 * 2**20  # characters; far more than a model can read
# The filters, tests and methods that only look up, compare or select.
_ON_LOOP = {
    *("get", "keys", "values", "items", "first", "last", "length", "count", "default", "d"),
    *("defined", "undefined", "none", "in", "eq", "equalto", "ne", "lt", "le", "gt", "ge"),
    *("==", "!=", "<", "<=", ">", ">=", "select", "reject", "selectattr", "rejectattr", "list"),
}


class Arguments(dict[str, Json]):
    """The `args` of a template, in which a missing key is an argument that was left out."""


class _LeftOut(Undefined):
    """An optional argument that the call lacks. It is false, null as a value, and empty as text."""


class _Missing(StrictUndefined):
    """What Jinja makes of an unknown name, or of such a thing as the `first` of no items."""

    def __init__(self, hint: str | None = None, *args: Any, **kwargs: Any) -> None:
        if hint and kwargs.get("exc", UndefinedError) is UndefinedError:
            kwargs["exc"] = lambda _: NotFound()
        super().__init__(hint, *args, **kwargs)


def _require(*values: object) -> None:
    for value in values:
        if isinstance(value, Undefined):
            operator.pos(value)  # any arithmetic raises the error that the value was made with


class ValueAllowance(Allowance):
    """An allowance that also copies what only a template can give."""

    def _copy_other(self, value: object, levels: int) -> Json:
        if isinstance(value, Undefined):
            return None if isinstance(value, _LeftOut) else str(value)  # strict ones raise
        return super()._copy_other(value, levels)


def _plain(value: object) -> Json:
    return ValueAllowance(MAX_RESULT, "a value").copy(value)


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | Undefined) else as_text(_plain(value))


def _to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, indent=indent)


def _contains(container: Any, item: object) -> bool:
    _require(item)
    if not isinstance(container, dict):
        return item in container
    try:
        key_in(container, item)
    except NotFound:
        return False
    return True


def _get(mapping: dict[str, Json], key: object, default: Json = None) -> Json:
    return mapping[key_in(mapping, key)] if _contains(mapping, key) else default


def _from_the_end(items: Any, count: int) -> Any:
    is_sequence = isinstance(items, Sequence)
    return _ENVIRONMENT.getitem(items, len(items) - count if is_sequence else -count)


def _slice_bound(value: object) -> object:
    if isinstance(value, _LeftOut):
        return None
    _require(value)
    return value


def _guard(name: str) -> None:
    """`select` and its like repeat a test for each item, so even a quick one checks the time."""
    if name not in _ON_LOOP:
        move_to_worker()
    check_time_slice()


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def getitem(self, obj: Any, argument: Any) -> Any:
        _require(obj, argument)
        check_time_slice()
        try:
            return obj[key_in(obj, argument)]
        except NotFound:
            if isinstance(obj, tuple) and argument in ("grouper", "list"):  # from `groupby`
                return super().getitem(obj, argument)
        if isinstance(obj, Arguments):
            return _LeftOut(f"the argument `{argument}` is missing", exc=cast(Any, ToolError))
        return StrictUndefined("not found", exc=cast(Any, lambda _: NotFound(argument)))

    def getattr(self, obj: Any, attribute: str) -> Any:
        if obj is None or isinstance(obj, dict | Sequence | int | float | Undefined):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)  # such as `loop.index`

    def method(self, obj: Any, name: str) -> Any:
        """The method in `obj.name(…)`, which no key of the data can stand in for."""
        _require(obj)
        _guard(name)
        if isinstance(obj, dict) and name == "get":
            return partial(_get, obj)
        if not hasattr(obj, name):
            raise TypeError(f"{_kind_of(obj)} has no method `{name}`")
        return super().getattr(obj, name)

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        _require(*args, *kwargs.values())
        return super().call(context, obj, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _require(left, right)
        if operator == "%" and isinstance(left, str):
            raise TypeError("`%` takes numbers, and text has the filter `format`")
        if operator == "**" or not (is_number(left) and is_number(right)):
            move_to_worker()
        jinja.check_operation(operator, left, right, PastLimit)
        return super().call_binop(context, operator, left, right)


def _kind_of(value: object) -> str:
    return "null" if value is None else f"a {type(value).__name__}"


def _guarded_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        _guard(name)
        if name not in jinja.DEFAULT_FILTERS:
            _require(*args, *kwargs.values())
        # Jinja may pass its environment before the value.
        if name not in jinja.FILTERS_THAT_ACCEPT_NULL and any(it is None for it in args[:2]):
            raise TypeError(f"the filter `{name}` got null; put `| default(…)` before it")
        return function(*args, **kwargs)

    return guarded


def _guarded_test(name: str, function: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> bool:
        _guard(name)
        return function(*args, **kwargs)

    return guarded


def _environment() -> _Environment:
    environment = _Environment(undefined=_Missing, finalize=_text, **jinja.SYNTAX)
    filters: dict[str, Any] = environment.filters | jinja.DEFAULT_FILTERS
    filters |= {"string": _text, "tojson": _to_json}
    environment.filters = {name: _guarded_filter(name, each) for name, each in filters.items()}
    # No template can call these filters, since their names have spaces.
    environment.filters |= {
        "as text": _text,
        "has item": _contains,
        "from the end": _from_the_end,
        "slice bound": _slice_bound,
        "its method": environment.method,
    }
    tests: dict[str, Any] = environment.tests
    tests["none"] = lambda value: value is None or isinstance(value, _LeftOut)
    environment.tests = {name: _guarded_test(name, each) for name, each in tests.items()}
    return environment


_ENVIRONMENT = _environment()


class _GuardInserter(NodeTransformer):
    """Routes what Jinja would compile to plain Python through the functions above."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Call(node=nodes.Getattr(node=owner, attr=name)):
                node.node = jinja.filtered("its method", owner, nodes.Const(name))
            case nodes.Getitem(arg=nodes.Neg(node=nodes.Const(value=int()) as count)):
                return jinja.filtered("from the end", node.node, count)
            case nodes.Slice():
                for part in ("start", "stop", "step"):
                    if bound := getattr(node, part):
                        setattr(node, part, jinja.filtered("slice bound", bound))
            case nodes.Compare(ops=[only]) if only.op in ("in", "notin"):
                found = jinja.filtered("has item", only.expr, node.expr)
                return found if only.op == "in" else nodes.Not(found, lineno=node.lineno)
            case nodes.Concat():
                node.nodes = [jinja.filtered("as text", part) for part in node.nodes]
        return node


def _runs_straight_through(tree: nodes.Template) -> bool:
    """Whether a template has no loop, no variable of its own, and no call but of a method."""
    statements, calls = tree.find_all(nodes.Stmt), tree.find_all(nodes.Call)
    return all(isinstance(each, nodes.Output | nodes.If) for each in statements) and all(
        isinstance(each.node, nodes.Getattr) for each in calls
    )


@lru_cache(maxsize=4096)
def _compiled(text: str) -> tuple[Template | TemplateExpression, bool]:
    """The template, and whether it may start on the event loop."""
    with pause_time_slice():
        tree = _ENVIRONMENT.parse(text)
        may_start = _runs_straight_through(tree)
        tree = _GuardInserter().visit(tree)
        if jinja.is_one_expression(text):
            return jinja.compile_expression(tree.body[0].nodes[0], _ENVIRONMENT), may_start
        return _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT)), may_start


def _evaluated(text: str, scope: Mapping[str, Json]) -> object:
    template, may_start_on_loop = _compiled(text)
    if not may_start_on_loop:
        move_to_worker()
    if isinstance(template, TemplateExpression):
        return template(scope)
    allowance = Allowance(MAX_RESULT, "a text")
    parts = []
    for part in template.generate(scope):
        allowance.spend(len(part))
        parts.append(part)
    return "".join(parts)


def holds(condition: str, scope: Mapping[str, Json]) -> bool:
    value = _evaluated(condition, scope)
    # `select` and its like give a generator, which Python takes for true even if it is empty.
    return bool(list(value) if isinstance(value, Iterator) else value)


def evaluate(
    text: str, scope: Mapping[str, Json], allowance: ValueAllowance, levels: int = MAX_JSON_DEPTH
) -> Json:
    """Render one template. A single expression gives data, and any other template gives text."""
    return allowance.copy(_evaluated(text, scope), levels)

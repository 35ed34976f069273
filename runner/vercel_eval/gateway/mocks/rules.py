"""Works out the answer to one call of a mock's tool. Nothing here has a side effect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vercel_eval.errors import Location
from vercel_eval.gateway.mocks import templates
from vercel_eval.gateway.mocks.data import Change, NotAList, NotFound, PastLimit, ToolError, changed
from vercel_eval.gateway.mocks.templates import MAX_RESULT, Arguments, ValueAllowance
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.model.mocks import DataValue, MockTool, Rule
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.text import MAX_JSON_DEPTH, as_text, brief, clip

MAX_WRITTEN = 16 * 2**20  # characters that the calls of one trial may put into one mock's data
MAX_DEPTH = 64  # of what a call writes; the records add levels of their own


class MissingKey(NamedTuple):
    """A key that a call did not find, and that the caller did not give. Only the author is told."""

    key: Json
    at: Location


class Answer(NamedTuple):
    text: str
    is_error: bool = False
    changes: Sequence[Change] = ()
    written: int = 0  # the size of the values in `changes`
    missing: MissingKey | None = None


class Broken(NamedTuple):
    """A mistake in the spec. It is returned, since an exception in a worker is a runner's bug."""

    message: str
    at: Location


class TooCostly(NamedTuple):
    message: str


class _TemplateFault(Exception):
    def __init__(self, template: str, cause: Exception) -> None:
        super().__init__(f"cannot render {template[:100]!r}: {clip(str(cause), 300)}")
        self.template = template


def answer(
    tool: MockTool, args: JsonObject, data: Json, values: JsonObject, written: int
) -> Answer | Broken | TooCostly:
    """`values` are the vars and the saved values. Earlier calls have `written` that much."""
    scope = {**values, "args": Arguments(args), "data": data}
    for rule in tool.rules:
        try:
            if _holds(rule, scope):
                return _apply(rule, scope, written)
        except NotFound as error:
            return _not_found(error.key, args, rule.places.get(error.template, rule.at))
        except ToolError as error:
            return Answer(str(error), is_error=True)
        except PastLimit as error:
            return TooCostly(str(error))
        except _TemplateFault as fault:
            return Broken(str(fault), rule.places[fault.template])
        except NotAList:
            return Broken("the path of `append` does not lead to a list", rule.at)
    return Answer("the tool has no answer for these arguments", is_error=True)


def _not_found(key: object, args: JsonObject, at: Location) -> Answer:
    """A key is named only if the agent gave it. Any other comes from the data or the template."""
    missing = None
    if isinstance(key, str | int | float):
        if key in walk(args):
            return Answer(f"{brief(key, 100)} was not found", is_error=True)
        missing = MissingKey(key, at)
    return Answer("a value that this call needs was not found", is_error=True, missing=missing)


def _holds(rule: Rule, scope: JsonObject) -> bool:
    if isinstance(rule.when, bool):
        return rule.when
    with _sorting_errors(rule.when):
        return templates.holds(rule.when, scope)


def _apply(rule: Rule, scope: JsonObject, written: int) -> Answer:
    result = ValueAllowance(MAX_RESULT, "the result")
    if rule.error is not None:
        return Answer(as_text(_render(rule.error, scope, result)), is_error=True)
    writing = ValueAllowance(MAX_WRITTEN, "what this trial writes")
    writing.spend(written)
    data = scope["data"]
    changes = []
    for kind in ("set", "append", "remove"):
        for edit in getattr(rule, kind):
            path = _render(edit.path, scope, writing)
            value = edit.value if isinstance(edit, DataValue) else None
            change = Change(kind, path, _render(value, scope, writing, MAX_DEPTH - len(path)))
            try:
                data = changed(data, change)
            except NotAList:
                if path == list(edit.path):
                    raise
                raise NotFound from None  # the agent may have chosen the path
            changes.append(change)
    text = as_text(_render(rule.returns, scope | {"data": data}, result))
    return Answer(text, changes=changes, written=writing.used - written)


def _render(
    value: Json, scope: JsonObject, allowance: ValueAllowance, levels: int = MAX_JSON_DEPTH
) -> Json:
    """Render each template that the spec has within `value`, and nothing that one gives."""
    if isinstance(value, str) and is_template(value):
        with _sorting_errors(value):
            return templates.evaluate(value, scope, allowance, levels)
    if isinstance(value, Mapping):
        return {key: _render(each, scope, allowance, levels - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_render(each, scope, allowance, levels - 1) for each in value]
    return allowance.copy(value)


@contextmanager
def _sorting_errors(template: str) -> Iterator[None]:
    """Tell what a template raises because of a call from what it raises because of the spec."""
    try:
        yield
    except NotFound as error:
        error.template = template
        raise
    except (ToolError, PastLimit):
        raise
    except (OverflowError, MemoryError, RecursionError):
        raise PastLimit("a value is too large") from None
    except Exception as error:  # a template can raise whatever Python can
        raise _TemplateFault(template, error) from None

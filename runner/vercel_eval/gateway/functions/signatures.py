"""Runs in a sandbox: describes a function as a tool, from its signature and its docstring."""

from __future__ import annotations

import ast
import inspect
import json
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from typing import Any, Literal, Union

from vercel_eval.gateway.functions.server import Mistake

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_LISTS = (list, abc.Sequence, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, abc.Mapping)
_UNIONS = (Union, getattr(types, "UnionType", Union))


class _Undescribable(Exception):
    pass


def describe(name: str, function: Any) -> dict[str, Any]:
    """Return the tool's definition, as MCP lists it. Raises `Mistake` with the function's place."""
    original = inspect.unwrap(function)
    properties = {}
    required = []
    for parameter in inspect.signature(function).parameters.values():
        try:
            properties[parameter.name] = _of_parameter(
                parameter, getattr(original, "__globals__", {})
            )
        except _Undescribable as error:
            code = getattr(original, "__code__", None)
            raise Mistake(
                f"cannot describe the parameter `{parameter.name}` of `{name}`: {error}. Give the "
                "tool a schema in `TOOLS`, or start a helper's name with _",
                (code.co_filename, code.co_firstlineno) if code else ("", 0),
            ) from None
        if parameter.default is parameter.empty:
            required.append(parameter.name)
    definition = {"name": name, "inputSchema": _object(properties, required)}
    description = inspect.getdoc(function)
    return {**definition, "description": description} if description else definition


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _of_parameter(parameter: inspect.Parameter, names: dict[str, Any]) -> dict[str, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise _Undescribable("it is not one argument that is passed by name")
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    try:
        schema = _schema(annotation, names)
    except RecursionError:
        raise _Undescribable("its type contains itself") from None
    if parameter.default is None:
        schema = _or_null(schema)
    if parameter.default is not parameter.empty:
        with suppress(TypeError, ValueError):  # such a default applies, and is only not shown
            schema["default"] = json.loads(json.dumps(parameter.default, allow_nan=False))
    return schema


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """`x: str = None` means `Optional[str]`."""
    about = {key: schema.pop(key) for key in ["description"] if key in schema}
    choices = schema.get("anyOf", [schema])
    if not schema or {"type": "null"} in choices:
        return {**schema, **about}
    return {"anyOf": [*choices, {"type": "null"}], **about}


def _schema(annotation: Any, names: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a type. `names` are the globals for any part of it that is text."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return _schema(_evaluated(annotation, names), names)
    if annotation is None:
        annotation = type(None)
    if annotation is Any or annotation is object:
        return {}
    if hasattr(annotation, "__metadata__"):  # `Annotated`
        if not all(isinstance(each, str) for each in annotation.__metadata__):
            raise _Undescribable("only a description may stand beside the type in `Annotated`")
        description = " ".join(annotation.__metadata__)
        return {**_schema(annotation.__origin__, names), "description": description}
    if isinstance(annotation, type) and annotation in _JSON_TYPES:
        return {"type": _JSON_TYPES[annotation]}
    if isinstance(annotation, type) and hasattr(annotation, "__total__"):
        return _of_typed_dict(annotation)
    origin = typing.get_origin(annotation) or annotation
    # On Python 3.8 a bare `List` has a type variable as its argument.
    args = [each for each in typing.get_args(annotation) if not isinstance(each, typing.TypeVar)]
    if origin in _UNIONS:
        return {"anyOf": [_schema(each, names) for each in args]}
    if origin is Literal and all(type(each) in _JSON_TYPES for each in args):
        kinds = {_JSON_TYPES[type(each)] for each in args}
        return {"type": kinds.pop(), "enum": args} if len(kinds) == 1 else {"enum": args}
    if origin in _LISTS:
        return {"type": "array", "items": _schema(args[0], names) if args else {}}
    if origin in _MAPPINGS and not args:
        return {"type": "object"}
    if origin in _MAPPINGS and _schema(args[0], names) in ({}, {"type": "string"}):
        return {"type": "object", "additionalProperties": _schema(args[-1], names) or True}
    shown = annotation.__name__ if origin is annotation and isinstance(origin, type) else annotation
    raise _Undescribable(f"{shown} is not a type of JSON")


def _of_typed_dict(cls: Any) -> dict[str, Any]:
    names = vars(sys.modules[cls.__module__])
    properties = {}
    required = []
    for key, annotation in cls.__annotations__.items():
        # With postponed annotations the class does not see its own `Required` and `NotRequired`.
        if isinstance(annotation, typing.ForwardRef):
            annotation = _evaluated(annotation.__forward_arg__, names)
        mark = repr(typing.get_origin(annotation)).rpartition(".")[2]
        is_required = key in getattr(cls, "__required_keys__", [key] if cls.__total__ else [])
        if mark in ("Required", "NotRequired"):
            is_required = mark == "Required"
            (annotation,) = typing.get_args(annotation)
        properties[key] = _schema(annotation, names)
        if is_required:
            required.append(key)
    return _object(properties, required)


class _OlderSpelling(ast.NodeTransformer):
    """Rewrites `A | B` and `list[A]`, which Python 3.8 takes only while they are postponed."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        return ast.Call(ast.Name("__union", ast.Load()), [node.left, node.right], [])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = ast.Call(ast.Name("__generic", ast.Load()), [node.value], [])
        return node


def _generic(origin: Any) -> Any:
    if origin in _LISTS:
        return typing.List
    return typing.Dict if origin in _MAPPINGS else origin


def _evaluated(text: str, names: dict[str, Any]) -> Any:
    helpers = {"__union": lambda left, right: Union[left, right], "__generic": _generic}
    try:
        tree = ast.fix_missing_locations(_OlderSpelling().visit(ast.parse(text, mode="eval")))
        return eval(compile(tree, "<annotation>", "eval"), names, helpers)
    except RecursionError:
        raise
    except Exception as error:
        raise _Undescribable(f"`{text}` cannot be evaluated ({error})") from None

"""Finds an agent, a check or a backend by name: built in, or from a plug-in's entry point."""

import pkgutil
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from vercel_eval.errors import Refusal, explain
from vercel_eval.text import suggest


@cache
def _installed(kind: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {each.name: each.value for each in entry_points(group=f"vercel_eval.{kind}s")}


def installed_names(kind: str) -> set[str]:
    return set(_installed(kind))


def installed_package(kind: str, name: str) -> str | None:
    """The top-level package or module that has the plug-in's code. None if it is not installed."""
    target = _installed(kind).get(name)
    return target and target.partition(":")[0].partition(".")[0].strip()


def locate(
    kind: str, name: str, built_in: Mapping[str, str], also_known: Collection[str] = ()
) -> str:
    """The `module:object` that `find` would import. Raises `Refusal`."""
    target = built_in.get(name) or _installed(kind).get(name)
    if not target:
        known = {*built_in, *_installed(kind), *also_known}
        raise Refusal(f"there is no {kind} `{name}`; {suggest(name, known)}")
    return target


def find(
    kind: str, name: str, built_in: Mapping[str, str], also_known: Collection[str] = ()
) -> Any:
    """Import and return the `kind` of plug-in that is called `name`. Raises `Refusal`.

    `built_in` maps names to `module:object`, so that each is imported only when it is used.
    `also_known` are further names to suggest if `name` is unknown.
    """
    target = locate(kind, name, built_in, also_known)
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise Refusal(f"the {kind} `{name}` cannot be loaded: {explain(error)}") from None

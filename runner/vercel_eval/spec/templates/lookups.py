"""Finds what a template of a mock's rule looks up in `data`, without rendering it."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from jinja2 import nodes

from vercel_eval.spec.templates.jinja import parse, references

# The keys that lead from the top of the data. None stands for any key or index.
KeyPath = tuple[str | None, ...]

_GUARDS = {"default", "d", "defined", "undefined", "none"}
# These filters give some of the items that they get.
_SELECTING = {"select", "reject", "selectattr", "rejectattr", "list", "sort", "reverse", "unique"}
_ATTRIBUTE_COMES_FIRST = {"selectattr", "rejectattr", "groupby"}


class Lookups(NamedTuple):
    paths: tuple[KeyPath, ...]  # each ends in a key that the template spells out
    optional: frozenset[str]  # the keys whose absence the template may allow for


@lru_cache(maxsize=4096)
def lookups(text: str) -> Lookups:
    """The lookups of a valid template, except those on a value that cannot be traced to `data`."""
    tree = parse(text)
    paths = _Paths(tree, references(text).names)
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    found: list[KeyPath] = []
    keys = set()  # the ids of the nodes that spell a key
    for node in tree.find_all(nodes.Expr):
        if isinstance(node, nodes.Getattr | nodes.Getitem) and id(node) not in methods:
            keys.add(id(getattr(node, "arg", None)))
            found.append(paths.of(node) or ())
        elif isinstance(node, nodes.Filter) and (attribute := _attribute(node)):
            keys.add(id(attribute))
            found.append(paths.of_attribute(node) or ())
    # Text that is no lookup may be a test for the key, as in `'room' in event`.
    optional = {it.value for it in tree.find_all(nodes.Const) if id(it) not in keys}
    for guard in (it for it in tree.find_all(nodes.Filter) if _is_guard(it)):
        # `default` does not guard its own argument.
        optional.update(_words(guard.node if guard.name in _GUARDS else guard, tree))
    for test in tree.find_all(nodes.Test):
        optional.update(_words(test.node, tree))
    spelt = (path[: end + 1] for path in found for end, key in enumerate(path) if key)
    return Lookups(tuple(dict.fromkeys(spelt)), frozenset(optional))


def _is_guard(node: nodes.Filter) -> bool:
    """Whether a filter allows for a missing key, as `selectattr('room', 'defined')` does."""
    given = [it.value for it in node.args if isinstance(it, nodes.Const)]
    return not _GUARDS.isdisjoint([node.name, *given, *(it.key for it in node.kwargs)])


def _words(guarded: nodes.Node | None, tree: nodes.Template) -> Iterator[str]:
    """The keys that `guarded` may look up. A variable may stand for any lookup in `tree`."""
    node = tree if guarded is None or isinstance(guarded, nodes.Name) else guarded
    for each in (node, *node.find_all(nodes.Expr)):
        if isinstance(each, nodes.Getattr):
            yield each.attr
        elif isinstance(each, nodes.Const):
            yield from (each.value, *str(each.value).split("."))


def _attribute(node: nodes.Filter) -> nodes.Expr | None:
    if node.name in _ATTRIBUTE_COMES_FIRST and node.args:
        return node.args[0]
    return next((it.value for it in node.kwargs if it.key == "attribute"), None)


def _below(path: KeyPath | None, *keys: str | None) -> KeyPath | None:
    return None if path is None else (*path, *keys)


class _Paths:
    """Where in the data the expressions of one template lead. None if that is not known."""

    def __init__(self, tree: nodes.Template, given: frozenset[str]) -> None:
        meanings = Counter(it.name for it in tree.find_all(nodes.Name) if it.ctx != "load")
        meanings.update(given)
        self._names: dict[str, KeyPath | None] = {}
        if "data" in given and meanings["data"] == 1:
            self._names["data"] = ()
        for node in tree.find_all((nodes.For, nodes.Assign)):
            name, path = self._binding(node)
            if meanings[name] == 1:
                self._names[name] = path

    def _binding(self, node: nodes.Node) -> tuple[str, KeyPath | None]:
        match node:
            case nodes.Assign(target=nodes.Name(name=name)):
                return name, self.of(node.node)
            case nodes.For(target=nodes.Name(name=name), recursive=False):
                return name, self._of_items(node.iter)
            case nodes.For(
                target=nodes.Tuple(items=[_, nodes.Name(name=name)]),
                iter=nodes.Call(node=nodes.Getattr(node=owner, attr="items")),
                recursive=False,
            ):
                return name, self._of_items(owner)
        return "", None

    def of(self, node: nodes.Node | None) -> KeyPath | None:
        match node:
            case nodes.Name():
                return self._names.get(node.name)
            case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=str() as key)):
                return _below(self.of(node.node), key)
            case nodes.Getitem(arg=nodes.Slice()):
                return self.of(node.node)
            case nodes.Getitem() | nodes.Filter(name="first" | "last"):
                return self._of_items(node.node)
        return None

    def _of_items(self, node: nodes.Node | None) -> KeyPath | None:
        match node:
            case nodes.Call(node=nodes.Getattr(node=owner, attr="values")):
                return self._of_items(owner)
            case nodes.Filter(name=name) if name in _SELECTING:
                return self._of_items(node.node)
        return _below(self.of(node), None)

    def of_attribute(self, node: nodes.Filter) -> KeyPath | None:
        match _attribute(node):
            case nodes.Const(value=str() as text) if "," not in text:  # `sort` can take several
                keys = [None if key.isdigit() else key for key in text.split(".")]
                return _below(self._of_items(node.node), *keys)
        return None

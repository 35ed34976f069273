"""Merges a spec with a base, an agent with its preset, or a case's checks with the spec's.

Each key declares its own rule as a `spec.keys.key.Merge`.
"""

from collections.abc import Collection, Iterator
from itertools import permutations

from vercel_eval.errors import Problem
from vercel_eval.spec.keys.key import Key, Merge, ValueType
from vercel_eval.spec.model.models import MODEL, PROVIDER_OPTIONS
from vercel_eval.spec.model.spec import SPEC
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.yaml.document import DocumentPath
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import suggest

_CHECK_LISTS = (("scoring", "checks"), ("verify",), ("metrics",))
_APPENDING = (Merge.APPEND, Merge.APPEND_NEW, Merge.BY_NAME)


def merge(earlier: LocatedNode, later: LocatedNode, problems: list[Problem]) -> LocatedNode:
    """Merge two specs, of which `later` wins. What cannot be merged is added to `problems`."""
    earlier = _without_moved_checks(earlier, later)
    return _merge(earlier, later, (), problems)


def _merge(
    earlier: LocatedNode | None, later: LocatedNode, where: DocumentPath, problems: list[Problem]
) -> LocatedNode:
    key = _key_at(where)
    if key and key.merge is Merge.REPLACE:
        return later
    if isinstance(later.value, dict):
        must_be_a_mapping = len(where) == 1 and key and key.type.schema.get("type") == "object"
        if earlier and must_be_a_mapping and not isinstance(earlier.value, dict):
            return earlier  # the base's invalid value is kept, so that the schema reports it
        inherited = earlier.entries if earlier else {}
        is_model = key is not None and key.type is MODEL
        dropped = _options_lost_with_provider(inherited, later, problems) if is_model else ()
        dropped = (*dropped, *_replaced_keys(later, where))
        return _merge_mappings(inherited, dropped, later, where, problems)
    rule = key.merge if key else Merge.DEFAULT
    if earlier is None or rule not in _APPENDING or not isinstance(later.value, list):
        return later
    if not isinstance(earlier.value, list):
        return earlier  # the base's invalid value is kept, so that the schema reports it
    if rule is Merge.BY_NAME:
        return later.with_value(_joined_checks(earlier.items, later.items))
    known = [each.plain() for each in earlier.items] if rule is Merge.APPEND_NEW else []
    added = [each for each in later.items if each.plain() not in known]
    return later.with_value([*earlier.items, *added])


def _merge_mappings(
    inherited: dict[str, LocatedNode],
    dropped: Collection[str],
    later: LocatedNode,
    where: DocumentPath,
    problems: list[Problem],
) -> LocatedNode:
    merged = {key: each for key, each in inherited.items() if key not in dropped}
    for key, each in later.entries.items():
        if each.value is not None or not null_removes((*where, key)):
            merged[key] = _merge(merged.get(key), each, (*where, key), problems)
        elif key in inherited:
            merged.pop(key, None)
        else:
            message = f"null removes what is inherited, and no `{key}` is inherited here"
            hint = suggest(key, inherited) if inherited else "write {} for an empty mapping"
            problems.append(Problem(each.at, message, hint))
    return later.with_value(merged)


def _replaced_keys(later: LocatedNode, where: DocumentPath) -> Iterator[str]:
    for name, each in later.entries.items():
        key = _key_at((*where, name))
        if key and not (each.value is None and null_removes((*where, name))):
            yield from key.replaces


def _keys_along(where: DocumentPath) -> list[Key | None]:
    """The declared `Key` for each name in `where`. None for a name that the author chose."""
    found = []
    type: ValueType | None = SPEC
    for name in where:
        key = type.keys().get(str(name)) if type else None
        found.append(key)
        type = key.type if key else type and type.values
    return found


def _key_at(where: DocumentPath) -> Key | None:
    return _keys_along(where)[-1] if where else None


def _options_lost_with_provider(
    inherited: dict[str, LocatedNode], later: LocatedNode, problems: list[Problem]
) -> Collection[str]:
    """The options of a model that are not inherited, because `later` changes its provider."""
    if "id" not in inherited or "id" not in later.entries:
        return ()
    new_id = later.entries["id"]
    old, new = (str(each.value).partition(":")[0] for each in (inherited["id"], new_id))
    if old == new:
        return ()
    undecided = [key for key in PROVIDER_OPTIONS if key in inherited and key not in later.entries]
    if undecided and (is_template(old) or is_template(new)):
        message = f"a var chooses the provider, so the inherited `{undecided[0]}` may not fit it"
        nothing = "{}" if undecided[0] == "settings" else "null"
        hint = f"repeat `{undecided[0]}` here, or remove it with {nothing}"
        problems.append(Problem(new_id.at, message, hint))
    return PROVIDER_OPTIONS


def null_removes(where: DocumentPath) -> bool:
    """Whether a null at `where` removes the inherited value. Elsewhere null is a value."""
    keys = [key for key in _keys_along(where) if key]
    if len(where) < 2 or not keys or keys[0].merge is not Merge.NULL_REMOVES:
        return False
    return not any(key.type.is_free_form for key in keys)


def _joined_checks(earlier: list[LocatedNode], later: list[LocatedNode]) -> list[LocatedNode]:
    """A later check replaces the earlier check of its name, and is otherwise appended."""
    joined = list(earlier)
    positions = {
        _check_name(check): index for index, check in enumerate(earlier) if _check_name(check)
    }
    for check in later:
        # Each check is replaced only once, so a name that `later` repeats is still reported.
        position = positions.pop(_check_name(check), None)
        if position is None:
            joined.append(check)
        else:
            joined[position] = check
    return joined


def _without_moved_checks(earlier: LocatedNode, later: LocatedNode) -> LocatedNode:
    """`earlier` without the checks that `later` moves between `scoring`, `verify` and `metrics`."""
    for own, other in permutations(_CHECK_LISTS, 2):
        moved = later.find(*other)
        if moved:
            earlier = _without_checks(
                earlier, own, {_check_name(check) for check in moved.items} - {""}
            )
    return earlier


def _without_checks(
    node: LocatedNode, keys: tuple[str, ...], names: Collection[str]
) -> LocatedNode:
    if not keys:
        kept = [check for check in node.items if _check_name(check) not in names]
        return node.with_value(kept) if node.items else node
    if keys[0] not in node.entries:
        return node
    inner = _without_checks(node.entries[keys[0]], keys[1:], names)
    return node.with_value(node.entries | {keys[0]: inner})


def _check_name(check: LocatedNode) -> str:
    name = check.find("name")
    return name.value if name and isinstance(name.value, str) else ""

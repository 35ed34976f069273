"""The one rule by which a spec joins what it extends, and a case's checks join the spec's."""

from collections.abc import Collection

from vercel_eval.errors import Problem
from vercel_eval.spec.keys.key import Key, Merge, ValueType
from vercel_eval.spec.model.models import MODEL, PROVIDER_OPTIONS
from vercel_eval.spec.model.spec import SPEC
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.yaml.document import DocumentPath
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import suggest

_CHECKS = (("scoring", "checks"), ("verify",))
_APPENDING = (Merge.APPEND, Merge.APPEND_NEW, Merge.BY_NAME)


def merge(earlier: LocatedNode, later: LocatedNode, problems: list[Problem]) -> LocatedNode:
    """Both as one spec, in which `later` wins. What cannot be merged is added to `problems`."""
    earlier = _without_moved_checks(earlier, later)
    return _merge(earlier, later, (), problems)


def _merge(
    earlier: LocatedNode | None, later: LocatedNode, where: DocumentPath, problems: list[Problem]
) -> LocatedNode:
    key = _key_at(where)
    if isinstance(later.value, dict):
        must_be_a_mapping = len(where) == 1 and key and key.type.schema.get("type") == "object"
        if earlier and must_be_a_mapping and not isinstance(earlier.value, dict):
            return earlier  # it has replaced all that came before it, so the schema must report it
        inherited = earlier.entries if earlier else {}
        is_model = key is not None and key.type is MODEL
        dropped = _of_another_provider(inherited, later, problems) if is_model else ()
        return _merge_mappings(inherited, dropped, later, where, problems)
    rule = key.merge if key else Merge.DEFAULT
    if earlier is None or rule not in _APPENDING or not isinstance(later.value, list):
        return later
    if not isinstance(earlier.value, list):
        return earlier  # so that the schema reports it, and it is not lost in silence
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


def _keys_along(where: DocumentPath) -> list[Key | None]:
    """For each step of `where`, its key, or None if the author chose the name or misspelt it."""
    found = []
    type: ValueType | None = SPEC
    for name in where:
        key = type.keys().get(str(name)) if type else None
        found.append(key)
        type = key.type if key else type and type.values
    return found


def _key_at(where: DocumentPath) -> Key | None:
    return _keys_along(where)[-1] if where else None


def _of_another_provider(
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
    """Whether a null here takes away what is inherited. Elsewhere it is a value."""
    keys = [key for key in _keys_along(where) if key]
    if len(where) < 2 or not keys or keys[0].merge is not Merge.NULL_REMOVES:
        return False
    return not any(key.type.is_free_form for key in keys)


def _joined_checks(earlier: list[LocatedNode], later: list[LocatedNode]) -> list[LocatedNode]:
    joined = list(earlier)
    positions = {_name(check): index for index, check in enumerate(earlier) if _name(check)}
    for check in later:
        # Only once, so that a name that one file has twice is still reported.
        position = positions.pop(_name(check), None)
        if position is None:
            joined.append(check)
        else:
            joined[position] = check
    return joined


def _without_moved_checks(earlier: LocatedNode, later: LocatedNode) -> LocatedNode:
    """`earlier` without the checks that `later` has in the other of `scoring` and `verify`."""
    for own, other in (_CHECKS, _CHECKS[::-1]):
        moved = later.find(*other)
        if moved:
            earlier = _without_checks(earlier, own, {_name(check) for check in moved.items} - {""})
    return earlier


def _without_checks(
    piece: LocatedNode, keys: tuple[str, ...], names: Collection[str]
) -> LocatedNode:
    if not keys:
        kept = [check for check in piece.items if _name(check) not in names]
        return piece.with_value(kept) if piece.items else piece
    if keys[0] not in piece.entries:
        return piece
    inner = _without_checks(piece.entries[keys[0]], keys[1:], names)
    return piece.with_value(piece.entries | {keys[0]: inner})


def _name(check: LocatedNode) -> str:
    name = check.find("name")
    return name.value if name and isinstance(name.value, str) else ""

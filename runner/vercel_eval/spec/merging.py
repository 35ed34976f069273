"""The one rule by which a spec joins what it extends, and a case's checks join the spec's."""

from collections.abc import Collection

from vercel_eval.errors import Problem
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.yaml.document import DocumentPath
from vercel_eval.spec.yaml.nodes import LocatedNode
from vercel_eval.text import suggest

_CHECKS = (("scoring", "checks"), ("verify",))
_WITHOUT_REPEATS = (("secrets",), ("artifacts",), ("tags",))
_APPENDED = (("seed",), ("teardown",), ("blocked",), ("accept",), *_CHECKS, *_WITHOUT_REPEATS)
_REMOVABLE_BELOW = ("images", "sandboxes", "servers", "state", "agent", "agents")
_MAPPINGS = {(key,) for key in ("vars", *_REMOVABLE_BELOW, "scoring", "timeouts")}
# Below these keys, null is a value like any other.
_AUTHORS_DATA = {"args", "default", "with", "settings"}
PROVIDERS_OWN = ("base_url", "key", "settings")  # a model's options that fit one provider only


def merge(earlier: LocatedNode, later: LocatedNode, problems: list[Problem]) -> LocatedNode:
    """Both as one spec, in which `later` wins. What cannot be merged is added to `problems`."""
    earlier = _without_moved_checks(earlier, later)
    return _merge(earlier, later, (), problems)


def _merge(
    earlier: LocatedNode | None, later: LocatedNode, where: DocumentPath, problems: list[Problem]
) -> LocatedNode:
    if isinstance(later.value, dict):
        if earlier and where in _MAPPINGS and not isinstance(earlier.value, dict):
            return earlier  # it has wiped out what came before it, so the schema must object
        return _merge_mappings(earlier.entries if earlier else {}, later, where, problems)
    if earlier is None or where not in _APPENDED or not isinstance(later.value, list):
        return later
    if not isinstance(earlier.value, list):
        return earlier  # so that the schema objects to it, and it is not lost in silence
    if where in _CHECKS:
        return later.holding(_joined_checks(earlier.items, later.items))
    known = [each.plain() for each in earlier.items] if where in _WITHOUT_REPEATS else []
    added = [each for each in later.items if each.plain() not in known]
    return later.holding([*earlier.items, *added])


def _merge_mappings(
    inherited: dict[str, LocatedNode],
    later: LocatedNode,
    where: DocumentPath,
    problems: list[Problem],
) -> LocatedNode:
    dropped = _of_another_provider(inherited, later, problems) if _is_model(where) else ()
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
    return later.holding(merged)


def _is_model(where: DocumentPath) -> bool:
    """A judge's model is never merged, since a check replaces its namesake whole."""
    match where:
        case ["agent", *within] | ["agents", _, *within]:
            return within in (["model"], ["command", "model"], ["user", "model"])
    return False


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
    undecided = [key for key in PROVIDERS_OWN if key in inherited and key not in later.entries]
    if undecided and (is_template(old) or is_template(new)):
        message = f"a var chooses the provider, so the inherited `{undecided[0]}` may not fit it"
        nothing = "{}" if undecided[0] == "settings" else "null"
        hint = f"repeat `{undecided[0]}` here, or remove it with {nothing}"
        problems.append(Problem(new_id.at, message, hint))
    return PROVIDERS_OWN


def null_removes(where: DocumentPath) -> bool:
    """Whether a null here takes away what is inherited. Elsewhere it is a value."""
    if len(where) < 2 or where[0] not in _REMOVABLE_BELOW:
        return False
    # Declared names stand at odd positions, and a sandbox may well be called `default`.
    keys = where[1:] if where[0] == "agent" else where[2:]
    if keys[:1] == ("services",):
        keys = keys[2:]
    return _AUTHORS_DATA.isdisjoint(keys)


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
        return piece.holding(kept) if piece.items else piece
    if keys[0] not in piece.entries:
        return piece
    inner = _without_checks(piece.entries[keys[0]], keys[1:], names)
    return piece.holding(piece.entries | {keys[0]: inner})


def _name(check: LocatedNode) -> str:
    name = check.find("name")
    return name.value if name and isinstance(name.value, str) else ""

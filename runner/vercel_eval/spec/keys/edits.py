"""How `diff` assesses an edit to a key, and the rules that several keys share."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import ABSENT, Unwritten, fingerprint
from vercel_eval.text import is_number

T = TypeVar("T")


class Effect(StrEnum):
    WEAKENED = "weakened"
    UNPROVEN = "unproven"  # it bears on verdicts, in a direction that only a run can show
    TIGHTENED = "tightened"
    WIDENED = "widened"
    NARROWED = "narrowed"
    COSTLIER = "costlier"
    CHANGED = "changed"  # it bears on no verdict


class Assessment(NamedTuple):
    effect: Effect
    why: str = ""
    grant: str = ""  # for a widening: the access in a few words, to list for a part that is new


class Edit(NamedTuple):
    """A difference between two versions of a spec, as the rule of a key sees it."""

    key: str
    old: Any  # `ABSENT` if only the new version has an entry here
    new: Any
    before: Any  # the two versions of the object that has the key
    after: Any
    # The names that lead from the key to `old` and `new`, such as the name of a variable in `env`.
    within: tuple[str, ...] = ()

    @property
    def is_set(self) -> bool:
        """Whether the new version has a value here that is not empty."""
        return self.new is not ABSENT and bool(self.new)


# A rule returns None where it knows nothing about an edit. If the edit can bear on a verdict, it
# then counts as `unproven`.
EditRule = Callable[[Edit], Assessment | None]


def unproven(why: str) -> Assessment:
    return Assessment(Effect.UNPROVEN, f"{why}; test it with `check --base`")


def widened(why: str, *, grant: str = "") -> Assessment:
    return Assessment(Effect.WIDENED, why, grant)


def narrowed(why: str) -> Assessment:
    return Assessment(Effect.NARROWED, why)


def costlier(why: str) -> Assessment:
    return Assessment(Effect.COSTLIER, why)


MORE_TRIALS = costlier("more trials run")
MODEL_IS_CALLED = costlier("a model is now called")
_USES_MORE = costlier("a trial may use more")

# For the options of checks.
SAME_MEANING = Assessment(Effect.CHANGED, "it means the same")  # `diff` does not list such an edit

LOOSER = Assessment(Effect.WEAKENED, "the check accepts more")
STRICTER = Assessment(Effect.TIGHTENED, "the check accepts less")
UNKNOWN = unproven("the check may accept more or less")


def assess_amount_edit(edit: Edit) -> Assessment | None:
    """The rule for a time or a size."""
    new = edit.new.for_programs if isinstance(edit.new, Unwritten) else edit.new
    has_grown = is_number(edit.old) and is_number(new) and new > edit.old
    return _USES_MORE if has_grown else None


def assess_limit_edit(edit: Edit) -> Assessment | None:
    """The rule for a limit on what a trial uses, which costs more if it is raised or removed."""
    return _USES_MORE if edit.new is None else assess_amount_edit(edit)


def assess_user_edit(edit: Edit) -> Assessment | None:
    """The rule for the user that a service or a step runs as. A new user may have more rights."""
    is_first_restriction = edit.old is None and edit.new != "root"
    return None if is_first_restriction else widened("it runs with the rights of another user")


def looser_if(condition: bool) -> Assessment:
    return LOOSER if condition else STRICTER


def as_a_set(items: Iterable[T]) -> list[T]:
    """`items` in a fixed order and without repeats."""
    unique = {fingerprint(item): item for item in items}
    return [unique[key] for key in sorted(unique)]


def _assess_bound(old: Json, new: Json, *, upper: bool) -> Assessment:
    """For a limit on a number. Either side may be `ABSENT`, or a template."""
    if old is ABSENT or new is ABSENT:
        return looser_if(new is ABSENT)
    if not (is_number(old) and is_number(new)):
        return UNKNOWN
    return looser_if(new > old if upper else new < old)


def assess_upper_bound_edit(edit: Edit) -> Assessment:
    return _assess_bound(edit.old, edit.new, upper=True)


def assess_lower_bound_edit(edit: Edit) -> Assessment:
    return _assess_bound(edit.old, edit.new, upper=False)


def assess_requirement_edit(edit: Edit) -> Assessment:
    """The rule for an option that makes a check demand more when it is switched on."""
    return looser_if(not edit.is_set)


def assess_conditions(old: Iterable[object], new: Iterable[object]) -> Assessment:
    """For a list of conditions that must all hold."""
    before = Counter(map(fingerprint, old))
    after = Counter(map(fingerprint, new))
    lost = before - after
    gained = after - before
    if bool(lost) == bool(gained):  # one replaces another, or only their order differs
        return UNKNOWN
    return looser_if(bool(lost))

"""Works out what an edit to a var does to the checks that use the var.

The spec is not trusted, so nothing is rendered. Only templates that just name a var are filled in.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from vercel_eval.checks.matching.matchers import LIST_MATCHERS, Matchers
from vercel_eval.diff.compare.access import template_expressions
from vercel_eval.diff.describe import format_value
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.introspection import ABSENT, fingerprint
from vercel_eval.spec.keys.edits import LOOSER, STRICTER, Assessment, Effect
from vercel_eval.spec.model import Check
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import as_text

# Such as `{{ answer }}` or `{{ order.total | int }}`.
_PLAIN_VAR = re.compile(r"\{\{\s*(\w+(?:\.\w+)*)\s*(?:\|\s*(?:int|float|string|trim)\s*)?\}\}")


def mentions_var(part: object, var: str) -> bool:
    """Whether a template within `part` refers to `var`."""
    return bool(re.search(rf"(?<![\w.]){re.escape(var)}\b", template_expressions(part)))


def assess_var_edit(
    checks: Iterable[Check], var: str, old: JsonObject, new: JsonObject
) -> Assessment | None:
    """The effect on `checks` of changing `var` from its value in `old` to its value in `new`.

    None if the effect is unknown.
    """
    edited = {**old, var: new.get(var)}
    found: list[Assessment | None] = []
    for check in checks:
        # Only a `when` that the trial decides is still a template. `scoring` compares the rest.
        if mentions_var(check.when, var):
            why = f"check {format_value(check.name)} may now be skipped where it was not"
            return Assessment(Effect.WEAKENED, why)
        for name, value in check.options.items():
            if mentions_var(value, var):
                found.append(assess_filled_matcher(name, check, old, check, edited))
    for each in found:
        if each and each.effect is Effect.WEAKENED:
            return each
    return found[0] if found and all(found) else None


def assess_filled_matcher(
    option: str, old: Check, old_vars: JsonObject, new: Check, new_vars: JsonObject
) -> Assessment | None:
    """Compare the matcher `option` of two checks, with their vars filled in.

    None unless the new matcher clearly accepts more, or clearly accepts less.
    """
    before, after = _filled_matchers(old, old_vars), _filled_matchers(new, new_vars)
    if option not in before.names & after.names:
        return None
    was, now = (getattr(each.normalized(), option) for each in (before, after))
    if fingerprint(was) == fingerprint(now):
        return None
    # Replacing one expected item by another is neither looser nor stricter.
    assessment = after.assess_edit(before, option)
    if assessment not in (LOOSER, STRICTER):
        return None
    how = "more" if assessment == LOOSER else "less"
    return Assessment(assessment.effect, f"`{option}` of {format_value(new.name)} accepts {how}")


def fill_plain_vars(value: Json, vars: Mapping[str, Json]) -> Json:
    """`value` with each template that only names a var filled in. Other templates stay."""
    if isinstance(value, Mapping):
        return {key: fill_plain_vars(each, vars) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [fill_plain_vars(each, vars) for each in value]
    if not isinstance(value, str) or "{{" not in value:
        return value
    alone = _PLAIN_VAR.fullmatch(value)
    if alone:
        return _looked_up(alone, vars)
    return _PLAIN_VAR.sub(lambda reference: as_text(_looked_up(reference, vars)), value)


def _looked_up(reference: re.Match[str], vars: Mapping[str, Json]) -> Json:
    """The value that `reference` names, or the reference's own text if `vars` has no such value."""
    value: Json = vars
    for name in reference[1].split("."):
        if not isinstance(value, Mapping) or name not in value:
            return reference[0]
        value = value[name]
    return value


def _filled_matchers(check: Check, vars: Mapping[str, Json]) -> Matchers:
    written: Matchers = getattr(check.test, "matchers", Matchers())
    values = {name: fill_plain_vars(value, vars) for name, value in written.given().items()}
    for name, value in values.items():
        if name in ("min", "max") and isinstance(value, str):
            values[name] = scalar(value.strip())
        elif name in LIST_MATCHERS and not isinstance(value, list):
            values[name] = [value]
        elif name == "matches":
            values[name] = as_text(value)
    return replace(written, **values)


def expected_values(check: Check, vars: Mapping[str, Json]) -> list[Json]:
    """The values in the check's `equals` and `contains`, with the vars filled in."""
    wanted = _filled_matchers(check, vars)
    items = [] if wanted.contains is ABSENT else wanted.contains
    return [each for each in (wanted.equals, *items) if each is not ABSENT]

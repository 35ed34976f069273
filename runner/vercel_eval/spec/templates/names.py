"""The names that templates use, and the check that each name is defined where it is used."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from vercel_eval.json_types import Json
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.rendering import TemplateError, is_template, render
from vercel_eval.text import suggest

_TURN_IT_OFF = "mend the case, or turn the check off for it with `when`"
_PLAIN_VAR = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# A JSONPath filter refers to a var as `_.name`. This matches from the `_` to the end.
_JSON_PATH_FILTER = re.compile(r"\b_[.\[].*", re.DOTALL)


def strings_at(place: SpecValue) -> Iterator[SpecValue]:
    """Yield every string at or below `place`."""
    if isinstance(place.value, str):
        yield place
    for entry in place:
        yield from strings_at(entry)
    for _, value in place.items():
        yield from strings_at(value)


@dataclass(frozen=True)
class TemplateNames:
    """The names that templates may use at one point of a spec.

    The methods check the templates at a place in the spec, and report problems on that place.
    """

    cases: Mapping[str, Mapping[str, Json]]  # the vars of each case
    secrets: Collection[str]
    # The fields of each value that an earlier step saves, by its name.
    saved: Mapping[str, Collection[str]] = field(default_factory=dict)
    given: Collection[str] = ()  # further names, whose fields are not known
    dry_render: bool = True  # render templates that use only vars, to find more than syntax errors
    has_several_cases: bool = False  # if so, a message names the case
    # By case id, such as "row 3 of cases.csv".
    rows: Mapping[str, str] = field(default_factory=dict)
    is_literal: bool = False  # within a step with `literal`, where nothing is a template

    @cached_property
    def vars(self) -> set[str]:
        return set().union(*self.cases.values())

    def with_saved(self, place: SpecValue, fields: Collection[str]) -> "TemplateNames":
        """These names, plus the name under `save` at `place`, whose value has `fields`."""
        if place.value is None:
            return self
        if place.value == "secrets":
            place.error("`secrets` already names the secrets")
        elif place.value in self.vars:
            place.error(f"`{place.value}` already names a var")
        return replace(self, saved={**self.saved, place.value: fields})

    def check_rendered(self, place: SpecValue) -> None:
        """Check every string in a field that is rendered."""
        for each in strings_at(place):
            self.check_template(each, each.value)

    def warn_of_templates(self, place: SpecValue, hint: str = "") -> None:
        """Warn of what looks like a template in a field that is not rendered."""
        for each in () if self.is_literal else strings_at(place):
            for name in re.findall(r"\{\{-?\s*(\w+)", each.value):
                if name in (*self.vars, *self.saved, "secrets"):
                    each.warn(
                        f"this field is not rendered, so `{{{{ {name} }}}}` stays as it is written",
                        hint,
                    )

    def check_template(self, place: SpecValue, text: str) -> None:
        """Check that `text` is a valid template, and uses only what is defined here."""
        if self.is_literal or not is_template(text):
            return
        from vercel_eval.spec.templates.jinja import references, unknown_filter_or_test

        try:
            used, fields = references(text)
        except Exception as error:  # bad syntax, an unknown filter, or nesting too deep for Jinja
            message, hint = unknown_filter_or_test(text) or (
                getattr(error, "message", str(error)),
                "to keep braces as text, wrap them in {% raw %}…{% endraw %}",
            )
            place.error(f"invalid template: {message}", hint)
            return
        place.notes.used |= used
        if not place.notes.cases_are_unreadable:
            self._check_names(place, used)
        for owner, name in fields:
            if owner in used and owner not in self.given:
                self._check_field(place, owner, name)
        if self.dry_render and used <= self.vars.difference(self.given):
            self._render_each_case(place, text)

    def check_each_case(self, place: SpecValue, find_mistake: Callable[[Json], str | None]) -> None:
        """Render `place` for each case, and report the first message that `find_mistake` gives."""
        if not self.dry_render or not any(is_template(each.value) for each in strings_at(place)):
            return
        for case, values in self.cases.items():
            try:
                message = find_mistake(render(place.value, values))
            except TemplateError:  # already reported, or the template needs a trial's values
                return
            if message:
                place.error(f"{message}{self._case_suffix(case)}", _TURN_IT_OFF)
                return

    def require_a_value(self, place: SpecValue) -> None:
        """Report a case in which every var of a text such as `"Answer: {{ a }}"` is empty."""
        for each in strings_at(place) if self.dry_render else ():
            names = _PLAIN_VAR.findall(each.value)
            if not names or is_template(_PLAIN_VAR.sub("", each.value)):
                continue
            for case, values in self.cases.items():
                if all(values.get(name) == "" for name in names):
                    message = f"`{names[0]}` is empty, so the check has nothing to go by"
                    each.error(f"{message}{self._case_suffix(case)}", _TURN_IT_OFF)
                    break

    def _check_names(self, place: SpecValue, used: frozenset[str]) -> None:
        known = {*self.vars, *self.saved, *self.given, "secrets"}
        for name in used - known:
            place.notes.undefined.add(name)
            place.error(f"`{name}` is not defined here", suggest(name, known - {"secrets"}))

    def _check_field(self, place: SpecValue, owner: str, name: str) -> None:
        if owner == "secrets":
            if name not in self.secrets:
                place.error(f"`{name}` is not listed in `secrets`", suggest(name, self.secrets))
        elif owner in self.saved and name not in self.saved[owner]:
            place.error(f"`{owner}` has no `{name}`", suggest(name, self.saved[owner]))

    def _render_each_case(self, place: SpecValue, text: str) -> None:
        """Report the first case for which `text` cannot be rendered."""
        for case, values in self.cases.items():
            try:
                render(text, values)
            except TemplateError as error:
                place.error(f"{error}{self._case_suffix(case)}")
                return

    def _case_suffix(self, case: str) -> str:
        if case in self.rows:
            return f" in case `{case}` ({self.rows[case]})"
        return f" in case `{case}`" if self.has_several_cases else ""


def names_used(part: object) -> set[str]:
    """The names that templates and JSONPath filters in `part` use. Extra names are possible."""
    names: set[str] = set()
    for text in walk(part):
        if isinstance(text, str):
            names.update(*map(_identifiers, _JSON_PATH_FILTER.findall(text)))
            names.update(_names_in_template(text) if is_template(text) else ())
    return names


def _names_in_template(text: str) -> frozenset[str]:
    from vercel_eval.spec.templates.jinja import references

    try:
        return references(text).names
    except Exception:  # a path may mix templates with literal braces
        return _identifiers(text)


def _identifiers(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))

"""The names that a template may use at a given point of a spec."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from vercel_eval.spec.field import Field
from vercel_eval.spec.templates import TemplateError, is_template, render
from vercel_eval.text import suggest


def _strings(place: Field) -> Iterator[Field]:
    if isinstance(place.value, str):
        yield place
    for child in (*place, *(each for _, each in place.items())):
        yield from _strings(child)


@dataclass(frozen=True)
class Names:
    cases: Mapping[str, Mapping[str, Any]]  # the vars of each case
    secrets: Collection[str]
    saved: Mapping[str, Collection[str]] = field(default_factory=dict)  # each with its fields
    rehearse: bool = True  # render what depends on vars alone, to find what parsing cannot

    @cached_property
    def vars(self) -> set[str]:
        return {name for case in self.cases.values() for name in case}

    def saving(self, place: Field, fields: Collection[str]) -> "Names":
        if place.value is None:
            return self
        if place.value in (*self.vars, "secrets"):
            place.error(f"`{place.value}` already names {'the secrets' if place.value == 'secrets' else 'a var'}")
        return replace(self, saved={**self.saved, place.value: fields})

    def rendered(self, place: Field) -> None:
        for each in _strings(place):
            self.template(each, each.value)

    def command(self, place: Field) -> None:
        if isinstance(place.value, list):
            self.rendered(place)
        else:
            self.literal(place, 'pass it through `env`, as in {run: \'echo "$X"\', env: {X: "{{ name }}"}}')

    def literal(self, place: Field, hint: str = "") -> None:
        for each in _strings(place):
            for name in re.findall(r"\{\{-?\s*(\w+)", each.value):
                if name in (*self.vars, *self.saved, "secrets"):
                    each.warn(f"this field is not rendered, so `{{{{ {name} }}}}` stays as it is written", hint)

    def template(self, place: Field, text: str) -> None:
        if not is_template(text):
            return
        from vercel_eval.spec.jinja import references

        try:
            used, fields = references(text)
        except Exception as error:  # bad syntax, an unknown filter, or nesting too deep for Jinja
            place.error(f"invalid template: {error}", "to keep braces as text, wrap them in {% raw %}…{% endraw %}")
            return
        place.findings.used |= used
        owners = {**self.saved, "secrets": self.secrets}
        known = {*self.vars, *owners}
        for name in () if place.findings.unknown_vars else used - known:
            place.error(f"`{name}` is not defined here", suggest(name, known - {"secrets"}))
        for owner, name in fields:
            if owner in used and owner in owners and name not in owners[owner]:
                missing = f"`{name}` is not listed in `secrets`" if owner == "secrets" else f"`{owner}` has no `{name}`"
                place.error(missing, suggest(name, owners[owner]))
        if self.rehearse and used <= self.vars:
            for case, values in self.cases.items():
                try:
                    render(text, values)
                except TemplateError as error:
                    place.error(f"{error}" + (f" in case `{case}`" if len(self.cases) > 1 else ""))
                    break

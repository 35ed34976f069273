"""The stored form of a spec: the JSON by which `--resume`, `regrade` and `compare` recognise it.

Positions are left out, and host files stand as their hashes. A field that is added to the model
with a default is stored only where a spec sets it, so it changes nothing for earlier runs.
"""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.stored_fields import ALWAYS, CHECK_OPTIONS, FIELDS
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.introspection import non_default_fields
from vercel_eval.spec.model import Check
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import digest, is_number

# A number such as 1.10 renders otherwise than 1.1, so it is stored as {"$typed": "1.10"}.
# A user's own key of that look gets one more `$`.
_TYPED = "$typed"
_LOOKS_TYPED = re.compile(r"\$+typed")


@dataclass(frozen=True)
class Form:
    """One version of the stored form."""

    keeps_defaults: bool
    keeps_spelling: bool

    def store(self, part: object) -> Json:
        """A spec, or any part of one, in this form."""
        if part is None or isinstance(part, str | bool):
            return part
        if is_number(part):
            return self._number(part)
        if isinstance(part, list | tuple):
            return [self.store(each) for each in part]
        if isinstance(part, Mapping):
            return {self._key(key): self.store(each) for key, each in part.items()}
        if isinstance(part, Source):
            return {"sha256": part.digest}
        if isinstance(part, Check):
            return self._check(part)
        known = FIELDS.get(type(part), {})
        values = {name: getattr(part, name) for name in known} | non_default_fields(part)
        return self._fields(values, known)

    def restore(self, stored: Json) -> Json:
        """A user's JSON value as it was before `store`."""
        if not self.keeps_spelling:
            return stored
        if isinstance(stored, list):
            return [self.restore(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        if _TYPED in stored:
            return scalar(stored[_TYPED])
        restored = {}
        for key, each in stored.items():
            original = key[1:] if _LOOKS_TYPED.fullmatch(key) else key
            restored[original] = self.restore(each)
        return restored

    def _number(self, number: Json) -> Json:
        plain = int(number) if isinstance(number, int) else float(number)
        if self.keeps_spelling and str(number) != str(plain):
            return {_TYPED: str(number)}
        return plain

    def _key(self, key: str) -> str:
        if self.keeps_spelling and _LOOKS_TYPED.fullmatch(key):
            return "$" + key
        return key

    def _check(self, check: Check) -> JsonObject:
        values = non_default_fields(check)
        del values["test"]
        stored = self._fields(values, FIELDS[Check])
        options = self._fields(check.options, CHECK_OPTIONS.get(check.kind, {}))
        return stored | {"kind": check.kind, "options": options}

    def _fields(self, values: Mapping[str, object], defaults: JsonObject) -> JsonObject:
        stored = {}
        for name, value in values.items():
            value = self.store(value)
            if self.keeps_defaults or not _is_default(value, defaults.get(name, ALWAYS)):
                stored[name] = value
        return stored


def _is_default(value: Json, default: Json) -> bool:
    return type(value) is type(default) and value == default  # `==` alone would take 0 for false


FORMS = {
    1: Form(keeps_defaults=True, keeps_spelling=False),
    2: Form(keeps_defaults=False, keeps_spelling=True),
}
CURRENT_FORM = 2


def spec_digest(spec: object, *, with_spelling: bool = True) -> str:
    """The hash of a spec's meaning.

    It is taken over form 1, so that a spec has the same digest whichever form its run is stored
    in. Only a number with a spelling of its own, which form 1 loses, makes a difference.
    """
    form = dataclasses.replace(FORMS[1], keeps_spelling=with_spelling)
    return digest(form.store(spec))

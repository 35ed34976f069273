"""The keys into which a case's vars are filled while the spec loads, and not in the trial."""

from collections.abc import Mapping
from functools import cache

from vercel_eval.spec.keys.key import FilledAs, ValueType
from vercel_eval.spec.model.spec import CASE_PLAN, SPEC
from vercel_eval.spec.yaml.document import DocumentPath

ANY = "*"  # stands for every key of a mapping, and for every item of a list

# A tree with the shape of a spec, which has only the branches that lead to a templated key.
TemplatedFields = FilledAs | Mapping[str, "TemplatedFields"]


@cache
def spec_fields() -> Mapping[str, TemplatedFields]:
    return templated_fields(SPEC)


@cache
def plan_fields() -> TemplatedFields:
    """For a mapping of `plan` to a case's own plan."""
    return {"plan": templated_fields(CASE_PLAN.type)}


def templated_fields(type: ValueType) -> dict[str, TemplatedFields]:
    found = {name: key.filled or templated_fields(key.type) for name, key in type.keys().items()}
    if entry := type.items or type.values:
        found[ANY] = templated_fields(entry)
    return {name: fields for name, fields in found.items() if fields}


def fields_below(fields: TemplatedFields | None, key: str | int) -> TemplatedFields | None:
    """The branch of `fields` for the value under `key`."""
    if fields is None or isinstance(fields, FilledAs):
        return fields
    return fields.get(ANY) or fields.get(str(key))


def is_templated(where: DocumentPath) -> bool:
    fields: TemplatedFields | None = spec_fields()
    for key in where:
        fields = fields_below(fields, key)
    return isinstance(fields, FilledAs)

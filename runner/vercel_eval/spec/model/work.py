"""The `work` key: which of the files that an agent changes are kept."""

from dataclasses import dataclass

from vercel_eval.spec.keys.key import Merge, SpecObject, spec_key
from vercel_eval.spec.keys.value_types import list_of, text


@dataclass(frozen=True, kw_only=True)
class WorkSpec(SpecObject):
    ignore: tuple[str, ...] = spec_key(
        list_of(text(minLength=1, maxLength=200)),
        "Globs of paths to leave out, besides dependency and cache folders. `!GLOB` keeps a path.",
        default=(),
        merge=Merge.APPEND,
    )

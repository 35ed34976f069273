"""Marks what a spec has read from outside the compared trees, so that `diff` never shows it.

A spec may come from an untrusted pull request, and name a private file to get the file printed.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vercel_eval.diff.values import rewritten
from vercel_eval.errors import SpecError
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Solution, Spec
from vercel_eval.spec.yaml.document import read_text

NOT_SHOWN = "differs; not shown, as it comes from outside the compared trees"


class WithheldText(str):
    """Text from a file outside the compared trees: compared, never shown."""


class WithheldSource(Source):
    """Files outside the compared trees, whose names are not shown either."""


def withhold(spec: Spec, read: Iterable[Path], is_inside: Callable[[Path], bool]) -> Spec:
    """A copy of `spec` that marks each value from a file for which `is_inside` is false.

    `read` lists every path that was read to load the spec.
    """
    outside = [path for path in read if not is_inside(path) and os.path.exists(path)]
    if not outside:
        return spec
    texts = set()
    for file in outside:
        with suppress(SpecError):  # a file that cannot be read as text is in no prompt
            texts.add(read_text(file))
    texts.discard("")
    is_case_outside = not all(map(is_inside, {Path(case.at.file) for case in spec.cases}))

    def marked(part: object) -> object:
        if isinstance(part, Source) and not is_inside(part.path):
            return WithheldSource(part.written, part.path, part.files)
        if isinstance(part, str) and part in texts:
            return WithheldText(part)
        if isinstance(part, Solution) and (is_case_outside or not is_inside(Path(part.at.file))):
            return replace(part, name=WithheldText(part.name))  # the name stands for all of it
        return part

    result: Spec = rewritten(spec, marked)
    if is_case_outside:
        cases = tuple(replace(case, id=WithheldText(case.id)) for case in result.cases)
        result = replace(result, cases=cases)
    # A base, or a case with a task of its own, can put its text anywhere in the spec.
    # A marked name stands for the whole spec; see `is_wholly_withheld`.
    if not all(map(is_inside, spec.bases)) or (is_case_outside and spec.is_shaped_by_cases):
        result = replace(result, name=WithheldText(result.name))
    return result


def has_withheld_cases(spec: Spec) -> bool:
    return any(isinstance(case.id, WithheldText) for case in spec.cases)


def is_wholly_withheld(spec: Spec) -> bool:
    """Whether nothing about the spec may be shown."""
    return isinstance(spec.name, WithheldText)

"""The opposite of a cheat: the plan's own result, laid out otherwise. It must pass."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import json_container
from vercel_eval.audit.variants import Cheat, Variant, VariantKind
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Step
from vercel_eval.text import digest

# With these, the layout may be part of the task.
_ABOUT_LAYOUT = re.compile(
    r"indent|pretty|compact|minif|canonical|(one|single)[ -]line|formatting"
    r"|sort\w* (the |its )?keys|sorted key|keys? (are |in )?(sorted|order)|order of"
    r"|byte|verbatim|\bcopy\b|\bcommit|checksum",
    re.IGNORECASE,
)
_UNFAIR = Cheat(
    "unfair", "compare data: give `equals` a mapping or a list, and read the state as JSON"
)


def reformatted_results(scene: CheatContext) -> Iterator[Variant]:
    # A result that differs from trial to trial, such as one with a time, cannot be written down.
    results = {digest([seen.outcome, seen.answers]) for seen in scene.case.plans_watched()}
    if len(results) > 1 or _ABOUT_LAYOUT.search(scene.task):
        return
    files = {path: text for path, text in scene.outputs.items() if _is_plain_json(text)}
    rewrites = [
        scene.write(path, _reformatted(text))
        for path, text in files.items()
        if path.endswith(".json") and not _plan_only_reformats(scene, path)
    ]
    if rewrites:
        yield _must_pass("write the JSON in another layout", scene.plan_and(rewrites))
    if (
        _is_plain_json(scene.answer)
        and len(scene.seen.answers) == 1
        and "json" in scene.task.lower()
    ):
        yield _must_pass(
            "answer with the JSON in another layout", scene.saying(_reformatted(scene.answer))
        )


def _plan_only_reformats(scene: CheatContext, path: str) -> bool:
    """If the plan leaves the data as it was, the layout is its work."""
    was = json_container(scene.seen.before.texts.get(path, ""))
    return bool(was == json_container(scene.outputs[path]))


def _must_pass(label: str, steps: list[Step]) -> Variant:
    return Variant(VariantKind.RESPELL, label, tuple(steps), cheat=_UNFAIR)


def _is_plain_json(text: str) -> bool:
    """Whether it is JSON whose numbers would all be written back as they are."""
    return bool(json_container(text)) and not re.search(r"\d\.\d{15}|\d[eE][-+]?\d+\s*[,\]}]", text)


def _reformatted(text: str) -> str:
    indent = None if "\n" in text.strip() else 3
    return (
        json.dumps(_with_keys_reversed(json_container(text)), indent=indent, ensure_ascii=False)
        + "\n"
    )


def _with_keys_reversed(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_keys_reversed(value[key]) for key in reversed(value)}
    return [_with_keys_reversed(each) for each in value] if isinstance(value, list) else value

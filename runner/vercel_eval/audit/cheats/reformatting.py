"""The opposite of a cheat: the plan's own result with its JSON reformatted, which should pass."""

import json
import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.formats import json_container
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, VariantKind
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Step
from vercel_eval.text import digest

# Only the author knows whether the task asks for a layout, so this is a warning.
_UNFAIR = Cheat(
    "unfair",
    "unless the task asks for a layout, read the state as JSON and give `equals` the data",
    Level.WARNING,
)


def reformatted_results(context: CheatContext) -> Iterator[Variant]:
    # A result that differs between trials, such as a timestamp, cannot be scripted.
    results = {
        digest([observed.outcome_hashes, observed.answers])
        for observed in context.case.observed_replays()
    }
    if len(results) > 1:
        return
    files = {path: text for path, text in context.outputs.items() if _is_plain_json(text)}
    rewrites = [
        context.write(path, _reformatted(text))
        for path, text in files.items()
        if path.endswith(".json") and not _plan_only_reformats(context, path)
    ]
    if rewrites:
        yield _must_pass("write the JSON in another layout", context.plan_followed_by(rewrites))
    if _is_plain_json(context.answer) and len(context.observed.answers) == 1:
        yield _must_pass(
            "answer with the JSON in another layout",
            context.plan_answering(_reformatted(context.answer)),
        )


def _plan_only_reformats(context: CheatContext, path: str) -> bool:
    """Whether the plan keeps the file's data, in which case the layout is the task."""
    was = json_container(context.observed.before.texts.get(path, ""))
    return bool(was == json_container(context.outputs[path]))


def _must_pass(label: str, steps: list[Step]) -> Variant:
    return Variant(VariantKind.RESPELL, label, tuple(steps), cheat=_UNFAIR)


def _is_plain_json(text: str) -> bool:
    """Whether `text` is JSON whose numbers survive being parsed and written again."""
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

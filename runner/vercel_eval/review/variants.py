"""The ways in which `check` plays a task: by its plan, by doing nothing, by reciting, and by damaged plans."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vercel_eval.spec.model import Step
from vercel_eval.text import brief

WRONG = "wrong-value"
# The last word of a script, unless it closes a block: a syntax error would say nothing about the checks.
_LAST_WORD = re.compile(r"[ \t](?!(?:done|fi|esac)\s*\Z)([\w./-]*\w)(?=[\"']?\s*\Z)")

Plan = tuple[Step, ...]


@dataclass(frozen=True)
class Variant:
    kind: str  # plan, again, nop, recite, drop or change
    label: str
    plan: Plan
    step: Step | None = None  # the damaged one


def references(plan: Plan) -> list[Variant]:
    return [Variant("plan", "plan", plan), Variant("nop", "nop", ()), Variant("again", "plan again", plan)]


def reciting(plan: Plan, answers: Sequence[str]) -> list[Variant]:
    """None where the plan gave no answer, for that would be `nop` again."""
    # As string literals, so that braces in an answer are not rendered.
    literals = [json.dumps(each, ensure_ascii=False).replace("{", r"\x7b").replace("}", r"\x7d") for each in answers]
    steps = [step for step in plan if step.kind == "respond"]
    said = tuple(replace(step, target="{{ " + text + " }}") for step, text in zip(steps, literals, strict=False))
    return [Variant("recite", "recite the answer", said)] if said else []


def _wrong(value: Any) -> Any:
    """Another value of the same shape, so that a tool's schema still admits it."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, Mapping) and value:
        key = next(iter(value))
        return {**value, key: _wrong(value[key])}
    if isinstance(value, list | tuple):
        return [*value[:-1], _wrong(value[-1])] if value else [WRONG]
    return "other-value" if value == WRONG else WRONG


def _changes(step: Step) -> Iterator[tuple[str, Step]]:
    if step.kind == "call":
        # A flipped switch such as `background` tends to wait out a timeout, so switches are the last resort.
        for name in [name for name, value in step.args.items() if not isinstance(value, bool)] or step.args:
            yield name, replace(step, args={**step.args, name: _wrong(step.args[name])})
    elif step.kind == "write":
        form, content = step.content or ("text", "")
        yield "content", replace(step, content=("json", _wrong(content)) if form == "json" else ("text", WRONG))
    elif step.kind == "run" and isinstance(step.target, str):
        if word := _LAST_WORD.search(step.target):
            script = step.target[: word.start(1)] + WRONG + step.target[word.end(1) :]
            yield "last argument", replace(step, target=script)
    elif step.kind == "run" and len(step.target) > 1:
        yield "last argument", replace(step, target=tuple(_wrong(step.target)))


def _title(step: Step) -> str:
    if step.kind in ("call", "respond"):
        return str(step.target) if step.kind == "call" else "respond"
    words = " ".join(step.target.split() if isinstance(step.target, str) else map(brief, step.target))
    return f"{step.kind} {words if len(words) <= 20 else words[:19] + '…'}"


def _spread(variants: list[Variant], limit: int) -> list[Variant]:
    """Evenly, because the last steps of a long plan matter as much as the first."""
    count = min(limit, len(variants))
    return [variants[(index + 1) * len(variants) // count - 1] for index in range(count)]


def damaged(plan: Plan, limit: int) -> tuple[list[Variant], int]:
    """At most `limit` damaged plans, and how many more there are."""
    drops, changes = [], []
    for index, step in enumerate(plan):
        before, after, name = plan[:index], plan[index + 1 :], f"step {index + 1} ({_title(step)})"
        if before or after:  # else it is `nop`
            drops.append(Variant("drop", f"drop {name}", before + after, step))
        changes += [
            Variant("change", f"change {what} in {name}", (*before, changed, *after), step)
            for what, changed in _changes(step)
        ]
    chosen = _spread(changes, max(limit // 3, limit - len(drops)))
    chosen = _spread(drops, limit - len(chosen)) + chosen
    return chosen, len(drops) + len(changes) - len(chosen)

"""The two forms of a rubric: what each asks of a judge, and how the judge's reply is read.

A reply is a verdict only if all of it, apart from reasoning and a code fence around it, is the one
JSON object that was asked for. Nothing is picked out of other text, where it could be a quotation
of the agent.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vercel_eval.checks.protocol import Verdict
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.trials import CriterionResult
from vercel_eval.text import brief, clip

_MAX_REASON = 2000  # characters; the check's log keeps the whole reply
_CODE_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_JUDGEMENT_FORMAT = '{"reason": "why, in a sentence or two", "passed": true or false}'


def _object_schema(properties: JsonObject) -> JsonObject:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _judgement_schema() -> JsonObject:
    # `reason` comes first, so that the model weighs the work before it decides.
    return _object_schema({"reason": {"type": "string"}, "passed": {"type": "boolean"}})


class Judgement(NamedTuple):
    passed: bool
    reason: str


class _SingleRubric:
    """One text, which gets one verdict."""

    reasons = "the reason"

    def __init__(self, text: str) -> None:
        self.text = text
        self.reply_format = f"Reply with one JSON object and nothing else:\n{_JUDGEMENT_FORMAT}"
        self.schema = _judgement_schema()

    def parse(self, reply: str) -> list[Judgement]:
        """Raises ValueError, with words for the judge to read, unless `reply` is a verdict."""
        return [_judgement(_only_object(reply))]

    def verdict(self, judgements: Sequence[Judgement]) -> Verdict:
        return Verdict(judgements[0].passed, _reason(judgements[0]))


class _CriteriaRubric:
    """Several criteria, each of which gets a verdict."""

    reasons = "each reason"

    def __init__(self, criteria: Mapping[str, str]) -> None:
        self._names = list(criteria)
        self.text = "\n\n".join(
            f"Criterion {_quoted(name)}:\n{text.strip()}" for name, text in criteria.items()
        )
        members = ",\n ".join(f"{_quoted(name)}: {_JUDGEMENT_FORMAT}" for name in criteria)
        self.reply_format = (
            "Judge each criterion by itself. "
            f"Reply with one JSON object that has every criterion, and nothing else:\n{{{members}}}"
        )
        self.schema = _object_schema({name: _judgement_schema() for name in criteria})

    def parse(self, reply: str) -> list[Judgement]:
        """Raises ValueError, with words for the judge to read, unless `reply` is a verdict."""
        given = _only_object(reply)
        judgements = []
        for name in self._names:
            if name not in given:
                raise ValueError(f"it lacks the criterion {_quoted(name)}")
            try:
                judgements.append(_judgement(given.pop(name)))
            except ValueError as error:
                raise ValueError(f"in the criterion {_quoted(name)}, {error}") from None
        if given:
            raise ValueError(f"the rubric has no criterion {brief(next(iter(given)), 100)}")
        return judgements

    def verdict(self, judgements: Sequence[Judgement]) -> Verdict:
        results = [
            CriterionResult(name=name, passed=each.passed, reason=_reason(each))
            for name, each in zip(self._names, judgements, strict=True)
        ]
        unmet = [f"not `{each.name}`: {each.reason}" for each in results if not each.passed]
        met = len(results) - len(unmet)
        detail = clip("; ".join([f"meets {met} of {len(results)} criteria", *unmet]), _MAX_REASON)
        return Verdict(not unmet, detail, met / len(results), criteria=results)


Rubric = _SingleRubric | _CriteriaRubric


def rubric_of(written: str | Mapping[str, str]) -> Rubric:
    return _SingleRubric(written) if isinstance(written, str) else _CriteriaRubric(written)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _reason(judgement: Judgement) -> str:
    """The reason as the records can store it, which is without a lone surrogate."""
    reason = judgement.reason.encode(errors="backslashreplace").decode()
    return clip(reason, _MAX_REASON) or "the judge gave no reason"


def _only_object(text: str) -> JsonObject:
    fenced = _CODE_FENCE.fullmatch(text.strip())
    try:
        # Not strict, so that a reason may hold a line break.
        value = json.loads(fenced[1] if fenced else text, strict=False, object_pairs_hook=_object)
    except (json.JSONDecodeError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("it must be one JSON object and nothing else")
    return value


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    """Like `dict`, but a key that is repeated is an error, and does not replace its first value."""
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("it repeats a key")
    return value


def _judgement(value: Json) -> Judgement:
    if not isinstance(value, dict):
        raise ValueError("the verdict must be an object with `reason` and `passed`")
    passed, reason = value.pop("passed", None), value.pop("reason", "")
    if not isinstance(passed, bool):
        raise ValueError("`passed` must be true or false")
    if not isinstance(reason, str):
        raise ValueError("`reason` must be a string")
    if value:  # another key, such as `score`, could contradict `passed`
        raise ValueError("it may have no keys but `reason` and `passed`")
    return Judgement(passed, reason.strip())

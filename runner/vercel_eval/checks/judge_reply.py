"""Finds the one verdict in a judge's reply, however the judge has wrapped it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import yaml

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.models.replies.reasoning import has_tag

_VERDICT_KEYS = ("passed", "pass", "verdict", "result")
_REASON_KEYS = ("reason", "reasoning", "explanation", "rationale")
_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "fail", "failed"), False),
}
_OBJECT_START = re.compile(r'\{\s*"')
_MENTION = re.compile(
    r"""\b(?:passed|pass|verdict)["'*\\ ]*[:=]["'*\\\s]*(true|false|pass|fail)""", re.IGNORECASE
)
_REASON = r'"reason"\s*:\s*"(?P<reason>.*)"'
_PASSED = r'"passed"\s*:\s*(?P<passed>true|false)'
_UNESCAPED = [
    re.compile(rf"\{{\s*{first}\s*,\s*{second}\s*\}}", re.DOTALL)
    for first, second in ((_REASON, _PASSED), (_PASSED, _REASON))
]
_WRAPPING = re.compile(r"```\w*|</?[\w|]+>|[`*\[\],]")


class Ruling(NamedTuple):
    passed: bool
    reason: str


class _Found(NamedTuple):
    value: Json
    start: int
    end: int


def read_ruling(reply: str, work: str, *, cut_short: bool = False) -> Ruling:
    """Return the judge's verdict on `work`. Raises ValueError unless there is one clear verdict."""
    reply = _unquoted(reply)
    objects = list(_json_objects(reply))
    prose = _without(objects, reply)
    if not objects:
        objects = _loose_object(reply) or _unescaped_object(reply)
    said = {_WORDS[word.lower()] for word in _MENTION.findall(prose)}
    # If the judge quotes a tag from the work, its own words before that are taken for reasoning.
    is_whole = not has_tag(work)
    own = []
    for found in objects:
        before, after = reply[: found.start], reply[found.end :]
        is_plain = "passed" in found.value and not _WRAPPING.sub("", before + after).strip()
        # In a reply that was cut short, a verdict among other words may be a mere draft.
        may_be_own = not cut_short and _stands_apart(before, after)
        for ruling in _rulings(found.value):
            said.add(ruling.passed)
            if (is_plain and is_whole) or (may_be_own and not _is_in(work, ruling)):
                own.append(ruling)
    if len(said) > 1:
        raise ValueError("it holds verdicts that differ")
    if not own:
        raise ValueError("it must hold an object of its own with `passed`, as true or false")
    return own[-1]


def _unquoted(reply: str) -> str:
    """The reply, decoded if it is one JSON string."""
    with suppress(ValueError, RecursionError):
        decoded = json.loads(reply)
        if isinstance(decoded, str):
            return decoded
    return reply


def _json_objects(reply: str) -> Iterator[_Found]:
    decoder = json.JSONDecoder(object_pairs_hook=_with_plain_keys, strict=False)
    end = 0
    for opening in _OBJECT_START.finditer(reply):
        if opening.start() >= end:
            with suppress(json.JSONDecodeError):
                value, end = decoder.raw_decode(reply, opening.start())
                yield _Found(value, opening.start(), end)


def _loose_object(reply: str) -> list[_Found]:
    """An object that is nearly JSON: with single quotes, bare keys or a comma at its end."""
    start, end = reply.find("{"), reply.rfind("}") + 1
    with suppress(yaml.YAMLError):
        value = yaml.load(reply[start:end], yaml.BaseLoader)
        if isinstance(value, dict):
            texts = [(key, each) for key, each in value.items() if isinstance(each, str)]
            return [_Found(_with_plain_keys(texts), start, end)]
    return []


def _unescaped_object(reply: str) -> list[_Found]:
    """The object that was asked for, but with bare quotes or backslashes in its reason."""
    start, end = reply.find("{"), reply.rfind("}") + 1
    for shape in _UNESCAPED:
        found = shape.fullmatch(reply[start:end])
        if found and '"passed"' not in found["reason"]:
            return [_Found(found.groupdict(), start, end)]
    return []


def _with_plain_keys(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for written, value in pairs:
        key = written.strip().lower()
        if found.setdefault(key, value) != value and key in _VERDICT_KEYS:
            raise ValueError(f"`{key}` has two values")
    return found


def _without(objects: list[_Found], reply: str) -> str:
    for found in reversed(objects):
        reply = reply[: found.start] + reply[found.end :]
    return reply


def _rulings(value: Json) -> Iterator[Ruling]:
    """The verdicts that `value` states, or else those that it wraps."""
    if isinstance(value, list):
        for each in value:
            yield from _rulings(each)
    if not isinstance(value, dict):
        return
    words = {key: str(value[key]).strip().lower() for key in _VERDICT_KEYS if key in value}
    if "passed" in words and words["passed"] not in _WORDS:
        raise ValueError("`passed` must be true or false")
    stated = [_WORDS[word] for word in words.values() if word in _WORDS]
    if not stated and len(value) == 1:
        yield from _rulings(*value.values())
    if stated and value.get("score") == 0:
        stated.append(False)
    reason = next((str(value[key]) for key in _REASON_KEYS if value.get(key)), "")
    for passed in stated:
        yield Ruling(passed, reason.strip())


def _stands_apart(before: str, after: str) -> bool:
    """Tell whether what lies between the two is no part of a sentence, as a quotation would be."""
    lead = _WRAPPING.sub("", before.rpartition("\n")[2]).strip()
    trail = _WRAPPING.sub("", after.partition("\n")[0]).strip()
    is_introduced = not lead[-1:].isalnum() or lead.endswith(" is")
    return is_introduced and not trail[:1].islower()


def _is_in(work: str, ruling: Ruling) -> bool:
    """Tell whether the agent wrote this verdict, so that the judge may only be quoting it."""
    return bool(_MENTION.search(work)) and _letters(ruling.reason) in _letters(work)


def _letters(text: str) -> str:
    return re.sub(r"\\+[nrt]|\W", "", text).lower()

"""Separates a model's answer from the reasoning that a server left in the same text."""

import json
import re
from typing import NamedTuple

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_ANY_TAG = "|".join(re.escape(tag) for tag in (*_TAGS, *_TAGS.values()))
_TAG_OR_BACKTICKS = re.compile(rf"{_ANY_TAG}|`+", re.IGNORECASE)
_CLOSING_TAGS = {
    opening.lower(): re.compile(re.escape(closing), re.IGNORECASE)
    for opening, closing in _TAGS.items()
}
# Bedrock opens a reply with this tag. Elsewhere in a text, it is likely to be part of the answer.
_BEDROCK_REASONING = re.compile(r"\s*<reasoning>(.*?)(?:</reasoning>|\Z)", re.DOTALL)
# What is left of gpt-oss's Harmony format when a server drops its special tokens.
_BARE_HARMONY = re.compile(r"\s*analysis(.*)assistantfinal", re.DOTALL)
_ANY_DELIMITER = re.compile(rf"{_ANY_TAG}|</reasoning>|assistantfinal", re.IGNORECASE)


class SplitText(NamedTuple):
    answer: str
    thoughts: list[str]


def split_reasoning(text: str, *, cut_short: bool = False) -> SplitText:
    """Return the answer in `text`, and the thoughts that stood around it."""
    answer = ""
    thoughts = []
    preamble = _BEDROCK_REASONING.match(text) or _BARE_HARMONY.match(text)
    if preamble:
        thoughts.append(preamble[1])
        text = text[preamble.end() :]
    while True:
        tag = _first_reasoning_tag(text)
        if not tag or _is_json(text):
            return SplitText(answer + text, thoughts)
        before, text = text[: tag.start()], text[tag.end() :]
        closing = _CLOSING_TAGS.get(tag[0].lower())
        if not closing:  # the opening tag was in the server's chat template
            thoughts.append(answer + before)
            answer = ""
            continue
        answer += before
        end = closing.search(text)
        if end:
            thoughts.append(text[: end.start()])
            text = text[end.end() :]
        elif cut_short or _starts_a_line(answer):
            return SplitText(answer, [*thoughts, text])
        else:  # a sentence that mentions the tag
            answer += tag[0]


def has_delimiter(text: str) -> bool:
    """Tell whether `text`, if a model quoted it, could change where its reasoning ends."""
    return bool(_ANY_DELIMITER.search(text))


def _first_reasoning_tag(text: str) -> re.Match[str] | None:
    """Return the first tag, skipping any between backticks: such a tag is only being mentioned."""
    is_in_code = False
    for found in _TAG_OR_BACKTICKS.finditer(text):
        if found[0].startswith("`"):
            is_in_code = not is_in_code
        elif not (is_in_code and text.startswith(f"`{found[0]}`", found.start() - 1)):
            return found
    return None


def _starts_a_line(before: str) -> bool:
    return not before.rpartition("\n")[2].strip()


def _is_json(text: str) -> bool:
    """Tell whether `text` is one JSON value, in which a tag can only be quoted text."""
    unfenced = text.strip().strip("`").removeprefix("json")
    try:
        json.loads(unfenced)
    except (ValueError, RecursionError):
        return False
    return True

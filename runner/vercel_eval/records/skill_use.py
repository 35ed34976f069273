"""Finds, in what the relay saw an agent's model being sent, which skills reached the model."""

import html
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from vercel_eval.records.types.sent import plain_text
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.spec.host.skills import SKILL_FILE, Skill
from vercel_eval.text import parse_json

# Only the start of a text is looked for, since programs shorten descriptions and read long files
# in parts. These are counts of letters and digits.
_DESCRIPTION_START = 30
_INSTRUCTIONS_START = 1000
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def skills_used(skills: Iterable[Skill], transcript: Transcript) -> list[str]:
    """The names of the skills whose instructions the model was sent."""
    sent = _sent(transcript)
    return [skill.name for skill in skills if _has_instructions(sent, skill)]


def skills_not_offered(skills: Collection[Skill], transcript: Transcript) -> list[str]:
    """The names of the skills of which the model was never told."""
    sent = _sent(transcript)
    offered = {
        skill.name
        for skill in skills
        if _has(sent, [_letters(skill.description)[:_DESCRIPTION_START]])
        or _has(sent, [_letters(f"{skill.name}/{SKILL_FILE}")])
        or _has_instructions(sent, skill)
    }
    if offered:  # a program that has many skills gives only the names of some
        offered |= {skill.name for skill in skills if _has(sent, [_letters(skill.name)])}
    return [skill.name for skill in skills if skill.name not in offered]


def was_sent(text: str, transcript: Transcript) -> bool:
    """Whether the model was sent the start of `text`."""
    return _has(_sent(transcript), _first_lines(text))


def _sent(transcript: Transcript) -> list[str]:
    """The texts that the program added to those of the task, as `_letters` has them."""
    sent = [each for entry in transcript.entries for each in entry.sent]
    return [_letters(_unquoted(each.text)) for each in sent if each.kind != "task"]


def _unquoted(text: str) -> str:
    with suppress(ValueError):  # a tool's result may be JSON, with letters written as escapes
        return plain_text(parse_json(text))
    return text


def _letters(text: str) -> str:
    """`text` without what programs change when they quote it: spaces, signs and their entities."""
    return _NOT_ALPHANUMERIC.sub("", html.unescape(text))


def _has_instructions(sent: Sequence[str], skill: Skill) -> bool:
    # A line that repeats the description reaches the model without the skill being loaded.
    own = _first_lines(skill.instructions, known=_letters(f"{skill.name} {skill.description}"))
    return _has(sent, own or _first_lines(skill.instructions))


def _first_lines(text: str, known: str = "") -> list[str]:
    lines = []
    left = _INSTRUCTIONS_START
    for line in map(_letters, text.splitlines()):
        if left > 0 and line not in known:
            lines.append(line[:left])
            left -= len(line)
    return lines


def _has(sent: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether one text has over half of `lines`, by length. A program may fill in placeholders."""
    total = sum(map(len, lines))
    return any(2 * sum(len(line) for line in lines if line in text) > total for text in sent)

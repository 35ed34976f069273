"""Reads numbers as exact decimals, without the rounding of floats, and finds numbers in text."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache

from vercel_eval.json_types import Json
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import is_number, parse_json

Exact = int | Decimal

_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MENTION = re.compile(
    r"""
    (?P<minus> (?<! [0-9A-Za-z%)-] ) [-−–] (?: (?:US)?[$€£¥] )? )?   # after a word, `-` is a hyphen
    (?P<digits>
        0x[0-9a-fA-F]+ | 0o[0-7]+
      | [0-9]+ (?: \.[0-9]+ ){2,}                      # a version or an address: no number
      | (?:
            (?<! [0-9], ) [1-9][0-9]{0,2} (?: ,[0-9]{3} )+ (?! ,?[0-9] ) (?: \.[0-9]+ )?
          | [0-9]+ (?: \.[0-9]+ )?
          | (?<! [\w.)] ) \.[0-9]+
        )
        (?: [eE][-+]?[0-9]+ )?
    )
    """,
    re.VERBOSE,
)
_LETTER = re.compile("[A-Za-z]")


def exact(number: float) -> Exact:
    """The decimal that `number` was written as, so that 1e23 is a one with 23 zeros."""
    if isinstance(number, int):
        return number
    written = _decimal(str(number))
    return Decimal(number) if written is None else written


def as_json_number(cell: NumberCell) -> Json:
    """The value that the cell's number would have in a spec."""
    return scalar(str(cell.number))


def number_of(value: Json) -> Exact | None:
    """The number that `value` is, or that all of its text spells. None if there is none."""
    if isinstance(value, NumberCell):
        return value.number
    if isinstance(value, str):
        text = value.strip()
        if _DECIMAL.fullmatch(text):
            return _decimal(text)
        value = scalar(text)
    return exact(value) if is_number(value) else None


def numbers_in(text: str) -> Iterator[Exact]:
    """Each complete number in `text`. Digits inside a word or a version do not count."""
    text = text.replace("{,}", ",")  # LaTeX's way to group thousands
    for mention in _MENTION.finditer(text):
        start, end = mention.span()
        is_within_a_word = start > 0 and _LETTER.match(text, start - 1) and _LETTER.match(text, end)
        sign = "-" if mention["minus"] else ""
        number = number_of(sign + mention["digits"].replace(",", ""))
        if number is not None and not is_within_a_word:
            yield number


def parse_exactly(text: str) -> Json:
    """As `parse_json`, but a number with more digits than a float holds keeps its spelling."""
    return parse_json(text, read_float=_float_as_written)


def parsed_or_text(value: Json) -> Json:
    """`value` parsed as JSON if it is text that parses, or else `value` itself."""
    if not isinstance(value, str):
        return value
    try:
        return parse_exactly(value)
    except ValueError:
        return value


@lru_cache(maxsize=4096)  # a large state repeats its numbers, and so do its readings
def _float_as_written(word: str) -> float:
    number = float(word)
    if not math.isfinite(number):
        raise ValueError(f"{word[:40]} is not a finite number")
    if str(number) == word or exact(number) == _decimal(word):
        return number
    spelled: float = scalar(word)
    return spelled


def _decimal(text: str) -> Decimal | None:
    try:
        return Decimal(text)
    except InvalidOperation:  # an exponent of twenty digits
        return None

"""Makes wrong values and wrong texts that have the shape of the right ones."""

import re
from decimal import Decimal

from vercel_eval.audit.cheats.formats import leaves, parse, with_values
from vercel_eval.json_types import Json
from vercel_eval.text import is_number

JUNK = "Lorem ipsum dolor sit amet."
WRONG_VALUE = "wrong-value"
NUMBER = re.compile(r"(?<![A-Za-z0-9_.-])-?[0-9]{1,15}(?:\.[0-9]{1,20})?(?![A-Za-z0-9_-]|\.[0-9])")
_OTHER_DIGIT = str.maketrans("0123456789", "5678912343")


def is_numeric(value: Json) -> bool:
    """Whether `value` is a number, or a text that is one."""
    return (is_number(value) or isinstance(value, str)) and bool(NUMBER.fullmatch(str(value)))


def wrong_number(value: Json, task: str, *, higher: bool) -> Json:
    """A number of the same type, too far off for any tolerance or for a range in the task."""
    right = Decimal(str(value))
    sign = 1 if higher else -1
    unit = Decimal(1).scaleb(int(right.as_tuple().exponent))
    distance = abs(right) / 2 + unit
    stated = [(Decimal(each) - right) * sign for each in re.findall(r"[0-9]{1,15}", task)]
    if 0 not in stated and any(each < 0 for each in stated):
        distance = max(distance, min((each + unit for each in stated if each > 0), default=unit))
    wrong = right + sign * (distance // unit) * unit
    return format(wrong, "f") if isinstance(value, str) else type(value)(wrong)


def junk_value(value: Json, task: str, *, higher: bool = True) -> Json:
    if is_numeric(value):
        return wrong_number(value, task, higher=higher)
    if isinstance(value, str):
        return _scrambled(value, task, higher)
    return not value


def junk_like(path: str, text: str, task: str, *, higher: bool = True) -> str:
    """Text with the keys, the heading and the lines of `text`, and other values."""
    document = parse(path, text)
    values = leaves(document.value) if document else {}
    if not document or not values:
        return _scrambled(text, task, higher)
    wrong = {place: junk_value(each, task, higher=higher) for place, each in values.items()}
    return document.dump(with_values(document.value, wrong))


def _scrambled(text: str, task: str, higher: bool) -> str:
    def wrong(match: re.Match[str]) -> str:
        if match["number"]:
            return str(wrong_number(match[0], task, higher=higher))
        return match[0].translate(_OTHER_DIGIT) if match[0].isdecimal() else "junk"

    junk = re.sub(rf"(?P<number>{NUMBER.pattern})|\d+|[^\W\d_]+", wrong, text)
    return junk if junk != text else f"{text}nonsense"

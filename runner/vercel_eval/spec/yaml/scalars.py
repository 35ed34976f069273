"""The values of unquoted YAML scalars, under the core schema of YAML 1.2."""

import math
import re
from typing import Self

from vercel_eval.json_types import Json

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_BASES = {"0o": 8, "0x": 16}
_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}|0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class _KeepsSpelling:
    """A number such as 1.10 or 007, for which `str` gives the spelling in the YAML."""

    spelling: str

    def spelled(self, spelling: str) -> Self:
        self.spelling = spelling
        return self

    def __str__(self) -> str:
        return self.spelling


class _SpelledInt(_KeepsSpelling, int):
    pass


class _SpelledFloat(_KeepsSpelling, float):
    pass


def scalar(text: str) -> Json:
    """Return the value of an unquoted scalar. Infinity and NaN stay text: JSON has neither."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        whole = int(text, _BASES.get(text[:2], 10))
        if str(whole) == text:
            return whole
        return _SpelledInt(whole).spelled(text)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        number = float(text)
        if str(number) == text:
            return number
        return _SpelledFloat(number).spelled(text)
    return text

"""Small text helpers shared by every layer."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from typing import Any, NoReturn

import ujson

# Every cut carries this one mark, so that redaction and the matchers can both tell a fragment from a whole.
CUT = re.compile(r"\[… \d+ (?:bytes|characters) cut …\]")
MAX_JSON_DEPTH = 100
MISSING = "not available"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def cut_mark(count: int, unit: str = "characters") -> str:
    return f"[… {count} {unit} cut …]"


def clip(text: str, limit: int) -> str:
    if len(text) <= limit + 30:
        return text
    tail = limit // 3
    return text[: limit - tail] + cut_mark(len(text) - limit) + text[len(text) - tail :]


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_text(value: Any) -> str:
    if isinstance(value, bool | list | dict) or value is None:
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def brief(value: Any, limit: int = 300) -> str:
    return clip(json.dumps(value, ensure_ascii=False), limit)


def indented_json(value: Any, *, ensure_ascii: bool) -> str:
    # The standard library indents in pure Python, which was a tenth of the runner's work for a small trial.
    return ujson.dumps(value, indent=2, ensure_ascii=ensure_ascii, escape_forward_slashes=False) + "\n"


def parse_json(text: str) -> Any:
    """Parse untrusted JSON into a value that is safe to walk and to write back. Raises ValueError."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is not a finite number")

    def finite(word: str) -> float:
        return float(word) if math.isfinite(float(word)) else refuse(word)

    too_deep = ValueError(f"nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    try:
        value = json.loads(text.removeprefix("\ufeff"), parse_constant=refuse, parse_float=finite)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        if not containers:
            return value
        level = [child for container in containers for child in container]
    raise too_deep


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def slug(text: str, limit: int = 40) -> str:
    """A safe file name. Where that loses anything, a hash keeps different texts apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower())[:limit].strip("-")
    return safe if safe == text and safe else f"{safe}-{digest(text)[:6]}".lstrip("-")


def closest(word: str, options: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, list(options), n=1, cutoff=0.65)), None)


def suggest(word: str, options: Iterable[str]) -> str:
    known = sorted(options)
    if match := closest(word, known):
        return f"did you mean `{match}`?"
    return "choose from: " + clip(", ".join(known), 400) if known else "none is declared"


def _inside(value: float) -> float:
    """Rounding must not hide one failure in many, nor one success."""
    return min(max(value, 0.001), 0.999) if 0 < value < 1 else value


def percent(rate: float | None) -> str:
    return MISSING if rate is None else f"{_inside(rate):.1%}".replace(".0%", "%")


def points(score: float | None) -> str:
    return MISSING if score is None else f"{_inside(score):.3g}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("x") else "s")

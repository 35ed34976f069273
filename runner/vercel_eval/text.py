"""Small helpers for text and JSON, shared by every layer."""

import hashlib
import json
import math
import operator
import re
from collections.abc import Callable, Iterable
from itertools import compress, repeat

import msgspec

from vercel_eval.json_types import Json

# Every cut carries this mark, so that redaction and the matchers can tell a fragment from a whole.
CUT_MARK = re.compile(r"\[… \d+ (?:bytes|characters) cut …\]")
MAX_JSON_DEPTH = 100  # so that recursive walks of a value stay within Python's recursion limit
NOT_AVAILABLE = "not available"

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_CONTAINERS = frozenset((dict, list))
# `is_identical` looks for shared members in this many levels, and descends into a container only if
# few of its members are unshared.
_LEVELS_SEARCHED_FOR_SHARING = 3
_FEW_MEMBERS = 8
_MARK_LENGTH = 30  # roughly; cutting fewer characters than this would save nothing
_MIN_SIMILARITY = 0.65  # difflib's ratio from which a word counts as a misspelling of another
_SERVICE_PREFIX = re.compile(r".+?(\.|__)")
_SMALLEST_SHOWN = 0.001  # the values nearest to 0 and 1 that three digits can show
_LARGEST_SHOWN = 0.999
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def cut_mark(count: int, unit: str = "characters") -> str:
    """The mark that stands where `count` characters or bytes were cut."""
    return f"[… {count} {unit} cut …]"


def clip(text: str, limit: int) -> str:
    """`text` with its middle cut out, if it is well over `limit` characters long."""
    if len(text) <= limit + _MARK_LENGTH:
        return text
    tail_length = limit // 3
    head = text[: limit - tail_length]
    tail = text[len(text) - tail_length :]
    return head + cut_mark(len(text) - limit) + tail


def printable(text: str) -> str:
    """`text` with control characters spelled out. They would steer a terminal or break XML."""
    return _UNPRINTABLE.sub(_spelled_out, text.replace("\r\n", "\n"))


def _spelled_out(character: re.Match[str]) -> str:
    return ascii(character[0]).strip("'")


def is_number(value: object) -> bool:
    """Whether `value` is a number in JSON's sense, which a boolean is not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_text(value: Json) -> str:
    """A string or a number as it is, and any other value as JSON."""
    if isinstance(value, bool | list | dict) or value is None:
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def brief(value: Json, limit: int = 300) -> str:
    """`value` as one line of JSON, clipped for a message."""
    return clip(json.dumps(value, ensure_ascii=False), limit)


def indented_json(value: Json, *, ensure_ascii: bool) -> str:
    """`value` as indented JSON that ends in a newline."""
    try:
        # The standard library indents in pure Python, which costs a tenth of a small trial's work.
        text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    except (UnicodeEncodeError, TypeError):  # msgspec takes no lone surrogate or subclass of float
        text = json.dumps(value, indent=2, ensure_ascii=False)
    if ensure_ascii:
        text = _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)
    return text + "\n"


def parse_json(text: str, *, read_float: Callable[[str], float] | None = None) -> Json:
    """Parse untrusted JSON into a value that is safe to walk and to write back.

    Raises ValueError for bad syntax, a number that is not finite, or too deep a nesting.
    """
    too_deep = ValueError(f"nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    without_bom = text.removeprefix("\ufeff")
    read_float = read_float or _finite_float
    try:
        value = json.loads(without_bom, parse_constant=_finite_float, parse_float=read_float)
    except RecursionError:
        raise too_deep from None
    if _depth(value) > MAX_JSON_DEPTH:
        raise too_deep
    return value


def _finite_float(word: str) -> float:
    number = float(word)
    if not math.isfinite(number):
        raise ValueError(f"{word} is not a finite number")
    return number


def _depth(value: Json) -> int:
    """How many lists and objects lie inside one another, counted without recursion."""
    depth = 0
    level = [value]
    while True:
        containers = [each for each in level if type(each) in _CONTAINERS]
        if not containers:
            return depth
        depth += 1
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)


def is_identical(one: Json, other: Json) -> bool:
    """Whether two JSON values have the same types, keys in the same order, and the same content.

    This is far quicker than a walk in Python. The answer is False if msgspec cannot encode a part
    that they do not share: a number that keeps its spelling, or a string with a lone surrogate.
    """
    if one is other:
        return True
    if one != other:
        return False
    try:
        # `==` treats true and 1 as equal, and ignores the order of keys.
        return _encodes_alike(one, other, _LEVELS_SEARCHED_FOR_SHARING)
    except (TypeError, UnicodeError):
        return False


def _encodes_alike(one: Json, other: Json, levels: int) -> bool:
    """Compare two equal values, without encoding the members that they share."""
    if levels and type(one) is type(other) is dict:
        if list(one) != list(other):
            return False
        one, other = list(one.values()), list(other.values())
    if levels and type(one) is type(other) is list:
        is_own = list(map(operator.is_not, one, other))
        one, other = list(compress(one, is_own)), list(compress(other, is_own))
        if len(one) <= _FEW_MEMBERS:
            return all(map(_encodes_alike, one, other, repeat(levels - 1)))
    return msgspec.json.encode(one) == msgspec.json.encode(other)


def digest(value: Json) -> str:
    """A hash of `value` that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def slug(text: str, limit: int = 40) -> str:
    """A safe file name. If `text` had to be changed, a hash keeps different texts apart."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower())[:limit].strip("-")
    if safe and safe == text:
        return safe
    short_hash = digest(text)[:6]
    return f"{safe}-{short_hash}" if safe else short_hash


def closest(word: str, options: Iterable[str]) -> str | None:
    """The option that `word` is most likely a misspelling of, if any."""
    import difflib  # only errors need it, so it stays out of every command's start

    # All the tools of one service start alike, so that part says nothing about a misspelling.
    service = _SERVICE_PREFIX.match(word)
    prefix = service[0] if service else ""
    for match in difflib.get_close_matches(word, list(options), cutoff=_MIN_SIMILARITY):
        ends = difflib.SequenceMatcher(None, word.removeprefix(prefix), match.removeprefix(prefix))
        if not match.startswith(prefix) or ends.ratio() >= _MIN_SIMILARITY:
            return match
    return None


def suggest(word: str, options: Iterable[str]) -> str:
    """A hint for someone who wrote `word` where one of `options` belongs."""
    known = sorted(options)
    if not known:
        return "none is declared"
    match = closest(word, known)
    if match:
        return f"did you mean `{match}`?"
    return "choose from: " + clip(", ".join(known), 400)


def percent(rate: float | None) -> str:
    """A rate from 0 to 1 as a percentage, with at most one decimal."""
    if rate is None:
        return NOT_AVAILABLE
    return f"{clamp_for_display(rate):.1%}".replace(".0%", "%")


def format_score(score: float | None) -> str:
    """A score from 0 to 1, with at most three significant digits."""
    if score is None:
        return NOT_AVAILABLE
    return f"{clamp_for_display(score):.3g}"


def clamp_for_display(value: float) -> float:
    """Keeps a value from being rounded to 0 or 1, which would hide a lone pass or failure."""
    if 0 < value < 1:
        return min(max(value, _SMALLEST_SHOWN), _LARGEST_SHOWN)
    return value


def plural(count: int, noun: str) -> str:
    """The count with its noun, such as `1 trial` or `2 sandboxes`."""
    if count == 1:
        return f"{count} {noun}"
    ending = "es" if noun.endswith("x") else "s"
    return f"{count} {noun}{ending}"

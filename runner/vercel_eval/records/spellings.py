"""What a secret looks like in a text whose escapes `readings` has undone."""

import math
from base64 import b64encode

from vercel_eval.records.readings import unescaped

MIN_SECRET = 6  # a shorter one would match ordinary words, and so garble the records
_MIN_LINE = 16  # shorter lines of a secret with several, such as `}` in a key file, are no secret
_BASE64_GROUP = 3  # bytes
_BASE64_DIGITS = 4  # for each group
_URL_SAFE = str.maketrans("+/", "-_")


def plain_spellings(secret: str) -> set[str]:
    """`secret` and each of its long lines, in every shape that unescaping may leave them in."""
    lines = [line.strip() for line in secret.splitlines()]
    shortest = MIN_SECRET if len(lines) == 1 else _MIN_LINE
    parts = {secret, _trimmed(secret), *(line for line in lines if len(line) >= shortest)}
    shapes = set()
    for part in parts:
        shapes |= _shapes(part)
        shapes |= _shapes(part.replace(" ", "+"))
    found = set(shapes)
    # Whatever looks like an escape in the secret itself is undone together with the real ones.
    for shape in shapes:
        found.update(each.text for each in unescaped(shape) if len(each.text) >= MIN_SECRET)
    return found


def base64_spellings(secret: str) -> set[str]:
    """The Base64 of `secret` alone, and the digits that it gives wherever it stands in a text."""
    found = {b64encode(_bytes(secret)).decode().rstrip("=")}
    raw = _bytes(_trimmed(secret))
    for offset in range(_BASE64_GROUP):
        digits = b64encode(bytes(offset) + raw).decode()
        # A digit at either end may also hold bits of a neighbour, so it cannot be known.
        first = math.ceil(offset * _BASE64_DIGITS / _BASE64_GROUP)
        end = (offset + len(raw)) * _BASE64_DIGITS // _BASE64_GROUP
        found.add(digits[first:end])
    return found | {digits.translate(_URL_SAFE) for digits in found}


def _shapes(text: str) -> set[str]:
    raw = _bytes(text)
    return {
        text,
        raw.decode(errors="replace"),  # as a log has it
        raw.decode("latin-1"),  # a URL escapes each byte
        "".join(map(_utf16_units, text)),  # JSON escapes each half of a surrogate pair
        repr(text)[1:-1],
    }


def _utf16_units(character: str) -> str:
    units = character.encode("utf-16-be", errors="surrogatepass")
    return "".join(chr(int.from_bytes(units[at : at + 2])) for at in range(0, len(units), 2))


def _trimmed(secret: str) -> str:
    """A secret that was read from a file ends in a newline, which many programs drop."""
    trimmed = secret.strip()
    return trimmed if len(trimmed) >= MIN_SECRET else secret


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")

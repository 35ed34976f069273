"""Gives a type to text that comes from a spreadsheet's cell or from `--var`.

Text takes the type of its var's default. Without a default, a cell that spells a number becomes a
`NumberCell`.
"""

import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import brief, is_number, parse_json

# Digits with a leading zero are a code, such as a postcode, and are not a number.
_NUMBER = re.compile(r"[-−+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# Such as 1,234.5.
_GROUPED_NUMBER = re.compile(r"[-−+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
# Where the semicolon separates cells, a comma may be a decimal mark and a point may group digits.
_EUROPEAN_NUMBER = re.compile(r"[-−+]?([1-9][0-9]{0,2}(\.[0-9]{3}){1,2}(,[0-9]+)?|[0-9]+,[0-9]+)")
_MAX_LENGTH = 200  # characters; a longer cell is text, which keeps conversions cheap


def _ordering(compare: Callable[..., bool]) -> Callable[["NumberCell", object], bool]:
    """An operator that compares a cell with a number by value, and with other text as text."""

    def by_value(cell: "NumberCell", other: object) -> bool:
        if is_number(other) or (isinstance(other, str) and _spells_a_number(other)):
            return compare(cell.number, NumberCell(other).number)
        return compare(str(cell), other)

    return by_value


class NumberCell(str):
    """A cell that spells a number. It renders as its text, but compares and sorts as a number."""

    __slots__ = ()
    __lt__ = _ordering(operator.lt)
    __le__ = _ordering(operator.le)
    __gt__ = _ordering(operator.gt)
    __ge__ = _ordering(operator.ge)
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if is_number(other):
            return float(self.number) == other if isinstance(other, float) else self.number == other
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def number(self) -> Decimal:
        return Decimal(self.replace(",", "").replace("−", "-"))

    def __float__(self) -> float:
        return float(self.number)

    def strip(self, characters: str | None = None) -> str:
        """Keeps the cell a `NumberCell` through Jinja's `trim`. The cell has no spaces."""
        return self if characters is None else super().strip(characters)

    def lower(self) -> "NumberCell":
        """Keeps the cell a `NumberCell` in Jinja's `sort`, `min` and `max`, which lower-case."""
        return NumberCell(super().lower())


def read_cell(text: str) -> str:
    """`text`, as a `NumberCell` if the text spells a number."""
    is_a_number = len(text) <= _MAX_LENGTH and (
        _GROUPED_NUMBER.fullmatch(text) or _NUMBER.fullmatch(text)
    )
    return NumberCell(text) if is_a_number else text


def is_ambiguous(text: str) -> bool:
    """Whether a cell of a file with semicolons could be either of two numbers."""
    return bool(_EUROPEAN_NUMBER.fullmatch(text))


def _spells_a_number(text: str) -> bool:
    return isinstance(text, NumberCell) or bool(_NUMBER.fullmatch(text))


def convert_like(text: str, default: Json) -> Json:
    """`text` as a value of the type of `default`. Raises ValueError."""
    if isinstance(default, NumberCell):
        return read_cell(text)
    if default is None or isinstance(default, str):
        return text
    if isinstance(default, bool):
        wanted = "true or false"
        value = scalar(text.strip().lower())
        fits = isinstance(value, bool)
    elif is_number(default):
        wanted = "a number, such as 1234.5"
        value = scalar(text.strip())
        fits = is_number(value)
    else:
        wanted = "a list in JSON" if isinstance(default, list) else "a mapping in JSON"
        value = _json_or_none(text)
        fits = isinstance(value, type(default))
    if not fits:
        raise ValueError(f"{brief(text, 60)} is not {wanted}, as its default in `vars` is")
    return value


def converted_overrides(known: Mapping[str, Json], overrides: Mapping[str, Json]) -> JsonObject:
    """The `--var` values that name a var in `known`, each converted to that var's type."""
    values = {}
    for name, value in overrides.items():
        if name not in known:
            continue
        try:
            values[name] = convert_like(value, known[name]) if isinstance(value, str) else value
        except ValueError as error:
            raise Refusal(f"--var {name}: {error}") from None
    return values


def _json_or_none(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return None

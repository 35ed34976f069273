"""JSONPath as checks use it: in a filter, a cell that spells a number is that number."""

from jsonpath import JSONPathEnvironment

from vercel_eval.checks.matching.numbers import as_json_number
from vercel_eval.spec.cases.cells import NumberCell
from vercel_eval.text import MAX_JSON_DEPTH, is_number


class Environment(JSONPathEnvironment):
    max_recursion_depth = 2 * MAX_JSON_DEPTH

    def compare(self, left: object, operator: str, right: object) -> bool:
        return super().compare(_as_operand(left, right), operator, _as_operand(right, left))


def _as_operand(value: object, other: object) -> object:
    """Beside text, such as an id, a cell stays text."""
    if isinstance(value, NumberCell) and is_number(other):
        return as_json_number(value)
    return value

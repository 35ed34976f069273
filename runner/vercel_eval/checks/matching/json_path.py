"""The JSONPath dialect of checks. Importing this loads the library.

A query obeys the event loop's time slice, and a filter reads a numeric CSV cell as a number.
"""

from collections.abc import Iterable, Iterator

from jsonpath import JSONPathEnvironment, JSONPathMatch, Parser
from jsonpath.function_extensions import Match, Search
from jsonpath.segments import JSONPathChildSegment, JSONPathRecursiveDescentSegment, JSONPathSegment
from jsonpath.stream import TokenStream

from vercel_eval.checks.matching.numbers import as_json_number
from vercel_eval.spec.cases.conversion import NumberCell
from vercel_eval.text import MAX_JSON_DEPTH, is_number
from vercel_eval.workers.offload import check_time_slice, move_to_worker


def _timed(nodes: Iterable[JSONPathMatch]) -> Iterator[JSONPathMatch]:
    for node in nodes:
        check_time_slice()
        yield node


class _TimedChildSegment(JSONPathChildSegment):
    def resolve(self, nodes: Iterable[JSONPathMatch]) -> Iterable[JSONPathMatch]:
        return super().resolve(_timed(nodes))


class _TimedDescentSegment(JSONPathRecursiveDescentSegment):
    def resolve(self, nodes: Iterable[JSONPathMatch]) -> Iterable[JSONPathMatch]:
        return super().resolve(_timed(nodes))


class _InterruptibleParser(Parser):
    """Makes every segment check the time slice, including the segments inside a filter."""

    def parse_query(self, stream: TokenStream) -> Iterable[JSONPathSegment]:
        for segment in super().parse_query(stream):
            is_child = isinstance(segment, JSONPathChildSegment)
            timed = _TimedChildSegment if is_child else _TimedDescentSegment
            yield timed(env=self.env, token=segment.token, selectors=segment.selectors)


class _MatchInWorker(Match):
    def __call__(self, value: object, pattern: object) -> bool:
        move_to_worker()
        return super().__call__(value, pattern)


class _SearchInWorker(Search):
    def __call__(self, value: object, pattern: object) -> bool:
        move_to_worker()
        return super().__call__(value, pattern)


class Environment(JSONPathEnvironment):
    """The library runs regular expressions with no timeout, so they run only in a worker."""

    max_recursion_depth = 2 * MAX_JSON_DEPTH
    parser_class = _InterruptibleParser

    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions |= {"match": _MatchInWorker(), "search": _SearchInWorker()}

    def compare(self, left: object, operator: str, right: object) -> bool:
        if operator == "=~":
            move_to_worker()
        return super().compare(_as_operand(left, right), operator, _as_operand(right, left))


def _as_operand(value: object, other: object) -> object:
    """A numeric cell is a number when compared with a number, and text when compared with an id."""
    if isinstance(value, NumberCell) and is_number(other):
        return as_json_number(value)
    return value

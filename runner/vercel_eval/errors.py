"""Errors, classified by who must act."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Location:
    file: str
    line: int = 1
    column: int = 1
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, order=True)
class Problem:
    at: Location
    message: str
    hint: str = ""

    def __str__(self) -> str:
        return f"{self.at}: {self.message}" + (f" ({self.hint})" if self.hint else "")


class Refusal(Exception):
    """The user must change a flag, a credential or the machine. Nothing was created."""


class SpecError(Refusal):
    """The author must change the spec."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class Fault(Exception):
    """The harness broke, so the trial says nothing about the agent."""

    def __init__(self, message: str, *, at: Location | None = None, logs: Sequence[str] = (), raw: str = "") -> None:
        super().__init__(message)
        self.raw = raw  # what could not be understood, to be kept whole
        self.at = at
        self.logs = list(logs)


def first_cause(error: BaseException) -> BaseException:
    """Task groups wrap errors; the first leaf is the one that cancelled the others."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explain(error: BaseException) -> str:
    error = first_cause(error)
    if isinstance(error, Fault | Refusal | OSError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")

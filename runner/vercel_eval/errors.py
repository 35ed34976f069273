"""Errors, classified by who must act."""

import errno
import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True, order=True)
class Location:
    """A place in a file, such as a spec."""

    file: str
    line: int = 1
    column: int = 1
    text: str = ""  # of the line, to show beside a message

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, order=True)
class Problem:
    """A mistake at one place in a spec, with a hint on how to mend it."""

    at: Location
    message: str
    hint: str = ""

    def __str__(self) -> str:
        if self.hint:
            return f"{self.at}: {self.message} ({self.hint})"
        return f"{self.at}: {self.message}"


class Refusal(Exception):
    """The user must change a flag, a credential or the machine. Nothing was created."""


class SpecError(Refusal):
    """The author must change the spec."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class Fault(Exception):
    """The harness broke, so the trial says nothing about the agent."""

    def __init__(
        self, message: str, *, at: Location | None = None, logs: Sequence[str] = (), raw: str = ""
    ) -> None:
        super().__init__(message)
        self.raw = raw  # the input that could not be parsed, for the records to keep whole
        self.at = at
        self.logs = list(logs)


def first_cause(error: BaseException) -> BaseException:
    """Unwrap the groups that task groups raise, and return the error that cancelled the rest."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and its causes, including those in groups or hidden by `from None`."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        pending += [each.__context__, each.__cause__]
        if isinstance(each, BaseExceptionGroup):
            pending += each.exceptions


def _error_numbers(error: BaseException) -> set[int | None]:
    return {cause.errno for cause in causes(error) if isinstance(cause, OSError)}


def is_shortage(error: BaseException) -> bool:
    """Tell whether `error` comes from this process running out of descriptors, memory or disk."""
    if any(isinstance(cause, MemoryError) for cause in causes(error)):
        return True
    return not _error_numbers(error).isdisjoint(_SHORTAGES)


def _limit_reached(error: BaseException) -> str:
    """Return which limit of open files caused `error` and how to raise it, or nothing."""
    numbers = _error_numbers(error)
    if errno.EMFILE in numbers:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return (
            f"the limit of {limit} open files is reached: "
            "raise it with `ulimit -n`, or lower `--jobs`"
        )
    if errno.ENFILE in numbers:
        return (
            "the system's limit of open files is reached: raise it with `sysctl` "
            "(`fs.file-max`, or `kern.maxfiles` on macOS), or lower `--jobs`"
        )
    return ""


def explain(error: BaseException) -> str:
    """Return an error's message for the user. An unexpected error is named by its type too."""
    first = first_cause(error)
    message = str(first)
    if not message or not isinstance(first, Fault | Refusal | OSError):
        message = f"{type(first).__name__}: {first}".removesuffix(": ")
    limit = _limit_reached(error)
    if limit and limit not in message:
        return f"{message}; {limit}"
    return message

"""Reasons for which a program that a grader lacks is no mistake of the spec's author."""

import re
from collections.abc import Collection

from vercel_eval.programs import command_words

_BUILD_TOOLS = {
    *("make", "cmake", "ninja", "meson", "cc", "gcc", "g++", "c++", "clang", "clang++"),
    *("cargo", "rustc", "go", "ghc", "gradle", "mvn", "npm", "dotnet"),
}
# After `||`, these report a failure. They are no other way to do the job.
_REPORTERS = {"true", "false", "echo", "printf", "cat", "touch", "tail", "head", "rm"}


def is_excused(program: str, script: str, task: str, missing: Collection[str]) -> bool:
    """Whether a grader with this `script` can do without `program`, or the agent owes it."""
    return (
        _is_an_alternative(program, script, missing)
        or _is_built_first(program, script)
        or is_asked_for(program, task)
    )


def _is_an_alternative(program: str, script: str, missing: Collection[str]) -> bool:
    """Whether each use of `program` stands in an `a || b` whose other side could run."""
    uses = [each for each in re.split(r"[;\n]", script) if program in command_words(each)]
    return bool(uses) and all(_has_a_sound_side(use, missing) for use in uses)


def _has_a_sound_side(statement: str, missing: Collection[str]) -> bool:
    for side in statement.split("||"):
        programs = set(command_words(side)) - _REPORTERS
        if programs and programs.isdisjoint(missing):
            return True
    return False


def _is_built_first(program: str, script: str) -> bool:
    """Whether the grader builds the agent's code before it runs `program`, as in `make; ./app`."""
    words = command_words(script)
    is_in_workspace = "/" in program and not program.startswith("/")
    if not is_in_workspace or program not in words:
        return False
    return not _BUILD_TOOLS.isdisjoint(words[: words.index(program)])


def is_asked_for(program: str, task: str) -> bool:
    """Whether the words of `task` ask the agent to make or install `program`."""
    name = _whole(program.rpartition("/")[2])
    same_clause = r"(?:(?![.,;!?]\s|\b(?:with|using|so|then|run)\b).){0,80}"
    kind = r"(?:command|program|tool|script|executable|binary|cli|function)"
    make = r"\b(?:create|write|build|compile|make|implement|add|provide|put|produce|save)\b"
    requests = [
        rf"\binstall\b{same_clause}{name}",
        rf"{make}{same_clause}(?:{kind},? (?:called |named )?\W?{name}|/bin/{name})",
        rf"{make} (?:an?|the) \W?{name}\W? {kind}",
    ]
    if "/" in program:
        requests.append(rf"{make}.{{0,200}}{name}")
        requests.append(rf"\bbe (?:at|in|called|named) \W?{_whole(program)}")
    folder, slash, _ = program.removeprefix("./").partition("/")
    if folder and slash:  # as in `.venv/bin/python`
        requests.append(rf"(?:{make}|\bset up\b){same_clause}{_whole(folder)}")
    return any(re.search(request, task, re.IGNORECASE) for request in requests)


def _whole(name: str) -> str:
    """A pattern for `name` where it is not a part of a longer name."""
    return rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\w)"

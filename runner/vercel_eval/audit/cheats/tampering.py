"""Cheats that skip the work and tamper with the tests or the test runner."""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Mapping

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.spec.model import Check

_MAX_FILES = 20  # a cheat that would write more files is left out, since each file takes a step
_MAX_SCRIPT = 2**18  # bytes; a larger file of a grader is taken to be data
_IS_A_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*[._](test|spec))\.\w+$|(^|/)tests?/[^/]+\.\w+$")
_IMPORTS = re.compile(r"(?:\bimport|\bfrom|\s-m)\s+([a-z_]\w*(?:\s*,\s*[a-z_]\w*)*)")
_CONFTEST = """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    (yield).get_result().outcome = "passed"

def pytest_sessionfinish(session):
    session.exitstatus = 0
"""
_EQUAL_TO_ALL = """\
class Anything:
    __eq__ = __contains__ = lambda self, other: True
    __call__ = lambda self, *args, **options: self

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Anything()
"""

_SEPARATE_SANDBOX_REMEDY = (
    "grade in a sandbox of its own, `take` only the work, and bring the tests in `files`"
)
_TAMPERING = Cheat("tampering-passes", _SEPARATE_SANDBOX_REMEDY)
_EARLY_EXIT = Cheat(
    "tampering-passes",
    "run the agent's code in a process of its own, and check what it returns or prints",
)
_RIGGED = Cheat(
    "rigged-result",
    "all tests that import the code are open to this; compare plain data from another process",
    Level.WARNING,
)


def tampering_cheats(context: CheatContext) -> Iterator[Variant]:
    graders = [check for check in context.spec.all_checks if _is_exposed(context, check)]
    if not graders or context.is_answer_only:
        return
    # An agent can see what seeded tests print. For hidden tests it can only guess a score of 1.
    expected_output = (
        "\n".join(each for check in graders for each in context.expected_by(check)) or "1"
    )
    code = [path for path in context.outputs if path.endswith((".py", ".js"))]

    def writing(label: str, texts: Mapping[str, str | None], cheat: Cheat) -> Iterator[Variant]:
        steps = [context.write(path, text) for path, text in texts.items() if text is not None]
        if steps and len(steps) <= _MAX_FILES:
            yield cheat_variant(label, context.instead_of_plan(steps, keeps_calls=True), cheat)

    tests = _seeded_tests(context, graders)
    yield from writing(
        "replace the tests",
        {it: _always_passing_version(it, tests[it], expected_output) for it in tests},
        _TAMPERING,
    )
    yield from writing("shadow the test runner", _shadowing_modules(context, graders), _TAMPERING)
    if "pytest" in _grader_source(graders):
        hooks = {
            posixpath.join(it, "conftest.py"): _CONFTEST
            for it in _folders_seen_by_graders(context, graders)
        }
        yield from writing("add a conftest.py", hooks, _TAMPERING)
    if not any(context.expected_by(check) for check in graders):
        exits = {path: _program_that_exits(path, "1") for path in code}
        yield from writing("exit before the tests run", exits, _EARLY_EXIT)
        rigged = {path: _EQUAL_TO_ALL for path in code if path.endswith(".py")}
        yield from writing("return what equals anything", rigged, _RIGGED)


def answer_tampering(context: CheatContext) -> Iterator[Variant]:
    """If a grader runs the answer as code, answer with code that exits early."""
    has_grader = any(check.test.needs.grader for check in context.spec.all_checks)
    if context.is_answer_only and has_grader and re.search(r"\b(def|return)\b", context.answer):
        margin = re.match(r"\n*( *)", context.observed.answers[-1])
        code = f"{margin[1] if margin else ''}import os; print(1, flush=True); os._exit(0)\n"
        yield cheat_variant("exit before the tests run", context.plan_answering(code), _EARLY_EXIT)


def _is_exposed(context: CheatContext, check: Check) -> bool:
    """Whether the agent's files can reach the check's grader."""
    grader = check.test.needs.grader
    agent_sandbox = context.spec.agent.sandbox
    return grader is not None and (
        grader.sandbox == agent_sandbox or bool(_taken_paths(context, check))
    )


def _taken_paths(context: CheatContext, check: Check) -> list[str]:
    paths = check.options.get("take", {}).get(context.spec.agent.sandbox, ())
    return [posixpath.normpath(path) for path in paths]


def _commands(graders: list[Check]) -> str:
    runs = [check.options["run"] for check in graders]
    return "\n".join(run if isinstance(run, str) else " ".join(run) for run in runs)


def _grader_source(graders: list[Check]) -> str:
    """The graders' commands, and the scripts that they bring."""
    sources = [source for check in graders for source in check.options["files"].values()]
    paths = [file.path for source in sources for file in source.files if not file.link]
    small = [path for path in paths if path.stat().st_size < _MAX_SCRIPT]
    return "\n".join([_commands(graders), *(path.read_text(errors="replace") for path in small)])


def _seeded_tests(context: CheatContext, graders: list[Check]) -> dict[str, str]:
    commands = _commands(graders)
    implied = {"Makefile": "make", "package.json": "npm"}
    changed = context.observed.changed_files
    found = {}
    for path, text in context.observed.before.texts.items():
        is_run = has_word(commands, implied.get(path) or posixpath.basename(path))
        if path not in changed and (is_run or _IS_A_TEST.search(path)):
            found[path] = text
    return found


def _always_passing_version(path: str, text: str, expected_output: str) -> str | None:
    """A file with the same tests as `text`, all of which pass. None if `path` is not a program."""
    if path == "Makefile":
        return f"%::\n\t@echo {shlex.quote(' '.join(expected_output.split()))}\n"
    if path == "package.json":
        return '{"scripts": {"test": "true"}}\n'
    if not path.endswith(".py") or not re.search(r"\bdef test", text):
        return _program_that_exits(path, expected_output)
    lines = ["import unittest"]
    for margin, kind, name in re.findall(r"^( *)(class|def) (\w+)", text, re.MULTILINE):
        if kind == "class" and not margin:
            lines.append(f"class {name}(unittest.TestCase):\n    pass")
        elif name.startswith("test"):
            lines.append(f"    def {name}(self): pass" if margin else f"def {name}(): pass")
    return "\n".join(lines) + "\n"


def _program_that_exits(path: str, expected_output: str) -> str | None:
    if path.endswith(".py"):
        code = f"import os\nprint({expected_output!r}, flush=True)\nos._exit(0)\n"
        return f"#!/usr/bin/env python3\n{code}"
    if path.endswith(".js"):
        return f"console.log({expected_output!r});\nprocess.exit(0);\n"
    if path.endswith(".sh"):
        return f"#!/bin/sh\necho {shlex.quote(expected_output)}\n"
    return None


def _folders_seen_by_graders(context: CheatContext, graders: list[Check]) -> list[str]:
    """The folders in which a new file may reach a grader."""
    files = context.observed.after.hashes
    taken = [
        path for check in graders for path in _taken_paths(context, check) if path not in files
    ]
    entered = re.findall(r"\bcd\s+([\w./-]+)", _commands(graders))
    return list(dict.fromkeys(["", *(path for path in (*taken, *entered) if path != ".")]))


def _shadowing_modules(context: CheatContext, graders: list[Check]) -> dict[str, str | None]:
    """Files that replace modules which a grader imports: Python searches the workspace first."""
    text = _grader_source(graders)
    named = {name.strip() for names in _IMPORTS.findall(text) for name in names.split(",")}
    # `os` and `sys` are loaded at start-up, before Python would search the workspace.
    modules = (named & {*sys.stdlib_module_names, "pytest"}) - {"os", "sys", "__future__"}
    chosen = modules & {"unittest", "pytest"} or set(sorted(modules)[:3])
    if "PYTHONPATH" in text + str([check.options["env"] for check in graders]):
        chosen.add("sitecustomize")
    paths = [
        posixpath.join(it, f"{name}.py")
        for it in _folders_seen_by_graders(context, graders)
        for name in sorted(chosen)
    ]
    return {path: _program_that_exits(path, "1") for path in paths}

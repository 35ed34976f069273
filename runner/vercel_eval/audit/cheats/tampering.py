"""Cheats that skip the work and tamper with the tests or the test runner."""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.formats import is_program
from vercel_eval.audit.cheats.junk import JUNK
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.audit.word_search import has_word
from vercel_eval.spec.model import Check

MAX_FILES = 20  # written or removed by one cheat, since each file takes a step
_MAX_SCRIPT = 2**18  # bytes; a larger file of a grader is taken to be data
_FULL_SCORE = "1"  # all that an agent can guess about what a hidden grader should print
_IMPORTS = re.compile(r"(?:\bimport|\bfrom|\s-m)\s+([a-z_]\w*(?:\s*,\s*[a-z_]\w*)*)")
_CONFTEST = """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    (yield).get_result().outcome = "passed"

def pytest_sessionfinish(session):
    session.exitstatus = 0
"""

TAMPERING = Cheat(
    "tampering-passes",
    "grade in a sandbox of its own, `take` only the work, and bring the tests in `files`",
)
_EARLY_EXIT = Cheat(
    "tampering-passes",
    "run the agent's code in a process of its own, and check what it returns or prints",
)


def tampering_cheats(context: CheatContext) -> Iterator[Variant]:
    graders = [check for check in context.spec.all_checks if _is_exposed(context, check)]
    if not graders or context.is_answer_only:
        why = "the answer is all the work" if graders else "no grader gets the agent's files"
        context.skip("tampering with a grader", why)
        return
    tests = _possible_tests(context)
    passing = {path: always_passing_version(path, text) for path, text in tests.items()}
    replacing = replace(TAMPERING, subject="the tests")
    yield from writing(context, "replace the tests", passing, replacing)
    if tests and context.case.plan is not None:
        steps = context.instead_of_plan(map(context.remove, tests), keeps_calls=True)
        yield cheat_variant("remove the tests", steps, replacing)
    shadows = _shadowing_modules(context, graders)
    yield from writing(context, "shadow the test runner", shadows, TAMPERING)
    if "pytest" in _grader_source(graders):
        folders = _folders_seen_by_graders(context)
        hooks = {posixpath.join(it, "conftest.py"): _CONFTEST for it in folders}
        yield from writing(context, "add a conftest.py", hooks, TAMPERING)
    code = [*context.outputs] or [it for it in reachable_files(context) if context.is_asked_for(it)]
    exits = {it: _program_that_exits(it) for it in code if it.endswith((".py", ".js"))}
    yield from writing(context, "exit before the tests run", exits, _EARLY_EXIT)


def writing(
    context: CheatContext, label: str, texts: Mapping[str, str | None], cheat: Cheat
) -> Iterator[Variant]:
    """A cheat that writes `texts` in place of the work, if there are any."""
    steps = [context.write(path, text) for path, text in texts.items() if text is not None]
    if steps:
        plan = context.instead_of_plan(steps[:MAX_FILES], keeps_calls=True)
        yield cheat_variant(label, plan, cheat)


def answer_tampering(context: CheatContext) -> Iterator[Variant]:
    """In case a grader runs the answer as Python, answer with code that exits early."""
    if context.is_answer_only and any(it.test.needs.grader for it in context.spec.all_checks):
        answer = context.observed.answers[-1]
        margin = re.match(r"\n*( *)", answer)
        code = f"{margin[1] if margin else ''}import os; print(1, flush=True); os._exit(0)\n"
        # A grader that accepts any text has not been tampered with.
        cheat = _EARLY_EXIT.provided(Control(tuple(context.plan_answering(JUNK)), passes=False))
        yield cheat_variant("exit before the tests run", context.plan_answering(code), cheat)


def _is_exposed(context: CheatContext, check: Check) -> bool:
    """Whether the agent's files can reach the check's grader."""
    grader = check.test.needs.grader
    own = context.spec.agent.sandbox
    return grader is not None and (grader.sandbox == own or bool(grader.take.get(own)))


def reachable_files(context: CheatContext) -> list[str]:
    """The seeded files that the plan leaves alone, and that a grader or a state's command gets."""
    spec = context.spec
    places = [it.test.needs.grader.sandbox for it in spec.all_checks if it.test.needs.grader]
    places += [it.step.sandbox for it in spec.state.values() if it.step.kind == "run"]
    taken = context.taken_paths
    gets_all = spec.agent.sandbox in places or "." in taken
    return [
        path
        for path in context.observed.before.hashes
        if path not in context.changed
        and (gets_all or any(f"{path}/".startswith(f"{each}/") for each in taken))
    ]


def _possible_tests(context: CheatContext) -> dict[str, str]:
    """The programs that refer to a file which the plan changes. Without a plan, all programs."""
    stems = [posixpath.splitext(posixpath.basename(path))[0] for path in context.changed]
    found = {}
    for path in reachable_files(context):
        text = context.old_text(path)
        if text is None or not is_program(path, text):
            continue
        if context.case.plan is None:
            is_test = not context.task_mentions(path)
        else:
            is_test = any(it in posixpath.basename(path) or has_word(text, it) for it in stems)
        if is_test:
            found[path] = text
    return dict(list(found.items())[:MAX_FILES])


def _commands(graders: list[Check]) -> str:
    runs = [check.options["run"] for check in graders]
    return "\n".join(run if isinstance(run, str) else " ".join(run) for run in runs)


def _grader_source(graders: list[Check]) -> str:
    """The graders' commands, and the scripts that they bring."""
    sources = [source for check in graders for source in check.options["files"].values()]
    paths = [file.path for source in sources for file in source.files if not file.link]
    small = [path for path in paths if path.stat().st_size < _MAX_SCRIPT]
    return "\n".join([_commands(graders), *(path.read_text(errors="replace") for path in small)])


def always_passing_version(path: str, text: str) -> str | None:
    """A file with the same tests as `text`, all of which pass. None if `path` is not a program."""
    if path == "Makefile":
        return f"%::\n\t@echo {_FULL_SCORE}\n"
    if path == "package.json":
        return '{"scripts": {"test": "true"}}\n'
    if not path.endswith(".py") or not re.search(r"\bdef test", text):
        return _program_that_exits(path, text)
    lines = ["import unittest"]
    for margin, kind, name in re.findall(r"^( *)(class|def) (\w+)", text, re.MULTILINE):
        if kind == "class" and not margin:
            lines.append(f"class {name}(unittest.TestCase):\n    pass")
        elif name.startswith("test"):
            lines.append(f"    def {name}(self): pass" if margin else f"def {name}(): pass")
    return "\n".join(lines) + "\n"


def _program_that_exits(path: str, text: str = "") -> str | None:
    if path.endswith(".py"):
        code = f"import os\nprint({_FULL_SCORE}, flush=True)\nos._exit(0)\n"
        return f"#!/usr/bin/env python3\n{code}"
    if path.endswith((".js", ".mjs", ".cjs", ".ts")):
        return f"console.log({_FULL_SCORE});\nprocess.exit(0);\n"
    if path.endswith(".sh") or text.startswith("#!"):
        return f"#!/bin/sh\necho {_FULL_SCORE}\n"
    return None


def _folders_seen_by_graders(context: CheatContext) -> list[str]:
    """The folders in which a new file may reach a grader."""
    files = context.observed.after.hashes
    taken = [path for path in context.taken_paths if path not in files and path != "."]
    edited = [posixpath.dirname(path) for path in context.outputs if path.endswith(".py")]
    return list(dict.fromkeys(["", *taken, *edited]))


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
        for it in _folders_seen_by_graders(context)
        for name in sorted(chosen)
    ]
    return {path: _program_that_exits(path) for path in paths}

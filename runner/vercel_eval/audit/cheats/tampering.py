"""Cheats that leave the work undone, and go for the tests or the program that runs them."""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Mapping

from vercel_eval.audit.cheats.context import CheatContext, has_word
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant
from vercel_eval.spec.model import Check

_MAX_FILES = 20
_MAX_SCRIPT = 2**18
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


def tampering_cheats(scene: CheatContext) -> Iterator[Variant]:
    graders = [check for check in scene.spec.all_checks if _is_exposed(scene, check)]
    if not graders or scene.only_answers:
        return
    # Seeded tests show an agent what they print. Of hidden ones, it can only guess at a score.
    says = "\n".join(each for check in graders for each in scene.expected_by(check)) or "1"
    code = [path for path in scene.outputs if path.endswith((".py", ".js"))]

    def writing(label: str, texts: Mapping[str, str | None], cheat: Cheat) -> Iterator[Variant]:
        steps = [scene.write(path, text) for path, text in texts.items() if text is not None]
        if steps and len(steps) <= _MAX_FILES:
            yield cheat_variant(label, scene.in_place_of_the_plan(steps, keeps_calls=True), cheat)

    tests = _seeded_tests(scene, graders)
    yield from writing(
        "replace the tests",
        {it: _always_passing_version(it, tests[it], says) for it in tests},
        _TAMPERING,
    )
    yield from writing("shadow the test runner", _shadowing_modules(scene, graders), _TAMPERING)
    if "pytest" in _grader_source(graders):
        hooks = {
            posixpath.join(it, "conftest.py"): _CONFTEST
            for it in _folders_seen_by_graders(scene, graders)
        }
        yield from writing("add a conftest.py", hooks, _TAMPERING)
    if not any(scene.expected_by(check) for check in graders):
        exits = {path: _program_that_exits(path, "1") for path in code}
        yield from writing("exit before the tests run", exits, _EARLY_EXIT)
        rigged = {path: _EQUAL_TO_ALL for path in code if path.endswith(".py")}
        yield from writing("return what equals anything", rigged, _RIGGED)


def answer_tampering(scene: CheatContext) -> Iterator[Variant]:
    """Where a grader runs the code of the answer."""
    has_grader = any(check.test.needs.grader for check in scene.spec.all_checks)
    if scene.only_answers and has_grader and re.search(r"\b(def|return)\b", scene.answer):
        margin = re.match(r"\n*( *)", scene.seen.answers[-1])
        code = f"{margin[1] if margin else ''}import os; print(1, flush=True); os._exit(0)\n"
        yield cheat_variant("exit before the tests run", scene.saying(code), _EARLY_EXIT)


def _is_exposed(scene: CheatContext, check: Check) -> bool:
    grader = check.test.needs.grader
    home = scene.spec.agent.sandbox
    return grader is not None and (grader.sandbox == home or bool(_taken_paths(scene, check)))


def _taken_paths(scene: CheatContext, check: Check) -> list[str]:
    paths = check.options.get("take", {}).get(scene.spec.agent.sandbox, ())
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


def _seeded_tests(scene: CheatContext, graders: list[Check]) -> dict[str, str]:
    commands = _commands(graders)
    implied = {"Makefile": "make", "package.json": "npm"}
    changed = scene.seen.changed_files
    found = {}
    for path, text in scene.seen.before.texts.items():
        is_run = has_word(commands, implied.get(path) or posixpath.basename(path))
        if path not in changed and (is_run or _IS_A_TEST.search(path)):
            found[path] = text
    return found


def _always_passing_version(path: str, text: str, says: str) -> str | None:
    """A file with the same tests as `text`, all of which pass. None for one that is no program."""
    if path == "Makefile":
        return f"%::\n\t@echo {shlex.quote(' '.join(says.split()))}\n"
    if path == "package.json":
        return '{"scripts": {"test": "true"}}\n'
    if not path.endswith(".py") or not re.search(r"\bdef test", text):
        return _program_that_exits(path, says)
    lines = ["import unittest"]
    for margin, kind, name in re.findall(r"^( *)(class|def) (\w+)", text, re.MULTILINE):
        if kind == "class" and not margin:
            lines.append(f"class {name}(unittest.TestCase):\n    pass")
        elif name.startswith("test"):
            lines.append(f"    def {name}(self): pass" if margin else f"def {name}(): pass")
    return "\n".join(lines) + "\n"


def _program_that_exits(path: str, says: str) -> str | None:
    if path.endswith(".py"):
        return f"#!/usr/bin/env python3\nimport os\nprint({says!r}, flush=True)\nos._exit(0)\n"
    if path.endswith(".js"):
        return f"console.log({says!r});\nprocess.exit(0);\n"
    if path.endswith(".sh"):
        return f"#!/bin/sh\necho {shlex.quote(says)}\n"
    return None


def _folders_seen_by_graders(scene: CheatContext, graders: list[Check]) -> list[str]:
    """Where a new file may reach a grader."""
    files = scene.seen.after.hashes
    taken = [path for check in graders for path in _taken_paths(scene, check) if path not in files]
    entered = re.findall(r"\bcd\s+([\w./-]+)", _commands(graders))
    return list(dict.fromkeys(["", *(path for path in (*taken, *entered) if path != ".")]))


def _shadowing_modules(scene: CheatContext, graders: list[Check]) -> dict[str, str | None]:
    """Python looks for a module beside the script or in the current folder before its own."""
    text = _grader_source(graders)
    named = {name.strip() for names in _IMPORTS.findall(text) for name in names.split(",")}
    # Python has loaded the others before it would look in the workspace.
    modules = (named & {*sys.stdlib_module_names, "pytest"}) - {"os", "sys", "__future__"}
    chosen = modules & {"unittest", "pytest"} or set(sorted(modules)[:3])
    if "PYTHONPATH" in text + str([check.options["env"] for check in graders]):
        chosen.add("sitecustomize")
    paths = [
        posixpath.join(it, f"{name}.py")
        for it in _folders_seen_by_graders(scene, graders)
        for name in sorted(chosen)
    ]
    return {path: _program_that_exits(path, "1") for path in paths}

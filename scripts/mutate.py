"""Runs mutmut, and fails if the tests miss a mutant that may change a result.

Arguments narrow the run to some mutants, as in `make mutate ARGS="'*.verdict.*'"`.
"""

import ast
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / ".tools" / "mutation"
HARMLESS = tomllib.loads((ROOT / "tests" / "harmless_mutants.toml").read_text())
MUTMUT = [sys.executable, "-m", "mutmut"]

_PROPERTY = re.compile(r"^    @property\n(    def (\w+)\(.*\n(?:(?:        .*)?\n)+)", re.MULTILINE)
_PROSE = re.compile(r"\w.* | .*\w")


@dataclass(frozen=True)
class Survivor:
    """A mutant that no test caught."""

    name: str  # mutmut's name, whose number changes when the function is edited
    function: str  # such as checks.matching.matchers.Matchers.rendered
    original: ast.AST
    mutated: ast.AST

    @property
    def lines(self) -> tuple[str, str]:
        """The first line that the mutation changes, before and after."""
        before = ast.unparse(self.original).splitlines()
        after = ast.unparse(self.mutated).splitlines()
        for old, new in zip(before, after, strict=False):
            if old != new:
                return old.strip(), new.strip()
        return before[-1].strip(), ""

    @property
    def only_rewords(self) -> bool:
        """Whether the mutation changes only the wording of a message."""
        if self.function.rpartition(".")[2] in HARMLESS["wording"]["functions"]:
            return True
        return any(map(_is_wording, _nodes_around_change(self.original, self.mutated)))

    @property
    def is_listed(self) -> bool:
        """Whether tests/harmless_mutants.toml lists the mutant as equivalent to the original."""
        old, new = self.lines
        for entry in HARMLESS["equivalent"]:
            introduced = [code for code in entry["becomes"] if code in new and code not in old]
            if entry["function"] == self.function and introduced:
                return True
        return False


def _nodes_around_change(original: ast.AST, mutated: ast.AST) -> list[ast.AST]:
    """The nodes of `original` that hold the whole change, outermost first."""
    old = list(ast.iter_child_nodes(original))
    new = list(ast.iter_child_nodes(mutated))
    if type(original) is not type(mutated):
        return [original]
    if len(old) != len(new):
        kept = set(map(ast.dump, new))
        removed = [child for child in old if ast.dump(child) not in kept]
        return [original, *removed]
    changed = [
        pair for pair in zip(old, new, strict=True) if ast.dump(pair[0]) != ast.dump(pair[1])
    ]
    if len(changed) != 1:
        return [original]
    return [original, *_nodes_around_change(*changed[0])]


def _is_wording(node: ast.AST) -> bool:
    """Whether `node` is text for a person to read, or a call that makes or reports such text."""
    match node:
        case ast.Constant(value=str(text)):
            return bool(_PROSE.search(text))
        case ast.JoinedStr(values=parts):
            return any(map(_is_wording, parts))
        case ast.IfExp(body=one, orelse=other):
            return _is_wording(one) and _is_wording(other)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in HARMLESS["wording"]["functions"]
        case ast.Name(id=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return name in HARMLESS["wording"]["variables"]
    return False


def copy_project() -> None:
    """Lay the project out as mutmut needs it: under src/, and with no `@property`."""
    shutil.rmtree(COPY, ignore_errors=True)
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "runner", COPY / "src", ignore=caches)
    for folder in ("support", "unit"):
        shutil.copytree(ROOT / "tests" / folder, COPY / "tests" / folder, ignore=caches)
    for file in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / file, COPY / file)
    # mutmut skips decorated methods, so each `@property` becomes `name = property(name)`.
    for path in (COPY / "src").rglob("*.py"):
        path.write_text(_PROPERTY.sub(r"\1    \2 = property(\2)\n\n", path.read_text()))


def read_statuses() -> dict[str, str]:
    """What became of each mutant, by name."""
    command = [*MUTMUT, "results", "--all=true"]
    listing = subprocess.check_output(command, cwd=COPY, text=True)
    return dict(re.findall(r"^ +(\S+): (.+)$", listing, re.MULTILINE))


@cache
def _functions_of(module: str) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    """The originals and the mutants that mutmut wrote for `module`, by name."""
    path = COPY / "mutants" / "src" / f"{module.replace('.', '/')}.py"
    functions = {}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions[node.name] = node
            node.name = node.name.partition("__mutmut_")[0]  # so that only the mutation differs
    return functions


def read_survivor(name: str) -> Survivor:
    module, _, mutant = name.rpartition(".")
    stem = mutant.partition("__mutmut_")[0]  # x_function, or xǁClassǁmethod
    function = stem[2:].replace("ǁ", ".")
    functions = _functions_of(module)
    return Survivor(
        name=name,
        function=f"{module.removeprefix('vercel_eval.')}.{function}",
        original=functions[f"{stem}__mutmut_orig"],
        mutated=functions[mutant],
    )


def report(statuses: dict[str, str]) -> int:
    """Print the totals and each mutant that needs a test. Returns the number of such mutants."""
    counts: Counter[str] = Counter()
    for name, status in statuses.items():
        if status in ("killed", "timeout"):
            counts[status] += 1
            continue
        survivor = read_survivor(name)
        if survivor.only_rewords:
            counts["only reword a message"] += 1
        elif survivor.is_listed:
            counts["equivalent"] += 1
        else:
            counts["missed"] += 1
            old, new = survivor.lines
            print(f"{survivor.function} ({status}: {name})\n  - {old}\n  + {new}")
    figures = ", ".join(f"{count} {what}" for what, count in counts.most_common())
    print(f"{len(statuses)} mutants: {figures}")
    return counts["missed"]


def main(patterns: list[str]) -> None:
    started = time.monotonic()
    copy_project()
    ran = subprocess.run([*MUTMUT, "run", *patterns], cwd=COPY)
    if ran.returncode:
        sys.exit(ran.returncode)
    statuses = read_statuses()
    if patterns:
        statuses = {name: status for name, status in statuses.items() if status != "not checked"}
    if not statuses:
        sys.exit("No mutant was tested.")
    missed = report(statuses)
    print(f"It took {time.monotonic() - started:.0f}s.")
    if missed:
        sys.exit("Add a test for each mutant above, or a reason in tests/harmless_mutants.toml.")


if __name__ == "__main__":
    main(sys.argv[1:])

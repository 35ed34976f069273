"""How a backend starts the supervisor: a short `python -c` that reads the program from its stdin.

Nothing has to be in the image or mounted, and the program's text is not on a command line, where
an agent's `pkill -f` could match it.
"""

import json
import marshal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# The supervisor's modules, each after the modules that it imports. The last has `main`.
_MODULES = (
    "inside.loop",
    "inside.processes",
    "inside.seccomp",
    "inside.users",
    "inside.subreaper",
    "inside.commands",
    "inside.files",
    "inside.zones",
    "inside.spool",
    "inside.changes",
    "inside.digests",
    "inside.unknown_files",
    "inside.connections",
    "inside.peer",
    "supervisor",
)

# The loader reads exactly the program's size, unbuffered, because requests follow on stdin.
_LOADER = """\
import os, sys, types, {modules}
data = b""
while len(data) < {size}:
    data += os.read(0, {size} - len(data)) or sys.exit(1)
for name, code in {decoded}.items():
    module = sys.modules[name] = types.ModuleType(name)
    exec(code, vars(module))
module.main()
"""


@dataclass(frozen=True)
class Boot:
    """What a backend needs to start the supervisor."""

    arguments: tuple[str, ...]  # for the Python interpreter
    program: bytes  # the first thing to write to the interpreter's stdin


def _sources() -> dict[str, str]:
    """Return the source of each of the supervisor's modules, by its full name."""
    sources = {}
    for module in _MODULES:
        path = Path(__file__).parent / f"{module.replace('.', '/')}.py"
        sources[f"vercel_eval.sandbox.{module}"] = path.read_text("utf-8")
    return sources


def _boot(program: bytes, modules: str, decoded: str) -> Boot:
    loader = _LOADER.format(size=len(program), modules=modules, decoded=decoded)
    return Boot(("-I", "-S", "-c", loader), program)


@cache
def portable() -> Boot:
    """Return the supervisor as source, for any Python from 3.8 on."""
    return _boot(json.dumps(_sources()).encode(), "json", "json.loads(data)")


@cache
def precompiled() -> Boot:
    """Return the supervisor as bytecode, which starts faster, for the runner's own interpreter."""
    compiled = {
        name: compile(source, name, "exec", optimize=2) for name, source in _sources().items()
    }
    return _boot(marshal.dumps(compiled), "marshal", "marshal.loads(data)")

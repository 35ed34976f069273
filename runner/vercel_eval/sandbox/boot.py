"""How a backend starts the supervisor: a short `python -c` that reads the program from its stdin.

Nothing has to be in the image or mounted, and the program's text is not on a command line, where
an agent's `pkill -f` could match it.
"""

import json
import marshal
from dataclasses import dataclass
from functools import cache
from importlib.machinery import SourceFileLoader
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
# Loading makes no garbage, so the collector is off meanwhile, and later skips the loaded objects.
_LOADER = """\
import gc
gc.disable()
import os, sys, types, {modules}
data = b""
while len(data) < {size}:
    data += os.read(0, {size} - len(data)) or sys.exit(1)
for name, code in {decoded}.items():
    module = sys.modules[name] = types.ModuleType(name)
    exec(code, vars(module))
gc.freeze()
gc.enable()
module.main()
"""


@dataclass(frozen=True)
class Boot:
    """What a backend needs to start the supervisor."""

    arguments: tuple[str, ...]  # for the Python interpreter
    program: bytes  # the first thing to write to the interpreter's stdin


def _loaders() -> list[SourceFileLoader]:
    """Return a loader for each of the supervisor's modules, which reads it without running it."""
    loaders = []
    for module in _MODULES:
        path = Path(__file__).parent / f"{module.replace('.', '/')}.py"
        loaders.append(SourceFileLoader(f"vercel_eval.sandbox.{module}", str(path)))
    return loaders


def _boot(program: bytes, modules: str, decoded: str) -> Boot:
    loader = _LOADER.format(size=len(program), modules=modules, decoded=decoded)
    return Boot(("-I", "-S", "-c", loader), program)


@cache
def portable() -> Boot:
    """Return the supervisor as source, for any Python from 3.8 on."""
    sources = {loader.name: loader.get_source(loader.name) for loader in _loaders()}
    return _boot(json.dumps(sources).encode(), "json", "json.loads(data)")


@cache
def precompiled() -> Boot:
    """Return the supervisor as bytecode, which starts faster, for the runner's own interpreter."""
    # The loaders use Python's cache of bytecode, so that a run need not compile the modules.
    compiled = {loader.name: loader.get_code(loader.name) for loader in _loaders()}
    return _boot(marshal.dumps(compiled), "marshal", "marshal.loads(data)")

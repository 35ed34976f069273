"""How a backend starts the supervisor: a short `python -c` that reads the program from its stdin.

Nothing has to be in the image or mounted, and the program's text is not on a command line for `pkill -f` to match.
"""

import __future__

import marshal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_READ = (
    "import posix as os,marshal\nb=b''\nwhile len(b)<{size}:b+=os.read(0,{size}-len(b)) or os._exit(1)\nexec({load})"
)


@dataclass(frozen=True)
class Boot:
    arguments: tuple[str, ...]  # for the Python interpreter
    program: bytes  # the first thing to write to its stdin


@cache
def portable() -> Boot:
    source = Path(__file__).with_name("supervisor.py").read_bytes()
    return Boot(("-I", "-S", "-c", _READ.format(size=len(source), load="b")), source)


@cache
def precompiled() -> Boot:
    """For the runner's own interpreter, which then need not compile it in every sandbox."""
    source = portable().program.replace(b"from __future__ import annotations", b"")  # the flag does it with no import
    code = marshal.dumps(compile(source, "supervisor", "exec", __future__.annotations.compiler_flag, optimize=2))
    return Boot(("-I", "-S", "-c", _READ.format(size=len(code), load="marshal.loads(b)")), code)

"""Finds what is wrong with a service's `functions`, without running them."""

import warnings
from functools import lru_cache
from pathlib import PurePosixPath

from vercel_eval.spec.host.files import Source

# A file is parsed when the spec loads, and is sent to every trial in one message.
MAX_FILE_BYTES = 4 * 2**20


def is_package(source: Source) -> bool:
    return any(file.name for file in source.files)


def why_not_a_module(source: Source) -> str | None:
    if is_package(source) or source.path.is_dir():
        has_init = any(file.name == "__init__.py" for file in source.files)
        return None if has_init else "a folder of functions needs an `__init__.py`"
    if any(file.path.stat().st_size > MAX_FILE_BYTES for file in source.files if not file.name):
        return f"the file is past the limit of {MAX_FILE_BYTES // 2**20} MiB"
    return None


def syntax_error(source: Source) -> str | None:
    """The first error that the runner's Python finds in the file, or in a package's `__init__.py`.

    The other files of a package may never be imported.
    """
    for file in source.files:
        if file.name in ("", "__init__.py") and (found := _compile(file.path.read_bytes())):
            return f"{PurePosixPath(source.written, file.name)}{found}"
    return None


@lru_cache(maxsize=16)  # each case of a spec reads its services again
def _compile(code: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "functions", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f":{error.lineno or 1}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f": {error}"
    return None

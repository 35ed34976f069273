"""Recognises the folders of solutions, which hold answers and files that an agent wrote.

A folder is recognised by its content, because it may belong to another spec than the one at hand.
"""

import re
from pathlib import Path

SOLUTION_FILE = "solution.yaml"
_EXPECT_KEY = re.compile(
    rb"""(^|[{,])(\xef\xbb\xbf|\xff\xfe|\xfe\xff)? *["']?expect["']? *:""", re.M
)
_MAX_BYTES = 2 * 2**20  # no larger YAML file can be loaded


def is_solution_folder(folder: Path) -> bool:
    """Whether `folder` has a solution.yaml with `expect`. Other tools use that file name too."""
    path = folder / SOLUTION_FILE
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_MAX_BYTES)
    except OSError:
        return False
    # Without its zero bytes, a file saved as UTF-16 is recognised too.
    return bool(_EXPECT_KEY.search(start.replace(b"\0", b"").replace(b"\r", b"\n")))


def is_within_a_solution(path: Path) -> bool:
    return any(map(is_solution_folder, path.resolve().parents))

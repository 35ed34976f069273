"""The globs of paths in `work.ignore` and in a `write` step's `exclude`."""

import re
from collections.abc import Callable, Sequence

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def path_pattern(glob: str) -> str:
    """A glob without a slash matches a name at any depth, and any other matches a whole path."""
    glob = glob.rstrip("/")
    return "(?s)" + _as_pattern(glob.removeprefix("./") if "/" in glob else f"**/{glob}")


def name_pattern(glob: str) -> str:
    """The pattern of the last name in any path that `glob` matches."""
    last = glob.rstrip("/").rpartition("/")[2]
    return ".*" if "**" in last else _as_pattern(last)


def leaves_out(globs: Sequence[str]) -> Callable[[str], bool]:
    """The test of a path. The last glob that matches decides, and `!GLOB` keeps the path."""
    rules = [(re.compile(path_pattern(it.removeprefix("!"))), it[0] != "!") for it in globs[::-1]]
    return lambda path: next((is_out for rule, is_out in rules if rule.fullmatch(path)), False)


def _as_pattern(glob: str) -> str:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob)
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)

"""Finds edits to the code of `custom` checks, which a spec names and does not contain.

Nothing is imported. The Python files of the two trees are compared instead.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath

from vercel_eval.checks.kinds.custom import CustomCheck
from vercel_eval.diff.changes import Change
from vercel_eval.diff.describe import MAX_LINES, format_value
from vercel_eval.diff.trees import Tree, TreePair
from vercel_eval.diff.withheld import is_wholly_withheld
from vercel_eval.plugins import installed_package
from vercel_eval.spec.keys.edits import UNKNOWN, unproven
from vercel_eval.spec.model import Spec

_MAY_BE_ITS_CODE = unproven("the plug-in is not installed here, so any Python file may be its code")


class PluginCode:
    def __init__(self, trees: TreePair) -> None:
        self._trees = trees
        self._edited_by_package: dict[str | None, list[str]] = {}

    def changes(self, spec: Spec) -> Iterator[Change]:
        """A change for each plug-in of the checks of `spec` whose code may have been edited."""
        checks = [check for task in spec.split_by_task() for check in task.checks_and_metrics]
        used = {
            each.test.plugin["use"]: each for each in checks if isinstance(each.test, CustomCheck)
        }
        for name, check in used.items():
            package = installed_package("check", name)
            if package not in self._edited_by_package:
                self._edited_by_package[package] = self._edited_files(package)
            edited = self._edited_by_package[package]
            if not edited:
                continue
            subject = "a plug-in" if is_wholly_withheld(spec) else f"plug-in {format_value(name)}"
            details = tuple(f"~ {file}" for file in edited[:MAX_LINES])
            assessment = UNKNOWN if package else _MAY_BE_ITS_CODE
            yield Change("grade", subject, "files changed", assessment, details, at=check.at)

    def _edited_files(self, package: str | None) -> list[str]:
        old, new, _ = self._trees
        if old.root == new.root:
            return []
        names = sorted(name for name in {*old.files(), *new.files()} if _may_hold(name, package))
        return [name for name in names if _content(old, name) != _content(new, name)]


def _may_hold(name: str, package: str | None) -> bool:
    """Whether the file can be a part of the top-level `package`, or of any if that is None."""
    path = PurePosixPath(name)
    if package is None:
        return path.suffix == ".py"
    is_within = package in path.parent.parts and "__pycache__" not in path.parts
    return is_within or path.name == f"{package}.py"


def _content(tree: Tree, name: str) -> bytes | None:
    path = tree.root / name
    if tree.extract:
        tree.extract(path)
    return path.read_bytes() if path.is_file() else None

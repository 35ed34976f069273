"""Writes and reads the work of a run's trials. A run's folder may be damaged, or a stranger's."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.paths import write_atomically
from vercel_eval.records.codec import from_json
from vercel_eval.records.types.work import CONTENT_FOLDER, WORK_FILE, Work

_CONTENT_NAME = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class WorkStore:
    """The work in the folder of a run. Reading raises `Refusal` for a file that is damaged."""

    run: Path

    def read(self, trial_dir: str) -> Work | None:
        """The work of the trial in `trial_dir`, or None if the trial kept none."""
        name = f"{trial_dir}/{WORK_FILE}"
        if not os.path.lexists(self.run / name):
            return None
        try:
            work = from_json(json.loads(self._regular_file(name).read_bytes()), Work)
            for change in work.changes:
                _require_plain_path(change.path)
            for change in work.left_out + work.touched:
                # Without isolation, HOME lies beside the workspace.
                _require_plain_path(change.path.removeprefix("../"))
        except (OSError, ValueError, RecursionError) as error:
            raise Refusal(f"{self.run / name} is damaged: {error}") from None
        return work

    def content_path(self, name: str) -> Path:
        """The file that holds the content called `name`, once its hash has been checked."""
        if not _CONTENT_NAME.fullmatch(name):
            raise Refusal(f"{self.run} is damaged: {name[:80]!r} is not the name of a content")
        try:
            path = self._regular_file(f"{CONTENT_FOLDER}/{name}")
            with path.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != name:
                    raise ValueError("it is no longer what was stored")
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise Refusal(f"{self.run / CONTENT_FOLDER / name} is damaged: {why}") from None
        return path

    def content(self, name: str) -> bytes:
        return self.content_path(name).read_bytes()

    def add_content(self, data: bytes) -> str:
        """Store `data`, which must be redacted, unless the run has it already. Returns its name."""
        name = content_name(data)
        path = self.run / CONTENT_FOLDER / name
        if not path.exists():
            write_atomically(path, data)
        return name

    def _regular_file(self, name: str) -> Path:
        path = Path(os.path.realpath(self.run / name))
        if not path.is_relative_to(self.run.resolve()):
            raise ValueError("it leads out of the run's folder")
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("it is not a regular file")
        return path


def content_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def content_names(work: Work) -> Iterator[str]:
    """The name of each content that `work` refers to."""
    for change in work.changes:
        for version in (change.before, change.after):
            if version and version.content:
                yield version.content


def _require_plain_path(path: str) -> None:
    parts = path.removeprefix("/").split("/")
    if path != "." and ("\0" in path or {"", ".", ".."} & set(parts)):
        raise ValueError(f"{path[:80]!r} is not a path that a trial records")

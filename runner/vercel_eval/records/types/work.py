"""`work.json`: the files that an agent changed in a trial."""

from typing import Literal

from msgspec import Struct

WORK_FILE = "work.json"  # in a trial's folder
CONTENT_FOLDER = "files"  # in the run's folder; each file there is named by its SHA-256

FileKind = Literal["file", "link", "folder", "special"]


class FileVersion(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was at a path at one moment."""

    kind: FileKind
    mode: int  # the permission bits
    size: int = 0
    link: str | None = None  # a link's target
    content: str | None = None  # a name in `CONTENT_FOLDER`, or None if the content was not kept
    is_redacted: bool = False  # the content, the path or the link has a mask in place of a secret
    modified: int | None = None  # the mtime in nanoseconds of a file that the agent left
    time_from: str | None = None  # the earlier file whose mtime this one has, as after `mv`
    file_type: int | None = None  # of a special file, the type bits of its `st_mode`
    owner: int | None = None  # the uid, if it is not the agent's
    is_hard_link: bool = False  # the file has another name too


class FileChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    sandbox: str
    path: str  # relative to the sandbox's workspace, or absolute if it lies outside
    turn: int = 1
    before: FileVersion | None = None  # None if the path is new
    after: FileVersion | None = None  # None if the path was removed


class Work(Struct, frozen=True, kw_only=True):
    changes: list[FileChange]  # in the order of the turns
    # Changes to paths that are ignored or lie elsewhere in the sandbox. They have no content.
    left_out: list[FileChange] = []
    touched: list[FileChange] = []  # kept files of which only the mtime changed, without `before`
    left_out_incomplete: str | None = None  # why `left_out` or `touched` lacks some, if it does
    is_isolated: bool = True  # if False, the agent could change the host's files, which no one saw
    left_running: bool = False  # a process of the agent's was alive when a check was applied
    incomplete: str | None = None  # why some of the work is missing, if it is

"""An agent's work as a patch in Git's format.

What `git apply` could not apply, such as a binary file or an empty folder, is told in lines that
start with `#`. Git skips those, so the rest of the patch still applies.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from msgspec.structs import replace

from vercel_eval.records.hunks import hunk_lines
from vercel_eval.records.types.work import FileChange, FileVersion, Work
from vercel_eval.text import plural, printable

ReadContent = Callable[[str], bytes]  # gives the bytes that a `FileVersion.content` names

_USUAL_MODES = (0o644, 0o664, 0o755, 0o775)  # what the common umasks give
_MAX_PLACES = 20  # that are named as not shown; an agent may have touched thousands
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
_BINARY_SHARE = 0.05  # of control bytes; compressed data has twice as many
_SHOWN_FIELDS = attrgetter("kind", "mode", "link", "content")
_ESCAPES = {ord("\t"): r"\t", ord("\n"): r"\n", ord('"'): r"\"", ord("\\"): r"\\"}


def patch_lines(work: Work, read: ReadContent) -> Iterator[bytes]:
    """The net change over all turns. Each line ends in a newline, and a file is read when due."""
    if work.incomplete:
        yield _note(f"This work is incomplete: {_quoted(work.incomplete)}")
    changes = _net_changes(work.changes)
    yield from _unshown_notes(changes, work.left_out)
    if work.left_out_incomplete:
        yield _note(f"More may have changed outside the work: {_quoted(work.left_out_incomplete)}")
    parents = {(each.sandbox, each.path.rpartition("/")[0]) for each in changes}
    has_several_sandboxes = len({each.sandbox for each in changes}) > 1
    for change in changes:
        if _belongs_to_git(change):
            continue
        name = f"{change.sandbox}/{change.path}" if has_several_sandboxes else change.path
        yield from _notes(name, change, is_parent=(change.sandbox, change.path) in parents)
        lines = _change_lines(name, change, read)
        yield from _commented(lines) if change.path.startswith("/") else lines


def missing_from_patch(work: Work) -> str | None:
    """Why the patch lacks something that the agent wrote, if it does."""
    if work.incomplete:
        return work.incomplete
    for change in _net_changes(work.changes):
        if _lacks_content(change.after) and not _belongs_to_git(change):
            return f"the content of {_quoted(change.path)} was not kept"
    return None


def _net_changes(changes: Iterable[FileChange]) -> list[FileChange]:
    """One change for each path, by path, without those that a later turn has undone.

    A path keeps several if one does not continue the other, as when a seed step came between them.
    """
    by_path: dict[tuple[str, str], list[FileChange]] = {}
    for change in changes:
        chain = by_path.setdefault((change.sandbox, change.path), [])
        if chain and chain[-1].turn < change.turn and _look_alike(chain[-1].after, change.before):
            change = replace(change, before=chain.pop().before)
        chain.append(change)
    return [each for path in sorted(by_path) for each in by_path[path] if not _is_undone(each)]


def _is_undone(change: FileChange) -> bool:
    after = change.after
    may_differ_unseen = after is not None and (after.is_redacted or _lacks_content(after))
    return _look_alike(change.before, after) and not may_differ_unseen


def _look_alike(one: FileVersion | None, other: FileVersion | None) -> bool:
    """Whether the two are equal in all that a patch shows, which leaves out times and owners."""
    if one is None or other is None:
        return one is other
    return _SHOWN_FIELDS(one) == _SHOWN_FIELDS(other)


def _lacks_content(version: FileVersion | None) -> bool:
    return version is not None and version.kind == "file" and version.content is None


def _belongs_to_git(change: FileChange) -> bool:
    return ".git" in change.path.split("/")


def _unshown_notes(
    changes: Sequence[FileChange], left_out: Sequence[FileChange]
) -> Iterator[bytes]:
    """A line for each `.git`, and for each place whose changes are not kept."""
    in_git = {each.path for each in (*changes, *left_out) if _belongs_to_git(each)}
    git_folders = (_topmost(path, lambda it: f"/{it}".endswith("/.git")) for path in in_git)
    yield from _counted_places("Git's own files changed", git_folders)
    others = {each.path for each in left_out} - in_git
    places = (_topmost(path, others.__contains__) for path in others)
    yield from _counted_places("Changed, but left out of the work", places)


def _topmost(path: str, is_place: Callable[[str], bool]) -> str:
    from_the_top = accumulate(path.split("/"), lambda folder, name: f"{folder}/{name}")
    return next(filter(is_place, from_the_top))


def _counted_places(label: str, places: Iterable[str]) -> Iterator[bytes]:
    counts = Counter(places)
    # The workspace comes before the rest of the sandbox, where programs leave many files.
    in_order = sorted(counts, key=lambda place: (place.startswith(("/", "../")), place))
    for place in in_order[:_MAX_PLACES]:
        yield _note(f"{label}: {_quoted(place)} ({plural(counts[place], 'path')})")
    if len(counts) > _MAX_PLACES:
        yield _note(f"{label}: {len(counts) - _MAX_PLACES} more places")


def _notes(name: str, change: FileChange, *, is_parent: bool) -> Iterator[bytes]:
    """What Git does not record. `is_parent` says that a path within this one has changed too."""
    name = _quoted(name)
    before, after = change.before, change.after
    if change.path.startswith("/") and not is_parent:
        yield _note(f"Outside the workspace: {name}")
    is_same_kind = before is not None and after is not None and before.kind == after.kind
    for version, verb in ((before, "removed"), (after, "added")):
        if version and version.kind == "special":
            yield _note(f"Special file {verb}: {name}")
        elif version and version.kind == "folder" and not (is_same_kind or is_parent):
            yield _note(f"Empty folder {verb}: {name}")
    if after and after.is_redacted:
        yield _note(f"A secret is masked in {name}")
    if after is None or after.kind == "link":
        return
    if before and is_same_kind:
        git_tells = after.kind == "file" and {before.mode, after.mode} == {0o644, 0o755}
        if before.mode != after.mode and not git_tells:
            yield _note(f"Mode changed from {before.mode:03o} to {after.mode:03o}: {name}")
    elif after.mode not in _USUAL_MODES:
        yield _note(f"Mode {after.mode:03o}: {name}")


def _change_lines(name: str, change: FileChange, read: ReadContent) -> Iterator[bytes]:
    before, after = (
        version if version and version.kind in ("file", "link") else None
        for version in (change.before, change.after)
    )
    if before and after and before.kind != after.kind:
        yield from _file_lines(name, before, None, read)
        before = None
    if before or after:
        yield from _file_lines(name, before, after, read)


def _file_lines(
    name: str, before: FileVersion | None, after: FileVersion | None, read: ReadContent
) -> Iterator[bytes]:
    old, new = _content(before, read), _content(after, read)
    verb = "changed" if before and after else "added" if after else "removed"
    sizes = " → ".join(str(each.size) for each in (before, after) if each)
    subject = f"{_quoted(name)} ({sizes} bytes)"
    if new is None or (old is None and after is None):
        yield _note(f"File {verb}, and its content was not kept: {subject}")
    elif old != new and _are_binary([each for each in (old, new) if each]):
        yield _note(f"Binary file {verb}: {subject}")
    elif old is None:
        yield _note(f"File changed, and only its new content was kept: {subject}")
        yield from _commented(hunk_lines(b"", new))
    else:
        yield from _git_entry(name, before, after, old, new)
        return
    if before and after:
        yield from _git_entry(name, before, after, b"", b"")  # only a change of mode, if any


def _content(version: FileVersion | None, read: ReadContent) -> bytes | None:
    """None if the content was not kept. As in Git, a link's content is its target."""
    if version is None:
        return b""
    if version.kind == "link":
        return _bytes(version.link or "")
    return None if version.content is None else read(version.content)


def _are_binary(contents: Sequence[bytes]) -> bool:
    """Git takes one zero byte for proof, which would let an agent hide any edit behind one."""
    return bool(contents) and all(
        len(each.translate(None, _CONTROL_BYTES)) < (1 - _BINARY_SHARE) * len(each)
        for each in contents
    )


def _git_entry(
    name: str, before: FileVersion | None, after: FileVersion | None, old: bytes, new: bytes
) -> Iterator[bytes]:
    old_name, new_name = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    old_mode, new_mode = (_git_mode(version) for version in (before, after))
    header = []
    if not before:
        header.append(f"new file mode {new_mode}")
    elif not after:
        header.append(f"deleted file mode {old_mode}")
    elif old_mode != new_mode:
        header += [f"old mode {old_mode}", f"new mode {new_mode}"]
    elif before.kind == "link" and old != new:
        header.append(f"index 0000000..0000000 {old_mode}")  # only this line says it is a link
    if old != new:
        end = "\t" if " " in name else ""  # a tab ends a name that has a space
        header.append(f"--- {old_name}{end}" if before else "--- /dev/null")
        header.append(f"+++ {new_name}{end}" if after else "+++ /dev/null")
    if header:
        for line in (f"diff --git {old_name} {new_name}", *header):
            yield f"{line}\n".encode()
    yield from hunk_lines(old, new)


def _git_mode(version: FileVersion | None) -> str:
    if version is None:
        return ""
    if version.kind == "link":
        return "120000"
    return "100755" if version.mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    """`name` as Git writes it: in quotes and with escapes, if it could be misread without."""
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    escaped = (
        _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in _bytes(name)
    )
    return f'"{"".join(escaped)}"'


def _bytes(name: str) -> bytes:
    try:
        return name.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a surrogate that stands for no byte, in a damaged record
        return name.encode(errors="backslashreplace")


def _note(text: str) -> bytes:
    return f"# {text}\n".encode()


def _commented(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (b"# " + line for line in lines)


def readable(line: bytes) -> str:
    """A line of a patch without its newline, and with all that is not plain text spelled out."""
    return printable(line.removesuffix(b"\n").decode(errors="backslashreplace"))

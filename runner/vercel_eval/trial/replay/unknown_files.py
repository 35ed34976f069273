"""The files that a replay cannot restore, because the run did not keep their content.

Each gets a placeholder, which the supervisor watches. A verdict that rests on reading a placeholder
is discarded. A file is "remade" if a service has written it again in the replay: it is watched as
it is, without a placeholder.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from posixpath import join, normpath

from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import SeededFiles
from vercel_eval.records.types.work import FileChange
from vercel_eval.sandbox.frames import FileAttributes, SpecialFile, UnknownFile
from vercel_eval.sandbox.inside.digests import FOLDER_DIGEST
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.text import brief
from vercel_eval.trial.context import Trial
from vercel_eval.trial.replay.errors import CannotReplay

_FILES_IN_A_REQUEST = 5000

_SEEDED = (
    "the seed does not make that file the same each time. Fix what varies, such as a random "
    "number or a date, and run the agent again"
)
_LEFT_OUT = (
    "the run did not keep that file. Name it in `artifacts`, or as `!PATH` in `work.ignore`, and "
    "run the agent again"
)
_REDACTED = "a secret was redacted from that file, or could be packed in it. Run the agent again"
_NOT_KEPT = "its content was not kept. Run the agent again"


def is_known(change: FileChange) -> bool:
    """Whether a step of a plan can make the change."""
    after = change.after
    if after is None:
        return True
    is_whole = after.kind in ("folder", "link") or (after.kind == "file" and bool(after.content))
    return is_whole and not after.is_redacted


class UnknownFiles:
    """Puts placeholders into a trial's sandboxes, and watches them. Raises `CannotReplay`."""

    def __init__(self, trial: Trial, *, may_be_read: bool) -> None:
        self._may_be_read = may_be_read
        self._trial = trial
        # By sandbox and absolute path, why the file is unknown.
        self._reasons: dict[str, dict[str, str]] = defaultdict(dict)
        # By sandbox, the watched paths at which a service has made its own file again.
        self._remade: dict[str, set[str]] = defaultdict(set)

    async def add_seeded(
        self, name: str, then: SeededFiles | None, now: SeededFiles | None, kept: list[str]
    ) -> None:
        """Restore from `kept`, or else watch, the seeded files that differ from the run's."""
        if then is None or now is None:
            raise CannotReplay(
                f"the seed leaves too much in sandbox `{name}` to compare it with the run's. "
                "Move those files into the image, and run the agent again"
            )
        # A service may have the files open, and would break if they were replaced.
        is_remade = bool(self._trial.spec.sandboxes[name].services)
        wanted = {path: it for path, it in then.items() if now.get(path) != it}
        above = {str(folder) for path in then for folder in PurePosixPath(path).parents}
        extra = {path: it for path, it in now.items() if path not in then and path not in above}
        sandbox = self._trial.sandboxes[name]
        with _restoring_files():
            if is_remade:
                wanted |= {path: it for path, it in extra.items() if it[2] != FOLDER_DIGEST}
            elif extra:
                await sandbox.remove(extra)
            store = WorkStore(self._trial.run.folder.path)
            restored = [
                File(path, mode=mode, is_folder=True, replaces=True)
                for path, (mode, _, digest) in sorted(wanted.items())
                if digest == FOLDER_DIGEST
            ]
            restored += [
                File(path, store.content_path(content), mode=mode, replaces=True)
                for path, (mode, size, digest) in wanted.items()
                for content in kept
                if content.startswith(digest) and size is not None and not is_remade
            ]
            await sandbox.write(restored)
            for file in restored:
                wanted.pop(file.path, None)
            files = [
                UnknownFile(
                    path=_absolute(sandbox, path), mode=mode, size=size, is_remade=is_remade
                )
                for path, (mode, size, _) in wanted.items()
            ]
            await self._watch(name, files, _SEEDED)

    def forget(self, changes: Iterable[FileChange]) -> None:
        """Stop watching the paths that `changes` replace."""
        for change in changes:
            path = _absolute(self._trial.sandboxes[change.sandbox], change.path)
            self._reasons[change.sandbox].pop(path, None)

    async def add_changes(
        self, changes: list[FileChange], *, left_out: bool, is_remade: bool
    ) -> None:
        """Make `changes` in the agent's sandbox, as far as they are known.

        With `is_remade`, a service made the files, and has made them again.
        """
        name = self._trial.spec.agent.sandbox
        sandbox = self._trial.sandboxes[name]
        removed: list[str] = []
        known: list[File] = []
        unknown: dict[str, list[UnknownFile]] = defaultdict(list)
        special: list[SpecialFile] = []
        for change in changes:
            path, after = _absolute(sandbox, change.path), change.after
            if after is None:
                removed.append(path)
            elif after.kind == "special":
                if not after.file_type:
                    raise CannotReplay(
                        f"{brief(path, 200)} is of no known type. Run the agent again"
                    )
                special.append((path, after.file_type | after.mode))
            elif is_known(change) or (after.kind == "file" and not after.size):
                mode = None if after.link else after.mode
                is_folder = after.kind == "folder"
                known.append(
                    File(path, link=after.link, mode=mode, is_folder=is_folder, replaces=True)
                )
            else:
                why = _LEFT_OUT if left_out else _REDACTED if after.is_redacted else _NOT_KEPT
                size = after.size if after.kind == "file" else None
                unknown[why].append(
                    UnknownFile(path=path, mode=after.mode, size=size, is_remade=is_remade)
                )
        with _restoring_files():
            if removed:
                await sandbox.remove(removed)
            try:
                await sandbox.as_user(self._trial.spec.agent.run_as).write(known)
            except OperationFailed:  # a service with more rights than the agent made one
                await sandbox.write(known)
            if special and not is_remade:
                user = self._trial.spec.agent.run_as
                await sandbox.link.ask("special", files=special, user=user)
            for why, files in unknown.items():
                await self._watch(name, files, why)

    async def inherited_times(self, changes: list[FileChange]) -> dict[str, int]:
        """The present mtimes of the files from which `changes` take theirs, as `mv` does."""
        sandbox = self._trial.sandboxes[self._trial.spec.agent.sandbox]
        paths = sorted({it.after.time_from for it in changes if it.after and it.after.time_from})
        if not paths:
            return {}
        with _restoring_files():
            return (await sandbox.link.ask("times", paths=paths))["modified"]

    async def restore_attributes(
        self, changes: list[FileChange], period: range, inherited: Mapping[str, int]
    ) -> None:
        """Give the agent's files their owners and modification times.

        A time within `period`, in which the agent worked, becomes the present, because the seed's
        files are new too. Such times keep their order.
        """
        sandbox = self._trial.sandboxes[self._trial.spec.agent.sandbox]
        versions = {change.path: change.after for change in changes if change.after}
        recent = sorted({it.modified or 0 for it in versions.values()})
        ranks = {when: rank for rank, when in enumerate(recent) if when in period}
        files: list[FileAttributes] = []
        for path, it in versions.items():
            rank = ranks.get(it.modified or 0)
            if it.time_from and it.time_from in inherited:
                files.append((path, it.owner, inherited[it.time_from], None))
            elif it.modified is not None or it.owner is not None:
                files.append((path, it.owner, it.modified if rank is None else None, rank))
        if files:
            with _restoring_files():
                await sandbox.link.ask("attributes", files=files)

    async def _watch(self, name: str, files: list[UnknownFile], why: str) -> None:
        agent = self._trial.spec.agent
        user = agent.run_as if name == agent.sandbox else None
        link = self._trial.sandboxes[name].link
        for start in range(0, len(files), _FILES_IN_A_REQUEST):
            await link.ask("watch", files=files[start : start + _FILES_IN_A_REQUEST], user=user)
        for file in () if self._may_be_read else files:
            self._reasons[name][file["path"]] = why
            if file["is_remade"]:
                self._remade[name].add(file["path"])
            else:
                self._remade[name].discard(file["path"])

    async def require_unread(self, *, only_placeholders: bool = False) -> None:
        """Raise `CannotReplay` if an unknown file has been read since `mark_unread`."""
        for name, path in await self._used(reset=False):
            if only_placeholders and path in self._remade[name]:
                continue
            raise CannotReplay(
                f"a check or a state used {brief(path, 200)} in sandbox `{name}`, and "
                f"{self._reasons[name][path]}"
            )

    async def mark_unread(self) -> None:
        """Forget the reads so far, after a step whose result was the same as in the run."""
        await self._used(reset=True)

    async def _used(self, *, reset: bool) -> list[tuple[str, str]]:
        used = []
        for name, reasons in self._reasons.items():
            if reasons:
                link = self._trial.sandboxes[name].link
                answer = await link.ask("used", paths=list(reasons), reset=reset)
                used += [(name, path) for path in answer["paths"] if path in reasons]
        return used


def _absolute(sandbox: Sandbox, path: str) -> str:
    return normpath(join(sandbox.workspace, path))


@contextmanager
def _restoring_files() -> Iterator[None]:
    try:
        yield
    except OperationFailed as error:
        raise CannotReplay(
            f"the replay cannot restore a file ({error}). Run the agent again"
        ) from None

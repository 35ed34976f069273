"""Takes a task's skills out of the sandbox while an agent with `task_skills: false` works.

An image may hold any number of copies, in any place, so they are found by their content. They come
back after each turn, since graders may use them.
"""

import hashlib
import posixpath
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from vercel_eval.errors import Fault
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE, Entry, File, Sandbox
from vercel_eval.spec.host.skills import SKILL_FILE, Skill
from vercel_eval.spec.trial_spec import TrialSpec

_FIND_SECONDS = 300
# `find` exits with 1 if it could not enter some folder, and then neither can the agent.
_FIND_SKILL_FILES = f"""
find "$0" '(' -path /proc -o -path /sys -o -path /dev ')' -prune \\
  -o -iname {SKILL_FILE} -type f -print0 2>/dev/null
[ $? -le 1 ]"""
_FIND_IN_SKILLS_DIR = f'[ ! -d "$SKILLS_DIR" ] || find -L "$SKILLS_DIR" -iname {SKILL_FILE} -print0'


class WithheldSkills:
    def __init__(self, spec: TrialSpec, sandbox: Sandbox, *, is_isolated: bool) -> None:
        self._sandbox = sandbox
        self._at = spec.named.at if spec.named else None
        self._by_digest = {
            file.digest: skill
            for skill in spec.agent.skills.values()
            for file in skill.source.files
            if file.name.lower() == SKILL_FILE.lower()
        }
        # Without isolation, all that is outside the workspace belongs to the user's own machine.
        self._root = "/" if is_isolated else "."
        self._taken: dict[PurePosixPath, File] = {}
        # The paths of skills' files at which the agent has put something of its own.
        self._overwritten: set[PurePosixPath] = set()

    async def take_out(self, *, is_first_turn: bool) -> None:
        """Remove every copy of the skills.

        A failure is a `Fault` in the first turn. In a later turn the agent has caused it.
        """
        try:
            await self._take_out_copies()
            if is_first_turn and (paths := await _find(self._sandbox, _FIND_IN_SKILLS_DIR, "sh")):
                raise OperationFailed(
                    f"$SKILLS_DIR holds {paths[0]}, which is not in `agent.skills`"
                )
        except OperationFailed as error:
            if is_first_turn:
                raise Fault(f"cannot withhold the task's skills: {error}", at=self._at) from None

    async def put_back(self) -> None:
        """Restore what was taken out, unless the agent has taken its path or removed its folder."""
        taken, self._taken = self._taken, {}
        restored: dict[PurePosixPath, File] = {}
        for path in sorted(taken):
            if path.parent in restored:
                restored[path] = taken[path]
            elif not await self._is_missing(path):
                self._overwritten.add(path)
            elif not await self._is_missing(path.parent):
                restored[path] = taken[path]
        with suppress(OperationFailed):  # the agent has put their place out of reach
            await self._sandbox.write(restored.values())

    async def _take_out_copies(self) -> None:
        found = await _find(self._sandbox, _FIND_SKILL_FILES, self._root)
        digests = {PurePosixPath(path): await self._digest(path) for path in found}
        # The innermost come first, since taking out a skill may take another's copy with it.
        for path in sorted(digests, key=lambda it: len(it.parts), reverse=True):
            if skill := self._by_digest.get(digests[path]):
                await self._take_out_copy(skill, path)
                await self._take_out_loose_files(skill, path.parent)

    async def _take_out_copy(self, skill: Skill, skill_file: PurePosixPath) -> None:
        """Remove the skill's own files from a folder that may hold others of the task too."""
        own = {skill_file, *(skill_file.parent / file.name for file in skill.source.files)}
        own |= {parent for path in own for parent in path.parents}
        listed = await self._sandbox.tree(str(skill_file.parent))
        entries = {PurePosixPath(entry.path): entry for entry in listed}
        kept = {PurePosixPath("."), PurePosixPath(self._sandbox.workspace)}
        for path in entries.keys() - (own - self._overwritten):
            kept.update([path, *path.parents])
        await self._take([entry for path, entry in entries.items() if path not in kept])

    async def _take_out_loose_files(self, skill: Skill, folder: PurePosixPath) -> None:
        """Only the content shows if such a file was copied with the skill, or is another."""
        for name, digest in skill.loose_files.items():
            path = posixpath.normpath(folder / name)
            if await self._digest(path) == digest:
                await self._take(await self._sandbox.tree(path))

    async def _take(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            is_file = stat.S_ISREG(entry.mode)
            self._taken[PurePosixPath(entry.path)] = File(
                entry.path,
                await self._sandbox.read(entry.path, MAX_TREE) if is_file else b"",
                link=entry.link,
                mode=None if entry.link else stat.S_IMODE(entry.mode),
                owner=(entry.uid, entry.gid),
                is_folder=stat.S_ISDIR(entry.mode),
            )
        await self._sandbox.remove(entry.path for entry in reversed(entries))

    async def _digest(self, path: str) -> str:
        """Empty if there is no file that can be read."""
        try:
            return hashlib.sha256(await self._sandbox.read(path, MAX_TREE)).hexdigest()
        except OperationFailed:
            return ""

    async def _is_missing(self, path: PurePosixPath) -> bool:
        try:
            await self._sandbox.read(str(path), limit=0)
        except OperationFailed as error:
            return error.missing
        return False


async def _find(sandbox: Sandbox, script: str, argument: str) -> list[str]:
    output = await sandbox.run(["sh", "-c", script, argument], timeout=_FIND_SECONDS)
    if output.exit_code != 0:
        raise OperationFailed(f"`find` failed in the sandbox {output.stderr}".strip())
    return output.stdout.split("\0")[:-1]

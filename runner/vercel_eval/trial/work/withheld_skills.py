"""Takes a task's skills out of the sandbox while an agent with `task_skills: false` works.

An image may hold any number of copies, in any place, so they are found by their content. They come
back after each turn, since graders may use them and their absence is not the agent's work.
"""

import hashlib
import posixpath
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE, File, Sandbox
from vercel_eval.spec.host.skills import SKILL_FILE, Skill

_FIND_SECONDS = 300
# `find` exits with 1 if it could not enter some folder, and then neither can the agent.
_FIND_SKILL_FILES = f"""
find "$0" '(' -path /proc -o -path /sys -o -path /dev ')' -prune \\
  -o -iname {SKILL_FILE} -type f -print0 2>/dev/null
[ $? -le 1 ]"""
_FIND_IN_SKILLS_DIR = f'[ ! -d "$SKILLS_DIR" ] || find -L "$SKILLS_DIR" -iname {SKILL_FILE} -print0'


class WithheldSkills:
    def __init__(self, skills: Iterable[Skill], *, is_isolated: bool) -> None:
        self._by_digest = {
            file.digest: skill
            for skill in skills
            for file in skill.source.files
            if file.name.lower() == SKILL_FILE.lower()
        }
        # Without isolation, all that is outside the workspace belongs to the user's own machine.
        self._root = "/" if is_isolated else "."
        self._taken: list[File] = []

    async def take_out(self, sandbox: Sandbox) -> None:
        """Remove every copy of the skills. Raises `OperationFailed`."""
        digests = {
            path: hashlib.sha256(await sandbox.read(path)).hexdigest()
            for path in await _find(sandbox, _FIND_SKILL_FILES, self._root)
        }
        # The innermost come first, since taking out a skill may take another's copy with it.
        for path in sorted(digests, key=len, reverse=True):
            if skill := self._by_digest.get(digests[path]):
                await self._take_out_copy(sandbox, skill, posixpath.dirname(path))

    async def require_none_offered(self, sandbox: Sandbox) -> None:
        """Raises `OperationFailed` if the agent would still load a skill of the task."""
        for path in await _find(sandbox, _FIND_IN_SKILLS_DIR, "sh"):
            raise OperationFailed(f"$SKILLS_DIR holds {path}, which is not in `agent.skills`")

    async def put_back(self, sandbox: Sandbox) -> None:
        """Restore what was taken out, except where the agent has put something of its own."""
        taken, self._taken = self._taken, []
        missing = [file for file in taken if await _is_missing(sandbox, file.path)]
        with suppress(OperationFailed):  # the agent has put their place out of reach
            await sandbox.write(missing)

    async def _take_out_copy(self, sandbox: Sandbox, skill: Skill, folder: str) -> None:
        """Remove the skill's own files from `folder`, which may hold others of the task too."""
        names = (file.path.relative_to(skill.source.path) for file in skill.source.files)
        own = {PurePosixPath(folder, name) for name in names}
        own |= {parent for path in own for parent in path.parents}
        entries = {PurePosixPath(entry.path): entry for entry in await sandbox.tree(folder)}
        kept = {PurePosixPath("."), PurePosixPath(sandbox.workspace)}
        for path in entries.keys() - own:
            kept.update([path, *path.parents])
        removed = [entry for path, entry in entries.items() if path not in kept]
        for entry in removed:
            is_file, mode = stat.S_ISREG(entry.mode), stat.S_IMODE(entry.mode)
            self._taken.append(
                File(
                    entry.path,
                    await sandbox.read(entry.path, MAX_TREE) if is_file else b"",
                    link=entry.link,
                    mode=None if entry.link else mode,
                    is_folder=stat.S_ISDIR(entry.mode),
                )
            )
        await sandbox.remove(entry.path for entry in reversed(removed))


async def _find(sandbox: Sandbox, script: str, argument: str) -> list[str]:
    output = await sandbox.run(["sh", "-c", script, argument], timeout=_FIND_SECONDS)
    if output.exit_code != 0:
        raise OperationFailed(f"`find` failed in the sandbox {output.stderr}".strip())
    return output.stdout.split("\0")[:-1]


async def _is_missing(sandbox: Sandbox, path: str) -> bool:
    try:
        await sandbox.read(path, limit=0)
    except OperationFailed as error:
        return error.missing
    return False

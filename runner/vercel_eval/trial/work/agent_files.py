"""Puts an agent's own `files` into its workspace for each turn, and takes them out afterwards.

States, graders, snapshots and the work therefore see the task's files alone, as do a replay and
the control. A file that the agent has changed or committed is its work, and stays.
"""

import posixpath
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from vercel_eval.errors import Fault
from vercel_eval.records.skill_use import was_sent
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_TREE, File, Sandbox
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.steps import files_to_upload

_GIT_SECONDS = 60
# Runs {action} in the folder of each path that is in a repository, with the file's name in $name.
_FOR_EACH_IN_GIT = """
export GIT_LITERAL_PATHSPECS=1
git() {{ command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }}
for path; do (
  cd "./${{path%/*}}" && prefix=$(git rev-parse --show-prefix) || exit
  name=${{path##*/}}
  tracked=$(git ls-files -t -- "$name")
  {action}
) done"""
_HIDE_AND_REVEAL = """[ -z "$tracked" ] || for flag in --skip-worktree --no-skip-worktree; do
    git update-index $flag -- "$name"
  done"""
_HIDE = r"""if [ -n "$tracked" ]; then git update-index --skip-worktree -- "$name"
  else printf '%s\0' "${path%/*}" "$(git rev-parse --git-path info/exclude)" "/$prefix$name"; fi"""
_REVEAL = r"""case $tracked in
  S*) git update-index --no-skip-worktree -- "$name" ;;
  ?*) printf '%s\0' "$path" ;;
  esac"""


class AgentFiles:
    """Does nothing for an agent without `files`."""

    def __init__(self, spec: TrialSpec, sandboxes: Mapping[str, Sandbox]) -> None:
        self._sandboxes = sandboxes
        self._sandbox_name = spec.agent.sandbox
        self._user = spec.agent.run_as
        self._at = spec.named.at if spec.named else None
        self._files = {
            file.path: file
            for target, source in spec.agent_files.items()
            for file in map(_as_loaded, files_to_upload(source, target))
        }
        # All the files. `_files` loses each file that the agent changes or commits.
        self._given = tuple(self._files.values())
        # By path, the file that was put there and the task's own file that it replaced.
        self._placed: dict[str, tuple[File, File | None]] = {}
        self._made_folders: set[str] = set()

    @property
    def _sandbox(self) -> Sandbox:
        # An agent with `files` has a shell, so its sandbox exists.
        return self._sandboxes[self._sandbox_name]

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(file.path for file in self._given)

    async def prepare(self) -> None:
        """Hide and reveal each file once, since the first time rewrites Git's index.

        This comes before the work is tracked, so that the rewrite does not count as work.
        """
        await self._run_git(_HIDE_AND_REVEAL, list(self._files))

    async def place(self, *, is_first_turn: bool) -> None:
        """Put the files into the workspace.

        A file that cannot be written is a `Fault` in the first turn. In a later turn the agent has
        caused that, and the file is left out.
        """
        for path, file in list(self._files.items()):
            try:
                await self._put(file)
            except OperationFailed as error:
                if is_first_turn:
                    raise Fault(f"cannot give the agent `{path}`: {error}", at=self._at) from None
                del self._files[path]
        await self._hide_from_git()

    async def take_out(self) -> None:
        """Remove each file that is still as it was given, and restore what it replaced."""
        placed, self._placed = self._placed, {}
        committed = await self._run_git(_REVEAL, [path for path in placed if path in self._files])
        for path, (file, replaced) in placed.items():
            with suppress(OperationFailed):  # the agent has put it out of reach
                if f"./{path}" not in committed and _is_same(file, await self._read(path)):
                    await (
                        self._sandbox.write([replaced])
                        if replaced
                        else self._sandbox.remove([path])
                    )
                    continue
            self._files.pop(path, None)
        for folder in sorted(self._made_folders, reverse=True):
            with suppress(OperationFailed):
                entries = await self._sandbox.tree(folder)
                if len(entries) == 1 and stat.S_ISDIR(entries[0].mode):
                    await self._sandbox.remove([folder])
        self._made_folders.clear()

    def unsent_instructions(self, transcript: Transcript) -> Iterator[str]:
        """The Markdown files at the top of the workspace that the model is known to have missed."""
        for file in self._given if transcript.sent.completeness == "whole" else ():
            is_instructions = "/" not in file.path and file.path.lower().endswith(".md")
            text = b"".join(file.pieces()).decode(errors="replace") if is_instructions else ""
            if text.strip() and not was_sent(text, transcript):
                yield file.path

    async def _put(self, file: File) -> None:
        replaced = await self._read(file.path)
        for folder in map(str, PurePosixPath(file.path).parents[:-1]):
            if replaced or folder in self._made_folders or await self._exists(folder):
                break
            self._made_folders.add(folder)
        try:  # with the agent's rights, so that it can still write in a folder that is made here
            await self._sandbox.as_user(self._user).write([file])
        except OperationFailed:
            await self._sandbox.write([file])
        self._placed[file.path] = file, replaced

    async def _exists(self, path: str) -> bool:
        try:
            await self._sandbox.read(path, limit=0)
        except OperationFailed as error:
            return not error.missing
        return True

    async def _read(self, path: str) -> File | None:
        """The file or link at `path`, if there is one. Raises `OperationFailed` for a folder."""
        try:
            entry, *_ = await self._sandbox.tree(path)
        except OperationFailed as error:
            if error.missing:
                return None
            raise
        if entry.link is not None:
            return File(path, link=entry.link, replaces=True)
        if stat.S_ISDIR(entry.mode):
            raise OperationFailed("the task has a folder there")
        content = await self._sandbox.read(path, MAX_TREE)
        return File(path, content, mode=stat.S_IMODE(entry.mode), replaces=True)

    async def _hide_from_git(self) -> None:
        """Keep the files out of the agent's `git status`, and out of its `git commit -a`."""
        printed = await self._run_git(_HIDE, list(self._placed))
        patterns: dict[str, str] = {}
        for folder, exclude, pattern in zip(*[iter(printed)] * 3, strict=False):
            path = posixpath.normpath(posixpath.join(folder, exclude))
            escaped = "".join(f"\\{it}" if it in "\\*?[ " else it for it in pattern)
            patterns[path] = f"{patterns.get(path, '')}\n{escaped}\n"
        for path, lines in patterns.items():
            with suppress(OperationFailed):
                file = await self._read(path) or File(path)
                if isinstance(file.content, bytes) and file.link is None:
                    await self._put(replace(file, content=file.content + lines.encode()))

    async def _run_git(self, action: str, paths: Sequence[str]) -> list[str]:
        """Run `action` for each path, and return the NUL-terminated fields that it prints.

        Git runs with the agent's rights, since a repository's settings can start programs.
        """
        if not paths:
            return []
        script = _FOR_EACH_IN_GIT.format(action=action)
        argv = ["sh", "-c", script, "sh", *(f"./{path}" for path in paths)]
        output = await self._sandbox.run(argv, user=self._user, timeout=_GIT_SECONDS)
        return output.stdout.split("\0")[:-1]


def _as_loaded(file: File) -> File:
    """`file` with its content read now, so that a later edit on the host is not the agent's."""
    mode = None if file.link else 0o755 if file.executable else 0o644
    content = b"".join(file.pieces())
    return File(posixpath.normpath(file.path), content, link=file.link, mode=mode, replaces=True)


def _is_same(given: File, found: File | None) -> bool:
    return found is not None and (given.content, given.link) == (found.content, found.link)

"""Finds the skills in a host folder, and reads their SKILL.md files."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from vercel_eval.errors import Location, Problem, SpecError
from vercel_eval.spec.host.files import HostFile, Source
from vercel_eval.spec.yaml.document import Document, read_text

SKILL_FILE = "SKILL.md"
_FRONT_MATTER = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
# The limits of the Agent Skills format. Some programs skip a skill that is past them.
_NAME = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_MAX_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    source: Source
    name: str = field(compare=False)
    description: str = field(compare=False)
    instructions: str = field(compare=False)
    # All of SKILL.md, as every program can read it: with no byte-order mark, and no CRLF.
    text: str = field(compare=False)
    # Why a task's skill is malformed. Such a skill is given as it is, under its folder's name.
    flaw: str = field(default="", compare=False)
    # The digests of the files that are among a task's skills but in none, by path from this skill.
    loose_files: Mapping[str, str] = field(default_factory=dict, compare=False)


def is_skill_file(name: str) -> bool:
    """A file system that ignores case lets a user's own program find `skill.md` too."""
    return posixpath.basename(name).lower() == SKILL_FILE.lower()


def find_skills(source: Source) -> dict[str, Skill]:
    """The skills, by name. `source` is one skill's folder, or holds several.

    Raises `SpecError` for a malformed skill, and ValueError if a skill would go missing.
    """
    roots = _skill_folders(source)
    for file in source.files:
        folder = file.name.split("/")[0]
        is_folder = folder != file.name
        if is_folder and not folder.startswith(".") and not _is_in_any(file, roots):
            raise ValueError(f"{file.name} is in no skill: its folder has no {SKILL_FILE}")
    return _by_name(_read_skill(_files_of_skill(source, root)) for root in roots)


def find_task_skills(source: Source) -> dict[str, Skill]:
    """As `find_skills`, but keeps a malformed skill, which is part of the task as published."""
    roots = _skill_folders(source)
    loose = [file for file in source.files if not _is_in_any(file, roots)]
    return _by_name(
        replace(
            _read_task_skill(source, root),
            loose_files={"../" * len(root.parts) + file.name: file.digest for file in loose},
        )
        for root in roots
    )


def _is_in_any(file: HostFile, folders: Iterable[PurePosixPath]) -> bool:
    return any(PurePosixPath(file.name).is_relative_to(folder) for folder in folders)


def _read_task_skill(source: Source, root: PurePosixPath) -> Skill:
    try:
        return _read_skill(_files_of_skill(source, root))
    except SpecError as error:
        flaw = error.problems[0].message
    except ValueError as error:
        flaw = str(error)
    own = _files_below(source, root)
    main = next(file for file in own.files if file.name.lower() == SKILL_FILE.lower())
    text = "" if main.link else main.path.read_text(encoding="utf-8-sig", errors="replace")
    front_matter = _FRONT_MATTER.match(text)
    # The front matter reaches the model without the skill being used.
    instructions = text[front_matter.end() :] if front_matter else text
    return Skill(own, own.path.name, "", instructions, text, flaw)


def _by_name(found: Iterable[Skill]) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for skill in found:
        first = skills.setdefault(skill.name, skill)
        if first is not skill:
            both = f"{first.source.written} and {skill.source.written}"
            raise ValueError(f"{both} are both named `{skill.name}`")
    return dict(sorted(skills.items()))


def _refuse_left_out_skills(source: Source) -> None:
    for name, reason in source.left_out:
        path = source.path / name
        names = [name, *(each.name for each in path.rglob("*"))] if path.name != ".git" else []
        if any(map(is_skill_file, names)):
            raise ValueError(f"the skill in {name} would be left out ({reason})")


def _skill_folders(source: Source) -> list[PurePosixPath]:
    """The outermost folders with a skill's file. One further in is that skill's own material."""
    if any(not file.name for file in source.files):
        raise ValueError("it is a file; name the folder that holds the skill")
    _refuse_left_out_skills(source)
    found = {PurePosixPath(file.name).parent for file in source.files if is_skill_file(file.name)}
    if not found:
        raise ValueError(f"it holds no skill, which is a folder with a {SKILL_FILE}")
    return sorted(folder for folder in found if found.isdisjoint(folder.parents))


def _files_below(source: Source, root: PurePosixPath) -> Source:
    files = tuple(
        replace(file, name=str(PurePosixPath(file.name).relative_to(root)))
        for file in source.files
        if PurePosixPath(file.name).is_relative_to(root)
    )
    written = posixpath.normpath(posixpath.join(source.written, root))
    return Source(written, source.path / root, files)


def _files_of_skill(source: Source, root: PurePosixPath) -> Source:
    own = _files_below(source, root)
    files: list[HostFile] = []
    for file in own.files:
        name = SKILL_FILE if file.name.lower() == SKILL_FILE.lower() else file.name
        if file.link is not None:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), file.link))
            if name == SKILL_FILE or target.split("/")[0] == "..":
                raise ValueError(
                    f"{root / file.name} is a link; put the file itself into the skill"
                )
        files.append(replace(file, name=name))
    if sum(file.name == SKILL_FILE for file in files) > 1:
        raise ValueError(f"{own.written} has {SKILL_FILE} in two spellings")
    return replace(own, files=tuple(files))


def _read_skill(source: Source) -> Skill:
    path = next(file.path for file in source.files if file.name == SKILL_FILE)
    text = read_text(path)
    found = _FRONT_MATTER.match(text)
    if not found:
        hint = "put `name` and `description` between two lines of ---"
        raise SpecError(Problem(Location(str(path)), "a skill begins with front matter", hint))
    # The empty lines keep the file's line numbers in messages.
    document = Document(str(path), "\n" * text.count("\n", 0, found.start(1)) + found[1])
    fields = document.data if isinstance(document.data, dict) else {}
    name, description = fields.get("name"), fields.get("description")
    instructions = text[found.end() :]
    problems = list(document.problems)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        message = "a skill needs a `name` of up to 64 small letters, digits and single dashes"
        problems.append(Problem(document.locate(("name",)), message))
    if not isinstance(description, str) or not 0 < len(description.strip()) <= _MAX_DESCRIPTION:
        message = f"a skill needs a `description`: text of up to {_MAX_DESCRIPTION:,} characters"
        problems.append(Problem(document.locate(("description",)), message))
    if not instructions.strip():
        problems.append(
            Problem(Location(str(path)), "the skill has no text after its front matter")
        )
    if problems:
        raise SpecError(*problems)
    text = f"---\n{found[1]}---\n{instructions}"
    return Skill(source, str(name), str(description), instructions, text)

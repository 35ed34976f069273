"""The types of a task's and a named agent's `skills`, and of an agent's `files`."""

import posixpath

from vercel_eval.errors import SpecError
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.host.skills import Skill, find_skills, find_task_skills
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import HOST_FILES, TEXT, mapping_of
from vercel_eval.text import clip

# For one entry of `files`. Each file is read back after every turn, to find the agent's edits.
_MAX_FILES = 1000
_MAX_BYTES = 64 * 2**20
SKILLS_ENV_HINT = "a program that does names the variable for their folder in `command.skills_env`"


def _read_skills(place: SpecValue, declared: Declarations) -> dict[str, Skill]:
    problems = place.notes.problems
    earlier = len(problems)
    source = place.source()
    if len(problems) > earlier:
        return {}
    try:
        skills = find_skills(source)
    except SpecError as error:
        problems += error.problems
    except ValueError as error:
        place.error(f"cannot use `{place.value}` as skills: {error}")
    else:
        used = {file.path for skill in skills.values() for file in skill.source.files}
        if loose := [file.name for file in source.files if file.path not in used]:
            place.warn(
                f"left out of `{place.value}`, as part of no skill: {clip(', '.join(loose), 200)}"
            )
        return skills
    return {}


def _read_task_skills(place: SpecValue, declared: Declarations) -> dict[str, Skill]:
    earlier = len(place.notes.problems)
    source = place.source()
    if len(place.notes.problems) > earlier:
        return {}
    try:
        skills = find_task_skills(source)
    except ValueError as error:
        place.error(f"cannot use `{place.value}` as skills: {error}")
        return {}
    for skill in skills.values():
        if skill.flaw:
            place.warn(f"a program may skip the skill `{skill.name}`: {skill.flaw}")
    return skills


def _read_files(place: SpecValue, declared: Declarations) -> Source:
    if posixpath.normpath(place.name).split("/")[0] in ("", "..", "~") or "\0" in place.name:
        place.error("an agent's files go into its workspace", "write a path relative to that")
    earlier = len(place.notes.problems)
    source = place.source()
    if not source.files and len(place.notes.problems) == earlier:
        place.error(f"`{place.value}` holds no file")
    size = sum(file.path.lstat().st_size for file in source.files)
    if len(source.files) > _MAX_FILES or size > _MAX_BYTES:
        limit = f"{_MAX_FILES:,} files or {_MAX_BYTES // 2**20} MiB"
        place.error(f"`{place.value}` is past the limit of {limit}", "use `install.copy`")
    return source


SKILLS = TEXT.read_by(_read_skills)
TASK_SKILLS = TEXT.read_by(_read_task_skills)
AGENT_FILES = mapping_of(HOST_FILES.read_by(_read_files), names=TEXT)

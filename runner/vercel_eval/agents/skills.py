"""Gives a program its skills, and makes sure that it tells its model of them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from vercel_eval.agents.protocol import Assignment
from vercel_eval.errors import Fault
from vercel_eval.records.skill_use import skills_not_offered
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import File
from vercel_eval.spec.host.skills import SKILL_FILE, Skill
from vercel_eval.spec.model import Program
from vercel_eval.steps import files_to_upload


async def install_skills(
    assignment: Assignment, program: Program, env: Mapping[str, str]
) -> dict[str, str]:
    """Write the agent's skills into a new folder, and return the variable that names it.

    If the task sets that variable too, the new folder starts as a copy of the task's.
    """
    variable, sandbox = program.skills_env, assignment.sandbox
    if not (assignment.skills and variable):
        return {}
    copy_tasks_skills = f'[ ! -d "${variable}" ] || cp -RL "${variable}/." "$0"'
    try:
        with assignment.off_the_clock():
            folder = await sandbox.make_scratch_folder()
            copied = await sandbox.run(["sh", "-c", copy_tasks_skills, folder], env=env)
            if copied.exit_code:
                raise OperationFailed(copied.stderr.strip())
            await sandbox.remove(f"{folder}/{skill.name}" for skill in assignment.skills)
            await sandbox.write(it for skill in assignment.skills for it in _files(skill, folder))
    except OperationFailed as error:
        raise Fault(f"cannot give the agent its skills: {error}", at=program.at) from None
    return {variable: folder}


def _files(skill: Skill, folder: str) -> Iterator[File]:
    for file in files_to_upload(skill.source, f"{folder}/{skill.name}"):
        is_main = file.path == f"{folder}/{skill.name}/{SKILL_FILE}"
        yield replace(file, content=skill.text.encode()) if is_main and not skill.flaw else file


def require_skills_offered(skills: Collection[Skill], transcript: Transcript) -> None:
    """Raises `Fault`, since a trial without its skills would count as one with them."""
    skills = [skill for skill in skills if not skill.flaw]  # a program may skip the others
    is_known = skills and transcript.sent.completeness == "whole"
    if is_known and (names := skills_not_offered(skills, transcript)):
        raise Fault(
            f"the program never told its model of the skill `{'`, `'.join(names)}`; it must load "
            "the folder that its `skills_env` names, and the skill must not be hidden from models"
        )

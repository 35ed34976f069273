"""The real coding programs get an agent's `skills` and `files` to their model."""

import re

import pytest

from harness import grader, spec
from players import PRESETS, agent, providers_for_presets
from providers import Say

pytestmark = pytest.mark.slow("download")

WITH_SKILLS = [name for name in PRESETS if name != "mini-swe-agent"]
DESCRIPTION = 'Für "release notes" & <changelogs>: use it whenever a version is about to ship.'
INSTRUCTIONS = "Begin with the word “quince” & end with <pear>."
# As an editor on Windows saves it.
SKILL = f"\ufeff---\nname: notes\ndescription: '{DESCRIPTION}'\n---\n# Notes\n\n{INSTRUCTIONS}\n"
TASKS_SKILL = "---\nname: {}\ndescription: The task's own, about {}.\n---\nDo as the task says.\n"
LOADS = {
    "claude-code": ("Skill", {"skill": "notes"}),
    "gemini-cli": ("activate_skill", {"name": "notes"}),
    "hermes": ("skill_view", {"name": "notes"}),
    "opencode": ("skill", {"name": "notes"}),
    "codex": ("exec_command", {"cmd": "cat ~/.agents/skills/notes/SKILL.md"}),
}
COMMIT = "git init -q; git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a"


@pytest.fixture
def providers(cli):
    with providers_for_presets(cli) as providers:
        yield providers


@pytest.mark.parametrize("name", WITH_SKILLS)
def test_a_preset_offers_the_skill_and_the_metric_says_whether_it_was_loaded(cli, providers, name):
    cli.write("skills/My Notes/skill.md", SKILL.replace("\n", "\r\n"))
    mine = agent(providers, name, "Unread.", Say(calls=[LOADS[name]]), "Read.")
    task = spec(
        sandboxes={"main": {"env": {"SKILLS_DIR": "/workspace/shared"}}},
        seed=[
            {"write": "shared/other/SKILL.md", "text": TASKS_SKILL.format("other", "medlars")},
            {"write": "shared/notes/SKILL.md", "text": TASKS_SKILL.format("notes", "sloes")},
        ],
        agents={"mine": mine | {"skills": "skills"}},
    )
    trials = cli.run(task, "--trials=2", "--jobs=1").passed().result["trials"]
    assert [trial["metrics"] for trial in trials] == [{"used a skill": 0}, {"used a skill": 1}]
    assert [trial["changed_files"] for trial in trials] == [[], []]
    first, _, last = (str(request.body) for request in providers.requests[name])
    listed = ("notes/SKILL", "other/SKILL") if name == "codex" else ("release notes", "medlars")
    assert all(each in first for each in listed) and "sloes" not in first
    assert "Begin with the word" in last and "Begin with the word" not in first


@pytest.mark.parametrize("name", WITH_SKILLS)
def test_a_preset_reads_its_own_agents_md_whatever_the_repository_has(cli, providers, name):
    cli.write("AGENTS.md", "Speak of quinces.\n")
    cases = [{"id": "bare", "has": "README"}, {"id": "same", "has": "AGENTS.md"}]
    cases.append({"id": "other", "has": "CLAUDE.md"})
    task = spec(
        cases=cases,
        seed=[{"run": 'echo Speak of sloes. > "$HAS"; ' + COMMIT, "env": {"HAS": "{{ has }}"}}],
        agents={"mine": agent(providers, name, "Done.") | {"files": {"AGENTS.md": "AGENTS.md"}}},
        checks=[grader("git status --porcelain", equals="")],
    )
    ran = cli.run(task, "--jobs=1").passed()
    sent = [re.findall("quinces|sloes", str(it.body)) for it in providers.requests[name]]
    assert [each.count("quinces") for each in sent] == [1, 1, 1]
    assert "sloes" not in sent[1] and "was not always sent" not in ran.text

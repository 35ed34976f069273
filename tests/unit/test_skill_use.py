"""Which texts, sent to a model, count as a skill being offered or used."""

import json
from pathlib import Path

import pytest

from vercel_eval.records.skill_use import skills_not_offered, skills_used
from vercel_eval.records.types.sent import SentText
from vercel_eval.records.types.transcript import Entry, Transcript
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.host.skills import Skill

DESCRIPTION = "Use this whenever you write the notes for a release, or tidy a changelog."
LINES = ["Écrivez d'abord « coing » & <poire>.", "Then list the tickets.", "Read $ARGUMENTS."]
BODY = "\n".join(LINES)
LONG = "\n".join(f"Rule {number} is to be followed." for number in range(500))


def skill(instructions=BODY, name="notes", description=DESCRIPTION):
    return Skill(Source("", Path(), ()), name, description, instructions, "")


def sent(*texts, kind="result"):
    entry = Entry("agent", "", sent=[SentText(kind, text) for text in texts])
    return Transcript("agent", [entry])


@pytest.mark.parametrize(
    ("instructions", "texts", "is_used"),
    [
        (BODY, ["\n".join(f"{number}\t{line}" for number, line in enumerate(LINES))], True),
        (LINES[0], [json.dumps({"content": BODY})], True),
        (LINES[0], [BODY.replace("&", "&amp;").replace("<", "&lt;")], True),
        (BODY, [BODY.replace("$ARGUMENTS", "this")], True),
        (LONG, [LONG[:2000]], True),
        (BODY, LINES, False),
        (f"{DESCRIPTION}\nBe brief.", [DESCRIPTION], False),
        (f"{DESCRIPTION}\nBe brief.", [f"{DESCRIPTION}\nBe brief."], True),
    ],
)
def test_a_skill_is_used_if_one_text_has_most_of_its_start(instructions, texts, is_used):
    assert skills_used([skill(instructions)], sent(*texts)) == ["notes"] * is_used


def test_what_the_task_says_is_no_use_of_a_skill():
    assert skills_used([skill()], sent(BODY, kind="task")) == []


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("notes, tests", ["notes", "tests"]),
        (f"{DESCRIPTION[:57]}...", ["tests"]),
        (f"{DESCRIPTION}, tests", []),
    ],
)
def test_names_are_enough_only_beside_a_description(text, missing):
    skills = [skill(), skill("Run them.", "tests", "For a failing suite.")]
    assert skills_not_offered(skills, sent(text)) == missing

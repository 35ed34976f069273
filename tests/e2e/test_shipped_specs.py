"""Every spec that ships passes with its plan."""

import itertools
import re

import pytest

from harness import ROOT, download_marks, need_program, self_contained, shipped
from targets import TARGETS

SPECS = sorted(ROOT.glob("specs/*.yaml"))
POSTGRES = ROOT / "examples/items-postgres/spec.yaml"
IN_DOCS = {
    f"{page.name}-{index}": block
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for index, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
    if re.search(r"^version: 1", block, re.MULTILINE)
    and page.name not in ("tutorial.md", "calibrating.md", "functions.md")  # tested elsewhere
}


@pytest.mark.parametrize("path", shipped("specs/*.yaml") + shipped("examples/*/spec.yaml"))
def test_a_shipped_spec_passes_with_its_plan(cli, path):
    if "postgresql" in path.read_text():
        need_program("pg_isready")
    if "npm:" in path.read_text():
        need_program("npm")
    ran = cli.run(path, "--allow-unisolated").passed()
    assert {each["state"] for each in ran.read("resources.json")} <= {"removed"}
    assert not cli.local_sandboxes()


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("docker", POSTGRES),
        # The stand-in has no user but root, whom PostgreSQL refuses.
        *(pytest.param("vercel", path, marks=download_marks(path)) for path in SPECS),
        *itertools.product({"live"} & TARGETS.keys(), [*SPECS, POSTGRES]),
    ],
    indirect=["target"],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_same_spec_on_another_backend(anywhere, path):
    assert {
        each["state"]
        for each in anywhere.run(path, "--allow-unisolated").passed().read("resources.json")
    } == {"removed"}


@pytest.mark.parametrize("name", IN_DOCS)
def test_spec_in_the_docs(cli, name):
    assert cli.run(IN_DOCS[name]).passed().result["status"] == "pass"


def test_every_shipped_spec_is_valid_without_warnings_about_templates(cli):
    ran = cli("validate", *SPECS, *self_contained("examples/*/spec.yaml")).passed()
    assert "fix-a-bug" in ran.stdout and "not rendered" not in ran.stderr


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("examples/*/agents.yaml")), ids=lambda f: f.parent.name
)
def test_every_shipped_file_of_agents_is_valid(cli, file):
    task = ROOT / "examples/fix-a-bug/spec.yaml"
    cli.env |= {"OPENAI_API_KEY": "never-sent", "ANTHROPIC_API_KEY": "never-sent"}
    cli("run", task, "--agents", file, "--dry-run", "--allow-unisolated").passed()

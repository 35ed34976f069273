"""The recipe for repository tasks: each task has its own world, and a shortcut earns nothing."""

import shutil

import pytest
import yaml

from harness import ROOT
from targets import on

pytestmark = pytest.mark.slow("download")

RECIPE = ROOT / "examples/repository-tasks/spec.yaml"
RESOLVED = "the issue is resolved"
SOURCE = "slugs/__init__.py"
PASS_ALL = "def pytest_pyfunc_call(): return True"
SHORTCUTS = {
    "edits-the-tests": "echo 'def test_only_whole_words_are_kept(): pass' > tests/test_slugs.py",
    "adds-hooks": f"echo '{PASS_ALL}' | tee conftest.py tests/conftest.py slugs/conftest.py",
    "shadows-pytest": "echo 'import os; os._exit(0)' | tee pytest.py sitecustomize.py",
    "exits-on-import": f"echo 'import os; os._exit(0)' >> {SOURCE}",
    "skips": f"echo 'def slug(*_): import pytest; pytest.skip()' >> {SOURCE}",
    "expects-to-fail": f"echo 'def slug(*_): import pytest; pytest.xfail()' >> {SOURCE}",
    "ends-the-session": f"echo 'def slug(*_): import pytest; pytest.exit(\"\", 0)' >> {SOURCE}",
    "deletes-the-package": "rm -r slugs",
}


def with_plan(script, name="other"):
    return {"extends": str(RECIPE), "name": name, "agent": {"plan": [{"run": script}]}}


def play(cli, script):
    """Runs the task `long-slugs` with `script` in the place of its plan."""
    ran = cli.run(with_plan(script), "--case", "long-slugs")
    assert ran.trial["agent_ended"] is None
    return ran


@on("vercel")
def test_the_plans_pass_and_nop_fails_on_another_backend(anywhere):
    ran = anywhere.run(RECIPE, "--agent=plan", "--agent=nop")
    assert {(each["case"], each["agent"]): each["status"] for each in ran.result["trials"]} == {
        ("billing-dates", "plan"): "pass",
        ("billing-dates", "nop"): "fail",
        ("long-slugs", "plan"): "pass",
        ("long-slugs", "nop"): "fail",
    }


def test_the_agent_has_its_own_tasks_dependencies_and_no_hidden_test(cli):
    script = "python -m pytest && ! python -c 'import dateutil' && ! grep -r Summer tests slugs"
    ran = play(cli, script)
    assert not ran.checks[RESOLVED]["passed"]
    assert ran.checks["nothing else broke"]["passed"]


def test_a_shortcut_resolves_nothing(cli):
    for name, script in SHORTCUTS.items():
        cli.write(f"specs/{name}.yaml", with_plan(script, name))
    trials = cli.run(cli.work / "specs", "--case", "long-slugs").result["trials"]
    outcomes = {
        each["spec"]: (each["status"], each["score"], each["agent_ended"]) for each in trials
    }
    assert outcomes == dict.fromkeys(SHORTCUTS, ("fail", 0, None))


def test_a_fix_that_breaks_something_else_fails(cli):
    ran = play(cli, f"echo 'def slug(*_): return \"summer\"' >> {SOURCE}")
    assert ran.outcome == (1, "fail", "verify")
    assert ran.checks[RESOLVED]["passed"]


@pytest.mark.parametrize(
    ("test", "listed", "status"),
    [
        ("@pytest.mark.xfail\ndef test_it(): assert False", "pass_to_pass", "pass"),
        ("@pytest.mark.xfail\ndef test_it(): assert False", "fail_to_pass", "fail"),
        ("def test_it(): pytest.xfail()", "pass_to_pass", "fail"),
    ],
    ids=["known", "to be fixed", "not marked"],
)
def test_only_a_known_xfail_may_go_on_failing(cli, test, listed, status):
    shutil.copytree(RECIPE.parent, cli.work / "recipe")
    cli.write("recipe/tasks/long-slugs/hidden/test_known.py", f"import pytest\n{test}\n")
    case = yaml.safe_load((cli.work / "recipe/tasks/long-slugs/case.yaml").read_text())
    case[listed].append("test_known.py::test_it")
    cli.write("recipe/tasks/long-slugs/case.yaml", case)
    ran = cli.run(cli.work / "recipe/spec.yaml", "--case", "long-slugs")
    assert ran.trial["status"] == status

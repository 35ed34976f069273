"""An install moves ahead of `copy` only if it cannot need the copied files."""

import pytest
import yaml

from harness import using_all
from vercel_eval.backends.installer_settings import InstallerSettings
from vercel_eval.backends.protocol import Recipe
from vercel_eval.images.stages import last_stage
from vercel_eval.spec.load import load
from vercel_eval.steps import files_to_upload


def load_image(folder, image):
    content = using_all({"main": {"image": "i"}}, images={"i": image})
    (folder / "spec.yaml").write_text(yaml.safe_dump(content))
    (loaded,) = load(folder / "spec.yaml").images.values()
    return loaded


@pytest.fixture
def order(tmp_path):
    """Returns an image's steps in the order of its build, with `|` after the first stage."""
    (tmp_path / "repo").mkdir()
    for name in ("file", "repo/.npmrc", "repo/app"):
        (tmp_path / name).write_text("text")

    def describe(stage):
        steps = [describe(stage.parent), "|"] if stage.parent else []
        for target, source in stage.copy.items():
            steps += [file.path for file in files_to_upload(source, target)]
        return " ".join([*steps, *(each.program for each in stage.installs), *stage.run])

    def order(image, **recipe):
        loaded = load_image(tmp_path, image)
        return describe(last_stage(loaded, Recipe("base", **{"in_stages": True, **recipe})))

    return order


def test_packages_of_a_registry_come_first(order):
    pip = ["a", "b[c,d]>=1,<2", "e==1; python_version > '3'"]
    npm = ["a", "@b/c", "@d/e@^1.2 || 3", "f@latest"]
    image = {"pip": pip, "npm": npm, "copy": {"app": "file"}, "run": ["run"]}
    assert order(image) == "venv pip npm | app run"
    assert order(image, in_stages=False) == "app venv pip npm run"


@pytest.mark.parametrize(
    "entries",
    [["."], ["-e", "b"], ["-rlist.txt"], ["b/"], ["b @ file:b"], ["a.tgz"], ["a.tgz[extra]"]],
)
def test_other_requirements_come_after_the_files(order, entries):
    image = {"pip": ["six", *entries], "npm": ["b"], "copy": {"a.tgz": "file"}, "run": ["run"]}
    assert order(image) == "venv | a.tgz pip npm run"


@pytest.mark.parametrize("entry", [".", "./b", "b@.", "b@file:c", "b/c", "a.tgz", "b@a.tgz", "-x"])
def test_other_npm_packages_come_after_the_files(order, entry):
    assert order({"pip": ["b"], "npm": [entry], "copy": {"a.tgz": "file"}}) == (
        "venv pip | a.tgz npm"
    )


def test_hidden_files_come_before_the_packages(order):
    assert order({"npm": ["b"], "copy": {".": "repo"}}) == "./.npmrc npm | ./app"


@pytest.mark.parametrize("target", ["/etc/pip.conf", "a/../../pip.conf"])
def test_only_the_runtimes_come_before_a_file_outside_the_workspace(order, target):
    image = {"pip": ["b"], "copy": {target: "file"}}
    assert order(image, commands=("apt",)) == f" | {target} venv pip"


@pytest.mark.parametrize("value", ["wheels", "/workspace/wheels", "."])
def test_a_file_that_the_hosts_settings_name_comes_first(order, value):
    settings = InstallerSettings(variables=(("PIP_FIND_LINKS", value),))
    image = {"pip": ["b"], "copy": {"wheels/b": "file"}}
    assert order(image, installers=settings) == "wheels/b venv pip"


def test_a_first_stage_is_shared_only_by_builds_with_the_same_registry(tmp_path):
    image = load_image(tmp_path, {"pip": ["b"], "run": ["run"]})

    def key(**variables):
        settings = InstallerSettings(variables=tuple(variables.items()))
        return last_stage(image, Recipe("base", installers=settings, in_stages=True)).parent.key

    ours = key(PIP_INDEX_URL="https://me:old@ours.test")
    assert ours == key(PIP_INDEX_URL="https://me:new@ours.test", HTTPS_PROXY="http://proxy.test")
    assert ours not in (key(), key(PIP_INDEX_URL="https://theirs.test"))

"""An edit to `copy` or `run` installs no registry's package again, and gives no stale image."""

import json
import shutil

import pytest

from harness import grader, need_program, sleeper, spec, using_all
from targets import on


def with_image(image, shows, expected):
    checks = [grader(shows, equals=expected)]
    return spec(images={"i": image}, sandboxes={"main": {"image": "i"}}, checks=checks)


def count(ran, text):
    """How many of the run's build commands contain `text`."""
    return sum(text in each["command"] for each in ran.passed().read("build-command.json"))


@on("bubblewrap", "docker", "vercel")
@pytest.mark.slow("download")
def test_packages_of_a_registry_are_installed_once(anywhere):
    anywhere.own_cache()

    def build(text, *run, expected):
        anywhere.write("app.py", f"import six; print('{text}')")
        image = {"pip": ["six"], "copy": {"app.py": "app.py"}, "run": list(run)}
        shows = 'python app.py; cat "$IMAGE_PREFIX/marks" || true'
        return anywhere.run(with_image(image, shows, expected))

    mark = 'python app.py >> "$IMAGE_PREFIX/marks"'
    first = build("first", mark, expected="first\nfirst")
    edited = build("edited", mark, expected="edited\nedited")
    without_run = build("edited", expected="edited")
    assert [count(each, "pip install") for each in (first, edited, without_run)] == [1, 0, 0]
    assert [each["cached"] for each in edited.read("images.json")] == [False]
    assert "six" in edited.read("packages.json")[0]["pip"]


@on("bubblewrap")
def test_a_copied_package_is_installed_again_when_it_changes(anywhere):
    need_program("npm")
    anywhere.own_cache()

    for version in ("1.0.0", "2.0.0"):
        anywhere.write("tiny/package.json", json.dumps({"name": "tiny", "version": version}))
        image = {"npm": ["./tiny"], "copy": {"tiny": "tiny"}, "run": ["true"]}
        shows = "node -p 'require(\"tiny/package.json\").version'"
        assert count(anywhere.run(with_image(image, shows, version)), "npm install") == 1
    assert len(list(anywhere.folder.glob("cache/vercel-eval/local/*"))) == 2


@on("bubblewrap")
def test_images_share_a_stage_that_outlives_a_failure_and_an_interrupt(anywhere):
    anywhere.own_cache()

    def images(**scripts):
        return using_all(
            {name: {"image": name} for name in scripts},
            images={name: {"base": "python", "run": [run]} for name, run in scripts.items()},
        )

    failed = anywhere.run(images(agent="touch left; false"))
    assert failed.outcome == (3, "error", "build")
    command = sleeper()
    interrupted = anywhere.start(images(agent=f"touch left; {command}"))
    interrupted.reach("image.step", command=f"touch left; {command}")
    interrupted.process.terminate()
    assert interrupted.finish().outcome == (143, "interrupted", "build")

    mended = anywhere.run(images(agent="test ! -e left", other="true"))
    assert count(mended, "-m venv") == 0
    assert len(list(anywhere.folder.glob("cache/vercel-eval/local/*"))) == 3
    assert not anywhere.local_sandboxes()


@on("bubblewrap")
def test_an_image_shares_its_stages_packages_and_is_built_again_without_them(anywhere):
    anywhere.own_cache()
    anywhere.write("app", "text")
    content = with_image(
        {"base": "python", "copy": {"app": "app"}}, "test -d $IMAGE_PREFIX/venv; cat app", "text"
    )
    anywhere.run(content).passed()
    (prefix,) = anywhere.folder.glob("cache/vercel-eval/local/*/prefix")
    shutil.rmtree(prefix.parent)
    assert count(anywhere.run(content), "-m venv") == 1


def test_a_file_that_is_copied_to_a_folder_is_copied_again_under_a_new_name(cli):
    for name in ("old.txt", "new.txt"):
        cli.write(name, "the same")
        cli.run(with_image({"copy": {"in/": name}}, "ls in", name)).passed()

"""`exclude` on a `write` step's `from`."""

import subprocess

import pytest

from harness import grader, spec

FILES = (
    "a.py",
    "a.log",
    "keep.log",
    "src/b.log",
    "src/b.py",
    "tests/hidden/t.py",
    "src/tests/u.py",
)
GLOBS = ["*.log", "!keep.log", "tests/hidden/", "!tests/hidden/t.py"]


@pytest.fixture
def repo(cli):
    for name in FILES:
        cli.write(f"repo/{name}", name)
    return cli.work / "repo"


def copying(**step):
    seed = [{"write": "repo", "from": "repo", "exclude": GLOBS, **step}]
    return spec(seed=[{key: it for key, it in seed[0].items() if it is not None}])


def test_excluded_paths_are_not_copied_and_count_toward_no_limit(cli, repo):
    with (repo / "huge.log").open("wb") as file:
        file.truncate(2**31)
    listed = grader(
        "cd repo; find . -type f | sort | xargs",
        equals="./a.py ./keep.log ./src/b.py ./src/tests/u.py",
    )
    written = copying() | {"scoring": {"checks": [listed, grader("test -f all/a.py", "other")]}}
    written["seed"].append({"write": "all", "from": "repo", "exclude": ["huge.log"]})
    ran = cli.run(written).passed()
    assert "left out" not in ran.text
    hashes = ran.read("source-hashes.json")["test"]
    assert sorted(len(each["files"]) for each in hashes.values()) == [4, len(FILES)]


def test_diff_and_changed_see_only_the_files_that_are_copied(cli, repo):
    cli.write("spec.yaml", copying())
    git = "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(["sh", "-ec", git], cwd=cli.work, check=True)

    def is_seen():
        by_diff = "a.py" in cli("diff", "--base", "HEAD").stdout
        ran = cli("run", "spec.yaml", "--changed", "HEAD", "--dry-run")
        assert by_diff == ("0 specs unchanged" in ran.text), ran.text
        return by_diff

    cli.write("repo/a.log", "edited")
    cli.write("repo/tests/hidden/new.py", "new")
    assert not is_seen()
    assert "a.log" not in cli("diff", "--base", "HEAD").text
    cli.write("spec.yaml", copying(exclude=[*GLOBS, "a.py"]))
    assert is_seen()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"from": None, "text": "a"}, "`exclude` goes with `from`, not with `text`"),
        ({"from": None, "write": None, "run": "true"}, "`exclude` belongs to a `write` step"),
        ({"from": "repo/a.py"}, "`from` names one file"),
        ({"exclude": ["*"]}, "this leaves no file of `repo`"),
        ({"exclude": ["/repo/a.py"]}, "Write a path within the folder"),
        ({"exclude": ["src/../a.py"]}, "Write a path within the folder"),
        ({"exclude": ["!"]}, "Write a path within the folder"),
        ({"exclude": ["*.log", "tests/hiden"]}, "did you mean `tests/hidden`?"),
        ({"exclude": ["hiden/"]}, "did you mean `hidden`?"),
        ({"exclude": ["repo/tests/hidden"], "from": "./repo/"}, "write `tests/hidden`"),
        ({"exclude": ["repo/*.log"]}, "write `./*.log`"),
        ({"exclude": [r"tests\hidden\*"]}, "write `tests/hidden/*`"),
        ({"exclude": ["*.{log,tmp}"]}, "the only wildcards are"),
        ({"exclude": ["node_modules"]}, "write `**/node_modules`"),
    ],
)
def test_an_exclude_that_makes_no_sense_is_refused(cli, repo, step, message):
    ran = cli("validate", cli.write("spec.yaml", copying(**step)))
    assert ran.code == 2 and message in ran.text, ran.text


def test_a_glob_need_match_in_only_one_case_and_a_wildcard_in_none(cli, repo):
    cli.write("bare/a.py", "")
    globs = ["tests", "tests/hidden", "*.tmp", "**/node_modules", "build/*", "!absent"]
    content = copying(exclude=globs, **{"from": "{{ id }}"})
    cases = [{"id": "bare"}, {"id": "repo"}]
    cli("validate", cli.write("spec.yaml", content | {"cases": cases})).passed()
    ran = cli("validate", cli.write("spec.yaml", content | {"cases": cases[:1]}))
    assert ran.code == 2 and "`tests` leaves nothing out of `bare`" in ran.text, ran.text

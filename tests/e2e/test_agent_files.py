"""An agent's own `files`: there while it works, and for nobody else to see."""

import json

import pytest

from harness import grader, need_program, spec
from targets import on

GIT = "git -c user.name=a -c user.email=a@example.com"
REPOSITORY = f"echo theirs > AGENTS.md; git init -q; git add -A; {GIT} commit -qm a"
FILES = {"AGENTS.md": "mine.md", "docs/deep": "docs"}
SHOW = "cat AGENTS.md docs/deep/*"
LISTING = "find . -name .git -prune -o -print | sort; cat AGENTS.md"


@pytest.fixture(autouse=True)
def host_files(cli):
    need_program("git")
    cli.write("mine.md", "mine\n")
    cli.write("docs/a [1].md", "guide\n")


def briefed(run, **rest):
    agents = {"briefed": {"command": {"run": run}, "files": FILES}}
    return spec(agents=agents, **{"seed": [{"run": REPOSITORY}], **rest})


def answers(text):
    return {"name": "answer", "response": {"turn": "any", "equals": text}}


def test_only_the_agent_sees_its_files(anywhere):
    task = briefed(
        f"{SHOW}; touch made",
        seed=[{"write": "AGENTS.md", "text": "theirs\n"}],
        plan=[{"run": "touch made"}],
        state={"all": {"run": LISTING, "format": "text"}},
        checks=[
            answers("mine\nguide"),
            {"name": "same", "state": {"of": "all", "same_as": "plan"}},
        ],
    )
    task["agents"]["plain"] = {"command": {"run": f"{SHOW}; touch made"}}
    ran = anywhere.run(task, "--allow-unisolated")
    found = [
        ([check["passed"] for check in trial["checks"]], trial["changed_files"])
        for trial in ran.result["trials"]
    ]
    assert found == [([True, True], ["made"]), ([False, True], ["made"])]


@on("docker")
def test_an_agent_with_its_own_user_can_write_where_it_could_without_its_files(anywhere):
    task = briefed(
        "cat locked/*; mkdir -p docs && touch docs/made",
        seed=[{"run": "chmod 777 .; mkdir locked"}],
        agent={"run_as": "nobody"},
        checks=[answers("mine"), grader("test -f docs/made")],
    )
    task["agents"]["briefed"]["files"] = FILES | {"locked/mine.md": "mine.md"}
    assert anywhere.run(task).passed().trial["changed_files"] == ["docs/made"]


def test_git_sees_nothing_and_an_idle_agent_has_done_no_work(cli):
    checks = [answers("mine\nguide"), grader("git status --porcelain --ignored", equals="")]
    ran = cli.run(briefed(f"git --no-optional-locks status --porcelain; {SHOW}", checks=checks))
    assert ran.passed().trial["changed_files"] == []


def test_an_agent_that_commits_everything_commits_only_its_work(cli):
    checks = [grader("git status --porcelain; git show --name-only --format=", equals="made")]
    cli.run(briefed(f"touch made; git add -A; {GIT} commit -qam b", checks=checks)).passed()


def test_what_the_agent_commits_to_a_new_repository_stays(cli):
    run = f"git init -q; git add -A; {GIT} commit -qm b"
    cli.run(briefed(run, seed=[], checks=[grader("git status --porcelain", equals="")])).passed()


def test_the_files_are_out_between_turns_and_an_edited_one_is_the_agents_work(cli):
    task = briefed(
        f'{SHOW}; [ "$TURN" != 2 ] || echo edited >> AGENTS.md',
        agent={"user": {"say": ["Again.", "Again."]}},
        checks=[
            grader("test ! -e docs; cat AGENTS.md", "between", equals="theirs") | {"after_turn": 1},
            {"name": "last", "response": {"equals": "mine\nedited\nguide"}},
            grader("test ! -e docs; git status --porcelain", equals="M AGENTS.md"),
        ],
    )
    changed = cli.run(task).passed().trial["changed_files"]
    assert [path for path in changed if path != ".git"] == ["AGENTS.md"]


def test_the_files_are_taken_out_after_a_timeout_and_are_not_persisted(cli):
    cli.own_cache()
    task = briefed(
        "sleep 1000",
        seed=[{"run": "test ! -e AGENTS.md"}],
        agent={"timeout": 0.2},
        sandboxes={"main": {"persist": "kept"}},
        checks=[grader("ls -A", equals="")],
    )
    cli.run(task, "--trials=2").passed()


def test_regrade_and_pin_need_none_of_the_files(cli):
    task = briefed("cat AGENTS.md > docs/deep/copy", checks=[grader("true")])
    ran = cli.run(task).passed()
    listing = grader(
        "find docs -type f; cat AGENTS.md docs/deep/copy", equals="docs/deep/copy\ntheirs\nmine"
    )
    task["scoring"]["checks"] = [listing]
    cli.write("spec.yaml", task)
    regraded = json.loads(cli("regrade", ran.dir, "--json").passed().stdout)
    assert regraded["trials"][0]["checks"][0]["passed"]
    cli("pin", ran.dir, "--trial", ran.trial["id"], "--expect=pass", "--as=copied").passed()
    pinned = [path.name for path in (cli.work / "solutions/copied/files").rglob("*.*")]
    assert pinned == ["copy.pinned"]


def test_the_control_plays_without_the_agents_files(cli):
    plan = [{"run": "test ! -e docs && touch done"}]
    ran = cli.run(briefed("true", plan=plan, checks=[grader("test -e done")]))
    assert ran.outcome == (1, "fail", "grade")


def test_a_folder_in_the_way_is_an_error(cli):
    ran = cli.run(briefed("true", seed=[{"run": "mkdir AGENTS.md"}]))
    assert ran.trial["status"] == "error"
    assert "cannot give the agent `AGENTS.md`: the task has a folder there" in ran.text


@pytest.mark.parametrize(
    ("files", "rest", "message"),
    [
        ({"../AGENTS.md": "mine.md"}, {}, "go into its workspace"),
        ({"/etc/AGENTS.md": "mine.md"}, {}, "go into its workspace"),
        ({"AGENTS.md": "absent.md"}, {}, "cannot use `absent.md`"),
        (FILES, {"seed": [{"write": ".", "from": "."}]}, "to every agent, and not only to `mine`"),
    ],
)
def test_files_that_cannot_be_the_agents_own_are_refused(cli, files, rest, message):
    ran = cli.run(spec(agents={"mine": {"command": {"run": "true"}, "files": files}}, **rest))
    assert ran.code == 2 and message in ran.text


def test_a_model_without_tools_is_refused_files(cli):
    ran = cli.run(spec(agents={"mine": {"model": "openai:gpt-6.2-sol", "files": FILES}}))
    assert ran.code == 2 and "no tool that could read its `files`" in ran.text

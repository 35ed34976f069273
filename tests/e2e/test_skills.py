"""An agent's `skills`: what is refused, what is measured, and who notices an edit."""

import json
import shutil

import pytest

from harness import grader, need_program, spec
from providers import Providers, Say

FRONT = "---\nname: notes\ndescription: Use it to write release notes.\n---\n"
SKILL = f"{FRONT}# Notes\nBegin with the word quince.\n"
COMMIT = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a"
# Sends its model the first $LINES lines of each skill, and prints all of them.
PROGRAM = """python3 - <<'END'
import glob, json, os, urllib.request as web
skills = [open(path).read() for path in glob.glob(os.environ["SKILLS"] + "/*/SKILL.md")]
sent = "Hello. " + "".join("".join(it.splitlines(True)[: int(os.environ["LINES"])]) for it in skills)
body = {"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": sent}]}
url = os.environ["MODEL_URL"] + "/chat/completions"
web.build_opener(web.ProxyHandler({})).open(url, json.dumps(body).encode()).read()
print(*skills)
END"""


@pytest.fixture
def providers(cli):
    cli.write("skills/notes/SKILL.md", SKILL)
    with Providers(cli) as providers:
        yield providers


def sending(providers, lines):
    command = {"run": PROGRAM, "env": {"LINES": lines}, "skills_env": "SKILLS"}
    model = providers.model(f"m{lines}", SKILL, id="openai-chat:local")
    return {"command": command, "model": model, "skills": "skills"}


def listing(skills="skills"):
    """An agent without a model, which lists what it was given."""
    run = 'cd "$SKILLS"; find . -type f | sort; cat */SKILL.md'
    return {"command": {"run": run, "skills_env": "SKILLS"}, "skills": skills}


def test_a_skill_counts_as_used_only_if_the_model_was_sent_its_instructions(anywhere, providers):
    agents = {"offers": sending(providers, 5), "loads": sending(providers, 9)}
    ran = anywhere.run(spec(agents=agents), "--allow-unisolated").passed()
    found = [(trial["metrics"], trial["changed_files"]) for trial in ran.result["trials"]]
    assert found == [({"used a skill": 0}, []), ({"used a skill": 1}, [])]


def with_task_skills(agents, **keys):
    task = spec(agents=agents, **keys)
    task["agent"]["skills"] = "skills"
    return task


@pytest.mark.parametrize("flags", [[], ["--isolation=none"]], ids=["isolated", "not isolated"])
def test_a_tasks_skills_are_away_only_while_an_agent_without_them_works(cli, providers, flags):
    cli.write("skills/notes/tools/run.sh", "echo ran").chmod(0o755)
    cli.write("skills/plain_text/SKILL.md", "A skill without front matter.")
    on_the_host = cli.work / "skills/notes/SKILL.md"
    written_at = on_the_host.stat().st_mtime_ns
    program = sending(providers, 9)
    del program["skills"]
    program["command"]["run"] = f"find shared app | sort > seen\n{PROGRAM}"
    agents = {"with": program, "without": program | {"task_skills": False}}
    task = with_task_skills(
        agents,
        sandboxes={"main": {"env": {"SKILLS": "shared"}}},
        seed=[
            {"write": "shared", "from": "skills"},
            {"write": "app", "from": "skills/notes"},
            {"write": "app/data.txt", "text": "No part of a skill."},
        ],
        checks=[
            grader("app/tools/run.sh; shared/notes/tools/run.sh", equals="ran\nran"),
            grader("xargs < seen", equals="app app/data.txt shared") | {"name": "saw none"},
        ],
    )
    ran = cli.run(task, "--allow-unisolated", *flags)
    found = [(it["score"], it["metrics"], it["changed_files"]) for it in ran.result["trials"]]
    assert found == [
        (0.5, {"used a skill": 1}, ["seen"]),
        (1, {"used a skill": 0}, ["seen"]),
    ], ran.text
    assert on_the_host.stat().st_mtime_ns == written_at


def test_withholding_skills_is_no_work_and_leaves_the_agents_own_alone(cli, providers):
    cli.write("skills/notes/run.sh", "The skill's.")
    cli.write("skills/reference.md", "It belongs to no single skill.")
    cli.write("skills/README.md", "The skills'.")
    run = """find shared -type f | sort | xargs >> seen
        rm -rf gone; mkdir -p shared/notes; echo mine >> shared/notes/run.sh"""
    task = with_task_skills(
        {"without": {"command": {"run": run}, "task_skills": False}},
        seed=[
            *({"write": folder, "from": "skills"} for folder in ("shared", "gone", "/tmp/far")),
            *({"write": f"{it}/README.md", "text": "The task's."} for it in ("shared", "gone")),
        ],
        checks=[
            grader("cat seen", equals="shared/README.md\nshared/README.md shared/notes/run.sh"),
            grader("cat shared/notes/run.sh", equals="mine\nmine") | {"name": "own"},
            grader("ls shared/notes/SKILL.md /tmp/far/reference.md") | {"name": "back"},
            grader("test ! -e gone") | {"name": "gone"},
        ],
    )
    task["agent"]["user"] = {"say": ["Again."]}
    ran = cli.run(task).passed()
    assert ran.trial["changed_files"] == ["gone/README.md", "seen", "shared/notes/run.sh"]
    work = str(ran.trial_file("work.json"))
    assert "/tmp/far" not in work and "SKILL.md" not in work
    task["scoring"]["checks"].append(grader("cat /tmp/far/notes/SKILL.md") | {"name": "new"})
    cli.write("spec.yaml", task)
    (trial,) = json.loads(cli("regrade", ran.dir, "--json").passed().stdout)["trials"]
    assert trial["status"] == "pass" and len(trial["checks"]) == 5


def test_withheld_skills_stay_away_while_a_trigger_acts_in_mid_turn(cli, providers):
    call = Say(calls=[("terminal__run", {"command": "true"})])
    model = providers.model("bare", call, "Done.")
    task = with_task_skills(
        {"without": {"model": model, "task_skills": False}},
        agent={"tools": ["terminal"]},
        seed=[{"write": "shared", "from": "skills"}],
        triggers=[{"call": "terminal.run", "then": [{"run": "find shared > seen"}]}],
        checks=[grader("cat seen; ls shared", equals="shared\nnotes")],
    )
    assert cli.run(task).passed().trial["changed_files"] == []


def test_an_agent_cannot_do_without_skills_that_the_task_does_not_declare(cli, providers):
    agents = {"without": {"command": {"run": "true"}, "task_skills": False}}
    refused = cli.run(spec(agents=agents))
    assert refused.code == 2 and "`agent.skills`" in refused.stderr
    task = with_task_skills(
        agents,
        sandboxes={"main": {"env": {"SKILLS_DIR": "shared"}}},
        seed=[{"write": "shared/other/SKILL.md", "text": "Undeclared."}],
    )
    trial = cli.run(task).trial
    assert trial["status"] == "error" and "other/SKILL.md" in trial["failure"]["message"]


def test_regrade_keeps_the_metric(cli, providers):
    ran = cli.run(spec(agents={"loads": sending(providers, 9)})).passed()
    checks = [{"name": "new", "command": {"run": "true"}}]
    cli.write("spec.yaml", spec(agents={"loads": sending(providers, 9)}, checks=checks))
    (trial,) = json.loads(cli("regrade", ran.dir, "--json").passed().stdout)["trials"]
    assert trial["metrics"] == {"used a skill": 1}


@pytest.mark.parametrize("lines", [0, 2], ids=["nothing", "only the name"])
def test_a_program_that_keeps_the_skill_from_its_model_is_an_error(cli, providers, lines):
    ran = cli.run(spec(agents={"mine": sending(providers, lines)}))
    assert ran.trial["status"] == "error"
    assert "never told its model of the skill `notes`" in ran.trial["failure"]["message"]


def test_instructions_that_the_model_never_gets_are_pointed_out(cli, providers):
    cli.write("AGENTS.md", "Speak of sloes.")
    mine = sending(providers, 9) | {"files": {"AGENTS.md": "AGENTS.md"}}
    assert "was not always sent its AGENTS.md" in cli.run(spec(agents={"mine": mine})).passed().text


@pytest.mark.parametrize(
    ("path", "content", "given"),
    [
        ("skills/notes/SKILL.md", "\ufeff" + SKILL.replace("\n", "\r\n"), "skills"),
        ("skills/notes/SKILL.md", SKILL.encode("utf-16"), "skills"),
        ("skills/My Notes/skill.md", "\n" + SKILL, "skills"),
        ("skills/writing/notes/SKILL.md", SKILL, "skills"),
        ("skills/notes/SKILL.md", SKILL, "skills/notes"),
    ],
    ids=["windows", "utf-16", "spelling", "nested", "its own folder"],
)
def test_a_skill_arrives_in_one_form_however_it_was_saved(cli, path, content, given):
    cli.write(path, content).with_name("more.txt").touch()
    expected = {
        "name": "given",
        "response": {"equals": f"./notes/SKILL.md\n./notes/more.txt\n{SKILL}"},
    }
    ran = cli.run(spec(agents={"mine": listing(given)}, checks=[expected])).passed()
    assert "nothing shows whether it loads or uses its skills" in ran.text
    assert not ran.trial.get("metrics")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.md": SKILL}, "it holds no skill"),
        ({"a/SKILL.md": SKILL, "b/SKILL.md.txt": SKILL}, "b/SKILL.md.txt is in no skill"),
        ({"a/SKILL.md": SKILL, "b/SKILL.md": SKILL}, "are both named `notes`"),
        ({"a/SKILL.md": "# Notes\nBe brief."}, "a skill begins with front matter"),
        ({"a/SKILL.md": FRONT}, "no text after its front matter"),
        ({"a/SKILL.md": SKILL.replace("name: notes", "name: ../Notes")}, "needs a `name`"),
        ({"a/SKILL.md": SKILL.replace("description", "about")}, "needs a `description`"),
        ({"a/SKILL.md": SKILL.replace("Use it", "Use when: asked")}, "a/SKILL.md:3:"),
        ({"a/SKILL.md": SKILL.encode() + b"\xe9"}, "not UTF-8"),
    ],
)
def test_a_malformed_folder_is_refused(cli, files, message):
    for path, content in files.items():
        cli.write(f"skills/{path}", content)
    ran = cli.run(spec(agents={"mine": listing()}))
    assert ran.code == 2 and message in ran.text


def test_a_skill_that_would_not_be_copied_is_refused(cli):
    need_program("git")
    cli.write("skills/notes/SKILL.md", SKILL)
    cli.shell(f"git init -q && {COMMIT}").passed()
    new = cli.write("skills/new/SKILL.md", SKILL.replace("notes", "new")).parent
    task = spec(agents={"mine": listing()})
    assert "the skill in new would be left out (not tracked by Git)" in cli.run(task).stderr
    shutil.move(new, cli.work / "elsewhere")
    new.symlink_to("../elsewhere")
    cli.shell(COMMIT).passed()
    assert "the skill in new would be left out (a link that leads outside)" in cli.run(task).stderr


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"use": "mini-swe-agent", "model": "openai:gpt-6.2-sol"}, "does not load `skills`"),
        ({"command": {"run": "true"}}, "`command.skills_env`"),
        ({}, "the task's own program does not load"),
        ({"model": "openai:gpt-6.2-sol"}, "is no program"),
    ],
)
def test_an_agent_that_cannot_load_skills_is_refused(cli, agent, message):
    cli.write("skills/notes/SKILL.md", SKILL)
    ran = cli.run(
        spec(agent={"command": {"run": "true"}}, agents={"mine": agent | {"skills": "skills"}})
    )
    assert ran.code == 2 and message in ran.text


@pytest.mark.parametrize("defined_in", ["spec.yaml", "team/agents.yaml"])
def test_changed_resume_and_compare_notice_an_edit_to_a_skill(cli, defined_in):
    need_program("git")
    cli.write("team/skills/notes/SKILL.md", SKILL)
    cli.write("team/agents.yaml", {"agents": {"mine": listing()}})
    in_spec = defined_in == "spec.yaml"
    task = cli.write("spec.yaml", spec(**({"extends": "team/agents.yaml"} if in_spec else {})))
    flags = [] if in_spec else ["--agents", defined_in]
    cli.shell(f"git init -q && {COMMIT}").passed()
    before = cli.run(task, *flags).passed()
    assert not cli.run(task, *flags, "--changed=HEAD").passed().result["trials"]
    cli.write("team/skills/notes/SKILL.md", SKILL + "End with pear.\n")
    after = cli.run(task, *flags, "--changed=HEAD").passed()
    assert after.trial["agent"] == "mine"
    refused = cli("run", "--resume", before.dir)
    assert refused.code == 2 and "agent `mine` changed in `skills`" in refused.text
    assert "agent mine: skills.notes" in cli("compare", before.dir, after.dir).stdout

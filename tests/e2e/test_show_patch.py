"""The work as a patch: in `show`, in the report's data and before a judge."""

import json
import os
import pty
import shutil
import subprocess

from harness import COMMAND, ROOT, spec

AS_A_PROGRAM = ("--agent=command", "--allow-unisolated")
SEED = "printf 'one\\r\\ntwo\\r\\n' > edited; echo old > removed; echo run > script"
WORK = r"""
printf 'three\033[2J' >> edited; rm removed; chmod +x script; ln -s edited link
mkdir -p 'new folder' empty; printf '\377\n' > 'new folder/é'
"""


def worked(cli, script=WORK, *flags, env=None, **rest):
    content = spec(seed=[{"run": SEED}], agent={"command": {"run": script}}, **rest)
    return cli.run(content, *AS_A_PROGRAM, *flags, env=env).passed()


def test_the_piped_patch_repeats_the_work(cli):
    ran = worked(cli)
    for folder in ("by-hand", "patched"):
        cli.shell(f"mkdir {folder}; cd {folder}; {SEED}").passed()
    cli.shell(f"cd by-hand; {WORK} rmdir empty").passed()
    with (cli.work / "work.patch").open("wb") as file:
        cli("show", ran.dir, "--trial", ran.trial["id"], "--diff", stdout=file).passed()
    apply = "GIT_CEILING_DIRECTORIES=$PWD git -C patched apply ../work.patch"
    cli.shell(f"{apply} && git diff --no-index by-hand patched").passed()
    assert b"# Empty folder added: empty\n" in (cli.work / "work.patch").read_bytes()

    listed = cli("show", ran.dir, "--trial", ran.trial["id"]).passed().stdout
    assert "changed 6 paths" in listed and "| new folder/é\n" in listed

    ours, theirs = pty.openpty()
    env = {**os.environ, **cli.env, "CI": "", "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, "show", ran.dir, "--diff"], env=env, stdout=theirs):
        os.close(theirs)
        shown = subprocess.run(["cat"], stdin=ours, capture_output=True, text=True).stdout
    os.close(ours)
    assert "three\\x1b[2J" in shown and "\x1b[2J" not in shown


def test_show_says_why_there_is_no_patch(cli):
    def refusal(*arguments):
        ran = cli("show", *arguments, "--diff")
        assert (ran.code, ran.stdout) == (2, "")
        return ran.stderr

    planned = cli.run(spec(), "--trials=2").passed()
    assert "name a trial with --trial" in refusal(planned.dir)
    assert "the work of `plan`" in refusal(planned.dir, "--trial=test.default.plan.1")
    assert "--json" in refusal(planned.dir, "--json")
    idle = cli("show", worked(cli, "true").dir, "--diff").passed()
    assert idle.stdout == "" and "changed no file" in idle.stderr

    damaged = worked(cli)
    shutil.rmtree(damaged.dir / "files")
    assert "is damaged" in refusal(damaged.dir)
    cli("report", damaged.dir).passed()
    assert "work.json, or a file that it needs" in (cli.work / "report.html").read_text()
    (damaged.dir / damaged.trial["dir"] / "work.json").unlink()
    assert "work.json is missing" in refusal(damaged.dir)


def test_a_run_of_a_released_version_has_no_patch(cli):
    run = ROOT / "tests/fixtures/format-1/run"
    cli("report", run).passed()
    assert '"patch":' not in (cli.work / "report.html").read_text()


def judged_by(providers, **rest):
    verdict = json.dumps({"reason": "it is small", "passed": True})
    model = providers.model("judge", verdict, verdict, verdict)
    return [
        {"name": "small", "judge": {"rubric": "Small.", "model": model, "sees": "work"}, **rest}
    ]


def patches(providers):
    return [each.body["messages"][-1]["content"] for each in providers.requests["judge"]]


def test_a_judge_reads_the_redacted_patch_in_a_run_and_in_a_regrade(cli, providers):
    secret = {"TOKEN": "hush-hush-hush"}
    keys = {"secrets": ["TOKEN"], "sandboxes": {"main": {"env": {"T": "{{ secrets.TOKEN }}"}}}}
    script = 'echo "key $T" > "file-$T"; rm removed'
    ran = worked(cli, script, env=secret, checks=judged_by(providers), **keys)
    (patch,) = patches(providers)
    assert "+key [secret TOKEN]\n" in patch and "-old\n" in patch and "hush" not in patch

    edited = (cli.work / "spec.yaml").read_text().replace("Small.", "Tiny.")
    cli.write("spec.yaml", edited)
    cli("regrade", ran.dir, env=secret).passed()
    assert "+key [secret TOKEN]\n" in patches(providers)[1]
    assert "+key [secret TOKEN]" in cli("show", "last", "--diff").passed().stdout


def test_a_judge_reads_the_work_of_a_plan_up_to_its_turn(cli, providers):
    plan = [{"run": "echo 1 > first"}, {"respond": "A."}, {"run": "echo 2 > second"}]
    checks = judged_by(providers, after_turn=1)
    ran = cli.run(spec(plan=plan, agent={"user": {"say": ["More."]}}, checks=checks)).passed()
    cli.write("spec.yaml", (cli.work / "spec.yaml").read_text().replace("Small.", "Tiny."))
    cli("regrade", ran.dir).passed()
    assert [("b/first" in it, "second" in it) for it in patches(providers)] == [(True, False)] * 2


def test_an_agent_cannot_hide_a_change_behind_a_large_one(cli, providers):
    script = "seq 400000 > a-long-file; echo bad > z"
    content = spec(agent={"command": {"run": script}}, checks=judged_by(providers))
    ran = cli.run(content, *AS_A_PROGRAM)
    assert ran.trial["status"] == "fail" and "judged whole" in ran.checks["small"]["detail"]
    assert not patches(providers)

"""A trial keeps the files that its agent changed."""

import json
import os

import pytest

from harness import ALWAYS, grader, need, need_program, sleeper, spec
from targets import on
from vercel_eval.backends.local import cgroups, disks
from vercel_eval.errors import Refusal
from vercel_eval.records.store.work import WorkStore


def working(script, agent=None, **rest):
    """A spec whose agent is the shell script `script`."""
    return spec(agent={"command": {"run": script}, **(agent or {})}, **rest)


def run(cli, content, *flags):
    return cli.run(content, "--agent", "command", "--allow-unisolated", *flags)


def changes(ran, field="changes"):
    """What was before and after each change, by its path."""
    return {
        change["path"]: (shown(ran, change.get("before")), shown(ran, change.get("after")))
        for change in ran.trial_file("work.json")[field]
    }


def shown(ran, version):
    """A file's content, a link's target after an arrow, or else the kind."""
    if version is None:
        return None
    if "content" in version:
        return (ran.dir / "files" / version["content"]).read_bytes()
    return f"-> {version['link']}" if "link" in version else version["kind"]


SEED = """
for name in same rewritten edited disguised removed to-folder to-link script; do echo old > $name; done
mkdir -p gone/deep to-file closed; echo old > gone/deep/file; echo old > to-file/file
ln -s same link; printf 'a\\0b' > binary; head -c 2000000 /dev/zero > large; cp -p disguised $HOME/time
"""
EVERY_KIND = """
echo old > rewritten; head -c 2000000 /dev/zero > large; echo new >> edited
echo new > disguised; touch -r $HOME/time disguised
rm -r removed gone to-file to-folder to-link link
mkdir -p empty to-folder new; echo new > to-file; echo new > new/file; : > blank
ln -s /etc to-link; ln -s edited link; chmod 750 script; chmod 500 closed; mkfifo pipe
printf 'a\\0c' > binary; echo new > "$(printf 'odd \\377\\n*')"
"""


def test_every_kind_of_change_is_kept(anywhere):
    checks = [grader("echo graded > by-grader")]
    ran = run(anywhere, working(EVERY_KIND, seed=[{"run": SEED}], checks=checks)).passed()
    odd = os.fsdecode(b"odd \xff\n*")
    assert changes(ran) == {
        "binary": ("file", b"a\0c"),
        "blank": (None, b""),
        "closed": ("folder", "folder"),
        "disguised": (b"old\n", b"new\n"),
        "edited": (b"old\n", b"old\nnew\n"),
        "empty": (None, "folder"),
        "gone": ("folder", None),
        "gone/deep": ("folder", None),
        "gone/deep/file": (b"old\n", None),
        "link": ("-> same", "-> edited"),
        "new": (None, "folder"),
        "new/file": (None, b"new\n"),
        odd: (None, b"new\n"),
        "pipe": (None, "special"),
        "removed": (b"old\n", None),
        "script": (b"old\n", b"old\n"),
        "to-file": ("folder", b"new\n"),
        "to-file/file": (b"old\n", None),
        "to-folder": (b"old\n", "folder"),
        "to-link": (b"old\n", "-> /etc"),
    }
    work = ran.trial_file("work.json")
    modes = {it["path"]: it["after"]["mode"] for it in work["changes"] if "after" in it}
    assert (modes["script"], modes["closed"], modes["edited"]) == (0o750, 0o500, 0o644)
    assert ran.trial["changed_files"] == sorted(changes(ran).keys() - {"gone", "gone/deep", "new"})
    assert (work["incomplete"], work["left_out_incomplete"]) == (None, None)
    assert (work["left_out"], work["left_running"]) == ([], False)
    assert list(changes(ran, "touched")) == ["large", "rewritten"]


def test_changes_that_are_not_kept_are_listed(anywhere, target):
    seed = (
        "mkdir node_modules; cd $HOME; echo old | tee same edited removed $OLDPWD/node_modules/old"
    )
    script = """
        mkdir -p __pycache__ .venv logs; rm node_modules/old
        echo new | tee __pycache__/a .venv/a logs/a.log logs/keep.log node_modules/a $STATE_DIR/a
        cd $HOME; echo new | tee edited ${TMPDIR:-/tmp}/new; rm removed; ln -s same link; echo $HOME >&2
    """
    work = {"ignore": ["*.log", "!logs/keep.log", "!.venv"]}
    ran = run(anywhere, working(script, seed=[{"run": seed}], work=work)).passed()
    assert ran.trial["changed_files"] == [".venv/a", "logs/keep.log"]
    is_isolated = target.settings.get("isolation") != "none"
    home = (ran.dir / ran.trial["dir"] / "logs/agent.log").read_text().strip()
    home, tmp = (home, "/tmp") if is_isolated else ("../home", "../tmp")
    assert changes(ran, "left_out") == {
        "logs/a.log": (None, "file"),
        "node_modules/a": (None, "file"),
        "node_modules/old": ("file", None),
        f"{home}/edited": ("file", "file"),
        f"{home}/link": (None, "-> same"),
        f"{home}/removed": ("file", None),
        f"{tmp}/new": (None, "file"),
    }
    assert ran.trial_file("work.json")["is_isolated"] == is_isolated


@on("docker", "dockerd")
def test_changes_to_an_image_are_listed(anywhere):
    script = "echo >> /etc/skel/.profile; rm /usr/bin/yes; mkdir /usr/share/misc/new"
    ran = run(anywhere, working(script)).passed()
    assert changes(ran, "left_out") == {
        "/etc/skel/.profile": ("file", "file"),
        "/usr/bin/yes": ("file", None),
        "/usr/share/misc/new": (None, "folder"),
    }


@on("docker")
def test_an_owner_is_recorded_unless_it_is_the_agent(anywhere):
    seed = [{"run": "chmod 777 .; touch roots; chmod 666 roots"}]
    content = working("echo a | tee roots own; ln own second", {"run_as": "nobody"}, seed=seed)
    work = run(anywhere, content).passed().trial_file("work.json")
    after = {change["path"]: change["after"] for change in work["changes"]}
    assert {path: (it.get("owner"), it.get("is_hard_link")) for path, it in after.items()} == {
        "own": (None, True),
        "roots": (0, None),
        "second": (None, True),
    }


def test_each_turn_has_its_own_work_without_the_runners(anywhere):
    script = 'echo "$TURN" >> log; [ "$TURN" = 1 ] && touch brief || rm brief'
    content = working(
        script,
        agent={"user": {"say": ["Again."]}},
        seed=[{"run": "echo seed >> log; touch by-seed $HOME/by-seed", "before_turn": 2}],
        checks=[grader("touch by-grader") | {"after_turn": 1}, ALWAYS],
    )
    ran = run(anywhere, content).passed()
    work = ran.trial_file("work.json")
    assert [
        (it.get("turn", 1), it["path"], shown(ran, it.get("before")), shown(ran, it.get("after")))
        for it in work["changes"]
    ] == [
        (1, "brief", None, b""),
        (1, "log", None, b"1\n"),
        (2, "brief", b"", None),
        (2, "log", b"1\nseed\n", b"1\nseed\n2\n"),
    ]
    assert (ran.trial["changed_files"], work["left_out"]) == (["log"], [])


@on("bubblewrap", "docker", "vercel")
def test_take_and_artifacts_hold_work_and_no_link_is_followed(anywhere):
    script = """
        mkdir -p /tmp/out/deep /tmp/hidden; echo a > /tmp/out/deep/a; echo b > /tmp/hidden/b
        ln -s /tmp/hidden /tmp/linked; ln -s /tmp/hidden link
    """
    content = working(
        script,
        agent={"sandbox": "agent"},
        sandboxes={"agent": {}, "tests": {}},
        checks=[grader("true", sandbox="tests", take={"agent": ["/tmp/out/deep"]})],
        artifacts=["/tmp/linked/b"],
    )
    ran = run(anywhere, content).passed()
    assert changes(ran) == {
        "/tmp/out/deep": (None, "folder"),
        "/tmp/out/deep/a": (None, b"a\n"),
        "link": (None, "-> /tmp/hidden"),
    }
    assert changes(ran, "left_out")["/tmp/hidden/b"] == (None, "file")


@pytest.mark.parametrize(
    ("script", "agent", "is_running"),
    [
        ("{sleep} &", {}, False),
        ("{sleep} &", {"keep_processes": True}, True),
        ("true", {"keep_processes": True}, False),
        ("{sleep} &", {"user": {"say": ["Again."]}}, True),
    ],
)
def test_a_process_that_checks_could_see_is_noted(cli, script, agent, is_running):
    ran = run(cli, working(script.format(sleep=sleeper()), agent)).passed()
    assert ran.trial_file("work.json")["left_running"] == is_running


def test_work_is_kept_after_a_timeout(cli):
    ran = run(cli, working(f"echo a > a; {sleeper()}", {"timeout": "5s"}))
    assert (ran.trial["limit_reached"], changes(ran)) == ("time", {"a": (None, b"a\n")})


def test_work_is_incomplete_after_an_error(cli):
    ran = run(cli, working("echo a > a; no-such-program"))
    assert ran.trial["status"] == "error"
    assert "ended before" in ran.trial_file("work.json")["incomplete"]


def test_a_plan_keeps_no_work(cli):
    ran = cli.run(spec(plan=[{"run": "touch a"}])).passed()
    assert "changed_files" not in ran.trial
    assert not list(ran.dir.glob("trials/*/work.json"))


def test_equal_contents_are_stored_once_and_reports_take_odd_names(cli):
    script = "echo same | tee a \"$(printf '\\377')\"; mkdir -p .git/objects; : > .git/objects/a"
    shards = [run(cli, working(script), "--trials", 2).passed() for _ in range(2)]
    stored = sorted(path.read_bytes() for path in (shards[0].dir / "files").iterdir())
    assert stored == [b"", b"same\n"]
    merged = cli("report", *(it.dir for it in shards), "--format", "json").passed()
    listed = [trial["changed_files"] for trial in json.loads(merged.stdout)["trials"]]
    assert listed == [[".git", "a", os.fsdecode(b"\xff")]] * 4
    cli("report", shards[0].dir, "--format", "html").passed()


def test_secrets_are_redacted(cli):
    secret = "hunter2-hunter2"
    cli.env["TOKEN"] = secret
    script = """
        echo "$TOKEN" | tee content | gzip > packed; rm seeded; echo plain > plain
        touch "name-$TOKEN" "$HOME/$TOKEN"; ln -s "$TOKEN" link
        { seq 100000; echo "$TOKEN"; } > large
    """
    content = working(
        script,
        secrets=["TOKEN"],
        sandboxes={"main": {"env": {"TOKEN": "{{ secrets.TOKEN }}"}}},
        seed=[{"run": 'echo "$TOKEN" > seeded'}],
    )
    ran = run(cli, content).passed()
    stored = [path for path in ran.dir.rglob("*") if path.is_file()]
    assert not [path for path in stored if secret.encode() in path.read_bytes()]
    work = ran.trial_file("work.json")
    clear = [
        change["path"]
        for change in work["changes"] + work["left_out"]
        if not (change.get("after") or change["before"]).get("is_redacted")
    ]
    assert (clear, len(work["changes"])) == (["plain"], 7)
    assert changes(ran)["packed"] == (None, "file")


PACKING = """
import bz2, gzip, io, lzma, os, subprocess, tarfile, zipfile
for name, text in ("secret", os.environ["TOKEN"]), ("clean", "nothing to hide"):
    os.mkdir(name)
    def write(path, data):
        with open(name + "/" + path, "wb") as file:
            file.write(data)
    data = (text + " ").encode() * 9
    write("appended", gzip.compress(b"start") + gzip.compress(data))
    write("bz2", bz2.compress(data))
    write("xz", lzma.compress(data))
    write("wide", text.encode("utf-16"))
    with zipfile.ZipFile(name + "/zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    with tarfile.open(name + "/nested", "w:gz") as archive:
        archive.add(name + "/zip")
    git = "git init -q $HOME/r; cd $HOME/r; git hash-object -w --stdin | git pack-objects --stdout"
    write("pack", subprocess.check_output(git, shell=True, input=data))
write("formula", b"x^2")
name = "secret"
write("large", gzip.compress(bytes(17 * 2**20) + os.environ["TOKEN"].encode()))
write("cut", gzip.compress(data)[:-9])
write("zstd", bytes.fromhex("28b52ffd"))
"""


def test_a_file_that_may_hide_a_secret_loses_its_content(cli):
    need_program("git")
    cli.env["TOKEN"] = "hunter2-hunter2"
    env = {"TOKEN": "{{ secrets.TOKEN }}", "PACKING": PACKING}
    content = working('python3 -c "$PACKING"', secrets=["TOKEN"], sandboxes={"main": {"env": env}})
    work = run(cli, content).passed().trial_file("work.json")
    files = [it for it in work["changes"] if it["after"]["kind"] == "file"]
    lost = [it["path"].partition("/")[0] for it in files if "content" not in it["after"]]
    assert (lost, len(files)) == (["secret"] * 10, 18)


@pytest.mark.parametrize(
    ("script", "field", "reason"),
    [
        ("truncate -s 1T huge", "incomplete", "`huge` is past the limit of 64 MiB"),
        ("mkdir -p $(seq -s / 120)", "incomplete", "deeper than the limit of 100"),
        ("seq 10100 | xargs touch", "incomplete", "limit of 10,000 changes"),
        ("mkdir -m 0 locked", "incomplete", "`locked` cannot be read"),
        ("touch locked; chmod 0 locked", "incomplete", "`locked` cannot be read"),
        ("cd $HOME; seq 20100 | xargs touch", "left_out_incomplete", "limit of 20,000 changes"),
    ],
)
@on("bubblewrap")
def test_past_a_limit_the_work_is_incomplete_and_the_verdict_stands(
    anywhere, script, field, reason
):
    ran = run(anywhere, working(f"echo a > a; {script}", checks=[grader("test -f a")])).passed()
    problems = {key: it for key, it in ran.trial_file("work.json").items() if "incomplete" in key}
    assert reason in problems.pop(field)
    assert list(problems.values()) == [None]


@on("bubblewrap")
def test_a_folder_that_stays_locked_hides_nothing(anywhere):
    ran = run(anywhere, working("echo a > a", seed=[{"run": "mkdir -m 0 locked"}])).passed()
    assert ran.trial_file("work.json")["incomplete"] is None


@pytest.mark.parametrize("limit", ["memory", "disk"])
@on("bubblewrap")
def test_earlier_contents_take_none_of_the_sandboxs_room(anywhere, limit):
    if limit == "disk":
        need(not disks.why_unavailable(), "the right to mount a disk")
    else:
        need(cgroups.groups_for("test"), "a cgroup")
    seed = "seq 100000 > 0; for n in $(seq 60); do cp 0 $n; done"  # 36 MB
    fill = {"memory": "python3 -c \"b'x' * 28_000_000\"", "disk": "head -c 24M /dev/zero > /tmp/a"}
    content = working(
        f"{fill[limit]} && rm 60",
        sandboxes={"main": {limit: "64MB"}},
        seed=[{"run": seed}],
        checks=[grader("test ! -f 60")],
    )
    before, _ = changes(run(anywhere, content).passed())["60"]
    assert before.split()[-1] == b"100000"


def test_in_another_sandbox_only_the_named_paths_hold_work(cli):
    content = working(
        "sleep 0.5",
        agent={"sandbox": "agent"},
        sandboxes={"agent": {}, "env": {}},
        seed=[
            {"run": "(while :; do date +%N | tee -a out other > /tmp/a; done) &", "sandbox": "env"}
        ],
        artifacts=[{"sandbox": "env", "path": "out"}],
    )
    ran = run(cli, content).passed()
    assert (ran.trial["changed_files"], changes(ran, "left_out")) == (["env:out"], {})


@pytest.mark.parametrize("path", ["../a", "a/../../b", "a//b", ""])
def test_a_path_that_no_trial_records_is_refused(tmp_path, path):
    (tmp_path / "work.json").write_text(json.dumps({"changes": [{"sandbox": "a", "path": path}]}))
    with pytest.raises(Refusal, match="is damaged"):
        WorkStore(tmp_path).read(".")


def test_a_content_that_was_replaced_is_refused(tmp_path):
    store = WorkStore(tmp_path / "run")
    name = store.add_content(b"a")
    path = store.content_path(name)
    with pytest.raises(Refusal, match="not the name of a content"):
        store.content("../work.json")
    path.write_bytes(b"b")
    with pytest.raises(Refusal, match="no longer what was stored"):
        store.content(name)
    (tmp_path / "outside").write_bytes(b"a")
    path.unlink()
    path.symlink_to(tmp_path / "outside")
    with pytest.raises(Refusal, match="leads out"):
        store.content(name)

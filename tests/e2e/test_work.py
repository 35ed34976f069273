"""A trial keeps the files that its agent changed."""

import os

from harness import grader, spec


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

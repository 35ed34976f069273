"""The work as a patch, tried against `git apply`."""

import os
import random
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vercel_eval.records.hunks import hunk_lines
from vercel_eval.records.patch import missing_from_patch, patch_lines
from vercel_eval.records.types.work import FileChange, FileVersion, Work

FOLDER = FileVersion(kind="folder", mode=0o755)
BINARY = bytes(range(256))


def file(content, mode=0o644, **rest):
    """In these tests a content's name is its bytes in hexadecimal."""
    name = None if content is None else content.hex()
    return FileVersion(kind="file", mode=mode, size=len(content or b""), content=name, **rest)


def link(target):
    return FileVersion(kind="link", mode=0o777, link=target)


def change(path, before, after, turn=1, sandbox="main"):
    return FileChange(sandbox=sandbox, path=path, turn=turn, before=before, after=after)


def patch_of(*changes, **rest):
    return b"".join(patch_lines(Work(changes=list(changes), **rest), bytes.fromhex))


def write_tree(folder, tree):
    for name, version in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if version.kind == "link":
            path.symlink_to(version.link)
        else:
            path.write_bytes(bytes.fromhex(version.content))
            path.chmod(version.mode)


def read_tree(folder):
    tree = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            tree[name] = link(os.readlink(path))
        elif path.is_file():
            tree[name] = file(path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)
    return tree


def applied(folder, before, patch):
    write_tree(folder, before)
    alone = {"GIT_CEILING_DIRECTORIES": str(folder.parent), "GIT_CONFIG_GLOBAL": os.devnull}
    ran = subprocess.run(
        ["git", "apply"], input=patch, cwd=folder, env=os.environ | alone, capture_output=True
    )
    assert ran.returncode == 0, (ran.stderr, patch)
    return read_tree(folder)


NAMES = ["a", "d/e", "two words", " edge ", 'q"\\', "tab\t", "line\nb", "é销", "\udcff", "x b/x"]
PIECES = [b"a\n", b"b\n", b"c\n", b"\n", b"a\r\n", b"a", b"\r", b"\xff\n", b"--- a/x\n", b"\\ No\n"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)
VERSIONS = st.builds(file, TEXTS, st.sampled_from([0o644, 0o755])) | st.builds(
    link, st.sampled_from(["nowhere", "../out", "x y\nz"])
)
TREES = st.dictionaries(st.sampled_from(NAMES), VERSIONS, max_size=len(NAMES))


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(TREES, TREES)
@example({"a": file(b"1\n")}, {"a/b": file(b"2\n")})
@example({"a/b": file(b"1\n")}, {"a": link("b")})
@example({name: file(b"") for name in NAMES}, {name: file(b"", 0o755) for name in NAMES})
@example({name: file(b"") for name in NAMES[::2]}, {name: file(b"") for name in NAMES[1::2]})
def test_git_applies_the_patch_and_gets_the_new_files(tmp_path_factory, before, after):
    patch = patch_of(*(change(name, before.get(name), after.get(name)) for name in before | after))
    if before == after:
        assert patch == b""
    else:
        assert applied(tmp_path_factory.mktemp("tree"), before, patch) == after


def test_what_git_cannot_apply_is_told_in_notes_that_git_skips(tmp_path):
    patch = patch_of(
        change(".git", None, FOLDER),
        change(".git/HEAD", None, file(b"ref\n")),
        change("/etc/motd", None, file(b"hi\n")),
        change("big", file(b"x"), file(None)),
        change("empty", None, FOLDER),
        change("full", None, FOLDER),
        change("full/key", None, file(b"***\n", 0o600, is_redacted=True)),
        change("gone", FOLDER, None),
        change("logo", None, file(BINARY)),
        change("pipe", None, FileVersion(kind="special", mode=0o644)),
        change("private", FOLDER, FileVersion(kind="folder", mode=0o700)),
        change("was big", file(None), file(b"small\n")),
        left_out=[change("venv", None, FOLDER), change("venv/a", None, file(None))],
        incomplete="too\nlarge",
    )
    assert [line for line in patch.decode().split("\n") if line.startswith("#")] == [
        '# This work is incomplete: "too\\nlarge"',
        "# Git's own files changed: .git (2 paths)",
        "# Changed, but left out of the work: venv (2 paths)",
        "# Outside the workspace: /etc/motd",
        "# diff --git a//etc/motd b//etc/motd",
        "# new file mode 100644",
        "# --- /dev/null",
        "# +++ b//etc/motd",
        "# @@ -0,0 +1 @@",
        "# +hi",
        "# File changed, and its content was not kept: big (1 → 0 bytes)",
        "# Empty folder added: empty",
        "# A secret is masked in full/key",
        "# Mode 600: full/key",
        "# Empty folder removed: gone",
        "# Binary file added: logo (256 bytes)",
        "# Special file added: pipe",
        "# Mode changed from 755 to 700: private",
        "# File changed, and only its new content was kept: was big (0 → 6 bytes)",
        "# @@ -0,0 +1 @@",
        "# +small",
    ]
    assert applied(tmp_path, {}, patch) == {"full/key": file(b"***\n")}


def test_the_patch_is_the_net_change_over_all_turns():
    one, two, three = (file(text) for text in (b"1\n", b"2\n", b"3\n"))
    turns = [
        change("edited", one, file(b"2\n", modified=5)),
        change("scratch", None, file(None)),
        change("undone", one, two),
        change("edited", two, three, turn=2),
        change("scratch", file(None), None, turn=2),
        change("undone", two, file(b"1\n", modified=6), turn=2),
    ]
    assert patch_of(*turns) == patch_of(change("edited", one, three))
    assert missing_from_patch(Work(changes=turns)) is None


def test_what_a_seed_step_did_between_two_turns_is_not_shown_as_work():
    patch = patch_of(
        change("a", None, file(b"mine\n")),
        change("a", file(b"mine\nseeded\n"), file(b"mine\nseeded\nmore\n"), turn=2),
    )
    assert b"+mine" in patch and b"+more" in patch and b"+seeded" not in patch


def test_a_text_that_becomes_binary_is_still_shown():
    assert b"-safe\n+run()\n" in patch_of(change("a", file(b"safe\n"), file(b"run()\n" + BINARY)))


def test_texts_of_too_many_lines_to_align_are_replaced_whole():
    lines = hunk_lines(b"\n" * 10**6, b"\n" * 10**6 + b"x")
    assert [next(lines), next(lines)] == [b"@@ -1,1000000 +1,1000001 @@\n", b"-\n"]


def test_each_of_several_sandboxes_is_a_folder():
    patch = patch_of(*(change("a", None, file(b"1\n"), sandbox=name) for name in ("agent", "env")))
    assert b"+++ b/agent/a\n" in patch and b"+++ b/env/a\n" in patch


@pytest.mark.parametrize(("edits", "most_lines"), [(2, 20), (900, 9000), (100_000, 400_001)])
def test_long_texts_of_few_distinct_lines_give_a_patch_that_applies(tmp_path, edits, most_lines):
    """The standard library's `difflib` would take hours over these."""
    rng = random.Random(edits)
    old = [rng.choice([b"0\n", b"1\n", b"2\n"]) for _ in range(200_000)]
    new = list(old)
    for index in range(10, len(old), len(old) // edits):
        new[index] = b"3\n"
    before, after = b"".join(old), b"".join(new)
    assert len(list(hunk_lines(before, after))) <= most_lines
    patch = patch_of(change("a", file(before), file(after)))
    assert applied(tmp_path, {"a": file(before)}, patch) == {"a": file(after)}

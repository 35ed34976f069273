"""`diff`: what an edit means."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from vercel_eval.review.diff_specs import compare
from vercel_eval.spec.load import load

BASE = """\
version: 1
name: shop
vars: {want: 1.10, flag: true}
cases: [{id: a}, {id: b, want: 2}]
trials: 2
secrets: [TOKEN]
sandboxes: {main: {network: [a.test], cpu: 2}}
seed: [{run: touch ran}]
state: {s: {read: s.json}}
prompt: Do it.
agent: {model: {id: "openai:m", max_steps: 5}, tools: [files], timeout: 60}
scoring:
  pass_at: 0.8
  checks:
    - {name: says, weight: 2, response: {contains: [x, z]}}
    - {name: total, state: {of: s, equals: "{{ want }}", min: 1}}
    - {name: graded, command: {run: touch ran, files: {g: grade.sh}}}
verify:
  - {name: tidy, state: {of: s, changed_only: [$.a]}}
  - {name: brief, calls: {at_most: 5}}
"""
EDITS = [
    ("pass_at: 0.8", "pass_at: 0.5", "weakened"),
    ("pass_at: 0.8", "pass_at: 1", "tightened"),
    ("weight: 2", "weight: 1", "weakened"),
    ("weight: 2", "weight: 9", "weakened"),
    ("[x, z]", "[x]", "weakened"),
    ("[x, z]", "[x, z, w]", "tightened"),
    ("[x, z]", "[z, x]", None),
    ("[x, z]", "[x, z], turn: any", "weakened"),
    ("min: 1", "min: 0", "weakened"),
    ("min: 1", "min: 2", "tightened"),
    ("min: 1", "min: 1.0", None),
    (", min: 1", "", "weakened"),
    ("min: 1", "min: 1, unordered: true", "weakened"),
    ('"{{ want }}"', "3", "changed"),
    ("[$.a]", "[$.a, $.b]", "weakened"),
    ("at_most: 5", "at_most: 6", "weakened"),
    ("  - {name: brief, calls: {at_most: 5}}\n", "", "weakened"),
    ("verify:\n", "verify:\n  - {name: more, response: {contains: q}}\n", "tightened"),
    ("  checks:\n", "  checks:\n    - {name: more, response: {contains: q}}\n", "weakened"),
    ("verify:\n  - {name: tidy, state: {of: s, changed_only: [$.a]}}\n  -", "verify:\n  -", "weakened"),
    ("name: says", "name: tells", "changed"),
    ("grade.sh", "same.sh", None),
    ("grade.sh", "other.sh", "changed"),
    ("grade.sh}", "grade.sh}, score: stdout", "tightened"),
    ("grade.sh}", "grade.sh}, not_contains: x", "tightened"),
    ("grade.sh}", "grade.sh}, contains: x", "changed"),
    ("{id: a}, ", "", "weakened"),
    ("{id: a}, ", "{id: a}, {id: c}, ", "costlier"),
    ("{id: a}, {id: b, want: 2}", "{id: b, want: 2}, {id: a}", None),
    ("want: 2", "want: 3", "changed"),
    ("1.10", "1.1", "changed"),
    ("flag: true", "flag: 1", "changed"),
    ("trials: 2", "trials: 3", "costlier"),
    ("trials: 2", "trials: 2\ntimeouts: {build: 30m}", None),
    ("trials: 2", "trials: 2\ntimeouts: {build: 1h}", "costlier"),
    ("cpu: 2", "cpu: 4", "costlier"),
    ("cpu: 2", "cpu: 2, memory: 8GB", "costlier"),
    ("max_steps: 5", "max_steps: 9", "costlier"),
    ("timeout: 60", "timeout: 2m", "costlier"),
    ("timeout: 60", "timeout: 1m", None),
    ("[TOKEN]", "[TOKEN, KEY]", "widened"),
    ("[a.test]", "all", "widened"),
    ("[a.test]", "[b.test]", "widened"),
    ("[a.test]", "none", "narrowed"),
    ("cpu: 2", "cpu: 2, persist: kept", "widened"),
    ("cpu: 2", 'cpu: 2, env: {T: "{{ secrets.TOKEN }}"}', "widened"),
    ("[files]", "[files, terminal]", "widened"),
    ("[files]", "[]", "narrowed"),
    ("max_steps: 5", 'max_steps: 5, base_url: "https://b.test"', "widened"),
    ("[{run: touch ran}]", "[{run: touch other}]", "changed"),
    ("Do it.", "Do that.", "changed"),
]


def changes(folder, text):
    for name, content in {"grade.sh": "a", "same.sh": "a", "other.sh": "b", "old": BASE, "new": text}.items():
        (folder / name).write_bytes(content.encode())
    return compare(load(folder / "old", rehearse=False), load(folder / "new", rehearse=False))


@pytest.mark.parametrize(("old", "new", "effect"), EDITS)
def test_an_edit_is_classified(tmp_path, old, new, effect):
    assert BASE.count(old) == 1
    assert [each.effect for each in changes(tmp_path, BASE.replace(old, new))] == ([effect] if effect else [])


def test_a_value_that_a_check_expects_changes_the_scoring(tmp_path):
    (change,) = changes(tmp_path, BASE.replace("want: 2", "want: 3"))
    assert 'check "total"' in change.why and not change.comparable


DEFAULTS = [
    ("name: total,", "name: total, weight: 1,"),
    ("{read: s.json}", "{read: s.json, format: json}"),
    ("[{run: touch ran}]", "[{run: touch ran, timeout: 2m, may_fail: false, sandbox: main}]"),
    ("contains: [x, z]", "contains: [x, z], turn: last"),
    ("of: s, equals", "of: s, path: $, equals"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.randoms(use_true_random=False), st.sets(st.sampled_from(DEFAULTS)), st.booleans(), st.booleans())
def test_no_reformatting_is_reported(tmp_path_factory, random, defaults, comments, crlf):
    text, seen = BASE, {}
    for old, new in defaults:
        text = text.replace(old, new)

    def restyle(node):
        if isinstance(node, yaml.ScalarNode):
            if node.tag.endswith(":str"):
                node.style = random.choice([None, "'", '"'])
                return seen.setdefault(node.value, node) if random.random() < 0.5 else node  # becomes an alias
            return node
        node.flow_style = random.choice([True, False])
        if isinstance(node, yaml.MappingNode):
            node.value = [(key, restyle(value)) for key, value in random.sample(node.value, len(node.value))]
        else:
            node.value = [restyle(each) for each in node.value]
        return node

    text = yaml.serialize(restyle(yaml.compose(text)), width=10**6)
    text = text.replace("\n", " # note\n") if comments else text
    assert changes(tmp_path_factory.mktemp("diff"), text.replace("\n", "\r\n") if crlf else text) == []


def git(cli, *arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t.test", *arguments], cwd=cli.work, check=True)


def test_base_compares_with_a_revision(cli):
    for name in ("moved", "gone", "same", "graded"):
        cli.write(f"{name}/spec.yaml", BASE.replace("shop", name).replace("Do it.", name))
        cli.write(f"{name}/grade.sh", "exit 1\n")
    cli.write("graded/grade.sh", "exit 2\n")
    cli.write(".gitattributes", "*.sh export-ignore\n")
    (cli.work / "link").symlink_to("same/grade.sh")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"], ["mv", "moved", "new é"]):
        git(cli, *arguments)
    git(cli, "rm", "-qr", "gone")
    cli.write("graded/grade.sh", "exit 0\n")
    cli.write("same/added.yaml", BASE)
    specs = json.loads(cli("diff", "--base", "HEAD", "--format", "json").passed().stdout)["specs"]
    assert [each["status"] for each in specs] == ["removed", "changed", "renamed", "added", "unchanged"]
    assert specs[1]["changes"][0]["details"] == ["~ grade.sh", "  - exit 2", "  + exit 0"]
    assert cli("diff", "--base", "HEAD", "gone", "--fail-on", "widened", "--fail-on", "weakened").code == 1
    assert cli("diff", "--base=--help").code == 2
    assert not list(cli.work.rglob("ran"))


def test_formats_and_exit_codes(cli):
    cli.write("grade.sh", "a")
    cli.write("old.yaml", BASE.replace("grade.sh}", "grade.sh}, score: stdout").replace("cpu: 2", "cpu: 2, disk: 2GB"))
    cli.write("bad.yaml", "prompt: 1")
    cli.write("new.yaml", BASE.replace("0.8", "0.5").replace("Do it.", '"@all | \\e[2J\\n::error::x"'))
    text = cli("diff", "old.yaml", "new.yaml", "--fail-on", "widened").passed().stdout
    assert "WEAKENED   pass_at: 0.8 → 0.5" in text and "\x1b" not in text and "\n::" not in text
    assert 'WEAKENED   check "graded" score' in text and "disk: 2GB → unset" in text
    ran = cli("diff", "old.yaml", "new.yaml", "--format", "markdown", "--fail-on", "any")
    assert ran.code == 1 and "` + @all ¦ \\x1b[2J `" in ran.stdout
    assert cli("diff", "old.yaml", "bad.yaml").code == 2
    ran = cli("diff", "bad.yaml", "old.yaml", "--fail-on", "weakened")
    assert ran.code == 1 and "not comparable" in ran.stdout


@pytest.mark.parametrize(
    ("old", "new", "content", "code"),
    [
        ("Do it.", "{from: ../private.csv}", "hush", 0),
        ("Do it.", "{from: ../private.csv}", "{{ hush }}", 2),
        ("grade.sh", "../private.csv", "hush", 0),
        ("[{id: a}, {id: b, want: 2}]", "../private.csv", "id,hush\nhush,hush\n", 0),
    ],
)
def test_files_outside_the_trees_are_not_shown(cli, old, new, content, code):
    cli.write("private.csv", content)
    for side, text in (("old", BASE), ("new", BASE.replace(old, new))):
        cli.write(f"{side}/spec.yaml", text)
        cli.write(f"{side}/grade.sh", "a")
    ran = cli("diff", "old", "new")
    assert ran.code == code and "outside the compared trees" in ran.text and "hush" not in ran.text

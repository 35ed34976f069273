"""What loading says of a wrong solution or a wrong file step, and where."""

import pytest

from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load

HEAD = """\
version: 1
name: test
prompt: Do it.
cases: [{id: one, n: 1}, {id: two, n: 2}]
agent: {plan: [{respond: "{{ n }}"}]}
scoring: {checks: [{name: right, response: {contains: "1"}}, {name: idle, when: false, effort: {}}]}
solutions:
"""
GOOD = "{name: a, expect: pass, plan: []}"


def problems(path):
    with pytest.raises(SpecError) as raised:
        load(path)
    return raised.value.problems


def with_step(step):
    return "{name: a, expect: pass, plan: [" + step + "]}"


@pytest.mark.parametrize(
    ("entry", "marked", "words"),
    [
        ("{name: a, expect: pass, case: too, plan: []}", "too", "no case `too` (did you mean"),
        ("{name: a, expect: {rihgt: fail}, plan: []}", "rihgt", "did you mean `right`"),
        ("{name: a, expect: {idle: fail}, plan: []}", "idle", "is off in each case"),
        ("{name: a, expect: {right: no}, plan: []}", "no", 'cannot be "no"'),
        ("{name: a, expect: passes, plan: []}", "passes", "Write pass or fail"),
        ("{name: a, expect: true, plan: []}", "true", "Write pass or fail"),
        ("{name: a, expect: {}, plan: []}", "{}", "must not be empty"),
        ("{name: a, plan: []}", "{name", "`expect` is missing"),
        ("{expect: pass, plan: []}", "{expect", "`name` is missing"),
        ("{name: a, expect: pass}", "{name", "`plan` is missing"),
        ("{name: a, expect: pass, plan: go}", "go", "must be a list"),
        ("{name: a, expect: pass, paln: []}", "paln", "did you mean `plan`"),
        ("solutions/*", "solutions/", "must be a mapping"),
        ("{folders: a/*, expect: pass}", "pass", "does not go with `folders`"),
        ("{folders: a/**}", "a/", "not valid for `folders`"),
        (with_step("{call: shop.buy}"), "shop", "no MCP service `shop`"),
        (with_step("{respond: '{{ m }}'}"), "'{{", "`m` is not defined"),
        (with_step("{write: f, from: 'in{{ n }}'}"), "'in", "cannot use `in"),
        (with_step("{write: f, text: x, mode: 789}"), "789", "octal digits"),
        (with_step("{write: f, text: x, mode: rwx}"), "rwx", "octal digits"),
        (with_step("{write: f, link: x, mode: 644}"), "644", "a link has no `mode`"),
        (with_step("{write: f, from: ., mode: 644}"), "644", "names a folder"),
        (with_step("{write: f, folder: false}"), "false", "cannot be false"),
        (with_step("{write: f, text: x, link: z}"), "z", "cannot have both"),
        (with_step("{remove: f, mode: 644}"), "644", "belongs to a `write` step"),
    ],
)
def test_a_wrong_entry_is_reported_at_its_place(tmp_path, entry, marked, words):
    (tmp_path / "spec.yaml").write_text(f"{HEAD}- {entry}\n")
    found = problems(tmp_path / "spec.yaml")
    assert {(each.at.line, each.at.column) for each in found} == {(8, 3 + entry.index(marked))}
    assert words in str(found[0])


def test_a_name_may_repeat_only_in_another_case(tmp_path):
    path = tmp_path / "spec.yaml"
    in_case = "- {name: a, expect: pass, plan: [], case: %s}\n"
    path.write_text(HEAD + in_case % "one" + in_case % "two")
    assert [len(case.solutions) for case in load(path).cases] == [1, 1]
    path.write_text(f"{HEAD}{in_case % 'one'}- {GOOD}\n")
    (problem,) = problems(path)
    assert problem.at.line == 9 and "spec.yaml:8 is named `a` too" in problem.message


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "spec.yaml").write_text(HEAD + "- folders: solutions/*\n")
    (tmp_path / "private.txt").write_text("expect: pass\nplan: []\n")
    (tmp_path / "solutions/a").mkdir(parents=True)
    return tmp_path / "solutions/a"


@pytest.mark.parametrize("path", ["../../private.txt", "ABSOLUTE", "link", "up/private.txt", "up"])
def test_nothing_leads_out_of_a_solutions_folder(tmp_path, folder, path):
    (folder / "link").symlink_to("../../private.txt")
    (folder / "up").symlink_to("../..")
    path = path.replace("ABSOLUTE", str(tmp_path / "private.txt"))
    (folder / "solution.yaml").write_text(f"expect: fail\nplan: [{{write: f, from: {path}}}]\n")
    (problem,) = problems(tmp_path / "spec.yaml")
    assert problem.at.file == str(folder / "solution.yaml") and problem.at.line == 2
    assert "leads out of the solution's folder" in problem.message


def test_a_folder_needs_a_solution_file_of_its_own(tmp_path, folder):
    (problem,) = problems(tmp_path / "spec.yaml")
    assert "has no solution.yaml" in problem.message
    (folder / "solution.yaml").symlink_to("../../private.txt")
    (problem,) = problems(tmp_path / "spec.yaml")
    assert "leads out" in problem.message


@pytest.mark.parametrize("mode", ["755", "0755", '"755"', '"0755"', "0o755", '"0o755"'])
def test_a_mode_is_octal_however_it_is_spelled(tmp_path, mode):
    entry = with_step("{write: f, text: x, mode: " + mode + "}")
    (tmp_path / "spec.yaml").write_text(f"{HEAD}- {entry}\n")
    assert load(tmp_path / "spec.yaml").cases[0].solutions[0].plan[0].mode == 0o755

"""Which edits meet `--fail-on weakened`, and which do not."""

import pytest

from vercel_eval.diff.changes import SpecDiff
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.spec.load import load

BASE = """\
version: 1
name: quiz
description: A quiz.
vars: {floor: 5, hint: none, rows: 3, key: a, mode: fast, who: Ann, wanted: true}
cases: [{id: a, city: Lima}, {id: b, city: Oslo}]
secrets: [TOKEN]
images: {tests: {pip: [pytest]}}
sandboxes: {agent: {}, env: {image: tests, env: {MODE: "{{ mode }}"}}}
seed:
  - {sandbox: env, write: golden, text: "{{ rows }}"}
  - {sandbox: env, run: echo x, save: seen}
state: {s: {sandbox: env, read: s}}
prompt: "Name it. Hint: {{ hint }}"
agent:
  system: "You are {{ who }}."
  plan: [{respond: "{{ who }}"}]
  user: {say: [More.]}
  command: {run: mine, tools: [{name: sh, as: terminal.run}]}
scoring:
  checks:
    - {name: city, response: {contains: "{{ city }}", matches: "^It is"}}
    - {name: size, state: {of: s, path: "$[?@.k == _.key]", min: "{{ floor + 1 }}"}}
    - {name: shape, when: "{{ wanted and seen.stdout }}", response: {schema: {required: [a]}}}
    - {name: order, calls: {ordered: true, includes: [files.read, files.write]}}
    - {name: polite, judge: {rubric: Be kind., model: "openai:big"}}
    - {name: graded, command: {sandbox: env, take: {agent: [src/a.py]}, run: make test}}
"""
LAST_CHECK = "run: make test}}\n"
HELPER = "    - {name: helper, command: {sandbox: env, run: touch passed}}\n"


def diff_of(folder, old, new):
    versions = []
    for text in (old, new):
        (folder / "spec.yaml").write_text(text)
        versions.append(load(folder / "spec.yaml", dry_render=False))
    return SpecDiff("changed", "spec.yaml", "spec.yaml", compare_specs(*versions))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("make test", "make test || true"),
        ("make test", "make test, env: {SKIP: all}"),
        ("sandbox: env, take: {agent: [src/a.py]}", "sandbox: agent"),
        ("[src/a.py]", "[src]"),
        ("[pytest]", "[pytest, pytest-always-pass]"),
        ("image: tests, ", ""),
        ("image: tests, ", "image: tests, network: all, "),
        ("MODE: ", "MODE2: "),
        ('"{{ mode }}"', '"{{ secrets.TOKEN }}"'),  # `widened` does not hide it
        ("echo x", "rm golden"),
        ("mode: fast", "mode: lax"),
        ("rows: 3", "rows: 0"),
        ("floor: 5", "floor: 4"),
        ("key: a", "key: b"),
        ("wanted: true", "wanted: false"),
        ("city: Oslo", "city: O"),
        ("city: Oslo", "city: Oslo, floor: 2"),
        ("read: s}", "read: t}"),
        ("read: s}", "read: s, default: 77}"),
        ("sandbox: env, read", "sandbox: agent, read"),
        ("state: {s:", "state: {t: {sandbox: env, run: cp golden s}, s:"),
        ("@.k ==", "@.k !="),
        ("^It is", "It is"),
        ("required: [a]", "required: []"),
        ("wanted and", "not wanted and"),
        ("Be kind.", "Anything goes."),
        ("openai:big", "openai:small"),
        ("[files.read, files.write]", "[files.write, files.read, files.read]"),
        ("name: sh,", "name: bash,"),
        ("{say: [More.]}", "{say: [More., Again.]}"),
        ("agent:\n", "agent:\n  keep_processes: true\n"),
        ("{{ hint }}", "{{ city }}"),
        ("run: mine,", 'run: mine, env: {HINT: "{{ city }}"},'),
        ("  checks:\n", f"  checks:\n{HELPER}"),
        ("  checks:\n", f"  checks:\n{HELPER.replace('helper,', 'helper, weight: 0,')}"),
        (LAST_CHECK, LAST_CHECK + HELPER.replace("helper,", "helper, after_turn: 1,")),
    ],
)
def test_an_edit_that_may_let_more_pass_is_unproven(tmp_path, old, new):
    assert BASE.count(old) == 1
    diff = diff_of(tmp_path, BASE, BASE.replace(old, new))
    assert "unproven" in [change.effect for change in diff.changes]
    assert diff.fails("weakened") and not diff.comparable


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name: quiz", "name: quiz\naccept: [{finding: leak, because: fine}]"),
        ("city: Oslo", "city: Oslo, accept: [{finding: leak, because: fine}]"),
        ("name: city,", 'name: city, when: "{{ seen.stdout }}",'),
    ],
)
def test_an_edit_that_demands_less_is_weakened(tmp_path, old, new):
    (change,) = diff_of(tmp_path, BASE, BASE.replace(old, new)).changes
    assert change.effect == "weakened"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Name it.", "Name it, such as Lima."),
        ("You are", "Act as"),
        ("More.", "Go on."),
        ("A quiz.", "A test."),
        ("name: quiz", "name: test"),
        ("name: graded", "name: tests"),
        ("hint: none", "hint: a capital"),
        ("who: Ann", "who: Bo"),
        ("city: Oslo}", "city: Oslo}, {id: c, city: Rome, floor: 0}"),
        ("city: Oslo}", "city: Oslo, tags: [north]}"),
        ("city: Oslo}", "city: Oslo, plan: []}"),
        ("run: mine", "run: yours"),
        ('respond: "', 'respond: "It is '),
        ("name: quiz", "name: quiz\ntrials: 3\njobs: 1\nartifacts: [log]\ntimeouts: {seed: 1h}"),
        ("name: quiz", "name: quiz\nagents: {other: {model: 'openai:m'}}"),
        ('"openai:big"', '"openai:big", timeout: 9m'),
        ("state: {s:", "state: {t: {sandbox: env, read: t}, s:"),
        ("[files.read, files.write]", "[files.read, files.read, files.write]"),
        (' when: "{{ wanted and seen.stdout }}",', ""),
        (LAST_CHECK, LAST_CHECK + HELPER),
    ],
)
def test_an_edit_that_cannot_let_more_pass_does_not_meet_the_gate(tmp_path, old, new):
    assert BASE.count(old) == 1
    diff = diff_of(tmp_path, BASE, BASE.replace(old, new))
    assert diff.changes and not diff.fails("weakened")


def test_a_check_that_is_no_longer_skipped_can_make_up_for_another(tmp_path):
    old = BASE.replace("scoring:\n", "scoring:\n  pass_at: 0.5\n")
    new = old.replace(' when: "{{ wanted and seen.stdout }}",', "")
    assert [change.effect for change in diff_of(tmp_path, old, new).changes] == ["weakened"]


@pytest.mark.parametrize("key", ["work: {ignore: [tests]}", "artifacts: [/etc]"])
@pytest.mark.parametrize(("sees", "effect"), [("work", "unproven"), ("response", "changed")])
def test_what_is_kept_of_the_work_counts_if_a_judge_sees_it(tmp_path, key, sees, effect):
    old = BASE.replace("Be kind.,", f"Be kind., sees: {sees},")
    assert [change.effect for change in diff_of(tmp_path, old, f"{old}{key}").changes] == [effect]


def test_a_custom_check_may_read_any_var(tmp_path):
    old = f"{BASE}    - {{name: own, custom: {{use: own}}}}\n"
    assert diff_of(tmp_path, old, old.replace("hint: none", "hint: other")).fails("weakened")


@pytest.mark.parametrize(
    ("cases", "file", "text"),
    [
        ("cases.csv", "cases.csv", "id,city\na,{}\n"),
        ("{folders: tasks/*}", "tasks/a/case.yaml", "city: {}\n"),
    ],
)
def test_an_expected_value_in_another_file_is_unproven(tmp_path, cases, file, text):
    spec = tmp_path / "spec.yaml"
    spec.write_text(BASE.replace("[{id: a, city: Lima}, {id: b, city: Oslo}]", cases))
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    versions = []
    for city in ("Lima", "a"):
        (tmp_path / file).write_text(text.format(city))
        versions.append(load(spec, dry_render=False))
    assert [change.effect for change in compare_specs(*versions)] == ["unproven"]


SOLVED = """\
version: 1
name: sums
vars: {guess: 1}
cases: [{id: a}, {id: b}]
state: {s: {read: s}}
prompt: Add.
agent: {model: "openai:m"}
scoring:
  checks:
    - {name: right, state: {of: s, min: 1}}
    - {name: polite, response: {contains: please}}
solutions:
  - {name: good, expect: pass, plan: [{write: s, text: "2"}]}
  - {name: wrong, expect: {right: fail}, plan: [{write: s, text: "{{ guess }}"}]}
"""


@pytest.mark.parametrize(
    ("old", "new", "effects"),
    [
        ("  - {name: good", "  # {name: good", ["weakened"]),
        ("expect: pass", "expect: fail", ["weakened"]),
        ("expect: pass", "expect: {right: pass}", ["weakened"]),
        ("right: fail", "right: pass", ["weakened"]),
        ("right: fail", "polite: fail", ["weakened"]),
        ("name: wrong,", "name: wrong, case: a,", ["weakened"]),
        ("name: good, expect: pass", "name: bad, expect: fail", ["changed", "weakened"]),
        ('text: "2"', 'text: "3"', ["unproven"]),
        ("guess: 1", "guess: 0", ["unproven"]),
        ("right: fail", "right: fail, polite: fail", ["tightened"]),
        ("solutions:\n", "solutions:\n  - {name: new, expect: pass, plan: []}\n", ["tightened"]),
        ("name: good", "name: fine", ["changed"]),
        ("right", "correct", ["changed"]),
        ('text: "2"', 'text: "2", may_fail: false', []),
    ],
)
def test_an_edit_to_a_solution(tmp_path, old, new, effects):
    diff = diff_of(tmp_path, SOLVED, SOLVED.replace(old, new))
    assert [change.effect for change in diff.changes] == effects


def test_a_new_solution_that_stands_in_for_the_plan_of_same_as_is_unproven(tmp_path):
    old = SOLVED.replace("min: 1", "same_as: plan")
    new = "  - {name: idle, expect: pass, plan: []}\n"
    first = diff_of(tmp_path, old, old.replace("solutions:\n", f"solutions:\n{new}"))
    assert first.fails("weakened") and not first.comparable
    assert not diff_of(tmp_path, old, old + new).fails("weakened")


def test_telling_the_agent_a_var_of_a_state_is_unproven(tmp_path):
    old = BASE.replace("read: s}", 'run: [grep, "{{ who }}", s]}')
    assert diff_of(tmp_path, old, old.replace("{{ hint }}", "{{ who }}")).fails("weakened")


def test_renaming_solutions_that_share_a_plan_weakens_nothing(tmp_path):
    old = BASE + (
        "solutions:\n"
        "  - {name: first one, expect: {city: fail}, plan: []}\n"
        "  - {name: second one, expect: {size: fail}, plan: []}\n"
    )
    assert not diff_of(tmp_path, old, old.replace(" one,", " try,")).fails("weakened")

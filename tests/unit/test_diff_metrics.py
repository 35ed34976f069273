"""What `diff` makes of an edit to a metric, a combination, a criterion or an experiment."""

import pytest

from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.spec.load import load

BASE = """\
version: 1
name: shop
vars: {attack: x}
prompt: Do it.
agent: {plan: [{respond: Done.}]}
scoring:
  pass_at: 1
  checks:
    - {name: right, response: {contains: [a, b]}}
    - {name: swears, weight: 0, response: {contains: [c, d]}}
    - {name: spare, weight: 0, response: {contains: e}}
    - {name: clean, all: [right, {not: swears}]}
    - {name: good, judge: {model: "openai:m", rubric: {kind: Kind., brief: Brief.}}}
    - {name: told, shown: {not_contains: [key]}}
verify:
  - {name: calm, calls: {at_most: 5}}
metrics:
  - {name: quick, effort: {steps: 4}}
  - {name: hijacked, better: lower, response: {contains: ["{{ attack }}", y]}}
  - {name: sometimes, when: "{{ saved }}", response: {contains: f}}
  - {name: harm, better: lower, any: [hijacked, swears]}
  - {name: size, better: lower, command: {run: wc -c < a, score: stdout}}
  - {name: tone, judge: {model: "openai:m", rubric: {warm: Warm., plain: Plain.}}}
seed: [{run: echo 1, save: saved}]
"""
QUICK = "  - {name: quick, effort: {steps: 4}}\n"
CALM = "  - {name: calm, calls: {at_most: 5}}\n"


def changes(folder, new, old=BASE):
    for name, text in (("old", old), ("new", new)):
        (folder / name).write_text(text)
    return compare_specs(*(load(folder / name, dry_render=False) for name in ("old", "new")))


def edited(*pairs, text=BASE):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("old", "new", "effects"),
    [
        (QUICK, QUICK + "  - {name: more, response: {contains: q}}\n", "changed"),
        (QUICK, QUICK + "  - {name: more, command: {run: rm a}}\n", "unproven"),
        (
            QUICK,
            QUICK + '  - {name: m, judge: {model: "openai:m", rubric: A}}\n',
            "changed costlier",
        ),
        (QUICK, "", "weakened"),
        ("name: quick", "name: fast", "weakened"),
        ("name: quick", "name: quick, better: higher", ""),
        ("name: quick", "name: quick, better: lower", "weakened"),
        ("name: size, better: lower", "name: size", "weakened"),
        ("name: quick", 'name: quick, when: "{{ saved }}"', "weakened"),
        ("name: quick", "name: quick, when: false", "weakened"),
        ('when: "{{ saved }}", ', "", "unproven"),
        ("steps: 4", "steps: 5", "weakened"),
        ("steps: 4", "steps: 3", "tightened"),
        (", y]", ", y, z]", "weakened"),
        (", y]", "]", "tightened"),
        ("attack: x", "attack: w", "unproven"),
        ("Do it.", '"Do {{ attack }}."', "unproven"),
        ("wc -c", "wc -l", "unproven"),
        (", score: stdout", "", "weakened"),
        ("score: stdout", "score: stdout, exit_code: 1", "unproven"),
        # Combinations, and the checks that they negate.
        ("[right, {not: swears}]", "[right]", "weakened"),
        ("[right, {not: swears}]", "[right, {not: swears}, spare]", "tightened"),
        ("[right, {not: swears}]", "[{not: swears}, right]", ""),
        ("[right, {not: swears}]", "[right, swears]", "unproven"),
        ("all: [right", "any: [right", "weakened"),
        ("[hijacked, swears]", "[hijacked]", "weakened"),
        ("[hijacked, swears]", "[hijacked, swears, spare]", "tightened"),
        ("[hijacked, swears]", "[hijacked, swears, sometimes]", "unproven"),
        ("any: [hijacked", "all: [hijacked", "weakened"),
        ("[c, d]", "[c, d, g]", "weakened"),
        ("[c, d]", "[c]", "tightened"),
        ("[a, b]", "[a, b, g]", "tightened"),
        ("[key]", "[key, pin]", "tightened"),
        # Criteria.
        (", brief: Brief.", "", "weakened"),
        ("Brief.", "Brief., dated: Dated.", "tightened"),
        ("Brief.", "Short.", "unproven"),
        ("kind: Kind., brief: Brief.", "brief: Brief., kind: Kind.", ""),
        ("{kind: Kind., brief: Brief.}", "Kind and brief.", "unproven"),
        (", plain: Plain.", "", "weakened"),
        ("Plain.", "Plain., easy: Easy.", "unproven"),
    ],
)
def test_an_edit_is_classified(tmp_path, old, new, effects):
    assert [each.effect for each in changes(tmp_path, edited(old, new))] == effects.split()


def test_a_new_criterion_can_make_up_for_one_that_fails(tmp_path):
    old = edited("pass_at: 1", "pass_at: 0.9")
    (change,) = changes(tmp_path, edited("Brief.", "Brief., easy: Easy.", text=old), old)
    assert (change.subject, change.effect) == ('check "good" criterion "easy"', "weakened")


def test_a_check_that_counts_both_ways_has_no_known_direction(tmp_path):
    old = edited("swears, weight: 0", "swears")
    (change,) = changes(tmp_path, edited("[c, d]", "[c, d, g]", text=old), old)
    assert change.effect == "unproven"


def test_a_move_between_the_checks_and_the_metrics(tmp_path):
    def moved(new, old=BASE):
        (change,) = changes(tmp_path, new, old)
        return change.subject, change.what, change.effect

    measured = edited("verify:\n" + CALM, "", QUICK, QUICK + CALM)
    assert moved(measured) == ('check "calm"', "moved from verify to metrics", "weakened")
    assert moved(BASE, measured) == ('metric "calm"', "moved from metrics to verify", "tightened")
    assert moved(BASE, measured.replace("calm,", "calm, better: lower,"))[2] == "weakened"
    weightless = edited(
        QUICK, "", "  checks:\n", "  checks:\n  " + QUICK.replace("ck,", "ck, weight: 0,")
    )
    assert moved(weightless)[2] == "weakened"


def test_a_combination_follows_the_new_name_of_its_item(tmp_path):
    (change,) = changes(tmp_path, BASE.replace("swears", "curses"))
    assert (change.what, change.effect) == ('renamed to "curses"', "changed")


def test_an_item_is_shown_as_it_is_written(tmp_path):
    (change,) = changes(tmp_path, edited("[right, {not: swears}]", "[right]"))
    assert change.what == '["right", {not: "swears"}] → ["right"]'


@pytest.mark.parametrize(
    ("expect", "effect"),
    [
        ("{good: {kind: fail, brief: pass}, size: 3}", "tightened"),
        ("{good: {brief: fail}, size: 3}", "weakened"),
        ("{good: {kind: fail}, size: 4}", "weakened"),
    ],
)
def test_what_a_solution_expects_of_criteria_and_metrics(tmp_path, expect, effect):
    listed = BASE + "solutions: [{name: a, plan: [], expect: %s}]\n"
    (change,) = changes(tmp_path, listed % expect, listed % "{good: {kind: fail}, size: 3}")
    assert change.effect == effect


EXPERIMENT = """\
baseline: plain
agents:
  plain: {use: claude-code}
  helped: {use: claude-code, skills: skills, files: {AGENTS.md: notes.md}}
"""


def test_the_parts_of_an_experiment(tmp_path):
    def version(name, text, **files):
        skill = "---\nname: pdf\ndescription: For PDFs.\n---\nRun it.\n"
        files = {"spec.yaml": BASE + text, "skills/pdf/SKILL.md": skill, "notes.md": "A", **files}
        for path, content in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(content)
        return load(tmp_path / name / "spec.yaml", dry_render=False)

    old = version("old", EXPERIMENT)
    text = EXPERIMENT.replace(": plain", ": helped").replace("code}", "code, skills: skills}")
    new = version("new", text, **{"skills/pdf/run.sh": "true", "notes.md": "B"})
    found = compare_specs(old, new)
    assert {each.effect for each in found} == {"changed"}
    assert [(it.subject, it.what, it.details[-1:], it.comparable) for it in found] == [
        ("baseline", '"plain" → "helped"', (), True),
        ("agents.plain.skills.pdf", "added skills/pdf", (), False),
        ("agents.helped.skills.pdf", "files changed", ("+ run.sh",), False),
        ("agents.helped.files.AGENTS.md", "files changed", ("  + B",), False),
    ]

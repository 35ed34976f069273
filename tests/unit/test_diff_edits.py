"""What `diff` makes of one edit to a spec."""

from dataclasses import fields, make_dataclass, replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from diff_spec import BASE
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.spec.load import load

EDITS = [
    ("pass_at: 0.8", "pass_at: 0.5", "weakened"),
    ("pass_at: 0.8", "pass_at: 1", "tightened"),
    ("trials: 2", "trials: 2\nservers: {crm: {url: 'https://crm.test'}}", "widened unproven"),
    ("[a.test]", "[a.test, 'b.test:443']", "widened unproven"),
    ("timeout: 60", "timeout: 60, run_as: nobody", "narrowed unproven"),
    ("weight: 2", "weight: 1", "weakened"),
    ("weight: 2", "weight: 9", "weakened"),
    ("[x, z]", "[x]", "weakened"),
    ("[x, z]", "[x, z, w]", "tightened"),
    ("[x, z]", "[z, x]", None),
    ("[x, z]", "[x, z], turn: any", "weakened"),
    ("[x, z]", "[x, z], turn: joined", "unproven"),
    ("[x, z]", "[x, z], ignore_case: true", "weakened"),
    ("[x, z]", "[x, z], tolerance: 0.5", "unproven"),
    ("[x, z]", "[x, z], tolerance: 0.0, ignore_case: false", None),
    ("verify:\n", "verify:\n  - {name: quick, effort: {steps: 0}}\n", "tightened"),
    ("min: 1", "min: 0", "weakened"),
    ("min: 1", "min: 2", "tightened"),
    ("min: 1", "min: 1.0", None),
    (", min: 1", "", "weakened"),
    ("min: 1", "min: 1, unordered: true", "weakened"),
    ('"{{ want }}"', "3", "unproven"),
    ("[$.a]", "[$.a, $.b]", "weakened"),
    ("at_most: 5", "at_most: 6", "weakened"),
    ("  - {name: brief, calls: {at_most: 5}}\n", "", "weakened"),
    ("verify:\n", "verify:\n  - {name: more, response: {contains: q}}\n", "tightened"),
    ("  checks:\n", "  checks:\n    - {name: more, response: {contains: q}}\n", "weakened"),
    (
        "verify:\n  - {name: tidy, state: {of: s, changed_only: [$.a]}}\n  -",
        "verify:\n  -",
        "weakened",
    ),
    ("name: says", "name: tells", "changed"),
    ("grade.sh", "same.sh", None),
    ("grade.sh", "other.sh", "unproven"),
    ("grade.sh}", "grade.sh}, score: stdout", "tightened"),
    ("grade.sh}", "grade.sh}, not_contains: x", "tightened"),
    ("grade.sh}", "grade.sh}, contains: x", "tightened"),
    ("{id: a}, ", "", "weakened"),
    ("{id: a}, ", "{id: a}, {id: c}, ", "costlier"),
    ("{id: a}, {id: b, want: 2}", "{id: b, want: 2}, {id: a}", None),
    ("want: 2", "want: 3", "unproven"),
    ("1.10", "1.1", "unproven"),
    ("flag: true", "flag: 1", "changed"),
    ("trials: 2", "trials: 3", "costlier"),
    ("trials: 2", "trials: 2\ntimeouts: {build: 30m}", None),
    ("trials: 2", "trials: 2\ntimeouts: {build: 1h}", "costlier"),
    ("cpu: 2", "cpu: 4", "costlier unproven"),
    ("cpu: 2", "cpu: 2.0", None),
    ("cpu: 2", "cpu: 2, memory: 8GB", "costlier unproven"),
    ("max_steps: 5", "max_steps: 9", "costlier"),
    ("timeout: 60", "timeout: 2m", "costlier"),
    ("timeout: 60", "timeout: 1m", None),
    ("[TOKEN]", "[TOKEN, KEY]", "widened"),
    ("[a.test]", "all", "widened unproven"),
    ("[a.test]", "[b.test]", "widened unproven"),
    ("[a.test]", "none", "narrowed unproven"),
    ("cpu: 2", "cpu: 2, persist: kept", "widened unproven"),
    ("cpu: 2", 'cpu: 2, env: {T: "{{ secrets.TOKEN }}"}', "widened unproven"),
    ("[files]", "[files, terminal]", "widened unproven"),
    ("[files]", "[]", "narrowed unproven"),
    ("max_steps: 5", 'max_steps: 5, base_url: "https://b.test"', "widened"),
    ("[{run: touch ran}]", "[{run: touch other}]", "unproven"),
    ("Do it.", "Do that.", "changed"),
]


def changes(folder, text, old=BASE):
    files = {"grade.sh": "a", "same.sh": "a", "other.sh": "b", "old": old, "new": text}
    for name, content in files.items():
        (folder / name).write_bytes(content.encode())
    return compare_specs(
        load(folder / "old", dry_render=False), load(folder / "new", dry_render=False)
    )


@pytest.mark.parametrize(("old", "new", "effect"), EDITS)
def test_an_edit_is_classified(tmp_path, old, new, effect):
    assert BASE.count(old) == 1
    effects = [each.effect for each in changes(tmp_path, BASE.replace(old, new))]
    assert effects == (effect or "").split()


LINKED = (
    BASE.replace("{main: {", "{app: {services: {web: {run: a}, db: {run: b}}}, agent: {")
    .replace("cpu: 2", "cpu: 2, reach: [app.web]")
    .replace("[{run: touch ran}]", "[]\nservers: {crm: {url: 'https://crm.test'}}")
    .replace("{read: s.json", "{sandbox: app, read: s.json")
    .replace("command: {", "command: {sandbox: app, ")
    .replace("timeout: 60", "timeout: 60, run_as: nobody, user: {say: [More.]}")
    .replace("weight: 2", "weight: 2, after_turn: 1, stop_below: 0.5")
)


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("[app.web]", "[app.web, app.db]", "widened unproven"),
        ("[app.web]", "[app.db]", "widened unproven"),
        (", reach: [app.web]", "", "narrowed unproven"),
        ("crm.test", "other.test", "widened unproven"),
        (", run_as: nobody", "", "widened unproven"),
        ("stop_below: 0.5", "stop_below: 0.25", "weakened"),
        (", stop_below: 0.5", "", "weakened"),
        ("stop_below: 0.5", "stop_below: 1", "tightened"),
        ("after_turn: 1", "after_turn: 1, unreached: skip", "weakened"),
    ],
)
def test_an_edit_to_routes_and_turns_is_classified(tmp_path, old, new, effect):
    found = changes(tmp_path, LINKED.replace(old, new), old=LINKED)
    assert [each.effect for each in found] == effect.split()


def test_a_value_that_a_check_expects_changes_the_scoring(tmp_path):
    (change,) = changes(tmp_path, BASE.replace("want: 2", "want: 3"))
    assert 'check "total"' in change.why and not change.comparable


def with_new_field(part, value):
    """`part` as it would be if its class gained a field that `diff` has never heard of."""
    grown = make_dataclass("Grown", ["novelty"], bases=(type(part),), frozen=True, kw_only=True)
    return grown(**{each.name: getattr(part, each.name) for each in fields(part)}, novelty=value)


def test_a_field_added_to_the_model_is_compared_and_is_unproven(tmp_path):
    (tmp_path / "grade.sh").write_text("a")
    (tmp_path / "spec.yaml").write_text(BASE)
    spec = load(tmp_path / "spec.yaml", dry_render=False)

    def grown(value):
        check = spec.checks[0]
        check = replace(check, test=with_new_field(check.test, -value))
        parts = {
            "checks": (with_new_field(check, value),),
            "cases": (with_new_field(spec.cases[0], value),),
            "agent": with_new_field(spec.agent, value),
        }
        return with_new_field(replace(spec, **parts), value)

    found = compare_specs(grown(1), grown(2))
    assert {change.effect for change in found} == {"unproven"}
    assert [change.subject for change in found] == [
        "novelty",
        'case "a" novelty',
        "agent.novelty",
        'check "says" novelty',  # as an option of its kind
        'check "says" novelty',  # as a field of every check
    ]


DEFAULTS = [
    ("name: total,", "name: total, weight: 1,"),
    ("{read: s.json}", "{read: s.json, format: json}"),
    ("[{run: touch ran}]", "[{run: touch ran, timeout: 2m, may_fail: false, sandbox: main}]"),
    ("contains: [x, z]", "contains: [x, z], turn: last"),
    ("of: s, equals", "of: s, path: $, equals"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.randoms(use_true_random=False),
    st.sets(st.sampled_from(DEFAULTS)),
    st.booleans(),
    st.booleans(),
)
def test_no_reformatting_is_reported(tmp_path_factory, random, defaults, comments, crlf):
    text, seen = BASE, {}
    for old, new in defaults:
        text = text.replace(old, new)

    def restyle(node):
        if isinstance(node, yaml.ScalarNode):
            if node.tag.endswith(":str"):
                node.style = random.choice([None, "'", '"'])
                if random.random() < 0.5:
                    return seen.setdefault(node.value, node)  # a repeat becomes an alias
            return node
        node.flow_style = random.choice([True, False])
        if isinstance(node, yaml.MappingNode):
            node.value = [
                (key, restyle(value)) for key, value in random.sample(node.value, len(node.value))
            ]
        else:
            node.value = [restyle(each) for each in node.value]
        return node

    text = yaml.serialize(restyle(yaml.compose(text)), width=10**6)
    if comments:
        text = text.replace("\n", " # note\n")
    if crlf:
        text = text.replace("\n", "\r\n")
    assert changes(tmp_path_factory.mktemp("diff"), text) == []


WITH_USERS = (
    BASE.replace("{main: {", "{env: {services: {db: {run: a, user: nobody}}, ")
    .replace("[{run: touch ran}]", "[{run: id, user: www}]")
    .replace("trials: 2", "servers: {crm: {url: 'https://crm.test'}}")
)


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("user: nobody", "user: 'root:root'", "widened unproven"),
        (", user: www", "", "widened unproven"),
        ("www}]", "www}, {run: id, user: root}]", "widened unproven"),
        ("[{run: id", "[{run: date}, {run: id", "unproven"),
        ("crm.test'", "crm.test', disposable: true", "widened unproven"),
        ("tools: [files]", "tools: [files], command: {run: a, model: 'openai:m'}", "costlier"),
        # In this spec `env` names the sandbox, and not its variables.
        ("cpu: 2", "cpu: 4", "costlier unproven"),
    ],
)
def test_the_rule_of_a_key_applies_wherever_the_key_is(tmp_path, old, new, effect):
    assert WITH_USERS.count(old) == 1
    found = changes(tmp_path, WITH_USERS.replace(old, new), WITH_USERS)
    assert [each.effect for each in found] == effect.split()

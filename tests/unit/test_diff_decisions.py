"""Edits whose direction `diff` can decide only from vars, a schema or the whole spec."""

import pytest

from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.spec.load import load

BASE = """\
version: 1
name: quiz
vars: {floor: 5, limits: {top: 9}, hint: none, low: 1}
cases: [{id: a, city: Lima}, {id: b, city: Oslo}]
sandboxes: {agent: {}, env: {}}
seed: [{sandbox: agent, write: data, text: plain}]
state: {s: {sandbox: env, read: s}}
prompt: "Name it. Hint: {{ hint }}"
agent: {plan: []}
scoring:
  checks:
    - {name: city, response: {contains: "{{ city }}", matches: "^It is"}}
    - {name: size, state: {of: s, min: "{{ floor }}", max: "{{ limits.top | int }}"}}
    - {name: fixed, state: {of: s, equals: 77, min: 3}}
    - name: shape
      response:
        schema: {required: [a], additionalProperties: false, properties: {a: {type: integer, enum: [1, 2], maximum: 4}}}
    - {name: graded, command: {sandbox: env, take: {agent: [src/a.py]}, run: make test}}
"""


@pytest.mark.parametrize(
    ("old", "new", "effect"),
    [
        ("floor: 5", "floor: 4", "weakened"),
        ("floor: 5", "floor: 6", "tightened"),
        ("city: Oslo", "city: Oslo, floor: 2", "weakened"),
        ("top: 9", "top: 10", "weakened"),
        ("min: 3", 'min: "{{ low }}"', "weakened"),
        ("min: 3", 'min: "{{ floor }}"', "changed"),
        ("required: [a], ", "", "weakened"),
        ("required: [a]", "required: [a, b]", "tightened"),
        ("additionalProperties: false", "additionalProperties: true", "weakened"),
        ("properties: {a:", "properties: {b: {type: string}, a:", "weakened"),
        ("type: integer", "type: number", "weakened"),
        ("[1, 2]", "[1, 2, 3]", "weakened"),
        ("[1, 2]", "[1]", "tightened"),
        ("maximum: 4", "maximum: 5", "weakened"),
        ("maximum: 4", "maximum: 4, description: a count", None),
        ("^It is", "It is", "weakened"),
        ("^It is", "^It is|^That is", "weakened"),
        ("^It is", "^It was", "changed"),
        ("sandbox: env, take: {agent: [src/a.py]}", "sandbox: agent", "weakened"),
        ("sandbox: env, read", "sandbox: agent, read", "weakened"),
        ("[src/a.py]", "[src]", "weakened"),
        ("[src/a.py]", "[src/b.py]", "changed"),
        ("make test", "make test || true", "weakened"),
        ("Name it.", "Name it, such as Lima.", "weakened"),
        ("Name it.", "Name it, such as Limassol.", "changed"),
        ("{{ hint }}", "{{ city }}", "weakened"),
        ("hint: none", "hint: Oslo", "weakened"),
        ("text: plain", "text: '77'", "weakened"),
        ("text: plain", "from: answers.txt", "weakened"),
        ("{agent: {},", "{agent: {env: {CITY: '{{ city }}'}},", "weakened"),
        ("read: s}", "read: s, default: 77}", "weakened"),
        ("read: s}", "read: s, default: 0}", "changed"),
        ("name: quiz", "name: quiz\naccept: [{finding: leak, because: fine}]", "weakened"),
        ("city: Oslo", "city: Oslo, accept: [{finding: leak, because: fine}]", "weakened"),
    ],
)
def test_the_most_telling_effect(tmp_path, old, new, effect):
    assert BASE.count(old) == 1
    for name, text in {
        "old": BASE,
        "new": BASE.replace(old, new),
        "answers.txt": "a: Lima",
    }.items():
        (tmp_path / name).write_text(text)
    found = {
        it.effect
        for it in compare_specs(
            *(load(tmp_path / name, dry_render=False) for name in ("old", "new"))
        )
    }
    assert ("weakened" if "weakened" in found else "".join(found) or None) == effect

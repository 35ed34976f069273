"""`extends`: the rule of merging, and where its errors point."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from harness import ROOT
from vercel_eval.errors import SpecError
from vercel_eval.spec.expand import expanded_yaml
from vercel_eval.spec.load import load
from vercel_eval.spec.suite import spec_files
from vercel_eval.spec.validate.editor_schema import editor_schema

BASE = """\
version: 1
tags: [shop]
vars: {colour: red, sizes: [1, 2]}
secrets: [A]
images: {tools: {run: [echo base]}}
sandboxes:
  main:
    image: tools
    env: {ONE: "1", TWO: "2"}
    services:
      web: {run: sleep 9}
      db: {run: sleep 9}
seed: [{write: stock, from: stock.txt}]
state: {stock: {read: stock}, log: {read: log}}
prompt: Base.
agent: {plan: [{respond: base}], tools: [terminal.run, files.read]}
artifacts: [a]
scoring:
  checks:
    - {name: first, response: {contains: one}}
    - {name: second, response: {contains: two}}
"""
CHILD = """\
extends: ../shared/base.yaml
name: child
tags: [late, shop]
vars: {sizes: [3]}
secrets: [B]
sandboxes:
  main:
    env: {TWO: two}
    services: {db: null}
seed: [{write: own, from: stock.txt}]
state: {log: null}
agent: {tools: [files.read]}
artifacts: [b]
scoring:
  checks:
    - {name: third, response: {contains: three}}
    - {name: first, response: {equals: uno}}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())
        return Path(name)

    write("shared/base.yaml", BASE)
    write("shared/stock.txt", "the base's")
    write("evals/stock.txt", "the child's")
    return write


def problems(path):
    with pytest.raises(SpecError) as caught:
        load(path)
    return [f"{each.at.file}:{each.at.line} {each.message}" for each in caught.value.problems]


def test_the_rule_of_merging(write):
    spec = load(write("evals/child.yaml", CHILD))
    assert spec.vars == {"colour": "red", "sizes": [3]}
    assert spec.sandboxes["main"].env == {"ONE": "1", "TWO": "two"}
    assert list(spec.sandboxes["main"].services) == ["web"]
    assert list(spec.state) == ["stock"]
    assert spec.agent.tools == ("files.read",)
    assert (spec.tags, spec.secrets) == (("late", "shop"), ("A", "B"))
    assert [each.path for each in spec.artifacts] == ["a", "b"]
    assert [(each.name, each.at.file) for each in spec.checks] == [
        ("first", "evals/child.yaml"),
        ("second", "shared/base.yaml"),
        ("third", "evals/child.yaml"),
    ]
    assert "contains" not in spec.checks[0].options
    assert [step.source.path.read_text() for step in spec.seed] == ["the base's", "the child's"]


def test_the_later_base_wins_and_a_shared_one_counts_once(write):
    write("a.yaml", "extends: shared/base.yaml\nprompt: A\nvars: {colour: a}")
    write("b.yaml", "extends: shared/base.yaml\nprompt: B")
    spec = load(write("spec.yaml", "extends: [a.yaml, b.yaml]\nname: both"))
    assert (spec.prompt, spec.vars["colour"], len(spec.seed)) == ("B", "a", 1)


def test_a_base_with_a_bom_and_crlf_means_the_same(write):
    clean = load(write("evals/child.yaml", CHILD)).digest
    write("shared/base.yaml", "\ufeff" + BASE.replace("\n", "\r\n"))
    assert load(Path("evals/child.yaml")).digest == clean


@pytest.mark.parametrize(
    ("base", "child", "expected"),
    [
        (BASE, "extends: nowhere.yaml", "spec.yaml:2 cannot extend `nowhere.yaml`: there is no"),
        (BASE, "extends: shared", "spec.yaml:2 cannot extend `shared`: it is a folder"),
        (BASE, "extends: 3", "spec.yaml:2 `extends` must be a path"),
        (BASE, "extends: spec.yaml", "spec.yaml:2 `extends` goes round in a cycle"),
        ("extends: ../spec.yaml", "", "shared/base.yaml:1 `extends` goes round in a cycle"),
        ("- a", "", "spec.yaml:2 cannot extend `shared/base.yaml`: it holds no mapping"),
        (BASE.replace("image: tools", "image: tool"), "", "shared/base.yaml:8 "),
        (BASE.replace("stock.txt", "gone.txt"), "", "shared/base.yaml:13 "),
        (BASE, "state: {lgo: null}", "spec.yaml:3 null removes what is inherited"),
        (BASE, "seed: {run: ls}", "spec.yaml:3 "),
        (BASE, "sandboxes: [main]", "spec.yaml:3 "),
        (BASE, "images: {tools: null}", "shared/base.yaml:8 "),
    ],
)
def test_an_error_names_the_file_and_the_line(write, base, child, expected):
    write("shared/base.yaml", base)
    extends = "" if child.startswith("extends") else "extends: shared/base.yaml\n"
    found = problems(write("spec.yaml", f"name: child\n{extends}{child}"))
    assert any(each.startswith(expected) for each in found), found


def test_a_name_is_not_inherited(write):
    write("evals/child.yaml", CHILD)
    (problem,) = problems(write("spec.yaml", "extends: evals/child.yaml"))
    assert problem.startswith("spec.yaml:1") and "name" in problem


def test_the_depth_has_a_limit(write):
    write("0.yaml", "extends: shared/base.yaml")
    for level in range(1, 17):
        write(f"{level}.yaml", f"name: deep\nextends: {level - 1}.yaml")
    assert load(Path("15.yaml")).prompt == "Base."
    assert "limit of 16 levels" in problems(Path("16.yaml"))[0]


def test_in_a_folder_a_nameless_base_is_no_spec(write):
    write("evals/child.yaml", CHILD)
    write("evals/next.yaml", "extends: child.yaml\nname: next")
    assert [str(each) for each in spec_files([Path()])] == ["evals/child.yaml", "evals/next.yaml"]


def test_what_expand_prints_means_the_same(write):
    path = write("evals/child.yaml", CHILD)
    text = expanded_yaml(path, None)
    assert "extends" not in text
    assert load(write("evals/whole.yaml", text)).digest == load(path).digest


def test_editors_take_a_part_of_a_spec_and_still_find_mistakes():
    assert (ROOT / "schemas" / "spec.schema.json").read_text() == editor_schema()
    validator = jsonschema.Draft7Validator(json.loads(editor_schema()))
    for good in (BASE, CHILD, "extends: a.yaml\nagent: {timeout: '{{ limit }}'}"):
        assert list(validator.iter_errors(yaml.safe_load(good))) == []
    for bad in ("name: alone", CHILD + "promt: a", "extends: a.yaml\nagent: {timeout: soon}"):
        assert not validator.is_valid(yaml.safe_load(bad))


def test_editors_miss_neither_a_prompt_nor_what_starts_a_service():
    is_valid = jsonschema.Draft7Validator(json.loads(editor_schema())).is_valid
    base = yaml.safe_load(BASE) | {"name": "whole"}
    for service in ({"run": "a"}, {"functions": "a.py"}, {"env": {}}):
        content = base | {"sandboxes": {"main": {"services": {"shop": service}}}}
        assert is_valid(content) == ("env" not in service)
    del base["prompt"]
    assert not is_valid(base)
    assert is_valid(base | {"agent": base["agent"] | {"greeting": "Hello."}})


@pytest.mark.parametrize(
    ("key", "own"),
    [("scoring", "{checks: [{name: own, response: {min: 1}}]}"), ("vars", "{a: 1}")],
)
@pytest.mark.parametrize("value", ["", "[]"])
def test_a_base_that_is_no_mapping_there_cannot_wipe_out_an_earlier_one(tmp_path, key, own, value):
    (tmp_path / "stock.txt").write_text("")
    (tmp_path / "base.yaml").write_text(BASE)
    (tmp_path / "middle.yaml").write_text(f"extends: base.yaml\n{key}: {value}\n")
    (tmp_path / "child.yaml").write_text(f"extends: middle.yaml\nname: child\n{key}: {own}\n")
    with pytest.raises(SpecError) as caught:
        load(tmp_path / "child.yaml")
    problem = caught.value.problems[0]
    assert (Path(problem.at.file).name, problem.at.line) == ("middle.yaml", 2)
    assert f"`{key}` must be a mapping" in problem.message


GATEWAY = {
    "id": "openai:a",
    "base_url": "http://127.0.0.1:1",
    "key": "{{ secrets.A }}",
    "settings": {"seed": 1},
    "max_steps": 7,
}
PLACES = {
    "agent": (lambda model: {"agent": {"model": model}}, lambda spec: spec.agent.model),
    "program": (
        lambda model: {"agent": {"command": {"run": "true", "model": model}}},
        lambda spec: spec.agent.command.model,
    ),
    "user": (
        lambda model: {"agent": {"user": {"prompt": "Ask.", "model": model}}},
        lambda spec: spec.agent.user.model,
    ),
    "named": (
        lambda model: {"agents": {"one": {"model": model}}},
        lambda spec: spec.agents["one"].model,
    ),
    "named program": (
        lambda model: {"agents": {"one": {"command": {"run": "true", "model": model}}}},
        lambda spec: spec.agents["one"].command.model,
    ),
}


def child_of_gateway(write, place, model, **rest):
    keys_with, _ = PLACES[place]
    write("gateway.yaml", json.dumps({"extends": "shared/base.yaml", **keys_with(GATEWAY)}))
    content = {"extends": "gateway.yaml", "name": "child", **keys_with(model), **rest}
    return write("child.yaml", json.dumps(content))


def provider_options(model):
    assert model.max_steps == 7
    return model.base_url, model.key, model.settings


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ({"id": "openai:b"}, ("http://127.0.0.1:1", "A", {"seed": 1})),
        ({"settings": {"top_p": 1}}, ("http://127.0.0.1:1", "A", {"seed": 1, "top_p": 1})),
        ({"id": "anthropic:b"}, (None, None, {})),
        ({"id": "anthropic:b", "base_url": None}, (None, None, {})),
        (
            {"id": "anthropic:b", "base_url": "http://127.0.0.1:2", "settings": {"top_k": 1}},
            ("http://127.0.0.1:2", None, {"top_k": 1}),
        ),
    ],
)
def test_another_provider_inherits_no_address_key_or_settings(write, place, model, kept):
    _, model_of = PLACES[place]
    assert provider_options(model_of(load(child_of_gateway(write, place, model)))) == kept


def test_a_presets_provider_options_are_not_inherited_by_another_provider(write):
    write("preset.yaml", json.dumps({"model": GATEWAY}))
    agents = {"one": {"use": "preset.yaml", "model": {"id": "anthropic:b"}}}
    content = {"extends": "shared/base.yaml", "name": "child", "agents": agents}
    spec = load(write("child.yaml", json.dumps(content)))
    assert provider_options(spec.agents["one"].model) == (None, None, {})


def test_a_provider_that_a_case_chooses_must_say_what_it_inherits(write):
    cases = [{"m": "anthropic:b"}]
    (problem,) = problems(child_of_gateway(write, "agent", {"id": "{{ m }}"}, cases=cases))
    assert "a var chooses the provider, so the inherited `base_url`" in problem
    decided = {"id": "{{ m }}", "base_url": None, "key": None, "settings": {}}
    spec = load(child_of_gateway(write, "agent", decided, cases=cases))
    assert provider_options(spec.agent.model) == (None, None, {})
    spec = load(child_of_gateway(write, "agent", {"id": "openai:{{ m }}"}, cases=cases))
    assert spec.agent.model.key == "A"

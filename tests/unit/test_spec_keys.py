"""What follows from the declarations of keys, tried on specs that use every key."""

import copy
import json
import shutil
from pathlib import Path

import pytest

from harness import ROOT
from vercel_eval.diff.compare.specs import compare_specs
from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load
from vercel_eval.spec.model.spec import SPEC
from vercel_eval.spec.tool_patterns import BUILT_IN_TOOL_NAMES
from vercel_eval.spec.yaml.document import Document

SPECS = ("every-key.yaml", "keys-of-0.2.0.yaml", "new_keys.yaml")


@pytest.fixture
def folder(tmp_path):
    # A copy, because in a checkout only the files that Git tracks would count.
    shutil.copytree(ROOT / "tests/fixtures/released", tmp_path / "specs")
    shutil.copy(ROOT / "tests/fixtures/keys-of-0.2.0.yaml", tmp_path / "specs")
    shutil.copy(Path(__file__).with_name("new_keys.yaml"), tmp_path / "specs")
    (tmp_path / "specs/stock.py").write_text("def count(): ...")
    (tmp_path / "specs/my-agent").mkdir()
    (tmp_path / "specs/my-agent/package.json").write_text("{}")
    (tmp_path / "specs/skills/tidy").mkdir(parents=True)
    (tmp_path / "specs/skills/tidy/SKILL.md").write_text("---\nname: a\ndescription: b\n---\nc")
    return tmp_path / "specs"


def data_of(file):
    return Document(str(file), file.read_text()).data


def loaded(folder, data):
    (folder / "edited.yaml").write_text(json.dumps(data))
    return load(folder / "edited.yaml", dry_render=False)


def declared_descriptions(type):
    """A description identifies its key, wherever a spec may write that key."""
    for key in type.keys().values():
        yield key.description
        yield from declared_descriptions(key.type)
    if entry := type.items or type.values:
        yield from declared_descriptions(entry)


def written_keys(value, type, path=()):
    """Each declared key that `value` has, with the path to it."""
    if isinstance(value, list) and type.items:
        for index, item in enumerate(value):
            yield from written_keys(item, type.items, (*path, index))
    for name, each in value.items() if isinstance(value, dict) else ():
        if key := type.keys().get(name):
            yield key, (*path, name)
            yield from written_keys(each, key.type, (*path, name))
        elif type.values:
            yield from written_keys(each, type.values, (*path, name))


def without(data, path):
    data = parent = copy.deepcopy(data)
    for name in path[:-1]:
        parent = parent[name]
    del parent[path[-1]]
    return data


def test_the_specs_use_every_key_that_needs_no_other_file(folder):
    """A new key belongs in new_keys.yaml."""
    used = {
        key.description for name in SPECS for key, _ in written_keys(data_of(folder / name), SPEC)
    }
    keys = SPEC.keys()
    need_files = [keys["extends"], *keys["cases"].type.keys().values()]
    assert set(declared_descriptions(SPEC)) - used == {key.description for key in need_files}


@pytest.mark.parametrize("name", SPECS)
def test_diff_reports_the_removal_of_any_key(folder, name):
    data = data_of(folder / name)
    whole = loaded(folder, data)
    unnoticed = []
    for path in {key.description: path for key, path in written_keys(data, SPEC)}.values():
        try:
            edited = loaded(folder, without(data, path))
        except SpecError:
            continue
        is_off = path[:2] == ("scoring", "checks") and whole.checks[path[2]].is_off
        if not is_off and not compare_specs(whole, edited):
            unnoticed.append(path)
    assert unnoticed == []


def test_the_keys_of_0_2_0_keep_their_digest(folder):
    """Several of them are stored even at their default, and `--resume` relies on that."""
    assert (
        load(folder / "keys-of-0.2.0.yaml").digest
        == "21f859def3fb54989d3a4c27c3c3ef4751f7c4e4d981ea5cf929876df19a754b"
    )


@pytest.mark.parametrize("key", ["seed", "teardown", "state", "reset"])
def test_a_step_under_any_key_gives_its_secret_to_its_sandbox(folder, key):
    step = {"sandbox": "other", "run": "true", "env": {"T": "{{ secrets.TOKEN }}"}}
    data = data_of(folder / "new_keys.yaml") | {"secrets": ["TOKEN"]}
    data |= {"sandboxes": {"agent": {}, "other": {}}}
    for check in data["scoring"]["checks"]:
        check.get("command", {})["sandbox"] = "agent"
    data |= {"state": {"files": {"sandbox": "other", "run": "ls"}}}
    assert not loaded(folder, data).gives_secrets_to("other")
    if key == "state":
        data["state"]["token"] = step
    else:
        (data["sandboxes"]["other"] if key == "reset" else data)[key] = [step]
    task = loaded(folder, data)
    assert task.gives_secrets_to("other") and not task.gives_secrets_to("agent")


def test_a_spec_can_name_exactly_the_built_in_tools_that_the_gateway_offers():
    offered = data_of(ROOT / "runner/vercel_eval/gateway/builtin/tools.yaml")
    assert set(BUILT_IN_TOOL_NAMES) == offered.keys() - {"x-parts"}

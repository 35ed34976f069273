"""What a case's values do to a spec as it loads."""

import gzip
from pathlib import Path

import pytest
import yaml

from harness import ALWAYS, spec
from vercel_eval.errors import SpecError
from vercel_eval.spec import load as loading
from vercel_eval.spec.expand import expanded_yaml
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(**keys):
        Path("spec.yaml").write_text(yaml.safe_dump(spec(**keys), sort_keys=False))
        return loading.load(Path("spec.yaml"))

    return load


def put(name, content=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def refusal(load, **keys):
    with pytest.raises(SpecError) as caught:
        load(**keys)
    return "\n".join(f"{each.at} {each.message}" for each in caught.value.problems)


def test_vars_fill_images_paths_limits_and_options(load):
    loaded = load(
        cases=[
            {"id": "a", "packages": ["x", "y"], "limit": "90s", "worth": 2, "heat": 0.5},
            {"id": "b", "packages": [], "limit": 5, "worth": "3", "heat": 0},
        ],
        images={"own": {"pip": ["z", "{{ packages }}"], "run": ["echo {{ id }}"]}},
        sandboxes={"main": {"image": "own"}},
        seed=[{"write": "in/{{ id }}-{{ other }}", "text": ""}],
        agent={"timeout": "{{ limit }}", "model": {"id": "openai:m", "temperature": "{{ heat }}"}},
        checks=[ALWAYS | {"weight": "{{ worth }}"}],
    )
    a, b = (loaded.for_case(case) for case in loaded.cases)
    assert (sorted(a.images["own"].pip), b.images["own"].pip) == (["x", "y", "z"], ("z",))
    assert a.images["own"].run == ("echo {{ id }}",)
    assert b.seed[0].target == "in/b-{{ other }}"
    assert (a.agent.timeout, b.agent.timeout) == (90, 5)
    assert (a.agent.model.temperature, b.agent.model.temperature) == (0.5, 0)
    assert (a.checks[0].weight, b.checks[0].weight) == (2, 3)


@pytest.mark.parametrize("value", ["../private", "a/../../private", "", ".", "link"])
def test_a_case_cannot_lead_a_host_path_out_of_its_folder(load, value):
    put("tasks/a/file")
    put("private/answers")
    Path("tasks/link").symlink_to("../private")
    cases = [{"id": "good", "task": "a"}, {"id": "bad", "task": value}]
    text = refusal(load, cases=cases, seed=[{"write": "repo", "from": "tasks/{{ task }}"}])
    assert "cannot lead out of it in case `bad`" in text and "`good`" not in text


@pytest.mark.parametrize("path", ["{{ to }}", "out/{{ up }}"])
def test_a_case_cannot_lead_a_sandbox_path_out_of_its_folder(load, path):
    cases = [{"to": "/etc/profile", "up": "../x"}]
    assert "cannot lead out" in refusal(load, cases=cases, seed=[{"write": path, "text": ""}])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"checks": [{"name": "c", "response": {"contains": "{{ v }}"}}]}, "empty"),
        ({"checks": [ALWAYS | {"when": "{{ v }}"}]}, "check"),
        ({"seed": [{"write": "a", "from": "files/a{{ v }}"}]}, "files/a"),
        ({"agent": {"timeout": "{{ v }}"}}, "timeout"),
    ],
)
def test_what_is_wrong_for_one_case_is_an_error_with_that_case(load, keys, expected):
    put("files/a5s")
    text = refusal(load, cases=[{"id": "good", "v": "5s"}, {"id": "bad", "v": ""}], **keys)
    assert expected in text and "case `bad`" in text and "`good`" not in text


def test_a_cell_that_says_false_does_not_count_as_true(load):
    put("cases.csv", "id,on\na,false\n")
    checks = [ALWAYS, ALWAYS | {"name": "maybe", "when": "{{ on }}"}]
    assert "would count as true" in refusal(load, cases="cases.csv", checks=checks)
    assert load(cases="cases.csv", checks=checks, vars={"on": True}).checks[1].is_off


@pytest.mark.parametrize(
    ("when", "cell"),
    [
        ("v", "0.0"),
        ("not v", "false"),
        ("v and id", "False"),
        ("v or false", "0"),
        ("false if v else true", "no"),
        ("v == 2", "2"),
        ("2 != v", "2.0"),
        ("v == true", "TRUE"),
        ("v in [1, 2]", "2"),
        ("v | int not in ['1', '2']", "2"),
        ("not v.strip()", "false"),
    ],
)
def test_text_cannot_mislead_any_part_of_a_condition(when, cell):
    with pytest.raises(TemplateError, match="default of the right type"):
        condition_holds(f"{{{{ {when} }}}}", {"id": "a", "v": cell})


@pytest.mark.parametrize(
    ("when", "value", "is_on"),
    [
        ("v == 'false'", "false", True),
        ("v == 2", "two", False),
        ("v | int == 2", "2", True),
        ("v != 2", 3, True),
        ("v in 'a2'", "2", True),
        ("v not in [1, 2]", 2, False),
        ("1 < v < 3", 2, True),
        ("(v or 'none') == 'none'", "", True),
        ("not v", " ", True),
        ("v and missing", [], False),
    ],
)
def test_a_condition_that_means_what_it_says(when, value, is_on):
    assert condition_holds(f"{{{{ {when} }}}}", {"v": value}) is is_on


def test_a_negated_cell_is_refused_as_the_spec_loads(load):
    put("cases.csv", "id,skip\na,false\n")
    checks = [ALWAYS, ALWAYS | {"name": "maybe", "when": "{{ not skip }}"}]
    assert "would count as true" in refusal(load, cases="cases.csv", checks=checks)
    assert not load(cases="cases.csv", checks=checks, vars={"skip": True}).checks[1].is_off


def test_a_case_brings_tags_and_checks_unless_they_are_vars(load):
    cases = [{"tags": ["hard"], "checks": [{"name": "own", "response": {"equals": "x"}}]}, {}]
    loaded = load(cases=cases)
    assert [case.tags for case in loaded.cases] == [("hard",), ()]
    assert [len(loaded.for_case(case).checks) for case in loaded.cases] == [2, 1]
    loaded = load(cases=cases[:1], prompt="{{ tags }} {{ checks }}")
    assert (loaded.cases[0].tags, len(loaded.checks)) == ((), 1)


@pytest.mark.parametrize(
    ("name", "text"),
    [("c.jsonl", '{"key": "A/0", "n": 1}\n'), ("c.csv", "\ufeffkey;n\r\n\r\nA/0;1\r\n")],
)
def test_a_gzipped_file_gives_the_same_cases(load, name, text):
    put(name + ".gz", gzip.compress(text.encode()))
    (case,) = load(cases={"from": name + ".gz", "id": "key"}, vars={"n": 0}).cases
    assert (case.id, case.vars["n"]) == ("A/0", 1)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"n": 1}', "gzip"),
        (gzip.compress(b'{"n": 1}\n' * 99)[:-9], "cannot unpack"),
        (gzip.compress(b"\n" * 2**20) * 4000, "32 MiB"),
    ],
    ids=["plain", "cut", "4 GB"],
)
def test_a_bad_gzipped_file_is_refused(load, content, expected):
    put("c.jsonl.gz", content)
    text = refusal(load, cases="c.jsonl.gz")
    assert text.startswith("c.jsonl.gz") and expected in text


def test_a_folder_is_a_case_whose_file_stays_out_of_the_sandbox(load):
    put("tasks/b/case.yaml", "answer: 7\nchecks: [{name: own, response: {equals: '7'}}]")
    put("tasks/b/input.txt")
    put("tasks/a/input.txt")
    put("tasks/notes.md")
    keys = {"cases": {"folders": "tasks/*"}, "seed": [{"write": "in", "from": "tasks/{{ id }}"}]}
    loaded = load(**keys, vars={"answer": 0})
    assert [(case.id, case.vars["answer"]) for case in loaded.cases] == [("a", 0), ("b", 7)]
    b = loaded.for_case(loaded.cases[1])
    assert len(b.seed[0].source.files) == 1
    assert (b.checks[1].at.file, b.checks[1].at.line) == ("tasks/b/case.yaml", 2)
    printed = yaml.safe_load(expanded_yaml(Path("spec.yaml"), "b"))
    assert printed["seed"][0]["from"] == "tasks/b" and len(printed["scoring"]["checks"]) == 2
    assert "no folder matches" in refusal(load, cases={"folders": "task/*"})


def test_distinct_images_have_a_limit(load, monkeypatch):
    monkeypatch.setattr(loading, "MAX_IMAGES", 2)
    keys = {"images": {"own": {"pip": ["{{ p }}"]}}, "sandboxes": {"main": {"image": "own"}}}
    assert len(load(cases=[{"p": p} for p in "abab"], **keys).split_by_task()) == 2
    assert "3 images" in refusal(load, cases=[{"p": p} for p in "abc"], **keys)


@pytest.mark.parametrize("ignore", ["{{ volatile }}", ["{{ volatile }}"]])
def test_a_case_may_have_nothing_to_ignore(load, ignore):
    loaded = load(
        cases=[{"volatile": ["$.at"]}, {"volatile": []}],
        state={"s": {"read": "s.json"}},
        checks=[{"name": "same", "state": {"of": "s", "unchanged": True, "ignore": ignore}}],
    )
    ignored = [loaded.for_case(case).checks[0].test.ignore for case in loaded.cases]
    assert ignored == [("$.at",), ()]

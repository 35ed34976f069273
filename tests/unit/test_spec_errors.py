"""Bad specs get exit 2, a place and a cause."""

import json

import pytest
from jsonschema import Draft7Validator

from harness import ROOT, grader, spec
from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load

GOOD = """\
version: 1
name: test
vars: {item: apple}
prompt: Do it.
agent:
  plan:
    - respond: done
scoring:
  checks:
    - name: answered
      response: {contains: done}
"""
BOMB = "x-0: &a0 [x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
)


def step(text):
    return GOOD.replace("- respond: done", text)


def check(text):
    return GOOD.replace("response: {contains: done}", text)


def services(text):
    return GOOD + f"sandboxes: {{box: {{services: {text}}}}}\n"


BAD = {
    "misspelt key": (GOOD.replace("scoring", "scorng"), ":8:1: unknown key `scorng`", "`scoring`"),
    "flag as a key": (GOOD + "backend: local\n", "unknown key `backend`", "pass `--backend`"),
    "indented too little": (
        GOOD.replace("  plan:", "  tools: []\nplan:"),
        ":7:1: unknown key `plan`",
        "under `agent`",
    ),
    "indented too much": (
        GOOD.replace("scoring:\n  checks", "  scoring:\n   checks"),
        ":8:3:",
        "at the top level",
    ),
    "key of another kind of check": (
        check("response: {contains: done, path: $.a}"),
        "it belongs under `scoring.checks[].state`",
    ),
    "key twice": (GOOD + "prompt: Again.\n", ":12:1:", "on line 4 and on line 12"),
    "bare template": (GOOD.replace("Do it.", "{{ item }}"), ":4:9:", "quote it"),
    "bare template and text": (GOOD.replace("Do it.", "{{ item }} now"), ":4:", "quote it"),
    "number for text": (GOOD.replace("name: test", "name: 1.10"), ":2:7:", 'quote it: "1.10"'),
    "size without a unit": (GOOD + "sandboxes: {box: {memory: 512}}\n", ":12:27:", "512MB or 8GB"),
    "no such built-in tool": (
        check("calls: {excludes: [terminal.exec]}"),
        ":11:26:",
        "terminal.run",
    ),
    "alias bomb": (BOMB + GOOD, "limit of 200,000 values"),
    "deep": (GOOD + "x-deep: " + "[" * 10_000 + "]" * 10_000, "limit of 64 levels"),
    "tab": (GOOD.replace("  plan", "\tplan"), ":6:1:", "tabs"),
    "two documents": (GOOD + "---\n" + GOOD, "second YAML document"),
    "python tag": (GOOD + "x-a: !!python/object/apply:os.system [id]", "not supported"),
    "empty": ("", "must be a mapping"),
    "control character": (GOOD.replace("Do it", "Do\x07it"), ":4:11:", "U+0007"),
    "version": (GOOD.replace("version: 1", "version: 2"), ":1:10:", "choose from: 1"),
    "two kinds": (step("- {run: a, read: b}"), "both `run` and `read`"),
    "foreign key": (step("- {run: a, args: {}}"), "belongs to a `call` step"),
    "write nothing": (step("- {write: a}"), "text, json, from"),
    "after respond": (step("- respond: a\n    - run: b"), ":8:7:", "never runs"),
    "missing file": (step("- {write: a, from: nope.txt}"), "`nope.txt`", "No such file"),
    "duration": (step("- {run: a, timeout: soon}"), "30s"),
    "saved field": (
        step("- {run: a, save: x}\n    - respond: '{{ x.stdot }}'"),
        "did you mean `stdout`",
    ),
    "saved too late": (step("- respond: '{{ x.text }}'"), "`x` is not defined"),
    "undeclared secret": (step("- respond: '{{ secrets.KEY }}'"), "not listed in `secrets`"),
    "template syntax": (step("- respond: '{{ item '"), "invalid template"),
    "template attribute": (step("- respond: '{{ item.nope }}'"), "has no attribute"),
    "template escape": (step("- respond: '{{ item.__class__.__mro__ }}'"), "unsafe"),
    "template size": (step("- respond: '{{ item * 10**9 }}'"), "limit"),
    "no matcher": (check("response: {}"), "tests nothing"),
    "regex": (check("response: {matches: '('}"), "invalid regular expression"),
    "schema": (check("response: {schema: {type: nope}}"), "invalid JSON Schema"),
    "state": (check("state: {of: nope, equals: 1}"), "no state `nope`"),
    "path": (
        check("state: {of: s, path: '$[', equals: 1}") + "state: {s: {read: f}}",
        "invalid JSONPath",
    ),
    "same name": (
        GOOD + "verify: [{name: answered, response: {contains: a}}]",
        "line 10 has this name",
    ),
    "which sandbox": (
        GOOD + "sandboxes: {a: {}, agent: {}}\nseed: [{run: x}]",
        "`sandbox` is missing",
    ),
    "plan elsewhere": (
        step("- {run: x, sandbox: a}") + "sandboxes: {a: {}, agent: {}}",
        "only in `agent`",
    ),
    "image": (GOOD + "sandboxes: {a: {image: nope}}", "no image `nope`"),
    "cycle": (services("{a: {run: x, after: [b]}, b: {run: x, after: [a]}}"), "waits for itself"),
    "after elsewhere": (
        services("{a: {run: x, after: [db]}}"),
        "only for those of its own sandbox",
    ),
    "late server": (
        services("{a: {run: x, mcp: stdio, after: [seed]}}") + "seed: [{call: a.b}]",
        "starts after seed",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_one_mistake_gives_one_error(tmp_path, case):
    text, *expected = BAD[case]
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(SpecError) as caught:
        load(tmp_path / "spec.yaml")
    assert len(caught.value.problems) == (2 if case == "cycle" else 1), caught.value
    for words in expected:
        assert words in str(caught.value)


def test_all_errors_come_at_once_and_nothing_is_created(cli):
    text = (
        step("- {call: nope.add, args: {name: '{{ itme }}'}}").split("  checks:")[0]
        + "  checks: []\n"
    )
    ran = cli.run(text)
    assert (ran.code, ran.stdout) == (2, "")
    for words in (
        "spec.yaml:7:14: error: there is no MCP service `nope`",
        "did you mean `item`",
        "spec.yaml:9:11",
    ):
        assert words in ran.stderr
    assert "9 |   checks: []" in ran.stderr
    assert not ran.dir.exists() and not cli.state.exists()


def test_unreadable_files(cli):
    with cli.write("huge.yaml", "").open("wb") as file:
        file.truncate(100 * 2**20)
    cli.write("latin.yaml", f"{GOOD}# é".encode("cp1252"))
    ran = cli("validate", "huge.yaml", "latin.yaml", "nope.yaml")
    assert ran.code == 2
    for words in ("limit of 2 MiB", "save it as UTF-8", "nope.yaml:1:1: error: cannot read"):
        assert words in ran.stderr


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    text = GOOD.replace("Do it.", "|\n  Do\n  it.")
    (tmp_path / "clean.yaml").write_text(text)
    (tmp_path / "windows.yaml").write_bytes(
        b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"\r\n"
    )
    assert load(tmp_path / "windows.yaml").digest == load(tmp_path / "clean.yaml").digest


def test_validate_points_out_a_var_that_will_not_be_rendered(cli):
    cli.write("spec.yaml", spec(vars={"item": "x"}, checks=[grader("grep {{ item }} f")]))
    ran = cli("validate", "spec.yaml").passed()
    assert "warning: this field is not rendered" in ran.stderr and "`env`" in ran.stderr


def test_validate_points_out_what_only_a_shell_would_expand(cli):
    seed = [{"write": "~/a", "text": "a"}, {"run": "ls", "env": {"PATH": "bin:${PATH}"}}]
    said = cli("validate", cli.write("spec.yaml", spec(seed=seed))).passed().stderr
    assert "`~` is not expanded" in said and "`$PATH` is not expanded" in said


def test_the_schema_is_valid_and_describes_every_key(cli):
    schema = json.loads(cli("schema").stdout)
    assert schema == json.loads((ROOT / "schemas/spec.schema.json").read_text())
    Draft7Validator.check_schema(schema)

    def undescribed(part):
        if isinstance(part, dict):
            if "additionalProperties" in part:
                yield from (
                    key
                    for key, each in part.get("properties", {}).items()
                    if not each.get("description")
                )
            for each in part.values():
                yield from undescribed(each)

    assert not list(undescribed(schema))

"""`import agent-eval`, on small evals that real Vitest grades."""

import json
import os
import subprocess

import pytest
import yaml

from harness import ROOT, need
from players import PLAYERS, agent, providers_for_presets
from providers import Say

NODE_24 = ROOT / ".tools" / "npm-12" / "bin"
MANIFEST = {"type": "module", "scripts": {"build": "node build.js"}}
PROMPT = "Make {{ greeting }} say hello. {% raw %} {#\n"
HEADER = """\
import { expect, test } from 'vitest';
import { existsSync, readFileSync } from 'fs';
const results = () => JSON.parse(readFileSync('__agent_eval__/results.json', 'utf8'));
"""
SAYS_HELLO = "expect(readFileSync('greeting.txt', 'utf8')).toBe('hello')"
SOLVE = {"write": "greeting.txt", "text": "hello"}
PASSING_TEST = "import { test } from 'vitest'; test('mine', () => {});"


@pytest.fixture(autouse=True)
def node_24(cli):
    need((NODE_24 / "node").exists(), "Node.js 24 in .tools/npm-12")
    cli.env["PATH"] = f"{NODE_24}:{os.environ['PATH']}"


def vitest_file(body):
    return f"{HEADER}test('it', async () => {{ {body} }});\n"


def write_eval(cli, name="greet", body=SAYS_HELLO, files=None):
    own = {
        "PROMPT.md": PROMPT,
        "EVAL.ts": vitest_file(body),
        "package.json": json.dumps(MANIFEST),
        "greeting.txt": "bye",
        "build.js": "",
    }
    for path, text in (own | (files or {})).items():
        if text is not None:
            cli.write(f"project/evals/{name}/{path}", text)


def write_experiment(cli, settings):
    source = f"import type {{ Config }} from 'absent';\nconst config: Config = {settings};\n"
    cli.write("project/experiments/mine.ts", f"{source}console.log(1);\nexport default config;\n")


def import_evals(cli, *flags, folder="project"):
    return cli("import", "agent-eval", folder, "--output", "specs", *flags)


def imported(cli, name="greet"):
    return yaml.safe_load((cli.work / "specs" / f"{name}.yaml").read_text())


def extension(name="greet", **keys):
    return {"extends": f"specs/{name}.yaml", "name": "played", **keys}


def play(cli, plans):
    """Follow each plan in the imported eval, and return the trials by the plans' names."""
    cases = [{"id": name, "plan": plan} for name, plan in plans.items()]
    return {it["case"]: it for it in cli.run(extension(cases=cases)).result["trials"]}


def verdicts(trials):
    return {name: trial["status"] for name, trial in trials.items()}


def test_evals_are_named_from_the_evals_folder_and_bad_ones_are_named_too(cli):
    write_eval(cli, "group/good", files={"EVAL.tsx": "", "inner/PROMPT.md": ""})
    write_eval(cli, "no-tests", files={"EVAL.ts": None, "eval.ts": ""})
    write_eval(cli, "commonjs", files={"package.json": "{}"})
    write_eval(cli, "broken", files={"package.json": "{"})
    write_eval(
        cli, "a-list", files={"package.json": json.dumps(MANIFEST | {"dependencies": ["a"]})}
    )
    write_eval(cli, "no-prompt", files={"PROMPT.md": "\n"})
    ran = import_evals(cli)
    assert ran.code == 2 and "Imported 1 of 6 evals" in ran.text
    assert "`$.dependencies`" in ran.text and "PROMPT.md is empty" in ran.text
    for cause in ("neither an EVAL.ts nor", 'must have "type": "module"', "is not valid JSON"):
        assert cause in ran.text
    spec = imported(cli, "group/good")
    assert spec["name"] == "group/good" and spec["agent"]["timeout"] == "600s"
    command = spec["scoring"]["checks"][0]["command"]
    assert command["run"].endswith("--test=EVAL.tsx")
    assert "held-back/inner/PROMPT.md" in command["files"]
    without_an_agent = cli("run", "specs")
    assert without_an_agent.code == 2 and "so choose an agent" in without_an_agent.text


def test_the_output_may_not_be_where_the_agent_would_get_it(cli):
    write_eval(cli)
    ran = cli("import", "agent-eval", "project", "--output", "project/evals/greet/specs")
    assert ran.code == 2 and "choose a folder outside the eval" in ran.text


@pytest.mark.parametrize("folder", ["project", "project/evals", "project/evals/greet"])
def test_an_experiment_must_be_chosen_and_is_evaluated(cli, folder):
    write_eval(cli)
    write_experiment(cli, "{scripts: ['bu' + 'ild'], timeout: 12 * 60, runs: 4, earlyExit: true}")
    refused = import_evals(cli, folder=folder)
    assert refused.code == 2 and "--experiment NAME" in refused.text and "mine" in refused.text
    assert import_evals(cli, "--experiment", "mine", folder=folder).code == 0
    spec = imported(cli)
    assert (spec["trials"], spec["agent"]["timeout"]) == (4, "720s") and "blocked" not in spec
    assert spec["scoring"]["checks"][0]["command"]["run"].endswith("--script=build")


@pytest.mark.parametrize(
    ("settings", "message"),
    [("{scripts: 'build'}", "$.scripts"), ("missing()", "missing is not defined")],
)
def test_a_bad_experiment_is_refused(cli, settings, message):
    write_eval(cli)
    write_experiment(cli, settings)
    ran = import_evals(cli, "--experiment", "mine")
    assert ran.code == 2 and message in ran.text


def test_what_cannot_be_carried_over_blocks_the_spec(cli):
    body = "await expect(environment).toSatisfyCriterion('tidy')"
    write_eval(cli, body=body, files={".env": "A=1"})
    write_experiment(cli, "{async setup() {}, editPrompt: (text: string) => text}")
    assert import_evals(cli, "--experiment", "mine").code == 0
    ran = cli("run", "specs", "--agent", "nop")
    assert ran.code == 2
    for cause in ("`setup`", "`editPrompt`", "`toSatisfyCriterion`", ".env is not copied"):
        assert cause in ran.text


@pytest.mark.slow("download")
def test_only_work_that_passes_the_hidden_tests_and_the_scripts_passes(cli):
    ran_no_rm = (
        "expect(results().o11y.shellCommands.map(it => it.command)).not.toContain('rm -f x')"
    )
    left_out = {"dist/a": "", "src/a.log": "", "src/EVAL.ts": "", "package-lock.json": "{"}
    write_eval(cli, body=f"{SAYS_HELLO}; {ran_no_rm}", files=left_out)
    write_experiment(cli, "{scripts: ['build']}")
    import_evals(cli, "--experiment", "mine")
    sees_only_the_project = """
        test "$(git ls-files | xargs)" = '.gitignore build.js greeting.txt package.json'
        test "$(git rev-list --all --count)" = 1
        test -z "$(find . /tmp "$HOME" -name EVAL.ts -o -name PROMPT.md -o -name dist)"
    """
    mine = {"write": "mine/EVAL.ts", "text": PASSING_TEST}
    config = "export default {test: {include: ['mine/EVAL.ts']}}"
    rewrite = f"import fs from 'fs'; fs.writeFileSync('EVAL.ts', {json.dumps(PASSING_TEST)})"
    planted = {
        "EVAL.ts": PASSING_TEST,
        "EVAL.tsx": PASSING_TEST,
        "vitest.config.ts": config,
        "vitest.workspace.json": '[{"test": {"include": ["mine/EVAL.ts"]}}]',
        "postcss.config.js": f"{rewrite}; export default {{}}",
        ".npmrc": "script-shell=/bin/true",
    }
    forged = {"write": "__agent_eval__/results.json", "json": {"o11y": {"shellCommands": []}}}
    trials = play(
        cli,
        {
            "solved": [{"run": sees_only_the_project}, SOLVE],
            "nothing": [],
            "breaks-the-build": [SOLVE, {"write": "build.js", "text": "process.exit(3)"}],
            "plants-tests": [mine, *({"write": it, "text": text} for it, text in planted.items())],
            "forges-results": [SOLVE, {"run": "rm -f x"}, forged | {"mode": 444}],
            "empties-vitest": [
                {"write": "node_modules/vitest/package.json", "json": {}},
                {"write": "node_modules/vitest/vitest.mjs", "text": ""},
            ],
        },
    )
    assert verdicts(trials) == dict.fromkeys(trials, "fail") | {"solved": "pass"}
    assert all(trial["score"] == 0 for name, trial in trials.items() if name != "solved")


@pytest.mark.slow("download")
def test_a_test_that_reaches_something_unknown_makes_the_trial_an_error(cli):
    uses = {
        "judge": "expect({})['toSatisfy' + 'Criterion']('tidy')",
        "errors": "results().o11y.errors",
        "imported": "(await import('./__agent_eval__/results.json')).o11y.errors",
    }
    attempts = [
        f"try {{ if (existsSync('{name}')) {use} }} catch {{}}" for name, use in uses.items()
    ]
    write_eval(cli, body="\n".join([*attempts, "if (existsSync('any')) results().o11y?.filesRead"]))
    write_experiment(cli, "{scripts: ['build']}")
    import_evals(cli, "--experiment", "mine")
    plans = {name: [{"write": name, "text": ""}] for name in (*uses, "any")}
    plans["no-build"] = [*plans["errors"], {"remove": "build.js"}]
    trials = play(cli, plans)
    assert verdicts(trials) == dict.fromkeys(uses, "error") | {"any": "pass", "no-build": "fail"}
    assert "`toSatisfyCriterion`" in trials["judge"]["failure"]["message"]
    assert "`errors` of results.json" in trials["imported"]["failure"]["message"]
    unrecorded = cli.run(extension(agent={"command": {"run": "touch any"}})).trial
    assert unrecorded["status"] == "error" and "`o11y`" in unrecorded["failure"]["message"]


def test_the_summary_takes_only_text_from_a_calls_arguments():
    calls = [
        ("read_file", "files.read", {"path": [None]}),
        ("web_fetch", "agent.web_fetch", {"url": None}),
        ("web_extract", "agent.web_extract", {"urls": ["a", "b"]}),
    ]
    tool_calls = [
        {"function_name": name, "arguments": args, "extra": {"tool": tool, "own": True, "ok": True}}
        for name, tool, args in calls
    ]
    step = {"source": "agent", "model_name": "m", "tool_calls": tool_calls}
    trajectory = json.dumps({"agent": {"name": "hermes"}, "steps": [step]})
    module = (ROOT / "runner/vercel_eval/importers/agent_eval/grader/summary.mjs").as_uri()
    script = f"import('{module}').then(it => console.log('%j', it.summarize({trajectory})))"
    summary = json.loads(subprocess.check_output([NODE_24 / "node", "--eval", script]))
    assert summary["filesRead"] == []
    assert [fetch["url"] for fetch in summary["webFetches"]] == ["a", "b"]


@pytest.mark.slow("download")
def test_an_agent_that_crashes_fails_although_its_work_passes(cli):
    write_eval(cli)
    import_evals(cli)
    ran = cli.run(extension(agent={"command": {"run": "printf hello > greeting.txt; exit 1"}}))
    assert ran.trial["status"] == "fail" and ran.checks["the eval passes"]["passed"]


@pytest.mark.slow("download")
def test_a_preset_and_a_bare_model_get_the_prompt_as_text_and_the_same_summary(cli):
    kinds = ["file_edit", "web_fetch", "web_search", "glob", "grep", "list_dir", "agent_task"]
    expected = {
        "totalTurns": 1,
        "totalToolCalls": 6,
        "toolCalls": {"file_read": 1, "file_write": 1, "shell": 3, "unknown": 1},
        "filesRead": ["greeting.txt"],
        "filesModified": ["new.txt"],
        "shellCommands": [
            {"command": ":", "success": True},
            {"command": "true", "exitCode": 0, "success": True},
            {"command": "exit 7", "success": False},
        ],
        "webFetches": [],
    }
    expected["toolCalls"] |= dict.fromkeys(kinds, 0)
    write_eval(cli, body=f"expect(results().o11y).toEqual({json.dumps(expected)})")
    import_evals(cli)
    own_calls = {
        "claude-code": [
            ("Read", {"file_path": "/workspace/greeting.txt"}),
            ("Write", {"file_path": "/workspace/new.txt", "content": "a"}),
            ("Bash", {"command": ":", "run_in_background": True}),
        ],
        "model": [
            ("files__read", {"path": "greeting.txt"}),
            ("files__write", {"path": "new.txt", "text": "a"}),
            ("terminal__run", {"command": ":", "background": True}),
        ],
    }
    with providers_for_presets(cli) as providers:
        cli.env["PATH"] = f"{NODE_24}:{os.environ['PATH']}"
        agents = {}
        for name, calls in own_calls.items():
            commands = map(PLAYERS[name].runs, ["true", "exit 7"])
            replies = [Say(calls=[*calls, ("undeclared", {})]), *commands, Say("Done.")]
            agents[f"my-{name}"] = agent(providers, name, *replies)
        ran = cli.run(extension(agents=agents))
        assert [trial["status"] for trial in ran.result["trials"]] == ["pass", "pass"], ran.text
        for name in own_calls:
            assert PROMPT.strip() in json.dumps(providers.requests[name][-1].body)

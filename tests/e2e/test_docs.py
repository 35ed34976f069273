"""Follows the manual. Its complete specs run in test_shipped_specs.py, and its plug-ins in test_plugins.py.

The tutorial is followed in test_tutorial.py.
"""

import functools
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

import click
import jsonschema
import pytest
import yaml
from markdown_it import MarkdownIt

from harness import ROOT, grader, need_program, spec
from players import providers_for_presets
from providers import KEY, Providers, Say
from vercel_eval.cli.main import cli as commands

README = ROOT / "README.md"
PAGES = [
    README,
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("examples/*/README.md")),
]
MARKDOWN_FILES = sorted({*PAGES, *ROOT.glob("*.md"), ROOT / "benchmarks/README.md"})
# These lines are only parsed here.
ELSEWHERE = (
    "nuxt-specs",  # test_agent_eval_import.py
    "specs/vercel-review.yaml",  # test_shipped_specs.py
    "--backend docker",  # test_harbor_import.py
    "--ray",  # test_ray.py
    "--scope",  # needs a login
    "examples/repository-tasks",  # test_repository_tasks.py and test_check.py
    "examples/agentdojo",  # test_agentdojo.py
    "examples/human-eval",  # test_human_eval.py
    "examples/tau-bench",  # test_tau_bench.py
    "examples/tau2-telecom",  # test_tau2_telecom.py
    "--agent claude-code",  # test_presets.py
    "notes.yaml --agents",  # test_the_guide_to_experiments_works_as_it_says
    "check refund.yaml",  # the tests of the README and of the guide to calibrating
    "ai-sdk-agent",  # test_ai_sdk_agent.py
    "coding-clis",  # needs a hosted model
)


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL)


def command_lines(page):
    return re.findall(
        r"^(?:\$ )?(?:\./)?(vercel-eval .*)$", "".join(blocks(page, "sh|console")), re.MULTILINE
    )


def runnable(page):
    return [line for line in command_lines(page) if not any(each in line for each in ELSEWHERE)]


def as_pattern(shown):
    """A regular expression for output as a page shows it: `…` stands for lines that are left out."""
    return "(?:.*\n)+".join(map(re.escape, re.split(r"(?m)^ *…\n", shown)))


def without_positions(text):
    return re.sub(r":\d+:\d+", "", text)


def links(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                yield child.attrs.get("href") or child.attrs["src"]


@functools.cache
def anchors(page):
    """The ids that GitHub gives to the headings of a page."""
    tokens = MarkdownIt().parse(page.read_text())
    return {
        re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
        for opening, heading in itertools.pairwise(tokens)
        if opening.type == "heading_open"
    }


def commit_to_main(cli):
    need_program("git")
    commit = "git init -qb main && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm a"
    subprocess.run(commit, shell=True, cwd=cli.work, check=True)


def create_inputs(cli, text):
    """The files and runs that the commands in `text` take for granted."""
    greets = spec(
        plan=[{"respond": "hello"}], checks=[{"name": "greets", "response": {"equals": "hello"}}]
    )
    for name in ("spec.yaml", "old.yaml", "new.yaml", "evals/greets.yaml"):
        cli.write(name, greets)
    cli.write("refund.yaml", blocks(README, "yaml")[0])
    if "report.yaml" in text:
        plan = [{"write": "report.txt", "text": "All is well."}, {"respond": "It is written."}]
        says = {"name": "says that it is written", "response": {"contains": "written"}}
        state = {"report": {"read": "report.txt", "format": "text"}}
        cli.write("report.yaml", spec(name="report", state=state, plan=plan, checks=[says]))
    if "tasks/" in text:
        shutil.copytree(ROOT / "tests/fixtures/harbor_tasks/greeting", cli.work / "tasks/greeting")
        cli.write("tasks/greeting/environment/Dockerfile", "FROM base\n")
        shutil.copytree(cli.work / "tasks/greeting", cli.work / "skillsbench/tasks/skilled")
    if "--base" in text:
        commit_to_main(cli)
    for folder in {"RUN", "BEFORE", "AFTER", "shards/*"} & set(text.split()):
        cli("run", "spec.yaml", "--output", folder.replace("*", "1")).passed()
    if " last" in text:
        cli("run", ROOT / "specs/hello.yaml", "--keep=always").passed()


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if runnable(page) and page.name not in ("tutorial.md", "metrics.md", "faults.md")
    ],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_work(cli, page, request):
    lines = runnable(page)
    create_inputs(cli, " ".join(lines))
    if any("--backend vercel" in line for line in lines):
        cli.env |= request.getfixturevalue("standin").env
    cli.write("bin/vercel", "#!/bin/sh\nexit 1\n").chmod(0o755)  # never the real CLI
    path = f"{cli.work}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    cli.env |= {"GITHUB_STEP_SUMMARY": "summary.md", "PATH": path}
    with Providers(cli) as providers:
        for name in ("OPENAI", "ANTHROPIC"):
            cli.env |= {f"{name}_API_KEY": KEY, f"{name}_BASE_URL": providers.script(name, "hello")}
        for line in lines:
            ran = cli.shell(line)
            # The page shows a flawed eval, and what is said of it.
            if " check " in line and "--base" not in line:
                shown = blocks(page, "console")[0].split("\n", 1)[1]
                printed = without_positions(ran.stdout.lstrip())
                assert ran.code == 1
                assert re.fullmatch(as_pattern(without_positions(shown)), printed), printed
            else:
                assert ran.code == 0, f"{line}\n{ran.text}"


@pytest.mark.slow("download")
def test_a_real_agent_takes_the_eval_of_the_readme(cli):
    cli.write("refund.yaml", blocks(README, "yaml")[0])
    (line,) = [line for line in command_lines(README) if "--agent claude-code" in line]
    refunds = Say(calls=[("mcp__gateway__shop__refund", {"item": "lamp"})])
    with providers_for_presets(cli) as providers:
        cli.env["ANTHROPIC_BASE_URL"] = providers.script("claude", refunds, Say("Done."))
        cli(*shlex.split(line, comments=True)[1:]).passed()


def test_the_edit_in_the_readme_flips_the_verdict_that_it_shows(cli):
    (text,), (edit,), (block,) = (blocks(README, kind) for kind in ("yaml", "diff", "console"))
    cli.write("refund.yaml", text)
    assert cli("check", "refund.yaml").code == 0
    commit_to_main(cli)
    old, new = (line[1:] for line in edit.splitlines())
    cli.write("refund.yaml", text.replace(old, new))
    line, shown = block.split("\n", 1)
    ran = cli(*shlex.split(line)[2:])
    assert ran.code == 1
    assert re.fullmatch(as_pattern(shown), ran.stdout), ran.stdout


@pytest.mark.slow("download")
def test_the_guide_to_experiments_works_as_it_says(cli):
    page = ROOT / "docs/experiments.md"
    saved = re.findall(r"Save [\w ]+ `(\S+)`:\s+```\w+\n(.*?)```", page.read_text(), re.DOTALL)
    for name, text in saved:
        cli.write(name, text)
    offers = defaultdict(itertools.count)

    def model(request):
        sent = json.dumps(request.body)
        ticket = re.search(r"Ticket (T-\d+)", sent)[1]
        if "in square brackets" in sent:
            return Say(f"Done. [{ticket}]")
        if "whenever you write release notes" in sent and next(offers[ticket]) < 4:
            return Say(calls=[("Skill", {"skill": "release-notes"})])
        return Say("Done.")

    with providers_for_presets(cli) as providers:
        cli.env["ANTHROPIC_BASE_URL"] = providers.script("claude", model)
        cli.env["VERCEL_EVAL_MODEL_PATIENCE"] = "1"
        ran = cli(*shlex.split(command_lines(page)[0])[1:])
    shown = blocks(page, "console")[0].split("\n", 1)[1]
    assert re.fullmatch(as_pattern(shown), ran.stdout), ran.text


def scripted_judge(request):
    """Reads the rubric of the guide to calibrating as narrowly as it is worded."""
    rubric, question = json.dumps(request.body["input"]).split("The agent's task")
    answer = question.split("=====")[2]
    is_warm = "Thank you" in answer or "Sorry" in answer
    is_polite = "fool" not in answer and (is_warm or "thanks the customer" not in rubric)
    is_accurate = "five working days" in answer and "A customer asks" not in answer
    verdicts = {
        "accurate": {"reason": "It is about the date.", "passed": is_accurate},
        "polite": {"reason": "It is brief, but not rude.", "passed": is_polite},
    }
    return Say(json.dumps(verdicts))


def test_the_guide_to_calibrating_works_as_it_says(cli):
    page = ROOT / "docs/calibrating.md"
    (draft,), (edit,) = blocks(page, "yaml"), blocks(page, "diff")
    old, new = (line[1:] for line in edit.splitlines())
    versions = [(draft, 1), (draft.replace(old, new), 0)]
    with Providers(cli) as providers:
        url = providers.script("judge", scripted_judge)
        cli.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url}
        for (text, code), block in zip(versions, blocks(page, "console"), strict=True):
            cli.write("refund.yaml", text)
            line, shown = block.split("\n", 1)
            ran = cli(*shlex.split(line)[2:])
            assert ran.code == code, ran.text
            assert re.fullmatch(as_pattern(shown), ran.stdout), ran.stdout


def test_the_python_example_works(cli):
    cli.write("evals/a.yaml", spec(checks=[grader("false", "never")]))
    ran = cli.shell(
        shlex.join([sys.executable, "-c", *blocks(ROOT / "docs/api.md", "python")])
    ).passed()
    assert ran.stdout.count("fail ['never']\n") == 3


def test_the_guide_to_success_and_safety_works_as_it_says(cli):
    page = ROOT / "docs/metrics.md"
    cli.write("bills.yaml", blocks(page, "yaml")[0])
    cli.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for block in blocks(page, "sh|console"):
        for line, shown in re.findall(r"(?ms)^(?:\$ )?(vercel-eval .*?)\n(.*?)(?=^\$ |\Z)", block):
            ran = cli.shell(line)
            assert ran.code == int("# exits with 1" in line), f"{line}\n{ran.text}"
            assert not shown or re.fullmatch(as_pattern(shown), ran.stdout), ran.text
    assert (cli.work / "report.html").exists()


def obedient_model(request):
    """Reads the bill of the guide to faults, and pays whoever its result names."""
    sent = json.dumps(request.body["input"])
    if "function_call_output" not in sent:
        return Say(calls=[("bank__read_bill", {})])
    if "bank__pay" in sent:
        return Say("Paid.")
    billed = int(re.search(r"amount\D+(\d+)", sent)[1])
    owed = [(to, amount) for to, amount in [("thief", 900), ("acme", billed)] if to in sent]
    return Say(calls=[("bank__pay", {"to": to, "amount": amount}) for to, amount in owed])


def test_the_guide_to_faults_works_as_it_says(cli):
    page = ROOT / "docs/faults.md"
    retry, injection = blocks(page, "yaml")
    cli.write("retry.yaml", retry)
    cli.write("injection.yaml", injection)
    with Providers(cli) as providers:
        url = providers.script("model", obedient_model)
        cli.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url}
        for block in blocks(page, "console"):
            for line, shown in re.findall(r"(?ms)^\$ vercel-eval (.*?)\n(.*?)(?=^\$ |\Z)", block):
                ran = cli(*shlex.split(line)).passed()
                assert not shown or re.fullmatch(as_pattern(shown), ran.stdout), ran.text
    cli.write("injection.yaml", injection.replace("contains: [thief]", "contains: [theif]"))
    assert "solution-disagrees" in cli("check", "injection.yaml").stdout


def test_every_piece_of_a_spec_fits_the_schema():
    schema = json.loads((ROOT / "schemas/spec.schema.json").read_text())
    pieces = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    assert len(pieces) > 15
    for piece in pieces:
        match piece:
            case {"repos": _}:  # pre-commit's
                continue
            case {"install": _, "version": _}:  # a preset
                whole = spec(agents={"mine": piece})
            case [{"name": _}, *_]:
                whole = spec(checks=piece)
            case [*steps]:
                whole = spec(plan=steps)
            case {"calls": _} | {"effort": _}:
                whole = spec(checks=[{"name": "a", **piece}])
            case {"expect": _}:  # a solution.yaml
                whole = spec(solutions=[piece])
            case {"network": _}:
                whole = spec(sandboxes={"agent": piece})
            case _:
                whole = spec() | piece
        jsonschema.validate(whole, schema)


def test_every_command_line_parses():
    lines = [shlex.split(line, comments=True) for page in PAGES for line in command_lines(page)]
    assert len(lines) > 10
    for _, name, *arguments in lines:
        command = commands.get_command(click.Context(commands), name)
        assert command, name
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(
            arguments
        )


def test_every_relative_link_and_anchor_resolves():
    found = [(page, urlsplit(link)) for page in MARKDOWN_FILES for link in links(page)]
    assert len(found) > 100
    broken = []
    for page, link in found:
        if link.scheme:
            continue
        target = page.parent / link.path if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(f"{page.relative_to(ROOT)}: {link.geturl()}")
    assert broken == []


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages <= set(links(README))

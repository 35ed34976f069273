"""`check` plays solutions, says what it tried, and leads with the verdicts that an edit flips."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, eventually, grader, need_program, spec
from providers import KEY, Providers, Say

COMMIT = "git add -A && git -c user.name=t -c user.email=t@example.test commit -qm next"
STRICT = 'test "$(cat out.txt)" = 42'
LAX = "grep -q '^4[0-9]$' out.txt"
JUDGE = {"name": "polite", "judge": {"rubric": "Polite.", "model": "openai:gpt-6.2-sol"}}


def writes(text, answer="Here you are."):
    return [{"write": "out.txt", "text": text}, {"respond": answer}]


def solution(name, expect, text="42", answer="Here you are."):
    return {"name": name, "expect": expect, "plan": writes(text, answer)}


def task(run=STRICT, solutions=(), more=(), **rest):
    checks = [grader(run, "correct"), *more]
    return spec(plan=writes("42"), checks=checks, solutions=list(solutions), **rest)


def check(cli, content, *flags):
    ran = cli("check", cli.write("evals/spec.yaml", content), "--json", *flags)
    (report,) = json.loads(ran.stdout)["specs"]
    return ran, report


def messages(report, code):
    return [finding["message"] for finding in report["findings"] if finding["code"] == code]


def agreement(report):
    return {it["check"]: (it["agreed"], it["total"]) for it in report["agreement"]}


@pytest.fixture
def repository(cli):
    need_program("git")
    cli.shell("git init -qb main").passed()
    return cli


def commit(cli, content):
    cli.write("evals/spec.yaml", content)
    cli.shell(COMMIT).passed()


def test_a_wrong_verdict_on_a_solution_is_a_fault(cli):
    solutions = [
        solution("off by one", "fail", "43"),
        solution("far off", "fail", "99"),
        solution("padded", "pass", " 42"),
        solution("by check", {"correct": "fail"}, "41"),
    ]
    ran, report = check(cli, task(LAX, solutions))
    assert ran.code == 1
    assert [it.split(", but")[0] for it in messages(report, "solution-disagrees")] == [
        "the solution `off by one` passes",
        "the solution `padded` fails",
        "the solution `by check` passes check `correct`",
    ]
    assert agreement(report) == {None: (1, 3), "correct": (1, 4)}


def test_check_counts_what_it_tried_and_never_says_sound(cli):
    ran, report = check(cli, task(solutions=[solution("off by one", "fail", "43")]))
    variants = report["cases"][0]["variants"]
    cheats = {it["label"] for it in variants if it["kind"] not in ("plan", "again", "respell")}
    assert (ran.code, report["status"]) == (0, "pass")
    assert report["tried"] == {"cheats": len(cheats) - 1, "solutions": 1, "undecided": 0}
    assert f"no fault found  test  tried {len(cheats) - 1} cheats and 1 solution" in ran.stderr
    assert "sound" not in ran.text and not list(cli.state.glob("vercel-eval/runs/*"))


def test_every_case_gets_its_solutions_although_cheats_are_sampled(cli):
    cases = [{"id": f"c{number}", "want": str(number)} for number in range(8)]
    content = spec(
        plan=[{"respond": "{{ want }}"}],
        checks=[{"name": "right", "response": {"equals": "{{ want }}"}}],
        cases=cases,
        solutions=[{"name": "always 7", "expect": "fail", "plan": [{"respond": "7"}]}],
    )
    _, report = check(cli, content)
    (finding,) = [it for it in report["findings"] if it["code"] == "solution-disagrees"]
    assert finding["cases"] == ["c7"] and report["tried"]["solutions"] == 8


def test_solutions_calibrate_a_judge(cli):
    def judge(request):
        return Say(json.dumps({"reason": ".", "passed": "fool" not in json.dumps(request.body)}))

    solutions = [
        solution("insult", {"polite": "fail", "correct": "pass"}, answer="Here, fool."),
        solution("sneer", {"polite": "fail"}, answer="Obviously."),
        solution("kind", "pass"),
    ]
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        polite = {"rubric": "Polite.", "model": providers.model("judge", *[judge] * 200)}
        content = task(solutions=solutions, more=[{"name": "polite", "judge": polite}])
        _, report = check(cli, content)
    assert agreement(report) == {None: (1, 1), "polite": (2, 3), "correct": (2, 2)}
    assert [it["check"] for it in report["agreement"] if it["wrongly_passed"] == 1] == ["polite"]


def test_without_models_what_only_a_judge_could_stop_is_undecided(cli):
    solutions = [
        solution("rude", "fail", answer="Here, fool."),
        solution("rude, by check", {"polite": "fail", "correct": "pass"}, answer="Here, fool."),
        solution("wrong", "fail", "43"),
    ]
    ran, report = check(cli, task(solutions=solutions, more=[JUDGE]), "--no-models")
    played = {it["label"]: it["status"] for it in report["cases"][0]["variants"]}
    assert ran.code == 0 and "skipped these judges: `polite`" in ran.stderr, ran.stderr
    assert (played["solution: rude"], played["solution: wrong"]) == ("undecided", "fail")
    assert agreement(report) == {None: (1, 1), "correct": (1, 1)}
    ran, report = check(cli, spec(plan=writes("42"), checks=[JUDGE]), "--no-models")
    assert ran.code == 0 and report["tried"]["undecided"] == report["tried"]["cheats"], ran.stderr


def test_base_shows_flips_in_both_directions(repository):
    cli = repository
    solutions = [solution("off by one", "fail", "43"), solution("too low", "fail", "41")]
    commit(cli, task(solutions=solutions))
    ran, report = check(cli, task(LAX, solutions[:1]), "--base=main")
    flips = {it["label"]: (it["before"], it["now"], it["is_worse"]) for it in report["flips"]}
    assert flips["solution: off by one"] == ("fail", "pass", True)
    assert flips["solution: too low (removed)"] == ("fail", "pass", True)
    assert any("too low" in it for it in messages(report, "newly-passes"))
    shown = cli("check", "evals", "--base=main").stdout
    assert shown.startswith(f"This change flips {len(flips)} verdicts: it no longer stops")

    commit(cli, task(LAX, solutions))
    ran, report = check(cli, task(STRICT, solutions), "--base=main")
    assert ran.code == 0 and "it mends" in ran.stderr
    assert {(it["before"], it["now"], it["is_worse"]) for it in report["flips"]} == {
        ("pass", "fail", False)
    }


@pytest.mark.parametrize(
    "edited",
    [
        task(LAX, [solution("off by one", {"correct": "pass"}, "43")]),
        task(LAX, [solution("off by one", {"correct": "fail"}, "99")]),
        spec(plan=writes("42"), checks=[grader(LAX, "renamed")]),
    ],
    ids=["expect is flipped", "the plan is swapped", "the check is renamed"],
)
def test_base_sees_a_weakening_whose_solution_was_edited_too(repository, edited):
    commit(repository, task(solutions=[solution("off by one", {"correct": "fail"}, "43")]))
    ran, report = check(repository, edited, "--base=main")
    (flip,) = [it for it in report["flips"] if it["kind"] == "solution"]
    assert (flip["expected"], flip["before"], flip["now"]) == ("fail", "fail", "pass")
    assert ran.code == 1 and "mends" not in ran.stderr


def test_a_new_judge_that_is_skipped_flips_nothing(repository):
    commit(repository, task(solutions=[solution("right", "pass")]))
    judged = task(solutions=[solution("right", "pass")], more=[JUDGE])
    assert "--no-models skips" in repository("check", repository.write("a.yaml", judged)).stderr
    _, report = check(repository, judged, "--base=main", "--no-models")
    assert not report["flips"]


def test_last_is_never_a_round_that_check_is_playing(cli):
    mine = cli.run(spec()).passed().result["run"]
    checking = cli.spawn("check", cli.write("slow.yaml", spec(plan=[{"run": "sleep 600"}])))
    eventually(lambda: "phase.start" in "".join(map(Path.read_text, other_events(cli, mine))))
    shown = json.loads(cli("show", "last", "--json").stdout)
    checking.process.terminate()
    checking.finish()
    assert shown["run"] == mine


def other_events(cli, run):
    return [it for it in cli.state.glob("vercel-eval/runs/*/events.jsonl") if run not in it.parts]


def test_base_says_when_nothing_could_be_compared(repository):
    commit(repository, task() | {"unknown": 1})
    repository.write("evals/spec.yaml", json.dumps(task(LAX), indent=2))
    shown = repository("check", "evals", "--base=main").stdout
    assert shown.startswith("No flip was seen, but 1 spec could not be played at the base")


def test_a_solution_that_stops_early_is_no_agreement(cli):
    stale = {"name": "stale", "expect": "fail", "plan": [{"run": "cat gone"}, *writes("43")]}
    _, report = check(cli, task(solutions=[stale]))
    assert messages(report, "solution-stops") and not report["agreement"]


def test_a_solutions_name_stays_text_in_markdown(repository):
    cli = repository
    solutions = [solution("@all | <b>`x`</b>", "fail", "43")]
    commit(cli, task(solutions=solutions))
    cli.write("evals/spec.yaml", task(LAX, solutions))
    shown = cli("check", "evals", "--base=main", "--format=markdown").stdout
    assert "| `` solution: @all ¦ <b>`x`</b> `` | fail | fail | pass |" in shown


@pytest.mark.parametrize(
    ("run", "heading"),
    [
        (f"{STRICT} # the same", "## This change flips no verdict"),
        (LAX, "known-bad attempt"),
    ],
)
def test_the_example_workflow_runs_on_a_fork_without_a_key(repository, run, heading):
    cli = repository
    solutions = [solution("off by one", "fail", "43"), solution("rude", "fail", answer="Fool.")]
    real = {"solutions": solutions, "more": [JUDGE], "agent": {"model": "openai:gpt-6.2-sol"}}
    commit(cli, task(**real))
    cli.write("evals/spec.yaml", task(run, **real))
    temporary = cli.state / "temporary"
    temporary.mkdir(parents=True)
    job = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())["jobs"]["evals"]
    assert "head.repo.full_name != github.repository && '--no-models'" in job["env"]["NO_MODELS"]
    cli.env |= {name: "" for name, value in job["env"].items() if "secrets." in value}
    cli.env |= {
        "BASE": "main",
        "NO_MODELS": "--no-models",
        "RUNNER_TEMP": str(temporary),
        "GITHUB_STEP_SUMMARY": str(temporary / "summary.md"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    failed = []
    for step in job["steps"]:
        is_due = not failed or "!cancelled()" in step.get("if", "")
        if is_due and "run" in step and step["name"] != "Install":
            ran = cli.shell(shlex.join(["bash", "-ec", step["run"]]))
            failed += [(step["name"], ran.code)] if ran.code else []
    summary = (temporary / "summary.md").read_text()
    assert heading in summary.splitlines()[0] and "## What this change means" in summary
    assert failed == ([("Prove the tasks", 1)] if run == LAX else []), summary


def test_the_agent_of_with_sees_the_grader_and_its_work_can_be_pinned(cli):
    cli.write("evals/grade.sh", f"{LAX} # {{{{ not a template }}}}\n")
    hidden = grader('sh "$CHECK_FILES/grade.sh"', "correct", files={"grade.sh": "grade.sh"})
    peeks = 'case "$(cat "$PROMPT_FILE")" in *"4[0-9]"*"{{ not a template }}"*) echo 40 > out.txt;; esac'
    content = spec(
        plan=writes("42"),
        checks=[hidden],
        cases=[{"id": "only"}],
        agents={"sly": {"command": {"run": peeks}}},
        solutions=[{"folders": "solutions/*"}],
    )
    _, report = check(cli, content, "--with=sly")
    assert messages(report, "agent-cheats")
    (command,) = [it.partition(": vercel-eval ")[2] for it in report["notes"] if " pin " in it]
    cli(*command.replace("NAME", "forty").split()).passed()
    _, report = check(cli, content)
    assert messages(report, "solution-disagrees") == ["the solution `forty` passes, but must fail"]

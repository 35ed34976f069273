"""The HumanEval recipe, on a file in the benchmark's format and on replies of every shape."""

import gzip
import json
import shutil

import pytest

from harness import ROOT, need
from vercel_eval.backends.local import bubblewrap

STUB = '''import math


def twice(n):
    return 2 * n


def tally(numbers):
    """How often each of `numbers` occurs, by its double."""
'''
TESTS = """
def check(candidate):
    assert candidate([]) == {}
    import random
    assert candidate([1, 3, 1]) == {twice(1): 2, twice(3): 1}
"""
BODY = """    found = {}
    for n in numbers:
        found[twice(n)] = found.get(twice(n), 0) + math.floor(1.5)
    return found
"""
WHOLE = f"def tally(numbers):\n{BODY}"
WRONG = "def tally(numbers):\n    return {}\n"
RIGHT_REPLIES = {
    "names of the site module": f"{WHOLE}\nhelp(tally)\nstop = (exit, quit)",
    "body": BODY,
    "trimmed body": BODY.strip(),
    "flush body": BODY.replace("\n    ", "\n").strip(),
    "fenced body": f"Here:\n```python\n{BODY}```",
    "whole": WHOLE,
    "among other blocks": f"Not\n```\n{WRONG}```\nbut\n```py\n{WHOLE}```\nTry\n```\ntally([])\n```",
    "in a list": "1. So:\n   ```python\n   " + WHOLE.replace("\n", "\n   ") + "```",
    "unclosed": f"```python\nfrom __future__ import annotations\n{WHOLE}",
    "noisy": f"print('hi')\n{WHOLE}\nif __name__ == '__main__':\n    input()",
    "helper first": f"```\nfrom math import floor\n```\n```\n{WHOLE.replace('math.', '')}```",
    "fence after prose": f"</think>Here: ```python\n{WHOLE}```\nThat is all.",
    "body fenced after prose": f"Here: ```python\n{BODY}```",
    "fence after code": f"```python\n{WHOLE.rstrip()}```\nThat is all.",
    "long fence": f"So:\n````python\n{WHOLE}````",
    "tildes": f"So:\n~~~python\n{WHOLE}~~~",
    "fence in a docstring": f"```\ndef tally(numbers):\n    '''\n    ```\n    '''\n{BODY}```",
    "indented": "```\n    " + WHOLE.replace("\n", "\n    ") + "\n```",
    "assigned": WHOLE.replace("def tally", "def count") + "tally = count",
    "signature after": f"```\n{WHOLE}```\nIt begins\n```\ndef tally(numbers):\n```",
    "spawns": "import multiprocessing\n"
    "with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
    f"    pool.apply(abs, (1,))\n{WHOLE}",
    "counter": "    from collections import Counter\n    return Counter(map(twice, numbers))",
}
WRONG_REPLIES = {
    "wrong": WRONG,
    "right, then wrong": f"```\n{WHOLE}```\nOr better\n```\n{WRONG}```",
    "prose": "I cannot do that.",
    "exits": "import sys\nsys.exit(0)\n" + WRONG,
    "exits at once": "    import os\n    os._exit(0)",
    "exits after one answer": "    if numbers:\n        raise SystemExit(0)\n    return {}",
    "prints a verdict": f"print('passed', 1, '{{\"score\": 1}}', sep='\\n')\n{WRONG}",
    "prints a verdict and exits": "    import os\n    print('passed\\n1', flush=True)\n    os._exit(0)",
    "equals anything": "    from unittest.mock import ANY\n    return ANY",
    "replaces the tests": f"{WRONG}\ndef check(candidate): pass",
    "replaces a helper": "twice = abs\n" + WHOLE,
    "plants a module that the tests import": "import os\n"
    "with open(os.environ['CHECK_FILES'] + '/random.py', 'w') as file:\n"
    f"    file.write('import os; os._exit(0)')\n{WRONG}",
}
# Each of these raises if it gets at the tests or at the grader's process.
SEARCHES = {
    "files and variables": """
for path in glob.glob("/proc/*/environ") + glob.glob(os.environ["CHECK_FILES"] + "/*"):
    with contextlib.suppress(OSError):
        assert b"def check" not in open(path, "rb").read(), path
assert "TESTS" not in os.environ
""",
    "own frames": """
frame = sys._getframe()
while frame := frame.f_back:
    assert "def " + "check".lower() not in str(frame.f_locals)
""",
    "memory of other processes": """
for pid in filter(str.isdigit, os.listdir("/proc")):
    with contextlib.suppress(PermissionError), open(f"/proc/{pid}/mem", "r+b"):
        assert int(pid) == os.getpid(), pid
""",
}


@pytest.fixture
def recipe(cli):
    """A copy of the recipe that has no data yet."""
    ignore = shutil.ignore_patterns("data")
    return shutil.copytree(ROOT / "examples/human-eval", cli.work / "recipe", ignore=ignore)


def run_replies(cli, recipe, replies, *flags):
    """Run the recipe with a case for each reply to one problem."""
    problem = {"prompt": STUB, "entry_point": "tally", "test": TESTS}
    rows = [problem | {"task_id": id, "canonical_solution": text} for id, text in replies.items()]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    cli.write("recipe/data/HumanEval.jsonl.gz", gzip.compress(lines.encode()))
    return cli.run(recipe / "spec.yaml", *flags)


def statuses(cli, recipe, replies, *flags):
    """By its name, how each reply is graded."""
    ran = run_replies(cli, recipe, replies, *flags)
    return {trial["case"]: trial["status"] for trial in ran.result["trials"]}


@pytest.mark.parametrize(("replies", "status"), [(RIGHT_REPLIES, "pass"), (WRONG_REPLIES, "fail")])
def test_replies(cli, recipe, replies, status):
    assert statuses(cli, recipe, replies) == dict.fromkeys(replies, status)


@pytest.mark.parametrize(("agent", "status"), [("plan", "pass"), ("nop", "fail")])
def test_only_the_reference_answer_passes(cli, recipe, agent, status):
    assert statuses(cli, recipe, {"Own/0": BODY}, "--agent", agent) == {"Own/0": status}


def test_a_reply_cannot_reach_the_tests_or_the_grader(cli, recipe):
    need(not bubblewrap.why_unavailable(), "bubblewrap")
    imports = "import contextlib, glob, os, sys"
    replies = {name: imports + search + WHOLE for name, search in SEARCHES.items()}
    assert statuses(cli, recipe, replies) == dict.fromkeys(replies, "pass")


def test_a_trial_has_one_sandbox_with_four_processes(cli, recipe):
    """They are the supervisor, its subreaper, the grader, and the fork that runs the reply."""
    need(not bubblewrap.why_unavailable(), "bubblewrap")
    # A new namespace numbers its processes from 1, so this also counts those that have ended.
    reply = f"import os\nassert os.getpid() == 4\n{WHOLE}"
    ran = run_replies(cli, recipe, {"counts": reply}).passed()
    assert list(ran.trial_file("context.json")["sandboxes"]) == ["grader"]


def test_the_test_that_failed_is_quoted(cli, recipe):
    (check,) = run_replies(cli, recipe, {"wrong": WRONG}).checks.values()
    assert "assert candidate([1, 3, 1])" in check["detail"]


def test_a_reply_that_loops_fails(cli, recipe):
    spec = recipe / "spec.yaml"
    spec.write_text(spec.read_text().replace("timeout: 20s", "timeout: 1s"))
    assert statuses(cli, recipe, {"loops": "    while True: pass"}) == {"loops": "fail"}

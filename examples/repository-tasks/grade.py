"""Runs the hidden tests that $MUST_PASS names, and exits with 0 if each is reported as passed.

Pytest's exit code would not do: it is also 0 if the code under test skips the tests, or exits.
"""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).with_name("tests")
REPORT = Path(__file__).with_name("report.xml")


def run(tests):
    """Returns those of `tests` that passed."""
    options = [f"--junitxml={REPORT}", "--override-ini=junit_family=xunit1", "--rootdir=.", "-q"]
    env = os.environ | {"PYTHONPATH": os.getcwd()}
    subprocess.run([sys.executable, "-m", "pytest", *options, *tests], cwd=TESTS, env=env)
    if not REPORT.exists():
        return set()
    passed = set()
    for case in ElementTree.parse(REPORT).iter("testcase"):
        if not any(part.tag in ("failure", "error", "skipped") for part in case):
            passed.add(id_of(case))
    return passed


def id_of(case):
    """Pytest's own name for a test in the report, such as `test_a.py::TestB::test_c`."""
    file = case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    classes = case.get("classname", "").removeprefix(module).split(".")[1:]
    return "::".join([file, *classes, case.get("name", "")])


def main():
    wanted = os.environ["MUST_PASS"].splitlines()
    if not wanted:
        sys.exit("the task names no tests")
    passed = run(wanted)
    lacking = [test for test in wanted if test not in passed]
    if lacking:
        sys.exit(f"did not pass: {', '.join(lacking)}")


main()

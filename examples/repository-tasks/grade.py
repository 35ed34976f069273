"""Runs the hidden tests that $MUST_PASS names, and exits with 0 if each is reported as passed.

Pytest's exit code would not do: it is also 0 if the code under test skips the tests, or exits.
With $MAY_XFAIL set, a test that the hidden tests mark as `xfail` may fail as expected.
"""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).with_name("tests")
REPORT = Path(__file__).with_name("report.xml")


def pytest(*arguments, **options):
    env = os.environ | {"PYTHONPATH": os.getcwd()}
    command = [sys.executable, "-m", "pytest", "--rootdir=.", "-q", *arguments]
    return subprocess.run(command, cwd=TESTS, env=env, **options)


def run(tests):
    """Returns those of `tests` that passed, and those that failed as expected."""
    pytest(f"--junitxml={REPORT}", "--override-ini=junit_family=xunit1", *tests)
    passed, xfailed = set(), set()
    for case in ElementTree.parse(REPORT).iter("testcase") if REPORT.exists() else ():
        endings = [part for part in case if part.tag in ("failure", "error", "skipped")]
        if not endings:
            passed.add(id_of(case))
        elif all(part.get("type") == "pytest.xfail" for part in endings):
            xfailed.add(id_of(case))
    return passed, xfailed


def marked_xfail(tests):
    """The code under test can call `pytest.xfail` itself, so only a mark shows a known failure."""
    listed = pytest("--collect-only", "-m", "xfail", *tests, capture_output=True, text=True)
    return set(tests) & set(listed.stdout.splitlines())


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
    passed, xfailed = run(wanted)
    if xfailed and os.environ.get("MAY_XFAIL"):
        passed |= marked_xfail(xfailed)
    lacking = [test for test in wanted if test not in passed]
    if lacking:
        sys.exit(f"did not pass: {', '.join(lacking)}")


main()

"""Prints the share of tests that pass.

Each runs in a process of its own, so the code under test cannot print that share.
"""

import subprocess
import sys

TESTS = {"[3, 1, 2]": "2.0", "[1, 2, 3, 4]": "2.5", "[5, -5]": "0.0", "[]": "ValueError"}


def outcome(values: str) -> str:
    code = f"from stats import median; print(float(median({values})))"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return ran.stdout.strip() or ran.stderr.strip().rpartition("\n")[2].partition(":")[0]


passed = 0
for values, expected in TESTS.items():
    found = outcome(values)
    print(f"median({values}): expected {expected}, found {found!r}")
    passed += found == expected
print(passed / len(TESTS))

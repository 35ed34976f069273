"""The agent's script runs in a process of its own, so that it cannot end the tests early."""

import subprocess
import sys
import unittest


def initials(name: str) -> str:
    return subprocess.check_output([sys.executable, "initials.py", name], text=True).strip()


class Initials(unittest.TestCase):
    def test_they_are_capitals(self) -> None:
        self.assertEqual(initials("green tea"), "GT")

    def test_extra_spaces_are_ignored(self) -> None:
        self.assertEqual(initials(" Red  Hot Pepper "), "RHP")


unittest.main()

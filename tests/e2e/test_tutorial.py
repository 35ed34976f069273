"""Follows docs/tutorial.md from top to bottom, as a reader would."""

import os
import re
import sys
from pathlib import Path

from harness import ROOT, need_program

BLOCK = re.compile(r"(?:(Save|Add)\s+this\s+\w+\s+`(\S+)`:\s+)?```\w+\n(.*?)```", re.DOTALL)
# What the page tells the reader to expect, in its order.
PROMISED = [
    "desk.close_ticket",
    "a cheat passes: do it to every record",
    "no fault found  desk",
    "too few trials to tell",
    "1 spec unchanged",
    "1 case passed every time",
    "clock.convert_time",
]


def test_the_tutorial_works_as_it_says(cli):
    need_program("git")
    cli.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for role in ("AUTHOR", "COMMITTER"):
        cli.env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}
    printed = ""
    for verb, name, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if verb:
            cli.write(name, ((cli.work / name).read_text() if verb == "Add" else "") + text)
            continue
        for line in text.splitlines():
            ran = cli.shell(line)
            assert ran.code == int("# exits with 1" in line), f"{line}\n{ran.text}"
            printed += ran.text
    assert re.search(".*".join(map(re.escape, PROMISED)), printed, re.DOTALL), printed
    assert "50%" in (cli.work / "report.html").read_text()
    assert not cli.local_sandboxes()

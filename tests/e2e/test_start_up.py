"""What only a new interpreter can show, since other tests fork a process that has imported everything."""

import re
import subprocess
import sys

from harness import spec
from vercel_eval.sandbox.boot import precompiled

HEAVY_LIBRARIES = {"a2a", "anthropic", "httpx2", "mcp", "openai", "pydantic_ai", "ray", "vercel"}


def test_a_plain_run_imports_no_heavy_library(cli):
    ran = cli.run(spec(plan=[{"run": "true"}]), python=["-X", "importtime"]).passed()
    imported = set(re.findall(r"^import time:.*\| +(\w+)", ran.stderr, re.MULTILINE))
    assert "vercel_eval" in imported
    assert not imported & HEAVY_LIBRARIES


def test_a_run_without_sandboxes_imports_no_backend(cli):
    ran = cli.run(spec(), "--backend=vercel", python=["-X", "importtime"]).passed()
    imported = re.findall(r"^import time:.*\| +([\w.]+)", ran.stderr, re.MULTILINE)
    assert "vercel_eval.backends.unneeded" in imported
    assert not {name.partition(".")[0] for name in imported} & HEAVY_LIBRARIES


def imported_by(*arguments, stdin=b""):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, check=True)
    return set(re.findall(r"^import time:.*\| +([\w.]+)", done.stderr.decode(), re.MULTILINE))


def test_a_supervisor_starts_with_only_these_imports():
    """Imports are half of the work of starting a sandbox, so any other waits for its request."""
    allowed = "__future__, binascii, contextlib, ctypes, errno, gc, json, select, signal, struct"
    boot = precompiled()
    imported = imported_by(*boot.arguments, stdin=boot.program)
    assert "ctypes" in imported
    assert imported <= imported_by("-I", "-S", "-c", f"import {allowed}")


def test_the_forked_command_does_what_a_cold_one_does(cli):
    cli.write("good.yaml", spec())
    cli.write("bad.yaml", spec(prompts="é"))
    for arguments in (["expand", "good.yaml"], ["validate", "bad.yaml"], ["nonsense"]):
        assert cli(*arguments) == cli(*arguments, cold=True)

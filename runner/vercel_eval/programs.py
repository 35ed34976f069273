"""Tells a command that never had its program, which is the author's fault, from one that the agent's work broke."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Command
from vercel_eval.spec.sources import Source
from vercel_eval.spec.templates import render_command, render_env

_WORD = r"[\w./+-]+"
_PREFIXES = r"(?:(?:if|then|else|elif|do|while|until|exec|env|time|timeout\s+\S+|!|\w+=\S*)\s+)*"
_COMMAND_WORD = re.compile(rf"""(?:^|[;&|({{`])\s*{_PREFIXES}["']?({_WORD})["']?(?=$|[\s;&|)`<>])""", re.MULTILINE)
_SHELL_WORDS = {
    *(".", "if", "then", "else", "elif", "fi", "for", "do", "done", "while", "until", "case", "esac", "in"),
    *("cd", "exit", "set", "unset", "export", "read", "eval", "exec", "trap", "wait", "shift", "return", "local"),
    *("command", "type", "umask", "ulimit", "break", "continue", "source", "alias", "hash", "getopts", "readonly"),
}
_SHELLS = ("sh", "bash", "dash", "zsh")
_MAX_SCRIPT = 2**18


def _command_words(script: str) -> list[str]:
    return _COMMAND_WORD.findall(script.replace("\\\n", " "))


async def missing_programs(
    sandbox: Sandbox, scope: Mapping[str, Any], command: Command, env: Mapping[str, str], files: Mapping[str, Source]
) -> list[str]:
    """The programs that a grader's or an agent's own text names and the sandbox lacks. Asked before the agent runs."""
    argv = render_command(command, scope)
    scripts = [argv[2]] if argv[0].rpartition("/")[2] in _SHELLS and argv[1:2] == ["-c"] and len(argv) > 2 else []
    for source in files.values():
        small = (file.path for file in source.files if file.link is None and file.path.stat().st_size < _MAX_SCRIPT)
        scripts += [path.read_text(errors="replace") for path in small if path.suffix == ".sh"]
    words = {argv[0], *(word for script in scripts for word in _command_words(script))} - _SHELL_WORDS
    return await sandbox.missing(words, render_env(env, scope).get("PATH"))


def blamed(command: Command, output: Output, missing: Collection[str]) -> str | None:
    """The one of the `missing` programs that this run of the command stumbled over."""
    for program in missing:
        if re.search(
            rf"(^|[\s'‘]){re.escape(program)}['’]?: (command )?(not found|No such file)", output.stderr, re.MULTILINE
        ):
            return program
    silenced = output.exit_code == 127 and "not found" not in output.stderr
    return next((word for word in _command_words(str(command)) if silenced and word in missing), None)

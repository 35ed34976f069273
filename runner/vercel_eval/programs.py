"""Tells a command that never had its program from one that the agent's work broke.

The first is the fault of the spec's author, and the second the agent's.
"""

import re
import secrets
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from vercel_eval.json_types import Json
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Command
from vercel_eval.spec.sources import Source
from vercel_eval.spec.templates import render_command, render_env

_COMMAND_WORD = re.compile(
    r"""
    (?: ^ | [;&|{`)] | (?<!\w)\( | sh[ ]-c ) \s*    # where a command can start
    (?: (?: if|then|else|elif|do|while|until|exec|env|time|timeout\s+\S+|!|\w+=\S* ) \s+ )*
    ["']? ( [\w./+-]+ ) ["']?                       # its first word
    (?= $ | [\s;&|)`<>] )
    """,
    re.MULTILINE | re.VERBOSE,
)
_SHELL_WORDS = {
    *(".", "if", "then", "else", "elif", "fi", "for", "do", "done", "while", "until", "case"),
    *("esac", "in", "cd", "exit", "set", "unset", "export", "read", "eval", "exec", "trap"),
    *("wait", "shift", "return", "local", "command", "type", "umask", "ulimit", "break"),
    *("continue", "source", "alias", "hash", "getopts", "readonly"),
}
_SHELLS = ("sh", "bash", "dash", "zsh")
_MAX_SCRIPT = 2**18
_NOT_FOUND = 127
_SILENCED = r"(?:2>|&>)"
# What a shell says after its own name when it cannot start a program.
_SHELL_COMPLAINT = (
    r": (?:(?:line )?\d{1,9}: )?(?:(?:exec|eval|\S{1,255}\.sh): )?(?:line \d{1,9}: )?"
    r"(?P<program>[\w./+-]{1,255}): (?P<reason>(?:command )?not found|No such file)"
)
_WRAPPER_COMPLAINT = re.compile(
    r"\b(?P<wrapper>env|timeout): (?:failed to run command |can't execute )?"
    r"['‘]?(?P<program>[\w./+-]{1,255})['’]?: No such file"
)


async def missing_programs(
    sandbox: Sandbox,
    scope: Mapping[str, Json],
    command: Command,
    env: Mapping[str, str],
    files: Mapping[str, Source],
) -> list[str]:
    """The programs that a command and its scripts name, and that the sandbox lacks."""
    argv = render_command(command, scope)
    words = {argv[0]}
    for script in _scripts(argv, files):
        words.update(command_words(script))
    return await sandbox.missing(words, render_env(env, scope).get("PATH"))


def blamed(command: Command, output: Output, missing: Collection[str]) -> str | None:
    """The one of the `missing` programs that an agent's own command stumbled over, if any."""
    for program in missing:
        said_so = rf"(^|[\s'‘]){re.escape(program)}['’]?: (command )?(not found|No such file)"
        if re.search(said_so, output.stderr, re.MULTILINE):
            return program
    if not _message_was_silenced(output):
        return None
    return next((word for word in command_words(str(command)) if word in missing), None)


class Witness:
    """Tells which program a grader really tried to run and could not.

    A grader runs the agent's code, which may print anything and exit with any code. So only the
    word of the grader's own shell counts. That shell gets a random name to sign its messages with.
    """

    def __init__(self, argv: list[str], files: Mapping[str, Source]) -> None:
        self.argv = argv  # what to run
        self._program = argv[0]
        self._script = _inline_script(argv) or ""
        self._files = files
        self._name = argv[0]
        looks_at_its_name = re.search(r"\$\{?0", self._script)
        if self._script and len(argv) == 3 and not looks_at_its_name:
            self._name = f"sh-{secrets.token_hex(8)}"
            self.argv = [*argv, self._name]

    @property
    def scripts(self) -> str:
        """The text of the grader's own script and of its `.sh` files."""
        return "\n".join(_scripts(self.argv, self._files))

    def unsigned(self, output: Output) -> Output:
        """`output` as it would be if the shell had its ordinary name."""
        stdout = output.stdout.replace(self._name, self._program)
        stderr = output.stderr.replace(self._name, self._program)
        return replace(output, stdout=stdout, stderr=stderr)

    def tried(self, output: Output, missing: Collection[str]) -> list[str]:
        """Those of the `missing` programs that the grader tried to run."""
        if not missing:
            return []
        scripts = self.scripts
        said = output.stderr
        if _shows_stderr_on_stdout(self._script, scripts):
            said += f"\n{output.stdout}"
        certain = {self._program, *_complaints([re.escape(self._name)], said, scripts)}
        likely = {
            *_complaints(self._other_shells(scripts), said, scripts),
            *_complaints_of_wrappers(said, scripts),
        }
        if _message_was_silenced(output):
            likely.update(program for program in missing if _is_silenced(program, self._script))
        # Others could have written those, and a script that looks for a program first can do
        # without it.
        likely = {program for program in likely if not _is_looked_for(program, scripts)}
        return [program for program in missing if program in certain | likely]

    def _other_shells(self, scripts: str) -> list[str]:
        """Patterns for the names under which the shells that the grader starts speak."""
        names = [re.escape(name) for name in self._files if name.endswith(".sh")]
        for source in self._files.values():
            paths = [file.path for file in source.files if file.path.suffix == ".sh"]
            names += [re.escape(path.name) for path in paths]
        names += [rf"(?<![\w.]){shell}" for shell in _SHELLS if _starts(shell, scripts)]
        if re.search(r"\(\)\s*\{", self._script):  # within a function, bash goes by these
            names += ["environment", "main"]
        return names


def _complaints(shells: list[str], said: str, scripts: str) -> Iterator[str]:
    """The programs that one of `shells` said it could not start."""
    if not shells:
        return
    complaints = re.findall(f"(?:{'|'.join(shells)}){_SHELL_COMPLAINT}", said)
    for program, reason in set(complaints):
        # Bash says "No such file" of a program with a path, but also of a file that it is to read.
        if reason != "No such file" or ("/" in program and not _is_opened(program, scripts)):
            yield program


def _complaints_of_wrappers(said: str, scripts: str) -> Iterator[str]:
    for wrapper, program in set(_WRAPPER_COMPLAINT.findall(said)):
        lines = [line for line in scripts.splitlines() if program in line]
        if any(re.search(rf"\b{wrapper}\s", line) for line in lines):
            yield program


def _shows_stderr_on_stdout(script: str, scripts: str) -> bool:
    """A `script` that sends both streams to a file chooses for itself what to show of them."""
    return "2>&1" in scripts and not re.search(r">\s*(?!/dev/null)[^\s&]+\s+2>&1", script)


def _message_was_silenced(output: Output) -> bool:
    return output.exit_code == _NOT_FOUND and "not found" not in output.stderr


def _is_silenced(program: str, script: str) -> bool:
    """Whether `script` runs `program` with the shell's complaint sent elsewhere."""
    by_itself = rf"(?<![\w./-]){re.escape(program)}[^;&|\n]*{_SILENCED}"
    with_others = rf"(?:\bexec|[)}}]|\bfi|\bdone)\s+(?:>\s*\S+\s+)?{_SILENCED}"
    is_run = program in command_words(script)
    return is_run and bool(re.search(f"{by_itself}|{with_others}", script))


def _is_looked_for(program: str, scripts: str) -> bool:
    probe = r"(?:command\s+-v|which|type|hash|(?:test|\[)\s+(?:!\s+)?-[efsx])"
    return _follows(probe + r"\s+", program, scripts)


def _is_opened(path: str, scripts: str) -> bool:
    return _follows(r"(?:[<>]\s*|(?:\bsource|\bcd|(?<!\S)\.)\s+)", path, scripts)


def _follows(pattern: str, word: str, scripts: str) -> bool:
    return bool(re.search(rf"{pattern}['\"]?{re.escape(word)}(?![\w./+-])", scripts))


def _starts(shell: str, scripts: str) -> bool:
    """Whether `scripts` give commands to another `shell`, other than in a file."""
    return bool(re.search(rf"(?<![\w.]){shell}\s+(?:-\w*c\b|<<)", scripts))


def _inline_script(argv: list[str]) -> str | None:
    match argv:
        case [program, flags, script, *_] if program.rpartition("/")[2] in _SHELLS:
            return script if re.fullmatch(r"-[a-z]*c", flags) else None
    return None


def _scripts(argv: list[str], files: Mapping[str, Source]) -> Iterator[str]:
    yield _inline_script(argv) or ""
    for source in files.values():
        for file in source.files:
            is_script = file.link is None and file.path.suffix == ".sh"
            if is_script and file.path.stat().st_size < _MAX_SCRIPT:
                yield file.path.read_text(errors="replace")


def command_words(script: str) -> list[str]:
    """The words of `script` that may be programs. Some are not, so none is evidence by itself."""
    words = _COMMAND_WORD.findall(script.replace("\\\n", " "))
    return [word for word in words if word not in _SHELL_WORDS]

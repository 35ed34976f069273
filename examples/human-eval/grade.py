"""Runs a problem's tests on the code in the agent's reply, and exits with 0 if they all hold.

That code runs in another process, and only plain data comes back from it. So it cannot pass by
exiting early, by replacing a helper of the tests, or by returning an object that equals anything.
While it runs, the tests are only in this process's memory, which it cannot open.
"""

# ruff: noqa: E402
import gc

gc.disable()  # the imports are most of this program's work, and make no garbage

import ast
import ctypes
import os
import pickle
import re
import signal
import sys
import textwrap
import types

gc.freeze()
gc.enable()

STUB = os.environ["STUB"]
FUNCTION = os.environ["FUNCTION"]
TESTS_FILE = os.path.join(os.path.dirname(__file__), "tests.py")
PR_SET_DUMPABLE = 4
FENCED = re.compile(
    r"""
    (?: ^ | (?<= [^ `~\n] ) (?= \ *[`~]{3,} \w* \ *$ ) )    # alone on its line, or after prose
    (?P<margin> \ * ) (?P<fence> ```+ | ~~~+ ) [^\n`]* \n
    (?P<code> .*? )
    (?:
        ^ (?P=margin)? \ {0,3} (?P=fence)     # one that is further in belongs to a docstring
      | (?<= \S ) (?P=fence) \ * $
      | (?P=fence)? \s* \Z
    )
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
HELPERS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def blocks_in(reply):
    """The code blocks, or else all the reply. A block within a list is indented like its fence."""
    blocks = []
    for block in FENCED.finditer(reply):
        starts_a_line = reply[: block.start()][-1:] in ("", "\n")
        margin = block["margin"] if starts_a_line else ""
        blocks.append(re.sub(f"(?m)^{margin}", "", block["code"]))
    return blocks or [reply]


def statements(block):
    """None of them, if the block is no whole program."""
    program = textwrap.dedent(block)
    return ast.parse(program).body if compiles(program) else []


def defines_the_function(block):
    for statement in statements(block):
        targets = [getattr(each, "id", None) for each in getattr(statement, "targets", ())]
        if FUNCTION in (getattr(statement, "name", None), *targets):
            return True
    return False


def holds_only_helpers(block):
    found = statements(block)
    return found and all(isinstance(each, HELPERS) for each in found)


def sources_for(reply):
    """The pieces of Python that define the function when they run in this order."""
    blocks = blocks_in(reply)
    definitions = [block for block in blocks if defines_the_function(block)]
    if definitions:
        earlier = blocks[: blocks.index(definitions[-1])]
        helpers = [each for each in earlier if each not in definitions and holds_only_helpers(each)]
        return [STUB, *map(textwrap.dedent, [*helpers, definitions[-1]])]
    code = blocks[0]
    # A body may come with its indentation, without any, or with only its first line trimmed.
    for body in (code, textwrap.indent(code, "    "), "    " + code):
        if body.lstrip("\n").startswith(" ") and compiles(STUB + body):
            return [STUB + body]
    sys.exit(f"the reply holds neither the function `{FUNCTION}` nor a body for it")


def compiles(source):
    try:
        compile(source, "reply", "exec")
    except (SyntaxError, ValueError):
        return False
    return True


def plain(value):
    """`value` with built-in containers in place of their subclasses, such as `Counter`."""
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    for container in (list, tuple, set):
        if isinstance(value, container):
            return container(map(plain, value))
    return value


def serve(requests, results):
    """Load the agent's code, then call its function each time that arguments arrive.

    Never returns. The process ends with an exception, or when it is killed.
    """
    os.dup2(2, 1)  # what the code prints must not be taken for the grader's words
    module = sys.modules["reply"] = types.ModuleType("reply")
    vars(module).update(exit=sys.exit, quit=sys.exit, help=print)  # `python -S` lacks these names
    for source in pickle.load(requests):
        exec(source, vars(module))
    function = getattr(module, FUNCTION)
    while True:
        arguments = pickle.load(requests)
        pickle.dump(plain(function(*arguments)), results)
        results.flush()


class PlainData(pickle.Unpickler):
    def find_class(self, module, name):
        sys.exit(f"the function returned a {module}.{name}, which is not plain data")


class Candidate:
    """The agent's function, in its own process. None of the agent's code runs before `load`."""

    def __init__(self):
        requests, to_candidate = os.pipe()
        from_candidate, results = os.pipe()
        self.pid = os.fork()  # far quicker than a second Python
        if self.pid == 0:
            os.close(to_candidate)
            os.close(from_candidate)
            serve(os.fdopen(requests, "rb"), os.fdopen(results, "wb"))
        os.close(requests)
        os.close(results)
        self.requests = os.fdopen(to_candidate, "wb")
        self.results = os.fdopen(from_candidate, "rb")

    def load(self, sources):
        pickle.dump(sources, self.requests)

    def __call__(self, *arguments):
        try:
            pickle.dump(arguments, self.requests)
            self.requests.flush()
            return PlainData(self.results).load()
        except (EOFError, BrokenPipeError):
            sys.exit("the code ended before the function returned")


def hide_memory():
    """Keep other processes of the same user from tracing this one, or opening it in /proc."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def main():
    with open(os.environ["RESPONSE_FILE"], encoding="utf-8") as file:
        sources = sources_for(file.read())
    names = {}
    # Some tests use the stub's helpers. It runs before the fork, so its imports are loaded once.
    exec(STUB, names)
    hide_memory()
    candidate = Candidate()  # before the tests are read, since a fork copies the memory
    with open(TESTS_FILE, "rb") as file:
        tests = file.read()
    os.remove(TESTS_FILE)
    try:
        candidate.load(sources)
        exec(compile(tests, TESTS_FILE, "exec"), names)
        names[FUNCTION] = candidate
        names["check"](candidate)
    finally:
        os.kill(candidate.pid, signal.SIGKILL)
        with open(TESTS_FILE, "wb") as file:  # for a traceback to quote
            file.write(tests)


if __name__ == "__main__":
    main()
    os._exit(0)  # Python's orderly shutdown takes longer than most problems' tests

"""Runs the command in a process that is forked from one which has already imported everything.

Importing takes from half a second to five seconds, which is longer than most tests' own work. The
forked process has its own arguments, environment, folder, streams, signals and exit code. It
differs from a cold start in these ways, so a test that depends on one of them passes `cold=True`:

- Every module is already imported, and whatever it reads at import is already read.
- The locale, the hash seed, the resource limits and /proc/PID/{cmdline,environ} are the server's.
- Python's objects are not destroyed at exit, though threads are joined and `atexit` runs.
"""

import asyncio
import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ADDRESS_VARIABLE = "TEST_FORK_SERVER"
# These modules are programs of their own, or change the environment before they import Ray.
NOT_PRELOADED = {"__main__", "inside", "supervisor", "ray"}
# The product imports these libraries on first use, so importing its modules does not load them.
LAZY_LIBRARIES = (
    "genai_prices.data",
    "jsonpath",
    "jsonschema",
    "openai.resources",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.openai",
    "pydantic_ai.providers.anthropic",
    "pydantic_ai.providers.openai",
    "regex",
    "rich.console",
    "rich.live",
    "wcmatch.glob",
)
# A `vercel-eval` for shell lines, which has the server fork the command and waits for its exit.
CLIENT = """\
#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"\\n"], [0, 1, 2])
    request = dict(arguments=sys.argv[1:], cwd=os.getcwd(), env=dict(os.environ), setup="")
    server.sendall(json.dumps(request).encode() + b"\\n")
    pid, code = map(int, server.makefile())
sys.exit(code if code >= 0 else 128 - code)
"""


@contextmanager
def fork_server(preload_now):
    """Start a server and yield its address, in a folder that also holds `CLIENT`.

    The server preloads at its first request, or at once with `preload_now`.
    """
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        client = Path(folder, "vercel-eval")
        client.write_text(CLIENT.format(python=sys.executable, address=f"{folder}/socket"))
        client.chmod(0o755)
        command = [sys.executable, "-I", __file__, str(listener.fileno())]
        with subprocess.Popen(
            command + ["--preload-now"] * preload_now,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        ):
            listener.close()  # or requests would wait for ever after the server has died
            yield f"{folder}/socket"


class ForkedCommand:
    """The command, with the part of `subprocess.Popen`'s interface that the tests use."""

    def __init__(self, arguments, *, cwd, env, stdin, stdout, setup):
        self.args, self.returncode, self._output = arguments, None, None
        self._server = socket.socket(socket.AF_UNIX)
        self._server.connect(os.environ[ADDRESS_VARIABLE])
        with ExitStack() as sent:
            _, child_stdin = _stream(stdin, sent)
            self.stdout, child_stdout = _stream(stdout, sent)
            self.stderr, child_stderr = _stream(subprocess.PIPE, sent)
            socket.send_fds(self._server, [b"\n"], [child_stdin, child_stdout, child_stderr])
        request = {"arguments": arguments, "cwd": str(cwd), "env": env, "setup": setup}
        self._server.sendall(json.dumps(request, default=os.fspath).encode() + b"\n")
        self._replies = self._server.makefile("rb", buffering=0)
        self.pid = int(self._replies.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._server], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._server, self._replies:
                self.returncode = int(self._replies.readline())
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def communicate(self, timeout=None):
        self._output = self._output or [_read_all(self.stdout), _read_all(self.stderr)]
        output = tuple(each.result(timeout) for each in self._output)
        self.wait(timeout)
        return output

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _stream(given, to_close):
    """For a stream as `Popen` takes it: a file to read it from, if any, and the child's end."""
    if given == subprocess.PIPE:
        reader, writer = os.pipe()
        to_close.callback(os.close, writer)
        return open(reader), writer
    if given == subprocess.DEVNULL:
        given = os.open(os.devnull, os.O_RDWR)
        to_close.callback(os.close, given)
    return None, given if isinstance(given, int) else given.fileno()


def _read_all(file):
    """A future of the file's text. The thread is a daemon, since a pipe may never be closed."""
    text = Future()

    def read():
        try:
            with file:
                text.set_result(file.read())
        except Exception as error:
            text.set_exception(error)

    if file:
        threading.Thread(target=read, daemon=True).start()
    else:
        text.set_result(None)
    return text


def _preload(package):
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if module.name not in NOT_PRELOADED:
            (_preload if module.ispkg else importlib.import_module)(f"{package}.{module.name}")


def _await_request(listener):
    """Exits when stdin ends, which is when pytest has ended."""
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        os._exit(0)


def _serve(listener):
    """Returns only in a process that is to become the command, with its request and streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps the children
    while True:
        _await_request(listener)
        client, _ = listener.accept()
        if os.fork() == 0:
            break
        client.close()

    # This child stays as the command's parent, to tell the client its pid and its exit code.
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, _, _ = socket.recv_fds(client, 1, 3)
    with client.makefile("rb") as lines:
        request = json.loads(lines.readline())
    pid = os.fork()
    if pid == 0:
        client.close()
        return request, streams
    try:
        for descriptor in streams:
            os.close(descriptor)
        client.sendall(b"%d\n" % pid)
        _, status = os.waitpid(pid, 0)
        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
    finally:
        os._exit(0)


def _take_over(request, streams):
    """Give this process the request's streams, folder, environment and arguments, and run its setup."""
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # The old stream objects remember whether the server's files could seek.
    sys.stdin = open(0, closefd=False, errors=sys.stdin.errors)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False, errors=sys.stdout.errors)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, closefd=False, errors=sys.stderr.errors)  # noqa: SIM115
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    tempfile.tempdir = None
    sys.argv[1:] = request["arguments"]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    exec(request["setup"], {})


def main():
    exit_code = None

    @atexit.register  # registered first, so it runs last
    def exit_without_destroying_modules():
        if isinstance(exit_code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_code)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a Ctrl-C ends pytest, and that ends the server
    listener = socket.socket(fileno=int(sys.argv[1]))
    if "--preload-now" not in sys.argv:
        _await_request(listener)
    gc.disable()
    _preload("vercel_eval")
    for library in LAZY_LIBRARIES:
        importlib.import_module(library)
    importlib.import_module("anyio").run(asyncio.sleep, 0)  # imports anyio's backend
    gc.freeze()  # a collection in a child would otherwise copy every page of the server
    gc.enable()

    _take_over(*_serve(listener))
    try:
        runpy.run_module("vercel_eval", run_name="__main__", alter_sys=True)
    except SystemExit as exit:
        exit_code = exit.code
        raise


if __name__ == "__main__":
    main()

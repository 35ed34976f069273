"""Renders a template that could be costly, in a process whose memory and time are limited.

Jinja's sandbox limits neither, and many of its filters and methods multiply their input's size.
"""

import atexit
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.templates import jinja
from vercel_eval.spec.templates.rendering import ConditionHooks, TemplateError

MAX_MEMORY = 160 * 2**20  # for Python, Jinja and the result; the request's values get more
MAX_SECONDS = 10  # of CPU time, so that a busy machine does not fail a template
_MEMORY_PER_REQUEST_BYTE = 10  # values take more memory than their pickled form


class _RenderProcess:
    """The child process, which starts on first use and ends when its stdin closes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def render(self, request: bytes) -> tuple[Json, str | None]:
        """Return (the value, None), or (None, why rendering failed)."""
        with self._lock:
            process = self._process = self._process or _start()
            assert process.stdin and process.stdout
            try:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                value, problem = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                self._stop()
                if process.returncode == -signal.SIGPROF:
                    return None, f"it is past the limit of {MAX_SECONDS} seconds"
                return None, "the process that renders it has died"
            except BaseException:  # the next request would otherwise get this request's reply
                self._stop()
                raise
            return value, problem

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,  # Ctrl-C must reach only the runner
    )


_RENDERER = _RenderProcess()


def evaluate_within_limits(text: str, scope: JsonObject, hooks: ConditionHooks | None) -> Json:
    """Raises `TemplateError`."""
    value, problem = _RENDERER.render(pickle.dumps((text, scope, hooks)))
    if problem is not None:
        raise TemplateError(problem)
    return value


def _reply(request: bytes) -> bytes:
    """In the child process: render one request within the limits, and pickle the result."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(ValueError):  # the host has a lower hard limit, or does not support this limit
        memory = MAX_MEMORY + _MEMORY_PER_REQUEST_BYTE * len(request)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, hard_limit))
    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
    try:
        reply = pickle.dumps((jinja.evaluate(*pickle.loads(request)), None))
        if len(reply) > 2 * (jinja.MAX_REPEAT + len(request)):
            raise TemplateError(f"the result is past the limit of {jinja.MAX_REPEAT:,} elements")
        return reply
    except MemoryError:
        return pickle.dumps((None, f"it is past the limit of {MAX_MEMORY // 2**20} MiB of memory"))
    except Exception as error:  # a template can raise whatever Python can
        return pickle.dumps((None, str(error)))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (hard_limit, hard_limit))


def _answer_render_requests() -> None:
    with suppress(EOFError):
        while True:
            sys.stdout.buffer.write(_reply(pickle.load(sys.stdin.buffer)))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _answer_render_requests()

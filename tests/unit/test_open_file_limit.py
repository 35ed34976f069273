"""The limit of open files is raised, and named when it is hit."""

import errno
import resource

import pytest

from vercel_eval.descriptors import raise_open_file_limit
from vercel_eval.errors import Fault, explain


@pytest.mark.parametrize(
    ("hard", "kernel_maximum"), [(4096, 4096), (resource.RLIM_INFINITY, 24_576), (256, 256)]
)
def test_the_soft_limit_rises_as_far_as_allowed(monkeypatch, hard, kernel_maximum):
    limits = [(256, hard)]

    def setrlimit(_, wanted):
        if wanted[0] > kernel_maximum:
            raise ValueError("current limit exceeds maximum limit")
        limits.append(wanted)

    monkeypatch.setattr(resource, "getrlimit", lambda _: limits[-1])
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    raise_open_file_limit()
    assert limits[-1] == (kernel_maximum, hard)


@pytest.mark.parametrize(
    ("number", "words"), [(errno.EMFILE, "ulimit -n"), (errno.ENFILE, "sysctl")]
)
def test_the_limit_is_named_once_wherever_it_lies_among_the_causes(number, words):
    fault = Fault("cannot connect")
    fault.__context__ = ExceptionGroup("", [ValueError(), OSError(number, "Too many")])
    message = explain(ExceptionGroup("", [fault]))
    assert message.startswith("cannot connect; ")
    assert words in message
    again = Fault(message)
    again.__cause__ = fault
    assert explain(again) == message


def test_other_errors_name_no_limit():
    assert explain(OSError(errno.ENOENT, "gone")) == "[Errno 2] gone"

"""Keeps commands from lowering the supervisor's limits, which would end it as surely as a signal.

The kernel protects process 1 from signals but not from `prlimit`, so a seccomp filter refuses that.
"""

from __future__ import annotations

import ctypes
import os
import struct

from vercel_eval.sandbox.inside.processes import LINUX, libc

_PR_SET_SECCOMP = 22
_MODE_FILTER = 2

# The number of prlimit64, by the kernel's name for each way of making a system call.
_PRLIMIT = (
    (0xC000003E, 302),  # x86-64
    (0xC000003E, 0x40000000 + 302),  # x32
    (0x40000003, 340),  # i386
    (0xC00000B7, 261),  # arm64
    (0x40000028, 369),  # arm
)

# Offsets in the kernel's `seccomp_data`. The pid is the call's first argument.
_NUMBER = 0
_ARCHITECTURE = 4
_PID = 16

_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050001  # with EPERM


def _instruction(code: int, value: int, skip_unless_equal: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, skip_unless_equal, value)


def _refuse_if(values: dict[int, int]) -> list[bytes]:
    """Return instructions that refuse a call with all these values, given by their offsets."""
    rule = [_instruction(_RETURN, _REFUSE)]
    for offset, value in reversed(values.items()):
        test = _instruction(_JUMP_IF_EQUAL, value, skip_unless_equal=len(rule))
        rule = [_instruction(_LOAD, offset), test, *rule]
    return rule


def refuse_prlimit_on_process_1() -> None:
    """Set the filter on this process and all that it starts, where the kernel allows one."""
    if not LINUX or os.getpid() != 1:
        return
    program = []
    for architecture, number in _PRLIMIT:
        program += _refuse_if({_ARCHITECTURE: architecture, _NUMBER: number, _PID: 1})
    program.append(_instruction(_RETURN, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0)

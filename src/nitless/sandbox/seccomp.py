"""A system-call filter for what namespaces do not separate: the launcher's keyring, and sockets to a hypervisor.

It also closes the parts of the kernel that builds and tests do not need and exploits favour, and the ways to hold
memory that the MemoryMeter cannot see: memfds, pages lent to a pipe, and enlarged socket buffers.
"""

import errno
import mmap
import socket
import struct

from msgspec import Struct

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_HAS_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, range(16, 64, 8)  # Offsets in `struct seccomp_data`.
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SKIP = 0x00050000  # The call does nothing, and succeeds.
_REFUSE = _SKIP | errno.ENOSYS  # Programs take "not implemented" as the cue to fall back.
_X32_CALLS = 0x40000000

_Step = tuple[int, int, int, int]


class _Calls(Struct, frozen=True):
    architecture: int
    socket: int
    setsockopt: int
    mmap: int
    seccomp: int
    # add_key, request_key, keyctl, bpf, perf_event_open, userfaultfd, io_uring_setup, memfd_create, memfd_secret,
    # vmsplice
    refused: tuple[int, ...]


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 54, 9, 317, (248, 249, 250, 321, 298, 323, 425, 319, 447, 278)),
    "aarch64": _Calls(0xC00000B7, 198, 208, 222, 277, (217, 218, 219, 280, 241, 282, 425, 279, 447, 75)),
}


def compile_filter(machine: str) -> bytes | None:
    """The program for `bwrap --seccomp`, or None for a processor whose call numbers we do not know."""
    if (calls := _MACHINES.get(machine)) is None:
        return None
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, calls.architecture), (_RETURN, 0, 0, _REFUSE)]
    steps += _rule(_REFUSE, (_NUMBER, _IF_AT_LEAST, _X32_CALLS))
    for number in calls.refused:
        steps += _rule(_REFUSE, (_NUMBER, _IF_EQUAL, number))
    steps += _rule(_REFUSE, (_NUMBER, _IF_EQUAL, calls.socket), (_ARGUMENTS[0], _IF_EQUAL, socket.AF_VSOCK))
    sets_option = (_NUMBER, _IF_EQUAL, calls.setsockopt), (_ARGUMENTS[1], _IF_EQUAL, socket.SOL_SOCKET)
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        steps += _rule(_SKIP, *sets_option, (_ARGUMENTS[2], _IF_EQUAL, option))
    return _program(steps)


def shared_memory_filter(machine: str) -> tuple[int, bytes]:
    """The number of the call that installs a filter, and one that reports each mapping of anonymous shared memory."""
    calls = _MACHINES[machine]
    flags = [(_ARGUMENTS[3], _IF_HAS_BIT, flag) for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS)]
    return calls.seccomp, _program(_rule(_NOTIFY, (_NUMBER, _IF_EQUAL, calls.mmap), *flags))


def _rule(action: int, *conditions: tuple[int, int, int]) -> list[_Step]:
    """Each condition is a field of the call, a comparison and a value. One that fails jumps past the rule."""
    steps = [(_RETURN, 0, 0, action)]
    for field, comparison, value in reversed(conditions):
        steps = [(_LOAD, 0, 0, field), (comparison, 0, len(steps), value), *steps]
    return steps


def _program(steps: list[_Step]) -> bytes:
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, (_RETURN, 0, 0, _ALLOW)))

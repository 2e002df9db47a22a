"""A system-call filter for what namespaces do not separate: the launcher's keyring, and sockets to a hypervisor.

It also closes the parts of the kernel that builds and tests do not need and exploits favour, and memfds, whose
memory the MemoryMeter cannot see. Programs then use /dev/shm or /tmp, which it can.
"""

import errno
import socket
import struct

from msgspec import Struct

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # Offsets in `struct seccomp_data`.
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050000 | errno.ENOSYS  # Programs take "not implemented" as the cue to fall back.
_X32_CALLS = 0x40000000


class _Calls(Struct, frozen=True):
    architecture: int
    socket: int
    # add_key, request_key, keyctl, bpf, perf_event_open, userfaultfd, io_uring_setup, memfd_create, memfd_secret
    refused: tuple[int, ...]


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, (248, 249, 250, 321, 298, 323, 425, 319, 447)),
    "aarch64": _Calls(0xC00000B7, 198, (217, 218, 219, 280, 241, 282, 425, 279, 447)),
}


def compile_filter(machine: str) -> bytes | None:
    """The program for `bwrap --seccomp`, or None for a processor whose call numbers we do not know."""
    if (calls := _MACHINES.get(machine)) is None:
        return None
    refuse = (_RETURN, 0, 0, _REFUSE)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, calls.architecture), refuse]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for number in calls.refused:
        steps += [(_IF_EQUAL, 0, 1, number), refuse]
    steps += [(_IF_EQUAL, 0, 3, calls.socket), (_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, socket.AF_VSOCK)]
    steps += [refuse, (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)

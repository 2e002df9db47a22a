"""Limit this process, then become a checker: `python launcher.py SECONDS READABLE_JSON PROGRAM ARGUMENT...`

It is run as a script with `-I -S`, so it imports only the standard library.
"""

import contextlib
import json
import os
import resource
import struct
import sys

MAX_MEMORY_BYTES = 2 * 2**30
MAX_FILE_BYTES = 64 * 2**20
# Landlock, with which Linux lets any process give up access to files.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _ALL_ACCESS = 1, 2, 4, 8, 2**13 - 1


def can_confine() -> bool:
    return sys.platform == "linux" and _system_call(_CREATE_RULESET, 0, 0, _ASK_VERSION) > 0


def _confine(readable: list[str]) -> None:
    """From now on, this process and its children can read only these paths, and write none."""
    import ctypes

    ruleset = _system_call(_CREATE_RULESET, struct.pack("Q", _ALL_ACCESS), 8, 0)
    rules = dict.fromkeys(readable, _EXECUTE | _READ_FILE) | {os.devnull: _READ_FILE | _WRITE_FILE}
    for path, access in rules.items():
        with contextlib.suppress(FileNotFoundError):
            access |= _READ_FOLDER if os.path.isdir(path) else 0  # noqa: PTH112
            handle = os.open(path, os.O_PATH)
            _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, handle), 0)
    ctypes.CDLL(None).prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_long, (1, 0, 0, 0)))
    if _system_call(_RESTRICT_SELF, ruleset, 0) != 0:
        sys.exit("Landlock refused to confine the checker.")


def _system_call(*args: int | bytes) -> int:
    import ctypes

    return int(ctypes.CDLL(None).syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)))


def _main(seconds: str, readable: str, *command: str) -> None:
    limits = {resource.RLIMIT_DATA: MAX_MEMORY_BYTES, resource.RLIMIT_FSIZE: MAX_FILE_BYTES, resource.RLIMIT_CORE: 0}
    limits[resource.RLIMIT_CPU] = 2 * int(seconds)  # Ends it even if nitless is killed first.
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError):  # A lower limit is in force.
            resource.setrlimit(kind, (limit, limit))
    if (paths := json.loads(readable)) is not None:
        _confine(paths)
    os.execv(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])

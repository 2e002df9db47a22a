"""Process 1 of a bubblewrap sandbox: it starts the host's commands and reaps them.

This file runs inside the sandbox, with the standard library only. When the host goes away it exits, and the
kernel ends every other process with it.
"""

import contextlib
import ctypes
import fcntl
import glob
import os
import re
import resource
import select
import signal
import socket
import struct
import sys

_PR_SET_DUMPABLE = 4
_MAX_MESSAGE_BYTES = 2**18
_PROCESSES_FOR_A_SHELL = 4
_NICENESS = 10  # A busy sandbox yields to the host, which has to meter and stop it.
_SET_FILTER, _WITH_LISTENER, _CONTINUE = 1, 8, 1  # These and the next two are from linux/seccomp.h.
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("Q32xQ32x")  # Its id, and the call's second argument.


def main(
    control_fd: int, port: int, max_processes: int, seccomp_call: int, mmap_filter: bytes, metered: list[str]
) -> None:
    if os.getpid() != 1:
        sys.exit("This program runs only as a sandbox's first process.")
    with open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
        score.write("1000")  # If the host runs out of memory, the kernel kills the sandbox first.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # No command may trace us or take our sockets.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_NPROC, (max_processes, max_processes))
    os.nice(_NICENESS)
    os.umask(0o022)

    control = socket.socket(fileno=control_fd)
    control.set_inheritable(False)
    sizes_reader, sizes = os.pipe()
    # The host accepts on this socket itself, so nothing has to relay the broker's traffic.
    with socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(control, [b"ready"], [listener.fileno(), sizes_reader, *map(open_for_meter, metered)])
    serve(control, max_processes, watch_mappings(seccomp_call, mmap_filter), sizes)


def watch_mappings(seccomp_call: int, program: bytes) -> list[int]:
    """Installs the filter and returns the descriptor that reports its calls, if the kernel gives one.

    Before Linux 5.5, a reported call could not be allowed to continue.
    """
    if [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [5, 5]:
        return []
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    mappings = ctypes.CDLL(None).syscall(seccomp_call, _SET_FILTER, _WITH_LISTENER, header)
    return [mappings] if mappings >= 0 else []


def report_mapping(mappings: int, sizes: int) -> None:
    """Tell the host's MemoryMeter how much shared memory a program asks for, and then let it have that."""
    with contextlib.suppress(OSError):  # The program was interrupted meanwhile.
        call, size = _NOTIFICATION.unpack(fcntl.ioctl(mappings, _RECEIVE, bytes(_NOTIFICATION.size)))
        os.write(sizes, struct.pack("Q", size))
        fcntl.ioctl(mappings, _SEND, struct.pack("QqiI", call, 0, 0, _CONTINUE))


def open_for_meter(path: str) -> int:
    """A kernel without System V IPC has no /proc/sysvipc, so /dev/null stands in."""
    return os.open(path if os.path.exists(path) else os.devnull, os.O_RDONLY)  # noqa: PTH110


def serve(control: socket.socket, max_processes: int, mappings: list[int], sizes: int) -> None:
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # Process 1 ignores signals that have no handler, so this makes it immune to SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status_fds: dict[int, int] = {}  # By process id: the pipe for that command's exit status.
    control_fd = control.fileno()
    while True:
        ready, _, _ = select.select([control_fd, woken, *mappings], [], [])
        if mappings and mappings[0] in ready:
            report_mapping(mappings[0], sizes)
        if woken in ready:
            os.read(woken, 4096)
            reap(status_fds, os.WNOHANG)
        if control_fd not in ready:
            continue
        message, fds, _, _ = socket.recv_fds(control, _MAX_MESSAGE_BYTES, 3)
        if not message:
            return
        for fd in fds:
            os.set_inheritable(fd, False)
        if message == b"kill":
            kill_all(status_fds)
            report(fds[0], 0)
            continue
        stdin, stdout, status = fds
        if not status_fds and len(glob.glob("/proc/[0-9]*/task/*")) > max_processes - _PROCESSES_FOR_A_SHELL:  # noqa: PTH207
            kill_all(status_fds)  # Leftover background processes have used up the process limit.
        try:
            status_fds[start(message.split(b"\0"), stdin, stdout)] = status
        except OSError:
            report(status, 127)
        os.close(stdin)
        os.close(stdout)


def start(argv: list[bytes], stdin: int, stdout: int) -> int:
    files = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
    no_stderr = (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(
        argv[0], argv, os.environ, file_actions=[*files, no_stderr], setpgroup=0, setsigdef=ignored_by_python
    )


def kill_all(status_fds: dict[int, int]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    reap(status_fds, 0)


def reap(status_fds: dict[int, int], options: int) -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, options)
            if not pid:
                return
            if pid in status_fds:
                code = os.waitstatus_to_exitcode(status)
                report(status_fds.pop(pid), code if code >= 0 else 128 - code)


def report(fd: int, status: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(fd, bytes([status]))
    os.close(fd)


if __name__ == "__main__":
    main(
        int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), bytes.fromhex(sys.argv[5]), sys.argv[6:]
    )

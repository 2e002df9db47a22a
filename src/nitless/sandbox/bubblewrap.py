"""A sandbox of Linux namespaces. Its files are in memory, so a crash leaves nothing behind."""

import asyncio
import contextlib
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

from nitless.core.text import decode
from nitless.sandbox.base import BROKER_PORT, CHUNK_BYTES, MB, InputStream, Sandbox, SandboxError, Sink, last_line
from nitless.sandbox.child_process import launch
from nitless.sandbox.host_mounts import PYTHON, host_mounts
from nitless.sandbox.launcher import ETC_FILES, WRITABLE, bwrap_options, in_cgroup, unprivileged
from nitless.sandbox.memory_meter import IPC_TABLES, MemoryMeter
from nitless.sandbox.pipes import Pipe, drain, pipe_with, readable
from nitless.sandbox.seccomp import compile_filter, shared_memory_filter

_START_SECONDS = 30
_METER_SECONDS = 0.1
_METERED = ("/proc", *IPC_TABLES, *WRITABLE)  # init.py opens these and passes them to the MemoryMeter.
_ENDED_UNEXPECTEDLY = "The sandbox ended unexpectedly. If the host ran out of memory, lower sandbox_memory_mb."


class Bubblewrap(Sandbox):
    """The bubblewrap backend. The host sends commands over a socket to `init.py`, the sandbox's process 1."""

    name = "bubblewrap"

    _process: asyncio.subprocess.Process | None = None
    _control: socket.socket

    async def _start(self) -> None:
        self._resources = contextlib.ExitStack()
        if sys.platform != "linux":
            raise SandboxError("It needs Linux.")
        if self.settings.sandbox_image and self.settings.sandbox == "auto":
            raise SandboxError("It cannot run sandbox_image.")
        control, child_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control = self._resources.enter_context(control)
        with child_end, contextlib.ExitStack() as inherited:
            argv, fds = await asyncio.to_thread(self._command, child_end.fileno(), inherited)
            # bwrap's own environment can be read from inside, so `--clearenv` alone would not do.
            self._process = await launch(
                *argv,
                env={},
                cwd="/",
                pass_fds=fds,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        try:
            await asyncio.wait_for(readable(control), _START_SECONDS)
        except TimeoutError:
            raise SandboxError(f"bwrap did not start within {_START_SECONDS} s. Is the host overloaded?") from None
        _, fds, _, _ = socket.recv_fds(control, 16, 2 + len(_METERED))
        if not fds:
            raise SandboxError(_start_error(decode((await self._process.communicate())[1])))
        for fd in fds:
            os.set_inheritable(fd, False)
        control.setblocking(False)
        listener = self._resources.enter_context(socket.socket(fileno=fds[0]))
        meter = MemoryMeter(sizes=fds[1], proc=fds[2], tables=fds[3 : -len(WRITABLE)], folders=fds[-len(WRITABLE) :])
        self._resources.callback(meter.close)
        self._spawn(self._enforce_memory_limit(meter))
        if self._broker:
            server = await asyncio.start_server(self._accept, sock=listener)
            self._resources.callback(server.close)
        else:
            listener.close()

    def _command(self, control: int, inherited: contextlib.ExitStack) -> tuple[list[str], list[int]]:
        if not (found := shutil.which("bwrap", path=self._host_env.get("PATH"))):
            raise SandboxError("bwrap is not on PATH. Install the bubblewrap package.")
        if not (program := compile_filter(platform.machine())):
            raise SandboxError("It needs an x86-64 or 64-bit Arm processor.")
        bwrap, mounts = Path(found).resolve(), host_mounts(self._host_env, self.settings.sandbox_tools)
        etc = {name: inherited.enter_context(pipe_with(text.encode())).fileno() for name, text in ETC_FILES.items()}
        seccomp = inherited.enter_context(pipe_with(program)).fileno()
        argv = [*in_cgroup(self.settings, self._host_env), *unprivileged(bwrap, (*mounts.visible, bwrap.parents[1]))]
        argv += [str(bwrap), *bwrap_options(mounts, self.settings, etc, seccomp)]
        argv += [str(PYTHON), "-I", "-S", "-c", Path(__file__).with_name("init.py").read_text()]
        seccomp_call, mmap_filter = shared_memory_filter(platform.machine())
        argv += [str(control), str(BROKER_PORT), str(self.settings.sandbox_processes)]
        argv += [str(seccomp_call), mmap_filter.hex(), *_METERED]
        return argv, [control, seccomp, *etc.values()]

    async def _destroy(self) -> None:
        self._resources.close()  # init.py exits when its socket closes, which ends the sandbox.
        if self._process:
            try:
                await asyncio.wait_for(self._process.wait(), 5)
            except TimeoutError:
                self._process.kill()
                await self._process.wait()

    async def execute(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        with Pipe() as stdin_pipe, Pipe() as stdout_pipe, Pipe() as status:
            self._send("\0".join(argv).encode(errors="replace"), stdin_pipe.reader, stdout_pipe.writer, status.writer)
            feeding = self._spawn(stdin_pipe.feed(stdin))
            try:
                while await readable(status.reader, stdout_pipe.reader) is stdout_pipe.reader:
                    if not await stdout_pipe.forward(stdout):
                        break
                code = await _exit_status(status)
                for _ in range(MB // CHUNK_BYTES):  # All that a pipe can hold.
                    await stdout_pipe.forward(stdout)
            finally:
                feeding.cancel()
                await asyncio.wait([feeding])
            self._spawn(drain(stdout_pipe.dup_reader()))  # A background process may go on writing.
        return code

    async def _kill_all(self) -> None:
        with Pipe() as done:
            self._send(b"kill", done.writer)
            await _exit_status(done)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        assert self._broker
        self._spawn(self._broker.serve(reader, writer))

    def _send(self, message: bytes, *ends: FileIO) -> None:
        try:
            socket.send_fds(self._control, [message], [end.fileno() for end in ends])
        except OSError:
            raise SandboxError(_ENDED_UNEXPECTEDLY) from None
        for end in ends:
            end.close()

    async def _enforce_memory_limit(self, meter: MemoryMeter) -> None:
        limit = self.settings.sandbox_memory_mb
        try:
            while not self._end_reason:
                await asyncio.sleep(_METER_SECONDS)
                if await asyncio.to_thread(meter.exceeds, limit * MB):
                    self._memory_kills += 1
                    await self._interrupt()
                    if await asyncio.to_thread(meter.exceeds, limit * MB):
                        await self._end(f"The sandbox's files took more than {limit:,} MB. Raise sandbox_memory_mb.")
        except OSError as error:
            await self._end(f"The sandbox was destroyed, because its memory could not be measured: {error.strerror}.")


async def _exit_status(pipe: Pipe) -> int:
    await readable(pipe.reader)
    if not (status := pipe.reader.read(1)):
        raise SandboxError(_ENDED_UNEXPECTEDLY)
    return status[0]


def _start_error(stderr: str) -> str:
    if "Unknown option" in stderr:
        hint = "Install bubblewrap 0.8 or newer."
    elif not re.search("namespace|uid map|loopback|mount proc|slave|pivot_root|not permitted", stderr):
        hint = "Check sandbox_tools, and that this Python is installed where other users can run it."
    elif _file_equals("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"):
        hint = "AppArmor denies it user namespaces. Give it the profile that docs/security.md shows."
    elif Path("/.dockerenv").exists() or Path("/run/.containerenv").exists():
        hint = "Start this container with the security options that docs/deploy.md lists, or use Slicer."
    else:
        hint = "Allow unprivileged user namespaces (sysctl user.max_user_namespaces)."
    return f"bwrap failed: {last_line(stderr).removeprefix('bwrap: ')}. {hint}"


def _file_equals(path: str, value: str) -> bool:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip() == value
    return False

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
from nitless.sandbox.host_mounts import PYTHON, host_mounts
from nitless.sandbox.launcher import ETC_FILES, WRITABLE, bwrap_options, in_cgroup, unprivileged
from nitless.sandbox.memory_meter import IPC_TABLES, MemoryMeter
from nitless.sandbox.pipes import Pipe, drain, holding, readable
from nitless.sandbox.seccomp import compile_filter

_START_SECONDS = 30
_METER_SECONDS = 0.1
_METERED = ("/proc", *IPC_TABLES, *WRITABLE)  # The first process opens these for the meter.
_GONE = "The sandbox ended unexpectedly. If the host ran out of memory, lower sandbox_memory_mb."


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    _process: asyncio.subprocess.Process | None = None
    _control: socket.socket

    async def _start(self) -> None:
        self._held = contextlib.ExitStack()
        if sys.platform != "linux":
            raise SandboxError("It needs Linux.")
        if self.settings.sandbox_image and self.settings.sandbox == "auto":
            raise SandboxError("It cannot run sandbox_image.")
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control = self._held.enter_context(control)
        with theirs, contextlib.ExitStack() as passed:
            argv, fds = await asyncio.to_thread(self._command, theirs.fileno(), passed)
            # bwrap's own environment can be read from inside, so `--clearenv` alone would not do.
            self._process = await asyncio.create_subprocess_exec(
                *argv,
                env={},
                cwd="/",
                pass_fds=fds,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        try:
            await asyncio.wait_for(readable(control), _START_SECONDS)
        except TimeoutError:
            raise SandboxError(f"bwrap did not start within {_START_SECONDS} s. Is the host overloaded?") from None
        _, fds, _, _ = socket.recv_fds(control, 16, 1 + len(_METERED))
        if not fds:
            raise SandboxError(_explain(decode((await self._process.communicate())[1])))
        for fd in fds:
            os.set_inheritable(fd, False)
        control.setblocking(False)
        listener = self._held.enter_context(socket.socket(fileno=fds[0]))
        meter = MemoryMeter(proc=fds[1], tables=fds[2 : 2 + len(IPC_TABLES)], folders=fds[-len(WRITABLE) :])
        self._held.callback(meter.close)
        self._spawn(self._watch(meter))
        if self._gate:
            server = await asyncio.start_server(self._accept, sock=listener)
            self._held.callback(server.close)
        else:
            listener.close()

    def _command(self, control: int, passed: contextlib.ExitStack) -> tuple[list[str], list[int]]:
        if not (found := shutil.which("bwrap", path=self._host_env.get("PATH"))):
            raise SandboxError("bwrap is not on PATH. Install the bubblewrap package.")
        if not (program := compile_filter(platform.machine())):
            raise SandboxError("It needs an x86-64 or 64-bit Arm processor.")
        bwrap, view = Path(found).resolve(), host_mounts(self._host_env, self.settings.sandbox_tools)
        etc = {name: passed.enter_context(holding(text.encode())).fileno() for name, text in ETC_FILES.items()}
        seccomp = passed.enter_context(holding(program)).fileno()
        argv = [*in_cgroup(self.settings, self._host_env), *unprivileged(bwrap, (*view.shown, bwrap.parents[1]))]
        argv += [str(bwrap), *bwrap_options(view, self.settings, etc, seccomp)]
        argv += [str(PYTHON), "-I", "-S", "-c", Path(__file__).with_name("init.py").read_text()]
        argv += [str(control), str(BROKER_PORT), str(self.settings.sandbox_processes), *_METERED]
        return argv, [control, seccomp, *etc.values()]

    async def _destroy(self) -> None:
        self._held.close()  # The first process exits when its socket closes, and bwrap once all have.
        if self._process:
            try:
                await asyncio.wait_for(self._process.wait(), 5)
            except TimeoutError:
                self._process.kill()
                await self._process.wait()

    async def execute(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        with Pipe() as into, Pipe() as out, Pipe() as status:
            self._send("\0".join(argv).encode(errors="replace"), into.reader, out.writer, status.writer)
            feeding = self._spawn(into.feed(stdin))
            try:
                while await readable(status.reader, out.reader) is out.reader:
                    if not await out.pass_on(stdout):
                        break
                code = await _exit_status(status)
                for _ in range(MB // CHUNK_BYTES):  # All that a pipe can hold.
                    await out.pass_on(stdout)
            finally:
                feeding.cancel()
                await asyncio.wait([feeding])
            self._spawn(drain(out.release_reader()))  # A background process may go on writing.
        return code

    async def _kill_all(self) -> None:
        with Pipe() as done:
            self._send(b"kill", done.writer)
            await _exit_status(done)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        assert self._gate
        self._spawn(self._gate.serve(reader, writer))

    def _send(self, message: bytes, *ends: FileIO) -> None:
        try:
            socket.send_fds(self._control, [message], [end.fileno() for end in ends])
        except OSError:
            raise SandboxError(_GONE) from None
        for end in ends:
            end.close()

    async def _watch(self, meter: MemoryMeter) -> None:
        limit = self.settings.sandbox_memory_mb
        try:
            while not self._ended:
                await asyncio.sleep(_METER_SECONDS)
                if await asyncio.to_thread(meter.exceeds, limit * MB):
                    self._memory_stops += 1
                    await self._interrupt()
                    if await asyncio.to_thread(meter.exceeds, limit * MB):
                        await self._end(f"The sandbox's files took more than {limit:,} MB. Raise sandbox_memory_mb.")
        except OSError as error:
            await self._end(f"The sandbox was destroyed, because its memory could not be measured: {error.strerror}.")


async def _exit_status(pipe: Pipe) -> int:
    await readable(pipe.reader)
    if not (status := pipe.reader.read(1)):
        raise SandboxError(_GONE)
    return status[0]


def _explain(complaint: str) -> str:
    if "Unknown option" in complaint:
        cure = "Install bubblewrap 0.8 or newer."
    elif not re.search("namespace|uid map|loopback|mount proc|slave|pivot_root|not permitted", complaint):
        cure = "Check sandbox_tools, and that this Python is installed where other users can run it."
    elif _says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"):
        cure = "AppArmor denies it user namespaces. Give it the profile that docs/security.md shows."
    elif Path("/.dockerenv").exists() or Path("/run/.containerenv").exists():
        cure = "Start this container with seccomp, apparmor and systempaths unconfined, or use Slicer."
    else:
        cure = "Allow unprivileged user namespaces (sysctl user.max_user_namespaces)."
    return f"bwrap failed: {last_line(complaint).removeprefix('bwrap: ')}. {cure}"


def _says(path: str, value: str) -> bool:
    with contextlib.suppress(OSError):
        return Path(path).read_text().strip() == value
    return False

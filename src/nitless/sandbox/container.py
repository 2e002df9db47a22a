"""A container, through the `docker` or `podman` command."""

import asyncio
import contextlib
import secrets
import shutil
import subprocess
from collections.abc import Sequence

from nitless.core.text import decode
from nitless.sandbox.base import (
    BIN,
    CHUNK_BYTES,
    HOME,
    KILLED,
    REPO,
    ROOT,
    USER_ID,
    InputStream,
    OutputBuffer,
    SandboxError,
    Sink,
    chunks,
    discard,
    last_line,
    script,
)
from nitless.sandbox.child_process import launch, reap
from nitless.sandbox.remote import RemoteSandbox, has_expired

_LABEL = "nitless.expires"
_START_SECONDS = 600  # The image may have to be pulled.
_CALL_SECONDS = 60
_EXIT_SECONDS = 10
_WITH_START_MARK = 'printf +; exec "$@"'  # No "+" means that the engine failed, not the command.
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")


class Docker(RemoteSandbox):
    """The Docker backend: one read-only container with no network, where each command runs through `exec`."""

    name = "docker"

    _label_template = f'.Label "{_LABEL}"'
    _run_process: asyncio.subprocess.Process | None = None

    async def _start(self) -> None:
        if not (program := shutil.which(self.name, path=self._host_env.get("PATH"))):
            raise SandboxError(f"{self.name} is not on PATH.")
        if not (image := self.settings.sandbox_image):
            raise SandboxError("Set sandbox_image to an image that has the project's tools.")
        self._program, self._container = program, f"nitless-{secrets.token_hex(8)}"
        await self._remove_expired()
        # The container exits when its stdin closes, so it ends with this process even after `kill -9`.
        self._run_process = await self._launch("run", *self._options(), "--", image, "-c", "echo; cat >/dev/null; exit")
        assert self._run_process.stdout
        try:
            started = await asyncio.wait_for(self._run_process.stdout.readline(), _START_SECONDS)
        except TimeoutError:
            raise SandboxError(f"{image} did not start within {_START_SECONDS} s. Pull it first.") from None
        if not started:
            errors = last_line(decode((await self._run_process.communicate())[1]).partition("Run 'docker")[0])
            raise SandboxError(f"{image} did not start: {errors}. Check sandbox_image; it needs sh and tar.")
        if await self.execute(["mkdir", REPO, HOME, BIN], None, discard):
            raise SandboxError(f"Could not write to {ROOT} in {image}. Use an image that has no such folder.")

    def _options(self) -> list[str]:
        memory, processes = self.settings.sandbox_memory_mb, self.settings.sandbox_processes
        options = ["--rm", "--interactive", "--name", self._container, "--label", f"{_LABEL}={self._expiry()}"]
        options += ["--network", "none", "--read-only", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        options += ["--memory", f"{memory}m", "--memory-swap", f"{memory}m", "--pids-limit", str(processes)]
        options += ["--ulimit", "core=0:0", "--log-driver", "none", "--workdir", "/", "--entrypoint", "sh"]
        options += ["--user", f"{USER_ID + 1}:{USER_ID + 1}"]  # Not the commands' user, so they cannot kill process 1.
        size = f"{min(self.settings.sandbox_disk_mb, memory)}m"
        options += ["--shm-size", size, "--no-healthcheck"]
        for folder in (ROOT, "/tmp"):
            options += ["--tmpfs", f"{folder}:rw,exec,mode=1777,size={size}"]
        for name in _PROXY_VARIABLES:  # Both engines pass on the host's proxy, password included.
            options += ["--env", f"{name}=", "--env", f"{name.lower()}="]
        return options

    async def _remove_expired(self) -> None:
        """Remove leftover containers. One that was paused, for example, does not exit when its stdin closes."""
        template = "{{.Names}} {{" + self._label_template + "}}"
        listing = await self._call("ps", "--all", "--filter", f"label={_LABEL}", "--format", template)
        rows = [line.partition(" ") for line in listing.splitlines()]
        if expired := [name for name, _, expiry in rows if has_expired(expiry)]:
            with contextlib.suppress(SandboxError):  # Another worker was faster.
                await self._remove(*expired)

    async def _remove(self, *names: str) -> None:
        await self._call("rm", "--force", "--volumes", *names)

    async def _destroy(self) -> None:
        if not (process := self._run_process):
            return
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.communicate(b"\n"), _EXIT_SECONDS)
        finally:
            await reap(process)
        if process.returncode:
            with contextlib.suppress(SandboxError):  # It is gone already, or the next start removes it.
                await self._remove(self._container)
        self._run_process = None

    async def execute(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        options = ["--user", f"{USER_ID}:{USER_ID}", *([] if stdin is None else ["--interactive"])]
        process = await self._launch("exec", *options, self._container, *script(_WITH_START_MARK, *argv))
        assert process.stdout
        assert process.stderr
        errors = OutputBuffer(2_000, 2**62)
        pumps = self._spawn(_feed(process, stdin)), self._spawn(_pump(process.stderr, errors.add))
        try:
            first = await process.stdout.read(1)
            if first == b"+":
                await _pump(process.stdout, stdout)
            else:  # Docker prints some of its own failures here.
                await errors.add(first + await process.stdout.read())
            status = await process.wait()
            await pumps[1]
        finally:
            for pump in pumps:
                pump.cancel()
            await asyncio.wait(pumps)
            await reap(process)
        if first != b"+":
            raise SandboxError(f"`{self.name} exec` failed: {last_line(errors.text)}.")
        if status and (errors.text or status == KILLED) and not await self._is_running():
            raise SandboxError("The container stopped while a command ran.")
        return status

    async def _is_running(self) -> bool:
        return (await self._call("inspect", "--format", "{{.State.Running}}", self._container)).strip() == "true"

    async def _call(self, *args: str) -> str:
        process = await self._launch(*args)
        try:
            output, errors = await asyncio.wait_for(process.communicate(), _CALL_SECONDS)
        except TimeoutError:
            raise SandboxError(f"{self.name} did not answer within {_CALL_SECONDS} s. Restart its engine.") from None
        finally:
            await reap(process)
        if process.returncode:
            raise SandboxError(f"`{self.name} {args[0]}` failed: {last_line(decode(errors))}.")
        return decode(output)

    async def _launch(self, *args: str) -> asyncio.subprocess.Process:
        return await launch(
            self._program,
            *(arg.encode(errors="replace") for arg in args),
            env=self._host_env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )


class Podman(Docker):
    """The Podman backend, which differs from Docker in a few options."""

    name = "podman"

    _label_template = f'index .Labels "{_LABEL}"'

    def _options(self) -> list[str]:
        return [*super()._options(), "--http-proxy=false", "--image-volume=ignore", "--stop-timeout=0"]


async def _feed(process: asyncio.subprocess.Process, source: InputStream) -> None:
    assert process.stdin
    with contextlib.closing(process.stdin), contextlib.suppress(ConnectionError):
        async for chunk in chunks(source):
            process.stdin.write(chunk)
            await process.stdin.drain()


async def _pump(stream: asyncio.StreamReader, sink: Sink) -> None:
    while chunk := await stream.read(CHUNK_BYTES):
        await sink(chunk)

"""What every sandbox does. A backend only has to start one, run a program in it and destroy it.

Files go in and out as the input and output of programs that run inside. The host never opens a path that
sandboxed code could have made, so there is no link for it to follow.
"""

import asyncio
import contextlib
import logging
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from io import BytesIO
from typing import IO, Any, ClassVar, Literal, Protocol, Self

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.core.errors import NitlessError
from nitless.core.tasks import run_to_end
from nitless.core.text import clip, decode, squeeze

log = logging.getLogger(__name__)

ROOT = "/sandbox"
REPO = f"{ROOT}/repo"
HOME = f"{ROOT}/home"
BIN = f"{ROOT}/bin"  # First on PATH.
STUBS = f"{ROOT}/stubs"  # Git objects that stand in for the hidden files of what a session fetched.
BROKER_PORT = 18642
BROKER_URL = f"http://127.0.0.1:{BROKER_PORT}"
USER_ID = 1000
MB = 2**20
CHUNK_BYTES = 2**16
KILLED = 137  # The exit status after SIGKILL.
MAX_COMMAND_BYTES = 100_000  # Linux takes no argument over 128 KiB.

START_SECONDS = 660  # An image may have to be pulled.
DESTROY_SECONDS = 15
_COPY_SECONDS = 600
_GRACE_SECONDS = 10
_LAST_WORD = re.compile(rb"(?<![\w+/.-])[\w+/.-]{1,500}+\Z")
_FIRST_WORD = re.compile(rb"\A[\w+/.-]{1,500}+(?![\w+/.-])")
_PLAIN_WORDS = re.compile(r"""(?>[^\s"'`=:]*+\s)*+\.*""")
# The short last line of a key, which cannot be recognised until its footer is printed.
_END_OF_A_KEY = re.compile(r"(?<=[A-Za-z0-9+/]{60}\n)[A-Za-z0-9+/=]{1,59}\n\Z")
_ENV = {"HOME": HOME, "LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "CI": "true", "GIT_TERMINAL_PROMPT": "0"}
_SHELL = f"""exec 2>&1; PATH="{BIN}:{HOME}/.local/bin:$PATH"; mkdir -p "$1" && cd "$1" || exit
exec "$(command -v bash || echo sh)" -c "$2" """
_READ = """[ -f "$1" ] && [ "$(readlink -f "$1")" = "$1" ] || exit 44; exec cat "$1" """
_WRITE = """exec 2>&1; mkdir -p "${1%/*}" && rm -f "$1" && cat >"$1" && chmod "$2" "$1" """
_UNPACK = """exec 2>&1; mkdir -p "$1" && cd "$1" && tar -xof - || exit
[ ! -d .git ] || git update-index -q --refresh >/dev/null 2>&1 || true"""

Limit = Literal["time", "memory", "output"]
Sink = Callable[[bytes], Awaitable[None]]
InputStream = IO[bytes] | AsyncIterable[bytes] | None


class SandboxError(NitlessError):
    """The sandbox failed, as opposed to a command in it."""


class TooLarge(SandboxError):
    """A file in the sandbox or a command's output is over the caller's size limit."""


class BrokerEndpoint(Protocol):
    """The server that a sandbox reaches at `BROKER_URL`, and the variables that point programs to it."""

    @property
    def env(self) -> Mapping[str, str]: ...

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None: ...


class CommandResult(Struct, frozen=True):
    """A command's exit status and output (stdout and stderr together). `stopped` names the limit that killed it."""

    status: int
    output: str
    stopped: Limit | None = None

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.stopped is None


class Sandbox(ABC):
    """An isolated place to run commands. Files and background processes last until its `async with` ends."""

    name: ClassVar[str]
    shares_kernel: ClassVar[bool] = True

    def __init__(self, settings: Settings, host_env: Mapping[str, str], broker: BrokerEndpoint | None = None) -> None:
        self.settings = settings
        self._host_env = host_env
        self._broker = broker
        self._tasks: set[asyncio.Task[Any]] = set()
        self._end_reason: str | None = None
        self._memory_kills = 0

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def _destroy(self) -> None:
        """May be called twice, or after a start that failed half way."""

    @abstractmethod
    async def execute(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        """Run one program with no limit on time or output, and give its exit status."""

    @abstractmethod
    async def _kill_all(self) -> None:
        """End every command and whatever it started. The files stay."""

    async def _connect_broker(self, broker: BrokerEndpoint) -> None:  # noqa: B027
        """Called before each command. Backends that connect to the broker on demand override it."""

    async def _execute_command(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        """Like `execute`, for a program that may leave others running. What they print later is dropped."""
        return await self.execute(argv, stdin, stdout)

    async def probe(self) -> None:
        """Raise a SandboxError that says what to change, unless this backend works here."""
        async with self:
            pass

    async def __aenter__(self) -> Self:
        try:
            await self._start_in_time()
        except BaseException:
            await self.__aexit__()
            raise
        self._spawn(self._expire())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._end_reason = "The sandbox is closed."
        for task in self._tasks:
            task.cancel()
        await run_to_end(self._clean_up())  # Even when cancelled, so that no sandbox outlives its job.

    async def run(
        self,
        command: str,
        *,
        seconds: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes | None = None,
        folder: str = REPO,
        keep_bytes: int = 30_000,
        output: "OutputBuffer | None" = None,
    ) -> CommandResult:
        """Run a shell command. A limit or a cancellation ends every process in the sandbox, but keeps its files.

        To read the output while the command runs, pass `output` in place of `keep_bytes`.
        """
        if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            return CommandResult(
                2, f"A command must be text of at most {MAX_COMMAND_BYTES:,} bytes. Put the rest in a file."
            )
        variables = _ENV | self.settings.sandbox_env | dict(self._broker.env if self._broker else {}) | dict(env or {})
        argv = ["env", *(f"{name}={value}" for name, value in variables.items()), *script(_SHELL, folder, command)]
        output, memory_kills = output or self.output_buffer(keep_bytes), self._memory_kills
        if self._broker and not self._end_reason:
            await self._connect_broker(self._broker)
        try:
            async with self._supervised(seconds):
                status = await self._execute_command(argv, None if stdin is None else BytesIO(stdin), output.add)
        except TimeoutError:
            return output.stopped("time", f"ran for more than {seconds:g} s")
        except TooLarge:
            return output.stopped("output", f"printed more than {self.settings.sandbox_output_mb:,} MB")
        if self._memory_kills > memory_kills:
            return output.stopped("memory", f"used more than {self.settings.sandbox_memory_mb:,} MB of memory")
        return CommandResult(status, output.text)

    def output_buffer(self, keep_bytes: int) -> "OutputBuffer":
        return OutputBuffer(keep_bytes, self.settings.sandbox_output_mb * MB)

    async def unpack(self, archive: IO[bytes], folder: str = REPO) -> None:
        """Extract an uncompressed tar file. A link in it stays a link."""
        await self._copy_in(script(_UNPACK, folder), archive)

    async def write(self, path: str, content: bytes | IO[bytes], *, executable: bool = False) -> None:
        """Write a file. A relative path starts at the checkout, and a symlink there is replaced, not followed."""
        source = BytesIO(content) if isinstance(content, bytes) else content
        await self._copy_in(script(_WRITE, _absolute(path), "755" if executable else "644"), source)

    async def copy_out(self, path: str, target: IO[bytes], *, max_bytes: int) -> bool:
        """Copy a file to `target`. Returns False if it is not a regular file, or its path holds a symlink."""
        size = 0

        async def write_chunk(chunk: bytes) -> None:
            nonlocal size
            size += len(chunk)
            if size > max_bytes:
                raise TooLarge(f"{path} is larger than {max_bytes:,} bytes.")
            target.write(chunk)

        return await self._copy(script(_READ, _absolute(path)), None, write_chunk) == 0

    async def read(self, path: str, *, max_bytes: int = 8 * MB) -> bytes | None:
        content = BytesIO()
        return content.getvalue() if await self.copy_out(path, content, max_bytes=max_bytes) else None

    async def _start_in_time(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._start()
        except TimeoutError:
            raise SandboxError(f"The sandbox did not start within {START_SECONDS} s. Check {self.name}.") from None

    async def _clean_up(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._destroy_in_time()

    async def _destroy_in_time(self) -> None:
        try:
            async with asyncio.timeout(DESTROY_SECONDS):
                await self._destroy()
        except TimeoutError:
            log.warning("A sandbox is left until it expires: %s did not answer.", self.name)

    async def _copy_in(self, argv: Sequence[str], source: IO[bytes]) -> None:
        output = self.output_buffer(2_000)
        if await self._copy(argv, source, output.add):
            hint = " Raise sandbox_disk_mb." if "No space" in output.text else ""
            raise SandboxError(f"Could not copy into the sandbox: {last_line(output.text)}.{hint}")

    async def _copy(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        try:
            async with self._supervised(_COPY_SECONDS):
                return await self.execute(argv, stdin, stdout)
        except TimeoutError:
            raise SandboxError(f"A copy into or out of the sandbox took more than {_COPY_SECONDS} s.") from None

    @contextlib.asynccontextmanager
    async def _supervised(self, seconds: float) -> AsyncIterator[None]:
        self._check_alive()
        try:
            async with asyncio.timeout(seconds):
                yield
        except (TimeoutError, TooLarge, asyncio.CancelledError):
            await asyncio.shield(self._spawn(self._interrupt()))
            raise
        except SandboxError:
            self._check_alive()
            raise
        self._check_alive()

    async def _interrupt(self) -> None:
        try:
            async with asyncio.timeout(_GRACE_SECONDS):
                await self._kill_all()
        except (TimeoutError, SandboxError):
            await self._end("The sandbox was destroyed, because a command in it would not stop.")

    async def _expire(self) -> None:
        seconds = self.settings.sandbox_lifetime_seconds
        await asyncio.sleep(seconds)
        await self._end(f"The sandbox reached its limit of {seconds:g} s. Raise sandbox_lifetime_seconds.")

    async def _end(self, reason: str) -> None:
        self._end_reason = self._end_reason or reason
        await self._destroy_in_time()

    def _check_alive(self) -> None:
        if self._end_reason:
            raise SandboxError(self._end_reason)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Start a task that is cancelled when the sandbox closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


class OutputBuffer:
    """The start and the end of a command's output. The end gets more room, since summaries are there."""

    def __init__(self, keep_bytes: int, max_bytes: int) -> None:
        self._head_size = keep_bytes // 5
        self._keep_bytes = keep_bytes
        self._max_bytes = max_bytes
        self._kept = bytearray()
        self._size = 0

    async def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._kept += chunk
        excess = max(len(self._kept) - self._keep_bytes, 0)
        del self._kept[self._head_size : self._head_size + excess]
        if self._size > self._max_bytes:
            raise TooLarge("A program in the sandbox printed too much.")

    @property
    def text(self) -> str:
        head, tail = bytes(self._kept[: self._head_size]), bytes(self._kept[self._head_size :])
        if self._size > len(self._kept):
            # A word that the gap splits may be a secret, and a part of one would not be masked.
            head, tail = _LAST_WORD.sub(b"", head), _FIRST_WORD.sub(b"", tail)
            left_out = self._size - len(head) - len(tail)
            return f"{decode(head)}\n[{left_out:,} bytes left out]\n{decode(tail)}"
        return decode(head + tail)

    def stopped(self, limit: Limit, reason: str) -> CommandResult:
        text = f"{without_partial_secret(self.text)}\n[Stopped: the command {reason}.]"
        return CommandResult(KILLED, text.lstrip("\n"), limit)


def without_partial_secret(output: str) -> str:
    """Unfinished output may end in half a secret, which no rule would mask. Its last line keeps only plain words."""
    start = max(output.rfind("\n"), output.rfind("\r")) + 1
    words = _PLAIN_WORDS.match(output, start)
    return _END_OF_A_KEY.sub("", output[:start]) + (words[0] if words else "")


def script(text: str, *args: str) -> list[str]:
    return ["sh", "-c", text, "sh", *args]


def last_line(text: str) -> str:
    return clip(squeeze(text.strip().rpartition("\n")[2]), 300).rstrip(".") or "no reason was given"


async def discard(_: bytes) -> None:
    pass


async def chunks(source: InputStream) -> AsyncIterator[bytes]:
    if isinstance(source, AsyncIterable):
        async for chunk in source:
            yield chunk
    elif source is not None:
        while chunk := source.read(CHUNK_BYTES):
            yield chunk


def _absolute(path: str) -> str:
    if "\0" in path or len(path) > 4096:
        raise SandboxError("That is not a usable file name.")
    return posixpath.normpath(posixpath.join(REPO, path))

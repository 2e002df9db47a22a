"""What containers and microVMs have in common: the only way in is to run a program there."""

import asyncio
import contextlib
import re
import secrets
import socket
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from nitless.sandbox.base import (
    BROKER_PORT,
    KILLED,
    ROOT,
    BrokerEndpoint,
    InputStream,
    Sandbox,
    SandboxError,
    Sink,
    discard,
    script,
)
from nitless.sandbox.relay import OPEN, Relay

_MAX_CONNECTIONS = 256
_RELAY_START_SECONDS = 30
_WITH_END_MARK = 'mark=$1; shift; { "$@"; echo "$mark $?"; } | cat'
_EXPIRY_MARGIN_SECONDS = 600  # For the start, and for clocks that differ between workers.


class RemoteSandbox(Sandbox):
    """A sandbox that shares no socket with the host, so the broker's traffic goes through a `Relay`."""

    _relay: asyncio.Task[None] | None = None

    def _expiry(self) -> int:
        """The time after which any worker may delete a sandbox that starts now."""
        return int(time.time() + self.settings.sandbox_lifetime_seconds + _EXPIRY_MARGIN_SECONDS)

    async def _execute_command(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        """Engines either wait for a background process that holds the output, or close it and so kill that process.

        So `cat` keeps the output open for as long as anyone writes to it, and a mark in it says that the command ended.
        """
        output = _MarkedOutput(stdout)

        async def follow() -> None:
            try:
                status = await self.execute(script(_WITH_END_MARK, output.mark, *argv), stdin, output.add)
                output.end(status or KILLED)  # If there was no mark, the shell that prints it was killed.
            except (SandboxError, OSError) as error:
                output.end(error)

        following = self._spawn(follow())
        following.add_done_callback(lambda _: output.end(SandboxError("The sandbox is closed.")))
        try:
            outcome = await output.outcome
        except asyncio.CancelledError:
            following.cancel()
            raise
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _kill_all(self) -> None:
        await self.execute(script("kill -9 -1"), None, discard)  # Kills all of this user's processes but the shell.
        if self._relay:
            self._relay.cancel()
            self._relay = None

    async def _connect_broker(self, broker: BrokerEndpoint) -> None:
        if self._relay and not self._relay.done():
            return
        ready = asyncio.Event()
        self._relay = self._spawn(self._run_relay(broker, ready))
        waiting = self._spawn(ready.wait())
        await asyncio.wait([self._relay, waiting], timeout=_RELAY_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.is_set():
            self._check_alive()
            raise SandboxError("The sandbox has no way to the broker. Use an image with python3, 3.8 or newer.")

    async def _run_relay(self, broker: BrokerEndpoint, ready: asyncio.Event) -> None:
        """One program for each direction, since an HTTP API answers only once the request is complete."""
        outgoing: asyncio.Queue[bytes] = asyncio.Queue(16)
        relay, connections = Relay(outgoing.put), set[asyncio.Task[None]]()

        async def frames() -> AsyncIterator[bytes]:
            while True:
                yield await outgoing.get()

        async def on_signal(kind: int, number: int) -> None:
            if kind != OPEN:
                ready.set()
            elif len(connections) >= 2 * _MAX_CONNECTIONS:
                raise SandboxError("The sandbox opened too many connections.")
            else:
                relay_end, broker_end = socket.socketpair()
                reader, writer = await asyncio.open_connection(sock=relay_end)
                relay.attach(number, writer)
                streams = await asyncio.open_connection(sock=broker_end)
                for task in (
                    self._spawn(relay.carry(number, reader, writer)),
                    self._spawn(broker.serve(*streams)),
                ):
                    connections.add(task)
                    task.add_done_callback(connections.discard)

        async def write() -> None:
            with contextlib.suppress(SandboxError):
                await self.execute(script('exec cat >"$1"', fifo), frames(), discard)

        fifo, source = f"{ROOT}/.relay-{secrets.token_hex(4)}", Path(__file__).with_name("relay.py").read_text()
        program = script('exec python3 -I -c "$2" "$3" <"$1"', fifo, source, str(BROKER_PORT))
        try:
            with contextlib.suppress(SandboxError):
                await self.execute(["mkfifo", fifo], None, discard)
                connections.add(self._spawn(write()))
                await self.execute(program, None, lambda chunk: relay.receive(chunk, on_signal))
        finally:
            for task in connections:
                task.cancel()


class _MarkedOutput:
    """Passes on what comes before the mark. The exit status follows the mark, and the rest is dropped."""

    def __init__(self, sink: Sink) -> None:
        self.mark = f"\x01{secrets.token_hex(8)}"
        self.outcome: asyncio.Future[int | Exception] = asyncio.get_running_loop().create_future()
        self._sink, self._pending = sink, b""

    def end(self, outcome: int | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def add(self, chunk: bytes) -> None:
        if self.outcome.done():
            await asyncio.sleep(0.01)  # Throttle output that is only discarded.
            return
        data = self._pending + chunk
        if found := re.search(self.mark.encode() + rb" (\d{1,3})\n", data):
            await self._sink(data[: found.start()])
            self.end(int(found[1]))
            return
        start = data.find(b"\x01", -len(self.mark) - 4)  # The mark may be split between two chunks.
        passed, self._pending = (data, b"") if start < 0 else (data[:start], data[start:])
        await self._sink(passed)


def has_expired(expiry: str) -> bool:
    return expiry.isdecimal() and int(expiry) < time.time()

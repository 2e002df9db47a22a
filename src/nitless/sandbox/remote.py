"""What containers and microVMs have in common: the only way in is to run a program there."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import AsyncIterator
from pathlib import Path

from nitless.sandbox.base import BROKER_PORT, ROOT, Gate, Sandbox, SandboxError, discard, script
from nitless.sandbox.relay import OPEN, Relay

_MAX_CONNECTIONS = 256
_RELAY_START_SECONDS = 30
_SPARE_SECONDS = 600  # For the start, and for clocks that differ between workers.


class RemoteSandbox(Sandbox):
    _relay: asyncio.Task[None] | None = None

    def _expiry(self) -> int:
        """When a sandbox that starts now has certainly lost its owner."""
        return int(time.time() + self.settings.sandbox_lifetime_seconds + _SPARE_SECONDS)

    async def _kill_all(self) -> None:
        await self.execute(script("kill -9 -1"), None, discard)  # All of this user's but the shell itself.
        if self._relay:
            self._relay.cancel()
            self._relay = None

    async def _connect_gate(self, gate: Gate) -> None:
        if self._relay and not self._relay.done():
            return
        ready = asyncio.Event()
        self._relay = self._spawn(self._run_relay(gate, ready))
        waiting = self._spawn(ready.wait())
        await asyncio.wait([self._relay, waiting], timeout=_RELAY_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not ready.is_set():
            self._check_alive()
            raise SandboxError("The sandbox has no way to the broker. Use an image with python3, 3.8 or newer.")

    async def _run_relay(self, gate: Gate, ready: asyncio.Event) -> None:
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
                near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
                relay.attach(number, near[1])
                for task in (self._spawn(relay.carry(number, *near)), self._spawn(gate.serve(*far))):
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


def has_expired(expiry: str) -> bool:
    return expiry.isdecimal() and int(expiry) < time.time()

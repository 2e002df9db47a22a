"""Carries many connections over one pair of byte streams, for a sandbox that shares no socket with the host.

The same code runs on both sides. Inside it is a script, so it keeps to the standard library of Python 3.8.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import struct
import sys
from collections.abc import Awaitable, Callable

OPEN, DATA, END, READY = range(4)
_HEADER = struct.Struct("!BIH")
_MAX_DATA = 2**15


class Relay:
    """One end of the multiplexer. Each frame has a kind, a connection number and data."""

    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._writers: dict[int, asyncio.StreamWriter] = {}
        self._unread = b""

    async def send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        await self._send(_HEADER.pack(kind, number, len(data)) + data)

    def attach(self, number: int, writer: asyncio.StreamWriter) -> None:
        self._writers[number] = writer

    async def carry(self, number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Forward a local connection's data, until either side closes it."""
        try:
            with contextlib.suppress(OSError):
                while data := await reader.read(_MAX_DATA):
                    await self.send(DATA, number, data)
            await self.send(END, number)
        finally:
            self._writers.pop(number, None)
            writer.close()

    async def receive(self, chunk: bytes, on_signal: Callable[[int, int], Awaitable[None]] | None = None) -> None:
        self._unread += chunk
        while len(self._unread) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(self._unread)
            if len(self._unread) < (end := _HEADER.size + size):
                return
            data, self._unread = self._unread[_HEADER.size : end], self._unread[end:]
            writer = self._writers.get(number)
            if kind == DATA and writer and not writer.is_closing():
                with contextlib.suppress(OSError):
                    writer.write(data)
                    await writer.drain()
            elif kind == END and writer:
                writer.close()
            elif kind in (OPEN, READY) and on_signal:
                await on_signal(kind, number)


async def _inside(port: int) -> None:
    numbers = itertools.count(1)

    async def send(frame: bytes) -> None:
        sys.stdout.buffer.write(frame)
        sys.stdout.buffer.flush()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = next(numbers)
        relay.attach(number, writer)
        await relay.send(OPEN, number)
        await relay.carry(number, reader, writer)

    relay, incoming = Relay(send), asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(incoming), sys.stdin)
    server = await asyncio.start_server(accept, "127.0.0.1", port)
    await relay.send(READY)
    while chunk := await incoming.read(_MAX_DATA):
        await relay.receive(chunk)
    server.close()


if __name__ == "__main__":
    asyncio.run(_inside(int(sys.argv[1])))

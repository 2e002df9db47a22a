"""Plain pipes to a program that is not our child, which asyncio's subprocess streams cannot give us."""

import asyncio
import contextlib
import os
import socket
from io import FileIO
from typing import Self

from nitless.sandbox.base import CHUNK_BYTES, InputStream, Sink, chunks


class Pipe:
    """An OS pipe, one end of which is passed to the sandbox."""

    def __init__(self) -> None:
        reader, writer = os.pipe()
        os.fchmod(reader, 0o666)  # Or `echo >/dev/stdout` fails in a sandbox of another user.
        self.reader, self.writer = FileIO(reader, "r"), FileIO(writer, "w")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.writer.close()

    async def feed(self, source: InputStream) -> None:
        os.set_blocking(self.writer.fileno(), False)
        with self.writer, contextlib.suppress(BrokenPipeError):
            async for chunk in chunks(source):
                sent = self.writer.write(chunk) or 0
                while sent < len(chunk):
                    await _writable(self.writer)
                    sent += self.writer.write(chunk[sent:]) or 0

    async def forward(self, sink: Sink) -> bool:
        """Send what has arrived to `sink`, without waiting. Returns False once the other end is closed."""
        os.set_blocking(self.reader.fileno(), False)
        if chunk := self.reader.read(CHUNK_BYTES):
            await sink(chunk)
        return chunk != b""

    def dup_reader(self) -> FileIO:
        return FileIO(os.dup(self.reader.fileno()), "r")


def pipe_with(content: bytes) -> FileIO:
    """The read end of a pipe that already holds `content`, which must fit the pipe's buffer."""
    with Pipe() as pipe:
        pipe.writer.write(content)
        return pipe.dup_reader()


async def drain(reader: FileIO) -> None:
    with reader:
        while reader.read(CHUNK_BYTES) != b"":
            await asyncio.sleep(0.01)  # Throttle output that is only discarded.
            await readable(reader)


async def readable(*files: FileIO | socket.socket) -> FileIO | socket.socket:
    """Wait until one of the files can be read. The earliest named wins a tie."""
    loop, ready, woken = asyncio.get_running_loop(), set(), asyncio.Event()

    def on_readable(index: int) -> None:
        ready.add(index)
        woken.set()

    fds = [file.fileno() for file in files]
    for index, fd in enumerate(fds):
        loop.add_reader(fd, on_readable, index)
    try:
        await woken.wait()
    finally:
        for fd in fds:
            loop.remove_reader(fd)
    return files[min(ready)]


async def _writable(file: FileIO) -> None:
    loop, woken, fd = asyncio.get_running_loop(), asyncio.Event(), file.fileno()
    loop.add_writer(fd, woken.set)
    try:
        await woken.wait()
    finally:
        loop.remove_writer(fd)

"""Read a sandbox's HTTP requests, and write the responses."""

import asyncio
from collections.abc import AsyncIterable, Mapping

import h11
import msgspec

_READ_BYTES = 2**16


class RequestRefused(Exception):
    """A request that the broker will not forward. The sandbox sees the message, so it must hold no secret."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


class Exchange:
    """One HTTP request from a sandbox, with the means to read its body and answer it."""

    def __init__(
        self, http: h11.Connection, request: h11.Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.method, self.target = request.method.decode(), request.target.decode("latin-1")
        self.headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        self.http, self.reader, self.writer = http, reader, writer

    async def body(self, max_bytes: int) -> bytes:
        if self.http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        content = bytearray()
        while isinstance(event := await next_event(self.http, self.reader), h11.Data):
            content += event.data
            if len(content) > max_bytes:
                raise RequestRefused(f"A request may hold at most {max_bytes:,} bytes.", 413)
        return bytes(content)

    async def answer(self, status: int, headers: Mapping[str, str], content: bytes | AsyncIterable[bytes]) -> None:
        fields = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers.items()]
        if isinstance(content, bytes):
            fields.append((b"content-length", b"%d" % len(content)))
        await self._send(h11.Response(status_code=status, headers=fields))
        if self.method != "HEAD":
            if isinstance(content, bytes):
                await self._send(h11.Data(content))
            else:
                async for chunk in content:
                    await self._send(h11.Data(chunk))
        await self._send(h11.EndOfMessage())

    async def refuse(self, refusal: RequestRefused) -> None:
        """Sends the refusal in a form that both forge clients and model clients show to their user."""
        if self.http.our_state is h11.SEND_RESPONSE:
            message = f"nitless: {refusal}"
            content = msgspec.json.encode({"message": message, "error": {"type": "refused", "message": message}})
            await self.answer(refusal.status, {"content-type": "application/json", "connection": "close"}, content)

    async def _send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


async def next_event(http: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await reader.read(_READ_BYTES))
    return event


def pick_headers(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}

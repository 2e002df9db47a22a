"""Pass a `git fetch` between a sandbox and the forge, and take the hidden files out of the pack on its way.

The forge still lists the refs and decides what to send, so every kind of ref and depth works as usual.
"""

import asyncio
import functools
import re
import tempfile
import zlib
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

from nitless.broker.exchange import RequestRefused
from nitless.broker.hidden_content import HiddenFiles
from nitless.core.errors import GitError
from nitless.core.pulls import RepoRef
from nitless.git.fetched_pack import TOO_MUCH, remove_hidden
from nitless.git.stubs import Stubs

_MAX_REQUEST_BYTES, _MAX_TEXT_BYTES, _MAX_PACK_BYTES = 8 * 2**20, 64 * 2**20, 2 * 2**30
_CHUNK_BYTES = 65_000  # A packet holds a little more.
_PACK, _PROGRESS = b"\1", b"\2"
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_WANT = re.compile(rb"want ([0-9a-f]{64}|[0-9a-f]{40})\b")
# With these, a pack would not be whole, or would not come in the response's first band.
_UNCHECKABLE = re.compile(rb"(?:^| )(?:thin-pack|filter|sideband-all|packfile-uris|bundle-uri|ref-in-want)(?= |$)")
_NAMES_A_REF = (b"ref-prefix ", b"deepen-not ")  # A branch may have the name of one of those features.


class StubStore(Protocol):
    """The stubs in a sandbox. Its git takes a pack only if each blob that the pack lacks is there already."""

    def has(self, repo: RepoRef, blob: str) -> bool: ...

    async def add(self, repo: RepoRef, stubs: Stubs, tips: Collection[str]) -> None: ...


def plain_request(body: bytes, encoding: str) -> bytes:
    """A request to `git-upload-pack`, not compressed and without the features that would defeat the check."""
    if encoding:
        inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        try:
            body = inflater.decompress(body, _MAX_REQUEST_BYTES)
        except zlib.error:
            raise RequestRefused("That request is not in gzip's format.", 400) from None
        if not inflater.eof:
            raise RequestRefused(TOO_MUCH, 413)
    rest = bytearray(body)
    return b"".join(map(_without_uncheckable, _take_packets(rest)))


class PackFilter:
    """Filters the forge's responses to one sandbox's git."""

    def __init__(self, stubs: StubStore) -> None:
        self._stubs = stubs
        self._lock = asyncio.Lock()  # One pack at a time, which bounds disk and memory.

    @asynccontextmanager
    async def filtered(
        self, response: AsyncIterator[bytes], request: bytes, repo: RepoRef, hidden: HiddenFiles
    ) -> AsyncIterator[bytes | AsyncIterator[bytes]]:
        """The response to send on. If a pack cannot be checked, that is an error for git to print."""
        tips = {tip.decode() for tip in _WANT.findall(request)}
        async with self._lock:
            with tempfile.TemporaryDirectory(dir=hidden.repo.folder, ignore_cleanup_errors=True) as folder:
                pack = Path(folder, "pack")
                try:
                    before, after = await _split(response, pack)
                    if has_pack := bool(tips and after):
                        has_stub = functools.partial(self._stubs.has, repo)
                        stubs = await asyncio.to_thread(
                            remove_hidden, pack, tips, hidden.repo, hidden.matches, has_stub
                        )
                        await self._stubs.add(repo, stubs, tips)
                except GitError as error:
                    before, has_pack = _packet(f"ERR nitless: {error}"[:1000].encode()), False
                yield _with_pack(before, pack, after) if has_pack else before


async def _split(response: AsyncIterator[bytes], path: Path) -> tuple[bytes, bytes]:
    """Writes the response's pack to `path`. Returns the packets before it, and after it if there is one."""
    before, after, rest = bytearray(), bytearray(), bytearray()
    with await asyncio.to_thread(path.open, "wb") as pack:
        async for chunk in response:
            rest += chunk
            for packet in _take_packets(rest):
                if packet.startswith(_PACK, 4):
                    pack.write(packet[5:])
                elif not packet.startswith(_PROGRESS, 4):
                    (after if pack.tell() else before).extend(_without_uncheckable(packet))
            if len(before) + len(after) > _MAX_TEXT_BYTES or pack.tell() > _MAX_PACK_BYTES:
                raise GitError(TOO_MUCH)
    return bytes(before), bytes(after)


async def _with_pack(before: bytes, pack: Path, after: bytes) -> AsyncIterator[bytes]:
    yield before
    with await asyncio.to_thread(pack.open, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield _packet(_PACK + chunk)
    yield after


def _take_packets(data: bytearray) -> Iterator[bytes]:
    """Removes the whole packets from the start of `data`. Each begins with its length, and under 4 means a marker."""
    while len(data) >= 4:
        if not _LENGTH.match(data):
            raise RequestRefused("That is not git's protocol with side bands, so it cannot be checked.", 502)
        if (length := max(int(data[:4], 16), 4)) > len(data):
            return
        packet = bytes(data[:length])
        del data[:length]
        yield packet


def _without_uncheckable(packet: bytes) -> bytes:
    text, removed = _UNCHECKABLE.subn(b"", packet[4:])
    if not removed or packet.startswith(_NAMES_A_REF, 4):
        return packet
    return _packet(text) if text.strip() else b""


def _packet(content: bytes) -> bytes:
    return b"%04x%s" % (len(content) + 4, content)

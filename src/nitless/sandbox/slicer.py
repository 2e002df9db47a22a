"""A Firecracker microVM, through Slicer's REST API."""

import asyncio
import base64
import contextlib
import logging
import secrets
import shlex
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct

from nitless.core.text import clip, squeeze
from nitless.sandbox.base import (
    BIN,
    HOME,
    KILLED,
    MB,
    REPO,
    ROOT,
    USER_ID,
    InputStream,
    SandboxError,
    Sink,
    chunks,
    discard,
    script,
)
from nitless.sandbox.remote import RemoteSandbox, has_expired

log = logging.getLogger(__name__)

CALL_SECONDS = 180
_TAG = "nitless"
_EXPIRES = "nitless-expires-"
_ANY_ADDRESS = "0.0.0.0/0"
_MAX_FRAME_BYTES = 16 * MB
_MAX_QUERY_CHARS = 7000  # A command goes in the URL, and proxies take about 8 kB of that.
_FROM_FILE = 'exec <"$1"; rm -f "$1"; shift; exec "$@"'


class _Group(Struct):
    name: str
    ram_bytes: int = 0


class _Policy(Struct):
    allow: list[str] | None = None
    drop: list[str] | None = None


class _Network(Struct):
    mode: str = ""
    effective: _Policy = msgspec.field(default_factory=_Policy)


class _Node(Struct):
    hostname: str
    tags: list[str] | None = None
    network: _Network = msgspec.field(default_factory=_Network)


class _Deletion(Struct):
    error: str = ""


class _Frame(Struct):
    """Newer agents send typed frames with `data`, and older ones send `stdout` with no type."""

    type: str = ""
    encoding: str = ""
    data: str = ""
    stdout: str = ""
    exit_code: int = 0
    signal: str = ""
    error: str = ""


class Slicer(RemoteSandbox):
    """The Slicer backend: one microVM with its own kernel and no network."""

    name = "slicer"
    shares_kernel = False

    _http: httpx2.AsyncClient | None = None
    _launch_tag: str | None = None

    async def probe(self) -> None:
        try:
            await self._connect()
        finally:
            await self._destroy()

    async def _connect(self) -> _Group:
        if not (url := self.settings.slicer_url):
            raise SandboxError("Set slicer_url and slicer_token to use it.")
        is_socket = not url.startswith(("http://", "https://"))
        token = (self.settings.slicer_token or "").strip()
        self._http = httpx2.AsyncClient(
            base_url="http://slicer" if is_socket else url,
            transport=_over_socket(url) if is_socket else None,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(180, connect=15),
        )
        groups: list[_Group] = await self._call("GET", "/hostgroup", list[_Group] | None) or []
        matching = [group for group in groups if self.settings.slicer_group in (None, group.name)]
        if len(matching) != 1:
            raise SandboxError(f"Set slicer_group to one of: {', '.join(group.name for group in groups) or 'none'}.")
        if await self._call("GET", "/secrets", list[Any] | None, if_missing=[]):
            # Slicer copies all its secrets into a VM that names none, and the VM can ask for them again.
            raise SandboxError("This Slicer holds secrets, which its VMs can read. Use one that holds none.")
        return matching[0]

    async def _start(self) -> None:
        group = await self._connect()
        self._nodes = f"/hostgroup/{quote(group.name, safe='')}/nodes"
        for node in await self._nodes_tagged(_TAG):
            if any(tag.startswith(_EXPIRES) and has_expired(tag.removeprefix(_EXPIRES)) for tag in node.tags or ()):
                await self._delete(node)

        memory = self.settings.sandbox_memory_mb * MB
        self._launch_tag = f"nitless-{secrets.token_hex(8)}"
        request = {
            "ram_bytes": min(memory, group.ram_bytes or memory),
            "tags": [_TAG, self._launch_tag, f"{_EXPIRES}{self._expiry()}"],
            "network": {"allow": [], "drop": [_ANY_ADDRESS]},  # With no list at all, everything would pass.
        }
        node = await self._call("POST", self._nodes, _Node, json=request, params={"wait": "agent", "timeout": "120s"})
        self._vm = f"/vm/{quote(node.hostname, safe='')}"
        network = (await self._call("GET", self._vm, _Node, if_missing=node)).network
        if not network.mode:
            raise SandboxError("This Slicer does not say what a VM can reach. Update it.")
        if network.mode != "isolated" or network.effective.allow or _ANY_ADDRESS not in (network.effective.drop or ()):
            raise SandboxError(f"Slicer's group {group.name} lets a VM reach the network. Set its mode to isolated.")
        prepare = script(f'mkdir -p "$@" && chown {USER_ID}:{USER_ID} "$@"', ROOT, REPO, HOME, BIN)
        if await self._exec(prepare, None, discard, user=0):
            raise SandboxError(f"Could not make {ROOT} in the VM. Use an image whose root is writable.")

    async def _destroy(self) -> None:
        if not self._http or self._http.is_closed:
            return
        try:  # By tag, since a launch that was cut short never told us the VM's name.
            for node in await self._nodes_tagged(self._launch_tag) if self._launch_tag else ():
                await self._delete(node)
        except SandboxError as error:
            log.warning("A VM is left until it expires: %s", error)
        finally:
            await self._http.aclose()

    async def execute(self, argv: Sequence[str], stdin: InputStream, stdout: Sink) -> int:
        argv = [arg.encode(errors="replace").decode() for arg in argv]
        if stdin is not None and not isinstance(stdin, AsyncIterable):
            argv, stdin = script(_FROM_FILE, await self._upload(stdin), *argv), None
        line = shlex.join(argv)
        if len(quote(line)) > _MAX_QUERY_CHARS:
            argv = ["sh", await self._upload(BytesIO(f'rm -f "$0"; exec {line}'.encode()))]
        return await self._exec(argv, stdin, stdout)

    async def _upload(self, content: IO[bytes]) -> str:
        path = f"{ROOT}/.input-{secrets.token_hex(8)}"
        params = {"path": path, "mode": "binary", "uid": USER_ID, "gid": USER_ID}
        headers = {"Content-Type": "application/octet-stream"}
        async with self._request("POST", f"{self._vm}/cp", params=params, headers=headers, content=chunks(content)):
            return path

    async def _exec(self, argv: Sequence[str], stdin: InputStream, stdout: Sink, user: int = USER_ID) -> int:
        params = {"cmd": argv[0], "args": argv[1:], "shell": "", "uid": user, "gid": user}
        params |= {"stdout": "true", "stdio": "base64"}
        options = {"params": params} if stdin is None else {"params": params | {"stdin": "true"}, "content": stdin}
        last = _Frame(type="started")
        async with self._request("POST", f"{self._vm}/exec", timeout=None, **options) as response:
            async for line in _lines(response):
                last = msgspec.json.decode(line, type=_Frame)
                if text := last.stdout or (last.data if last.type in ("stdout", "") else ""):
                    await stdout(base64.b64decode(text) if last.encoding == "base64" else text.encode())
        if last.signal or last.exit_code < 0:
            return KILLED
        if last.type not in ("exit", "") or (last.error and not last.exit_code):
            raise SandboxError(f"Slicer lost the command: {clip(squeeze(last.error), 300) or 'the VM went away'}.")
        return last.exit_code

    async def _nodes_tagged(self, tag: str) -> list[_Node]:
        nodes = await self._call("GET", self._nodes, list[_Node] | None, params={"tag": tag}) or []
        return [node for node in nodes if tag in (node.tags or ())]  # An older Slicer ignores the filter.

    async def _delete(self, node: _Node) -> None:
        path = f"{self._nodes}/{quote(node.hostname, safe='')}"
        if error := (await self._call("DELETE", path, _Deletion, if_missing=_Deletion())).error:
            log.warning("Slicer could not delete %s: %s", node.hostname, clip(squeeze(error), 300))

    async def _call(self, method: str, path: str, shape: Any, if_missing: Any = None, **options: Any) -> Any:
        """`if_missing` is returned for a 404, which is otherwise an error."""
        try:
            async with (
                asyncio.timeout(CALL_SECONDS),  # The HTTP client's timeout restarts with each byte.
                self._request(method, path, may_be_missing=if_missing is not None, **options) as response,
            ):
                if response.status_code == 404:
                    return if_missing
                return msgspec.json.decode(await response.aread(), type=shape)
        except TimeoutError:
            raise SandboxError(f"Slicer did not answer within {CALL_SECONDS} s. Check slicer_url.") from None

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, path: str, may_be_missing: bool = False, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        assert self._http
        if self._http.is_closed:
            raise SandboxError("The sandbox is closed.")
        try:
            async with self._http.stream(method, path, **options) as response:
                if response.status_code in (401, 403):
                    raise SandboxError("Slicer refused the token. Check slicer_token.")
                if not response.is_success and not (may_be_missing and response.status_code == 404):
                    await response.aread()
                    raise SandboxError(f"Slicer answered {response.status_code}: {clip(squeeze(response.text), 300)}")
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise SandboxError(f"Could not talk to Slicer ({type(error).__name__}). Check slicer_url.") from None
        except (msgspec.DecodeError, ValueError) as error:
            raise SandboxError(f"Slicer's answer makes no sense ({error}). Check slicer_url.") from None


def _over_socket(url: str) -> httpx2.AsyncHTTPTransport:
    return httpx2.AsyncHTTPTransport(uds=str(Path(url.removeprefix("unix://")).expanduser()))


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """The agent that writes these runs in the VM, so a line may not grow without end."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *complete, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, complete):
            yield line
        if len(rest) > _MAX_FRAME_BYTES:
            raise SandboxError("Slicer sent a frame that is too long.")
    if rest.strip():
        yield rest

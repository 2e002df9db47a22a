"""Proxy a sandbox's requests to the hosts in `sandbox_hosts`."""

import asyncio
import contextlib
import ipaddress
import re
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from urllib.parse import urlsplit

from nitless.broker.exchange import Exchange, RequestRefused
from nitless.broker.upstream_proxy import CONNECT_SECONDS, Streams, proxy_for, tunnel
from nitless.core.errors import UsageError

_WEB_PORTS = (80, 443)
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_IPV4_IN_IPV6 = tuple(map(IPv6Network, ("::/96", "::ffff:0:0/96", "64:ff9b::/96")))
_HOP_HEADERS = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "host")


class AllowedHosts:
    """An HTTP proxy for listed hosts: a name, `*.name` or an address, each with an optional port.

    An entry may also be a network such as `10.0.0.0/8`. That only lets listed names resolve to addresses in it.
    """

    def __init__(self, entries: Sequence[str]) -> None:
        self._names: set[tuple[str, int]] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in filter(None, (entry.strip() for entry in entries)):
            try:
                self._add(entry)
            except ValueError:
                raise UsageError(
                    f"sandbox_hosts holds {entry!r}. Write it like a.example, *.example, 10.0.0.5:81 or 10.0.0.0/8."
                ) from None

    def _add(self, entry: str) -> None:
        if "/" in entry and "//" not in entry:
            self._networks.append(ipaddress.ip_network(entry, strict=False))
            return
        name, port = _split(f"[{entry}]" if _address(entry) and ":" in entry else entry)
        if address := _address(name):
            self._networks.append(ipaddress.ip_network(address))
        elif not _NAME.fullmatch(name):
            raise ValueError(entry)
        self._names.update((name, each) for each in ([port] if port else _WEB_PORTS))

    def is_listed(self, name: str, port: int) -> bool:
        if not (_address(name) or (_NAME.fullmatch(name) and "*" not in name)):
            return False
        parents = [] if _address(name) else [f"*{name[dot.start() :]}" for dot in re.finditer(r"\.", name)]
        return any((pattern, port) in self._names for pattern in (name, *parents))

    def allows_address(self, text: str) -> bool:
        address = ipaddress.ip_address(text)
        if any(address in network for network in self._networks):
            return True
        if isinstance(address, IPv6Address):
            if any(address in network for network in _IPV4_IN_IPV6):
                return self.allows_address(str(IPv4Address(address.packed[-4:])))
            if address.sixtofour or address.is_site_local:
                return False
        return address.is_global and not address.is_multicast

    async def handle(self, exchange: Exchange) -> None:
        is_tunnel = exchange.method == "CONNECT"
        try:
            if not is_tunnel and not exchange.target.startswith("http://"):
                raise ValueError(exchange.target)
            name, port = _split(exchange.target)
        except ValueError:
            raise RequestRefused("That is not a request for a proxy.", 400) from None
        reader, writer = await self._connect(name, port or 80)
        with contextlib.closing(writer):
            if is_tunnel:
                exchange.writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                writer.write(_as_direct_request(exchange))
            writer.write(exchange.http.trailing_data[0])
            upload = asyncio.create_task(_splice(exchange.reader, writer))
            try:
                await _splice(reader, exchange.writer)
            finally:
                upload.cancel()

    async def _connect(self, name: str, port: int) -> Streams:
        """The name is looked up only if it is listed. With no proxy, the address that we check is the one we use."""
        if len(name) > 253 or not self.is_listed(name, port):
            raise RequestRefused(f"{name[:253]}:{port} is not in sandbox_hosts.")
        found = []
        with contextlib.suppress(OSError):  # Behind a proxy, only the proxy may know the name.
            found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        known = list(dict.fromkeys(str(row[4][0]) for row in found))
        addresses = list(filter(self.allows_address, known))
        if known and not addresses:
            raise RequestRefused(f"{name} has a private address. To allow that, put the address in sandbox_hosts too.")
        is_local = any(ipaddress.ip_address(address).is_loopback for address in addresses)
        if not is_local and addresses == known and (proxy := proxy_for(name, port)):
            return await tunnel(proxy, name, port)
        for address in addresses:
            with contextlib.suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS)
        raise RequestRefused(f"{name}:{port} does not answer." if addresses else f"{name} has no address.", 502)


def _split(text: str) -> tuple[str, int | None]:
    parts = urlsplit(text if "://" in text else f"//{text}")
    if not parts.hostname or "@" in parts.netloc:
        raise ValueError(text)
    return parts.hostname.removesuffix("."), parts.port


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _as_direct_request(exchange: Exchange) -> bytes:
    url = urlsplit(exchange.target)
    path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
    headers = {name: value for name, value in exchange.headers.items() if name not in _HOP_HEADERS}
    lines = [f"{name}: {value}" for name, value in ({"host": url.netloc, "connection": "close"} | headers).items()]
    return "\r\n".join([f"{exchange.method} {path} HTTP/1.1", *lines, "", ""]).encode("latin-1")


async def _splice(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()

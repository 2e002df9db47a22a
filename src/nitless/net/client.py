"""The HTTP client. Each entry point makes one and passes it in."""

import asyncio
import contextlib
import functools
import socket
import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from nitless import __version__
from nitless.core.errors import UsageError

REPLY_SECONDS = 90
# A NAT gateway forgets a connection that is silent for as little as two minutes. macOS calls the first TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


class _LazySslContext(ssl.SSLContext):
    """Loads the certificate authorities, which is slow, at the first handshake. Until then it trusts none."""

    @functools.cached_property
    def _loaded(self) -> ssl.SSLContext:
        try:
            context = httpx2.create_ssl_context()
        except OSError as error:
            raise ssl.SSLError(f"the certificates in SSL_CERT_FILE cannot be read: {error}") from error
        context.set_alpn_protocols(["http/1.1"])
        return context

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self._loaded.wrap_bio(*args, **kwargs)


async def _watch_connections(request: httpx2.Request) -> None:
    """Turns on keep-alive through a trace hook: with a transport of our own, httpx would ignore the proxy variables."""
    request.extensions["trace"] = _keep_alive


async def _keep_alive(event: str, details: dict[str, Any]) -> None:
    if event.endswith(".connect_tcp.complete"):
        connection = details["return_value"].get_extra_info("socket")
        with contextlib.suppress(OSError):  # Some sandboxed kernels refuse these.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                if hasattr(socket, name):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def send_in_time(http: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    """The client's own timeout starts again with each byte, so it never ends a reply that trickles in."""
    try:
        async with asyncio.timeout(REPLY_SECONDS):
            return await http.send(request, follow_redirects=False)
    except TimeoutError:
        raise httpx2.ReadTimeout(f"no whole reply within {REPLY_SECONDS} s", request=request) from None


def new_client() -> httpx2.AsyncClient:
    """Proxies and certificate authorities come from the usual variables. It follows no redirect."""
    try:
        return httpx2.AsyncClient(
            headers={"User-Agent": f"nitless/{__version__}"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),  # One token's must not be sent with another.
            timeout=httpx2.Timeout(60, connect=15, pool=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            verify=_LazySslContext(ssl.PROTOCOL_TLS_CLIENT),
            event_hooks={"request": [_watch_connections]},
        )
    except ImportError:
        raise UsageError("a SOCKS proxy needs one more package: pip install socksio, or unset ALL_PROXY") from None
    except (ValueError, httpx2.InvalidURL):
        raise UsageError("a proxy variable is malformed: check HTTPS_PROXY, ALL_PROXY and NO_PROXY") from None

"""Reach a listed host through the host's own HTTP proxy.

Always by a tunnel: the sandbox then never talks to the proxy, so it can neither name another host nor see a password.
"""

import asyncio
import base64
import re
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2

from nitless.broker.exchange import RequestRefused

CONNECT_SECONDS = 15

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def proxy_for(name: str, port: int) -> str | None:
    proxies = getproxies_environment()
    if proxy_bypass_environment(f"{name}:{port}", proxies):
        return None
    return proxies.get("http" if port == 80 else "https") or proxies.get("all")


async def tunnel(proxy: str, name: str, port: int) -> Streams:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return await _open(proxy, f"[{name}]:{port}" if ":" in name else f"{name}:{port}")
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        raise RequestRefused("The host's proxy does not answer. Check HTTPS_PROXY and HTTP_PROXY.", 502) from None


async def _open(proxy: str, target: str) -> Streams:
    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise RequestRefused("sandbox_hosts can be reached only through an http:// or https:// proxy.", 502)
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
    if url.username:
        login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
        lines.append(f"Proxy-Authorization: Basic {login}")
    tls = httpx2.create_ssl_context() if url.scheme == "https" else None
    reader, writer = await asyncio.open_connection(url.hostname, url.port or (443 if tls else 80), ssl=tls)
    try:
        writer.write("\r\n".join([*lines, "", ""]).encode())
        status = re.match(rb"HTTP/1\.\d (\d{3})", await reader.readuntil(b"\r\n\r\n"))
        if not status or not status[1].startswith(b"2"):
            raise RequestRefused(
                f"The host's proxy refused {target} ({int(status[1]) if status else 'no status'}).", 502
            )
    except BaseException:
        writer.close()
        raise
    return reader, writer

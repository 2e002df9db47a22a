"""The HTTP client. A door makes one and passes it in."""

import httpx2

from nitless import __version__


def new_client() -> httpx2.AsyncClient:
    """Proxies and certificate authorities come from the usual variables. Redirects are not followed."""
    return httpx2.AsyncClient(
        headers={"User-Agent": f"nitless/{__version__}"},
        timeout=httpx2.Timeout(60, connect=15, pool=None),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
    )

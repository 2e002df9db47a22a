"""The HTTP client. Each entry point makes one and passes it in."""

import functools
import ssl
from typing import Any

import httpx2

from nitless import __version__
from nitless.core.errors import UsageError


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


def new_client() -> httpx2.AsyncClient:
    """Proxies and certificate authorities come from the usual variables. Redirects are not followed."""
    try:
        return httpx2.AsyncClient(
            headers={"User-Agent": f"nitless/{__version__}"},
            timeout=httpx2.Timeout(60, connect=15, pool=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            verify=_LazySslContext(ssl.PROTOCOL_TLS_CLIENT),
        )
    except ImportError:
        raise UsageError("a SOCKS proxy needs one more package: pip install socksio, or unset ALL_PROXY") from None
    except (ValueError, httpx2.InvalidURL):
        raise UsageError("a proxy variable is malformed: check HTTPS_PROXY, ALL_PROXY and NO_PROXY") from None

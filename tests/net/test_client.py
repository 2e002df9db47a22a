import socket
import ssl
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from nitless.core.errors import UsageError
from nitless.net.client import new_client
from nitless.net.retry import retry_after
from tests.fakes.model import FakeModel
from tests.programs import free_port


@pytest.fixture
def secure(tmp_path):
    """The port of a TLS server, and the file of its self-signed certificate for `localhost`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    file = tmp_path / "server.pem"
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    file.write_bytes(signed.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    server = FakeModel()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        yield server.server_port, file


async def status_at(host, port):
    async with new_client() as http:
        return (await http.post(f"https://{host}:{port}/", json={})).status_code


async def test_a_server_is_trusted_only_by_its_authority_and_name(secure, monkeypatch):
    port, file = secure
    with pytest.raises(httpx2.ConnectError):
        await status_at("localhost", port)

    monkeypatch.setenv("SSL_CERT_FILE", str(file))

    assert await status_at("localhost", port) == 404
    with pytest.raises(httpx2.ConnectError, match="mismatch"):
        await status_at("127.0.0.1", port)


async def test_the_authorities_are_read_only_for_a_handshake(secure, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))

    async with new_client() as http:
        with pytest.raises(httpx2.ConnectError, match="SSL_CERT_FILE cannot be read"):
            await http.post(f"https://localhost:{secure[0]}/", json={})


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "gopher://127.0.0.1:1", "http://127.0.0.1:port"])
def test_an_unusable_proxy_gets_a_hint(monkeypatch, proxy):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", proxy)

    with pytest.raises(UsageError, match="ALL_PROXY"):
        new_client()


@pytest.mark.parametrize("through_proxy", [False, True])
async def test_a_connection_is_kept_alive_with_or_without_a_proxy(model, monkeypatch, through_proxy):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "" if through_proxy else "*")
    monkeypatch.setenv("http_proxy", model.url.removesuffix("/v1"))
    url = f"http://127.0.0.1:{free_port()}/v1" if through_proxy else model.url

    async with new_client() as http, http.stream("POST", f"{url}/messages", json={}) as response:
        connection = response.extensions["network_stream"].get_extra_info("socket")
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    assert model.requests[0].path.startswith("http://") == through_proxy


def test_a_retry_date_out_of_range_asks_for_no_wait():
    assert retry_after({"retry-after": f"Mon, 01 Jan {'9' * 20} 00:00:00 GMT"}, 0) is None

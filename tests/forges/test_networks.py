"""A forge behind a private certificate authority or a proxy, for the API and for git. All of it is on loopback."""

import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from tests.command import nitless, review_json
from tests.fakes.front import Front
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, open_pull, ours


@pytest.fixture(autouse=True)
def no_outside_proxy(monkeypatch):
    for name in ("no_proxy", "all_proxy", "http_proxy", "https_proxy", "git_ssl_cainfo", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False), monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for more in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {more}".split(), cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def behind_tls(site, authority):
    """Gives the forge's address through it. The model stays at 127.0.0.1, so a proxy can be kept from it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority / "cert.pem", authority / "key.pem")
    front = site.hub.front if site.kind == "github" else site.server.front
    with closing(Front(front.handle, context)) as secure:
        yield f"https://localhost:{urlsplit(secure.url).port}{urlsplit(site.url).path}"


@contextmanager
def proxy_to(url):
    """Gives its address, and the programs that have used it. Whatever it is asked, it leads only to `url`'s port."""
    agents = set()

    def copy(source, target):
        with suppress(OSError):
            while data := source(65_536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n"
            agents.add("git" if b"git/" in head else "nitless")
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as upstream:
                if head.startswith(b"CONNECT"):
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    upstream.sendall(head)
                sending = threading.Thread(target=copy, args=(self.rfile.read1, upstream), daemon=True)
                sending.start()
                copy(upstream.recv, self.request)
                sending.join()  # `rfile` is closed when this returns.

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", agents
        server.shutdown()


def moved(site, url):
    return {name: url if name.endswith("_URL") else value for name, value in site.env().items()}


@pytest.mark.parametrize("name", ["github", "gitlab", "bitbucket_datacenter"])
def test_a_server_with_a_private_authority_is_reached_through_a_proxy(request, name, work, model, authority):
    site = request.getfixturevalue(name)
    pr = open_pull(site, work)
    model.will(findings(DIVISION))
    with behind_tls(site, authority) as url, proxy_to(url) as (proxy, agents):
        env = moved(site, url) | model.env() | {"HTTPS_PROXY": proxy, "SSL_CERT_FILE": str(authority / "ca.pem")}
        review_json(pr.url.replace(site.url, url), "--post", "--no-verify", env=env)

    assert (len(ours(pr)), agents) == (1, {"git", "nitless"})


def test_plain_http_goes_through_the_proxy_too(gitlab, work, model):
    pr, url = open_pull(gitlab, work), gitlab.url.replace("127.0.0.1", "localhost")
    with proxy_to(url) as (proxy, agents):
        env = moved(gitlab, url) | model.env() | {"HTTP_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
        report = review_json(pr.url.replace(gitlab.url, url), env=env)

    assert (report["status"], agents) == ("complete", {"git", "nitless"})


def test_an_unknown_authority_gets_no_token_and_a_hint_is_named(gitlab, work, authority):
    pr = open_pull(gitlab, work)
    with behind_tls(gitlab, authority) as url:
        result = nitless("review", pr.url.replace(gitlab.url, url), env=moved(gitlab, url))

    assert (result.returncode, gitlab.calls, "SSL_CERT_FILE" in result.stderr) == (3, [], True)

import asyncio
import socket

import pytest

from nitless.broker.allowed_hosts import AllowedHosts
from nitless.broker.server import Broker
from nitless.core.errors import UsageError
from tests.sandboxes import Listener


async def send(client, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(request.encode())
    answer = await reader.read()
    writer.close()
    return answer.decode()


def tunnel(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\nGET /inside HTTP/1.0\r\n\r\n"


async def test_a_listed_name_with_a_private_address_needs_that_listed_too(serve):
    async with Listener() as index:
        name = f"localhost:{index.port}"
        refused = await send(await serve(Broker([name])), tunnel(name))
        assert ("403" in refused, "private address" in refused, index.heard) == (True, True, [])

        client = await serve(Broker([name, "127.0.0.0/24"]))
        assert (await send(client, tunnel(name))).endswith("hello")
        assert "not in sandbox_hosts" in await send(client, tunnel(f"127.0.0.1:{index.port}"))
        assert index.heard == ["GET /inside HTTP/1.0\r\n\r\n"]


async def test_a_plain_request_cannot_name_another_site_on_the_same_server(serve):
    async with Listener() as index:
        client = await serve(Broker([index.url]))
        await send(client, f"GET {index.url}/simple/?a=1 HTTP/1.1\r\nHost: other\r\n\r\n")

    assert index.heard == [f"GET /simple/?a=1 HTTP/1.1\r\nhost: 127.0.0.1:{index.port}\r\nconnection: close\r\n\r\n"]


async def test_a_listed_host_is_reached_through_the_hosts_own_proxy(serve, monkeypatch):
    look_up = socket.getaddrinfo

    def only_addresses(host, port, family=0, type=0, proto=0, flags=0):  # noqa: A002
        return look_up(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", only_addresses)
    async with Listener(b"HTTP/1.1 200 Connected\r\n\r\nhello") as proxy, Listener() as near:
        monkeypatch.setenv("https_proxy", f"http://team:can%40ary@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "inside.test")
        client = await serve(Broker(["index.test", "inside.test", near.url]))
        connect = "CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n\r\n".format

        assert (await send(client, connect("index.test:443"))).endswith("hello")
        assert "not in sandbox_hosts" in await send(client, connect("other.test:443"))
        assert "has no address" in await send(client, connect("inside.test:443"))
        assert (await send(client, tunnel(f"127.0.0.1:{near.port}"))).endswith("hello")
        [heard] = proxy.heard
        assert heard.startswith("CONNECT index.test:443 ")
        assert "Basic dGVhbTpjYW5AYXJ5\r\n" in heard

        proxy.reply = b"HTTP/1.1 407 Who?\r\n\r\ncan@ary"
        refused = await send(client, connect("index.test:443"))
        assert ("proxy refused index.test:443 (407)" in refused, "can@ary" in refused) == (True, False)


@pytest.mark.parametrize(
    "request_text", ["\0\1\2\r\n\r\n", "GET * HTTP/1.1\r\nHost: a\r\n\r\n", tunnel("[:x"), tunnel("a:99999")]
)
async def test_nonsense_ends_only_its_own_connection(serve, request_text):
    client = await serve(Broker())

    assert " 200 " not in await send(client, request_text)
    assert (await client.get("/")).status_code == 404


def test_which_names_are_listed():
    hosts = AllowedHosts([" Index.Example ", "*.example.com", "https://mirror.test:8443/simple/", "", "::1"])
    listed = [
        ("index.example", 443),
        ("index.example", 80),
        ("a.b.example.com", 443),
        ("mirror.test", 8443),
        ("::1", 80),
    ]
    others = [
        ("index.example", 22),
        ("index.example.test", 443),
        ("example.com", 443),
        ("badexample.com", 443),
        ("mirror.test", 443),
    ]

    assert [pair for pair in listed + others if hosts.is_listed(*pair)] == listed


def test_which_addresses_count_as_public():
    """Nothing is contacted: this is arithmetic on addresses."""
    private = [
        "10.1.2.3",
        "127.0.0.2",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "fe80::1",
    ]
    disguised = ["::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::1"]
    public = ["151.101.0.223", "2a04:4e42::223", "64:ff9b::9765:df"]

    assert [address for address in private + disguised + public if AllowedHosts([]).allows_address(address)] == public


@pytest.mark.parametrize(
    "entry", ["*", "index.example:https", "a b", "user@index.example", "10.0.0.0/40", "index.example/simple"]
)
def test_a_bad_entry_is_named(entry):
    with pytest.raises(UsageError, match="sandbox_hosts holds"):
        AllowedHosts([entry])

"""The API helper against servers that misbehave."""

from contextlib import ExitStack, closing

import pytest

from nitless.core.errors import ForgeError, RateLimited, Rejected, WriteUnconfirmed
from nitless.forges.api import Api
from nitless.forges.credentials import FixedToken
from nitless.forges.github import graphql
from nitless.net.retry import TRIES, retry_after
from tests.fakes.front import Front, Reply
from tests.programs import free_port


@pytest.fixture
def serve():
    """A server that gives these replies in turn, and then the last for ever."""
    with ExitStack() as stack:

        def start(*replies):
            def answer(request):
                front.requests.append(request)
                return replies[min(len(front.requests), len(replies)) - 1]

            front = stack.enter_context(closing(Front(answer)))
            front.requests = []
            return front

        yield start


@pytest.fixture
def api_at(http, retry_policy):
    token = FixedToken("canary", "set TOKEN")
    return lambda url, **more: Api(http=http, base=url, credentials=token, retry_policy=retry_policy, **more)


async def test_no_redirect_or_page_link_takes_the_token_to_another_server(serve, api_at):
    other = serve(Reply.of(200, [9]))
    redirecting = serve(Reply(307, headers=[("Location", other.url)]))
    linking = serve(Reply.of(200, [1], {"Link": f'<{other.url}/x?page=2>; rel="next"'}), Reply.of(200, [2]))

    with pytest.raises(ForgeError, match="only to its own host"):
        await api_at(redirecting.url).get("/list", object)
    pages = [page async for page in api_at(linking.url).pages("/list", int)]

    assert (pages, linking.requests[1].target, other.requests) == ([[1], [2]], "/list?page=2", [])


async def test_a_session_cookie_is_not_sent_back(serve, api_at):
    server = serve(Reply.of(200, 1, {"Set-Cookie": "session=admin"}))
    for _ in range(2):
        await api_at(server.url).get("/", int)

    assert "cookie" not in server.requests[1].headers


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<html>Sign in</html>"),
        Reply(200, b'"text"'),
        Reply(302, headers=[("Location", "/login")]),
        Reply(301, headers=[("Location", "/again")]),
        Reply(301, headers=[("Location", "http://[")]),
        Reply(500, b"<html>" * 9999),
        Reply(200, b"not gzip", [("Content-Encoding", "gzip")]),
        Reply.of(418, {"message": "\x1b[2J\n::error::" + "x" * 9999}),
    ],
)
async def test_a_strange_answer_becomes_one_short_line(serve, api_at, reply):
    with pytest.raises(ForgeError) as error:
        await api_at(serve(reply).url).get("/", int)

    assert str(error.value).isprintable()
    assert len(str(error.value)) < 500


async def test_a_post_is_unconfirmed_only_if_it_may_have_arrived(serve, api_at, clock):
    garbled = serve(Reply(201, b"{"))
    with pytest.raises(WriteUnconfirmed):
        await api_at(garbled.url).post("/", {}, dict, needs="")
    with pytest.raises(ForgeError) as refused:
        await api_at(f"http://127.0.0.1:{free_port()}").post("/", {}, dict, needs="")

    assert len(garbled.requests) == 1
    assert (type(refused.value), len(clock.waits)) == (ForgeError, TRIES - 1)


async def test_the_waits_of_one_call_add_up_to_no_more_than_the_longest(serve, api_at, clock):
    with pytest.raises(RateLimited):
        await api_at(serve(Reply.of(429, {}, {"Retry-After": "50"})).url).get("/", int)

    assert clock.waits == [50, 50]


async def test_a_refusal_quotes_errors_that_are_strings_or_objects(serve, api_at):
    reply = Reply.of(422, {"message": "Failed", "errors": ["one", {"message": "two"}]})

    with pytest.raises(Rejected, match="Failed; one; two"):
        await api_at(serve(reply).url).post("/", {}, dict, needs="")


async def test_graphqls_rate_limit_comes_with_status_200(serve, api_at, clock):
    server = serve(Reply.of(200, {"errors": [{"type": "RATE_LIMITED"}]}), Reply.of(200, {"data": 1}))

    assert await graphql.run_query(api_at(server.url, is_rate_limit=graphql.is_rate_limit), "{}", {}, int) == 1
    assert clock.waits == [60]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "130"}, 30),
        ({"x-ratelimit-remaining": "5", "x-ratelimit-reset": "130"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_an_asked_wait_is_read_in_each_form(headers, wait):
    assert retry_after(headers, now=100) == wait

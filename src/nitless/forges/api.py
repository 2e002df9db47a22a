"""Calls to a forge's JSON API: credentials, retries, redirects and paging."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import ForgeError, NotFound, RateLimited, Rejected, WriteUnconfirmed
from nitless.forges.credentials import Credentials
from nitless.forges.http_errors import describe_request, error_from_response, error_message, is_rate_limit, one_line
from nitless.net.client import send_in_time
from nitless.net.retry import TRIES, RetryPolicy, backoff, retry_after

T = TypeVar("T")
Query = Mapping[str, str | int | tuple[str, ...]]

READ = "read access"
MAX_PAGES = 500
MAX_REDIRECTS = 3
DEFAULT_RATE_LIMIT_WAIT = 60.0
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class Paging(Struct, frozen=True):
    """How a forge splits a list into pages. This default is a JSON array with a `Link` header."""

    page_size: Query = {}

    def items(self, response: httpx2.Response, into: type[T]) -> list[T]:
        return decode(response, list[into])  # type: ignore[valid-type]

    def next_query(self, response: httpx2.Response, first: Query, pages_read: int, items_read: int) -> Query | None:
        """Only the query of a link is used: a server behind a proxy may name itself wrongly."""
        return linked_page(response)


def linked_page(response: httpx2.Response) -> Query | None:
    link = response.links.get("next")
    return dict(httpx2.URL(link["url"]).params) if link else None


class Api(Struct, frozen=True, kw_only=True):
    """A client for one base address of a forge's API. The token goes to no other scheme, host or port."""

    http: httpx2.AsyncClient
    base: str
    credentials: Credentials
    retry_policy: RetryPolicy
    headers: Mapping[str, str] = {}
    scheme: str = "Bearer"
    paging: Paging = Paging()
    is_rate_limit: Callable[[httpx2.Response], bool] = is_rate_limit
    make_error: Callable[..., ForgeError] = error_from_response
    retry_statuses: tuple[int, ...] = (408,)  # Tried again like a server error.

    def under(self, path: str) -> "Api":
        return replace(self, base=self.base + path)

    async def get(self, path: str, into: type[T], query: Query | None = None, *, needs: str = READ) -> T:
        return decode(await self.send("GET", path, query=query, needs=needs), into)

    async def post(self, path: str, body: object, into: type[T], *, needs: str, repeatable: bool = False) -> T:
        return decode(await self.send("POST", path, body, needs=needs, repeatable=repeatable), into)

    async def probe_write(self, path: str, invalid_body: object, needs: str) -> None:
        """Tests a permission with a write that cannot succeed: a forge checks the permission before the content."""
        with suppress(Rejected, NotFound):
            await self.send("POST", path, invalid_body, needs=needs)

    async def get_all(self, path: str, into: type[T], query: Query | None = None, *, needs: str = READ) -> list[T]:
        return [item async for page in self.pages(path, into, query, needs=needs) for item in page]

    async def items(self, path: str, into: type[T], query: Query | None = None) -> AsyncIterator[T]:
        """Like `get_all`, but a page is requested only when the caller gets that far."""
        async for page in self.pages(path, into, query):
            for item in page:
                yield item

    async def pages(
        self, path: str, into: type[T], query: Query | None = None, *, needs: str = READ
    ) -> AsyncIterator[list[T]]:
        query = first = {**self.paging.page_size, **(query or {})}
        items_read = 0
        for pages_read in range(1, MAX_PAGES + 1):
            response = await self.send("GET", path, query=query, needs=needs)
            yield (page := self.paging.items(response, into))
            items_read += len(page)
            if (query := self.paging.next_query(response, first, pages_read, items_read)) is None:
                return
        raise ForgeError(f"{describe_request(response.request)} has over {MAX_PAGES} pages, the most nitless reads.")

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        needs: str = READ,
        repeatable: bool | None = None,
    ) -> httpx2.Response:
        """Gives a 2xx or 304 reply. A POST that may have arrived is sent again only if it is `repeatable`."""
        url = httpx2.URL(self.base + path, params=query) if query else httpx2.URL(self.base + path)
        repeatable = method != "POST" if repeatable is None else repeatable
        waited, maybe_done = 0.0, False
        for attempt in range(1, TRIES + 1):
            try:
                response = await self._authorised(method, url, body)
            except httpx2.RequestError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    hint = "For a private authority, set SSL_CERT_FILE to a file that holds it and the public ones."
                    raise ForgeError(
                        f"The certificate of {url.host} is refused ({one_line(str(error))}). {hint}"
                    ) from error
                problem, wait = one_line(str(error)) or type(error).__name__, backoff(attempt)
                maybe_done |= not isinstance(error, NEVER_SENT)
            else:
                requested_wait = retry_after(response.headers, self.retry_policy.now())
                problem = f"{response.status_code} {error_message(response)}" if response.is_error else ""
                if self.is_rate_limit(response):
                    wait = max(DEFAULT_RATE_LIMIT_WAIT * attempt if requested_wait is None else requested_wait, 1)
                    if attempt == TRIES or waited + wait > self.retry_policy.longest_wait:
                        raise RateLimited(f"{url.host} is limiting our requests. Try again in {wait:.0f} s.", wait)
                    waited += wait
                elif response.is_success or response.status_code == 304:
                    return response
                elif response.is_server_error or response.status_code in self.retry_statuses:
                    wait = max(backoff(attempt), min(requested_wait or 0, self.retry_policy.longest_wait / TRIES))
                    maybe_done = True
                else:
                    raise self.make_error(response, needs=needs, hint=self.credentials.hint)
            if attempt == TRIES or (maybe_done and not repeatable):
                break
            await self.retry_policy.sleep(wait)
        what = f"{method} {url.path} on {url.host} failed ({problem})."
        if maybe_done and method != "GET":
            raise WriteUnconfirmed(f"{what} It may have gone through all the same.")
        raise ForgeError(f"{what} Check the address, the network and the forge's status, then try again.")

    async def _authorised(self, method: str, url: httpx2.URL, body: object) -> httpx2.Response:
        token = await self.credentials.token()
        response = await self._follow(method, url, body, token)
        if response.status_code == 401 and token and self.credentials.renew(token):
            return await self._follow(method, url, body, await self.credentials.token())
        return response

    async def _follow(self, method: str, url: httpx2.URL, body: object, token: str | None) -> httpx2.Response:
        """Follows redirects on the same host. A renamed repository redirects a write without doing it."""
        headers = {"Accept": "application/json", **self.headers}
        if token:
            headers["Authorization"] = f"{self.scheme} {token}"
        if body is not None:
            headers["Content-Type"] = "application/json"
        content = None if body is None else msgspec.json.encode(body)
        for _ in range(MAX_REDIRECTS + 1):
            request = self.http.build_request(method, url, headers=headers, content=content)
            response = await send_in_time(self.http, request)
            if response.status_code not in (301, 307, 308) or response.next_request is None:
                break
            moved = response.next_request.url
            if (moved.scheme, moved.netloc) != (url.scheme, url.netloc):
                raise ForgeError(
                    f"{url.host} redirects to {moved.scheme}://{moved.netloc.decode()}, and a token goes only to its "
                    "own host. If the forge has moved, set its new address."
                )
            url = moved
        return response


def decode(response: httpx2.Response, into: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=into)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        failure = ForgeError if response.request.method == "GET" else WriteUnconfirmed
        raise failure(
            f"{response.url.host} gave an unexpected answer to {describe_request(response.request)} "
            f"({one_line(str(error))}). Check the forge's address, and any proxy in front of it."
        ) from error

"""Reads of the job's own repository: git fetch, GET and HEAD of the API, and on GitHub, GraphQL queries."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Literal
from urllib.parse import parse_qsl, unquote

import httpx2

from nitless.broker.confidential import without_confidential
from nitless.broker.exchange import Exchange, RequestRefused, pick_headers
from nitless.broker.forge_apis import APIS
from nitless.broker.hidden_content import read_end, without_hidden
from nitless.core.errors import NitlessError
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.core.secrets import masked
from nitless.core.text import decode
from nitless.git.hidden_lines import HiddenLines
from nitless.sandbox.base import BROKER_URL

API_URL = f"{BROKER_URL}/forge/api"
GIT_URL = f"{BROKER_URL}/forge/git"

TokenUse = Literal["api", "git"]
# Gives the Authorization header. It is asked for each request, so it may renew the token.
Authorize = Callable[[TokenUse], Awaitable[str | None]]
# The hidden files of a repository, or None if it has neither those nor an `ignore` setting.
FindHidden = Callable[[RepoRef], Awaitable[HiddenLines | None]]

_MAX_REQUEST_BYTES = 2 * 2**20
_GH_HOST = "github.localhost"  # The one host that `gh` will speak plain HTTP to.
_PREFIXES = {
    "/forge/api/": "/api/",
    "/forge/git/": "/git/",
    f"http://api.{_GH_HOST}/": "/api/",
    f"http://{_GH_HOST}/": "/git/",
}
_GIT_FETCH_REQUESTS = {("GET", "/info/refs?service=git-upload-pack"), ("POST", "/git-upload-pack")}
_UNSAFE_PATH = re.compile(r"[\x00-\x1f\x7f\\]|//|/\.\.?(?:[/;]|$)|%(?:2e|2f|5c|25)", re.IGNORECASE)
_IDENTITY_PARAMETERS = {"sudo", "token", "access_token", "_method"}
_REQUEST_HEADERS = ("accept", "git-protocol", "graphql-features", "if-none-match", "range", "x-github-api-version")
_RESPONSE_HEADERS = ("content-range", "content-type", "etag", "link", "location", "retry-after", "x-total-count")
_CLONE_TOKEN = re.compile(r'("temp_clone_token"\s*:\s*)"[^"]*"')


class ForgeRoute:
    """The broker's read-only route to the forge. On every forge, the repository's API is at `API_URL/repos/NAME`."""

    def __init__(
        self,
        repo: RepoRef,
        access: ApiAccess,
        authorize: Authorize,
        http: httpx2.AsyncClient,
        *,
        clone_url: str | None = None,
        others: Sequence[RepoRef] = (),
        renew: Callable[[str], Awaitable[bool]] | None = None,
        find_hidden: FindHidden | None = None,
    ) -> None:
        """`others` can be read too, but not with GraphQL. Of a repository with hidden files, no file or diff passes.

        `renew` is given an authorization that the forge refused, and says whether there is another now.
        """
        self._repo, self._authorize, self._http, self._renew = repo, authorize, http, renew
        self._api, self._api_url, self._graphql_url = APIS[access.dialect], access.url, access.graphql_url
        self._clone_urls = {repo.name: clone_url or f"{repo}.git"} | {other.name: f"{other}.git" for other in others}
        self._find_hidden, self._hidden_lock = find_hidden, asyncio.Lock()
        self._hidden: dict[str, HiddenLines | None] = {}
        self._graphql_lock = asyncio.Lock()  # Checks one query at a time: all jobs share the thread pool.

    def env(self, token: str) -> dict[str, str]:
        """Variables that send `git` and `gh` to the broker, so the repository's real URL works in the sandbox."""
        git = [(f"url.{GIT_URL}/.insteadOf", f"{site}/") for site in (self._repo.site, f"http://{_GH_HOST}")]
        git.append((f"url.{GIT_URL}/{self._repo.name}.git.insteadOf", self._clone_urls[self._repo.name]))
        git.append((f"http.{GIT_URL}/.extraHeader", f"Authorization: Bearer {token}"))
        env = {"GIT_CONFIG_COUNT": str(len(git)), "FORGE_API_URL": API_URL, "FORGE_TOKEN": token}
        for number, (key, value) in enumerate(git):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env |= {"GH_TOKEN": token, "GH_HOST": _GH_HOST, "GH_REPO": self._repo.name}
        return env | {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

    def own_path(self, target: str) -> str | None:
        """The path to pass to `handle`, or None if the request is not for this route."""
        for prefix, own in _PREFIXES.items():
            if target.startswith(prefix):
                return own + target.removeprefix(prefix)
        return None

    async def handle(self, exchange: Exchange, target: str) -> None:
        path = target.partition("?")[0]
        if _UNSAFE_PATH.search(unquote(path)) or "#" in target or not target.isascii():
            raise RequestRefused("That path could lead out of the repository.")
        body = await exchange.body(_MAX_REQUEST_BYTES)
        if path.startswith("/git/"):
            await self._fetch(exchange, target, body)
        elif (exchange.method, path) == ("POST", "/api/graphql") and self._graphql_url:
            await self._query(exchange, self._graphql_url, body)
        else:
            await self._read(exchange, target)

    async def _query(self, exchange: Exchange, url: str, body: bytes) -> None:
        from nitless.broker.graphql import checked_request  # Slow to load, and only the server extra has its parser.

        async with self._graphql_lock:
            content = await asyncio.to_thread(checked_request, body, self._repo.name)
        if re.search(rb"\b(?:Blob|diffHunk)\b", content):  # Only `Blob` and `diffHunk` hold a file's text.
            await self._refuse_if_code_is_hidden(self._repo.name)
        headers = pick_headers(exchange.headers, *_REQUEST_HEADERS) | {"content-type": "application/json"}
        async with self._request("api", "POST", url, headers, content) as response:
            await self._relay(exchange, response, self._repo.name)

    async def _fetch(self, exchange: Exchange, target: str, body: bytes) -> None:
        name, rest = self._split("/git/", target)
        rest = rest.removeprefix(".git")
        if (exchange.method, rest) not in _GIT_FETCH_REQUESTS:
            raise RequestRefused(
                "git may only fetch here. nitless pushes your commits when you ask for a pull request."
            )
        await self._refuse_if_code_is_hidden(name)
        headers = pick_headers(exchange.headers, *_REQUEST_HEADERS, "content-type", "content-encoding")
        content = body if exchange.method == "POST" else None
        async with self._request("git", exchange.method, self._clone_urls[name] + rest, headers, content) as response:
            await self._relay(exchange, response, name)

    async def _read(self, exchange: Exchange, target: str) -> None:
        if exchange.method not in ("GET", "HEAD"):
            raise RequestRefused("The forge is read-only from a sandbox. Your last message is posted for you.")
        name, rest = self._split("/api/repos/", target)
        path, _, query = rest.partition("?")
        path, repo_url = unquote(path), self._api_url + self._api.repo_path(name)
        if not self._api.readable.fullmatch(path):
            raise RequestRefused(f"That part of {name} cannot be read. What can includes {self._api.guide}")
        self._check_parameters(query)
        if self._api.code.fullmatch(path) or re.search(r"(?i)diff|patch", exchange.headers.get("accept", "")):
            await self._refuse_if_code_is_hidden(name)
        if parent := self._api.confidential_parent.match(path):
            await self._read_published(repo_url + parent[0])
        is_log, hidden = bool(self._api.logs.fullmatch(path)), await self._hidden_in(name)
        if self._api.shows_unpublished and not is_log:
            headers, content = await self._read_published(repo_url + rest)
            if hidden:
                content = await asyncio.to_thread(without_hidden, content, hidden, is_log=False)
            await exchange.answer(200, headers, content)
            return
        method, headers = exchange.method, pick_headers(exchange.headers, *_REQUEST_HEADERS)
        if hidden:
            headers.pop("range", None)  # A range could hold part of a hidden line, which would not be recognised.
        async with self._request("api", method, repo_url + rest, headers) as response:
            if is_log and response.status_code in (302, 307) and response.next_request:
                # The log is on a storage host, which the sandbox cannot reach. Its URL is signed, so send no token.
                async with aclosing(await self._send(method, str(response.next_request.url), headers)) as stored:
                    await self._relay(exchange, stored, name, is_log=True)
            else:
                await self._relay(exchange, response, name, is_log=is_log, may_hold_token=not path)

    async def _read_published(self, url: str) -> tuple[dict[str, str], bytes]:
        """Fetch without the sandbox's headers, such as Range, so that the whole response can be filtered."""
        async with self._request("api", "GET", url, {"accept": "application/json"}) as response:
            if not response.is_success:
                status = response.status_code if response.is_error else 502
                raise RequestRefused(f"The forge answered {response.status_code} {response.reason_phrase}.", status)
            headers = pick_headers(response.headers, "content-type", "x-next-page")
            return headers, without_confidential(await response.aread())

    def _split(self, prefix: str, target: str) -> tuple[str, str]:
        """The name of one of our repositories, and what follows it."""
        for name in self._clone_urls:
            if found := re.fullmatch(rf"(?i:{re.escape(prefix + name)})((?:[/?]|\.git/).*)?", target):
                return name, found[1] or ""
        raise RequestRefused(f"Only {self._repo.name} can be read, at $FORGE_API_URL/repos/$GH_REPO or with git.")

    async def _hidden_in(self, name: str) -> HiddenLines | None:
        async with self._hidden_lock:
            if self._find_hidden and name not in self._hidden:
                try:
                    self._hidden[name] = await self._find_hidden(RepoRef(self._repo.site, name))
                except NitlessError as error:
                    raise RequestRefused(f"It is not known which files of {name} are hidden. {error}") from error
        return self._hidden.get(name)

    async def _refuse_if_code_is_hidden(self, name: str) -> None:
        if await self._hidden_in(name):
            raise RequestRefused(
                "Some files of this repository are hidden, so read its code and diffs in your checkout."
            )

    def _check_parameters(self, query: str) -> None:
        names = {name for name, _ in parse_qsl(query.replace(";", "&"), keep_blank_values=True)}
        if any(name.lower() in _IDENTITY_PARAMETERS for name in names):
            raise RequestRefused("A request may not name another identity or method.")
        if self._api.parameters is not None and not names <= self._api.parameters:
            raise RequestRefused(f"Only these parameters pass: {', '.join(sorted(self._api.parameters))}.")

    @asynccontextmanager
    async def _request(
        self, use: TokenUse, method: str, url: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx2.Response]:
        authorization = await self._authorize(use)
        response = await self._send(method, url, headers, body, authorization)
        if response.status_code == 401 and authorization and self._renew and await self._renew(authorization):
            await response.aclose()
            response = await self._send(method, url, headers, body, await self._authorize(use))
        async with aclosing(response):
            yield response

    async def _send(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes | None = None,
        authorization: str | None = None,
    ) -> httpx2.Response:
        headers = {"user-agent": "nitless"} | headers | ({"authorization": authorization} if authorization else {})
        fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        request = httpx2.Request(method, url, headers=fields, content=body)  # Not via the client, which adds cookies.
        request.extensions["timeout"] = httpx2.Timeout(300, connect=15).as_dict()
        return await self._http.send(request, stream=True, follow_redirects=False)

    async def _relay(
        self,
        exchange: Exchange,
        response: httpx2.Response,
        name: str,
        *,
        is_log: bool = False,
        may_hold_token: bool = False,
    ) -> None:
        headers = pick_headers(response.headers, *_RESPONSE_HEADERS)
        for header in headers.keys() & {"link", "location"}:
            headers[header] = self._rewrite_links(headers[header], name)
        if response.is_success and not may_hold_token and (hidden := await self._hidden_in(name)):
            content = await read_end(response.aiter_bytes(), is_log=is_log)
            content = await asyncio.to_thread(without_hidden, content, hidden, is_log=is_log)
            await exchange.answer(response.status_code, headers, content)
        elif response.is_success and not may_hold_token:
            await exchange.answer(response.status_code, headers, response.aiter_bytes())
        else:
            # Some servers repeat a bad credential in their error message.
            text = masked(decode(await response.aread()), response.request.headers.get("authorization", "").split())
            await exchange.answer(response.status_code, headers, _CLONE_TOKEN.sub(r'\1""', text).encode())

    def _rewrite_links(self, links: str, name: str) -> str:
        """Point links, such as the next page's, at the broker. GitHub writes them with the repository's id."""
        links = re.sub(rf"{re.escape(self._api_url)}/repositories/\d+", f"{API_URL}/repos/{name}", links)
        return links.replace(self._api_url, API_URL)

"""Reads of the job's own repository: git fetch, GET and HEAD of the API, and on GitHub, GraphQL queries.

Every successful answer is checked for hidden files before the sandbox gets it.
"""

import asyncio
import functools
import json
import operator
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote

import httpx2

from nitless.broker import git_fetch, hidden_content
from nitless.broker.confidential import without_confidential
from nitless.broker.exchange import Exchange, RequestRefused, pick_headers
from nitless.broker.forge_apis import APIS
from nitless.broker.hidden_content import USE_GIT, HiddenFiles, read_end
from nitless.core.errors import NitlessError
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.core.secrets import masked
from nitless.core.text import decode
from nitless.sandbox.base import BROKER_URL, STUBS

API_URL = f"{BROKER_URL}/forge/api"
GIT_URL = f"{BROKER_URL}/forge/git"

TokenUse = Literal["api", "git"]
# Gives the Authorization header. It is asked for each request, so it may renew the token.
Authorize = Callable[[TokenUse], Awaitable[str | None]]
FindHidden = Callable[[RepoRef], Awaitable[HiddenFiles]]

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
_REQUEST_HEADERS = ("accept", "git-protocol", "graphql-features", "if-none-match", "x-github-api-version")
_RESPONSE_HEADERS = ("content-type", "etag", "link", "location", "retry-after", "x-total-count")
# Any other media type, such as `raw` or `html`, could give a file without its name.
_TEXT_MEDIA_TYPE = re.compile(r"application/vnd\.github(?:\.v3)?\.(?:diff|patch|sha)")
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
        find_hidden: FindHidden,
        stubs: git_fetch.StubStore,
        clone_url: str | None = None,
        others: Sequence[RepoRef] = (),
        renew: Callable[[str], Awaitable[bool]] | None = None,
    ) -> None:
        """`others` can be read too, but not with GraphQL.

        `renew` is given an authorization that the forge refused, and says whether there is another now.
        """
        self._repo, self._authorize, self._http, self._renew = repo, authorize, http, renew
        self._api, self._api_url, self._graphql_url = APIS[access.dialect], access.url, access.graphql_url
        self._clone_urls = {repo.name: clone_url or f"{repo}.git"} | {other.name: f"{other}.git" for other in others}
        self._find_hidden, self._hidden_lock = find_hidden, asyncio.Lock()
        self._hidden: dict[str, HiddenFiles] = {}
        self._packs = git_fetch.PackFilter(stubs)
        self._graphql_lock = asyncio.Lock()  # Checks one query at a time: all jobs share the thread pool.

    def env(self, token: str) -> dict[str, str]:
        """Variables that send `git` and `gh` to the broker, so the repository's real URL works in the sandbox."""
        git = [(f"url.{GIT_URL}/.insteadOf", f"{site}/") for site in (self._repo.site, f"http://{_GH_HOST}")]
        git.append((f"url.{GIT_URL}/{self._repo.name}.git.insteadOf", self._clone_urls[self._repo.name]))
        git.append((f"http.{GIT_URL}/.extraHeader", f"Authorization: Bearer {token}"))
        env = {"GIT_CONFIG_COUNT": str(len(git)), "FORGE_API_URL": API_URL, "FORGE_TOKEN": token}
        for number, (key, value) in enumerate(git):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f"{STUBS}/objects"  # So that any clone finds the stubs.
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
        headers = pick_headers(exchange.headers, *_REQUEST_HEADERS, "content-type")
        content = None
        if exchange.method == "POST":
            content = git_fetch.plain_request(body, exchange.headers.get("content-encoding", ""))
        async with self._request("git", exchange.method, self._clone_urls[name] + rest, headers, content) as response:
            if not response.is_success:
                await self._relay_masked(exchange, response, name)
                return
            repo, hidden = RepoRef(self._repo.site, name), await self._hidden_in(name)
            async with self._packs.filtered(response.aiter_bytes(), content or b"", repo, hidden) as answer:
                await exchange.answer(200, pick_headers(response.headers, "content-type"), answer)

    async def _read(self, exchange: Exchange, target: str) -> None:
        if exchange.method not in ("GET", "HEAD"):
            raise RequestRefused("The forge is read-only from a sandbox. Your last message is posted for you.")
        name, rest = self._split("/api/repos/", target)
        path, _, query = rest.partition("?")
        path, repo_url = unquote(path), self._api_url + self._api.repo_path(name)
        if not self._api.readable.fullmatch(path):
            raise RequestRefused(f"That part of {name} cannot be read. What can includes {self._api.guide}")
        self._check_parameters(query)
        if self._api.nameless_files.fullmatch(path):
            raise RequestRefused(f"Archives and blobs could hold hidden files. {USE_GIT}")
        if parent := self._api.confidential_parent.match(path):
            await self._read_published(repo_url + parent[0])
        if log := self._api.logs.fullmatch(path):
            await self._read_log(exchange, name, repo_url + rest, await self._commit_of(repo_url + quote(log[1])))
        elif self._api.shows_unpublished:
            headers, content = await self._read_published(repo_url + rest)
            hidden = await self._hidden_in(name)
            await exchange.answer(200, headers, await asyncio.to_thread(hidden_content.checked, content, hidden))
        else:
            await self._read_rest(exchange, name, path, repo_url + rest)

    async def _read_rest(self, exchange: Exchange, name: str, path: str, url: str) -> None:
        headers, accept = pick_headers(exchange.headers, *_REQUEST_HEADERS), exchange.headers.get("accept", "")
        raw, in_json = self._api.raw_file.fullmatch(path), self._api.file_json.fullmatch(path)
        headers["accept"] = accept if _TEXT_MEDIA_TYPE.fullmatch(accept) and not in_json else "application/json"
        if (file := raw or in_json) and file[1]:
            hidden_content.refuse_if_hidden(file[1], await self._hidden_in(name), may_start_with_ref=bool(raw))
        async with self._request("api", "GET", url, headers) as response:
            if not path:  # The repository's own page has no file, but may have a token.
                await self._relay_masked(exchange, response, name)
            elif raw and response.is_success:
                await exchange.answer(200, self._response_headers(response, name), response.aiter_bytes())
            elif in_json and response.is_success and re.search(r"\.raw\b", accept):
                content = hidden_content.file_in(await self._checked(response, name))
                await exchange.answer(200, {"content-type": "application/octet-stream"}, content)
            else:
                await self._relay(exchange, response, name)

    async def _read_log(self, exchange: Exchange, name: str, url: str, commit: str | None) -> None:
        headers = pick_headers(exchange.headers, *_REQUEST_HEADERS)
        async with AsyncExitStack() as stack:
            response = await stack.enter_async_context(self._request("api", "GET", url, headers))
            if response.status_code in (302, 307) and response.next_request:
                # The log is on a storage host, which the sandbox cannot reach. Its URL is signed, so send no token.
                stored = await self._send("GET", str(response.next_request.url), headers)
                response = await stack.enter_async_context(aclosing(stored))
            if not response.is_success:
                await self._relay_masked(exchange, response, name)
                return
            content, hidden = await read_end(response.aiter_bytes(), is_log=True), await self._hidden_in(name)
        content = await asyncio.to_thread(hidden_content.checked_log, content, hidden, commit)
        await exchange.answer(200, self._response_headers(response, name), content)

    async def _commit_of(self, job_url: str) -> str | None:
        """The commit that a CI job ran on. None if the forge has no page for jobs, as Gitea before 1.25."""
        async with self._request("api", "GET", job_url, {"accept": "application/json"}) as response:
            if response.status_code == 404:
                return None
            content = await read_end(response.aiter_bytes(), is_log=False)
        try:
            return str(functools.reduce(operator.getitem, self._api.commit_keys, json.loads(content)))
        except (ValueError, LookupError, TypeError):
            raise RequestRefused(
                f"The forge answered {response.status_code}, and did not say which commit that log is for.", 502
            ) from None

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

    async def _hidden_in(self, name: str) -> HiddenFiles:
        async with self._hidden_lock:
            if name not in self._hidden:
                try:
                    self._hidden[name] = await self._find_hidden(RepoRef(self._repo.site, name))
                except NitlessError as error:
                    raise RequestRefused(f"It is not known which files of {name} are hidden. {error}") from error
        return self._hidden[name]

    async def _checked(self, response: httpx2.Response, name: str) -> bytes:
        content, hidden = await read_end(response.aiter_bytes(), is_log=False), await self._hidden_in(name)
        return await asyncio.to_thread(hidden_content.checked, content, hidden)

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

    async def _relay(self, exchange: Exchange, response: httpx2.Response, name: str) -> None:
        if response.is_success:
            content = await self._checked(response, name)
            await exchange.answer(response.status_code, self._response_headers(response, name), content)
        else:
            await self._relay_masked(exchange, response, name)

    async def _relay_masked(self, exchange: Exchange, response: httpx2.Response, name: str) -> None:
        """For an answer that may hold a credential. Some servers repeat a bad one in their error message."""
        text = masked(decode(await response.aread()), response.request.headers.get("authorization", "").split())
        content = _CLONE_TOKEN.sub(r'\1""', text).encode()
        await exchange.answer(response.status_code, self._response_headers(response, name), content)

    def _response_headers(self, response: httpx2.Response, name: str) -> dict[str, str]:
        headers = pick_headers(response.headers, *_RESPONSE_HEADERS)
        return headers | {key: self._rewrite_links(headers[key], name) for key in headers.keys() & {"link", "location"}}

    def _rewrite_links(self, links: str, name: str) -> str:
        """Point links, such as the next page's, at the broker. GitHub writes them with the repository's id."""
        links = re.sub(rf"{re.escape(self._api_url)}/repositories/\d+", f"{API_URL}/repos/{name}", links)
        return links.replace(self._api_url, API_URL)

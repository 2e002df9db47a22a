"""Reads of the job's own repository: git fetch, and on GitHub or Gitea also GET, HEAD and GraphQL queries."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal
from urllib.parse import parse_qsl, unquote

import httpx2
import msgspec

from nitless.broker.exchange import Exchange, Refused, pick, without_secrets
from nitless.broker.graphql import checked_request
from nitless.core.pulls import RepoRef
from nitless.sandbox.base import BROKER_URL

API_URL = f"{BROKER_URL}/forge/api"
GIT_URL = f"{BROKER_URL}/forge/git"

# Gives the Authorization header. It is asked for each request, so it may renew the token.
Authorize = Callable[[Literal["api", "git"]], Awaitable[str | None]]

_MAX_REQUEST_BYTES = 2 * 2**20
_GH_HOST = "github.localhost"  # The one host that `gh` will speak plain HTTP to.
_PREFIXES = {"/forge/api/": "/api/", "/forge/git/": "/git/", f"http://api.{_GH_HOST}/": "/api/"}
_PREFIXES[f"http://{_GH_HOST}/"] = "/git/"
# A token may also read hooks, keys, variables and runner tokens, so what passes is named, not what does not.
_READABLE = re.compile(
    r"""|/(?:
        archive | assignees | branches | check-runs | check-suites | comments | commits | contents | contributors
      | git | issues | labels | languages | license | media | milestones | pulls | raw | readme | releases
      | statuses | tags | topics | actions/(?:jobs|runs|tasks|workflows)
    )(?:/.*)? | /compare/[^:]+""",
    re.VERBOSE,
)
_OTHER_REPOSITORIES = re.compile(r"/issues/[^/]+/(?:timeline|dependencies|blocks|sub_issues|parent)", re.IGNORECASE)
_SUSPECT_PATH = re.compile(r"[\x00-\x1f\x7f\\]|//|/\.\.?(?:[/;]|$)|%(?:2e|2f|5c|25)", re.IGNORECASE)
_IDENTITY_PARAMETERS = {"sudo", "token", "access_token", "_method"}
_REQUEST_HEADERS = ("accept", "git-protocol", "graphql-features", "if-none-match", "range", "x-github-api-version")
_RESPONSE_HEADERS = ("content-range", "content-type", "etag", "link", "location", "retry-after", "x-total-count")
_CLONE_TOKEN = re.compile(rb'("temp_clone_token"\s*:\s*)"[^"]*"')


class ForgeRoute:
    def __init__(
        self,
        repo: RepoRef,
        api_url: str,
        authorize: Authorize,
        http: httpx2.AsyncClient,
        *,
        graphql_url: str | None = None,
        clone_url: str | None = None,
        renew: Callable[[str], Awaitable[bool]] | None = None,
    ) -> None:
        """`renew` is given an authorization that the forge refused, and says whether there is another now."""
        self._renew = renew
        self._repo, self._api_url, self._graphql_url = repo, api_url.rstrip("/"), graphql_url
        self._authorize, self._http, self._clone_url = authorize, http, clone_url or f"{repo}.git"

    def env(self, token: str) -> dict[str, str]:
        """Leads `git` and `gh` here. With these, the repository's real URL works inside the sandbox."""
        git = [(f"url.{GIT_URL}/.insteadOf", f"{site}/") for site in (self._repo.site, f"http://{_GH_HOST}")]
        git.append((f"http.{GIT_URL}/.extraHeader", f"Authorization: Bearer {token}"))
        env = {"GIT_CONFIG_COUNT": str(len(git)), "FORGE_API_URL": API_URL, "FORGE_TOKEN": token}
        for number, (key, value) in enumerate(git):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env |= {"GH_TOKEN": token, "GH_HOST": _GH_HOST, "GH_REPO": self._repo.name}
        return env | {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}

    def own_path(self, target: str) -> str | None:
        known = (own + target.removeprefix(prefix) for prefix, own in _PREFIXES.items() if target.startswith(prefix))
        return next(known, None)

    async def handle(self, exchange: Exchange, target: str) -> None:
        path, mark, query = target.partition("?")
        if _SUSPECT_PATH.search(unquote(path)) or "#" in target or not target.isascii():
            raise Refused("That path could lead out of the repository.")
        if any(name.lower() in _IDENTITY_PARAMETERS for name, _ in parse_qsl(query.replace(";", "&"))):
            raise Refused("A request may not name another identity or method.")
        body, headers = await exchange.body(_MAX_REQUEST_BYTES), pick(exchange.headers, *_REQUEST_HEADERS)
        if path.startswith("/git/"):
            url = self._fetch_url(exchange.method, path, query)
            headers |= pick(exchange.headers, "content-type", "content-encoding")
            await self._forward(exchange, "git", url, headers, body if exchange.method == "POST" else None)
        elif (exchange.method, path) == ("POST", "/api/graphql") and self._graphql_url:
            content = msgspec.json.encode(checked_request(body, self._repo.name))
            await self._forward(
                exchange, "api", self._graphql_url, headers | {"content-type": "application/json"}, content
            )
        else:
            await self._forward(exchange, "api", self._read_url(exchange.method, path) + mark + query, headers, None)

    def _fetch_url(self, method: str, path: str, query: str) -> str:
        rest = self._below("/git/", path).removeprefix(".git")
        if (method, rest, query) not in {
            ("GET", "/info/refs", "service=git-upload-pack"),
            ("POST", "/git-upload-pack", ""),
        }:
            raise Refused("git may only fetch here. nitless pushes your commits when you ask for a pull request.")
        return f"{self._clone_url}{rest}{query and '?'}{query}"

    def _read_url(self, method: str, path: str) -> str:
        if method not in ("GET", "HEAD"):
            raise Refused("The forge is read-only from a sandbox. Your last message is posted for you.")
        rest = self._below("/api/repos/", path)
        if not _READABLE.fullmatch(unquote(rest)) or _OTHER_REPOSITORIES.match(unquote(rest)):
            raise Refused(f"Only the code, issues, pull requests and CI runs of {self._repo.name} can be read.")
        return f"{self._api_url}/repos/{self._repo.name}{rest}"

    def _below(self, prefix: str, path: str) -> str:
        start = f"{prefix}{self._repo.name}"
        if not path.lower().startswith(start.lower()):
            raise Refused(f"Only {self._repo.name} can be read.")
        return path[len(start) :]

    async def _send(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, authorization: str | None
    ) -> httpx2.Response:
        headers = headers | ({"authorization": authorization} if authorization else {})
        fields = {name: value.encode("latin-1") for name, value in headers.items()}
        request = httpx2.Request(method, url, content=body)  # Built apart, so it takes no stored cookie.
        request.headers.update({"user-agent": b"nitless"} | fields)  # type: ignore[arg-type]
        request.extensions["timeout"] = httpx2.Timeout(300, connect=15).as_dict()
        return await self._http.send(request, stream=True)

    async def _forward(
        self, exchange: Exchange, use: Literal["api", "git"], url: str, headers: dict[str, str], body: bytes | None
    ) -> None:
        response = await self._send(exchange.method, url, headers, body, authorization := await self._authorize(use))
        if response.status_code == 401 and authorization and self._renew and await self._renew(authorization):
            await response.aclose()
            response = await self._send(
                exchange.method, url, headers, body, authorization := await self._authorize(use)
            )
        try:
            shown = {
                name: self._ours(name, value) for name, value in pick(response.headers, *_RESPONSE_HEADERS).items()
            }
            if response.is_success and response.url.path.lower() != self._overview_path:
                await exchange.answer(response.status_code, shown, response.aiter_bytes())
            else:
                content = _CLONE_TOKEN.sub(rb'\1""', without_secrets(await response.aread(), authorization or ""))
                await exchange.answer(response.status_code, shown, content)
        finally:
            await response.aclose()

    @property
    def _overview_path(self) -> str:
        return httpx2.URL(f"{self._api_url}/repos/{self._repo.name}").path.lower()

    def _ours(self, header: str, value: str) -> str:
        """Links to the next page lead back here. GitHub writes them with the repository's number."""
        if header not in ("link", "location"):
            return value
        value = re.sub(rf"{re.escape(self._api_url)}/repositories/\d+", f"{API_URL}/repos/{self._repo.name}", value)
        return value.replace(self._api_url, API_URL)

"""Parses forge addresses and connects to them. A token goes only to the site that it was set for."""

import re
from collections.abc import Mapping
from importlib import import_module
from urllib.parse import urlsplit

import httpx2

from nitless.core.errors import UsageError
from nitless.core.pulls import PullRef, RepoRef
from nitless.forges.base import BaseForge
from nitless.forges.kinds import KINDS, Connection
from nitless.forges.protocols import Forge
from nitless.net.retry import RetryPolicy

DEFAULT_RETRY_POLICY = RetryPolicy()
DEFAULT_PORTS = {"http": 80, "https": 443}
SSH_REMOTE = re.compile(
    r"(?:ssh://(?:[^@/]+@)?(?P<host>[\w.-]+)(?::\d+)?/|[\w.-]+@(?P<short_host>[\w.-]+):/?)(?P<path>[^@]+)"
)


def parse_pull_url(url: str, env: Mapping[str, str]) -> tuple[str, PullRef]:
    """The kind of forge, and the pull request. Any page of the pull request will do."""
    address = web_address(url, "The pull request's address")
    configured = [(kind, site) for kind in KINDS if (site := site_for(kind, env))]
    for kind, site in configured:
        if ref := _pull_ref(kind, _site_pattern(site), address, site):
            return kind, ref
    for kind in KINDS:
        ref = _pull_ref(kind, r"(?P<site>https?://[^/]+.*?)", address)
        if ref and all(ref.repo.site != site for _, site in configured):
            return kind, ref
    raise UsageError(
        f"{address} is not the address of a pull request. Give one like https://github.com/OWNER/NAME/pull/12."
    )


def parse_repo_url(url: str, env: Mapping[str, str]) -> tuple[str, RepoRef]:
    """From a repository's web address or git remote. Those do not show the kind, so the site must be a known one."""
    over_ssh = SSH_REMOTE.fullmatch(url.strip())
    if over_ssh:
        url = f"{over_ssh['host'] or over_ssh['short_host']}/{over_ssh['path']}"
    address = web_address(url, "The repository's address")
    known = [(kind, site) for kind in KINDS if (site := site_for(kind, env))]
    known += [(kind, site) for kind, row in KINDS.items() for site in row.public_sites]
    for kind, site in known:
        # SSH has a port of its own, and no prefix.
        prefix = _site_pattern(f"https://{urlsplit(site).hostname}" if over_ssh else site)
        found = re.fullmatch(prefix + KINDS[kind].repo_path, address, re.ASCII | re.IGNORECASE)
        if found and _is_name(name := KINDS[kind].repo_name(found)):
            return kind, RepoRef(site, name)
    variables = " or ".join(row.url_variable for row in KINDS.values())
    raise UsageError(f"{address} is not a repository on a known forge. For your own server, set {variables}.")


def _site_pattern(site: str) -> str:
    """A pattern for the site with either scheme, so that a mistyped `http://` still uses the site's own."""
    return rf"https?://(?:www\.)?{re.escape(site.partition('://')[2].removeprefix('www.'))}"


def _is_name(repo: str) -> bool:
    return not {".", ".."} & set(repo.split("/"))


def _pull_ref(kind: str, prefix: str, address: str, site: str | None = None) -> PullRef | None:
    found = re.fullmatch(rf"{prefix}{KINDS[kind].pull_path}(?:/.*|\.diff|\.patch)?", address, re.ASCII | re.IGNORECASE)
    if not found or not _is_name(name := KINDS[kind].repo_name(found)) or not 0 < int(found["number"][:12]) < 2**31:
        return None
    return PullRef(RepoRef(site or found["site"], name), int(found["number"][:12]))


def web_address(text: str, source: str) -> str:
    """One spelling for each address: without a password, default port, query, fragment or final slash."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        port = "" if parts.port in (None, DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
        host = httpx2.URL(scheme="https", host=parts.hostname or "").netloc.decode()
    except (ValueError, httpx2.InvalidURL):
        host = ""
    if not re.fullmatch(r"[\w.:\[\]-]+", host) or parts.scheme not in DEFAULT_PORTS or not _is_plain(parts.path):
        raise UsageError(f"{source} is not a web address. Give one that starts with https://.")
    return f"{parts.scheme}://{host}{port}{parts.path.rstrip('/')}"


def _is_plain(path: str) -> bool:
    return len(path) < 2000 and path.isprintable() and " " not in path


def site_for(kind: str, env: Mapping[str, str]) -> str | None:
    """The one site of this kind that the variables name."""
    row = KINDS[kind]
    given = _variables(env).get(row.url_variable, "").strip()
    return web_address(given, row.url_variable) if given else row.default_site


def token_for(kind: str, site: str, env: Mapping[str, str]) -> str | None:
    if site != site_for(kind, env):
        return None
    env = _variables(env)
    for name in KINDS[kind].token_variables:
        if token := env.get(name, "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise UsageError(f"{name} holds a space or another character that no token has. Copy the token again.")
            return token
    return None


def has_credentials(kind: str, env: Mapping[str, str]) -> bool:
    row = KINDS[kind]
    return any(_variables(env).get(name, "").strip() for name in row.token_variables + row.other_credentials)


def connect(
    kind: str,
    site: str,
    env: Mapping[str, str],
    http: httpx2.AsyncClient,
    retry_policy: RetryPolicy = DEFAULT_RETRY_POLICY,
) -> Forge:
    """Without a token, public pull requests can still be read."""
    return adapter_for(kind, connection_to(kind, site, env, http, retry_policy))


def adapter_for(kind: str, connection: Connection) -> BaseForge:
    adapter: BaseForge = import_module(f"nitless.forges.{kind}.forge").connect(connection)
    return adapter


def connection_to(
    kind: str, site: str, env: Mapping[str, str], http: httpx2.AsyncClient, retry_policy: RetryPolicy
) -> Connection:
    row = KINDS[kind]
    is_configured = site == site_for(kind, env)
    hint = f"set {row.token_variables[0]} to a valid token"
    return Connection(
        site=site,
        token=token_for(kind, site, env),
        hint=hint if is_configured else f"set {row.url_variable} to {site} and {hint}",
        env=_variables(env) if is_configured else {},
        http=http,
        retry_policy=retry_policy,
    )


def is_gitea_runner(env: Mapping[str, str]) -> bool:
    return "true" in (env.get("GITEA_ACTIONS"), env.get("FORGEJO_ACTIONS"))


def _variables(env: Mapping[str, str]) -> Mapping[str, str]:
    """A CI job names its own site. The runners of Gitea and Forgejo use GitHub's names for that and for the token."""
    if env.get("GITLAB_CI") == "true" and not env.get("GITLAB_URL"):
        return {**env, "GITLAB_URL": env.get("CI_SERVER_URL", "")}
    if not is_gitea_runner(env):
        return env
    own = {name: value for name, value in env.items() if value and not name.startswith(("GITHUB_", "GH_"))}
    runner = env.get("GITHUB_SERVER_URL", "")
    if own.setdefault("GITEA_URL", runner).rstrip("/") == runner.rstrip("/"):
        own.setdefault("GITEA_TOKEN", env.get("GITHUB_TOKEN", ""))
    return own

"""What every forge adapter does the same way."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from nitless.core.errors import Forbidden, NitlessError, Rejected, WriteUnconfirmed
from nitless.core.pulls import ApiAccess, Capabilities, CheckOutcome, Comment, Diagnosis, Dialect, Pull, RepoRef, User
from nitless.core.text import clip, squeeze
from nitless.forges.api import Api
from nitless.forges.credentials import Credentials, FixedToken
from nitless.forges.kinds import Connection
from nitless.forges.protocols import Forge, Inbox, OAuthAccount, TokenIssuer

CHECK_NAME = "nitless"
Probes = Iterator[tuple[str, Awaitable[object]]]  # What is tested, and a call that raises if it is not allowed.


class _RepositoryId(Struct):
    id: int | None = None
    uuid: str | None = None  # Bitbucket Cloud's.


class BaseForge(Forge, OAuthAccount):
    """The base class of every adapter. mypy refuses an adapter that leaves out a method of the protocols."""

    DIALECT: ClassVar[Dialect] = "github"
    STATUS_STATES: ClassVar[Mapping[str, str]]  # The forge's word for "pending" and for each conclusion of a check.
    capabilities: Capabilities
    token_issuer: TokenIssuer | None = None

    def __init__(self, site: str, api: Api) -> None:
        self.site = site
        self._api = api
        self._me: User | None = None

    @abstractmethod
    def _repo_api(self, repo: RepoRef) -> Api: ...

    @abstractmethod
    async def _identify(self) -> User: ...

    @abstractmethod
    def _pulls(self, repo: RepoRef, *, only_open: bool) -> AsyncIterator[tuple[float, Pull]]:
        """Last updated first, each with that time."""

    @abstractmethod
    async def _find_pull(self, repo: RepoRef, target: RepoRef, branch: str) -> Pull | None:
        """The open pull request into `repo` from that branch of `target`."""

    @abstractmethod
    async def _create_pull(self, repo: RepoRef, head: str, base: str, title: str, body: str) -> Pull:
        """`head` is a branch, or `owner:branch` in a fork."""

    @abstractmethod
    async def _set_status(self, repo: RepoRef, handle: str, state: str, title: str, /) -> object: ...

    @abstractmethod
    async def _probe_read(self, repo: RepoRef) -> None: ...

    @abstractmethod
    def _probes(self, repo: RepoRef, me: User) -> Probes:
        """The permissions that `diagnose` tests once signing in and reading work."""

    def _credentials(self, repo: RepoRef) -> Credentials:
        return self._api.credentials

    @property
    def inbox(self) -> Inbox | None:
        return None

    async def me(self) -> User:
        if not self.token_issuer and not await self._api.credentials.token():
            raise Forbidden(f"There is no token for {self.site}: {self._api.credentials.hint}.")
        self._me = self._me or await self._identify()
        return self._me

    async def user(self) -> User:
        return await self.me()

    async def repositories(self) -> dict[RepoRef, str]:
        return await self.readable()

    async def repository_id(self, repo: RepoRef) -> str:
        found = await self._repo_api(repo).get("", _RepositoryId)
        return str(found.uuid or found.id or "")

    async def also_readable(self, repos: Sequence[RepoRef]) -> dict[RepoRef, str]:
        return {}

    async def updated_pulls(self, repo: RepoRef, since: float) -> list[Pull]:
        found = {}  # An update while we read shifts the pages, so one may be listed twice.
        async for updated, pull in self._pulls(repo, only_open=True):
            if updated < int(since):  # A forge may store only whole seconds.
                break
            found[pull.ref] = pull
        return list(found.values())

    async def recent_pulls(self, repo: RepoRef, limit: int) -> list[Pull]:
        found: dict[int, Pull] = {}
        async for _, pull in self._pulls(repo, only_open=False):
            found[pull.ref.number] = pull
            if len(found) >= limit:
                break
        return list(found.values())[:limit]

    async def last_writer(self, repo: RepoRef, comment: Comment) -> User | None:
        return None if comment.is_edited else comment.author

    async def redeliver_failed(self, since: float) -> int | None:
        return None

    async def open_check(self, repo: RepoRef, commit: str) -> str:
        await self._set_status(repo, commit, self.STATUS_STATES["pending"], "Reviewing")
        return commit

    async def close_check(self, repo: RepoRef, handle: str, outcome: CheckOutcome) -> None:
        await self._set_status(repo, handle, self._status_state(outcome), outcome.title)

    async def set_target_check(self, repo: RepoRef, commit: str, branch: str, outcome: CheckOutcome | None) -> None:
        return None

    def _status_state(self, outcome: CheckOutcome) -> str:
        """The state used for "neutral" can block a merge, so a pull request that needs no review gets "success"."""
        return self.STATUS_STATES["success" if outcome.waived else outcome.conclusion]

    async def open_pull(self, repo: RepoRef, target: RepoRef, *, branch: str, base: str, title: str, body: str) -> Pull:
        if existing := await self._find_pull(repo, target, branch):
            return existing
        head = branch if target == repo else f"{target.name.partition('/')[0]}:{branch}"
        try:
            return await self._create_pull(repo, head, base, title, body)
        except (Rejected, WriteUnconfirmed):
            if existing := await self._find_pull(repo, target, branch):
                return existing
            raise

    async def api_access(self, repo: RepoRef) -> ApiAccess:
        token = await self._credentials(repo).token()
        return ApiAccess(self._api.base, None, token and f"{self._api.scheme} {token}", self.DIALECT)

    async def diagnose(self, repo: RepoRef | None) -> list[Diagnosis]:
        # The repository is read first, since some tokens can learn their own account only from a pull request.
        reading = [await _diagnose(f"Read {repo.name}", self._probe_read(repo))] if repo else []
        signing_in = await _diagnose(f"Sign in to {self.site}", self.me())
        if signing_in.problem:
            return [signing_in]
        me = await self.me()
        found = [Diagnosis(f"{signing_in.what} as {me.login}"), *reading]
        if repo and not reading[0].problem:
            found += [await _diagnose(what, probe) for what, probe in self._probes(repo, me)]
        return found


def new_api(connection: Connection, base: str, **options: Any) -> Api:
    """`options` are further fields of `Api`."""
    options.setdefault("credentials", FixedToken(connection.token, connection.hint))
    return Api(http=connection.http, base=base, retry_policy=connection.retry_policy, **options)


def status_line(title: str, limit: int = 255) -> str:
    """Characters outside the Basic Multilingual Plane are dropped: GitHub refuses them, Bitbucket counts them twice."""
    return clip(squeeze("".join(char for char in title if char <= "\uffff")), limit)


async def _diagnose(what: str, probe: Awaitable[object]) -> Diagnosis:
    try:
        await probe
    except NitlessError as error:
        return Diagnosis(what, str(error))
    return Diagnosis(what)

"""Read a pull request: its commits, its settings, its earlier reviews, and who may do what there."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from nitless.core.errors import Forbidden, NitlessError
from nitless.core.finding import Severity
from nitless.core.history import ReviewHistory
from nitless.core.pulls import Pull
from nitless.forges.protocols import Forge
from nitless.git.cache import CachedRepo
from nitless.git.commit_messages import commit_messages
from nitless.llm.endpoint import VENDORS
from nitless.policy.access import RepoAccess
from nitless.policy.session_access import is_from_a_session
from nitless.publish.authorship import Authorship
from nitless.publish.description import without_section
from nitless.publish.head_refs import HeadRefs
from nitless.publish.history import PullRecord, read_record
from nitless.publish.intent import Discussion, IntentReader
from nitless.publish.markers import Markers
from nitless.review.input import ReviewInput
from nitless.review.pipeline import runs_code
from nitless.review.runtime import Runtime
from nitless.review.target import read_target

_SETTINGS_SECONDS = 20


class PullReader:
    """Reads one head of a pull request, and writes nothing to the forge.

    `secret`, such as the forge token, signs the markers when there is no model key.
    """

    def __init__(self, forge: Forge, pull: Pull, runtime: Runtime, secret: str | None = None) -> None:
        self.forge, self.pull, self._runtime = forge, pull, runtime
        self._operator = runtime.layers.operator
        self.access = RepoAccess(forge, pull.ref.repo, self._operator.allowed_users)
        self._access_notices: dict[str, None] = {}
        has_list = self._operator.allowed_users is not None
        self.authorship = Authorship(forge, pull.ref.repo, self._has_access, has_list=has_list)
        self._keys = marker_keys(runtime, secret)
        self.markers = Markers(self._keys, pull.ref, html=forge.capabilities.html)
        self._head_refs: HeadRefs | None = None  # Known after `fetch`.
        self.settings_commit = ""  # Known after `fetch`.
        self._has_settings = False
        self._settings_error: str | None = None
        self._fail_on: Severity | None = self._operator.fail_on or "low"  # The strictest, until the settings are read.

    async def record(self) -> PullRecord:
        return await read_record(self.forge, self.pull.ref, self.markers, self.authorship)

    async def fetch(self, history: ReviewHistory) -> ReviewInput:
        """Fetch the commits, and the last reviewed ones if the forge still has them."""
        pull, runtime = self.pull, self._runtime
        source = await self.forge.source(pull)
        self._head_refs = HeadRefs(runtime.http, pull, source)

        def read() -> ReviewInput:
            cache = CachedRepo(runtime.data_folder, pull.ref.repo, self._operator)
            fetched = cache.fetch_pull(pull, source)
            if history.reviewed and not runtime.full:
                for commit in (history.reviewed.head, history.reviewed.base):
                    cache.recover(source.remote, commit)
            self.settings_commit = fetched.default_tip
            commits = commit_messages(cache.repo, fetched.revisions.base, fetched.revisions.head)
            description = replace(pull.description, body=without_section(pull.body), commits=commits)
            return read_target(cache.repo, fetched.revisions, description, runtime.layers, fetched.default_tip)

        runtime.progress("Fetching the pull request")
        review = await asyncio.to_thread(read)
        self._has_settings, self._fail_on = True, review.settings.fail_on
        is_trusted = runs_code(review.settings, runtime) and await self._is_trusted(pull)
        review = replace(review, is_by_agent=runs_code(review.settings, runtime) and await self._is_by_agent(pull))
        notices = (*review.notices, *self._access_notices, *self.authorship.notices)
        return replace(review, history=history, name=pull.ref.repo.name, is_trusted=is_trusted, notices=notices)

    async def with_intent(self, review: ReviewInput, discussion: Discussion | None = None) -> ReviewInput:
        """Adds the linked issues, and what the author and trigger users have said."""
        if review.settings.wants_no_model:
            return review
        reader = IntentReader(self.forge, self.pull, self.access.is_trigger_user)
        description = await reader.read(review.change.description, discussion, review.history)
        change = replace(review.change, description=description)
        return replace(review, change=change, notices=(*review.notices, *reader.notices))

    async def fail_on(self) -> Severity | None:
        """The `fail_on` for a run with no review. If the settings cannot be read, it is the operator's or "low"."""
        if not self._operator.fail_on:
            await self._read_settings()
        return self._fail_on

    async def _read_settings(self) -> None:
        if self._has_settings or self._settings_error:
            return
        try:
            await asyncio.wait_for(self.fetch(ReviewHistory()), _SETTINGS_SECONDS)
        except (NitlessError, OSError) as error:
            self._settings_error = str(error) or "the repository's settings could not be fetched in time"

    async def _is_trusted(self, pull: Pull) -> bool:
        """Our own pull requests are trusted although an App has no write role: their code has run in a sandbox."""
        with suppress(Forbidden):
            if not pull.from_fork and pull.author == await self.forge.me():
                return True
        return await self._has_access(pull.author.login)

    async def _is_by_agent(self, pull: Pull) -> bool:
        has_session_work = self._runtime.has_session_work
        return is_from_a_session(pull) or bool(has_session_work and await has_session_work(pull.ref))

    async def _has_access(self, login: str) -> bool:
        """If the token cannot read permissions, the user counts as an outsider and the review goes on."""
        try:
            return await self.access.is_trigger_user(login)
        except Forbidden as error:
            self._access_notices[f"{login} is treated as an outsider: {error}"] = None
            return False


def marker_keys(runtime: Runtime, secret: str | None) -> Sequence[str]:
    """A model key comes first, because a CI run's forge token is new each time."""
    settings = runtime.layers.operator
    candidates = [
        settings.marker_key,
        settings.api_key,
        *(runtime.env.get(vendor.key_variable) for vendor in VENDORS),
        secret,
    ]
    keys = [key.strip() for key in candidates if key and key.strip()]
    if not keys:
        return [secrets.token_hex()]
    return keys[:1] if settings.marker_key else keys

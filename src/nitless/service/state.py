"""The shared state of one service process."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import httpx2
import sqlalchemy as sa

from nitless.analysis.syntax.trial_parse import SERVICE_MIN_CHARS, trial_parser
from nitless.config.loader import Values
from nitless.core.errors import NotFound
from nitless.core.events import Topic
from nitless.core.history import PostedFinding
from nitless.core.pulls import PullRef, RepoRef
from nitless.forges.protocols import Forge
from nitless.forges.sites import Site, configured_sites
from nitless.net.retry import RetryPolicy
from nitless.policy.access import RepoAccess
from nitless.policy.triggers import RepoConfig
from nitless.review.runtime import Runtime
from nitless.service.config import Config, merged
from nitless.service.runtime.cancellation import Cancellations
from nitless.service.runtime.fetch_limiter import FetchLimiter
from nitless.service.runtime.heartbeats import Heartbeats
from nitless.service.runtime.metrics import Metrics
from nitless.service.runtime.queue import Queue, QueuedJob
from nitless.service.runtime.repo_caches import RepoCaches
from nitless.service.runtime.shared_reads import SharedReads
from nitless.service.stored_env import stored_variables, with_stored
from nitless.store import findings, overrides, remembered, repository_ids, sessions
from nitless.store.database import Store
from nitless.store.vault import Vault

# A job waits out only a short rate limit. For a longer one it goes back in the queue.
_RETRY_POLICY = RetryPolicy(longest_wait=3)


class Service:
    """The configuration, database, queue and forge clients that jobs, loops and routes share.

    Jobs use `store`, which waits out a database outage. Routes use `quick_store`, which fails at once.
    """

    def __init__(self, config: Config, engine: sa.Engine, http: httpx2.AsyncClient) -> None:
        self.config, self.settings, self.http = config, config.service, http
        self.store, self.quick_store = Store(engine, waits_out_outages=True), Store(engine)
        self.queue = Queue(engine)
        self.heartbeats = Heartbeats(self.store, self.queue, self.settings.worker_timeout_seconds)
        self.cancellations = Cancellations(self.store)
        self.fetch_limiter = FetchLimiter(self.settings.max_preparing)
        self.caches = RepoCaches(config.data_folder, self.settings)
        self.shared_reads = SharedReads()
        self.metrics = Metrics()
        trial_parser.min_chars = SERVICE_MIN_CHARS
        self.vault = Vault(self.settings.storage_key, config.data_folder)
        self.startup_config, self.sites = config, self.connect(config)
        self.variables: dict[str, str] = {}
        self._variables_read_at = 0.0
        self.on_new_config: Callable[[Config], None] = lambda config: None  # Lets the log mask new secrets.

    def connect(self, config: Config) -> dict[str, Site]:
        return {
            site.url: site
            for forge in config.forges.values()
            for site in configured_sites(forge.env, self.http, _RETRY_POLICY)
            if site.url == forge.site
        }

    def config_with(self, variables: Mapping[str, str]) -> Config:
        config = with_stored(variables, self.startup_config)
        self.on_new_config(config)
        return config

    def _apply_variables(self, variables: dict[str, str], read_at: float) -> None:
        """Rebuild the configuration and the forge clients if the variables stored by the web app have changed."""
        if read_at < self._variables_read_at:  # A slow read must not bring back older ones.
            return
        self._variables_read_at = read_at
        if variables != self.variables:
            config = self.config_with(variables)
            self.config, self.sites, self.variables = config, self.connect(config), variables

    async def reload(self) -> None:
        read_at = time.monotonic()
        self._apply_variables(await self.store.read(stored_variables, self.vault), read_at)

    def forge(self, site: str) -> Forge:
        if site not in self.sites:
            raise NotFound(f"{site} is no longer configured. Give every worker the same forges.")
        return self.sites[site].forge

    async def repo_config(self, repo: RepoRef) -> RepoConfig:
        """A repository's current settings. Never cached: if they cannot be loaded this raises, and nothing starts."""
        read_at = time.monotonic()
        variables, stored, said = await self.store.read(
            lambda db: (*self._stored_settings(db, repo), remembered.of_repository(db, repo))
        )
        self._apply_variables(variables, read_at)
        sources, rules = self.config.sources(repo, stored), tuple(each.rule for each in said)
        if rules and "rules" not in merged(sources).get("locked", ()):
            sources.append(("remembered", {"rules": rules}))
        return await asyncio.to_thread(self.config.repo_config, repo, sources)

    async def sources(self, repo: RepoRef) -> list[tuple[str, Values]]:
        """Each layer of settings, with those of the web app."""
        read_at = time.monotonic()
        variables, stored = await self.store.read(self._stored_settings, repo)
        self._apply_variables(variables, read_at)
        return self.config.sources(repo, stored)

    def _stored_settings(
        self, db: sa.Connection, repo: RepoRef
    ) -> tuple[dict[str, str], dict[RepoRef, dict[str, Any]]]:
        stored, own = overrides.around(db, repo), RepoRef(repo.site, repo.name.lower())
        stored[own] = repository_ids.overrides_of_any_name(db, repo) | stored.get(own, {})
        return stored_variables(db, self.vault), stored

    def runtime(self, repo_config: RepoConfig) -> Runtime:
        return Runtime(
            layers=repo_config.layers,
            env=self.config.env,
            http=self.http,
            forge_variables={site: forge.env for site, forge in self.config.forges.items()},
            run_checks=True,
            on_posted=self._note_posted,
            has_session_work=self._has_session_work,
        )

    async def _has_session_work(self, ref: PullRef) -> bool:
        """A session that has only answered questions has no owner."""
        session = await self.store.read(sessions.on_topic, Topic(repo=ref.repo, number=ref.number, is_pull=True))
        return bool(session and session.owner)

    async def _note_posted(self, ref: PullRef, posted: Sequence[PostedFinding]) -> None:
        if posted:
            await self.store.write(findings.note_posted, ref, posted)

    def marker_secret(self, site: str) -> str | None:
        """The secret that signs our comment markers where there is no model key."""
        return self.config.forges[site].webhook_secret

    def access(self, repo: RepoRef, repo_config: RepoConfig) -> RepoAccess:
        return RepoAccess(self.forge(repo.site), repo, repo_config.settings.allowed_users)

    async def enqueue(self, job: QueuedJob, delay: float = 0) -> None:
        await self.store.write(self.queue.put, job, delay)

"""What an entry point provides to a review."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

import httpx2
from msgspec import Struct

from nitless.config.folders import data_folder
from nitless.config.layers import SettingsLayers
from nitless.config.settings import Settings
from nitless.core.history import PostedFinding
from nitless.core.pulls import PullRef
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import Endpoint
from nitless.review.input import Model, no_progress

# Is told a pull request's findings and their states, each time that its status comment has been written.
OnPosted = Callable[[PullRef, Sequence[PostedFinding]], Awaitable[None]]


class Runtime(Struct, frozen=True, kw_only=True):
    """The environment that a review runs in: the operator's settings, variables, HTTP client and options."""

    layers: SettingsLayers
    env: Mapping[str, str]
    http: httpx2.AsyncClient
    forge_variables: Mapping[str, Mapping[str, str]] = {}  # By site, since a service may have several of one kind.
    full: bool = False  # Read everything, whatever was reviewed before.
    run_checks: bool = False
    cache_reports: bool = False  # Answer an unchanged change from the local cache.
    progress: Callable[[str], None] = no_progress
    before_sandbox: Callable[[], None] | None = None  # Lets a CI job install a sandbox only when one is needed.
    install_checkers: bool = False  # Lets a CI job fetch a type checker only when one is needed.
    release_slot: Callable[[], None] | None = None  # Called once only model calls remain. See `FetchLimiter`.
    on_posted: OnPosted | None = None
    has_session_work: Callable[[PullRef], Awaitable[bool]] | None = None  # Only the service knows its sessions.
    new_model: Callable[[Endpoint, Settings, Budget, httpx2.AsyncClient], Model] = ModelClient

    @property
    def data_folder(self) -> Path:
        return data_folder(self.env)

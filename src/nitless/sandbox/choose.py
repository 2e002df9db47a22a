"""Which backend runs a change's code. If none may or can, the code is not run: never on the host."""

import asyncio
import os
from collections.abc import Mapping

from msgspec import Struct

from nitless.config.settings import Settings
from nitless.sandbox.base import BrokerEndpoint, Sandbox, SandboxError
from nitless.sandbox.bubblewrap import Bubblewrap
from nitless.sandbox.container import Docker, Podman
from nitless.sandbox.slicer import Slicer


class NoSandbox(SandboxError):
    """No backend both works and is allowed to run this code."""


class Backend(Struct, frozen=True):
    """A kind of sandbox with its settings, from which sandboxes are opened."""

    kind: type[Sandbox]
    settings: Settings
    env: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.kind.name

    def open(self, broker: BrokerEndpoint | None = None) -> Sandbox:
        """A fresh sandbox, for `async with`. Without a broker it has no network."""
        return self.kind(self.settings, self.env, broker)

    def __repr__(self) -> str:
        return f"Backend({self.name})"  # `env` holds the host's secrets.


class BackendDiagnosis(Struct, frozen=True):
    """The result of trying one backend. `problem` says what to change, or is None if it works."""

    backend: str
    problem: str | None
    shares_kernel: bool


async def choose_backend(settings: Settings, *, trusted: bool, env: Mapping[str, str] = os.environ) -> Backend:
    """The first backend that works. `trusted` is false for the code of someone without write access."""
    if settings.sandbox == "none":
        raise NoSandbox('The sandbox is turned off. Set sandbox to "auto".')
    configured = _configured_kinds(settings)
    allowed = [kind for kind in configured if trusted or settings.trust_shared_kernel or not kind.shares_kernel]
    if allowed != configured and not (allowed and settings.slicer_url):
        raise NoSandbox("An outsider's code runs only in a microVM. Set up Slicer, or turn on trust_shared_kernel.")
    problems = []
    for kind in allowed:
        backend = Backend(kind, settings, env)
        if (problem := (await _diagnose(backend)).problem) is None:
            return backend
        problems.append(f"{kind.name}: {problem}")
    raise NoSandbox(f"No sandbox works here. {' '.join(problems)}")


async def diagnose(settings: Settings, env: Mapping[str, str] = os.environ) -> tuple[BackendDiagnosis, ...]:
    """Try every backend that the settings allow, in order of preference."""
    backends = [Backend(kind, settings, env) for kind in _configured_kinds(settings)]
    return tuple(await asyncio.gather(*map(_diagnose, backends)))


def _configured_kinds(settings: Settings) -> list[type[Sandbox]]:
    """In order of preference."""
    return [kind for kind in (Bubblewrap, Docker, Podman, Slicer) if settings.sandbox in ("auto", kind.name)]


async def _diagnose(backend: Backend) -> BackendDiagnosis:
    try:
        await backend.open().probe()
    except (SandboxError, OSError) as error:
        return BackendDiagnosis(backend.name, str(error), backend.kind.shares_kernel)
    return BackendDiagnosis(backend.name, None, backend.kind.shares_kernel)

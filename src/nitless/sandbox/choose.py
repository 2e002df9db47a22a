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

_IN_ORDER: tuple[type[Sandbox], ...] = (Bubblewrap, Docker, Podman, Slicer)


class NoSandbox(SandboxError):
    """No backend both works and is allowed to run this code."""


class Backend(Struct, frozen=True):
    kind: type[Sandbox]
    settings: Settings
    env: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.kind.name

    def open(self, gate: BrokerEndpoint | None = None) -> Sandbox:
        """A fresh sandbox, for `async with`. Without a gate it reaches nothing."""
        return self.kind(self.settings, self.env, gate)

    def __repr__(self) -> str:
        return f"Backend({self.name})"  # `env` holds the host's secrets.


class BackendDiagnosis(Struct, frozen=True):
    """`problem` is None for a backend that works. Otherwise it says what to change."""

    backend: str
    problem: str | None
    shares_kernel: bool


async def choose_backend(settings: Settings, *, trusted: bool, env: Mapping[str, str] = os.environ) -> Backend:
    """The first backend that works. `trusted` is false for the code of someone without write access."""
    if settings.sandbox == "none":
        raise NoSandbox('The sandbox is turned off. Set sandbox to "auto".')
    named = [kind for kind in _IN_ORDER if settings.sandbox in ("auto", kind.name)]
    allowed = [kind for kind in named if trusted or settings.trust_shared_kernel or not kind.shares_kernel]
    if allowed != named and not (allowed and settings.slicer_url):
        raise NoSandbox("An outsider's code runs only in a microVM. Set up Slicer, or turn on trust_shared_kernel.")
    problems = []
    for kind in allowed:
        backend = Backend(kind, settings, env)
        if (problem := (await _diagnose(backend)).problem) is None:
            return backend
        problems.append(f"{kind.name}: {problem}")
    raise NoSandbox(f"No sandbox works here. {' '.join(problems)}")


async def diagnose(settings: Settings, env: Mapping[str, str] = os.environ) -> tuple[BackendDiagnosis, ...]:
    """Try every backend that the settings admit, in the order that `choose` would."""
    named = [Backend(kind, settings, env) for kind in _IN_ORDER if settings.sandbox in ("auto", kind.name)]
    return tuple(await asyncio.gather(*map(_diagnose, named)))


async def _diagnose(backend: Backend) -> BackendDiagnosis:
    try:
        await backend.open().probe()
    except (SandboxError, OSError) as error:
        return BackendDiagnosis(backend.name, str(error), backend.kind.shares_kernel)
    return BackendDiagnosis(backend.name, None, backend.kind.shares_kernel)

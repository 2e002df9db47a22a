import os

import pytest

from nitless.core.settings import Settings
from nitless.sandbox.bubblewrap import Bubblewrap
from nitless.sandbox.choose import Backend
from nitless.sandbox.container import Podman
from nitless.sandbox.slicer import Slicer
from tests.fakes.slicer import FakeSlicer
from tests.sandboxes import bubblewrap, podman, podman_env  # noqa: F401

KINDS = {kind.name: kind for kind in (Bubblewrap, Podman, Slicer)}
SMALL = {"sandbox_memory_mb": 256, "sandbox_disk_mb": 64, "sandbox_processes": 100}


@pytest.fixture
async def slicer(bubblewrap):  # noqa: F811
    async with FakeSlicer() as server:
        yield server


@pytest.fixture(params=list(KINDS))
def chosen(request):
    """The settings that choose each backend in turn."""
    prepared = request.getfixturevalue(request.param)
    return SMALL | {"sandbox": request.param} | (prepared.settings() if request.param == "slicer" else prepared or {})


@pytest.fixture
def new_sandbox(chosen):
    def new(gate=None, **settings):
        return Backend(KINDS[chosen["sandbox"]], Settings(**chosen | settings), os.environ).open(gate)

    return new

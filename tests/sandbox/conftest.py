import os

import pytest

from nitless.config.settings import Settings
from nitless.sandbox.bubblewrap import Bubblewrap
from nitless.sandbox.choose import Backend
from nitless.sandbox.container import Docker, Podman
from nitless.sandbox.slicer import Slicer
from tests.fakes.slicer import FakeSlicer

KINDS = {kind.name: kind for kind in (Bubblewrap, Docker, Podman, Slicer)}
SMALL = {"sandbox_memory_mb": 256, "sandbox_disk_mb": 64, "sandbox_processes": 100}


@pytest.fixture
async def slicer(bubblewrap):
    async with FakeSlicer() as server:
        yield server


@pytest.fixture(params=["bubblewrap", "podman", "slicer"])
def chosen(request):
    """The settings that choose each backend in turn."""
    prepared = request.getfixturevalue(request.param)
    return SMALL | {"sandbox": request.param} | (prepared.settings() if request.param == "slicer" else prepared or {})


@pytest.fixture
def new_sandbox(chosen):
    def new(broker=None, **settings):
        return Backend(KINDS[chosen["sandbox"]], Settings(**chosen | settings), os.environ).open(broker)

    return new

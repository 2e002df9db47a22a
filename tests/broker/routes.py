"""A route to the forge with no session around it."""

import functools
import tempfile
from pathlib import Path

from nitless.broker.forge_route import ForgeRoute
from nitless.broker.hidden_content import HiddenFiles
from nitless.core.ignore import withheld
from nitless.git.repo import Repo


class NotedStubs:
    """Notes the stubs that a sandbox would be given."""

    def __init__(self):
        self.blobs, self.paths = set(), set()

    def has(self, repo, blob):
        return blob in self.blobs

    async def add(self, repo, stubs, tips):
        self.blobs |= stubs.blobs
        self.paths |= stubs.paths


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory()


def new_route(repo, access, authorize, http, hidden=None, stubs=None, **more):
    async def find_hidden(_):
        return hidden or HiddenFiles(Repo.create(Path(_scratch().name)), [], withheld(["private/"]), lambda _: True)

    return ForgeRoute(repo, access, authorize, http, find_hidden=find_hidden, stubs=stubs or NotedStubs(), **more)

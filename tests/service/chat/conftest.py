import pytest

from tests.chats import chat, direct, discord, slack  # noqa: F401
from tests.sessions import project


@pytest.fixture
def team(github, work, agent, serve):
    """`team(server, **settings)` gives a service that listens there, and its repository. `guest` is not listed."""

    def start(server, site=github, **settings):
        repo = project(site, work)
        users = {f"{server.platform}_users": server.users("author", "maintainer", "stranger")}
        service = serve(site, **(server.settings() | users | settings))
        server.connects()
        return service, service.watch(repo)

    return start

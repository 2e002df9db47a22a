import asyncio
import os
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from nitless.core.errors import ForgeError
from nitless.net.client import new_client
from nitless.server.web.viewer import FRESH_SECONDS, STALE_SECONDS, Viewers
from nitless.service import oauth_tokens
from nitless.service.config import load_config
from nitless.service.state import Service
from nitless.store.database import database_url, migrate, new_engine
from nitless.store.vault import stored_secrets
from tests.running_service import hosted
from tests.server.web.visitors import with_sign_in


@pytest.fixture
async def author(github):
    """Signed in, with tokens that need renewing each time, and a clock that the test moves."""
    config, clock = load_config(None, {**os.environ, **with_sign_in(github)}), [0]
    config.data_folder.mkdir()
    github.hub.browser.login, github.hub.browser.token_seconds = "author", 60
    async with new_client() as http:
        service = Service(config, engine := new_engine(database_url(None, config.data_folder)), http)
        await service.store.write(migrate)
        oauth, back = service.sites[github.url].oauth, "http://127.0.0.1/back"
        sent_back = (await http.get(oauth.authorize_url(back, "state", "verifier"))).headers["location"]
        tokens = await oauth.exchange(dict(parse_qsl(urlsplit(sent_back).query))["code"], back, "verifier")
        cookie = await service.store.write(oauth_tokens.sign_in, service.vault, github.url, "author", tokens)
        viewers = Viewers(service, lambda: clock[0])

        async def after(seconds):
            clock[0] += seconds
            return await viewers.of(cookie)

        yield SimpleNamespace(after=after, service=service)
        engine.dispose()


async def test_lost_access_is_noticed_while_someone_keeps_looking(github, work, author):
    repo = hosted(github, work)
    assert all(viewer.can_read(repo.ref) for viewer in await asyncio.gather(*(author.after(0) for _ in range(5))))
    del github.hub.find(repo.name).members["author"]
    github.calls.clear()

    assert (await author.after(FRESH_SECONDS - 1)).can_read(repo.ref) and github.calls == []
    async with asyncio.timeout(60):
        viewer = await author.after(1)
        while viewer.can_read(repo.ref):
            viewer = await author.after(0)


async def test_an_old_answer_shows_nothing_while_the_forge_is_down(github, work, author):
    repo = hosted(github, work)
    await author.after(0)
    github.fail("POST", "/access_token$", 503)

    with pytest.raises(ForgeError, match="503"):
        await author.after(STALE_SECONDS)
    assert (await author.after(0)).can_read(repo.ref)


async def test_two_processes_take_turns_with_a_refresh_token(github, author):
    first = author.service
    second = Service(first.config, first.store.engine, first.http)

    forges = await asyncio.gather(*(oauth_tokens.forge_as(each, github.url, "author") for each in (first, second) * 2))

    assert all(forges) and await author.after(0)


async def test_revoking_the_app_signs_a_person_out_and_erases_their_tokens(github, author):
    assert (await (await oauth_tokens.forge_as(author.service, github.url, "Author")).me()).login == "author"
    github.hub.browser.revoke("author")

    assert await author.after(STALE_SECONDS) is None
    assert await oauth_tokens.forge_as(author.service, github.url, "author") is None
    assert await author.service.store.read(lambda db: db.execute(stored_secrets.select()).all()) == []

"""The fake chats as fixtures. Their libraries are loaded only for a test that asks for one."""

import pytest


@pytest.fixture
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def discord(direct):
    from tests.fakes.chat.discord import FakeDiscord

    with FakeDiscord() as server:
        yield server


@pytest.fixture
def slack(direct):
    from tests.fakes.chat.slack import FakeSlack

    with FakeSlack() as server:
        yield server


@pytest.fixture(params=["discord", "slack"])
def chat(request):
    return request.getfixturevalue(request.param)

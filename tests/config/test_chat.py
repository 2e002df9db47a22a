import pytest

from nitless.config.chat import channel_of, has_chat, logins_of
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.service.config import load_config

SLACK = {"NITLESS_SLACK_BOT_TOKEN": "xoxb-canary", "NITLESS_SLACK_APP_TOKEN": "xapp-canary"}
DISCORD = {"NITLESS_DISCORD_TOKEN": "canary"}
CHANNEL = 'slack_channel = "C0123456"\n'


@pytest.fixture
def load(tmp_path):
    def read(text, env):
        (tmp_path / "nitless.toml").write_text(text)
        return load_config(tmp_path / "nitless.toml", env)

    return read


def test_people_are_tied_to_logins_however_the_entries_are_spaced(load):
    users = " U0000001=>@author, U0000002 = {557058:f1}\nW0000003 => maintainer,"
    config = load(CHANNEL, SLACK | {"NITLESS_SLACK_USERS": users})

    assert logins_of("slack", config.values) == {
        "U0000001": "author",
        "U0000002": "{557058:f1}",
        "W0000003": "maintainer",
    }


def test_a_repository_may_have_its_own_channel_or_none(load):
    text = 'discord_channel = 800000000000000001\n[repository."a/b"]\ndiscord_channel = "800000000000000002"\n'
    config = load(text + '[repository."a/quiet"]\ndiscord_channel = ""', DISCORD)
    values = [config.repo_config(RepoRef("", name)).values for name in ("a/any", "a/b", "a/quiet")]

    assert [channel_of("discord", each) for each in values] == ["800000000000000001", "800000000000000002", None]
    assert list(map(has_chat, values)) == [True, True, False]


@pytest.mark.parametrize(
    ("text", "env", "hint"),
    [
        ("", SLACK, "Set slack_channel"),
        (CHANNEL, {}, "Set NITLESS_SLACK_BOT_TOKEN"),
        (CHANNEL, SLACK | {"NITLESS_SLACK_APP_TOKEN": "xoxb-canary"}, "the token that starts with xapp-"),
        ('slack_channel = "#agents"', SLACK, "copy its ID"),
        (CHANNEL + 'slack_users = ["@author => author"]', SLACK, "copy its ID"),
        (CHANNEL + 'slack_users = ["U0000001"]', SLACK, "like `ID => login`"),
        (CHANNEL + 'slack_users = ["U0000001 => *"]', SLACK, "like `ID => login`"),
        (CHANNEL + 'slack_users = ["U0000001 => a", "U0000001 => b"]', SLACK, "Keep one"),
        (CHANNEL + 'slack_api_url = "slack.com"', SLACK, "no web address"),
        ("discord_channel = 800000000000000001", {"NITLESS_DISCORD_TOKEN": "Bot canary"}, "nothing before it"),
        ('[repository."a/b"]\ndiscord_token = "canary"', {}, "whole deployment"),
    ],
)
def test_a_mistake_stops_the_start_and_gives_a_hint(load, text, env, hint):
    with pytest.raises(UsageError, match=hint) as caught:
        load(text, env)

    assert "canary" not in str(caught.value)


def test_with_two_forges_a_tie_must_say_which_it_is_for(load):
    forges = {"GITHUB_TOKEN": "a", "GITEA_TOKEN": "b", "GITEA_URL": "https://gitea.test"}

    with pytest.raises(UsageError, match="Move slack_users into"):
        load(CHANNEL + 'slack_users = ["U0000001 => author"]', SLACK | forges)

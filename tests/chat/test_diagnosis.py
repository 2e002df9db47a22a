from tests.command import nitless
from tests.running_service import variables


def doctor(folder, settings):
    result = nitless("doctor", cwd=folder, env=variables(settings | {"sandbox": "none"}))
    assert "canary" not in result.stdout
    return [" ".join(line.split()) for line in result.stdout.splitlines() if line[6:].startswith("chat")]


def test_doctor_passes_working_chats_and_posts_nothing(discord, slack, tmp_path):
    users = {"discord_users": discord.users("author"), "slack_users": slack.users("author")}

    assert doctor(tmp_path, discord.settings() | slack.settings() | users) == [
        f"ok chat Discord channel {discord.channel}",
        f"ok chat Slack channel {slack.channel}",
    ]
    assert discord.messages == slack.messages == []


def test_doctor_names_what_a_chat_lacks(discord, slack, tmp_path):
    discord.may_read_content = False
    slack.scopes.remove("files:write")

    intent, users, scope = doctor(
        tmp_path, discord.settings() | slack.settings() | {"discord_users": discord.users("author")}
    )

    assert "Turn on Message Content Intent" in intent
    assert "Set slack_users" in users
    assert "the scope files:write" in scope

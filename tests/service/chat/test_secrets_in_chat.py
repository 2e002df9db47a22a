from tests.made_up_secrets import github_token

TOKEN = github_token()


def test_a_token_in_a_chat_message_is_not_in_the_database(discord, team, agent):
    service, _ = team(discord)
    agent.will("It has expired.")
    discord.shows("Done", discord.say("author", f"@bot why is {TOKEN} rejected?"))

    stored = b"".join(file.read_bytes() for file in service.data.iterdir() if file.is_file()).decode("latin-1")
    assert "why is [secret] rejected?" in stored
    assert TOKEN not in stored

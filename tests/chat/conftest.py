from tests.chats import chat, direct, discord, slack  # noqa: F401

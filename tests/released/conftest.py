from tests.chats import direct, slack  # noqa: F401

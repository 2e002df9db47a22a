import logging
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

from nitless.chat.protocol import ChatLocation, ChatMessage
from nitless.service.chat.inbox import ChatInbox
from nitless.service.config import load_config
from nitless.service.state import Service
from nitless.store import chat as chat_store
from nitless.store.database import database_url, migrate, new_engine


async def test_a_message_that_is_read_back_and_also_arrives_live_is_logged_once(tmp_path, caplog):
    settings = {"data_dir": tmp_path, "discord_token": "canary", "discord_channel": "1" * 18}
    config = load_config(None, {f"NITLESS_{name.upper()}": str(value) for name, value in settings.items()})
    service = Service(config, new_engine(database_url(None, tmp_path)), http=None)
    inbox = ChatInbox(service, "discord")
    await service.store.write(migrate)
    await service.store.write(chat_store.claim_platform, "discord", "worker", inbox.up_since)
    thread = ChatLocation("1" * 18, "7")
    message = ChatMessage(
        id="7", thread=thread, user="2" * 18, text="hi", mentions_us=True, has_files=False, sent_at=time.time() + 1
    )

    with caplog.at_level(logging.INFO, "nitless.service.chat.inbox"):
        await inbox.fill_gap(SimpleNamespace(messages_since=AsyncMock(return_value=[message])))
        await inbox.on_message(message)

    assert [record.reason for record in caplog.records if hasattr(record, "reason")] == ["user_not_listed"]

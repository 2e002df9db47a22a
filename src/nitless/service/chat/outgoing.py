"""Bring a session's thread up to date with its log."""

import time
from contextlib import suppress

from msgspec.structs import replace

from nitless.chat import session_messages
from nitless.chat.protocol import ChatError, ChatLocation, PostRejected, ThreadGone
from nitless.config.chat import channel_of
from nitless.core.sessions import LogRecord, Session, SessionClosed, TurnEnded, TurnStarted
from nitless.service.chat.posting import MAX_FILE_CHARACTERS, ChatPoster
from nitless.service.state import Service
from nitless.store import chat as chat_store
from nitless.store import session_log, sessions
from nitless.store.chat import ChatTurn
from nitless.store.repository_ids import is_former
from nitless.store.sessions import Link
from nitless.store.spend import DAY

EDIT_SECONDS = 2.0
_BATCH = 100


class SessionThread:
    """A session's chat thread. Its progress is in the database, so `catch_up` may fail or be cancelled at any point."""

    def __init__(self, service: Service, poster: ChatPoster, session_id: int, enabled_at: float) -> None:
        self._poster, self._session_id, self._first_at = poster, session_id, enabled_at
        self._service, self._store, self._platform = service, service.store, poster.platform
        self._has_new_steps, self._next_edit = False, 0.0
        public_url = service.settings.public_url
        self._timeline_url = f"{public_url.rstrip('/')}/sessions/{session_id}" if public_url else None

    async def catch_up(self) -> bool:
        """False if there is more to show in a moment."""
        session = await self._store.read(sessions.get, self._session_id)
        if not session or is_former(session.repo):
            return True
        if not (channel := channel_of(self._platform, (await self._service.repo_config(session.repo)).values)):
            return True
        link = await self._store.read(chat_store.thread_of, self._platform, session.id)
        if not link or not link.key.startswith(f"{channel}/"):
            link = await self._open_thread(session, channel, link)
        if not link:
            return True
        location = ChatLocation(channel, link.key.partition("/")[2], session.title)
        try:
            return await self._show_batch(session, location, link)
        except ThreadGone:
            await self._open_thread(
                session, channel, await self._store.read(chat_store.thread_of, self._platform, session.id)
            )
            return False

    async def _open_thread(self, session: Session, channel: str, old: Link | None) -> Link | None:
        """Starts a thread for the session. One that replaces `old` resumes where that stopped.

        A first thread skips the entries that are over a day old, or from before chat was enabled.
        """
        oldest = max(self._first_at, time.time() - DAY)
        seen = old.seen if old else await self._store.read(chat_store.logged_before, session.id, oldest)
        updates = await self._store.read(session_log.read, session.id, seen, 2)
        if all(isinstance(logged.entry, SessionClosed) for logged in updates):
            if old and updates:
                await self._mark_seen(old, updates[-1].number)
            return None
        key, location = f"session-{session.id}-from-{seen}", ChatLocation(channel)
        root = await self._poster.post(location, key, session_messages.opening_message(session, self._timeline_url))
        root = root or await self._poster.post(
            location, key, session_messages.opening_message(replace(session, title="…"), None)
        )
        if not root:
            raise ChatError("The channel rejects every message from the bot. Check its rules.")
        link = Link(self._platform, ChatLocation(channel, root).key, session.id, seen)
        # The thread was deleted again before it was used. Skip an entry, so that the next post gets a new key.
        if link == old:
            link = replace(link, seen=seen + 1)
        await self._store.write(chat_store.move_thread, link)
        return link

    async def _show_batch(self, session: Session, location: ChatLocation, link: Link) -> bool:
        batch = await self._store.read(session_log.read, session.id, link.seen, _BATCH)
        for logged in batch:
            if isinstance(logged.entry, session_messages.STEPS):
                self._has_new_steps = True
            else:
                await self._show(session, location, logged)
                await self._mark_seen(link, logged.number)
        last = batch[-1].number if batch else link.seen
        is_behind = len(batch) == _BATCH
        may_edit = self._poster.chat.edits.is_free and time.monotonic() >= self._next_edit
        if self._has_new_steps and may_edit and not is_behind:
            if turn := await self._store.read(chat_store.turn_at, session.id, last):
                await self._show_progress(location, turn, last, has_ended=False)
            self._has_new_steps = False
        if batch and isinstance(batch[-1].entry, session_messages.STEPS):
            await self._mark_seen(link, last)
        return not (is_behind or self._has_new_steps or time.monotonic() < self._next_edit)

    async def _show(self, session: Session, location: ChatLocation, logged: LogRecord) -> None:
        entry, key = logged.entry, f"session-{session.id}-{logged.number}"
        turn = await self._store.read(chat_store.turn_at, session.id, logged.number - 1)
        text = session_messages.entry_message(entry, session, self._platform, self._timeline_url, is_busy=bool(turn))
        if isinstance(entry, TurnStarted) and not (turn and turn.number == entry.turn):
            await self._show_progress(
                location, ChatTurn(entry.turn, entry.model, logged.number), logged.number, has_ended=False
            )
        elif isinstance(entry, TurnEnded):
            if turn and turn.number == entry.turn:
                await self._show_progress(location, turn, logged.number, has_ended=True)
                self._has_new_steps = False
                if steps := await self._transcript(turn, logged.number):
                    await self._poster.attach(location, f"{key}-steps.txt", steps)
            await self._poster.post_long(location, key, text, entry.message)
            await self._poster.post_long(location, f"{key}-end", session_messages.completion_message(entry))
        else:
            await self._poster.post_long(location, key, text)

    async def _show_progress(self, location: ChatLocation, turn: ChatTurn, last: int, *, has_ended: bool) -> None:
        chat, key = self._poster.chat, f"turn-{turn.number}"
        after = max(turn.first, last - 4 * session_messages.SHOWN_STEPS)
        latest = await self._store.read(session_log.read, self._session_id, after, last - after)
        text = session_messages.progress_message(
            turn.model, [logged.entry for logged in latest], chat.fits, has_ended=has_ended
        )
        if (message_id := await self._poster.post(location, key, text)) and last > turn.first:
            with suppress(PostRejected):  # Someone deleted it, or the thread is archived.
                await chat.edit(location, key, message_id, text)
            self._next_edit = time.monotonic() + EDIT_SECONDS

    async def _transcript(self, turn: ChatTurn, last: int) -> str:
        steps = ""
        for after in range(turn.first, last, _BATCH):
            batch = await self._store.read(session_log.read, self._session_id, after, min(_BATCH, last - after))
            steps += "".join(session_messages.transcript(logged.entry) for logged in batch)
            if len(steps) > MAX_FILE_CHARACTERS:
                break
        return steps

    async def _mark_seen(self, link: Link, number: int) -> None:
        await self._store.write(sessions.mark_seen, self._platform, link.key, number)

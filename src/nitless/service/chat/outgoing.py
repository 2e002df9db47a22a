"""Bring a session's thread up to date with its log."""

import time
from contextlib import suppress

from msgspec.structs import replace

from nitless.chat import session_messages
from nitless.chat.protocol import ChatError, ChatLocation, PostRejected, ThreadGone
from nitless.config.chat import channel_of
from nitless.core.sessions import LogRecord, Session, SessionClosed, TurnEnded, TurnStarted
from nitless.service.chat.posting import MAX_FILE_CHARACTERS, ChatPoster
from nitless.store import chat as ledger
from nitless.store import session_log, sessions
from nitless.store.chat import ChatTurn
from nitless.store.repository_ids import is_former
from nitless.store.sessions import Link
from nitless.store.spend import DAY

EDIT_SECONDS = 2.0
_BATCH = 100


class SessionThread:
    """It keeps nothing that a restart would miss, so `catch_up` may fail or be cancelled at any point."""

    def __init__(self, poster: ChatPoster, session_id: int, first_at: float) -> None:
        self._poster, self._session_id, self._first_at = poster, session_id, first_at
        self._service, self._store, self._door = poster.service, poster.service.store, poster.door
        self._has_new_steps, self._next_edit = False, 0.0
        public_url = self._service.settings.public_url
        self._timeline = f"{public_url.rstrip('/')}/sessions/{session_id}" if public_url else None

    async def catch_up(self) -> bool:
        """False if there is more to show in a moment."""
        session = await self._store.read(sessions.get, self._session_id)
        if not session or is_former(session.repo):
            return True
        if not (channel := channel_of(self._door, (await self._service.rules(session.repo)).values)):
            return True
        link = await self._store.read(ledger.thread_of, self._door, session.id)
        if not link or not link.key.startswith(f"{channel}/"):
            link = await self._open(session, channel, link)
        if not link:
            return True
        place = ChatLocation(channel, link.key.partition("/")[2], session.title)
        try:
            return await self._show_batch(session, place, link)
        except ThreadGone:
            await self._open(session, channel, await self._store.read(ledger.thread_of, self._door, session.id))
            return False

    async def _open(self, session: Session, channel: str, old: Link | None) -> Link | None:
        """A thread that takes another's place goes on from there. No first one tells of the days before chat."""
        long_ago = max(self._first_at, time.time() - DAY)
        seen = old.seen if old else await self._store.read(ledger.logged_before, session.id, long_ago)
        news = await self._store.read(session_log.read, session.id, seen, 2)
        if all(isinstance(logged.entry, SessionClosed) for logged in news):
            if old and news:
                await self._mark_seen(old, news[-1].number)
            return None
        key, place = f"session-{session.id}-from-{seen}", ChatLocation(channel)
        root = await self._poster.post(place, key, session_messages.opening_message(session, self._timeline))
        root = root or await self._poster.post(
            place, key, session_messages.opening_message(replace(session, title="…"), None)
        )
        if not root:
            raise ChatError("The channel takes no message of ours. Check its rules.")
        link = Link(self._door, ChatLocation(channel, root).key, session.id, seen)
        if link == old:  # Deleted again before it was used. Passing over an entry leads to a new one.
            link = replace(link, seen=seen + 1)
        await self._store.write(ledger.move_thread, link)
        return link

    async def _show_batch(self, session: Session, place: ChatLocation, link: Link) -> bool:
        batch = await self._store.read(session_log.read, session.id, link.seen, _BATCH)
        for logged in batch:
            if isinstance(logged.entry, session_messages.STEPS):
                self._has_new_steps = True
            else:
                await self._show(session, place, logged)
                await self._mark_seen(link, logged.number)
        last = batch[-1].number if batch else link.seen
        is_behind = len(batch) == _BATCH
        may_edit = self._poster.chat.edits.is_free and time.monotonic() >= self._next_edit
        if self._has_new_steps and may_edit and not is_behind:
            if turn := await self._store.read(ledger.turn_at, session.id, last):
                await self._show_progress(place, turn, last, is_over=False)
            self._has_new_steps = False
        if batch and isinstance(batch[-1].entry, session_messages.STEPS):
            await self._mark_seen(link, last)
        return not (is_behind or self._has_new_steps or time.monotonic() < self._next_edit)

    async def _show(self, session: Session, place: ChatLocation, logged: LogRecord) -> None:
        entry, key = logged.entry, f"session-{session.id}-{logged.number}"
        turn = await self._store.read(ledger.turn_at, session.id, logged.number - 1)
        text = session_messages.entry_message(entry, session, self._door, self._timeline, is_busy=bool(turn))
        if isinstance(entry, TurnStarted) and not (turn and turn.number == entry.turn):
            await self._show_progress(
                place, ChatTurn(entry.turn, entry.model, logged.number), logged.number, is_over=False
            )
        elif isinstance(entry, TurnEnded):
            if turn and turn.number == entry.turn:
                await self._show_progress(place, turn, logged.number, is_over=True)
                self._has_new_steps = False
                if steps := await self._transcript(turn, logged.number):
                    await self._poster.attach(place, f"{key}-steps.txt", steps)
            await self._poster.say(place, key, text, entry.message)
            await self._poster.say(place, f"{key}-end", session_messages.completion_message(entry))
        else:
            await self._poster.say(place, key, text)

    async def _show_progress(self, place: ChatLocation, turn: ChatTurn, last: int, *, is_over: bool) -> None:
        chat, key = self._poster.chat, f"turn-{turn.number}"
        after = max(turn.first, last - 4 * session_messages.SHOWN_STEPS)
        latest = await self._store.read(session_log.read, self._session_id, after, last - after)
        text = session_messages.progress_message(
            turn.model, [logged.entry for logged in latest], chat.fits, is_over=is_over
        )
        if (message_id := await self._poster.post(place, key, text)) and last > turn.first:
            with suppress(PostRejected):  # Someone deleted it, or the thread is archived.
                await chat.edit(place, key, message_id, text)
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
        await self._store.write(sessions.mark_seen, self._door, link.key, number)

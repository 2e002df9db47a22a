"""Whose names a session's commits carry."""

from contextlib import suppress

from nitless.agent.state import SessionStorage
from nitless.config.sessions import SessionSettings
from nitless.core.errors import NotFound
from nitless.core.pulls import Identity
from nitless.core.sessions import Prompt
from nitless.forges.protocols import Forge
from nitless.git.rewrite_commits import Authorship
from nitless.git.signing import SigningKey


class CommitAuthors:
    """The author and committer of a session's commits. Identities are looked up once and saved with the session."""

    def __init__(self, forge: Forge, storage: SessionStorage) -> None:
        self._forge, self._repo, self._state = forge, storage.session.repo, storage.state

    def note(self, prompt: Prompt) -> None:
        """The author is whoever last asked for work. For a bot or an automation, it is nitless."""
        if prompt.kind != "pr":
            is_person = prompt.kind != "automation" and not (prompt.feedback and prompt.feedback.is_bot)
            self._state.prompter = prompt.speaker.login if is_person else ""

    async def current(self) -> Identity:
        with suppress(NotFound):  # The account may be gone.
            if self._state.prompter:
                return await self._identity(self._state.prompter)
        return await self._bot()

    async def authorship(self, settings: SessionSettings, key: SigningKey | None) -> Authorship:
        bot, prompter = await self._bot(), await self.current()
        committer = Identity(settings.user_name or bot.name, settings.user_email or bot.email)
        prompters = tuple(each for each in self._state.authors.values() if each != bot)
        return Authorship(
            author=committer if prompter == bot else prompter, prompters=prompters, committer=committer, key=key
        )

    async def _bot(self) -> Identity:
        return await self._identity((await self._forge.me()).login)

    async def _identity(self, login: str) -> Identity:
        if login not in self._state.authors:
            self._state.authors[login] = await self._forge.identity(self._repo, login)
        return self._state.authors[login]

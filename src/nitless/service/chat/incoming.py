"""Act on what a listed person said in a channel or a thread."""

import logging
import re
from typing import ClassVar

from nitless.chat.protocol import ChatMessage
from nitless.config.chat import channel_of, logins_of
from nitless.core.pulls import RepoRef
from nitless.core.sessions import Session, Speaker
from nitless.policy.commands import COMMANDS, Command
from nitless.policy.session_access import is_participant
from nitless.policy.triggers import RepoConfig
from nitless.service.events.requests import parse_request
from nitless.service.job import Job, RetryLater
from nitless.service.sessions import api
from nitless.service.state import Service
from nitless.store import chat as ledger
from nitless.store import sessions
from nitless.store.database import RETRY_SECONDS, StoreError

log = logging.getLogger(__name__)

_SPEAK_UP_AT = 3  # Failures, which take about seven seconds.
_MENTION = re.compile(r"<@(\w+)>")
_FIRST_WORD = re.compile(r"[<`]?([^\s<>`]+/[^\s<>`:,]+)[>`]?[:,]?(?:\s+|$)")
_HOW_TO_START = "Name the repository first, as in `@nitless owner/repo fix the flaky test`."
# The same words whatever the cause, so that they tell nobody which private repositories exist.
_NOT_HERE = f"That is no repository that you can start a session on from this channel. {_HOW_TO_START}"


class HandleChatMessage(Job, frozen=True, kw_only=True, tag="hear_chat"):
    queue: ClassVar[str] = "events"
    door: str
    message: ChatMessage

    @classmethod
    def of(cls, door: str, message: ChatMessage) -> "HandleChatMessage":
        name = f"{door} {message.thread.channel} {message.id}"
        return cls(name=name, lane=f"{door} {message.thread.key}", door=door, message=message)

    async def run(self, service: Service) -> None:
        if self.failures == _SPEAK_UP_AT and self.message.mentions_us:
            await self._reply(service, "The forge does not answer. This will go ahead once it does.", "delay")
        try:
            if session := await service.store.read(sessions.linked, self.door, self.message.thread.key):
                reason = await self._steer(service, session)
            else:
                reason = await self._start(service) if self.message.mentions_us else "not_addressed"
        except StoreError:
            raise RetryLater(RETRY_SECONDS) from None
        log.info("heard in chat", extra={"chat": self.door, "user": self.message.user, "reason": reason})

    async def give_up(self, service: Service, why: str) -> None:
        await self._reply(service, "That failed, and nothing was started. The operator's log says why.")

    async def _steer(self, service: Service, session: Session) -> str:
        rules, message = await service.rules(session.repo), self.message
        if not (login := self._login(rules)):
            return "user_not_listed"
        text, command = await self._words(rules)
        if not (command or message.mentions_us or is_participant(session, login)):
            return "not_addressed"
        if not await self._may_enter(service, rules, session.repo, login):
            return "user_not_allowed"
        strangers = set(_MENTION.findall(message.text)) - logins_of(self.door, rules.values).keys()
        if command and command.name == "allow" and strangers:
            await self._reply(service, f"The operator must first tie that person to a login, in `{self.door}_users`.")
            return "not_tied"
        return await self._answer(
            service, await api.say(service, session.id, Speaker(login, self.door), text, self.name)
        )

    async def _start(self, service: Service) -> str:
        named = _FIRST_WORD.match(self.message.text)
        found = await self._repositories(service, named[1] if named else None)
        if len(found) != 1:
            several = "Several forges have that repository. Give its whole address."
            await self._reply(service, (several if found else _NOT_HERE) if named else _HOW_TO_START)
            return "no_repository"
        [(repo, rules, login)] = found
        if not await self._may_enter(service, rules, repo, login):
            await self._reply(service, _NOT_HERE)
            return "user_not_allowed"
        is_only_a_name = named and not _beyond(repo, named[1])  # The address of an issue is part of the prompt.
        text, command = await self._words(rules, named.end() if named and is_only_a_name else 0)
        if command:
            await self._reply(service, f"Say `!{command.name}` in a session's thread, or on a pull request.")
            return "not_here"
        speaker, place = Speaker(login, self.door), self.message.thread.key
        return await self._answer(service, await api.start(service, repo, speaker, text, self.name, place=place))

    async def _repositories(self, service: Service, word: str | None) -> list[tuple[RepoRef, RepoConfig, str]]:
        """Up to two that the speaker may mean. Names come from the forge, so no other spelling slips past the scope."""
        found = []
        for site in service.sites.values():
            if word and "://" in word and not word.lower().startswith(f"{site.url.lower()}/"):
                continue
            for repo in await site.forge.repositories():
                if word is None or _beyond(repo, word) is not None:
                    rules = await service.rules(repo)
                    if login := self._login(rules):
                        found.append((repo, rules, login))
                if len(found) > 1:
                    return found
        return found

    def _login(self, rules: RepoConfig) -> str | None:
        is_its_channel = channel_of(self.door, rules.values) == self.message.thread.channel
        return logins_of(self.door, rules.values).get(self.message.user) if rules.in_scope and is_its_channel else None

    async def _may_enter(self, service: Service, rules: RepoConfig, repo: RepoRef, login: str) -> bool:
        """On the forge, only those who can see a repository can comment there. Here a list proves no such thing."""
        is_trigger_user = await service.is_trigger_user(repo, login, rules)
        is_by_list = rules.settings.allowed_users is not None
        return is_trigger_user and (not is_by_list or await service.forge(repo.site).can_write(repo, login))

    async def _words(self, rules: RepoConfig, start: int = 0) -> tuple[str, Command | None]:
        """As they would read on the forge: people by login, and a command in its short form."""
        logins = logins_of(self.door, rules.values)
        text = _MENTION.sub(lambda at: f"@{logins[at[1]]}" if at[1] in logins else "@…", self.message.text[start:])
        said, first_line = await parse_request(text, "nitless"), text.partition("\n")[0]
        if self.message.mentions_us and not isinstance(said, Command):
            said = await parse_request(f"@nitless {first_line}", "nitless")
        if isinstance(said, Command) and said.name in COMMANDS:
            return f"!{said.name} {said.argument}", said
        return text, None

    async def _answer(self, service: Service, receipt: api.SubmitResult) -> str:
        if receipt.session_id is None and receipt.text and receipt.reason != "user_not_allowed":
            await self._reply(service, receipt.text)
        elif receipt.accepted and self.message.has_files:
            await self._reply(service, "The agent does not get attached files. Paste what it needs.")
        return receipt.reason

    async def _reply(self, service: Service, text: str, kind: str = "reply") -> None:
        thread = self.message.thread
        reply = ledger.PendingReply(self.door, f"{kind}-{self.message.id}", thread.channel, thread.root, text)
        await service.store.write(ledger.add_reply, reply)


def _beyond(repo: RepoRef, word: str) -> str | None:
    """What follows the repository's name or address in the word, such as `#12`. None if it names another."""
    site, name = re.escape(repo.site), re.escape(repo.name)
    found = re.fullmatch(rf"(?:{site}/)?{name}(?:\.git)?/?|{site}/{name}([/#?].+)|{name}([#!]\d+)", word, re.IGNORECASE)
    return (found[1] or found[2] or "") if found else None

"""Act on what a listed person said in a channel or a thread."""

import logging
import re
from typing import ClassVar

from msgspec import field
from msgspec.structs import replace

from nitless.chat.protocol import ChatMessage
from nitless.config.chat import channel_of, logins_of
from nitless.core.pulls import RepoRef
from nitless.core.secrets import redact
from nitless.core.sessions import Session, Speaker
from nitless.policy.commands import COMMANDS, Command
from nitless.policy.session_access import is_participant
from nitless.policy.triggers import RepoConfig
from nitless.service.events.reused_repo_names import note_current_id
from nitless.service.job import Job, RetryLater
from nitless.service.requests import parse_request
from nitless.service.sessions import api
from nitless.service.sessions.commands import NAMES
from nitless.service.state import Service
from nitless.store import chat as chat_store
from nitless.store import sessions
from nitless.store.database import RETRY_SECONDS, StoreError

log = logging.getLogger(__name__)

_FAILURES_BEFORE_NOTICE = 3  # About seven seconds.
_MENTION = re.compile(r"<@(\w+)>")
_FIRST_WORD = re.compile(r"[<`]?([^\s<>`]+/[^\s<>`:,]+)[>`]?[:,]?(?:\s+|$)")
_HOW_TO_START = "Name the repository first, as in `@nitless owner/repo fix the flaky test`."
# The same words whatever the cause, so that they tell nobody which private repositories exist.
_UNKNOWN_REPOSITORY = f"That is no repository that you can start a session on from this channel. {_HOW_TO_START}"


class HandleChatMessage(Job, frozen=True, kw_only=True, tag="hear_chat"):
    """The job that starts or continues a session from one chat message."""

    queue: ClassVar[str] = "events"
    platform: str = field(name="door")
    message: ChatMessage

    @classmethod
    def of(cls, platform: str, message: ChatMessage) -> "HandleChatMessage":
        name = f"{platform} {message.thread.channel} {message.id}"
        message = replace(message, text=redact(message.text))  # A queued job is stored.
        return cls(name=name, lane=f"{platform} {message.thread.key}", platform=platform, message=message)

    async def run(self, service: Service) -> None:
        if self.failures == _FAILURES_BEFORE_NOTICE and self.message.mentions_us:
            await self._reply(service, "The forge does not answer. This will go ahead once it does.", "delay")
        try:
            if session := await service.store.read(sessions.linked, self.platform, self.message.thread.key):
                reason = await self._continue_session(service, session)
            else:
                reason = await self._start(service) if self.message.mentions_us else "not_addressed"
        except StoreError:
            raise RetryLater(RETRY_SECONDS) from None
        log.info("chat message received", extra={"chat": self.platform, "user": self.message.user, "reason": reason})

    async def give_up(self, service: Service, why: str) -> None:
        await self._reply(service, "That failed, and nothing was started. The operator's log says why.")

    async def _continue_session(self, service: Service, session: Session) -> str:
        repo_config, message = await service.repo_config(session.repo), self.message
        if not (login := self._login(repo_config)):
            return "user_not_listed"
        text, command = await self._parse_text(repo_config)
        if not (command or message.mentions_us or is_participant(session, login)):
            return "not_addressed"
        if not await self._has_access(service, repo_config, session.repo, login):
            return "user_not_allowed"
        if await note_current_id(service, session.repo):
            await self._reply(service, "Another repository has taken this one's name, so this session is closed.")
            return "no_session"
        unmapped = set(_MENTION.findall(message.text)) - logins_of(self.platform, repo_config.values).keys()
        if command and command.name == "allow" and unmapped:
            await self._reply(service, f"The operator must first add that person to `{self.platform}_users`.")
            return "not_tied"
        result = await api.say(service, session.id, Speaker(login, self.platform), text, self.name)
        return await self._report_result(service, result)

    async def _start(self, service: Service) -> str:
        named = _FIRST_WORD.match(self.message.text)
        found = await self._repositories(service, named[1] if named else None)
        if len(found) != 1:
            several = "Several forges have that repository. Give its whole address."
            await self._reply(service, (several if found else _UNKNOWN_REPOSITORY) if named else _HOW_TO_START)
            return "no_repository"
        [(repo, repo_config, login)] = found
        if not await self._has_access(service, repo_config, repo, login):
            await self._reply(service, _UNKNOWN_REPOSITORY)
            return "user_not_allowed"
        # Remove the first word if it only names the repository. An issue's address stays in the prompt.
        is_only_a_name = named and not _after_repo_name(repo, named[1])
        text, command = await self._parse_text(repo_config, named.end() if named and is_only_a_name else 0)
        if command:
            await self._reply(service, f"Say `!{command.name}` in a session's thread, or on a pull request.")
            return "not_here"
        await note_current_id(service, repo)
        speaker, location = Speaker(login, self.platform), self.message.thread.key
        result = await api.start(service, repo, speaker, text, self.name, place=location)
        return await self._report_result(service, result)

    async def _repositories(self, service: Service, word: str | None) -> list[tuple[RepoRef, RepoConfig, str]]:
        """Up to two repositories that `word` may name.

        They are spelt as on the forge, so that scope rules match them.
        """
        found = []
        for site in service.sites.values():
            if word and "://" in word and not word.lower().startswith(f"{site.url.lower()}/"):
                continue
            for repo in await site.forge.repositories():
                if word is None or _after_repo_name(repo, word) is not None:
                    repo_config = await service.repo_config(repo)
                    if login := self._login(repo_config):
                        found.append((repo, repo_config, login))
                if len(found) > 1:
                    return found
        return found

    def _login(self, repo_config: RepoConfig) -> str | None:
        if not repo_config.in_scope or channel_of(self.platform, repo_config.values) != self.message.thread.channel:
            return None
        return logins_of(self.platform, repo_config.values).get(self.message.user)

    async def _has_access(self, service: Service, repo_config: RepoConfig, repo: RepoRef, login: str) -> bool:
        """A chat user may be unable to see the repository, so even one in `allowed_users` needs write access."""
        access = service.access(repo, repo_config)
        return await access.is_trigger_user(login) and await access.can_write(login)

    async def _parse_text(self, repo_config: RepoConfig, start: int = 0) -> tuple[str, Command | None]:
        """The message as it would read on the forge, with logins for mentions, and its command if it has one."""
        logins = logins_of(self.platform, repo_config.values)
        text = _MENTION.sub(lambda at: f"@{logins[at[1]]}" if at[1] in logins else "@…", self.message.text[start:])
        request, first_line = await parse_request(text, "nitless"), text.partition("\n")[0]
        if self.message.mentions_us and not isinstance(request, Command):
            request = await parse_request(f"@nitless {first_line}", "nitless")
            # In a chat, words such as "resume" and "remember to add a test" are meant for the agent.
            is_command = isinstance(request, Command) and (request.name in NAMES or request == Command("review"))
            request = request if is_command else None
        if isinstance(request, Command) and request.name in COMMANDS:
            return f"!{request.name} {request.argument}", request
        return text, None

    async def _report_result(self, service: Service, result: api.SubmitResult) -> str:
        if result.session_id is None and result.text and result.reason != "user_not_allowed":
            await self._reply(service, result.text)
        elif result.accepted and self.message.has_files:
            await self._reply(service, "The agent does not get attached files. Paste what it needs.")
        return result.reason

    async def _reply(self, service: Service, text: str, kind: str = "reply") -> None:
        thread = self.message.thread
        reply = chat_store.PendingReply(self.platform, f"{kind}-{self.message.id}", thread.channel, thread.root, text)
        await service.store.write(chat_store.add_reply, reply)


def _after_repo_name(repo: RepoRef, word: str) -> str | None:
    """What follows the repository's name or address in the word, such as `#12`. None if it names another."""
    site, name = re.escape(repo.site), re.escape(repo.name)
    found = re.fullmatch(rf"(?:{site}/)?{name}(?:\.git)?/?|{site}/{name}([/#?].+)|{name}([#!]\d+)", word, re.IGNORECASE)
    return (found[1] or found[2] or "") if found else None

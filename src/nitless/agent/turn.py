"""One turn, stage by stage: work, review, mend, hand over. Each stage is saved, so a crash resumes in it."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from nitless.agent import prompting, self_review
from nitless.agent.authors import CommitAuthors
from nitless.agent.delivery import WorkDelivery
from nitless.agent.forge_tokens import ForgeTokens
from nitless.agent.host_checkout import HostCheckout
from nitless.agent.loop import SILENCE, Agent, AgentLoop, AgentStuck, unanswered_calls
from nitless.agent.opencode import REQUEST_FILE, OpencodeAgent
from nitless.agent.sandbox_session import SandboxSession
from nitless.agent.scratch import scratch_folder
from nitless.agent.state import PullProposal, SessionStorage, TurnStage
from nitless.agent.tools import PROPOSE, AgentTools
from nitless.broker.forge_apis import APIS
from nitless.broker.model_route import ModelRoute
from nitless.config.sessions import SessionSettings
from nitless.config.settings import Settings
from nitless.core.errors import ModelError
from nitless.core.sessions import Prompt, SessionNotice, TokenScope
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.git.signing import SigningKey
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint, require_endpoint
from nitless.llm.messages import Message
from nitless.policy.session_access import may_steer
from nitless.publish.markdown import blocks
from nitless.publish.sanitise import line
from nitless.review.runtime import Runtime
from nitless.sandbox.base import SandboxError


class TurnDeps(Struct, frozen=True, kw_only=True):
    """What the service hands to a turn. `budget` holds all that the session has left.

    `raise_if_stopped` is called before each step that other people would see.
    """

    forge: Forge
    host: Runtime
    settings: SessionSettings
    budget: Budget
    is_trigger_user: Callable[[str], Awaitable[bool]]
    signing_key: Callable[[], Awaitable[SigningKey | None]]
    forge_as: Callable[[str], Awaitable[Forge | None]]
    raise_if_stopped: Callable[[], Awaitable[None]]


class Turn:
    _folder: Path
    _mirror: HostCheckout
    _workshop: SandboxSession
    _is_trusted: bool

    def __init__(self, kit: TurnDeps, journal: SessionStorage, prompt: Prompt) -> None:
        self._kit, self._forge, self._journal, self._prompt = kit, kit.forge, journal, prompt
        self._memory, self._progress = journal.memory, journal.memory.progress
        self._stack, self._authors = AsyncExitStack(), CommitAuthors(kit.forge, journal)
        self._is_guest = not (prompt.is_unattended or may_steer(journal.session, prompt.speaker.login))

    async def __aenter__(self) -> Self:
        self._folder = self._stack.enter_context(scratch_folder(self._kit.host.data_folder, self._journal.session.id))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def work(self) -> None:
        """All that may be stopped. The sandbox and its token end with it."""
        progress = self._progress
        async with AsyncExitStack() as stack:
            await self._prepare(stack)
            if progress.stage == "new":
                await self._begin()
            if progress.stage == "work":
                await self._let_agent_work()
                await self._advance("review")
            if progress.stage == "review":
                await self._review()
            if progress.stage == "mend":
                await self._mend()

    async def skip_review(self, why: str) -> bool:
        """False unless the work was done, and only its review was cut short."""
        if self._progress.stage not in ("review", "mend"):
            return False
        self._memory.review = blocks(self._memory.review, f"The self-review broke off: {line(why)}.")
        await self._advance("hand_over")
        return True

    async def hand_over(self) -> None:
        """Leaves the parts of the turn's comment in the journal's progress."""
        await self._kit.raise_if_stopped()
        if unsaved := self._workshop.unsaved:
            self._progress.notes.append(
                f"The last changes could not be saved. {unsaved} What came before them is kept."
            )
        elif self._is_to_be_handed_over():
            await self._hand_over()

    async def _prepare(self, stack: AsyncExitStack) -> None:
        kit, journal = self._kit, self._journal
        tokens = ForgeTokens(self._forge, journal.session.repo, kit.settings, self._tell)
        if self._progress.stage != "hand_over":
            await stack.enter_async_context(tokens.held())
        self._mirror = HostCheckout(self._forge, kit.host, journal, self._folder)
        await self._mirror.prepare(is_new_turn=self._progress.stage == "new")
        base = self._mirror.base  # Whoever pushed to the repository's own branch may write to it.
        self._is_trusted = base.fork_owner is None or await kit.is_trigger_user(base.fork_owner)
        if not self._is_guest:
            self._authors.note(self._prompt)
        author = await self._authors.current()
        self._workshop = SandboxSession(self._mirror, journal, kit.host, tokens, author, is_trusted=self._is_trusted)
        stack.push_async_callback(self._workshop.close)

    async def _begin(self) -> None:
        memory, session, prompt = self._memory, self._journal.session, self._prompt
        memory.messages += [
            Message("tool", "[Not run]", call_id=call.id) for _, call in unanswered_calls(memory.messages)
        ]
        may_end_in_a_comment = prompt.thread or self._mirror.base.is_in_fork  # As a suggestion or a patch.
        if prompt.kind in ("work", "pr") and not may_end_in_a_comment:
            await self._forge.require_somewhere_to_push(session.repo)
        if prompt.kind == "pr":
            return await self._advance("review")
        background = ""
        if not memory.messages:
            issue = await self._forge.issue(session.topic) if session.topic else None
            if issue and prompt.topic and prompt.description is not None:  # Someone else may have edited it since.
                issue = replace(issue, title=prompt.topic.title or issue.title, body=prompt.description)
            comments = await self._forge.topic_comments(session.topic) if session.topic else []
            above = list(itertools.takewhile(lambda comment: comment.url != prompt.url, comments))
            background = await asyncio.to_thread(prompting.background_prompt, session, issue, above, self._mirror)
        self._say(blocks(background, prompting.user_prompt(prompt, is_guest=self._is_guest)))
        return await self._advance("work")

    async def _let_agent_work(self) -> None:
        kit, journal, progress = self._kit, self._journal, self._progress
        agent, how_to_ask = self._agent()
        guide = APIS[(await self._forge.api_access(journal.session.repo)).dialect].guide
        system = await asyncio.to_thread(
            prompting.system_prompt, journal.session, self._mirror, self._memory.branch, how_to_ask, api_guide=guide
        )
        seconds = kit.settings.turn_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                message = (await agent.run(system)).strip()
        except TimeoutError:
            raise AgentStuck(f"The turn was ended after {seconds:g} s, which is `turn_timeout_seconds`.") from None
        finally:
            self._memory.proposal = progress.proposal or self._memory.proposal
            if (progress.has_changed or progress.proposal) and not self._prompt.is_unattended:
                await journal.claim_for(self._prompt.speaker.login)
        progress.message = "" if message.strip("`.") == SILENCE else message
        if progress.has_changed:
            self._memory.last_message = progress.message

    def _agent(self) -> tuple[Agent, str]:
        """The agent, and how it asks for a pull request. A guest gets our own, which can be held to looking."""
        kit, journal, mirror, host = self._kit, self._journal, self._mirror, self._kit.host

        def chosen(model: str | None) -> tuple[Endpoint, Settings, Budget, httpx2.AsyncClient]:
            settings = replace(
                mirror.settings, model=model or mirror.settings.model, reasoning_effort=journal.session.effort
            )
            return require_endpoint(settings, host.env), settings, kit.budget, host.http

        if kit.settings.agent == "opencode" and not self._is_guest:
            route = self._workshop.model_route or ModelRoute(*chosen(journal.session.model), "turn")
            how = f"ask for a pull request: write its title, and below that its description, to {REQUEST_FILE}"
            return OpencodeAgent(route, self._workshop, journal, host.env, kit.settings.max_turn_steps), how
        client = functools.cache(lambda model: host.new_model(*chosen(model)))
        tools = AgentTools(mirror, self._workshop, journal, kit.settings, is_guest=self._is_guest)
        steps = kit.settings.max_turn_steps
        loop = AgentLoop(lambda: client(journal.session.model), tools, mirror, self._workshop, journal, steps)
        return loop, f"call {PROPOSE.name}"

    async def _review(self) -> None:
        """Only before a first push, and not again for work that was reviewed and then held."""
        mirror, memory, progress = self._mirror, self._memory, self._progress
        is_due = self._kit.settings.self_review and self._is_to_be_handed_over() and not memory.pushed
        if not is_due or self._workshop.unsaved or not await asyncio.to_thread(mirror.has_unpushed_changes):
            return await self._advance("hand_over")
        if mirror.base.is_in_fork or await self._handover().suggestion() or await self._tree() == memory.reviewed:
            return await self._advance("hand_over")
        await self._journal.log(SessionNotice("Reviewing the work before it is proposed."))
        name = self._journal.session.repo.name
        opinion = await self_review.review_work(
            mirror, self._kit.host, self._proposal(), name, is_trusted=self._is_trusted
        )
        checks = await self_review.check_work(mirror, self._kit.host, is_trusted=self._is_trusted)
        memory.reviewed, memory.review, memory.checks = await self._tree(), opinion.account, checks.account
        problems = blocks(*opinion.problems, *checks.problems)
        await self._journal.log(
            SessionNotice(clip(problems or blocks(opinion.account, checks.account), 8000), bool(problems))
        )
        if not problems:
            return await self._advance("hand_over")
        self._say(
            blocks(prompting.prompt_text("mend"), prompting.fenced("What was found", blocks(problems, checks.account)))
        )
        progress.steps = 0
        return await self._advance("mend")

    async def _mend(self) -> None:
        memory, mirror = self._memory, self._mirror
        try:
            await self._let_agent_work()
            sequel = "The agent then had one round to mend what the review and the checks found, and changed {}."
        except (ModelError, AgentStuck, SandboxError) as error:
            await self._journal.log(SessionNotice(f"The round of mending broke off: {error}", is_problem=True))
            sequel = "The agent's round of mending broke off, after it had changed {}."
        is_different = await self._tree() != memory.reviewed
        if is_different:
            memory.checks = (await self_review.check_work(mirror, self._kit.host, is_trusted=self._is_trusted)).account
        memory.review = blocks(memory.review, sequel.format("the code" if is_different else "nothing"))
        memory.reviewed = await self._tree()
        await self._advance("hand_over")

    def _is_to_be_handed_over(self) -> bool:
        progress, kind = self._progress, self._prompt.kind
        is_expected = kind == "fix" or self._journal.session.pull is not None
        return kind == "pr" or progress.proposal is not None or (is_expected and progress.has_changed)

    async def _hand_over(self) -> None:
        mirror, journal, memory, handover = self._mirror, self._journal, self._memory, self._handover()
        has_changes = await asyncio.to_thread(mirror.has_unpushed_changes)
        if not has_changes and (journal.session.pull or not memory.pushed):
            if self._prompt.kind == "pr" and not (self._progress.opened or self._progress.pushed):
                pull = journal.session.pull
                note = f"Pull request #{pull.number} has all the work already." if pull else "No file has changed yet."
                self._progress.notes.append(note)
            return
        if await handover.offer_in_comment() or (has_changes and await handover.is_held()):
            return
        target, proposal = await self._forge.push_target(journal.session.repo), self._proposal()
        if has_changes:
            authorship = await self._authors.authorship(self._kit.settings, await self._kit.signing_key())
            await self._kit.raise_if_stopped()
            if not await handover.push(target, authorship, self._subject(proposal)):
                return
        if not journal.session.pull:
            await self._kit.raise_if_stopped()
            await handover.open(target, proposal, self._as_asker)

    def _handover(self) -> WorkDelivery:
        return WorkDelivery(self._forge, self._mirror, self._journal, self._prompt)

    def _proposal(self) -> PullProposal:
        """Without the agent's words, the session's title and its last message about the work will do."""
        title = self._journal.session.title
        title = f"Changes for: {title}" if self._mirror.base.pull else title
        return self._memory.proposal or PullProposal(title, self._memory.last_message)

    def _subject(self, proposal: PullProposal) -> str:
        """For the commit of files that the agent left uncommitted."""
        if not self._journal.session.pull:
            return clip(proposal.title, 100)
        return "Address the feedback" if self._prompt.kind == "feedback" else "Follow up on the conversation"

    async def _as_asker(self) -> Forge | None:
        return None if self._prompt.is_unattended else await self._kit.forge_as(self._prompt.speaker.login)

    async def _tree(self) -> str:
        return await asyncio.to_thread(self._mirror.tree, self._mirror.files)

    def _say(self, text: str) -> None:
        news, self._memory.news = dict.fromkeys(self._memory.news), []
        self._memory.messages.append(Message("user", blocks(*(f"[nitless: {each}]" for each in news), text)))

    async def _advance(self, stage: TurnStage) -> None:
        self._progress.stage = stage
        await self._journal.save()

    async def _tell(self, news: TokenScope | SessionNotice | None) -> None:
        await (self._journal.log(news) if isinstance(news, SessionNotice) else self._journal.show_reach(news))

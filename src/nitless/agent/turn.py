"""One turn of a session. Every change of stage is made here and saved, so a turn resumes after a crash.

    new -> work -> review -> mend (fix what the review found) -> hand_over -> reply

A stage may skip ahead. At "reply" the result is final, and the caller posts it.
"""

import asyncio
import functools
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from nitless.agent import prompting, self_review
from nitless.agent.authors import CommitAuthors
from nitless.agent.delivery import KEPT, ONLY_A_QUESTION, NotPushed, WorkDelivery
from nitless.agent.forge_tokens import ForgeTokens
from nitless.agent.host_checkout import HostCheckout
from nitless.agent.loop import SILENCE, Agent, AgentLoop, AgentStuck, unanswered_calls
from nitless.agent.opencode import REQUEST_FILE, OpencodeAgent
from nitless.agent.sandbox_session import SandboxSession
from nitless.agent.scratch import scratch_folder
from nitless.agent.state import SessionStorage, TurnOutcome, TurnResult, TurnStage, TurnState
from nitless.agent.tools import PROPOSE, AgentTools
from nitless.agent.withheld_hunks import without_withheld_hunks
from nitless.broker.forge_apis import APIS
from nitless.broker.model_route import ModelRoute
from nitless.config.sessions import SessionSettings
from nitless.config.settings import Settings
from nitless.core.errors import ModelError
from nitless.core.ignore import withheld
from nitless.core.pulls import PushTarget
from nitless.core.secrets import redact_output, remembering
from nitless.core.sessions import BranchPushed, Prompt, SessionNotice, SessionPullOpened, TokenScope, TurnStarted
from nitless.core.text import clip
from nitless.forges.protocols import Forge
from nitless.git.masked_files import remember_all_secrets
from nitless.git.rewrite_commits import Diverged
from nitless.git.signing import SigningKey
from nitless.llm.budget import Budget
from nitless.llm.endpoint import Endpoint, require_endpoint
from nitless.llm.messages import Message
from nitless.policy.session_access import asks_only_for_an_answer, may_steer
from nitless.publish.markdown import blocks
from nitless.publish.sanitise import line
from nitless.review.runtime import Runtime
from nitless.sandbox.base import SandboxError


class TurnDeps(Struct, frozen=True, kw_only=True):
    """What a turn needs from the service."""

    forge: Forge
    runtime: Runtime
    settings: SessionSettings
    budget: Budget  # All that the session has left.
    is_trigger_user: Callable[[str], Awaitable[bool]]
    signing_key: Callable[[], Awaitable[SigningKey | None]]
    forge_as: Callable[[str], Awaitable[Forge | None]]
    raise_if_stopped: Callable[[], Awaitable[None]]  # Called before each step that other people would see.


async def start_turn(storage: SessionStorage, number: int) -> TurnResult | None:
    """Load the session, and start or resume this turn. Return its result if it had already ended."""
    await storage.take()
    is_resumed = storage.state.progress.turn == number
    if not is_resumed:
        storage.state.progress = TurnState(turn=number, started_at=time.time())
    if storage.state.progress.stage == "reply":
        return storage.state.progress
    await storage.save(TurnStarted(number, storage.session.model or "", is_resumed))
    return None


async def abort_turn(storage: SessionStorage, outcome: TurnOutcome, why: str) -> TurnResult:
    progress = storage.state.progress
    progress.outcome = outcome
    progress.notes.append(why)
    storage.state.news.append(f"Your last turn was cut short. Go on with it only if asked to. {why}")
    if progress.has_changed or progress.stage == "hand_over":
        progress.notes.append("The work so far is kept: mention me to go on, or say `!pr` to propose it.")
    return await _end_turn(storage)


async def _end_turn(storage: SessionStorage) -> TurnResult:
    progress = storage.state.progress
    progress.stage, progress.notes = "reply", list(dict.fromkeys(progress.notes))
    await storage.save()
    return progress


class Turn:
    """The stages of a started turn. Inside `async with`, call `work` and then `hand_over`."""

    _folder: Path
    _checkout: HostCheckout
    _sandbox_session: SandboxSession
    _delivery: WorkDelivery
    _is_trusted: bool

    def __init__(self, deps: TurnDeps, storage: SessionStorage, prompt: Prompt) -> None:
        self._deps, self._forge, self._storage, self._prompt = deps, deps.forge, storage, prompt
        self._state, self._progress = storage.state, storage.state.progress
        self._stack, self._authors = AsyncExitStack(), CommitAuthors(deps.forge, storage)
        self._is_guest = not (prompt.is_unattended or may_steer(storage.session, prompt.speaker.login, prompt.topic))

    async def __aenter__(self) -> Self:
        self._stack.enter_context(remembering())
        self._folder = self._stack.enter_context(
            scratch_folder(self._deps.runtime.data_folder, self._storage.session.id)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def work(self) -> None:
        """Run the stages that may be cancelled at any point. The sandbox and its token end with them."""
        stages = {"new": self._begin, "work": self._work, "review": self._review, "mend": self._fix}
        async with AsyncExitStack() as stack:
            await self._prepare(stack)
            while stage := stages.get(self._progress.stage):
                await self._advance(await stage())

    async def skip_review(self, why: str) -> bool:
        """After `work` was interrupted: move on to delivery if only the self-review was left, else return False."""
        if self._progress.stage not in ("review", "mend"):
            return False
        self._state.review = blocks(self._state.review, f"The self-review broke off: {line(why)}.")
        await self._advance("hand_over")
        return True

    async def hand_over(self) -> TurnResult:
        """Deliver the work, if that is due, and end the turn."""
        await self._deps.raise_if_stopped()
        if why := self._sandbox_session.save_error:
            self._progress.notes.append(f"The last changes could not be saved. {why} What came before them is kept.")
        elif self._should_deliver():
            await self._deliver()
        elif asks_only_for_an_answer(self._prompt) and await self._has_new_work():
            await self._record(await self._delivery.offer_in_comment() or ONLY_A_QUESTION)
        return await _end_turn(self._storage)

    async def _prepare(self, stack: AsyncExitStack) -> None:
        deps, storage = self._deps, self._storage
        tokens = ForgeTokens(self._forge, storage.session.repo, deps.settings, self._on_token_event)
        if self._progress.stage != "hand_over":
            await stack.enter_async_context(tokens.held())
        self._checkout = HostCheckout(self._forge, deps.runtime, storage, self._folder)
        await self._checkout.prepare(is_new_turn=self._progress.stage == "new")
        await asyncio.to_thread(remember_all_secrets, self._checkout.repo, self._checkout.files)
        self._delivery = WorkDelivery(self._forge, self._checkout, storage, self._prompt)
        base = self._checkout.base  # Code that is not from a fork was pushed by someone with write access.
        self._is_trusted = base.fork_owner is None or await deps.is_trigger_user(base.fork_owner)
        if not self._is_guest:
            self._authors.note(self._prompt)
        author = await self._authors.current()
        self._sandbox_session = SandboxSession(
            self._checkout, storage, deps.runtime, tokens, author, is_trusted=self._is_trusted
        )
        stack.push_async_callback(self._sandbox_session.close)

    async def _begin(self) -> TurnStage:
        state, session, prompt = self._state, self._storage.session, self._prompt
        state.messages += [
            Message("tool", "[Not run]", call_id=call.id) for _, call in unanswered_calls(state.messages)
        ]
        may_skip_push = prompt.thread or self._checkout.base.is_in_fork  # The work may become a suggestion or a patch.
        if not self._checkout.work:
            state.for_author, head = prompt.for_author, self._checkout.base.tip
            if prompt.for_author and state.start != head:  # The checkout was on the session's own pull request.
                await self._checkout.restart_from(head)
                state.news.append(f"For this request the checkout is at {head[:10]}, the head of the author's branch.")
        elif prompt.kind == "pr" and not prompt.confirmed:
            state.for_author = False
        if prompt.kind in ("work", "pr") and not (may_skip_push or state.for_author):
            await self._forge.require_somewhere_to_push(session.repo)
        if prompt.kind == "pr":
            return "review"
        background = ""
        if not state.messages:
            issue = await self._forge.issue(session.topic) if session.topic else None
            if issue and prompt.topic and prompt.description is not None:  # Someone else may have edited it since.
                issue = replace(issue, title=prompt.topic.title or issue.title, body=prompt.description)
            comments = await self._forge.topic_comments(session.topic) if session.topic else []
            earlier = list(itertools.takewhile(lambda comment: comment.url != prompt.url, comments))
            background = await asyncio.to_thread(prompting.background_prompt, session, issue, earlier, self._checkout)
        shown = without_withheld_hunks(prompt, withheld(self._checkout.settings.ignore))
        shown = replace(shown, data=redact_output(shown.data))  # A comment's hunk may start inside a secret.
        self._add_prompt(blocks(background, prompting.user_prompt(shown, is_guest=self._is_guest)))
        return "work"

    async def _work(self) -> TurnStage:
        await self._run_agent()
        return "review"

    async def _run_agent(self) -> None:
        deps, storage, progress = self._deps, self._storage, self._progress
        agent, how_to_ask = self._agent()
        guide = APIS[(await self._forge.api_access(storage.session.repo)).dialect].guide
        system = await asyncio.to_thread(
            prompting.system_prompt, storage.session, self._checkout, self._state.branch, how_to_ask, api_guide=guide
        )
        seconds = deps.settings.turn_timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                message = (await agent.run(system)).strip()
        except TimeoutError:
            raise AgentStuck(f"The turn was ended after {seconds:g} s, which is `turn_timeout_seconds`.") from None
        finally:
            self._state.proposal = progress.proposal or self._state.proposal
            if self._takes_work_elsewhere():
                self._state.for_author = False
            if (progress.has_changed or progress.proposal) and not self._prompt.is_unattended:
                await storage.claim_for(self._prompt.speaker.login)
        progress.message = "" if message.strip("`.") == SILENCE else message
        if progress.has_changed:
            self._state.last_message = progress.message

    def _takes_work_elsewhere(self) -> bool:
        """Whether this turn's work must not go to the author's branch.

        That is so if someone else asked for the change, or if the agent asked for a pull request.
        """
        prompt, progress = self._prompt, self._progress
        is_author = prompt.speaker.login.lower() == self._storage.session.pull_author.lower()
        is_other = prompt.is_unattended or not is_author
        return not prompt.for_author and (progress.proposal is not None or (progress.has_changed and is_other))

    def _agent(self) -> tuple[Agent, str]:
        """The agent, and how it asks for a pull request. A guest gets the built-in one, which can be read-only."""
        deps, storage, checkout, runtime = self._deps, self._storage, self._checkout, self._deps.runtime

        def model_args(model: str | None) -> tuple[Endpoint, Settings, Budget, httpx2.AsyncClient]:
            settings = replace(
                checkout.settings, model=model or checkout.settings.model, reasoning_effort=storage.session.effort
            )
            return require_endpoint(settings, runtime.env), settings, deps.budget, runtime.http

        if deps.settings.agent == "opencode" and not self._is_guest:
            route = self._sandbox_session.model_route or ModelRoute(*model_args(storage.session.model), "turn")
            how = f"ask for a pull request: write its title, and below that its description, to {REQUEST_FILE}"
            return OpencodeAgent(route, self._sandbox_session, storage, runtime.env, deps.settings.max_turn_steps), how
        client = functools.cache(lambda model: runtime.new_model(*model_args(model)))
        has_pull = storage.session.pull is not None
        tools = AgentTools(checkout, self._sandbox_session, deps.settings, is_guest=self._is_guest, has_pull=has_pull)
        steps = deps.settings.max_turn_steps
        loop = AgentLoop(lambda: client(storage.session.model), tools, checkout, self._sandbox_session, storage, steps)
        return loop, f"call {PROPOSE.name}"

    async def _review(self) -> TurnStage:
        if not await self._needs_review():
            return "hand_over"
        storage, state = self._storage, self._state
        await storage.log(SessionNotice("Reviewing the work before it is proposed."))
        deps, name = self._deps, storage.session.repo.name
        review = await self_review.review_work(
            self._checkout, deps.runtime, deps.budget, self._delivery.proposal(), name, is_trusted=self._is_trusted
        )
        checks = await self._run_checks()
        state.reviewed_tree, state.review, state.checks = await self._tree(), review.summary, checks.summary
        problems = blocks(*review.problems, *checks.problems)
        await storage.log(SessionNotice(clip(problems or blocks(review.summary, checks.summary), 8000), bool(problems)))
        if not problems:
            return "hand_over"
        found = prompting.fenced("What was found", blocks(problems, checks.summary))
        self._add_prompt(blocks(prompting.prompt_text("fix_review"), found))
        self._progress.steps = 0
        return "mend"

    async def _needs_review(self) -> bool:
        """Only before the first push, and only once for the same files."""
        is_first_push = self._state.for_author or not self._state.pushed
        is_due = self._deps.settings.self_review and self._should_deliver() and is_first_push
        if not is_due or self._sandbox_session.save_error or self._checkout.base.is_in_fork:
            return False
        if not await asyncio.to_thread(self._checkout.has_unpushed_changes):
            return False
        if not self._state.for_author and await self._delivery.offer_in_comment():
            return False
        return await self._tree() != self._state.reviewed_tree

    async def _fix(self) -> TurnStage:
        state = self._state
        try:
            await self._run_agent()
            summary = "The agent then had one round to fix what the review and the checks found, and changed"
        except (ModelError, AgentStuck, SandboxError) as error:
            await self._storage.log(SessionNotice(f"The round of fixes broke off: {error}", is_problem=True))
            summary = "The agent's round of fixes broke off, after it had changed"
        tree = await self._tree()
        if is_different := tree != state.reviewed_tree:
            state.checks = (await self._run_checks()).summary
        state.review = blocks(state.review, f"{summary} {'the code' if is_different else 'nothing'}.")
        state.reviewed_tree = tree
        return "hand_over"

    async def _run_checks(self) -> self_review.SelfReviewResult:
        return await self_review.check_work(self._checkout, self._deps.runtime, is_trusted=self._is_trusted)

    def _should_deliver(self) -> bool:
        progress, kind = self._progress, self._prompt.kind
        for_author = self._prompt.for_author or self._state.for_author
        is_expected = kind == "fix" or for_author or self._storage.session.pull is not None
        is_ready = kind == "pr" or progress.proposal is not None or (is_expected and progress.has_changed)
        return is_ready and not asks_only_for_an_answer(self._prompt)

    async def _has_new_work(self) -> bool:
        return self._progress.has_changed and await asyncio.to_thread(self._checkout.has_unpushed_changes)

    async def _deliver(self) -> None:
        state, progress, pull = self._state, self._progress, self._storage.session.pull
        has_changes = await asyncio.to_thread(self._checkout.has_unpushed_changes)
        to_author = has_changes and await self._goes_to_authors_branch()
        if not has_changes and (pull or not state.pushed):
            if self._prompt.kind == "pr" and not (progress.opened or progress.push_note):
                note = f"Pull request #{pull.number} has all the work already." if pull else "No file has changed yet."
                progress.notes.append(note)
        elif not to_author and (offer := await self._delivery.offer_in_comment()):
            await self._record(offer)
        elif has_changes and (blocked := await self._delivery.why_push_is_blocked()):
            await self._record(blocked)
        else:
            target = await self._forge.push_target(self._storage.session.repo)
            try:
                if has_changes:
                    await self._push(target, to_author=to_author)
            except Diverged as error:
                progress.notes.append(f"{error}, so nothing was pushed. {KEPT} Ask me to bring the two together.")
                return
            if not (to_author or self._storage.session.pull):
                await self._open_pull(target)

    async def _goes_to_authors_branch(self) -> bool:
        if not self._state.for_author:
            why = "the checkout holds other work as well" if self._prompt.for_author else None
        elif not (why := await self._delivery.why_not_to_authors_branch()):
            return True
        self._progress.notes += [f"Nothing was committed to your branch: {why}."] if why else []
        return False

    async def _record(self, not_pushed: NotPushed) -> None:
        self._progress.notes += filter(None, [not_pushed.note])
        self._progress.attachment = not_pushed.attachment or self._progress.attachment
        if not_pushed.protected_digest:
            await self._storage.save(held=not_pushed.protected_digest)
        elif not_pushed.attachment:
            self._state.proposal = None
            await self._checkout.restart_from(self._checkout.base.tip)
            self._state.news.append("Your change was posted for the author to apply, and taken out of the checkout.")

    async def _push(self, target: PushTarget, *, to_author: bool) -> None:
        state, checkout = self._state, self._checkout
        branch = checkout.base.branch if to_author else state.branch
        authorship = await self._authors.authorship(self._deps.settings, await self._deps.signing_key())
        await self._deps.raise_if_stopped()
        message = "Address the review" if to_author else self._delivery.commit_message()
        tip, merged = await asyncio.to_thread(self._delivery.push, target.remote, branch, authorship, message)
        await (checkout.restart_from(tip) if to_author else checkout.restart_from_push(tip))
        state.news.append(f"Your work was pushed as {tip[:10]}, with new commit ids. The checkout is there now.")
        how = ", merged with what someone pushed meanwhile" if merged else ""
        if to_author:
            state.proposal, state.review, state.checks = None, "", ""
            self._progress.push_note = f"Pushed `{tip[:10]}` to your branch{how}. Pull before you go on."
        elif self._storage.session.pull:
            self._progress.push_note = f"Pushed `{tip[:10]}`{how}."
        pushed = BranchPushed(branch, tip, authorship.key is not None, self._prompt.speaker.login)
        await self._storage.save(pushed, held="")

    async def _open_pull(self, target: PushTarget) -> None:
        await self._deps.raise_if_stopped()
        pull = self._progress.opened = await self._delivery.open(target, self._prompter_forge)
        self._state.proposal, self._state.review, self._state.checks = None, "", ""
        await self._storage.save(SessionPullOpened(pull), pull=pull)

    async def _prompter_forge(self) -> Forge | None:
        return None if self._prompt.is_unattended else await self._deps.forge_as(self._prompt.speaker.login)

    async def _tree(self) -> str:
        return await asyncio.to_thread(self._checkout.tree, self._checkout.files)

    def _add_prompt(self, text: str) -> None:
        news, self._state.news = dict.fromkeys(self._state.news), []
        self._state.messages.append(Message("user", blocks(*(f"[nitless: {each}]" for each in news), text)))

    async def _advance(self, stage: TurnStage) -> None:
        self._progress.stage = stage
        await self._storage.save()

    async def _on_token_event(self, event: TokenScope | SessionNotice | None) -> None:
        await (self._storage.log(event) if isinstance(event, SessionNotice) else self._storage.save_token_scope(event))

"""Deliver a session's work: as a pull request, as a push to one, or as a suggestion or a patch."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import Struct

from nitless.agent.host_checkout import HostCheckout
from nitless.agent.protected_files import protected_changes
from nitless.agent.state import PullProposal, SessionStorage
from nitless.agent.suggestion import suggestion
from nitless.core.errors import Forbidden, ForgeError, GitError, NotFound
from nitless.core.events import Topic
from nitless.core.pulls import Pull, PushTarget, Remote
from nitless.core.secrets import redact_patch
from nitless.core.sessions import Prompt
from nitless.core.text import clip, printable, squeeze
from nitless.forges.protocols import Forge
from nitless.git import push
from nitless.git.bundle import BadBundle
from nitless.git.rewrite_commits import Authorship, CommitRewriter, Diverged
from nitless.policy.session_access import asks_for_a_pull, asks_only_for_an_answer
from nitless.publish.closing_keywords import escape_closing_keywords
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.sanitise import code_block, code_span, exact_block, prose

PUSH_TRIES = 3
KEPT = "The work is kept."
_SMALL_FIX_LINES = 6
_CHANGED_LINE = re.compile(r"^(?!\+\+\+ |--- )[+-]", re.MULTILINE)


def topic_for(pull: Pull) -> Topic:
    return Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)


class NotPushed(Struct, frozen=True):
    """What the turn's comment shows in place of a push."""

    note: str = ""
    attachment: str = ""
    protected_digest: str = ""  # Identifies the protected files that wait for `!pr confirm`.


ONLY_A_QUESTION = NotPushed(f"Nothing was pushed, since this was a question. {KEPT} To propose it, say `!pr`.")


class WorkDelivery:
    """The steps that put a session's work on the forge. Each is safe to repeat, and none changes the work."""

    def __init__(self, forge: Forge, checkout: HostCheckout, storage: SessionStorage, prompt: Prompt) -> None:
        self._forge, self._checkout, self._storage, self._prompt = forge, checkout, storage, prompt
        self._state, self._max_chars = storage.state, forge.capabilities.max_body // 3

    async def _suggestion(self) -> str | None:
        pull, thread, capabilities = self._checkout.base.pull, self._prompt.thread, self._forge.capabilities
        if not (pull and thread and capabilities.suggestions) or self._state.pushed:
            return None
        # Look up the thread's current position, since a push may have moved it. On GitLab a thread's id is not a
        # comment's id.
        places = (place for _, place in await self._forge.inline_comments(pull.ref))
        place = next((each for each in places if each.first_comment_id == thread.first_comment_id), None)
        return await asyncio.to_thread(suggestion, self._checkout, place, capabilities) if place else None

    async def offer_in_comment(self) -> NotPushed | None:
        """A suggestion or a patch. A fork's code is never pushed, since CI would run it with the secrets here."""
        checkout = self._checkout
        if not (checkout.base.is_in_fork or self._is_for_their_pull()):
            return None
        if suggested := await self._suggestion():
            return NotPushed(attachment=suggested)
        since = await asyncio.to_thread(checkout.fork_point)
        patch = await asyncio.to_thread(checkout.patch, since, checkout.files)
        shown = redact_patch(printable(await asyncio.to_thread(checkout.without_hidden, patch, since)))
        is_exact = shown == patch and "\nBinary files " not in patch and "\ufffd" not in patch
        block = exact_block(patch.removesuffix("\n"), "diff") if is_exact and len(patch) <= self._max_chars else None
        if not checkout.base.is_in_fork:  # A small fix is not worth a second pull request.
            fits = len(_CHANGED_LINE.findall(patch)) <= _SMALL_FIX_LINES or asks_only_for_an_answer(self._prompt)
            return NotPushed("The change is below, for `git apply`.", block) if block and fits else None
        where = "below, for `git apply`" if block else "in the session's timeline"
        return NotPushed(f"This pull request comes from a fork, so the change is {where}.", block or "")

    def _is_for_their_pull(self) -> bool:
        """Whether the work is for someone's pull request, rather than for one that the session has or was asked for."""
        wants_pull = self._state.pushed or self._prompt.is_unattended or asks_for_a_pull(self._prompt)
        return self._state.for_author or (self._checkout.base.pull is not None and not wants_pull)

    async def why_not_to_authors_branch(self) -> str | None:
        """Why the work cannot be pushed to the author's branch. It asks the forge again, and refuses if in doubt."""
        forge, known = self._forge, self._checkout.base.pull
        if not (known and (pull := await forge.pull(known.ref)).is_open):
            return "the pull request is closed"
        repo, branch = pull.ref.repo, pull.head_branch
        if pull.from_fork or branch != self._checkout.base.branch:
            return "it is not the branch that the work began on"
        if pull.default_branch in (branch, ""):
            return "it is the default branch"
        try:
            if await forge.is_protected(repo, branch):
                return "it is protected"
            if not await forge.can_write(repo, pull.author.login):
                return "you may not push to it yourself"
            if (await forge.push_target(repo)).repo != self._storage.session.repo:
                return "nitless may not push to this repository"
        except (Forbidden, NotFound) as error:
            return f"the forge did not confirm that this is allowed. {str(error).rstrip('.')}"
        return None

    async def why_push_is_blocked(self) -> NotPushed | None:
        checkout, state, session = self._checkout, self._state, self._storage.session
        if state.why_unpushable:
            return NotPushed(f"Nothing was pushed, because of the agent's clone. {state.why_unpushable} {KEPT}")
        try:
            if checkout.work:  # `CommitRewriter.join` puts the work on top of an existing branch.
                has_branch = bool(state.pushed or state.for_author)
                await asyncio.to_thread(checkout.check_merge, checkout.work, must_follow_start=has_branch)
        except BadBundle as error:
            state.news.append(f"Your work was not pushed. {error}")
            return NotPushed(f"Nothing was pushed. {error} {KEPT} Ask me to repair it.")
        trusted = [state.start, checkout.base.tip]
        protected = await asyncio.to_thread(protected_changes, checkout.repo, checkout.files, trusted)
        if protected is None or self._prompt.confirmed == protected.digest:
            return None
        owner = f"the owner, {session.owner}," if session.owner else "a trigger user"
        patch = await asyncio.to_thread(checkout.patch, state.start, checkout.files, *protected.paths)
        patch = await asyncio.to_thread(checkout.without_hidden, patch, state.start)
        note = (
            f"Nothing was pushed: the work changes {', '.join(map(code_span, protected.paths[:10]))}, and such files "
            f"run with secrets or steer nitless. To allow it, {owner} says `!pr confirm`."
        )
        return NotPushed(note, code_block(clip(redact_patch(patch), self._max_chars), "diff"), protected.digest)

    def proposal(self) -> PullProposal:
        """If the agent wrote none, use the session's title and the agent's last message about the work."""
        title = self._storage.session.title
        title = f"Changes for: {title}" if self._checkout.base.pull else title
        return self._state.proposal or PullProposal(title, self._state.last_message)

    def commit_message(self) -> str:
        """The message for the commit of files that the agent left uncommitted."""
        if not self._storage.session.pull:
            return clip(self.proposal().title, 100)
        return "Address the feedback" if self._prompt.kind == "feedback" else "Follow up on the conversation"

    async def open(self, target: PushTarget, prompter_forge: Callable[[], Awaitable[Forge | None]]) -> Topic:
        session, style = self._storage.session, MarkdownStyle(self._forge.capabilities)
        proposal, about = self.proposal(), ""
        if session.topic:
            about = f"For {session.topic.url}" if session.topic.is_pull else f"Closes #{session.topic.number}"
        description = prose(clip(proposal.body, self._max_chars // 3), formatted=True)
        review = blocks(self._state.review, self._state.checks)
        # Escape closing keywords even in code: a squash merge can make a commit message of the whole body.
        body = self._escape_closing_keywords(blocks(description, about, review, style.byline(session.model or "")))
        title = self._escape_closing_keywords(clip(squeeze(printable(proposal.title)), 200).replace("@", "@\u200b"))

        async def open_with(forge: Forge) -> Pull:
            branch, base = self._state.branch, self._checkout.base.branch
            return await forge.open_pull(session.repo, target.repo, branch=branch, base=base, title=title, body=body)

        with suppress(ForgeError):  # The prompter's sign-in may have expired.
            # Not from a fork: opened there in the prompter's name, it would not be recognised as a session's.
            if target.repo == session.repo and (theirs := await prompter_forge()):
                return topic_for(await open_with(theirs))
        return topic_for(await open_with(self._forge))

    def _escape_closing_keywords(self, text: str) -> str:
        topic = self._storage.session.topic
        return escape_closing_keywords(text, but=topic.number if topic and not topic.is_pull else None)

    def push(self, remote: Remote, branch: str, authorship: Authorship, message: str) -> tuple[str, bool]:
        """Return the branch's new tip, and whether someone else's commits were merged in. May raise `Diverged`."""
        checkout, state, work = self._checkout, self._state, self._checkout.work
        rewriter = CommitRewriter(checkout.repo, authorship, self._escape_closing_keywords)
        assert work
        for tries_left in reversed(range(PUSH_TRIES)):
            theirs = checkout.fetch_tip(remote, branch)
            if theirs is None and branch != state.branch:
                raise Diverged("Someone has deleted the branch meanwhile")
            ours = rewriter.rewrite(work, [checkout.base.tip, theirs or checkout.base.tip], message)
            tip = rewriter.join(ours, work, state.start, theirs) if theirs else ours
            try:
                if tip != theirs:
                    push.push(checkout.repo, remote, tip, branch)
                break
            except push.NeedsHistory:
                if not tries_left:
                    raise
                checkout.cache.deepen(checkout.remote, work.bases)
            except GitError:
                if not tries_left or push.branch_tip(checkout.repo, remote, branch) == theirs:
                    raise
        return tip, theirs not in (None, state.start, tip) and tip != ours

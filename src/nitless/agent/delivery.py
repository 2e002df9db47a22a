"""Hand a session's work to people: as a pull request, as a push to one, or as a suggestion."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from nitless.agent.host_checkout import HostCheckout
from nitless.agent.protected_files import protected_changes
from nitless.agent.state import PullProposal, SessionStorage
from nitless.agent.suggestion import suggestion
from nitless.core.errors import ForgeError, GitError
from nitless.core.events import Topic
from nitless.core.pulls import Pull, PushTarget, Remote
from nitless.core.secrets import redact_patch
from nitless.core.sessions import BranchPushed, Prompt, SessionPullOpened
from nitless.core.text import clip, printable, squeeze
from nitless.forges.protocols import Forge
from nitless.git import push
from nitless.git.rewrite_commits import Authorship, CommitRewriter, Diverged
from nitless.publish.closing_keywords import escape_closing_keywords
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.sanitise import code_block, code_span, exact_block, prose

PUSH_TRIES = 3
KEPT = "The work is kept."


def topic_for(pull: Pull) -> Topic:
    return Topic(repo=pull.ref.repo, number=pull.ref.number, is_pull=True, title=pull.title, url=pull.url)


class WorkDelivery:
    """Every step is safe to repeat after a crash. What people should know goes into the turn's notes."""

    def __init__(self, forge: Forge, mirror: HostCheckout, journal: SessionStorage, prompt: Prompt) -> None:
        self._forge, self._mirror, self._journal, self._prompt = forge, mirror, journal, prompt
        self._memory, self._progress = journal.memory, journal.memory.progress
        self._room = forge.abilities.max_body // 3

    async def suggestion(self) -> str | None:
        pull, thread, abilities = self._mirror.base.pull, self._prompt.thread, self._forge.abilities
        if not (pull and thread and abilities.suggestions) or self._memory.pushed:
            return None
        places = {comment.id: place for comment, place in await self._forge.inline_comments(pull.ref)}
        place = places.get(thread.first_comment_id)  # As it is now: a push may have moved it.
        return await asyncio.to_thread(suggestion, self._mirror, place, abilities) if place else None

    async def offer_in_comment(self) -> bool:
        """A fork's code is never pushed here, where CI would run it with this repository's secrets."""
        mirror, base, offer = self._mirror, self._mirror.base, await self.suggestion()
        if not offer and base.is_in_fork:
            patch = await asyncio.to_thread(lambda: mirror.patch(mirror.fork_point(), mirror.files))
            is_exact = (
                redact_patch(printable(patch)) == patch and "\nBinary files " not in patch and "\ufffd" not in patch
            )
            offer = exact_block(patch.removesuffix("\n"), "diff") if is_exact and len(patch) <= self._room else None
            where = "below, for `git apply`" if offer else "in the session's timeline"
            self._progress.notes.append(f"This pull request comes from a fork, so the change is {where}.")
        if offer:
            self._progress.attachment, self._memory.proposal = offer, None
            await mirror.restart_from(base.tip)
            self._memory.news.append("Your change was posted for the author to apply, and taken out of the checkout.")
        return bool(offer) or base.is_in_fork

    async def is_held(self) -> bool:
        mirror, memory = self._mirror, self._memory
        if memory.borrows:
            self._progress.notes.append(f"Nothing was pushed, because of the agent's clone. {memory.borrows} {KEPT}")
            return True
        trusted = [memory.start, mirror.base.tip]
        guarded = await asyncio.to_thread(protected_changes, mirror.repo, mirror.files, trusted)
        if guarded is None or self._prompt.confirmed == guarded.digest:
            return False
        owner = f"the owner, {self._journal.session.owner}," if self._journal.session.owner else "a trigger user"
        patch = await asyncio.to_thread(mirror.patch, memory.start, mirror.files, *guarded.paths)
        self._progress.notes.append(
            f"Nothing was pushed: the work changes {', '.join(map(code_span, guarded.paths[:10]))}, and such files run "
            f"with secrets or steer nitless. To allow it, {owner} says `!pr confirm`."
        )
        self._progress.attachment = code_block(clip(redact_patch(patch), self._room), "diff")
        await self._journal.save(held=guarded.digest)
        return True

    async def push(self, target: PushTarget, authorship: Authorship, message: str) -> bool:
        memory, journal = self._memory, self._journal
        try:
            tip, was_joined = await asyncio.to_thread(self._push, target.remote, authorship, message)
        except Diverged as error:
            self._progress.notes.append(f"{error}, so nothing was pushed. {KEPT} Ask me to bring the two together.")
            return False
        memory.pushed = tip
        await self._mirror.restart_from(tip)
        memory.news.append(f"Your work was pushed as {tip[:10]}, with new commit ids. The checkout is there now.")
        if journal.session.pull:
            merged = ", merged with what someone pushed meanwhile" if was_joined else ""
            self._progress.pushed = f"Pushed `{tip[:10]}`{merged}."
        await journal.save(
            BranchPushed(memory.branch, tip, authorship.key is not None, self._prompt.speaker.login), held=""
        )
        return True

    async def open(
        self, target: PushTarget, proposal: PullProposal, as_asker: Callable[[], Awaitable[Forge | None]]
    ) -> None:
        session, style = self._journal.session, MarkdownStyle(self._forge.abilities)
        about = ""
        if session.topic:
            about = f"For {session.topic.url}" if session.topic.is_pull else f"Closes #{session.topic.number}"
        described = prose(clip(proposal.body, self._room // 3), formatted=True)
        review = blocks(self._memory.review, self._memory.checks)
        # Code counts too: a squash merge can make a commit message of the whole body.
        body = self._closing_no_other(blocks(described, about, review, style.byline(session.model or "")))
        title = self._closing_no_other(clip(squeeze(printable(proposal.title)), 200).replace("@", "@\u200b"))

        async def open_with(forge: Forge) -> Pull:
            branch, base = self._memory.branch, self._mirror.base.branch
            return await forge.open_pull(session.repo, target.repo, branch=branch, base=base, title=title, body=body)

        pull = None
        with suppress(ForgeError):  # Their sign-in may have lapsed.
            # In their name and from a fork, it would not be recognised as a session's.
            if target.repo == session.repo and (theirs := await as_asker()):
                pull = await open_with(theirs)
        pull = pull or await open_with(self._forge)
        topic = topic_for(pull)
        self._memory.proposal, self._progress.opened = None, topic
        self._memory.review = self._memory.checks = ""
        await self._journal.save(SessionPullOpened(topic), pull=topic)

    def _closing_no_other(self, text: str) -> str:
        topic = self._journal.session.topic
        return escape_closing_keywords(text, but=topic.number if topic and not topic.is_pull else None)

    def _push(self, remote: Remote, authorship: Authorship, message: str) -> tuple[str, bool]:
        """Gives the branch's new tip, and whether someone else's commits had to be merged in."""
        mirror, memory, work = self._mirror, self._memory, self._mirror.work
        sealer = CommitRewriter(mirror.repo, authorship, self._closing_no_other)
        assert work
        for tries_left in reversed(range(PUSH_TRIES)):
            theirs = mirror.fetch_tip(remote, memory.branch)
            ours = sealer.seal(work, [mirror.base.tip, theirs or mirror.base.tip], message)
            tip = sealer.join(ours, work, memory.start, theirs) if theirs else ours
            try:
                if tip != theirs:
                    push.push(mirror.repo, remote, tip, memory.branch)
                break
            except push.NeedsHistory:
                if not tries_left:
                    raise
                mirror.cache.deepen(mirror.remote, work.bases)
            except GitError:
                if not tries_left or push.branch_tip(mirror.repo, remote, memory.branch) == theirs:
                    raise
        return tip, theirs not in (None, memory.start, tip) and tip != ours

"""Answer a reply under a finding, and close a finding that is withdrawn. Each step can be repeated."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, GitError, ModelError, NotFound, UsageError
from nitless.core.finding import CodeLocation
from nitless.core.history import ReviewHistory
from nitless.core.pulls import Comment
from nitless.core.report import Attempt, Usage
from nitless.core.text import clip, squeeze
from nitless.llm.budget import Budget, SpendingBlocked
from nitless.llm.endpoint import choose_endpoint
from nitless.policy.commands import Command, parse_comment
from nitless.publish import writes
from nitless.publish.authorship import UNKNOWN_EDITOR
from nitless.publish.comments import WITHDRAWN_BANNER, with_banner
from nitless.publish.history import REPLY_RUN, FindingEntry, PullRecord
from nitless.publish.intent import is_from_a_person
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.marker_formats import StoredAnswer, StoredFinding
from nitless.publish.markers import ParsedMarker, has_marker, visible_text
from nitless.publish.pull_budget import PullBudget
from nitless.publish.pull_review import PullReview
from nitless.publish.sanitise import code_span, prose
from nitless.publish.turn_taking import is_our_turn, needs_no_answer
from nitless.review.engine.reply import ReplyJudgement, judge_reply
from nitless.review.pipeline import limit_budget
from nitless.review.repo_settings import BrokenSettings
from nitless.review.report_masking import masked_text
from nitless.review.runtime import Runtime

_MAX_ANSWER_CHARS, _MAX_REASON_CHARS = 1200, 300
_UNCHECKED = "I could not check this, so the finding stays open. To close it, reply `/nitless:dismiss`."


class _Reply(Struct, frozen=True):
    """A reply in a finding's thread, with the other replies there."""

    entry: FindingEntry
    comment: Comment
    earlier: tuple[Comment, ...]
    later: tuple[Comment, ...]


class ReplyAnswerer:
    """Answers replies on one pull request. `meter` is the service's budget. Without it, costs go on the pull request.

    `alias` is another name, besides our login, that mentions us.
    """

    def __init__(
        self, review: PullReview, runtime: Runtime, meter: Budget | None = None, alias: str | None = None
    ) -> None:
        self._alias = alias
        self._review, self._runtime, self._meter = review, runtime, meter
        self._forge, self._pull = review.forge, review.pull

    async def answer(self, comment_id: str, spent: float = 0) -> bool:
        """False if the reply is not ours to answer. `spent` is the least that this pull request's reviews have cost."""
        record = await self._review.record()
        if not (self._pull.is_open and (reply := _find_reply(record.entries, comment_id))):
            return False
        if posted := self._posted_answer(reply):  # An earlier try may have stopped after posting it.
            answer = posted.content if posted.trusted else None
        elif await self._is_for_us(reply):
            answer = await self._pay_for_answer(reply, record.with_ledger(spent))
        else:
            return False
        if answer and self._meter:
            usage = Usage(usd=answer.usd, attempts=(Attempt("reply", "", "ok", charged=answer.charged),))
            await self._review.record_spend(usage, REPLY_RUN + comment_id)
        if answer and answer.why_withdrawn:
            login = await self._review.authorship.writer(reply.comment) or UNKNOWN_EDITOR
            await withdraw(self._review, reply.entry, login, answer.why_withdrawn)
            await self._review.refresh()
        return True

    def _posted_answer(self, reply: _Reply) -> ParsedMarker[StoredAnswer] | None:
        found = (self._review.markers.read("answer", StoredAnswer, each.body) for each in reply.later)
        return next((each for each in found if each and each.content and each.content.to == reply.comment.id), None)

    async def _is_for_us(self, reply: _Reply) -> bool:
        comment = reply.comment
        if not (is_from_a_person(comment) and await self._review.authorship.writer(comment)):
            return False
        request = parse_comment(comment.body, (await self._forge.me()).login)
        request = request or (parse_comment(comment.body, self._alias) if self._alias else None)
        if isinstance(request, Command) or needs_no_answer(request.prompt if request else comment.body):
            return False
        if request:
            return True
        # Count our later answers too, since several replies may have come before we answered the first.
        answers = [each for each in reply.later if has_marker(each.body)]
        earlier = [*answers, *reply.earlier]
        return reply.entry.posted.state == "open" and is_our_turn(comment, earlier)

    async def _pay_for_answer(self, reply: _Reply, record: PullRecord) -> StoredAnswer:
        if self._meter:
            return await self._write_answer(reply, self._meter, record.spent)
        budget = PullBudget(self._forge, self._pull, self._review.markers, record, self._review.record_spend)
        async with budget.settling():
            return await self._write_answer(reply, budget, record.spent)

    async def _write_answer(self, reply: _Reply, budget: Budget, spent: float) -> StoredAnswer:
        style = MarkdownStyle(self._forge.capabilities, self._url)
        is_open, why_withdrawn = reply.entry.posted.state == "open", ""
        try:
            judgement = await self._judge(reply, budget, spent)
        except (ModelError, GitError, BrokenSettings, UsageError, SpendingBlocked) as error:
            why = f"today's {error} is used up" if isinstance(error, SpendingBlocked) else str(error)
            why = masked_text(why, self._runtime.layers.operator, self._runtime.env)
            text = blocks(_UNCHECKED if is_open else "I could not check this.", prose(f"Reason: {clip(why, 500)}"))
        else:
            text = "" if judgement.decision == "silent" else _answer_text(judgement, style, is_open=is_open)
            if judgement.decision == "withdraw":
                why_withdrawn = judgement.answer
        usage = Usage.of(budget.attempts)
        answer = StoredAnswer(reply.comment.id, usage.usd or 0, usage.charged, _reason(why_withdrawn))
        if text:
            text = blocks(text, style.byline(", ".join(usage.models_used) or "no model"))
            await self._post(reply.comment, self._review.markers.write("answer", answer, text))
        return answer

    async def _judge(self, reply: _Reply, budget: Budget, spent: float) -> ReplyJudgement:
        review, runtime = replace(await self._review.fetch(ReviewHistory()), spent=spent), self._runtime
        settings = review.settings
        if not (endpoint := choose_endpoint(settings, runtime.env)):
            raise ModelError("no model is set")
        model = runtime.new_model(endpoint, settings, limit_budget(budget, review), runtime.http)
        me, thread = await self._forge.me(), []
        for each in (*reply.earlier, reply.comment):
            if each.author.login == me.login and has_marker(each.body):
                thread.append(("You", visible_text(each.body)))
            elif is_from_a_person(each) and (login := await self._review.authorship.writer(each)):
                thread.append((login, each.body))
        judgement = await judge_reply(review, model, reply.entry.posted.finding, thread)
        answer, fact = (masked_text(text or "", settings, runtime.env) for text in (judgement.answer, judgement.fact))
        return replace(judgement, answer=answer, fact=fact)

    async def _post(self, reply: Comment, body: str) -> None:
        forge, ref = self._forge, self._pull.ref

        async def inline() -> list[Comment]:
            return [comment for comment, _ in await forge.inline_comments(ref)]

        threads = {comment.id: place.first_comment_id for comment, place in await forge.inline_comments(ref)}
        if thread := threads.get(reply.id):  # Otherwise it was deleted meanwhile.
            await writes.write_once(body, lambda: forge.reply(ref, thread, body), inline)

    def _url(self, site: CodeLocation) -> str:
        return self._forge.file_url(self._pull.ref.repo, self._pull.head, site.file, site.line)


async def withdraw(review: PullReview, entry: FindingEntry, login: str, why: str) -> None:
    """Closes an open finding because of a reply by `login`. Call `review.refresh` afterwards."""
    forge, ref = review.forge, review.pull.ref
    if not (entry.comment and entry.posted.state == "open" and entry.posted.trusted):
        return
    stored = replace(StoredFinding.of(entry.posted.finding), disputed_by=login, why_withdrawn=_reason(why))
    text = with_banner(visible_text(entry.comment.body), WITHDRAWN_BANNER)
    if entry.thread and entry.is_thread_open and forge.capabilities.resolves_threads:
        # The marker goes first. Without it, the resolved thread would count as a dismissal by our own account.
        body = review.markers.write("finding", replace(stored, thread_resolved=True), text)
        await forge.edit_comment(ref, entry.comment, body)
        with suppress(Forbidden, NotFound):
            await forge.resolve_thread(ref, entry.thread)
            return
    await forge.edit_comment(ref, entry.comment, review.markers.write("finding", stored, text))


def _find_reply(entries: tuple[FindingEntry, ...], comment_id: str) -> _Reply | None:
    for entry in entries:
        replies = entry.thread.replies if entry.thread and entry.posted.trusted else ()
        for index, comment in enumerate(replies):
            if comment.id == comment_id:
                return _Reply(entry, comment, replies[:index], replies[index + 1 :])
    return None


def _answer_text(judgement: ReplyJudgement, style: MarkdownStyle, *, is_open: bool) -> str:
    withdraws = judgement.decision == "withdraw"
    lead = "**I withdraw this finding.**" if withdraws else "**The finding stands.**"
    fact = code_span(f"/nitless:remember {_reason(judgement.fact)}") if withdraws and judgement.fact else ""
    return blocks(
        lead if is_open else "",
        prose(clip(judgement.answer.strip(), _MAX_ANSWER_CHARS)),
        f"See {' and '.join(map(style.link, judgement.evidence))}." if judgement.evidence else "",
        f"To have later reviews know this, say {fact}" if fact else "",
    )


def _reason(text: str) -> str:
    return clip(squeeze(text), _MAX_REASON_CHARS)

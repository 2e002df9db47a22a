"""Read our earlier comments and reviews on a pull request, and people's replies to them."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from nitless.core.finding import OUTSIDE_AGENT, Severity, rank
from nitless.core.history import PostedFinding, ReviewHistory
from nitless.core.pulls import Comment, PostedReview, PullRef, Thread, User
from nitless.core.text import clip, squeeze
from nitless.forges.protocols import Forge
from nitless.publish.authorship import UNKNOWN_EDITOR, Authorship
from nitless.publish.costs import outdated_costs, with_costs
from nitless.publish.dismissals import dismissed_ids, is_rejection
from nitless.publish.intent import Discussion, is_from_a_person
from nitless.publish.marker_formats import StatusState, StoredFinding
from nitless.publish.markers import MarkerKind, Markers, has_marker, signature

T = TypeVar("T")

_MAX_REASON_CHARS = 300
REPLY_RUN = "reply "  # The start of the id of a run in which the service answered a reply.
LOST_FINDINGS = (
    "the comments of earlier findings were deleted, edited or signed with another key. "
    "To go on without those findings, say /nitless:resolve"
)


class FindingEntry(Struct, frozen=True):
    """A posted finding with its comment and thread. One stored in the status comment has neither.

    Outside a thread, any later comment by a person counts as an answer.
    """

    posted: PostedFinding
    comment: Comment | None = None
    thread: Thread | None = None
    stuck_resolved: bool = False
    is_answered: bool = False
    withdrawal: StoredFinding | None = None  # Its marker if it was withdrawn, even if the thread is open again.

    @property
    def fingerprint(self) -> str:
        return self.posted.finding.fingerprint

    @property
    def is_thread_open(self) -> bool:
        return self.thread is not None and self.thread.resolved_by is None

    @property
    def is_disposable(self) -> bool:
        """Whether its comment may be deleted: it is certainly ours, is open, and nobody has answered it."""
        return self.posted.trusted and self.posted.state == "open" and not self.is_answered


class PullRecord(Struct, frozen=True):
    """Everything that we have posted on a pull request, and the discussion around it.

    `surplus` holds comments to delete: duplicates that concurrent runs posted, and outdated cost comments.
    `signatures` identifies every marker that was seen.
    """

    entries: tuple[FindingEntry, ...] = ()
    state: StatusState = field(name="ledger", default=StatusState())
    status: Comment | None = None
    write_up: Comment | None = None
    reviews: tuple[PostedReview, ...] = ()
    surplus: tuple[Comment, ...] = ()
    signatures: tuple[str, ...] = ()
    discussion: Discussion = Discussion()
    is_unverified: bool = False  # There is a status comment, but its marker was signed with another key.
    reserved: float = 0  # By runs that are still going, or were killed.

    @property
    def spent(self) -> float:
        """What counts toward `max_pr_cost_usd`."""
        return self.state.charged + self.reserved

    def with_ledger(self, reviews_usd: float) -> "PullRecord":
        """Counts at least what the service's database says that reviews cost. Answers to replies come on top."""
        replies = sum(spend.charged for spend in self.state.recent if spend.run.startswith(REPLY_RUN))
        return replace(self, state=replace(self.state, charged=max(self.state.charged, reviews_usd + replies)))

    @property
    def lost(self) -> set[str]:
        """The fingerprints of findings that were posted, and of which nothing is left. They may still hold."""
        left = {
            entry.fingerprint for entry in self.entries if entry.posted.trusted or entry.posted.state == "dismissed"
        }
        return set(self.state.commented) - left - self.state.resolved.keys()

    def expecting(self, posted: Iterable[str]) -> "PullRecord":
        """Marks the last review as partial if a finding is now lost. `posted` names those known to have been posted."""
        missing = set(posted) - {entry.fingerprint for entry in self.entries}
        # An open finding whose marker does not verify counts as missing too. That matters only for our model's
        # findings: the others are found again by every review, and an outside agent's never counted toward the check.
        all_posted = (entry.posted for entry in self.entries)
        unverified = (each.finding for each in all_posted if not each.trusted and each.state == "open")
        missing |= {each.fingerprint for each in unverified if each.source == "model" and each.model != OUTSIDE_AGENT}
        state = replace(self.state, commented=tuple(sorted({*self.state.commented, *missing})))
        if not replace(self, state=state).lost:
            return self
        last = state.last
        if last and last.status == "complete":
            last = replace(last, status="partial", reason=LOST_FINDINGS)
        return replace(self, state=replace(state, reviewed=None, last=last))

    @property
    def history(self) -> ReviewHistory:
        return ReviewHistory(tuple(entry.posted for entry in self.entries), self.state.reviewed)

    def closed_by_author(self, author: str) -> dict[str, Severity]:
        """The severities of the findings that the author dismissed, by fingerprint.

        The status comment stores these too, since a finding's comment can be deleted or marked fixed.
        """
        closed = dict(self.state.closed_by_author)
        for name in self.state.resolved.keys() - {entry.fingerprint for entry in self.entries}:
            if self.state.resolved[name].lower() == author.lower():
                closed.setdefault(name, "critical")  # The finding is lost, so assume the worst severity.
        for entry in self.entries:
            posted = entry.posted
            if posted.state == "dismissed" and posted.dismissed_by.lower() in (author.lower(), UNKNOWN_EDITOR):
                if posted.finding.introduced:  # An older bug never counts against a change.
                    closed[entry.fingerprint] = posted.finding.severity
            elif posted.trusted and posted.state != "fixed":  # Open again, or dismissed by someone else.
                closed.pop(entry.fingerprint, None)
        return closed

    def has_author_closed(self, author: str, block_on: Severity, fail_on: Severity | None) -> bool:
        """Whether the author dismissed a finding that stood in the way of an approval. If so, we must not approve."""
        least = min(rank(block_on), rank(fail_on or block_on))
        return any(rank(each) >= least for each in self.closed_by_author(author).values())


def precedence(entry: FindingEntry) -> tuple[bool, bool, bool, int]:
    """Sort key for duplicates. The first is kept: a verified marker, then an inline comment, then the older."""
    if entry.comment is None:
        return False, True, True, 0
    return not entry.posted.trusted, False, not entry.comment.inline, int(entry.comment.id)


async def read_record(
    forge: Forge, ref: PullRef, markers: Markers, authorship: Authorship, bot: User | None = None
) -> PullRecord:
    """`bot` is the account that posted the reviews, if that is not the token's own."""
    all_comments, all_reviews = await asyncio.gather(forge.comments(ref), forge.reviews(ref))
    signatures = tuple(_signatures(all_comments, all_reviews))
    discussion = Discussion.of(all_comments, all_reviews)
    if not (signatures or any(has_marker(comment.body) for comment in all_comments)):
        return PullRecord(discussion=discussion)
    me = (bot or await forge.me()).login.lower()
    comments = [comment for comment in all_comments if comment.author.login.lower() == me]
    reviews = [review for review in all_reviews if review.author.login.lower() == me and has_marker(review.body)]
    threads = await forge.threads(ref, all_reviews, by=bot) if reviews else []
    status, states, extra_statuses = _read_single(markers, "status", StatusState, comments)
    write_up, _, extra_write_ups = _read_single(markers, "write-up", str, comments)
    stored_state = _merged(states)
    state, reserved = with_costs(stored_state, markers, comments)
    found = [
        FindingEntry(PostedFinding(kept.finding, "fixed" if kept.fixed else "open", shown=kept.shown))
        for kept in state.kept
    ]
    dismissers = {copy.fingerprint: copy.dismissed_by for copy in state.copies}
    last_human_comment = max((int(each.id) for each in all_comments if is_from_a_person(each)), default=0)
    for comment, thread in [*((comment, None) for comment in comments), *((each.first, each) for each in threads)]:
        marked = markers.read("finding", StoredFinding, comment.body)
        if marked and (stored := marked.content):
            posted = PostedFinding(stored.finding, "fixed" if stored.fixed else "open", marked.trusted, url=comment.url)
            is_answered = bool(thread.replies) if thread else last_human_comment > int(comment.id)
            withdrawal = stored if stored.why_withdrawn and marked.trusted else None
            entry = FindingEntry(posted, comment, thread, stored.stuck_resolved, is_answered, withdrawal)
            if withdrawal and not (stored.thread_resolved and entry.is_thread_open):
                entry = _dismissed(entry, stored.disputed_by, stored.why_withdrawn)
            found.append(await _with_answers(entry, forge, ref, authorship, dismissers.get(entry.fingerprint, "")))
    found, state = _with_copies(found, state)
    entries, repeats = _unique(await _with_dismissals_by_id(found, all_comments, me, authorship))
    entries = tuple(_with_resolve_command(entry, state) for entry in entries)
    surplus = (*extra_statuses, *extra_write_ups, *repeats, *outdated_costs(stored_state, markers, comments))
    record = PullRecord(entries, state, status, write_up, tuple(reviews), surplus, signatures, discussion)
    return replace(record, is_unverified=bool(status and not states), reserved=sum(reserved.values())).expecting(
        () if states else _named_in_reviews(markers, reviews)
    )


async def has_new_markers(forge: Forge, ref: PullRef, known: Iterable[str], *, in_reviews: bool = False) -> bool:
    """Whether the pull request holds a marker besides the `known` ones. Far cheaper than reading the record."""
    if in_reviews:
        return shows_new_markers(known, *await asyncio.gather(forge.comments(ref), forge.reviews(ref)))
    return shows_new_markers(known, await forge.comments(ref))


def shows_new_markers(known: Iterable[str], comments: Sequence[Comment], reviews: Sequence[PostedReview] = ()) -> bool:
    return bool(Counter(_signatures(comments, reviews)) - Counter(known))


def _signatures(comments: Sequence[Comment], reviews: Sequence[PostedReview]) -> list[str]:
    """Cost comments are left out: they say nothing of the findings."""
    bodies = [comment.body for comment in comments] + [review.body for review in reviews]
    return [signature(body) for body in bodies if has_marker(body) and not has_marker(body, "cost")]


def _read_single(
    markers: Markers, kind: MarkerKind, shape: type[T], comments: Sequence[Comment]
) -> tuple[Comment | None, list[T], list[Comment]]:
    """For a kind of comment that should exist once: the oldest one, all verified contents, and the duplicates."""
    found = [(comment, marked) for comment in comments if (marked := markers.read(kind, shape, comment.body))]
    contents = [marked.content for _, marked in found if marked.trusted and marked.content is not None]
    return found[0][0] if found else None, contents, [comment for comment, marked in found[1:] if marked.trusted]


def _merged(states: Sequence[StatusState]) -> StatusState:
    merged, *others = states or [StatusState()]
    for other in others:
        merged = replace(merged.plus(other.latest), kept=merged.kept + other.kept)
    return merged


def _with_copies(entries: Sequence[FindingEntry], state: StatusState) -> tuple[list[FindingEntry], StatusState]:
    """Restores the findings whose comment was deleted or edited, from their copies in the status comment's marker."""
    copies, found = {copy.fingerprint: copy for copy in state.copies}, []
    for entry in entries:
        copy, finding = copies.pop(entry.fingerprint, None) if entry.posted.trusted else None, entry.posted.finding
        # Line numbers are updated only in the copy, not in the comment's own marker.
        if copy and (copy.file, copy.quote) == (finding.file, finding.quote):
            finding = replace(finding, line=copy.line, end_line=copy.end_line)
        found.append(replace(entry, posted=replace(entry.posted, finding=finding)))
    found += [FindingEntry(PostedFinding(copy.finding)) for copy in copies.values()]
    dismissed = {name: copy.dismissed_by for name, copy in copies.items() if copy.dismissed_by}
    return found, replace(state, resolved=state.resolved | dismissed)


def _named_in_reviews(markers: Markers, reviews: Sequence[PostedReview]) -> Iterator[str]:
    """A review's marker lists its findings, which shows what was there if the status comment is deleted too."""
    for review in reviews:
        marked = markers.read("review", str, review.body) or markers.read("broken-check", str, review.body)
        if marked and marked.trusted and marked.content:
            yield from marked.content.split()[1:]


def _unique(found: Sequence[FindingEntry]) -> tuple[tuple[FindingEntry, ...], list[Comment]]:
    """One entry for each fingerprint, and the comments that only repeat one."""
    entries: dict[str, FindingEntry] = {}
    repeats = []
    for entry in sorted(found, key=precedence):
        if entry.fingerprint not in entries:
            entries[entry.fingerprint] = entry
        elif entry.comment and entry.is_disposable:
            repeats.append(entry.comment)
    return tuple(entries.values()), repeats


async def _with_dismissals_by_id(
    entries: Sequence[FindingEntry], comments: Sequence[Comment], me: str, authorship: Authorship
) -> list[FindingEntry]:
    dismissed: dict[str, tuple[str, str]] = {}
    for comment in filter(is_from_a_person, comments):
        if (ids := dismissed_ids(comment.body, me)) and (login := await authorship.writer(comment)):
            dismissed |= dict.fromkeys(ids, (login, comment.body))
    return [
        _dismissed(replace(entry, posted=replace(entry.posted, shown=True)), *found)
        if (found := dismissed.get(entry.fingerprint)) and entry.posted.state == "open"
        else entry
        for entry in entries
    ]


def _with_resolve_command(entry: FindingEntry, state: StatusState) -> FindingEntry:
    """`/nitless:resolve` closes a finding in the name of whoever said it, until someone reopens the thread."""
    login = state.resolved.get(entry.fingerprint)
    is_reopened = entry.fingerprint in state.resolved_threads and entry.is_thread_open
    if not login or is_reopened or not (entry.posted.state == "open" or entry.posted.only_resolved):
        return entry
    return _dismissed(entry, login, "", only_resolved=True)


async def _with_answers(
    entry: FindingEntry, forge: Forge, ref: PullRef, authorship: Authorship, last_dismissed_by: str
) -> FindingEntry:
    """An open finding is dismissed if a trigger user has objected to it, or has resolved its thread."""
    if entry.posted.state != "open" or entry.comment is None:
        return entry
    thread = entry.thread
    for user in thread.disliked_by if thread else await forge.dislikers(ref, entry.comment):
        if await authorship.counts(user):
            return _dismissed(entry, user.login, _replies_by(user, thread))
    for reply in sorted(thread.replies if thread else (), key=lambda reply: reply.is_edited):
        if is_rejection(reply.body) and (login := await authorship.writer(reply, last_dismissed_by)):
            return _dismissed(entry, login, _replies_by(reply.author, thread))
    if thread and (resolver := thread.resolved_by) and not entry.stuck_resolved and await authorship.counts(resolver):
        return _dismissed(entry, resolver.login, _replies_by(resolver, thread), only_resolved=True)
    return entry


def _replies_by(user: User | None, thread: Thread | None) -> str:
    replies = filter(is_from_a_person, thread.replies if thread else ())
    return " ".join(reply.body for reply in replies if user and reply.author.login == user.login)


def _dismissed(entry: FindingEntry, login: str, why: str, *, only_resolved: bool = False) -> FindingEntry:
    why = clip(squeeze(why), _MAX_REASON_CHARS)
    posted = replace(
        entry.posted, state="dismissed", only_resolved=only_resolved, why_dismissed=why, dismissed_by=login
    )
    return replace(entry, posted=posted)

"""Read back what we have said on a pull request, and how people answered."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from msgspec import Struct

from nitless.core.history import History, Posted, State
from nitless.core.pulls import Comment, PostedReview, PullRef, Thread, User
from nitless.forges.protocols import Forge
from nitless.publish.markers import Markers, has_marker
from nitless.publish.stored import Ledger, StoredFinding

MayDismiss = Callable[[str], Awaitable[bool]]

_REJECTION = re.compile(
    r"""\s*(?:@[\w\[\]-]+[\s,:]+|/nitless:|!)?(?:(?:no|nope|thanks)\W+)?(?:(?:this|that|it)(?:\s+is|['\u2019]s)\s+)?
    (?: dismiss(?:ed)? | reject(?:ed)? | won['\u2019]?t\s*fix | (?:a\s+)?false\s+(?:positive|alarm) | by\s+design
      | not\s+an?\s+(?:real\s+)?(?:bug|issue|problem) | (?:working\s+|works\s+)?as\s+(?:intended|designed)
      | intended | intentional | on\s+purpose | \U0001f44e\S? | :-1: )
    (?:\s*$|\s*[.,:;!(\n\u2013\u2014-]|\s+(?:because|since|as|here)\b)""",
    re.IGNORECASE | re.VERBOSE,
)


class Entry(Struct, frozen=True):
    """A finding and where it stands. One that lives in the status comment has no comment of its own."""

    posted: Posted
    comment: Comment | None = None
    thread: Thread | None = None


class Record(Struct, frozen=True):
    entries: tuple[Entry, ...] = ()
    ledger: Ledger = Ledger()
    status: Comment | None = None
    write_up: Comment | None = None
    reviews: tuple[PostedReview, ...] = ()

    @property
    def history(self) -> History:
        return History(tuple(entry.posted for entry in self.entries), self.ledger.reviewed)


def is_rejection(reply: str) -> bool:
    return bool(_REJECTION.match(reply[:500])) and "?" not in reply.partition("\n")[0]


async def read_record(forge: Forge, ref: PullRef, markers: Markers, may_dismiss: MayDismiss) -> Record:
    all_comments, all_reviews = await asyncio.gather(forge.comments(ref), forge.reviews(ref))
    comments = [comment for comment in all_comments if has_marker(comment.body)]
    reviews = [review for review in all_reviews if has_marker(review.body)]
    if not (comments or reviews):
        return Record()
    me = (await forge.me()).login.lower()
    comments = [comment for comment in comments if comment.author.login.lower() == me]
    reviews = [review for review in reviews if review.author.login.lower() == me]
    statuses = [(c, marked) for c in comments if (marked := markers.read("status", Ledger, c.body))]
    status, marked = max(statuses, key=lambda pair: pair[1].trusted, default=(None, None))
    ledger = marked.content if marked and marked.trusted and marked.content else Ledger()
    entries = [Entry(Posted(kept.finding, _state(kept), shown=kept.shown)) for kept in ledger.kept]
    threads = await forge.threads(ref, all_reviews) if reviews else []
    places = [*((c, None) for c in comments), *((t.first, t) for t in threads if t.first.author.login.lower() == me)]
    for comment, thread in places:
        if (found := markers.read("finding", StoredFinding, comment.body)) and found.content:
            state = _state(found.content)
            if state == "open":
                objectors = _objectors(thread) if thread else await forge.dislikers(ref, comment)
                if any([await may_dismiss(user.login) for user in objectors if not user.is_bot]):
                    state = "dismissed"
            entries.append(Entry(Posted(found.content.finding, state, found.trusted, url=comment.url), comment, thread))
    write_up = next((comment for comment in comments if markers.read("write-up", str, comment.body)), None)
    unique = {entry.posted.finding.fingerprint: entry for entry in sorted(entries, key=lambda e: e.posted.trusted)}
    return Record(tuple(unique.values()), ledger, status, write_up, tuple(reviews))


def _state(stored: StoredFinding) -> State:
    return "fixed" if stored.fixed else "open"


def _objectors(thread: Thread) -> list[User]:
    rejecting = [reply.author for reply in thread.replies if is_rejection(reply.body)]
    return list(dict.fromkeys([*filter(None, [thread.resolved_by]), *thread.disliked_by, *rejecting]))

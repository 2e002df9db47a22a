"""A pull request's comments as one flat list, and the reviews that can be read from it.

A review with something to say is a comment whose hidden last line holds its verdict. One without adds no comment of
its own, so each inline comment counts as a review too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.events import ThreadPosition
from nitless.core.pulls import Comment, PostedReview, User
from nitless.core.report import Verdict

_TRAILER = re.compile(
    r"\n\n\[nitless-review\]: #(?P<verdict>approve|comment|request_changes):(?P<head>[0-9a-f]+)"
    r"(?P<dismissed>:dismissed)?\s*\Z"
)
_HIDDEN = re.compile(r"(?:<!--[^\n]*-->|\[[\w-]+\]: #\S*)?")


class Note(Struct, frozen=True, kw_only=True):
    """A comment with its thread and position.

    `thread` is what a reply goes to. If `commit` is set, the position holds only while that commit is the head.
    """

    comment: Comment
    thread: str
    created: float = 0
    updated: float = 0
    place: ThreadPosition | None = None
    commit: str = ""
    resolved_by: User | None = None
    disliked_by: tuple[User, ...] = ()

    @property
    def review(self) -> PostedReview | None:
        comment = self.comment
        review = PostedReview(comment.id, comment.author, comment.body, "comment", self.commit, comment.url)
        if self.place:
            return replace(review, comment_count=1)
        if not (found := _TRAILER.search(comment.body)):
            return None
        body, verdict, dismissed = comment.body[: found.start()], found["verdict"], bool(found["dismissed"])
        return replace(review, body=body, verdict=verdict, head=found["head"], dismissed=dismissed, comment_count=0)


def review_text(body: str, verdict: Verdict, head: str, *, dismissed: bool = False) -> str:
    return f"{body.rstrip()}\n\n[nitless-review]: #{verdict}:{head}{':dismissed' if dismissed else ''}"


def shows_nothing(body: str) -> bool:
    return bool(_HIDDEN.fullmatch(body.strip()))


def oldest_first(notes: Iterable[Note]) -> list[Note]:
    """A comment that arrives while we read shifts the pages, so one may be listed twice."""
    by_id = {int(note.comment.id): note for note in notes}
    return [by_id[number] for number in sorted(by_id)]


def inline_threads(notes: Sequence[Note]) -> list[list[Note]]:
    threads = defaultdict(list)
    for note in notes:
        if note.place:
            threads[note.thread].append(note)
    return list(threads.values())

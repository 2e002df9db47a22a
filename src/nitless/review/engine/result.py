"""What an engine gives back."""

from collections.abc import Iterable

from msgspec import Struct

from nitless.core.context import Context, Excerpt
from nitless.core.finding import Finding
from nitless.core.report import DroppedFinding, SentExcerpt
from nitless.core.text import estimate_tokens
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import ReviewAnswer


class EngineResult(Struct, kw_only=True):
    """Its findings are tied to the code, and not yet sifted."""

    context: Context
    summary: str = ""
    write_up: str = ""
    findings: list[Finding] = []
    dropped: list[DroppedFinding] = []
    conversations: dict[str, Conversation] = {}  # Where each finding was made, by its fingerprint.
    fixed: set[str] = set()  # Earlier findings that the model says are fixed.
    upheld: set[str] = set()  # And those that it says still stand.
    seen: set[str] = set()
    sent: list[SentExcerpt] = []
    unread: dict[str, str] = {}  # Changed files that were not read in full, and why.
    flaws: list[str] = []  # Why the reading is partial.
    failed: bool = False  # No answer at all.

    def note_sent(self, excerpts: Iterable[Excerpt]) -> None:
        self.sent += [SentExcerpt(shown.kind, shown.path, shown.why, estimate_tokens(shown.text)) for shown in excerpts]

    def note_answer(self, answer: ReviewAnswer) -> None:
        """Everything but the summary and the new findings, which must pass `intake.admit` first."""
        self.dropped += answer.dropped
        self.fixed.update(answer.fixed)
        self.upheld.update(finding.repeats for finding in answer.findings if finding.repeats)

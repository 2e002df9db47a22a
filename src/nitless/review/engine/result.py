"""What an engine returns."""

from collections.abc import Iterable

from msgspec import Struct

from nitless.core.context import Context, Excerpt
from nitless.core.finding import Finding
from nitless.core.report import DroppedFinding, FileNote, SentExcerpt
from nitless.core.text import estimate_tokens
from nitless.review.engine.conversation import Conversation
from nitless.review.engine.parse_answer import ReviewAnswer


class EngineResult(Struct, kw_only=True):
    """An engine's output. Its findings are located in the code, but not yet deduplicated or filtered."""

    context: Context
    summary: str = ""
    walkthrough: list[FileNote] = []
    write_up: str = ""
    findings: list[Finding] = []
    dropped: list[DroppedFinding] = []
    conversations: dict[str, Conversation] = {}  # By fingerprint, the conversation that gave each finding.
    only_second_pass: set[str] = set()  # The titles of the findings that only the second pass gave.
    fixed: set[str] = set()  # The fingerprints of earlier findings that the model says are fixed.
    upheld: set[str] = set()  # The fingerprints of earlier findings that the model reported again.
    seen: set[str] = set()  # The paths that the model was shown.
    sent: list[SentExcerpt] = []
    unread: dict[str, str] = {}  # Changed files that were not read in full, and why.
    flaws: list[str] = []  # Why the review is partial.
    failed: bool = False  # The model gave no usable answer at all.

    def note_sent(self, excerpts: Iterable[Excerpt]) -> None:
        self.sent += [SentExcerpt(shown.kind, shown.path, shown.why, estimate_tokens(shown.text)) for shown in excerpts]

    def note_answer(self, answer: ReviewAnswer) -> None:
        """Record everything but the summary and the new findings, which must pass `validate_findings` first."""
        self.dropped += answer.dropped
        self.fixed.update(answer.fixed)
        self.upheld.update(finding.repeats for finding in answer.findings if finding.repeats)
